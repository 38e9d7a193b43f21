"""Local simplifications. Each rule looks at one op and gives the value that replaces it, if it can."""

from __future__ import annotations

from collections.abc import Callable

from tilekit.compiler.dialects import arith, scf, tt
from tilekit.compiler.dialects.arith import constant_of
from tilekit.compiler.dialects.numbers import represent
from tilekit.compiler.ir import Block, Kernel, Op, OpDef, TileType, Value, scalar
from tilekit.compiler.passes.cleanup.inline import replace_with_block
from tilekit.compiler.rewrite import constants
from tilekit.compiler.rewrite.expressions import ExpressionBuilder

Rule = Callable[[ExpressionBuilder, Op], Value | None]


def fold(kernel: Kernel) -> None:
    """Compute what is constant, drop what has no effect, and do arithmetic before broadcasting rather than after."""
    _fold_block(ExpressionBuilder(kernel), kernel.body)


def _fold_block(builder: ExpressionBuilder, block: Block) -> None:
    op = block.first
    while op is not None:
        previous = op.previous
        changed = _fold_op(builder.before(op), op)
        # After a change, go back over the ops that it made.
        op = (previous.next if previous else block.first) if changed else op.next


def _fold_op(builder: ExpressionBuilder, op: Op) -> bool:
    if op.kind is scf.IF and (condition := constant_of(op.operand("condition"))) is not None:
        replace_with_block(op, op.blocks[0 if condition else 1])
        return True
    if op.blocks:
        for block in op.blocks:
            _fold_block(builder, block)
        return _fold_if(builder.before(op), op) if op.kind is scf.IF else op.kind is scf.FOR and _fold_for(op)
    if op.kind.access and not op.kind.asynchronous:
        if op.mask is not None and constant_of(op.mask) == 1:
            op.set_operands(op.operands[: op.position("mask")])  # and with it a load's `other`
        return False
    if len(op.results) != 1 or op.effect:
        return False
    for rule in (*_ELEMENTWISE, *_RULES.get(op.kind, ())) if op.kind.elementwise else _RULES.get(op.kind, ()):
        if (replacement := rule(builder, op)) is not None:
            op.replace_with([replacement])
            return True
    return False


def _fold_if(builder: ExpressionBuilder, op: Op) -> bool:
    """An `if` whose arms only choose between existing values is a select."""
    for arm in op.blocks:
        for nested in arm:
            if nested.kind is arith.CONSTANT:
                nested.move_before(op)
    choices = zip(op.results, *(arm.terminator.operands for arm in op.blocks), strict=True)
    for result, chosen, otherwise in choices:
        if result.users and not op.encloses(chosen) and not op.encloses(otherwise) and not result.type.is_shared:
            result.replace_uses(builder.select(op.operand("condition"), chosen, otherwise))
            return True
    return False


def _fold_for(op: Op) -> bool:
    (body,) = op.blocks
    initial = op.variadic("carried")
    start, stop, step = (constant_of(op.operand(name)) for name in ("start", "stop", "step"))
    if start is not None and stop is not None and start >= stop:
        op.replace_with(initial)
        return True
    if start is not None and stop is not None and step is not None and start + step >= stop:
        for argument, value in zip(body.arguments, (op.operand("start"), *initial), strict=True):
            argument.replace_uses(value)
        replace_with_block(op, body)
        return True
    changed = False
    for first, argument, last, result in zip(
        initial, body.arguments[1:], body.terminator.operands, op.results, strict=True
    ):
        if last in (argument, first) and (argument.users or result.users):
            argument.replace_uses(first)
            result.replace_uses(first)
            changed = True
        elif twin := _twin_of_counter(op, first, argument, last):
            twin.replace_uses(body.arguments[0])
            changed = True
    return changed


def _twin_of_counter(loop: Op, first: Value, argument: Value, last: Value) -> Value | None:
    """What equals the counter, of a carried number that goes up by the loop's step.

    That is `argument` if the number begins at the loop's start, and `last` if it begins one step before.
    """
    start, step, rise = loop.operand("start"), loop.operand("step"), last.made_by(arith.ADD)
    if not rise or rise.operands[0] is not argument or not _are_equal(rise.operands[1], step):
        return None
    if _are_equal(first, start):
        return argument if set(argument.users) - {rise} else None  # its own sum is not worth another round
    behind = first.made_by(arith.SUB)
    return last if behind and all(map(_are_equal, behind.operands, (start, step))) else None


def _are_equal(left: Value, right: Value) -> bool:
    """`cse` has yet to merge the constants and the grid's numbers."""
    one, other = (each.made_by(arith.CONSTANT, tt.PROGRAM_ID, tt.NUM_PROGRAMS) for each in (left, right))
    are_alike = one and other and (one.kind, one.attrs, left.type) == (other.kind, other.attrs, right.type)
    return left is right or bool(are_alike)


def _all_constant(builder: ExpressionBuilder, op: Op) -> Value | None:
    numbers = [constant_of(operand) for operand in op.operands]
    if not numbers or None in numbers:
        return None
    if op.kind is tt.HINT:
        return op.operand("source")
    number = constants.evaluate(op, numbers)
    return None if number is None else builder.constant(number, op.result.type)


