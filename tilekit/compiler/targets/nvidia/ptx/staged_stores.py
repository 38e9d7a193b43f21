"""Stores from registers by TMA, one piece at a time: see `tma.pieces`."""

from __future__ import annotations

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Op
from tilekit.compiler.layout import bits
from tilekit.compiler.layout.shared import BANK_ROW_BYTES
from tilekit.compiler.layout.transfers import without_registers
from tilekit.compiler.lowering.shapes import by_position
from tilekit.compiler.lowering.shared import Buffer
from tilekit.compiler.lowering.state import Refs
from tilekit.compiler.targets.nvidia.ptx.assembly import Assembly, braced
from tilekit.compiler.targets.nvidia.ptx.bulk import description_of, map_address, reach_of
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers
from tilekit.compiler.targets.nvidia.tma.pieces import pieces_for


@lowers(ttg.STAGED_STORE)
def _store(lowering: NvidiaLowering, op: Op, *operands: Refs) -> None:
    code, window, type, together = lowering.code, tt.window_of(op), op.operand("value").type, "together" in op.attrs
    layout, capacity, (*_, tile, (start,)) = type.distribution, tile_bytes(op.operand("staging").type), operands
    pieces, (tensor_map, axes, anchor) = pieces_for(op), description_of(op, lowering.kernel)
    described = map_address(lowering, tensor_map)
    reach, corner = reach_of(lowering, window, anchor), [lowering.tiles[each][0] for each in window.offsets]
    issues = lowering.elected(within_warp=not together)
    if not together:
        start = code.add(start, code.multiply(lowering.warp, capacity // lowering.warps))
        steps = zip(*(bits.coordinates(type.shape, basis) for basis in layout.warps), strict=True)
        corner = [
            code.add(each, lowering.by_thread(own, lowering.warp)) for each, own in zip(corner, steps, strict=True)
        ]
        issues = code.both(issues, lowering.has_bits(layout.copies & -32, 0))

    placed, written = by_position(layout, tile), without_registers(layout, pieces.rounds)
    for round, origin in enumerate(bits.images(pieces.rounds)):
        if not round or round >= pieces.slots:
            is_ordered = not round and "ordered" in op.attrs
            pending = pieces.slots - 1 if round else 0
            lowering.instruction(f"cp.async.bulk.wait_group{'' if is_ordered else '.read'} {pending};")
            lowering.barrier(within_warp=not (together or is_ordered))
        slot = code.add(start, round % pieces.slots * pieces.slot_bytes)
        Buffer(lowering, slot, type, pieces.placement).write(written, placed, origin=origin)
        lowering.instruction("fence.proxy.async.shared::cta;")
        lowering.barrier(within_warp=not together)
        for position in bits.images(pieces.boxes):
            asm, moved = Assembly(code), bits.coordinates(type.shape, origin | position)
            offset = pieces.placement.offset(position) * type.element_bytes & -BANK_ROW_BYTES
            coordinates = [code.add(corner[axis], moved[axis]) for axis in axes]
            box = f"[{asm.operand('i64', described)}, {braced(asm.operands('i32', coordinates + reach))}]"
            name = f"cp.async.bulk.tensor.{len(tensor_map.box)}d.global.shared::cta.bulk_group"
            asm.emit(f"{asm.guard(issues)}{name} {box}, {asm.address('i32', code.add(slot, offset))};")
        lowering.instruction("cp.async.bulk.commit_group;")
