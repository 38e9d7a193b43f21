"""One program's shared memory, and the proof that each access to it comes after those that it must follow.

Asynchronous work may land at any time up to its wait. Rather than try one timing, every access gets a *stamp*,
and every task a *clock* that says which stamps are certainly over. An access is a fault if it clashes with one that
its task's clock does not cover, whatever order the tasks happened to run in:

    producer: async_descriptor_load(desc, tile, full)     the write is stamped (full, 1): over once phase 0 ends
    consumer: barrier_wait(full, 0)                       its clock gains {full: 1}
    consumer: async_dot(a, tile)                          the write is covered; the read is stamped (its dots, 1)
    consumer: barrier_arrive(empty)                       passes on its clock, which does not cover that dot yet
    producer: barrier_wait(empty, 0); load into tile      a fault: the dot may still be reading

A buffer, as a value, is a tile of cell numbers, so that `tt.permute` gives a transposed view with no more ado.
"""

from __future__ import annotations

import copy
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from tilekit.compiler.dialects import ttg
from tilekit.compiler.dialects.arrays import numpy_dtype
from tilekit.compiler.ir import Block, Op
from tilekit.interpreter.engine.batch import Batch, Fault
from tilekit.interpreter.values.forms import ValueForm, array_of, marks_of
from tilekit.memory import Array

Task = Block | None  # None outside `ttg.tasks`
Clock = Mapping[Hashable, int]
_NOTHING: Clock = {}
_STAGE_BITS = 20  # a cell's number is its stage's, then its place in the tile
_WORK = {
    ttg.ASYNC_COPY: ("copy", "commit it, and wait for its group"),
    ttg.CLUSTER_SEND: ("exchange", "wait on its barrier"),
    ttg.BULK_LOAD: ("copy", "wait on its barrier, for the phase in which it lands,"),
    ttg.BULK_STORE: ("store", "wait for the store"),
    ttg.ASYNC_DOT: ("dot", "wait for the dot"),
}


class Stamp(NamedTuple):
    """The access by `op` is over for a task whose clock has reached `time` for `actor`."""

    actor: Hashable
    time: int
    op: Op


class Stage(NamedTuple):
    name: str
    data: Array
    may_be_stale: bool  # the pipeliner reads ahead of what it has filled, and discards the result
    write: Stamp | None = None
    reads: tuple[Stamp, ...] = ()
    marks: Array | None = None  # the sanitizer's, for each cell


class Barrier(NamedTuple):
    """`phase` counts those that have ended. `gathered` is what this phase's arrivals knew; `published`, the last's."""

    name: str
    arrivals: int
    missing: int
    phase: int = 0
    expected_bytes: int = 0
    copied_bytes: int = 0
    expectations: tuple[Op, ...] = ()
    copies: tuple[Op, ...] = ()
    gathered: Clock = _NOTHING
    published: Clock = _NOTHING


def joined(left: Clock, right: Clock) -> Clock:
    return {**left, **{actor: time for actor, time in right.items() if time > left.get(actor, 0)}}


def task_name(task: Task) -> str:
    if task is None or task.parent is None:
        return "the main task"
    number = task.parent.blocks.index(task)
    return f"task {number}" if number else "the default task"