def _before_broadcast(builder: ExpressionBuilder, op: Op) -> Value | None:
    result = op.result.type
    if not result.shape or not op.operands or op.kind in (tt.HINT, tt.INLINE_ASM):
        return None
    makers = [operand.made_by(tt.SPLAT, tt.BROADCAST, arith.CONSTANT) for operand in op.operands]
    sources = [maker for maker in makers if maker is not None]
    small = {maker.operand("source").type.with_dtype(result.dtype) for maker in sources if maker.kind is tt.BROADCAST}
    if len(sources) < len(makers) or len(small) > 1:
        return None
    type = small.pop() if small else scalar(result.dtype)
    operands = [
        builder.spread(maker.operand("source"), type)
        if maker.operands
        else builder.constant(maker.attrs["value"], type.with_dtype(maker.result.type.dtype))
        for maker in sources
    ]
    return builder.spread(builder.value(op.kind, operands, type, **op.attrs), result)


def _identity(builder: ExpressionBuilder, op: Op) -> Value | None:
    left, right = op.operands
    if op.kind.commutative and constant_of(left) is not None:
        left, right = right, left
    kind, number, dtype = op.kind, constant_of(right), right.type.dtype
    if number is None:
        return left if left is right and kind in (arith.AND, arith.OR) else None
    if not dtype.is_int():
        return left if number == 1 and kind in (arith.MUL, arith.DIV) else None
    all_ones = represent(-1, dtype)
    if number == {arith.MUL: 1, arith.DIV: 1, arith.AND: all_ones, arith.REM: None}.get(kind, 0):
        return left
    if number == {arith.MUL: 0, arith.AND: 0, arith.OR: all_ones}.get(kind):
        return right
    return builder.constant(0, left.type) if kind is arith.REM and number == 1 else None


def _select(builder: ExpressionBuilder, op: Op) -> Value | None:
    condition, chosen, otherwise = op.operands
    if chosen is otherwise or otherwise.made_by(tt.POISON):
        return chosen
    if (truth := constant_of(condition)) is not None:
        return chosen if truth else otherwise
    is_copy = chosen.type == condition.type and (constant_of(chosen), constant_of(otherwise)) == (1, 0)
    return condition if is_copy else None


def _accumulate_in_dot(builder: ExpressionBuilder, op: Op) -> Value | None:
    for product, addend in (op.operands, op.operands[::-1]):
        dot = product.made_by(tt.DOT)
        if dot and dot.operand("left").type.dtype.is_fp8():
            continue  # tensor cores add such products with few bits, and a separate sum is how kernels ask for more
        if dot and dot.block is op.block and product.users == {op: 1} and constant_of(dot.operand("accumulator")) == 0:
            operands = [dot.operand("left"), dot.operand("right"), addend]
            fused = builder.before(op, source=dot).create(tt.DOT, operands, [product.type], **dot.attrs)
            fused.origin = builder.kernel.origins.merge(fused.origin, op.origin)
            return fused.result
    return None


def _rearranged_uniform(builder: ExpressionBuilder, op: Op) -> Value | None:
    """Every element is the same, so the arrangement does not matter."""
    (source,) = op.operands
    if source.type == op.result.type and op.kind is not tt.PERMUTE:
        return source
    if (number := constant_of(source)) is not None:
        return builder.constant(number, op.result.type)
    splat = source.made_by(tt.SPLAT)
    return builder.spread(splat.operand("source"), op.result.type) if splat else None


def _twice(builder: ExpressionBuilder, op: Op) -> Value | None:
    inner = op.operand("source").made_by(op.kind)
    return builder.value(op.kind, inner.operands, op.result.type) if inner else None


def _permute(builder: ExpressionBuilder, op: Op) -> Value | None:
    (source,), order = op.operands, op.attrs["order"]
    if list(order) == sorted(order):
        return source
    inner = source.made_by(tt.PERMUTE)
    if inner is None:
        return None
    composed = tuple(inner.attrs["order"][axis] for axis in order)
    return builder.value(tt.PERMUTE, inner.operands, op.result.type, order=composed)


def _single_index(builder: ExpressionBuilder, op: Op) -> Value | None:
    type: TileType = op.result.type
    return builder.constant(op.attrs["start"], type) if type.numel == 1 else None


_ELEMENTWISE: tuple[Rule, ...] = _all_constant, _before_broadcast
_RULES: dict[OpDef, tuple[Rule, ...]] = {
    **dict.fromkeys(
        [arith.SUB, arith.MUL, arith.DIV, arith.REM, arith.AND, arith.OR, arith.XOR, arith.SHL, arith.SHR, tt.ADDPTR],
        (_identity,),
    ),
    arith.ADD: (_identity, _accumulate_in_dot),
    arith.SELECT: (_select,),
    tt.RANGE: (_single_index,),
    tt.SPLAT: (_rearranged_uniform,),
    tt.BROADCAST: (_rearranged_uniform, _twice),
    tt.RESHAPE: (_rearranged_uniform, _twice),
    tt.PERMUTE: (_rearranged_uniform, _permute),
}
