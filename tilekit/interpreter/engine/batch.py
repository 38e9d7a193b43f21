"""Program instances that run in lock step, and what all the batches of a launch share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TextIO

import numpy as np

from tilekit.compiler.ir import Kernel, Op, Value
from tilekit.diagnostics import Diagnostic, Related
from tilekit.errors import ExecutionError
from tilekit.interpreter.engine.access import Access
from tilekit.interpreter.engine.bound_access import BoundAccess
from tilekit.interpreter.engine.locks import Locks
from tilekit.interpreter.engine.meanings import Meaning
from tilekit.interpreter.engine.plan import Plan
from tilekit.interpreter.values.forms import ValueForm, array_of, rows_of
from tilekit.memory import Array, HostLaunch, ProgramId

Note = tuple[Op, str]


class Fault(ExecutionError):
    """An `ExecutionError` that knows its op and program."""

    op: Op
    program: ProgramId


class CheckerHooks(Protocol):
    """What the meanings of ops tell the sanitizer, if the launch has one."""

    def access(self, batch: Batch, op: Op, meaning: Meaning, operands: Sequence[ValueForm]) -> Any:
        """Check a load, store or atomic, and do it by `meaning` where that is safe."""

    def check_branch(self, batch: Batch, op: Op, marks: Array) -> None:
        """A marked value decides a branch or the length of a loop."""

    def check_step(self, batch: Batch, loop: Op, start: Array, stop: Array, step: Array) -> None:
        """A loop's step is not positive in some program."""

    def barrier(self, batch: Batch) -> None:
        """A program's threads meet, and from now on see each other's stores."""


@dataclass(eq=False)
class Run:
    """What all the batches of one launch share. `changes` counts the events that could end a wait."""

    kernel: Kernel
    launch: HostLaunch
    plan: Plan
    checker: CheckerHooks | None = None
    on_read: Callable[[Access], None] | None = None
    on_write: Callable[[Access], None] | None = None
    output: TextIO | None = None  # for `tl.device_print`, if not standard output
    programs: ProgramId | None = None  # the user's grid, if the launch's is one of thread blocks
    exchanges: dict[tuple[int, Op, int], dict[int, Array]] = field(default_factory=dict)  # within clusters
    changes: int = 0
    locks: Locks = field(default_factory=Locks)
    _bound: dict[Op, BoundAccess] = field(default_factory=dict)

    def bound(self, access: Op) -> BoundAccess:
        if access not in self._bound:
            self._bound[access] = BoundAccess(access, self.plan.pointer_origins, self.launch)
        return self._bound[access]

    def coordinates(self, programs: Any) -> tuple[Any, Any, Any]:
        width, height, _ = self.launch.grid
        return programs % width, programs // width % height, programs // (width * height)

    def related(self, notes: Iterable[Note]) -> list[Related]:
        """Each note at its op's place, then the calls that led there."""
        origins, places = self.kernel.origins, []
        for op, message in notes:
            places += [Related(origins[op.origin].span, message), *origins.call_chain(op.origin)]
        return places


class _Inherited(dict[Value, ValueForm]):
    """The values of a batch that was split off: the parent's are narrowed when they are first used."""

    def __init__(self, parent: dict[Value, ValueForm], rows: Array) -> None:
        self.parent, self.rows = parent, rows

    def __missing__(self, value: Value) -> ValueForm:
        form = self[value] = rows_of(self.parent[value], self.rows)
        return form


class Batch:
    """`programs` numbers the instances, x fastest."""

    __slots__ = ("programs", "run", "shared", "values")

    def __init__(self, run: Run, programs: Array, values: dict[Value, ValueForm]) -> None:
        self.run, self.programs, self.values = run, programs, values
        self.shared: object = None  # kept by `shared.memory.state_of`

    @property
    def kernel(self) -> Kernel:
        return self.run.kernel

    @property
    def launch(self) -> HostLaunch:
        return self.run.launch

    def __len__(self) -> int:
        return len(self.programs)

    def __getitem__(self, value: Value) -> Array:
        return array_of(self.values[value])

    def subset(self, rows: Array) -> Batch:
        return Batch(self.run, self.programs[rows], _Inherited(self.values, rows))

    def coordinates(self, programs: Any) -> tuple[Any, Any, Any]:
        return self.run.coordinates(programs)

    def fail(self, op: Op, row: int, code: str, message: str, *notes: Note, help: str = "") -> Fault:
        origins, program = self.kernel.origins, self.coordinates(int(self.programs[row]))
        text = f"in program {program} of `{self.kernel.name}`, {message}"
        related = (*origins.call_chain(op.origin), *self.run.related(notes))
        fault = Fault(Diagnostic(origins[op.origin].span, code, text, related=related, help=help))
        fault.op, fault.program = op, program
        return fault


def in_full(array: Array, shape: tuple[int, ...], count: int | None = None) -> Array:
    """The array with every axis of the tile at its true length. It must not be changed."""
    full = (len(array) if count is None else count, *shape)
    return array if array.shape == full else np.broadcast_to(array, full)
