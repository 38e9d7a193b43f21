"""Accesses to a window of a tensor, for IR in which block pointers and descriptors have not been expanded."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Op
from tilekit.interpreter.analysis.accesses import dtype_of, tile_of
from tilekit.interpreter.engine.batch import Batch
from tilekit.interpreter.engine.meanings import interprets
from tilekit.interpreter.ops.accesses import read_marked, write_global
from tilekit.interpreter.values.forms import Sum, ValueForm
from tilekit.memory import Array


def _pointers_and_mask(op: Op, window: Sequence[Array]) -> tuple[Sum, Array | None]:
    """The pointers and the mask that a `tt.Window` stands for."""
    shape = tile_of(op)
    base, *rest = (each.astype(np.int64).reshape(-1, *[1] * len(shape)) for each in window)
    terms, mask = [base], None
    for axis, length in enumerate(shape):
        size, stride, offset = rest[axis :: len(shape)]
        indices = offset + np.arange(length).reshape(-1, *[1] * (len(shape) - axis - 1))
        terms.append(indices * stride * dtype_of(op).itemsize)
        if axis in op.attrs.get("checked", range(len(shape))):
            inside = (indices >= 0) & (indices < size)
            mask = inside if mask is None else mask & inside
    return Sum(terms), mask


def read_block(batch: Batch, op: Op, window: Sequence[Array]) -> ValueForm:
    padding = np.nan if op.attrs.get("padding") == "nan" else 0
    return read_marked(
        batch, op, *_pointers_and_mask(op, window), np.full((1,) * (1 + len(tile_of(op))), padding, dtype_of(op))
    )


def write_block(batch: Batch, op: Op, window: Sequence[Array], values: ValueForm) -> None:
    pointers, mask = _pointers_and_mask(op, window)
    write_global(batch, op, pointers, values, mask)


@interprets(tt.BLOCK_LOAD)
def _load(batch: Batch, op: Op, *window: Array) -> ValueForm:
    return read_block(batch, op, window)


@interprets(tt.BLOCK_STORE)
def _store(batch: Batch, op: Op, *operands: Array) -> None:
    write_block(batch, op, operands[:-1], operands[-1])


@interprets(ttg.STAGED_STORE)
def _staged_store(batch: Batch, op: Op, *operands: Array) -> None:
    """Its pass has shown that nothing can tell it from a store made at once."""
    write_block(batch, op, operands[:-2], operands[-2])
