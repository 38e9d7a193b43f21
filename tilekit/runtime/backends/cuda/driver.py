"""The calls that tilekit makes to NVIDIA's driver, through cuda-python. Outside this file, handles are integers."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from cuda.bindings import driver as cuda

from tilekit.compiler.targets import TOOLCHAINS
from tilekit.errors import LaunchError
from tilekit.runtime.backends.cuda import presence
from tilekit.runtime.devices import Device, GPUTarget

_API_VERSION = 12_000
_LEGACY_STREAMS = 1  # stream 0 means what it does to PyTorch
_LOG_BYTES = 16_384
_DEVICE_FACTS = {
    "shared_bytes": "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
    "multiprocessors": "MULTIPROCESSOR_COUNT",
    "registers_per_multiprocessor": "MAX_REGISTERS_PER_MULTIPROCESSOR",
    "most_threads": "MAX_THREADS_PER_BLOCK",
    "threads_per_multiprocessor": "MAX_THREADS_PER_MULTIPROCESSOR",
    "l2_bytes": "L2_CACHE_SIZE",
    "clock_khz": "CLOCK_RATE",
    "memory_clock_khz": "MEMORY_CLOCK_RATE",
    "memory_bus_bits": "GLOBAL_MEMORY_BUS_WIDTH",
}


def failure(status: int, what: str, detail: str = "") -> LaunchError:
    try:
        code = cuda.CUresult(int(status))
    except ValueError:
        return LaunchError(f"{what}: the driver gave error {status}")
    text = cuda.cuGetErrorString(code)[1] or b"unknown error"
    return LaunchError(f"{what}: {text.decode(errors='replace')} ({code.name})\n{detail}".rstrip())


def _checked(result: tuple[Any, ...], what: str) -> Any:
    """cuda-python returns a status, and then any results."""
    if int(result[0]):
        raise failure(result[0], what)
    return result[1] if len(result) > 1 else None


@functools.cache
def device_count() -> int:
    _checked(cuda.cuInit(0), "NVIDIA's driver did not start")
    return int(_checked(cuda.cuDeviceGetCount(), "cannot count the GPUs"))


def version() -> tuple[int, int]:
    """The newest release of CUDA that the driver supports."""
    number = int(_checked(cuda.cuDriverGetVersion(), "cannot read the driver's version"))
    return number // 1000, number % 1000 // 10


def _handle(index: int) -> Any:
    device_count()
    return _checked(cuda.cuDeviceGet(index), f"cannot open GPU {index}")


@functools.cache
def describe(index: int) -> Device:
    handle, what = _handle(index), f"cannot query GPU {index}"

    def fact(name: str) -> int:
        attribute = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_checked(cuda.cuDeviceGetAttribute(attribute, handle), what))

    major, minor = fact("COMPUTE_CAPABILITY_MAJOR"), fact("COMPUTE_CAPABILITY_MINOR")
    return Device(
        index=index,
        name=_checked(cuda.cuDeviceGetName(256, handle), what).partition(b"\0")[0].decode(errors="replace"),
        kind=GPUTarget(presence.VENDOR, 10 * major + minor, fact("WARP_SIZE")),
        capability=(major, minor),
        memory_bytes=int(_checked(cuda.cuDeviceTotalMem(handle), what)),
        **{field: fact(name) for field, name in _DEVICE_FACTS.items()},
    )


def _context_device() -> int | None:
    device_count()
    status, context = cuda.cuCtxGetCurrent()
    if int(status) or not int(context or 0):
        return None  # asking for its device would fail, which compute-sanitizer counts as an error
    status, device = cuda.cuCtxGetDevice()
    return None if int(status) else int(device)


def device_of_context() -> int:
    return _context_device() or 0


@functools.cache
def _primary_context(index: int) -> Any:
    return _checked(cuda.cuDevicePrimaryCtxRetain(_handle(index)), f"cannot open GPU {index}")


def activate(index: int) -> None:
    """Give this thread a context on the device. New threads have none, and PyTorch switches devices lazily."""
    if _context_device() != index:
        _checked(cuda.cuCtxSetCurrent(_primary_context(index)), f"cannot use GPU {index}")


@contextmanager
def visiting(index: int) -> Iterator[None]:
    device_count()
    before = _checked(cuda.cuCtxGetCurrent(), "cannot read the current context")
    is_away = device_of_context() != index
    activate(index)
    try:
        yield
    finally:
        if is_away:
            cuda.cuCtxSetCurrent(before)


def _pointer_fact(address: int, name: str) -> int | None:
    attribute = getattr(cuda.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
    status, value = cuda.cuPointerGetAttribute(attribute, cuda.CUdeviceptr(address))
    return None if int(status) else int(value)


def device_holding(address: int) -> int | None:
    return _pointer_fact(address, "DEVICE_ORDINAL") if device_count() > 1 else 0


def is_reachable(address: int) -> bool:
    """Peer access is the program's to switch on."""
    return _pointer_fact(address, "DEVICE_POINTER") is not None


@functools.cache
def entry_point(name: str) -> Callable[..., int]:
    """A driver function to call straight through ctypes, where cuda-python's conversions would cost too much.

    It has no declared argument types, so pointers and 64-bit numbers must be passed as ctypes objects.
    """
    device_count()
    address = _checked(cuda.cuGetProcAddress(name.encode(), _API_VERSION, _LEGACY_STREAMS), f"cannot find {name}")
    if not int(address or 0):
        raise LaunchError(f"NVIDIA's driver has no {name}: tilekit needs one that supports CUDA 12")
    return ctypes.CFUNCTYPE(ctypes.c_int)(int(address))


