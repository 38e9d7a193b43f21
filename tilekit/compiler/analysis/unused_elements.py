"""Rows or columns of a tile that can reach no store, because every store that they could reach masks them off.

A matmul often wraps its rows with `rows % M`, only so that the loads past the end are harmless, and stores under
`rows < M`. Whatever is loaded for the wrapped rows does not matter. `where(rows < M, rows, 0)` and
`minimum(rows, M - 1)` are *wraps* too.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from tilekit.compiler.analysis.alignment import may_round_up
from tilekit.compiler.dialects import arith, scf, tt
from tilekit.compiler.dialects.axes import Axes, operand_axes
from tilekit.compiler.ir import Op, Value


class Wrap(NamedTuple):
    """An op that gives `indices` unchanged wherever `indices < size`."""

    indices: Value
    limit: Value  # its other operand, a tile of `size - slack`
    slack: int
    size: Value | int  # a scalar


def wrap_of(op: Op) -> Wrap | None:
    if op.kind not in (arith.REM, arith.MIN, arith.SELECT) or not op.result.type.dtype.is_int():
        return None
    first, second, *_ = op.operands
    if op.kind is arith.MIN:
        return _wrap(first, second, 1) or _wrap(second, first, 1)
    if op.kind is arith.REM:
        return None if may_round_up(op) else _wrap(first, second, 0)
    compare = first.made_by(arith.CMP)
    if compare and compare.attrs["predicate"] == "lt" and compare.operand("left") is second:
        return _wrap(second, compare.operand("right"), 0)
    return None


def _wrap(indices: Value, limit: Value, slack: int) -> Wrap | None:
    if isinstance(number := arith.constant_of(limit), int):
        return Wrap(indices, limit, slack, number + slack)
    if not (splat := limit.made_by(tt.SPLAT)):
        return None
    if not slack:
        return Wrap(indices, limit, 0, splat.operands[0])
    less = splat.operands[0].made_by(arith.SUB)
    return Wrap(indices, limit, 1, less.operands[0]) if less and arith.constant_of(less.operands[1]) == 1 else None


def unshaped(value: Value, axes: Axes) -> tuple[Value, Axes]:
    """What `value` is a reshaped, transposed or stretched copy of."""
    while (op := value.op) and op.kind.moves_axes and (inner := operand_axes(op, axes)):
        value, axes = op.operand("source"), inner
    return value, axes


def conditions(mask: Value, axes: Axes) -> Iterator[tuple[Value, Axes]]:
    """The conditions that `mask` is the AND of."""
    mask, axes = unshaped(mask, axes)
    if both := mask.made_by(arith.AND):
        for operand in both.operands:
            yield from conditions(operand, axes)
    else:
        yield mask, axes


def _identity(value: Value, axes: Axes) -> tuple[object, set[int | None]]:
    value, axes = unshaped(value, axes)
    splat, number = value.made_by(tt.SPLAT), arith.constant_of(value)
    if splat or number is not None:
        return splat.operands[0] if splat else number, set()
    return value, set(axes) - {None}


def is_unused_past(tile: Value, axis: int, wrap: Wrap) -> bool:
    """Whether `tile` matters, along `axis`, only where `wrap` changes nothing."""
    (index, _), limit = _identity(wrap.indices, (None,) * wrap.indices.type.rank), wrap.size
    fixed = [each for each in (index, limit) if isinstance(each, Value)]

    def is_masked(store: Op, along: int) -> bool:
        parts = conditions(store.mask, tuple(range(store.mask.type.rank))) if store.mask else ()
        return any(
            [_identity(each, axes) for each in compare.operands] == [(index, {along}), (limit, set())]
            for part, axes in parts
            if (compare := part.made_by(arith.CMP)) and compare.attrs["predicate"] == "lt"
        )

    pending, seen = [(tile, axis)], {(tile, axis)}
    while pending:
        value, along = pending.pop()
        for user in value.users:
            if user.kind is tt.STORE or (user.kind is tt.ATOMIC and not user.result.users):
                if value is user.mask or not is_masked(user, along):
                    return False
                continue
            onward = _flows_to(user, value, along, fixed)
            if onward is None:
                return False
            pending += set(onward) - seen
            seen.update(onward)
    return True


def _flows_to(user: Op, value: Value, axis: int, fixed: list[Value]) -> list[tuple[Value, int]] | None:
    """Where a line of `value` goes in `user`, if it stays one line."""
    positions = [position for position, operand in enumerate(user.operands) if operand is value]
    if user.kind in (scf.FOR, scf.YIELD):
        holder = user if user.kind is scf.FOR else user.block.parent
        if holder is None or holder.kind not in (scf.FOR, scf.IF) or any(map(holder.encloses, fixed)):
            return None
        first = len(user.operands) - len(holder.results)
        return [(each, axis) for position in positions for each in scf.slot_values(holder, position - first)]
    if user.kind is tt.DOT:
        depth_axes = value.type.rank - 1, value.type.rank - 2, None
        return None if any(axis == depth_axes[position] for position in positions) else [(user.result, axis)]
    if user.kind is tt.PERMUTE:
        return [(user.result, user.attrs["order"].index(axis))]
    return [(result, axis) for result in user.results] if user.kind.elementwise and not user.effect else None
