"""The grid, and ops that make or rearrange tiles."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Op
from tilekit.interpreter.engine.batch import Batch, in_full
from tilekit.interpreter.engine.meanings import interprets
from tilekit.interpreter.ops.sums import keeps_axes
from tilekit.memory import Array


@interprets(tt.PROGRAM_ID, ttg.BLOCK_ID)
def _program_id(batch: Batch, op: Op) -> Any:
    axis, grid = op.attrs.get("axis", 0), batch.launch.grid
    indices = (batch.programs // math.prod(grid[:axis]) % grid[axis]).astype(np.int32)
    return indices if len(indices) == 1 or np.count_nonzero(indices != indices[0]) else indices[:1]


@interprets(tt.NUM_PROGRAMS)
def _num_programs(batch: Batch, op: Op) -> Array:
    return np.array([(batch.run.programs or batch.launch.grid)[op.attrs["axis"]]], np.int32)


@interprets(ttg.NUM_BLOCKS)
def _num_blocks(batch: Batch, op: Op) -> Array:
    return np.array([batch.launch.grid[0]], np.int32)


@interprets(tt.RANGE)
def _range(batch: Batch, op: Op) -> Array:
    return np.arange(op.attrs["start"], op.attrs["start"] + op.result.type.numel, dtype=np.int32)[None]


@interprets(tt.SPLAT)
def _splat(batch: Batch, op: Op, operand: Array) -> Array:
    return operand.reshape(-1, *[1] * op.result.type.rank)


@interprets(tt.BROADCAST, tt.HINT, ttg.CONVERT)
def _unchanged(batch: Batch, op: Op, operand: Array) -> Array:
    return operand


@interprets(tt.RESHAPE)
def _reshape(batch: Batch, op: Op, operand: Array) -> Array:
    before, after = op.operand("source").type.shape, op.result.type.shape
    if not keeps_axes(op):
        return in_full(operand, before).reshape(len(operand), *after)
    lengths = iter([length for length, size in zip(operand.shape[1:], before, strict=True) if size > 1])
    return operand.reshape(len(operand), *[next(lengths) if size > 1 else 1 for size in after])


@interprets(tt.PERMUTE)
def _permute(batch: Batch, op: Op, operand: Array) -> Array:
    return operand.transpose(0, *(axis + 1 for axis in op.attrs["order"]))


@interprets(tt.JOIN)
def _join(batch: Batch, op: Op, left: Array, right: Array) -> Array:
    return np.stack(np.broadcast_arrays(left, right), axis=-1)


@interprets(tt.SPLIT)
def _split(batch: Batch, op: Op, operand: Array) -> list[Array]:
    return [operand[..., 0], operand[..., -1]]


@interprets(tt.GATHER)
def _gather(batch: Batch, op: Op, source: Array, indices: Array) -> Array:
    axis = op.attrs["axis"] + 1
    return np.take_along_axis(source, indices.astype(np.int64) % source.shape[axis], axis)
