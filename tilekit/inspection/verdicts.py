"""A verdict on a launch's speed as rows that are linked to source, and as JSON."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from tilekit.compiler.ir import Op, OriginTable
from tilekit.compiler.targets import gpu_named
from tilekit.diagnostics import Span
from tilekit.inspection.listing import Listing, Place, Row, SourceLine, places_of, table
from tilekit.inspection.printing import place_as_json
from tilekit.inspection.roofline import figure, roofline
from tilekit.inspection.source import line_label
from tilekit.profiling.advice import Advice
from tilekit.profiling.runs import Repeated
from tilekit.profiling.traces import shares_of
from tilekit.profiling.verdict import RankedConfig, Verdict, duration, headline
from tilekit.speed.model import Estimate, Limit

_GAP = Row("", kind="note")
_BAR, _MOST_LINES, _MOST_CONFIGS, _MOST_LAUNCHES = 10, 6, 6, 12
_SMALL = 0.03  # a share that does not matter
_FEW_LIVE = 0.2
_LONGEST_SOURCE = 100


class _LineShare(NamedTuple):
    places: tuple[Place, ...]  # the costliest first
    share: float


def _by_line(shares: Mapping[Op, float], origins: OriginTable) -> dict[SourceLine, _LineShare]:
    places: dict[SourceLine, dict[Place, None]] = defaultdict(dict)
    totals: dict[SourceLine, float] = defaultdict(float)
    for op, share in sorted(shares.items(), key=lambda pair: -pair[1]):
        for place in places_of(origins, op.origin)[:1] if share > 0 else ():
            places[place.lines[0]][place] = None
            totals[place.lines[0]] += share
    return {
        line: _LineShare(tuple(places[line]), totals[line]) for line in sorted(totals, key=lambda line: -totals[line])
    }


def _measured_lines(verdict: Verdict) -> dict[SourceLine, _LineShare]:
    timeline = verdict.timeline
    return _by_line(shares_of(timeline), timeline.compilation.origins) if timeline else {}


def _place_of(advice: Advice, verdict: Verdict) -> Place:
    places = places_of(verdict.estimate.code.kernel.origins, advice.op.origin) if advice.op else ()
    return places[0] if places else Place(verdict.subject.definition)


def _spelled(settings: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items() if (name, value) != ("num_ctas", 1))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _bar(share: float) -> str:
    whole, part = divmod(round(8 * _BAR * min(1.0, share)), 8)
    return ("█" * whole + " ▏▎▍▌▋▊▉"[part]).ljust(_BAR)[:_BAR]


def verdict_listing(verdict: Verdict, source_line: Callable[[Span], str] | None = None) -> Listing:
    """The gutter's costs are percentages of the time."""
    lines = _by_line(verdict.estimate.shares, verdict.estimate.code.kernel.origins)
    sections = (
        _summary(verdict),
        _advice(verdict),
        _limits(verdict.estimate),
        _lines(verdict, lines, source_line or verdict.subject.source_line),
        _configs(verdict),
        _caveats(verdict),
    )
    rows = [row for section in map(list, sections) if section for row in (_GAP, *section)][1:]
    costs = Listing([Row("", each.places, weight=round(100 * each.share)) for each in lines.values()])
    return Listing(rows, "% of the time", adds_up=False, itemised=costs)


def _summary(verdict: Verdict) -> Iterator[Row]:
    estimate, code, workload = verdict.estimate, verdict.estimate.code, verdict.estimate.sampled.workload
    gpu = gpu_named(workload.target)
    yield Row(f"{verdict.subject.name}: {headline(estimate, verdict.subject)}", kind="heading")
    if (measured := verdict.measured_us.get(verdict.config)) is not None:
        probed = verdict.timeline and verdict.timeline.probed_us
        cost = f" Reading the clock inside it made it take {probed / measured:.2f} times as long." if probed else ""
        yield Row(
            f"Measured: {duration(measured)}, so the estimate is off by {estimate.time_us / measured - 1:+.0%}.{cost}",
            kind="note",
        )
    multiprocessors, warps = gpu.model.multiprocessors, code.threads // gpu.info.warp_size
    facts = _count(workload.programs, "program")
    facts += f" in {_count(workload.blocks, 'thread block')}" * (workload.blocks != workload.programs)
    facts += f" of {_count(warps, 'warp')}"
    if warps != (asked := verdict.subject.values["num_warps"]):
        facts += f" (tilekit's choice for num_warps={asked})"
    facts += f" on the {multiprocessors} {gpu.multiprocessor.title}s of an {gpu.model.name}"
    if workload.blocks < 0.9 * multiprocessors:
        facts += f": {1 - workload.blocks / multiprocessors:.0%} of the card is idle."
    else:
        facts += f", {code.resident} at a time on each"
        facts += f" (limited by {code.limited_by[0]})" * (code.limited_by[0] not in ("warps", "programs"))
        rounds = workload.blocks / multiprocessors / code.resident
        facts += f": {rounds:,.1f} waves." if 1 < rounds < 20 else "."
    if code.spill_bytes:
        facts += f" Each thread spills {code.spill_bytes:,} bytes."
    if verdict.config is not None and len(verdict.subject.configs) > 1:
        facts += f" This is config {verdict.config}."
    yield Row(facts, kind="note")


