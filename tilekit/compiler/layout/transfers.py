"""Moving a tile between registers and shared memory in few instructions, with few bank conflicts.

Shared memory is a row of banks, usually 32, of 4 bytes. A warp's access is served in *wavefronts* of one word from each
bank, so it is fastest when the lanes that are served together reach different banks.

To change a tile's layout, threads write it in one layout and read it in the other, and the placement in between is
ours to choose. Its lowest bits go to a *chunk*: elements that either side can move with one instruction. The next
bits, which pick the bank, go to the writer's lanes. Each of the reader's lanes that is left over is XORed into a
bank bit that no other lane of the reader uses. So neither side has conflicts.

The layouts here may be partial: they need not hold every element of their shape.
"""

from __future__ import annotations

from functools import cache
from itertools import product
from typing import NamedTuple

from tilekit.compiler.layout import bits
from tilekit.compiler.layout.bits import Bases
from tilekit.compiler.layout.conflicts import spread
from tilekit.compiler.layout.registers import RegisterLayout
from tilekit.compiler.layout.shared import WORD_BYTES, Banks, SharedLayout


class Transfer(NamedTuple):
    """One instruction moves the registers that `inner` spans. Each lane gives the address that `lanes` names.

    `kind` is "vector", or "matrix" or "transposed" for the instructions in which a warp moves 8x8 matrices.
    """

    kind: str
    inner: Bases
    lanes: Bases
    cost: int


class Exchange(NamedTuple):
    """The buffer is used once for each position that `rounds` spans."""

    placement: SharedLayout
    rounds: Bases
    size: int
    write: Transfer
    read: Transfer
    within_warps: bool


