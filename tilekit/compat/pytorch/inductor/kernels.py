"""Compile the kernels that Inductor writes, and launch them as any other kernel is launched.

Inductor spells out each argument's type and compiles ahead of time. Each of its configs becomes a `JITFunction` that is
pinned to those types, so its launches take the warm path, have their premises tested, and are seen by the sanitizer.
"""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import torch

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.inductor.users_kernels import point_at_originals
from tilekit.compiler.frontend.signature import Runtime
from tilekit.compiler.launch_keywords import ACCEPTED
from tilekit.errors import OutOfResources, TilekitError
from tilekit.language import dtypes
from tilekit.runtime import backends
from tilekit.runtime.arguments import binding
from tilekit.runtime.arguments.specialize import specialize
from tilekit.runtime.jit import jit
from tilekit.runtime.launches import check_fit, launch_of, unobserved
from tilekit.runtime.sizes import next_power_of_2


def _left_out_of(src: Any) -> dict[str, Any]:
    """The run-time arguments that Inductor forgets: those that a config gives, and defaults."""
    missing = [each for each in src.fn.params if not each.is_constexpr and each.name not in src.signature]
    defaults = {each.name: each.default for each in missing if each.has_default}
    return defaults | {each.name: src.constants[each.num,] for each in missing if (each.num,) in src.constants}


def _as_annotated(function: Any, described: Mapping[str, Any]) -> dict[str, Runtime]:
    """Inductor goes by the value, so an `int64` that is small would wrap at 32 bits, and a tensor be a pointer."""
    changed = {}
    for param in (each for each in function.params if each.is_number):
        given, dtype = described[param.name], param.annotated_dtype
        if isinstance(given, Runtime):
            keeps_divisibility = dtype.is_int() and not given.dtype.is_ptr()
            changed[param.name] = Runtime(dtype, given.divisibility if keeps_divisibility else 1)
        elif isinstance(given, int) and dtype is not dtypes.int32:  # Inductor makes a constant of 1
            changed[param.name] = Runtime(dtype)
    return changed


class InductorKernel:
    """What Inductor reads of Triton's `CompiledKernel`, and no more, which spares the interpreter a compilation."""

    function = packed_metadata = n_regs = n_spills = None

    def __init__(self, src: Any, target: Any = None, options: Mapping[str, Any] | None = None) -> None:
        left_out = _left_out_of(src)
        described = src.described(specialize([each for each in src.fn.params if each.name in left_out], left_out)[0])
        described |= _as_annotated(src.fn, described)
        self._keywords = {name: each for name, each in (options or {}).items() if name in ACCEPTED - described.keys()}
        self._function = src.fn.pinned(described, self._keywords, is_vouched_for=True)  # by Dynamo's guards
        self._compiled = self._function.specialization(described, binding.compile_options(options or {}))
        self._current_stream = getattr(torch._C, "_cuda_getCurrentRawStream", backends.current().current_stream)
        self._device = backends.current_device().index
        self.src, self.hash = src, "00"
        constants = {each.name: described[each.name] for each in self._function.params if each.is_constexpr}
        self.fixed = constants | left_out  # in every launch, whatever Inductor passes: for None, that is -1
        self.not_passed = left_out.keys() | {each.name for each in src.fn.params if each.is_constexpr}
        self.metadata = SimpleNamespace(name=self._compiled.name, num_warps=self._compiled.options.num_warps, shared=0)
        with suppress(TilekitError):  # `_init_handles` meets it again. From here, Inductor would log a page about it
            self.hash = self._compiled.hash
            backends.current().compile(self._compiled)

    def _init_handles(self) -> None:
        """Inductor has selected the device, and drops a config that raises `OutOfResources`."""
        self._device, self.hash = backends.current_device().index, self._compiled.hash
        check_fit(self._compiled, backends.current_name())
        if usage := backends.current().usage(self._compiled):
            self.n_regs, self.n_spills = usage.registers, usage.local_bytes // 4
            self.metadata = self._compiled.metadata

    @property
    def asm(self) -> Any:
        return self._compiled.asm

    def launch_metadata(self, *args: Any) -> None:
        """Inductor only asks whether there is one. The launch calls the profilers' hooks itself."""

    def run(self, stream: int, *grid_and_args: Any) -> None:
        if stream == self._current_stream(self._device):
            self._function.fast_path.launch(*grid_and_args)
        else:
            grid, *args = grid_and_args
            replace(launch_of(self._function, tuple(args), self._keywords, grid), stream=stream).run()


