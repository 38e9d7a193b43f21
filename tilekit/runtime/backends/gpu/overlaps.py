"""The part of a shortcut that tests arguments for overlap. Asking PyTorch for a storage is slow, so it seldom does.

A premise with a reach is nearly always settled by the two addresses. For the others one storage is enough, if PyTorch
allocated it: whatever shares that memory has its address inside it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tilekit.compiler.ir.premises import UNBOUNDED
from tilekit.runtime.arguments.arrays import inspect_array
from tilekit.runtime.compiling.premises import allocation_of


class Pointer(NamedTuple):
    """The expressions for an array and for its address."""

    array: str
    address: str
    is_tensor: bool


class NamedPair(NamedTuple):
    """An `Apart`, by the names of its parameters, whose numbers differ between specialisations."""

    first: str
    second: str
    reach: int


def overlap_tests(
    pairs: Iterable[NamedPair], pointers: Mapping[str, Pointer]
) -> tuple[list[str], dict[NamedPair, str]]:
    """Statements to run first, and for each pair an expression that is true if its premise holds."""
    pairs, reads, tests = list(pairs), {}, {}
    uses = Counter(name for pair in pairs if not pair.reach for name in pair[:2])
    for pair in pairs:
        name, other_name = sorted(pair[:2], key=lambda each: (pointers[each].is_tensor, uses[each]), reverse=True)
        one, other = pointers[name], pointers[other_name]
        test = f"_kare_apart({one.array}, {other.array})"
        if pair.reach:
            distance = f"{one.address} - {other.address}"
            is_far = f"not {-pair.reach} < {distance} < {pair.reach} or " if pair.reach < UNBOUNDED else ""
            test = f"{one.address} == {other.address} or {is_far}{test}"
        elif one.is_tensor:
            low, high, is_own = (f"{one.address}_{part}" for part in ("low", "high", "is_own"))
            reads[name] = (
                f"_kstorage = {one.array}.untyped_storage(); {low} = _kstorage.data_ptr(); "
                f"{high} = {low} + _kstorage.nbytes(); {is_own} = _kstorage.resizable()"
            )
            test = f"not {low} <= {other.address} < {high} if {is_own} else {test}"
        tests[pair] = f"({test})"
    return list(reads.values()), tests


def are_apart(one: Any, other: Any) -> bool:
    first, second = _allocation(one), _allocation(other)
    return first.stop <= second.start or second.stop <= first.start


def are_cupy_arrays_apart(one: Any, other: Any) -> bool:
    if not (one.flags.c_contiguous and other.flags.c_contiguous):
        return are_apart(one, other)
    distance = other.data.ptr - one.data.ptr
    return not -other.nbytes < distance < one.nbytes


def _allocation(array: Any) -> range:
    if not hasattr(array, "untyped_storage"):
        return allocation_of(inspect_array(array))
    storage = array.untyped_storage()
    return range(start := storage.data_ptr(), start + storage.nbytes())
