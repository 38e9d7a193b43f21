"""Whole-tile operations: the grid, shapes, global memory, reductions and matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tilekit.compiler.dialects.rules import anything, gives, require, types_of
from tilekit.compiler.ir import FLAG, Attribute, Effect, Op, Value, define, scalar
from tilekit.language import dtypes, target_info
from tilekit.memory import Array

ATOMIC_KINDS = ("add", "max", "min", "and", "or", "xor", "xchg")
ORDERINGS = ("acq_rel", "acquire", "release", "relaxed")
SCOPES = ("gpu", "cta", "sys")
LOAD_CACHES = (".ca", ".cg", ".cs", ".cv")
STORE_CACHES = (".wb", ".cg", ".cs", ".wt")
EVICTIONS = ("evict_first", "evict_last", "evict_normal")
PRECISIONS = ("tf32", "tf32x3", "ieee", "bf16x3", "bf16x6")
_READS_AND_WRITES = Effect.READS_GLOBAL | Effect.WRITES_GLOBAL

_AXIS = {"axis": Attribute(int, required=True)}
_GRID_AXIS = {"axis": Attribute(int, required=True, choices=(0, 1, 2))}
# The front end says what its own PTX `means`, for targets that take none: nanoseconds, or a fence with that scope.
_ASSEMBLY = {"volatile": FLAG, "means": Attribute(str, choices=("clock", *SCOPES))}
_PACK = {"pack": Attribute(int, required=True)}
# Once tiles have layouts: a thread moves `width` elements along `axis` at once.
_VECTORS = {"axis": Attribute(int), "width": Attribute(int)}
_READING = {
    "cache": Attribute(str, choices=LOAD_CACHES),
    "eviction": Attribute(str, choices=EVICTIONS),
    "volatile": FLAG,
    "undefined_padding": FLAG,  # the kernel named no padding, so the zeros outside the tensor count as undefined
}
_BUFFERED = {"buffered": FLAG}  # the pointers are one base plus offsets, whose bytes fit 31 bits
_WRITING = {"cache": Attribute(str, choices=STORE_CACHES), "eviction": Attribute(str, choices=EVICTIONS)}
_ORDERING = {
    "sem": Attribute(str, required=True, choices=ORDERINGS),
    "scope": Attribute(str, required=True, choices=SCOPES),
}
# `fenced`: it is issued before whatever follows it.
LOAD_ATTRIBUTES = _READING | _VECTORS | _BUFFERED | {"fenced": FLAG}
WINDOW_ATTRIBUTES = {"checked": Attribute(tuple[int, ...], required=True), "descriptor": FLAG}
# `by_default`: the kernel named no precision. Triton then rounds on NVIDIA's GPUs, and not on AMD's.
DOT_ATTRIBUTES = {"precision": Attribute(str, choices=PRECISIONS), "by_default": FLAG}


def _splat_rule(op: Op) -> str | None:
    return require(types_of(op.operands) == [scalar(op.result.type.dtype)], "needs a scalar of its own dtype")


def _broadcast_rule(op: Op) -> str | None:
    source, result = op.operands[0].type, op.result.type
    fits = all(old in (1, new) for old, new in zip(source.shape, result.shape, strict=True))
    if result.layout is not None and fits and source.layout != result.distribution.shrunk(source.shape):
        return "would move data between threads"
    return require(fits, "may only stretch axes of size 1")


def _reshape_rule(op: Op) -> str | None:
    source, result = op.operands[0].type, op.result.type
    if source.layout and result.layout and source.distribution.reshaped(result.shape) != result.layout:
        return "would move data between threads"
    return require(source.numel == result.numel and source.shape, "needs a tile with as many elements as its result")


def _permute_rule(op: Op) -> str | None:
    source, result, order = op.operands[0].type, op.result.type, op.attrs["order"]
    if source.layout is not None and source.layout.permuted(order) != result.layout:
        return "would move data"
    return require(tuple(source.shape[axis] for axis in order) == result.shape, "has the wrong shape for its order")


def _join_rule(op: Op) -> str | None:
    left, right = types_of(op.operands)
    return require(left == right and op.result.type.shape == (*left.shape, 2), "pairs two tiles of one type")


def _split_rule(op: Op) -> str | None:
    left, right = types_of(op.results)
    return require(left == right and op.operands[0].type.shape == (*left.shape, 2), "halves a last axis of size 2")


def _addptr_rule(op: Op) -> str | None:
    pointer, offset = types_of(op.operands)
    return require(pointer.dtype.is_ptr() and offset.dtype.is_int() and pointer == op.result.type, "needs pointer, int")


def _load_rule(op: Op) -> str | None:
    element = op.operands[0].type.dtype.element_ty
    given = [operand.type.dtype for operand in op.operands[1:]]
    return require(op.result.type.dtype is element and given == [dtypes.int1, element][: len(given)], "mixes dtypes")


def _update_rule(op: Op) -> str | None:
    pointer, value, *mask = (operand.type.dtype for operand in op.operands)
    return require(value is pointer.element_ty and mask in ([], [dtypes.int1]), "needs pointers, values and a mask")


def _dot_rule(op: Op) -> str | None:
    left, right, accumulator = (operand.type.shape for operand in op.operands)
    fits = left[-1] == right[-2] and accumulator == (*left[:-1], right[-1]) and left[:-2] == right[:-2]
    return require(fits and op.operands[2].type == op.result.type, "needs [M, K], [K, N] and its own [M, N]")


def _combiner_problem(op: Op, shape: tuple[int, ...]) -> str | None:
    (combiner,) = op.blocks
    elements = [scalar(operand.type.dtype) for operand in op.operands]
    if types_of(combiner.arguments) != elements * 2 or types_of(combiner.terminator.operands) != elements:
        return "needs a block that combines two elements of each operand into one"
    return require(all(result.type.shape == shape for result in op.results), f"must give the shape {list(shape)}")


def _reduce_rule(op: Op) -> str | None:
    shape, axis = op.operands[0].type.shape, op.attrs["axis"]
    return _combiner_problem(op, shape[:axis] + shape[axis + 1 :])


def _map_rule(op: Op) -> str | None:
    (block,) = op.blocks
    sides = (op.operands, block.arguments), (op.results, block.terminator.operands)
    fits = all(
        types_of(scalars) == [scalar(tile.type.dtype) for tile in tiles for _ in range(op.attrs["pack"])]
        for tiles, scalars in sides
    )
    return require(fits, "needs a block from `pack` elements of each operand to as many of each result")


def _call_rule(op: Op) -> str | None:
    return require(types_of(op.blocks[0].terminator.operands) == types_of(op.results), "must yield its results")


def _kept_axes(op: Op) -> dict[int, int]:
    return {axis: axis for axis in range(op.result.type.rank)}


def _permuted_axes(op: Op) -> dict[int, int]:
    return {old: new for new, old in enumerate(op.attrs["order"])}


def _reshaped_axes(op: Op) -> dict[int, int] | None:
    old, new = (
        {axis: size for axis, size in enumerate(value.type.shape) if size != 1} for value in (*op.operands, op.result)
    )
    return dict(zip(old, new, strict=True)) if list(old.values()) == list(new.values()) else None


def _moved_pointers(op: Op, pointers: Array, offsets: Array) -> Any:
    return pointers + offsets.astype(np.int64) * max(1, op.result.type.dtype.element_ty.itemsize)


PROGRAM_ID = define("tt.program_id", "this program's index along `axis`", gives(1), attributes=_GRID_AXIS)
NUM_PROGRAMS = define("tt.num_programs", "the grid's size along `axis`", gives(1), attributes=_GRID_AXIS)
POISON = define(
    "tt.poison",
    "a value that nothing reads; in the editor, the `symbol` whose value is not known",
    gives(1),
    attributes={"symbol": Attribute(object)},
)
RANGE = define("tt.range", "`start`, `start` + 1, ...", gives(1), attributes={"start": Attribute(int, required=True)})

SPLAT = define("tt.splat", "a scalar in every element", _splat_rule, operands="source", rearranges=True)
BROADCAST = define(
    "tt.broadcast", "stretch axes of size 1", _broadcast_rule, operands="source", rearranges=True, moves_axes=_kept_axes
)
RESHAPE = define(
    "tt.reshape",
    "the same elements in row-major order; one element may become a scalar",
    _reshape_rule,
    operands="source",
    rearranges=True,
    moves_axes=_reshaped_axes,
)
PERMUTE = define(
    "tt.permute",
    "reorder the axes by `order`",
    _permute_rule,
    operands="source",
    attributes={"order": Attribute(tuple[int, ...], required=True)},
    rearranges=True,
    moves_axes=_permuted_axes,
)
JOIN = define("tt.join", "pair two tiles along a new last axis", _join_rule, operands="left right", rearranges=True)
SPLIT = define("tt.split", "undo a join", _split_rule, operands="source", rearranges=True)
HINT = define(
    "tt.hint",
    "its operand, of which the user promises `divisibility`, `contiguity` or `constancy` for each axis",
    gives(1),
    operands="source",
    attributes=dict.fromkeys(("divisibility", "contiguity", "constancy"), Attribute(tuple[int, ...])),
    elementwise=True,
    rearranges=True,
)
GATHER = define(
    "tt.gather",
    "pick from the source along `axis`",
    gives(1),
    operands="source indices",
    attributes=_AXIS,
    scratch=True,
)
HISTOGRAM = define("tt.histogram", "count each value of a 1-D tile", gives(1), operands="source mask?", scratch=True)

ADDPTR = define(
    "tt.addptr",
    "move pointers by a number of elements",
    _addptr_rule,
    operands="pointers offsets",
    elementwise=True,
    meaning=_moved_pointers,
)
LOAD = define(
    "tt.load",
    "read through pointers; without `other`, masked elements are zero but count as undefined",
    _load_rule,
    Effect.READS_GLOBAL,
    operands="pointers mask? other?",
    attributes=LOAD_ATTRIBUTES,
    elementwise=True,
    access="load",
)
STORE = define(
    "tt.store",
    "write through pointers",
    _update_rule,
    Effect.WRITES_GLOBAL,
    operands="pointers value mask?",
    attributes=_WRITING | _VECTORS | _BUFFERED | {"ragged": FLAG},  # the mask may leave only a first part of a run
    elementwise=True,
    access="store",
)
ATOMIC = define(
    "tt.atomic",
    "update memory by `kind`, with `sem` and `scope`, giving the old values",
    _update_rule,
    _READS_AND_WRITES,
    operands="pointers value mask?",
    attributes={"kind": Attribute(str, required=True, choices=ATOMIC_KINDS)} | _ORDERING | _VECTORS,
    elementwise=True,
    access="atomic",
    scratch=True,
)
ATOMIC_CAS = define(
    "tt.atomic_cas",
    "compare bits and swap, giving the old values",
    gives(1),
    _READS_AND_WRITES,
    operands="pointers expected value",
    attributes=_ORDERING | _VECTORS,
    elementwise=True,
    access="atomic",
    scratch=True,
)
BLOCK_LOAD = define(
    "tt.block_load",
    "read a `Window`, giving `padding` outside the tensor on the `checked` axes",
    lambda op: require(len(op.variadic("axes")) == 3 * op.result.type.rank, "needs sizes, strides and offsets"),
    Effect.READS_GLOBAL,
    operands="base *axes",
    attributes=WINDOW_ATTRIBUTES | _READING | {"padding": Attribute(str, required=True, choices=("zero", "nan"))},
    access="load",
)
BLOCK_STORE = define(
    "tt.block_store",
    "write to a `Window`, skipping what is outside the tensor on the `checked` axes",
    lambda op: require(len(op.variadic("axes")) == 3 * op.operand("value").type.rank, "needs a window and a value"),
    Effect.WRITES_GLOBAL,
    operands="base *axes value",
    attributes=WINDOW_ATTRIBUTES | _WRITING,
    access="store",
)

DOT = define(
    "tt.dot",
    "left @ right + accumulator; `precision` says how float32 operands are rounded",
    _dot_rule,
    operands="left right accumulator",
    attributes=DOT_ATTRIBUTES,
    dot=True,
)
REDUCE = define(
    "tt.reduce",
    "fold `axis` of every operand away with the block, in any order; `kind` names what a long block computes",
    _reduce_rule,
    operands="*sources",
    attributes=_AXIS | {"kind": Attribute(str, choices=("argmax", "argmin"))},
    combines=True,
    scalar_blocks=True,
    scratch=True,
)
SCAN = define(
    "tt.scan",
    "running results of the block along `axis`, from the far end if `reverse`",
    lambda op: _combiner_problem(op, op.operands[0].type.shape),
    operands="*sources",
    attributes=_AXIS | {"reverse": Attribute(bool, required=True)},
    combines=True,
    scalar_blocks=True,
    scratch=True,
)
MAP = define(
    "tt.map",
    "run the block, which may branch, on any `pack` elements of each operand at a time",
    _map_rule,
    operands="*sources",
    attributes=_PACK,
    elementwise=True,
    scalar_blocks=True,
)
INLINE_ASM = define(
    "tt.inline_asm",
    "the assembly `asm` with `constraints`, on `pack` elements at a time; `volatile` if it has effects",
    anything,
    operands="*arguments",
    attributes=dict.fromkeys(("asm", "constraints"), Attribute(str, required=True)) | _PACK | _ASSEMBLY,
    elementwise=True,
)

PRINT = define(
    "tt.print",
    "print `prefix` and the operands, in `hex` if set",
    gives(0),
    Effect.OTHER,
    operands="*values",
    attributes={"prefix": Attribute(str, required=True), "hex": Attribute(bool, required=True)},
)
ASSERT = define(
    "tt.assert",
    "stop with `message` if any element is false",
    gives(0),
    Effect.OTHER,
    operands="condition",
    attributes={"message": Attribute(str, required=True)},
)
BARRIER = define(
    "tt.barrier",
    "wait for all of this task's threads; `implied` if a pass added it",
    gives(0),
    Effect.OTHER,
    attributes={"implied": FLAG},
)
CALL = define(
    "tt.call", "the body of the helper `callee`, until it is inlined", _call_rule, attributes={"callee": Attribute(str)}
)


def rounds_to_tf32(dot: Op) -> bool:
    """On the GPU that `tl.target_info` describes."""
    return dot.attrs.get("precision") == "tf32" and not (dot.attrs.get("by_default") and target_info.is_hip())


def returned(value: Value) -> Value:
    """`value`, looking through the helpers that return it."""
    while call := value.made_by(CALL):
        value = call.blocks[0].terminator.operands[value.index]
    return value


class Window(NamedTuple):
    """The operands of a block access. All are scalars; sizes and strides are int64 and count elements.

    The attribute `descriptor` marks an access through a tensor descriptor, whose alignment rules hold.
    """

    base: Value
    sizes: tuple[Value, ...]
    strides: tuple[Value, ...]
    offsets: tuple[Value, ...]

    @property
    def operands(self) -> tuple[Value, ...]:
        return self.base, *self.sizes, *self.strides, *self.offsets


def window_of(op: Op) -> Window:
    """Of an op that is `through_window`."""
    return window_in((op.operand("base"), *op.variadic("axes")))


def window_in(operands: Sequence[Value]) -> Window:
    base, *rest = operands
    rank = len(rest) // 3
    return Window(base, *(tuple(rest[part * rank : (part + 1) * rank]) for part in range(3)))
