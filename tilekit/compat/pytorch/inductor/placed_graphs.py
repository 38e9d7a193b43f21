"""Dynamo's graphs on the emulated device: where their tensors are, and how they keep that when traced again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import calling, known_place, placed
from tilekit.compat.pytorch.emulation.tensors import call_on, following_fakes, is_compiling_here

_TARGET = "tilekit_target"  # on the function that stands for it in a node


def tensors_of(values: Any) -> list[Any]:
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def places_of(nodes: Any) -> list[bool]:
    """For each tensor that these nodes stand for, whether it is on the GPU."""
    examples = torch.fx.node.map_arg(nodes, lambda node: node.meta.get("example_value"))
    return [bool(known_place(each)) for each in tensors_of(examples)]


def uses_gpu(graph: Any) -> bool:
    return any(places_of(list(graph.graph.nodes)))


def graphs_in(graph: Any) -> list[Any]:
    """Itself, and those of its higher-order ops."""
    return [each for each in graph.modules() if isinstance(each, torch.fx.GraphModule)]


def calls_in(graph: Any) -> Iterator[tuple[Any, Any]]:
    """Each node that calls something, in subgraphs too, with the function that Dynamo gave it."""
    for module in graphs_in(graph):
        for node in module.graph.nodes:
            if node.op in ("call_function", "call_method"):
                yield node, getattr(node.target, _TARGET, node.target)


def is_higher_order(node: Any) -> bool:
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def has_autocast_rule(node: Any) -> bool:
    """Whether it is a higher-order op that has one. That must know its place, though the op runs out of the mode."""
    return is_higher_order(node) and torch._C.DispatchKey.AutocastCUDA in node.target.py_kernels


def following_backward_functions() -> AbstractContextManager[None]:
    """AOTAutograd runs a `backward` that Dynamo has not seen, such as a custom operator's, outside any node."""
    node = torch.autograd.function.BackwardCFunction
    their_apply = node.apply

    def go_back(self: Any, *gradients: Any) -> Any:
        runs_placed_graphs = self._forward_cls.__module__.startswith(("torch._higher_order_ops.", "torch._functorch."))
        if runs_placed_graphs or not is_compiling_here():
            return their_apply(self, *gradients)
        with calling(True), following_fakes():
            return their_apply(self, *gradients)

    return patched(node, apply=go_back)


def _in_place(target: Any, places: list[bool]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        for tensor, on_gpu in zip(tensors_of((args, kwargs)), places, strict=False):
            placed(tensor, on_gpu)
        if isinstance(target, torch._ops.HigherOrderOperator):
            return call_on(any(places), target, args, kwargs)
        with calling(any(places)), following_fakes():
            if isinstance(target, str):
                return getattr(args[0], target)(*args[1:], **kwargs)
            return target(*args, **kwargs)

    call.__name__ = call.__qualname__ = target if isinstance(target, str) else getattr(target, "__name__", "call")
    vars(call)[_TARGET] = target
    return call


def keep_places(graph: Any) -> None:
    """Have each node run in the emulation's mode, which knows what `device="cuda"`, `.cpu()` and autocast mean."""
    for node in graph.graph.nodes:
        is_left = is_higher_order(node) and not has_autocast_rule(node)
        is_call = node.op in ("call_function", "call_method") and not is_left
        is_unpacking = node.target is operator.getitem and not isinstance(
            getattr(node.args[0], "meta", {}).get("example_value"), torch.Tensor
        )
        if is_call and not is_unpacking and not hasattr(node.target, _TARGET) and places_of([node, node.args]):
            node.op, node.target = "call_function", _in_place(node.target, places_of((node.args, node.kwargs)))
    graph.recompile()
