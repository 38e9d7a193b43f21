"""Overlapping the arithmetic between two dots with the second of them, by putting that off for an iteration.

Attention's loop is a chain: `scores = dot(q, k)`, then `weights = softmax(scores)`, then `acc = dot(weights, v, acc)`.
The tensor cores idle during the softmax. But the second dot's result is only scaled in the next iteration, so
the loop can be rotated:

    scores = dot(q, k[0]); weights = softmax(scores)
    for i in 1 .. n:
        start scores = dot(q, k[i])
        start acc = dot(weights, v[i - 1], acc * decay)  # the first dot runs while acc is scaled
        wait for scores; compute the softmax             # the second dot runs meanwhile
        wait for acc; convert the new weights
    acc = dot(weights, v[n - 1], acc * decay)

Either link may be any number of dots with one wait, as where a head comes in parts. It is legal if:

1. The body is a chain of two links, the first awaited before the second starts, and neither under a branch.
2. Each second dot takes its left operand from registers, which the loop can carry, and its right from a producer's
   stage, which stays filled until it is released.
3. Nothing else reads those stages, since their release moves with the dots.
4. Each second dot's result is only carried, and on its way back to the dot is only changed element by element.

It pays in a loop that is long enough, if all the results and the weights fit in registers.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.compiler.analysis.pressure import registers_for
from tilekit.compiler.dialects import arith, scf, tt, ttg
from tilekit.compiler.ir import Block, Kernel, Op, RemarkKind, Value
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.loops import carry, is_shorter_than, limit_for_going_on, set_next
from tilekit.compiler.targets.nvidia.gpus import gpu_of
from tilekit.compiler.targets.nvidia.schedule.ping_pong import add_ping_pong
from tilekit.compiler.targets.nvidia.schedule.running_dots import group_of


class Chain(NamedTuple):
    firsts: list[Op]
    first_wait: Op
    seconds: list[Op]
    second_wait: Op


class _Total(NamedTuple):
    """What a second dot adds to. The ops of `scaling` lead from the loop's value at `slot` to its accumulator."""

    slot: int
    scaling: list[Op]


def chain_in(loop: Op) -> Chain | None:
    """Rule 1."""
    body = loop.blocks[0]
    steps = [op for op in body.walk() if op.kind in (ttg.ASYNC_DOT, ttg.DOT_WAIT)]
    waits = [index for index, op in enumerate(steps) if op.kind is ttg.DOT_WAIT]
    if (
        len(waits) != 2
        or not 0 < waits[0] < waits[1] - 1 == len(steps) - 2
        or any(op.block is not body for op in steps)
    ):
        return None
    return Chain(steps[: waits[0]], steps[waits[0]], steps[waits[0] + 1 : -1], steps[-1])


def defer_last_dots(builder: ExpressionBuilder, loop: Op, chain: Chain) -> None:
    kernel = builder.kernel
    if reason := _obstacle(loop, chain) or _drawback(loop, chain, kernel):
        kernel.remark(chain.seconds[-1], f"not put off to the next iteration: {reason}", kind=RemarkKind.SCHEDULING)
        return
    _Rotation(builder, loop, chain).build()
    add_ping_pong(builder, loop, chain.firsts[0], chain.first_wait)
    for dot in chain.seconds:
        message = "put off by one iteration of the loop, to run behind the work that follows the first dot"
        kernel.remark(dot, message, kind=RemarkKind.SCHEDULING)


def _groups_read(chain: Chain) -> set[int | None]:
    return {group_of(dot.operand("right")) for dot in chain.seconds}


def _obstacle(loop: Op, chain: Chain) -> str | None:
    if any(dot.operand("left").type.is_shared for dot in chain.seconds):  # rule 2
        return "its left operand is in shared memory"
    if None in (groups := _groups_read(chain)):  # rule 2
        return "its right operand does not come from a producer warp"
    readers = [op for op in loop.blocks[0].walk() if op.kind.effect and groups.intersection(map(group_of, op.operands))]
    if readers != chain.seconds:  # rule 3
        return "another op reads the same stage"
    if len(_totals(chain)) < len(chain.second_wait.results) or len(_totals(chain)) < len(chain.seconds):  # rule 4
        return "the loop does more with its result than scale it and add to it"
    return None


def _drawback(loop: Op, chain: Chain, kernel: Kernel) -> str | None:
    tuning = gpu_of(kernel).schedule
    if is_shorter_than(loop, tuning.deferred_fewest_iterations):
        return f"the loop has fewer than {tuning.deferred_fewest_iterations} iterations"
    inputs = (each for each in _Tail(chain).inputs if each.type.shape)
    live = registers_for((*chain.first_wait.results, *inputs, *chain.second_wait.results), kernel)
    if live > tuning.deferred_most_registers:
        return f"both dots would need {live} registers at once, and {tuning.deferred_most_registers} are allowed"
    return None


def _count_one_ahead(kernel: Kernel, loop: Op) -> None:
    counter = loop.blocks[0].arguments[0]
    ahead = ExpressionBuilder(kernel).after_definition(counter).apply(arith.ADD, counter, loop.operand("step"))
    counter.replace_uses(ahead, only=lambda user: user is not ahead.op)


