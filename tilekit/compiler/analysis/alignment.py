"""What is known of the pattern of numbers in each tile: the facts that decide how wide an access may be.

Along each axis a tile is cut into aligned runs, and three powers of two describe them:

    contiguity     in runs of this length, each element is the previous one plus 1 (for pointers, one element on)
    divisibility   the first element of each of those runs is a multiple of this (for pointers, in bytes)
    constancy      in runs of this length, all elements are equal

`pid * 128 + arange(0, 128)` has contiguity 128 and divisibility 128. Compared with an `n` that is a multiple of 16,
it gives a mask of constancy 16, so a thread may load 4 neighbours under one predicate.

`/` and `%` keep these patterns only for dividends that are not negative, which the pass `bound-dividends` marks.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

from tilekit.compiler.dialects import arith, scf, tt
from tilekit.compiler.ir import Block, Kernel, Op, OpDef, TileType, Value

_LARGEST = 1 << 30


class Runs(NamedTuple):
    contiguity: int = 1
    divisibility: int = 1
    constancy: int = 1


class Pattern(NamedTuple):
    """A scalar has one axis. `unit` is the step between contiguous elements.

    A pattern that `is_assumed` rests on a hint, or on a dividend's not wrapping. Only addresses and masks use it.
    """

    axes: tuple[Runs, ...]
    unit: int = 1
    is_assumed: bool = False

    def divisibility_at(self, axis: int, length: int) -> int:
        """What divides the first element of each run of `length`."""
        runs = self.axes[axis]
        return runs.divisibility if length >= runs.contiguity else min(runs.divisibility, length * self.unit)

    @property
    def factor(self) -> int:
        """What divides every element."""
        return max(self.divisibility_at(axis, 1) for axis in range(len(self.axes)))


Patterns = dict[Value, Pattern]


def find_patterns(kernel: Kernel) -> Patterns:
    patterns = {each: _uniform(each.type, kernel.divisibility.get(each, 1)) for each in kernel.body.arguments}
    _visit(kernel.body, patterns, {})
    return patterns


def power_dividing(number: int) -> int:
    return min(number & -number, _LARGEST) or _LARGEST


def _unit(type: TileType) -> int:
    return max(1, type.dtype.element_ty.itemsize) if type.dtype.is_ptr() else 1


def _pattern(type: TileType, axes: Sequence[Runs]) -> Pattern:
    return Pattern(tuple(axes), _unit(type))


@lru_cache(1024)
def _uniform(type: TileType, factor: int) -> Pattern:
    return _pattern(type, [Runs(1, factor, size) for size in type.shape or (1,)])


@lru_cache(1024)
def _unknown(type: TileType) -> Pattern:
    return _pattern(type, [Runs()] * max(1, type.rank))


def _either(left: Pattern, right: Pattern, chooser: Pattern | None = None) -> Pattern:
    axes = []
    for axis, (first, second) in enumerate(zip(left.axes, right.axes, strict=True)):
        limit = chooser.axes[axis].constancy if chooser else _LARGEST
        length = min(first.contiguity, second.contiguity, limit)
        factor = min(left.divisibility_at(axis, length), right.divisibility_at(axis, length))
        axes.append(Runs(length, factor, min(first.constancy, second.constancy, limit)))
    return Pattern(tuple(axes), left.unit, left.is_assumed or right.is_assumed)


def _visit(block: Block, patterns: Patterns, seen: dict[Op, list[Pattern]]) -> None:
    """`seen` has each op's operands as they were last time. A loop is visited until they settle, and few change."""
    for op in block:
        if op.kind.loop:
            _visit_loop(op, patterns, seen)
            continue
        for nested in op.blocks:
            patterns.update({argument: _unknown(argument.type) for argument in nested.arguments})
            _visit(nested, patterns, seen)
        if op.kind is scf.IF:
            for index, result in enumerate(op.results):
                patterns[result] = reduce(_either, (patterns[arm.terminator.operands[index]] for arm in op.blocks))
        elif len(op.results) == 1 and (rule := _RULES.get(op.kind, _other if op.kind.elementwise else None)):
            operands = [patterns[operand] for operand in op.operands]
            if seen.get(op) == operands:
                continue
            seen[op] = operands
            axes, unit, _ = rule(op, *operands)
            is_assumed = op.kind in (tt.HINT, arith.DIV, arith.REM) or any(each.is_assumed for each in operands)
            patterns[op.result] = Pattern(axes, unit, is_assumed)
        else:
            patterns.update({result: _unknown(result.type) for result in op.results})


