"""Check and time workloads under whichever compiler `import triton` gives."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import kernels
import torch
from suites import SUITES
from workloads import Config, Workload, random

_CALLS, _REPLAYS, _WARM_UPS = 5, 9, 2
_COOL_DOWN_SECONDS, _REST = 0.1, 5  # clocks sag under matrix work, so the card rests 5 times as long, up to 0.1 s


def replay_ms(work: Callable[[], Any]) -> float:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(_CALLS):
            work()
    times = []
    for _ in range(_REPLAYS):
        begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        begin.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(begin.elapsed_time(end) / _CALLS)
    time.sleep(min(_COOL_DOWN_SECONDS, _REST * _CALLS * sum(times) / 1000))
    return statistics.median(times[_WARM_UPS:])


def check(workload: Workload, expected: torch.Tensor, config: Config) -> None:
    """Leaves `out` full of NaN, so that only another launch can pass the next check."""
    out = workload.out
    difference = out.float() - expected
    error = torch.maximum(difference.norm() / expected.norm(), difference.abs().max() / expected.abs().max()).item()
    if not error < (workload.tolerance or (1e-5 if out.dtype == torch.float32 else 1e-2)):
        raise ArithmeticError(f"relative error {error} with {config}")
    out.fill_(float("nan"))


def measure(workload: Workload, is_timed: bool) -> dict[str, Any]:
    expected, times, compiles = workload.library().float(), [], []
    workload.out.fill_(float("nan"))
    for config in workload.configs:
        begin = time.perf_counter()
        workload.launch(**config)
        compiles.append(time.perf_counter() - begin)
        check(workload, expected, config)
        if is_timed:
            times.append(replay_ms(partial(workload.launch, **config)))
            check(workload, expected, config)
    library_ms = replay_ms(workload.library) if is_timed else None
    return {"ms": times, "library_ms": library_ms, "work": workload.work, "compile_s": statistics.median(compiles)}


def launch_us() -> float:
    x, times = random(128, dtype=torch.float32), []
    for _ in range(7):
        torch.cuda.synchronize()
        begin = time.perf_counter()
        for _ in range(500):
            kernels.add[(1,)](x, x, x, 128, BLOCK=128)
        times.append((time.perf_counter() - begin) / 500 * 1e6)
    return statistics.median(times)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--share", type=int, nargs=2, metavar=("I", "N"), help="compile and check every Nth, from I")
    options = parser.parse_args()
    suite, (first, step) = SUITES[options.suite], options.share or (0, 1)
    names = [name for name in suite if not options.names or any(word in name for word in options.names)]
    is_timed, results = not (options.share or options.suite.startswith("small")), {}
    launch = None if options.suite.startswith("small") else launch_us()  # it also starts the compiler up
    for name in names[first::step]:
        try:
            results[name] = measure(suite[name](), is_timed)
        except Exception as error:
            results[name] = {"error": f"{type(error).__name__}: {error}"}
            print(f"{name}: {results[name]['error']}", file=sys.stderr)
        if options.share:
            torch.cuda.empty_cache()  # other processes need the memory
    whole = {"card": torch.cuda.get_device_name(), "launch_us": launch, "workloads": results}
    options.report.write_text(json.dumps(whole, indent=1))
    return any("error" in result for result in results.values())


if __name__ == "__main__":
    sys.exit(main())
