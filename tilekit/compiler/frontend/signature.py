"""How the arguments of one specialisation become a kernel's parameters.

An argument is described by `Runtime`, by `HostDescriptor`, by a tuple of descriptions, or by a constant, which is
itself. Run-time parameters come in the order of a left-to-right walk. A descriptor gives its base pointer, then its
sizes as int32, then all its strides but the last as int64.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from tilekit.compiler.frontend.values.aggregates import Descriptor, with_parts
from tilekit.compiler.frontend.values.symbols import Named, Specialized, is_known
from tilekit.compiler.frontend.values.tile import Tile
from tilekit.compiler.ir import Kernel, scalar
from tilekit.compiler.ir.premises import FINER_FACTS
from tilekit.language import dtypes
from tilekit.language.compile_time import unwrap

DESCRIPTOR_ALIGNMENT = 16
OPTIONAL = "optional"  # the kernel attribute that names the parameters which may be None


@dataclass(frozen=True)
class Runtime:
    """A scalar or pointer. `divisibility` counts bytes for a pointer."""

    dtype: dtypes.dtype
    divisibility: int = 1
    may_be_none: bool = field(default=False, repr=False)  # only in the editor, where a launch may not say
    finer_fact: int = field(default=0, repr=False)  # see `rewrite.finer_facts`


@dataclass(frozen=True)
class SpecializedOne:
    """An integer argument that is not constexpr, but is 1 in this launch."""


@dataclass(frozen=True)
class HostDescriptor:
    dtype: dtypes.dtype
    block_shape: tuple[int, ...]
    padding: str = "zero"
    row_divisibility: int = 1  # of the last size. Where TMA is not used, it decides how wide an access can be


def row_divisibility(row_size: int, dtype: dtypes.dtype) -> int:
    """A descriptor is specialised on whether its rows end on a multiple of 16 bytes."""
    chunk = DESCRIPTOR_ALIGNMENT // max(1, dtype.itemsize)
    return 1 if row_size % chunk else chunk


def as_kernel_constant(value: Any, name: str = "") -> Any:
    """A host value as the evaluator holds it: unwrapped, with lists as tuples, and an int under its name."""
    value = unwrap(value)
    if isinstance(value, tuple | list):
        return with_parts(value, map(as_kernel_constant, value))
    return Named(value, name) if name and type(value) is int else value


def declare(kernel: Kernel, name: str, argument: Any) -> Any:
    """Add the parameters that `argument` needs, and give the value that the kernel's body sees."""
    if isinstance(argument, Runtime):
        parameter = kernel.body.add_argument(scalar(argument.dtype), name)
        if argument.divisibility > 1:
            kernel.divisibility[parameter] = argument.divisibility
        if argument.finer_fact:
            kernel.attrs[FINER_FACTS] = (*kernel.attrs.get(FINER_FACTS, ()), (parameter.index, argument.finer_fact))
        if argument.may_be_none:
            kernel.attrs.setdefault(OPTIONAL, {})[parameter] = name
        return Tile(parameter)
    if isinstance(argument, SpecializedOne):
        return Specialized(1, name)
    if isinstance(argument, HostDescriptor):
        return _declare_descriptor(kernel, name, argument)
    if isinstance(argument, tuple | list):
        return with_parts(argument, [declare(kernel, f"{name}.{index}", item) for index, item in enumerate(argument)])
    return as_kernel_constant(argument, name)


def _declare_descriptor(kernel: Kernel, name: str, argument: HostDescriptor) -> Descriptor:
    axes = range(len(argument.block_shape))
    itemsize = max(1, argument.dtype.itemsize) if is_known(argument.dtype) else DESCRIPTOR_ALIGNMENT
    stride = Runtime(dtypes.int64, DESCRIPTOR_ALIGNMENT // itemsize)
    base = declare(kernel, f"{name}.base", Runtime(dtypes.pointer_type(argument.dtype), DESCRIPTOR_ALIGNMENT))
    sizes = [*(Runtime(dtypes.int32) for _ in axes[:-1]), Runtime(dtypes.int32, argument.row_divisibility)]
    shape = tuple(declare(kernel, f"{name}.size{axis}", size) for axis, size in enumerate(sizes))
    strides = tuple(declare(kernel, f"{name}.stride{axis}", stride) for axis in axes[:-1])
    return Descriptor(base, shape, (*strides, 1), argument.block_shape, argument.padding)
