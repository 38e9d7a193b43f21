"""Asynchronous stores: a kernel with a producer warp leaves its stores to TMA, so that the next dots can start at once.

The tile goes through a staging buffer, piece by piece, and TMA copies it out: see `pieces`. A store that may touch what
an earlier one of its program did starts only when that has reached memory. Nothing else waits, so it is legal if:

1. TMA has a box for the store, which starts at no negative offset, and whose rows end on 16 bytes. The maker of a
   descriptor promises the first. Elsewhere, what cannot be proved is a premise, which each launch tests.
2. The kernel has no atomic, barrier or volatile load, by which it might tell another thread that the data is there.
3. No other access may touch the same memory. Between two arguments this is a premise too.
4. The buffer fits beside the producer's multi-buffers, and costs the multiprocessor no block.

It pays for a large tile. With no tile to follow, it is slower where each product is scaled before it is added.
"""

from __future__ import annotations

from tilekit.compiler.analysis.aliasing import rely_on, separating_from, touches_global
from tilekit.compiler.analysis.alignment import Patterns, find_patterns
from tilekit.compiler.analysis.bounds import Bounds
from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.analysis.slices import loop_around, loops_in_program
from tilekit.compiler.dialects import arith, tt, ttg
from tilekit.compiler.ir import Kernel, Op, RemarkKind, TileType, Value
from tilekit.compiler.ir.kernel import PLAIN_EPILOGUE, SHARED_BUDGET
from tilekit.compiler.ir.premises import NEGATIVE_DIVIDENDS, NotNegative
from tilekit.compiler.layout.shared import BANK_ROW_BYTES, CHUNK_BYTES, swizzled
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.targets.nvidia.gpus import gpu_of
from tilekit.compiler.targets.nvidia.schedule.producer_plans import budget_of, buffer_bytes
from tilekit.compiler.targets.nvidia.tma.recognise import Box, box_for
from tilekit.compiler.targets.nvidia.tma.tensor_maps import NotABox
from tilekit.language import dtypes


def store_in_background(kernel: Kernel) -> None:
    """Store large tiles by TMA, where the kernel has a producer warp and shared memory has room."""
    ops, least = kernel.walk(), kernel.options.num_warps * gpu_of(kernel).schedule.staging_bytes
    if not any(op.kind is ttg.BULK_LOAD and op.attrs.get("pipelined") for op in ops):
        return
    stores = [
        op for op in ops if op.kind.access == "store" and ttg.task_of(op) and _is_large(op.operand("value"), least)
    ]
    if all(arith.constant_of(op.operand("accumulator")) is not None for op in ops if op.kind is tt.DOT):
        stores = list(filter(loop_around, stores))
    if not stores:
        return
    builder, patterns, budget = ExpressionBuilder(kernel), find_patterns(kernel), budget_of(kernel)
    boxes: dict[Op, Box] = {}
    for number, store in enumerate(stores):
        room = budget - (buffer_bytes(kernel) if loop_around(store) else 0)  # after the last loop, the stages are free
        try:
            if obstacle := _obstacle(kernel, ops, room - least):
                raise NotABox(obstacle)
            boxes[store] = _box(builder, store, patterns, ~number)
        except NotABox as reason:
            _decline(kernel, store, str(reason))
    if chosen := _apart_from_the_rest(kernel, list(boxes)):
        kernel.attrs[SHARED_BUDGET] = budget
        _rewrite(builder, {store: boxes[store] for store in chosen}, least)


def staging_type(size: int) -> TileType:
    shape = size // BANK_ROW_BYTES, BANK_ROW_BYTES
    return TileType(shape, dtypes.uint8, swizzled(shape, 1, 1))


def _is_large(tile: Value, least: int) -> bool:
    dtype = tile.type.dtype
    return not dtype.is_ptr() and not dtype.is_bool() and tile.type.rank > 1 and tile_bytes(tile.type) >= least // 2


