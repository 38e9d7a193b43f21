"""Clusters: blocks that wait for each other, and exchange partial results."""

from __future__ import annotations

import numpy as np

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Op
from tilekit.compiler.ir.thread_blocks import cluster_size
from tilekit.interpreter.engine.batch import Batch
from tilekit.interpreter.engine.meanings import interprets
from tilekit.interpreter.engine.threads import Blocked
from tilekit.interpreter.shared.barriers import credit
from tilekit.interpreter.shared.memory import state_of
from tilekit.memory import Array


def _from_all(batch: Batch, op: Op, contribution: Array) -> list[Array]:
    """What each block of the cluster brings to this run of `op`, once all have come."""
    counts, size = state_of(batch).counts, cluster_size(batch.kernel)
    cluster, rank = divmod(batch.programs.item(), size)
    brought = batch.run.exchanges.setdefault((cluster, op, counts.get(op, 0)), {})
    if rank not in brought:
        brought[rank] = contribution
        batch.run.changes += 1
    if len(brought) < size:
        raise Blocked("the other blocks of its cluster")
    counts[op] = counts.get(op, 0) + 1
    return [brought[each] for each in range(size)]


@interprets(ttg.CLUSTER_WAIT)
def _wait(batch: Batch, op: Op) -> None:
    _from_all(batch, op, batch.programs)


@interprets(ttg.CLUSTER_SEND)
def _send(batch: Batch, op: Op, value: Array, buffer: Array, barrier: Array) -> None:
    type = op.operand("buffer").type
    rows = [np.broadcast_to(each, (1, *type.shape[1:])) for each in _from_all(batch, op, value)]
    state_of(batch).write(batch, buffer, np.stack(rows, 1), credit(batch, op, barrier.item(), tile_bytes(type)))


@interprets(ttg.CLUSTER_ARRIVE)
def _nothing(batch: Batch, op: Op) -> None:
    pass
