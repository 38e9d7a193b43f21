"""How a tile in registers is cut up to pass through a small staging buffer, on its way out by TMA.

A *piece* is what is written to the buffer at once, and it leaves as one or more of TMA's boxes. After `wgmma`, each
warp holds 16 whole rows. With 4 KiB of the buffer to itself, warp `w` stores a float16 `[128, 256]` in four rounds:

    rows 16w to 16w + 15, columns   0 to  63   ->   slot 0   ->   one box of [16, 64]
                          columns  64 to 127   ->   slot 1   ->   ...
                          columns 128 to 191   ->   slot 0, once TMA has read it

So warps need not wait for one another. If a warp's elements make no large box, they all fill each piece `together`.
"""

from __future__ import annotations

from functools import cache
from itertools import takewhile
from typing import NamedTuple

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.ir import Op
from tilekit.compiler.layout import RegisterLayout, SharedLayout, bits
from tilekit.compiler.layout.bits import Bases, Shape
from tilekit.compiler.layout.shared import BANK_ROW_BYTES, CHUNK_BYTES

_PATTERN_BYTES, _LONGEST_SIDE = 1024, 256


class Pieces(NamedTuple):
    """`placement` is within one slot. Of the bases, `boxes` span a piece's corners, and `rounds` those of pieces."""

    box: Shape
    boxes: Bases
    rounds: Bases
    placement: SharedLayout
    slot_bytes: int
    slots: int


def pieces_for(store: Op) -> Pieces:
    """Of a `ttg.staged_store`, once `fit-staging` has run."""
    tile, capacity = store.operand("value").type, tile_bytes(store.operand("staging").type)
    pieces = pieces_of(tile.distribution, store.attrs["axis"], tile.element_bytes, capacity, "together" in store.attrs)
    assert pieces is not None
    return pieces


@cache
def pieces_of(layout: RegisterLayout, axis: int, element_bytes: int, capacity: int, together: bool) -> Pieces | None:
    """For a tile that is contiguous along `axis`, in a buffer of `capacity` bytes. None if there is no good way."""
    fields, widest = bits.axis_bases(layout.shape), min(BANK_ROW_BYTES, layout.shape[axis] * element_bytes)
    writers = [basis for basis in (layout.threads if together else layout.lanes) if basis]
    held, room = {*layout.registers, *writers}, capacity if together else capacity >> len(layout.warps)
    outer = [each for each in reversed(range(len(fields))) if each != axis]
    rows = [basis for each in outer for basis in fields[each]][: bits.log2(_LONGEST_SIDE)]
    rows = list(takewhile(held.__contains__, rows))
    for row_bytes in (widest, widest // 2, widest // 4, widest // 8) if together else (widest,):
        row = fields[axis][: bits.log2(row_bytes // element_bytes)]
        needed = list(dict.fromkeys([*row, *writers]))
        if row_bytes < CHUNK_BYTES or not held.issuperset(row) or element_bytes << len(needed) > room:
            continue
        ranked = list(dict.fromkeys([*needed, *rows, *sorted(layout.registers)]))
        slot_bytes = max(element_bytes << len(needed), room // 2, _PATTERN_BYTES)
        piece = ranked[: bits.log2(slot_bytes // element_bytes)]
        box = [*row, *takewhile(piece.__contains__, rows)]
        if slot_bytes <= room and element_bytes << len(box) >= (BANK_ROW_BYTES if together else _PATTERN_BYTES // 2):
            boxes = tuple(basis for basis in piece if basis not in box)
            placement = _placed(layout.shape, [*box, *boxes], row_bytes, axis, element_bytes)
            sides = tuple(1 << sum(basis in box for basis in field) for field in fields)
            return Pieces(sides, boxes, tuple(ranked[len(piece) :]), placement, slot_bytes, room // slot_bytes)
    return None


def _placed(shape: Shape, order: list[int], row_bytes: int, axis: int, element_bytes: int) -> SharedLayout:
    """As TMA swizzles, by address. Bases that are not in `order` move nothing."""

    def offset(basis: int) -> int:
        address = element_bytes << order.index(basis) if basis in order else 0
        return (address ^ (address // BANK_ROW_BYTES % (row_bytes // CHUNK_BYTES) * CHUNK_BYTES)) // element_bytes

    count = sum(map(bits.log2, shape))
    return SharedLayout(shape, tuple(offset(1 << bit) for bit in range(count)), row_bytes, axis)
