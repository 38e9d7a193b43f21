"""An H100's driver, written from cuda.h, that runs kernels in the simulator. Its "device" memory is the host's."""

import ctypes
import re
import struct
import threading
from ctypes import c_int, c_size_t, c_uint, c_uint32, c_uint64, c_void_p, string_at
from dataclasses import dataclass

import numpy as np
import pytest

from tilekit.memory import AddressSpace, HostLaunch, Storage
from tilekit.runtime.backends.cuda import tensor_maps
from tilekit.simulator import TensorMapValue, simulate

INVALID_VALUE, INVALID_IMAGE, INVALID_CONTEXT, INVALID_PTX = 1, 200, 201, 218
ATTRIBUTES = {75: 9, 76: 0, 97: 232_448, 16: 132, 39: 2048, 38: 50 << 20, 13: 1_980_000, 36: 2_619_000, 37: 5120}
ATTRIBUTES |= {1: 1024, 10: 32, 82: 65_536}
PARAMETER = re.compile(r"\.param[^,)]*?\.([bsuf])(\d+)\b[^,)\[]*(?:\[(\d+)\])?")
LONGS, INTS = ctypes.POINTER(c_uint64), ctypes.POINTER(c_uint32)
MAP = struct.Struct("<4Q5Q4Q5I")  # element bytes, rank, address, swizzle bytes, sizes, strides, box


