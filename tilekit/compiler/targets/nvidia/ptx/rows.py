"""Copying whole rows in aligned chunks, and reading them from a skewed buffer: see `rewrite.row_copies`."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.ir import Op, TileType, Value
from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.layout.shared import CHUNK_BYTES, WORD_BYTES
from tilekit.compiler.lowering.llvm import Code, Ref, type_of
from tilekit.compiler.lowering.shapes import broadcast
from tilekit.compiler.lowering.shared import Buffer
from tilekit.compiler.lowering.state import Refs
from tilekit.compiler.lowering.vectors import runs_along, runs_of
from tilekit.compiler.targets.nvidia.ptx.assembly import Assembly
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering


def _skew_of(code: Code, pointer: Ref) -> Ref:
    """How far into its chunk `pointer` is. What moves it by whole chunks is left out, so that most rows share this."""
    terms = []
    while (step := code.steps(pointer))[1]:
        pointer, count, stride = step
        terms.append((count % CHUNK_BYTES, stride))
    pointer, constant = code.parts(pointer)
    total = code.add(code.resize(pointer, "i64", "i32"), constant % CHUNK_BYTES)
    for count, stride in terms:
        total = code.add(total, code.multiply(code.resize(stride, "i64", "i32"), count))
    return code.pure(f"and i32 {total}, {CHUNK_BYTES - 1}")


class _Places:
    """Where a thread's elements of a tile in `layout` are, in their rows and in a buffer, leaving out any skew."""

    def __init__(self, lowering: NvidiaLowering, address: Ref, type: TileType, layout: RegisterLayout) -> None:
        self.lowering, self.type, self.layout, self.axis = lowering, type, layout, type.placement.contiguous_axis
        self.row_bytes = type.shape[self.axis] * type.element_bytes
        self.own_column = lowering.by_thread([self.column(basis) for basis in layout.threads])
        self.address: Callable[[int], Ref]
        if type.placement.skew_bytes:
            code, row = lowering.code, lowering.by_thread([self._row(basis) for basis in layout.threads])
            pitch = self.row_bytes + type.placement.skew_bytes
            own = code.add(code.add(code.multiply(row, pitch), self.own_column), address)
            self.address = lambda position: code.add(own, self._row(position) * pitch + self.column(position))
        else:
            self.address = Buffer(lowering, address, type).addresses(layout.threads)

    def column(self, position: int) -> int:
        """In bytes."""
        return int(bits.coordinates(self.type.shape, position)[self.axis] * self.type.element_bytes)

    def _row(self, position: int) -> int:
        return int(self.type.placement.offset(position) // self.type.shape[self.axis])

    def ends_row(self, position: int) -> Ref:
        """Whether the chunk at `position` is the last of its row."""
        along = {bit: self.column(basis) for bit, basis in enumerate(self.layout.threads) if self.column(basis)}
        if self.column(position) + sum(along.values()) + CHUNK_BYTES < self.row_bytes:
            return 0
        return self.lowering.has_bits(mask := sum(1 << bit for bit in along), mask)


def _lives_and_lengths(lowering: NvidiaLowering, lengths: Value) -> tuple[Refs, Refs]:
    """Rows that differ only in whether they are there can share the arithmetic on their length."""
    if stretch := lengths.made_by(tt.BROADCAST):
        lives, short = _lives_and_lengths(lowering, stretch.operand("source"))
        return broadcast(stretch, lives), broadcast(stretch, short)
    select = lengths.made_by(arith.SELECT)
    if select and arith.constant_of(select.operands[2]) == 0:
        return lowering.tiles[select.operands[0]], lowering.tiles[select.operands[1]]
    return [1] * len(lowering.tiles[lengths]), lowering.tiles[lengths]


def _clamped(code: Code, number: Ref, most: int) -> Ref:
    number = code.call("llvm.smin.i32", "i32", [("i32", number), ("i32", most)])
    return code.call("llvm.smax.i32", "i32", [("i32", number), ("i32", 0)])


def copy_rows(lowering: NvidiaLowering, op: Op, pointers: Refs, address: Ref) -> None:
    code, layout, type = lowering.code, op.pointer.type.distribution, op.operand("buffer").type
    places, is_skewed = _Places(lowering, address, type, layout), bool(type.placement.skew_bytes)
    lives, lengths = _lives_and_lengths(lowering, op.operand("lengths"))
    cache = "ca" if op.attrs.get("cache") == ".ca" else "cg"

    def copy(condition: Ref, target: Ref, source: Ref, is_live: Ref, count: Ref) -> None:
        asm = Assembly(code)
        operands = f"{asm.address('i32', target)}, {asm.address('i64', source)}, {CHUNK_BYTES}"
        if count != CHUNK_BYTES:
            operands += f", {asm.operand('i32', code.select(is_live, count, 0, 'i32'))}"
        elif is_live != 1:
            operands += f", {asm.operand('i1', code.select(is_live, 0, 1, 'i1'))}"
        asm.emit(f"{asm.guard(condition)}cp.async.{cache}.shared.global {operands};")

    for first, *_ in runs_of(op, layout):
        position, length, is_live = layout.positions[first], lengths[first], lives[first]
        skew = _skew_of(code, pointers[first]) if is_skewed else 0
        source = code.add(pointers[first], code.multiply(code.resize(skew, "i32", "i64"), -1, "i64"), "i64")
        count: Ref
        if length == type.shape[places.axis]:
            count, overhang = CHUNK_BYTES, skew
        else:
            end = code.add(code.multiply(length, type.element_bytes), skew)
            end = code.select(code.pure(f"icmp eq i32 {length}, 0"), 0, end, "i32") if is_skewed else end
            count = _clamped(
                code, code.add(code.subtract(end, places.own_column), -places.column(position)), CHUNK_BYTES
            )
            overhang = _clamped(code, code.add(end, -places.row_bytes), CHUNK_BYTES)
        target, is_owner = places.address(position), lowering.is_owner(layout)
        copy(is_owner, target, source, is_live, count)
        if is_skewed and (is_last := places.ends_row(position)):
            beyond = code.add(target, CHUNK_BYTES), code.add(source, CHUNK_BYTES, "i64")
            copy(code.both(is_owner, is_last), *beyond, is_live, overhang)


def read_skewed(lowering: NvidiaLowering, op: Op, address: Ref, starts: Refs) -> Refs:
    """One element at a time; or where a thread has a run of them, by the aligned words that the run overlaps."""
    code, layout, type = lowering.code, op.result.type.distribution, op.operand("buffer").type
    places, size, element = _Places(lowering, address, type, layout), type.element_bytes, type_of(type.dtype)
    width, loaded = layout.run_length(places.axis), list(starts)
    in_words = size < WORD_BYTES <= width * size
    for run in runs_along(layout, places.axis, width if in_words else 1):
        place, skew = places.address(layout.positions[run[0]]), _skew_of(code, starts[run[0]])
        if in_words:
            place = code.add(place, code.pure(f"and i32 {skew}, {-WORD_BYTES}"))
            offsets = range(0, width * size + 1, WORD_BYTES)
            around = [lowering.load_shared("vector", code.add(place, offset), 1, "i32")[0] for offset in offsets]
            shift = code.multiply(skew, 8)
            words: Refs = [
                code.call("llvm.fshr.i32", "i32", [("i32", high), ("i32", low), ("i32", shift)])
                for low, high in pairwise(around)
            ]
        else:
            words = lowering.load_shared("vector", code.add(place, skew), 1, f"i{8 * size}")
        for register, value in zip(run, code.unpack(words, len(run), element), strict=True):
            loaded[register] = value
    return loaded
