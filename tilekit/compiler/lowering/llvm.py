"""The body of one LLVM function, written as text.

The writer does the cheap optimisations itself, so that LLVM's optimiser need not run: it computes each pure
expression once, drops those that nothing uses, and keeps track of sums with a constant, or with a constant multiple
of a stride. That turns the addresses of a thread's elements into one register and immediates, or one multiply-add.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import NamedTuple

from tilekit.language import dtypes

Ref = str | int  # a value's name, a floating-point literal, or an integer

_NAME = re.compile(r"%v\d+")
_FLOAT_TYPES = {dtypes.float16: "half", dtypes.bfloat16: "bfloat", dtypes.float32: "float", dtypes.float64: "double"}
_FLOAT_WIDTHS = {"half": 16, "bfloat": 16, "float": 32, "double": 64}
WORD_BITS = 32
_MOST_STRIDES = 6  # an address has one for each axis; in a reduction their number would double at every level


def type_of(dtype: dtypes.dtype) -> str:
    """Pointers are 64-bit integers, and 8-bit floats are bytes."""
    return _FLOAT_TYPES.get(dtype) or f"i{dtype.primitive_bitwidth}"


def width_of(type: str) -> int:
    return _FLOAT_WIDTHS.get(type) or int(type[1:])


def float_literal(number: float) -> str:
    return f"0x{struct.unpack('<Q', struct.pack('<d', number))[0]:016X}"


def signed(number: int, type: str) -> int:
    half = 1 << (int(type[1:]) - 1)
    return (number + half) % (2 * half) - half


class Instruction(NamedTuple):
    """`name` is set if the instruction may be dropped where that name is not used. Labels have no origin."""

    text: str
    origin: int
    name: str = ""


class Code:
    def __init__(self, origin: int) -> None:
        self.origin, self.block = origin, "entry"
        self.declarations: dict[str, None] = {}
        self._instructions = [Instruction("entry:", 0)]
        self._count = 0
        self._reserved: dict[str, str] = {}
        self._computed: dict[str, str] = {}
        self._sums: dict[Ref, tuple[Ref, int]] = {}
        self._stepped: dict[Ref, tuple[Ref, int, Ref]] = {}
        self._vectors: dict[tuple[Ref, ...], str] = {}

    def new_name(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def new_label(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def pure(self, text: str) -> str:
        name = self._computed.get(text)
        if name is None:
            name = self._computed[text] = self.new_name()
            self._instructions.append(Instruction(f"{name} = {text}", self.origin, name))
        return name

    def knows(self, text: str) -> bool:
        return text in self._computed

    def learn(self, text: str, equal: str) -> None:
        """From here on, `pure(text)` gives the result of the instruction `equal`."""
        self._computed[text] = self.pure(equal)

    def effect(self, text: str) -> str:
        name = self.new_name()
        self.do(f"{name} = {text}")
        return name

    def do(self, text: str) -> int:
        """Gives the instruction's place, for `extend`."""
        self._instructions.append(Instruction(text, self.origin))
        return len(self._instructions) - 1

    def reserve(self, type: str) -> str:
        """Memory of the thread's own, set aside at the function's entry."""
        if type not in self._reserved:
            self._reserved[type] = self.new_name()
        return self._reserved[type]

    def extend(self, place: int, text: str) -> None:
        self._instructions[place] = self._instructions[place]._replace(text=self._instructions[place].text + text)

    def start(self, label: str) -> None:
        self._instructions.append(Instruction(f"{label}:", 0))
        self.block = label

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is computed inside may not have been, once it ends."""
        known = len(self._computed)
        yield
        while len(self._computed) > known:
            self._computed.popitem()

    @contextmanager
    def only_if(self, condition: Ref) -> Iterator[None]:
        then, done = self.new_label("then"), self.new_label("done")
        self.do(f"br i1 {condition}, label %{then}, label %{done}")
        self.start(then)
        with self.scope():
            yield
        self.do(f"br label %{done}")
        self.start(done)

    def finished(self) -> list[Instruction]:
        used: set[str] = set()
        for instruction in self._instructions:
            if " = phi " in instruction.text:  # these alone use names that are defined later
                used.update(_NAME.findall(instruction.text))
        kept = []
        for instruction in reversed(self._instructions):
            if not instruction.name or instruction.name in used:
                used.update(_NAME.findall(instruction.text))
                kept.append(instruction)
        entry, first, *rest = reversed(kept)
        reserved = (Instruction(f"{name} = alloca {type}", first.origin) for type, name in self._reserved.items())
        return [entry, *reserved, first, *rest]

    def call(self, function: str, result: str, arguments: Sequence[tuple[str, Ref]] = (), pure: bool = True) -> str:
        self.declarations[f"declare {result} @{function}({', '.join(type for type, _ in arguments)})"] = None
        text = f"call {result} @{function}({', '.join(f'{type} {value}' for type, value in arguments)})"
        if result == "void":
            self.do(text)
            return ""
        return self.pure(text) if pure else self.effect(text)

    def assembly(
        self, text: str, constraints: str, results: Sequence[str], arguments: Sequence[tuple[str, Ref]], pure: bool
    ) -> list[Ref]:
        escaped = text.replace("\\", "\\5C").replace('"', "\\22").replace("\n", "\\0A")
        type = "void" if not results else results[0] if len(results) == 1 else self._struct_of(results)
        operands = ", ".join(f"{kind} {value}" for kind, value in arguments)
        call = f'call {type} asm {"" if pure else "sideeffect "}"{escaped}", "{constraints}"({operands})'
        if not results:
            self.do(f"{call} convergent")
            return []
        name = self.pure(call) if pure else self.effect(f"{call} convergent")
        if len(results) == 1:
            return [name]
        return [self.pure(f"extractvalue {type} {name}, {index}") for index in range(len(results))]

    def _struct_of(self, types: Sequence[str]) -> str:
        """By a name: each of a dot's 128 results would otherwise spell out all 128 types."""
        name = "%" + ".".join(f"{type}x{len(list(run))}" for type, run in groupby(types))
        self.declarations[f"{name} = type {{{', '.join(types)}}}"] = None
        return name

    def parts(self, value: Ref) -> tuple[Ref, int]:
        """`value` as something plus a constant."""
        return (0, value) if isinstance(value, int) else self._sums.get(value, (value, 0))

    def steps(self, value: Ref) -> tuple[Ref, int, Ref]:
        """`value` as something plus a constant number of strides."""
        return self._stepped.get(value, (value, 0, 0))

    def stepped(self, start: Ref, count: int, stride: Ref, type: str) -> Ref:
        if not count:
            return start
        total = self._add(start, self.multiply(stride, count, type), type)
        self._stepped.setdefault(total, (start, count, stride))
        return total

    def _strides_in(self, value: Ref) -> int:
        count = 0
        while value in self._stepped:
            value, count = self._stepped[value][0], count + 1
        return count

    def add(self, left: Ref, right: Ref, type: str = "i32") -> Ref:
        if self._strides_in(left) + self._strides_in(right) > _MOST_STRIDES:
            return self._add(left, right, type)
        for one, other in ((left, right), (right, left)):
            start, count, stride = self.steps(one)
            if count:
                return self.stepped(self.add(start, other, type), count, stride, type)
        return self._add(left, right, type)

    def _add(self, left: Ref, right: Ref, type: str) -> Ref:
        (first, constant), (second, more) = self.parts(left), self.parts(right)
        base = self.pure(f"add {type} {first}, {second}") if first and second else first or second
        constant = signed(constant + more, type)
        if not base or not constant:
            return base or constant
        total = self.pure(f"add {type} {base}, {constant}")
        self._sums[total] = base, constant
        return total

    def subtract(self, left: Ref, right: Ref, type: str = "i32") -> Ref:
        (first, constant), (second, less) = self.parts(left), self.parts(right)
        return self.add(self.pure(f"sub {type} {first}, {second}") if second else first, constant - less, type)

    def multiply(self, left: Ref, right: Ref, type: str = "i32") -> Ref:
        if isinstance(left, int):
            left, right = right, left
        if not isinstance(right, int):
            for one, other in ((left, right), (right, left)):
                base, constant = self.parts(one)
                if constant and other not in self._sums and other not in self._stepped:
                    return self.stepped(self.multiply(base, other, type), constant, other, type)
            return self.pure(f"mul {type} {left}, {right}")
        start, count, stride = self.steps(left)
        if count:
            return self.stepped(self.multiply(start, right, type), signed(count * right, type), stride, type)
        base, constant = self.parts(left)
        scaled = base if right == 1 else self.pure(f"mul {type} {base}, {right}") if base and right else 0
        return self.add(scaled, constant * right, type)

    def xor(self, left: Ref, right: Ref) -> Ref:
        if isinstance(left, int) and isinstance(right, int):
            return left ^ right
        return self.pure(f"xor i32 {left}, {right}") if left and right else left or right

    def both(self, left: Ref, right: Ref) -> Ref:
        """Of two conditions."""
        return right if left == 1 else left if right == 1 else self.pure(f"and i1 {left}, {right}")

    def select(self, condition: Ref, chosen: Ref, otherwise: Ref, type: str) -> Ref:
        if isinstance(condition, int) or chosen == otherwise:
            return chosen if condition else otherwise
        return self.pure(f"select i1 {condition}, {type} {chosen}, {type} {otherwise}")

    def resize(self, value: Ref, old: str, new: str, is_signed: bool = False) -> Ref:
        """An integer as a wider or a narrower one."""
        if isinstance(value, int):
            number = signed(value, old) if is_signed else value % (1 << width_of(old))
            return number & 1 if new == "i1" else signed(number, new)
        how = "trunc" if width_of(new) < width_of(old) else "sext" if is_signed else "zext"
        return value if old == new else self.pure(f"{how} {old} {value} to {new}")

    def bitcast(self, value: Ref, old: str, new: str) -> Ref:
        return value if old == new else self.pure(f"bitcast {old} {value} to {new}")

    def vector(self, elements: Sequence[Ref], type: str) -> str:
        whole, vector = f"<{len(elements)} x {type}>", self._vectors.get(tuple(elements))
        if vector is None:
            vector = "poison"
            for index, element in enumerate(elements):
                vector = self.pure(f"insertelement {whole} {vector}, {type} {element}, i32 {index}")
        return vector

    def is_vector(self, elements: Sequence[Ref]) -> bool:
        """Whether `elements` came out of one vector, in this order."""
        return tuple(elements) in self._vectors

    def elements(self, vector: str, count: int, type: str) -> list[Ref]:
        elements: list[Ref] = [self.pure(f"extractelement <{count} x {type}> {vector}, i32 {n}") for n in range(count)]
        self._vectors[tuple(elements)] = vector
        return elements

    def pack(self, elements: Sequence[Ref], type: str) -> tuple[list[Ref], str]:
        """The bytes of `elements` in as few integers as will hold them, and the type of those integers."""
        if type == "i1":
            return self.pack([self.resize(element, type, "i8") for element in elements], "i8")
        word, count = word_for(len(elements), type)
        if count == 1:
            return [self.bitcast(element, type, word) for element in elements], word
        groups = (self.vector(elements[start : start + count], type) for start in range(0, len(elements), count))
        return [self.bitcast(group, f"<{count} x {type}>", word) for group in groups], word

    def unpack(self, words: Sequence[Ref], total: int, type: str) -> list[Ref]:
        """The inverse of `pack`, for `total` elements."""
        if type == "i1":
            return [self.pure(f"icmp ne i8 {byte}, 0") for byte in self.unpack(words, total, "i8")]
        word, count = word_for(total, type)
        if count == 1:
            return [self.bitcast(each, word, type) for each in words]
        vectors = (self.pure(f"bitcast {word} {each} to <{count} x {type}>") for each in words)
        return [element for vector in vectors for element in self.elements(vector, count, type)]


def word_for(total: int, type: str) -> tuple[str, int]:
    """The integer type into which `total` elements are packed, and how many go into each."""
    width = max(8, width_of(type))
    count = max(1, min(total, WORD_BITS // width))
    return f"i{width * count}", count
