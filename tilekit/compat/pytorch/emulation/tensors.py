"""The torch function mode behind the emulated device.

The mode turns a request for `cuda` into one for `cpu` and marks the result; any other result is where the inputs were.
"""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils import _device as default_device
from torch.utils._pytree import tree_leaves

from tilekit.compat.notices import say_once
from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.crossings import crossed
from tilekit.compat.pytorch.emulation.cuda.graphs import refuse_in_capture
from tilekit.compat.pytorch.emulation.mixing import mixed_call_is_on_gpu, name_of
from tilekit.compat.pytorch.emulation.ops.autocast import by_cudas_rules
from tilekit.compat.pytorch.emulation.places import (
    CPU,
    any_on_gpu,
    calling,
    is_call_on_gpu,
    is_on_gpu,
    means_gpu,
    pinned,
    placed,
    tensors_in,
)
from tilekit.compat.pytorch.emulation.sanitizing.calls import sanitized_call
from tilekit.compat.pytorch.emulation.transfers import METHODS, moved
from tilekit.runtime.checking import checks

_CONVERTERS = (torch.as_tensor, torch.asarray, torch.tensor)
_BACKWARD_PASSES = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_MOVES = (torch.Tensor.to, torch.Tensor.cuda, torch.Tensor.cpu, torch.Tensor.type_as)
_UNSEEN = (
    '`{}` sees emulated "cuda" tensors as the CPU\'s, since it uses `DisableTorchFunction`\n'
    "help: use `torch._C.DisableTorchFunctionSubclass`"
)
_PLAIN_HANDLER = torch.Tensor.__torch_function__.__func__
_SNAPSHOT = torch._C.DispatchKey.PythonTLSSnapshot  # excluded while Python handles a dispatched op


class _ThreadState(threading.local):
    is_compiling = False
    follows_fakes = False
    is_in_subclass = False

    def __init__(self) -> None:
        self.stays: list[_Stay] = []


_this_thread = _ThreadState()


