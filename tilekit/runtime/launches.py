"""One launch as a record, and the hook through which tools see it or take it over."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from tilekit.compiler.frontend.emitter import Mode
from tilekit.compiler.frontend.entry import build_kernel
from tilekit.compiler.ir import CompileOptions, Kernel
from tilekit.errors import LaunchError, OutOfResources
from tilekit.memory import HostLaunch
from tilekit.runtime import backends
from tilekit.runtime.arguments import binding
from tilekit.runtime.arguments.specialize import specialize
from tilekit.runtime.backends.interface import BoundLaunch
from tilekit.runtime.compiling.finer_facts import with_finer_facts
from tilekit.runtime.compiling.specialization import SpecializableFunction, Specialization
from tilekit.runtime.devices import Device
from tilekit.runtime.host_memory import host_launch
from tilekit.runtime.shortcuts import HEEDED_MARKS, forget_shortcuts

__all__ = ["Interceptor", "Launch", "intercept", "launch_of"]

Interceptor = Callable[["Launch"], object]

_interceptors: list[Interceptor] = []
_this_thread = threading.local()


@dataclass(frozen=True, eq=False)
class Launch(BoundLaunch):
    backend: str
    interceptors: tuple[Interceptor, ...] = ()  # those yet to see it, innermost last
    given_grid: Any = None  # as the caller wrote it, which may be a function of the arguments

    @property
    def is_interpreted(self) -> bool:
        return self.backend == backends.INTERPRETER

    def build(self, mode: Mode | None = None) -> Kernel:
        """Fresh TTIR from the front end, which the caller may change."""
        return build_kernel(self.function, self.described, self.options, mode).checked()

    def on_host(self) -> AbstractContextManager[HostLaunch]:
        return host_launch(self)

    def run(self) -> None:
        """Carry on: to the next interceptor outwards, and after the last to the back end."""
        if self.interceptors:
            self.interceptors[-1](replace(self, interceptors=self.interceptors[:-1]))
        else:
            self.run_on_backend()

    def run_on_backend(self) -> None:
        """As `run`, past any interceptors that are left."""
        backend = backends.named(self.backend)
        _check_threads(self.options, backend.device())
        if 0 in self.grid:
            backend.compile(self.compiled)
        else:
            backend.launch(self)


def check_fit(compiled: Specialization, backend: str) -> None:
    """Raises `OutOfResources`, as a launch on that back end would."""
    _check_threads(compiled.options, backends.named(backend).device())
    backends.named(backend).load(compiled)


def _check_threads(options: CompileOptions, device: Device) -> None:
    threads = options.num_warps * device.kind.warp_size
    if threads > device.most_threads:
        raise OutOfResources(threads, device.most_threads, "threads", "help: use fewer `num_warps`")


@contextmanager
def blaming(function: SpecializableFunction) -> Iterator[None]:
    """Put the kernel's name on a complaint about its arguments."""
    try:
        yield
    except LaunchError as error:
        raise LaunchError(f"cannot launch `{function.__name__}`: {error}") from None


def launch_of(function: SpecializableFunction, args: Sequence[Any], kwargs: Mapping[str, Any], grid: Any) -> Launch:
    """What `function[grid](*args, **kwargs)` would run."""
    with blaming(function):
        arguments = binding.bind(function.params, args, kwargs)
        described, parameters = specialize(function.params, arguments)
        # A constexpr parameter may share its name, and so its value, with an option such as `num_stages`.
        settings = {name: value for name, value in kwargs.items() if name not in arguments}
        settings |= {param.name: arguments[param.name] for param in function.params if param.is_constexpr}
        options = binding.compile_options(settings, function.debug)
        sizes = binding.resolve_grid(grid, arguments)
    described = with_finer_facts(function, described, parameters, options)
    backend, flags = backends.current_name(), binding.launch_flags(kwargs)
    listening = () if getattr(_this_thread, "is_unobserved", False) else tuple(_interceptors)
    return Launch(function, arguments, described, parameters, options, sizes, flags, None, backend, listening, grid)


def is_intercepting() -> bool:
    return bool(_interceptors)


def must_all_be_seen() -> bool:
    """Whether an interceptor rules out shortcuts."""
    return len(_interceptors) > len(HEEDED_MARKS)


def add_interceptor(interceptor: Interceptor) -> None:
    """As `intercept`, for the rest of the process."""
    _interceptors.append(interceptor)
    forget_shortcuts()


@contextmanager
def intercept(interceptor: Interceptor) -> Iterator[None]:
    """Call `interceptor(launch)` in place of every launch, in any thread. It may call `launch.run()`."""
    add_interceptor(interceptor)
    try:
        yield
    finally:
        _interceptors.remove(interceptor)


@contextmanager
def screening(interceptor: Interceptor, mark: str) -> Iterator[None]:
    """As `intercept`, for one that lets native code run whenever its tensors' storages all have the same `mark`."""
    with intercept(interceptor):
        HEEDED_MARKS.append(mark)
        try:
            yield
        finally:
            HEEDED_MARKS.remove(mark)


@contextmanager
def unobserved() -> Iterator[None]:
    """Hide this thread's launches from interceptors, as the autotuner's trials are."""
    before = getattr(_this_thread, "is_unobserved", False)
    _this_thread.is_unobserved = True
    try:
        yield
    finally:
        _this_thread.is_unobserved = before
