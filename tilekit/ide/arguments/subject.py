"""A kernel whose file is only read, as the subject of a verdict on its speed. Its tensors have no memory."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tilekit.compiler.targets import keywords_of
from tilekit.diagnostics import Diagnostic, Span
from tilekit.errors import CompilationError
from tilekit.ide.arguments import syntax
from tilekit.ide.arguments.specialisation import (
    DescriptorArgument,
    Specialisation,
    TensorArgument,
    run_time_values,
    specialise,
)
from tilekit.ide.project.host.functions import StaticFunction
from tilekit.profiling.grids import covering_grid
from tilekit.profiling.ideas import bytes_used
from tilekit.profiling.subject import Changes, Subject
from tilekit.runtime.arguments.binding import resolve_grid
from tilekit.speed.model import Estimate
from tilekit.speed.workload import SPACING, Tensor, Workload

_MOST_SUSPECTS, _BARELY = 4, 0.3
_WHATEVER_THE_VALUES = ("syntax-error", "unsupported-syntax", "global-not-constexpr", "not-jit", "return-in-loop")
_ON_PURPOSE = ("static-assert", "raise")


def _is_a_size(value: Any) -> bool:
    return isinstance(value, TensorArgument | DescriptorArgument) or (type(value) is int and value != 1)


def _shape(value: Any) -> Any:
    return value.shape if isinstance(value, TensorArgument) else value


class StaticLaunch(Subject):
    """`overrides` are spelled as `--arg` is. Making one raises `BadArgument`."""

    def __init__(
        self,
        function: StaticFunction,
        target: str,
        overrides: Sequence[str] = (),
        config: int = 0,
        holds: Mapping[str, float] = {},
        is_warm: bool = False,
        sizes: Sequence[str] | None = None,
    ) -> None:
        self._sizes = overrides if sizes is None else sizes  # the overrides that are the user's, and not an idea's
        self._function, self._overrides, self._config = function, tuple(overrides), config
        self._target, self._holds, self._is_warm = target, holds, is_warm
        self._chosen: Specialisation = specialise(function, overrides, config)
        self.name, self.definition, self.text = function.name, function.span, function.text
        self.constexprs = [each.name for each in function.definition.parameters if each.is_constexpr]
        given = syntax.parse_items(function, overrides)
        self.configs = [
            {name: given.get(name, value) for name, value in syntax.settings_of(each).items()}
            for each in function.configs
        ]
        self._has_grid = "grid=1" not in self._chosen.assumed
        tensors = [name for name, value in run_time_values(self._chosen) if isinstance(value, TensorArgument)]
        for name in holds.keys() - set(tensors):
            raise syntax.BadArgument(f"`{self.name}` has no tensor `{name}`; it has {', '.join(tensors) or 'none'}")

    @property
    def assumed(self) -> Sequence[str]:
        grid = "grid=" + ",".join(map(str, self.grid)).removesuffix(",1").removesuffix(",1")
        values = self._chosen.values
        kept = (
            grid if name == "grid" else f"{name}={values[name]}"
            for name in self._left_behind
            if not isinstance(values.get(name), TensorArgument | DescriptorArgument)
        )
        return list(dict.fromkeys([*(grid if each == "grid=1" else each for each in self._chosen.assumed), *kept]))

    @cached_property
    def _left_behind(self) -> list[str]:
        """The user gave other sizes than the file has, and these stayed as the file has them, rightly or not."""
        values, given = self._chosen.values, syntax.parse_items(self._function, self._sizes)
        if not given.keys() - {*self.constexprs, *syntax.OPTIONS}:
            return []
        own = specialise(self._function, (), self._config)
        before, after = ({**each.values, "grid": each.grid} for each in (own, self._chosen))
        sizes = [name for name in after if name not in self.constexprs and (name == "grid" or _is_a_size(values[name]))]
        has_changed = any(_shape(before[name]) != _shape(after[name]) for name in sizes if name in given)
        return [name for name in sizes if name not in given and before[name] == after[name]] * has_changed

    def source_line(self, span: Span) -> str:
        return self._function.module.workspace.source(span.path).line(span.line)

    def barely_used(self, estimate: Estimate) -> dict[str, float]:
        given = syntax.parse_items(self._function, self._sizes)
        read, written = bytes_used(estimate, True), bytes_used(estimate, False)
        tensors = (each for each in self.workload.tensors.values() if each.name in given and self.assumed)
        shares = {
            each.name: (read.get(each.name, 0) + written.get(each.name, 0)) / each.size for each in tensors if each.size
        }
        return {name: share for name, share in shares.items() if 0 < share < _BARELY}

    @property
    def config(self) -> int | None:
        return self._config if self.configs else None

    @cached_property
    def values(self) -> Mapping[str, Any]:
        values = self._chosen.values
        return values | {name: value for name, value in keywords_of(self._chosen.options).items() if name not in values}

    @property
    def grid(self) -> tuple[int, int, int]:
        return self._chosen.grid if self._has_grid else self.workload.grid

    @cached_property
    def workload(self) -> Workload:
        chosen, numbers, tensors = self._chosen, [], {}
        for index, (name, value) in enumerate(run_time_values(chosen)):
            if isinstance(value, TensorArgument):
                start = (index + 1) * SPACING
                is_assumed = name.partition(".")[0] in (*chosen.assumed_parameters, *self._left_behind)
                tensors[index] = Tensor(name, range(start, start + value.size), None if is_assumed else value.size)
                value = start
            numbers.append(value)
        try:
            source = chosen.build()
        except CompilationError as error:
            raise self._asking(error) from None
        grid = resolve_grid(chosen.grid, {})
        workload = Workload(source, self._target, grid, tuple(numbers), tensors, self._holds, self._is_warm)
        given = {each.name for each in tensors.values() if each.size is not None}
        return workload if self._has_grid else replace(workload, grid=covering_grid(workload, given))

    def _asking(self, error: CompilationError) -> CompilationError:
        """An error that an assumed value may have caused is not laid at the kernel's door."""
        first, *rest = error.diagnostics
        line = self.source_line(first.span)
        assumed = self._chosen.assumed_parameters
        if not self._may_rest_on(assumed, first):
            notes = tuple(each for each in first.related if each.span != self.definition)
            return CompilationError([replace(first, related=notes), *rest])
        named = [name for name in assumed if name in re.findall(r"\w+", line)]
        if not (suspects := named or sorted(assumed, key=lambda name: name not in self.constexprs)[:_MOST_SUSPECTS]):
            return error
        message = f"the kernel may be right, but it does not compile with the values that were assumed: {first.message}"
        advice = f"give {' '.join(f'--arg {name}=...' for name in suspects)}, or take a real launch with --run"
        return CompilationError([replace(first, message=message, help=advice), *rest])

    def _may_rest_on(self, assumed: Sequence[str], error: Diagnostic) -> bool:
        """Any variable of the kernel or of a helper may have been computed from them."""
        function, span = self._function, error.span
        if error.code in _WHATEVER_THE_VALUES:
            return False
        if (
            error.code in _ON_PURPOSE
            or span.path != function.path
            or not function.extent.contains(span.line, span.column)
        ):
            return True
        names = (each for each in ast.walk(function.node) if isinstance(each, ast.Name))
        variables = {*assumed, *(each.id for each in names if isinstance(each.ctx, ast.Store))}
        return not variables.isdisjoint(re.findall(r"\w+", function.source.text_of(span)))

    def _again(self, overrides: Sequence[str], config: int) -> StaticLaunch:
        return StaticLaunch(self._function, self._target, overrides, config, self._holds, self._is_warm, self._sizes)

    def changed(self, changes: Changes) -> StaticLaunch:
        """No limit on registers is spelled as 0."""
        spelled = (f"{name}={syntax.spell(value or 0)}" for name, value in changes.items())
        return self._again([*self._overrides, *spelled], self._config)

    def with_config(self, index: int) -> StaticLaunch:
        return self if index == self._config else self._again(self._overrides, index)
