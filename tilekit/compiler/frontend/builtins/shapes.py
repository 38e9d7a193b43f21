"""Making tiles and rearranging them."""

from __future__ import annotations

import math
from typing import Any

import tilekit.language as tl
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.frontend.builtins.elementwise import extremum
from tilekit.compiler.frontend.builtins.registry import as_tuple, implements, sequence
from tilekit.compiler.frontend.control.joins import widened
from tilekit.compiler.frontend.emitter import Mistake, emitter
from tilekit.compiler.frontend.values import broadcasting
from tilekit.compiler.frontend.values.broadcasting import checked_axis, checked_shape, constexpr_int, stretch
from tilekit.compiler.frontend.values.operators import BINARY
from tilekit.compiler.frontend.values.promotion import checked_dtype, convert
from tilekit.compiler.frontend.values.symbols import Specialized, dtypes_differ, is_known, sizes_differ
from tilekit.compiler.frontend.values.tile import Tile, constant, describe, describe_shape, emit, is_literal, to_tile
from tilekit.compiler.ir import TileType


@implements(tl.arange)
def arange(start: Any, end: Any) -> Tile:
    start = constexpr_int(start, "the start of `arange`", "; or, if it varies, add it to `tl.arange(0, LENGTH)`")
    end = constexpr_int(end, "the end of `arange`")
    if isinstance(start, int) and isinstance(end, int) and not 0 <= start < end < 2**31:
        message = f"`arange` needs 0 <= start < end < 2**31, but it is given {describe(start)} and {describe(end)}"
        raise Mistake("bad-argument", message, culprits=[start, end])
    length = end if start == 0 else BINARY["-"].meaning(end, start)
    return emit(tt.RANGE, [], tl.int32, checked_shape((length,)), start=int(start) if isinstance(start, int) else start)


@implements(tl.full)
def full(shape: Any, value: Any, dtype: Any) -> Tile:
    shape, dtype = checked_shape(shape), checked_dtype(dtype)
    if is_literal(value):
        if isinstance(value, int | float) and value and is_known(dtype) and dtype.is_int() and not dtype.is_bool():
            _check_whole(value, dtype)
        return constant(value, dtype, shape)
    tile = to_tile(value)
    if tile.shape:
        raise Mistake("bad-argument", f"`full` needs a scalar, but this is {tile}", "use `tl.broadcast_to`", [tile])
    return stretch(convert(tile, dtype), shape)


def _check_whole(value: int | float, dtype: tl.dtype) -> None:
    if isinstance(value, float):
        raise Mistake(
            "literal-range", f"{value} is a float, and cannot fill a tile of {dtype.spelling}", "write an integer"
        )
    if value < 0 and dtype.is_int_unsigned():
        instead = f"for all ones, write {dtype.get_int_max_value():#x}"
        raise Mistake(
            "literal-range", f"{describe(value)} is negative, and {dtype.spelling} is unsigned", instead, [value]
        )


def _tile(value: Any, function: str) -> Tile:
    if is_literal(value) and not isinstance(value, Specialized):
        instead = f"make it one: `tl.full((), {describe(value)}, dtype)`"
        raise Mistake("not-a-tile", f"`{function}` takes tiles, but this is the number {describe(value)}", instead)
    return to_tile(value)


def _with_axes(tile: Tile, function: str) -> Tile:
    if not tile.shape:
        instead = "give it an axis with `x[None]`"
        raise Mistake(
            "shape-mismatch", f"`{function}` needs a tile with an axis, but this is a scalar {tile}", instead, [tile]
        )
    return tile


@implements(tl.zeros)
def zeros(shape: Any, dtype: Any) -> Tile:
    return full(shape, 0, dtype)


@implements(tl.zeros_like)
def zeros_like(input: Any) -> Tile:
    if is_literal(input) and not isinstance(input, Specialized):
        message = f"`zeros_like` needs a tile, but this is {describe(input)}, a constant with no shape or dtype"
        raise Mistake("not-a-tile", message, "use `tl.zeros(shape, dtype)`", [input])
    tile = to_tile(input)
    return constant(0, tile.dtype, tile.shape)


