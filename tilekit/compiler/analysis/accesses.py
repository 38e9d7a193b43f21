"""Accesses to global memory: which argument they go through, along which axis, and how wide they may be."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from tilekit.compiler.analysis.alignment import Patterns
from tilekit.compiler.analysis.slices import is_local
from tilekit.compiler.analysis.steps import likely_steps
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.ir import Op, Value

_LINEAR = (arith.ADD, arith.SUB, arith.MUL, tt.ADDPTR, tt.BROADCAST, tt.RESHAPE, tt.PERMUTE, tt.HINT)


class Vectorisation(NamedTuple):
    """`order` lists the axes from the most contiguous. `width` elements along the first can move at once."""

    order: tuple[int, ...]
    width: int
    limited_by: str  # "stride", "alignment", "mask", or "" if by nothing but the hardware


def is_only_a_mask(condition: Value) -> bool:
    """Whether all that `condition` does is to turn off elements of accesses."""
    return _only_steers_accesses(condition, lambda op: op.kind is arith.AND or bool(op.kind.moves_axes))


def is_only_an_offset(number: Value) -> bool:
    """Whether `number` goes, by sums and products alone, into nothing but addresses."""
    return _only_steers_accesses(number, lambda op: op.kind in _LINEAR)


def is_only_an_offset_or_bounded(number: Value) -> bool:
    """The same, but it may also be compared for a mask."""

    def is_linear(op: Op) -> bool:
        return op.kind in (*_LINEAR, arith.CMP) or (op.kind is arith.AND and op.result.type.dtype.is_bool())

    return _only_steers_accesses(number, is_linear)


def is_only_an_index(number: Value) -> bool:
    """Whether `number` goes into nothing but addresses and masks."""
    return _only_steers_accesses(number, is_local)


def _only_steers_accesses(start: Value, through: Callable[[Op], bool]) -> bool:
    pending, seen = [start], {start}
    while pending:
        value = pending.pop()
        for user in value.users:
            if through(user):
                pending += set(user.results) - seen
                seen.update(user.results)
            elif not _only_steers(user, value):
                return False
    return True


def _only_steers(op: Op, value: Value) -> bool:
    """Whether `op` is an access that takes `value` as its address or its mask, and as nothing else."""
    return op.kind.through_pointers and op.operands.count(value) == (op.pointer, op.mask).count(value)


def describe_access(op: Op, patterns: Patterns, widest_bytes: int, is_masked: bool = True) -> Vectorisation:
    pointers, shape = patterns[op.pointer], op.pointer.type.shape
    order = sorted(range(len(shape)), key=lambda axis: (-pointers.axes[axis].contiguity, shape[axis] == 1, -axis))
    if not order:
        return Vectorisation((), 1, "")
    if op.optional("lengths"):  # whole rows are copied, in aligned chunks
        order.sort(key=lambda axis: axis != op.operand("buffer").type.placement.contiguous_axis)
        return Vectorisation(tuple(order), widest_bytes // pointers.unit, "")
    if pointers.axes[order[0]].contiguity == 1 and sum(size > 1 for size in shape) > 1:
        steps = likely_steps(op.pointer, patterns)
        order.sort(key=lambda axis: (shape[axis] == 1, steps.get(axis, math.inf)))
    runs, mask = pointers.axes[order[0]], op.mask
    limits = {
        "": min(widest_bytes // pointers.unit, shape[order[0]]),
        "stride": runs.contiguity,
        "alignment": max(1, runs.divisibility // pointers.unit),
        "mask": patterns[mask].axes[order[0]].constancy if mask and is_masked else widest_bytes,
    }
    reason = min(limits, key=limits.__getitem__)
    return Vectorisation(tuple(order), limits[reason], reason)


def pads_with_zeros(load: Op) -> bool:
    other = arith.constant_of(padding) if (padding := load.optional("other")) else 0
    return other is not None and other == 0 and math.copysign(1, other) > 0
