"""Reading and writing tiles in shared memory, and passing them between threads through it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import zip_longest
from operator import or_

from tilekit.compiler.analysis.buffers import slot_bytes
from tilekit.compiler.analysis.scratch import exchanges_of, handover_of, padded
from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Op, TileType
from tilekit.compiler.layout import RegisterLayout, SharedLayout, bits
from tilekit.compiler.layout.bits import Bases
from tilekit.compiler.layout.transfers import Transfer, plan_transfer, without_registers
from tilekit.compiler.lowering.llvm import Ref, type_of, word_for
from tilekit.compiler.lowering.shapes import by_position
from tilekit.compiler.lowering.state import Lowering, Refs, lowers

ByPosition = dict[int, Ref]  # see `by_position`


class Buffer:
    """One tile's place in shared memory. `origin` shifts the positions that are read or written."""

    def __init__(self, lowering: Lowering, address: Ref, type: TileType, placement: SharedLayout | None = None) -> None:
        self.lowering, self.address, self.placement = lowering, address, placement or type.placement
        self.type, self.element_bytes = type_of(type.dtype), type.element_bytes
        self.banks = lowering.kernel.machine.banks

    def addresses(self, threads: Bases) -> Callable[[int], Ref]:
        """Gives the address of a position in this thread, to which the bits of the thread's number add `threads`."""
        code = self.lowering.code
        offsets = [self.placement.offset(basis) * self.element_bytes for basis in threads]
        own, overlapping = self.lowering.by_thread(offsets), reduce(or_, offsets)

        def address(position: int) -> Ref:
            # Outside the bits that depend on the thread, XOR is a sum, and that is free in an address.
            offset = self.placement.offset(position) * self.element_bytes
            return code.add(code.add(self.address, code.xor(own, offset & overlapping)), offset & ~overlapping)

        return address

    def read(self, layout: RegisterLayout, transfer: Transfer | None = None, origin: int = 0) -> ByPosition:
        lowering = self.lowering
        matrices = lowering.kernel.machine.matrix_loads
        transfer = transfer or plan_transfer(layout, self.placement, self.element_bytes, matrices, self.banks)
        address, inner = self.addresses(transfer.lanes + layout.warps), bits.images(transfer.inner)
        word, count = word_for(len(inner), self.type)
        placed: ByPosition = {}
        for start in without_registers(layout, transfer.inner).positions:
            words = lowering.load_shared(transfer.kind, address(start ^ origin), len(inner) // count, word)
            positions = (start ^ position for position in inner)
            placed.update(zip(positions, lowering.code.unpack(words, len(inner), self.type), strict=True))
        return placed

    def write(
        self, layout: RegisterLayout, placed: ByPosition, transfer: Transfer | None = None, origin: int = 0
    ) -> None:
        lowering = self.lowering
        matrices = lowering.kernel.machine.matrix_stores and not layout.copies
        transfer = transfer or plan_transfer(layout, self.placement, self.element_bytes, matrices, self.banks)
        address, inner = self.addresses(transfer.lanes + layout.warps), bits.images(transfer.inner)
        with lowering.as_owner(layout) as condition:
            for start in without_registers(layout, transfer.inner).positions:
                words, word = lowering.code.pack([placed[origin ^ start ^ position] for position in inner], self.type)
                lowering.store_shared(transfer.kind, address(start), words, word, condition())


def hand_over(lowering: Lowering, op: Op, tiles: Sequence[ByPosition]) -> list[ByPosition]:
    """Carry out the `Handover` of `op`, with one tile for each of its results."""
    handover, offset = handover_of(op, lowering.kernel), op.attrs["offset"]
    assert handover is not None
    plans, buffers = exchanges_of(op, lowering.kernel), []
    for result, plan in zip(op.results, plans, strict=True):
        buffers.append(Buffer(lowering, lowering.shared_address(offset), result.type, plan.placement))
        offset += padded(plan.size)
    within_warps, received = all(plan.within_warps for plan in plans), [ByPosition() for _ in tiles]
    for round, origins in enumerate(zip_longest(*(bits.images(plan.rounds) for plan in plans))):
        moving = [each for each in zip(origins, plans, buffers, tiles, received, strict=True) if each[0] is not None]
        if round:
            lowering.barrier(within_warps)
        for origin, plan, buffer, placed, _ in moving:
            buffer.write(without_registers(handover.source, plan.rounds), placed, plan.write, origin)
        lowering.barrier(within_warps)
        for origin, plan, buffer, _, taken in moving:
            read = buffer.read(without_registers(handover.target, plan.rounds), plan.read)
            taken.update((origin ^ position, value) for position, value in read.items())
    return received


def in_order(layout: RegisterLayout, placed: ByPosition) -> Refs:
    return [placed[position] for position in layout.positions]


@lowers(ttg.CONVERT)
def _convert(lowering: Lowering, op: Op, tile: Refs) -> list[Refs]:
    placed = by_position(op.operand("source").type.distribution, tile)
    if "offset" in op.attrs:
        (placed,) = hand_over(lowering, op, [placed])
    return [in_order(op.result.type.distribution, placed)]


@lowers(ttg.ALLOC)
def _allocate(lowering: Lowering, op: Op) -> list[Refs]:
    return [[lowering.shared_address(op.attrs["offset"])]]


@lowers(ttg.VIEW)
def _view(lowering: Lowering, op: Op, stages: Refs, index: Refs) -> list[Refs]:
    stage = lowering.code.resize(index[0], type_of(op.operand("index").type.dtype), "i32")
    return [[lowering.code.add(stages[0], lowering.code.multiply(stage, slot_bytes(op.result.type)))]]


@lowers(ttg.LOCAL_LOAD)
def local_load(lowering: Lowering, op: Op, address: Refs) -> list[Refs]:
    layout = lowering.layout(op.result, op)
    return [in_order(layout, Buffer(lowering, address[0], op.operand("buffer").type).read(layout))]


@lowers(ttg.LOCAL_STORE)
def local_store(lowering: Lowering, op: Op, address: Refs, tile: Refs) -> None:
    layout = lowering.layout(op.operand("value"), op)
    Buffer(lowering, address[0], op.operand("buffer").type).write(layout, by_position(layout, tile))