@dataclass
class Function:
    ptx: str
    name: str
    shared_limit: int = 48 << 10

    @property
    def parameters(self):
        """The kind and the bytes of each."""
        declarations = re.search(rf"\.entry {self.name}\((.*?)\)", self.ptx, re.DOTALL)[1]
        return [(kind, int(bits) // 8 * int(count or 1)) for kind, bits, count in PARAMETER.findall(declarations)]


@dataclass
class Launched:
    function: Function
    grid: tuple
    threads: int
    shared_bytes: int
    stream: int
    attributes: list
    parameters: list


def put(address, kind, value):
    kind.from_address(address).value = value


def takes(*kinds):
    def mark(method):
        method.prototype = ctypes.CFUNCTYPE(c_int, *kinds)
        return method

    return mark


class FakeDriver:
    def __init__(self):
        self.launches, self.handles, self.allocations = [], [None], {}
        self.encodings = self.cubins_offered = 0
        self.refuses_maps, self.executes, self.crash = False, True, None
        self.device_count, self.version, self.has_peer_access = 1, 13_000, False
        self.homes = {}  # the device of each allocation that is not on device 0
        self.order = []  # launches and waits
        self.needs_ptx = "8.0"
        self._thread, self._callbacks, self._clock = threading.local(), {}, 0.0
        self._look_up = ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, c_void_p)(self._find)
        library = ctypes.CDLL("libcuda.so.1")
        c_void_p.in_dll(library, "look_up").value = ctypes.cast(self._look_up, c_void_p).value

    def _find(self, name, result):
        method = getattr(self, name.decode(), None)
        if method and name not in self._callbacks:
            self._callbacks[name] = method.prototype(lambda *args: method(*args) or 0)
        put(result, c_void_p, ctypes.cast(self._callbacks[name], c_void_p).value if method else 0)
        return 0

    def _new_handle(self, address, thing):
        self.handles.append(thing)
        put(address, c_void_p, (len(self.handles) - 1) << 36)

    def _thing(self, handle):
        return self.handles[handle >> 36]

    @property
    def device(self):
        return 0 if self._without_context() else self._thing(self._thread.context)[1]

    def _without_context(self):
        return 0 if getattr(self._thread, "context", None) else INVALID_CONTEXT

    @takes(c_void_p, c_void_p, c_int, c_uint64, c_void_p)
    def cuGetProcAddress(self, name, result, version, flags, status):
        put(status, c_int, 0)
        return self._find(string_at(name), result)

    @takes(c_uint)
    def cuInit(self, flags):
        pass

    @takes(c_void_p)
    def cuDriverGetVersion(self, result):
        put(result, c_int, self.version)

    @takes(c_int, c_void_p)
    def cuGetErrorString(self, error, result):
        put(result, c_void_p, ctypes.cast(ctypes.c_char_p(b"the fake driver refuses"), c_void_p).value)

    @takes(c_void_p)
    def cuDeviceGetCount(self, result):
        put(result, c_int, self.device_count)

    @takes(c_void_p, c_int)
    def cuDeviceGet(self, result, index):
        put(result, c_int, index)

    @takes(c_void_p, c_int, c_int)
    def cuDeviceGetName(self, result, length, device):
        ctypes.memmove(result, b"Fake H100\0junk", 14)

    @takes(c_void_p, c_int, c_int)
    def cuDeviceGetAttribute(self, result, attribute, device):
        put(result, c_int, ATTRIBUTES[attribute])

    @takes(c_void_p, c_int)
    def cuDeviceTotalMem(self, result, device):
        put(result, c_size_t, 80 << 30)

    @takes(c_void_p, c_int)
    def cuDevicePrimaryCtxRetain(self, result, device):
        self._new_handle(result, ("context", device))

    @takes(c_void_p)
    def cuCtxSetCurrent(self, context):
        self._thread.context = context

    @takes(c_void_p)
    def cuCtxGetCurrent(self, result):
        put(result, c_void_p, getattr(self._thread, "context", None))

    @takes(c_void_p)
    def cuCtxGetDevice(self, result):
        put(result, c_int, self.device)
        return self._without_context()

    @takes(c_void_p, c_int, c_uint64)
    def cuPointerGetAttribute(self, result, attribute, pointer):
        starts = [start for start, (_, size) in self.allocations.items() if 0 <= pointer - start < size]
        if not starts:
            return INVALID_VALUE
        home = self.homes.get(starts[0], 0)
        if attribute == 9:
            return put(result, c_int, home)
        if attribute != 3 or not (home == self.device or self.has_peer_access):
            return INVALID_VALUE
        return put(result, c_uint64, pointer)

    @takes(c_void_p, c_void_p, c_uint)
    def cuStreamWaitEvent(self, stream, event, flags):
        self.order.append((stream or 0, "waits for", self._thing(event)[1]))

    @takes()
    def cuCtxSynchronize(self):
        self.order.append(("host", "waits for device", self.device))
        return self._without_context()

    @takes(c_void_p)
    def cuStreamSynchronize(self, stream):
        self.order.append(("host", "waits for", stream or 0))
        return self._without_context()

    @takes(c_void_p, c_size_t)
    def cuMemAlloc(self, result, size):
        memory = ctypes.create_string_buffer(min(size, 1 << 24) + 256)
        address = -(-ctypes.addressof(memory) // 256) * 256
        self.allocations[address] = memory, size
        put(result, c_uint64, address)
        return self._without_context()

    @takes(c_uint64)
    def cuMemFree(self, address):
        del self.allocations[address]

    @takes(c_void_p, c_void_p, c_size_t)
    def cuMemcpyHtoD(self, target, source, size):
        ctypes.memmove(target, source, size)
        return self._without_context()

    cuMemcpyDtoH = cuMemcpyHtoD

    @takes(c_uint64, ctypes.c_ubyte, c_size_t, c_void_p)
    def cuMemsetD8Async(self, address, value, size, stream):
        self._clock += 20
        if address in self.allocations and size < 1 << 24:  # `cuMemAlloc` makes no more than that
            ctypes.memset(address, value, size)

    @takes(c_void_p, c_uint)
    def cuEventCreate(self, result, flags):
        self._new_handle(result, [])

    @takes(c_void_p, c_void_p)
    def cuEventRecord(self, event, stream):
        self._thing(event).extend([self._clock, stream or 0])

    @takes(c_void_p)
    def cuEventSynchronize(self, event):
        pass

    cuEventDestroy = cuEventSynchronize

    @takes(c_void_p, c_void_p, c_void_p)
    def cuEventElapsedTime(self, result, before, after):
        put(result, ctypes.c_float, self._thing(after)[0] - self._thing(before)[0])

    @takes(c_void_p, c_void_p)
    def cuModuleLoadData(self, result, image):
        self.cubins_offered += string_at(image, 4) == b"\x7fELF"
        return INVALID_IMAGE

    @takes(c_void_p, c_void_p, c_uint, ctypes.POINTER(c_int), ctypes.POINTER(c_void_p))
    def cuModuleLoadDataEx(self, result, image, count, options, values):
        settings = dict(zip(options[:count], values[:count], strict=True))
        if b".entry" not in string_at(image):
            ctypes.memmove(settings[5], b"line 1: no entry\0", min(17, settings[6]))
            return INVALID_PTX
        if re.search(r"\.version (\S+)", string_at(image).decode())[1] < self.needs_ptx:
            return INVALID_PTX
        self._new_handle(result, string_at(image).decode())
        return self._without_context()

    @takes(c_void_p, c_void_p, ctypes.c_char_p)
    def cuModuleGetFunction(self, result, module, name):
        self._new_handle(result, Function(self._thing(module), name.decode()))

    @takes(c_void_p, c_int, c_void_p)
    def cuFuncGetAttribute(self, result, attribute, function):
        put(result, c_int, {0: 1024, 1: 0, 3: 8, 4: 40}[attribute])

    @takes(c_void_p, c_void_p, c_int, c_size_t)
    def cuOccupancyMaxActiveBlocksPerMultiprocessor(self, result, function, threads, shared):
        put(result, c_int, min(2048 // threads, (ATTRIBUTES[97] + 1024) // (shared + 1024)))

    @takes(c_void_p, c_int, c_int)
    def cuFuncSetAttribute(self, function, attribute, value):
        if attribute != 8 or value > ATTRIBUTES[97]:
            return INVALID_VALUE
        self._thing(function).shared_limit = value

    @takes(
        c_void_p,
        c_int,
        c_uint32,
        c_void_p,
        *[ctypes.POINTER(c_uint64)] * 2,
        *[ctypes.POINTER(c_uint32)] * 2,
        *[c_int] * 4,
    )
    def cuTensorMapEncodeTiled(
        self, result, kind, rank, address, sizes, strides, box, steps, interleave, swizzle, *rest
    ):
        self.encodings += 1
        if self.refuses_maps or result % 64 or interleave or rest != (2, 0) or steps[:rank] != [1] * rank:
            return INVALID_VALUE
        lists = [(*values, 0, 0, 0, 0, 0) for values in (sizes[:rank], strides[: rank - 1], box[:rank])]
        heading = {0: 1, 1: 2, 2: 4, 4: 8}[kind], rank, address, [0, 32, 64, 128][swizzle]
        ctypes.memmove(result, MAP.pack(*heading, *lists[0][:5], *lists[1][:4], *lists[2][:5]), MAP.size)
        return self._without_context()

    @takes(c_void_p, c_void_p, ctypes.POINTER(c_void_p), c_void_p)
    def cuLaunchKernelEx(self, config, handle, parameters, extra):
        *grid, threads, height, depth, shared, stream, attributes, count = struct.unpack("7IPPI", string_at(config, 52))
        function = self._thing(handle)
        if self._without_context():
            return INVALID_CONTEXT
        if extra or (height, depth) != (1, 1) or 0 in grid or max(grid[1:]) > 65_535 or shared > function.shared_limit:
            return INVALID_VALUE
        flags = [struct.unpack("I4xi", string_at(attributes + 72 * index, 12)) for index in range(count)]
        values = [string_at(parameters[index], size) for index, (_, size) in enumerate(function.parameters)]
        self.launches.append(Launched(function, tuple(grid), threads, shared, stream, flags, values))
        self.order.append((stream, "runs on device", self.device))
        self._clock += threads / 32  # so that the config with the fewest warps is the fastest
        try:
            return self._execute(self.launches[-1]) if self.executes else 0
        except Exception as error:
            self.crash = error
            return INVALID_VALUE

    def _execute(self, launched):
        typed = zip(launched.parameters, launched.function.parameters, strict=True)
        scalars = [(value, "f" if kind == "f" else "u", size) for value, (kind, size) in typed if size <= 8]
        numbers = tuple(np.frombuffer(value, f"{kind}{size}").item() for value, kind, size in scalars)
        simulate(
            launched.function.ptx,
            HostLaunch(launched.grid, numbers, AddressSpace(self.storages())),
            entry=launched.function.name,
            threads=launched.threads,
            shared_bytes=launched.shared_bytes,
            tensor_maps=[decode_map(value) for value in launched.parameters if len(value) == 128],
        )

    def storages(self):
        extents = [(address, size) for address, (_, size) in self.allocations.items() if size <= 1 << 24]
        return [
            Storage(start, np.frombuffer((ctypes.c_uint8 * size).from_address(start), np.uint8))
            for start, size in extents
        ]


def decode_map(encoded):
    element_bytes, rank, address, swizzle, *rest = MAP.unpack_from(encoded)
    sizes, strides, box = rest[:rank], rest[5 : 4 + rank], rest[9 : 9 + rank]
    return TensorMapValue(element_bytes, address, tuple(sizes), tuple(strides), tuple(box), swizzle)


DRIVER = FakeDriver()


@pytest.fixture(autouse=True)
def _forgotten_afterwards():
    """The next test's arrays may get the same addresses."""
    yield
    for record in (DRIVER.allocations, DRIVER.homes, DRIVER.order):
        record.clear()
    tensor_maps.encode.cache_clear()
