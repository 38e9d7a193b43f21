"""Shared memory: give each buffer an offset, so that two share bytes only if they are never in use together."""

from __future__ import annotations

from dataclasses import dataclass

from tilekit.compiler.analysis.buffers import accesses_through, completion_of, slot_bytes, tile_bytes
from tilekit.compiler.analysis.scratch import scratch_bytes
from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Block, Kernel, Op, SharedBuffer

_PURPOSES = {
    ttg.ALLOC: "buffer",
    ttg.ALLOC_BARRIERS: "barriers",
    ttg.CONVERT: "layout conversion",
    tt.REDUCE: "reduction across warps",
    tt.SCAN: "scan across warps",
    tt.GATHER: "gather",
    tt.HISTOGRAM: "histogram",
}


@dataclass
class _Request:
    op: Op
    size: int
    alignment: int
    last: Op
    span: range
    task: Block | None
    is_private: bool = False
    offset: int = 0
    guests: tuple[Op, ...] = ()  # allocations that share its bytes

    @property
    def is_momentary(self) -> bool:
        """No two of these overlap, and an unrolled kernel may have thousands."""
        return len(self.span) == 1 and self.task is None and not self.is_private

    def take_in(self, later: _Request) -> None:
        self.guests += (later.op,)
        self.size, self.alignment = max(self.size, later.size), max(self.alignment, later.alignment)
        if later.span.stop > self.span.stop:
            self.last, self.span = later.last, range(self.span.start, later.span.stop)

    def overlaps(self, other: _Request) -> bool:
        run_together = self.task and other.task and self.task is not other.task
        meet = self.span.start < other.span.stop and other.span.start < self.span.stop
        return bool(meet or run_together or self.is_private or other.is_private)


def allocate_shared(kernel: Kernel) -> None:
    """Give every buffer, and every op that needs scratch space, its place in shared memory."""
    _place(kernel, kernel.machine.tuning.private_scratch_bytes)
    # A pipelined kernel that does not fit gives up a stage instead.
    if kernel.shared_bytes > kernel.machine.shared_memory_bytes and not any(
        "loop_line" in op.attrs for op in kernel.walk()
    ):
        _place(kernel, 0)


def _place(kernel: Kernel, most_private_bytes: int) -> None:
    placed, lasting = list[_Request](), list[_Request]()
    for request in sorted(
        _requests(kernel, most_private_bytes), key=lambda request: (request.is_private, -request.size)
    ):
        rivals = lasting if request.is_momentary else placed
        for other in sorted(filter(request.overlaps, rivals), key=lambda other: other.offset):
            if request.offset + request.size > other.offset and request.offset < other.offset + other.size:
                request.offset = -(-(other.offset + other.size) // request.alignment) * request.alignment
        for op in (request.op, *request.guests):
            op.attrs["offset"] = request.offset
        placed.append(request)
        if not request.is_momentary:
            lasting.append(request)
    kernel.buffers = tuple(
        SharedBuffer(
            _purpose(each.op), each.offset, each.size, each.op.origin, each.op.origin, each.last.origin, each.span
        )
        for each in sorted(placed, key=lambda each: each.span.start)
    )


def bytes_of(op: Op, kernel: Kernel) -> int:
    if op.kind.allocates:
        type = op.result.type
        return slot_bytes(type) * max(0, type.slots - 1) + tile_bytes(type)
    return scratch_bytes(op, kernel)


def _purpose(op: Op) -> str:
    if op.kind is ttg.ALLOC and op.result.type.slots > 1:
        return f"{op.result.type.slots} stages of {op.result.type}"
    return f"a {op.result.type} operand" if op.kind is ttg.ALLOC else _PURPOSES.get(op.kind, "atomic result")


def _ends_of_use(allocation: Op) -> list[Op]:
    """A use inside a loop, or a task, keeps the buffer until that ends.

    A producer's multi-buffer is free sooner: once the consumer has done with it, since that awaits every copy.
    """
    users, block = accesses_through(allocation.result), allocation.block
    if "group" in allocation.attrs:
        block = next(op for op in block if op.kind is ttg.TASKS).blocks[0]
        users = [user for user in users if user.ancestor_in(block)]
    return [(end.ancestor_in(block) or end).walk()[-1] for end in map(completion_of, users)]


def _requests(kernel: Kernel, most_private_bytes: int) -> list[_Request]:
    ops, banks = kernel.walk(), kernel.machine.banks
    position = {op: index for index, op in enumerate(ops)}
    requests, private_bytes = dict[Op | int, _Request](), 0
    for op in ops:
        size = bytes_of(op, kernel)
        if not size:
            continue
        last, alignment, is_private = op, banks.chunk_bytes, op.kind is ttg.ALLOC_BARRIERS
        if op.kind is ttg.ALLOC:
            last = max(_ends_of_use(op), key=position.__getitem__, default=op)
            alignment = max(banks.row_bytes, op.result.type.placement.pattern_bytes)
        elif private_bytes + size <= most_private_bytes:
            private_bytes, is_private = private_bytes + size, True
        if op.kind is ttg.ALLOC_BARRIERS:
            last = ops[-1]
        span = range(position[op], position[last] + 1)
        request = _Request(op, size, alignment, last, span, ttg.task_of(op), is_private)
        if (host := requests.setdefault(op.attrs.get("shares", op), request)) is not request:
            host.take_in(request)
    return list(requests.values())
