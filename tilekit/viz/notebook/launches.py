"""Look into one launch from Python, on copies of its tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from tilekit.compiler.frontend.entry import build_kernel
from tilekit.compiler.targets import DEFAULT_TARGET, is_gpu
from tilekit.errors import TilekitError
from tilekit.inspection.launch import InspectedLaunch
from tilekit.inspection.model import Inspection
from tilekit.inspection.stages import compile_stages
from tilekit.inspection.verdicts import as_json, verdict_listing
from tilekit.interpreter import Sanitizer, interpret
from tilekit.memory import HostLaunch
from tilekit.profiling.subject import RealLaunch
from tilekit.profiling.verdict import Verdict, verdict_on
from tilekit.runtime import backends
from tilekit.runtime.backends import use_backend
from tilekit.runtime.compiled_kernel import CompiledKernel
from tilekit.runtime.launches import Launch, intercept
from tilekit.runtime.locks import compiling


@dataclass(frozen=True, repr=False)
class Profile:
    """The verdict on a launch's speed, beside the stages of the config that it is about."""

    inspection: Inspection
    verdict: Verdict

    def as_json(self) -> dict[str, Any]:
        return as_json(self.verdict)

    def __repr__(self) -> str:
        return "\n".join(row.text for row in verdict_listing(self.verdict).rows)


def sanitize(kernel: Any, grid: Any, /, *args: Any, **kwargs: Any) -> Sanitizer:
    """The findings of `kernel[grid](*args, **kwargs)`. The tensors are left as they are."""
    launch, sanitizer = _launch(kernel, grid, args, kwargs), Sanitizer()
    with _on_copies(launch) as host:
        interpret(launch.compiled.interpretable, host, sanitizer=sanitizer)
    return sanitizer


def profile(kernel: Any, grid: Any, /, *args: Any, **kwargs: Any) -> Profile:
    """Estimate `kernel[grid](*args, **kwargs)`, which is not run. Tensors on the device "meta" will do."""
    own = backends.current_device().card
    verdict = verdict_on(RealLaunch(_launch(kernel, grid, args, kwargs), own if is_gpu(own) else DEFAULT_TARGET))
    assert isinstance(verdict.subject, RealLaunch)
    launch, target = verdict.subject.launch, verdict.estimate.code.kernel.machine.name
    inspection = inspection_of(CompiledKernel(launch.function, launch.described, launch.options), target)
    return Profile(replace(inspection, judge=lambda: verdict_listing(verdict)), verdict)


def inspection_of(kernel: CompiledKernel, target: str = "") -> Inspection:
    function, described, options = kernel.jit_function, kernel.described, kernel.options
    constants = [f"{each.name}={described[each.name]}" for each in function.params if each.is_constexpr]
    label = " ".join([*constants, f"num_warps={options.num_warps}"])
    inspected = InspectedLaunch(
        function.__name__,
        function.definition.span,
        described,
        options,
        label,
        assumed=(),
        configs=(),
        build=lambda: build_kernel(function, described, options).checked(),
    )
    with compiling():
        *_, last = compile_stages(
            Inspection(inspected.name, inspected.definition, target=target or kernel.target, arguments=label), inspected
        )
    return last


def _launch(kernel: Any, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Launch:
    launches: list[Launch] = []
    with use_backend("interpret"), intercept(launches.append):
        kernel[grid](*args, **kwargs)
    if not launches:
        raise TilekitError("that is not a tilekit kernel: run `%load_ext tilekit` before `import triton`")
    return launches[-1]


@contextmanager
def _on_copies(launch: Launch) -> Iterator[HostLaunch]:
    with launch.on_host() as host:
        yield host.copied()