@implements(tl.broadcast)
def broadcast(input: Any, other: Any) -> tuple[Tile, ...]:
    return tuple(broadcasting.broadcast(to_tile(input), to_tile(other)))


@implements(tl.broadcast_to, method_of=Tile)
def broadcast_to(input: Any, shape: tuple[Any, ...]) -> Tile:
    tile, target = to_tile(input), checked_shape(sequence(shape))
    if tile.shape and tile.rank != len(target):
        message = f"cannot broadcast {tile} to {describe_shape(target)}: the number of axes differs"
        raise Mistake("shape-mismatch", message, "add axes first, as in `x[None, :]`", [tile])
    return stretch(tile, target)


@implements(tl.expand_dims, method_of=Tile)
def expand_dims(input: Any, axis: Any) -> Tile:
    tile = to_tile(input)
    axes = sorted(checked_axis(each, tile.rank + len(as_tuple(axis))) for each in as_tuple(axis))
    if len(set(axes)) != len(axes):
        raise Mistake("axis-range", f"`expand_dims` is given the same axis twice: {describe(axis)}")
    shape = list(tile.shape)
    for each in axes:
        shape.insert(each, 1)
    return broadcasting.reshape(tile, tuple(shape))


@implements(tl.unsqueeze, method_of=Tile)
def unsqueeze(x: Any, dim: Any) -> Tile:
    return expand_dims(x, constexpr_int(dim, "an axis"))


@implements(tl.squeeze, method_of=Tile)
def squeeze(x: Any, dim: Any) -> Tile:
    tile = to_tile(x)
    axis = checked_axis(dim, tile.rank, tile)
    if sizes_differ(tile.shape[axis], 1):
        raise Mistake("shape-mismatch", f"cannot squeeze axis {axis} of {tile}: its size is not 1", culprits=[tile])
    return broadcasting.reshape(tile, tile.shape[:axis] + tile.shape[axis + 1 :])


@implements(tl.view, method_of=Tile)
@implements(tl.reshape, method_of=Tile)
def reshape(input: Any, shape: tuple[Any, ...], can_reorder: Any = False) -> Tile:
    tile, target = to_tile(input), checked_shape(sequence(shape))
    if sizes_differ(tile.numel, math.prod(target)):
        message = f"cannot reshape {tile} ({tile.numel} elements) to {describe_shape(target)} ({math.prod(target)})"
        raise Mistake("shape-mismatch", message, culprits=[tile, *target])
    return broadcasting.reshape(_with_axes(tile, "reshape") if target else tile, target)


@implements(method_of=Tile)
def item(input: Tile) -> Tile:
    return reshape(input, ((),))


@implements(tl.ravel, method_of=Tile)
def ravel(x: Any, can_reorder: Any = False) -> Tile:
    tile = _with_axes(to_tile(x), "ravel")
    return tile if tile.rank == 1 else broadcasting.reshape(tile, (tile.numel,))


@implements(tl.permute, method_of=Tile)
def permute(input: Any, dims: tuple[Any, ...]) -> Tile:
    tile = to_tile(input)
    order = tuple(int(constexpr_int(axis, "an axis")) for axis in sequence(dims))
    if sorted(order) != list(range(tile.rank)):
        raise Mistake("axis-range", f"{order} is not an order of the {tile.rank} axes of {tile}", culprits=[tile])
    return emit(tt.PERMUTE, [tile], tile.dtype, tuple(tile.shape[axis] for axis in order), order=order)


def transpose(tile: Tile) -> Tile:
    if tile.rank != 2:
        raise Mistake("axis-range", f"`.T` needs two axes, but this is {tile}", "use `tl.permute`", [tile])
    return permute(tile, (1, 0))


@implements(tl.trans, method_of=Tile)
def trans(input: Any, dims: tuple[Any, ...]) -> Tile:
    tile = to_tile(input)
    if not dims and tile.rank < 2:
        raise Mistake("axis-range", f"`trans` needs at least two axes, but this is {tile}", culprits=[tile])
    return permute(tile, dims or (*range(tile.rank - 2), tile.rank - 1, tile.rank - 2))


