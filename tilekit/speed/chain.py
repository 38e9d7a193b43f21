"""The time of one program that has a multiprocessor to itself, and which op each cycle is owed to.

Ops are issued in order, and each waits for its operands and its pipes. A tile has two times, those of its first and its
last element, so that a run of element-wise ops overlaps as the assembler would interleave it. A load starts as soon as
its address is known, but after any earlier store, barrier or branch. A loop is run for a few iterations, of which the
last stand for the rest.

The warps of a program move in step, unless a loop has no barrier. There the warps that share a scheduler drift apart,
so that one's dots overlap another's arithmetic: such a loop is first timed with one warp on each scheduler, and
`crowding` says how much slower all of them together make it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from tilekit.compiler.analysis.buffers import allocations_of
from tilekit.compiler.dialects import scf, ttg
from tilekit.compiler.ir import Block, Op, Value
from tilekit.speed.code import Work
from tilekit.speed.contents import address_roots, slice_of
from tilekit.speed.crowding import round_time
from tilekit.speed.program import AT_ONCE, Charges, Program, Ready, stations

# How many iterations count once, and how many more stand for the rest. Stages repeat with a period that divides 12.
_PLAIN, _PIPELINED, _OUTER = (1, 2), (4, 12), (1, 1)


class Event(NamedTuple):
    op: Op
    start: float
    end: float
    is_asynchronous: bool = False


class Chain:
    def __init__(self, program: Program) -> None:
        self.program, kernel, work = program, program.code.kernel, program.code.work
        self.cycles = {op: program.cycles_in(each.slots) for op, each in work.items()}
        addresses = slice_of(each for op in work if op.kind.access == "load" for each in address_roots(op))
        self.is_hoisted = {value.op for value in addresses}
        self.fills, self.freed_by = _producers(kernel.body)
        self.slowdowns = {op: 1.0 for op in work if op.kind.loop and self._drifts(op)}
        if self.slowdowns:
            alone: dict[Block, float] = defaultdict(float)
            for (block, _), cycles in self.charges(0.0).items():
                alone[block] += cycles
            self.slowdowns = {loop: self._slowdown(loop, alone) for loop in self.slowdowns}

    def _rows(self, op: Op) -> int:
        """The warps on one scheduler that compete with those of `op`."""
        task, warps = ttg.task_of(op), self.program.code.work[op].warps
        if task is not None and task.parent is not None and any(each.kind.dot for each in task.walk()):
            sizes = zip(task.parent.blocks, task.parent.attrs["warps"], strict=True)
            warps = sum(size for block, size in sizes if any(each.kind.dot for each in block.walk()))
        return math.ceil(warps / self.program.speeds.schedulers)

    def _inside(self, loop: Op) -> list[Op]:
        return [op for op in loop.walk()[1:] if op in self.program.code.work]

    def _drifts(self, loop: Op) -> bool:
        """A barrier holds only a task's own warps together, and ping-pong holds its two halves apart."""
        work, inside = self.program.code.work, self._inside(loop)
        has_barrier = any("barrier" in work[op].slots and op.kind is not ttg.TAKE_TURN for op in inside)
        is_in_step = has_barrier and work[loop].warps > self.program.speeds.schedulers
        return self._rows(loop) > 1 and not is_in_step and not any(op.kind.loop for op in inside)

    def _slowdown(self, loop: Op, alone: Mapping[Block, float]) -> float:
        program, demands = self.program, defaultdict[str, float](float)
        own_rows = program.code.work[loop].warps / program.speeds.schedulers
        for op in self._inside(loop):
            for pipe, cycles in program.demands(op).items():
                demands[pipe] += cycles * program.runs[op.block] / own_rows * (pipe != "port")
        path = sum(alone.get(block, 0.0) for block in {op.block for op in self._inside(loop)})
        return round_time(self._rows(loop), path, stations(demands)) / path if path else 1.0

    def charges(self, stretch: float, busy: float = 1.0) -> Charges:
        """`stretch` multiplies the latency of memory, and `busy` the time that every pipe takes."""
        run = _Run(self, stretch, busy)
        run.block(self.program.code.kernel.body, 1.0)
        return run.charges

    def events(self) -> list[Event]:
        """What each op adds to the time, and when the tensor cores work beside them."""
        run = _Run(self, 1.0, 1.0, events=[])
        run.block(self.program.code.kernel.body, 1.0)
        return run.events or []