def _advice(verdict: Verdict) -> Iterator[Row]:
    for advice in verdict.advice:
        place = _place_of(advice, verdict)
        where = f", line {line_label(place.span, verdict.subject.definition.path)}" if advice.op else ""
        decimals = (advice.speedup < 10) + (advice.speedup < 1.5)
        gain = f"{'' if advice.is_compiled else 'Up to '}{advice.speedup:,.{decimals}f}x"
        yield Row(f"{gain}{where}: {advice.message}", (place,), "missed")
    if not verdict.advice:
        more = " The search was cut short: --thorough tries every idea." * verdict.is_cut_short
        yield Row(f"No change was found that gains enough to matter.{more}", kind="note")


def _limits(estimate: Estimate) -> Iterator[Row]:
    ordered = sorted(estimate.limits.items(), key=lambda pair: -pair[1])
    names = {limit: f"{limit} ({estimate.memory_level})" if limit is Limit.MEMORY else limit for limit in Limit}
    limits = [
        f"{names[limit]:<18}{_bar(time / estimate.time_us)}{duration(time):>8}"
        for limit, time in ordered
        if time >= _SMALL * estimate.time_us
    ]
    rate = estimate.dram_bytes / estimate.time_us / 1e6
    drawing = roofline(estimate) if estimate.flops else []
    yield Row(
        f"{'If only this limited it':<39}{f'Roofline, at {figure(rate)} TB/s from DRAM' * bool(drawing)}".rstrip(),
        kind="heading",
    )
    for left, right in zip_longest(limits, drawing, fillvalue=""):
        yield Row(f"{left:<39}{right}".rstrip(), kind="table")


def _lines(verdict: Verdict, lines: Mapping[SourceLine, _LineShare], source_line: Callable[[Span], str]) -> list[Row]:
    measured, nothing = _measured_lines(verdict), _LineShare((), 0.0)
    largest = {line: max(each.get(line, nothing).share for each in (lines, measured)) for line in {*lines, *measured}}
    shown = sorted((line for line in largest if largest[line] >= _SMALL), key=lambda line: -largest[line])[:_MOST_LINES]
    body = []
    for line in sorted(shown):
        places = (lines.get(line) or measured[line]).places
        shares = [f"{each.get(line, nothing).share:.0%}" for each in (lines, measured) if each]
        text = source_line(places[0].span).strip()[:_LONGEST_SOURCE]
        body.append(((*shares, line_label(places[0].span, verdict.subject.definition.path), text), places, 0))
    header = ["Time", *["Measured"] * bool(measured), "Line", ""]
    return table(header, body, numeric=range(len(header) - 1)) if body else []


def _configs(verdict: Verdict) -> Iterator[Row]:
    if len(verdict.configs) < 2:
        return
    listed = [each for each in verdict.configs if each.index is not None]
    shown = [each for each in verdict.configs if each.index in (None, verdict.config) or each in listed[:_MOST_CONFIGS]]

    def cells(config: RankedConfig) -> list[str]:
        measured = verdict.measured_us.get(config.index) if config.index is not None else None
        times = [duration(each) if each else "" for each in (config.time_us, measured)][: 1 + bool(verdict.measured_us)]
        words = _spelled(config.settings) + (f": {config.problem}" if config.problem else "")
        return ["new" if config.index is None else str(config.index), *times, words]

    header = ["Config", "Time", *["Measured"] * bool(verdict.measured_us), ""]
    yield from table(header, [(cells(each), (), 0) for each in shown], numeric=range(len(header) - 1))
    if rest := [each for each in listed if each not in shown]:
        times = [each.time_us for each in rest if each.time_us]
        slowest = f", up to {duration(max(times))}" if times else ""
        unfit = f", of which {len(rest) - len(times)} cannot run" if len(times) < len(rest) else ""
        yield Row(f"And {len(rest)} more{slowest}{unfit}.", kind="note")


