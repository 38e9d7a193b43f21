"""Reductions across the lanes of a warp. `redux` does a whole warp's integers at once, where shuffles take five steps.

For the position of an extreme, the lanes first agree on the value. The least index among those that have it follows.
"""

from __future__ import annotations

from tilekit.compiler.dialects import tt
from tilekit.compiler.dialects.reductions import reduction_kind
from tilekit.compiler.ir import Op
from tilekit.compiler.lowering.llvm import Code, Ref
from tilekit.compiler.lowering.reductions import Combiner, Element, Elements, by_shuffles, reduce_with
from tilekit.compiler.lowering.state import Refs
from tilekit.compiler.targets.nvidia.gpus import WARP_SIZE
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers

_INT_MAX = (1 << 31) - 1
_REDUX = {"sum": "add", "max": "max", "min": "min", "and": "and", "or": "or", "xor": "xor"}


def _redux(code: Code, operation: str, word: Ref, is_unsigned: bool = False) -> Ref:
    name = f"u{operation}" if is_unsigned and operation in ("max", "min") else operation
    return code.call(f"llvm.nvvm.redux.sync.{name}", "i32", [("i32", word), ("i32", -1)])


def _of_integers(combiner: Combiner, operation: str, value: Ref) -> Ref:
    code, (type,), is_signed = combiner.code, combiner.types, combiner.op.result.type.dtype.is_int_signed()
    word = _redux(code, operation, code.resize(value, type, "i32", is_signed), not is_signed)
    return code.resize(word, "i32", type)


def _in_order(code: Code, word: Ref) -> Ref:
    """Maps a float's bits to an integer that compares as the float does, and back."""
    flipped = code.pure(f"and i32 {code.pure(f'ashr i32 {word}, 31')}, {_INT_MAX}")
    return code.xor(word, flipped)


def _extreme_float(code: Code, operation: str, value: Ref) -> Ref:
    """A NaN becomes the integer that loses to all others, which maps back to a NaN."""
    loser = ~_INT_MAX if operation == "max" else _INT_MAX
    is_nan = code.pure(f"fcmp uno float {value}, {value}")
    key = code.select(is_nan, loser, _in_order(code, code.bitcast(value, "float", "i32")), "i32")
    return code.bitcast(_in_order(code, _redux(code, operation, key)), "i32", "float")


def _with_index(combiner: Combiner, own: Element, lane_masks: list[int]) -> Element:
    code, dtype, (value, index) = combiner.code, combiner.op.operands[0].type.dtype, own
    operation, is_whole = combiner.op.attrs["kind"].removeprefix("arg"), sum(lane_masks) == WARP_SIZE - 1
    best = value
    if not is_whole:
        for lane_mask in lane_masks:
            best, _ = combiner.combine((best, index), (combiner.shuffle((best, index), lane_mask)[0], index))
    elif dtype.is_floating():
        best = _extreme_float(code, operation, value)
    else:
        best = _redux(code, operation, value, dtype.is_int_unsigned())
    # Among NaNs alone no lane has it, and the front end does not use the index.
    has_it = code.pure(f"{'fcmp oeq float' if dtype.is_floating() else 'icmp eq i32'} {value}, {best}")
    first = code.select(has_it, index, _INT_MAX, "i32")
    if is_whole:
        return best, _redux(code, "min", first)
    for lane_mask in lane_masks:
        first = code.call(
            "llvm.smin.i32", "i32", [("i32", first), ("i32", combiner.lowering.shuffle(first, lane_mask))]
        )
    return best, first


def _across_lanes(combiner: Combiner, elements: Elements, lane_masks: list[int]) -> Elements:
    op, types = combiner.op, combiner.types
    # Only the front end's own `argmax` has the attribute. A user's combiner may break ties in any way.
    if op.attrs.get("kind") in ("argmax", "argmin") and types[0] in ("float", "i32") and lane_masks:
        return {at: _with_index(combiner, own, lane_masks) for at, own in elements.items()}
    operation = None if any(each.effect for each in list(op.blocks[0])[:-1]) else _REDUX.get(reduction_kind(op))
    dtype = op.results[0].type.dtype
    if operation and dtype.is_int() and dtype.primitive_bitwidth <= 32 and sum(lane_masks) == WARP_SIZE - 1:
        return {at: (_of_integers(combiner, operation, value),) for at, (value,) in elements.items()}
    return by_shuffles(combiner, elements, lane_masks)


@lowers(tt.REDUCE)
def _reduce(lowering: NvidiaLowering, op: Op, *operands: Refs) -> list[Refs]:
    return reduce_with(_across_lanes, lowering, op, operands)
