"""Time a launch on a GPU, and the inside of its kernel, by reading the clock where each source line and wait begins."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Op
from tilekit.compiler.ir.thread_blocks import ThreadBlocks, thread_blocks_of
from tilekit.compiler.pipeline import Compilation
from tilekit.compiler.targets.interface import END_PROBE, Probes
from tilekit.errors import TilekitError
from tilekit.memory import Array, ProgramId
from tilekit.profiling.subject import RealLaunch
from tilekit.runtime import backends
from tilekit.runtime.compiling.artifacts import Artifact
from tilekit.runtime.compiling.specialization import Specialization
from tilekit.runtime.launches import Launch
from tilekit.runtime.tuning.estimates import compilation_for

WAITS = {
    ttg.BARRIER_WAIT: "a barrier in shared memory",
    ttg.ASYNC_WAIT: "copies",
    ttg.DOT_WAIT: "dots",
    ttg.BULK_WAIT: "stores by TMA",
    ttg.TAKE_TURN: "its turn",
    ttg.NAMED_WAIT: "a named barrier",
    tt.BARRIER: "the other warps",
}
RECORDS = 8192  # of one warp
_FEWEST_INSTRUCTIONS = 12  # of a line that gets a probe for its arithmetic alone


class Stretch(NamedTuple):
    """In cycles from the program's start, from an op to the next that is marked."""

    op: Op
    start: float
    cycles: float


@dataclass(frozen=True)
class Timeline:
    """`tracks` has, for each program and each of its warps or tasks, what that did in order."""

    compilation: Compilation
    tracks: dict[tuple[str, str], list[Stretch]]
    is_measured: bool
    is_cut_short: bool = False  # some warp ran out of room, or loops were shortened
    probed_us: float | None = None  # the launch's time with the probes in it


def require_gpu() -> None:
    if backends.current().timer is None or backends.current().memory is None:
        raise TilekitError(
            "--measure needs a GPU, and `tilekit doctor` says why there is none. The estimate needs none"
        )


def _relaunching(launch: Launch) -> Callable[[], object]:
    """Runs it once, and gives the quickest way to run it again, so that the card does not wait for Python."""
    launch.run_on_backend()
    replay = backends.named(launch.backend).replay(launch, ())
    again = replay and partial(replay, [each.array.address for each in launch.parameters if each.array])
    return again if again and again() else launch.run_on_backend


def measured_us(launch: Launch, warmup_ms: float = 10, repeat_ms: float = 50) -> float:
    """The median, each time with a cold L2, as the autotuner measures."""
    timer = backends.named(launch.backend).timer
    assert timer is not None
    return 1e3 * statistics.median(timer.time_calls(_relaunching(launch), warmup_ms, repeat_ms))


def _marks(compilation: Compilation) -> dict[int, Op]:
    """By index in the assembly. A stretch is a wait, or the instructions of one source line that lie together."""
    ops = {op.origin: op for op in compilation.ttgir.walk()}
    lines = compilation.lines(compilation.target.assembly.name)
    placed = [(index, ops[line.origin]) for index, line in enumerate(lines) if line.origin in ops]

    def stretch_of(pair: tuple[int, Op]) -> object:
        span = compilation.origins[pair[1].origin].span
        return pair[1] if pair[1].kind in WAITS else (pair[1].block, span.path, span.line)

    marks: dict[int, Op] = {}
    last = None
    for _, group in groupby(placed, stretch_of):
        (index, op), *rest = stretch = list(group)
        weighty = next((each for _, each in stretch if each.kind.access or each.kind.dot or each.kind in WAITS), None)
        if weighty or len(rest) >= _FEWEST_INSTRUCTIONS or last is None or last.kind in WAITS:
            last = marks[index] = weighty or op
    return marks


class _Probed(Specialization):
    """The version that suits the launch, with probes in its assembly."""

    def __init__(self, launch: Launch, compilation: Compilation, probes: Probes) -> None:
        super().__init__(launch.function, launch.described, compilation.source.options)
        self.source, self._compilation = compilation.source, compilation
        self._assembly = compilation.gpu.with_probes(compilation.lines(compilation.target.assembly.name), probes)

    def artifact(self, target: str, *, assembles: bool = False, shared_limit: int | None = None) -> Artifact:
        binary = self._compilation.target.assemble(self._assembly) if assembles else None
        return Artifact(self._compilation.plan, self._assembly, binary.code if binary else b"")


@contextmanager
def _buffer(launch: Launch, records: Array) -> Iterator[int]:
    """The address at which the kernel writes what `records` holds afterwards."""
    backend = backends.named(launch.backend)
    if (memory := backend.memory) is None:
        yield records.ctypes.data
        return
    with memory.allocation(backend.device().index, records.nbytes) as address:
        memory.upload(records.ctypes.data, address, records.nbytes)
        yield address
        memory.download(address, records.ctypes.data, records.nbytes)


def _chosen(launch: Launch, blocks: ThreadBlocks | None) -> dict[ProgramId, str]:
    """The first thread block, which starts on a cold card with all the others, one from the middle, and the last."""
    grid, backend = launch.grid, backends.named(launch.backend)
    if blocks:  # of those that loop, every multiprocessor has at least one
        is_real = backend.timer is not None
        grid = (blocks.count(grid, backend.device().multiprocessors), 1, 1) if is_real else blocks.emulated(grid)[0]
    total = math.prod(grid)
    linear = sorted({0, total // 2, total - 1})
    places = [(each % grid[0], each // grid[0] % grid[1], each // grid[0] // grid[1]) for each in linear]
    return {each: f"thread block {each[0]}" if blocks else f"program {each}" for each in places}


def traced(subject: RealLaunch, time: Callable[[Launch], float] | None = measured_us) -> Timeline:
    compilation, launch = compilation_for(subject.workload), replace(subject.launch)
    marks, titles = _marks(compilation), _chosen(launch, thread_blocks_of(compilation.ttgir))
    programs = list(titles)
    ops, warps = list(marks.values()), compilation.plan.threads // compilation.gpu.info.warp_size
    records = np.zeros((len(programs), warps, RECORDS, 2), np.uint32)
    with _buffer(launch, records) as address:
        labels = {index: label for label, index in enumerate(marks, END_PROBE + 1)}
        vars(launch)["compiled"] = _Probed(launch, compilation, Probes(labels, address, programs, warps, RECORDS))
        launch.run_on_backend()
        probed_us = time(launch) if time else None
    tracks = {}
    for program, of_program in zip(programs, records, strict=True):
        starts = [int(each[0, 1]) for each in of_program if each[0, 0]]
        for warp, of_warp in enumerate(of_program):
            has_ended = np.cumsum(np.roll(of_warp[:, 0], 1) == END_PROBE) > (of_warp[-1, 0] == END_PROBE)
            names, clocks = of_warp[(of_warp[:, 0] > 0) & ~has_ended].T  # an earlier run may have gone on for longer
            if len(names):
                # The clock has 32 bits, so only differences mean anything.
                late = max((int(clocks[0]) - each + 2**31) % 2**32 - 2**31 for each in starts)
                times = np.cumsum([late, *np.diff(clocks).tolist()]).tolist()
                pairs = zip(names.tolist(), pairwise(times), strict=False)
                stretches = [
                    Stretch(ops[name - END_PROBE - 1], start, end - start)
                    for name, (start, end) in pairs
                    if name != END_PROBE
                ]
                tracks[titles[program], f"warp {warp}"] = stretches
    return Timeline(compilation, tracks, True, bool(records[:, :, -1, 0].any()), probed_us)
