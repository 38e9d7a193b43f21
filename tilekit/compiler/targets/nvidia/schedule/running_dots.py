"""What the passes that move waits need to know of a dot that is still running, and of the stages that it reads."""

from __future__ import annotations

from itertools import takewhile

from tilekit.compiler.analysis.buffers import allocations_of
from tilekit.compiler.analysis.slices import sources
from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Op, Value
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.loops import carry, set_next
from tilekit.compiler.rewrite.multi_buffers import view

_READERS = (ttg.LOCAL_LOAD, ttg.DOT, ttg.ASYNC_DOT)


def ops_in(loop: Op, *kinds: object) -> list[Op]:
    return [op for op in loop.blocks[0] if op.kind in kinds]


def is_implied_wait(op: Op | None) -> bool:
    """One that `plan-dots` put straight after its dot, and that may still move. A user's wait stays where it is."""
    return op is not None and op.kind is ttg.DOT_WAIT and bool(op.attrs.get("implied"))


def may_run_beside_a_dot(op: Op) -> bool:
    """Across a branch, ptxas would make the dots wait for one another."""
    is_harmless = not op.effect or op.kind in (tt.LOAD, ttg.LOCAL_LOAD, ttg.BARRIER_WAIT)
    return is_harmless and not op.kind.control_flow and op.kind is not tt.MAP


def is_only_accumulated(value: Value) -> bool:
    user = next(iter(value.users), None)
    if user is None or value.users != {user: 1}:
        return False
    return user.kind is ttg.ASYNC_DOT and user.operand("accumulator") is value


def accumulated_slot(result: Value) -> int | None:
    """Which of the loop's values a wait's `result` is, if nothing but its own chain of dots touches that."""
    wait, ending = result.op, result.block.terminator
    if wait is None or result.users != {ending: 1}:
        return None
    slot, value = ending.operands.index(result), wait.operands[result.index]
    while dot := value.made_by(ttg.ASYNC_DOT):
        value = dot.operand("accumulator")
    return slot if value is result.block.arguments[slot + 1] and is_only_accumulated(value) else None


def drain_after(builder: ExpressionBuilder, loop: Op, slots: list[int], source: Op) -> Op:
    """Wait, once `loop` has ended, for the dots that give its results at `slots`."""
    totals = [loop.results[slot] for slot in slots]
    drain = builder.after(loop, source=source).create(ttg.DOT_WAIT, totals, [each.type for each in totals], pending=0)
    for total, result in zip(totals, drain.results, strict=True):
        total.replace_uses(result, only=lambda user: user is not drain)
    return drain


def outlives_iteration(buffer: Value, loop: Op) -> bool:
    return not any(loop.encloses(allocation.result) for allocation in allocations_of(buffer))


def group_of(value: Value) -> int | None:
    """Which of the producer's groups of multi-buffers `value` is in."""
    return next((each.attrs.get("group") for each in allocations_of(value)), None) if value.type.is_shared else None


def releases_in(loop: Op) -> list[Op]:
    return [op for op in ops_in(loop, ttg.BARRIER_ARRIVE) if "group" in op.attrs]


def reads_stage_of(release: Op, op: Op) -> bool:
    readers = (each for each in op.walk() if each.kind in _READERS)
    return any(group_of(operand) == release.attrs["group"] for reader in readers for operand in reader.operands)


def may_overtake_a_read(release: Op) -> bool:
    """Whether threads have asked for data from its stage that no dot has used yet, so that it may not have arrived."""
    earlier = [each for op in takewhile(lambda op: op is not release, release.block) for each in op.walk()]
    operands = (each for op in earlier if op.kind is ttg.ASYNC_DOT for each in op.operands)
    used = sources(operands, lambda op: op.kind is not ttg.LOCAL_LOAD and not op.kind.control_flow)
    return any(op.kind is ttg.LOCAL_LOAD and reads_stage_of(release, op) and op.result not in used for op in earlier)


def release_after(release: Op, last: Op) -> None:
    barrier, anchor = release.operand("barrier").op, last.next
    if anchor is not None and barrier is not None and anchor not in (barrier, release):
        barrier.move_before(anchor)
        release.move_before(anchor)


def release_an_iteration_late(builder: ExpressionBuilder, loop: Op, release: Op, drain: Op) -> None:
    barrier = release.operand("barrier").op
    assert barrier is not None
    barriers, stage = barrier.operands
    nothing = barriers.type.slots
    previous, last = carry(loop, builder.before(loop, source=release).constant(nothing, stage.type), "previous_stage")
    set_next(previous, stage)
    for unreleased, place in ((previous, builder.before), (last, builder.after)):
        place(release if unreleased is previous else drain, release)
        operands = [view(builder, barriers, unreleased), builder.compare("ne", unreleased, nothing)]
        builder.create(ttg.BARRIER_ARRIVE, operands, **release.attrs)
    release.erase()
