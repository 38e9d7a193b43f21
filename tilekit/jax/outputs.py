"""Which of a kernel's parameters each output of a call goes to. Outputs are numbered as JAX flattens `out_type`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax

from tilekit.errors import LaunchError
from tilekit.jax.plans import Wrapped


class Placement(NamedTuple):
    numbers: dict[str, int]  # the output of each parameter that takes one
    moved: frozenset[int]  # the outputs that their names put elsewhere than their order would


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names) or "none"


def place(wrapped: Wrapped, given: Collection[str], out_type: Any, aliased: Mapping[int, str]) -> Placement:
    """`given` are the parameters with a value, and `aliased` has the one that each aliased output starts as."""
    taken = {*given, *wrapped.supplied}
    free = [param for param in wrapped.function.params if not param.is_constexpr and param.name not in taken]
    keys = [_keys_in(path) for path, _ in jax.tree.flatten_with_path(out_type)[0]]
    _refuse_crossed_aliases(keys, aliased)
    numbers = _by_name([param.name for param in free], keys)
    unnamed = [number for number in range(len(keys)) if number not in numbers.values()]
    numbers |= _by_order([param for param in free if param.name not in numbers], unnamed, aliased)
    placed = [numbers[param.name] for param in free if param.name in numbers]
    moved = frozenset(number for number, usual in zip(placed, sorted(placed), strict=True) if number != usual)
    return Placement(numbers, moved)


def _keys_in(path: Sequence[Any]) -> list[Any]:
    """The dict keys and field names that lead to an output, innermost first."""
    return [getattr(step, "name", getattr(step, "key", None)) for step in reversed(path)]


def _refuse_crossed_aliases(keys: Sequence[list[Any]], aliased: Mapping[int, str]) -> None:
    for number, source in aliased.items():
        name = next((key for key in keys[number] if key in aliased.values()), source)
        if name != source:
            raise LaunchError(
                f"`input_output_aliases` gives the input `{source}` to output {number}, which is named `{name}`\n"
                "help: the outputs in a dict are numbered in the order of its sorted keys"
            )


def _by_name(free: Collection[str], keys: Sequence[list[Any]]) -> dict[str, int]:
    numbers: dict[str, int] = {}
    for number, own in enumerate(keys):
        name = next((key for key in own if key in free), None)
        if name is not None and numbers.setdefault(name, number) != number:
            raise LaunchError(
                f"outputs {numbers[name]} and {number} are both named after the parameter `{name}`\n"
                "help: give the outputs as a tuple, in the order of the kernel's parameters"
            )
    return numbers


def _by_order(free: Sequence[Any], numbers: Sequence[int], aliased: Collection[int]) -> dict[str, int]:
    """An aliased output has a parameter of its own in kernels for jax-triton 0.3, and none in those for 0.4."""
    required = [param for param in free if not param.has_default]
    optional = [param for param in free if param.has_default]
    unaliased = [number for number in numbers if number not in aliased]
    fits_both = len(required) == len(unaliased) < len(numbers) == len(free)
    if fits_both and all(param.default is None for param in optional):  # any other default is not a pointer's
        first = optional[0].name
        raise LaunchError(
            f"an aliased output may have a parameter or none, so it is unclear whether `{first}` takes an output\n"
            f"help: pass `{first}=None` if it does not. If it does, remove its default, or make `out_type` a dict "
            "whose keys are the parameters' names"
        )
    for params, outputs in ((free, unaliased), (required, unaliased), (required, numbers), (free, numbers)):
        if len(params) == len(outputs):
            return {param.name: number for param, number in zip(params, outputs, strict=True)}
    names = listed(param.name for param in free)
    raise LaunchError(f"{len(unaliased)} outputs need a parameter each, and those left without a value are: {names}")
