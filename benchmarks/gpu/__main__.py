"""Time the same kernels under Triton and under tilekit, on this machine's GPU, with empty compile caches.

    python benchmarks/gpu [--suite main|other|kinds|tlx] [--keep FOLDER] [--chart FILE.svg] [NAME...]
    python benchmarks/gpu --reports FOLDER       # print a kept run again, on any machine

Each result is checked against PyTorch before and after it is timed, by replaying a CUDA graph. Of a workload's
configurations, the fastest counts, for either compiler.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from report import chart, read_rows, table


def run_both(folder: Path, suite: str, names: list[str]) -> None:
    measure = str(Path(__file__).with_name("measure.py"))
    with tempfile.TemporaryDirectory() as caches:
        environment = os.environ | {"TRITON_CACHE_DIR": f"{caches}/triton", "TILEKIT_CACHE_DIR": f"{caches}/tilekit"}
        for compiler, runner in (("triton", []), ("tilekit", ["-m", "tilekit", "run", "--backend", "cuda"])):
            report = folder / f"{suite}-{compiler}.json"
            report.unlink(missing_ok=True)
            subprocess.run([sys.executable, *runner, measure, str(report), suite, *names], env=environment)
            if not report.exists():
                sys.exit(f"nothing was measured under {compiler}")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help="any part of a workload's name")
    parser.add_argument("--suite", choices=["main", "other", "kinds", "tlx"], default="main")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="write the two reports here")
    parser.add_argument("--reports", type=Path, metavar="FOLDER", help="read them from here, and measure nothing")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios as SVG")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.reports or options.keep or Path(scratch)
        if not options.reports:
            folder.mkdir(parents=True, exist_ok=True)
            run_both(folder, options.suite, options.names)
        comparison = read_rows(*(folder / f"{options.suite}-{compiler}.json" for compiler in ("triton", "tilekit")))
    print(table(comparison))
    if options.chart:
        options.chart.write_text(chart(comparison))
    return not comparison.failures


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
