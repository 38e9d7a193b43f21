"""What a kernel gives up when it overflows shared memory.

A config that runs under Triton must run here, though more loads are pipelined here, and in more stages. So stages are
dropped until it fits. It is refused only if those that Triton surely keeps overflow too, as users then need to know.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tilekit.compiler.analysis.buffers import accesses_through
from tilekit.compiler.analysis.slices import backward_slice, loop_around
from tilekit.compiler.dialects import scf, tt, ttg
from tilekit.compiler.ir import Kernel, Op, RemarkKind
from tilekit.compiler.ir.premises import FINER_FACTS
from tilekit.compiler.layout.shared import WORD_BYTES
from tilekit.compiler.rewrite.dot_halves import HALVINGS
from tilekit.compiler.rewrite.multi_buffers import STAGES_DROPPED, stages_of
from tilekit.compiler.rewrite.row_copies import NARROW_ROWS


def savings_to_try(source: Kernel, overflowing: Kernel) -> Iterator[dict[str, int]]:
    """Attributes to lay `source` out with again, the mildest first."""
    if _bytes_in_triton(overflowing, bool(source.attrs.get(FINER_FACTS))) > overflowing.machine.shared_memory_bytes:
        return
    ops = overflowing.walk()
    copies_rows = any(op.optional("lengths") for op in ops)
    stages = max((stages_of(op, overflowing) for op in ops if op.kind.loop), default=1)
    if copies_rows or any("loop_line" in op.attrs for op in ops):
        for dropped in range(stages):
            yield {STAGES_DROPPED: dropped}
            if copies_rows:
                yield {STAGES_DROPPED: dropped, NARROW_ROWS: 1}
    if any(op.kind.dot for op in ops):
        for halvings in (1, 2):
            yield {STAGES_DROPPED: stages - 1, NARROW_ROWS: 1, HALVINGS: halvings}


def remark_on_dropped_stages(kernel: Kernel) -> None:
    if dropped := kernel.attrs.get(STAGES_DROPPED):
        for loop in dict.fromkeys(filter(None, (loop_around(op) for op in kernel.walk() if op.kind.dot))):
            message = f"`num_stages` is lowered by {dropped}, to fit shared memory"
            kernel.remark(loop, message, kind=RemarkKind.PIPELINING)


def _bytes_in_triton(kernel: Kernel, has_finer_facts: bool) -> int:
    """The least that Triton would keep of one loop's multi-buffers. It pipelines only `for` loops."""
    ops = kernel.walk()
    has_async_dots = any(op.kind is ttg.ASYNC_DOT for op in ops)
    accesses = {op: accesses_through(op.result) for op in ops if "loop_line" in op.attrs}
    gathering = {op.attrs["loop_line"] for op, users in accesses.items() if any(map(_is_gather, users))}
    by_loop: Counter[Op] = Counter()
    for op, users in accesses.items():
        tile, line = op.result.type, op.attrs["loop_line"]
        is_read_in_place = any(user.kind is ttg.ASYNC_DOT for user in users)
        # It copies nothing ahead that moves less than a word at a time, as bytes do that are transposed for `wgmma`.
        is_unaligned = has_finer_facts or any(user.optional("lengths") for user in users)
        may_be_transposed = tile.element_bytes == 1 and has_async_dots and not is_read_in_place
        is_copied_ahead = tile.element_bytes >= WORD_BYTES or not (is_unaligned or may_be_transposed)
        loops = {holder for user in users for holder in user.ancestors() if holder.kind is scf.FOR}
        for loop in (each for each in loops if kernel.origins[each.origin].span.line == line):
            ahead = (min(tile.slots, stages_of(loop, kernel)) - 1) // (2 if line in gathering else 1)
            by_loop[loop] += tile.numel * tile.element_bytes * max(1, ahead * is_copied_ahead + is_read_in_place)
    return max(by_loop.values(), default=0)


def _is_gather(op: Op) -> bool:
    """A copy from where a load in its loop says. Triton shares the stages out between the two."""
    loop = loop_around(op)
    if loop is None or op.kind not in (ttg.ASYNC_COPY, ttg.BULK_LOAD):
        return False
    needs = (each for each in backward_slice([op]) if isinstance(each, Op))
    return any(each.kind in (tt.LOAD, ttg.LOCAL_LOAD) and loop in each.ancestors() for each in needs)
