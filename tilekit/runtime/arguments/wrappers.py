"""Things that are passed to kernels in place of a plain array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tilekit.language import dtypes
from tilekit.memory import strides_from_shape


class TensorWrapper:
    """`base`'s memory, read as elements of `dtype`."""

    def __init__(self, base: Any, dtype: Any) -> None:
        self.base, self.dtype = base, dtype

    def __getattr__(self, name: str) -> Any:
        if name not in ("data", "data_ptr", "device", "element_size", "shape", "stride", "zero_"):
            raise AttributeError(f"a TensorWrapper has no attribute {name!r}")
        return getattr(self.base, name)

    def cpu(self) -> TensorWrapper:
        return TensorWrapper(self.base.cpu(), self.dtype)

    def to(self, device: Any) -> TensorWrapper:
        return TensorWrapper(self.base.to(device), self.dtype)

    def clone(self) -> TensorWrapper:
        return TensorWrapper(self.base.clone(), self.dtype)

    def new_empty(self, sizes: Sequence[int]) -> TensorWrapper:
        return TensorWrapper(self.base.new_empty(sizes), self.dtype)

    def copy_(self, other: TensorWrapper) -> None:
        self.base.copy_(other.base)

    def __repr__(self) -> str:
        return f"TensorWrapper[{self.dtype}]({self.base})"


def reinterpret(tensor: Any, dtype: Any) -> Any:
    """Pass `tensor` to kernels as a pointer to another type, such as one that its library lacks."""
    if not isinstance(tensor, TensorWrapper):
        return TensorWrapper(tensor, dtype)
    return tensor.base if dtype == tensor.base.dtype else TensorWrapper(tensor.base, dtype)


class MockTensor:
    """An aligned array with no memory, for `warmup`."""

    def __init__(self, dtype: Any, shape: Sequence[int] | None = None) -> None:
        self.dtype, self.shape = dtype, shape or [1]

    @staticmethod
    def wrap_dtype(value: Any) -> Any:
        is_torch_dtype = type(value).__name__ == "dtype" and type(value).__module__ == "torch"
        return MockTensor(value) if is_torch_dtype else value

    def stride(self) -> tuple[int, ...]:
        return strides_from_shape(self.shape)

    @staticmethod
    def data_ptr() -> int:
        return 0


@dataclass
class TensorDescriptor:
    """A tensor that a kernel reads and writes in blocks. `strides` count elements. It is checked at each launch."""

    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    @staticmethod  # Dynamo knows it by its identity, and a bound method is a new object each time
    def from_tensor(tensor: Any, block_shape: Sequence[int], padding: str = "zero") -> TensorDescriptor:
        strides = tensor.stride() if hasattr(tensor, "stride") else [step // tensor.itemsize for step in tensor.strides]
        return TensorDescriptor(tensor, tensor.shape, strides, block_shape, padding)

    def problem(self, address: int, dtype: dtypes.dtype) -> str:
        """Which rule of TMA this breaks, if any."""
        rank = len(self.shape)
        if not 1 <= rank <= 5 or not rank == len(self.strides) == len(self.block_shape):
            return "its shape, strides and block shape must have one length, from 1 to 5"
        if any(size < 1 or size & (size - 1) for size in self.block_shape):
            return f"its block shape {list(self.block_shape)} must hold powers of two"
        if not all(0 < size < 1 << 31 for size in self.shape):
            return f"its sizes {list(self.shape)} must be positive and fit in int32"
        if self.strides[-1] != 1:
            return f"its last stride must be 1, and is {self.strides[-1]}"
        if address % 16 or any(stride * dtype.itemsize % 16 for stride in self.strides[:-1]):
            return f"its address and its strides {list(self.strides[:-1])} must be multiples of 16 bytes"
        if self.padding != "zero" and not (self.padding == "nan" and dtype.is_floating()):
            return f'its padding must be "zero", or "nan" for floats, and is {self.padding!r}'
        return ""


def underlying(value: Any) -> Any:
    """The array inside any wrappers."""
    return underlying(value.base) if isinstance(value, TensorDescriptor | TensorWrapper) else value


def set_allocator(allocator: Callable[[int, int, int | None], Any]) -> None:
    """Accept Triton's allocator of scratch memory. It is never called: tilekit's kernels need none."""
