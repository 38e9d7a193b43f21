"""The kernel masks a last, partial block, but the grid stops before it: `n // BLOCK` for `cdiv(n, BLOCK)`."""

from __future__ import annotations

import math
from collections.abc import Iterator

from tilekit.compiler.dialects import tt
from tilekit.diagnostics import Diagnostic, GridAxis, Related
from tilekit.ide.check.analyses.indices import Bound
from tilekit.ide.check.analyses.polynomials import added, atoms_of
from tilekit.ide.check.fixes.grids import advice_for
from tilekit.ide.check.runs import Run
from tilekit.ide.project.host.frames import Launch
from tilekit.ide.project.host.values import Array, Unknown, arguments_to, is_plain


def check(run: Run) -> Iterator[Diagnostic]:
    launch, grid = run.variant.launch, run.variant.grid
    if launch is None or not isinstance(grid, tuple) or not any(map(_may_fall_short, grid)):
        return
    yield from _unmasked(run, launch)
    for bound in (bound for access in run.flow.accesses for bound in run.flow.bounds(access.mask)):
        axis = run.flow.tiled_axis(bound)
        if axis is not None and axis < len(grid) and (message := _shortfall(run, bound, axis, launch)):
            note = Related(run.span(bound.op), "the kernel is ready for a last, partial block")
            instead = advice_for(launch.site.source, launch.node, axis)
            yield Diagnostic(launch.span, "grid-tail", message, "warning", (note,), instead, detail=GridAxis(axis))


def _unmasked(run: Run, launch: Launch) -> Iterator[Diagnostic]:
    """With no mask either, the sign is a vector that is written in whole blocks, all but its last few elements."""
    flow = run.flow
    stores = [op for op in flow.accesses if op.kind is tt.STORE]
    for store in (op for op in stores if op.mask is None and op.pointer.type.rank == 1):
        base, block = flow.base(store.pointer), store.pointer.type.shape[0]
        tensor = run.argument(base)
        if (
            base is None
            or not isinstance(tensor, Array)
            or not tensor.owns_storage
            or not is_plain((tensor.shape, block))
        ):
            continue
        offset, count = added(flow.polynomial(store.pointer), flow.polynomial(base), -1), math.prod(tensor.shape)
        is_tiled = {atom.kind for atom in atoms_of(offset)} == {"program", "arange"} and flow.is_dense(offset)
        is_only = sum(flow.base(other.pointer) is base for other in stores) == 1
        if is_tiled and is_only and count % block and flow.largest(offset) == count - count % block - 1:
            message = f"the grid covers {count - count % block:,} of the {count:,} elements of `{base.name}`"
            note = Related(run.span(store), "this writes whole blocks only")
            yield Diagnostic(launch.span, "grid-tail", message, "warning", (note,), "round up, and mask the last block")


def _may_fall_short(size: object) -> bool:
    return not isinstance(size, Unknown) or size.operator == "//"


def _shortfall(run: Run, bound: Bound, axis: int, launch: Launch) -> str:
    size, limit = run.variant.grid[axis], run.flow.host_value(bound.limit)
    largest = run.flow.largest(bound.excess)
    if largest is not None and type(limit) is int and largest < -1 and not _is_covered_elsewhere(run, bound):
        return f"the grid covers {limit + largest + 1:,} of the {limit:,} elements along axis {axis}"
    is_rounded_down = isinstance(size, Unknown) and size.operator == "//" and size.operands[0] == limit
    if is_rounded_down and not arguments_to("triton.next_power_of_2", limit) and not launch.checks_divisibility:
        return f"axis {axis} of the grid is rounded down, so the elements after the last whole block are skipped"
    return ""


def _is_covered_elsewhere(run: Run, bound: Bound) -> bool:
    """As when each program handles two blocks, or a parameter says where this launch starts."""
    if not set(run.kernel.body.arguments).isdisjoint(run.flow.inputs(bound.position)):
        return True
    others = (each for op in run.flow.accesses for each in run.flow.bounds(op.mask))
    related = (each for each in others if atoms_of(each.excess) >= atoms_of(bound.excess))
    return any((run.flow.largest(each.excess) or 0) >= -1 for each in related)
