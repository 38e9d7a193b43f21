"""The time of one program, from its machine instructions in the assembler's order, with their stalls and waits.

Of the warps that share a scheduler, two are followed. The first finds every pipe free of the others, and the last finds
each as all the others left it. They meet at barriers, and the program's time is that of the last.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Op
from tilekit.compiler.targets.speeds import Role
from tilekit.speed.code import Code, Loop, Step
from tilekit.speed.program import AT_ONCE, Charges, Program, Ready
from tilekit.speed.schedule import steps_in

_COUNTERS = 6
_PLAIN, _PIPELINED = (1, 1), (3, 6)  # how many iterations count once, and how many more stand for the rest


def can_replay(code: Code) -> bool:
    """Not where warps have tasks of their own, or wait for TMA."""
    return bool(code.schedule) and not any(op.kind is ttg.TASKS or op.kind is ttg.BARRIER_WAIT for op in code.work)


class _Cost(NamedTuple):
    """`needs` has each pipe's cycles for the first warp and for all. `share` is the part that it does of its op."""

    needs: list[tuple[str, float, float]]
    share: float
    awaits: list[int]


class Replay:
    def __init__(self, program: Program) -> None:
        self.program, self.slowdowns = program, dict[Op, float]()
        steps = list(steps_in(program.code.schedule, program.runs))
        self._last = next((step for step, _ in reversed(steps) if step.instruction.role is Role.GLOBAL), steps[-1][0])
        self._counts: dict[tuple[Op, Role], float] = defaultdict(float)
        for step, count in steps:
            self._counts[step.op, step.instruction.role] += count
        self.costs = {id(step): self._cost(step) for step, count in steps if count and program.code.work[step.op].slots}

    def _cost(self, step: Step) -> _Cost:
        program, instruction, work = self.program, step.instruction, self.program.code.work[step.op]
        role, schedulers = instruction.role, program.speeds.schedulers
        rows, share = math.ceil(work.warps / schedulers), program.runs[step.op.block] / self._counts[step.op, role]
        needs = [(pipe, cycles, cycles * rows) for pipe, cycles in program.cycles_in(instruction.slots).items()]
        passes = instruction.slots.get("shared", 0)
        if role is Role.SHARED:
            passes = share * (work.slots.get("shared", 0) - work.spills - work.reloads)
        elif role is Role.DOT:
            needs.append(("tensor", share * work.tensor_cycles, share * work.tensor_cycles * rows))
        elif role is Role.GLOBAL and (moved := program.moved.get(step.op)):
            passes = share * moved.passes / work.warps
            needs.append(("port", share * moved.port / rows, share * moved.port))
        elif role in (Role.SPILL, Role.RELOAD):
            port = passes * work.warps * program.spill_port_cycles(role is Role.SPILL)
            needs.append(("port", port / rows, port))
        if passes:
            needs.append(("shared", passes * min(work.warps, schedulers), passes * work.warps))
        return _Cost(needs, share, [each for each in range(_COUNTERS) if instruction.awaits >> each & 1])

    def charges(self, stretch: float, busy: float = 1.0) -> Charges:
        """`stretch` multiplies the latency of memory, and `busy` the time that every pipe takes."""
        run = _Run(self, stretch, busy)
        run.parts(self.program.code.schedule, 1.0, 1.0)
        run.drain(self._last)
        return run.charges


