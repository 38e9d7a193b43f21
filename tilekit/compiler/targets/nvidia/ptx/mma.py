"""Dots by `mma`, in which one warp multiplies 16 rows by 8 columns, from registers."""

from __future__ import annotations

from collections.abc import Callable

from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Op, TileType
from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.layout.transfers import without_registers
from tilekit.compiler.lowering.llvm import type_of
from tilekit.compiler.lowering.multiply_add import multiply_add
from tilekit.compiler.lowering.shapes import by_position
from tilekit.compiler.lowering.shared import Buffer, ByPosition, in_order
from tilekit.compiler.lowering.state import Refs
from tilekit.compiler.targets.nvidia.mma import fragments
from tilekit.compiler.targets.nvidia.ptx.assembly import Assembly, braced
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers
from tilekit.compiler.targets.nvidia.ptx.numbers import PTX_TYPES
from tilekit.language import dtypes


def operand_types(op: Op) -> str:
    left, right = (
        "tf32" if each.type.dtype is dtypes.float32 else PTX_TYPES[each.type.dtype]
        for each in map(op.operand, ("left", "right"))
    )
    return f"{PTX_TYPES[op.result.type.dtype]}.{left}.{right}"


def depth_steps(type: TileType, depth_axis: int) -> tuple[int, ...]:
    """The bases of K that lie beyond one instruction."""
    return bits.axis_bases(type.shape)[depth_axis][bits.log2(fragments.DEPTH_BYTES // type.element_bytes) :]


def words_at(
    lowering: NvidiaLowering, placed: ByPosition, start: int, fragment: tuple[int, ...], type: TileType
) -> Refs:
    return lowering.code.pack([placed[start ^ each] for each in bits.images(fragment)], type_of(type.dtype))[0]


def _reader(
    lowering: NvidiaLowering, tile: Refs, type: TileType, layout: RegisterLayout, depth_axis: int
) -> Callable[[int], ByPosition]:
    """Gives a function from a step of K to the operand's elements in that step, at the positions of step 0."""
    step_layout = without_registers(layout, depth_steps(type, depth_axis))
    if type.is_shared:
        return lambda origin: Buffer(lowering, tile[0], type).read(step_layout, origin=origin)
    placed = by_position(type.distribution, tile)
    return lambda origin: {position: placed[origin | position] for position in step_layout.positions}


@lowers(ttg.DOT)
def _dot(lowering: NvidiaLowering, op: Op, left: Refs, right: Refs, accumulator: Refs) -> list[Refs]:
    if op.attrs["instruction"] == "fma":
        return [multiply_add(lowering, op, left, right, accumulator)]
    (rows, columns, result), layout = (each.type for each in op.operands), op.result.type.distribution
    size, type = rows.element_bytes, type_of(result.dtype)
    is_paired = "paired" in op.attrs
    read_left = _reader(lowering, left, rows, fragments.left_operand(layout, rows.shape, size, is_paired), -1)
    read_right = _reader(lowering, right, columns, fragments.right_operand(layout, columns.shape, size, is_paired), -2)
    left_fragment = fragments.left_fragment(rows.shape, size, is_paired)
    right_fragment = fragments.right_fragment(columns.shape, size, is_paired)
    fragment, totals = fragments.result_fragment(result.shape), by_position(layout, accumulator)
    shape = op.attrs["instruction"].partition(".")[2]
    name = f"mma.sync.aligned.{shape}.row.col.{operand_types(op)}.{PTX_TYPES[result.dtype]}"
    for steps in zip(bits.images(depth_steps(rows, -1)), bits.images(depth_steps(columns, -2)), strict=True):
        held_left, held_right = read_left(steps[0]), read_right(steps[1])
        for start in without_registers(layout, fragment).positions:
            row, column = (
                bits.line_start(result.shape, start, -1, rows.shape),
                bits.line_start(result.shape, start, -2, columns.shape),
            )
            sums = words_at(lowering, totals, start, fragment, result)
            asm = Assembly(lowering.code, ["i32"] * len(sums))
            operands = (
                words_at(lowering, held_left, row, left_fragment, rows),
                words_at(lowering, held_right, column, right_fragment, columns),
                sums,
            )
            words = asm.emit(
                f"{name} {braced(asm.outputs)}, {', '.join(braced(asm.operands('i32', each)) for each in operands)};"
            )
            positions = [start ^ each for each in bits.images(fragment)]
            totals.update(zip(positions, lowering.code.unpack(words, len(positions), type), strict=True))
    return [in_order(layout, totals)]
