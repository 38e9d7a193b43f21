"""Edits to loops and branches that several passes make."""

from __future__ import annotations

from tilekit.compiler.dialects import arith, scf
from tilekit.compiler.ir import Block, Op, TileType, Value
from tilekit.compiler.rewrite.expressions import ExpressionBuilder


def carry(loop: Op, initial: Value, name: str = "") -> tuple[Value, Value]:
    """Add a carried value that starts as `initial`. Gives what the body sees, and the loop's new result.

    It passes through each iteration unchanged until `set_next` says otherwise.
    """
    body = loop.blocks[0]
    argument = body.add_argument(initial.type, name)
    loop.set_operands((*loop.operands, initial))
    body.terminator.set_operands((*body.terminator.operands, argument))
    loop.results.append(Value(initial.type, loop, name))
    return argument, loop.results[-1]


def carry_through_while(loop: Op, initial: Value, name: str = "") -> Value:
    """Add a carried value, as the last argument and the last result of each block. Gives the loop's new result."""
    loop.set_operands((*loop.operands, initial))
    for block in loop.blocks:
        block.terminator.set_operands((*block.terminator.operands, block.add_argument(initial.type, name)))
    loop.results.append(Value(initial.type, loop, name))
    return loop.results[-1]


def set_next(argument: Value, value: Value) -> None:
    argument.block.terminator.set_operand(argument.index - 1, value)


def next_of(argument: Value) -> Value:
    """What a `for` loop's carried value will be in the next iteration."""
    return argument.block.terminator.operands[argument.index - 1]


def initial_of(argument: Value) -> Value:
    loop = argument.block.parent
    assert loop is not None
    return loop.operands[scf.FOR_BOUNDS + argument.index - 1]


def add_result(branch: Op, chosen: Value, otherwise: Value) -> Value:
    for arm, value in zip(branch.blocks, (chosen, otherwise), strict=True):
        arm.terminator.set_operands((*arm.terminator.operands, value))
    branch.results.append(Value(chosen.type, branch, chosen.name))
    return branch.results[-1]


def add_slot(op: Op, type: TileType, name: str = "") -> tuple[Value, list[Value]]:
    """A new result of any branch or loop, and what each block of a loop sees of it. The caller must `feed` it."""
    op.results.append(Value(type, op, name))
    return op.results[-1], [block.add_argument(type, name) for block in op.blocks if op.kind.loop]


def feed(user: Op, value: Value) -> None:
    """Give a loop the first value of a new slot, or a terminator the next."""
    user.set_operands((*user.operands, value))


def only_if(builder: ExpressionBuilder, condition: Value) -> Op:
    """Make a branch with no results. Gives the end of the arm that runs if `condition` holds."""
    arms = Block(), Block()
    for arm in arms:
        with builder.inside(arm):
            builder.create(scf.YIELD)
    builder.create(scf.IF, [condition], [], arms)
    return arms[0].terminator


def trip_count(loop: Op) -> int | None:
    """How often `loop` runs, if that is the same in every launch."""
    start, stop, step = loop.operands[: scf.FOR_BOUNDS]
    first, last, stride = map(arith.constant_of, (start, stop, step))
    if (sum := stop.made_by(arith.ADD)) and sum.operands[0] is start:
        first, last = 0, arith.constant_of(sum.operands[1])
    return None if first is None or last is None or not stride else len(range(int(first), int(last), int(stride)))


def is_shorter_than(loop: Op, iterations: int) -> bool:
    """Whether `loop` is known to run, but fewer times than so many."""
    return 0 < (trip_count(loop) or 0) < iterations


def limit_for_going_on(builder: ExpressionBuilder, loop: Op) -> Value:
    """`counter + step < stop` holds for the counters below this. Unlike that sum, it cannot wrap."""
    _, stop, step = loop.operands[: scf.FOR_BOUNDS]
    least = builder.apply(arith.ADD, step, stop.type.dtype.get_int_min_value())
    return builder.apply(arith.SUB, builder.apply(arith.MAX, stop, least), step)


def can_unroll(loop: Op, times: int) -> bool:
    """Whether the step is a positive constant, and so small that `times` of them fit the counter's dtype."""
    step = loop.operand("step")
    return bool(0 < (arith.constant_of(step) or 0) * times <= step.type.dtype.get_int_max_value())


def unroll(builder: ExpressionBuilder, loop: Op, times: int) -> Op:
    """Gives a new loop that makes `times` iterations at once. `loop` follows it, and makes those left over."""
    (start, stop, step, *initial), old = loop.operands, loop.blocks[0]
    stride = builder.before(loop).apply(arith.MUL, step, times)
    distance = builder.apply(arith.MAX, builder.apply(arith.SUB, builder.apply(arith.MAX, stop, start), start), 0)
    end = builder.apply(
        arith.ADD, start, builder.apply(arith.SUB, distance, builder.apply(arith.REM, distance, stride))
    )
    body = Block(argument.type for argument in old.arguments)
    with builder.inside(body):
        counter, *carried = body.arguments
        for _ in range(times):
            mapping = dict(zip(old.arguments, [counter, *carried], strict=True))
            for op in list(old)[:-1]:
                builder.clone(op, mapping)
            carried = [mapping.get(value, value) for value in old.terminator.operands]
            counter = builder.apply(arith.ADD, counter, step)
        builder.create(scf.YIELD, carried)
    unrolled = builder.create(
        scf.FOR, [start, end, stride, *initial], [each.type for each in initial], [body], **loop.attrs
    )
    loop.set_operands([end, stop, step, *unrolled.results])
    return unrolled
