"""All that `tilekit profile` says of one launch."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tilekit.compiler.targets import gpu_named
from tilekit.errors import TilekitError
from tilekit.profiling.advice import QUICK, Advice, Search
from tilekit.profiling.measuring import Timeline, measured_us, traced
from tilekit.profiling.subject import RealLaunch, Subject
from tilekit.runtime.tuning.estimates import estimate_of, estimated_times, in_a_line
from tilekit.speed.model import Estimate, Limit
from tilekit.speed.workload import Workload

_BOUND = {
    Limit.MEMORY: "memory-bound",
    Limit.TENSOR_CORES: "tensor-core-bound",
    Limit.ARITHMETIC: "arithmetic-bound",
    Limit.SPECIAL_FUNCTIONS: "bound by special functions",
    Limit.SHARED_MEMORY: "bound by shared memory",
    Limit.LATENCY: "latency-bound",
    Limit.PARALLELISM: "too few programs",
    Limit.LAUNCH: "launch-bound",
}


@dataclass(frozen=True)
class RankedConfig:
    """`index` is its place in `@autotune`'s list, or None if it is proposed. With a `problem` it has no time."""

    index: int | None
    settings: Mapping[str, Any]
    time_us: float | None
    problem: str = ""


@dataclass(frozen=True)
class Verdict:
    """`subject` and `estimate` are of the config with the index `config`, if there are configs."""

    subject: Subject
    estimate: Estimate
    advice: Sequence[Advice] = ()
    configs: Sequence[RankedConfig] = ()  # fastest first
    config: int | None = None
    is_cut_short: bool = False  # there were ideas left to try
    measured_us: Mapping[int | None, float] = field(default_factory=dict)  # by config
    timeline: Timeline | None = None

    @property
    def assumptions(self) -> list[str]:
        """All but the subject's assumed arguments."""
        sampled, code = self.estimate.sampled, self.estimate.code
        said = [f"`{name}` {words}" for name, words in sampled.assumed.items()]
        for loop, count in sampled.control.cut_short.items():
            said.append(f"the loop at line {code.kernel.origins[loop.origin].span.line} ends after {count} iterations")
        if not code.is_assembled:
            advice = gpu_named(sampled.workload.target).toolchain.assembler_advice.rstrip(".")
            said.append(f"a thread has {code.registers} registers ({advice})")
        return said


def duration(microseconds: float) -> str:
    for unit, size in (("s", 1e6), ("ms", 1e3), ("µs", 1)):
        if microseconds >= 0.9995 * size or size == 1:
            number = microseconds / size
            return f"{number:,.{0 if number >= 9.95 else 1}f} {unit}"
    raise AssertionError


def headline(estimate: Estimate, subject: Subject) -> str:
    """As in "≈ 41 µs, memory-bound, 86% of peak"."""
    bound = _BOUND[estimate.bottleneck]
    if estimate.bottleneck is Limit.PARALLELISM:
        workload = estimate.sampled.workload
        if workload.blocks > estimate.code.resident * gpu_named(workload.target).model.multiprocessors:
            bound = "a mostly idle last wave"
    # A kernel that saturates a cache may be far from what the card can do, which a bare "of peak" would deny.
    level = estimate.memory_level if estimate.bottleneck is Limit.MEMORY else "DRAM"
    peak = f", {estimate.share_of_peak:.0%} of {'peak' if level == 'DRAM' else f'the peak of {level}'}"
    if level == "atomics":
        bound, peak = "bound by atomics at one address", ""
    sizes = [each for each in subject.assumed if not isinstance(subject.values.get(each.partition("=")[0]), float)]
    caveat = ", sizes assumed" * bool(sizes or estimate.sampled.assumed)
    return f"≈ {duration(estimate.time_us)}, {bound}{peak}{caveat}"


def verdict_on(subject: Subject, config: int | None = None, budget: float = QUICK) -> Verdict:
    """Of the config `config`, or else of the fastest, which is the one that the autotuner should find."""
    ranked = _ranked(subject) if len(subject.configs) > 1 else []
    if not subject.configs:
        config = None
    elif config is None:
        config = ranked[0].index if ranked else 0
    chosen = subject if config is None else subject.with_config(config)
    estimate = estimate_of(chosen.workload)
    advice = (search := Search(chosen, estimate, budget)).advice()
    if config is not None:
        own = subject.configs[config]
        ranked = ranked or [RankedConfig(config, own, estimate.time_us)]
        to_beat, tuned = _time(ranked[0]), (each for each in advice if each.settings)
        proposed = (RankedConfig(None, {**own, **each.settings}, estimate.time_us / each.speedup) for each in tuned)
        ranked += [each for each in proposed if _time(each) < to_beat]
    return Verdict(chosen, estimate, advice, sorted(ranked, key=_time), config, search.is_cut_short)


def _time(config: RankedConfig) -> float:
    return math.inf if config.time_us is None else config.time_us


def _ranked(subject: Subject) -> list[RankedConfig]:
    workloads: dict[int, Workload] = {}
    problems: dict[int, str] = {}
    for index in range(len(subject.configs)):
        try:
            workloads[index] = subject.with_config(index).workload
        except TilekitError as error:
            problems[index] = in_a_line(error)
    ranked = [RankedConfig(index, subject.configs[index], None, problem) for index, problem in problems.items()]
    for index, (time_us, problem) in zip(workloads, estimated_times(list(workloads.values())), strict=True):
        ranked.append(RankedConfig(index, subject.configs[index], time_us, problem))
    return sorted(ranked, key=_time)


def with_measurements(verdict: Verdict) -> Verdict:
    """Every listed config that can run is timed, and the inside of the chosen one, if its target has probes."""
    subject = verdict.subject
    assert isinstance(subject, RealLaunch)
    others = (each.index for each in verdict.configs if each.time_us and each.index not in (None, verdict.config))
    times = {index: measured_us(subject.with_config(index).launch) for index in others if index is not None}
    subject = subject if verdict.config is None else subject.with_config(verdict.config)  # for its hook
    has_probes = gpu_named(subject.workload.target).has_probes and 0 not in subject.grid
    measured: dict[int | None, float] = {verdict.config: measured_us(subject.launch), **times}  # type: ignore[dict-item]
    return replace(verdict, measured_us=measured, timeline=traced(subject) if has_probes else None)
