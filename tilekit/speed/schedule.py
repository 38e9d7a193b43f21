"""The assembler's own instructions, each with the op that it is owed to and how often it runs.

The assembler joins and splits instructions, moves them into and out of loops, and unrolls. So the loops are found again
from the branches that go back. An instruction runs as often as the body of the machine loop that holds it, divided by
how many times that was unrolled, which shows in its copies of the loop's accesses. The loops that finish an unrolled
one are left out, and so are slow paths.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Block, Op
from tilekit.compiler.targets.speeds import Instruction, Pipe, Role
from tilekit.speed.code import Code, Loop, Step, Work

_KEPT: tuple[Pipe, ...] = ("shared", "barrier", "fence")  # the layouts say more of these than the instructions do
_COUNTED: tuple[Pipe, ...] = (
    "request",
    "special",
    "float",
    "issue",
)  # those that the assembler changes least come first
Runs = Mapping[Block, float]


class _Span(NamedTuple):
    start: int
    end: int
    op: Op
    unrolled: int


def steps_in(parts: Sequence[Step | Loop], runs: Runs, copies: int = 1) -> Iterator[tuple[Step, float]]:
    """Each with how often it runs."""
    for part in parts:
        if isinstance(part, Loop):
            yield from steps_in(part.body, runs, copies * part.unrolled)
        else:
            yield part, runs[part.block] / copies


def with_schedule(code: Code, runs: Runs) -> Code:
    """The same, with its work counted from its machine instructions."""
    parts = _Reader(code, runs).parts(0, len(code.instructions), None)
    slots: dict[Op, dict[Pipe, float]] = defaultdict(lambda: defaultdict(float))
    words: dict[tuple[Op, Role], float] = defaultdict(float)
    for step, count in steps_in(parts, runs):
        each = count / runs[step.op.block]
        for pipe, amount in step.instruction.slots.items():
            slots[step.op][pipe] += each * amount
        words[step.op, step.instruction.role] += each * step.instruction.slots.get("shared", 0)

    def counted(op: Op, work: Work) -> Work:
        own = dict(slots[op])
        own |= {pipe: work.slots[pipe] + own.get(pipe, 0) for pipe in _KEPT if pipe in work.slots}
        return replace(work, slots=own, spills=words[op, Role.SPILL], reloads=words[op, Role.RELOAD])

    return replace(code, work={op: counted(op, work) for op, work in code.work.items()}, schedule=parts)


def _loops_around(op: Op) -> list[Op]:
    """From the innermost. A loop's own instructions are its counter and its test, and so are inside it."""
    return [each for each in (op, *op.ancestors()) if each.kind.loop]


def _gives_floats(op: Op) -> bool:
    return op.kind.elementwise and any(each.type.dtype.is_floating() for each in op.results)


