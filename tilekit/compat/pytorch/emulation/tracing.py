"""Let PyTorch trace on the emulated device: `torch.cond` and its kin, FlexAttention, and `torch.library.opcheck`.

A tracer that met a "cuda" tensor would make a fake one, and autograd aborts on those where there is no CUDA. So each of
these runs as one call, which sees only CPU tensors and whose results are where its inputs were. The program's own
operators enter the mode again.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import any_on_gpu, cross_over, is_call_on_gpu, placed
from tilekit.compat.pytorch.emulation.tensors import call_on, in_mode, is_compiling_here, out_of_mode


def _as_one_call(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        on_gpu = any_on_gpu(tree_leaves((args, kwargs))) or is_call_on_gpu()

        def unwatched() -> Any:
            cross_over(on_gpu)
            with out_of_mode():
                return function(*args, **kwargs)

        result = call_on(on_gpu, unwatched, (), {})
        placed(tree_leaves(result), on_gpu)
        return result

    return call


def _compiling(compile: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(compile)
    def compile_as_one_call(model: Any = None, **options: Any) -> Any:
        compiled = compile(model, **options)
        is_pytorchs = inspect.isfunction(model) and model.__module__.startswith("torch.")
        is_traced = is_pytorchs and options.get("backend") not in (None, "inductor")
        return _as_one_call(compiled) if is_traced else compiled

    return compile_as_one_call


def _branching(cond: Callable[..., Any]) -> Callable[..., Any]:
    """Where the predicate has a value, the branch is simply called, so that it sees the device."""

    @functools.wraps(cond)
    def branch(pred: Any, true_fn: Any, false_fn: Any, operands: Any = ()) -> Any:
        is_compiling = torch.compiler.is_dynamo_compiling() or is_compiling_here()
        if not is_compiling and _has_one_value(pred) and any_on_gpu(tree_leaves((pred, operands))):
            return (true_fn if pred else false_fn)(*operands)
        return cond(pred, true_fn, false_fn, operands)

    return branch


def _has_one_value(pred: Any) -> bool:
    is_recorded = torch._C._are_functorch_transforms_active() or torch._C._len_torch_dispatch_stack()
    return type(pred) is torch.Tensor and pred.numel() == 1 and not is_recorded


def _going_back(apply: Callable[..., Any]) -> Callable[..., Any]:
    """A higher-order op traces its functions again for its backward pass."""
    as_one_call = _as_one_call(apply)

    def go_back(node: Any, *gradients: Any) -> Any:
        is_traced = node._forward_cls.__module__.startswith("torch._higher_order_ops.")
        return (as_one_call if is_traced else apply)(node, *gradients)

    return go_back


def _registering_in_mode(register: Callable[..., Any], position: int) -> Callable[..., Any]:
    """A fake implementation, or the body of a `triton_op`, may name the device or ask whether a tensor is on it."""

    def register_in_mode(*args: Any, **kwargs: Any) -> Any:
        return register(*args[:position], in_mode()(args[position]), *args[position + 1 :], **kwargs)

    return register_in_mode


def allow_tracing(undo: ExitStack) -> None:
    library, node = torch.library.Library, torch.autograd.function.BackwardCFunction
    undo.enter_context(patched(torch, compile=_compiling(torch.compile), cond=_branching(torch.cond)))
    undo.enter_context(patched(torch.library, opcheck=_as_one_call(torch.library.opcheck)))
    undo.enter_context(patched(node, apply=_going_back(node.apply)))
    undo.enter_context(
        patched(
            library,
            _register_fake=_registering_in_mode(library._register_fake, 2),
            _register_torch_dispatch_rule=_registering_in_mode(library._register_torch_dispatch_rule, 3),
        )
    )
