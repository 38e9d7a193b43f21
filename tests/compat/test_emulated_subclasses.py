"""Tensor subclasses and nested tensors on the emulated device."""

import copy
import io

import pytest
import torch
import torch.nn.functional as F
from torch.testing._internal.two_tensor import TwoTensor

from tilekit.compat.notices import say_once
from tilekit.compat.pytorch.emulation import emulating_cuda

pytestmark = [
    pytest.mark.skipif(torch.cuda.device_count() > 0, reason="there is a real GPU"),
    pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors"),
]


@pytest.fixture(autouse=True)
def emulated():
    with emulating_cuda():
        yield


def pair(device, kind=TwoTensor):
    return kind(torch.ones(2, 8, device=device), torch.ones(2, 8, device=device))


def jagged(device):
    return torch.nested.nested_tensor([torch.ones(n, 8, device=device) for n in (2, 3)], layout=torch.jagged)


def devices(wrapper):
    """Its own, and those of the tensors that it holds."""
    held = [wrapper.values(), wrapper.offsets()] if wrapper.is_nested else [wrapper.a, wrapper.b]
    assert wrapper.is_cuda == (wrapper.device.type == "cuda")
    return {each.device.type for each in [wrapper, *held]}


def reloaded(tensor, **options):
    torch.save(tensor, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False, **options)


wrappers = pytest.mark.parametrize("make", [pair, jagged])
both_ways = pytest.mark.parametrize(("source", "target"), [("cpu", "cuda"), ("cuda", "cpu")])


@wrappers
@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("step", [lambda x: x, lambda x: x * 2, torch.zeros_like, torch.Tensor.half, reloaded])
def test_a_wrapper_stays_with_what_it_holds(make, device, step):
    assert devices(step(make(device))) == {device}


def test_a_deep_copy_stays_with_what_it_holds():
    assert devices(copy.deepcopy(pair("cuda"))) == {"cuda"}


@wrappers
@both_ways
def test_a_wrapper_moves_what_it_holds_and_its_gradient_comes_back(make, source, target):
    x = make(source).requires_grad_()
    y = x.to(target, torch.float64)
    (y * 3).sum().backward()
    assert (devices(y), y.dtype) == ({target}, torch.float64)
    assert devices(x) == devices(x.grad) == {source}
    assert (x.grad.values() if x.is_nested else x.grad.a).unique().tolist() == [3]


@both_ways
def test_other_ways_to_move_a_wrapper(source, target):
    assert devices(reloaded(pair(source), map_location=target)) == {target}
    assert devices(torch.ones_like(pair(source), device=target)) == {target}
    with torch.inference_mode():
        assert devices(pair(source).to(target, torch.float16)) == {target}


@wrappers
def test_a_wrapper_cannot_be_mixed_with_the_cpus_tensors(make):
    assert devices(F.linear(make("cuda"), torch.ones(3, 8, device="cuda"))) == {"cuda"}
    with pytest.raises(RuntimeError, match="two devices"):
        F.linear(make("cuda"), torch.ones(3, 8))


def test_attention_over_jagged_sequences():
    heads = jagged("cuda").unflatten(-1, (1, 8)).transpose(1, 2)
    result = F.scaled_dot_product_attention(heads, heads, heads)
    assert devices(result) == {"cuda"}
    torch.testing.assert_close(result.values(), torch.ones(1, 5, 8, device="cuda"))


def test_strided_nested_tensors():
    assert (torch.nested.nested_tensor([torch.ones(2, device="cuda")]) * 2).is_cuda
    assert torch.nested.nested_tensor([torch.ones(2)], device="cuda").is_cuda
    assert torch.nested.nested_tensor([torch.ones(2, device="cuda")], device="cpu").is_cpu


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_torch_dispatch_sees_the_device_forward_and_backward(device):
    seen = {}

    class Watched(TwoTensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args, kwargs):
            seen[func] = (args[0].device.type, args[0].a.device.type) if isinstance(args[0], cls) else None
            return super().__torch_dispatch__(func, types, args, kwargs)

    pair(device, Watched).requires_grad_().sin().sum().backward()
    assert seen[torch.ops.aten.sin.default] == seen[torch.ops.aten.cos.default] == (device, device)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_torch_function_sees_the_device(device):
    class Branching(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            if func is torch.sin:
                return torch.full((1,), args[0].is_cuda, device=args[0].device)
            return super().__torch_function__(func, types, args, kwargs)

    result = torch.sin(torch.ones(2, device=device).as_subclass(Branching))
    assert (result.item(), result.device.type) == (device == "cuda", device)


@both_ways
def test_torch_function_is_told_where_a_tensor_goes(source, target):
    class Scaled(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            result = super().__torch_function__(func, types, args, kwargs)
            if func is torch.Tensor.to:
                result.scale = args[0].scale.to(*args[1:])
            return result

    x = torch.ones(2, device=source).as_subclass(Scaled)
    x.scale = torch.ones(1, device=source)
    y = x.to(target)
    assert y.device.type == y.scale.device.type == torch.zeros_like(x, device=target).device.type == target


def test_a_handler_that_shuts_the_emulation_out_is_named_once(capsys):
    class Blind(torch.Tensor):
        @classmethod
        def __torch_function__(cls, func, types, args=(), kwargs=None):
            with torch._C.DisableTorchFunction():
                return func(*args, **kwargs or {})

    say_once.cache_clear()
    x = torch.ones(2, device="cuda").as_subclass(Blind)
    assert (x * 2).is_cuda and x.cpu().is_cpu
    assert capsys.readouterr().err.count("Blind.__torch_function__` sees") == 1
