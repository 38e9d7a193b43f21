"""Interpret one launch."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TextIO

from tilekit.compiler.ir import Kernel
from tilekit.compiler.ir.thread_blocks import thread_blocks_of
from tilekit.interpreter.dispatch import plan_for
from tilekit.interpreter.engine.access import Access
from tilekit.interpreter.engine.batch import Fault, Run
from tilekit.interpreter.engine.scheduler import Scheduler, deadlock
from tilekit.interpreter.sanitizer.checker import Checker
from tilekit.interpreter.sanitizer.findings import Sanitizer
from tilekit.interpreter.sanitizer.residency import run_resident
from tilekit.interpreter.sanitizer.surroundings import Surroundings
from tilekit.memory import HostLaunch, ProgramId


def interpret(
    kernel: Kernel,
    launch: HostLaunch,
    *,
    sanitizer: Sanitizer | None = None,
    surroundings: Surroundings | None = None,
    only: Iterable[ProgramId] | None = None,
    skip: Iterable[ProgramId] = (),
    on_write: Callable[[Access], None] | None = None,
    output: TextIO | None = None,
) -> None:
    """Run the programs of a grid. `kernel` is TTIR or TTGIR, and must not be changed afterwards."""
    run = Run(kernel, launch, plan_for(kernel, sanitizes=sanitizer is not None), on_write=on_write, output=output)
    if (blocks := thread_blocks_of(kernel)) and not blocks.by_warps:
        grid, only = blocks.emulated(launch.grid, None if only is None else list(only))
        run.programs, run.launch = launch.grid, replace(launch, grid=grid)
    checker = run.checker = Checker(run, sanitizer.reporter(kernel.name), surroundings) if sanitizer else None
    scheduler = Scheduler(run, only, skip)
    try:
        if checker and surroundings and surroundings.residency and run.plan.may_wait:
            run_resident(scheduler, surroundings.residency, checker)
        scheduler.run_until_stuck()
        if scheduler.running:
            raise deadlock(scheduler.running)
    except Fault as fault:
        if checker:
            checker.record_fault(fault)
        raise
    finally:
        # These refer to each other, and neither the tensors nor their shadows should wait for the collector.
        if checker:
            checker.contents.finish()
            del checker.races, checker.contents
        run.checker = None
