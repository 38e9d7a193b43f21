"""Programs whose compiled code must know which device each tensor is on."""

from concurrent.futures import ThreadPoolExecutor

import torch
import torch.nn.functional as F
from harness import launches, matches, one_process, program, randn
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Shard

from tilekit.runtime.backends import has_gpu


@program
def the_device_is_known():
    def function(x):
        made, index = torch.ones(4, device="cuda"), torch.arange(4)
        asked = [x.is_cuda, x.is_cpu, x.device.type == "cuda", x.get_device() == 0, made.is_cuda, index.is_cuda]
        asked += [(x * 2).is_cuda, x.cpu().is_cuda, x.new_ones(1).is_cuda, "cuda" in x.type(), (made + 1).is_cpu]
        return x.cuda() + made + index.to(made.device) + sum(10 * 2**bit for bit, each in enumerate(asked) if each)

    compiled = torch.compile(function, fullgraph=True)
    for x in [randn(4), torch.randn(4), randn(4)]:
        torch.testing.assert_close(compiled(x), function(x))


@program
def the_device_is_known_out_of_dynamos_sight():
    @torch.compiler.allow_in_graph
    def opaque(x):
        return x + torch.ones(4, device=x.device) * (3 if x.is_cuda and x.device.type == "cuda" else 5)

    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * (2 if x.is_cuda else 7)

        @staticmethod
        def backward(context, gradient):
            return gradient * torch.full((4,), 2.0 if gradient.is_cuda else 7.0, device="cuda")

    matches(lambda x: (y := Scaled.apply(opaque(x))) + y.is_cuda, randn(4, grad=True))


@program
def the_device_is_known_where_dynamo_runs_code():
    @torch.compiler.assume_constant_result
    def made():
        return torch.ones(4, device="cuda")

    def function(x):
        return x.grad + made() + lazy(x.detach()) + x.grad.is_cuda + 2 * made().is_cuda + 4 * lazy.weight.is_cuda

    x, lazy = randn(4, grad=True), nn.LazyLinear(4).cuda()
    compiled = torch.compile(function)
    for _ in range(2):
        x.grad = None
        x.sin().sum().backward()
        torch.testing.assert_close(compiled(x), function(x))


@program
def a_default_device():
    def function(x):
        on_cpu = torch.ones(4, device="cpu")
        return x + torch.ones(4) + torch.ones(4).is_cuda + 2 * on_cpu.is_cuda

    torch.set_default_device("cuda")
    try:
        matches(function, randn(4))
    finally:
        torch.set_default_device(None)


@program
def a_condition():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x + x.is_cuda, lambda x: x - torch.ones(4, device="cuda"), (x,))

    for sign in (1, -1):
        matches(function, sign * randn(4).abs())


@program
def results_on_both_devices():
    x = randn(4)
    torch.testing.assert_close(torch.compile(lambda x: (x + 1, x.cpu() + 1))(x), (x + 1, x.cpu() + 1))
    return "returns a tensor on the CPU"


@program
def a_module_that_moves():
    class Asking(nn.Linear):
        def forward(self):
            return self.bias.detach().cuda() + (1 if self.weight.is_cuda else 2)

    module = Asking(2, 2)
    compiled = torch.compile(module)
    for move in (module.cuda, module.cpu, module.cuda):
        move()
        # On a GPU, PyTorch itself overlooks the move unless it is told to look.
        with torch._dynamo.config.patch({"skip_tensor_guards_with_matching_dict_tags": False} if has_gpu() else {}):
            torch.testing.assert_close(compiled(), module())


class Tagged(torch.Tensor):
    pass


@program
def a_tensor_subclass():
    x = randn(8).as_subclass(Tagged)
    with launches() as names:
        y = torch.compile(lambda x: x.sin() + x.is_cuda)(x)
    assert names and type(y) is Tagged
    torch.testing.assert_close(y, x.sin() + 1)


@program
def random_numbers_from_the_cpu():
    x, compiled = randn(4), torch.compile(lambda x: x + torch.rand(4).cuda())
    state, first = torch.get_rng_state(), compiled(x)
    torch.set_rng_state(state)
    assert first.equal(compiled(x)) and not first.equal(compiled(x))
    return None if has_gpu() else "draws random numbers on the CPU"


@program
def a_gradient_inside_the_graph():
    matches(lambda x: torch.func.grad(lambda y: (y.sin() * (2 + y.is_cuda)).sum())(x), randn(4))


@program
def functions_that_ask_no_mode():
    def function(x, average):
        average.data.mul_(0.9).add_(x.data, alpha=0.1)
        return (x.round() - x).data + x + x.data.is_cuda, torch.vmap(lambda _: x * 2)(x) + x

    matches(function, randn(4, grad=True), randn(4))


@program
def inputs_from_the_cpu():
    def function(x, scores, count):
        count.add_(1)
        return x * scores[1:].topk(4).values.cuda() + count

    matches(function, randn(4, grad=True), torch.arange(9.0), torch.tensor(2))


