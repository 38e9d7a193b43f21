"""Estimate stored launches, and say how far that is from their true times. Needs no GPU."""

import math
import multiprocessing
import re
import statistics
from dataclasses import replace
from functools import partial
from html import escape
from pathlib import Path

import stored

from tilekit.compiler.targets import CARDS
from tilekit.errors import TilekitError
from tilekit.runtime.launches import intercept
from tilekit.runtime.tuning.estimates import estimate_of, workload_of

PERFORMANCE = Path(__file__).parents[2] / "docs" / "performance.md"
TOP, NEAR_BEST = 3, 1.05
COLOURS = {"memory": "#2f6fd0", "tensor-cores": "#d0602f", "other": "#3f9b57"}
_times = {}  # for the workers, which are forked


def recorded():
    """The manual's tables give each workload's best rate, and not which config reached it."""
    from suites import SUITES
    from weightless import weightless

    rates = dict(re.findall(r"^\| (\w+/\S+) +\| ([\d.]+) T", PERFORMANCE.read_text(), re.MULTILINE))
    blobs, launches = stored.Blobs(), []
    for name, make in (item for suite in ("main", "other", "kinds") for item in SUITES[suite].items()):
        made = []
        with weightless(), intercept(made.append):
            workload = make()
            for config in workload.configs:
                workload.launch(**config)
        configs = [stored.dump(workload_of(each, "sm_90"), blobs) for each in made]
        best_us = workload.work / float(rates[name]) / 1e6
        launches.append({"case": name, "kernel": made[0].name, "configs": configs, "best_us": best_us})
    return {"card": "the H100 of docs/performance.md", "target": "sm_90", "launches": launches, "blobs": blobs}


def estimated(launch):
    """For each config that ran: the estimate, its bottleneck, and the true time if there is one."""
    results = []
    for config in (each for each in launch["configs"] if "problem" not in each):
        workload = stored.load(config, stored.Blobs(_times["blobs"]), _times["card_target"])
        try:
            estimate = estimate_of(replace(workload, is_warm=True))
            results.append((estimate.time_us, str(estimate.bottleneck), config.get("warm_us")))
        except TilekitError:
            results.append((math.inf, "none", config.get("warm_us")))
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
    launches = [each for each in times["launches"] if "best_us" in each or stored.half_of(each["kernel"]) == half]
    points, every, is_near_best = [], [], []
    with multiprocessing.get_context("fork").Pool(options.jobs) as pool:
        for launch, configs in zip(launches, pool.imap(estimated, launches), strict=True):
            if not configs:
                continue
            if true_us := launch.get("best_us"):
                estimate_us, bottleneck, _ = min(configs)
            else:
                estimate_us, bottleneck, true_us = min(configs, key=lambda each: each[2])
                every += [each[0] / each[2] - 1 for each in configs]
                if len(configs) > TOP:
                    is_near_best.append(min(each[2] for each in sorted(configs)[:TOP]) <= NEAR_BEST * true_us)
            name = f"{launch['case']}: {launch['kernel']}"
            points.append((name, true_us, estimate_us, bottleneck))
            print(
                f"{name[:70]:70}{true_us:10.1f}{estimate_us:10.1f}{estimate_us / true_us - 1:+7.0%}  {bottleneck}",
                flush=True,
            )
    print(
        f"\nOn {times['card']}, the best config of a launch is {summary([each[2] / each[1] - 1 for each in points])}."
    )
    if every:
        print(f"Every config of the {half} half: {summary(every)}.")
    if is_near_best:
        print(
            f"The best of the top {TOP} is within 5% of the true best for {sum(is_near_best)} of {len(is_near_best)}."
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
        text(margin + side / 2, side + 52, f"µs on {escape(card)}"),
    ]
    for row, (name, colour) in enumerate(COLOURS.items()):
        parts.append(f'<circle cx="{side - 40}" cy="{side - 44 + 18 * row}" r="4" fill="{colour}"/>')
        parts.append(text(side - 30, side - 40 + 18 * row, name, anchor="start"))
    size = f'width="{side + margin + 24}" height="{side + 64}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
