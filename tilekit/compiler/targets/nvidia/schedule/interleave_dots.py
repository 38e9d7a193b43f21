"""Keeping a dot running through all the arithmetic of a loop like that of attention's backward pass.

Such a loop has dots that only accumulate, and *fresh* ones, whose results it computes with. Those that need nothing
from this iteration's arithmetic start together. Dots finish in order, so each wait lets the later ones run on:

    as written                          as run
    s = dot(k, q)                       start s; start dp
    p = exp(s)                          wait for s; p = exp(s)             # dp runs meanwhile
    dv += dot(p, do)                    start dv
    dp = dot(v, do)                     wait for dp; ds = p * dp           # dv runs meanwhile
    dk += dot(p * dp, q)                start dk                           # and runs into the next iteration

It is legal if:

1. The loop begins with a fresh dot, and ends with a dot that only accumulates.
2. A producer warp fills what the dots read, or else it was written before the loop. So no buffer changes under a dot.
3. The loop has no branch, and no effect that a running dot could disturb.
4. A dot that starts early needs no load, and no dot's result but as its accumulator, by the same instruction.

It pays if the results of all the dots fit in registers. The last dots run into the next iteration if their operands fit
too, and there are stages enough to release one late and still fetch ahead.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.compiler.analysis.buffers import allocations_of
from tilekit.compiler.analysis.pressure import registers_for
from tilekit.compiler.dialects import scf, tt, ttg
from tilekit.compiler.ir import Kernel, Op, RemarkKind, Value
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.multi_buffers import stages_of
from tilekit.compiler.targets.nvidia.gpus import gpu_of
from tilekit.compiler.targets.nvidia.schedule.running_dots import (
    accumulated_slot,
    drain_after,
    group_of,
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

_STEPS = (
    *(ttg.ASYNC_DOT, ttg.DOT_WAIT, ttg.BARRIER_ARRIVE, scf.YIELD),
    *(ttg.ASYNC_COPY, ttg.ASYNC_COMMIT, ttg.ASYNC_WAIT, tt.BARRIER),
)


class Dots(NamedTuple):
    """The dots of a loop, in order."""

    waits: dict[Op, Op]  # of them all
    fresh: list[Op]
    slots: dict[Op, int]  # of those that only accumulate, among the loop's values
    parts: list[Op]  # fresh ones whose result the next of a sum takes as it comes, with no wait


def dots_to_interleave(loop: Op) -> Dots | None:
    """Of a loop with more dots than `defer_dots` takes, with arithmetic between them, and whose waits may move."""
    dots = ops_in(loop, ttg.ASYNC_DOT)
    waits = {dot: dot.next for dot in dots if dot.next and is_implied_wait(dot.next)}
    if len(dots) < 3 or list(waits) != dots:
        return None
    slots = {dot: slot for dot in dots if (slot := accumulated_slot(waits[dot].result)) is not None}
    fresh = [dot for dot in dots if dot not in slots]
    feeds_arithmetic = any(not is_only_accumulated(waits[dot].result) for dot in fresh if dot is not dots[-1])
    parts = [dot for dot in fresh if _is_part(dot, waits[dot].result, fresh)]
    return Dots(waits, fresh, slots, parts) if feeds_arithmetic and slots else None


def _is_part(dot: Op, result: Value, fresh: list[Op]) -> bool:
    goes_on = (user in fresh and user.attrs["instruction"] == dot.attrs["instruction"] for user in result.users)
    return is_only_accumulated(result) and all(goes_on)


def _early(dots: Dots) -> list[Op]:
    """Rule 4."""
    unneeded, blocking = {dots.waits[dot] for dot in dots.parts}, (ttg.DOT_WAIT, ttg.LOCAL_LOAD, tt.LOAD)
    return [
        dot for dot in dots.fresh[1:] if all(op in unneeded or op.kind not in blocking for op in _needed_to_start(dot))
    ]


def interleave_dots(builder: ExpressionBuilder, loop: Op, dots: Dots) -> bool:
    """False if it leaves `loop` as it is."""
    if reason := _obstacle(loop, dots) or _drawback(dots, builder.kernel):
        builder.kernel.remark(loop, f"its dots are not interleaved: {reason}", kind=RemarkKind.SCHEDULING)
        return False
    _start_early(dots, builder.kernel)
    _finish_iteration(builder, loop, dots)
    return True


def _obstacle(loop: Op, dots: Dots) -> str | None:
    first, *_, last = dots.waits
    if first in dots.slots or last not in dots.slots:  # rule 1
        return "the first dot only accumulates, or the last does more"
    if not releases_in(loop) or not _operands_stay_unchanged(loop):  # rule 2
        return "an operand in shared memory is written in the loop, and not by a producer warp"
    if other := next((op for op in loop.blocks[0] if op.kind not in _STEPS and not may_run_beside_a_dot(op)), None):
        return f"`{other.kind.name}` cannot run beside a dot"  # rule 3
    if not _early(dots):
        return "each dot that would start early needs another dot's result, or a load"
    return None


def _drawback(dots: Dots, kernel: Kernel) -> str | None:
    live, most = (
        registers_for((dot.result for dot in dots.waits if dot not in dots.parts), kernel),
        _most_registers(kernel),
    )
    return f"their results would need {live} registers at once, and {most} are allowed" if live > most else None


def _most_registers(kernel: Kernel) -> int:
    return gpu_of(kernel).schedule.interleaved_most_registers


def _start_early(dots: Dots, kernel: Kernel) -> None:
    """Start the fresh dots together, and wait for each only where its result is needed."""
    first, early = dots.fresh[0], _early(dots)
    ops, first_wait = list(first.block), dots.waits[first]
    needed = {op for dot in early for op in _needed_to_start(dot) if op.kind is not ttg.DOT_WAIT}
    for op in ops[ops.index(first_wait) :]:
        if op in needed:
            op.move_before(first_wait)
    for dot in early:
        kernel.remark(
            dot, "started early, to run behind the work that follows the first dot", kind=RemarkKind.SCHEDULING
        )
    for dot, wait in dots.waits.items():
        del wait.attrs["implied"]
        if dot in dots.fresh and dot not in dots.parts:
            users = {user.ancestor_in(wait.block) for user in wait.result.users}
            wait.move_before(next(op for op in wait.block if op in users))
        else:
            wait.replace_with([dot.result])


def _finish_iteration(builder: ExpressionBuilder, loop: Op, dots: Dots) -> None:
    """The accumulating dots run into the next iteration, if there is room for both."""
    kernel, ending, slots, last = builder.kernel, loop.blocks[0].terminator, dots.slots, list(dots.slots)[-1]
    tiles = {dot.operand("left") for dot in dots.waits} | {dot.result for dot in dots.waits if dot not in dots.parts}
    live = registers_for(tiles, kernel)
    stages = gpu_of(kernel).schedule.interleaved_fewest_stages
    if live <= _most_registers(kernel) and stages_of(loop, kernel) >= stages:
        kernel.remark(last, "left running while the next iteration of the loop starts", kind=RemarkKind.SCHEDULING)
        drain = drain_after(builder, loop, list(slots.values()), source=last)
    else:
        lack = f"{live} registers at once" if live > _most_registers(kernel) else f"{stages} stages"
        kernel.remark(last, f"awaited within its iteration: running on would take {lack}", kind=RemarkKind.SCHEDULING)
        totals = [dot.result for dot in slots]
        drain = builder.before(ending, source=last).create(ttg.DOT_WAIT, totals, [each.type for each in totals])
        for slot, total in zip(slots.values(), drain.results, strict=True):
            ending.set_operand(slot, total)
    finished_at = _count_pending(loop)
    for release in releases_in(loop):
        ops = list(release.block)
        readers = [op for op in ops if reads_stage_of(release, op)]
        if all(op in finished_at for op in readers if op.kind is ttg.ASYNC_DOT):
            release_after(release, max((finished_at.get(op, op) for op in readers), key=ops.index))
        else:
            release_after(release, ops_in(loop, ttg.DOT_WAIT)[0])
            release_an_iteration_late(builder, loop, release, drain)


def _operands_stay_unchanged(loop: Op) -> bool:
    """Small vectors, which no dot reads in place, may have multi-buffers that the loop refills."""
    operands = [each for dot in ops_in(loop, ttg.ASYNC_DOT) for each in dot.operands if each.type.is_shared]
    buffers = (each for operand in operands for each in allocations_of(operand))
    is_refilled_here = any(each.attrs.get("pipelined") and "group" not in each.attrs for each in buffers)
    return not is_refilled_here and all(outlives_iteration(operand, loop) for operand in operands)


def _needed_to_start(dot: Op) -> list[Op]:
    """The ops of this iteration that must come before `dot`, and itself."""
    groups = set(map(group_of, dot.operands)) - {None}
    needed = {dot, *(op for op in dot.block if op.kind is ttg.BARRIER_WAIT and op.attrs.get("group") in groups)}
    for op in reversed(list(dot.block)):
        if op in needed:
            needed.update(operand.op for inner in op.walk() for operand in inner.operands if operand.op)
    return [op for op in dot.block if op in needed]


def _count_pending(loop: Op) -> dict[Op, Op]:
    """Tell each wait how many later dots may run on. Gives the wait by which each dot has finished, if there is one."""
    running, finished_at = list[Op](), {}
    for op in ops_in(loop, ttg.ASYNC_DOT, ttg.DOT_WAIT):
        if op.kind is ttg.ASYNC_DOT:
            running.append(op)
            continue
        while op.operands[-1].op in running:
            finished_at[running.pop(0)] = op
        op.attrs["pending"] = len(running)
    return finished_at
