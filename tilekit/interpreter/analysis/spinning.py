"""What can be told from a `while` loop's IR about whether it waits for another program, and whether it is stuck."""

from __future__ import annotations

from tilekit.compiler.dialects import dbg, scf, tt
from tilekit.compiler.ir import Effect, Op, Value


def polls_of(loop: Op) -> list[Op]:
    """The ops by which it looks at one place in memory again and again."""
    return [op for op in loop.walk() if _polls(loop, op)]


def _polls(loop: Op, op: Op) -> bool:
    if op.kind is tt.LOAD:
        is_uncached = bool(op.attrs.get("volatile")) or op.attrs.get("cache") in (".cg", ".cv")
        return is_uncached or (not op.result.type.shape and is_fixed(loop, op.pointer))
    return op.kind.atomic or (op.kind is tt.INLINE_ASM and bool(op.attrs.get("volatile")))


def is_fixed(loop: Op, value: Value) -> bool:
    """Whether `value` is the same on every iteration of `loop`."""
    pending, seen = [value], {value}
    while pending:
        current = pending.pop()
        if loop.encloses(current):
            if current.op is None or current.op.effect:
                return False
            pending += set(current.op.operands) - seen
            seen.update(current.op.operands)
    return True


def deciding_slots(loop: Op) -> list[int] | None:
    """The carried values that, with memory, decide what the next iteration does. A mere count of tries is not one.

    None if something else may decide it too, such as a clock.
    """
    if any(map(_has_unseen_inputs, loop.walk())):
        return None
    return [slot for slot in range(len(loop.results)) if not _only_feeds_itself(loop, slot)]


def _has_unseen_inputs(op: Op) -> bool:
    if op.kind is tt.INLINE_ASM:
        return True
    return bool(op.results and op.kind.effect & Effect.OTHER) and op.kind is not scf.WHILE


def _only_feeds_itself(loop: Op, slot: int) -> bool:
    pending = [block.arguments[slot] for block in loop.blocks]
    seen = set(pending)
    while pending:
        value = pending.pop()
        for user in value.users:
            if user.kind.terminator and user.block.parent is loop:
                own = len(user.operands) - len(loop.results) + slot
                if any(operand is value for position, operand in enumerate(user.operands) if position != own):
                    return False
            elif user.kind is not dbg.BIND and (user.kind.effect or user.blocks):
                return False
            pending += set(user.results) - seen
            seen.update(user.results)
    return True