def _caveats(verdict: Verdict) -> Iterator[Row]:
    if assumed := verdict.subject.assumed:
        yield Row(f"Assumed: {' '.join(assumed)}. Set these with --arg, or use --run.", kind="remark")
    if assumptions := verdict.assumptions:
        cure = " Say what a tensor holds with --holds NAME=NUMBER, or use --run." * bool(
            verdict.estimate.sampled.assumed
        )
        yield Row(f"Assumed: {'; '.join(assumptions)}.{cure}", kind="remark")
    if (assumed or assumptions) and (live := verdict.estimate.live_share) < _FEW_LIVE:
        yield Row(
            f"With these, {1 - live:.0%} of the accesses are masked off, so they may be far wrong.", kind="missed"
        )
    if not verdict.estimate.sampled.program.speeds.is_calibrated:
        target = verdict.estimate.sampled.workload.target
        yield Row(
            f"The model has not been calibrated on {target}: its figures are published or assumed.", kind="remark"
        )


def launches_listing(launches: Sequence[Repeated]) -> Listing:
    """Of a script, the most time first."""
    total = sum(each.total_us for each in launches)
    body = []
    for each in launches[:_MOST_LAUNCHES]:
        times = [f"{each.total_us / total:.0%}", duration(each.total_us)] if each.estimate else ["", ""]
        words = headline(each.estimate, each.subject) if each.estimate else each.problem
        body.append(((*times, f"{each.count:,}", each.subject.name, f"{math.prod(each.subject.grid):,}", words), (), 0))
    rows = table(("Share", "Time", "Launches", "Kernel", "Programs", "Each"), body, numeric=(0, 1, 2, 4))
    rest = launches[_MOST_LAUNCHES:]
    others = (
        f", of which {duration(sum(each.total_us for each in rest))} in {len(rest)} rows that are not shown"
        * bool(rest)
    )
    return Listing(
        [*rows, Row(f"In all {duration(total)}{others}. PyTorch's own kernels are not counted.", kind="note")]
    )


def _config_as_json(config: RankedConfig, verdict: Verdict) -> dict[str, Any]:
    more = {
        "problem": config.problem,
        "measured_us": config.index is not None and verdict.measured_us.get(config.index),
    }
    return {"config": dict(config.settings), "time_us": config.time_us, "index": config.index} | {
        name: value for name, value in more.items() if value
    }


def as_json(verdict: Verdict, launches: Sequence[Repeated] = ()) -> dict[str, Any]:
    estimate, workload, measured = verdict.estimate, verdict.estimate.sampled.workload, _measured_lines(verdict)
    lines = _by_line(estimate.shares, estimate.code.kernel.origins)
    document = {
        "kernel": verdict.subject.name,
        "target": estimate.code.kernel.machine.name,
        "card": gpu_named(workload.target).model.name,
        "calibrated": estimate.sampled.program.speeds.is_calibrated,
        "time_us": estimate.time_us,
        "bottleneck": estimate.bottleneck,
        "share_of_peak": estimate.share_of_peak,
        "limits": dict(estimate.limits),
        "grid": workload.grid,
        "flops": estimate.flops,
        "dram_bytes": estimate.dram_bytes,
        "resources": {
            "registers": estimate.code.registers,
            "spill_bytes": estimate.code.spill_bytes,
            "programs_at_once": estimate.code.resident,
        },
        "advice": [
            place_as_json(_place_of(each, verdict))
            | {
                "message": each.message,
                "speedup": each.speedup,
                "cause": each.cause,
                "compiled": each.is_compiled,
                "settings": dict(each.settings),
            }
            for each in verdict.advice
        ],
        "lines": [
            place_as_json(each.places[0])
            | {"share": each.share}
            | ({"measured_share": measured[line].share} if line in measured else {})
            for line, each in lines.items()
        ],
        "configs": [_config_as_json(each, verdict) for each in verdict.configs if each.index is not None],
        "proposed_configs": [_config_as_json(each, verdict) for each in verdict.configs if each.index is None],
        "assumed": [*verdict.subject.assumed, *verdict.assumptions],
    }
    if verdict.measured_us:
        document |= {
            "measured_us": verdict.measured_us[verdict.config],
            "probed_us": verdict.timeline and verdict.timeline.probed_us,
        }
    if launches:
        document["launches"] = [
            each.subject.definition.to_json()
            | {"kernel": each.subject.name, "grid": each.subject.grid, "count": each.count}
            | (
                {"time_us": each.estimate.time_us, "bottleneck": each.estimate.bottleneck}
                if each.estimate
                else {"time_us": None, "problem": each.problem}
            )
            for each in launches
        ]
    return document
