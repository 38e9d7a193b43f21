"""What a value depends on."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from tilekit.compiler.dialects import scf, tt, ttg
from tilekit.compiler.ir import Op, Value


def backward_slice(roots: Iterable[Op | Value]) -> set[Op | Value]:
    """Every op that must run, and every value that must be right, for `roots`: the branches and loops around too."""
    pending, needed = list(roots), set[Op | Value]()
    while pending:
        item = pending.pop()
        if item not in needed:
            needed.add(item)
            pending += _needs_of_op(item) if isinstance(item, Op) else _needs_of_value(item)
    return needed


def _needs_of_op(op: Op) -> list[Op | Value]:
    needs: list[Op | Value] = [op.block.parent] if op.block.parent else []
    if op.kind is scf.FOR:
        return [*needs, *op.operands[: scf.FOR_BOUNDS]]
    if op.kind is scf.WHILE:
        return [*needs, op.blocks[0].terminator.operands[0]]
    if op.kind is not scf.IF:
        needs += [value for block in op.blocks for value in block.terminator.operands]
    return [*needs, *op.operands]


def _needs_of_value(value: Value) -> list[Op | Value]:
    owner = value.op or value.block.parent
    if owner is None:
        return []
    return [owner, *scf.tied_values(value)] if owner.kind.control_flow else [owner]


def sources(values: Iterable[Value], through: Callable[[Op], bool]) -> list[Value]:
    """Walk back from `values` over the ops that `through` admits, and give the values at which that ends."""
    pending, seen, found = list(values), set(), []
    while pending:
        value = pending.pop()
        if value not in seen:
            seen.add(value)
            if value.op is not None and through(value.op):
                pending += value.op.operands
            else:
                found.append(value)
    return found


def is_local(op: Op) -> bool:
    """Whether `op` only rearranges its operands, or combines them element by element."""
    rearranges = op.kind.rearranges and op.kind not in (tt.SPLAT, ttg.CONVERT)  # these begin a tile, or a layout
    return rearranges or (op.kind.elementwise and not op.effect)


def loads_feeding_dots(loop: Op, fewest_axes: int = 2) -> dict[Op, Op]:
    """The loads directly in the body of `loop` that go into a dot's operand, in order, each with its first dot."""
    body = loop.blocks[0]
    found: dict[Op, Op] = {}
    for dot in body.walk():
        if dot.kind is tt.DOT:
            for value in sources(dot.operands[:2], lambda op: is_local(op) and op.ancestor_in(body) is not None):
                load = value.made_by(tt.LOAD, tt.BLOCK_LOAD)
                if load and load.block is body and sum(size > 1 for size in value.type.shape) >= fewest_axes:
                    found.setdefault(load, dot)
    return {op: found[op] for op in body if op in found}


def loop_around(op: Op) -> Op | None:
    """The innermost."""
    return next((holder for holder in op.ancestors() if holder.kind.loop), None)


def loops_in_program(op: Op) -> list[Op]:
    """Those around `op` that the user wrote, innermost first. A persistent kernel's loop over programs is not one."""
    return [holder for holder in op.ancestors() if holder.kind.loop and "over_programs" not in holder.attrs]


def loops_between(value: Value, user: Op) -> list[Op]:
    """The loops around `user` that `value` is made before, innermost first."""
    return [op for op in user.ancestors() if op.kind.loop and not op.encloses(value)]


def innermost_loops(ops: Iterable[Op]) -> list[Op]:
    loops = (op for op in ops if op.kind is scf.FOR)
    return [loop for loop in loops if not any(op.kind.loop for op in loop.blocks[0].walk())]