@program
def a_host_buffer_that_is_refilled():
    def moved(w, batch):
        return w * batch.cuda()

    def copied(w, batch):
        return w * torch.empty(4, device="cuda").copy_(batch)

    def mapped(w, batch):
        return torch.vmap(moved)(w, batch)

    def differentiated(w, batch):
        return torch.func.grad(lambda w: moved(w * w / 2, batch).sum())(w)

    for function in (moved, copied, mapped, differentiated):
        w, staging, loss, compiled = randn(4, grad=True), torch.zeros(4), 0, torch.compile(function, fullgraph=True)
        for value in (1, 2):
            staging.numpy()[:] = value
            loss = loss + compiled(w, staging).sum()
        loss.backward()
        assert w.grad.tolist() == [3] * 4, function


@program
def a_draw_on_the_cpu_inside_a_function():
    x, compiled = randn(4), torch.compile(lambda x: x + F.gumbel_softmax(torch.zeros(4)).cuda())
    state, gpus_state, first = torch.get_rng_state(), torch.cuda.get_rng_state(), compiled(x)
    torch.set_rng_state(state)
    assert first.equal(compiled(x)) and torch.cuda.get_rng_state().equal(gpus_state)
    return None if has_gpu() else "draws random numbers on the CPU"


@program
def a_product_of_integers_on_the_cpu():
    result = torch.compile(lambda x, hops: x + (hops @ hops).cuda())(randn(8, 8) * 0, torch.ones(8, 8).long())
    assert result.unique().tolist() == [8]
    return None if has_gpu() else "integers on the CPU"


@program
def distributed_tensors():
    with one_process():
        mesh = init_device_mesh("cuda", (1,))
        x = DTensor.from_local(torch.ones(4, device="cuda"), mesh, [Shard(0)])
        with launches() as names:
            y = torch.compile(lambda x: x * (2 if x.is_cuda else 3))(x)
        assert names and y.is_cuda and y.to_local().tolist() == [2] * 4
        model = fully_shard(nn.Linear(4, 4).cuda(), mesh=mesh)
        model(torch.ones(2, 4, device="cuda")).sum().backward()
        assert model.bias.grad.is_cuda and model.bias.grad.to_local().tolist() == [2] * 4


@program
def a_gradient_for_the_cpu():
    weights, places = torch.ones(4, requires_grad=True) * 2, []
    weights.register_hook(lambda gradient: places.append(gradient.device.type))
    torch.compile(lambda x, weights: x * weights.cuda())(randn(4), weights).sum().backward()
    assert places == ["cpu"]
    return "returns a tensor on the CPU" if has_gpu() else "takes a CPU tensor that requires a gradient"


@program
def a_custom_op_on_the_cpu():
    @torch.library.custom_op("places::scale", mutates_args=())
    def scale(x: torch.Tensor) -> torch.Tensor:
        return x * (2 if x.is_cuda else 3)

    scale.register_fake(torch.empty_like)
    ones = torch.ones(4)
    assert matches(lambda x, y: x + scale(y.cuda()), randn(4), ones)
    result = torch.compile(lambda x, y: x + scale(y + 1).cuda())(ones.cuda(), ones)
    assert result.is_cuda and result.tolist() == [7] * 4
    return None if has_gpu() else "`places.scale.default` takes or gives a tensor on the CPU"


@program
def a_repeated_region():
    block = torch.compiler.nested_compile_region(lambda x: x.sin() + x.is_cuda)
    matches(lambda x: block(block(x)), randn(4, grad=True))


@program
def a_generator():
    generator = torch.Generator("cuda")

    def sample(logits):
        return torch.multinomial(logits.softmax(1), 5, generator=generator) + 1

    logits, samples = randn(3, 40), []
    for each in (sample, torch.compile(sample)):
        generator.manual_seed(1)
        samples.append(each(logits))
    torch.testing.assert_close(*samples)


@program
def another_thread_goes_on_during_a_compilation():
    def work():
        x = torch.ones(2, requires_grad=True)
        Asking.apply(x).sum().backward()
        return (x.to("cuda") * 2).is_cuda, x.grad.tolist()

    class Asking(torch.autograd.Function):
        forward = staticmethod(lambda context, x: x * 1)
        backward = staticmethod(lambda context, gradient: gradient * (2 if gradient.is_cuda else 3))

    seen = []
    with ThreadPoolExecutor(1) as pool:
        passes = ["pre_grad_custom_pass", "post_grad_custom_pre_pass"]
        options = dict.fromkeys(passes, lambda graph: seen.append(pool.submit(work).result()))
        matches(torch.sin, randn(4, grad=True), options=options)
    assert len(seen) >= 3 and seen == [(True, [3, 3])] * len(seen)


@program
def a_module_that_moves_in_another_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(a_module_that_moves).result()