@jit
def _if_mask(mask: Any, value: Any) -> Any:
    """One of the two helpers that Inductor writes against the insides of Triton's front end."""
    return None if mask is None else value


class _Triton:
    """`triton`, for the one module of Inductor's that compiles."""

    compile = InductorKernel

    def __getattr__(self, name: str) -> Any:
        """Kept, since each launch asks for some."""
        return vars(self).setdefault(name, getattr(importlib.import_module("triton"), name))


def _with_shortcut(their_run: Callable[..., Any]) -> Callable[..., Any]:
    """Once a config has been chosen, go straight to it unless somebody is watching. That pays for testing premises."""
    profiler, count_dispatch_modes = torch.autograd.profiler, torch._C._len_torch_dispatch_stack

    def run(self: Any, *args: Any, stream: int, **options: Any) -> Any:
        is_watched = profiler._is_profiler_enabled or count_dispatch_modes()
        if self._tilekit_chosen is self.launchers and not (options or is_watched):
            return self.launchers[0](*args, stream=stream)
        result = their_run(self, *args, stream=stream, **options)
        is_plain = not (options or self.dump_launch_params or self.dump_launch_tensors)
        if is_plain and len(self.launchers) == 1:
            self._tilekit_chosen = self.launchers
        return result

    return run


def _first_that_fits(tuner: Any) -> Any:
    for config in tuner.configs[:-1]:
        with suppress(OutOfResources):
            tuner._precompile_config(config).kernel._init_handles()
            return config
    return tuner.configs[-1]


@contextmanager
def compiling_with_tilekit(heuristics: Any) -> Iterator[None]:
    tuner, result = heuristics.CachingAutotuner, heuristics.TritonCompileResult
    their_bench, their_precompile, their_launcher = tuner.bench, tuner._precompile_worker, result._gen_launcher_code

    def bench(self: Any, *args: Any, **kwargs: Any) -> Any:
        with unobserved():
            return their_bench(self, *args, **kwargs)

    def precompile(self: Any) -> None:
        """Where times say nothing, the first config that fits is taken, and no cache hears of it as the best."""
        if self.custom_kernel:
            point_at_originals(self.fn)
        if backends.current().timer is None and self.configs:
            self.save_cache_hook = None
            self.inductor_meta["coordinate_descent_tuning"] = False
            self.inductor_meta.pop("combo_tuning_groups", None)
            self.configs = [_first_that_fits(self) if self.custom_kernel else self.configs[0]]
        their_precompile(self)

    def write_launcher(self: Any, scope: dict[str, Any], parameters: list[str], passed: list[str]) -> Any:
        """Triton's raw launcher takes the grid and the stream first."""
        x, y, z, stream, *_ = passed
        kernel, scope["_fixed"] = self.kernel, self.kernel.fixed
        args = [f"_fixed[{name!r}]" if name in kernel.fixed else name for name in kernel.src.fn.arg_names]
        parameters = [name for name in parameters if name not in kernel.not_passed]
        return their_launcher(self, scope, parameters, [stream, f"({x}, {y}, {z})", *args])

    with (
        patched(heuristics, triton=_Triton()),
        patched(heuristics.triton_helpers, if_mask=_if_mask, constexpr_next_power_of_2=next_power_of_2),
        patched(tuner, bench=bench, _precompile_worker=precompile),
        patched(tuner, run=_with_shortcut(tuner.run), _tilekit_chosen=None),
        # `TRITON_INTERPRET=1` chooses tilekit's back end, and needs no other way of launching.
        patched(tuner, triton_interpret=property(lambda _: False, lambda *_: None)),
        patched(result, _gen_launcher_code=write_launcher),
        # The static launcher would run the binary with no premise tested, and with no tensor maps.
        patched(heuristics.StaticTritonCompileResult, can_statically_launch=staticmethod(lambda *_, **__: None)),
    ):
        yield
