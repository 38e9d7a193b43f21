"""Which of a program's bytes come from L1, from L2 and from DRAM.

A byte is reused in three ways. A program may touch it again: that shows in the sectors of the sampled programs.
Programs that run together may share it: a walk of thousands of neighbours, with only the first element of each
tile, shows how many different tiles they touch. And a small tensor stays in L2 for the whole launch. Sharing is counted
over the longest run of programs whose bytes fit in L2, and at least over one wave, which moves in step.
"""

from __future__ import annotations

import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tilekit.compiler.dialects import tt
from tilekit.compiler.ir import Kernel, Op, TargetInfo
from tilekit.compiler.targets.speeds import Speeds
from tilekit.memory import Array
from tilekit.speed.accesses import SAMPLES, Access, Run, accesses_of, addressing
from tilekit.speed.code import Code
from tilekit.speed.contents import Contents
from tilekit.speed.control import Control
from tilekit.speed.walk import Walk
from tilekit.speed.workload import Tensor, Workload

_NEIGHBOURS = 8192
_SAMPLING_ERROR = 1.2
# The shapes of three curves of `benchmarks/speed_model constants`.
_L2_RAMP = 0.35  # the range of sizes, as a share of the middle one, over which L2 goes from keeping all to keeping none
_LINES_IN_THE_TAIL = 16  # of a tile, at which it has two thirds of the longest tail
_PARTIAL = 0.25  # of a sector's time, that it takes more in L2 if it is not written whole


class Moved(NamedTuple):
    """By one run of one op, in bytes. `used` and `requested` are as in `Access`."""

    tensor: str
    used: float
    requested: float
    passes: float  # through L1
    port: float  # cycles of the way between the multiprocessor and L2
    l2: float
    shared: float  # the part of `l2` that other programs want too
    requests: float  # to L2, each for sectors of one line
    dram: float
    fills: float  # the part of `dram` that is read to complete what is written
    latency: float  # in cycles, on an idle card
    necessary: float  # the part of `dram` that no order of programs could save
    hottest: float = 0.0  # updates of its busiest address, over the whole launch
    queue: float = 0.0  # cycles for which its busiest line is being updated, over the whole launch


@dataclass
class _Stream:
    """The reads, or the writes, of one tensor. Bytes are those of an average program."""

    tensor: Tensor | None
    ops: list[Op]
    own: float = 0.0  # counting each sector once
    first: dict[Op, float] = field(default_factory=dict)  # the share of an op's sectors that it is the first to touch
    again: dict[Op, float] = field(default_factory=dict)  # and that only other loops touched, and so long before
    burst: float = 1.0  # bytes that DRAM moves for each byte in a tile's sectors, since it reads them in pairs
    spread: float = 1.0  # and bytes in its lines
    density: float = 1.0  # and bytes that it uses


class _Sharing(NamedTuple):
    """Of the bytes of a stream that a program is the first to touch, the shares that other programs leave to it."""

    from_dram: float
    necessary: float  # with the best order of programs
    into_l1: float | None  # if L1 keeps the whole tensor
    unshared: float  # within its wave


class _Caches(NamedTuple):
    """The shares of what a program touches again that L1 and L2 have lost, and of the last launch's that L2 has."""

    l1_bytes: float  # for one program
    lost_by_l1: float
    lost_by_l2: float
    cold: float


