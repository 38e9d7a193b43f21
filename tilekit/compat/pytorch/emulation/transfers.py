"""The methods of a tensor that tell its place, or take it or its values to another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from tilekit.compat.pytorch.emulation.crossings import crossed
from tilekit.compat.pytorch.emulation.cuda.graphs import is_capturing, one_hot, refuse_in_capture
from tilekit.compat.pytorch.emulation.ops.histograms import histc
from tilekit.compat.pytorch.emulation.places import (
    CPU,
    GPU,
    IN_MODE_MARK,
    calling,
    cross_over,
    is_on_gpu,
    is_pinned,
    means_gpu,
    pinned,
    placed,
    placed_with,
    unwrapped,
)

_Tensor = torch.Tensor
_CUDA_TYPES = "torch.cuda."


def moved(tensor: Any, on_gpu: bool, *args: Any, **kwargs: Any) -> Any:
    """`tensor.to(*args, **kwargs)`, in the place given. A change of place copies, as it does with a real GPU."""
    was_on_gpu = is_on_gpu(tensor)
    if was_on_gpu == on_gpu:
        with calling(on_gpu):
            return placed(tensor.to(*args, **kwargs), on_gpu)
    is_blocking = not (kwargs.get("non_blocking") or any(each is True for each in args))
    if is_blocking:
        refuse_in_capture("a copy between the CPU and the GPU cannot be waited for")
    if _is_dispatched(tensor):
        with calling(was_on_gpu):
            converted = tensor.to(*args, **kwargs)
        result = _copied_to(converted, on_gpu) if converted.is_cpu else converted
    else:
        with calling(is_capturing()):
            result = crossed(tensor, on_gpu).to(*args, **kwargs)
            is_same = unwrapped(result) is unwrapped(tensor)
            result = placed(tensor.to(tensor.dtype, copy=True) if is_same else result, on_gpu)
    if result.grad_fn is not None:
        result.grad_fn.register_hook(lambda gradients, _: _sent_back(gradients[0], was_on_gpu))
    return result if on_gpu or is_blocking else pinned(result)


def _is_dispatched(tensor: Any) -> bool:
    """Whether its class has a `__torch_dispatch__` that runs in the emulation's mode."""
    return hasattr(type(tensor).__torch_dispatch__, IN_MODE_MARK)


def _copied_to(tensor: Any, on_gpu: bool) -> Any:
    """The op must name a device, for the subclass to move what it holds, and a dtype, for a fake to be copied."""
    with calling(on_gpu):
        return placed(torch.ops.aten._to_copy.default(tensor, dtype=tensor.dtype, device=CPU), on_gpu)


def _sent_back(gradient: Any, on_gpu: bool) -> tuple[Any]:
    cross_over(on_gpu)
    with torch._C.DisableTorchFunction():
        if gradient is None:
            return (None,)
        return (_copied_to(gradient, on_gpu) if _is_dispatched(gradient) else placed(gradient.clone(), on_gpu),)


def _to(tensor: Any, *args: Any, **kwargs: Any) -> Any:
    target = args[0] if args else kwargs.get("device", kwargs.get("other"))
    if isinstance(target, torch.Tensor):
        return moved(tensor, is_on_gpu(target), *args, **kwargs)
    if means_gpu(target):
        if args:
            return moved(tensor, True, CPU, *args[1:], **kwargs)
        return moved(tensor, True, **{**kwargs, "device": CPU})
    stays = not isinstance(target, str | torch.device)
    return moved(tensor, stays and is_on_gpu(tensor), *args, **kwargs)


