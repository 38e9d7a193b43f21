"""A dot with no tensor cores. Each thread reads the rows and columns of its own patch, a few steps of K at a time."""

from __future__ import annotations

from tilekit.compiler.ir import Op, TileType
from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.lowering.elementwise import convert
from tilekit.compiler.lowering.llvm import type_of
from tilekit.compiler.lowering.shared import Buffer, ByPosition
from tilekit.compiler.lowering.state import Lowering, Refs


def patch_of(type: TileType, result: TileType, depth_axis: int) -> RegisterLayout:
    """Where in an operand each register of the result starts to read."""
    registers, lanes, warps = (
        tuple(bits.line_start(result.shape, basis, depth_axis, type.shape) for basis in part)
        for part in result.distribution[1:]
    )
    return RegisterLayout(type.shape, registers, lanes, warps)


class _Operand:
    def __init__(self, lowering: Lowering, address: Refs, type: TileType, result: TileType, depth_axis: int) -> None:
        self.lowering, self.buffer = lowering, Buffer(lowering, address[0], type)
        self.dtypes, self.depth = (type.dtype, result.dtype), bits.axis_bases(type.shape)[depth_axis]
        patch = patch_of(type, result, depth_axis)
        self.starts = bits.images(patch.registers)
        self.layout = patch._replace(registers=tuple(filter(None, patch.registers)))

    def steps(self, first: int, count: int) -> list[Refs]:
        """For each of `count` steps of K, the element that each of the result's registers needs."""
        layout = self.layout._replace(registers=self.depth[: bits.log2(count)] + self.layout.registers)
        read = self.buffer.read(layout, origin=bits.apply(self.depth, first))
        placed: ByPosition = dict(zip(read, convert(self.lowering, list(read.values()), *self.dtypes), strict=True))
        return [[placed[start ^ bits.apply(self.depth, step)] for start in self.starts] for step in range(count)]


def multiply_add(lowering: Lowering, op: Op, left: Refs, right: Refs, totals: Refs) -> Refs:
    code, result, left_type = lowering.code, op.result.type, op.operand("left").type
    rows = _Operand(lowering, left, left_type, result, -1)
    columns = _Operand(lowering, right, op.operand("right").type, result, -2)
    type, depth = type_of(result.dtype), left_type.shape[-1]
    count = min(depth, lowering.kernel.machine.banks.chunk_bytes // left_type.element_bytes)
    for first in range(0, depth, count):
        for factors in zip(rows.steps(first, count), columns.steps(first, count), strict=True):
            terms = zip(*factors, totals, strict=True)
            if result.dtype.is_floating():
                name = f"llvm.fma.f{result.dtype.primitive_bitwidth}"
                totals = [code.call(name, type, [(type, each) for each in term]) for term in terms]
            else:
                totals = [code.add(code.multiply(row, column), total) for row, column, total in terms]
    return totals
