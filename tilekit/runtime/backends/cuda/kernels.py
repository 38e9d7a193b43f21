"""A compiled kernel on one of NVIDIA's GPUs."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Sequence
from typing import ClassVar

from tilekit.compiler.targets.cuda_plan import CudaPlan, tensor_maps_of
from tilekit.errors import OutOfResources
from tilekit.runtime import knobs
from tilekit.runtime.arguments.binding import Grid, LaunchFlags
from tilekit.runtime.arguments.encoding import as_integer, evaluate_maps
from tilekit.runtime.backends.cuda import driver, tensor_maps
from tilekit.runtime.backends.gpu.driver import Driver
from tilekit.runtime.backends.gpu.frames import LaunchFrame, frame_struct, new_frame
from tilekit.runtime.backends.gpu.kernels import LoadedKernel
from tilekit.runtime.backends.interface import BoundLaunch, Usage
from tilekit.runtime.compiling.artifacts import Artifact
from tilekit.runtime.compiling.specialization import Specialization
from tilekit.runtime.devices import Device

# From cuda.h.
_DEFAULT_SHARED_LIMIT = 48 << 10
_COOPERATIVE, _DEPENDENT_LAUNCH = 2, 6
_ATTRIBUTE = struct.Struct("<I4xi60x")
_WRONG_CONTEXT = (201, 400)

_DEPENDENT_IN_GRAPHS = (12, 3)  # an older driver cannot capture a programmatic dependent launch
_refusing_cubins: set[int] = set()


def _is_dependent_launch(artifact: Artifact, flags: LaunchFlags) -> bool:
    """Programmatic dependent launch is safe only for a kernel that waits for its predecessor by itself."""
    if "griddepcontrol.wait" not in artifact.assembly:
        return False
    if not (isinstance(artifact.plan, CudaPlan) and artifact.plan.waits_first):
        return flags.dependent
    return not flags.cooperative and not knobs.runtime.serial_launches and driver.version() >= _DEPENDENT_IN_GRAPHS


class CudaKernel(LoadedKernel):
    driver: ClassVar[Driver] = driver

    def __init__(self, compiled: Specialization, device: Device, flags: LaunchFlags) -> None:
        super().__init__(compiled, device, flags)
        assembles = self.assembles_for(device)
        artifact = compiled.artifact(device.target, assembles=assembles, shared_limit=device.shared_bytes)
        self.plan = plan = artifact.plan
        self.tests_numbers = bool(tensor_maps_of(plan) or plan.premises.not_negative)
        driver.activate(device.index)
        module = driver.load_cubin(artifact.binary) if artifact.binary else None
        if module is None:
            module = driver.load_ptx(artifact.assembly, compiled.name)
            if artifact.binary:
                _refusing_cubins.add(device.index)
        self._function = driver.function_in(module, plan.entry)
        most_threads = driver.function_fact(self._function, "MAX_THREADS_PER_BLOCK")
        if plan.threads > most_threads:
            detail = (
                f"each thread of `{compiled.name}` has {self.usage().registers} registers\nhelp: use fewer `num_warps`"
            )
            raise OutOfResources(plan.threads, most_threads, "threads", detail)
        if plan.shared_bytes + driver.function_fact(self._function, "SHARED_SIZE_BYTES") > _DEFAULT_SHARED_LIMIT:
            driver.allow_shared_memory(self._function, plan.shared_bytes)
        self.handle = ctypes.c_void_p.from_param(self._function)
        self.shape = struct.pack("<4I4x", plan.threads, 1, 1, plan.shared_bytes)
        wanted = [_COOPERATIVE] * flags.cooperative + [_DEPENDENT_LAUNCH] * _is_dependent_launch(artifact, flags)
        self._attribute_list = ctypes.create_string_buffer(b"".join(_ATTRIBUTE.pack(each, 1) for each in wanted))
        self.attributes = struct.pack("<QI4x", ctypes.addressof(self._attribute_list) if wanted else 0, len(wanted))
        if plan.blocks and plan.blocks.loops:
            self.resident = driver.resident_blocks(
                self._function, device, plan.threads, plan.shared_bytes, plan.blocks.cluster
            )
        self._write_blocks = self.block_writer(len(plan.parameters))
        self._frames: list[LaunchFrame] = []
        self._pack = frame_struct("q" if name.startswith("int") else "Q" for name in plan.parameters).pack_into

    @classmethod
    def assembles_for(cls, device: Device) -> bool:
        """Until its driver has refused a cubin, as it does those of a newer ptxas, or for an older family of GPUs."""
        return device.index not in _refusing_cubins

    @classmethod
    def launcher(cls) -> Callable[..., int]:
        return driver.entry_point("cuLaunchKernelEx")

    def usage(self) -> Usage:
        return Usage(*(driver.function_fact(self._function, name) for name in ("NUM_REGS", "LOCAL_SIZE_BYTES")))

    def has_maps_refused(self, launch: BoundLaunch) -> bool:
        """By the driver, which has the last word on what TMA can describe."""
        return self.tests_numbers and self._examined(launch.grid, list(map(as_integer, launch.parameters))) is None

    def launch_if_suited(self, grid: Grid, stream: int, numbers: Sequence[int]) -> bool:
        maps = self._examined(grid, numbers) if self.tests_numbers else b""
        if maps is None:
            return False
        try:
            frame = self._frames.pop()
        except IndexError:
            map_count, passes_grid = len(tensor_maps_of(self.plan)), self.plan.blocks is not None
            frame = new_frame(len(numbers), range(len(numbers)), self.attributes, map_count, passes_grid)
        memory, map_memory, config, parameters = frame
        self._pack(memory, 0, *numbers, *grid, self.shape, stream)
        if self._write_blocks and not self._write_blocks(memory, grid):
            self._frames.append(frame)
            return False
        map_memory[:] = maps
        if status := driver.entry_point("cuLaunchKernelEx")(config, self.handle, parameters, None):
            self.recover(frame, status)
        self._frames.append(frame)
        return True

    def recover(self, frame: LaunchFrame, status: int) -> None:
        """Launch again if only this thread's context was wrong. Checking beforehand would slow every launch."""
        if status in _WRONG_CONTEXT:
            driver.activate(self.device.index)
            _, _, config, parameters = frame
            status = driver.entry_point("cuLaunchKernelEx")(config, self.handle, parameters, None)
        if status:
            raise driver.failure(status, f"cannot launch `{self.compiled.name}`")

    def _tested_parameters(self) -> set[int]:
        formulas = [formula for each in tensor_maps_of(self.plan) for formula in each.formulas]
        used = {index for formula in formulas for _, indices in formula.terms for index in indices if index >= 0}
        return used | super()._tested_parameters()

    def _examine(self, grid: Grid, numbers: Sequence[int]) -> bytes | None:
        """The tensor maps."""
        if super()._examine(grid, numbers) is None:
            return None
        values = evaluate_maps(tensor_maps_of(self.plan), numbers, grid)
        if values is None:
            return None
        driver.activate(self.device.index)
        encoded = [tensor_maps.encode(each) for each in values]
        return b"".join(filter(None, encoded)) if all(encoded) else None
