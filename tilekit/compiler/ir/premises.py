"""What compiled code relies on but cannot prove, so that each launch must test it.

A kernel is first compiled for the usual launch: its arguments do not overlap, and its indices are not negative. The
passes note which of those hopes they drew on. A launch that dashes one has the kernel compiled again with that as a
fact, in the kernel's attribute `overlapping` or `negative_dividends`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

OVERLAPPING, NEGATIVE_DIVIDENDS = "overlapping", "negative_dividends"
FINER_FACTS = "finer_facts"  # which a specialisation guarantees: see `rewrite.finer_facts`
LONG_PARAMETERS = "long_parameters"  # the numbers of those that one such fact says are large
UNBOUNDED = 1 << 64

Interval = tuple[int, int]  # both ends are included


class Apart(NamedTuple):
    """Two pointer parameters lie in different allocations.

    With a `reach`, one allocation will do as well if the pointers are equal, or at least so many bytes apart.
    """

    first: int
    second: int
    reach: int = 0

    def holds(self, addresses: Sequence[int | float], allocations: Sequence[range]) -> bool:
        one, other = allocations[self.first], allocations[self.second]
        distance = abs(addresses[self.first] - addresses[self.second])
        is_disjoint = one.stop <= other.start or other.stop <= one.start
        return is_disjoint or (self.reach > 0 and not 0 < distance < self.reach)

    def together_with(self, other: Apart) -> Apart:
        """The stricter of two premises about one pair."""
        return self._replace(reach=self.reach and other.reach and max(self.reach, other.reach))


class Step(NamedTuple):
    """One line of a program that bounds integers. The `operands` of arithmetic are the numbers of earlier steps."""

    kind: str
    operands: tuple[int, ...]


class NotNegative(NamedTuple):
    """The dividend with this number, in the order of the kernel's text, is not negative if none of `steps` can be.

    Numbers below zero are for a target's own claims of this kind, such as that an access's offsets fit 31 bits.
    """

    dividend: int
    steps: tuple[int, ...]


class Premises(NamedTuple):
    apart: tuple[Apart, ...] = ()
    not_negative: tuple[NotNegative, ...] = ()
    steps: tuple[Step, ...] = ()

    def also(self, pair: Apart) -> Premises:
        pairs = {each[:2]: each for each in self.apart}
        pairs[pair[:2]] = pair.together_with(pairs.get(pair[:2], pair))
        return self._replace(apart=tuple(sorted(pairs.values())))

    def overlapping(self, addresses: Sequence[int | float], allocations: Sequence[range]) -> list[tuple[int, int]]:
        return [(pair.first, pair.second) for pair in self.apart if not pair.holds(addresses, allocations)]

    def negative_dividends(self, numbers: Sequence[int | float], grid: Sequence[int]) -> list[int]:
        found: list[Interval] = []
        for kind, operands in self.steps:
            if kind == "argument":
                found.append((int(numbers[operands[0]]),) * 2)
            elif kind in ("program_id", "num_programs"):
                size = max(1, grid[operands[0]])
                found.append((0, size - 1) if kind == "program_id" else (size, size))
            else:
                found.append(interval_of(Step(kind, operands), found))
        return [each.dividend for each in self.not_negative if any(found[step][0] < 0 for step in each.steps)]


def interval_of(step: Step, earlier: Sequence[Interval]) -> Interval:
    """Bounds for a step that depends on nothing but earlier ones."""
    if step.kind == "between":
        return step.operands[0], step.operands[1]
    (low, high), (least, most) = (earlier[each] for each in step.operands)
    match step.kind:
        case "add":
            return low + least, high + most
        case "sub":
            return low - most, high - least
        case "mul":
            products = low * least, low * most, high * least, high * most
            return min(products), max(products)
        case "div" if low >= 0 and least >= 0:  # dividing by zero has no meaning to keep
            return low // max(most, 1), high // max(least, 1)
        case "div":
            return -max(-low, high), max(-low, high)
        case "rem":
            largest = max(-least, most, 1) - 1
            return min(0, max(low, -largest)), max(0, min(high, largest))
        case "min":
            return min(low, least), min(high, most)
        case "max":
            return max(low, least), max(high, most)
        case "and" if low >= 0 or least >= 0:
            return 0, min(high if low >= 0 else most, most if least >= 0 else high)
        case "or" | "xor" if low >= 0 and least >= 0:
            return 0, high + most
        case "either":
            return min(low, least), max(high, most)
        case "counter":  # from the first, up to the second
            return low, max(low, most - 1)
        case "wrapped":  # into the second
            return (low, high) if least <= low and high <= most else (least, most)
    return -UNBOUNDED, UNBOUNDED
