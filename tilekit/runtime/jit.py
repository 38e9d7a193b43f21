"""`@jit`: specialise a function on its arguments, compile it once for each specialisation, and launch it."""

from __future__ import annotations

import functools
import inspect
import re
import textwrap
import types
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar, overload

from tilekit.compiler.frontend.signature import HostDescriptor, Runtime
from tilekit.compiler.frontend.source.edited_source import with_source
from tilekit.compiler.frontend.source.function import ConstexprFunction, LiveFunction
from tilekit.compiler.ir import CompileOptions
from tilekit.errors import InternalError, LaunchError, TilekitError
from tilekit.runtime import backends, hooks, knobs, launches
from tilekit.runtime.arguments.parameters import parameters_of
from tilekit.runtime.arguments.specialize import constant_key
from tilekit.runtime.arguments.wrappers import MockTensor
from tilekit.runtime.backends.interface import WARMUP, FastPath
from tilekit.runtime.compiled_kernel import CompiledKernel
from tilekit.runtime.compiling.specialization import SpecializableFunction, Specialization
from tilekit.runtime.device_caches import DeviceCaches
from tilekit.runtime.locks import compiling
from tilekit.runtime.shortcuts import forget_shortcuts
from tilekit.runtime.staleness.watch import Fingerprint, Watch, fingerprint

_Function = TypeVar("_Function")
_DEFINITION = re.compile(r"^[ \t]*def\s", re.MULTILINE)


