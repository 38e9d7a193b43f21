"""Dots by `wgmma`, in which four warps multiply 64 rows by up to 256 columns, asynchronously.

An operand in shared memory is named by a 64-bit descriptor: its address, its swizzle, and two strides, one between
groups of 8 rows of the buffer and one between its strips. See "Matrix descriptor format" in the PTX manual.

All of a dot's instructions go into one piece of assembly with their fence, so that LLVM can put nothing between them.
"""

from __future__ import annotations

from functools import reduce

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.dialects import arith, scf, ttg
from tilekit.compiler.ir import Op, TileType
from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.layout.transfers import without_registers
from tilekit.compiler.lowering.control import counted_loop
from tilekit.compiler.lowering.llvm import Code, Ref, type_of
from tilekit.compiler.lowering.shapes import by_position
from tilekit.compiler.lowering.shared import in_order
from tilekit.compiler.lowering.state import Refs
from tilekit.compiler.targets.nvidia.mma import fragments
from tilekit.compiler.targets.nvidia.ptx.assembly import Assembly, braced
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers
from tilekit.compiler.targets.nvidia.ptx.mma import depth_steps, operand_types, words_at

_SWIZZLE_MODES = {128: 1, 64: 2, 32: 3}
_UNLIKELY = 0x5BD1E995


class _Descriptors:
    def __init__(
        self, lowering: NvidiaLowering, address: Ref, type: TileType, result: RegisterLayout, depth_axis: int
    ) -> None:
        self.code, self.type, placement = lowering.code, type, type.placement
        self.is_transposed = placement.contiguous_axis != depth_axis
        starts = (bits.line_start(result.shape, basis, depth_axis, type.shape) for basis in result.warps[2:])
        own = lowering.by_thread([0, 0, *map(self._offset, starts)], lowering.warp)
        base, constant = self.code.parts(self.code.add(address, own))
        strips = type.shape[placement.contiguous_axis] * type.element_bytes // placement.row_bytes
        between_strips = tile_bytes(type) // strips if self.is_transposed and strips > 1 else 16
        self.low = self.code.add(self.code.pure(f"lshr i32 {base}, 4"), constant >> 4 | between_strips >> 4 << 16)
        self.high = placement.row_bytes * 8 >> 4 | _SWIZZLE_MODES[placement.row_bytes] << 30

    def _offset(self, position: int) -> int:
        return self.type.placement.offset(position) * self.type.element_bytes

    def at(self, position: int) -> Ref:
        low = self.code.add(self.low, self._offset(position) >> 4)
        return self.code.bitcast(self.code.vector([low, self.high], "i32"), "<2 x i32>", "i64")


def _registers(code: Code, elements: Refs, type: str) -> tuple[Refs, str]:
    return (elements, type) if type in ("float", "i32") else code.pack(elements, type)


def _elements(code: Code, registers: Refs, count: int, type: str) -> Refs:
    return registers if type in ("float", "i32") else code.unpack(registers, count, type)


