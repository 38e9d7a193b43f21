"""Large loads of narrow elements from unaligned rows, made at full width by way of shared memory.

A warp that loads 32 neighbouring 16-bit elements asks memory for only 64 bytes. `rewrite.row_copies` asks for 512 at a
time, and takes no registers meanwhile. Loads that follow one another share one wait:

    x = load(p); a = sum(x); y = load(q)    becomes    copy(p); copy(q); wait; x = read; a = sum(x); y = read

It is legal if:

1. The load keeps the rules of `rewrite.row_copies`.
2. Between it and the wait there are only other loads, and ops without effects. Those that use it move behind the wait.

It pays where `row_copies` says so, in a kernel whose shared memory is not taken up by dots. A loop that only reads is
left to `pipeline-loads`. A skewed row is copied only outside loops, and only if there is another to share its wait.
What every program reads alike, such as a norm's weights, goes through the cache, and is not copied on its own.
"""

from __future__ import annotations

from tilekit.compiler.analysis.alignment import find_patterns
from tilekit.compiler.analysis.buffers import allocations_of
from tilekit.compiler.analysis.slices import backward_slice, loop_around
from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Effect, Kernel, Op, RemarkKind, Value
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.row_copies import RowCopy, may_pay_alone, paying_row_copy, read_copy, start_copy

_WHO_RUNS = (tt.PROGRAM_ID, ttg.BLOCK_ID)


def realign_loads(kernel: Kernel) -> None:
    """Copy unaligned rows to shared memory 16 bytes at a time, and read their elements from there."""
    ops = kernel.walk()
    loads = [op for op in ops if op.kind is tt.LOAD and may_pay_alone(op, kernel) and not _is_in_reading_loop(op)]
    if not loads or any(op.kind.dot or op.kind is ttg.TASKS or _is_users_copy(op) for op in ops):
        return
    builder, patterns = ExpressionBuilder(kernel), find_patterns(kernel)
    copies = {load: copy for load in loads if (copy := paying_row_copy(load, patterns, kernel))}  # rule 1
    copies = {load: copy for load, copy in copies.items() if not (copy.is_skewed and loop_around(load))}
    is_one_program = not any(op.kind in _WHO_RUNS for op in ops)
    own = {load for load in copies if is_one_program or _differs_by_program(load)}
    while copies:
        first = next(iter(copies))
        last, late = _group_from(first, copies)
        group = {load: copies.pop(load) for load in late if load in copies}
        if not own.isdisjoint(group) and (len(group) > 1 or not group[first].is_skewed):
            for load in group.keys() - own:
                load.attrs.setdefault("cache", ".ca")
            _copy_together(builder, group, last, late)


def _is_in_reading_loop(load: Op) -> bool:
    """A wait there would undo the pipelining, or keep `prefetch-loads` from making the load early."""
    loop = loop_around(load)
    return loop is not None and (not loop.effect & Effect.WRITES_GLOBAL or bool(loop.effect & Effect.WRITES_SHARED))


def _is_users_copy(op: Op) -> bool:
    """Its groups are counted by the kernel's own waits."""
    return op.kind is ttg.ASYNC_COPY and not any(
        each.attrs.get("pipelined") for each in allocations_of(op.operand("buffer"))
    )


def _differs_by_program(load: Op) -> bool:
    return any(isinstance(each, Op) and each.kind in _WHO_RUNS for each in backward_slice([load.pointer]))


def _group_from(first: Op, copies: dict[Op, RowCopy]) -> tuple[Op, list[Op]]:
    """The last load to start before the wait, and the ops up to there that belong behind it: rule 2.

    A load into registers stays behind a reduction, since it would hold them all the while.
    """
    late, waiting, has_reduced = [first], {*first.results}, False
    last, count, op = first, 1, first.next
    while op is not None and (op.kind is tt.LOAD or not (op.effect or op.kind.control_flow)):
        depends = any(not waiting.isdisjoint(each.operands) for each in op.walk())
        if op.effect and (depends or op.attrs.get("volatile") or (has_reduced and op not in copies)):
            break
        if depends or op in copies:
            late.append(op)
            waiting.update(op.results)
        if op.kind is tt.LOAD:
            last, count = op, len(late)
        has_reduced |= op.kind.combines
        op = op.next
    return last, late[:count]


def _copy_together(builder: ExpressionBuilder, group: dict[Op, RowCopy], last: Op, late: list[Op]) -> None:
    buffers = dict[Op, Value]()
    for load, copy in group.items():
        buffers[load] = builder.before(load).value(ttg.ALLOC, [], copy.buffer_type(load.result.type, builder.kernel))
        buffers[load].name = f"{load.result.name}.rows" if load.result.name else "rows"
        start_copy(builder, load, load.pointer, load.mask, buffers[load])
        builder.kernel.remark(load, f"made by asynchronous copies, {copy.summary}", kind=RemarkKind.ACCESS_WIDTH)
    builder.after(last, source=late[0]).create(ttg.ASYNC_COMMIT)
    builder.create(ttg.ASYNC_WAIT, pending=0)
    for op in late:
        op.detach()
        builder.block.insert(op, builder.anchor)
    for load, buffer in buffers.items():
        load.replace_with([read_copy(builder.before(load), load, buffer)])
