"""Scans, one bit of the axis at a time, from the lowest.

Take a block of the axis, such as the 4 neighbours in one thread, whose own scan and *total* are known. The next bit
pairs it with a sibling. The later of the two gains the earlier's total as a *carry*, and the pair becomes one block.
The sibling's total is in another register, or comes by a shuffle; several lane bits in a row are taken together.
Once a bit tells warps apart, all the totals that are left go through shared memory, and each thread folds those that
come before its own blocks.

A combiner has no identity, so a carry comes with the condition under which there is one.
"""

from __future__ import annotations

from itertools import takewhile
from typing import NamedTuple

from tilekit.compiler.analysis.scratch import scanned_within_warps
from tilekit.compiler.dialects import tt
from tilekit.compiler.ir import Op
from tilekit.compiler.layout import bits
from tilekit.compiler.lowering.llvm import Ref
from tilekit.compiler.lowering.reductions import Combiner, Element, Elements, elements_of
from tilekit.compiler.lowering.state import Lowering, Refs, lowers

_FEWEST_FOR_DOUBLING = 3  # lane bits; it halves the combining, for two more shuffles


class _Carry(NamedTuple):
    value: Element
    exists: Ref


class _Scan:
    def __init__(self, lowering: Lowering, op: Op, operands: tuple[Refs, ...]) -> None:
        self.lowering, self.combiner, self.layout = lowering, Combiner(lowering, op), op.operands[0].type.distribution
        self.reverse: bool = op.attrs["reverse"]
        self.bases = bits.axis_bases(self.layout.shape)[op.attrs["axis"]]
        self.low = scanned_within_warps(self.layout, op.attrs["axis"])
        self.run = self.bases[: bits.log2(self.layout.run_length(op.attrs["axis"]))]
        self.elements = elements_of(self.layout, operands)
        self.totals: Elements = {}  # by the position of each block's first register
        self.carries: dict[int, _Carry] = {}  # by the position of each run

    def _in_sequence(self, bases: tuple[int, ...]) -> tuple[int, ...]:
        return bits.images(bases)[:: -1 if self.reverse else 1]

    def results(self) -> Elements:
        run_mask = sum(self.run)
        for start in (position for position in self.elements if not position & run_mask):
            previous, *others = (start | offset for offset in self._in_sequence(self.run))
            for position in others:
                self.elements[position] = self.combiner.combine(self.elements[previous], self.elements[position])
                previous = position
            self.totals[start] = self.elements[previous]
        runs, done = list(self.totals), run_mask
        while left := [basis for basis in self.low if not basis & done]:
            gained, bases = self._step(left)
            self._gain({run: gained[run & ~done] for run in runs if run & ~done in gained})
            done |= sum(bases)
        if len(self.low) < len(self.bases):
            gained = self._across_warps()
            self._gain({run: gained[run & ~done] for run in runs})
        return {at: self._after(self.carries.get(at & ~run_mask), each) for at, each in self.elements.items()}

    def _step(self, left: list[int]) -> tuple[dict[int, _Carry], list[int]]:
        """Join blocks along the first few of the bases that are `left`, and say which."""
        if left[0] not in self.layout.lanes:
            return self._across_registers(left[0]), left[:1]
        first = self.layout.lanes.index(left[0])
        pairs = takewhile(lambda pair: pair[0] == pair[1], zip(left, self.layout.lanes[first:], strict=False))
        if len(in_a_row := [basis for basis, _ in pairs]) >= _FEWEST_FOR_DOUBLING:
            return self._by_doubling(first, len(in_a_row)), in_a_row
        return self._across_lanes(left[0]), left[:1]

    def _after(self, carry: _Carry | None, element: Element) -> Element:
        if carry is None:
            return element
        return self.combiner.select(carry.exists, self.combiner.combine(carry.value, element), element)

    def _gain(self, earlier: dict[int, _Carry]) -> None:
        for run, new in earlier.items():
            if old := self.carries.get(run):
                value = self.combiner.select(old.exists, self._after(new, old.value), new.value)
                new = _Carry(value, self.lowering.code.select(old.exists, 1, new.exists, "i1"))
            self.carries[run] = new

    def _across_registers(self, basis: int) -> dict[int, _Carry]:
        gained, totals, self.totals = {}, self.totals, {}
        for start in (position for position in totals if not position & basis):
            first, second = (start | offset for offset in self._in_sequence((basis,)))
            gained[second] = _Carry(totals[first], 1)
            self.totals[start] = self.combiner.combine(totals[first], totals[second])
        return gained

    def _across_lanes(self, basis: int) -> dict[int, _Carry]:
        combiner, lane_mask = self.combiner, 1 << self.layout.lanes.index(basis)
        is_later = self.lowering.has_bits(lane_mask, 0 if self.reverse else lane_mask)
        gained = {}
        for start, own in self.totals.items():
            other = combiner.shuffle(own, lane_mask)
            gained[start] = _Carry(other, is_later)
            if not combiner.commutes:
                own, other = combiner.select(is_later, other, own), combiner.select(is_later, own, other)
            self.totals[start] = combiner.combine(own, other)
        return gained

    def _by_doubling(self, first: int, count: int) -> dict[int, _Carry]:
        """Over `count` lane bits from `first`: each lane takes in the total of the lane 1 before it, then 2, then 4."""
        combiner, code, thread = self.combiner, self.lowering.code, self.lowering.thread
        mask, unit = (1 << count) - 1 << first, -1 << first if self.reverse else 1 << first
        place = code.pure(f"and i32 {code.xor(thread, mask if self.reverse else 0)}, {mask}")
        last = code.xor(code.pure(f"or i32 {thread}, {mask}"), mask if self.reverse else 0)

        def earlier(element: Element, distance: int) -> _Carry:
            exists = code.pure(f"icmp uge i32 {place}, {distance << first}")
            return _Carry(combiner.take_from(element, code.add(thread, -distance * unit)), exists)

        gained = {}
        for start, own in self.totals.items():
            for bit in range(count):
                own = self._after(earlier(own, 1 << bit), own)
            gained[start], self.totals[start] = earlier(own, 1), combiner.take_from(own, last)
        return gained

    def _across_warps(self) -> dict[int, _Carry]:
        code, high = self.lowering.code, self.bases[len(self.low) :]
        high_mask, sequence = sum(high), self._in_sequence(high)
        table = self.combiner.hand_over(self.totals)
        thread_bases = [basis & high_mask for basis in self.layout.threads]
        own, in_registers = self.lowering.by_thread(thread_bases), high_mask & ~sum(thread_bases)
        gained: dict[int, _Carry] = {}
        for line in (position for position in self.totals if not position & high_mask):
            running = table[line | sequence[0]]
            for block in sequence[1:]:
                start = line | block & in_registers
                if start in gained:
                    is_mine = code.pure(f"icmp eq i32 {own}, {block & ~in_registers}")
                    chosen = self.combiner.select(is_mine, running, gained[start].value)
                    gained[start] = gained[start]._replace(value=chosen)
                elif block & in_registers == sequence[0] & in_registers:
                    gained[start] = _Carry(running, code.pure(f"icmp ne i32 {own}, {sequence[0] & ~in_registers}"))
                else:
                    gained[start] = _Carry(running, 1)
                running = self.combiner.combine(running, table[line | block])
        return gained


@lowers(tt.SCAN)
def _scan(lowering: Lowering, op: Op, *operands: Refs) -> list[Refs]:
    return [list(tile) for tile in zip(*_Scan(lowering, op, operands).results().values(), strict=True)]
