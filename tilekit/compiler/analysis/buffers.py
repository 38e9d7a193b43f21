"""Which allocation a reference to shared memory leads back to, and which ops reach an allocation."""

from __future__ import annotations

from tilekit.compiler.dialects import scf, ttg
from tilekit.compiler.ir import Op, TileType, Value


def tile_bytes(type: TileType) -> int:
    size = type.numel * type.element_bytes
    if type.is_shared and type.placement.skew_bytes:
        size += type.numel // type.shape[type.placement.contiguous_axis] * type.placement.skew_bytes
    return size


def slot_bytes(type: TileType) -> int:
    """From one tile of a multi-buffer to the next. Hardware swizzles by address, so each starts a whole pattern."""
    return max(tile_bytes(type), type.placement.pattern_bytes)


def allocations_of(buffer: Value) -> list[Op]:
    """More than one only where a branch or a loop chooses between buffers."""
    found, pending, seen = [], [buffer], set()
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            if value.op and value.op.kind.allocates:
                found.append(value.op)
            elif tied := scf.tied_values(value):
                pending += tied
            elif value.op is not None:
                pending += [operand for operand in value.op.operands if operand.type.is_shared]
    return found


def accesses_through(buffer: Value) -> list[Op]:
    """The ops that use `buffer` or any view of it, in no order."""
    found, pending, seen = [], [buffer], {buffer}
    while pending:
        for user in pending.pop().users:
            holder = user.block.parent if user.kind.terminator else user
            assert holder is not None
            onward = [*holder.results, *(argument for block in holder.blocks for argument in block.arguments)]
            views = [value for value in onward if value.type.is_shared and value not in seen]
            seen.update(views)
            pending += views
            found.append(user)
    return found


def completion_of(op: Op) -> Op:
    """The first later op by which `op` has surely finished with its buffers."""
    if op.kind not in ttg.WAITS:
        return op
    current = op
    while True:
        while current.next is not None:
            current = current.next
            if current.kind is ttg.WAITS[op.kind] and not current.attrs["pending"]:
                return current
        if current.block.parent is None:
            return current
        current = current.block.parent