class _Reader:
    def __init__(self, code: Code, runs: Runs) -> None:
        self._code, self._runs = code, runs
        owners = {part.origin: op for op in code.work for part in (op.walk() if op.kind.scalar_blocks else [op])}
        first = next(iter(code.kernel.body))
        self._ops = [owners.get(each.origin, first) for each in code.instructions]
        self._around = {op: _loops_around(op) for op in code.work}
        ends = {
            each.target: index + 1
            for index, each in enumerate(code.instructions)
            if each.target is not None and each.target <= index
        }
        self._spans: dict[int, _Span] = {}
        for start, end in sorted(ends.items(), key=lambda pair: pair[1] - pair[0]):
            if (loop := self._loop_of(start, end)) is not None:
                self._spans[start] = _Span(start, end, loop, self._unrolling(start, end, loop))
        self._slow = set(self._slow_paths())
        self._main: dict[Op, _Span] = {}
        for span in self._spans.values():
            if span.op not in self._main or span.unrolled <= self._trips(span.op):
                self._main[span.op] = span

    def _slow_paths(self) -> Iterator[int]:
        """Arithmetic that a branch goes round and that calls a subroutine, as a division does for rare operands."""
        instructions = self._code.instructions
        for index, (branch, op) in enumerate(zip(instructions, self._ops, strict=True)):
            if branch.target is not None and not op.kind.control_flow:
                roles = {each.role for each in instructions[index + 1 : branch.target]}
                if Role.CALL in roles and roles <= {Role.CALL, Role.BRANCH, Role.OTHER, Role.SPECIAL}:
                    yield from range(index + 1, branch.target)

    def _trips(self, loop: Op) -> float:
        return self._runs[loop.blocks[0]] / (self._runs[loop.block] or 1.0)

    def _loop_of(self, start: int, end: int) -> Op | None:
        """None for a loop inside one op, such as an atomic that tries again."""
        last, inside = self._ops[end - 1], self._ops[start:end]
        if last.kind.loop:
            return last
        if not last.kind.terminator and last.kind is not ttg.TASKS and 2 * inside.count(last) > len(inside):
            return None
        taken = {span.op for span in self._spans.values() if start <= span.start and span.end <= end}
        votes = Counter(loop for op in inside for loop in self._around[op] if loop not in taken)
        holders = [loop for loop, count in votes.items() if 2 * count > len(inside)]
        return max(holders, key=lambda loop: len(self._around[loop]), default=None)

    def _unrolling(self, start: int, end: int, loop: Op) -> int:
        """Only an innermost loop with no asynchronous dot is unrolled. Loops in it may have been unrolled whole."""
        has_loops = any(start <= span.start and span.end <= end for span in self._spans.values())
        if has_loops or any(op.kind in (ttg.ASYNC_DOT, ttg.BARRIER_WAIT) for op in loop.walk()):
            return 1
        inside = {op: around[: around.index(loop)] for op, around in self._around.items() if loop in around}
        wanted = {op: math.prod(map(self._trips, between)) for op, between in inside.items()}
        pairs = zip(self._code.instructions[start:end], self._ops[start:end], strict=True)
        made = [(each, op) for each, op in pairs if each.role not in (Role.SPILL, Role.RELOAD)]
        for pipe in _COUNTED:
            counted = {op: count for op, count in wanted.items() if pipe != "float" or _gives_floats(op)}
            written = sum(self._code.work[op].slots.get(pipe, 0) * count for op, count in counted.items())
            if written and (copies := sum(each.slots.get(pipe, 0) for each, op in made if op in counted) / written):
                return max(1, round(copies)) if pipe == "request" else 1 << round(math.log2(max(copies, 1)))
        return 1

    def parts(self, start: int, end: int, holder: _Span | None) -> list[Step | Loop]:
        found: list[Step | Loop] = []
        index, neighbour = start, holder and holder.op.blocks[-1].terminator
        while index < end:
            span = self._spans.get(index)
            if span and span is not holder and span.end <= end:
                if self._main[span.op] is span and self._runs[span.op.blocks[0]]:
                    found.append(Loop(span.op, span.unrolled, self.parts(index, span.end, span)))
                index = span.end
                continue
            op = self._ops[index]
            if holder and neighbour and (op is holder.op or holder.op not in self._around[op]):
                op = neighbour  # it is computed again in each iteration, to save a register
            elif holder and self._around[op][0] is holder.op and op.block.parent is holder.op:
                neighbour = op
            found += [] if index in self._slow else self._step(op, self._code.instructions[index], holder)
            index += 1
        return found

    def _step(self, op: Op, instruction: Instruction, holder: _Span | None) -> list[Step]:
        around = self._around[op]
        left = around[: around.index(holder.op)] if holder else around  # the loops that it was taken out of
        is_leftover = any(each in self._main and self._main[each].unrolled > 1 for each in left if each is not op)
        block = left[-1].block if left else op.block
        return [] if is_leftover or not self._runs[op.block] else [Step(op, instruction, block)]