class KernelInterface(Generic[_Function]):
    """Whatever is launched as `kernel[grid](...)`. A subclass supplies `run`."""

    def run(self, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        raise NotImplementedError

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        """Compile for these arguments and launch nothing. A torch dtype stands for a tensor."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.run, grid=grid, warmup=False)


class JITFunction(SpecializableFunction, KernelInterface[_Function]):
    hash = None  # programs that edit `src` clear this, which tilekit does not need

    def __init__(
        self,
        fn: Callable[..., Any],
        version: Any = None,
        do_not_specialize: Iterable[int | str] | None = None,
        do_not_specialize_on_alignment: Iterable[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: Callable[..., Any] | None = None,
        plugins: Any = (),
    ) -> None:
        if not inspect.isfunction(inspect.unwrap(fn)):
            raise TilekitError(f"@jit must be the decorator nearest to `def`, and here it is given {fn!r}")
        super().__init__(fn)
        for name in ("__name__", "__qualname__", "__module__", "__doc__", "__globals__"):
            setattr(self, name, getattr(fn, name, None))
        self.signature = inspect.signature(fn)
        self.version, self.debug, self.noinline, self.launch_metadata = version, debug, noinline, launch_metadata
        self.do_not_specialize = list(do_not_specialize or ())
        self.do_not_specialize_on_alignment = list(do_not_specialize_on_alignment or ())
        self.params = parameters_of(fn, self.do_not_specialize, self.do_not_specialize_on_alignment)
        self.arg_names = [param.name for param in self.params]
        self.constexprs = [param.num for param in self.params if param.is_constexpr]
        self.pre_run_hooks: list[Callable[..., Any]] = []
        self.watched = Watch(fn)
        self._repr, self._plugins = repr, CompileOptions(plugins=plugins).plugins
        self._specializations: dict[Hashable, CompiledKernel] = {}
        self._fingerprint: Fingerprint | None = None
        self._pinned_keywords: Mapping[str, Any] = {}
        self.fast_path, self._fast_path_backend = FastPath(self._launch), ""

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        # A program that wraps `run`, on the class or on one kernel, expects every launch to pass through it.
        if grid is None or type(self).run is not _OWN_RUN or "run" in self.__dict__:
            return KernelInterface.__getitem__(self, grid)
        return types.MethodType(self.fast_path.launch, grid)

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        return self.fast_path.launch(WARMUP if warmup else grid, *args, **kwargs)

    def _launch(self, grid: Any, /, *args: Any, **kwargs: Any) -> Specialization:
        """The general path: every launch that the fast path has no shortcut for."""
        if grid is WARMUP:
            launch = launches.launch_of(self, args, {**self._pinned_keywords, **kwargs}, (1,))
            backends.named(launch.backend).compile(launch.compiled)
            return launch.compiled
        try:
            for hook in self.pre_run_hooks:
                hook(*args, **kwargs)
            launch = launches.launch_of(self, args, {**self._pinned_keywords, **kwargs}, grid)
            is_hooked = hooks.run_between(launch, self.launch_metadata)
        except TilekitError as error:
            is_users = not isinstance(error, InternalError) and not knobs.compilation.front_end_debugging
            __tracebackhide__ = is_users  # from pytest
            raise error.with_traceback(None if is_users else error.__traceback__) from error.__cause__
        if not (is_hooked or self.pre_run_hooks or launches.must_all_be_seen()):
            self._fast_path_for(launch.backend).learn(launch, kwargs)
        return launch.compiled

    def _fast_path_for(self, backend: str) -> FastPath:
        if backend != self._fast_path_backend:
            self.fast_path.forget()
            self.fast_path, self._fast_path_backend = backends.named(backend).fast_path(self, self._launch), backend
        return self.fast_path

    def specialization(self, described: Mapping[str, Any], options: CompileOptions) -> CompiledKernel:
        self._catch_up()
        key = (options, *map(constant_key, described.values()))
        if key not in self._specializations:
            self._specializations.setdefault(key, CompiledKernel(self, dict(described), options))
        return self._specializations[key]

    def pinned(
        self, described: Mapping[str, Any], keywords: Mapping[str, Any] | None = None, is_vouched_for: bool = False
    ) -> JITFunction[Any]:
        """A twin whose launches keep these types, where this function's go by the values, and these launch keywords."""
        twin: JITFunction[Any] = JITFunction(self.fn, plugins=self.plugins)
        twin.take_source_of(self)
        twin._pinned_keywords = keywords or {}
        for index, param in enumerate(twin.params):
            given = described[param.name]
            if isinstance(given, Runtime):
                is_plain = given.divisibility == 1
                twin.params[index] = replace(
                    param, annotated_dtype=given.dtype, do_not_specialize=is_plain, is_vouched_for=is_vouched_for
                )
            elif not isinstance(given, HostDescriptor | tuple):
                twin.params[index] = replace(param, annotation="constexpr")
        return twin

    def _catch_up(self) -> None:
        if self.watched.have_changed():
            with compiling():  # so that no other thread is half way through its reads
                self.fast_path.forget()
                self.watched.exchange(self._specializations)

    @property
    def revision(self) -> int:
        """0 until something changes that the kernel has read. If that changes back, so does this."""
        if self.watched.may_have_changed():
            self._catch_up()
        return self.watched.revision

    def forget(self) -> None:
        """Drop every specialisation."""
        self._specializations.clear()
        self.watched.clear()
        self.fast_path.forget()

    @property
    def device_caches(self) -> DeviceCaches:
        return DeviceCaches(self, self._specializations, self.forget)

    def add_pre_run_hook(self, hook: Callable[..., Any]) -> None:
        """Call `hook` before each launch, with the launch's arguments."""
        self.pre_run_hooks.append(hook)
        self.fast_path.forget()

    @property
    def plugins(self) -> tuple[str, ...]:
        return self._plugins

    @property
    def src(self) -> str:
        """The function's text from `def` on."""
        start = _DEFINITION.search(self.source)
        return textwrap.dedent(self.source[start.start() if start else 0 :])

    def _unsafe_update_src(self, text: str) -> None:
        """Replace `src`. Kernels that call this function are compiled again too."""
        with compiling():
            self.fn = self._function = with_source(inspect.unwrap(self.fn), text)
            self.take_source_of(LiveFunction(self.fn))
            self.forget()
            forget_shortcuts()

    @property
    def cache_key(self) -> str:
        """Changes when this function does, or anything that it can read while it is compiled."""
        if self._fingerprint is None or not self._fingerprint.is_current():
            self._fingerprint = fingerprint(self)
        return self._fingerprint.digest

    def repr(self, specialization: Any) -> str:
        return self._repr(specialization) if self._repr else self.__name__

    def is_gluon(self) -> bool:
        return False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:  # inside a kernel, a call gives a value
        raise LaunchError(f"`{self.__name__}` is a kernel and needs a grid: write `{self.__name__}[grid](...)`")

    def __reduce__(self) -> str:
        return self.fn.__qualname__

    def __repr__(self) -> str:
        return f"JITFunction({self.__module__}:{self.fn.__qualname__})"


_OWN_RUN = JITFunction.run


def wrapped_names(fn: Any, decorator: str) -> list[str]:
    """The parameters of the kernel that another decorator is being put on."""
    if not hasattr(fn, "arg_names"):
        raise TilekitError(f"@{decorator} must stand above @jit, and `{getattr(fn, '__name__', fn)}` has none below it")
    return list(fn.arg_names)


@overload
def jit(fn: Callable[..., Any], **keywords: Any) -> JITFunction[Any]: ...
@overload
def jit(fn: None = None, **keywords: Any) -> Callable[[Callable[..., Any]], JITFunction[Any]]: ...
def jit(fn: Callable[..., Any] | None = None, **keywords: Any) -> Any:
    """Make a function a kernel, or a helper that kernels may call. The keywords are those of `JITFunction`."""
    return functools.partial(JITFunction, **keywords) if fn is None else JITFunction(fn, **keywords)


def constexpr_function(fn: Callable[..., Any]) -> ConstexprFunction:
    """Let kernels call a plain Python function on constexprs."""
    return ConstexprFunction(fn)
