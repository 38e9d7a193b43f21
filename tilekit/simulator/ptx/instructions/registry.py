"""Finds the implementation of an opcode. A modifier that the implementation does not list is refused, never ignored."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.ptx.hardware import bad_ptx
from tilekit.simulator.ptx.machine import PtxStep, PtxStrand
from tilekit.simulator.ptx.operands import Opcode, Operation
from tilekit.simulator.ptx.scalars import PRED, TYPES, Type

SCOPES = "cta cluster gpu sys"
SEMANTICS = "relaxed acquire release acq_rel"


class Formula(NamedTuple):
    """An instruction that is a function of its operands' bits. With `may_be_wider`, so may its registers be."""

    result: Type
    operands: tuple[Type, ...]
    compute: Callable[..., Array]
    may_be_wider: bool = False


Implementation = Callable[[Operation], PtxStep]
_Implementation = TypeVar("_Implementation", bound=Implementation)
_Maker = TypeVar("_Maker", bound=Callable[[Opcode], Formula])


class _Entry(NamedTuple):
    kinds: str
    modifiers: frozenset[str]
    prepare: Callable[[Opcode], Implementation]


_ENTRIES: defaultdict[str, list[_Entry]] = defaultdict(list)


def _register(names: str, modifiers: str, kinds: str, prepare: Callable[[Opcode], Implementation]) -> None:
    for name in names.split():
        _ENTRIES[name].append(_Entry(kinds, frozenset(modifiers.split()), prepare))


def instruction(names: str, modifiers: str = "", kinds: str = "") -> Callable[[_Implementation], _Implementation]:
    """Register a function that makes a step, for opcodes whose last type is of one of `kinds` (by default, any)."""

    def register(implement: _Implementation) -> _Implementation:
        _register(names, modifiers, kinds, lambda _: implement)
        return implement

    return register


def formula(names: str, modifiers: str = "", kinds: str = "") -> Callable[[_Maker], _Maker]:
    """Register a function that makes a `Formula`. It is called once for each form of the opcode."""

    def register(make: _Maker) -> _Maker:
        _register(names, modifiers, kinds, lambda opcode: partial(bind, make(opcode)))
        return make

    return register


@lru_cache(maxsize=4096)
def look_up(text: str) -> tuple[Opcode, Implementation]:
    parts = text.split(".")
    for length in range(len(parts), 0, -1):
        name, rest = ".".join(parts[:length]), parts[length:]
        types = tuple(TYPES[part] for part in rest if part in TYPES)
        for entry in _ENTRIES.get(name, ()):
            if not entry.kinds or (types and types[-1].kind in entry.kinds):
                modifiers = frozenset(_simplify(part) for part in rest if part not in TYPES)
                if unknown := modifiers - entry.modifiers:
                    raise bad_ptx(f"the simulator does not know `.{min(unknown)}` in `{text}`")
                opcode = Opcode(text, name, modifiers, types)
                return opcode, entry.prepare(opcode)
    raise bad_ptx(f"the simulator does not know the instruction `{text}`")


def _simplify(modifier: str) -> str:
    """There are no caches to hint at, and `Operation.address` tells the two kinds of `shared` apart."""
    head = modifier.partition("::")[0]
    if head in ("L1", "L2"):
        return "hint"
    return head if head in ("shared", "param") else modifier


def uniform(type: Type, arity: int, function: Callable[..., Array]) -> Formula:
    """The formula whose operands and result all have `type`, from a function of its values."""
    return Formula(type, (type,) * arity, on_values(type, function))


def on_values(type: Type, function: Callable[..., Array]) -> Callable[..., Array]:
    """A function of bits, from one of values. A packed type's elements are simply more values."""
    dtype, raw = type.dtype, type.raw
    if dtype == raw:
        return function
    if type.count > 1:
        return lambda *bits: function(*[np.ascontiguousarray(value).view(dtype) for value in bits]).view(raw)
    return lambda *bits: function(*[value.view(dtype) for value in bits]).view(raw)


def bind(formula: Formula, op: Operation) -> PtxStep:
    result, *texts = op.take(1 + len(formula.operands))
    compute, may_be_wider = formula.compute, formula.may_be_wider
    target = op.result(result, formula.result, may_be_wider)
    sources = [op.source(text, type, may_be_wider) for text, type in zip(texts, formula.operands, strict=True)]
    if may_be_wider and (bits := op.code.slot_bits[target]) != formula.result.bits:
        compute = partial(_extended, compute, formula.result, TYPES[f"b{bits}"])
    if len(sources) == 2:
        left, right = sources

        def binary(strand: PtxStrand) -> None:
            registers = strand.registers
            registers[target] = compute(registers[left], registers[right])

        return binary

    def general(strand: PtxStrand) -> None:
        registers = strand.registers
        registers[target] = compute(*[registers[source] for source in sources])

    return general


def extend(bits: Array, type: Type, register: Type) -> Array:
    """Fill a wider register: with the sign for a signed type, and else with zeros."""
    return (bits.view(type.dtype) if type.kind == "s" else bits).astype(register.raw)


def _extended(compute: Callable[..., Array], type: Type, register: Type, *operands: Array) -> Array:
    return extend(compute(*operands), type, register)


def predicate(op: Operation, text: str) -> Callable[[PtxStrand], Array]:
    """A predicate operand, which may be written `!p`, over the whole batch."""
    slot = op.source(text.lstrip("!"), PRED)
    if text[0] == "!":
        return lambda strand: ~strand.registers[slot]
    return lambda strand: strand.registers[slot]


def do_nothing(strand: PtxStrand) -> None:
    """The step of an instruction that only affects speed."""
