"""Multi-buffers: one tile of shared memory for each stage of a pipelined loop."""

from __future__ import annotations

from tilekit.compiler.analysis.buffers import slot_bytes, tile_bytes
from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Kernel, Op, TileType, Value
from tilekit.compiler.layout.shared import skewed, swizzled
from tilekit.compiler.rewrite.expressions import ExpressionBuilder

STAGES_DROPPED = "stages_dropped"  # the kernel's attribute, if shared memory has no room for them all


def stages_of(loop: Op, kernel: Kernel) -> int:
    """What the loop or the launch asks for, less what was dropped to fit shared memory."""
    return max(1, int(loop.attrs.get("num_stages", kernel.options.num_stages) - kernel.attrs.get(STAGES_DROPPED, 0)))


def stage_bytes(kernel: Kernel, tile: TileType, contiguous_axis: int) -> int:
    """In a multi-buffer that TMA fills. It is a power of two."""
    return slot_bytes(tile.with_layout(swizzled(tile.shape, contiguous_axis, tile.element_bytes, kernel.machine.banks)))


def multi_buffer_for(
    builder: ExpressionBuilder,
    tile: Value,
    contiguous_axis: int,
    stages: int,
    *,
    by_tma: bool = False,
    skew_bytes: int = 0,
    **attrs: int,
) -> Value:
    """For a `tile` that a loop loads. The caller orders the accesses to it, so `insert-barriers` does not."""
    type, loop = tile.type, tile.block.parent
    assert loop is not None
    placement = swizzled(type.shape, contiguous_axis, type.element_bytes, builder.kernel.machine.banks)
    if not by_tma and tile_bytes(type) < placement.pattern_bytes:
        placement = placement._replace(row_bytes=0)  # only threads touch so small a tile, so it needs no padding
    if skew_bytes:
        placement = skewed(type.shape, contiguous_axis, skew_bytes)
    staged = TileType(type.shape, type.dtype, placement, stages)
    line = builder.kernel.origins[loop.origin].span.line
    buffers = builder.value(ttg.ALLOC, [], staged, pipelined=True, loop_line=line, **attrs)
    buffers.name = f"{tile.name}.stages" if tile.name else "stages"
    return buffers


def view(builder: ExpressionBuilder, multi_buffer: Value, stage: Value) -> Value:
    return builder.value(ttg.VIEW, [multi_buffer, stage], multi_buffer.type._replace(slots=0))
