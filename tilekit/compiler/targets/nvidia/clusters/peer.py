"""What the other block of a pair, the *peer*, computes. A block works that out by repeating its own scalar code.

The two are *together* for as long as they have taken the same branches and made as many iterations. Each can tell from
both sets of values, so they always agree on it. Once apart they stay so, and the peer's values mean nothing.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable

from tilekit.compiler.dialects import arith, scf, tt
from tilekit.compiler.ir import Block, Op, Value
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.loops import initial_of, next_of

_KEEPS_A_DIFFERENCE = (arith.ADD, arith.SUB, arith.MUL, arith.REM, arith.CAST, tt.ADDPTR, tt.HINT)


def values_that_may_differ(ids: Iterable[Value], followed: Collection[Op]) -> set[Value]:
    """All that depend on `ids`. Blocks that are together take the same path through the `followed` control flow."""
    pending, found = list(ids), set[Value]()
    while pending:
        value = pending.pop()
        if value in found:
            continue
        found.add(value)
        for user in value.users:
            holder = user.block.parent if user.kind.terminator else user
            assert holder is not None
            if holder not in followed:
                pending += [op for op in (holder, *holder.ancestors()) if op not in followed][-1].results
                continue
            for index in range(len(holder.results)):
                if any(op.operands[place] is value for op, place in scf.slot_sources(holder, index)):
                    pending += scf.slot_values(holder, index)
            if user.kind is scf.FOR and value in (user.operand("start"), user.operand("step")):
                pending.append(user.blocks[0].arguments[0])
    return found


def usually_differs(value: Value, ids: Collection[Value]) -> bool:
    """Whether it comes from one of `ids` with no division, or the like, that would give neighbours the same number."""
    pending, seen = [value], set[Value]()
    while pending:
        if (value := pending.pop()) in ids:
            return True
        if value not in seen:
            seen.add(value)
            if op := value.made_by(*_KEEPS_A_DIFFERENCE):
                pending += op.operands[: 1 if op.kind is arith.REM else None]
            elif value.op is None and (loop := value.block.parent) and loop.kind is scf.FOR:
                pending.append(initial_of(value) if value.index else loop.operand("start"))
    return False


def inputs_of(loop: Op, values: Iterable[Value]) -> list[Value]:
    """What is made before a `for` loop, and with the counter decides `values` in each iteration."""
    pending, seen, found = list(values), set[Value](), []
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if not loop.encloses(value):
            found.append(value)
        elif value.op is not None:
            pending += [operand for op in value.op.walk() for operand in op.operands]
        elif value.index and value.block.parent is loop:
            pending += [initial_of(value), next_of(value)]
    return found


class Peer:
    """`values` has the peer's for each of the block's own that may differ."""

    def __init__(self, builder: ExpressionBuilder, differing: set[Value]) -> None:
        self.builder, self.differing = builder, differing
        self.values: dict[Value, Value] = {}

    def __getitem__(self, own: Value) -> Value:
        return self.values.get(own, own)

    def agrees(self, condition: Value, values: Iterable[Value]) -> Value:
        """Whether `condition` holds, and each of `values` is the same for the peer."""
        for own in values:
            if self[own] is not own:
                condition = self.builder.apply(arith.AND, condition, self.builder.compare("eq", own, self[own]))
        return condition

    def repeat(self, op: Op, together: Value) -> None:
        """Only what the peer really does may read memory or loop."""
        if self.differing.isdisjoint(op.results):
            return
        builder = self.builder.after(op)
        if not op.blocks and not op.effect:
            builder.clone(op, self.values)
            return
        arms = Block(), Block()
        with builder.inside(arms[0]):
            builder.create(scf.YIELD, builder.clone(op, self.values).results)
        with builder.inside(arms[1]):
            builder.create(scf.YIELD, op.results)
        branch = builder.create(scf.IF, [together], [each.type for each in op.results], arms)
        self.values.update(zip(op.results, branch.results, strict=True))
