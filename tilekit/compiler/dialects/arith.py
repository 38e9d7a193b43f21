"""Element-wise arithmetic. Signedness is in the dtype, so one op serves integers and floats alike."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilekit.compiler.dialects import arrays
from tilekit.compiler.dialects.rules import gives, require, uniform
from tilekit.compiler.ir import FLAG, Attribute, Op, OpDef, Value, define
from tilekit.language import dtypes
from tilekit.memory import Array

_COMPARISONS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
PREDICATES = tuple(_COMPARISONS)
# (axis, length): along that axis, the result is the same within each aligned run of that many elements.
_RUN = Attribute(tuple[int, ...])


def _binary(
    name: str, summary: str, meaning: Callable[..., Any], commutative: bool = False, **attributes: Attribute
) -> OpDef:
    traits: dict[str, Any] = {"elementwise": True, "commutative": commutative, "meaning": meaning}
    return define(f"arith.{name}", summary, uniform, operands="left right", attributes=attributes, **traits)


def _constant_rule(op: Op) -> str | None:
    wanted = float if op.result.type.dtype.is_floating() else int
    return require(isinstance(op.attrs["value"], wanted), f"needs a {wanted.__name__} value")


def _cmp_rule(op: Op) -> str | None:
    left, right = op.operands
    fits = left.type.dtype is right.type.dtype and op.result.type.dtype is dtypes.int1
    return require(fits, "compares two operands of one dtype, giving int1")


def _select_rule(op: Op) -> str | None:
    condition, chosen, otherwise = op.operands
    fits = condition.type.dtype is dtypes.int1 and chosen.type.dtype is otherwise.type.dtype is op.result.type.dtype
    return require(fits, "needs an int1 and two operands of its own dtype")


def _bitcast_rule(op: Op) -> str | None:
    (source,) = op.operands
    return require(source.type.dtype.primitive_bitwidth == op.result.type.dtype.primitive_bitwidth, "changes the width")


def _by_ufunc(op: Op, left: Array, right: Array) -> Any:
    ufunc = ufunc_of(op)
    return ufunc(arrays.quieted(left, ufunc), arrays.quieted(right, ufunc))


def _shift(op: Op, number: Array, count: Array) -> Any:
    return (np.left_shift if op.kind is SHL else np.right_shift)(number, count).astype(number.dtype, copy=False)


def _cast(op: Op, source: Array) -> Array:
    return arrays.convert(source, op.operands[0].type.dtype, op.result.type.dtype, op.attrs.get("rounding"))


CONSTANT = define(
    "arith.constant",
    "`value` in every element, already rounded or wrapped to the dtype; in the editor, `named` is the constexpr's name",
    _constant_rule,
    attributes={"value": Attribute(int | float, required=True), "named": Attribute(str)},
)
ADD = _binary("add", "the sum; integers wrap; never fused if `exact`", _by_ufunc, commutative=True, exact=FLAG)
SUB = _binary("sub", "the difference; integers wrap; never fused if `exact`", _by_ufunc, exact=FLAG)
MUL = _binary("mul", "the product; integers wrap; never fused if `exact`", _by_ufunc, commutative=True, exact=FLAG)
DIV = _binary(
    "div",
    "the quotient: integers round towards zero; float32 is within 2 ulp unless `exact`",
    arrays.plain(arrays.divide),
    exact=FLAG,
    not_negative=FLAG,
    run=_RUN,
)
REM = _binary(
    "rem",
    "the remainder, with the sign of the dividend; either may know that to be `not_negative`",
    arrays.plain(arrays.remainder),
    not_negative=FLAG,
    run=_RUN,
)
MULHI = _binary("mulhi", "the upper half of the unsigned product", arrays.plain(arrays.multiply_high), commutative=True)
AND = _binary("and", "bitwise AND", _by_ufunc, commutative=True)
OR = _binary("or", "bitwise OR", _by_ufunc, commutative=True)
XOR = _binary("xor", "bitwise XOR", _by_ufunc, commutative=True)
SHL = _binary("shl", "shift left; a count past the width gives 0", _shift)
SHR = _binary("shr", "shift right, keeping the sign of a signed dtype", _shift)
MIN = _binary(
    "min", "the smaller; a number beats NaN unless `propagate_nan`", _by_ufunc, commutative=True, propagate_nan=FLAG
)
MAX = _binary(
    "max", "the larger; a number beats NaN unless `propagate_nan`", _by_ufunc, commutative=True, propagate_nan=FLAG
)
CMP = define(
    "arith.cmp",
    "compare by `predicate`; only `ne` holds for NaN",
    _cmp_rule,
    operands="left right",
    attributes={"predicate": Attribute(str, required=True, choices=PREDICATES), "run": _RUN},
    elementwise=True,
    meaning=lambda op, left, right: _COMPARISONS[op.attrs["predicate"]](left, right),
)
SELECT = define(
    "arith.select",
    "choose by an int1; if it `pads`, that holds for a first part of the elements, and mostly for all",
    _select_rule,
    operands="condition chosen otherwise",
    attributes={"pads": FLAG},
    elementwise=True,
    meaning=arrays.plain(np.where),
)
CAST = define(
    "arith.cast",
    "convert the value; floats narrow to nearest even, or towards zero if `rounding` is 'rtz'",
    gives(1),
    operands="source",
    attributes={"rounding": Attribute(str, choices=("rtz",))},
    elementwise=True,
    meaning=_cast,
)
BITCAST = define(
    "arith.bitcast",
    "the same bits as another dtype",
    _bitcast_rule,
    operands="source",
    elementwise=True,
    meaning=lambda op, source: source.view(arrays.numpy_dtype(op.result.type.dtype)),
)

# The ops that are one NumPy ufunc, and so can also reduce and accumulate in one call.
UFUNCS: dict[OpDef, np.ufunc] = {
    ADD: np.add,
    SUB: np.subtract,
    MUL: np.multiply,
    AND: np.bitwise_and,
    OR: np.bitwise_or,
    XOR: np.bitwise_xor,
    MIN: np.fmin,
    MAX: np.fmax,
}


def ufunc_of(op: Op) -> np.ufunc:
    if op.attrs.get("propagate_nan"):
        return np.minimum if op.kind is MIN else np.maximum
    wraps_one_bit = op.result.type.dtype is dtypes.int1 and op.kind in (ADD, SUB)
    return np.bitwise_xor if wraps_one_bit else UFUNCS[op.kind]


def constant_of(value: Value) -> int | float | None:
    """The number in every element of `value`, if it is a constant."""
    op = value.made_by(CONSTANT)
    return None if op is None else op.attrs["value"]
