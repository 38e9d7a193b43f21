"""Indices chosen from among a thread's own, as in an argmax.

A thread's indices are one number plus constants. A choice between them is that number plus a choice of constants,
whose least and greatest are known. So is the order of two such choices, if their ranges do not meet: of elements
0 to 3 and elements 4 to 7, the first group's winner has the lower index, whichever it is.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.compiler.lowering.llvm import Code, Ref

_LARGEST_CONSTANT = 1 << 24


class _Choice(NamedTuple):
    base: Ref
    constant: Ref
    least: int
    greatest: int


class Choices:
    """`small` holds the bases to which a constant can be added with no overflow."""

    def __init__(self, code: Code, small: set[Ref]) -> None:
        self._code, self._small = code, small
        self._known: dict[Ref, _Choice] = {}

    def _pair(self, first: Ref, second: Ref) -> tuple[_Choice, _Choice] | None:
        one, other = self._find(first), self._find(second)
        return (one, other) if one and other and one.base == other.base else None

    def _find(self, index: Ref) -> _Choice | None:
        base, constant = self._code.parts(index)
        if (base == 0 or base in self._small) and 0 <= constant < _LARGEST_CONSTANT:
            return _Choice(base, constant, constant, constant)
        return self._known.get(index)

    def select(self, condition: Ref, chosen: Ref, otherwise: Ref) -> Ref:
        """Between two int32s."""
        code, pair = self._code, self._pair(chosen, otherwise)
        if pair is None:
            return code.select(condition, chosen, otherwise, "i32")
        one, other = pair
        constant = code.select(condition, one.constant, other.constant, "i32")
        index = code.add(one.base, constant)
        self._known[index] = _Choice(one.base, constant, min(one.least, other.least), max(one.greatest, other.greatest))
        return index

    def is_less(self, first: Ref, second: Ref) -> bool | None:
        """None unless the two are known to differ, and which way."""
        pair = self._pair(first, second)
        if pair and (pair[0].greatest < pair[1].least or pair[1].greatest < pair[0].least):
            return pair[0].least < pair[1].least
        return None