def _effects(chain: Chain) -> list[Op]:
    """The second dots, with their waits and the release of their stages."""
    groups, body = _groups_read(chain), chain.second_wait.block
    on_stages = [op for op in body if op.attrs.get("group", -1) in groups]
    arrivals, releases = (
        [op for op in on_stages if op.kind is kind] for kind in (ttg.BARRIER_WAIT, ttg.BARRIER_ARRIVE)
    )
    return [*arrivals, *chain.seconds, chain.second_wait, *releases]


def _totals(chain: Chain) -> list[_Total]:
    """In the order of the second wait's results, less those that break rule 4."""
    wait, found = chain.second_wait, []
    for given, awaited in zip(wait.operands, wait.results, strict=True):
        if given.op in chain.seconds and awaited.users == {wait.block.terminator: 1}:
            slot = wait.block.terminator.operands.index(awaited)
            if (scaling := _scaling(wait.block.arguments[slot + 1], given.op)) is not None:
                found.append(_Total(slot, scaling))
    return found


def _scaling(value: Value, dot: Op) -> list[Op] | None:
    """The ops that lead from a carried `value` to the accumulator of `dot`, if nothing else needs it."""
    ops = list[Op]()
    while len(value.users) == 1:
        (user,) = value.users
        if user is dot:
            return ops if dot.operands.count(value) == 1 and value is dot.operand("accumulator") else None
        if user.block is not dot.block or not user.kind.elementwise or user.effect or len(user.results) != 1:
            break
        ops.append(user)
        value = user.result
    return None


class _Tail:
    """What is put off. It reads the totals, and `inputs` of the iteration that it came from."""

    def __init__(self, chain: Chain) -> None:
        self.body, self.totals, self.effects = chain.second_wait.block, _totals(chain), _effects(chain)
        self.accumulators = [self.body.arguments[slot + 1] for slot, _ in self.totals]
        self.ops: list[Op] = []
        self.inputs: dict[Value, None] = {}
        for op in self.effects:
            self._add(op)

    def _add(self, op: Op) -> None:
        for operand in op.operands:
            if operand.block is self.body and operand.op not in self.ops and operand not in self.accumulators:
                if operand.op and self._goes_along(operand.op):
                    self._add(operand.op)
                else:
                    self.inputs[operand] = None
        self.ops.append(op)

    def _goes_along(self, op: Op) -> bool:
        """The scaling does, and what is cheaper to make again than to carry."""
        kinds = (ttg.VIEW, tt.PERMUTE) if op.results[0].type.is_shared else (tt.BROADCAST, tt.SPLAT)
        return op.kind in kinds or any(op in scaling for _, scaling in self.totals)


class _Rotation:
    def __init__(self, builder: ExpressionBuilder, loop: Op, chain: Chain) -> None:
        self.builder, self.loop, self.body, self.chain, self.tail = builder, loop, loop.blocks[0], chain, _Tail(chain)

    def build(self) -> None:
        builder, loop, body = self.builder.before(self.loop), self.loop, self.body
        slots = [slot for slot, _ in self.tail.totals]
        start, stop, step, *initial = loop.operands
        results, runs, skips = list(loop.results), Block(), Block()
        types = [result.type for result in results]
        branch = builder.create(scf.IF, [builder.compare("lt", start, stop)], types, [runs, skips])
        for result, outer in zip(results, branch.results, strict=True):
            result.replace_uses(outer)
        with builder.inside(skips):
            builder.create(scf.YIELD, initial)
        with builder.inside(runs):
            peeled = dict(zip(body.arguments, [start, *initial], strict=True))
            for op in body:
                if op not in self.tail.effects and not op.kind.terminator:
                    builder.clone(op, peeled)
            carried = [peeled.get(value, value) for value in body.terminator.operands]
            for slot in slots:
                carried[slot] = initial[slot]
            # The loop keeps its start and ends a step early, since `start + step` may wrap if it runs only once.
            loop.set_operands([start, limit_for_going_on(builder, loop), step, *carried])
            loop.detach()
            runs.insert(loop)
            earlier, final = {}, {body.arguments[slot + 1]: results[slot] for slot in slots}
            for value in self.tail.inputs:
                earlier[value], final[value] = carry(loop, peeled[value], value.name)
                set_next(earlier[value], value)
            for op in self.tail.ops:
                builder.clone(op, final)
            for slot, total in zip(slots, self.chain.second_wait.results, strict=True):
                results[slot] = final[total]
            builder.create(scf.YIELD, results)
        self._rotate(earlier)
        _count_one_ahead(builder.kernel, loop)

    def _rotate(self, earlier: dict[Value, Value]) -> None:
        builder, chain, ending = self.builder, self.chain, self.body.terminator
        weights = dict.fromkeys(dot.operand("left").op for dot in chain.seconds)
        started = self.tail.ops.index(chain.second_wait)
        for op in self.tail.ops[:started]:
            builder.before(chain.first_wait).clone(op, earlier)
        chain.first_wait.attrs["pending"] = len(chain.seconds)
        for op in self.tail.ops[started:]:
            builder.before(ending).clone(op, earlier)
        for accumulator, total in zip(self.tail.accumulators, chain.second_wait.results, strict=True):
            set_next(accumulator, earlier[total])
        for op in reversed(self.tail.effects):
            op.erase()
        # The old weights are read until the wait, so the new ones can take their registers only after it.
        for cast in weights:
            if cast and cast.block is self.body and set(cast.result.users) == {ending}:
                cast.move_before(ending)
