"""Accesses whose rows are stretches of memory, wherever those start and end.

A *row* is a line of a tile along the axis on which its pointers count up. `x + row * width + cols`, under the mask
`(row < height) & (cols < width)`, has rows of which the mask leaves a first part, or nothing. Unlike `alignment`, this
takes no hint on trust: kernels promise that `cols % n` counts up, and get away with it while their accesses are narrow.
"""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from tilekit.compiler.analysis.unused_elements import conditions, wrap_of
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.dialects.axes import Axes, operand_axes
from tilekit.compiler.ir import Op, Value

_DEEPEST = 100


class Bound(NamedTuple):
    """`column < limit + slack`, where only `column` changes along a row."""

    column: Value
    limit: Value
    slack: int


def all_axes(tile: Value) -> Axes:
    return tuple(range(tile.type.rank))


def _never_wraps(value: Value) -> bool:
    dtype = value.type.dtype
    return dtype.is_ptr() or (dtype.is_int_signed() and dtype.primitive_bitwidth >= 32)


def _is_cast_in_step(op: Op) -> bool:
    """To a wider integer, or to pointers to elements of the same size, as those to booleans are."""
    old, new = op.operands[0].type.dtype, op.result.type.dtype
    if old.is_ptr() and new.is_ptr():
        return (
            op.kind in (arith.CAST, arith.BITCAST)
            and len({max(1, each.element_ty.itemsize) for each in (old, new)}) == 1
        )
    return op.kind is arith.CAST and old.is_int() and new.is_int() and old.itemsize <= new.itemsize


class Rows:
    """Questions about the rows along `axis`. The wraps among `unwrapped` are taken for their indices."""

    def __init__(self, axis: int, unwrapped: Container[Op] = ()) -> None:
        self.axis, self._unwrapped = axis, unwrapped
        self._slopes: dict[tuple[Value, Axes], int | None] = {}

    def slope(self, value: Value, axes: Axes, depth: int = 0) -> int | None:
        """What each element of a row adds to the one before it, if that is known."""
        if self.axis not in axes or value.made_by(tt.SPLAT, arith.CONSTANT):
            return 0
        if (value, axes) not in self._slopes:
            is_known = value.op is not None and depth < _DEEPEST
            self._slopes[value, axes] = self._slope_of(value.op, axes, depth + 1) if value.op and is_known else None
        return self._slopes[value, axes]

    def _slope_of(self, op: Op, axes: Axes, depth: int) -> int | None:
        if op.kind is tt.RANGE:
            return 1
        if op.kind.moves_axes:
            return self.slope(op.operands[0], inner, depth) if (inner := operand_axes(op, axes)) else None
        if not op.kind.elementwise or op.effect or op.kind in (tt.INLINE_ASM, tt.MAP):
            return None
        if op in self._unwrapped and _never_wraps(op.result) and (wrap := wrap_of(op)):
            return self.slope(wrap.indices, axes, depth)
        slopes = [self.slope(operand, axes, depth) for operand in op.operands]
        if all(each == 0 for each in slopes):
            return 0
        first, last = slopes[0], slopes[-1]
        if first is None or last is None or not _never_wraps(op.result):
            return None
        if op.kind in (arith.ADD, tt.ADDPTR, arith.SUB):
            return first - last if op.kind is arith.SUB else first + last
        return first if op.kind is tt.HINT or _is_cast_in_step(op) else None

    def bound(self, condition: Value, axes: Axes) -> Bound | None:
        """If `condition` holds for a first part of each row."""
        compare = condition.made_by(arith.CMP)
        if compare is None or compare.attrs["predicate"] in ("eq", "ne"):
            return None
        predicate = compare.attrs["predicate"]
        index, limit = compare.operands if predicate in ("lt", "le") else compare.operands[::-1]
        is_bound = (self.slope(index, axes), self.slope(limit, axes)) == (1, 0) and index.type.dtype.is_int()
        return Bound(index, limit, int(predicate in ("le", "ge"))) if is_bound else None

    def obstacle(self, access: Op) -> str | None:
        """Why `access` does not take one stretch of memory from the start of each row."""
        axes = all_axes(access.pointer)
        if self.slope(access.pointer, axes) != 1:
            return "neighbouring elements are not known to be next to each other in memory"
        parts = conditions(access.mask, axes) if access.mask else ()
        if not all(self.slope(*part) == 0 or self.bound(*part) for part in parts):
            return "its mask is more than an upper bound on each row"
        return None
