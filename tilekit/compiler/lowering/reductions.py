"""Reductions: within each thread, then across lanes by shuffles, then across warps through shared memory.

Lanes that share several lines *deal* them out: two lanes swap halves, so each step leaves a lane half as many. Eight
rows take 4 + 2 + 1 + 1 + 1 shuffles across a warp in place of 8 times 5, and then one each to reach every lane.
"""

from __future__ import annotations

from collections.abc import Callable

from tilekit.compiler.analysis.scratch import after_dealing, dealt_lines, handover_of
from tilekit.compiler.dialects import tt
from tilekit.compiler.dialects.reductions import combining_step
from tilekit.compiler.ir import Op
from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.lowering.llvm import Ref, type_of, width_of
from tilekit.compiler.lowering.shared import hand_over
from tilekit.compiler.lowering.state import Lowering, Refs, lowers

Element = tuple[Ref, ...]  # one from each operand
Elements = dict[int, Element]  # by position
AcrossLanes = Callable[["Combiner", Elements, list[int]], Elements]  # over these bits of a lane's number


class Combiner:
    """Operations on the elements of a reduction or a scan."""

    def __init__(self, lowering: Lowering, op: Op) -> None:
        self.lowering, self.op, self.code = lowering, op, lowering.code
        self.types = [type_of(operand.type.dtype) for operand in op.operands]

    def combine(self, left: Element, right: Element) -> Element:
        return tuple(tile[0] for tile in self.lowering.run(self.op.blocks[0], [[each] for each in left + right]))

    @property
    def commutes(self) -> bool:
        step = combining_step(self.op)
        return step is not None and step.kind.commutative

    def select(self, condition: Ref, chosen: Element, otherwise: Element) -> Element:
        return tuple(self.code.select(condition, *choice) for choice in zip(chosen, otherwise, self.types, strict=True))

    def shuffle(self, element: Element, lane_mask: int) -> Element:
        return self.moved(element, lambda word: self.lowering.shuffle(word, lane_mask))

    def take_from(self, element: Element, lane: Ref) -> Element:
        return self.moved(element, lambda word: self.lowering.take_from(word, lane))

    def moved(self, element: Element, move: Callable[[Ref], Ref]) -> Element:
        return tuple(self._in_words(value, type, move) for value, type in zip(element, self.types, strict=True))

    def _in_words(self, value: Ref, type: str, move: Callable[[Ref], Ref]) -> Ref:
        code, integer = self.code, f"i{width_of(type)}"
        if integer == "i64":
            halves = code.elements(code.pure(f"bitcast {type} {value} to <2 x i32>"), 2, "i32")
            shuffled = code.vector(list(map(move, halves)), "i32")
            return code.bitcast(shuffled, "<2 x i32>", type)
        word = move(code.resize(code.bitcast(value, type, integer), integer, "i32"))
        return code.bitcast(code.resize(word, "i32", integer), integer, type)

    def hand_over(self, elements: Elements) -> Elements:
        tiles = [{position: each[index] for position, each in elements.items()} for index in range(len(self.types))]
        received = hand_over(self.lowering, self.op, tiles)
        return {position: tuple(placed[position] for placed in received) for position in received[0]}


def elements_of(layout: RegisterLayout, operands: tuple[Refs, ...]) -> Elements:
    return dict(zip(layout.positions, zip(*operands, strict=True), strict=True))


def by_shuffles(combiner: Combiner, elements: Elements, lane_masks: list[int]) -> Elements:
    for lane_mask in lane_masks:
        elements = {at: combiner.combine(own, combiner.shuffle(own, lane_mask)) for at, own in elements.items()}
    return elements


def _deal(combiner: Combiner, elements: Elements, lane_mask: int, basis: int) -> Elements:
    """Of the lines that `basis` tells apart, the lower lane keeps the first and the upper one the second."""
    is_upper, kept = combiner.lowering.has_bits(lane_mask, lane_mask), {}
    for at in (position for position in elements if not position & basis):
        first, second = elements[at], elements[at | basis]
        other = combiner.shuffle(combiner.select(is_upper, first, second), lane_mask)
        if combiner.commutes:
            kept[at] = combiner.combine(combiner.select(is_upper, second, first), other)
        else:
            kept[at] = combiner.combine(
                combiner.select(is_upper, other, first), combiner.select(is_upper, second, other)
            )
    return kept


def reduce_with(across_lanes: AcrossLanes, lowering: Lowering, op: Op, operands: tuple[Refs, ...]) -> list[Refs]:
    first, combiner = op.operands[0].type.distribution, Combiner(lowering, op)
    axis_mask, dealt = bits.axis_mask(first.shape, op.attrs["axis"]), dealt_lines(op, lowering.kernel)

    def within_thread(elements: Elements, layout: RegisterLayout) -> Elements:
        for basis in layout.registers:
            if basis & axis_mask:
                kept = (position for position in elements if not position & basis)
                elements = {at: combiner.combine(elements[at], elements[at | basis]) for at in kept}
        return elements

    def lane_masks(layout: RegisterLayout) -> list[int]:
        return [1 << bit for bit, basis in enumerate(layout.lanes) if basis & axis_mask]

    def from_its_lane(position: int) -> Element:
        """The result of a line, from the lane that was dealt it among those that share this lane's lines."""
        others = sum(1 << bit for bit, basis in enumerate(first.lanes) if basis & ~axis_mask)
        holder = sum(1 << bit for bit, basis in dealt.items() if position & basis)
        lane = lowering.code.xor(lowering.code.pure(f"and i32 {lowering.thread}, {others}") if others else 0, holder)
        return combiner.take_from(elements[position & ~sum(dealt.values())], lane)

    elements = within_thread(elements_of(first, operands), first)
    for bit, basis in dealt.items():
        elements = _deal(combiner, elements, 1 << bit, basis)
    elements = across_lanes(combiner, elements, lane_masks(after_dealing(first, dealt)))
    if handover := handover_of(op, lowering.kernel):
        elements = within_thread(combiner.hand_over(elements), handover.target)
        elements = across_lanes(combiner, elements, lane_masks(handover.target))
    positions = bits.images(tuple(basis for basis in first.registers if not basis & axis_mask))
    results = [from_its_lane(position) if dealt else elements[position] for position in positions]
    return [list(tile) for tile in zip(*results, strict=True)]


@lowers(tt.REDUCE)
def _reduce(lowering: Lowering, op: Op, *operands: Refs) -> list[Refs]:
    return reduce_with(by_shuffles, lowering, op, operands)
