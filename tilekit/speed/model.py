"""From one program's chain and demands to the time of the whole launch, what limits it, and where it goes.

Memory answers more slowly the busier it is: at a share `u` of its bandwidth, its latency is `1 / sqrt(1 - u * u)` times
that of an idle card. So a kernel with just the bytes in flight that Little's law asks for gets 71% of the bandwidth,
and one with four times as many gets 97%. The time of a wave is that at which latency and share agree.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from tilekit.compiler.ir import Block, Op
from tilekit.compiler.targets import gpu_named
from tilekit.compiler.targets.speeds import Speeds
from tilekit.speed.accesses import element_bytes, tile_of
from tilekit.speed.chain import Chain, Charges, Program, stations
from tilekit.speed.code import Code, ItemisedCompilation, Work, code_of
from tilekit.speed.contents import Contents
from tilekit.speed.control import Control, control_of
from tilekit.speed.crowding import round_time, waves
from tilekit.speed.traffic import traffic_of
from tilekit.speed.workload import Workload

_STRETCHES = (1.0, 2.0, 6.0, 40.0)  # of the latency of memory, at which the chain is timed
_FABRIC = "fabric"
_POORLY_FILLED = 0.7
_WORD_BYTES = 4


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
    sampled = workload if workload.programs else replace(workload, grid=(1, 1, 1))
    contents = Contents(code.kernel, sampled)
    control = control_of(code.kernel, sampled, contents)
    moved = traffic_of(code, sampled, contents, control, speeds, gpu_named(workload.target).model.multiprocessors)
    program = Program(_with_spills(code, control, speeds), speeds, control.mean, moved)
    return timed(Sampled(workload, program, control, contents.assumed))


def _with_spills(code: Code, control: Control, speeds: Speeds) -> Code:
    """The assembler says only how many bytes spill. They are laid on the ops that hold the most in the busiest block.

    Each word is stored and loaded through L1, and what L1 cannot keep goes on to L2, at the port's rate.
    """
    if not code.spill_bytes:
        return code
    issued: dict[Block, float] = defaultdict(float)
    for op, work in code.work.items():
        issued[op.block] += control.mean[op.block] * (work.slots.get("issue", 0) + work.tensor_cycles)
    block, machine = max(issued, key=issued.__getitem__), code.kernel.machine
    tiles = (op for op in block if op.results and not op.kind.control_flow and not op.result.type.is_shared)
    sizes = {op: op.result.type.numel * op.result.type.element_bytes for op in tiles if code.work[op].slots}
    largest = [op for op, size in sizes.items() if size == max(sizes.values())]
    room = speeds.l1_bytes - code.resident * code.kernel.shared_bytes
    missed = max(0.0, 1 - room / (code.spill_bytes * code.threads * code.resident))
    passes = (1 + missed) * machine.warp_size * _WORD_BYTES / speeds.port_bytes + 1 - missed
    changed: dict[Op, Work] = {}
    for op in largest:
        words, slots = code.spill_bytes / _WORD_BYTES / len(largest), dict(code.work[op].slots)
        slots["issue"], slots["shared"] = slots.get("issue", 0) + 2 * words, slots.get("shared", 0) + passes * words
        latency = code.work[op].latency + speeds.l1_latency + missed * speeds.l2_latency
        changed[op] = replace(code.work[op], slots=slots, latency=latency, spill_passes=passes * words)
    return replace(code, work=code.work | changed)


class _Wave(NamedTuple):
    time_us: float
    stretch: float
    cycles: float


class _Card:
    """The time of a wave of any size. Demands and bytes are those of an average program."""

    def __init__(self, program: Program, multiprocessors: int) -> None:
        self.speeds, self.multiprocessors, self.chain = program.speeds, multiprocessors, Chain(program)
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
        moved = program.moved.items()
        self.levels = {
            "DRAM": {op: runs[op.block] * each.dram / speeds.dram_gbps / 1e3 for op, each in moved},
            "L2": {op: runs[op.block] * (each.l2 - each.shared) / speeds.l2_gbps / 1e3 for op, each in moved},
            _FABRIC: {op: runs[op.block] * each.l2 / speeds.fabric_gbps / 1e3 for op, each in moved},
        }
        self.memory_us = {level: sum(each.values()) for level, each in self.levels.items()}

    def path(self, stretch: float) -> float:
        beyond = (self._paths[-1] - self._paths[-2]) / (_STRETCHES[-1] - _STRETCHES[-2])
        return float(np.interp(stretch, _STRETCHES, self._paths)) + beyond * max(0.0, stretch - _STRETCHES[-1])

    def _at(self, running: int, stretch: float) -> _Wave:
        speeds = self.speeds
        cycles = round_time(-(-running // self.multiprocessors), self.path(stretch), stations(self.demands))
        heat = self.demands["tensor"] * running / self.multiprocessors / cycles
        clock = speeds.clock_ghz - (speeds.clock_ghz - speeds.tensor_clock_ghz) * heat
        return _Wave(max(cycles, running * self.dispatch_cycles) / clock / 1e3, stretch, cycles)

    def wave(self, running: int) -> _Wave:
        floor, low, high = running * max(self.memory_us.values()), 1.0, 1000.0
        for _ in range(14):
            wave = self._at(running, math.sqrt(low * high))
            if floor > wave.time_us * math.sqrt(1 - wave.stretch**-2):
                low = wave.stretch
            else:
                high = wave.stretch
        return _Wave(floor, wave.stretch, wave.cycles * floor / wave.time_us) if floor > wave.time_us else wave


def timed(sampled: Sampled) -> Estimate:
    program, programs = sampled.program, sampled.workload.programs
    speeds, multiprocessors = program.speeds, gpu_named(sampled.workload.target).model.multiprocessors
    card, slots = _Card(program, multiprocessors), program.code.resident * multiprocessors
    lengths = np.full(len(sampled.control.programs), speeds.start_cycles, float)
    for block, cycles in _by_block(card.charges[1]).items():
        lengths += sampled.control.counts[block] * (cycles / sampled.control.mean[block])
    spans = waves(lengths, programs, slots) or {1: 0.0}
    solved = {running: card.wave(running) for running in {*spans, slots}}
    microseconds = 1 / speeds.clock_ghz / 1e3
    queued = {op: each.hottest * speeds.atomic_interval * microseconds for op, each in program.moved.items()}
    running_us = sum(time * solved[running].time_us for running, time in spans.items())
    time_us = max([running_us, *queued.values()])
    ideal_us = programs / slots * solved[slots].time_us

    def alone(*pipes: str, clock: float = speeds.clock_ghz) -> float:
        return max(card.demands[pipe] for pipe in pipes) * programs / multiprocessors / clock / 1e3

    levels = {level: programs * each for level, each in card.memory_us.items() if level != _FABRIC}
    levels |= {"L2": max(levels["L2"], alone("port")), "atomics": max(queued.values(), default=0.0)}
    # One unit serves L1 and shared memory, and its time goes under the name of whichever takes more of it.
    passes = sum(program.runs[op.block] * each.passes for op, each in program.moved.items())
    passes += sum(program.runs[op.block] * work.spill_passes * work.warps for op, work in program.code.work.items())
    share_of_l1 = passes / max(card.demands["shared"], 1e-9)
    levels["L1"] = alone("shared") * (1.0 if share_of_l1 > 0.5 else share_of_l1)
    stalls = sum(card.chain.charges(1.0, busy=0.0).values()) + speeds.start_cycles
    limits = {
        Limit.MEMORY: max(levels.values()),
        Limit.TENSOR_CORES: alone("tensor", clock=speeds.tensor_clock_ghz),
        Limit.ARITHMETIC: alone("issue", "float", "integer", "double"),
        Limit.SPECIAL_FUNCTIONS: alone("special"),
        Limit.SHARED_MEMORY: alone("shared") * (1 - share_of_l1 if share_of_l1 > 0.5 else 1.0),
    }
    # The waits of one program's chain, or the time for which even the busiest unit stands idle.
    limits[Limit.LATENCY] = max(stalls * microseconds * programs / slots, ideal_us - max(limits.values()))
    fill = min(1.0, ideal_us / running_us) if running_us else 1.0
    worst = max(limits.values()) / fill * (fill < _POORLY_FILLED)
    limits[Limit.PARALLELISM] = min(running_us, max(running_us - ideal_us, worst))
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
