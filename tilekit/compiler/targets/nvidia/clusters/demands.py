"""What each block must compute, if several share one program.

A store may be divided along an axis, so that each block writes its *part*. That demands the same part of the pointers
and the values, and so on back to the `arange`s. A value is demanded whole where the axis is not its own:

    store(c, dot(a, b))    by rows: those rows of `a`, and all of `b`
    store(y, x / sum(x))   that part of `x`; and the whole sum, which the blocks make together from their parts of `x`

Any choice gives the right result, since a value that is demanded in two ways is computed twice. The cheapest is taken.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from tilekit.compiler.dialects import arith, scf, tt
from tilekit.compiler.ir import Op, Value
from tilekit.compiler.targets.nvidia.mma.fragments import GROUP_ROWS

_FEWEST_DOT_COLUMNS = 16
_MOST_EXCHANGED = 256  # elements of a reduction's result


class Demand(NamedTuple):
    value: Value
    axis: int | None = None  # None for all of it


class Indivisible(Exception):
    def __init__(self, op: Op) -> None:
        super().__init__(f"`{op.kind.name.partition('.')[2]}` needs the whole of the axis")
        self.op = op


def tile_written(write: Op) -> Value:
    return write.operand("value")


def operand_axes(op: Op, axis: int, parts: int) -> list[int | None]:
    """For a part of `op` along `axis`: along which axis each operand is divided, if it is."""
    if op.kind.elementwise or op.kind in (arith.CONSTANT, tt.RANGE, tt.POISON, tt.SPLAT) or op.kind.through_window:
        return [axis if each.type.shape else None for each in op.operands]
    old, new = op.operands[0].type.shape, op.results[0].type.shape
    if op.kind is tt.BROADCAST:
        return [axis if old[axis] > 1 else None]
    if op.kind is tt.PERMUTE:
        return [op.attrs["order"][axis]]
    if op.kind is tt.RESHAPE:
        for each, size in enumerate(old):
            if size >= parts and math.prod(old[:each]) == math.prod(new[:axis]):
                return [each]
    if op.kind is tt.REDUCE:
        return [axis + (axis >= op.attrs["axis"])] * len(op.operands)
    if (
        op.kind is tt.SPLIT
        or (op.kind is tt.JOIN and axis < len(old))
        or (op.kind is tt.SCAN and axis != op.attrs["axis"])
    ):
        return [axis] * len(op.operands)
    if op.kind is tt.DOT:
        from_end = axis - len(new)
        if new[axis] // parts >= {-2: GROUP_ROWS, -1: _FEWEST_DOT_COLUMNS}.get(from_end, 1):
            return [None if from_end == -1 else axis, None if from_end == -2 else axis, axis]
    raise Indivisible(op)


class Division:
    """`writes` has the axis of each store and atomic, or None for one that only the first block makes."""

    def __init__(self, ops: list[Op], parts: int) -> None:
        self.parts, self.demands = parts, set[Demand]()
        self.largest = max((each.type.numel for op in ops for each in op.results), default=1)
        self.writes: dict[Op, int | None] = {}
        self.obstacle: Indivisible | None = None
        self._shares: dict[Op, bool] = {}
        writes = [op for op in ops if op.kind.access in ("store", "atomic")]
        for write in sorted(writes, key=lambda op: -tile_written(op).type.numel):
            self._choose(write)
        self.demands |= self._added(Demand(each) for op in ops for each in op.results if not each.type.shape)

    def _choose(self, write: Op) -> None:
        options: dict[int | None, set[Demand]] = {None: self._added(map(Demand, write.operands))}
        for axis in (axis for axis, size in enumerate(tile_written(write).type.shape) if size >= self.parts):
            try:
                options[axis] = self._added(map(Demand, write.operands, operand_axes(write, axis, self.parts)))
            except Indivisible as obstacle:
                self.obstacle = self.obstacle or obstacle
        self.writes[write] = min(options, key=lambda axis: sum(map(self._cost, options[axis])))
        self.demands |= options[self.writes[write]]

    def _cost(self, demand: Demand) -> int:
        """In elements. An exchange counts as much as a part of the largest tile."""
        value, axis = demand
        if axis is None and value.op and self.is_shared(value.op):
            return self.largest // self.parts
        return value.type.numel // (1 if axis is None else self.parts)

    def is_shared(self, op: Op) -> bool:
        """Whether the blocks, if they need all of its result, make this reduction together."""
        if op not in self._shares:
            self._shares[op] = op.kind is tt.REDUCE and self._is_worth_sharing(op)
        return self._shares[op]

    def _is_worth_sharing(self, reduction: Op) -> bool:
        source, axis = reduction.operands[0].type, reduction.attrs["axis"]
        is_wide = source.numel * self.parts > self.largest and source.shape[axis] >= self.parts
        has_pointers = any(each.type.dtype.is_ptr() for each in reduction.results)
        if not is_wide or has_pointers or reduction.results[0].type.numel > _MOST_EXCHANGED:
            return False
        try:
            self._added((Demand(each, axis) for each in reduction.operands), only_parts=True)
        except Indivisible as obstacle:
            self.obstacle = self.obstacle or obstacle
            return False
        return True

    @property
    def shared_reductions(self) -> set[Op]:
        return {op for value, axis in self.demands if axis is None and (op := value.op) and self.is_shared(op)}

    def _added(self, roots: Iterable[Demand], only_parts: bool = False) -> set[Demand]:
        pending, found = list(roots), set[Demand]()
        while pending:
            demand = pending.pop()
            if demand not in found and demand not in self.demands and not (only_parts and demand.axis is None):
                found.add(demand)
                pending += self._needs(*demand)
        return found

    def _needs(self, value: Value, axis: int | None) -> Iterable[Demand]:
        if tied := scf.tied_values(value):
            return (Demand(each, axis) for each in tied)
        if (op := value.op) is None:
            return ()
        if axis is not None:
            return map(Demand, op.operands, operand_axes(op, axis, self.parts))
        return (Demand(each, op.attrs["axis"] if self.is_shared(op) else None) for each in op.operands)
