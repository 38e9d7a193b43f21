"""A driver for Triton itself that runs its PTX or AMDGCN in the simulator, so that its kernels can pin that down."""

import contextlib
import gc
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import driver
from triton.tools.tensor_descriptor import TensorDescriptor

from tilekit.memory import AddressSpace, HostLaunch, Storage
from tilekit.simulator import TensorMapValue, simulate

ELEMENT_TYPES = {torch.float16: "f16", torch.bfloat16: "bf16", torch.float32: "f32", torch.int32: "s32"}


def storage_of(tensor):
    whole = tensor.untyped_storage()
    return Storage(whole.data_ptr(), torch.empty(0, dtype=torch.uint8).set_(whole).numpy())


class Arguments:
    """A launch's arguments in the order of the PTX's parameters."""

    def __init__(self, metadata):
        self.numbers, self.maps, self.storages = [], [], []
        self._boxes = iter(getattr(metadata, "tensordesc_meta", None) or ())

    def add(self, value, type_name):
        if isinstance(type_name, tuple):
            for element, element_type_name in zip(value, type_name, strict=True):
                self.add(element, element_type_name)
        elif isinstance(value, TensorDescriptor):
            self._add_descriptor(value)
        elif type_name.startswith("*"):
            self.numbers.append(self._pointer(value))
        elif type_name != "constexpr":
            self.numbers.append(float(value) if type_name.startswith("fp") else int(value))

    def _pointer(self, tensor):
        self.storages.append(storage_of(getattr(tensor, "base", tensor)))
        return tensor.data_ptr()

    def _add_descriptor(self, descriptor):
        address, box = self._pointer(descriptor.base), next(self._boxes, None)
        extents, pads_with_nan = [*descriptor.shape, *descriptor.strides], descriptor.padding == "nan"
        if box is None:
            self.numbers += [address, *extents, pads_with_nan]
        else:
            size = box["elem_size"]
            strides = [stride * size for stride in descriptor.strides[-2::-1]]
            shapes = descriptor.shape[::-1], strides, box["block_size"][::-1], (0, 32, 64, 128)[box["swizzle"]]
            self.maps.append(
                TensorMapValue(size, address, *shapes, ELEMENT_TYPES.get(descriptor.base.dtype), pads_with_nan)
            )
        self.numbers += extents


class SimulatedDriver:
    """For a capability such as 90, or an AMD GPU's name.

    `texts` collects the assembly of each launch. `edit` may change it first, and `options` go to `simulate`.
    """

    def __init__(self, capability, edit, options):
        self.capability, self.edit, self.options = capability, edit, options
        self.texts = []
        self.utils = SimpleNamespace(
            load_binary=lambda name, binary, shared, device: (name, binary.decode(), 0, 0, 1024),
            get_device_properties=lambda device: {"max_shared_mem": 227 * 1024},
        )

    def get_current_device(self):
        return self  # Triton keeps its launchers by device.

    def get_current_stream(self, device):
        return 0

    def get_current_target(self):
        is_amd = isinstance(self.capability, str)
        return GPUTarget("hip", self.capability, 64) if is_amd else GPUTarget("cuda", self.capability, 32)

    def get_benchmarker(self):
        def run_once(call, quantiles):
            call()
            return [1.0 for _ in quantiles]

        return run_once

    def launcher_cls(self, source, metadata):
        def launch(x, y, z, stream, ptx, packed_metadata, launch_metadata, on_enter, on_exit, *values):
            arguments, x = Arguments(metadata), x * metadata.num_ctas
            for value, type_name in zip(values, source.signature.values(), strict=True):
                arguments.add(value, type_name)
            scratch = torch.empty(x * y * z * getattr(metadata, "global_scratch_size", 0) + 1, dtype=torch.int8)
            arguments.add(scratch, "*i8")
            self.texts.append(ptx)
            simulate(
                self.edit(ptx),
                HostLaunch(
                    (x, y, z), (*arguments.numbers, 0), AddressSpace(arguments.storages, lambda _: live_storages())
                ),
                entry=metadata.name,
                threads=metadata.warp_size * metadata.num_warps,
                shared_bytes=metadata.shared,
                tensor_maps=arguments.maps,
                **self.options,
            )

        return launch


def live_storages():
    return [storage_of(value) for value in gc.get_objects() if type(value) is torch.Tensor and value.numel()]


def keep_the_assembly(backend, stages, *_):
    stages[backend.binary_ext] = lambda text, metadata: text.encode()


@contextlib.contextmanager
def simulated_gpu(capability, edit=str, **options):
    previous = driver._active
    driver.set_active(SimulatedDriver(capability, edit, options))
    try:
        with triton.knobs.runtime.scope():
            triton.knobs.runtime.add_stages_inspection_hook = keep_the_assembly
            yield driver.active
    finally:
        driver.set_active(previous)
