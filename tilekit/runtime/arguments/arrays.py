"""Where an array's memory is, without copying it: NumPy, PyTorch, `__cuda_array_interface__` and DLPack."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from tilekit.errors import LaunchError
from tilekit.language import dtypes
from tilekit.memory import strides_from_shape
from tilekit.runtime.arguments import dlpack
from tilekit.runtime.arguments.wrappers import MockTensor, TensorWrapper

# "pinned" is host memory that a GPU can reach. "unknown" is a bare address, which is taken on trust.
Place = Literal["host", "pinned", "device", "unknown", "nowhere"]

_DTYPES = {dtype.spelling: dtype for dtype in dtypes.SCALAR_DTYPES} | {
    "bool": dtypes.int1,
    "float8_e4m3fn": dtypes.float8e4nv,
    "float8_e4m3fnuz": dtypes.float8e4b8,
    "float8_e5m2": dtypes.float8e5,
    "float8_e5m2fnuz": dtypes.float8e5b16,
}
_OPAQUE_BYTES = ("torch.float8_e8m0fnu", "torch.float4_e2m1fn_x2")  # the language has no type for these
_DLPACK_GPUS = (2, 10)  # CUDA and ROCm
_DLPACK_PLACES: dict[int, Place] = {1: "host", 2: "device", 3: "pinned", 10: "device", 11: "pinned", 13: "device"}


class ArrayInfo(NamedTuple):
    """`strides` count elements. `extent` is the allocation, as (first byte, size). `owner` keeps that alive."""

    owner: Any
    dtype: dtypes.dtype
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    extent: tuple[int, int]
    place: Place
    writable: bool = True
    library: Literal["numpy", "torch", "other"] = "other"
    stream: int | None = None  # where its library orders work, if it says
    device: int | None = None  # the GPU that it is on, if its library says
    is_opaque: bool = False  # its bytes are not the numbers that they stand for, so a kernel must ask for them

    @property
    def element_bytes(self) -> int:
        return max(1, self.dtype.itemsize)

    def holds(self, address: int) -> bool:
        return 0 <= address - self.extent[0] < self.extent[1]


class Region(NamedTuple):
    """A stretch of memory, and the arrays whose extents together cover it."""

    address: int
    size: int
    arrays: tuple[ArrayInfo, ...]


def regions_of(arrays: Iterable[ArrayInfo]) -> list[Region]:
    """Arrays that share bytes share a region, so that a copy of it keeps them aliased. Empty ones are in none."""
    regions: list[Region] = []
    for array in sorted((each for each in arrays if each.extent[1]), key=lambda each: each.extent):
        start, size = array.extent
        if regions and start < regions[-1].address + regions[-1].size:
            last = regions.pop()
            regions.append(Region(last.address, max(last.size, start + size - last.address), (*last.arrays, array)))
        else:
            regions.append(Region(start, size, (array,)))
    return regions


def element_dtype(dtype: Any) -> dtypes.dtype:
    """The kernel language's name for a dtype of any array library."""
    if isinstance(dtype, dtypes.dtype):
        return dtype
    name = str(dtype).rpartition(".")[2]
    if name not in _DTYPES:
        raise LaunchError(f"kernels cannot take arrays of {dtype}")
    return _DTYPES[name]


def is_torch_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def inspect_array(value: Any) -> ArrayInfo | None:
    """None if `value` is not an array."""
    if isinstance(value, np.ndarray):
        return _from_numpy(value)
    if is_torch_tensor(value):
        # The emulated CUDA device answers through a torch function mode, and this needs the truth.
        with sys.modules["torch"]._C.DisableTorchFunction():
            return _from_torch(value)
    if isinstance(value, TensorWrapper):
        base = inspect_array(value.base)
        return base and base._replace(dtype=element_dtype(value.dtype), is_opaque=False)
    if hasattr(value, "data_ptr") and hasattr(value, "dtype"):
        return _from_pointer(value)
    interface = _cuda_interface(value)
    if interface is not None:
        return _from_cuda_interface(value, interface)
    return _from_dlpack(value) if hasattr(value, "__dlpack__") else None


