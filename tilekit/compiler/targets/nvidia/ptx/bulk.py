"""Copies by TMA, which one thread starts: one for each strip of the buffer."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import product

from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Kernel, Op, TileType, Value
from tilekit.compiler.layout import bits
from tilekit.compiler.layout.shared import BANK_ROW_BYTES, CHUNK_BYTES
from tilekit.compiler.lowering.llvm import Ref
from tilekit.compiler.lowering.state import Refs
from tilekit.compiler.targets.cuda_plan import Affine, TensorMap
from tilekit.compiler.targets.nvidia.gpus import gpu_of
from tilekit.compiler.targets.nvidia.ptx.assembly import Assembly, braced
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers
from tilekit.compiler.targets.nvidia.tma.pieces import pieces_for
from tilekit.compiler.targets.nvidia.tma.tensor_maps import REACH_SHIFTS, REACH_SIZE, Description, NotABox, describe
from tilekit.errors import TilekitError


def description_of(op: Op, kernel: Kernel) -> Description:
    """Of any copy by TMA."""
    window = tt.window_of(op)
    try:
        if op.kind is ttg.STAGED_STORE:
            pieces = pieces_for(op)
            found = describe(window, TileType(pieces.box, op.operand("value").type.dtype, pieces.placement), kernel)
            # TMA stores whole chunks, even past the end of a row.
            return found._replace(map=replace(found.map, row_multiple=CHUNK_BYTES))
        found = describe(window, op.operand("buffer").type, kernel)
    except NotABox as obstacle:
        raise TilekitError(f"{kernel.origins[op.origin].span}: TMA cannot make this copy: {obstacle}") from None
    worthwhile = tuple(Affine(*each) for each in op.attrs.get("worthwhile", ()))
    return found._replace(map=replace(found.map, worthwhile=worthwhile))


def prefetch_maps(lowering: NvidiaLowering, ops: Iterable[Op]) -> None:
    """The first copy through a map would otherwise begin by waiting for the map itself."""
    for tensor_map in dict.fromkeys(description_of(op, lowering.kernel).map for op in ops if op.kind.through_window):
        asm, address, issues = Assembly(lowering.code), map_address(lowering, tensor_map), lowering.elected(True)
        asm.emit(f"{asm.guard(issues)}prefetch.tensormap [{asm.operand('i64', address)}];")


def map_address(lowering: NvidiaLowering, tensor_map: TensorMap) -> Ref:
    """Each different map becomes a parameter of the kernel."""
    if tensor_map not in lowering.tensor_maps:
        lowering.tensor_maps.append(tensor_map)
    return lowering.code.pure(f"ptrtoint ptr %map{lowering.tensor_maps.index(tensor_map)} to i64")


def reach_of(lowering: NvidiaLowering, window: tt.Window, anchor: Value | None) -> Refs:
    """The coordinates on a map's two extra axes, if it has them."""
    if anchor is None:
        return []
    code = lowering.code
    distance = code.subtract(lowering.tiles[window.base][0], lowering.tiles[anchor][0], "i64")
    shifted = (code.resize(code.pure(f"lshr i64 {distance}, {shift}"), "i64", "i32") for shift in REACH_SHIFTS)
    return [code.pure(f"and i32 {each}, {REACH_SIZE - 1}") for each in shifted]


@lowers(ttg.BULK_LOAD, ttg.BULK_STORE)
def _copy(lowering: NvidiaLowering, op: Op, *operands: Refs) -> None:
    code, (window, buffer), tiles = lowering.code, ttg.bulk_operands(op), lowering.tiles
    tensor_map, axes, anchor = description_of(op, lowering.kernel)
    described, reach = map_address(lowering, tensor_map), reach_of(lowering, window, anchor)

    if op.attrs.get("fenced"):
        lowering.instruction("fence.proxy.async.global;")
    type, elected = buffer.type, lowering.elected()
    name = f"cp.async.bulk.tensor.{len(tensor_map.box)}d"
    for corner in product(*(range(0, size, tensor_map.box[axes.index(axis)]) for axis, size in enumerate(type.shape))):
        asm = Assembly(code)
        offset = type.placement.offset(bits.position(type.shape, corner)) * type.element_bytes & -BANK_ROW_BYTES
        place = asm.address("i32", code.add(tiles[buffer][0], offset))
        coordinates = [code.add(tiles[window.offsets[axis]][0], corner[axis]) for axis in axes]
        box = f"[{asm.operand('i64', described)}, {braced(asm.operands('i32', coordinates + reach))}]"
        if op.kind is ttg.BULK_LOAD:
            barrier = asm.address("i32", operands[-1][0])
            # For sm_120, ptxas makes a call of the cluster form, and then ignores `setmaxnreg`. That form is the older.
            space = "cluster" if gpu_of(lowering.kernel).model.capability < (10, 0) else "cta"
            text = f"{name}.shared::{space}.global.mbarrier::complete_tx::bytes {place}, {box}, {barrier};"
        else:
            text = f"{name}.global.shared::cta.bulk_group {box}, {place};"
        asm.emit(asm.guard(elected) + text)
    if op.kind is ttg.BULK_STORE:
        lowering.instruction("cp.async.bulk.commit_group;")


@lowers(ttg.BULK_WAIT)
def _wait(lowering: NvidiaLowering, op: Op) -> None:
    until = "" if op.attrs.get("written") else ".read"
    lowering.instruction(f"cp.async.bulk.wait_group{until} {op.attrs['pending']};")
