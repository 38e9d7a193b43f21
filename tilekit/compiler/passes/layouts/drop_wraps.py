"""Masks in place of the wraps that keep a matmul's loads inside its tensors.

    load(b + cols % N)            becomes    load(b + cols, mask=cols < N)

A row that may wrap at any element is loaded one element at a time. With a mask it can be copied whole, or left to TMA.
It is legal if:

1. The op is a wrap, as `analysis.unused_elements` knows them. A `%` must have no negative dividend.
2. What is loaded for the wrapped rows or columns reaches no store.

A load that is already as wide as can be keeps its wraps, which cost less than masks.
"""

from __future__ import annotations

from tilekit.compiler.analysis.accesses import describe_access
from tilekit.compiler.analysis.alignment import find_patterns
from tilekit.compiler.analysis.rows import Rows, all_axes
from tilekit.compiler.analysis.slices import innermost_loops, is_local, loads_feeding_dots
from tilekit.compiler.analysis.unused_elements import Wrap, is_unused_past, wrap_of
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.dialects.axes import Axes, operand_axes
from tilekit.compiler.ir import Kernel, Op, RemarkKind, TileType, Value
from tilekit.compiler.passes.cleanup.dce import dce
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.language import dtypes


def drop_wraps(kernel: Kernel) -> None:
    """Mask off what a dot's narrow loads would wrap round, where nothing uses it."""
    if not kernel.machine.async_copies:
        return
    loads = [load for loop in innermost_loops(kernel.walk()) for load in loads_feeding_dots(loop)]
    wrapped = {load: wraps for load in loads if load.kind is tt.LOAD and (wraps := _needless_wraps(load))}
    if not wrapped:
        return
    builder, patterns, widest = ExpressionBuilder(kernel), find_patterns(kernel), kernel.machine.access_bytes
    narrow = [
        load for load in wrapped if describe_access(load, patterns, widest).width * patterns[load.pointer].unit < widest
    ]
    for load in narrow:
        if any(not Rows(axis, wrapped[load]).obstacle(load) for axis in range(load.result.type.rank)):
            _unwrap(builder, load, wrapped[load])
    if narrow:
        dce(kernel)


def _needless_wraps(load: Op) -> dict[Op, tuple[Wrap, int]]:
    """Each with the axis of the load that it runs along."""
    found: dict[tuple[Op, Wrap], set[Axes]] = {}
    pending, seen = [(load.pointer, all_axes(load.pointer))], set()
    while pending:
        value, axes = item = pending.pop()
        if item in seen or (op := value.op) is None or not is_local(op):
            continue
        seen.add(item)
        if wrap := wrap_of(op):  # rule 1
            found.setdefault((op, wrap), set()).add(tuple(each for each in axes if each is not None))
        elif inner := operand_axes(op, axes) if op.kind.moves_axes else op.kind.elementwise and axes:
            pending += [(operand, inner) for operand in op.operands]
    lines = {key: axis for key, (along, *others) in found.items() if not others and len(along) == 1 for axis in along}
    return {
        op: (wrap, axis)
        for (op, wrap), axis in lines.items()
        if axis is not None and is_unused_past(load.result, axis, wrap)  # rule 2
    }


def _unwrap(builder: ExpressionBuilder, load: Op, wraps: dict[Op, tuple[Wrap, int]]) -> None:
    plain: dict[tuple[Value, Axes], Value] = {}

    def without_wraps(value: Value, axes: Axes) -> Value:
        op = value.op
        if op is None or op in wraps:
            return wraps[op][0].indices if op else value
        inner = operand_axes(op, axes) if op.kind.moves_axes else op.kind.elementwise and axes
        if not inner or not is_local(op) or wrap_of(op) or op.blocks or len(op.results) > 1:
            return value
        if (value, axes) not in plain:
            operands = tuple(without_wraps(each, inner) for each in op.operands)
            if operands == op.operands or op.kind is tt.HINT:  # the promise was about the wrapped indices
                plain[value, axes] = value if operands == op.operands else operands[0]
            else:
                plain[value, axes] = builder.after(op).value(op.kind, operands, value.type, **op.attrs)
        return plain[value, axes]

    pointers, mask, shape = without_wraps(load.pointer, all_axes(load.pointer)), load.mask, load.result.type.shape
    for op, (wrap, axis) in wraps.items():
        builder.after(op)
        # Not `<= limit`, which would hide that the mask ends on a whole chunk.
        end = builder.spread(wrap.size, wrap.limit.type) if isinstance(wrap.size, Value) else wrap.size
        inside = builder.compare("lt", wrap.indices, end)
        lone = TileType(tuple(size if each == axis else 1 for each, size in enumerate(shape)), dtypes.int1)
        inside = builder.spread(builder.value(tt.RESHAPE, [inside], lone), pointers.type)
        mask = builder.before(load).apply(arith.AND, mask, inside) if mask else inside
    load.set_operands([pointers, *([mask] if mask else []), *load.operands[2:]])
    message = "what it loads past the end is never used, so that is masked off, and its rows can be copied whole"
    builder.kernel.remark(load, message, kind=RemarkKind.ACCESS_WIDTH)
