"""A launch that can be asked what it would be with other constexprs, options or strides."""

from __future__ import annotations

import abc
import linecache
import types
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

from tilekit.compiler.targets import OPTION_DEFAULTS, keywords_of
from tilekit.diagnostics import Span
from tilekit.errors import LaunchError, TilekitError
from tilekit.language.compile_time import unwrap
from tilekit.runtime.launches import Launch, launch_of
from tilekit.runtime.tuning import wrappers
from tilekit.runtime.tuning.autotuner import Autotuner
from tilekit.runtime.tuning.config import Config
from tilekit.runtime.tuning.estimates import with_contents_fetched, workload_of
from tilekit.runtime.tuning.heuristics import Heuristics
from tilekit.speed.model import Estimate
from tilekit.speed.workload import Workload

Changes = Mapping[str, Any]


class Subject(abc.ABC):
    name: str
    definition: Span
    text: str  # the kernel's source, and that of its helpers where they are known
    constexprs: Sequence[str]
    configs: Sequence[Changes] = ()  # those that `@autotune` lists

    @property
    def assumed(self) -> Sequence[str]:
        """Arguments, as `--arg` spells them."""
        return ()

    @property
    def config(self) -> int | None:
        """The one of `configs` that it has."""
        has = (
            index
            for index, each in enumerate(self.configs)
            if all(self.values.get(name) == value for name, value in each.items())
        )
        return next(has, None)

    @property
    @abc.abstractmethod
    def values(self) -> Mapping[str, Any]:
        """Each parameter, in order, and then the options."""

    @property
    @abc.abstractmethod
    def workload(self) -> Workload:
        """Raises `TilekitError` if the kernel does not compile."""

    @abc.abstractmethod
    def changed(self, changes: Changes) -> Subject:
        """The grid and the heuristics follow, if they are functions of the arguments."""

    @abc.abstractmethod
    def with_config(self, index: int) -> Subject: ...

    @property
    @abc.abstractmethod
    def grid(self) -> tuple[int, int, int]: ...

    def source_line(self, span: Span) -> str:
        return linecache.getline(span.path, span.line)

    def barely_used(self, estimate: Estimate) -> dict[str, float]:
        """Tensors that the user described, and that assumed sizes leave mostly alone, with the share that is used."""
        return {}

    def grid_follows(self, changes: Changes) -> bool:
        with suppress(TilekitError):
            return self.changed(changes).grid != self.grid
        return True


def _frozen(grid: Any) -> Any:
    """A grid's function is called again after the script has gone on, and has perhaps changed what that reads."""
    if not isinstance(grid, types.FunctionType):
        return grid
    cells = []
    for cell in grid.__closure__ or ():
        cells.append(types.CellType())
        with suppress(ValueError):
            cells[-1].cell_contents = cell.cell_contents
    copy = types.FunctionType(grid.__code__, dict(grid.__globals__), None, grid.__defaults__, tuple(cells))
    copy.__kwdefaults__ = grid.__kwdefaults__
    return copy


class RealLaunch(Subject):
    """Make it before the launch runs: it copies the tensors that decide branches and addresses."""

    def __init__(
        self,
        launch: Launch,
        target: str,
        is_warm: bool = False,
        first: RealLaunch | None = None,
        overrides: Mapping[str, Any] = {},
    ) -> None:
        self._overrides = overrides
        self.launch, self._target, self._is_warm = launch, target, is_warm
        function = launch.function
        self.name, self.definition, self.text = launch.name, function.definition.span, function.source
        self.constexprs = [each.name for each in function.params if each.is_constexpr]
        self._first = first or self
        if first is None:
            self._grid = _frozen(launch.grid if launch.given_grid is None else launch.given_grid)
            self._wrappers = wrappers.around(function)
            (self._as_launched,) = with_contents_fetched([workload_of(launch, target)])
            self._configs = self._listed()
        self.configs = [each.all_kwargs() | self._fixed(each) for each in self._first._configs]

    def _fixed(self, config: Config) -> dict[str, Any]:
        """What the user changed is changed in every config."""
        return {name: value for name, value in self._overrides.items() if name in config.all_kwargs()}

    def _listed(self) -> list[Config]:
        """Those that the tuner's own pruning leaves, unless that fails for want of the caller's very keywords."""
        for tuner in (each for each in self._wrappers if isinstance(each, Autotuner)):
            tuned = {name for config in tuner.configs for name in config.all_kwargs()}
            named = {name: value for name, value in self.launch.arguments.items() if name not in tuned}
            configs = list(tuner.configs)
            with suppress(Exception):
                configs = (
                    list(tuner.early_config_prune(configs, named, **named)) if tuner.early_config_prune else configs
                )
            if any(
                all(self.values.get(name) == value for name, value in each.kwargs.items()) for each in tuner.configs
            ):
                return configs if tuned - OPTION_DEFAULTS.keys() or len(configs) > 1 else []
        return []

    @cached_property
    def values(self) -> Mapping[str, Any]:
        arguments = {name: unwrap(value) for name, value in self.launch.arguments.items()}
        return arguments | {
            name: value for name, value in keywords_of(self.launch.options).items() if name not in arguments
        }

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.launch.grid

    @cached_property
    def workload(self) -> Workload:
        workload = workload_of(self.launch, self._target)
        copied = {each.name: each.fetch for each in self._first._as_launched.tensors.values() if each.fetch}
        tensors = {
            index: replace(each, fetch=copied.get(each.name, each.fetch)) for index, each in workload.tensors.items()
        }
        workload = replace(workload, tensors=tensors, is_warm=self._is_warm)
        is_on_a_card = any(each.array and each.array.place == "device" for each in self.launch.parameters)
        return workload if is_on_a_card else workload.placed_as_on_a_card()

    def changed(self, changes: Changes) -> RealLaunch:
        config = self._first._configs[self.config] if self.config is not None else None
        return self._relaunched(changes, {**self._overrides, **changes}, config)

    def _relaunched(self, changes: Changes, overrides: Changes, config: Config | None) -> RealLaunch:
        first, keywords = self._first, {**self.values, **self.launch.arguments, **changes}
        try:
            for wrapper in first._wrappers:
                for name, rule in wrapper.values.items() if isinstance(wrapper, Heuristics) else ():
                    keywords[name] = overrides[name] if name in overrides else rule(keywords)
            if config and config.pre_hook:  # it may fit descriptors to the tiles
                config.pre_hook(keywords)
            launch = launch_of(self.launch.function, (), keywords, first._grid)
        except TilekitError:
            raise
        except Exception as error:
            raise LaunchError(f"the script's own function refuses these values: {error!r}") from error
        return RealLaunch(replace(launch, flags=self.launch.flags), self._target, self._is_warm, first, overrides)

    def with_config(self, index: int) -> RealLaunch:
        config = self._first._configs[index]
        return self._relaunched({"maxnreg": None, **config.all_kwargs(), **self._overrides}, self._overrides, config)
