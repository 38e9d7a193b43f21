"""An instruction as its implementation sees it: the parts of its opcode, and its operands as slots."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.bits import align
from tilekit.simulator.faults import Fault
from tilekit.simulator.ptx.code import PtxCode
from tilekit.simulator.ptx.hardware import bad_ptx
from tilekit.simulator.ptx.machine import SPECIALS, WIDE_SPECIALS, PtxStrand
from tilekit.simulator.ptx.parser import Instruction, Scope, Variable, split_operands
from tilekit.simulator.ptx.scalars import B64, Type, literal_bits
from tilekit.simulator.shared import RANK_SHIFT
from tilekit.simulator.strands import Target

_ADDRESS = re.compile(r"\[([\w$%]+)(?:\+(.+)|(-.+))?\]")
_DIGITS = "0123456789"


@dataclass(frozen=True)
class Opcode:
    """`ld.global.v4.f32` has the name `ld`, the modifiers `global` and `v4`, and the type `f32`."""

    text: str
    name: str
    modifiers: frozenset[str]
    types: tuple[Type, ...]

    def __contains__(self, modifier: str) -> bool:
        return modifier in self.modifiers

    @property
    def type(self) -> Type:
        if not self.types:
            raise bad_ptx(f"`{self.text}` has no type")
        return self.types[-1]

    def choice(self, options: str, default: str | None = None) -> str:
        """Which of the space-separated `options` is among the modifiers."""
        chosen = next((option for option in options.split() if option in self.modifiers), default)
        if chosen is None:
            raise bad_ptx(f"`{self.text}` needs one of {', '.join(f'.{option}' for option in options.split())}")
        return chosen

    @property
    def space(self) -> str:
        return self.choice("shared global local const param", "generic")

    @property
    def vector_length(self) -> int:
        return int(self.choice("v2 v4 v8", "v1")[1:])


class Symbol(NamedTuple):
    space: str
    address: int


class Activation:
    """The names of one function, for one place where it is called: calls are inlined as they are decoded."""

    def __init__(self, code: PtxCode, is_entry: bool) -> None:
        self.code = code
        self.exit = None if is_entry else Target()
        self.local_variables: dict[Variable, int] = {}
        self._slots: dict[tuple[Scope, str], int] = {}
        self._targets: dict[tuple[Scope, str], Target] = {}

    def register(self, scope: Scope, name: str) -> int | None:
        if (slot := self._slots.get((scope, name))) is not None:
            return slot
        type = scope.registers.get(name)
        prefix = name.rstrip(_DIGITS)
        if type is None and prefix in scope.ranges and prefix != name:
            declared, count = scope.ranges[prefix]
            type = declared if int(name[len(prefix) :]) < count else None
        if type is not None:
            slot = self.code.new_slot(type.bits)
        elif scope.parent is None or (slot := self.register(scope.parent, name)) is None:
            return None
        self._slots[scope, name] = slot
        return slot

    def symbol(self, scope: Scope | None, name: str) -> Symbol | None:
        while scope and name not in scope.variables:
            scope = scope.parent
        if scope is None:
            return None
        code, variable = self.code, scope.variables[name]
        if variable in code.addresses:
            return Symbol(variable.space, code.addresses[variable])
        if variable not in self.local_variables:  # The parameters of calls live in local memory too.
            self.local_variables[variable] = align(code.local_bytes, variable.alignment)
            code.local_bytes = self.local_variables[variable] + variable.size
        return Symbol("local", self.local_variables[variable])

    def branch_table(self, scope: Scope | None, name: str) -> list[str]:
        while scope and name not in scope.branch_tables:
            scope = scope.parent
        if scope is None:
            raise bad_ptx(f"there is no table of branches `{name}`")
        return scope.branch_tables[name]

    def target(self, scope: Scope | None, name: str) -> Target:
        while scope and name not in scope.labels:
            scope = scope.parent
        if scope is None:
            raise bad_ptx(f"there is no label `{name}`")
        return self._targets.setdefault((scope, name), Target())


class Address(NamedTuple):
    """`of(strand)` gives it for each active thread. `fixed` is its value if no register is involved."""

    space: str
    of: Callable[[PtxStrand], Array]
    fixed: int | None


def own_window(strand: PtxStrand) -> Array:
    """Where the shared memory of each active thread's program lies among that of its cluster."""
    starts: Array = strand.machine.ranks[strand.lanes.index] << RANK_SHIFT
    return starts


def _in_own_program(address_of: Callable[[PtxStrand], Array]) -> Callable[[PtxStrand], Array]:
    def checked(strand: PtxStrand) -> Array:
        addresses = address_of(strand)
        if strand.machine.clocks.cluster == 1:
            return addresses
        windows = own_window(strand)
        if (is_foreign := (addresses | windows) >> RANK_SHIFT != windows >> RANK_SHIFT).any():
            bad = int(is_foreign.argmax())
            message = f"shared address {int(addresses[bad]):#x} is another program's, out of reach of `.shared::cta`"
            raise Fault("out-of-bounds", message, int(strand.lanes.threads[bad]))
        whole: Array = addresses | windows
        return whole

    return checked


