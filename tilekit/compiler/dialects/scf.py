"""Structured control flow. Values enter a block as its arguments and leave through its terminator."""

from __future__ import annotations

from tilekit.compiler.dialects.rules import anything, require, types_of
from tilekit.compiler.ir import FLAG, Attribute, Effect, Op, Value, define, scalar
from tilekit.language import dtypes

FOR_BOUNDS = 3  # start, stop and step come before the carried values


def _if_rule(op: Op) -> str | None:
    (condition,) = op.operands
    fits = len(op.blocks) == 2 and all(types_of(arm.terminator.operands) == types_of(op.results) for arm in op.blocks)
    return require(fits and condition.type == scalar(dtypes.int1), "needs an int1 and two arms that yield its results")


def _for_rule(op: Op) -> str | None:
    (body,) = op.blocks
    if len({*types_of(op.operands[:FOR_BOUNDS]), body.arguments[0].type}) != 1:
        return "has bounds of different types"
    sides = op.operands[FOR_BOUNDS:], body.arguments[1:], body.terminator.operands
    return require(all(types_of(side) == types_of(op.results) for side in sides), "changes a carried value's type")


def _while_rule(op: Op) -> str | None:
    test, body = op.blocks
    sides = op.operands, test.arguments, test.terminator.operands[1:], body.arguments, body.terminator.operands
    return require(all(types_of(side) == types_of(op.results) for side in sides), "changes a carried value's type")


# The keywords of `tl.range`. Passes read `num_stages`, `loop_unroll_factor` and `disable_licm`.
_LOOP_HINTS = dict.fromkeys(
    ("num_stages", "loop_unroll_factor", "disallow_acc_multi_buffer", "flatten", "warp_specialize", "disable_licm"),
    Attribute(int | bool),
)

IF = define(
    "scf.if",
    "run the first block if the condition is true, else the second",
    _if_rule,
    operands="condition",
    control_flow=True,
)
FOR = define(
    "scf.for",
    "run the block for start, start + step, ... while that is below stop",
    _for_rule,
    operands="start stop step *carried",
    # `over_programs`: each iteration is a program of its own, so their accesses have no order.
    attributes=_LOOP_HINTS | {"over_programs": FLAG},
    control_flow=True,
    loop=True,
)
WHILE = define(
    "scf.while",
    "run the first block, and the second for as long as it says so",
    _while_rule,
    Effect.OTHER,
    operands="*carried",
    control_flow=True,
    loop=True,
)
YIELD = define(
    "scf.yield", "end a block, giving its results", anything, Effect.OTHER, operands="*values", terminator=True
)
CONDITION = define(
    "scf.condition",
    "end a while loop's test: go on if the condition is true, passing the values",
    lambda op: require(op.operand("condition").type == scalar(dtypes.int1), "needs an int1"),
    Effect.OTHER,
    operands="condition *values",
    terminator=True,
)


def slot_of(value: Value) -> tuple[Op, int] | None:
    """The branch or loop through which `value` flows, and which of its results that becomes."""
    op = value.op or value.block.parent
    if op is None or not op.kind.control_flow:
        return None
    index = value.index - (op.kind is FOR and value.op is None)
    return (op, index) if index >= 0 else None


def slot_values(op: Op, index: int) -> list[Value]:
    """The result in one slot, and the block arguments that stand for it inside a loop."""
    from_end = index - len(op.results)
    return [op.results[index], *(block.arguments[from_end] for block in op.blocks if op.kind is not IF)]


def slot_sources(op: Op, index: int) -> list[tuple[Op, int]]:
    """The operands that feed one slot, each as its user and its position there."""
    users = [*([] if op.kind is IF else [op]), *(block.terminator for block in op.blocks)]
    return [(user, len(user.operands) - len(op.results) + index) for user in users]


def tied_values(value: Value) -> list[Value]:
    """All that must have the same type as `value`, because they share its slot."""
    slot = slot_of(value)
    return [*slot_values(*slot), *(user.operands[index] for user, index in slot_sources(*slot))] if slot else []
