"""Persistent kernels: one thread block runs many programs in turn, so that its producer warp never stops fetching.

    load, dot, ..., store       becomes       for program in range(block_id, programs, num_blocks):
                                                  load, dot, ..., store

A block of its own would begin by setting up barriers and waiting for memory, and end by waiting for its stores, with
the tensor cores idle. Here the next program's operands arrive while this one stores. See `ir.thread_blocks` for the
launch. Programs have no order among themselves, so nothing need be proved of their accesses. It is legal if:

1. Nothing in the kernel takes a program for a block: see `rewrite.programs`.
2. No program can wait for another, which might now be behind it in the same block.

It pays if:

3. A producer warp will fetch for every loop of dots.
4. All programs have the same loops to run, since blocks take equal shares however soon they finish.
5. A multiprocessor holds only one block, or two with large tiles. Smaller ones already run in each other's gaps, and
   are held back by bandwidth, which they get unequally: so they do better if each starts when there is room.
6. The multi-buffers, which are now never free, leave the epilogue room without costing the multiprocessor a block.
7. No loop's dots need nearly every register while another loop follows. ptxas would keep that one's indices from
   program to program, run short, and have the dots wait for one another.
"""

from __future__ import annotations

from tilekit.compiler.analysis.slices import backward_slice, innermost_loops
from tilekit.compiler.dialects import scf, tt
from tilekit.compiler.ir import Block, Kernel, Op, RemarkKind
from tilekit.compiler.ir.kernel import NOT_PERSISTENT, SHARED_BUDGET
from tilekit.compiler.ir.thread_blocks import ThreadBlocks
from tilekit.compiler.rewrite import programs
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.targets.nvidia.gpus import gpu_of
from tilekit.compiler.targets.nvidia.schedule.producer_plans import Forecast, forecast, result_registers


def make_persistent(kernel: Kernel) -> None:
    """Have each thread block run one program after another, where that lets a producer warp fetch across them."""
    if not programs.program_ids(kernel) or not (expected := forecast(kernel)):
        return
    loop = next(op for op in kernel.walk() if op.kind.loop)
    obstacle = programs.obstacle_to_remapping(kernel) or programs.obstacle_to_reordering(kernel)  # rules 1 and 2
    if obstacle := obstacle or _drawback(kernel, expected):
        kernel.remark(loop, f"not made persistent: {obstacle}", kind=RemarkKind.SCHEDULING)
        return
    message = "made persistent: each block runs programs in turn, and fetches for the next while it ends the last"
    kernel.remark(loop, message, kind=RemarkKind.SCHEDULING)
    kernel.attrs[SHARED_BUDGET] = expected.budget
    _loop_over_programs(kernel)


def _drawback(kernel: Kernel, expected: Forecast) -> str | None:
    if not expected.is_complete:  # rule 3
        return "a loop of dots has no producer warp"
    deciding = backward_slice(op for op in kernel.walk() if op.kind.loop)
    if any(isinstance(op, Op) and op.kind is tt.PROGRAM_ID for op in deciding):  # rule 4
        return "how long a program's loops run depends on its id"
    if _has_company(kernel, expected):  # rule 5
        return "several of its blocks share a multiprocessor, and already overlap one another"
    room = expected.budget - expected.shared_bytes
    if NOT_PERSISTENT in kernel.attrs or room < kernel.options.num_warps * gpu_of(kernel).schedule.staging_bytes:
        return "the stages leave too little shared memory for the epilogue"  # rule 6
    *earlier, _ = innermost_loops(kernel.walk())
    if any(result_registers(loop, kernel) > gpu_of(kernel).schedule.persistent_most_registers for loop in earlier):
        return "one of its loops needs nearly every register"  # rule 7
    return None


def _has_company(kernel: Kernel, expected: Forecast) -> bool:
    return expected.budget < kernel.machine.shared_memory_bytes and not expected.is_tight


def _loop_over_programs(kernel: Kernel) -> None:
    builder, work, ids = ExpressionBuilder(kernel), list(kernel.body), programs.program_ids(kernel)
    axes = programs.axes_read(kernel)
    builder.before(work[0], source=ids[0])
    bounds = [programs.block_id(builder), programs.program_count(builder, axes), programs.block_count(builder)]
    body = Block()
    with builder.inside(body):
        coordinates = programs.coordinates_of(builder, body.add_argument(bounds[0].type, "program"), axes)
        for op in work:
            op.detach()
            body.insert(op)
        builder.create(scf.YIELD)
    with builder.inside(kernel.body):
        # Tiles of indices that were hoisted would hold registers through every dot.
        builder.create(scf.FOR, bounds, [], [body], over_programs=True, disable_licm=True)
    for op in ids:
        op.replace_with([coordinates[op.attrs["axis"]]])
    programs.declare_blocks(kernel, ThreadBlocks(loops=True, axes=axes))
