"""Estimate stored launches, and say how far that is from their true times. Needs no GPU."""

import math
import multiprocessing
import statistics
from dataclasses import replace
from functools import partial
from html import escape
from typing import NamedTuple

import stored

from tilekit.compiler.targets import CARDS
from tilekit.errors import TilekitError
from tilekit.runtime.tuning.estimates import estimate_of

TOP, NEAR_BEST = 3, 1.05
COLOURS = {"memory": "#2f6fd0", "tensor-cores": "#d0602f", "other": "#3f9b57"}
_times = {}  # for the workers, which are forked


class Config(NamedTuple):
    estimate_us: float
    bottleneck: str
    true_us: float


def estimated(launch):
    """Each config that ran. It is compiled again, so the times must be those of this compiler's code."""
    results = []
    for config in (each for each in launch["configs"] if "problem" not in each):
        workload = stored.load(config, stored.Blobs(_times["blobs"]), _times["card_target"])
        try:
            estimate = estimate_of(replace(workload, is_warm=True))
            results.append(Config(estimate.time_us, str(estimate.bottleneck), config["warm_us"]))
        except TilekitError:
            results.append(Config(math.inf, "none", config["warm_us"]))
    return results


def summary(errors):
    ordered = sorted(map(abs, errors))
    tail = ordered[math.ceil(0.9 * len(ordered)) - 1]
    return f"within {statistics.median(ordered):.1%} in the median, and {tail:.1%} for nine in ten, over {len(ordered)}"


def compare(times, options):
    """A launch counts once, by its best config. The held-out half is reported only on request, and then alone."""
    card = next((name for name, each in CARDS.items() if each.model.name == times["card"]), times["target"])
    _times.update(times, card_target=card)
    half = "held out" if options.held_out else "open"
    launches = [each for each in times["launches"] if stored.half_of(each["kernel"]) == half]
    points, every, losses, sampled = [], [], [], 0
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for launch, configs in zip(launches, pool.imap(estimated, launches), strict=True):
            if not configs:
                continue
            estimate_us, bottleneck, true_us = min(configs, key=lambda each: each.true_us)
            every += [each.estimate_us / each.true_us - 1 for each in configs]
            name, loss = f"{launch['case']}: {launch['kernel']}", ""
            if len(configs) > TOP:
                top = sorted(configs, key=lambda each: each.estimate_us)[:TOP]
                losses.append(min(each.true_us for each in top) / true_us)
                sampled += len(launch["configs"]) < launch["listed"]
                loss = f"  the top {TOP} lose {losses[-1] - 1:.0%}" * (losses[-1] > NEAR_BEST)
            points.append((name, true_us, estimate_us, bottleneck))
            figures = f"{true_us:10.1f}{estimate_us:10.1f}{estimate_us / true_us - 1:+7.0%}"
            print(f"{name[:70]:70}{figures}  {bottleneck}{loss}", flush=True)
    if not points:
        raise SystemExit(f"there is no launch in the {half} half")
    print(f"\nThe {half} half, on an {times['card']}.")
    print(f"The best config of a launch is {summary([each[2] / each[1] - 1 for each in points])}.")
    print(f"Every config is {summary(every)}.")
    print(
        f"Of {len(losses)} launches with more than {TOP} configs, the best of the top {TOP} is within 5% of the true "
        f"best in {sum(each <= NEAR_BEST for each in losses)}. Only a sample of the configs was timed for {sampled}."
    )
    if options.plot:
        options.plot.write_text(scatter([each for each in points if math.isfinite(each[1] * each[2])], times["card"]))


def scatter(points, card, side=400, margin=56):
    """Both axes are logarithmic. The dashed lines are 15% from the truth."""
    logarithms = [math.log10(time) for each in points for time in each[1:3]] or [0]
    low, high = math.floor(min(logarithms)), math.floor(max(logarithms)) + 1

    def x(time):
        return round(margin + side * (math.log10(time) - low) / (high - low), 1)

    def y(time):
        return round(side + 16 + margin - x(time), 1)

    def line(first, second, style):
        return f'<path d="M{x(first[0])} {y(first[1])}L{x(second[0])} {y(second[1])}" {style}/>'

    text = partial('<text x="{}" y="{}" text-anchor="{anchor}">{}</text>'.format, anchor="middle")
    least, most = 10**low, 10**high
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    for time in (10**power for power in range(low, high + 1)):
        parts += [
            line((time, least), (time, most), 'stroke="#ddd"'),
            line((least, time), (most, time), 'stroke="#ddd"'),
        ]
        parts += [text(x(time), y(least) + 16, f"{time:,}"), text(margin - 6, y(time) + 4, f"{time:,}", anchor="end")]
    parts.append(line((least, least), (most, most), 'stroke="#555"'))
    dashed = 'stroke="#999" stroke-dasharray="3 3"'
    parts += [
        line((least, least * 1.15), (most / 1.15, most), dashed),
        line((least / 0.85, least), (most, most * 0.85), dashed),
    ]
    for name, true_us, estimate_us, bottleneck in points:
        style = f'r="3" fill="{COLOURS.get(bottleneck, COLOURS["other"])}" fill-opacity=".7"'
        parts.append(f'<circle cx="{x(true_us)}" cy="{y(estimate_us)}" {style}><title>{escape(name)}</title></circle>')
    parts += [
        text(margin + 8, 34, "Estimate, µs", anchor="start"),
        text(margin + side / 2, side + 52, f"True time, µs, on an {escape(card)}"),
    ]
    for row, (name, colour) in enumerate(COLOURS.items()):
        parts.append(f'<circle cx="{side - 40}" cy="{side - 44 + 18 * row}" r="4" fill="{colour}"/>')
        parts.append(text(side - 30, side - 40 + 18 * row, name, anchor="start"))
    size = f'width="{side + margin + 24}" height="{side + 64}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
