"""The fast approximate functions of float32, and the conversions that LLVM has no instruction for."""

from __future__ import annotations

from functools import partial
from math import e, log2

from tilekit.compiler.dialects import arith, math
from tilekit.compiler.dialects.numbers import round_float
from tilekit.compiler.ir import Op
from tilekit.compiler.lowering.elementwise import arithmetic, cast, convert, each
from tilekit.compiler.lowering.llvm import Code, Ref, float_literal, type_of
from tilekit.compiler.lowering.state import Refs
from tilekit.compiler.targets.nvidia.ptx.assembly import apply
from tilekit.compiler.targets.nvidia.ptx.divisions import divide_ahead
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers
from tilekit.compiler.targets.nvidia.ptx.small_integers import as_halves
from tilekit.language import dtypes

# As Triton has them, so that results agree to the bit. Those marked `ftz` take subnormal numbers for zero.
_APPROXIMATIONS = {
    math.EXP2: "ex2.approx.ftz.f32",
    math.SQRT: "sqrt.approx.ftz.f32",
    math.RSQRT: "rsqrt.approx.ftz.f32",
    arith.DIV: "div.full.f32",
}
_HALF_LOG2_E = float_literal(round_float(log2(e) / 2, dtypes.float32))
PTX_TYPES = {
    dtypes.float8e4nv: "e4m3",
    dtypes.float8e5: "e5m2",
    dtypes.float16: "f16",
    dtypes.bfloat16: "bf16",
    dtypes.float32: "f32",
    dtypes.float64: "f64",
    dtypes.int8: "s8",
    dtypes.uint8: "u8",
    dtypes.int32: "s32",
}


@lowers(*_APPROXIMATIONS, arith.REM)
def _approximate(lowering: NvidiaLowering, op: Op, *operands: Refs) -> list[Refs]:
    code, dtype = lowering.code, op.result.type.dtype
    if dtype.is_int():
        divide_ahead(code, op, operands)
    if op.kind is math.RSQRT and dtype is dtypes.float64:
        roots = (code.call("llvm.sqrt.f64", "double", [("double", element)]) for element in operands[0])
        return [[code.pure(f"fdiv double 1.0, {root}") for root in roots]]
    if dtype is not dtypes.float32 or op.attrs.get("exact"):
        return arithmetic(lowering, op, *operands)
    if op.kind is arith.DIV and 2 * len(set(operands[1])) < len(operands[1]):
        return each(partial(_divide_by_shared, code), *operands)
    return each(lambda *elements: apply(code, _APPROXIMATIONS[op.kind], "float", "float", *elements), *operands)


@lowers(math.EXP)
def _exponential(lowering: NvidiaLowering, op: Op, tile: Refs) -> list[Refs]:
    """The instruction gives no subnormal results, but its square does: in one step, where rescaling takes three."""
    code = lowering.code
    halves = (code.pure(f"fmul float {element}, {_HALF_LOG2_E}") for element in tile)
    roots = (apply(code, _APPROXIMATIONS[math.EXP2], "float", "float", half) for half in halves)
    return [[code.pure(f"fmul float {root}, {root}") for root in roots]]


def _divide_by_shared(code: Code, dividend: Ref, divisor: Ref) -> Ref:
    """What `div.full` does, spelled out so that all but two products are computed once for each divisor."""
    size = code.call("llvm.fabs.f32", "float", [("float", divisor)])
    is_huge = code.pure(f"fcmp ogt float {size}, {float_literal(2.0**126)}")
    is_tiny = code.pure(f"fcmp olt float {size}, {float_literal(2.0**-126)}")
    scale = code.select(is_huge, "0.25", code.select(is_tiny, float_literal(2.0**24), "1.0", "float"), "float")
    reciprocal = apply(code, "rcp.approx.ftz.f32", "float", "float", code.pure(f"fmul float {divisor}, {scale}"))
    return code.pure(f"fmul float {code.pure(f'fmul float {dividend}, {scale}')}, {reciprocal}")


@lowers(arith.CAST)
def _cast(lowering: NvidiaLowering, op: Op, tile: Refs) -> list[Refs]:
    code, source, target = lowering.code, op.operand("source").type.dtype, op.result.type.dtype
    if not source.is_floating() and not target.is_floating():
        return cast(lowering, op, tile)
    if halves := as_halves(lowering, op):
        return [halves]
    if source.is_fp8():
        tile, source = _from_float8(code, tile, source), dtypes.float16
    if target.is_fp8():
        return [_to_float8(code, convert(lowering, tile, source, dtypes.float32), target)]
    if op.attrs.get("rounding") == "rtz" and target.is_floating() and target.itemsize < source.itemsize:
        if source is dtypes.float64:
            tile = [apply(code, "cvt.rz.f32.f64", "float", "double", element) for element in tile]
        if target is not dtypes.float32:
            tile = [apply(code, f"cvt.rz.{PTX_TYPES[target]}.f32", type_of(target), "float", each) for each in tile]
        return [tile]
    return [convert(lowering, tile, source, target)]


def _pairs(tile: Refs) -> list[Refs]:
    return [(tile[start : start + 2] * 2)[:2] for start in range(0, len(tile), 2)]


def _from_float8(code: Code, tile: Refs, source: dtypes.dtype) -> Refs:
    instruction = f"cvt.rn.f16x2.{PTX_TYPES[source]}x2"
    words = [apply(code, instruction, "i32", "i16", *code.pack(pair, "i8")[0]) for pair in _pairs(tile)]
    return code.unpack(words, 2 * len(words), "half")[: len(tile)]


def _to_float8(code: Code, tile: Refs, target: dtypes.dtype) -> Refs:
    instruction = f"cvt.rn.satfinite.{PTX_TYPES[target]}x2.f32"
    words = [apply(code, instruction, "i16", "float", high, low) for low, high in _pairs(tile)]
    return [byte for word in words for byte in code.unpack([word], 2, "i8")][: len(tile)]
