"""Testing what compiled code relies on against one launch, and falling back to code that does without it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from tilekit.compiler.ir import Kernel
from tilekit.compiler.ir.premises import NEGATIVE_DIVIDENDS, OVERLAPPING, UNBOUNDED
from tilekit.compiler.ir.thread_blocks import UNSUITED_GRID
from tilekit.compiler.pipeline import Compilation
from tilekit.compiler.targets.cuda_plan import TENSOR_MAPS, tensor_maps_of
from tilekit.compiler.targets.interface import LaunchPlan
from tilekit.errors import LaunchError
from tilekit.memory import HostLaunch
from tilekit.runtime.arguments.arrays import ArrayInfo
from tilekit.runtime.arguments.encoding import evaluate_maps

Facts = dict[str, tuple[object, ...] | bool]
ANYWHERE = range(UNBOUNDED)
WITHOUT_MAPS: Facts = {"tensor_maps": False}


def allocation_of(array: ArrayInfo | None) -> range:
    """An address that comes with no array may be part of any."""
    if array is None or array.place == "unknown":
        return ANYWHERE
    return range(array.extent[0], sum(array.extent))


def contradicting(
    plan: LaunchPlan, numbers: Sequence[int | float], allocations: Sequence[range], grid: Sequence[int]
) -> Facts:
    """What the compiler must be told before its code suits this launch. Empty if `plan` does already."""
    if pairs := plan.premises.overlapping(numbers, allocations):
        return {OVERLAPPING: tuple(pairs)}
    if dividends := plan.premises.negative_dividends(numbers, grid):
        return {NEGATIVE_DIVIDENDS: tuple(dividends)}
    if plan.blocks and not plan.blocks.suits(grid):
        return {UNSUITED_GRID: (True,)}
    return WITHOUT_MAPS if evaluate_maps(tensor_maps_of(plan), numbers, grid) is None else {}


def knowing(source: Kernel, facts: Facts) -> Kernel:
    """The front end's TTIR, with `facts` added to those that it has."""
    if facts.get("tensor_maps", True):
        added = {name: (*source.attrs.get(name, ()), *each) for name, each in facts.items() if isinstance(each, tuple)}
        return replace(source, attrs=source.attrs | added)
    if not TENSOR_MAPS.value_in(source.options):  # so the copies are the kernel's own
        raise LaunchError(
            f"TMA cannot describe a tensor that `{source.name}` copies asynchronously: it must not be "
            "empty, and its address and strides must be positive multiples of 16 bytes"
        )
    return replace(source, options=source.options.with_target_option(TENSOR_MAPS.name, False))


def suited_to(compilation: Compilation, launch: HostLaunch) -> Compilation:
    """The version whose premises all hold, for tools that have a compilation and memory of their own."""
    storages = (
        launch.views[index].storage if index in launch.views else None for index in range(len(launch.arguments))
    )
    allocations = [range(each.address, each.address + each.data.size) if each else ANYWHERE for each in storages]
    while facts := contradicting(compilation.plan, launch.arguments, allocations, launch.grid):
        compilation = Compilation(knowing(compilation.source, facts), compilation.target_name, compilation.snapshots)
    return compilation
