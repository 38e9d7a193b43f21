"""Cut a grid into batches and run them. One that waits lets others start, and if all wait, that is a deadlock."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.dialects.arrays import numpy_dtype
from tilekit.compiler.ir import Op
from tilekit.errors import LaunchError
from tilekit.interpreter.engine.batch import Batch, Fault, Note, Run
from tilekit.interpreter.engine.progress import Progress
from tilekit.interpreter.engine.threads import Thread
from tilekit.memory import Array, ProgramId

_WAITERS_LISTED = 8
_ABOUT_PHASES = "a wait ends when the phase that it names does; a new barrier is in phase 0, so a wait for 1 passes"


def program_number(program: ProgramId, grid: ProgramId) -> int:
    if not all(0 <= index < size for index, size in zip(program, grid, strict=True)):
        raise LaunchError(f"there is no program {tuple(program)} in a grid of {grid}")
    return program[0] + grid[0] * (program[1] + grid[1] * program[2])


def start(run: Run, programs: Array) -> tuple[Thread, Batch]:
    given = zip(run.kernel.body.arguments, run.launch.arguments, strict=True)
    with np.errstate(all="ignore"):
        arguments = [np.array([number]).astype(numpy_dtype(each.type.dtype)) for each, number in given]
    thread, batch = Thread(), Batch(run, programs, {})
    thread.open(batch, run.kernel.body, arguments)
    return thread, batch


class Scheduler:
    """`running` holds the main thread of each batch that has started and not finished."""

    def __init__(self, run: Run, only: Iterable[ProgramId] | None = None, skip: Iterable[ProgramId] = ()) -> None:
        grid = run.launch.grid
        chosen = range(math.prod(grid)) if only is None else sorted({program_number(each, grid) for each in only})
        self.run = run
        self.running: list[Thread] = []
        self._total, self._started = len(chosen), 0
        self._unstarted = _batches(chosen, [program_number(each, grid) for each in skip], run.plan.batch_size)

    @property
    def unstarted(self) -> int:
        return self._total - self._started

    def run_until_stuck(self, most_running: int | None = None, goes_on: Callable[[], bool] = lambda: True) -> None:
        """With at most so many batches under way at once. `goes_on` is asked before each round."""
        progress = Progress(self.run.kernel.name, self._total)
        try:
            with np.errstate(all="ignore"):
                while goes_on() and (self._start_more(most_running) or any(self._ready())):
                    for thread in self._ready():
                        thread.run_slice()
                    self.running = [main for main in self.running if main.frames]
                    if self.running and is_deadlocked(self.running[-1], self.run.changes):
                        raise deadlock(self.running[-1:])
                    progress.update(self._started - sum(len(main.frames[0].batch) for main in self.running))
        finally:
            progress.clear()

    def _ready(self) -> Iterator[Thread]:
        return (thread for main in self.running for thread in list(main.peers) if thread.can_run(self.run.changes))

    def _start_more(self, most_running: int | None) -> bool:
        """As many as are waiting, so that a barrier across the whole grid takes few rounds."""
        waiting = sum(all(thread.wait or not thread.is_live for thread in main.peers) for main in self.running)
        if self.running and not self.run.plan.may_wait and any(self._ready()):
            return False
        count = max(1, waiting) if most_running is None else min(max(1, waiting), most_running - len(self.running))
        batches = list(islice(self._unstarted, count))
        self._started += sum(map(len, batches))
        self.running += [start(self.run, programs)[0] for programs in batches]
        return bool(batches)


def _batches(chosen: Sequence[int], skipped: Sequence[int], size: int) -> Iterator[Array]:
    for first in range(0, len(chosen), size):
        part = chosen[first : first + size]
        programs = np.arange(part.start, part.stop) if isinstance(part, range) else np.array(part)
        programs = programs[~np.isin(programs, skipped)] if skipped else programs
        if len(programs):
            yield programs


def is_deadlocked(main: Thread, changes: int) -> bool:
    """Whether a program's tasks all wait for each other, so that no other program could help."""
    live = [thread for thread in main.peers if thread.is_live]
    return bool(live) and all(each.wait and not each.can_run(changes) and _is_local(each.wait.op) for each in live)


def _is_local(wait: Op) -> bool:
    return not wait.blocks and wait.kind not in (ttg.CLUSTER_WAIT, ttg.CLUSTER_SEND)


def deadlock(running: Sequence[Thread]) -> Fault:
    """Say who waits for what."""
    waiters = [(thread, thread.wait) for main in running for thread in main.peers if thread.is_live and thread.wait]
    notes, places = [], {(waiters[0][0].name, waiters[0][1].op)}
    for thread, wait in waiters[1:]:
        if (thread.name, wait.op) in places or len(places) == _WAITERS_LISTED:
            continue
        places.add((thread.name, wait.op))
        other = thread.frames[-1].batch
        program = f"program {other.coordinates(int(other.programs[0]))}"
        who = program if len(thread.peers) == 1 else thread.name + (f" of {program}" if len(running) > 1 else "")
        notes.append((wait.op, f"{who} waits here for {wait.reason}"))
    first, wait = waiters[0]
    who = first.name if len(first.peers) > 1 else "this loop" if wait.op.blocks else "it"
    others = {1: "nothing else is left to run", 2: "the only other one left waits too"}.get(
        len(waiters), f"the other {len(waiters) - 1} that are left wait too"
    )
    about_lock, holding = _about_lock(first.frames[-1].batch, wait.op, running)
    message, notes = f"{who} waits for {wait.reason}; {others}{about_lock}", [*holding, *notes]
    causes = [each.cause for _, each in waiters if each.cause]
    instead = _ABOUT_PHASES if wait.op.kind is ttg.BARRIER_WAIT else ""
    return causes[0] if causes else first.frames[-1].batch.fail(wait.op, 0, "deadlock", message, *notes, help=instead)


def _about_lock(batch: Batch, loop: Op, running: Sequence[Thread]) -> tuple[str, list[Note]]:
    """A sentence on the word that `loop` spins on, and a note where that was last changed."""
    poll = batch.run.locks.polls.get(int(batch.programs[0]))
    if poll is None or loop not in poll.op.ancestors():
        return "", []
    names = (
        f"`{view.name}{list(index) or ''}`"
        for view in batch.launch.views.values()
        if (index := view.index_of(poll.address)) is not None
    )
    word, holder = next(names, f"the word at {poll.address:#x}"), batch.run.locks.holder_for(poll)
    if holder is None:
        return f". {word} is {poll.value}, and no atomic of this launch made it so: was it reset?", []
    who = f"program {batch.coordinates(holder.program)}"
    is_running = any(holder.program in main.frames[0].batch.programs for main in running if main.frames)
    if poll.op.kind is tt.ATOMIC_CAS or poll.op.attrs.get("kind") == "xchg":
        fate = "is waiting too" if is_running else "has ended without releasing it"
        return f". {who.capitalize()} holds the lock {word}, and {fate}", [(holder.op, f"{who} takes it here")]
    return f". {word} is {poll.value}, as {who} left it", [(holder.op, f"{who} changes it here")]
