"""`triton.compile(ASTSource(...))`: compile a kernel from the spelled types of its arguments, with no launch."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

from tilekit.compiler.frontend.signature import HostDescriptor, Runtime
from tilekit.compiler.ir.thread_blocks import KEEP_BLOCKS
from tilekit.errors import TilekitError
from tilekit.language import target_info
from tilekit.runtime import devices
from tilekit.runtime.arguments import binding
from tilekit.runtime.arguments.parameters import dtype_named
from tilekit.runtime.compiled_kernel import CompiledKernel
from tilekit.runtime.compiling.cache import compiler_version
from tilekit.runtime.current_target import current_target
from tilekit.runtime.devices import GPUTarget
from tilekit.runtime.jit import JITFunction

_DESCRIPTOR = re.compile(r"tensordesc<(\w+)\[([\d, ]+)\]>")
Path = tuple[int, ...]


class ASTSource:
    """A path is a parameter's position, then any positions in nested tuples. `attrs` may give `tt.divisibility`."""

    def __init__(
        self,
        fn: JITFunction[Any],
        signature: Mapping[str | int, Any],
        constexprs: Mapping[str | int | Path, Any] | None = None,
        attrs: Mapping[Path, Any] | None = None,
        *,
        constants: Mapping[str | int | Path, Any] | None = None,
    ) -> None:
        self.fn, self.name, self.signature, self.attrs = fn, fn.__name__, signature, attrs or {}
        self.constants = {self._path(key): value for key, value in (constexprs or constants or {}).items()}

    def _path(self, key: str | int | Path) -> Path:
        if isinstance(key, str) and key not in self.fn.arg_names:
            raise TilekitError(f"`{self.name}` has no parameter `{key}`")
        return key if isinstance(key, tuple) else (self.fn.arg_names.index(key) if isinstance(key, str) else key,)

    def described(self, known: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """`known` has arguments that are described already."""
        types, known = {self._path(key): text for key, text in self.signature.items()}, known or {}
        return {
            name: known[name] if name in known else self._describe((index,), types.get((index,)))
            for index, name in enumerate(self.fn.arg_names)
        }

    def _describe(self, path: Path, declared: Any) -> Any:
        param = self.fn.params[path[0]]
        if path in self.constants:
            return self.constants[path]
        if isinstance(declared, tuple):
            return tuple(self._describe((*path, index), item) for index, item in enumerate(declared))
        if declared in (None, "constexpr") and param.is_constexpr and param.has_default:
            return param.default
        descriptor = _DESCRIPTOR.fullmatch(str(declared))
        dtype = dtype_named(descriptor[1] if descriptor else str(declared))
        if dtype is None:
            raise TilekitError(f"`{param.name}` of `{self.name}` needs a type or a value, and has {declared!r}")
        facts = dict(self.attrs.get(path, ()))
        if descriptor:
            block_shape = tuple(map(int, descriptor[2].split(",")))
            return HostDescriptor(dtype, block_shape, row_divisibility=facts.get("tilekit.row_divisibility", 1))
        return Runtime(dtype, facts.get("tt.divisibility", 1))


class BaseBackend:
    """What programs ask of Triton's back end for a target."""

    def __init__(self, target: GPUTarget) -> None:
        self.target = target

    def hash(self) -> str:
        return f"{compiler_version()}-{self.target.arch}"

    def parse_options(self, options: Mapping[str, Any]) -> Any:
        return binding.compile_options(options)


def make_backend(target: GPUTarget) -> BaseBackend:
    return BaseBackend(target)


def compile(src: ASTSource, target: GPUTarget | None = None, options: Mapping[str, Any] | None = None) -> Any:
    if not isinstance(src, ASTSource):
        raise TilekitError("tilekit compiles an `ASTSource`, and not files of Triton's IR")
    name = devices.target_for(target or current_target()).name
    # Its caller may well take the binary, and launch that with the grid and `num_warps` as they stand.
    described, settings = src.described(), binding.compile_options({KEEP_BLOCKS: True, **(options or {})}, src.fn.debug)
    compiled = CompiledKernel(src.fn.pinned(described), described, settings, name)
    with nullcontext() if target in (None, current_target()) else target_info.assuming(name):
        compiled.artifact(name)
    return compiled
