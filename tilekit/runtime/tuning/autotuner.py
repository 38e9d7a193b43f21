"""`@autotune`: choose among configs once for each value of a key.

A back end with a timer has every config timed. Elsewhere the first config that compiles is taken. Libraries
subclass `Autotuner` and reach into it, so its attributes have the names that Triton gave them.
"""

from __future__ import annotations

import functools
import inspect
import json
import math
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tilekit.compiler.targets import is_gpu
from tilekit.errors import CompilationError, LaunchError, TilekitError
from tilekit.runtime import backends, knobs, launches
from tilekit.runtime.arguments.wrappers import MockTensor
from tilekit.runtime.checking import checks, trials
from tilekit.runtime.checking.ledger import Ledger
from tilekit.runtime.compiling import cache, parallel
from tilekit.runtime.jit import JITFunction, KernelInterface, wrapped_names
from tilekit.runtime.locks import ProcessLock
from tilekit.runtime.tuning import snapshots, timing, wrappers
from tilekit.runtime.tuning.config import Config
from tilekit.runtime.tuning.sweep import UNFIT, Sweep

_QUANTILES = (0.5, 0.2, 0.8)
_dtype_name = functools.cache(str)
# While there is one, nothing is tuned or remembered: the last orders a launch's configs, and the first that fits runs.
steering: list[Callable[[Autotuner, list[Config]], list[Config]]] = []


class AutotunerError(TilekitError):
    """The configs, or the functions that prune them, leave nothing to run."""


def _timed_processor() -> str:
    timer = backends.current().timer
    return timer.processor if timer else ""


