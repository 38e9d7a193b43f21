"""The launches of a script, gathered as it runs, and ranked by the time that they would take on a card."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tilekit.errors import TilekitError
from tilekit.profiling.subject import RealLaunch, Subject
from tilekit.runtime import backends
from tilekit.runtime.launches import Launch
from tilekit.runtime.tuning.estimates import estimate_of, in_a_line
from tilekit.speed.model import Estimate

_MOST_SIZES = 8  # of one specialisation; a launch at yet another size counts as the nearest
_MOST_CONFIGS = 4


@dataclass
class Repeated:
    """Launches that are alike, and the first of them. One that could not be estimated has a `problem`."""

    subject: Subject
    count: int = 1
    estimate: Estimate | None = None
    problem: str = ""

    @property
    def total_us(self) -> float:
        return self.count * self.estimate.time_us if self.estimate else 0.0


class Gatherer:
    """An interceptor. Unless it `executes`, no kernel runs, and nor does one whose tensors have no memory."""

    def __init__(self, target: str, executes: bool = True, is_warm: bool = False) -> None:
        self._target, self._executes, self._is_warm = target, executes, is_warm
        self._seen: dict[Hashable, dict[Hashable, Repeated]] = {}

    @property
    def launches(self) -> list[Repeated]:
        return [each for sizes in self._seen.values() for each in sizes.values()]

    def __call__(self, launch: Launch) -> None:
        sizes = self._seen.setdefault(launch.compiled, {})
        numbers = (
            each.array.shape if each.array else each.number
            for each in launch.parameters
            if not each.dtype.is_floating()
        )
        key = launch.grid, *numbers
        if key in sizes:
            sizes[key].count += 1
        elif len(sizes) < _MOST_SIZES:
            sizes[key] = Repeated(RealLaunch(launch, self._target, self._is_warm))
        else:
            programs = math.prod(launch.grid)
            min(reversed(sizes.values()), key=lambda each: abs(math.prod(each.subject.grid) - programs)).count += 1
        if self._executes and not any(each.array and each.array.place == "nowhere" for each in launch.parameters):
            launch.run()


def quickly_tuned(subject: Subject) -> tuple[Subject, Estimate]:
    """The best of a few configs, spread over the list. Raises `TilekitError` if none of them can run."""
    count, tried = len(subject.configs), []
    for index in sorted({part * count // _MOST_CONFIGS for part in range(_MOST_CONFIGS)}) if count > 1 else ():
        with suppress(TilekitError):
            tried.append((tuned := subject.with_config(index), estimate_of(tuned.workload)))
    return min(tried, key=lambda pair: pair[1].time_us) if tried else (subject, estimate_of(subject.workload))


def ranked(launches: Sequence[Repeated]) -> list[Repeated]:
    """The most time first. Only on a GPU was a kernel tuned before it was launched."""
    for each in launches:
        try:
            if backends.current().timer:
                each.estimate = estimate_of(each.subject.workload)
            else:
                each.subject, each.estimate = quickly_tuned(each.subject)
        except TilekitError as error:
            each.problem = in_a_line(error)
    return sorted(launches, key=lambda each: -each.total_us)
