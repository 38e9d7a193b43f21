"""Arithmetic. Each rule works on one element, or on a pair where one instruction handles two 16-bit floats."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from tilekit.compiler.analysis.accesses import is_only_a_mask, is_only_an_offset, is_only_an_offset_or_bounded
from tilekit.compiler.dialects import arith, math, tt
from tilekit.compiler.dialects.numbers import float8_bits
from tilekit.compiler.ir import Op, OpDef
from tilekit.compiler.layout import bits
from tilekit.compiler.lowering.control import mended
from tilekit.compiler.lowering.llvm import Code, Ref, float_literal, signed, type_of, width_of
from tilekit.compiler.lowering.shapes import by_position
from tilekit.compiler.lowering.state import Lowering, Refs, lowers
from tilekit.language import dtypes

_FLOAT_INSTRUCTIONS = {arith.ADD: "fadd", arith.SUB: "fsub", arith.MUL: "fmul", arith.DIV: "fdiv"}
_FLOAT_INTRINSICS = {math.ABS: "fabs", math.FLOOR: "floor", math.CEIL: "ceil", math.FMA: "fma"}
_FLOAT_INTRINSICS |= dict.fromkeys([math.SQRT, math.SQRT_RN], "sqrt")
_INTRINSIC_SUFFIXES = {"half": "f16", "bfloat": "bf16", "float": "f32", "double": "f64"}
_HALVES = ("half", "bfloat")
# A constant is moved out of a 32-bit offset only if the rest of a valid offset cannot then have wrapped.
_LARGEST_DISPLACEMENT = 1 << 24
_MOST_STRIDES = 256  # and so is a number of strides, if it could be that between rows of one tile


def each(function: Callable[..., Ref], *operands: Refs) -> list[Refs]:
    return [list(map(function, *operands))]


def in_pairs(code: Code, function: Callable[..., str], types: tuple[str, str], *operands: Refs) -> Refs:
    """Apply `function` to vectors of two, if there are that many. `types` are the operands' and the result's."""
    results: Refs = []
    for start in range(0, len(operands[0]), 2):
        vectors = (code.vector(operand[start : start + 2], types[0]) for operand in operands)
        results += code.elements(function(*vectors), 2, types[1])
    return results


def literal(number: int | float, dtype: dtypes.dtype) -> Ref:
    if dtype.is_fp8():
        return signed(float8_bits(number, dtype), "i8")
    if dtype.is_floating():
        return float_literal(number)
    return int(number) if dtype.is_bool() else signed(int(number), type_of(dtype))


@lowers(arith.CONSTANT, tt.POISON)
def _constant(lowering: Lowering, op: Op) -> list[Refs]:
    number = literal(op.attrs.get("value", 0), op.result.type.dtype)
    return [[number] * lowering.layout(op.result, op).per_thread]


@lowers(tt.HINT)
def _hint(lowering: Lowering, op: Op, operand: Refs) -> list[Refs]:
    return [operand]


@lowers(*_FLOAT_INSTRUCTIONS, *_FLOAT_INTRINSICS, arith.REM, arith.MULHI, arith.MIN, arith.MAX)
@lowers(arith.AND, arith.OR, arith.XOR, arith.SHL, arith.SHR)
def arithmetic(lowering: Lowering, op: Op, *operands: Refs) -> list[Refs]:
    code, dtype = lowering.code, op.result.type.dtype
    type = type_of(dtype)
    if not dtype.is_floating() and _has_high_half(op):
        return each(partial(_half_of_product, code, type, 0), *operands)
    if not dtype.is_floating():
        operands, places = starts_of_runs(op, operands)
        rule = partial(_left_over, code, dtype) if _has_quotient(op) else partial(_integer, code, op.kind, dtype)
        (results,) = each(rule, *operands)
        return each(partial(code.add, type=type), results, places) if places and op.kind is arith.REM else [results]
    if dtype.is_fp8():
        assert op.kind is math.ABS, "8-bit floats have no arithmetic"
        return each(lambda byte: code.pure(f"and i8 {byte}, 127"), *operands)
    is_paired = type in _HALVES and len(operands[0]) > 1
    whole = f"<2 x {type}>" if is_paired else type
    flags = " contract" if lowering.kernel.options.enable_fp_fusion and not op.attrs.get("exact") else ""

    def compute(*elements: Ref) -> str:
        if op.kind in _FLOAT_INSTRUCTIONS:
            return code.pure(f"{_FLOAT_INSTRUCTIONS[op.kind]}{flags} {whole} {elements[0]}, {elements[1]}")
        extreme = op.kind.name[-3:] + ("imum" if op.attrs.get("propagate_nan") else lowering.ignoring_nan)
        name = f"llvm.{_FLOAT_INTRINSICS.get(op.kind, extreme)}.{'v2' * is_paired}{_INTRINSIC_SUFFIXES[type]}"
        assert op.kind is not arith.REM, "the remainder of floats is expanded before lowering"
        return code.call(name, whole, [(whole, element) for element in elements])

    return [in_pairs(code, compute, (type, type), *operands)] if is_paired else each(compute, *operands)


def _has_quotient(op: Op) -> bool:
    """Whether `op` is the remainder of a division that is made anyway, and by no constant, which LLVM would share."""
    if op.kind is not arith.REM or arith.constant_of(op.operand("right")) is not None:
        return False
    return any(user.kind is arith.DIV and user.operands == op.operands for user in op.operand("left").users)


def _left_over(code: Code, dtype: dtypes.dtype, dividend: Ref, divisor: Ref) -> Ref:
    type, quotient = type_of(dtype), _integer(code, arith.DIV, dtype, dividend, divisor)
    return code.pure(f"sub {type} {dividend}, {code.pure(f'mul {type} {quotient}, {divisor}')}")


def starts_of_runs(op: Op, operands: tuple[Refs, ...]) -> tuple[tuple[Refs, ...], Refs]:
    """For an op with a `run`: operands in which a run's first element stands for all, and each one's place in it."""
    if "run" not in op.attrs:
        return operands, []
    (axis, length), layout = op.attrs["run"], op.result.type.distribution
    bases = bits.axis_bases(layout.shape)[axis]
    within = sum(basis for basis in bases[: bits.log2(length)] if basis in layout.registers)
    placed = [by_position(layout, operand) for operand in operands]
    starts = tuple([tile[position & ~within] for position in layout.positions] for tile in placed)
    return starts, [(position & within) // bases[0] for position in layout.positions]


def _integer(code: Code, kind: OpDef, dtype: dtypes.dtype, left: Ref, right: Ref = 0) -> Ref:
    type, sign = type_of(dtype), "s" if dtype.is_int_signed() else "u"
    if kind in (arith.ADD, arith.SUB, arith.MUL):
        if width_of(type) < 32:
            return code.pure(f"{kind.name[-3:]} {type} {left}, {right}")
        return {arith.ADD: code.add, arith.SUB: code.subtract, arith.MUL: code.multiply}[kind](left, right, type)
    if kind in (arith.SHL, arith.SHR):
        return _shift(code, "shl" if kind is arith.SHL else "ashr" if sign == "s" else "lshr", type, left, right)
    if kind in (arith.MIN, arith.MAX):
        return code.call(f"llvm.{sign}{kind.name[-3:]}.{type}", type, [(type, left), (type, right)])
    if kind is math.ABS:
        return code.call(f"llvm.abs.{type}", type, [(type, left), ("i1", 0)]) if sign == "s" else left
    if kind is arith.MULHI:
        return _half_of_product(code, type, width_of(type), left, right)
    if kind in (arith.DIV, arith.REM):
        # LLVM would take a division by a constant zero as proof that this code never runs.
        return code.pure(f"{sign}{kind.name[-3:]} {type} {left}, {right}") if right != 0 else left
    return code.pure(f"{kind.name.partition('.')[2]} {type} {left}, {right}")


def _has_high_half(op: Op) -> bool:
    """Whether `op` is the low half of a product whose high half is wanted too, as in each round of Philox."""
    if op.kind is not arith.MUL or op.result.type.element_bytes != 4:
        return False
    return any(user.kind is arith.MULHI and {*user.operands} == {*op.operands} for user in op.operand("left").users)


def _half_of_product(code: Code, type: str, shift: int, *factors: Ref) -> Ref:
    wide = f"i{2 * width_of(type)}"
    left, right = sorted((code.resize(each, type, wide) for each in factors), key=str)  # so that both halves share it
    return code.resize(code.pure(f"lshr {wide} {code.pure(f'mul {wide} {left}, {right}')}, {shift}"), wide, type)


def _shift(code: Code, how: str, type: str, value: Ref, count: Ref) -> Ref:
    width = width_of(type)
    if isinstance(count, int) and 0 <= count < width:
        is_product = how == "shl" and width >= 32
        return (
            code.multiply(value, signed(1 << count, type), type)
            if is_product
            else code.pure(f"{how} {type} {value}, {count}")
        )
    if how == "ashr":  # any longer shift leaves only the sign too
        count = code.call(f"llvm.umin.{type}", type, [(type, count), (type, width - 1)])
        return code.pure(f"ashr {type} {value}, {count}")
    fits = code.pure(f"icmp ule {type} {count}, {width - 1}")
    return code.select(fits, code.pure(f"{how} {type} {value}, {count}"), 0, type)


@lowers(arith.CMP)
def _compare(lowering: Lowering, op: Op, left: Refs, right: Refs) -> list[Refs]:
    dtype, predicate = op.operand("left").type.dtype, op.attrs["predicate"]
    (left, right), _ = starts_of_runs(op, (left, right))
    starts = {(lowering.code.parts(index)[0], limit) for index, limit in zip(left, right, strict=True)}
    is_shared = 2 * len(starts) <= len(set(left))
    is_bound = predicate == "lt" and dtype in (dtypes.int32, dtypes.int64) and is_shared
    if is_bound and (all(start in lowering.small for start, _ in starts) or is_only_a_mask(op.result)):
        return each(partial(_is_inside, lowering.code, type_of(dtype)), left, right)
    if dtype.is_floating():
        test = f"fcmp {'u' if predicate == 'ne' else 'o'}{predicate}"
    else:
        test = f"icmp {'' if predicate in ('eq', 'ne') else 's' if dtype.is_int_signed() else 'u'}{predicate}"

    def compare(first: Ref, second: Ref) -> Ref:
        if dtype is dtypes.int32 and (is_less := lowering.choices.is_less(first, second)) is not None:
            return int(predicate in (("lt", "le", "ne") if is_less else ("gt", "ge", "ne")))
        return lowering.code.pure(f"{test} {type_of(dtype)} {first}, {second}")

    return each(compare, left, right)


def _is_inside(code: Code, type: str, index: Ref, limit: Ref) -> Ref:
    """`start + constant < limit` as `constant < limit - start`, which is one 32-bit comparison for each element."""
    start, constant = code.parts(index)
    if not start or isinstance(limit, int) or not 0 <= constant < _LARGEST_DISPLACEMENT:
        return code.pure(f"icmp slt {type} {index}, {limit}")
    room: Ref = code.call(f"llvm.smax.{type}", type, [(type, limit), (type, start)])
    room = code.pure(f"sub {type} {room}, {start}")  # as an unsigned number, this cannot overflow
    if type == "i64":
        room = code.resize(code.call("llvm.umin.i64", type, [(type, room), (type, _LARGEST_DISPLACEMENT)]), type, "i32")
    return code.pure(f"icmp ugt i32 {room}, {constant}")


@lowers(arith.SELECT)
def _select(lowering: Lowering, op: Op, *operands: Refs) -> list[Refs]:
    if op.result.type.dtype is dtypes.int32:
        return each(lowering.choices.select, *operands)
    choose = partial(each, partial(lowering.code.select, type=type_of(op.result.type.dtype)), *operands)
    if op.attrs.get("pads"):
        placed = by_position(op.result.type.distribution, operands[0])
        return mended(lowering, op, operands[1], placed[max(placed)], lambda: choose()[0])
    return choose()


def in_packs(op: Op, operands: Sequence[Refs], count: int, function: Callable[[list[Refs]], list[Refs]]) -> list[Refs]:
    """Apply `function` to `pack` elements of each operand at a time. A thread with fewer repeats its own."""
    pack, results = op.attrs["pack"], [Refs() for _ in op.results]
    for start in range(0, count, pack):
        packs = [(operand[start : start + pack] * pack)[:pack] for operand in operands]
        for result, elements in zip(results, function(packs), strict=True):
            result += elements[:count]
    return results


@lowers(tt.MAP)
def _map(lowering: Lowering, op: Op, *operands: Refs) -> list[Refs]:
    def run(packs: list[Refs]) -> list[Refs]:
        yielded = [tile[0] for tile in lowering.run(op.blocks[0], [[each] for pack in packs for each in pack])]
        return [yielded[start : start + op.attrs["pack"]] for start in range(0, len(yielded), op.attrs["pack"])]

    return in_packs(op, operands, lowering.layout(op.result, op).per_thread, run)


@lowers(arith.BITCAST)
def _bitcast(lowering: Lowering, op: Op, operand: Refs) -> list[Refs]:
    old, new = type_of(op.operand("source").type.dtype), type_of(op.result.type.dtype)
    return each(lambda element: lowering.code.bitcast(element, old, new), operand)


@lowers(arith.CAST)
def cast(lowering: Lowering, op: Op, operand: Refs) -> list[Refs]:
    source, target = op.operand("source").type.dtype, op.result.type.dtype
    if (source, target) == (dtypes.int32, dtypes.int64) and len(operand) > 1:
        if is_only_an_offset(op.result):
            return each(partial(_widened_offset, lowering.code), operand)
        if is_only_an_offset_or_bounded(op.result):  # a product that is compared may be a hash, which is meant to wrap
            return each(partial(_widened_sum, lowering.code), operand)
    return [convert(lowering, operand, source, target)]


def convert(lowering: Lowering, tile: Refs, source: dtypes.dtype, target: dtypes.dtype) -> Refs:
    """Between any types but 8-bit floats, to nearest even."""
    code, old, new = lowering.code, type_of(source), type_of(target)
    if source is target:
        return tile
    if target.is_bool():
        test = f"fcmp une {old} 0.0" if source.is_floating() else f"icmp ne {old} 0"
        return [code.pure(f"{test}, {element}") for element in tile]
    if not source.is_floating() and not target.is_floating():
        return [_resized(lowering, element, old, new, source.is_int_signed()) for element in tile]
    would_round_twice = old in ("float", "double") or (new == "bfloat" and old in ("i32", "i64"))
    if (old in _HALVES and new != "float") or (new in _HALVES and not would_round_twice):
        return convert(lowering, convert(lowering, tile, source, dtypes.float32), dtypes.float32, target)
    if old == "bfloat":
        return [each for start in range(0, len(tile), 2) for each in _from_bfloats(code, tile[start : start + 2])]
    if not target.is_floating():
        wide = f"i{max(32, width_of(new))}"
        how = "fptosi" if target.is_int_signed() else "fptoui"
        return [code.resize(code.pure(f"{how} {old} {element} to {wide}"), wide, new) for element in tile]
    if not source.is_floating():
        how = "sitofp" if source.is_int_signed() else "uitofp"
    else:
        how = "fpext" if width_of(new) > width_of(old) else "fptrunc"
    if new in _HALVES and old == "float" and len(tile) > 1:
        return in_pairs(code, lambda pair: code.pure(f"fptrunc <2 x float> {pair} to <2 x {new}>"), (old, new), tile)
    return [code.pure(f"{how} {old} {element} to {new}") for element in tile]


def _from_bfloats(code: Code, pair: Refs) -> Refs:
    """Each is the upper half of a float32. Two that were loaded apart are not packed, lest one wait for the other."""
    if code.is_vector(pair):
        (word,), _ = code.pack(pair, "bfloat")
        halves = [f"shl i32 {word}, 16", f"and i32 {word}, -65536"]
    else:
        halves = [f"shl i32 {code.resize(code.bitcast(each, 'bfloat', 'i16'), 'i16', 'i32')}, 16" for each in pair]
    return [code.bitcast(code.pure(half), "i32", "float") for half in halves]


def _resized(lowering: Lowering, element: Ref, old: str, new: str, is_signed: bool) -> Ref:
    code = lowering.code
    base, constant = code.parts(element)
    if (old, new) == ("i32", "i64") and base in lowering.small and 0 <= constant < _LARGEST_DISPLACEMENT:
        return code.add(code.resize(base, old, new), constant, new)
    return code.resize(element, old, new, is_signed)


def _widened_offset(code: Code, offset: Ref) -> Ref:
    """An int32 in 64 bits, with what tells a thread's elements apart added afterwards, so that they share the rest."""
    start, count, stride = code.steps(offset)
    if 0 < count < _MOST_STRIDES:
        return code.stepped(_widened_offset(code, start), count, code.resize(stride, "i32", "i64", True), "i64")
    return _widened_sum(code, offset)


def _widened_sum(code: Code, offset: Ref) -> Ref:
    base, constant = code.parts(offset)
    if 0 < constant < _LARGEST_DISPLACEMENT:
        return code.add(code.resize(base, "i32", "i64", True), constant, "i64")
    return code.resize(offset, "i32", "i64", True)


@lowers(tt.ADDPTR)
def _offset(lowering: Lowering, op: Op, pointers: Refs, offsets: Refs) -> list[Refs]:
    code, dtype = lowering.code, op.operand("offsets").type.dtype
    type, size = type_of(dtype), max(1, op.result.type.dtype.element_ty.itemsize)

    def moved(pointer: Ref, offset: Ref) -> Ref:
        is_plain = dtype is dtypes.int32
        wide = _widened_offset(code, offset) if is_plain else code.resize(offset, type, "i64", dtype.is_int_signed())
        return code.add(pointer, code.multiply(wide, size, "i64"), "i64")

    return each(moved, pointers, offsets)
