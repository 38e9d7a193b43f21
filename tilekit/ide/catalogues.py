"""The catalogues whose kernels are compiled on request: those of a file that is only read, or of a script that ran."""

from __future__ import annotations

import abc
import ast
import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tilekit.compiler.targets import DEFAULT_TARGET, keywords_of, options_from
from tilekit.errors import TilekitError
from tilekit.ide import (
    BadArgument,
    Specialisation,
    StaticFunction,
    Workspace,
    analyse,
    find_kernel,
    list_kernels,
    specialise,
)
from tilekit.ide.arguments.syntax import OPTIONS, problem_with_option, settings_of, spell
from tilekit.ide.project.host.values import Config
from tilekit.inspection.catalogue import TRITON_RUNS_CODE, Catalogue, Choice, split_arguments
from tilekit.inspection.launch import InspectedLaunch
from tilekit.inspection.model import Inspection
from tilekit.inspection.source import stamp
from tilekit.inspection.stages import compile_stages
from tilekit.language import target_info

if TYPE_CHECKING:
    from tilekit.memory import HostLaunch
    from tilekit.profiling.subject import Subject
    from tilekit.runtime.launches import Launch


class NothingLaunched(TilekitError):
    """A script ran to its end and launched no kernel."""


class CompilingCatalogue(Catalogue):
    can_recompile = True
    may_run: bool  # whether the user has agreed to have the file's code run
    path: str

    def full_name(self, kernel: str) -> str:
        return f"{self.path}::{kernel}"

    @abc.abstractmethod
    def launch(self, choice: Choice) -> InspectedLaunch: ...

    def inspect(self, choice: Choice) -> Iterator[Inspection]:
        if choice.compiler == "triton" and not self.may_run:
            raise TilekitError(f"{TRITON_RUNS_CODE}: start again with --run --compiler triton")
        launch = self.launch(choice)
        inspection = Inspection(
            launch.name,
            launch.definition,
            choice.compiler.replace("triton", "Triton"),
            choice.target,
            _with_overrides(launch.label, choice.overrides),
            " ".join(launch.assumed),
            configs=launch.configs,
        )
        if choice.compiler == "triton":
            from tilekit.inspection.triton_cache.installed import compile_with_triton

            stages = compile_with_triton(inspection, launch)
        else:
            stages = compile_stages(inspection, launch)
        watched = {path: stamp(path) for path in launch.dependencies}
        yield replace(inspection, watched=watched)
        for fuller in stages:
            yield replace(fuller, watched=watched)


def _with_overrides(label: str, overrides: Sequence[str]) -> str:
    """What the user chose comes first, where even a narrow screen shows how two sides differ."""
    items = (item for text in (*overrides, label) for item in split_arguments(text))
    latest = {item.partition("=")[0]: item for item in items}
    return " ".join(latest.values())


class FileCatalogue(CompilingCatalogue):
    """The kernels of a file, with the arguments that its text gives. `generate` makes a profile's inputs."""

    def __init__(
        self, path: str, generate: Callable[[Specialisation], HostLaunch] | None = None, may_run: bool = False
    ) -> None:
        self.path, self.workspace, self._generate = path, Workspace(), generate
        self.may_run = may_run
        self.kernels = self._names()
        self._last_kernel = ""

    def inspect(self, choice: Choice) -> Iterator[Inspection]:
        """Finding arguments that compile can take seconds, so a newly chosen kernel's source goes ahead."""
        if choice.kernel != self._last_kernel:
            function = find_kernel(self.workspace, self.full_name(choice.kernel))
            self._last_kernel = choice.kernel
            yield Inspection(function.name, function.span, "", watched={self.path: stamp(self.path)})
        yield from super().inspect(choice)

    def _names(self) -> list[str]:
        return list(dict.fromkeys(function.selector for function in list_kernels(self.workspace, self.path)))

    def launch(self, choice: Choice) -> InspectedLaunch:
        self.workspace.refresh()
        function = find_kernel(self.workspace, self.full_name(choice.kernel))
        self.kernels = self._names()
        chosen = specialise(function, choice.overrides, choice.config, choice.target)
        generate = self._generate
        return InspectedLaunch(
            function.name,
            function.span,
            chosen.arguments,
            chosen.options,
            chosen.label,
            chosen.assumed,
            [_config_label(config) for config in function.configs],
            chosen.build,
            None if generate is None else lambda: contextlib.nullcontext(generate(chosen)),
            [function.path, *analyse(self.workspace, self.path).dependencies],
            subject=functools.partial(_as_read, function, choice),
        )


