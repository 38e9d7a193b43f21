"""Loading rows that are unaligned, or that end anywhere, by aligned copies of 16 bytes to shared memory.

A copy may be told to read only its first few bytes and fill up with zeros, so a row can end inside a chunk. A row that
starts inside one is copied from that chunk's start, and so lies as far into its place in a *skewed* buffer, which has
one more chunk for each row. With chunks of four elements, and a row of seven that starts at the third:

    memory    . . a b | c d e f | g . . .
    buffer    . . a b | c d e f | g 0 0 0        the copies read 4, 4 and 1 elements

Threads then read their elements from there, so who holds what does not depend on where the row lay. Nothing is read
past a row's last live element. The bytes before its first are in the same allocation, which starts on a whole chunk.

It is legal if:

1. The load keeps the rules of `analysis.rows`: it takes one stretch from the start of each row.
2. It is not volatile, and does not ask to bypass the caches.

It pays for a dot's operands, which go through shared memory anyway. Elsewhere it takes narrow elements, and a whole
copy for each thread. A skewed buffer costs more instructions than narrow loads do, and pays only where it also saves
waits: at best for a tile of one long row, and each pass says when.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.compiler.analysis.accesses import describe_access, pads_with_zeros
from tilekit.compiler.analysis.alignment import Patterns
from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.analysis.rows import Bound, Rows, all_axes
from tilekit.compiler.analysis.slices import loop_around
from tilekit.compiler.dialects import arith, tt, ttg
from tilekit.compiler.dialects.axes import Axes, operand_axes
from tilekit.compiler.ir import Kernel, Op, TileType, Value
from tilekit.compiler.layout.shared import skewed, swizzled
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.language import dtypes

NARROW_ROWS = "narrow_rows"  # the kernel's attribute, if shared memory has no room for these copies


class RowCopy(NamedTuple):
    axis: int
    is_skewed: bool

    def buffer_type(self, tile: TileType, kernel: Kernel) -> TileType:
        machine = kernel.machine
        if self.is_skewed:
            return tile.with_layout(skewed(tile.shape, self.axis, machine.access_bytes))
        return tile.with_layout(swizzled(tile.shape, self.axis, tile.element_bytes, machine.banks))

    @property
    def summary(self) -> str:
        return "realigned on the way out of shared memory" if self.is_skewed else "which stop where the mask does"


def row_copy_for(load: Op, patterns: Patterns, kernel: Kernel) -> RowCopy | None:
    """For a load that would be narrow, and need not be."""
    machine, type = kernel.machine, load.result.type
    if not machine.async_copies or NARROW_ROWS in kernel.attrs or not type.shape:
        return None
    (axis, *_), width, _ = describe_access(load, patterns, machine.access_bytes)
    is_long = type.shape[axis] * type.element_bytes >= machine.tuning.shortest_copied_row_bytes
    if width * type.element_bytes == machine.access_bytes or not is_long:
        return None
    if Rows(axis).obstacle(load) or load.attrs.get("volatile") or load.attrs.get("cache") == ".cv":  # rules 1 and 2
        return None
    is_skewed = patterns[load.pointer].axes[axis].divisibility < machine.access_bytes
    is_skewed |= patterns[load.pointer].axes[axis].contiguity * type.element_bytes < machine.access_bytes
    return RowCopy(axis, is_skewed)


def may_pay_alone(load: Op, kernel: Kernel) -> bool:
    """For a load that feeds no dot, going by its size."""
    type, machine = load.result.type, kernel.machine
    is_narrow = type.element_bytes <= machine.tuning.widest_realigned_bytes
    return is_narrow and kernel.thread_count * machine.access_bytes <= tile_bytes(type)


def paying_row_copy(load: Op, patterns: Patterns, kernel: Kernel) -> RowCopy | None:
    """For a load that feeds no dot."""
    copy = row_copy_for(load, patterns, kernel) if may_pay_alone(load, kernel) else None
    if copy is None or not copy.is_skewed:
        return copy
    type, fewest = load.result.type, kernel.thread_count * kernel.machine.tuning.skewed_fewest_elements
    return copy if fewest <= type.numel == type.shape[copy.axis] else None


def start_copy(builder: ExpressionBuilder, load: Op, pointers: Value, mask: Value | None, buffer: Value) -> Op:
    """`pointers` and `mask` are those of `load`, in this iteration or another."""
    axis, type = buffer.type.placement.contiguous_axis, pointers.type
    mask = mask or builder.constant(1, type.with_dtype(dtypes.int1))
    lengths = row_lengths(builder, mask, axis)
    return builder.create(ttg.ASYNC_COPY, [pointers, buffer, mask, lengths], **load.attrs)


def read_copy(builder: ExpressionBuilder, load: Op, buffer: Value) -> Value:
    """What `load` gives, from the buffer that it was copied to in any way."""
    placement, operands = buffer.type.placement, [buffer]
    if placement.skew_bytes:
        operands.append(row_starts(builder, load.pointer, placement.contiguous_axis))
    loaded = builder.value(ttg.LOCAL_LOAD, operands, load.result.type)
    if pads_with_zeros(load):
        return loaded
    is_mostly_whole = placement.skew_bytes and loop_around(load) and loaded.type.numel in loaded.type.shape
    attrs = {"pads": True} if is_mostly_whole else {}
    return builder.value(arith.SELECT, [load.operand("mask"), loaded, load.operand("other")], loaded.type, **attrs)


def row_starts(builder: ExpressionBuilder, tile: Value, axis: int) -> Value:
    """A tile like `tile`, in which each element is the first of its row."""
    return _Measurer(builder, axis).start(tile, all_axes(tile))


def row_lengths(builder: ExpressionBuilder, mask: Value, axis: int) -> Value:
    """A tile like `mask`, in which each element is the number that `mask` leaves of its row."""
    live, length = _Measurer(builder, axis, mask.type.shape[axis]).split(mask, all_axes(mask))
    length = length or builder.constant(mask.type.shape[axis], mask.type.with_dtype(dtypes.int32))
    return builder.select(live, length, 0) if live else length


class _Measurer:
    def __init__(self, builder: ExpressionBuilder, axis: int, size: int = 0) -> None:
        self.builder, self.rows, self.size = builder, Rows(axis), size

    def _like(self, op: Op, operands: list[Value]) -> Value:
        return self.builder.value(op.kind, operands, op.result.type.with_dtype(operands[0].type.dtype), **op.attrs)

    def start(self, value: Value, axes: Axes) -> Value:
        op = value.op
        if op is None or self.rows.slope(value, axes) == 0:
            return value
        if op.kind is tt.RANGE:
            return self.builder.constant(op.attrs["start"], value.type)
        inner = (op.kind.moves_axes and operand_axes(op, axes)) or axes
        operands = [self.start(each, inner) for each in op.operands]
        return operands[0] if op.kind is tt.HINT else self.builder.value(op.kind, operands, value.type, **op.attrs)

    def split(self, mask: Value, axes: Axes) -> tuple[Value | None, Value | None]:
        """Whether each row is there at all, and how long it is then. None for what the mask does not limit."""
        op = mask.op
        if op is None or self.rows.slope(mask, axes) == 0:
            return None if arith.constant_of(mask) else mask, None
        if op.kind.moves_axes and (inner := operand_axes(op, axes)):
            live, length = (each and self._like(op, [each]) for each in self.split(op.operands[0], inner))
            return live, length
        if op.kind is arith.AND:
            lives, lengths = zip(*(self.split(each, axes) for each in op.operands), strict=True)
            live, length = (
                self.builder.apply(kind, *pair) if all(pair) else pair[0] or pair[1]
                for kind, pair in ((arith.AND, lives), (arith.MIN, lengths))
            )
            return live, length
        bound = self.rows.bound(mask, axes)
        assert bound is not None, "the mask has an obstacle"
        return None, self._length(bound, axes)

    def _length(self, bound: Bound, axes: Axes) -> Value:
        """As an unsigned number, the distance to the limit cannot overflow."""
        builder, start = self.builder, self.start(bound.column, axes)
        unsigned = dtypes.uint64 if start.type.element_bytes == dtypes.int64.itemsize else dtypes.uint32
        distance = builder.bitcast(builder.apply(arith.SUB, bound.limit, start), unsigned)
        length = builder.cast(builder.apply(arith.MIN, distance, self.size - bound.slack), dtypes.int32)
        length = builder.apply(arith.ADD, length, bound.slack) if bound.slack else length
        is_empty = builder.compare("gt", start, bound.limit)
        return builder.select(is_empty, builder.constant(0, length.type), length)
