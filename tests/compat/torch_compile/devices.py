"""Compiled code that selects a device or a stream, or is given a subclass. Prints what each function computes."""

import json

import torch
from torch import accelerator, cuda
from torch.testing._internal.two_tensor import TwoTensor

SIDE = cuda.Stream()


def guards(x):
    with cuda.device(x.device), cuda.device(x.device.index), cuda.device("cuda"), cuda.device(-1):
        return x + 1 + cuda.current_device()


def guards_around_a_break(x):
    with cuda.device(x.device), accelerator.device_index(0), cuda.device_of(x), cuda.stream(SIDE):
        y = x * 1
        torch._dynamo.graph_break()
        return y + 1


def streams_and_events(x):
    SIDE.wait_stream(cuda.current_stream())
    with cuda.stream(SIDE):
        y = x + 1
        (done := cuda.Event()).record()
    cuda.current_stream().wait_event(done)
    y.record_stream(SIDE)
    return y


def synchronizing(x):
    cuda.synchronize()
    accelerator.synchronize()
    return x + 1


def properties(x):
    return x + (cuda.get_device_properties(x.device).major == 9)


def branching(x):
    return x + (1 if x.is_cuda else -1)


def moving(x):
    return branching(x.cuda())


def compiled(function, x, fullgraph=True):
    return torch.compile(function, fullgraph=fullgraph)(x)


ones = torch.ones(2, device="cuda")
results = {
    "guards": compiled(guards, ones),
    "guards_around_a_break": compiled(guards_around_a_break, ones, fullgraph=False),
    "streams_and_events": compiled(streams_and_events, ones),
    "synchronizing": compiled(synchronizing, ones, fullgraph=False),
    "properties": compiled(properties, ones),
    "a_wrapper": compiled(branching, TwoTensor(ones, ones.clone())).b,
    "a_wrapper_that_moves": compiled(moving, TwoTensor(torch.ones(2), torch.ones(2))).b,
    "jagged": compiled(branching, torch.nested.nested_tensor([ones[:, None]], layout=torch.jagged)).values()[:, 0],
}
print(json.dumps({name: [str(each.device), *each.tolist()] for name, each in results.items()}))
