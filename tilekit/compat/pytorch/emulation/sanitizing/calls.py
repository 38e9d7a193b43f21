"""Look at each torch function that the program calls, and more closely at those that are given unwritten memory."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch

from tilekit.compat.numpy.arrays import unwritten_in, watched
from tilekit.compat.pytorch.emulation.cuda.graphs import is_capturing
from tilekit.compat.pytorch.emulation.mixing import name_of
from tilekit.compat.pytorch.emulation.places import tensors_in
from tilekit.compat.pytorch.emulation.sanitizing import storages
from tilekit.compat.pytorch.emulation.sanitizing.ops import watching_ops
from tilekit.compat.pytorch.emulation.sanitizing.saved import note_saved
from tilekit.interpreter.sanitizer.allocations import PATTERN, Allocation, History
from tilekit.runtime.checking import tracking
from tilekit.runtime.checking.host_reads import report_read

_ALLOCATING = ("empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided")
_SHOWING = ("tolist", "__repr__", "__format__")  # these reach the values without an op, or only some of them
_SHARING = ("__dlpack__", "untyped_storage", "storage", "apply_", "map_")
_FROM_DATA = ("tensor", "as_tensor", "asarray")

_has_own_functions = False


def sanitized_call(call: Callable[[], Any], func: Any, args: Any, kwargs: dict[str, Any], goes_back: bool) -> Any:
    name = name_of(func)
    if name == "__get__":
        return call()
    with torch._C.DisableTorchFunction():
        given = tensors_in([*args, *kwargs.values()]) if tracking.is_following() else ()
        followed = [each for each in map(storages.allocation_of, given) if each]
    if is_capturing():  # nothing is read yet, and a replay's ops write unseen
        for allocation in followed:
            allocation.forget()
        return call()
    if followed and name in _SHOWING:
        with torch._C.DisableTorchFunction():
            report_read("PyTorch", storages.unwritten_in(args[0]))
    for allocation in followed:
        # Writes may go unseen from here on. In a custom operator, only those of its C++.
        if name in _SHARING or name in ("data_ptr", "numpy", "__array__") or not name:
            tracking.expect_unseen_writes(allocation)
        if (name in _SHARING and allocation.filler != PATTERN) or (not name and allocation.filler is None):
            allocation.forget()
    # A function of the program's may give PyTorch's own nodes a gradient that is partly unwritten.
    is_watched = (_has_own_functions or followed) if goes_back else followed and name and name not in _SHOWING
    with watching_ops() if is_watched else nullcontext():
        result = call()
    with torch._C.DisableTorchFunction():
        is_given_sizes = name == "new" and all(isinstance(each, int | torch.Size) for each in args[1:])
        if is_given_sizes or (name in _ALLOCATING and kwargs.get("out") is None):
            maker = name if name.startswith("new") else f"torch.{name}"
            storages.follow(result, History(maker, tracking.callers_span()), is_fresh=True)
        elif name in ("numpy", "__array__") and (shared := _allocation_under(result)):
            return watched(result, shared)
        elif name in _FROM_DATA and args and (part := unwritten_in(args[0])) and storages.is_own(result):
            storages.note_written(result, part.carried(part.elements))
        elif torch.is_grad_enabled():
            note_saved(args[0] if name == "__setitem__" else result)
    return result


def _allocation_under(array: Any) -> Allocation | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return storages.allocation_of(array)


def note_function(result: Any) -> None:
    """An `autograd.Function` has returned, and so has saved what it will."""
    global _has_own_functions
    _has_own_functions |= not result.grad_fn._forward_cls.__module__.startswith("torch.")
    note_saved(result)
