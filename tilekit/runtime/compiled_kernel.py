"""A specialisation under the names that Triton gives it: its stages, its figures, and launching it again."""

from __future__ import annotations

import hashlib
import types
import warnings
from collections.abc import Callable, Iterator, KeysView, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from tilekit.compiler.ir import CompileOptions
from tilekit.compiler.pipeline import Compilation
from tilekit.compiler.targets import gpu_named, keywords_of
from tilekit.compiler.targets.interface import Binary
from tilekit.errors import TilekitError
from tilekit.runtime import backends, devices
from tilekit.runtime.arguments.binding import compile_options
from tilekit.runtime.compiling import artifacts
from tilekit.runtime.compiling.specialization import SpecializableFunction, Specialization
from tilekit.runtime.launches import launch_of
from tilekit.runtime.locks import compiling


class CompiledKernel(Specialization):
    """What a launch and `warmup` return. With no GPU, `asm` and `metadata` are those for the emulated device."""

    def __init__(
        self, jit_function: SpecializableFunction, described: dict[str, Any], options: CompileOptions, target: str = ""
    ) -> None:
        super().__init__(jit_function, described, options)
        self._target = target

    @property
    def target(self) -> str:
        return self._target or backends.current_device().target

    @property
    def compilation(self) -> Compilation:
        """Every stage. A launch keeps only the last, so the first call compiles again."""
        return self._compilations.setdefault(self.target, self.new_compilation(self.target))

    @property
    def asm(self) -> Mapping[str, Any]:
        return _Stages(self.compilation)

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(artifacts.fingerprint(self.source).encode(errors="replace")).hexdigest()

    @cached_property
    def metadata(self) -> types.SimpleNamespace:
        target = self.target
        built = [artifact for (name, _), artifact in self._artifacts.items() if name == target]
        plan = (built[0] if built else self.artifact(target)).plan
        facts = {"name": plan.entry, "shared": plan.shared_bytes, "hash": self.hash, "global_scratch_size": 0}
        return types.SimpleNamespace(**keywords_of(self.options), **facts, target=devices.kind_of(gpu_named(target)))

    @property
    def n_regs(self) -> int:
        """Registers for each thread."""
        return self._usage[0]

    @property
    def n_spills(self) -> int:
        """Words of local memory for each thread."""
        return self._usage[1] // 4

    @cached_property
    def _usage(self) -> tuple[int, int]:
        if not self._target and (measured := backends.current().usage(self)):
            return measured
        if binary := _assembled(self.compilation):
            return binary.registers, binary.spill_bytes
        # Programs size their grids from this, and should still run.
        target = self.compilation.gpu
        advice = target.toolchain.assembler_advice
        warnings.warn(f"`n_regs` is only an upper bound and `n_spills` is unknown. {advice}", stacklevel=4)
        return min(target.most_registers, target.multiprocessor.registers // self.compilation.plan.threads), 0

    def _init_handles(self) -> None:
        """Programs call this before they read `n_regs`, which here needs no preparing."""

    def result(self) -> CompiledKernel:
        """Under `AsyncCompileMode`, Triton's `warmup` gives a future."""
        return self

    # Libraries with launchers of their own hand these back to `run`, which has no use for them.
    function = packed_metadata = None

    def launch_metadata(self, grid: Any, stream: Any, *args: Any) -> None:
        return None

    def run(self, x: int, y: int, z: int, stream: int | None, *rest: Any) -> None:
        """Triton's raw launcher. Its function, two kinds of metadata and two hooks come before the arguments."""
        self[x, y, z](*rest[5:], stream=stream)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        """Launch again, with an argument for every parameter, or for every one that is not a constant."""
        return partial(self._launch, grid)

    def _launch(self, grid: Any, *args: Any, stream: Any = None) -> None:
        count, last, whole = self._last_constants
        values = args[:count] + last if len(args) in (count, whole) else self._with_constants(args)
        if stream is None or stream == backends.current().current_stream():
            self.jit_function[grid](*values, **self._keywords)
        else:
            replace(launch_of(self.jit_function, values, self._keywords, grid), stream=stream).run()

    def _with_constants(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        params, values = self.jit_function.params, list(args)
        is_whole = len(args) >= len(params)
        for index, value in self._constants:
            if index > len(values):  # arguments that were left to their defaults
                values += [param.default for param in params[len(values) : index]]
            values[index : index + is_whole] = (value,)
        return tuple(values)

    @cached_property
    def _last_constants(self) -> tuple[int, tuple[Any, ...], int]:
        """If they all come last, as is usual: how many parameters precede them, their values, and the total."""
        whole = len(self.jit_function.params)
        count = whole - len(self._constants)
        are_last = all(index >= count for index, _ in self._constants)
        return (count, tuple(value for _, value in self._constants), whole) if are_last else (-1, (), -1)

    @cached_property
    def _constants(self) -> list[tuple[int, Any]]:
        pairs = enumerate(zip(self.jit_function.params, self.described.values(), strict=True))
        return [(index, value) for index, (param, value) in pairs if param.is_constexpr or value is None]

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        """Those that a launch would not choose by itself. Each costs the fast path a little."""
        usual = keywords_of(compile_options({}, self.jit_function.debug))
        given = keywords_of(self.options).items()
        return {name: value for name, value in given if name not in self.described and value != usual[name]}

    def __repr__(self) -> str:
        return f"CompiledKernel({self.name}, {self.options})"


def _assembled(compilation: Compilation) -> Binary | None:
    with compiling():
        return compilation.binary


class _Stages(Mapping[str, Any]):
    """The text of each stage, and the bytes of the machine code."""

    def __init__(self, compilation: Compilation) -> None:
        self._compilation = compilation

    def __getitem__(self, stage: str) -> Any:
        target = self._compilation.target
        if stage == target.binary_name:
            if binary := _assembled(self._compilation):
                return binary.code
            raise TilekitError(f"there is no `{stage}`. {self._compilation.gpu.toolchain.assembler_advice}")
        if stage not in (each.name for each in target.stages):
            raise KeyError(stage)
        with compiling():
            return self._compilation.text(stage)

    def __iter__(self) -> Iterator[str]:
        target = self._compilation.target
        yield from (stage.name for stage in target.stages if not stage.optional)
        if _assembled(self._compilation):
            yield target.binary_name

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def keys(self) -> KeysView[str]:
        """Those of a dict, since programs print them to see which stages there are."""
        return dict.fromkeys(self).keys()
