"""Where each element of a tile sits in a shared-memory buffer.

A layout is one linear map (see `bits`) from an element's position to its offset, counted in elements. Plain
row-major order is the identity. A *swizzle* XORs bits of the row into the column, so that a column's elements fall
in different banks. With rows of 64 float16s, row 1 has offset `64 ^ 8`: its 16-byte chunks trade places in pairs.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from tilekit.compiler.layout import bits
from tilekit.compiler.layout.bits import Bases, Shape

WORD_BYTES = 4
CHUNK_BYTES = 16
BANK_ROW_BYTES = 128
_SWIZZLE_ROWS = 8


class Banks(NamedTuple):
    """The shape of a GPU's shared memory."""

    row_bytes: int  # one word from every bank
    chunk_bytes: int  # the most that a thread moves at once
    chunk_readers: Bases = ()  # span the lanes whose reads of chunks are served together, if they are not neighbours


USUAL_BANKS = Banks(BANK_ROW_BYTES, CHUNK_BYTES)  # 32 banks of 4 bytes


class SharedLayout(NamedTuple):
    """`row_bytes` and `contiguous_axis` tag a layout that `swizzled` made, for hardware that wants it named.

    In one that is `skewed`, each row has `skew_bytes` of room after it, and is moved into that by its own amount.
    """

    shape: Shape
    offsets: Bases
    row_bytes: int = 0
    contiguous_axis: int = 0
    skew_bytes: int = 0

    @property
    def pattern_bytes(self) -> int:
        """After how many bytes the swizzle repeats, or 0 if rows of one chunk leave nothing to swizzle."""
        return self.row_bytes * _SWIZZLE_ROWS if self.row_bytes > CHUNK_BYTES else 0

    def offset(self, position: int) -> int:
        return bits.apply(self.offsets, position)

    def permuted(self, order: Sequence[int]) -> SharedLayout:
        """The same bytes, seen with their axes reordered."""
        fields = bits.axis_bases(self.shape)
        offsets = tuple(self.offset(basis) for axis in reversed(order) for basis in fields[axis])
        shape = tuple(self.shape[axis] for axis in order)
        return SharedLayout(shape, offsets, self.row_bytes, list(order).index(self.contiguous_axis), self.skew_bytes)

    def __str__(self) -> str:
        tag = f", row_bytes={self.row_bytes}, contiguous_axis={self.contiguous_axis}" if self.row_bytes else ""
        tag += f", contiguous_axis={self.contiguous_axis}, skew_bytes={self.skew_bytes}" if self.skew_bytes else ""
        return f"shared(shape={self.shape}, offsets={list(self.offsets)}{tag})"


@cache
def swizzled(shape: Shape, contiguous_axis: int, element_bytes: int, banks: Banks = USUAL_BANKS) -> SharedLayout:
    """Cut the tile into strips no wider than a row of banks along `contiguous_axis`, and swizzle their rows."""
    fields = bits.axis_bases(shape)
    row_bytes = min(banks.row_bytes, shape[contiguous_axis] * element_bytes)
    in_row = bits.log2(row_bytes // element_bytes)
    rows = [basis for axis in reversed(range(len(shape))) if axis != contiguous_axis for basis in fields[axis]]
    order = [*fields[contiguous_axis][:in_row], *rows, *fields[contiguous_axis][in_row:]]
    chunks = max(1, row_bytes // banks.chunk_bytes)

    def offset(basis: int) -> int:
        address = element_bytes << order.index(basis)
        return (address ^ (address // banks.row_bytes % chunks * banks.chunk_bytes)) // element_bytes

    return SharedLayout(shape, tuple(offset(1 << bit) for bit in range(len(order))), row_bytes, contiguous_axis)


def skewed(shape: Shape, contiguous_axis: int, skew_bytes: int) -> SharedLayout:
    """Whole rows along `contiguous_axis`, one after another, that lie in their chunks as they did in global memory."""
    fields = bits.axis_bases(shape)
    rows = [basis for axis in reversed(range(len(shape))) if axis != contiguous_axis for basis in fields[axis]]
    order = [*fields[contiguous_axis], *rows]
    offsets = tuple(1 << order.index(1 << bit) for bit in range(len(order)))
    return SharedLayout(shape, offsets, 0, contiguous_axis, skew_bytes)
