"""Time the benchmarks in Triton's own tutorials under both compilers, on a GPU and with empty caches.

    python benchmarks/real_kernels/tutorials.py triton/python/tutorials --jobs 16

The files are imported unchanged. Each line of a plot that is Triton's is timed at two of its sizes, by the file's own
timer, and both compilers tune over the same few configs. Results are checked only as far as importing it does that.
"""

import argparse
import contextlib
import functools
import importlib.util
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import CellType, FunctionType, ModuleType
from typing import Any

COMPILERS = {"triton": [], "tilekit": ["-m", "tilekit", "run", "--backend", "cuda"]}
NOT_TRITON = {"torch", "cublas", "naive_softmax", "apex", "flash"}
CONFIGS = 7  # a prime, so that evenly spaced configs differ in each setting
BYTES_FOR_A_PROCESS = 4000  # of source: a longer file has more to compile, so more processes fill the caches
DEPTHS = (512, 4096)  # for the tutorial that has no plot, and times matmuls of a given K

Call = Callable[[], Any]
Line = tuple[str, dict[int, Call]]  # its name, and a call for each size
Times = dict[str, float | None]  # in milliseconds, or None for what failed


def note_timings(testing: ModuleType, milliseconds: int) -> list[float]:
    """Gives a list, which grows by the median of each timing. None takes longer than `milliseconds`."""
    medians = []

    def noting(timer: Callable[..., float], work: Call, **options: Any) -> float | list[float]:
        brief = {name: min(options.get(name, milliseconds), milliseconds) for name in ("warmup", "rep")}
        if timer is by_graph:
            del brief["warmup"]
        medians.append(timer(work, **options | brief | {"quantiles": None, "return_mode": "median"}))
        return [medians[-1]] * len(options["quantiles"]) if options.get("quantiles") else medians[-1]

    by_events, by_graph = testing.do_bench, testing.do_bench_cudagraph
    testing.do_bench, testing.do_bench_cudagraph = (functools.partial(noting, each) for each in (by_events, by_graph))
    return medians


def plotted_lines(module: ModuleType, testing: ModuleType) -> Iterable[Line]:
    for mark in [each for each in vars(module).values() if isinstance(each, testing.Mark)]:
        for plot in mark.benchmarks if isinstance(mark.benchmarks, list) else [mark.benchmarks]:
            sizes = [plot.x_vals[len(plot.x_vals) * third // 3] for third in (1, 2)]
            for line in (each for each in plot.line_vals if each not in NOT_TRITON):
                call = functools.partial(mark.fn, **plot.args, **{plot.line_arg: line})
                calls = {size: functools.partial(call, **dict.fromkeys(plot.x_names, size)) for size in sizes}
                yield f"{plot.plot_name} {line}", calls


def profiled_lines(module: ModuleType, testing: ModuleType) -> Iterable[Line]:
    """For a tutorial that hands its calls to `bench_fn`."""
    import torch

    lines = {}

    def note(depth: int, label: str, _reps: int, _warmups: int, function: FunctionType, *args: Any) -> None:
        # A lambda there reads its loop's variable, so it is copied with today's value.
        cells = tuple(CellType(cell.cell_contents) for cell in function.__closure__ or ())
        work = functools.partial(FunctionType(function.__code__, function.__globals__, closure=cells), *args)
        if label.lower() not in NOT_TRITON:
            lines.setdefault(label, {})[depth] = functools.partial(testing.do_bench, work)

    for depth in DEPTHS if hasattr(module, "bench_fn") else ():
        module.bench_fn = functools.partial(note, depth)
        module.bench(depth, torch.float16)
    return lines.items()


def lines_of(path: Path, testing: ModuleType) -> list[Line]:
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return [*plotted_lines(module, testing), *profiled_lines(module, testing)]


def attempt(name: str, action: Call) -> Any:
    try:
        return action()
    except Exception as error:
        print(f"{name}: {type(error).__name__}: {error}"[:1000])


def measure(paths: list[Path], share: list[int] | None) -> Times:
    """In a process under one compiler. With a `share`, only every Nth line runs, to fill the cache."""
    import timings
    from triton import testing

    timings.shorten_autotuning(CONFIGS)
    testing.Mark.run = lambda *args, **kwargs: None
    medians, times = note_timings(testing, 1 if share else 20), {}
    first, step = share or (0, 1)
    for path in paths:
        lines = attempt(path.name, functools.partial(lines_of, path, testing)) or []
        for line, calls in lines[first::step]:
            for size, call in calls.items():
                name = f"{path.stem[:2]} {line} {size}"
                medians.clear()
                times[name] = medians[-1] if attempt(name, call) and medians else None
                if not share:
                    print(name, times[name], flush=True)
    return times


def run_both(paths: list[Path], jobs: int) -> list[Times]:
    """Gives Triton's times, then tilekit's."""
    with tempfile.TemporaryDirectory() as caches:
        environment = os.environ | {f"{each.upper()}_CACHE_DIR": f"{caches}/{each}" for each in COMPILERS}

        def run(compiler: str, *arguments: object) -> str:
            command = [sys.executable, *COMPILERS[compiler], __file__, "--measure", *map(str, arguments)]
            return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True).stdout

        counts = {path: path.stat().st_size // BYTES_FOR_A_PROCESS for path in paths}
        shares = [(path, "--share", each, count) for path, count in counts.items() for each in range(count)]
        with ThreadPoolExecutor(jobs) as pool:
            for compiler, share in itertools.product(COMPILERS, shares if jobs > 1 else ()):
                pool.submit(run, compiler, *share)
        return [json.loads(run(each, *paths) or sys.exit(f"nothing was measured under {each}")) for each in COMPILERS]


def compare(theirs: Times, ours: Times) -> bool:
    ratios = {name: theirs[name] / ours[name] for name in theirs if theirs[name] and ours.get(name)}
    print(f"{'':96}{'Triton ms':>10}{'tilekit ms':>11}{'ratio':>7}")
    for name in theirs:
        figures = f"{theirs[name]:10.4f}{ours[name]:11.4f}{ratios[name]:7.2f}" if name in ratios else "failed"
        print(f"{name:96}{figures}")
    means = []
    for number, names in itertools.groupby(ratios, lambda name: name[:2]):
        chosen = [ratios[name] for name in names]
        means.append(statistics.geometric_mean(chosen))
        print(f"{number}: {means[-1]:.2f}x Triton in geometric mean over {len(chosen)}; worst {min(chosen):.2f}x")
    print(f"the tutorials: {statistics.geometric_mean(means):.2f}x" if means else "nothing was timed")
    return bool(means) and all(map(ours.get, theirs))


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", type=Path, nargs="+", metavar="PATH", help="a tutorial, or their folder")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes compile at once, before any is timed")
    parser.add_argument("--measure", action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("--share", type=int, nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    paths = [file for path in options.paths for file in (sorted(path.glob("[01]*.py")) if path.is_dir() else [path])]
    if not options.measure:
        return compare(*run_both(paths, options.jobs))
    with contextlib.redirect_stdout(sys.stderr):
        times = measure(paths, options.share)
    print(json.dumps(times))
    return True


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