class _Run:
    def __init__(self, replay: Replay, stretch: float, busy: float) -> None:
        self.program, self.speeds, self.costs = replay.program, replay.program.speeds, replay.costs
        self.stretch, self.busy = stretch, busy
        self.charges: Charges = defaultdict(float)
        self.first = self.last = self.dot_done = 0.0
        self.own: dict[str, float] = defaultdict(float)  # when each pipe has done the first warp's work
        self.free: dict[str, float] = defaultdict(float)
        self.counters = [AT_ONCE] * _COUNTERS
        self.copies, self.dots = [AT_ONCE], [AT_ONCE]  # the last group of copies is still open

    def parts(self, parts: Sequence[Step | Loop], weight: float, entries: float) -> None:
        """This pass stands for `weight` of the `entries` times that these parts are reached."""
        runs = self.program.runs
        for part in parts:
            if isinstance(part, Loop):
                self._loop(part, weight * runs[part.op.block] / entries)
            elif cost := self.costs.get(id(part)):
                self._step(part, cost, weight * runs[part.block] / entries)

    def _loop(self, loop: Loop, weight: float) -> None:
        body = self.program.runs[loop.op.blocks[0]]
        trips = body / self.program.runs[loop.op.block] / loop.unrolled
        is_pipelined = any(isinstance(each, Step) and each.instruction.role is Role.COMMIT for each in loop.body)
        head, tail = _PIPELINED if is_pipelined else _PLAIN
        count = min(head + tail, math.ceil(trips))
        head = min(head, count - 1)
        for iteration in range(count):
            self.parts(loop.body, weight if iteration < head else weight * (trips - head) / (count - head), body)

    def _advance(self, until: float, step: Step, blame: Op | None, weight: float) -> None:
        """What is done while the tensor cores are busy costs nothing more, so that time is the dot's."""
        if until > self.last:
            hidden = max(0.0, min(until, self.dots[-1].last) - self.last)
            if hidden:
                self.charges[step.block, self.dots[-1].blame or step.op] += hidden * weight
            self.charges[step.block, blame or step.op] += (until - self.last - hidden) * weight
            self.last = until

    def _wait(self, ready: Ready, step: Step, weight: float) -> None:
        self.first = max(self.first, ready.first)
        self._advance(ready.last, step, ready.blame, weight)

    def _step(self, step: Step, cost: _Cost, weight: float) -> None:
        instruction, own, free = step.instruction, self.own, self.free
        for counter in cost.awaits:
            self._wait(self.counters[counter], step, weight)
        first, last, issued = self.first, self.last, self.last + instruction.stall * self.busy
        for pipe, alone, together in cost.needs:
            own[pipe] = max(own[pipe], self.first) + alone * self.busy
            free[pipe] = max(free[pipe], self.first) + together * self.busy
            first, last = max(first, own[pipe]), max(last, free[pipe])
        is_queued = instruction.result is not None or instruction.operands is not None or instruction.role in _QUEUED
        self.first += instruction.stall * self.busy
        self._advance(max(issued, free["issue"] if is_queued else last), step, None, weight)
        if instruction.role is not Role.OTHER or is_queued:
            self._finish(step, cost, first, last, weight)

    def _hold(self, counter: int | None, ready: Ready) -> None:
        if counter is not None and ready.last > self.counters[counter].last:
            self.counters[counter] = ready

    def _finish(self, step: Step, cost: _Cost, first: float, last: float, weight: float) -> None:
        """`first` and `last` are when the instruction has left its pipes."""
        op, instruction, role, speeds = step.op, step.instruction, step.instruction.role, self.speeds
        latency = speeds.special_latency if role is Role.SPECIAL else speeds.shared_latency
        if role is Role.GLOBAL and (moved := self.program.moved.get(op)):
            latency = speeds.l1_latency + (moved.latency - speeds.l1_latency) * self.stretch
        elif role is Role.RELOAD:
            latency = self.program.reload_latency(self.stretch)
        elif role is Role.DOT:
            latency = speeds.async_dot_latency
        done = Ready(first + latency, last + latency, op)
        self._hold(instruction.result, done)
        read = max(self.last, self.free["shared"]) if role in _THROUGH_L1 else self.last
        self._hold(instruction.operands, Ready(self.first + speeds.special_latency, read + speeds.special_latency))
        pending = op.attrs.get("pending", 0)
        if role is Role.GLOBAL and op.kind is ttg.ASYNC_COPY:
            self.copies[-1] = done
        elif role is Role.COMMIT:
            self.copies.append(AT_ONCE)
        elif role is Role.DOT and op.kind.asynchronous:
            is_begun = self.dots[-1].blame is op and self.dot_done < 1 - cost.share / 2
            self.dots[len(self.dots) - is_begun :], self.dot_done = [done], self.dot_done * is_begun + cost.share
        elif role is Role.WAIT and op.kind is ttg.ASYNC_WAIT:
            self._wait(max(self.copies[: -1 - pending], key=lambda each: each.last, default=AT_ONCE), step, weight)
        elif role is Role.WAIT and op.kind is ttg.DOT_WAIT:
            self._wait(self.dots[max(0, len(self.dots) - 1 - pending)], step, weight)
        elif role is Role.BARRIER:
            met = max(self.last, self.free["shared"]) + speeds.barrier_latency - instruction.stall
            self._wait(Ready(met, met), step, weight)
        elif role is Role.FENCE and "fence" in self.program.code.work[op].slots:
            latency = speeds.fence_latency * self.stretch
            self._wait(Ready(self.first + latency, self.last + latency), step, weight)
        elif role is Role.BRANCH and instruction.target is not None:
            self._wait(Ready(self.first + speeds.branch_latency, self.last + speeds.branch_latency), step, weight)

    def drain(self, step: Step) -> None:
        self._advance(max(self.free["shared"], self.free["port"]), step, None, 1.0)


_THROUGH_L1 = (Role.GLOBAL, Role.SHARED, Role.SPILL, Role.RELOAD)
_QUEUED = (*_THROUGH_L1, Role.DOT)  # the warp goes on while these wait for their pipes
