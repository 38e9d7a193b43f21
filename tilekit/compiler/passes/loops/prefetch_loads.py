"""Small loads in a loop, made one iteration early and kept in registers.

A gate or a scale that is loaded just before it is used stalls each iteration for a trip to memory, however well the
tiles around it are pipelined. This pass runs after layouts are known, because they decide what a load costs to keep.

It is legal if:

1. The load is directly in the body of a `for` loop that holds no other loop.
2. It keeps the rules of `rewrite.lookahead`: its address can be known early, and what it reads cannot change.
3. No other prefetched load takes its address from this one.

A tiny loop is unrolled, so that several iterations' loads are in flight, and only the tiniest is then also loaded
early. Unrolling is legal if:

4. The loop has no effect but its loads, and its step is a constant so small that a multiple of it cannot wrap.

It pays in a long loop, for loads that take few registers. In a loop that stores, it pays only on the way to a dot.
"""

from __future__ import annotations

from functools import partial
from itertools import accumulate

from tilekit.compiler.analysis.pressure import registers_for, registers_of
from tilekit.compiler.analysis.slices import backward_slice, innermost_loops
from tilekit.compiler.dialects import scf, tt, ttg
from tilekit.compiler.ir import Effect, Kernel, Op, RemarkKind, Value
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.lookahead import Lookahead
from tilekit.compiler.rewrite.loops import can_unroll, carry, is_shorter_than, set_next, unroll
from tilekit.compiler.rewrite.multi_buffers import stages_of


def prefetch_loads(kernel: Kernel) -> None:
    """Make a loop's small loads one iteration before they are needed."""
    builder, times = ExpressionBuilder(kernel), kernel.machine.tuning.tiny_loop_unrolling
    for loop in innermost_loops(kernel.walk()):  # rule 1
        if not any(_is_small(load, kernel) for load in _candidates(loop)):
            continue
        if drawback := _drawback(loop, kernel):
            _remark(kernel, loop, f"its loads are not made early: {drawback}")
        elif _waste_registers(loads := _choose(loop, kernel), loop, kernel):
            _remark(kernel, loop, "its loads are not made early: each narrow element would take a register of its own")
        elif loads and _may_unroll(loop, times) and _is_tiny(loop, loads, kernel):
            _remark(kernel, loop, f"unrolled {times} times, so that more of its small loads are under way at once")
            unrolled = unroll(builder, loop, times)
            if _can_also_load_early(loads, kernel):
                _prefetch(builder, Lookahead(unrolled, _choose(unrolled, kernel)))
                _prefetch(builder, Lookahead(loop, loads))  # it now makes only the iterations that are left over
        elif loads:
            _prefetch(builder, Lookahead(loop, loads))


def _remark(kernel: Kernel, op: Op, message: str) -> None:
    kernel.remark(op, message, kind=RemarkKind.PIPELINING)


def _candidates(loop: Op) -> list[Op]:
    loads = [op for op in loop.blocks[0] if op.kind is tt.LOAD]
    if loads and loop.effect & Effect.WRITES_GLOBAL:
        needed = backward_slice(op for op in loop.walk() if op.kind.dot or op.kind is ttg.LOCAL_STORE)
        return [load for load in loads if load in needed]
    return loads


def _budget(loop: Op, kernel: Kernel) -> int:
    tuning = kernel.machine.tuning
    return tuning.prefetch_operand_registers if _has_dots(loop) else tuning.prefetch_registers


def _is_small(load: Op, kernel: Kernel) -> bool:
    return registers_of(load, kernel) <= _budget(next(load.ancestors()), kernel)


def _has_dots(loop: Op) -> bool:
    return any(op.kind.dot for op in loop.walk())


def _drawback(loop: Op, kernel: Kernel) -> str | None:
    tuning = kernel.machine.tuning
    if stages_of(loop, kernel) < 2:
        return "there is only one stage"
    if is_shorter_than(loop, tuning.prefetch_fewest_iterations):
        return f"it has fewer than {tuning.prefetch_fewest_iterations} iterations"
    if kernel.options.num_warps > tuning.prefetch_most_warps and not _has_dots(loop):
        return f"{kernel.options.num_warps} warps hide one another's waits"
    return None


