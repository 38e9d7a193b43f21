"""Splitting an access to global memory into the vectors that single instructions move."""

from __future__ import annotations

from tilekit.compiler.ir import Op
from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.layout.transfers import without_registers


def runs_of(op: Op, layout: RegisterLayout, most: int | None = None) -> list[list[int]]:
    """The registers that each instruction of an access moves."""
    return runs_along(layout, op.attrs.get("axis", 0), min(op.attrs.get("width", 1), most or 1 << 30))


def runs_along(layout: RegisterLayout, axis: int, width: int) -> list[list[int]]:
    inner = bits.axis_bases(layout.shape)[axis][: bits.log2(width)] if width > 1 else ()
    register = {position: index for index, position in enumerate(layout.positions)}
    starts = without_registers(layout, inner).positions
    return [[register[start | position] for position in bits.images(inner)] for start in starts]
