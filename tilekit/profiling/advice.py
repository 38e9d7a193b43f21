"""Try ideas, and keep those that gain enough to matter.

Compiling is what takes the time, so the search has a budget, counted in lines of assembly so that the advice is the
same on any machine. A changed kernel is estimated with its registers guessed, and assembled only if that looks good.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from tilekit.compiler.ir import Op
from tilekit.compiler.targets import gpu_named
from tilekit.errors import TilekitError
from tilekit.profiling.edits import edits, has_careful_dots
from tilekit.profiling.ideas import Cause, Edit
from tilekit.profiling.subject import Subject
from tilekit.profiling.suppositions import split_to_fill, suppositions
from tilekit.profiling.tuning import Tuner
from tilekit.runtime.arguments.binding import resolve_grid
from tilekit.runtime.locks import compiling
from tilekit.runtime.tuning.estimates import compilation_for
from tilekit.speed.model import Estimate, Limit, estimate, timed

QUICK, THOROUGH = 5_000, 400_000
LEAST_GAIN = 1.07
_AT_THE_LIMIT, _FAR_OFF = 0.88, 0.6
_FIXED_LINES, _ASSEMBLING = 300, 1.5  # what a compilation costs beside its lines; what assembling costs beside that
_MOST_ADVICE = 5
_EFFECTS = {
    Limit.MEMORY: "less traffic in {level}",
    Limit.TENSOR_CORES: "the tensor cores take less time",
    Limit.ARITHMETIC: "fewer instructions",
    Limit.SPECIAL_FUNCTIONS: "fewer special functions",
    Limit.SHARED_MEMORY: "fewer passes through shared memory and L1",
    Limit.LATENCY: "more of the waiting is overlapped",
    Limit.PARALLELISM: "more of the card has work",
    Limit.LAUNCH: "fewer programs to start",
}


@dataclass(frozen=True)
class Advice:
    """Unless it `is_compiled`, `speedup` is an upper bound. `op` is of the estimate's kernel, or None for all of it."""

    cause: Cause
    message: str
    speedup: float
    is_compiled: bool
    op: Op | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # if constexprs and options are all that it changes


class Search:
    def __init__(self, subject: Subject, base: Estimate, budget: float) -> None:
        self._subject, self._base = subject, base
        self._budget = budget * min(1.0, 2 * (1 - _floor_us(base) / base.time_us))  # less, if there is little to gain
        self.is_cut_short = False

    def advice(self) -> list[Advice]:
        """Best first, and one for each cause."""
        base, found = self._base, list[Advice]()
        if not base.sampled.workload.programs:
            return []
        is_owed = _floor_us(base) < _FAR_OFF * base.time_us  # one try, however long the kernel
        self.is_cut_short = _floor_us(base) <= _AT_THE_LIMIT * base.time_us
        untried = self._edits()
        while self.is_cut_short and self._budget > (0 if is_owed else (1 + _ASSEMBLING) * base.code.size):
            edit, is_owed = next(untried, None), False
            self.is_cut_short = edit is not None
            found += self._followed(edit) if edit else []
        saved = max((1 - 1 / each.speedup for each in found), default=0.0)
        for each in suppositions(base):
            speedup = base.time_us / (timed(each.counts).time_us + each.extra_us)
            # What was compiled is surer, so a bound is given only if it is well beyond that.
            if speedup >= LEAST_GAIN and 1 - 1 / speedup > 1.3 * saved:
                found.append(Advice(each.cause, f"{each.words}.", speedup, False, each.op))
        best: dict[Cause, Advice] = {}
        for advice in sorted(found, key=lambda each: -each.speedup):
            best.setdefault(advice.cause, advice)
        savings = {cause: 1 - 1 / each.speedup for cause, each in best.items()}
        return [each for cause, each in best.items() if savings[cause] > max(savings.values()) / 3][:_MOST_ADVICE]

    def _edits(self) -> Iterator[Edit]:
        base = self._base
        tuner = Tuner(self._subject, base)
        if split := split_to_fill(base):
            yield from tuner.splits(*split)
        with suppress(TilekitError):
            yield from edits(self._subject, base)
        yield from tuner.steps()

    def _tried(self, edit: Edit, to_beat: float) -> Estimate | None:
        with suppress(TilekitError), compiling():
            self._budget -= _FIXED_LINES
            workload = edit.make()
            resolve_grid(workload.grid, {})  # raises if no card would take it
            compilation = compilation_for(workload)
            guessed = estimate(compilation, workload, assembles=False)
            self._budget -= guessed.code.size
            if guessed.time_us < to_beat and edit.accepts(guessed):
                self._budget -= _ASSEMBLING * guessed.code.size
                assembled = estimate(compilation, workload)
                return assembled if assembled.time_us < to_beat else None
        return None

    def _followed(self, edit: Edit) -> list[Advice]:
        """As far as each step gains."""
        base, step, best = self._base, edit, self._tried(edit, self._base.time_us / 1.03)
        if best is None:
            return []
        while self._budget > 0 and (following := next(step.further(), None)):
            if (better := self._tried(following, best.time_us / 1.03)) is None:
                break
            step, best = following, better
        cause, effect = _why(step.cause, base, best)
        speedup = base.time_us / best.time_us
        return [Advice(cause, f"{step.words}: {effect}.", speedup, True, step.op, step.settings)] * (
            speedup >= LEAST_GAIN
        )


