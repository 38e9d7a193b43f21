"""Keeping the tensor cores busy, by waiting for each asynchronous dot as late as can be.

- A wait moves down to the first op that needs its result, and waits that meet become one.
- A loop that only accumulates leaves each iteration's dots running into the next.
- In a loop like attention's, the last dots are put off to the next iteration: see `defer_dots`.
- In a loop like that of its backward pass, the dots are reordered: see `interleave_dots`.

A stage of a multi-buffer is released as soon as its last reader has finished. The first two always pay, and are legal
if:

1. A wait passes only ops that do not use its result, and that neither branch nor write what a dot may read. It passes
   the next dot only if that adds onto the result by the same instruction, or does not use it.
2. A loop whose dots are left running has one wait, under no branch, whose results are only accumulated onto.
3. Those dots read both operands from buffers that outlive the iteration. The loop is pipelined, so that the refill or
   the release of a stage can be put off until they have finished with it.
"""

from __future__ import annotations

from tilekit.compiler.analysis.buffers import allocations_of
from tilekit.compiler.analysis.slices import innermost_loops
from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Kernel, Op, RemarkKind, Value
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.targets.nvidia.schedule.defer_dots import chain_in, defer_last_dots
from tilekit.compiler.targets.nvidia.schedule.interleave_dots import dots_to_interleave, interleave_dots
from tilekit.compiler.targets.nvidia.schedule.running_dots import (
    accumulated_slot,
    drain_after,
    is_implied_wait,
    is_only_accumulated,
    may_run_beside_a_dot,
    ops_in,
    outlives_iteration,
    reads_stage_of,
    release_after,
    release_an_iteration_late,
    releases_in,
)


def overlap_dots(kernel: Kernel) -> None:
    """Let other work go on while the tensor cores run."""
    builder = ExpressionBuilder(kernel)
    loops = innermost_loops(kernel.walk())
    with_free_waits = [loop for loop in loops if any(map(is_implied_wait, loop.walk()))]
    many = {loop: dots for loop in with_free_waits if (dots := dots_to_interleave(loop))}
    interleaved = [loop for loop, dots in many.items() if interleave_dots(builder, loop, dots)]
    for wait in kernel.walk():
        if is_implied_wait(wait):
            del wait.attrs["implied"]
            _delay(builder, wait)
    for loop in loops:
        if loop in interleaved:
            _copy_behind_first_dot(loop)
        elif obstacle := _obstacle_to_running_on(loop):
            _release_early(loop)
            _copy_behind_first_dot(loop)
            if (chain := chain_in(loop)) and loop in with_free_waits:
                defer_last_dots(builder, loop, chain)
            elif loop in with_free_waits and loop not in many:  # `interleave_dots` has said why not
                last = [op for op in loop.walk() if op.kind is ttg.ASYNC_DOT][-1]
                kernel.remark(last, f"awaited within its iteration: {obstacle}", kind=RemarkKind.SCHEDULING)
        else:
            _leave_running(builder, loop)


def _delay(builder: ExpressionBuilder, wait: Op) -> None:
    anchor = wait.next
    while anchor is not None and _may_pass(wait, anchor):
        anchor = anchor.next
    if anchor is None:
        return
    if not is_implied_wait(anchor):
        wait.move_before(anchor)
        return
    # The next wait serves for both. A result that the next dot only accumulates onto needs none.
    for operand, result in zip(wait.operands, wait.results, strict=True):
        if not is_only_accumulated(result):
            anchor.set_operands((*anchor.operands, operand))
            anchor.results.append(Value(result.type, anchor))
        result.replace_uses(operand if is_only_accumulated(result) else anchor.results[-1])
    anchor.origin = builder.kernel.origins.merge(anchor.origin, wait.origin)
    wait.erase()


def _may_pass(wait: Op, op: Op) -> bool:
    """Rule 1."""
    if op.kind is ttg.ASYNC_DOT:
        used = [result for result in wait.results if op in result.users]
        return is_implied_wait(op.next) and all(
            is_only_accumulated(each) and _same_instruction(wait.operands[each.index].op, op) for each in used
        )
    if any(user.ancestor_in(op.block) is op for result in wait.results for user in result.users):
        return False
    stages_an_operand = op.kind is ttg.ALLOC or (op.kind is ttg.LOCAL_STORE and op.previous is op.operand("buffer").op)
    return stages_an_operand or may_run_beside_a_dot(op)


def _same_instruction(first: Op | None, second: Op) -> bool:
    return first is not None and first.attrs["instruction"] == second.attrs["instruction"]


def _refills(loop: Op) -> list[Op]:
    """The pipeliner's copies, and their commit."""
    copies = ops_in(loop, ttg.ASYNC_COPY)
    if copies and all(
        each.attrs.get("pipelined") for copy in copies for each in allocations_of(copy.operand("buffer"))
    ):
        return ops_in(loop, ttg.ASYNC_COPY, ttg.ASYNC_COMMIT)
    return []


def _obstacle_to_running_on(loop: Op) -> str | None:
    body = loop.blocks[0]
    waits = [op for op in body.walk() if op.kind is ttg.DOT_WAIT]
    if any(wait.block is not body for wait in waits):  # rule 2
        return "a dot is under a branch"
    if any(accumulated_slot(result) is None for wait in waits for result in wait.results):  # rule 2
        return "the loop does more with a dot's result than add to it"
    if len(waits) != 1:  # rule 2
        return "its dots cannot share one wait"
    if not (_refills(loop) or releases_in(loop)):  # rule 3
        return "the loop's loads are not pipelined"
    operands = [operand for dot in ops_in(loop, ttg.ASYNC_DOT) for operand in dot.operands[:2]]
    if not all(each.type.is_shared and outlives_iteration(each, loop) for each in operands):  # rule 3
        return "an operand is computed or copied in the loop, and the next iteration would overwrite it"
    return None


def _leave_running(builder: ExpressionBuilder, loop: Op) -> None:
    body, dots, refills, releases = loop.blocks[0], ops_in(loop, ttg.ASYNC_DOT), _refills(loop), releases_in(loop)
    (wait,) = ops_in(loop, ttg.DOT_WAIT)
    slots = [slot for slot in map(accumulated_slot, wait.results) if slot is not None]
    wait.attrs["pending"] = len(dots)
    drain = drain_after(builder, loop, slots, source=wait)
    if refills:
        builder.before(body.terminator, source=wait).create(tt.BARRIER, implied=True)
        for op in refills:
            op.move_before(body.terminator)
    for release in releases:
        release_an_iteration_late(builder, loop, release, drain)
    for dot in dots:
        builder.kernel.remark(
            dot, "left running while the next iteration of the loop starts", kind=RemarkKind.SCHEDULING
        )


def _release_early(loop: Op) -> None:
    body = loop.blocks[0]
    for release in releases_in(loop):
        last, is_running = None, False
        for op in body:
            reads = reads_stage_of(release, op)
            if reads or (is_running and op.kind is ttg.DOT_WAIT):
                last = op
            is_running = op.kind is not ttg.DOT_WAIT and (is_running or (reads and op.kind is ttg.ASYNC_DOT))
        if last is not None:
            release_after(release, last)


def _copy_behind_first_dot(loop: Op) -> None:
    """Starting copies takes many instructions, which can hide behind a dot."""
    dots = ops_in(loop, ttg.ASYNC_DOT)
    if dots and (anchor := dots[0].next):
        for op in _refills(loop):
            op.move_before(anchor)
