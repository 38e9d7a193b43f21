"""Bringing narrow accesses into the form of `analysis.rows`, so that their rows can be moved at full width.

    load(x + i, mask=i >= 0)      becomes    load(x + i, mask=start >= 0)        where i = start + arange(0, 256)

Such a lower bound is what a block pointer checks. There is one rule:

1. The bound is known to hold for all of a row or for none of it.
"""

from __future__ import annotations

from tilekit.compiler.analysis.accesses import describe_access, is_only_a_mask
from tilekit.compiler.analysis.alignment import find_patterns
from tilekit.compiler.analysis.rows import Rows, all_axes
from tilekit.compiler.analysis.unused_elements import conditions
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.dialects.axes import Axes
from tilekit.compiler.ir import Kernel, Op
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.row_copies import row_starts


def straighten_rows(kernel: Kernel) -> None:
    """Rid narrow accesses of lower bounds that cannot fall inside a row."""
    if not kernel.machine.async_copies:
        return
    bounded = {op: bounds for op in kernel.walk() if op.kind in (tt.LOAD, tt.STORE) and (bounds := _lower_bounds(op))}
    if not bounded:
        return
    builder, patterns, widest = ExpressionBuilder(kernel), find_patterns(kernel), kernel.machine.access_bytes
    accesses = {op: describe_access(op, patterns, widest) for op in bounded}
    narrow = {op: each.order[0] for op, each in accesses.items() if each.width * patterns[op.pointer].unit < widest}
    even = {
        compare: axis
        for op, along in narrow.items()
        for compare, axes in bounded[op]
        for axis, size in enumerate(compare.result.type.shape)
        if axes[axis] == along and patterns[compare.result].axes[axis].constancy >= size  # rule 1
    }
    for compare, axis in even.items():
        if Rows(axis).slope(index := compare.operand("left"), all_axes(index)) == 1:
            start = row_starts(builder.before(compare), index, axis)
            compare.result.replace_uses(builder.compare("ge", start, compare.operand("right")))


def _lower_bounds(access: Op) -> list[tuple[Op, Axes]]:
    parts = conditions(access.mask, all_axes(access.mask)) if access.mask and access.mask.type.shape else ()
    compares = ((compare, axes) for part, axes in parts if (compare := part.made_by(arith.CMP)))
    return [(op, axes) for op, axes in compares if op.attrs["predicate"] == "ge" and is_only_a_mask(op.result)]
