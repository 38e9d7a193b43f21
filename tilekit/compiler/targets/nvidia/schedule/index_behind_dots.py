"""Between two tiles the tensor cores are idle, and working out where a tile goes takes hundreds of cycles.

That is a chain of scalar divisions and clamps, which the consumer needs only for its stores. So it is moved to where
the loop has ended and its last dots are still running:

    row, column = ...                          for ...: dot
    for ...: dot                    becomes    row, column = ...; corner = ...
    wait                                       ready(corner)
    corner = ...; store                        wait; store

An op moves if:

1. It has no effect, and takes and gives only scalars.
2. Its operands are known before the wait, and nothing needs it until after.

It pays where a loop over tiles goes on afterwards, and the dots are large enough to hide it.
"""

from __future__ import annotations

from tilekit.compiler.analysis.slices import loop_around
from tilekit.compiler.dialects import arith, ttg
from tilekit.compiler.ir import Builder, Kernel, Op
from tilekit.compiler.targets.nvidia.gpus import gpu_of


def index_behind_dots(kernel: Kernel) -> None:
    """Do an epilogue's scalar arithmetic while the last dots of its loop run."""
    for wait in (op for op in kernel.walk() if op.kind is ttg.DOT_WAIT):
        follows_a_loop = any(each.op and each.op.kind.loop for each in wait.operands)
        accumulators = sum(each.type.numel for each in wait.operands) // kernel.thread_count
        is_large = accumulators > gpu_of(kernel).schedule.few_accumulators
        if follows_a_loop and is_large and loop_around(wait) and ttg.task_of(wait):
            _gather_before(wait, Builder(kernel))


def _is_arithmetic(op: Op) -> bool:
    """Rule 1."""
    is_scalar = not any(each.type.shape or each.type.is_shared for each in (*op.operands, *op.results))
    return is_scalar and op.kind.elementwise and not op.effect and op.kind is not arith.CONSTANT


def _gather_before(wait: Op, builder: Builder) -> None:
    ops = list(wait.block)
    earlier, later = ops[: ops.index(wait)], ops[ops.index(wait) + 1 :]
    waiting, moved = {wait, *later}, list[Op]()
    for op in reversed(earlier):  # rule 2
        users = [user.ancestor_in(wait.block) for result in op.results for user in result.users]
        if _is_arithmetic(op) and waiting.issuperset(users):
            waiting.add(op)
            moved.insert(0, op)
    waiting = {wait, *later}
    for op in later:
        if (_is_arithmetic(op) or op.kind is arith.CONSTANT) and not any(each.op in waiting for each in op.operands):
            waiting.remove(op)
            moved.append(op)
    for op in moved:
        op.move_before(wait)
    results = (result for op in moved if _is_arithmetic(op) for result in op.results)
    whole = (each for each in results if each.type.element_bytes >= 4 and not each.type.dtype.is_floating())
    if needed := [each for each in whole if any(user.ancestor_in(wait.block) in waiting for user in each.users)]:
        builder.before(wait).create(ttg.READY, needed)
