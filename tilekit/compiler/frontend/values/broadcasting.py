"""Shapes: which are legal, and how tiles of different shapes meet."""

from __future__ import annotations

import math
from typing import Any

from tilekit.compiler.dialects import tt
from tilekit.compiler.frontend.emitter import Mistake
from tilekit.compiler.frontend.values.symbols import Named, Symbol, sizes_differ
from tilekit.compiler.frontend.values.tile import Shape, Tile, describe, describe_shape, describe_size, emit
from tilekit.diagnostics import MissingAnnotation
from tilekit.language import TRITON_MAX_TENSOR_NUMEL


def constexpr_int(value: Any, what: str, otherwise: str = "") -> Any:
    """`value`, which must be an integer known at compile time, or a symbol for one."""
    if isinstance(value, int | Symbol):
        return value
    if isinstance(value, Tile):
        instead = "annotate the parameter or local variable with `: tl.constexpr`" + otherwise
        message = f"{what} must be constexpr, but this is a run-time {value}"
        raise Mistake("not-constexpr", message, instead, [value], MissingAnnotation())
    raise Mistake("bad-argument", f"{what} must be an integer, but this is {describe(value)}")


def checked_shape(sizes: Any) -> Shape:
    if isinstance(sizes, Symbol):
        sizes = tuple(sizes)
    if not isinstance(sizes, tuple):
        raise Mistake("bad-argument", f"a shape is a tuple or list of sizes, but this is {describe(sizes)}")
    shape = tuple(constexpr_int(size, "a tile's size") for size in sizes)
    known = [size for size in shape if isinstance(size, int)]
    for size in known:
        if size < 1 or size & (size - 1):
            instead = f"use {1 << max(size - 1, 0).bit_length()}, and mask the elements that are left over"
            message = f"a tile's size must be a power of two, but this is {describe_size(size)}"
            raise Mistake("not-power-of-two", message, instead, [size])
    if math.prod(known) > TRITON_MAX_TENSOR_NUMEL:
        message = f"a {describe_shape(shape)} tile has more than the {TRITON_MAX_TENSOR_NUMEL:,} elements allowed"
        raise Mistake("tile-too-large", message, "use smaller blocks, and loop", known)
    return shape


def checked_axis(axis: Any, rank: int, tile: Tile | None = None) -> int:
    """`axis` counted from the front."""
    if not -rank <= constexpr_int(axis, "an axis") < rank:
        holder = f"{tile}, which has" if tile is not None else "a result with"
        raise Mistake("axis-range", f"there is no axis {axis} in {holder} {rank} ax{'i' if rank == 1 else 'e'}s")
    return int(axis % rank)


def _common_size(left: Any, right: Any) -> Any:
    if left == 1:
        return right
    if right == 1:
        return left
    # Of two spellings of one size, a name says more than a number, and a number more than a symbol.
    return max(left, right, key=lambda size: isinstance(size, int) + isinstance(size, Named))


def common_shape(*tiles: Tile) -> Shape:
    """The shape that all of `tiles` stretch to, once shorter shapes are padded with ones in front."""
    shape: Shape = ()
    widest = tiles[0]
    for tile in tiles:
        if not tile.shape or tile.shape == shape:
            continue
        if shape:
            rank = max(len(shape), tile.rank)
            pairs = list(zip(_padded(shape, rank), _padded(tile.shape, rank), strict=True))
            for left, right in pairs:
                if sizes_differ(left, right) and 1 not in (left, right):
                    raise _mismatch(widest, tile, left, right)
            shape = checked_shape(tuple(_common_size(*pair) for pair in pairs))
        else:
            shape, widest = tile.shape, tile
    return shape


def _padded(shape: Shape, rank: int) -> Shape:
    return (1,) * (rank - len(shape)) + shape


def _mismatch(left: Tile, right: Tile, left_size: int, right_size: int) -> Mistake:
    message = (
        f"shapes {describe_shape(left.shape)} and {describe_shape(right.shape)} do not broadcast: "
        f"{describe_size(left_size)} meets {describe_size(right_size)}"
    )
    instead = "to put a vector on an axis of its own, write `x[:, None]` or `x[None, :]`"
    return Mistake("shape-mismatch", message, instead if 1 in (left.rank, right.rank) else "", [left, right])


def reshape(tile: Tile, shape: Shape) -> Tile:
    if tile.shape == shape:
        return tile
    return emit(tt.RESHAPE if tile.shape else tt.SPLAT, [tile], tile.dtype, shape)


def stretch(tile: Tile, shape: Shape, what: str = "this tile") -> Tile:
    """Broadcast `tile` to exactly `shape`."""
    if tile.shape == shape:
        return tile
    if not tile.shape:
        return emit(tt.SPLAT, [tile], tile.dtype, shape)
    padded = _padded(tile.shape, len(shape))
    if len(padded) > len(shape) or any(
        old != 1 and sizes_differ(old, new) for old, new in zip(padded, shape, strict=True)
    ):
        target = describe_shape(shape) if shape else "a scalar"
        message = f"{what} has shape {describe_shape(tile.shape)}, which does not broadcast to {target}"
        raise Mistake("shape-mismatch", message, culprits=[tile, *shape])
    tile = reshape(tile, padded)
    return tile if padded == shape else emit(tt.BROADCAST, [tile], tile.dtype, shape)


def broadcast(*tiles: Tile) -> list[Tile]:
    shape = common_shape(*tiles)
    return [stretch(tile, shape) for tile in tiles]
