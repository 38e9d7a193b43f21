"""Dynamo's graphs on the emulated device: where their tensors are, and how they keep that when traced again."""

from __future__ import annotations

import operator
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import calling, known_place, placed
from tilekit.compat.pytorch.emulation.tensors import following_fakes

_IS_PLACED = "tilekit_is_placed"


def tensors_of(values: Any) -> list[Any]:
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def places_of(nodes: Any) -> list[bool]:
    """For each tensor that these nodes stand for, whether it is on the GPU."""
    examples = torch.fx.node.map_arg(nodes, lambda node: node.meta.get("example_value"))
    return [bool(known_place(each)) for each in tensors_of(examples)]


def uses_gpu(graph: Any) -> bool:
    return any(places_of(list(graph.graph.nodes)))


def draws_on_cpu(graph: Any) -> bool:
    """Whether a node takes random numbers from the CPU's generator."""
    graphs = (each.graph for each in graph.modules() if isinstance(each, torch.fx.GraphModule))
    calls = (node for each in graphs for node in each.nodes if node.op in ("call_function", "call_method"))
    return any(_is_random(node.target) and not all(places_of([node])) for node in calls)


def _is_random(target: Any) -> bool:
    name = target if isinstance(target, str) else getattr(target, "__name__", "")
    op = getattr(torch.ops.aten, name.partition(".")[0], None)
    overloads = [getattr(op, each) for each in op.overloads()] if isinstance(op, torch._ops.OpOverloadPacket) else ()
    return any(torch.Tag.nondeterministic_seeded in each.tags for each in overloads)


def is_higher_order(node: Any) -> bool:
    return isinstance(node.target, torch._ops.HigherOrderOperator)


def as_compiling() -> AbstractContextManager[None]:
    """The emulation then leaves fakes alone. PyTorch 2.11 does not say this itself, nor any of a backward graph."""
    return patched(torch.compiler, _is_compiling_flag=True)


def following_backward_functions() -> AbstractContextManager[None]:
    """AOTAutograd runs a `backward` that Dynamo has not seen, such as a custom operator's, outside any node."""
    node = torch.autograd.function.BackwardCFunction
    their_apply = node.apply

    def go_back(self: Any, *gradients: Any) -> Any:
        if self._forward_cls.__module__.startswith(("torch._higher_order_ops.", "torch._functorch.")):
            return their_apply(self, *gradients)  # it runs graphs, whose nodes keep their own places
        with calling(True), following_fakes():
            return their_apply(self, *gradients)

    return patched(node, apply=go_back)


def _in_place(target: Any, places: list[bool]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        for tensor, on_gpu in zip(tensors_of((args, kwargs)), places, strict=False):
            placed(tensor, on_gpu)
        with calling(any(places)), following_fakes():
            if isinstance(target, str):
                return getattr(args[0], target)(*args[1:], **kwargs)
            return target(*args, **kwargs)

    call.__name__ = call.__qualname__ = target if isinstance(target, str) else getattr(target, "__name__", "call")
    vars(call)[_IS_PLACED] = True
    return call


def keep_places(graph: Any) -> None:
    """Have each node run in the emulation's mode, which knows what `device="cuda"`, `.cpu()` and autocast mean."""
    for node in graph.graph.nodes:
        is_call = node.op in ("call_function", "call_method") and not is_higher_order(node)
        is_unpacking = node.target is operator.getitem and not isinstance(
            getattr(node.args[0], "meta", {}).get("example_value"), torch.Tensor
        )
        if is_call and not is_unpacking and not hasattr(node.target, _IS_PLACED) and places_of([node, node.args]):
            node.op, node.target = "call_function", _in_place(node.target, places_of((node.args, node.kwargs)))
    graph.recompile()