class SharedState:
    """The tables hold only what never changes, so `copy` is cheap."""

    def __init__(self) -> None:
        self.stages: dict[int, Stage] = {}
        self.barriers: dict[Hashable, Barrier] = {}
        self.clocks: dict[Task, Clock] = {}
        self.counts: dict[Hashable, int] = {}  # of the work that each actor has started
        self.products: dict[Op, tuple[Array, Stamp]] = {}  # the latest result of each asynchronous dot
        self._first_numbers: dict[Op, int] = {}

    def copy(self) -> SharedState:
        duplicate = copy.copy(self)
        vars(duplicate).update({name: dict(table) for name, table in vars(self).items()})
        return duplicate

    def numbers_for(self, op: Op) -> range:
        """The same for each time that an allocation runs."""
        first = self._first_numbers.setdefault(op, len(self.stages) + len(self.barriers))
        return range(first, first + max(1, op.result.type.slots))

    def allocate(self, op: Op) -> Array:
        type, numbers = op.result.type, self.numbers_for(op)
        dtype = numpy_dtype(type.dtype)
        poison = np.full(type.numel * dtype.itemsize, 0xFF, np.uint8).view(dtype)
        for number in numbers:
            fresh = Stage(stage_name(op, number - numbers[0], "buffer"), poison, bool(op.attrs.get("pipelined")))
            self.stages[number] = self.stages.get(number, fresh)._replace(data=poison, marks=None)
        cells: Array = (np.array(numbers)[:, None] << _STAGE_BITS) + np.arange(type.numel)
        return cells.reshape(1, *([type.slots] if type.slots else []), *type.shape)

    def contents(self, cells: Array) -> Array:
        """What a buffer holds, or will once its copy lands. This is no access."""
        return self.stages[cells.item(0) >> _STAGE_BITS].data.take(cells & (1 << _STAGE_BITS) - 1)

    def marks(self, cells: Array) -> Array | None:
        marks = self.stages[cells.item(0) >> _STAGE_BITS].marks
        return None if marks is None else marks.take(cells & (1 << _STAGE_BITS) - 1)

    def mark(self, cells: Array, marks: Array | None) -> None:
        """Those of what has just been written."""
        if marks is not None:
            number = cells.item(0) >> _STAGE_BITS
            flat = np.zeros(self.stages[number].data.size, marks.dtype)
            flat[cells & (1 << _STAGE_BITS) - 1] = marks
            self.stages[number] = self.stages[number]._replace(marks=flat)

    def clock(self, task: Task) -> Clock:
        return self.clocks.get(task) or {task: 1}

    def learn(self, task: Task, news: Clock) -> None:
        self.clocks[task] = joined(self.clock(task), news)

    def publish(self, task: Task) -> Clock:
        """The clock to hand to another task. What `task` does from now on is not covered by it."""
        clock = self.clock(task)
        self.learn(task, {task: clock.get(task, 0) + 1})
        return clock

    def now(self, op: Op) -> Stamp:
        task = ttg.task_of(op)
        return Stamp(task, self.clock(task)[task], op)

    def read(self, batch: Batch, cells: Array, stamp: Stamp) -> Array:
        number = cells.item(0) >> _STAGE_BITS
        stage = self.stages[number]
        if stage.write is None and not stage.may_be_stale:
            instead = "if another task fills it, wait on that task's barrier first, and check the phase"
            message = f"{stage.name} is read before anything has been copied or stored into it"
            raise batch.fail(stamp.op, 0, "async-hazard", message, help=instead)
        if stage.write and not self.is_over(stage.write, stamp.op):
            raise _early_read(batch, stage.name, stage.write, stamp)
        others = (each for each in stage.reads if each.actor != stamp.actor)
        self.stages[number] = stage._replace(reads=(*others, stamp))
        return self.contents(cells)

    def write(self, batch: Batch, cells: Array, values: ValueForm, stamp: Stamp) -> None:
        number = cells.item(0) >> _STAGE_BITS
        stage = self.stages[number]
        for earlier in (*stage.reads, stage.write):
            if earlier and not self.is_over(earlier, stamp.op):
                raise _early_write(
                    batch, stage.name, earlier, stamp, "writing" if earlier is stage.write else "reading"
                )
        data = np.empty_like(stage.data)
        data[cells & (1 << _STAGE_BITS) - 1] = array_of(values)
        self.stages[number] = stage._replace(data=data, write=stamp, reads=(), marks=None)
        self.mark(cells, marks_of(values))

    def is_over(self, earlier: Stamp, later: Op) -> bool:
        return self.clock(ttg.task_of(later)).get(earlier.actor, 0) >= earlier.time


def state_of(batch: Batch) -> SharedState:
    assert len(batch) == 1, "programs with shared memory run one at a time"
    if not isinstance(batch.shared, SharedState):
        batch.shared = SharedState()
    return batch.shared


def stage_name(allocation: Op, index: int, noun: str) -> str:
    buffers = allocation.result
    if buffers.name:
        return f"`{buffers.name}[{index}]`" if buffers.type.slots else f"`{buffers.name}`"
    return f"{noun} {index} of its multi-buffer" if buffers.type.slots else f"a {noun}"


def _early_read(batch: Batch, name: str, write: Stamp, read: Stamp) -> Fault:
    if write.op.kind.asynchronous:
        message = f"{name} is read before the copy into it is awaited"
        note, instead = "the copy starts here", f"{_WORK[write.op.kind][1]} before reading"
    else:
        message = f"{name} is read with no barrier after {task_name(ttg.task_of(write.op))} stores to it"
        note, instead = "it is stored here", "arrive on a barrier after the store, and wait on it before reading"
    return batch.fail(read.op, 0, "async-hazard", message, (write.op, note), help=instead)


def _early_write(batch: Batch, name: str, earlier: Stamp, write: Stamp, doing: str) -> Fault:
    task = ttg.task_of(earlier.op)
    is_foreign = task is not ttg.task_of(write.op)
    if earlier.op.kind.asynchronous:
        noun, wait = _WORK[earlier.op.kind]
        who = f"a {noun} of {task_name(task)}" if is_foreign else f"a {noun}"
        instead = f"{wait} before {'arriving on the barrier that frees' if is_foreign else 'reusing'} the buffer"
    else:
        noun, who = "access", task_name(task)
        instead = "have that task arrive on a barrier when it is done, and wait on it before writing"
    message = f"{name} is overwritten while {who} may still be {doing} it"
    return batch.fail(write.op, 0, "async-hazard", message, (earlier.op, f"the {noun} is here"), help=instead)
