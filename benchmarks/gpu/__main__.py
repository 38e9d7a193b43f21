"""Time the same kernels under Triton and under tilekit, on this machine's GPU, with empty compile caches.

    python benchmarks/gpu [--suite main|other|kinds|tlx]... [--jobs N] [--keep FOLDER] [--chart FILE.svg] [NAME...]
    python benchmarks/gpu --reports FOLDER       # print a kept run again, on any machine

Each result is checked against PyTorch before and after it is timed, by replaying a CUDA graph. Of a workload's
configurations, the fastest counts, for either compiler.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from report import chart, read_rows, table

_RUNNERS = {"triton": [], "tilekit": ["-m", "tilekit", "run", "--backend", "cuda"]}


def measure(compiler: str, report: Path, arguments: list[str], caches: str) -> dict[str, Any]:
    environment = os.environ | {"TRITON_CACHE_DIR": f"{caches}/triton", "TILEKIT_CACHE_DIR": f"{caches}/tilekit"}
    script = Path(__file__).with_name("measure.py")
    report.unlink(missing_ok=True)
    subprocess.run([sys.executable, *_RUNNERS[compiler], script, report, *arguments], env=environment)
    if not report.exists():
        sys.exit(f"nothing was measured under {compiler}")
    return json.loads(report.read_text())


def compile_ahead(suites: list[str], names: list[str], jobs: int, caches: str) -> dict[tuple[str, str, str], float]:
    """Fills the caches. Gives each first launch's seconds, by compiler, suite and workload."""
    count = max(1, jobs // (len(suites) * len(_RUNNERS)))

    def run(compiler: str, suite: str, share: int) -> dict[tuple[str, str, str], float]:
        arguments = [suite, *names, "--share", str(share), str(count)]
        report = measure(compiler, Path(caches, f"{compiler}-{suite}-{share}.json"), arguments, caches)
        return {(compiler, suite, name): each.get("compile_s", 0) for name, each in report["workloads"].items()}

    with ThreadPoolExecutor(jobs) as pool:
        parts = [pool.submit(run, *each) for each in itertools.product(_RUNNERS, suites, range(count))]
        return {key: seconds for part in parts for key, seconds in part.result().items()}


def run_both(folder: Path, suites: list[str], names: list[str], jobs: int) -> None:
    with tempfile.TemporaryDirectory() as caches:
        compiles = compile_ahead(suites, names, jobs, caches) if jobs > 1 else {}
        for suite, compiler in itertools.product(suites, _RUNNERS):
            path = folder / f"{suite}-{compiler}.json"
            report = measure(compiler, path, [suite, *names], caches)
            for name, result in report["workloads"].items() if compiles else ():
                result["compile_s"] = compiles[compiler, suite, name]
            path.write_text(json.dumps(report, indent=1))


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="any part of a workload's name")
    parser.add_argument("--suite", choices=["main", "other", "kinds", "tlx"], action="append", help="may be repeated")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes compile at once, before any is timed")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the reports here")
    parser.add_argument("--reports", type=Path, metavar="FOLDER", help="read them from here, and measure nothing")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the first suite's ratios as SVG")
    options = parser.parse_args()
    suites = options.suite or ["main"]
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.reports or options.keep or Path(scratch)
        if not options.reports:
            folder.mkdir(parents=True, exist_ok=True)
            run_both(folder, suites, options.names, options.jobs)
        comparisons = [read_rows(*(folder / f"{suite}-{compiler}.json" for compiler in _RUNNERS)) for suite in suites]
    print("\n\n".join(map(table, comparisons)))
    if options.chart:
        options.chart.write_text(chart(comparisons[0]))
    return not any(each.failures for each in comparisons)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