def _choose(loop: Op, kernel: Kernel) -> list[Op]:
    legal = []
    for load in _candidates(loop):
        if not (obstacle := Lookahead(loop, [load]).obstacle(kernel)):  # rule 2
            legal.append(load)
        elif _is_small(load, kernel):
            _remark(kernel, load, f"not loaded early: {obstacle}")
    addresses = Lookahead(loop, legal).ops
    return _those_that_fit(loop, [load for load in legal if load not in addresses], kernel)  # rule 3


def _those_that_fit(loop: Op, loads: list[Op], kernel: Kernel) -> list[Op]:
    """The smallest first. With no dot to wait for, one late load stalls the iteration as much as all: all or none."""
    budget, registers = _budget(loop, kernel), partial(registers_of, kernel=kernel)
    loads = sorted(loads, key=registers)
    count = sum(total <= budget for total in accumulate(map(registers, loads)))
    if count == len(loads):
        return loads
    chosen = loads[:count] if _has_dots(loop) else []
    if _is_small(loads[len(chosen)], kernel):
        reason = f"the loop's loads would take {sum(map(registers, loads))} registers, and {budget} are allowed"
        _remark(kernel, loads[len(chosen)], f"not loaded early: {reason}")
    return chosen


def _waste_registers(loads: list[Op], loop: Op, kernel: Kernel) -> bool:
    """Many narrow loads already wait side by side, and keeping them would leave room for fewer programs."""
    kept, filled = (
        sum(registers_of(load, kernel) for load in loads),
        registers_for((each.result for each in loads), kernel),
    )
    return kept > kernel.machine.tuning.prefetch_narrow_registers and kept >= 2 * filled and not _has_dots(loop)


def _may_unroll(loop: Op, times: int) -> bool:
    """Rule 4."""
    only_loads = not any(op.effect and op.kind not in (tt.LOAD, scf.YIELD) for op in loop.blocks[0].walk())
    return only_loads and can_unroll(loop, times)


def _is_tiny(loop: Op, loads: list[Op], kernel: Kernel) -> bool:
    """An iteration takes far less time than a load, so being one iteration early is not enough."""
    tuning = kernel.machine.tuning
    is_light = len(loop.blocks[0].walk()) <= tuning.tiny_loop_ops and not _has_dots(loop)
    fits = sum(registers_of(load, kernel) for load in loads) <= tuning.tiny_loop_registers
    return is_light and fits and not is_shorter_than(loop, 2 * tuning.tiny_loop_unrolling)


def _can_also_load_early(loads: list[Op], kernel: Kernel) -> bool:
    """Once the loop is unrolled. Unaligned loads take more registers for the same bytes, and wait just as long."""
    tuning = kernel.machine.tuning
    words = sum(max(1, registers_for([load.result], kernel)) for load in loads)
    registers = sum(registers_of(load, kernel) for load in loads) * tuning.tiny_loop_unrolling
    return words <= tuning.tiny_loop_early_words and registers <= tuning.prefetch_registers


def _prefetch(builder: ExpressionBuilder, lookahead: Lookahead) -> None:
    def fetch(state: list[Value]) -> tuple[list[Value], list[Value]]:
        operands, following = lookahead.operands_at(builder, state)
        loaded = []
        for load, each in zip(lookahead.loads, operands, strict=True):
            builder.source = load.origin
            loaded.append(builder.value(tt.LOAD, each, load.result.type, **load.attrs))
        return loaded, following

    first, second_state = fetch(lookahead.start(builder.before(lookahead.loop)))
    early, ahead = ([carry(lookahead.loop, value)[0] for value in values] for values in (first, second_state))
    builder.after_definition(ahead[0])
    loaded, following = fetch(ahead)
    for argument, value in zip(early + ahead, loaded + following, strict=True):
        set_next(argument, value)
    for load, value in zip(lookahead.loads, early, strict=True):
        _remark(builder.kernel, load, "loaded one iteration early, into registers")
        load.replace_with([value])
