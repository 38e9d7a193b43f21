"""Tensor subclasses that handle ops themselves, such as jagged nested tensors and quantised weights.

A wrapper has no memory, and is told its device. One for the GPU is made on the CPU and marked, like any other tensor.
Its `__torch_dispatch__` runs in the emulation's mode, and is given the devices that it would be given on a GPU.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import (
    CPU,
    IN_MODE_MARK,
    as_on_gpu,
    calling,
    is_call_on_gpu,
    known_place,
    means_gpu,
    placed,
    tensors_in,
)
from tilekit.compat.pytorch.emulation.tensors import (
    following_fakes,
    in_subclass,
    is_following_fakes,
    is_traced,
    sees_places,
)

_DEVICE_POSITION = 6  # among the arguments of `_make_wrapper_subclass` that follow the class


def _is_a_tracers(subclass: type) -> bool:
    """Fake and functional tensors stand for others, and Inductor's are meant to be CUDA's."""
    return any(each.__module__.startswith("torch._subclasses.") for each in subclass.__mro__)


def _is_compilers_own_op() -> bool:
    """PyTorch 2.11 does not say that it is compiling while Dynamo makes fakes of the inputs."""
    return is_traced() or (torch._guards.CompileContext.try_get() is not None and not is_following_fakes())


def _dispatching_in_mode(dispatch: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(dispatch)
    def dispatch_in_mode(owner: Any, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if _is_compilers_own_op():
            if not any(map(known_place, tensors_in(args))):
                return dispatch(owner, func, types, args, kwargs)
            with calling(True), following_fakes():  # for a backward graph, whose gradients have no marks
                return dispatch_in_mode(owner, func, types, args, kwargs)
        if is_call_on_gpu():
            args = tuple(map(as_on_gpu, args))
            kwargs = kwargs and {name: as_on_gpu(value) for name, value in kwargs.items()}
        with in_subclass():
            return dispatch(owner, func, types, args, kwargs)

    vars(dispatch_in_mode)[IN_MODE_MARK] = True
    return dispatch_in_mode


def _adopt(subclass: type, undo: ExitStack) -> None:
    method = inspect.getattr_static(subclass, "__torch_dispatch__")
    function = method.__func__ if isinstance(method, classmethod) else method
    if inspect.isfunction(function) and not hasattr(function, IN_MODE_MARK) and not _is_a_tracers(subclass):
        owner = next(each for each in subclass.__mro__ if "__torch_dispatch__" in vars(each))
        in_mode: Any = _dispatching_in_mode(function)
        undo.enter_context(patched(owner, __torch_dispatch__=in_mode if method is function else classmethod(in_mode)))


def follow_subclasses(undo: ExitStack) -> None:
    their_make = torch.Tensor._make_wrapper_subclass
    adopted = undo.enter_context(ExitStack())

    def make_wrapper(cls: type, *args: Any, **kwargs: Any) -> Any:
        if _is_a_tracers(cls):
            return their_make(cls, *args, **kwargs)
        _adopt(cls, adopted)  # some classes are given their handler after they are defined
        is_positional = len(args) > _DEVICE_POSITION
        if not means_gpu(args[_DEVICE_POSITION] if is_positional else kwargs.get("device")):
            wrapper = their_make(cls, *args, **kwargs)
            return placed(wrapper, False) if sees_places() else wrapper
        if is_positional:
            return placed(their_make(cls, *args[:_DEVICE_POSITION], CPU, *args[_DEVICE_POSITION + 1 :], **kwargs), True)
        return placed(their_make(cls, *args, **kwargs | {"device": CPU}), True)

    def init_subclass(cls: Any, /, **options: Any) -> None:
        super(torch.Tensor, cls).__init_subclass__(**options)
        _adopt(cls, adopted)

    methods = {"_make_wrapper_subclass": staticmethod(make_wrapper), "__init_subclass__": classmethod(init_subclass)}
    undo.enter_context(patched(torch.Tensor, **methods))
