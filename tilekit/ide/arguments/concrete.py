"""Complete a variant: a value for every parameter and a grid, with assumed values wherever nothing else gives one."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

from tilekit.ide.arguments import syntax
from tilekit.ide.arguments.defaults import ITERATIONS, Assumptions, Defaults
from tilekit.ide.arguments.variants import Variant, apply_heuristics, apply_hook, grid_for, launch_arguments
from tilekit.ide.project.host import arrays, summaries
from tilekit.ide.project.host.frames import Launch
from tilekit.ide.project.host.operations import unwrapped
from tilekit.ide.project.host.values import Array, Unknown, is_plain, kind_of
from tilekit.ide.project.parameter_roles import usage_of


class Completed(NamedTuple):
    """`assumed` lists what rests on assumed values, as `--arg` spells it."""

    values: dict[str, Any]
    grid: tuple[int, int, int]
    assumed: list[str]


def completed(variant: Variant, given: dict[str, Any], guesses: dict[str, Any], defaults: Defaults) -> Completed:
    """`given` values are the user's; `guesses` replace single assumed values, by name."""
    completer = _Completer(variant, given, guesses, defaults)
    values = completer.values()
    grid = completer.grid(values)
    shown = {name: syntax.spell(unwrapped(value)) for name, value in values.items() if name in completer.assumed}
    shown |= {"grid": ",".join(map(str, grid))} if completer.is_grid_assumed else {}
    width, height, depth = (*grid, 1, 1)[:3]
    return Completed(values, (width, height, depth), [f"{name}={text}" for name, text in shown.items()])


class _Completer:
    def __init__(self, variant: Variant, given: dict[str, Any], guesses: dict[str, Any], defaults: Defaults) -> None:
        self.variant, self.function, self.given = variant, variant.function, given
        self.assumed = guesses.keys() - given.keys()
        self.is_grid_assumed = False
        launched, workspace = variant.values, self.function.module.workspace
        host = workspace.module(variant.launch.span.path if variant.launch else self.function.path)
        self.assumptions = Assumptions(self.function, host.lengths, defaults)
        self.assumptions.note_ranks((*launched.values(), variant.grid), set())
        self.chosen = {name: _with_shape(value, launched.get(name)) for name, value in (guesses | given).items()}
        strides = _strides(variant.launch) if variant.launch else ()
        for name, value in self.chosen.items():
            if name not in strides:  # one may be the very unknown that a size is, but a padded row is no longer
                self.assumptions.give(launched.get(name), value, is_assumed=name not in given)
        for unknown, value in variant.launch.stand_ins.items() if variant.launch else ():
            self.assumptions.give(unknown, value)
        for name in () if given else usage_of(self.function, reads_names=True).unrolled:
            if isinstance(length := launched[name], Unknown) and length.operator in ("any", "[]"):
                self.assumptions.give(length, ITERATIONS, is_assumed=True)

    def values(self) -> dict[str, Any]:
        """Heuristics are applied last, to the values of the rest."""
        variant = replace(self.variant, values={}, givers={})
        computed = self.function.heuristic_names - self.chosen.keys()
        for name, value in (self.variant.values | self.chosen).items():
            if name not in computed and (name != "grid" or name in self.function.parameter_names):
                variant.values[name] = self._value(name, value)
        apply_heuristics(variant, skipped=self.chosen)
        for name in computed:
            variant.values[name] = self._value(name, variant.values[name])
        apply_hook(variant)
        if variant.launch is None:
            self._enlarge(variant.values)
        return variant.values

    def _value(self, name: str, value: Any) -> Any:
        parameter = next((each for each in self.function.definition.parameters if each.name == name), None)
        if parameter is None:
            return self.assumptions.realised(value)
        self.assumptions.was_used = False
        value = self.assumptions.for_parameter(name, value, parameter.is_constexpr)
        if self.assumptions.was_used:
            self.assumed.add(name)
        return value

    def _enlarge(self, values: dict[str, Any]) -> None:
        """With no launch to go by, a tensor that the user did not describe is as large as one that they did."""
        shapes = [each.shape for each in self.given.values() if isinstance(each, Array) and is_plain(each.shape)]
        for name in self.assumed if shapes else ():
            if isinstance(tensor := values[name], Array):
                values[name] = arrays.allocate(tensor.dtype, max([tensor.shape, *shapes], key=math.prod))

    def grid(self, values: dict[str, Any]) -> Any:
        self.assumptions.was_used = False
        grid = None if "grid" in self.function.parameter_names else self.given.get("grid")
        if grid is None and self.variant.launch is not None:
            grid = self.assumptions.realised(grid_for(self.variant.launch.grid, values))
        elif grid is None:
            grid = next((each.grid(values) for each in self.function.decorators if each.grid), None)
        is_usable = isinstance(grid, tuple) and len(grid) > 0 and all(type(size) is int for size in grid)
        self.is_grid_assumed = self.assumptions.was_used or not is_usable
        return grid if is_usable else (1,)


def _strides(launch: Launch) -> set[str]:
    """The parameters that are named as strides, or that are passed `x.stride(...)`."""
    written = launch_arguments(launch).items()
    return {
        name
        for name, (value, site) in written
        if kind_of(value) == "int"
        and ("stride" in name.lower() or summaries.dotted_name(site.node).endswith(".stride"))
    }


def _with_shape(value: Any, launched: Any) -> Any:
    """`x=float16` keeps the shape that the launch gives `x`."""
    if isinstance(value, Array) and isinstance(value.shape, Unknown) and isinstance(launched, Array | Unknown):
        return replace(arrays.as_array(launched), dtype=value.dtype)
    return value
