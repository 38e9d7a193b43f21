"""A kernel with the types and constants of one launch, and what is made of it. Each part is made when first needed."""

from __future__ import annotations

import abc
import inspect
import re
import types
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tilekit.compiler.frontend.entry import build_kernel
from tilekit.compiler.frontend.signature import SpecializedOne
from tilekit.compiler.frontend.source.function import LiveFunction
from tilekit.compiler.ir import CompileOptions, Kernel
from tilekit.compiler.pipeline import Compilation, for_interpreter
from tilekit.compiler.targets.interface import LaunchPlan
from tilekit.runtime.arguments.binding import Grid
from tilekit.runtime.arguments.parameters import KernelParam, signature_text
from tilekit.runtime.arguments.specialize import Parameter
from tilekit.runtime.compiling import artifacts, premises
from tilekit.runtime.compiling.artifacts import Artifact
from tilekit.runtime.locks import compiling
from tilekit.runtime.staleness.watch import Watch


class SpecializableFunction(LiveFunction):
    """A `@jit` function, as the layers below `jit` see it."""

    __name__: str
    signature: inspect.Signature
    params: list[KernelParam]
    debug: bool | None
    watched: Watch

    @abc.abstractmethod
    def specialization(self, described: Mapping[str, Any], options: CompileOptions) -> Specialization:
        """The only one for these arguments. Nothing is compiled until it is asked for."""

    @abc.abstractmethod
    def repr(self, specialization: Any) -> str:
        """The name of a specialisation's code."""

    @abc.abstractmethod
    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        """Launch it, or with `warmup` only compile it."""

    @abc.abstractmethod
    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """As `run`, by the shortest way."""


class Specialization:
    def __init__(self, jit_function: SpecializableFunction, described: dict[str, Any], options: CompileOptions) -> None:
        self.jit_function, self.described, self.options = jit_function, described, options
        self.loaded: dict[Hashable, Any] = {}  # by whatever a back end tells its devices apart by
        self._artifacts: dict[tuple[str, bool], Artifact] = {}
        self._compilations: dict[str, Compilation] = {}
        self._fallbacks: dict[Hashable, Specialization] = {}

    @cached_property
    def name(self) -> str:
        """That of the function on the GPU, which profilers show. `jit(repr=...)` may choose it."""
        signature, constants = {}, {}
        for param, value in zip(self.jit_function.params, self.described.values(), strict=True):
            signature[param.name] = "constexpr" if param.is_constexpr else signature_text(value)
            if signature[param.name] == "constexpr":
                constants[param.name] = 1 if isinstance(value, SpecializedOne) else value
        return self.jit_function.repr(types.SimpleNamespace(signature=signature, constants=constants))

    @cached_property
    def source(self) -> Kernel:
        """The front end's TTIR."""
        with compiling(), self.jit_function.watched.recording(self.described.values()):
            return build_kernel(self.jit_function, self.described, self.options).checked()

    @cached_property
    def interpretable(self) -> Kernel:
        source = self.source
        with compiling():
            return for_interpreter(source.clone())

    def knowing(self, facts: premises.Facts) -> Specialization:
        """For launches that contradict what this version relies on."""
        key = tuple(facts.items())
        if key not in self._fallbacks:
            source = premises.knowing(self.source, facts)
            fallback = Specialization(self.jit_function, self.described, source.options)
            fallback.source = source
            self._fallbacks.setdefault(key, fallback)
        return self._fallbacks[key]

    def new_compilation(self, target: str) -> Compilation:
        return Compilation(replace(self.source, name=re.sub(r"\W", "_", self.name)), target)

    def is_built_for(self, target: str) -> bool:
        return any(name == target for name, _ in self._artifacts)

    def artifact(self, target: str, *, assembles: bool = False, shared_limit: int | None = None) -> Artifact:
        compilation = self._compilations.get(target) or self.new_compilation(target)
        if (target, assembles) not in self._artifacts:
            self._artifacts[target, assembles] = artifacts.obtain(compilation, assembles, shared_limit)
        artifact = self._artifacts[target, assembles]
        artifacts.check_shared_memory(compilation, artifact.plan, shared_limit)
        return artifact

    def versions_for(
        self,
        parameters: Sequence[Parameter],
        grid: Grid,
        plan_of: Callable[[Specialization], LaunchPlan],
        has_maps_refused: Callable[[Specialization], bool] = lambda _: False,
    ) -> list[Specialization]:
        """The versions that were tried for a launch, from this one to the one whose premises all hold."""
        numbers = [each.number for each in parameters]
        allocations = [premises.allocation_of(each.array) for each in parameters]
        versions = [self]
        while True:
            facts = premises.contradicting(plan_of(versions[-1]), numbers, allocations, grid)
            if not facts and not has_maps_refused(versions[-1]):
                return versions
            versions.append(versions[-1].knowing(facts or premises.WITHOUT_MAPS))
