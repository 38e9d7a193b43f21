"""Bringing narrow accesses into the form of `analysis.rows`, so that their rows can be moved at full width.

    load(b + cols % N)            becomes    load(b + cols, mask=cols < N)
    load(x + i, mask=i >= 0)      becomes    load(x + i, mask=start >= 0)        where i = start + arange(0, 256)

A matmul's `% N` only keeps its loads inside the tensor, but a row may then wrap at any element. The lower bound is what
a block pointer checks. It is legal if:

1. The dividend is not negative.
2. What is loaded for the wrapped rows or columns reaches no store: see `analysis.unused_elements`.
3. A lower bound is known to hold for all of a row or for none of it.
"""

from __future__ import annotations

from tilekit.compiler.analysis.accesses import describe_access, is_only_a_mask
from tilekit.compiler.analysis.alignment import find_patterns, may_round_up
from tilekit.compiler.analysis.rows import Rows, all_axes
from tilekit.compiler.analysis.slices import innermost_loops, is_local, loads_feeding_dots
from tilekit.compiler.analysis.unused_elements import conditions, is_unused_past
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.dialects.axes import Axes, operand_axes
from tilekit.compiler.ir import Kernel, Op, RemarkKind, TileType, Value
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.row_copies import row_starts
from tilekit.language import dtypes


def straighten_rows(kernel: Kernel) -> None:
    """Rid narrow accesses of a `%` that nothing needs, and of lower bounds that cannot fall inside a row."""
    if not kernel.machine.async_copies:
        return
    ops = kernel.walk()
    loads = [load for loop in innermost_loops(ops) for load in loads_feeding_dots(loop)]
    wrapped = {load: wraps for load in loads if load.kind is tt.LOAD and (wraps := _needless_wraps(load))}
    bounded = {op: bounds for op in ops if op.kind in (tt.LOAD, tt.STORE) and (bounds := _lower_bounds(op))}
    if not wrapped and not bounded:
        return
    builder, patterns, widest = ExpressionBuilder(kernel), find_patterns(kernel), kernel.machine.access_bytes
    accesses = {op: describe_access(op, patterns, widest) for op in (*wrapped, *bounded)}
    narrow = {op: each.order[0] for op, each in accesses.items() if each.width * patterns[op.pointer].unit < widest}
    even = {
        compare: axis
        for op, along in narrow.items()
        for compare, axes in bounded.get(op, ())
        for axis, size in enumerate(compare.result.type.shape)
        if axes[axis] == along and patterns[compare.result].axes[axis].constancy >= size  # rule 3
    }
    for compare, axis in even.items():
        if Rows(axis).slope(index := compare.operand("left"), all_axes(index)) == 1:
            start = row_starts(builder.before(compare), index, axis)
            compare.result.replace_uses(builder.compare("ge", start, compare.operand("right")))
    for load, wraps in wrapped.items():
        if load in narrow and any(not Rows(axis, wraps).obstacle(load) for axis in range(load.result.type.rank)):
            _unwrap(builder, load, wraps)


def _lower_bounds(access: Op) -> list[tuple[Op, Axes]]:
    parts = conditions(access.mask, all_axes(access.mask)) if access.mask and access.mask.type.shape else ()
    compares = ((compare, axes) for part, axes in parts if (compare := part.made_by(arith.CMP)))
    return [(op, axes) for op, axes in compares if op.attrs["predicate"] == "ge" and is_only_a_mask(op.result)]


def _needless_wraps(load: Op) -> dict[Op, int]:
    """Each with the axis of the load that it runs along."""
    found: dict[Op, set[Axes]] = {}
    pending, seen = [(load.pointer, all_axes(load.pointer))], set()
    while pending:
        value, axes = item = pending.pop()
        if item in seen or (op := value.op) is None or not is_local(op):
            continue
        seen.add(item)
        if op.kind is arith.REM:
            found.setdefault(op, set()).add(tuple(each for each in axes if each is not None))
        elif inner := operand_axes(op, axes) if op.kind.moves_axes else op.kind.elementwise and axes:
            pending += [(operand, inner) for operand in op.operands]
    lines = {wrap: axis for wrap, (along, *others) in found.items() if not others and len(along) == 1 for axis in along}
    return {
        wrap: axis
        for wrap, axis in lines.items()
        if axis is not None and not may_round_up(wrap) and is_unused_past(load.result, axis, wrap)  # rules 1 and 2
    }


def _unwrap(builder: ExpressionBuilder, load: Op, wraps: dict[Op, int]) -> None:
    plain: dict[tuple[Value, Axes], Value] = {}

    def without_wraps(value: Value, axes: Axes) -> Value:
        op = value.op
        if op is None or op in wraps:
            return op.operands[0] if op else value
        inner = operand_axes(op, axes) if op.kind.moves_axes else op.kind.elementwise and axes
        if not inner or not is_local(op) or op.kind is arith.REM or op.blocks or len(op.results) > 1:
            return value
        if (value, axes) not in plain:
            operands = tuple(without_wraps(each, inner) for each in op.operands)
            if operands == op.operands or op.kind is tt.HINT:  # the promise was about the remainder
                plain[value, axes] = value if operands == op.operands else operands[0]
            else:
                plain[value, axes] = builder.after(op).value(op.kind, operands, value.type, **op.attrs)
        return plain[value, axes]

    pointers, mask, shape = without_wraps(load.pointer, all_axes(load.pointer)), load.mask, load.result.type.shape
    for wrap, axis in wraps.items():
        inside = builder.after(wrap).compare("lt", *wrap.operands)
        lone = TileType(tuple(size if each == axis else 1 for each, size in enumerate(shape)), dtypes.int1)
        inside = builder.spread(builder.value(tt.RESHAPE, [inside], lone), pointers.type)
        mask = builder.before(load).apply(arith.AND, mask, inside) if mask else inside
    load.set_operands([pointers, *([mask] if mask else []), *load.operands[2:]])
    message = "what its `%` wraps round is never used, so that is masked off, and its rows can be copied whole"
    builder.kernel.remark(load, message, kind=RemarkKind.ACCESS_WIDTH)