def _cuda(tensor: Any, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
    if device is not None and not means_gpu(device):
        raise RuntimeError("Invalid device, must be cuda device")
    return moved(tensor, True, CPU, non_blocking=non_blocking, **kwargs)


def _type(tensor: Any, dtype: Any = None, non_blocking: bool = False) -> Any:
    """A legacy type, such as "torch.cuda.FloatTensor", names a place as well as a dtype."""
    if dtype is None:
        return tensor.type().replace("torch.", _CUDA_TYPES) if is_on_gpu(tensor) else tensor.type()
    if isinstance(dtype, torch.dtype):
        return _to(tensor, dtype)
    name = dtype if isinstance(dtype, str) else f"{dtype.__module__}.{dtype.__name__}"
    example = torch.empty(0, device=CPU).type(name.replace(_CUDA_TYPES, "torch."))
    return moved(tensor, name.startswith(_CUDA_TYPES), example.dtype, non_blocking=non_blocking)


def _pin_memory(tensor: Any, device: Any = None) -> Any:
    if is_on_gpu(tensor):
        raise RuntimeError(f"cannot pin '{_type(tensor)}' only dense CPU tensors can be pinned")
    return tensor if is_pinned(tensor) else pinned(tensor.clone())


def _on_host(tensor: Any) -> Any:
    if is_on_gpu(tensor):
        raise TypeError(
            f"can't convert {GPU} device type tensor to numpy."
            " Use Tensor.cpu() to copy the tensor to host memory first."
        )
    return tensor


def _numpy(tensor: Any, *, force: bool = False) -> Any:
    return (moved(tensor, False, CPU) if force else _on_host(tensor)).numpy(force=force)


def _tolist(tensor: Any) -> Any:
    if is_on_gpu(tensor):
        refuse_in_capture("a tensor's values cannot be read")
    return tensor.tolist()


def _deepcopy(tensor: Any, memo: dict[int, Any]) -> Any:
    """PyTorch copies the tensors among its attributes out of the mode's sight, and lists them in the memo."""
    originals = memo.setdefault(id(memo), [])
    before = len(originals)
    with calling(on_gpu := is_on_gpu(tensor)):
        result = placed(_Tensor.__deepcopy__(tensor, memo), on_gpu)
    for original in originals[before:]:
        if isinstance(original, _Tensor):
            placed(memo[id(original)], is_on_gpu(original))
    return result


def _reduce(tensor: Any, protocol: int) -> Any:
    """A wrapper has no storage to tell its place, and is pickled with its device."""
    rebuild, parts = _Tensor.__reduce_ex__(tensor, protocol)
    if parts[0] is torch._utils._rebuild_wrapper_subclass and is_on_gpu(tensor):
        facts = tuple(GPU if isinstance(each, torch.device) else each for each in parts[2])
        return rebuild, (*parts[:2], facts, *parts[3:])
    return rebuild, parts


METHODS: dict[Any, Callable[..., Any]] = {
    _Tensor.device.__get__: lambda tensor: GPU if is_on_gpu(tensor) else tensor.device,
    _Tensor.is_cuda.__get__: is_on_gpu,
    _Tensor.is_cpu.__get__: lambda tensor: tensor.is_cpu and not is_on_gpu(tensor),
    _Tensor.grad.__get__: lambda tensor: placed_with(tensor.grad, tensor),
    _Tensor.get_device: lambda tensor: 0 if is_on_gpu(tensor) else -1,
    _Tensor.to: _to,
    torch.ops.aten.to.device: _to,  # what a subclass is given under `inference_mode`
    _Tensor.cuda: _cuda,
    _Tensor.cpu: lambda tensor, **kwargs: moved(tensor, False, CPU, **kwargs),
    _Tensor.type: _type,
    _Tensor.type_as: _to,
    _Tensor.pin_memory: _pin_memory,
    _Tensor.is_pinned: lambda tensor, device=None: is_pinned(tensor),
    _Tensor.record_stream: lambda tensor, stream: None,
    _Tensor.numpy: _numpy,
    _Tensor.__array__: lambda tensor, *args, **kwargs: _on_host(tensor).__array__(*args, **kwargs),
    _Tensor.tolist: _tolist,
    _Tensor.__deepcopy__: _deepcopy,
    _Tensor.__reduce_ex__: _reduce,
    torch.nn.functional.one_hot: one_hot,
    torch.histc: histc,
    _Tensor.histc: histc,
}
