"""Enter the emulation's mode again wherever the program's code runs without it.

A mode belongs to one thread, and is suspended while it handles a call. That leaves out new threads, everything that
`backward()` calls, hooks for saved tensors, and the bodies of custom operators. TorchScript, DLPack, `from_numpy`
and the maker of strided nested tensors never consult a mode, so their results are marked here.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.ops.operators import registering_for_host
from tilekit.compat.pytorch.emulation.places import (
    CPU,
    any_on_gpu,
    cross_over,
    is_call_on_gpu,
    is_on_gpu,
    means_gpu,
    placed,
    tensors_in,
)
from tilekit.compat.pytorch.emulation.sanitizing.calls import note_function
from tilekit.compat.pytorch.emulation.tensors import call_on, in_mode
from tilekit.runtime.checking import checks

_PLACE = "_tilekit_was_on_gpu"


def keep_mode_alive(undo: ExitStack) -> None:
    undo.enter_context(patched(threading.Thread, start=_starting_in_mode(threading.Thread.start)))
    undo.enter_context(patched(torch.autograd, _engine_run_backward=in_mode()(torch.autograd._engine_run_backward)))
    push_hooks = _pushing_in_mode(torch._C._autograd._push_saved_tensors_default_hooks)
    undo.enter_context(patched(torch._C._autograd, _push_saved_tensors_default_hooks=push_hooks))
    undo.enter_context(patched(torch.library.Library, impl=registering_for_host(torch.library.Library.impl)))
    function, node = torch.autograd.function._SingleLevelFunction, torch.autograd.function.BackwardCFunction
    undo.enter_context(patched(function, apply=classmethod(_apply_noting_place)))
    undo.enter_context(patched(node, apply=_going_back_in_place(node.apply)))
    for script in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        undo.enter_context(patched(script, __call__=_following_its_inputs(script.__call__)))
    for owner in (torch, torch.utils.dlpack):
        undo.enter_context(patched(owner, from_dlpack=_following_its_inputs(owner.from_dlpack)))
    undo.enter_context(patched(torch, from_numpy=_following_its_inputs(torch.from_numpy)))
    undo.enter_context(patched(torch._C._nested, nested_tensor=_nesting(torch._C._nested.nested_tensor)))


def _apply_noting_place(function: type, /, *args: Any, **kwargs: Any) -> Any:
    """An `autograd.Function` gets its gradients where its results were, which may not be where the loss is."""
    results = vars(torch._C._FunctionBase)["apply"].__get__(None, function)(*args, **kwargs)
    with torch._C.DisableTorchFunction():
        for tensor in tensors_in([results]):
            if isinstance(tensor.grad_fn, torch.autograd.function.BackwardCFunction):
                vars(tensor.grad_fn).setdefault(_PLACE, is_on_gpu(tensor))
                if checks.sanitizing():
                    note_function(tensor)
    return results


def _going_back_in_place(apply: Callable[..., Any]) -> Callable[..., Any]:
    def go_back(node: Any, *gradients: Any) -> Any:
        if vars(node).get(_PLACE, is_call_on_gpu()) != is_call_on_gpu():
            cross_over(not is_call_on_gpu())
        return apply(node, *gradients)

    return go_back


def _following_its_inputs(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        on_gpu = any_on_gpu([*args, *kwargs.values()])
        return placed(call_on(on_gpu, function, args, kwargs), on_gpu)

    return call


def _nesting(make: Callable[..., Any]) -> Callable[..., Any]:
    def nested_tensor(tensors: Any, *, device: Any = None, **options: Any) -> Any:
        on_gpu = any_on_gpu(tensors[:1]) if device is None else means_gpu(device)
        return placed(call_on(on_gpu, make, (tensors,), {**options, "device": CPU if on_gpu else device}), on_gpu)

    return nested_tensor


def _starting_in_mode(start: Callable[[threading.Thread], None]) -> Callable[[threading.Thread], None]:
    @functools.wraps(start)
    def start_in_mode(thread: threading.Thread) -> None:
        run = thread.run

        def run_in_mode() -> None:
            del vars(thread)["run"]
            with in_mode():
                run()

        vars(thread)["run"] = run_in_mode
        start(thread)

    return start_in_mode


def _pushing_in_mode(push: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
    return lambda pack, unpack: push(in_mode()(pack), in_mode()(unpack))