def load_cubin(cubin: bytes) -> Any:
    """None if the driver refuses it, as it may when the assembler is the newer of the two."""
    status, module = cuda.cuModuleLoadData(cubin)
    return None if int(status) else module


def load_ptx(ptx: str, name: str) -> Any:
    log, option = bytearray(_LOG_BYTES), cuda.CUjit_option
    settings = {
        option.CU_JIT_ERROR_LOG_BUFFER: log,
        option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES: _LOG_BYTES,
        option.CU_JIT_GENERATE_LINE_INFO: 1,
    }
    for text in TOOLCHAINS[presence.VENDOR].for_driver(ptx, name, version()):
        image = text.encode() + b"\0"
        status, module = cuda.cuModuleLoadDataEx(image, len(settings), [*settings], [*settings.values()])
        if status != cuda.CUresult.CUDA_ERROR_INVALID_PTX:
            break
    if int(status):
        raise failure(status, f"the driver could not load `{name}`", log.partition(b"\0")[0].decode(errors="replace"))
    return module


def function_in(module: Any, name: str) -> int:
    return int(_checked(cuda.cuModuleGetFunction(module, name.encode()), f"cannot find `{name}` in its module"))


def function_fact(function: int, name: str) -> int:
    attribute = getattr(cuda.CUfunction_attribute, f"CU_FUNC_ATTRIBUTE_{name}")
    return int(_checked(cuda.cuFuncGetAttribute(attribute, cuda.CUfunction(function)), "cannot query a kernel"))


def allow_shared_memory(function: int, size: int) -> None:
    attribute = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    _checked(cuda.cuFuncSetAttribute(cuda.CUfunction(function), attribute, size), "cannot reserve shared memory")


def resident_blocks(function: int, device: Device, threads: int, shared_bytes: int, cluster: int) -> int:
    """How many the GPU holds at once. A cluster must fit in one group of multiprocessors, which may leave some idle."""
    handle, what = cuda.CUfunction(function), "cannot query a kernel's occupancy"
    if cluster == 1:
        each = _checked(cuda.cuOccupancyMaxActiveBlocksPerMultiprocessor(handle, threads, shared_bytes), what)
        return int(each) * device.multiprocessors
    config = cuda.CUlaunchConfig()  # the size of a cluster is in the kernel's code
    config.gridDimX, config.gridDimY, config.gridDimZ = cluster * device.multiprocessors, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ, config.sharedMemBytes = threads, 1, 1, shared_bytes
    return int(_checked(cuda.cuOccupancyMaxActiveClusters(handle, config), what)) * cluster


def wait_for(stream: int, what: str) -> None:
    _checked(cuda.cuStreamSynchronize(cuda.CUstream(stream)), what)


def synchronize(device: int | None = None) -> None:
    with visiting(device_of_context() if device is None else device):
        _checked(cuda.cuCtxSynchronize(), "earlier work on the GPU failed")


@contextmanager
def allocation(device: int, size: int) -> Iterator[int]:
    activate(device)
    pointer = _checked(cuda.cuMemAlloc(max(1, size)), f"cannot allocate {size:,} bytes on the GPU")
    try:
        yield int(pointer)
    finally:
        cuda.cuMemFree(pointer)


def _where(address: int) -> AbstractContextManager[None]:
    device = device_holding(address)
    return visiting(device_of_context() if device is None else device)


def upload(host_address: int, address: int, size: int) -> None:
    """Complete on return, whichever stream reads it next."""
    if size:
        with _where(address):
            _checked(cuda.cuMemcpyHtoD(cuda.CUdeviceptr(address), host_address, size), "cannot copy to the GPU")
            synchronize()


def download(address: int, host_address: int, size: int) -> None:
    """Waits for the work of every stream first."""
    if size:
        with _where(address):
            synchronize()
            _checked(cuda.cuMemcpyDtoH(host_address, cuda.CUdeviceptr(address), size), "cannot copy from the GPU")


def clear(address: int, size: int, stream: int) -> None:
    _checked(cuda.cuMemsetD8Async(cuda.CUdeviceptr(address), 0, size, cuda.CUstream(stream)), "cannot clear memory")


class Event:
    """A point in a stream's work, recorded when it is made."""

    def __init__(self, stream: int) -> None:
        self._handle: Any = None
        self._handle = _checked(cuda.cuEventCreate(0), "cannot create an event")
        _checked(cuda.cuEventRecord(self._handle, cuda.CUstream(stream)), "cannot record an event")

    def hold_back(self, stream: int) -> None:
        _checked(cuda.cuStreamWaitEvent(cuda.CUstream(stream), self._handle, 0), "cannot order two streams")

    def milliseconds_until(self, later: Event) -> float:
        _checked(cuda.cuEventSynchronize(later._handle), "work on the GPU failed")
        # cuda-python 13 looks for a variant that drivers have only since CUDA 12.8.
        elapsed, handles = ctypes.c_float(), (ctypes.c_void_p(int(event._handle)) for event in (self, later))
        _checked((entry_point("cuEventElapsedTime")(ctypes.byref(elapsed), *handles),), "cannot time two events")
        return elapsed.value

    def __del__(self) -> None:
        if self._handle is not None:
            cuda.cuEventDestroy(self._handle)