class Autotuner(KernelInterface[Any]):
    _has_checked = False  # stays so in a subclass that makes its own search

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str],
        configs: Sequence[Config],
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., Any] | None = None,
        post_hook: Callable[..., Any] | None = None,
        prune_configs_by: dict[str, Any] | None = None,
        warmup: float | None = None,
        rep: float | None = None,
        use_cuda_graph: bool = False,
        do_bench: Callable[..., Any] | None = None,
        cache_results: bool = False,
    ) -> None:
        self.fn, self.arg_names, self.keys = fn, arg_names, key
        self.configs = list(configs or ()) or [Config({})]
        self.cache: dict[Hashable, Config] = {}
        self.cache_results = cache_results or knobs.autotuning.cache
        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.pre_hook, self.post_hook = pre_hook or self._set_aside, post_hook or self._put_back
        self.user_defined_pre_hook, self.user_defined_post_hook = pre_hook is not None, post_hook is not None
        pruning = prune_configs_by or {}
        self.perf_model, self.configs_top_k = pruning.get("perf_model"), pruning.get("top_k", 1.0)
        self.early_config_prune = pruning.get("early_config_prune")
        self.num_warmups, self.num_reps, self.use_cuda_graph = warmup, rep, use_cuda_graph
        self.do_bench = do_bench or self._time
        self.nargs: dict[str, Any] = {}
        self.restore_copies: dict[str, Any] = {}
        self.configs_timings: dict[Config, Any] = {}
        self.base_fn = self._kernel = fn
        while not inspect.isfunction(self.base_fn):
            self._kernel, self.base_fn = self.base_fn, self.base_fn.fn
        self._lock = ProcessLock()
        self._untimed: dict[Hashable, str] = {}
        # A kernel is tuned again once what it reads has another value, and not when that is merely a new object.
        self._revision: int | None = None
        self._version = self._first_version = ""
        wrappers.note(self)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(self.arg_names, args, strict=False), **kwargs)
        config = self.configs[0]
        if len(self.configs) > 1:
            key = self._key(named)
            config = self._steered(args, kwargs) if steering else self._known(key) or self._choose(key, args, kwargs)
        self.best_config = config
        settings = self._settings(config, kwargs)
        if config.pre_hook is not None:
            config.pre_hook(named | settings)
        return self.fn.run(*args, **kwargs, **settings)

    def warmup(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Compile every config that pruning leaves."""
        args = tuple(map(MockTensor.wrap_dtype, args))
        with self._lock.held():
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            try:
                return [self.fn.warmup(*args, **kwargs, **each.all_kwargs()) for each in self.prune_configs(kwargs)]
            finally:
                self.nargs = {}

    def prune_configs(self, kwargs: dict[str, Any]) -> list[Config]:
        configs = self.configs
        if self.early_config_prune:
            configs = list(self.early_config_prune(configs, self.nargs, **kwargs) or ())
            if not configs:
                raise AutotunerError(f"`early_config_prune` left `{self.base_fn.__name__}` with no config")
        if self.perf_model:
            share = self.configs_top_k
            count = max(1, int(len(self.configs) * share)) if isinstance(share, float) and share <= 1 else int(share)
            if count < len(configs):
                estimate = functools.partial(self.perf_model, **self.nargs, **kwargs)
                configs = sorted(configs, key=lambda config: estimate(**config.all_kwargs()))[:count]
        return configs

    def _key(self, named: dict[str, Any]) -> Hashable:
        key = [named[name] for name in self.keys if name in named]
        for value in named.values():
            if (dtype := getattr(value, "dtype", None)) is not None:
                key.append(_dtype_name(dtype))
        if (revision := getattr(self._kernel, "revision", None)) != self._revision:
            self._revision, self._version = revision, self._kernel.cache_key
            self._first_version = self._first_version or self._version
        return tuple(key) if self._version == self._first_version else (*key, self._version)

    def _settings(self, config: Config, kwargs: dict[str, Any]) -> dict[str, Any]:
        settings = config.all_kwargs()
        if not settings.keys().isdisjoint(kwargs):
            names = ", ".join(f"`{name}`" for name in settings if name in kwargs)
            raise LaunchError(f"cannot launch `{self.base_fn.__name__}`: the launch and its configs both give {names}")
        return settings

    def _known(self, key: Hashable) -> Config | None:
        """A config that was taken untimed is good only for the back end that it was seen to fit."""
        is_stale = key in self._untimed and self._untimed[key] != backends.current_name()
        return None if is_stale else self.cache.get(key)

    def _choose(self, key: Hashable, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        with self._lock.held():
            if known := self._known(key):
                return known
            start = time.perf_counter()
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            try:
                best = self._search(key, self.prune_configs(kwargs), args, kwargs)
            finally:
                self.nargs = {}
            self.bench_time = time.perf_counter() - start
            if knobs.autotuning.print:
                print(f"tilekit: tuned `{self.base_fn.__name__}` for {key} in {self.bench_time:.2f} s: {best}")
            if not kwargs.get("warmup"):
                self.cache[key] = best
                self._untimed.pop(key, None)
                if not backends.current().timer:
                    self._untimed[key] = backends.current_name()
            return best

    def _steered(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        with self._lock.held():
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            try:
                return self._first_that_fits(steering[-1](self, self.prune_configs(kwargs)), args, kwargs)
            finally:
                self.nargs = {}

    def _search(self, key: Hashable, configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        is_warmup = kwargs.get("warmup", False)
        is_timed = not is_warmup and len(configs) > 1 and backends.current().timer is not None
        try:
            untimed = None if is_timed else self._first_that_fits(configs, args, kwargs)
        except CompilationError as error:
            if active := checks.current():
                active.skip_for(error, f"a launch of `{self.base_fn.__name__}`")
            raise
        if not is_warmup:
            self._check(configs, untimed, args, kwargs)
        best = untimed or self._fastest(key, configs, args, kwargs)
        if not is_warmup:
            self.pre_hook(self.nargs | kwargs | best.all_kwargs(), reset_only=True)
        return best

    def _check(
        self, configs: list[Config], chosen: Config | None, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        """Under `--sanitize` or `--compare-configs`."""
        active, compares, self._has_checked = checks.current(), knobs.autotuning.compare, True
        if active and active.ledger.sanitizes and isinstance(self._kernel, JITFunction):
            named = self.nargs | kwargs
            active.note_repeated_work(self._kernel, "tuned", {name: named.get(name) for name in self.keys})
        if compares or (active and active.ledger.sanitizes):
            prepared = functools.partial(self._prepared, args=args, kwargs=kwargs)
            name, given = self.base_fn.__name__, [*args, *kwargs.values()]
            sweep = Sweep(active or checks.Checks(Ledger()), name, given, prepared, chosen, compares)
            sweep.run(configs, self.arg_names)

    @contextmanager
    def _prepared(
        self, config: Config, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Iterator[launches.Launch | None]:
        """The launch with `config`, not yet run, between the hooks that stand around a timed one."""
        settings = self._settings(config, kwargs)
        named = self.nargs | kwargs | settings
        has_hooks = config.pre_hook or self.reset_to_zero or self.user_defined_pre_hook or self.user_defined_post_hook
        at_risk = named.values() if has_hooks or backends.needs_gpu(backends.current_name()) else ()
        with trials.restoring(trials.arrays_in(at_risk)), self._then_post_hook(named):
            self._call_pre_hooks(config, named)
            yield trials.captured(lambda: self.fn.run(*args, **kwargs, **settings), self.base_fn)

    def _call_pre_hooks(self, config: Config, named: dict[str, Any]) -> None:
        if config.pre_hook is not None:
            config.pre_hook(named)
        self.pre_hook(named)

    @contextmanager
    def _then_post_hook(self, named: dict[str, Any]) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.post_hook(named, exception=error)
            raise
        self.post_hook(named, exception=None)

    def _compile(self, config: Config, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        settings = self._settings(config, kwargs)
        # A hook may set a descriptor's block shape, which changes the code.
        if config.pre_hook is not None:
            config.pre_hook(self.nargs | kwargs | settings)
        return self.fn.run(*args, **{**kwargs, "warmup": True}, **settings)

    def _first_that_fits(self, configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        """The last is taken untried: if it does not fit either, its launch says why."""
        for config in configs[:-1]:
            with suppress(*UNFIT):
                launches.check_fit(self._compile(config, args, kwargs), backends.current_name())
                return config
        return configs[-1]

    def _fastest(self, key: Hashable, configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Config:
        entry = self._entry_name(key, configs) if self.cache_results else ""
        stored = cache.load(entry) if entry else None
        if stored is not None:
            times = json.loads(stored)
        else:
            chosen = self._distinct(configs) if _timed_processor() else self._most_promising(configs, args, kwargs)
            self._compile_side_by_side(chosen, args, kwargs)
            untimed = [math.inf] * len(_QUANTILES)
            times = [self._bench(*args, config=each, **kwargs) if each in chosen else untimed for each in configs]
            if entry:
                cache.store(entry, json.dumps(times).encode())
        self.configs_timings = dict(zip(configs, times, strict=True))
        return min(configs, key=self.configs_timings.__getitem__)

    def _distinct(self, configs: list[Config]) -> list[Config]:
        """The first of each set that differ only in a GPU's options, unless the kernel has those as parameters."""
        found: dict[Hashable, Config] = {}
        for config in configs:
            given = {name: value for name, value in config.all_kwargs().items() if name in self.arg_names}
            found.setdefault((repr(config.kwargs | given), config.pre_hook), config)
        return list(found.values())

    def _most_promising(self, configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Config]:
        """With `autotuning.top`, those that the model of speed ranks first. All, if it can rank none."""
        count, target = knobs.autotuning.top, backends.current_device().card
        if not 0 < count < len(configs) or not is_gpu(target):
            return configs
        from tilekit.runtime.tuning.estimates import estimated_times, workload_of

        workloads = {}
        for config in configs:
            settings = self._settings(config, kwargs)
            if config.pre_hook is not None:
                config.pre_hook(self.nargs | kwargs | settings)
            with suppress(*UNFIT):
                if launch := trials.captured(functools.partial(self.fn.run, *args, **kwargs, **settings), self.base_fn):
                    workloads[config] = workload_of(launch, target)
        estimates = zip(workloads, estimated_times(list(workloads.values())), strict=True)
        times = {config: time_us for config, (time_us, _) in estimates if time_us is not None}
        return sorted(times, key=times.__getitem__)[:count] or configs

    def _entry_name(self, key: Hashable, configs: list[Config]) -> str:
        source = self._kernel.cache_key if isinstance(self._kernel, JITFunction) else inspect.getsource(self.base_fn)
        search = repr(key), str(knobs.autotuning.top), *map(repr, configs)
        return cache.entry_name("tunings", source, _timed_processor() or backends.current_device().name, *search)

    def _compile_side_by_side(self, configs: list[Config], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with parallel.side_by_side():
            for config in configs:
                with suppress(*UNFIT):
                    self._compile(config, args, kwargs)

    def _bench(self, *args: Any, config: Config, **kwargs: Any) -> list[float]:
        if not self._has_checked and (active := checks.current()):
            active.skip("own-search", f"configs of `{self.base_fn.__name__}` that `{type(self).__name__}` tried itself")
        settings = self._settings(config, kwargs)
        named = self.nargs | kwargs | settings

        def launch_and_undo() -> None:
            with self._then_post_hook(named):
                self._call_pre_hooks(config, named)
                with launches.unobserved():
                    self.fn.run(*args, **kwargs, **settings)

        try:
            times = self.do_bench(launch_and_undo, quantiles=_QUANTILES)
        except UNFIT as error:
            if knobs.autotuning.print:
                print(f"tilekit: skipped {config}: {str(error).splitlines()[0]}")
            return [math.inf] * len(_QUANTILES)
        return list(map(float, times)) if isinstance(times, Sequence) else [float(times)]

    def _time(self, launch: Callable[[], None], quantiles: Sequence[float]) -> Any:
        if self.use_cuda_graph:
            return timing.do_bench_cudagraph(launch, rep=self.num_reps or 100, quantiles=quantiles)
        return timing.do_bench(launch, warmup=self.num_warmups or 25, rep=self.num_reps or 100, quantiles=quantiles)

    def _set_aside(self, named: dict[str, Any], reset_only: bool = False) -> None:
        for name in self.reset_to_zero:
            snapshots.zero(self._array(named, name))
        if not reset_only:
            self.restore_copies = {name: snapshots.copy(self._array(named, name)) for name in self.restore_value}

    def _put_back(self, named: dict[str, Any], exception: Exception | None = None) -> None:
        for name, saved in self.restore_copies.items():
            snapshots.restore(named[name], saved)
        self.restore_copies = {}

    def _array(self, named: dict[str, Any], name: str) -> Any:
        if name not in self.arg_names:
            raise AutotunerError(f"@autotune names `{name}`, which is not a parameter of `{self.base_fn.__name__}`")
        return named.get(name)


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: dict[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    pre_hook: Callable[..., Any] | None = None,
    post_hook: Callable[..., Any] | None = None,
    warmup: float | None = None,
    rep: float | None = None,
    use_cuda_graph: bool = False,
    do_bench: Callable[..., Any] | None = None,
    cache_results: bool = False,
) -> Callable[[Any], Autotuner]:
    """Choose a config again whenever the arguments named in `key`, or any array's dtype, are new.

    Timing launches a kernel many times. Arrays that it adds to belong in `reset_to_zero`, and those that it changes in
    place in `restore_value`. `cache_results` keeps the timings on disk.
    """

    hooks = reset_to_zero, restore_value, pre_hook, post_hook
    measuring: dict[str, Any] = {"warmup": warmup, "rep": rep, "use_cuda_graph": use_cuda_graph, "do_bench": do_bench}

    def decorate(fn: Any) -> Autotuner:
        names = wrapped_names(fn, "autotune")
        return Autotuner(fn, names, configs, key, *hooks, prune_configs_by, cache_results=cache_results, **measuring)

    return decorate
