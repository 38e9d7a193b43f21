"""Printing, assertions, and the ops that only mark a place."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilekit.compiler.dialects import dbg, tt, ttg
from tilekit.compiler.dialects.arrays import convert, unsigned_view
from tilekit.compiler.dialects.printing import line_start
from tilekit.compiler.ir import Op
from tilekit.interpreter.engine.batch import Batch, in_full
from tilekit.interpreter.engine.meanings import interprets
from tilekit.interpreter.memory.elements import element_name
from tilekit.interpreter.values.forms import Numbers
from tilekit.language import dtypes
from tilekit.memory import Array


def _printable(array: Array, dtype: dtypes.dtype, in_hex: bool) -> tuple[str, Any]:
    if dtype.is_ptr():
        return "0x%x", unsigned_view(array)
    if in_hex:
        return f"0x%0{dtype.primitive_bitwidth // 4}x", unsigned_view(array)
    return ("%f", convert(array, dtype, dtypes.float64)) if dtype.is_floating() else ("%d", array)


@interprets(tt.PRINT)
def _print(batch: Batch, op: Op, *operands: Array) -> None:
    for row, number in enumerate(batch.programs.tolist()):
        program = batch.coordinates(number)
        if not operands:
            print(line_start(op) % program, file=batch.run.output)
        for position, (value, array) in enumerate(zip(op.operands, operands, strict=True)):
            tile = in_full(array, value.type.shape, len(batch))[row].reshape(-1)
            form, elements = _printable(tile, value.type.dtype, op.attrs["hex"])
            template, indices = line_start(op, position) + form, np.ndindex(value.type.shape)
            lines = (
                template % (*program, *index, each) for index, each in zip(indices, elements.tolist(), strict=True)
            )
            print("\n".join(lines), file=batch.run.output)


@interprets(tt.ASSERT)
def _assert(batch: Batch, op: Op, holds: Array) -> None:
    if not holds.all():
        row, *position = np.argwhere(~holds)[0].tolist()
        where = f" in {element_name(tuple(position), '')}" if position else ""
        raise batch.fail(op, row, "assertion", f"an assertion fails{where}: {op.attrs['message']}")


@interprets(
    tt.BARRIER,
    ttg.READY,
    ttg.TAKE_TURN,
    ttg.PASS_TURN,
    dbg.STATEMENT,
    dbg.BIND,
    dbg.BREAKPOINT,
    dbg.PROMISE,
    lazily=True,
)
def _nothing(batch: Batch, op: Op, *operands: Numbers) -> None:
    """A whole tile moves at once, so even a barrier has nothing to wait for."""
