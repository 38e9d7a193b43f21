"""Several small programs in one thread block, each on one warp.

A GPU starts about one block in each cycle, however many multiprocessors it has. Programs that move a kilobyte each
cannot keep memory busy at that rate, and four warps on a row of 256 halves have 4 bytes a thread, and must meet in
shared memory for each reduction. One warp has 16 bytes a thread, and needs only shuffles.

The IR stays that of one program, with `num_warps` of 1. The lowering works out which program each warp is, and gives
each its own part of shared memory: see `ptx.packed`.

It is legal if:

1. The kernel keeps the rules of `rewrite.programs`: nothing in it takes its program for a block.
2. It has no inline PTX, which may ask for its thread's number or wait for the block, and no warps with roles.
3. It cannot wait for another program, which takes a loop. A barrier is only for the program's own warp.
4. If the choice depends on the grid, results do not: the number of warps decides the order in which a sum is taken.
5. Shared memory has room for the scratch of all of a block's programs.

It pays if every tile that the kernel moves is small, and there is so little to compute that a small grid, whose
programs have their multiprocessors to themselves, hardly misses the other warps. A loop may compute any amount, so
there it is a premise that the grid fills the GPU with warps.
"""

from __future__ import annotations

from dataclasses import replace

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.dialects import arith
from tilekit.compiler.ir import Kernel, Op, RemarkKind
from tilekit.compiler.ir.thread_blocks import ThreadBlocks
from tilekit.compiler.layout.shared import WORD_BYTES
from tilekit.compiler.rewrite.programs import (
    axes_read,
    declare_blocks,
    obstacle_to_changing_warps,
    obstacle_to_remapping,
    obstacle_to_reordering,
    program_ids,
)
from tilekit.compiler.targets.nvidia.gpus import WARP_SIZE, gpu_of

_TILES_OF_SCRATCH = 3  # allowed for each program, since layouts are not yet known


def pack_programs(kernel: Kernel) -> None:
    """Run each of a kernel's small programs on one warp, and several of them in a block."""
    ops, tuning = kernel.walk(), gpu_of(kernel).schedule
    moved = [_bytes_moved(op) for op in ops if op.kind.access and not op.kind.asynchronous]
    has_loops, combines = any(op.kind.loop for op in ops), any(op.kind.combines for op in ops)
    largest, ids = max(moved, default=0), program_ids(kernel)
    if not ids or not 0 < largest <= tuning.packed_tile_bytes * (2 if combines or len(moved) <= 2 else 1):
        return
    if any(op.kind.dot for op in ops) or (has_loops and combines):  # rule 4
        return
    count = tuning.packed_programs * (2 if largest <= WARP_SIZE * WORD_BYTES else 1)
    reason = obstacle_to_remapping(kernel) or obstacle_to_changing_warps(kernel)  # rules 1 and 2
    reason = reason or _lack_of_room(kernel, ops, count)  # rule 5
    if reason := reason or (obstacle_to_reordering(kernel) if has_loops else _drawback(kernel, ops)):  # rule 3
        kernel.remark(ids[0], f"each small program has a block to itself: {reason}", kind=RemarkKind.SCHEDULING)
        return
    fewest = tuning.packed_loops_fewest_programs if has_loops else 0
    kernel.options = replace(kernel.options, num_warps=1)
    declare_blocks(kernel, ThreadBlocks(count, axes=axes_read(kernel), fewest=fewest, by_warps=True))
    message = f"each program is so small that it runs on one warp, {count} to a block"
    kernel.remark(ids[0], message, kind=RemarkKind.SCHEDULING)


def _bytes_moved(access: Op) -> int:
    return tile_bytes((access.result if access.results else access.operand("value")).type)


def _lack_of_room(kernel: Kernel, ops: list[Op], count: int) -> str | None:
    made = (tile_bytes(each.type) for op in ops for each in op.results if not each.type.dtype.is_ptr())
    fits = count * _TILES_OF_SCRATCH * max(made, default=0) <= kernel.machine.shared_memory_bytes
    return None if fits else "it computes a tile that is too large to share a block"


def _drawback(kernel: Kernel, ops: list[Op]) -> str | None:
    if kernel.options.num_warps == 1:
        return None
    computed = (op for op in ops if not op.kind.rearranges and op.kind is not arith.CONSTANT)
    tiles = (each.type for op in computed for each in (op.operands if op.kind.combines else op.results))
    work = sum(type.numel // WARP_SIZE for type in tiles if not type.dtype.is_ptr())
    return "one warp would have too much to compute" if work > gpu_of(kernel).schedule.packed_work else None