@implements(tl.join)
def join(a: Any, b: Any) -> Tile:
    left, right = broadcasting.broadcast(_tile(a, "join"), _tile(b, "join"))
    if is_known(left.dtype) and is_known(right.dtype) and left.dtype.name.lstrip("u") == right.dtype.name.lstrip("u"):
        right = convert(right, left.dtype)  # signedness alone may differ
    if dtypes_differ(left.dtype, right.dtype):
        raise Mistake("dtype-mismatch", f"cannot join {left} with {right}", culprits=[left, right])
    left, right = widened(left, right), widened(right, left)
    if not left.shape:
        return broadcasting.reshape(join(stretch(left, (1,)), stretch(right, (1,))), (2,))
    return emit(tt.JOIN, [left, right], left.dtype, checked_shape((*left.shape, 2)))


@implements(tl.split, method_of=Tile)
def split(a: Any) -> tuple[Tile, ...]:
    tile = to_tile(a)
    if not tile.shape or sizes_differ(tile.shape[-1], 2):
        raise Mistake("shape-mismatch", f"`split` needs a last axis of size 2, but this is {tile}", culprits=[tile])
    if tile.rank == 1:
        return tuple(broadcasting.reshape(half, ()) for half in split(broadcasting.reshape(tile, (1, 2))))
    halves = [TileType(tile.shape[:-1], tile.dtype)] * 2
    return tuple(map(Tile, emitter().create(tt.SPLIT, [tile.value], halves).results))


@implements(tl.interleave)
def interleave(a: Any, b: Any) -> Tile:
    pairs = join(a, b)
    return pairs if pairs.rank == 1 else broadcasting.reshape(pairs, (*pairs.shape[:-2], 2 * pairs.shape[-2]))


@implements(tl.cat)
def cat(input: Any, other: Any, can_reorder: Any, dim: Any) -> Tile:
    left, right = to_tile(input), to_tile(other)
    axis = checked_axis(dim, left.rank, left)
    if left.rank != right.rank or any(map(sizes_differ, left.shape, right.shape)):
        raise Mistake("shape-mismatch", f"`cat` needs equal shapes, not {left} and {right}", culprits=[left, right])
    stacked = permute(join(left, right), (*range(axis), left.rank, *range(axis, left.rank)))
    return broadcasting.reshape(stacked, (*left.shape[:axis], 2 * left.shape[axis], *left.shape[axis + 1 :]))


@implements(tl.gather, method_of=Tile)
def gather(src: Any, index: Any, axis: Any) -> Tile:
    source, indices = to_tile(src), to_tile(index)
    axis = checked_axis(axis, source.rank, source)
    if is_known(indices.dtype) and not indices.dtype.is_int():
        raise Mistake("bad-dtype", f"`gather` needs integer indices, but this is {indices}", culprits=[indices])
    others = [
        (one, other) for each, (one, other) in enumerate(zip(source.shape, indices.shape, strict=False)) if each != axis
    ]
    if source.rank != indices.rank or any(sizes_differ(*pair) for pair in others):
        message = f"{source} and the indices {indices} may differ only along axis {axis}"
        raise Mistake("shape-mismatch", message, culprits=[source, indices])
    return emit(tt.GATHER, [source, indices], source.dtype, indices.shape, axis=axis)


def indices_along(shape: tuple[Any, ...], axis: int) -> Tile:
    """Each element's own coordinate along `axis`."""
    lone = tuple(size if each == axis else 1 for each, size in enumerate(shape))
    return stretch(broadcasting.reshape(arange(0, shape[axis]), lone), shape)


@implements(tl.swizzle2d)
def swizzle2d(i: Any, j: Any, size_i: Any, size_j: Any, size_g: Any) -> tuple[Tile, Tile]:
    cell, band_cells = to_tile(i) * size_j + j, to_tile(size_g) * size_j
    first_row = cell // band_cells * size_g
    height = extremum(arith.MIN, size_i - first_row, size_g)
    in_band = cell % band_cells
    return first_row + in_band % height, in_band // height
