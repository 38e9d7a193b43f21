"""Starting the longest programs first, so that a launch does not end with a few of them running alone.

In causal attention, program `i` makes `i + 1` iterations, and the GPU starts programs in order. Reversing that axis
is not enough, since the last head's longest program would still start late. So the last few heads are taken together:
see `ir.thread_blocks`.

Which programs are long is a guess, from how the loops' bounds change with a program's id. A wrong guess costs time and
nothing else. It is legal if:

1. Nothing takes a program for the thread block that runs it.
2. No program may wait for another, which might then not have started.

It pays if a loop with a dot grows or shrinks steadily along one axis of the grid.
"""

from __future__ import annotations

from functools import cache

from tilekit.compiler.dialects import arith, scf, tt
from tilekit.compiler.ir import Kernel, Op, RemarkKind, Value
from tilekit.compiler.ir.thread_blocks import ThreadBlocks
from tilekit.compiler.rewrite import programs
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.targets.nvidia.gpus import gpu_of

_UNKNOWN = 64  # what a number is taken to be if only the launch knows it
_STEADY = 1 / 8  # iterations from one program to the next


def balance_programs(kernel: Kernel) -> None:
    """Start the programs with the longest loops first."""
    loops = [op for op in kernel.walk() if op.kind is scf.FOR and any(each.kind.dot for each in op.blocks[0])]
    axes = programs.axes_read(kernel)
    growths = [sum(_growth(loop, axis) for loop in loops) for axis in range(axes)]
    axis = max(range(axes), key=lambda each: abs(growths[each]))
    is_in_order = axis == axes - 1 and growths[axis] < 0
    if abs(growths[axis]) < _STEADY or is_in_order:
        return
    loop = max(loops, key=lambda each: abs(_growth(each, axis)))
    if obstacle := programs.obstacle_to_remapping(kernel) or programs.obstacle_to_reordering(kernel):  # rules 1 and 2
        kernel.remark(loop, f"the longest programs do not start first: {obstacle}", kind=RemarkKind.SCHEDULING)
        return
    together = gpu_of(kernel).schedule.last_waves_warps // kernel.options.num_warps
    blocks = ThreadBlocks(axes=axes, uneven_axis=axis, is_reversed=growths[axis] > 0, together=together)
    builder = ExpressionBuilder(kernel).before(next(iter(kernel.body)), source=loop)
    ids, coordinates = programs.program_ids(kernel), _coordinates(builder, blocks)
    for op in ids:
        op.replace_with([coordinates[op.attrs["axis"]]])
    programs.declare_blocks(kernel, blocks)
    message = f"its length changes along axis {axis} of the grid, so the longest programs start first"
    kernel.remark(loop, message, kind=RemarkKind.SCHEDULING)


def _growth(loop: Op, axis: int) -> float:
    """How many more iterations the next program along `axis` is likely to make."""

    @cache
    def slope(value: Value) -> float:
        op = value.op
        if op is None or op.kind is tt.PROGRAM_ID:
            return float(op is not None and op.attrs["axis"] == axis)
        if op.kind in (arith.ADD, arith.SUB):
            return slope(op.operands[0]) + slope(op.operands[1]) * (1 if op.kind is arith.ADD else -1)
        if op.kind is arith.MUL:
            left, right = op.operands
            return slope(left) * _size(right) + slope(right) * _size(left)
        if op.kind is arith.DIV:
            return slope(op.operands[0]) / _size(op.operands[1])
        if op.kind in (arith.CAST, arith.MIN, arith.MAX, arith.SELECT, tt.HINT):
            return max(map(slope, op.operands), key=abs)
        return 0

    start, stop, step = loop.operands[: scf.FOR_BOUNDS]
    return (slope(stop) - slope(start)) / _size(step)


def _size(value: Value) -> float:
    return arith.constant_of(value) or _UNKNOWN


def _coordinates(builder: ExpressionBuilder, blocks: ThreadBlocks) -> list[Value]:
    """Of the program that this block runs: the inverse of `ThreadBlocks.turn_of`."""

    def divided(dividend: Value, divisor: Value) -> list[Value]:
        return [builder.apply(kind, dividend, divisor, not_negative=True) for kind in (arith.DIV, arith.REM)]

    turn = programs.block_id(builder)
    sizes = [builder.value(tt.NUM_PROGRAMS, [], turn.type, axis=axis) for axis in range(blocks.axes)]
    length, found, together = sizes[blocks.uneven_axis], [], builder.constant(blocks.together, turn.type)
    for size in sizes[: blocks.uneven_axis]:
        (turn, coordinate), (together, _) = divided(turn, size), divided(together, size)
        found.append(coordinate)
    place, later = turn, sizes[blocks.uneven_axis + 1 :]
    if later:
        rows = later[0] if len(later) == 1 else builder.apply(arith.MUL, *later)
        width = builder.apply(arith.MIN, builder.apply(arith.ADD, divided(together, length)[0], 1), rows)
        first = builder.apply(arith.SUB, rows, width)
        late = builder.apply(arith.SUB, turn, builder.apply(arith.MUL, first, length))
        is_late = builder.compare("ge", late, 0)
        whole, rest = divided(builder.select(is_late, late, turn), builder.select(is_late, width, length))
        place = builder.select(is_late, whole, rest)
        row = builder.select(is_late, builder.apply(arith.ADD, first, rest), whole)
        later = [row] if len(later) == 1 else divided(row, later[0])[::-1]
    if blocks.is_reversed:
        place = builder.apply(arith.SUB, builder.apply(arith.SUB, length, 1), place)
    return [*found, place, *later]
