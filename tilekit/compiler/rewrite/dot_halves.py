"""A dot as two over half of K each, whose operands take turns in shared memory."""

from __future__ import annotations

from tilekit.compiler.analysis.slices import is_local, sources
from tilekit.compiler.dialects import tt
from tilekit.compiler.ir import Builder, Op, TileType, Value

HALVINGS = "dot_halvings"  # the kernel's attribute, if nothing else makes it fit
LEAST_DEPTH = 32


def halve(builder: Builder, dot: Op) -> None:
    left, right, total = dot.operands
    rank = left.type.rank
    for pair in zip(_halves(builder.before(dot), left, rank - 1), _halves(builder, right, rank - 2), strict=True):
        total = builder.value(tt.DOT, [*pair, total], total.type, **dot.attrs)
    dot.replace_with([total])


def loads_of(operand: Value, dot: Op) -> list[Value]:
    """None for what a loop does not change, or another dot has made, which mostly stays in registers."""
    made = sources([operand], is_local)
    is_held = operand.block is not dot.block or any(each.made_by(tt.DOT) for each in made)
    return [] if is_held else [each for each in made if each.made_by(tt.LOAD)]


def _halves(builder: Builder, tile: Value, axis: int) -> list[Value]:
    before, size, after, dtype = (
        tile.type.shape[:axis],
        tile.type.shape[axis],
        tile.type.shape[axis + 1 :],
        tile.type.dtype,
    )
    half = TileType((*before, size // 2, *after), dtype)
    paired = builder.value(tt.RESHAPE, [tile], TileType((*before, 2, size // 2, *after), dtype))
    order = (*range(axis), *range(axis + 1, paired.type.rank), axis)
    last = builder.value(tt.PERMUTE, [paired], TileType((*half.shape, 2), dtype), order=order)
    return builder.create(tt.SPLIT, [last], [half, half]).results