@lowers(ttg.ASYNC_DOT)
def _dot(lowering: NvidiaLowering, op: Op, left: Refs, right: Refs, accumulator: Refs) -> list[Refs]:
    code, (rows, columns, result) = lowering.code, (each.type for each in op.operands)
    layout, type, shape = result.distribution, type_of(result.dtype), op.attrs["instruction"].partition(".")[2]
    fragment = fragments.result_fragment(result.shape, int(shape.partition("n")[2].partition("k")[0]))
    starts = without_registers(layout, fragment).positions
    positions = [start | position for start in starts for position in bits.images(fragment)]
    totals = by_position(layout, accumulator)
    registers, word = _registers(code, [totals[position] for position in positions], type)
    asm, starts_at_zero = Assembly(code, [word] * len(registers)), arith.constant_of(op.operand("accumulator")) == 0
    if not starts_at_zero:
        asm.start_from(registers)

    right_descriptors = _Descriptors(lowering, right[0], columns, layout, 0)
    left_descriptors = _Descriptors(lowering, left[0], rows, layout, 1) if rows.is_shared else None
    placed = {} if rows.is_shared else by_position(rows.distribution, left)
    options = [1, 1] if result.dtype.is_floating() else []  # neither operand is negated
    if rows.element_bytes == 2:
        options += [int(each.is_transposed) for each in (left_descriptors, right_descriptors) if each]

    lines, count = ["wgmma.fence.sync.aligned;"], len(registers) // len(starts)
    for left_step, right_step in zip(
        bits.images(depth_steps(rows, 1)), bits.images(depth_steps(columns, 0)), strict=True
    ):
        for index, start in enumerate(starts):
            row = left_step | bits.line_start(result.shape, start, 1, rows.shape)
            if left_descriptors:
                first = asm.operand("i64", left_descriptors.at(row))
            else:
                words = words_at(lowering, placed, row, fragments.left_fragment(rows.shape, rows.element_bytes), rows)
                first = braced(asm.operands("i32", words))
            column = right_step | bits.line_start(result.shape, start, 0, columns.shape)
            second = asm.operand("i64", right_descriptors.at(column))
            flags = ", ".join(map(str, [int(bool(left_step) or not starts_at_zero), *options]))
            sums = braced(asm.outputs[index * count : (index + 1) * count])
            lines.append(
                f"wgmma.mma_async.sync.aligned.{shape}.{operand_types(op)} {sums}, {first}, {second}, {flags};"
            )
    registers = asm.emit("\n\t".join([*lines, "wgmma.commit_group.sync.aligned;"]))
    return [in_order(layout, dict(zip(positions, _elements(code, registers, len(positions), type), strict=True)))]


@lowers(scf.FOR)
def _loop(lowering: NvidiaLowering, op: Op, *operands: Refs) -> list[Refs]:
    """LLVM would clear accumulators twice: for a loop that runs, and for one that does not. So it is not told."""
    given = list(operands)
    for index, argument in enumerate(op.blocks[0].arguments[1:], scf.FOR_BOUNDS):
        type, is_zero = type_of(argument.type.dtype), arith.constant_of(op.operands[index]) == 0
        if is_zero and type in ("float", "i32") and any(user.kind is ttg.ASYNC_DOT for user in argument.users):
            asm = Assembly(lowering.code, [type] * len(given[index]))
            asm.start_from(given[index])
            given[index] = asm.emit("")
    return counted_loop(lowering, op, *given)


@lowers(ttg.DOT_WAIT)
def _wait(lowering: NvidiaLowering, op: Op, *tiles: Refs) -> list[Refs]:
    """The results pass through the instruction, or LLVM could use them before it."""
    code, types = lowering.code, [type_of(each.type.dtype) for each in op.operands]
    packed = [_registers(code, tile, type) for tile, type in zip(tiles, types, strict=True)]
    asm = Assembly(code, [word for registers, word in packed for _ in registers])
    asm.start_from([register for registers, _ in packed for register in registers])
    given = iter(asm.emit(f"wgmma.wait_group.sync.aligned {op.attrs['pending']};"))
    return [
        _elements(code, [next(given) for _ in registers], len(tile), type)
        for (registers, _), tile, type in zip(packed, tiles, types, strict=True)
    ]


@lowers(ttg.READY)
def _ready(lowering: NvidiaLowering, op: Op, *values: Refs) -> None:
    """ptxas would move the wait that follows ahead of any arithmetic, but not ahead of a sleep, which is of no time."""
    code, mixed = lowering.code, list[Ref]()
    for value, (number,) in zip(op.operands, values, strict=True):
        is_wide = value.type.element_bytes == 8
        halves = [number, code.pure(f"lshr i64 {number}, 32")] if is_wide else []
        mixed += [code.resize(half, "i64", "i32") for half in halves] or [number]
    asm = Assembly(code)
    asm.emit(f"{asm.guard(code.pure(f'icmp eq i32 {reduce(code.xor, mixed)}, {_UNLIKELY}'))}nanosleep.u32 0;")