class Operation:
    """One instruction being decoded. It notes the slots written, which a predicate must protect."""

    __slots__ = ("activation", "code", "opcode", "operands", "scope", "site", "written")

    def __init__(self, instruction: Instruction, opcode: Opcode, activation: Activation) -> None:
        self.site, self.operands, self.scope = instruction.site, instruction.operands, instruction.scope
        self.opcode, self.activation, self.code = opcode, activation, activation.code
        self.written: list[int] = []

    def take(self, least: int, most: int | None = None) -> list[str]:
        """The operands, if there are as many as there should be."""
        if not least <= len(self.operands) <= (least if most is None else most):
            wanted = least if most is None else f"{least} to {most}"
            raise bad_ptx(f"`{self.opcode.text}` takes {wanted} operands, not {len(self.operands)}")
        if "" in self.operands:
            raise bad_ptx("an operand is missing")
        return self.operands

    def source(self, text: str, type: Type, may_be_wider: bool = False) -> int:
        if text[:1] in "-(~0123456789":
            return self.code.constant(literal_bits(text, type), type.bits)
        slot = self.activation.register(self.scope, text)
        if slot is not None:
            return self._sized(slot, text, type, may_be_wider)
        if text in SPECIALS:
            return self._sized(self.code.special(text, 64 if text in WIDE_SPECIALS else 32), text, type, may_be_wider)
        name, _, offset = text.partition("+")
        if (symbol := self.activation.symbol(self.scope, name)) is None:
            raise bad_ptx(f"`{text}` is not declared")
        slot_for = self.code.shared_symbol if symbol.space == "shared" else self.code.constant
        return slot_for(symbol.address + literal_bits(offset or "0", B64), type.bits)

    def result(self, text: str, type: Type, may_be_wider: bool = False) -> int:
        slot = self.code.new_slot(type.bits) if text == "_" else self.activation.register(self.scope, text)
        if slot is None:
            raise bad_ptx(f"`{text}` is not a declared register")
        self.written.append(slot)
        return self._sized(slot, text, type, may_be_wider)

    def _sized(self, slot: int, text: str, type: Type, may_be_wider: bool) -> int:
        bits = self.code.slot_bits[slot]
        if bits != type.bits and not (may_be_wider and bits > type.bits > 1):
            raise bad_ptx(f"`{text}` has {bits} bits, where `{self.opcode.text}` needs {type.bits}")
        return slot

    def elements(self, text: str, count: int | None = None) -> list[str]:
        """The parts of `{a, b}`, or a lone operand."""
        parts = split_operands(text[1:-1]) if text[0] == "{" else [text]
        if count is not None and len(parts) != count:
            raise bad_ptx(f"`{self.opcode.text}` needs a vector of {count} here, not of {len(parts)}")
        return parts

    def sources(self, text: str, type: Type, count: int, may_be_wider: bool = False) -> list[int]:
        return [self.source(part, type, may_be_wider) for part in self.elements(text, count)]

    def results(self, text: str, type: Type, count: int, may_be_wider: bool = False) -> list[int]:
        return [self.result(part, type, may_be_wider) for part in self.elements(text, count)]

    def integer(self, text: str) -> int:
        return (literal_bits(text, B64) ^ 1 << 63) - (1 << 63)

    def address(self, text: str, space: str, is_own: bool = False) -> Address:
        """A shared one is given with a rank. It is the thread's own, unless the opcode allows any and not `is_own`."""
        found = _ADDRESS.fullmatch(text)
        if found is None:
            raise bad_ptx(f"`{text}` is not an address")
        base, offset = found[1], self.integer(found[2] or found[3] or "0")
        slot = self.activation.register(self.scope, base)
        if slot is not None:
            of = self._register_address(slot, offset, space)
            must_be_own = space == "shared" and (is_own or "shared::cluster" not in self.opcode.text)
            return Address(space, _in_own_program(of) if must_be_own else of, None)
        if symbol := self.activation.symbol(self.scope, base):
            space = symbol.space
        fixed = offset + (symbol.address if symbol else self.integer(base))
        if space == "shared":
            return Address(space, lambda strand: fixed + own_window(strand), fixed)
        return Address(space, lambda strand: np.full(strand.lanes.threads.size, fixed), fixed)

    def _register_address(self, slot: int, offset: int, space: str) -> Callable[[PtxStrand], Array]:
        bits = self.code.slot_bits[slot]
        if bits == 64 and space != "shared":
            return lambda strand: strand.read(slot).view(np.int64) + offset
        if bits < 32 or space in ("global", "generic"):
            raise bad_ptx(f"a {bits}-bit register cannot hold a {space} address")
        return lambda strand: (strand.read(slot).astype(np.int64) + offset) & 0xFFFFFFFF
