"""From a launch's values to what the compiler may assume about them, and the numbers that the kernel receives."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tilekit.compiler.frontend.signature import HostDescriptor, Runtime, SpecializedOne, row_divisibility
from tilekit.compiler.frontend.source.function import ConstexprFunction, KernelFunction
from tilekit.compiler.frontend.values.aggregates import with_parts
from tilekit.errors import LaunchError
from tilekit.language import constexpr, dtypes
from tilekit.language.compile_time import unwrap
from tilekit.runtime.arguments.arrays import ArrayInfo, inspect_array, is_torch_tensor
from tilekit.runtime.arguments.parameters import KernelParam
from tilekit.runtime.arguments.wrappers import TensorDescriptor

ALIGNMENT = 16


class Parameter(NamedTuple):
    """One run-time parameter of a launch. A pointer's `number` is its address."""

    name: str
    dtype: dtypes.dtype
    number: int | float
    array: ArrayInfo | None = None


def specialize(
    params: Sequence[KernelParam], arguments: Mapping[str, Any]
) -> tuple[dict[str, Any], tuple[Parameter, ...]]:
    """Each argument as `build_kernel` takes it, and the run-time parameters in the order that it declares them."""
    described: dict[str, Any] = {}
    parameters: list[Parameter] = []
    for param in params:
        value = arguments[param.name]
        try:
            if param.is_number and is_torch_tensor(value):
                value = _number_in(value)
            described[param.name] = value if param.is_constexpr else _describe(param, param.name, value, parameters)
        except LaunchError as error:
            raise LaunchError(f"argument `{param.name}`: {error}") from None
    return described, tuple(parameters)


def require_memory(kernel: str, parameters: Sequence[Parameter]) -> None:
    """A mock or a fake tensor is enough to compile with, and not to run."""
    for parameter in parameters:
        if parameter.array is not None and parameter.array.place == "nowhere":
            problem = f"argument `{parameter.name}` is a {type(parameter.array.owner).__name__} with no memory"
            raise LaunchError(f"cannot launch `{kernel}`: {problem}")


def constant_key(value: Any) -> tuple[Any, ...]:
    """Equal only for values that compile alike, which 1, 1.0 and True do not, nor 0.0 and -0.0."""
    value = unwrap(value)
    if isinstance(value, tuple | list):
        return type(value), *map(constant_key, value)
    if isinstance(value, float):
        return float, value.hex()
    return type(value), (value if isinstance(value, Hashable) else repr(value))


def _describe(param: KernelParam, name: str, value: Any, parameters: list[Parameter]) -> Any:
    if value is None or isinstance(value, constexpr | KernelFunction | ConstexprFunction):
        return value
    if isinstance(value, int | float | np.number | np.bool_):
        return _describe_number(param, name, value.item() if isinstance(value, np.generic) else value, parameters)
    if isinstance(value, tuple):
        items = [_describe(param, f"{name}.{index}", item, parameters) for index, item in enumerate(value)]
        return with_parts(value, items)
    if isinstance(value, TensorDescriptor):
        return _describe_descriptor(name, value, parameters)
    array = inspect_array(value)
    if array is None:
        hint = "pass a tuple" if isinstance(value, list) else f"annotate it as `{param.name}: tl.constexpr`"
        raise LaunchError(f"a value of type {type(value).__name__} cannot be passed at run time: {hint}")
    dtype = param.annotated_dtype
    if dtype is None or not dtype.is_ptr():
        _refuse_opaque(array)
        dtype = dtypes.pointer_type(array.dtype, const=param.is_const)
    parameters.append(Parameter(name, dtype, array.address, array))
    return _runtime(param, dtype, array.address)


def _number_in(tensor: Any) -> Any:
    if tensor.numel() != 1 or tensor.is_meta:
        problem = f"it is declared as a number, and this tensor of shape {list(tensor.shape)} does not hold one"
        raise LaunchError(f"{problem}\nhelp: to pass a pointer, remove the annotation")
    return tensor.item()


def _refuse_opaque(array: ArrayInfo) -> None:
    if array.is_opaque:
        raise LaunchError(f"kernels cannot take arrays of {array.owner.dtype}\nhelp: pass its `.view(torch.uint8)`")


def _runtime(param: KernelParam, dtype: dtypes.dtype, number: int) -> Runtime:
    return Runtime(dtype, ALIGNMENT if param.specializes_alignment and number % ALIGNMENT == 0 else 1)


def _describe_number(param: KernelParam, name: str, number: Any, parameters: list[Parameter]) -> Any:
    dtype = param.annotated_dtype
    if dtype is None:
        if isinstance(number, bool | float):
            dtype = dtypes.int1 if isinstance(number, bool) else dtypes.float32
        elif not isinstance(number, int):
            raise LaunchError(f"kernels cannot take the number {number}")
        elif number == 1 and param.specializes_one:
            return SpecializedOne()
        elif (dtype := dtypes.integer_dtype(number)) is None:
            raise LaunchError(f"this {number.bit_length()}-bit integer does not fit in 64 bits")
    if dtype.is_floating() or dtype.is_bool():
        parameters.append(Parameter(name, dtype, float(number) if dtype.is_floating() else bool(number)))
        return Runtime(dtype)
    limits = dtypes.uint64 if dtype.is_ptr() else dtype
    if not isinstance(number, int) or not limits.get_int_min_value() <= number <= limits.get_int_max_value():
        asker = "the signature that Inductor wrote" if param.is_vouched_for else "its annotation"
        raise LaunchError(f"{number} cannot be represented as {dtype.spelling}, which {asker} asks for")
    parameters.append(Parameter(name, dtype, int(number)))
    return _runtime(param, dtype, number)


def _describe_descriptor(name: str, descriptor: TensorDescriptor, parameters: list[Parameter]) -> HostDescriptor:
    array = inspect_array(descriptor.base)
    if array is None:
        raise LaunchError(f"a descriptor's base must be an array, and this is a {type(descriptor.base).__name__}")
    _refuse_opaque(array)
    if problem := descriptor.problem(array.address, array.dtype):
        raise LaunchError(f"this descriptor is not valid: {problem}")
    parameters.append(Parameter(name, dtypes.pointer_type(array.dtype), array.address, array))
    for axis, size in enumerate(descriptor.shape):
        parameters.append(Parameter(f"{name}.size{axis}", dtypes.int32, int(size)))
    for axis, stride in enumerate(descriptor.strides[:-1]):
        parameters.append(Parameter(f"{name}.stride{axis}", dtypes.int64, int(stride)))
    divisibility = row_divisibility(descriptor.shape[-1], array.dtype)
    return HostDescriptor(array.dtype, tuple(map(int, descriptor.block_shape)), descriptor.padding, divisibility)