def call_on(on_gpu: bool, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """The call may run hooks, operators or a whole backward pass, which see tensors before they are marked."""
    with calling(on_gpu):
        if on_gpu and torch._C._is_any_autocast_enabled():
            with by_cudas_rules():
                return func(*args, **kwargs)
        return func(*args, **kwargs)


def _made(func: Any, args: Any, kwargs: dict[str, Any], device: Any) -> Any:
    """For a function that makes a tensor from sizes or data, or is told where to put one."""
    given = list(tensors_in([*args, *kwargs.values()]))
    if device is not None:
        on_gpu = means_gpu(device)
    elif func in _CONVERTERS:
        on_gpu = any_on_gpu(each for each in (*args, *kwargs.values()) if isinstance(each, torch.Tensor))
    else:  # in `torch.zeros(n)`, it makes no difference where `n` is
        on_gpu = any_on_gpu([*(each for each in given if each.dim()), kwargs.get("out")])
    if func in _CONVERTERS:
        if on_gpu and not given:
            refuse_in_capture("a copy from the CPU to the GPU cannot be waited for")
        any_on_gpu(given)  # settles their places, since the result may be one of them
    result = call_on(on_gpu, func, args, {**kwargs, "device": CPU} if on_gpu and device is not None else kwargs)
    if func in _CONVERTERS and func is not torch.tensor:  # which always copies
        is_shared = not isinstance(args[0] if args else None, torch.Tensor | list | tuple | int | float)
        return moved(placed(result, on_gpu and not is_shared), on_gpu)
    return placed(result, on_gpu)


def _differentiated(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    gradients = call_on(any_on_gpu(args[:1]), func, args, kwargs)
    if isinstance(gradients, tuple):
        for gradient, source in zip(gradients, args[1], strict=True):
            placed(gradient, any_on_gpu([source] if isinstance(source, torch.Tensor) else args[:1]))
    return gradients


def _computed(func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    # Higher-order ops take and give dicts. Any other dict, such as the memo of a deep copy, holds no operands.
    leaves = tree_leaves if isinstance(func, HigherOrderOperator) else list
    places = {is_on_gpu(tensor) for tensor in tensors_in(leaves([*args, *kwargs.values()]))}
    if len(places) < 2:
        on_gpu = True in places
        result = call_on(on_gpu, func, args, kwargs)
        placed(leaves([result]), on_gpu)
        return result
    name = name_of(func)
    on_gpu = mixed_call_is_on_gpu(name, args, kwargs)
    if name in ("copy_", "__setitem__"):
        args = [crossed(each, on_gpu) for each in args]
    result = call_on(on_gpu, func, args, kwargs)
    if name.startswith("_foreach_") and isinstance(args[0], list | tuple):
        for each, source in zip(result or (), args[0], strict=False):
            placed(each, is_on_gpu(source))
    if name.endswith(("_pack_padded_sequence", "_pad_packed_sequence")):
        placed(result[1], False)  # the lengths
    return placed(result, on_gpu)


def _is_passed_on(func: Any) -> bool:
    """Whether a `__torch_dispatch__` is passing on an op of a backward pass, whose "cpu" may mean either device."""
    if not isinstance(func, OpOverload) or _this_thread.is_in_subclass:
        return False
    return is_call_on_gpu() and torch._C._dispatch_tls_is_dispatch_key_excluded(_SNAPSHOT)


def _own_handler(types: Any) -> Any:
    """The `__torch_function__` that PyTorch would call next, if a subclass of tensors has written it."""
    for kind in types:
        if kind is not torch.Tensor:
            handler = kind.__torch_function__
            is_own = getattr(handler, "__func__", _PLAIN_HANDLER) is not _PLAIN_HANDLER
            is_called = issubclass(kind, torch.Tensor) and torch._C._is_torch_function_enabled()
            return handler if is_own and is_called else None
    return None


def _handled(handler: Any, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """PyTorch would call it with the mode suspended, where every tensor is the CPU's."""
    on_gpu = any_on_gpu([*args, *kwargs.values()])
    if "DisableTorchFunction" in getattr(getattr(handler, "__code__", None), "co_names", ()):
        if on_gpu:
            say_once(_UNSEEN.format(handler.__qualname__))
        return NotImplemented  # the mode would never get the call back, so it goes first
    with in_mode():
        result = call_on(on_gpu, handler, (func, types, args, kwargs), {})
    return placed(result, on_gpu)


class _EmulatedCuda(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = dict(kwargs or {})
        if torch.compiler.is_dynamo_compiling() or is_traced() or _is_passed_on(func):
            return func(*args, **kwargs)
        if types and (handler := _own_handler(types)) and (func in _MOVES or func not in METHODS):
            result = _handled(handler, func, types, args, kwargs)
            if result is not NotImplemented:
                return result
        if checks.sanitizing():
            call = partial(self._emulated, func, args, kwargs)
            return sanitized_call(call, func, args, kwargs, goes_back=func in _BACKWARD_PASSES)
        return self._emulated(func, args, kwargs)

    def _emulated(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if (method := METHODS.get(func)) is not None:
            return method(*args, **kwargs)
        if func in _BACKWARD_PASSES:
            return _differentiated(func, args, kwargs)
        device, is_constructor = kwargs.get("device"), func in default_device._device_constructors()
        if device is None and is_constructor:
            device = default_device.CURRENT_DEVICE
        wants_pinning = kwargs.get("pin_memory") and name_of(func)
        if wants_pinning:
            kwargs["pin_memory"] = False
        if device is not None or is_constructor:
            result = _made(func, args, kwargs, device)
        else:
            result = _computed(func, args, kwargs)
        if wants_pinning and is_on_gpu(result) and func not in _CONVERTERS:
            raise RuntimeError("Only dense CPU tensors can be pinned")
        return pinned(result) if wants_pinning and not is_on_gpu(result) else result


_MODE = _EmulatedCuda()


class _Stay:
    """One thread's time in the mode. A thread that ended in it could abort the process, so it leaves as it is freed."""

    def __init__(self) -> None:
        self._thread: int | None = threading.get_ident()
        _MODE.__enter__()

    def end(self) -> None:
        if self._thread == threading.get_ident():
            self._thread = None
            _MODE.__exit__(None, None, None)

    __del__ = end


@contextmanager
def in_mode() -> Iterator[None]:
    """Enter the mode, unless this thread is in it already."""
    if torch._C._is_torch_function_all_disabled():  # by one of the emulation's kernels
        with torch._C._EnableTorchFunction(), in_mode():
            yield
        return
    if _MODE in torch.overrides._get_current_function_mode_stack():
        yield
        return
    thread = threading.get_ident()
    _this_thread.stays.append(_Stay())
    try:
        yield
    finally:
        if thread == threading.get_ident():
            _this_thread.stays.pop().end()


def is_mode(mode: Any) -> bool:
    return mode is _MODE


def as_compiling() -> AbstractContextManager[None]:
    """For this thread. PyTorch 2.11 does not say this itself, nor any version of a backward graph."""
    return patched(_this_thread, is_compiling=True)


def is_compiling_here() -> bool:
    """PyTorch's own flag is the whole process's, and other threads go on with real tensors meanwhile."""
    if _this_thread.is_compiling or not torch.compiler.is_compiling():
        return _this_thread.is_compiling
    contexts = torch._guards.CompileContext.try_get(), torch._guards.TracingContext.try_get()
    return any(contexts) or torch._guards.active_fake_mode() is not None


def is_traced() -> bool:
    """Whether tensors are a tracer's, which the mode leaves alone."""
    return is_compiling_here() and not is_following_fakes()


def sees_places() -> bool:
    """Whether a tensor that says here that it is on the CPU is to be believed."""
    is_in_mode = (
        torch._C._is_torch_function_mode_enabled() and _MODE in torch.overrides._get_current_function_mode_stack()
    )
    return is_in_mode and not is_traced()


@contextmanager
def in_subclass() -> Iterator[None]:
    """Enter the mode for a subclass's `__torch_dispatch__`, whose ops name their true devices."""
    with patched(_this_thread, is_in_subclass=True), in_mode():
        yield


def is_following_fakes() -> bool:
    return _this_thread.follows_fakes


@contextmanager
def following_fakes(follows: bool = True) -> Iterator[None]:
    """Enter the mode for one call that is being traced, whose fake tensors are then placed as real ones would be."""
    with patched(_this_thread, follows_fakes=follows), in_mode():
        yield


@contextmanager
def out_of_mode() -> Iterator[None]:
    """A default device goes with it, since nothing would turn its "cuda" into "cpu". Other modes stay."""
    modes = torch.overrides._get_current_function_mode_stack()
    _set_modes([mode for mode in modes if mode is not _MODE and not isinstance(mode, default_device.DeviceContext)])
    try:
        yield
    finally:
        _set_modes(modes)


def _set_modes(modes: list[Any]) -> None:
    while torch._C._len_torch_function_stack():
        torch._C._pop_torch_function_stack()
    for mode in modes:
        torch._C._push_on_torch_function_stack(mode)
