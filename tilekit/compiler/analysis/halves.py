"""A cut through a loop's body: some of its loads are used only before it, and others only after it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.dialects import tt
from tilekit.compiler.ir import Op, Value

_MOST_IN_BOTH = 1 / 8


class Halves(NamedTuple):
    early: list[Op]
    late: list[Op]
    both: list[Op]  # used on either side
    cut: Op  # the first of the second half


def halves_of(loop: Op, loads: Iterable[Op]) -> Halves | None:
    """The cut that shares out the bytes of `loads` most evenly, of those that leave few to both sides."""
    body = list(loop.blocks[0])
    position = {nested: index for index, op in enumerate(body) for nested in op.walk()}
    uses = {load: [position[user] for user in _readers(load.result)] or [position[load]] for load in loads}
    found = []
    for cut in sorted({min(each) for each in uses.values()}):
        early = [load for load, each in uses.items() if max(each) < cut]
        late = [load for load, each in uses.items() if min(each) >= cut]
        both = [load for load in uses if load not in early + late]
        if early and _bytes(both) <= _bytes(uses) * _MOST_IN_BOTH:
            found.append(Halves(early, late, both, body[cut]))
    return max(found, key=lambda each: min(_bytes(each.early), _bytes(each.late)), default=None)


def _readers(tile: Value) -> Iterator[Op]:
    """A dot reads a transposed tile where the tile is."""
    for user in tile.users:
        yield user
        if user.kind is tt.PERMUTE:
            yield from _readers(user.result)


def _bytes(loads: Iterable[Op]) -> int:
    return sum(tile_bytes(load.result.type) for load in loads)
