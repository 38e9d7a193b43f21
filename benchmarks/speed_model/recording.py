"""Time every config of every kernel that the benchmarks and three libraries launch, and store each launch beside it.

Compiling takes most of the time, so many processes do it. They take turns at the card: a process holds a lock except
while it compiles. Each writes a line for every launch as it goes, so a fault or the deadline loses little. Some
kernels list dozens of configs, so a first round takes a few of every kernel's, and a second shares out the rest.
"""

import fcntl
import gc
import hashlib
import json
import random
import runpy
import subprocess
import sys
import tempfile
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

import stored
import timings
import torch
from cases import CASES, forward_and_backward
from clocking import times_us
from suites import SUITES

from tilekit.errors import TilekitError
from tilekit.profiling.subject import RealLaunch
from tilekit.runtime import backends
from tilekit.runtime.launches import check_fit, intercept
from tilekit.runtime.tuning.estimates import in_a_line

LIBRARIES = ("fla", "suite", "liger", "gems")  # those that take longest to compile start first
CASES_IN_A_PROCESS = {"fla": 1, "suite": 6, "liger": 5, "gems": 12}
CONFIGS_IN_A_SHARE = 8
real_kernels = runpy.run_path(str(Path(__file__).parents[1] / "real_kernels" / "__main__.py"))


@cache
def names_in(library, is_small):
    if library == "suite":
        suites = ("small", "small-kinds") if is_small else ("main", "other", "kinds")
        return [f"suite/{suite}/{name}" for suite in suites for name in SUITES[suite]]
    return real_kernels["load_cases"]([f"{library}/"])


class Card:
    def __init__(self, folder):
        self._file = (folder / "lock").open("a")

    @contextmanager
    def held(self, is_held=True):
        """With False, within a block that holds it: let go for a while."""
        self._set(is_held)
        try:
            yield
        finally:
            self._set(not is_held)

    def _set(self, is_held):
        if not is_held:
            torch.cuda.synchronize()
        fcntl.flock(self._file, fcntl.LOCK_EX if is_held else fcntl.LOCK_UN)


def launches_of(name, is_small, card):
    """For each kernel, its first launch as a subject; for a workload of a suite, one for each of its configs."""
    target, found = backends.current_device().card, {}
    library, _, rest = name.partition("/")

    def keep(launch):
        with card.held(False):
            check_fit(launch.compiled, launch.backend)
        if library == "suite" or launch.name not in found:
            found.setdefault(launch.name, []).append(RealLaunch(launch, target))
        launch.run()

    torch.manual_seed(0)
    with card.held(), intercept(keep):
        if library == "suite":
            suite, _, key = rest.partition("/")
            workload = SUITES[suite][key]()
            for config in workload.configs:
                workload.launch(**config)
        else:
            case = CASES[name]
            problem = case.make(list(case.tolerances)[-1], *(case.small if is_small else case.large))
            forward_and_backward(problem.kernel, problem.inputs)
    return found


def identity(subject):
    workload = subject.workload
    numbers = [number for index, number in enumerate(workload.numbers) if index not in workload.tensors]
    return hashlib.sha256(repr((subject.name, subject.launch.described, subject.grid, numbers)).encode()).hexdigest()


def is_first_to_claim(path):
    """Cases share kernels, and one launch of each with the same arguments is enough."""
    with suppress(FileExistsError), path.open("x"):
        return True
    return False


def share_of(subjects, share):
    """What makes each config in a share. The order is mixed, so that the first share is a fair sample."""
    first = subjects[0]
    makers = [partial(first.with_config, index) for index in range(len(first.configs))]
    makers = makers or [lambda each=each: each for each in subjects]
    random.Random(0).shuffle(makers)
    return makers[share * CONFIGS_IN_A_SHARE :][:CONFIGS_IN_A_SHARE], len(makers)


def timed_configs(makers, card, blobs):
    for make in makers:
        try:
            subject = make()
            launch, entry = subject.launch, stored.dump(subject.workload, blobs)
            check_fit(launch.compiled, launch.backend)
            with card.held():
                cold_us, warm_us = times_us(launch)
        except TilekitError as error:
            yield {"problem": in_a_line(error)}
        else:
            settings = {name: subject.values[name] for name in (*subject.constexprs, "num_warps", "num_stages")}
            yield entry | {"label": repr(settings), "cold_us": cold_us, "warm_us": warm_us}


def record_part(folder, names, share, is_small):
    card = Card(folder)
    timings.shorten_autotuning(1)  # the case's own launches only have to run
    names_in(names[0].partition("/")[0], is_small)
    with tempfile.NamedTemporaryFile("w", dir=folder, suffix=".lines", delete=False, buffering=1) as output:
        for name in names:
            try:
                for kernel, subjects in launches_of(name, is_small, card).items():
                    key, (makers, listed) = identity(subjects[0]), share_of(subjects, share)
                    if makers and is_first_to_claim(folder / f"{key}.{share}"):
                        blobs = stored.Blobs()
                        entry = {"case": name, "kernel": kernel, "listed": listed}
                        entry["configs"] = list(timed_configs(makers, card, blobs))
                        print(json.dumps([key, entry, blobs]), file=output)
            except Exception as error:
                print(f"{name}: {traceback.format_exception_only(error)[-1].strip()[:300]}", flush=True)
            subjects = makers = None
            gc.collect()
            with card.held():
                torch.cuda.empty_cache()


def gathered(folder):
    launches, blobs = {}, {}
    for path in folder.glob("*.lines"):
        for key, entry, own in map(json.loads, path.read_text().split("\n")[:-1]):
            launches.setdefault(key, entry | {"configs": []})["configs"] += entry["configs"]
            blobs |= own
    return sorted(launches.values(), key=lambda each: (each["case"], each["kernel"])), blobs


def record(options, deadline):
    groups = []
    wanted = {word.partition("/")[0] for word in options.names}
    for library in [each for each in LIBRARIES if each in wanted] or LIBRARIES:
        names = names_in(library, options.small)
        names = [name for name in names if not options.names or any(word in name for word in options.names)]
        parts = -(-len(names) // CASES_IN_A_PROCESS[library])
        groups += [names[start::parts] for start in range(parts)]
    torch.cuda.empty_cache()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:

        def run(group, share=0):
            command = [sys.executable, sys.argv[0], "part", folder, *group, f"--share={share}"]
            try:
                subprocess.run([*command, *["--small"] * options.small], timeout=max(0.01, deadline - time.time()))
            except subprocess.TimeoutExpired:
                print(f"out of time: share {share} of {' '.join(group)}", flush=True)

        list(pool.map(run, groups))
        launches, _ = gathered(Path(folder))
        rest = {
            (share, each["case"]) for each in launches for share in range(1, -(-each["listed"] // CONFIGS_IN_A_SHARE))
        }
        list(pool.map(lambda job: run([job[1]], job[0]), sorted(rest)))
        launches, blobs = gathered(Path(folder))
    configs = [config for entry in launches for config in entry["configs"]]
    unfit = sum("problem" in each for each in configs)
    listed = sum(entry["listed"] for entry in launches)
    print(f"{len(launches)} launches; {len(configs)} of their {listed} configs, of which {unfit} cannot run")
    device = backends.current_device()
    return {"card": device.name, "target": device.card, "launches": launches, "blobs": blobs}
