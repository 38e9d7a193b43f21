"""Run the ops of liger-kernel, fla-core, flag-gems and conch-triton-kernels, unchanged from PyPI, forward and backward.

    pip install --no-deps liger-kernel fla-core flag-gems conch-triton-kernels einops && pip install sqlalchemy pyyaml
    tilekit run benchmarks/real_kernels [NAME...]                        # against PyTorch, with or without a GPU

    python benchmarks/real_kernels --time triton.json --jobs 14          # on a GPU, at a model's sizes
    tilekit run benchmarks/real_kernels --time tilekit.json --jobs 14
    python benchmarks/real_kernels --compare triton.json tilekit.json

A NAME is any part of a case's name, such as `liger` or `norm`.
"""

import argparse
import importlib.util
import json
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timings
import torch
from cases import CASES, forward_and_backward, relative_error

LIBRARIES = {"liger": "liger_kernel", "fla": "fla", "gems": "flag_gems", "conch": "conch"}


def load_cases(words):
    """Imports only the libraries that the words name, if each of them names one."""
    named = {word.partition("/")[0] for word in words}
    for library in sorted(named) if named and named <= set(LIBRARIES) else LIBRARIES:
        if importlib.util.find_spec(LIBRARIES[library]):
            importlib.import_module(f"{library}_cases")
        else:
            print(f"{LIBRARIES[library]} is not installed, so its cases are left out", file=sys.stderr)
    return [name for name in CASES if not words or any(word in f"{name}$" for word in words)]


def problem_of(name, dtype, sizes):
    torch.manual_seed(0)
    return CASES[name].make(dtype, *sizes)


def check(name):
    case, is_right = CASES[name], True
    for dtype, tolerance in case.tolerances.items():
        start = time.perf_counter()
        problem = problem_of(name, dtype, case.small)
        actual = forward_and_backward(problem.kernel, problem.inputs)
        expected = forward_and_backward(problem.reference, problem.inputs, torch.float64)
        errors = {part: relative_error(actual.get(part), expected[part]) for part in expected}
        wrong = ", ".join(f"{part} is off by {error:.1e}" for part, error in errors.items() if not error <= tolerance)
        verdict = f"FAIL {wrong}" if wrong else f"ok   error {max(errors.values()):.1e}"
        print(f"{name:34}{str(dtype)[6:]:10}{verdict}  {time.perf_counter() - start:5.1f} s", flush=True)
        is_right &= not wrong
    return {} if is_right else {"error": "wrong results"}


def large_problem(name):
    return problem_of(name, list(CASES[name].tolerances)[-1], CASES[name].large)


def compile_only(name):
    problem = large_problem(name)
    forward_and_backward(problem.kernel, problem.inputs)
    return {}


def attempt(action, name):
    try:
        return action(name)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        print(f"{name:34}FAIL at {frame.filename}:{frame.lineno}: {type(error).__name__}: {error}"[:2000], flush=True)
        return {"error": f"{type(error).__name__}: {error}"[:300]}
    finally:
        torch.cuda.empty_cache()


def in_processes(names, options, *flags):
    """Compiling takes nearly all the time. fla's cases have the most of it, so they start first, one to a process."""
    light = [name for name in names if not name.startswith("fla")]
    parts = min(options.jobs, -(-len(light) // 5))
    groups = [[name] for name in names if name not in light] + [light[start::parts] for start in range(parts)]

    def run(group):
        command = [sys.executable, sys.argv[0], "--configs", str(options.configs), *flags]
        return subprocess.run([*command, *(f"{name}$" for name in group)]).returncode == 0

    with ThreadPoolExecutor(options.jobs) as pool:
        return all(list(pool.map(run, groups)))


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--time", type=Path, metavar="REPORT", help="time each kernel, and write JSON")
    parser.add_argument("--compare", type=Path, nargs=2, metavar="REPORT", help="Triton's report, then tilekit's")
    parser.add_argument("--configs", type=int, default=2, help="how many autotune configs of a kernel to try")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes compile at once")
    parser.add_argument("--compile-only", action="store_true", help="only fill the disk cache for --time")
    return parser.parse_args()


def main():
    options = parse_options()
    if options.compare:
        return timings.compare(*options.compare)
    timings.shorten_autotuning(options.configs)
    names = load_cases(options.names)
    if options.time:
        start = time.perf_counter()
        if options.jobs > 1:
            in_processes(names, options, "--compile-only")
        report = {"card": torch.cuda.get_device_name(), "compile_s": time.perf_counter() - start, "cases": {}}
        for name in names:
            report["cases"][name] = attempt(lambda name: timings.measure(large_problem(name)), name)
            options.time.write_text(json.dumps(report))
        return not any("error" in result for result in report["cases"].values())
    if options.jobs > 1:
        return in_processes(names, options, *(["--compile-only"] if options.compile_only else []))
    failed = [name for name in names if attempt(compile_only if options.compile_only else check, name)]
    if not options.compile_only:
        print(f"{len(names) - len(failed)} of {len(names)} cases match PyTorch")
    return bool(names) and not failed


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