def may_round_up(op: Op) -> bool:
    """Whether `op` divides what may be negative. A shift, a mask and a narrowing cast always round down."""
    is_division = op.kind in (arith.DIV, arith.REM) and not op.result.type.dtype.is_int_unsigned()
    return is_division and not op.attrs.get("not_negative")


def _visit_loop(op: Op, patterns: Patterns, seen: dict[Op, list[Pattern]]) -> None:
    body = op.blocks[-1]
    if op.kind is scf.FOR:
        patterns[body.arguments[0]] = _either(patterns[op.operands[0]], patterns[op.operands[2]])
    carried = [patterns[initial] for initial in op.operands[len(op.operands) - len(op.results) :]]
    while True:
        for index, pattern in enumerate(carried):
            patterns.update(dict.fromkeys(scf.slot_values(op, index), pattern))
        for block in op.blocks:
            _visit(block, patterns, seen)
        yielded = (patterns[value] for value in body.terminator.operands)
        previous, carried = carried, list(map(_either, carried, yielded))
        if carried == previous:
            return


def _with_factor(op: Op, factor: int, *operands: Pattern) -> Pattern:
    """An element-wise result that is contiguous nowhere."""
    shape = op.result.type.shape or (1,)
    constancies = (min([size, *(each.axes[axis].constancy for each in operands)]) for axis, size in enumerate(shape))
    return _pattern(op.result.type, [Runs(1, min(factor, _LARGEST), constancy) for constancy in constancies])


def _other(op: Op, *operands: Pattern) -> Pattern:
    is_function = op.kind not in (tt.INLINE_ASM, tt.MAP) and (op.kind is tt.LOAD or not op.effect)
    return _with_factor(op, 1, *operands) if is_function else _unknown(op.result.type)


def _constant(op: Op) -> Pattern:
    value = op.attrs["value"]
    return _uniform(op.result.type, power_dividing(value) if isinstance(value, int) else 1)


def _sum(op: Op, left: Pattern, right: Pattern) -> Pattern:
    axes = []
    for axis, (first, second) in enumerate(zip(left.axes, right.axes, strict=True)):
        swapped = 1 if op.kind is arith.SUB else min(first.constancy, second.contiguity)
        length = max(min(first.contiguity, second.constancy), swapped)
        factor = min(left.divisibility_at(axis, length), right.divisibility_at(axis, length) * left.unit)
        if not op.result.type.dtype.is_ptr() and op.result.type.dtype.primitive_bitwidth < 32:
            length = factor = 1  # narrow sums wrap in earnest
        axes.append(Runs(length, factor, min(first.constancy, second.constancy)))
    return _pattern(op.result.type, axes)


def _shift_left(op: Op, value: Pattern, count: Pattern) -> Pattern:
    return _with_factor(op, value.factor << min(max(int(arith.constant_of(op.operands[1]) or 0), 0), 30), value, count)


def _whole_runs(value: Pattern, bound: Pattern, axis: int, factor: int) -> int:
    """The length of runs of `value` that never straddle a multiple of `factor`, while `bound` stays the same."""
    runs = value.axes[axis]
    return min(runs.contiguity, runs.divisibility, bound.axes[axis].constancy, factor)


def _stepped(result: Pattern, value: Pattern, bound: Pattern, factor: int) -> Pattern:
    """`result` changes only where `value` passes a multiple of `factor`."""
    axes = [
        runs._replace(constancy=max(runs.constancy, _whole_runs(value, bound, axis, factor)))
        for axis, runs in enumerate(result.axes)
    ]
    return result._replace(axes=tuple(axes))