def _as_read(function: StaticFunction, choice: Choice, target: str) -> Subject:
    from tilekit.ide.arguments.subject import StaticLaunch

    return StaticLaunch(function, target, choice.overrides, choice.config)


def _config_label(config: Config) -> str:
    return " ".join(f"{name}={spell(value)}" for name, value in settings_of(config).items())


class RunCatalogue(CompilingCatalogue):
    """The launches that a script made. A kernel's distinct specialisations stand where its configs would."""

    def __init__(self, script: str, arguments: Sequence[str] = (), target: str = DEFAULT_TARGET) -> None:
        from tilekit.compat.process.scripts import run_script
        from tilekit.runtime.devices import emulating_vendor_of
        from tilekit.runtime.launches import intercept

        self.path, self.may_run = script, True
        self._launches: dict[str, dict[str, Launch]] = {}
        if not os.path.isfile(script):
            raise TilekitError(f"there is no file {script}")
        with emulating_vendor_of(target), intercept(self._keep), contextlib.redirect_stdout(sys.stderr):
            status = run_script(script, arguments)
        if status and not self._launches:
            raise TilekitError(f"{script} failed before it launched a kernel")
        if not self._launches:
            raise NothingLaunched(f"{script} launched no kernel")
        self.kernels = list(self._launches)

    def _keep(self, launch: Launch) -> None:
        self._launches.setdefault(launch.name, {}).setdefault(repr((launch.described, launch.options)), launch)
        launch.run()

    def launch(self, choice: Choice) -> InspectedLaunch:
        if choice.kernel not in self._launches:
            raise TilekitError(f"the script did not launch `{choice.kernel}`; it launched {', '.join(self.kernels)}")
        launches = list(self._launches[choice.kernel].values())
        if not 0 <= choice.config < len(launches):
            raise BadArgument(f"`{choice.kernel}` was launched in {len(launches)} ways, numbered from 0")
        launch = functools.reduce(_overridden, choice.overrides, launches[choice.config])
        labels = [_label(each) for each in launches]
        span = launch.function.definition.span
        return InspectedLaunch(
            launch.name,
            span,
            launch.described,
            launch.options,
            _label(launch),
            (),
            labels,
            target_info.assuming(choice.target)(launch.build),
            launch.on_host,
            is_real=True,
            subject=functools.partial(_as_launched, launches[choice.config], choice.overrides),
        )


def _as_launched(launch: Launch, overrides: Sequence[str], target: str) -> Subject:
    from tilekit.profiling.subject import RealLaunch

    subject = RealLaunch(launch, target)
    return (
        subject.changed(dict(real_override(each, subject.constexprs) for each in overrides)) if overrides else subject
    )


def _constexprs(launch: Launch) -> list[str]:
    return [each.name for each in launch.function.definition.parameters if each.is_constexpr]


def _label(launch: Launch) -> str:
    tensors = (
        f"{each.name}={each.dtype.element_ty.spelling}[{','.join(map(str, each.array.shape))}]"
        for each in launch.parameters
        if each.array is not None
    )
    constants = (f"{name}={launch.described[name]}" for name in _constexprs(launch))
    return " ".join([*constants, f"num_warps={launch.options.num_warps}", *tensors])


def real_override(override: str, constexprs: Sequence[str]) -> tuple[str, Any]:
    """An `--arg` for a launch that a script made."""
    name, _, text = override.partition("=")
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        raise BadArgument(f"`{override}` is not NAME=VALUE with a number, a string, True, False or None") from None
    if name not in constexprs and (name not in OPTIONS or not isinstance(value, int)):
        raise BadArgument(f"`{override}`: a real launch keeps its tensors; only constexprs and options can be changed")
    if name not in constexprs and (problem := problem_with_option(name, value)):
        raise BadArgument(problem)
    return name, value


def _overridden(launch: Launch, override: str) -> Launch:
    name, value = real_override(override, _constexprs(launch))
    if name in _constexprs(launch):
        return replace(launch, described=launch.described | {name: value})
    return replace(launch, options=options_from(**keywords_of(launch.options) | {name: value}))