def allocation_behind(array: np.ndarray[Any, Any]) -> tuple[tuple[int, int], bool]:
    """Its first byte and its size, and whether it may be written."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    low, high = np.lib.array_utils.byte_bounds(owner)
    return (low, high - low), owner.flags.writeable or array.flags.writeable


def _from_numpy(array: np.ndarray[Any, Any]) -> ArrayInfo:
    dtype, (extent, writable) = element_dtype(array.dtype), allocation_behind(array)
    strides = tuple(stride // array.itemsize for stride in array.strides)
    address = np.asarray(array).ctypes.data  # the sanitizer's own arrays notice who asks
    return ArrayInfo(array, dtype, address, array.shape, strides, extent, "host", writable, "numpy")


def _from_torch(tensor: Any) -> ArrayInfo:
    is_opaque = str(tensor.dtype) in _OPAQUE_BYTES
    dtype = dtypes.uint8 if is_opaque else element_dtype(tensor.dtype)
    if tensor.is_meta or type(tensor).__name__ in ("FakeTensor", "FunctionalTensor"):
        return ArrayInfo(tensor, dtype, 0, tuple(tensor.shape), tensor.stride(), (0, 0), "nowhere", is_opaque=is_opaque)
    if not (tensor.is_cuda or tensor.is_cpu):
        raise LaunchError(f"kernels cannot take tensors on the device `{tensor.device}`")
    try:
        storage = tensor.untyped_storage()
        extent = storage.data_ptr(), storage.nbytes()
        address, strides = tensor.data_ptr(), tensor.stride()
    except RuntimeError:
        raise LaunchError(f"this {type(tensor).__name__} ({tensor.layout}) has no plain memory to point at") from None
    is_pinned = tensor.is_cpu and _is_pinned(tensor)
    place: Place = "device" if tensor.is_cuda else "pinned" if is_pinned else "host"
    shape, device = tuple(tensor.shape), tensor.device.index if tensor.is_cuda else None
    return ArrayInfo(
        tensor, dtype, address, shape, strides, extent, place, library="torch", device=device, is_opaque=is_opaque
    )


def _is_pinned(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    with torch._C._DisableTorchDispatch():  # a compiled graph's first run is in a mode that refuses subclasses
        return bool(torch.cuda.is_initialized() and tensor.is_pinned())


def _from_pointer(value: Any) -> ArrayInfo:
    """Triton takes anything with a `data_ptr` and a `dtype`. Most such things hold the array that they point into."""
    dtype, address = element_dtype(value.dtype), int(value.data_ptr())
    bare = ArrayInfo(value, dtype, address, (0,), (1,), (address, 0), "unknown")
    if isinstance(value, MockTensor):
        return bare._replace(place="nowhere")
    torch = sys.modules.get("torch")
    kinds = (np.ndarray, torch.Tensor) if torch else np.ndarray
    held = [inspect_array(each) for each in getattr(value, "__dict__", {}).values() if isinstance(each, kinds)]
    return next((within(bare, array) for array in held if array and array.holds(address)), bare)


def within(pointer: ArrayInfo, array: ArrayInfo) -> ArrayInfo:
    """A bare pointer, once the allocation that it is in is known. If it has no shape, it may reach to the end."""
    rest = (sum(array.extent) - pointer.address) // pointer.element_bytes
    found = array._replace(owner=pointer.owner, dtype=pointer.dtype, address=pointer.address, strides=pointer.strides)
    if hasattr(pointer.owner, "shape") and hasattr(pointer.owner, "stride"):
        return found._replace(shape=tuple(pointer.owner.shape), strides=tuple(pointer.owner.stride()))
    return found._replace(shape=(rest,))


def _reach(address: int, shape: tuple[int, ...], byte_strides: Iterable[int], element_bytes: int) -> tuple[int, int]:
    """The bytes that an array spans, which stand in for an allocation that its library does not reveal."""
    if 0 in shape:
        return address, 0
    steps = [(size - 1) * stride for size, stride in zip(shape, byte_strides, strict=True)]
    return address + sum(step for step in steps if step < 0), sum(map(abs, steps)) + element_bytes


def _cuda_interface(value: Any) -> dict[str, Any] | None:
    """None too where the interface cannot spell the dtype, as for bfloat16."""
    try:
        interface: dict[str, Any] = value.__cuda_array_interface__
    except (AttributeError, RuntimeError, TypeError):
        return None
    return None if "V" in interface["typestr"] else interface


def _from_cuda_interface(value: Any, interface: dict[str, Any]) -> ArrayInfo:
    stream, what = interface.get("stream"), f"this {type(value).__name__}"
    if stream is not None and (not isinstance(stream, int) or stream <= 0):
        raise LaunchError(f"{what} names the stream {stream!r}, which `__cuda_array_interface__` does not allow")
    if interface.get("mask") is not None:
        raise LaunchError(f"{what} has a mask, which a kernel would ignore: pass its data and its mask apart")
    element, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    dtype, size = element_dtype(element), element.itemsize
    byte_strides = interface.get("strides") or [stride * size for stride in strides_from_shape(shape)]
    strides = tuple(stride // size for stride in byte_strides)
    address, is_read_only = interface["data"]
    extent = _reach(address, shape, byte_strides, size)
    return ArrayInfo(value, dtype, address, shape, strides, extent, "device", not is_read_only, stream=stream)


def _from_dlpack(value: Any) -> ArrayInfo:
    tensor = dlpack.export(value)
    if tensor.device_type not in _DLPACK_PLACES:
        raise LaunchError(f"kernels cannot take arrays on a device of DLPack type {tensor.device_type}")
    dtype, place = element_dtype(tensor.dtype), _DLPACK_PLACES[tensor.device_type]
    strides, size = tensor.strides or strides_from_shape(tensor.shape), max(1, dtype.itemsize)
    extent = _reach(tensor.address, tensor.shape, (stride * size for stride in strides), size)
    device = tensor.device_id if tensor.device_type in _DLPACK_GPUS else None  # it is 0 for pinned and managed memory
    return ArrayInfo(
        tensor, dtype, tensor.address, tensor.shape, strides, extent, place, tensor.writable, device=device
    )