def _quotient(op: Op, value: Pattern, divisor: Pattern) -> Pattern:
    number = arith.constant_of(op.operands[1])
    if not op.result.type.dtype.is_int():
        return _other(op, value, divisor)
    if op.kind is arith.SHR:
        number = 1 << int(number) if number is not None and 0 <= number < 31 else None
    step = power_dividing(int(number)) if number else 1 if op.kind is arith.SHR else divisor.factor
    result = _with_factor(op, max(1, value.factor // step) if number == step else 1, value, divisor)
    return result if may_round_up(op) else _stepped(result, value, divisor, step)


def _remainder(op: Op, value: Pattern, divisor: Pattern) -> Pattern:
    axes = []
    for axis, runs in enumerate(_with_factor(op, 1, value, divisor).axes):
        length = 1 if may_round_up(op) else _whole_runs(value, divisor, axis, divisor.factor)
        axes.append(Runs(length, min(value.divisibility_at(axis, length), divisor.factor), runs.constancy))
    return _pattern(op.result.type, axes)


def _and(op: Op, value: Pattern, mask: Pattern) -> Pattern:
    number = arith.constant_of(op.operands[1])
    if isinstance(number, int) and number > 0 and number & (number + 1) == 0:
        return _remainder(op, value, _uniform(op.result.type, number + 1))
    return _with_factor(op, max(value.factor, mask.factor), value, mask)


def _compare(op: Op, left: Pattern, right: Pattern) -> Pattern:
    result = _with_factor(op, 1, left, right)
    if op.attrs["predicate"] in ("lt", "ge"):
        return _stepped(result, left, right, right.factor)
    return _stepped(result, right, left, left.factor) if op.attrs["predicate"] in ("gt", "le") else result


def _cast(op: Op, source: Pattern) -> Pattern:
    old, new = op.operands[0].type, op.result.type
    if old.dtype.is_floating() or new.dtype.is_floating() or new.dtype.is_bool():
        return _with_factor(op, 1, source)
    if _unit(old) == _unit(new) and new.dtype.primitive_bitwidth >= 32:
        return source
    if old.dtype.is_ptr() or new.dtype.is_ptr():
        return _with_factor(op, source.factor, source)
    limit = 1 << (new.dtype.primitive_bitwidth - 1)
    return _remainder(op, source, _uniform(new, limit))


def _hint(op: Op, source: Pattern) -> Pattern:
    axes = list(source.axes)
    for quality, promises in op.attrs.items():
        for axis, (promise, size) in enumerate(zip(promises, op.result.type.shape or (1,), strict=True)):
            promised = min(power_dividing(promise), _LARGEST if quality == "divisibility" else size)
            axes[axis] = axes[axis]._replace(**{quality: max(promised, getattr(axes[axis], quality))})
    return source._replace(axes=tuple(axes))


def _broadcast(op: Op, source: Pattern) -> Pattern:
    sizes = zip(source.axes, op.operands[0].type.shape, op.result.type.shape, strict=True)
    axes = [runs if old == new else Runs(1, source.factor, new) for runs, old, new in sizes]
    return _pattern(op.result.type, axes)


def _reshape(op: Op, source: Pattern) -> Pattern:
    """An axis keeps the runs of the old axis whose elements were as far apart as its own."""
    old_shape, old_axes, stride = op.operands[0].type.shape, {}, 1
    for axis in reversed(range(len(old_shape))):
        old_axes[stride] = axis
        stride *= old_shape[axis]
    axes, stride = [], 1
    for size in reversed(op.result.type.shape or (1,)):
        if size > 1 and stride in old_axes:
            runs = source.axes[old_axes[stride]]
            length = min(runs.contiguity, size)
            axes.append(Runs(length, source.divisibility_at(old_axes[stride], length), min(runs.constancy, size)))
        else:
            axes.append(Runs(1, source.factor, 1))
        stride *= size
    return _pattern(op.result.type, axes[::-1])


def _extreme(op: Op, left: Pattern, right: Pattern) -> Pattern:
    return _with_factor(op, min(left.factor, right.factor), left, right)


_RULES: dict[OpDef, Callable[..., Pattern]] = {
    arith.CONSTANT: _constant,
    **dict.fromkeys([arith.ADD, arith.SUB, tt.ADDPTR], _sum),
    **dict.fromkeys([arith.DIV, arith.SHR], _quotient),
    **dict.fromkeys([arith.MIN, arith.MAX, arith.OR, arith.XOR], _extreme),
    **dict.fromkeys([arith.CAST, arith.BITCAST], _cast),
    arith.MUL: lambda op, left, right: _with_factor(op, left.factor * right.factor, left, right),
    arith.SHL: _shift_left,
    arith.REM: _remainder,
    arith.AND: _and,
    arith.CMP: _compare,
    arith.SELECT: lambda op, condition, chosen, otherwise: _either(chosen, otherwise, condition),
    tt.HINT: _hint,
    tt.RANGE: lambda op: Pattern((Runs(op.result.type.numel, power_dividing(op.attrs["start"])),)),
    tt.SPLAT: lambda op, source: _uniform(op.result.type, source.factor),
    tt.BROADCAST: _broadcast,
    tt.RESHAPE: _reshape,
    tt.PERMUTE: lambda op, source: _pattern(op.result.type, [source.axes[axis] for axis in op.attrs["order"]]),
}