def _floor_us(base: Estimate) -> float:
    """What no change could go below: the bytes that must come from DRAM, and the dots at the tensor cores' rate."""
    program, workload = base.sampled.program, base.sampled.workload
    speeds, runs = program.speeds, program.runs
    moved = program.moved.items()
    necessary = sum(runs[op.block] * min(each.necessary, each.used * (1 + op.kind.atomic)) for op, each in moved)
    # A float32 dot may have become three, to be more exact. It is then as fast as it can be, but there is advice.
    dots = [(op, work) for op, work in base.code.work.items() if op.kind.dot and not has_careful_dots(workload)]
    rates = speeds.multiply_adds
    cycles = sum(runs[op.block] * work.flops / 2 / rates[op.operands[0].type.element_bytes] for op, work in dots)
    tensor_ns = cycles / gpu_named(workload.target).model.multiprocessors / speeds.tensor_clock_ghz
    return workload.blocks * max(necessary / speeds.dram_gbps, tensor_ns) / 1e3


def _why(cause: Cause, before: Estimate, after: Estimate) -> tuple[Cause, str]:
    """Other numbers may cure several things. The cause is then the one that the estimate shows to have gone."""
    spilled, workloads = before.code.spill_bytes, (before.sampled.workload, after.sampled.workload)
    is_tuned = cause in (Cause.TILE_SIZE, Cause.WARPS, Cause.PIPELINING)
    if is_tuned and spilled >= 64 and after.code.spill_bytes < spilled / 2:
        return (
            Cause.SPILLS,
            f"each thread spills {after.code.spill_bytes or 'no'} bytes, where it now spills {spilled:,}",
        )
    if before.bottleneck is Limit.PARALLELISM and workloads[1].programs > workloads[0].programs:
        gpu = gpu_named(workloads[0].target)
        card = f"{gpu.model.multiprocessors} {gpu.multiprocessor.title}s"
        return (
            Cause.FEW_PROGRAMS,
            f"{workloads[1].programs:,} programs for {card}, where there are now {workloads[0].programs:,}",
        )
    if cause is Cause.ALIGNMENT:
        return cause, "accesses become wider"
    is_fuller = after.fill > 1.1 * before.fill and workloads[0].programs != workloads[1].programs
    limits = [each for each in Limit if each is not Limit.PARALLELISM or is_fuller]
    eased = max(limits, key=lambda limit: before.limits[limit] - after.limits[limit])
    if cause is Cause.PIPELINING or before.limits[eased] - after.limits[eased] < 0.2 * (before.time_us - after.time_us):
        eased = Limit.LATENCY  # there is as much work as before
    level = (
        "L2" if before.memory_level == "DRAM" and after.dram_bytes > 0.9 * before.dram_bytes else before.memory_level
    )
    return cause, _EFFECTS[eased].format(level=level)
