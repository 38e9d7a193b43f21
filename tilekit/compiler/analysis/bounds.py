"""Bounds on integers, by interval arithmetic. What needs the arguments or the grid is left as steps for the launch."""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.compiler.dialects import arith, math, scf, tt, ttg
from tilekit.compiler.ir import Op, Value
from tilekit.compiler.ir.premises import UNBOUNDED, Interval, Step, interval_of
from tilekit.language import dtypes

_ARITHMETIC = (arith.ADD, arith.SUB, arith.MUL, arith.DIV, arith.REM, arith.MIN, arith.MAX)
_BITWISE = (arith.AND, arith.OR, arith.XOR)
_MOST_PROGRAMS = (1 << 31) - 1
_DEEPEST = 100


def _limits(dtype: dtypes.dtype) -> Interval:
    return (0, 1) if dtype.is_bool() else (dtype.get_int_min_value(), dtype.get_int_max_value())


class Bounds:
    """The steps that bound each value, and what they give for any launch, and for one with no negative argument.

    New steps follow the `earlier` ones. Unless `may_wrap`, signed sums and products of 32 or 64 bits are taken not to.
    """

    def __init__(self, earlier: Sequence[Step] = (), may_wrap: bool = False) -> None:
        self.steps, self._may_wrap = list(earlier), may_wrap
        self._certain: list[Interval] = [(-UNBOUNDED, UNBOUNDED)] * len(earlier)
        self._likely = list(self._certain)
        self._opaque: set[int] = set()  # steps that rest on a number which no launch knows
        self._step_of: dict[Value, int] = {}
        self._rests_on: dict[int, list[Value]] = {}  # for a carried value, what must not be negative if it is not to be

    def doubts_about(self, value: Value) -> tuple[int, ...]:
        """The steps that may be negative, and must not be if `value` is not to be."""
        claims = {self.of(value): None}
        pending, seen = list(claims), set[int]()
        while pending:
            step = pending.pop()
            if step not in seen:
                seen.add(step)
                sources = [self.of(each) for each in self._rests_on.get(step, ())]
                claims |= dict.fromkeys(sources)
                pending += [*sources, *self._earlier(self.steps[step])]
        return tuple(step for step in claims if not self.is_proved(step))

    def is_proved(self, step: int) -> bool:
        """Not to be negative."""
        return self._certain[step][0] >= 0

    def is_hopeful(self, step: int) -> bool:
        return self._likely[step][0] >= 0 or step not in self._opaque

    @staticmethod
    def _earlier(step: Step) -> tuple[int, ...]:
        return () if step.kind in ("between", "argument", "program_id", "num_programs") else step.operands

    def add(self, kind: str, *operands: int, within: Interval | None = None) -> int:
        step, number = Step(kind, operands), len(self.steps)
        self._certain.append(within or interval_of(step, self._certain))
        self._likely.append((max(0, within[0]), within[1]) if within else interval_of(step, self._likely))
        if not self._opaque.isdisjoint(self._earlier(step)):
            self._opaque.add(number)
        self.steps.append(step)
        return number

    def _unknown(self, value: Value) -> int:
        self._opaque.add(len(self.steps))
        return self.add("between", *_limits(value.type.dtype))

    def of(self, value: Value, depth: int = 0) -> int:
        """The step that bounds `value`."""
        if value not in self._step_of:
            self._step_of[value] = self._unknown(value) if depth > _DEEPEST else self._computed(value, depth + 1)
        return self._step_of[value]

    def _computed(self, value: Value, depth: int) -> int:
        op, dtype = value.op, value.type.dtype
        if slot := scf.slot_of(value):
            return self._unknown(value) if self._may_wrap and slot[0].kind.loop else self._through_slot(*slot, depth)
        if op is None:
            holder = value.block.parent
            if holder is None:
                return self.add("argument", value.index, within=_limits(dtype))
            return self.add("counter", *(self.of(each, depth) for each in holder.operands[:2]))
        if op.kind is arith.CONSTANT:
            return self.add("between", op.attrs["value"], op.attrs["value"])
        if op.kind is tt.RANGE:
            return self.add("between", op.attrs["start"], op.attrs["start"] + value.type.numel - 1)
        if op.kind in (tt.PROGRAM_ID, tt.NUM_PROGRAMS):
            kind, least = ("program_id", 0) if op.kind is tt.PROGRAM_ID else ("num_programs", 1)
            return self.add(kind, op.attrs["axis"], within=(least, _MOST_PROGRAMS))
        if op.kind in (ttg.BLOCK_ID, ttg.NUM_BLOCKS):
            return self.add("between", int(op.kind is ttg.NUM_BLOCKS), _MOST_PROGRAMS)
        if op.kind.rearranges and len(op.operands) == 1:
            return self.of(op.operands[0], depth)
        if op.kind in (arith.SELECT, tt.JOIN):
            return self.add("either", *(self.of(each, depth) for each in op.operands[-2:]))
        step = self._arithmetic(op, depth)
        if step is None:
            return self._unknown(value)
        is_widening = op.kind is not arith.CAST or op.operands[0].type.element_bytes < value.type.element_bytes
        if dtype.is_int_signed() and dtype.primitive_bitwidth >= 32 and is_widening and not self._may_wrap:
            return step
        return self.add("wrapped", step, self.add("between", *_limits(dtype)))

    def _arithmetic(self, op: Op, depth: int) -> int | None:
        if self._may_wrap and op.attrs.get("not_negative"):
            dividend, divisor = (self.of(each, depth) for each in op.operands)
            return self.add(op.kind.name[-3:], self.add("max", dividend, self.add("between", 0, 0)), divisor)
        if op.kind in (*_ARITHMETIC, *_BITWISE):
            return self.add(op.kind.name.partition(".")[2], *(self.of(each, depth) for each in op.operands))
        if op.kind is arith.CAST and op.operands[0].type.dtype.is_int():
            return self.of(op.operands[0], depth)
        if op.kind is math.ABS:
            number = self.of(op.operands[0], depth)
            zero = self.add("between", 0, 0)
            return self.add("max", self.add("max", number, zero), self.add("sub", zero, number))
        count = arith.constant_of(op.operands[1]) if op.kind in (arith.SHL, arith.SHR) else None
        if count is None or not 0 <= count < op.result.type.dtype.primitive_bitwidth:
            return None
        power = self.add("between", 1 << int(count), 1 << int(count))
        return self.add("mul" if op.kind is arith.SHL else "div", self.of(op.operands[0], depth), power)

    def _through_slot(self, op: Op, index: int, depth: int) -> int:
        sources = [user.operands[position] for user, position in scf.slot_sources(op, index)]
        if op.kind is scf.IF:
            return self.add("either", *(self.of(each, depth) for each in sources))
        # By induction: it starts out not negative, and an iteration keeps it so.
        step = self.add("between", 0, UNBOUNDED)
        self._step_of.update(dict.fromkeys(scf.slot_values(op, index), step))
        self._rests_on[step] = sources
        return step
