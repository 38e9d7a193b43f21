"""What a call launches with each config: the heuristics' values, the grid, and the outputs to clear first.

These come from the user's functions, which are asked while the call is traced. When the program runs, a variable that
one of them reads may have moved on, as that of a loop has.
"""

from __future__ import annotations

import operator
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilekit.compiler.launch_keywords import ACCEPTED_SOMEWHERE
from tilekit.errors import LaunchError
from tilekit.runtime.arguments.binding import Grid, resolve_grid
from tilekit.runtime.arguments.specialize import constant_key
from tilekit.runtime.jit import JITFunction
from tilekit.runtime.launches import blaming
from tilekit.runtime.tuning.autotuner import Autotuner
from tilekit.runtime.tuning.config import Config
from tilekit.runtime.tuning.heuristics import Heuristics, Rule


class Wrapped(NamedTuple):
    """A kernel's decorators, taken apart. `early` are the heuristics above the autotuner, and `late` those below."""

    function: JITFunction[Any]
    tuner: Autotuner | None
    early: dict[str, Rule]
    late: dict[str, Rule]

    @property
    def supplied(self) -> set[str]:
        configs = self.tuner.configs if self.tuner else ()
        return {*self.early, *self.late, *(name for config in configs for name in config.kwargs)}


def unwrapped(kernel: Any) -> Wrapped:
    tuner = None
    early: dict[str, Rule] = {}
    late: dict[str, Rule] = {}
    while not isinstance(kernel, JITFunction):
        if isinstance(kernel, Heuristics):
            (late if tuner else early).update(kernel.values)
        elif isinstance(kernel, Autotuner) and tuner is None:
            tuner = kernel
        else:
            raise LaunchError(
                f"`kernel` must be a function of tilekit's `jit`, under any `heuristics` and one `autotune`, and is "
                f"a {type(kernel).__module__}.{type(kernel).__name__}\n"
                "help: use `tilekit.jit`, or start a program that uses `triton.jit` with `tilekit run`"
            )
        kernel = kernel.fn
    return Wrapped(kernel, tuner, early, late)


def keywords_key(keywords: Mapping[str, Any]) -> Hashable:
    return tuple((name, constant_key(keywords[name])) for name in sorted(keywords))


class Plan(NamedTuple):
    keywords: dict[str, Any]
    grid: Grid
    zeroed: tuple[int, ...]


@dataclass
class Planner:
    wrapped: Wrapped
    settings: dict[str, Any]  # the call's keywords, but for run-time arguments
    grid: Any
    zeroed: Any
    output_count: int
    moved: frozenset[int]  # the outputs whose numbers are not in the order of their parameters

    def configs(self) -> Sequence[Config]:
        """A call may fix a value that configs give, which leaves those that agree with it."""
        if self.wrapped.tuner is None:
            return ()
        agreeing = [
            config
            for config in self.wrapped.tuner.configs
            if all(self.settings.get(name, value) == value for name, value in config.kwargs.items())
        ]
        if not agreeing:
            fixed = {name: value for name, value in self.settings.items() if name in self.wrapped.supplied}
            raise LaunchError(f"no config of `{self.wrapped.function.__name__}` agrees with {fixed}")
        return agreeing

    def before_tuning(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return self._with_rules(self.wrapped.early, self.settings, arguments)

    def plan(self, settings: dict[str, Any], arguments: Mapping[str, Any]) -> Plan:
        """`settings` are those of `before_tuning`, with a config's."""
        function, settings = self.wrapped.function, self._with_rules(self.wrapped.late, settings, arguments)
        known = self._defaults() | dict(arguments) | settings
        sizes = self.grid(known) if callable(self.grid) else self.grid
        zeroed = tuple(map(operator.index, self.zeroed(known) if callable(self.zeroed) else self.zeroed))
        with blaming(function):
            is_scalar = isinstance(sizes, int | float) or getattr(sizes, "ndim", None) == 0
            grid = resolve_grid((sizes,) if is_scalar else sizes, known)
            if not all(0 <= number < self.output_count for number in zeroed):
                raise LaunchError(f"`zeroed_outputs` is {zeroed}, and there are {self.output_count} outputs")
            if self.moved.intersection(zeroed) and not self.moved.issubset(zeroed):
                raise LaunchError(
                    f"`zeroed_outputs` is {zeroed}, which is unclear: JAX numbers these named outputs in another order "
                    "than the kernel takes them\nhelp: give the outputs as a tuple, in the order of the parameters"
                )
        wanted = ACCEPTED_SOMEWHERE.union(function.arg_names)
        return Plan({name: value for name, value in settings.items() if name in wanted}, grid, zeroed)

    def _defaults(self) -> dict[str, Any]:
        return {param.name: param.default for param in self.wrapped.function.params if param.has_default}

    def _with_rules(
        self, rules: Mapping[str, Rule], settings: dict[str, Any], arguments: Mapping[str, Any]
    ) -> dict[str, Any]:
        settings = dict(settings)
        for name, rule in rules.items():
            settings[name] = rule(self._defaults() | dict(arguments) | settings)
        return settings