def _barriers(op: Op) -> list[Op]:
    return allocations_of(op.operand("barrier"))


def _producers(body: Block) -> tuple[dict[Op, list[Op]], dict[Op, Op]]:
    """For each multi-buffer of barriers that TMA signals: the copies, and the barriers for which those wait."""
    fills: dict[Op, list[Op]] = defaultdict(list)
    freed_by: dict[Op, Op] = {}
    awaited: dict[Block, list[Op]] = {}
    for op in body.walk():
        if op.kind is ttg.BARRIER_WAIT:
            awaited[op.block] = _barriers(op)
        elif op.kind is ttg.BULK_LOAD:
            for full in _barriers(op):
                if not fills[full] or fills[full][0].block is op.block:
                    fills[full].append(op)
                freed_by.update((full, empty) for empty in awaited.get(op.block, ()) if empty is not full)
    return dict(fills), freed_by


class _Run:
    """`now` is when all that was issued has finished, but for loads and asynchronous work."""

    def __init__(self, chain: Chain, stretch: float, busy: float, events: list[Event] | None = None) -> None:
        self.events = events
        self.chain, self.program, self.speeds = chain, chain.program, chain.program.speeds
        self.stretch, self.busy = stretch, busy
        self.charges: Charges = defaultdict(float)
        self.ready: dict[Value, Ready] = {}
        self.free: dict[str, float] = defaultdict(float)
        self.began = self.now = self.floor = self.last_store = 0.0
        self.slowdown: float | None = None  # inside a loop whose warps drift apart
        self.copies, self.dots = [AT_ONCE], [AT_ONCE]  # the last group of copies is still open
        self.arrivals: dict[Op, list[float]] = defaultdict(list)
        self.landings: dict[Op, list[Ready]] = defaultdict(list)
        self.waits: dict[Op, int] = defaultdict(int)

    def _advance(self, until: float, op: Op, blame: Op | None, weight: float) -> None:
        """What is done while the tensor cores are busy costs nothing more, so that time is the dot's."""
        if until > self.now:
            hidden = max(0.0, min(until, self.free["tensor"]) - self.now)
            self.charges[op.block, self.dots[-1].blame or op] += hidden * weight
            self.charges[op.block, blame or op] += (until - self.now - hidden) * weight
            if self.events is not None:
                self.events.append(Event(op, self.now, until))
            self.now = until

    def _wait(self, op: Op, ready: Ready, weight: float, latency: float = 0.0) -> None:
        """Nothing after this starts before it."""
        self._advance(ready.last, op, ready.blame, weight)
        self._advance(self.now + latency * (self.slowdown or 1.0), op, None, weight)
        self.floor = self.now

    def _latest(self, values: tuple[Value, ...]) -> Ready:
        first = last = self.floor
        blame = None
        for value in values:
            each = self.ready.get(value, AT_ONCE)
            first = max(first, each.first)
            if each.last > last:
                last, blame = each.last, each.blame
        return Ready(first, last, blame)

    def _pass(self, targets: list[Value], sources: tuple[Value, ...]) -> None:
        self.ready.update(list(zip(targets, [self.ready.get(each, AT_ONCE) for each in sources], strict=True)))

    def block(self, block: Block, weight: float) -> None:
        for op in block:
            if op.kind.loop:
                self._loop(op, weight)
            elif op.kind is scf.IF:
                self._branch(op, weight)
            elif op.kind is ttg.TASKS:
                self._tasks(op, weight)
            elif not op.kind.terminator:
                self._op(op, weight)

    def _branch(self, op: Op, weight: float) -> None:
        self._wait(op, self._latest(op.operands), weight, self.speeds.arithmetic_latency)
        runs = self.program.runs
        for arm in sorted(op.blocks, key=runs.__getitem__):
            if runs[arm]:
                self.block(arm, weight * runs[arm] / runs[op.block])
                self._pass(op.results, arm.terminator.operands)

    def _loop(self, op: Op, weight: float) -> None:
        runs, inside = self.program.runs, op.walk()[1:]
        trips = runs[op.blocks[0]] / runs[op.block]
        is_pipelined = any(each.kind in (ttg.ASYNC_WAIT, ttg.BARRIER_WAIT) for each in inside)
        head, tail = _OUTER if any(each.kind.loop for each in inside) else _PIPELINED if is_pipelined else _PLAIN
        count = min(head + tail, math.ceil(trips))
        head = min(head, count - 1)
        carried = op.variadic("carried")
        self._wait(op, self._latest(op.operands[: len(op.operands) - len(carried)]), weight)
        self.slowdown, outer = self.chain.slowdowns.get(op), self.slowdown
        for iteration in range(count):
            share = weight if iteration < head else weight * (trips - head) / (count - head)
            for block in op.blocks:
                if runs[block]:
                    self._pass(block.arguments[len(block.arguments) - len(carried) :], carried)
                    own = share * runs[block] / runs[op.blocks[0]]
                    self.block(block, own)
                    end = block.terminator
                    tested = end.operands[: end.kind is scf.CONDITION]
                    carried = end.operands[len(tested) :]
                    self._wait(end, self._latest(tested), own, 2 * self.speeds.arithmetic_latency)
        self.slowdown = outer
        self._pass(op.results, carried)

    def _tasks(self, op: Op, weight: float) -> None:
        """The slowest decides. What a task waits for from another shows in `_landed`."""
        runs = [_Run(self.chain, self.stretch, self.busy, self.events) for _ in op.blocks]
        for run, task in zip(runs, op.blocks, strict=True):
            run.began = run.now = run.floor = self.now
            run.block(task, weight)
        for key, cycles in max(runs, key=lambda run: sum(run.charges.values())).charges.items():
            self.charges[key] += cycles
        self.now = self.floor = max(run.now for run in runs)

    def _op(self, op: Op, weight: float) -> None:
        work, kind, operands = self.program.code.work[op], op.kind, self._latest(op.operands)
        if not work.slots and kind.effect == 0:
            self.ready.update(dict.fromkeys(op.results, operands))
            return
        rows = math.ceil(work.warps / self.speeds.schedulers)
        scale, slow = (self.slowdown or rows) * self.busy, self.slowdown or 1.0
        is_hoisted = op in self.chain.is_hoisted or kind.access == "load"
        if not kind.elementwise or "barrier" in work.slots:
            operands = operands._replace(first=operands.first if kind.combines else operands.last)
        needs = {pipe: cycles * scale for pipe, cycles in self.chain.cycles[op].items()}
        if "shared" in work.slots:
            needs["shared"] = work.slots["shared"] * min(work.warps, self.speeds.schedulers) * scale
        start = operands.first if is_hoisted else max(operands.first, self.free["issue"])
        end = operands.last
        for pipe, cycles in needs.items():
            self.free[pipe] = max(self.free[pipe], self.floor if is_hoisted else start) + cycles
            end = max(end, start + cycles if is_hoisted else self.free[pipe])
        latency = (work.latency + self.program.reload_latency(1.0) * min(1.0, work.reloads)) * slow
        if kind.access:
            self._access(op, Ready(max(start, operands.last), end, operands.blame), weight)
        elif kind.dot and work.tensor_cycles:
            self._dot(op, operands, end, work.tensor_cycles * scale, latency, weight)
        else:
            self._advance(operands.last, op, operands.blame, weight)
            ready = Ready(start + latency if kind.elementwise else end + latency, end + latency)
            self.ready.update(dict.fromkeys(op.results, ready))
            self._advance(ready.last, op, None, weight)
            self._synchronise(op, work, weight)
        self._advance(self.free["issue"], op, None, weight)

    def _synchronise(self, op: Op, work: Work, weight: float) -> None:
        kind, pending = op.kind, op.attrs.get("pending", 0)
        if kind is ttg.ASYNC_COMMIT:
            self.copies.append(AT_ONCE)
        elif kind is ttg.ASYNC_WAIT:
            self._wait(op, max(self.copies[: -1 - pending], key=lambda each: each.last, default=AT_ONCE), weight)
        elif kind is ttg.DOT_WAIT:
            self._wait(op, self.dots[max(0, len(self.dots) - 1 - pending)], weight)
        elif kind is ttg.BARRIER_WAIT:
            for barriers in _barriers(op):
                self._wait(op, self._landed(barriers, op), weight, self.speeds.shared_latency)
        elif kind is ttg.BARRIER_ARRIVE:
            for barriers in _barriers(op):
                self.arrivals[barriers].append(self.now)
        elif count := work.slots.get("barrier"):
            self._wait(op, AT_ONCE, weight, count * self.speeds.barrier_latency)
            self.ready.update(dict.fromkeys(op.results, Ready(self.now, self.now)))

    def _landed(self, barriers: Op, wait: Op) -> Ready:
        """A producer starts each copy when this task has released the stage that it is to fill."""
        fills, index = self.chain.fills.get(barriers, ()), self.waits[barriers]
        self.waits[barriers] += 1
        if not fills:
            return AT_ONCE
        if ttg.task_of(fills[0]) is ttg.task_of(wait):
            own = self.landings[barriers][: (index + 1) * len(fills)]
            return own[-1] if own else AT_ONCE
        empty = self.chain.freed_by.get(barriers)
        released = self.arrivals[empty][: max(0, index + 1 - barriers.result.type.slots)] if empty else []
        return [self._moved(fill, released[-1] if released else self.began, "producer") for fill in fills][-1]

    def _moved(self, op: Op, start: float, port: str = "port") -> Ready:
        """A producer's copies are reckoned when they are awaited, long after they start, so they queue apart."""
        if (moved := self.program.moved.get(op)) is None:
            return Ready(start, start)
        busy = self.busy * bool(self.stretch)
        latency = self.speeds.l1_latency + (moved.latency - self.speeds.l1_latency) * self.stretch
        end = start
        for unit, cycles in (("l1", moved.passes), (port, moved.port)):
            if cycles:
                self.free[unit] = max(self.free[unit], start) + cycles * busy
                end = max(end, self.free[unit])
        latency *= op.kind.access != "store"
        return Ready(start + latency, end + latency, op)

    def _access(self, op: Op, issue: Ready, weight: float) -> None:
        is_load = op.kind.access == "load"
        self._advance(issue.first, op, issue.blame, weight)
        if fences := self.program.code.work[op].slots.get("fence"):
            self._wait(op, issue, weight, fences * self.speeds.fence_latency * self.stretch)
        done = self._moved(op, max(issue.first, self.last_store, self.floor))
        done = done._replace(last=max(done.last, issue.last + done.first - issue.first))
        if op.kind is ttg.ASYNC_COPY:
            self.copies[-1] = done
        elif op.kind is ttg.BULK_LOAD:
            for barriers in _barriers(op):
                self.landings[barriers].append(done)
        elif op.results:
            self.ready[op.result] = done
        if not is_load and not op.kind.asynchronous:
            self.last_store = issue.last
            self._advance(
                max(issue.last, self.free["l1"], self.free["port"] if op in self.program.moved else 0), op, None, weight
            )

    def _dot(self, op: Op, operands: Ready, issued: float, cycles: float, latency: float, weight: float) -> None:
        self._advance(operands.last, op, operands.blame, weight)
        self.free["tensor"] = max(self.free["tensor"], self.now) + cycles
        if op.kind.asynchronous:
            if self.events is not None:
                self.events.append(Event(op, self.free["tensor"] - cycles, self.free["tensor"], is_asynchronous=True))
            self.dots.append(Ready(0.0, self.free["tensor"] + latency, op))
            self.ready[op.result] = AT_ONCE
        else:
            end = max(self.free["tensor"], issued) + latency
            self.ready[op.result] = Ready(end, end)
            self._advance(end, op, None, weight)
