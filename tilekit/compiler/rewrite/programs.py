"""The edits of a pass that parts a kernel's thread blocks from its programs: see `ir.thread_blocks`."""

from __future__ import annotations

import re

from tilekit.compiler.dialects import arith, scf, tt, ttg
from tilekit.compiler.ir import Kernel, Op, Value, scalar
from tilekit.compiler.ir.thread_blocks import KEEP_BLOCKS, THREAD_BLOCKS, UNSUITED_GRID, ThreadBlocks
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.language import dtypes

_INDEX = scalar(dtypes.int32)
_KNOWS_ITS_BLOCK = re.compile(r"%n?(ctaid|cluster)|\b(exit|ret|griddepcontrol)\b")


def _kept(kernel: Kernel) -> str | None:
    return f"`{KEEP_BLOCKS}` is on" if dict(kernel.options.for_target).get(KEEP_BLOCKS) else None


def obstacle_to_remapping(kernel: Kernel) -> str | None:
    """Why each program must stay a block of its own, whatever the pass would do with them."""
    if obstacle := _kept(kernel):
        return obstacle
    if UNSUITED_GRID in kernel.attrs:
        return "this launch's grid does not suit it"
    if THREAD_BLOCKS in kernel.attrs:
        return "its programs are already laid out over blocks in another way"
    for op in kernel.walk():
        if op.kind in (tt.PRINT, tt.ASSERT):
            return "a print or an assertion would name the block, and not the program"
        if _KNOWS_ITS_BLOCK.search(op.attrs.get("asm", "")):
            return "inline PTX takes the program for a block"
    return None


def obstacle_to_reordering(kernel: Kernel) -> str | None:
    """Why programs must start in the order of their ids, and as many at once as fit."""
    for op in kernel.walk():
        polls = op.attrs.get("volatile") or (op.kind.atomic and op.result.users)
        if polls or op.kind is scf.WHILE or (op.kind is tt.INLINE_ASM and op.effect):
            return "one program may wait for another"
    return None


def obstacle_to_changing_warps(kernel: Kernel) -> str | None:
    """Why a program must have as many warps as its launch asks for. A plugin's op may be any PTX."""
    ops = kernel.walk()
    dialects = {op.kind.name.partition(".")[0] for op in ops}
    if any(op.kind is tt.INLINE_ASM for op in ops) or dialects - {"arith", "math", "scf", "tt", "ttg"}:
        return "inline PTX may count on the number of threads"
    return "the kernel manages shared memory or warps itself" if "ttg" in dialects else _kept(kernel)


def program_ids(kernel: Kernel) -> list[Op]:
    return [op for op in kernel.walk() if op.kind is tt.PROGRAM_ID]


def axes_read(kernel: Kernel) -> int:
    """Up to the last one that the kernel asks about."""
    return 1 + max((op.attrs["axis"] for op in kernel.walk() if op.kind in (tt.PROGRAM_ID, tt.NUM_PROGRAMS)), default=0)


def declare_blocks(kernel: Kernel, blocks: ThreadBlocks) -> None:
    """Unless they go `by_warps`, the pass must leave no `tt.program_id`."""
    usual = ThreadBlocks._field_defaults
    kernel.attrs[THREAD_BLOCKS] = tuple((name, each) for name, each in blocks._asdict().items() if each != usual[name])


def block_id(builder: ExpressionBuilder) -> Value:
    return builder.value(ttg.BLOCK_ID, [], _INDEX)


def block_count(builder: ExpressionBuilder) -> Value:
    return builder.value(ttg.NUM_BLOCKS, [], _INDEX)


def program_count(builder: ExpressionBuilder, axes: int) -> Value:
    total = builder.value(tt.NUM_PROGRAMS, [], _INDEX, axis=0)
    for axis in range(1, axes):
        total = builder.apply(arith.MUL, total, builder.value(tt.NUM_PROGRAMS, [], _INDEX, axis=axis))
    return total


def coordinates_of(builder: ExpressionBuilder, number: Value, axes: int) -> list[Value]:
    """The id on each axis of the program with this `number`, which may be a tile. One axis costs no division."""
    found = []
    for axis in range(axes - 1):
        size = builder.spread(builder.value(tt.NUM_PROGRAMS, [], _INDEX, axis=axis), number.type)
        found.append(builder.apply(arith.REM, number, size, not_negative=True))
        number = builder.apply(arith.DIV, number, size, not_negative=True)
    return [*found, number]
