"""Finishing a reduction across a cluster. Each block sends its partial result to all, and each combines what it gets:

    expect(arrived, bytes); send(partial, row `rank` of every block's buffer, arrived); wait(arrived); reduce(buffer)

In a loop there are two buffers, used in turn. A block can be only one exchange ahead of the others, since it needs
their parts of that one, so the other buffer is free by then.
"""

from __future__ import annotations

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.analysis.slices import loop_around
from tilekit.compiler.dialects import arith, tt, ttg
from tilekit.compiler.ir import Block, Op, TileType, Value, scalar
from tilekit.compiler.layout import SharedLayout, bits
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.loops import add_slot, feed
from tilekit.compiler.rewrite.multi_buffers import view
from tilekit.language import dtypes

_COUNT = scalar(dtypes.int32)
_UNSIGNED = {8: dtypes.uint8, 16: dtypes.uint16}


def finish_across_cluster(builder: ExpressionBuilder, reduction: Op, blocks: int, start: Op) -> None:
    """`reduction` gives one block's share. What the exchange needs is allocated before `start`."""
    users = {user for each in reduction.results for user in each.users}
    slots, zero = 2 if loop_around(reduction) else 1, builder.before(start.block.first or start).constant(0, _COUNT)
    builder.before(start, reduction)
    barriers = builder.value(ttg.ALLOC_BARRIERS, [], ttg.BARRIER_TYPE._replace(slots=slots), arrivals=1)
    buffers = [
        builder.value(ttg.ALLOC, [], _table(each.type, blocks, slots), pipelined=True) for each in reduction.results
    ]
    barriers.name, following, counts = "arrived", reduction.next, list[Value]()
    assert following is not None
    if slots > 1:
        _count_runs(builder, builder.kernel.body, reduction, zero, counts)
        builder.before(following, reduction).create(tt.BARRIER, implied=True)  # every warp has read the last but one
    count = counts[0] if counts else zero
    slot = builder.before(following, reduction).apply(arith.AND, count, 1)
    barrier, tables = view(builder, barriers, slot), [view(builder, each, slot) for each in buffers]
    builder.create(ttg.BARRIER_EXPECT, [barrier], bytes=sum(tile_bytes(each.type) for each in tables))
    for partial, table in zip(reduction.results, tables, strict=True):
        builder.create(ttg.CLUSTER_SEND, [_widened(builder, partial), table, barrier])
    builder.create(ttg.BARRIER_WAIT, [barrier, builder.apply(arith.AND, builder.apply(arith.SHR, count, 1), 1)])
    gathered = [
        _narrowed(builder, builder.value(ttg.LOCAL_LOAD, [table], table.type.with_layout(None)), partial.type.dtype)
        for partial, table in zip(reduction.results, tables, strict=True)
    ]
    total = builder.clone(reduction, {})
    total.set_operands(gathered)
    total.attrs["axis"] = 0
    for partial, whole in zip(reduction.results, total.results, strict=True):
        partial.replace_uses(whole, only=users.__contains__)


def _table(partial: TileType, blocks: int, slots: int) -> TileType:
    """A row for each block, in plain row-major order."""
    shape = blocks, *partial.shape
    placement = SharedLayout(shape, tuple(1 << bit for bit in range(bits.log2(blocks * partial.numel))))
    return TileType(shape, partial.dtype if partial.element_bytes >= 4 else dtypes.uint32, placement, slots)


def _widened(builder: ExpressionBuilder, value: Value) -> Value:
    """Only whole words can be sent."""
    if value.type.element_bytes >= 4:
        return value
    dtype = value.type.dtype
    return builder.cast(builder.bitcast(value, _UNSIGNED.get(dtype.primitive_bitwidth, dtype)), dtypes.uint32)


def _narrowed(builder: ExpressionBuilder, words: Value, dtype: dtypes.dtype) -> Value:
    if dtype is dtypes.int1:
        return builder.compare("ne", words, 0)
    return builder.bitcast(builder.cast(words, _UNSIGNED.get(dtype.primitive_bitwidth, dtype)), dtype)


def _count_runs(builder: ExpressionBuilder, block: Block, counted: Op, count: Value, found: list[Value]) -> Value:
    """Thread through `block` how often `counted` has run. `found` gets the value that it sees."""
    holder = counted.ancestor_in(block)
    if holder is None:
        return count
    if holder is counted:
        found.append(count)
        return builder.before(counted).apply(arith.ADD, count, 1)
    result, arguments = add_slot(holder, _COUNT, "exchanges")
    if holder.kind.loop:
        feed(holder, count)
    for inner, argument in zip(holder.blocks, arguments or [count, count], strict=True):
        feed(inner.terminator, _count_runs(builder, inner, counted, argument, found))
    return result
