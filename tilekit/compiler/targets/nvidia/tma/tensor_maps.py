"""Describing a window to TMA, which takes its sizes and strides from a map that the host encodes.

A map has one fixed address, but a window's base may be computed by the kernel. Such a map gets two more axes, on
which the box has size 1, and whose strides are 16 bytes and 16 GiB. Coordinates on those reach any aligned address
from the *anchor*, an argument of the kernel; an address below it is reached by wrapping round.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.compiler.analysis.aliasing import bases_of, is_argument
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.ir import Kernel, TileType, Value
from tilekit.compiler.layout.shared import BANK_ROW_BYTES, CHUNK_BYTES
from tilekit.compiler.targets.cuda_plan import Affine, TensorMap

REACH_SHIFTS, REACH_SIZE = (4, 34), 1 << 30
GRID_AXES = 3  # whose sizes follow the arguments, and are counted from the end
_MOST_AXES, _LARGEST_BOX = 5, 256


class NotABox(Exception):
    """The text says why TMA cannot make this access."""


def on_host(value: Value) -> Affine | None:
    """`value`, or the number in each of its elements, in terms of the kernel's arguments and its grid."""
    op = value.op
    if not value.type.dtype.is_int() or value.type.dtype.primitive_bitwidth < 32:
        return None
    if op is None:
        return Affine(0, ((1, (value.index,)),)) if value.block.parent is None else None
    if op.kind is arith.CONSTANT:
        return Affine(op.attrs["value"])
    if op.kind is tt.NUM_PROGRAMS:
        return Affine(0, ((1, (op.attrs["axis"] - GRID_AXES,)),))
    if op.kind not in (arith.ADD, arith.SUB, arith.MUL, arith.CAST, tt.HINT, tt.SPLAT):
        return None
    first, second = on_host(op.operands[0]), on_host(op.operands[1]) if len(op.operands) > 1 else Affine(0)
    if first is None or second is None:
        return None
    if op.kind is arith.MUL:
        return first.times(second)
    return first.plus(second.times(Affine(-1)) if op.kind is arith.SUB else second)


def check_window(window: tt.Window, tile: TileType, contiguous_axis: int) -> None:
    if not all(map(on_host, window.sizes + window.strides)):
        raise NotABox("a size or a stride is not one that the host can compute")
    if on_host(window.strides[contiguous_axis]) != Affine(1):
        raise NotABox("its rows are not contiguous")
    if tile.rank + (0 if is_argument(window.base) else len(REACH_SHIFTS)) > _MOST_AXES:
        raise NotABox("it has too many axes")
    outer = [size for axis, size in enumerate(tile.shape) if axis != contiguous_axis and size > 1]
    is_too_long = any(size > _LARGEST_BOX for size in outer[1:])
    if is_too_long or tile.numel * tile.element_bytes < BANK_ROW_BYTES:
        raise NotABox(f"TMA has no box of the shape {list(tile.shape)}")
    if tile.shape[contiguous_axis] * tile.element_bytes < CHUNK_BYTES:
        raise NotABox("its rows are shorter than 16 bytes")


class Description(NamedTuple):
    """`axes` gives the window's axis for each of the map's. `anchor` is set if the map has the two extra ones."""

    map: TensorMap
    axes: tuple[int, ...]
    anchor: Value | None


def describe(window: tt.Window, buffer: TileType, kernel: Kernel) -> Description:
    placement, size = buffer.placement, buffer.element_bytes
    check_window(window, buffer, placement.contiguous_axis)
    axes = tuple(sorted(range(buffer.rank), key=lambda axis: (axis != placement.contiguous_axis, -axis)))
    sizes = [each for axis in axes if (each := on_host(window.sizes[axis]))]
    strides = [each.times(Affine(size)) for axis in axes[1:] if (each := on_host(window.strides[axis]))]
    box = [placement.row_bytes // size, *(min(buffer.shape[axis], _LARGEST_BOX) for axis in axes[1:])]
    anchor = None
    if not is_argument(window.base):
        bases, pointers = bases_of(window.base), [each for each in kernel.body.arguments if each.type.dtype.is_ptr()]
        if not pointers:
            raise NotABox("the kernel has no pointer among its arguments")
        anchor = next((each for each in pointers if each in bases), pointers[0])
        sizes += [Affine(REACH_SIZE)] * len(REACH_SHIFTS)
        strides += [Affine(1 << shift) for shift in REACH_SHIFTS]
        box += [1] * len(REACH_SHIFTS)
    address = Affine(0, ((1, ((anchor or window.base).index,)),))
    swizzle = placement.row_bytes if placement.row_bytes > CHUNK_BYTES else 0
    return Description(TensorMap(size, address, tuple(sizes), tuple(strides), tuple(box), swizzle), axes, anchor)