def _decline(kernel: Kernel, store: Op, reason: str) -> None:
    kernel.remark(store, f"not stored by TMA: {reason}", kind=RemarkKind.PIPELINING)


def _obstacle(kernel: Kernel, ops: list[Op], spare: int) -> str | None:
    if any(op.kind.atomic or op.kind is tt.BARRIER or op.attrs.get("volatile") for op in ops):  # rule 2
        return "an atomic, a barrier or a volatile load may tell other threads that the data is there"
    if spare < 0 or PLAIN_EPILOGUE in kernel.attrs:  # rule 4
        return "the stages leave too little shared memory for its buffer"
    return None


def _box(builder: ExpressionBuilder, store: Op, patterns: Patterns, claim: int) -> Box:
    """Rule 1."""
    kernel, box = builder.kernel, box_for(builder, store, patterns)
    is_descriptor = store.attrs.get("descriptor")
    # A launch with other rows does without TMA altogether, so that risk is taken only for a store that repeats.
    if store.kind is tt.STORE or (is_descriptor and loops_in_program(store)):
        return box
    given, checked = tt.window_of(store), store.attrs["checked"]
    row_bytes = patterns[given.sizes[box.contiguous_axis]].factor * store.operand("value").type.element_bytes
    if box.contiguous_axis in checked and row_bytes < CHUNK_BYTES:
        raise NotABox("its rows are not known to end on a multiple of 16 bytes")
    bounds, doubted = Bounds(kernel.premises.steps), () if is_descriptor else checked
    if doubts := tuple(step for axis in doubted for step in bounds.doubts_about(given.offsets[axis])):
        if claim in kernel.attrs.get(NEGATIVE_DIVIDENDS, ()) or not all(map(bounds.is_hopeful, doubts)):
            raise NotABox("an offset may be negative")
        claims = (*kernel.premises.not_negative, NotNegative(claim, doubts))
        kernel.premises = kernel.premises._replace(not_negative=claims, steps=tuple(bounds.steps))
    return box


def _apart_from_the_rest(kernel: Kernel, stores: list[Op]) -> list[Op]:
    """Rule 3. A store that stays an ordinary one may get in the way of another."""
    rest = [op for op in kernel.walk() if touches_global(op) and op not in stores]
    premises = {store: separating_from(kernel, store, rest) for store in stores}
    if blocked := [store for store in stores if premises[store] is None]:
        for store in blocked:
            _decline(kernel, store, "another access may touch the same memory")
        return _apart_from_the_rest(kernel, [store for store in stores if store not in blocked])
    rely_on(kernel, (pair for pairs in premises.values() for pair in pairs or ()))
    return stores


def _follows_another(kernel: Kernel, store: Op, earlier: list[Op]) -> bool:
    if loops_in_program(store) or (premises := separating_from(kernel, store, earlier)) is None:
        return True
    rely_on(kernel, premises)
    return False


def _rewrite(builder: ExpressionBuilder, boxes: dict[Op, Box], size: int) -> None:
    kernel, stores = builder.kernel, list(boxes)
    task = ttg.task_of(stores[0])
    assert task is not None
    first = stores[0].ancestor_in(task) or stores[0]
    staging = builder.before(first, source=stores[0]).value(ttg.ALLOC, [], staging_type(size), pipelined=True)
    staging.name = "staging"
    builder.before(task.terminator, source=stores[-1]).create(ttg.BULK_WAIT, pending=0)
    for index, (store, (window, axis, _, checked)) in enumerate(boxes.items()):
        tile = store.operand("value")
        attrs = {"ordered": True} if _follows_another(kernel, store, stores[:index]) else {}
        builder.before(store).create(
            ttg.STAGED_STORE, [*window.operands, tile, staging], checked=checked, axis=axis, pipelined=True, **attrs
        )
        kernel.remark(store, "stored by TMA, while the warps go on", kind=RemarkKind.PIPELINING)
    for store in stores:
        store.erase()