def _chunk_of(layout: RegisterLayout, placement: SharedLayout, element_bytes: int, banks: Banks) -> list[int]:
    """The bases that alone make up the lowest bits of the offset, up to one chunk."""
    offsets = {basis: placement.offset(basis) for basis in layout.registers + layout.threads if basis}
    chunk = []
    for bit in range(bits.log2(banks.chunk_bytes // element_bytes)):
        touching = [basis for basis, offset in offsets.items() if offset >> bit & 1]
        if len(touching) != 1 or offsets[touching[0]] != 1 << bit:
            break
        chunk += touching
    return chunk


def _served_together(lanes: Bases, access_bytes: int, banks: Banks) -> Bases:
    return lanes[: bits.log2(banks.row_bytes // max(access_bytes, WORD_BYTES))]


def _conflicts(lanes: Bases, placement: SharedLayout, element_bytes: int, banks: Banks) -> int:
    words = [placement.offset(basis) * element_bytes // WORD_BYTES for basis in lanes]
    reached = (word % (banks.row_bytes // WORD_BYTES) for word in words)
    return 1 << (len(bits.independent(words)) - len(bits.independent(reached)))


@cache
def plan_transfer(
    layout: RegisterLayout, placement: SharedLayout, element_bytes: int, matrices: bool, banks: Banks
) -> Transfer:
    chunk, registers, lanes = _chunk_of(layout, placement, element_bytes, banks), layout.registers, layout.lanes

    def plan(kind: str, inner: Bases, addresses: Bases) -> Transfer:
        moved = element_bytes << len(inner)
        together = _served_together(addresses, moved if kind == "vector" else banks.chunk_bytes, banks)
        wavefronts = max(1, moved // WORD_BYTES) * _conflicts(together, placement, element_bytes, banks)
        return Transfer(kind, inner, addresses, (1 + wavefronts) << (len(registers) - len(inner)))

    def by_matrices(kind: str, in_word: Bases, rows: Bases) -> Transfer:
        more = tuple(basis for basis in registers if basis not in in_word)[:2]
        return plan(kind, in_word + more, (*rows, *more, 0, 0)[: len(lanes)])

    length = next((index for index, basis in enumerate(chunk) if basis not in registers), len(chunk))
    plans = [plan("vector", tuple(chunk[:length]), lanes)]
    if matrices and element_bytes << len(chunk) == banks.chunk_bytes:
        if element_bytes << length == WORD_BYTES and tuple(chunk[length:]) == lanes[:2]:
            plans.append(by_matrices("matrix", tuple(chunk[:length]), lanes[2:]))
        if element_bytes == 2 and registers and tuple(chunk) == lanes[2:]:
            plans.append(by_matrices("transposed", registers[:1], registers[:1] + lanes[:2]))
    return min(plans, key=lambda each: each.cost)


@cache
def plan_transposition(
    source: SharedLayout, target: SharedLayout, element_bytes: int, warps: int, warp_size: int, banks: Banks
) -> RegisterLayout | None:
    """The best layout for copying a matrix between buffers that are contiguous along different axes.

    Each thread takes a small block, which it reads by rows and writes by columns.
    """
    if len(source.shape) != 2 or source.contiguous_axis == target.contiguous_axis:
        return None
    along, across = (bits.axis_bases(source.shape)[each.contiguous_axis] for each in (source, target))
    lane_bits, warp_bits = bits.log2(warp_size), bits.log2(warps)
    sides = range(bits.log2(banks.chunk_bytes // element_bytes) + 1)
    layouts = []
    for width, height, picks in product(sides, sides, product((0, 1), repeat=lane_bits)):
        left = list(along[width:]), list(across[height:])
        if len(left[0] + left[1]) >= lane_bits + warp_bits:
            lanes = tuple((left[pick] or left[1 - pick]).pop(0) for pick in picks)
            rest = (*left[0], *left[1])
            registers = along[:width] + across[:height] + rest[warp_bits:]
            layouts.append(RegisterLayout(source.shape, registers, lanes, rest[:warp_bits]))

    def cost(layout: RegisterLayout) -> int:
        return sum(plan_transfer(layout, each, element_bytes, False, banks).cost for each in (source, target))

    return min(layouts, key=cost, default=None)


def _chunks_for(layout: RegisterLayout, shared_registers: Bases, element_bytes: int, banks: Banks) -> list[Bases]:
    """The chunks that `layout` could move whole."""
    registers = tuple(dict.fromkeys(shared_registers + layout.registers))
    chunks = [registers[: bits.log2(banks.chunk_bytes // element_bytes)]]
    if element_bytes <= WORD_BYTES:
        chunks.append(registers[: bits.log2(WORD_BYTES // element_bytes)] + layout.lanes[:2])
    if element_bytes == 2:
        chunks.append(layout.lanes[2:])
    return [chunk for chunk in chunks if all(chunk)]


def _bank_lanes(layout: RegisterLayout, chunk: Bases, element_bytes: int, banks: Banks) -> list[int]:
    """The bases that tell apart the addresses of one wavefront, if `layout` moves `chunk` as best it can."""
    if len(chunk) > 1 and chunk[-2:] == layout.lanes[:2]:
        together = layout.lanes[2:]
    elif chunk == layout.lanes[2:]:
        together = layout.registers[:1] + layout.lanes[:2]
    else:
        length = next((index for index, basis in enumerate(chunk) if basis not in layout.registers), len(chunk))
        together = _served_together(layout.lanes, element_bytes << length, banks)
    return [basis for basis in together if basis and basis not in chunk]


def placement_between(
    source: RegisterLayout, target: RegisterLayout, chunk: Bases, element_bytes: int, banks: Banks
) -> SharedLayout:
    writers, readers = (
        _bank_lanes(source, chunk, element_bytes, banks),
        _bank_lanes(target, chunk, element_bytes, banks),
    )
    held = filter(None, source.registers + source.threads)
    order = list(dict.fromkeys([*chunk, *writers, *readers, *held]))
    offsets = {basis: 1 << index for index, basis in enumerate(order)}
    bank_bits = bits.log2(banks.row_bytes // element_bytes)
    first_bank_bit = max(len(chunk), bits.log2(WORD_BYTES // element_bytes))
    spare = [offsets[basis] for basis in order[first_bank_bit:bank_bits] if basis not in readers]
    for basis, bank_bit in zip((basis for basis in order[bank_bits:] if basis in readers), spare, strict=False):
        offsets[basis] ^= bank_bit
    position_bits = sum(map(bits.log2, source.shape))
    return SharedLayout(source.shape, tuple(offsets.get(1 << bit, 0) for bit in range(position_bits)))


def without_registers(layout: RegisterLayout, dropped: Bases) -> RegisterLayout:
    return layout._replace(registers=tuple(basis for basis in layout.registers if basis not in dropped))


@cache
def plan_exchange(
    source: RegisterLayout,
    target: RegisterLayout,
    element_bytes: int,
    budget: int,
    stores: bool,
    loads: bool,
    banks: Banks,
) -> Exchange:
    """Stay within `budget` bytes if the layouts allow. `stores` and `loads` say whether matrices may be used."""
    common = tuple(basis for basis in source.registers if basis in target.registers)
    whole = element_bytes << len([basis for basis in source.registers + source.threads if basis])
    within_warps = source.warps == target.warps and all(source.warps)

    def plan(chunk: Bases) -> Exchange:
        rounds = tuple(basis for basis in reversed(common) if basis not in chunk)[: max(0, bits.log2(whole // budget))]
        writer, reader = without_registers(source, rounds), without_registers(target, rounds)
        placement = placement_between(writer, reader, chunk, element_bytes, banks)
        write = plan_transfer(writer, placement, element_bytes, stores and not source.copies, banks)
        read = plan_transfer(reader, placement, element_bytes, loads, banks)
        if banks.chunk_readers:  # the same instructions, at other addresses
            placement = spread(writer, reader, max(write.inner, read.inner, key=len), element_bytes, banks)
        return Exchange(placement, rounds, whole >> len(rounds), write, read, within_warps)

    chunks = [common[: bits.log2(banks.chunk_bytes // element_bytes)]]
    chunks += _chunks_for(target, common, element_bytes, banks) + _chunks_for(source, common, element_bytes, banks)
    plans = map(plan, dict.fromkeys(chunks))
    return min(plans, key=lambda each: (each.write.cost + each.read.cost) << len(each.rounds))
