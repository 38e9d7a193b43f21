"""Choosing a layout for every tile, in two sweeps.

Forwards, each tile gets a *proposal* from the strictest thing that it is computed from: a dot's layout is fixed by
the hardware, and a large load's by coalescing. Tiles made of indices, scalars and small loads get none.

Backwards, each op says in which layout it *wants* its operands. A tile with no proposal takes the layout that is
wanted most. So does one whose loads would be as fast in that layout. A tile that is cheap to compute is computed
again in each layout that is wanted. Whatever disagreement is left becomes a conversion.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tilekit.compiler.analysis.slices import is_local, loops_between
from tilekit.compiler.dialects import arith, scf, tt, ttg
from tilekit.compiler.ir import Block, Kernel, Op, Value
from tilekit.compiler.layout import RegisterLayout
from tilekit.compiler.passes.layouts.coalescing import Coalescing

_BY_DEFAULT, _BY_ACCESS, _BY_DOT = range(3)
_LONGEST_CHAIN = 1000  # beside more ops than this, as an unrolled loop makes, one conversion costs nothing
_MAKERS = (arith.CONSTANT, tt.RANGE, tt.SPLAT, tt.POISON, tt.BROADCAST)


class _Opinion(NamedTuple):
    strength: int
    layout: RegisterLayout


def is_tile(value: Value) -> bool:
    return bool(value.type.shape) and not value.type.is_shared


def _is_update(op: Op) -> bool:
    return op.kind.through_pointers and op.kind.access != "load"


def _halved(layout: RegisterLayout) -> RegisterLayout:
    """The layout of the two tiles that could be joined into something like `layout`."""
    if 1 not in layout.registers and layout.registers:
        spare, *others = layout.registers
        lanes, warps = (tuple(spare if basis == 1 else basis for basis in part) for part in layout[2:])
        layout = RegisterLayout(layout.shape, (1, *others), lanes, warps)
    return layout.without_axis(len(layout.shape) - 1)


def result_layout(op: Op, layout: RegisterLayout) -> RegisterLayout:
    """The layout in which `op` gives its results, if it takes its operands in `layout`."""
    if op.kind is tt.RESHAPE:
        return layout.reshaped(op.result.type.shape)
    if op.kind is tt.PERMUTE:
        return layout.permuted(op.attrs["order"])
    if op.kind is tt.REDUCE:
        return layout.without_axis(op.attrs["axis"])
    return layout.joined() if op.kind is tt.JOIN else _halved(layout) if op.kind is tt.SPLIT else layout


def _operand_layout(op: Op, layout: RegisterLayout) -> RegisterLayout:
    """The inverse of `result_layout`."""
    if op.kind is tt.RESHAPE:
        return layout.reshaped(op.operands[0].type.shape)
    if op.kind is tt.BROADCAST:
        return layout.shrunk(op.operands[0].type.shape)
    if op.kind is tt.PERMUTE:
        return layout.permuted([op.attrs["order"].index(axis) for axis in range(len(layout.shape))])
    return _halved(layout) if op.kind is tt.JOIN else layout.joined() if op.kind is tt.SPLIT else layout


class Version(NamedTuple):
    """One way of running an op: a layout for each operand and result that is a tile."""

    operands: tuple[RegisterLayout | None, ...]
    results: tuple[RegisterLayout | None, ...]


class LayoutChoice:
    """`versions` has, for each op that is needed, the ways in which it runs."""

    def __init__(self, kernel: Kernel, coalescing: Coalescing) -> None:
        self.kernel, self.coalescing = kernel, coalescing
        self.proposals: dict[Value, _Opinion] = {}
        self.cheap: set[Value] = set()
        self.versions: dict[Op, list[Version]] = {}
        self._wanted: defaultdict[Value, dict[RegisterLayout, int]] = defaultdict(dict)
        self._wanted_before = self._wanted
        self._adapts_cache: dict[tuple[Value, RegisterLayout], bool] = {}
        self._guessed = False
        self._propose(kernel.body)
        self._choose(kernel.body)
        if self._guessed:  # what a loop's body wants of the values that it carries is known only now
            self._wanted = defaultdict(dict)
            self._choose(kernel.body)

    def _strongest(self, values: Iterable[Value]) -> _Opinion | None:
        opinions = (self.proposals[value] for value in values if value in self.proposals)
        return max(opinions, key=lambda opinion: opinion.strength, default=None)

    def _input(self, op: Op, values: Iterable[Value]) -> _Opinion:
        """The layout in which `op` takes `values`, which have one shape, if it may take them in any."""
        tiles = list(values)
        return self._strongest(tiles) or _Opinion(_BY_DEFAULT, self.coalescing.default(op, tiles[0].type.shape))

    def _for_update(self, op: Op) -> _Opinion:
        given = self._strongest(op.operands[1:]) or self._strongest(op.operands)
        layout = self.coalescing.nearest(op, given.layout) if given else self.coalescing.best(op)
        return _Opinion(_BY_ACCESS, layout)

    def _propose(self, block: Block) -> None:
        for op in block:
            if op.kind.control_flow or op.kind is ttg.TASKS:
                self._propose_through(op)
            elif op.kind is ttg.DOT_WAIT:
                for operand, result in zip(op.operands, op.results, strict=True):
                    self.proposals[result] = self._input(op, [operand])
            elif op.results and is_tile(op.results[0]):
                if opinion := self._proposal(op):
                    self.proposals.update(dict.fromkeys(op.results, opinion))
                elif self._is_cheap(op):
                    self.cheap.update(op.results)

    def _propose_through(self, op: Op) -> None:
        for _ in range(len(op.results) + 1):
            for block in op.blocks:
                self._propose(block)
            changed = False
            for index, result in enumerate(op.results):
                feeding = [user.operands[position] for user, position in reversed(scf.slot_sources(op, index))]
                opinion, known = self._strongest(feeding), self.proposals.get(result)
                if opinion and (known is None or opinion.strength > known.strength):
                    self.proposals.update(dict.fromkeys(scf.slot_values(op, index), opinion))
                    changed = op.kind is not scf.IF
            if not changed:
                return

    def _proposal(self, op: Op) -> _Opinion | None:
        if "layout" in op.attrs:
            return _Opinion(_BY_DOT, op.attrs["layout"])
        if _is_update(op):
            return self._for_update(op)
        if op.kind is tt.LOAD:
            given = self._strongest(op.operands)
            if given and self.coalescing.suits(op, given.layout):
                return given
            return None if self.coalescing.is_small(op) else _Opinion(_BY_ACCESS, self.coalescing.best(op))
        if op.kind in (*_MAKERS, tt.HISTOGRAM, ttg.LOCAL_LOAD):
            return None
        operands = op.operands[1:] if op.kind is tt.GATHER else op.operands
        given = self._input(op, operands) if op.kind.combines else self._strongest(operands)
        return given and given._replace(layout=result_layout(op, given.layout))

    def _is_cheap(self, op: Op) -> bool:
        if op.kind in _MAKERS:
            return True
        if op.kind is ttg.LOCAL_LOAD:
            return sum(size > 1 for size in op.result.type.shape) <= 1
        if op.attrs.get("volatile") or not (is_local(op) or op.kind is tt.LOAD) or len(op.results) > 1:
            return False
        type = op.result.type
        is_light = not type.dtype.is_floating() or not op.kind.elementwise or self.coalescing.is_small(op)
        return is_light and all(operand in self.cheap for operand in op.operands if is_tile(operand))

    def _adapts(self, value: Value, layout: RegisterLayout, depth: int = 0) -> bool:
        """Whether `value` could be made in `layout` with no conversion, or with only those that precede its loop."""
        opinion, op = self.proposals.get(value), value.op
        if opinion is None or opinion.layout == layout:
            return True
        if (value, layout) not in self._adapts_cache:
            self._adapts_cache[value, layout] = (
                op is not None
                and depth < _LONGEST_CHAIN
                and (is_local(op) or (op.kind is tt.LOAD and self.coalescing.suits(op, layout)))
                and result_layout(op, inner := _operand_layout(op, layout)).threads == layout.threads
                and all(loops_between(each, op) or self._adapts(each, inner, depth + 1) for each in op.operands)
            )
        return self._adapts_cache[value, layout]

    def _settle(self, op: Op, values: list[Value]) -> _Opinion:
        """The one layout of `values`."""
        wanted: dict[RegisterLayout, int] = {}
        for value in values:
            wanted |= self._wanted[value] if value.op else self._wanted_before[value]
        favourite = max((_Opinion(strength, each) for each, strength in wanted.items()), default=None)
        proposal = self.proposals.get(values[0])
        if proposal is None:
            self._guessed |= op.kind.loop
            fastest = op.operands[0].type.placement.contiguous_axis if op.kind is ttg.LOCAL_LOAD else None
            return favourite or _Opinion(_BY_DEFAULT, self.coalescing.default(op, values[0].type.shape, fastest))
        if favourite and len(wanted) == 1:
            # Given the choice, convert a value before it is widened.
            widens = op.kind is arith.CAST and op.operands[0].type.element_bytes < op.result.type.element_bytes
            if widens or self._adapts(values[0], favourite.layout):
                return favourite
        return proposal

    def _run_as(self, op: Op, strength: int, version: Version) -> None:
        self.versions.setdefault(op, []).append(version)
        for operand, layout in zip(op.operands, version.operands, strict=True):
            if layout is not None:
                self._want(operand, strength, layout)

    def _want(self, value: Value, strength: int, layout: RegisterLayout) -> None:
        self._wanted[value][layout] = max(strength, self._wanted[value].get(layout, 0))

    def _run_on(self, op: Op, strength: int, taken: RegisterLayout | None, given: RegisterLayout | None) -> None:
        operands = tuple(taken if is_tile(operand) else None for operand in op.operands)
        self._run_as(op, strength, Version(operands, tuple(given if is_tile(each) else None for each in op.results)))

    def _choose(self, block: Block) -> None:
        for op in reversed(list(block)):
            if op.kind.terminator:
                continue
            self.versions.pop(op, None)
            if op.kind.control_flow or op.kind is ttg.TASKS:
                self._choose_through(op)
            elif any(map(is_tile, (*op.operands, *op.results))):
                self._choose_for(op)

    def _choose_through(self, op: Op) -> None:
        slots = [
            self._settle(op, scf.slot_values(op, index)) if is_tile(result) else None
            for index, result in enumerate(op.results)
        ]
        layouts = tuple(slot.layout if slot else None for slot in slots)

        def feed(user: Op, carried: list[_Opinion | None], results: tuple[RegisterLayout | None, ...]) -> None:
            opinions = [None] * (len(user.operands) - len(carried)) + carried
            self.versions[user] = [Version(tuple(each and each.layout for each in opinions), results)]
            for operand, opinion in zip(user.operands, opinions, strict=True):
                if opinion:
                    self._want(operand, *opinion)

        for block in reversed(op.blocks):
            feed(block.terminator, slots, ())
            self._choose(block)
        feed(op, [] if op.kind is scf.IF else slots, layouts)

    def _choose_for(self, op: Op) -> None:
        tiles = [operand for operand in op.operands if is_tile(operand)]
        if "layout" in op.attrs:
            layout = op.attrs["layout"]
            self._run_as(op, _BY_DOT, Version((op.attrs.get("left"), op.attrs.get("right"), layout), (layout,)))
        elif op.kind in (ttg.DOT_WAIT, tt.PRINT):
            layouts = tuple(self._input(op, [each]).layout if is_tile(each) else None for each in op.operands)
            self._run_as(op, _BY_DOT, Version(layouts, layouts[: len(op.results)]))
        elif _is_update(op) or op.kind is ttg.ASYNC_COPY:
            layout = self.coalescing.best(op) if op.kind is ttg.ASYNC_COPY else self._for_update(op).layout
            self._run_on(op, _BY_ACCESS, layout, layout)
        elif "preferred" in op.attrs and len(tiles[0].users) == 1 and self._adapts(tiles[0], op.attrs["preferred"]):
            self._run_on(op, _BY_ACCESS, op.attrs["preferred"], None)
        elif op.kind is ttg.LOCAL_STORE and tiles[0] not in self.proposals:
            self._run_on(op, _BY_DEFAULT, self.coalescing.for_buffer(op), None)
        elif op.kind.combines or not any(map(is_tile, op.results)):
            strength, layout = self._input(op, tiles)
            self._run_on(op, strength, layout, result_layout(op, layout))
        elif op.kind in (tt.GATHER, tt.HISTOGRAM):
            (strength, layout), source = self._settle(op, op.results), self._input(op, tiles[:1]).layout
            others = [layout if op.kind is tt.GATHER else source] * (len(tiles) - 1)
            self._run_as(op, strength, Version((source, *others), (layout,)))
        else:
            is_cheap = op.result in self.cheap and op.result not in self.proposals
            wanted = [_Opinion(strength, layout) for layout, strength in self._wanted[op.result].items()]
            for strength, layout in wanted if is_cheap and op.kind is not tt.JOIN else [self._settle(op, op.results)]:
                taken = _operand_layout(op, layout)
                self._run_on(op, strength, taken, taken.joined() if op.kind is tt.JOIN else layout)
