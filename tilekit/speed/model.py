"""From one program's chain and demands to the time of the whole launch, what limits it, and where it goes.

Memory answers more slowly the busier it is, and DRAM more so if it has to turn between reading and writing: at 75% of
its bandwidth a read takes 1.4 times as long as on an idle card, and at 97% 2.2 times. So a kernel needs about twice the
bytes in flight that Little's law asks for. The time of a wave is that at which latency and share agree.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from tilekit.compiler.dialects import scf, tt
from tilekit.compiler.ir import Block, Op
from tilekit.compiler.ir.thread_blocks import thread_blocks_of
from tilekit.compiler.targets import gpu_named
from tilekit.speed.accesses import element_bytes, tile_of
from tilekit.speed.chain import Chain
from tilekit.speed.code import WORD_BYTES, Code, ItemisedCompilation, Work, code_of
from tilekit.speed.contents import Contents
from tilekit.speed.control import Control, control_of
from tilekit.speed.crowding import round_time, waves
from tilekit.speed.program import Charges, Program, stations
from tilekit.speed.replay import Replay, can_replay
from tilekit.speed.schedule import with_schedule
from tilekit.speed.traffic import traffic_of
from tilekit.speed.workload import Workload

_STRETCHES = (1.0, 2.0, 6.0)  # of the latency of memory, at which the chain is timed
_QUEUEING, _TURNING = 0.55, 0.4  # the shape of latency against bandwidth, in `benchmarks/speed_model constants`
_FABRIC = "fabric"
_POORLY_FILLED = 0.7


class Limit(StrEnum):
    MEMORY = "memory"
    TENSOR_CORES = "tensor-cores"
    ARITHMETIC = "arithmetic"
    SPECIAL_FUNCTIONS = "special-functions"
    SHARED_MEMORY = "shared-memory"
    LATENCY = "latency"
    PARALLELISM = "parallelism"
    LAUNCH = "launch"


THROUGHPUTS = (Limit.MEMORY, Limit.TENSOR_CORES, Limit.ARITHMETIC, Limit.SPECIAL_FUNCTIONS, Limit.SHARED_MEMORY)


@dataclass(frozen=True)
class Sampled:
    """All that was counted of a launch. To ask what a change would gain, change this and time it again."""

    workload: Workload
    program: Program
    control: Control
    assumed: Mapping[str, str]  # by tensor: what it was taken to hold


@dataclass(frozen=True)
class Estimate:
    """`limits` are the microseconds that the launch would take if only each limited it."""

    sampled: Sampled
    time_us: float
    limits: Mapping[Limit, float]
    shares: Mapping[Op, float]  # of the time after the launch itself
    memory_level: str  # the part of the memory system that is busiest
    dram_bytes: float
    l2_bytes: float
    flops: float
    fill: float  # the share of the card's capacity that has programs to run

    @property
    def bottleneck(self) -> Limit:
        return max(self.limits, key=self.limits.__getitem__)

    @property
    def busiest(self) -> Limit:
        return max(THROUGHPUTS, key=self.limits.__getitem__)

    @property
    def share_of_peak(self) -> float:
        return self.limits[self.busiest] / self.time_us

    @property
    def live_share(self) -> float:
        """Of the bytes of all accesses, those that are not masked off."""
        program = self.sampled.program
        used = sum(program.runs[op.block] * each.used for op, each in program.moved.items())
        whole = sum(program.runs[op.block] * tile_of(op).numel * element_bytes(op) for op in program.moved)
        return used / whole if whole else 1.0

    @property
    def code(self) -> Code:
        return self.sampled.program.code


def estimate(compilation: ItemisedCompilation, workload: Workload, assembles: bool = True) -> Estimate:
    """Without `assembles`, registers are guessed. Raises `OutOfResources` if no program fits."""
    code, speeds = code_of(compilation, assembles), compilation.gpu.speeds
    multiprocessors = compilation.gpu.model.multiprocessors
    blocks = thread_blocks_of(code.kernel) if workload.programs and code.packed == 1 else None
    workload = replace(workload, started=blocks and blocks.count(workload.grid, code.resident * multiprocessors))
    sampled = workload if workload.programs else replace(workload, grid=(1, 1, 1))
    contents = Contents(code.kernel, sampled)
    control = control_of(code.kernel, sampled, contents)
    moved = traffic_of(code, sampled, contents, control, speeds, multiprocessors)
    code = with_schedule(code, control.mean) if code.instructions else _with_spills(code, control)
    running = min(sampled.blocks, code.resident * multiprocessors)
    program = Program(code, speeds, control.mean, moved, -(-running // multiprocessors), running)
    return timed(Sampled(workload, program, control, contents.assumed))


def _with_spills(code: Code, control: Control) -> Code:
    """Where only their bytes are known, they are laid on the ops that hold the most in the busiest block."""
    if not code.spill_bytes:
        return code
    issued: dict[Block, float] = defaultdict(float)
    for op, work in code.work.items():
        issued[op.block] += control.mean[op.block] * (work.slots.get("issue", 0) + work.tensor_cycles)
    block = max(issued, key=issued.__getitem__)
    tiles = (op for op in block if op.results and not op.kind.control_flow and not op.result.type.is_shared)
    sizes = {op: op.result.type.numel * op.result.type.element_bytes for op in tiles if code.work[op].slots}
    largest = [op for op, size in sizes.items() if size == max(sizes.values())]
    changed: dict[Op, Work] = {}
    for op in largest:
        words, slots = code.spill_bytes / WORD_BYTES / len(largest), dict(code.work[op].slots)
        slots["issue"], slots["shared"] = slots.get("issue", 0) + 2 * words, slots.get("shared", 0) + 2 * words
        changed[op] = replace(code.work[op], slots=slots, spills=words, reloads=words)
    return replace(code, work=code.work | changed)


class _Wave(NamedTuple):
    time_us: float
    stretch: float
    cycles: float


class _Card:
    """The time of a wave of any size. Demands and bytes are those of an average program."""

    def __init__(self, program: Program, multiprocessors: int) -> None:
        self.speeds, self.multiprocessors = program.speeds, multiprocessors
        self.chain = Replay(program) if can_replay(program.code) else Chain(program)
        self.dispatch_cycles = self.speeds.dispatch_cycles / program.code.packed
        self.charges = [self.chain.charges(each) for each in _STRETCHES]
        self._paths = [sum(each.values()) + self.speeds.start_cycles for each in self.charges]
        runs, speeds = program.runs, self.speeds
        self.by_op = {
            op: {pipe: cycles * runs[op.block] for pipe, cycles in program.demands(op).items()}
            for op in program.code.work
        }
        self.demands: dict[str, float] = defaultdict(float)
        for demands in self.by_op.values():
            for pipe, cycles in demands.items():
                self.demands[pipe] += cycles
        self.levels: dict[str, dict[Op, float]] = {"DRAM": {}, "L2": {}, _FABRIC: {}}
        machine, read, written = program.code.kernel.machine, 0.0, 0.0
        for op, each in program.moved.items():
            count, is_read = runs[op.block] / 1e3, op.kind.access == "load"
            stored = 0.0 if is_read else (each.l2 + each.requests * machine.sector_bytes) / speeds.l2_write_gbps
            self.levels["DRAM"][op] = count * each.dram / speeds.dram_gbps
            self.levels["L2"][op] = count * (stored or (each.l2 - each.shared) / speeds.l2_gbps)
            self.levels[_FABRIC][op] = count * (stored or each.requests * machine.cache_line_bytes / speeds.fabric_gbps)
            read += count * (each.dram if is_read else each.fills)
            written += count * (0.0 if is_read else each.dram - each.fills)
        self._mixing = 2 * min(read, written) / (read + written or 1.0)
        slower = 1 + self._mixing * (1 / speeds.copy_share - 1)
        self.levels["DRAM"] = {op: each * slower for op, each in self.levels["DRAM"].items()}
        self._has_dots = self.demands["tensor"] > 0
        for op, work in program.code.work.items():
            if work.spills or work.reloads:
                for level, time in program.spill_us(work).items():
                    self.levels[level][op] = self.levels[level].get(op, 0.0) + runs[op.block] * time
        self.memory_us = {level: sum(each.values()) for level, each in self.levels.items()}

    def locked_cycles(self, op: Op) -> float:
        """For which an atomic that takes a lock keeps all others from it."""
        program = self.chain.program
        held = _critical_section(program, op) if op.kind is tt.ATOMIC_CAS else set()
        cycles = sum(each for (_, blamed), each in self.charges[0].items() if blamed in held)
        return cycles / program.runs[op.block] + self.speeds.l2_latency * bool(held)

    def path(self, stretch: float) -> float:
        beyond = (self._paths[-1] - self._paths[-2]) / (_STRETCHES[-1] - _STRETCHES[-2])
        return float(np.interp(stretch, _STRETCHES, self._paths)) + beyond * max(0.0, stretch - _STRETCHES[-1])

    def _at(self, running: int, stretch: float) -> _Wave:
        speeds = self.speeds
        cycles = round_time(-(-running // self.multiprocessors), self.path(stretch), stations(self.demands))
        heat = self.demands["tensor"] * running / self.multiprocessors / cycles
        clock = speeds.dot_clock_ghz - (speeds.dot_clock_ghz - speeds.tensor_clock_ghz) * heat
        clock = clock if self._has_dots else speeds.clock_ghz
        return _Wave(max(cycles, running * self.dispatch_cycles) / clock / 1e3, stretch, cycles)

    def wave(self, running: int) -> _Wave:
        busiest, low, high = max(self.memory_us.values()), 0.0, 1.0
        floor, turning = running * busiest, _TURNING * self._mixing * self.memory_us["DRAM"] / (busiest or 1.0)
        wave = self._at(running, 1.0)
        for _ in range(12):
            share = (low + high) / 2
            slower = self._at(running, (1 + turning * share) * (1 + _QUEUEING * share**2 / (1 - share) ** 0.25))
            low, high, wave = (share, high, slower) if floor > slower.time_us * share else (low, share, wave)
        time_us = max(wave.time_us, floor / high)
        return _Wave(time_us, wave.stretch, wave.cycles * time_us / wave.time_us)


def timed(sampled: Sampled) -> Estimate:
    program, programs = sampled.program, sampled.workload.blocks
    speeds, multiprocessors = program.speeds, gpu_named(sampled.workload.target).model.multiprocessors
    card, slots = _Card(program, multiprocessors), program.code.resident * multiprocessors
    lengths = np.full(len(sampled.control.programs), speeds.start_cycles, float)
    for block, cycles in _by_block(card.charges[1]).items():
        lengths += sampled.control.counts[block] * (cycles / sampled.control.mean[block])
    spans = waves(lengths, programs, slots) or {1: 0.0}
    solved = {running: card.wave(running) for running in {*spans, slots}}
    microseconds = 1 / speeds.clock_ghz / 1e3
    queued = {
        op: max(each.queue, each.hottest * card.locked_cycles(op)) * microseconds for op, each in program.moved.items()
    }
    running_us = sum(time * solved[running].time_us for running, time in spans.items())
    early_us = min(running_us, speeds.start_cycles * microseconds)  # the first programs' start is part of the launch
    time_us = max([running_us - early_us, *queued.values()])
    ideal_us = programs / slots * solved[slots].time_us

    def alone(*pipes: str, clock: float = speeds.clock_ghz) -> float:
        return max(card.demands[pipe] for pipe in pipes) * programs / multiprocessors / clock / 1e3

    levels = {level: programs * each for level, each in card.memory_us.items() if level != _FABRIC}
    levels |= {
        "L2": max(levels["L2"], programs * card.memory_us[_FABRIC], alone("port")),
        "atomics": max(queued.values(), default=0.0),
    }
    # One unit serves L1 and shared memory, and its time goes under the name of whichever takes more of it.
    passes = sum(program.runs[op.block] * each.passes for op, each in program.moved.items())
    passes += sum(
        program.runs[op.block] * (each.spills + each.reloads) * each.warps for op, each in program.code.work.items()
    )
    share_of_l1 = passes / max(card.demands["shared"], 1e-9)
    levels["L1"] = alone("shared") * (1.0 if share_of_l1 > 0.5 else share_of_l1)
    stalls = sum(card.chain.charges(1.0, busy=0.0).values()) + speeds.start_cycles
    limits = {
        Limit.MEMORY: max(levels.values()),
        Limit.TENSOR_CORES: alone("tensor", clock=speeds.tensor_clock_ghz),
        Limit.ARITHMETIC: alone("issue", "float", "multiply", "integer", "double"),
        Limit.SPECIAL_FUNCTIONS: alone("special"),
        Limit.SHARED_MEMORY: alone("shared") * (1 - share_of_l1 if share_of_l1 > 0.5 else 1.0),
    }
    if card.demands["operands"] and (fed := card.demands["operands"] + card.demands["shared"]) > card.demands["tensor"]:
        limits[Limit.SHARED_MEMORY] = fed * programs / multiprocessors / speeds.dot_clock_ghz / 1e3
    # The waits of one program's chain, or the time for which even the busiest unit stands idle.
    limits[Limit.LATENCY] = max(stalls * microseconds * programs / slots, ideal_us - max(limits.values()))
    fill = min(1.0, ideal_us / running_us) if running_us else 1.0
    worst = max(limits.values()) / fill * (fill < _POORLY_FILLED)
    avoidable_us = max(0.0, running_us - early_us - speeds.dram_latency * microseconds)  # all but one trip to memory
    limits[Limit.PARALLELISM] = min(avoidable_us, max(running_us - ideal_us, worst))
    limits[Limit.LAUNCH] = speeds.launch_us + programs * card.dispatch_cycles * microseconds
    time_us = max(time_us + speeds.launch_us, *limits.values())

    main = max(spans, key=lambda running: spans[running] * solved[running].time_us)
    shares = _shares(card, solved[main], main)
    if time_us - speeds.launch_us > running_us and any(queued.values()):
        scale = running_us / (time_us - speeds.launch_us)
        shares = {
            op: share * scale + (1 - scale) * queued.get(op, 0) / sum(queued.values()) for op, share in shares.items()
        }
    dram_bytes = programs * sum(program.runs[op.block] * each.dram for op, each in program.moved.items())
    l2_bytes = programs * sum(program.runs[op.block] * each.l2 for op, each in program.moved.items())
    flops = programs * sum(program.runs[op.block] * work.flops for op, work in program.code.work.items())
    return Estimate(
        sampled, time_us, limits, shares, max(levels, key=levels.__getitem__), dram_bytes, l2_bytes, flops, fill
    )


def _critical_section(program: Program, take: Op) -> set[Op]:
    """From a loop that tries to take a lock, to the next write to the same tensor."""
    ops, moved = list(program.code.work), program.moved
    if take.block.parent is None or take.block.parent.kind is not scf.WHILE:
        return set()
    later = ops[ops.index(take) :]
    for index, op in enumerate(later):
        if index and op in moved and op.kind.access != "load" and moved[op].tensor == moved[take].tensor:
            return set(later[1 : index + 1])
    return set()


def _by_block(charges: Charges) -> dict[Block, float]:
    cycles: dict[Block, float] = defaultdict(float)
    for (block, _), each in charges.items():
        cycles[block] += each
    return cycles


def _shares(card: _Card, wave: _Wave, running: int) -> dict[Op, float]:
    """A program's own chain, then its waits for a crowded pipe, and for memory, each by who uses that."""
    cycles = dict.fromkeys(card.by_op, 0.0)
    crowded: dict[Op, float] = defaultdict(float)  # the cycles that a loop's warps wait for one another
    for (block, op), each in card.charges[0].items():
        loop = block.parent if block.parent in card.chain.slowdowns else None
        own = each / card.chain.slowdowns[loop] if loop else each
        cycles[op] += own
        crowded[loop or op] += each - own

    def spread(total: float, uses: Mapping[Op, float]) -> None:
        whole = sum(uses.values())
        for op, use in uses.items() if whole and total > 0 else ():
            cycles[op] += total * use / whole

    def uses_of_busiest(ops: Iterable[Op], ignored: str = "") -> dict[Op, float]:
        demands = {op: card.by_op[op] for op in ops if op in card.by_op}
        pipes = sorted(card.demands.keys() - {ignored})
        busiest = max(pipes, key=lambda pipe: sum(each.get(pipe, 0.0) for each in demands.values()))
        return {op: each.get(busiest, 0.0) for op, each in demands.items()}

    for loop in card.chain.slowdowns:
        spread(crowded[loop], uses_of_busiest(loop.walk(), ignored="port"))
    calm = round_time(-(-running // card.multiprocessors), card.path(1.0), stations(card.demands))
    spread(calm - card.path(1.0), uses_of_busiest(card.by_op))
    level = max(card.memory_us, key=card.memory_us.__getitem__)
    spread(wave.cycles - calm, card.levels[level])
    total = sum(cycles.values()) or 1.0
    return {op: each / total for op, each in cycles.items()}