def traffic_of(
    code: Code, workload: Workload, contents: Contents, control: Control, speeds: Speeds, multiprocessors: int
) -> dict[Op, Moved]:
    accesses, machine = accesses_of(code.kernel, workload, contents, control), code.kernel.machine
    streams = _streams(code.kernel, accesses, contents, control)
    programs, wave = workload.blocks, min(workload.blocks, code.resident * multiprocessors)
    neighbours = _Neighbours(code, workload, contents, control, accesses)

    window = at_once = min(wave, neighbours.count)
    in_a_wave = footprints = [neighbours.footprint(each, window) for each in streams]
    while window < neighbours.count:
        longer = [neighbours.footprint(each, min(2 * window, neighbours.count)) for each in streams]
        if sum(longer) > speeds.l2_bytes:
            break
        window, footprints = min(2 * window, neighbours.count), longer
    wholes = [min(size * programs / window, _size(each)) for each, size in zip(streams, footprints, strict=True)]
    l1_bytes, together = max(1, speeds.l1_bytes - code.resident * code.kernel.shared_bytes), -(-wave // multiprocessors)
    in_l1 = together * sum(each.own * each.spread for each in streams if any(map(_goes_through_l1, each.ops)))
    overflow = (_counted_once(streams, wholes) / speeds.l2_kept_bytes - 1) / _L2_RAMP + 0.5
    caches = _Caches(
        l1_bytes / together,
        _clipped(in_l1 / l1_bytes - 1),
        _clipped(1 - speeds.l2_bytes / max(_counted_once(streams, in_a_wave), 1.0)),
        _clipped(overflow) if workload.is_warm else 1.0,
    )
    moved = {}
    for stream, footprint, whole, of_wave in zip(streams, footprints, wholes, in_a_wave, strict=True):
        # Sampling may overrate what a program touches, but programs that share nothing touch no more than there is.
        is_once = whole <= speeds.l2_bytes / 2 or footprint * programs / window < _SAMPLING_ERROR * whole
        own = max(stream.own, 1e-9)
        sharing = _Sharing(
            (whole / programs if is_once else footprint / window) / own,
            whole / programs / own,
            _clipped(whole * multiprocessors / programs / own) if whole <= l1_bytes / 2 else None,
            _clipped(of_wave / at_once / own),
        )
        for op in stream.ops:
            each = _moved(op, accesses[op], stream, sharing, caches, speeds, machine)
            moved[op] = _with_queue(each, accesses[op], neighbours.most_at_one_place(op), speeds, machine)
    return moved


def _moved(
    op: Op, access: Access, stream: _Stream, sharing: _Sharing, caches: _Caches, speeds: Speeds, machine: TargetInfo
) -> Moved:
    first, again, is_read = stream.first[op], stream.again[op], op.kind.access == "load"
    missed = caches.cold * (first * sharing.from_dram + again * caches.lost_by_l2 * min(1.0, sharing.from_dram))
    past_l1, scattered = 1.0, 1.0 - is_read  # `scattered` is the share that each instruction moves for itself
    if _goes_through_l1(op) and sharing.into_l1 is not None:
        past_l1 = first * sharing.into_l1
    elif _goes_through_l1(op):  # L1 keeps whole lines, and may lose one before the next instruction wants it
        past_l1, scattered = first + again * caches.lost_by_l1, _clipped(access.spanned / caches.l1_bytes - 1)
    tile_lines = access.spanned / machine.cache_line_bytes
    l2 = (1 - scattered) * past_l1 * access.distinct + scattered * access.requested
    latency = speeds.l1_latency + (speeds.l2_latency - speeds.l1_latency) * past_l1
    latency += (speeds.dram_latency - speeds.l2_latency) * min(1.0, missed)
    latency += speeds.dram_tail_latency * (1 - math.exp(-min(1.0, missed) * tile_lines / _LINES_IN_THE_TAIL))
    dram = access.distinct * missed
    # A sector that is not written whole must be read first.
    fills = dram if op.kind.atomic else 0.0 if is_read else min(dram, max(0.0, 2 * (dram - access.used)))
    return Moved(
        tensor=stream.tensor.name if stream.tensor else "",
        used=access.used,
        requested=access.requested,
        passes=0.0 if op.kind.through_window else max(access.conflicts, access.lines / speeds.l1_lines),
        port=l2 / (speeds.port_bytes if is_read else speeds.store_port_bytes),
        l2=l2 + _PARTIAL * access.partial * machine.sector_bytes,
        shared=l2 * (1 - sharing.unshared) * is_read,
        requests=(1 - scattered) * past_l1 * tile_lines + scattered * access.lines,
        dram=dram + fills,
        fills=fills,
        latency=latency + speeds.bulk_latency * op.kind.through_window,
        necessary=access.distinct * min(missed, first * sharing.necessary) * (1 + op.kind.atomic),
    )


def _with_queue(moved: Moved, access: Access, runs: tuple[float, float], speeds: Speeds, machine: TargetInfo) -> Moved:
    """L2 updates one line at a time. `runs` are those of an atomic at its busiest address and in its busiest line."""
    hottest = access.collisions * runs[0]
    sectors = access.distinct / max(access.spanned, 1.0) * machine.cache_line_bytes / machine.sector_bytes
    queue = max(hottest * speeds.atomic_interval, runs[1] * sectors * speeds.atomic_sector_interval)
    return moved._replace(hottest=hottest, queue=queue)


def _clipped(share: float) -> float:
    return min(1.0, max(0.0, share))


def _counted_once(streams: Sequence[_Stream], sizes: Sequence[float]) -> float:
    """A tensor that is both read and written takes its room once."""
    largest: dict[object, float] = defaultdict(float)
    for stream, size in zip(streams, sizes, strict=True):
        key = (stream.tensor.extent, stream.tensor.size) if stream.tensor else id(stream)
        largest[key] = max(largest[key], size)
    return sum(largest.values())


def _goes_through_l1(op: Op) -> bool:
    return op.kind is tt.LOAD and op.attrs.get("cache") not in (".cg", ".cv") and not op.attrs.get("volatile")


def _size(stream: _Stream) -> float:
    return float("inf") if stream.tensor is None or stream.tensor.size is None else stream.tensor.size


def _streams(kernel: Kernel, accesses: Mapping[Op, Access], contents: Contents, control: Control) -> list[_Stream]:
    streams: dict[tuple[object, str], _Stream] = {}
    for op in accesses:
        tensor = contents.tensor_of(op)
        key = (tensor.extent, tensor.size) if tensor else op, op.kind.access
        streams.setdefault(key, _Stream(tensor, [])).ops.append(op)
    order, sector_bytes = {op: index for index, op in enumerate(kernel.walk())}, kernel.machine.sector_bytes
    for stream in streams.values():
        stream.ops.sort(key=order.__getitem__)
        own = [accesses[op] for op in stream.ops]
        sizes = np.array([(each.distinct, each.spanned, each.paired, each.used) for each in own])
        total, spanned, paired, used = (np.array([control.mean[op.block] for op in stream.ops]) @ sizes).tolist()
        if total:
            stream.spread, stream.density = spanned / total, min(1.0, used / total)
            # The other half of the pair at either end of a long stretch is seldom wasted.
            is_sparse = all(each.distinct < each.stretches * kernel.machine.cache_line_bytes for each in own)
            if is_sparse and stream.ops[0].kind.access == "load" and stream.tensor and stream.tensor.size:
                stream.burst = paired / total
        stream.first = dict(zip(stream.ops, _first_touches(own, sector_bytes), strict=True))
        stream.again = dict.fromkeys(stream.ops, 0.0)
        blocks = {op.block for op in stream.ops}
        for block in blocks if len(blocks) > 1 else ():
            ops = [op for op in stream.ops if op.block is block]
            for op, share in zip(ops, _first_touches([accesses[op] for op in ops], sector_bytes), strict=True):
                stream.again[op] = max(0.0, share - stream.first[op])
        stream.own = sum(accesses[op].distinct * control.mean[op.block] * stream.first[op] for op in stream.ops)
    return list(streams.values())


def _first_touches(accesses: Sequence[Access], sector_bytes: int) -> list[float]:
    """For each, the share of its sectors that it is the first to touch.

    A sector stands for as many as its run does, or fewer if an iteration moves on by less than a sector.
    """
    totals = np.zeros(len(accesses))
    for program in {program for access in accesses for program in access.touched}:
        sectors, weights, owners, earlier = [], [], [], list[tuple[range, int]]()
        for index, runs in enumerate(access.touched.get(program, []) for access in accesses):
            steps = [abs(later.lowest - run.lowest) / run.weight for run, later in pairwise(runs)]
            fresh = min(1.0, statistics.median_low(steps) / sector_bytes) if steps else 1.0
            sectors += [run.sectors for run in runs]
            weights += [np.full(len(run.sectors), max(1.0, run.weight * fresh) * _is_new(run, earlier)) for run in runs]
            owners += [np.full(len(run.sectors), index) for run in runs]
            earlier += _skipped(runs)
        _, first = np.unique(np.concatenate(sectors), return_index=True)
        totals += np.bincount(np.concatenate(owners)[first], np.concatenate(weights)[first], len(accesses))
    sampled = (max(each.distinct * each.runs / sector_bytes, 1e-9) for each in accesses)
    return [min(1.0, total / whole) for total, whole in zip(totals.tolist(), sampled, strict=True)]


def _skipped(runs: Sequence[Run]) -> list[tuple[range, int]]:
    """Where the tiles that the samples stand for start, if a loop moves on evenly, and how many sectors each has."""
    steps = {(later.lowest - run.lowest) / run.weight for run, later in pairwise(runs)}
    if len(steps) != 1 or not (step := int(steps.pop())):
        return []
    return [(range(run.lowest, run.lowest + int(run.weight) * step, step), len(run.sectors)) for run in runs]


def _is_new(run: Run, earlier: Sequence[tuple[range, int]]) -> bool:
    """Two passes over a row are seldom sampled at the same places."""
    return not any(run.lowest in starts and len(run.sectors) <= _SAMPLING_ERROR * size for starts, size in earlier)


def _abuts(access: Access, corners: Array, unit: int) -> bool:
    """Whether the tiles of neighbours, or of iterations, lie side by side, and so share the sectors at their edges."""
    gaps = [float(np.median(np.diff(corners)))] if len(corners) > 1 else []
    gaps += [abs(starts.step) for runs in access.touched.values() for starts, _ in _skipped(runs)]
    return any(unit <= gap <= access.distinct / max(access.stretches, 1.0) for gap in gaps)


class _Neighbours:
    """Consecutive programs from the middle of the grid, and the address at which each of their tiles starts."""

    def __init__(
        self, code: Code, workload: Workload, contents: Contents, control: Control, accesses: Mapping[Op, Access]
    ) -> None:
        self.count = min(workload.blocks, _NEIGHBOURS)
        first = (workload.blocks - self.count) // 2 // self.count * self.count
        self._machine, self._control, self._accesses = code.kernel.machine, control, accesses
        self._scale = workload.blocks / self.count
        self._corners: dict[Op, list[tuple[Array, Array]]] = defaultdict(list)
        programs = np.arange(first, first + self.count)
        Walk(code.kernel, workload, contents, programs, addressing(code.kernel), SAMPLES, self._note, corners=True)

    def _note(self, op: Op, addresses: Array, mask: Array | None, weights: Array) -> None:
        corners = addresses.reshape(len(addresses), -1)[:, 0].astype(np.int64)
        self._corners[op].append((np.broadcast_to(corners, self.count), weights))

    def footprint(self, stream: _Stream, programs: int) -> float:
        """The bytes that the first so many touch."""
        different = everything = 0.0
        unit = self._machine.sector_bytes * (2 if stream.burst > _SAMPLING_ERROR else 1)
        for op in stream.ops:
            if runs := self._corners.get(op):
                corners = np.unique(np.concatenate([each[:programs][weights[:programs] > 0] for each, weights in runs]))
                alone = np.sort([np.where(weights > 0, each // unit, -1)[:programs] for each, weights in runs], axis=0)
                separately = np.count_nonzero((np.diff(alone, axis=0, prepend=-1) != 0) & (alone >= 0))
                access = self._accesses[op]
                size = access.distinct * self._control.mean[op.block]
                abuts = op.kind.access == "load" and stream.density > 0.5 and _abuts(access, corners, unit)
                places = int(np.count_nonzero(np.diff(corners // unit, prepend=-1)))
                different += size * (stream.density if abuts else stream.burst) * places / max(int(separately), 1)
                everything += size
        share = different / everything if everything else 1.0
        return min(stream.own * programs * share, _size(stream))

    def most_at_one_place(self, op: Op) -> tuple[float, float]:
        """Runs of an atomic at its busiest corner, and in its busiest line, over the whole launch."""
        if not op.kind.atomic or op not in self._corners:
            return 0.0, 0.0
        corners, weights = (np.concatenate(each) for each in zip(*self._corners[op], strict=True))
        address, line = (
            float(np.bincount(np.unique(corners // unit, return_inverse=True)[1], weights).max()) * self._scale
            for unit in (1, self._machine.cache_line_bytes)
        )
        return address, line
