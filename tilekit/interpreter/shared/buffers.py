"""Buffers in shared memory, and the asynchronous copies and dots that use them."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Op, OpDef
from tilekit.interpreter.engine.batch import Batch
from tilekit.interpreter.engine.meanings import MEANINGS, interprets
from tilekit.interpreter.ops.accesses import read_marked
from tilekit.interpreter.ops.blocks import read_block, write_block
from tilekit.interpreter.shared.barriers import NO_BARRIER, credit
from tilekit.interpreter.shared.memory import Stamp, stage_name, state_of
from tilekit.interpreter.values.forms import with_marks
from tilekit.memory import Array

_STARTED_BY = {wait: start for start, wait in ttg.WAITS.items() if start is not ttg.STAGED_STORE}


@interprets(ttg.ALLOC)
def _allocate(batch: Batch, op: Op) -> Array:
    return state_of(batch).allocate(op)


@interprets(ttg.VIEW)
def _view(batch: Batch, op: Op, buffers: Array, index: Array) -> Array:
    stage, stages = index.item(), buffers.shape[1]
    if not 0 <= stage < stages:
        # An arrival whose condition is false does not touch its barrier, so that is for the arrival to judge.
        if all(user.kind is ttg.BARRIER_ARRIVE for user in op.result.users) and not op.result.type.shape:
            return np.array([NO_BARRIER])
        allocation = op.operand("buffer").made_by(ttg.ALLOC, ttg.ALLOC_BARRIERS)
        name = stage_name(allocation, stage, "stage") if allocation else f"stage {stage}"
        raise batch.fail(op, 0, "out-of-bounds", f"{name} does not exist: the multi-buffer has {stages} stages")
    return buffers[:, stage]


@interprets(ttg.LOCAL_LOAD)
def _local_load(batch: Batch, op: Op, buffer: Array, *_: Array) -> Array:
    state = state_of(batch)
    return state.read(batch, buffer, state.now(op))


@interprets(ttg.LOCAL_STORE)
def _local_store(batch: Batch, op: Op, buffer: Array, tile: Array) -> None:
    state = state_of(batch)
    state.write(batch, buffer, tile, state.now(op))
    batch.run.changes += 1


def _next_in_queue(batch: Batch, op: Op, kind: OpDef) -> Stamp:
    """Each task has a queue for each kind of asynchronous work, which finishes in order."""
    queue = ttg.task_of(op), kind
    return Stamp(queue, state_of(batch).counts.get(queue, 0) + 1, op)


def _enqueue(batch: Batch, op: Op, kind: OpDef) -> Stamp:
    stamp = _next_in_queue(batch, op, kind)
    state_of(batch).counts[stamp.actor] = stamp.time
    return stamp


@interprets(ttg.ASYNC_COPY)
def _async_copy(batch: Batch, op: Op, pointers: Array, buffer: Array, mask: Array | None = None, *_: Array) -> None:
    zeros = np.zeros((1,) * pointers.ndim, state_of(batch).contents(buffer).dtype)
    values = read_marked(batch, op, pointers, mask, zeros)
    state_of(batch).write(batch, buffer, values, _next_in_queue(batch, op, ttg.ASYNC_COPY))


@interprets(ttg.ASYNC_COMMIT)
def _commit(batch: Batch, op: Op) -> None:
    _enqueue(batch, op, ttg.ASYNC_COPY)


@interprets(*_STARTED_BY)
def _wait(batch: Batch, op: Op, *operands: Array) -> list[Array]:
    state, task = state_of(batch), ttg.task_of(op)
    queue = task, _STARTED_BY[op.kind]
    state.learn(task, {queue: state.counts.get(queue, 0) - op.attrs["pending"]})
    return list(operands)


@interprets(ttg.BULK_LOAD)
def _bulk_load(batch: Batch, op: Op, *operands: Array) -> None:
    *window, buffer, barrier = operands
    tile = op.operand("buffer").type
    values = read_block(batch, op, window)
    state_of(batch).write(batch, buffer, values, credit(batch, op, barrier.item(), tile.numel * tile.element_bytes))


@interprets(ttg.BULK_STORE)
def _bulk_store(batch: Batch, op: Op, *operands: Array) -> None:
    *window, buffer = operands
    state = state_of(batch)
    values = state.read(batch, buffer, _enqueue(batch, op, ttg.BULK_STORE))
    write_block(batch, op, window, with_marks(values, state.marks(buffer)))


@interprets(ttg.DOT, ttg.ASYNC_DOT)
def _dot(batch: Batch, op: Op, *operands: Array) -> Any:
    state = state_of(batch)
    stamp = _enqueue(batch, op, ttg.ASYNC_DOT) if op.kind.asynchronous else state.now(op)
    given = zip(op.operands, operands, strict=True)
    tiles = [state.read(batch, array, stamp) if value.type.is_shared else array for value, array in given]
    product = MEANINGS[tt.DOT](batch, op, *tiles)
    if op.kind.asynchronous:
        state.products[op] = product, stamp
    return product
