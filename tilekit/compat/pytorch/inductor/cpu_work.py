"""With no GPU, Inductor is told that all of a graph is on the GPU. Find the work on the CPU that this would change."""

from __future__ import annotations

from typing import Any

import torch
from torch._dynamo.utils import get_current_node

from tilekit.compat.pytorch.emulation.ops.products import is_integer_product
from tilekit.compat.pytorch.emulation.places import is_call_on_gpu, known_place
from tilekit.compat.pytorch.inductor.fallback import RETURNS_TO_CPU
from tilekit.compat.pytorch.inductor.placed_graphs import calls_in, places_of, tensors_of

_WORK = "tilekit_work_on_cpu"  # in a node's `meta`


def note_op(op: Any, args: Any) -> None:
    """One that the node which Dynamo is running comes down to."""
    if is_call_on_gpu() or not isinstance(op, torch._ops.OpOverload) or (node := get_current_node()) is None:
        return
    if torch.Tag.nondeterministic_seeded in op.tags:
        node.meta[_WORK] = "draws random numbers on the CPU"
    elif is_integer_product(op, args):
        node.meta[_WORK] = "multiplies matrices of integers on the CPU"


def _work_of(node: Any, target: Any) -> str | None:
    is_op = isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
    is_custom = is_op and not str(target).startswith(("aten.", "prims."))
    if is_custom and not all(places_of([node, node.args, node.kwargs])):
        return f"`{target}` takes or gives a tensor on the CPU"
    work: str | None = node.meta.get(_WORK)
    return work


def _may_have_gradient_on_cpu(graph: Any) -> bool:
    inputs = tensors_of([node.meta.get("example_value") for node in graph.graph.find_nodes(op="placeholder")])
    results = tensors_of([node.meta.get("example_value") for node in graph.graph.output_node().all_input_nodes])
    goes_back = torch.is_grad_enabled() and any(each.requires_grad for each in results)
    return goes_back and any(each.requires_grad and not known_place(each) for each in inputs)


def why_it_needs_the_cpu(graph: Any) -> str | None:
    if not all(places_of(graph.graph.output_node().args)):
        return RETURNS_TO_CPU
    if _may_have_gradient_on_cpu(graph):
        return "it uses the emulated GPU, and takes a CPU tensor that requires a gradient"
    work = next(filter(None, (_work_of(*each) for each in calls_in(graph))), None)
    return work and f"it uses the emulated GPU, and {work}"
