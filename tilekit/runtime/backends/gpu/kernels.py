"""A compiled kernel on one GPU, and the choice among its versions."""

from __future__ import annotations

import abc
import operator
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, ClassVar

from tilekit.compiler.targets import target_named
from tilekit.compiler.targets.interface import LaunchPlan
from tilekit.runtime.arguments.binding import Grid, LaunchFlags
from tilekit.runtime.backends.gpu.driver import Driver
from tilekit.runtime.backends.gpu.frames import NO_ATTRIBUTES, BlockWriter, LaunchFrame, block_writer
from tilekit.runtime.backends.interface import BoundLaunch, Usage
from tilekit.runtime.compiling import artifacts, cache, parallel
from tilekit.runtime.compiling.specialization import Specialization
from tilekit.runtime.devices import Device

_MOST_REMEMBERED = 1024
_PLAIN = LaunchFlags()


class LoadedKernel(abc.ABC):
    """A vendor's subclass loads the code when it is made. The class itself stands for the vendor."""

    driver: ClassVar[Driver]
    plan: LaunchPlan

    # Unless a launch's numbers must be tested, a shortcut may hand its own frame to `launcher`, with these in it.
    tests_numbers = True
    handle: Any = None
    shape, attributes = b"", NO_ATTRIBUTES
    resident = 0  # blocks that the GPU holds at once, if the plan has blocks that loop

    def __init__(self, compiled: Specialization, device: Device, flags: LaunchFlags) -> None:
        self.compiled, self.device, self.flags = compiled, device, flags
        self._verdicts: dict[Any, bytes | None] = {}

    @abc.abstractmethod
    def usage(self) -> Usage: ...

    @abc.abstractmethod
    def launch_if_suited(self, grid: Grid, stream: int, numbers: Sequence[int]) -> bool:
        """`numbers` has the bits of each run-time parameter. The caller has tested the arrays for overlap."""

    def block_writer(self, slot_count: int) -> BlockWriter | None:
        """For frames of so many numbers. None if the kernel's blocks are its programs."""
        return block_writer(slot_count, self.plan.blocks, self.resident) if self.plan.blocks else None

    def _examine(self, grid: Grid, numbers: Sequence[int]) -> bytes | None:
        """None if the code does not suit these numbers. Otherwise whatever more its launch needs of them."""
        return None if self.plan.premises.negative_dividends(numbers, grid) else b""

    def _tested_parameters(self) -> set[int]:
        """Those on which `_examine` depends."""
        return {step.operands[0] for step in self.plan.premises.steps if step.kind == "argument"}

    @cached_property
    def _tested_numbers(self) -> Any:
        return operator.itemgetter(*used) if (used := self._tested_parameters()) else len

    def _examined(self, grid: Grid, numbers: Sequence[int]) -> bytes | None:
        key = self._tested_numbers(numbers), grid
        try:
            return self._verdicts[key]
        except KeyError:
            if len(self._verdicts) >= _MOST_REMEMBERED:
                self._verdicts.clear()
            return self._verdicts.setdefault(key, self._examine(grid, numbers))

    def has_maps_refused(self, launch: BoundLaunch) -> bool:
        return False

    @classmethod
    def launcher(cls) -> Callable[..., int] | None:
        """The driver's function of a frame's config, a handle, the frame's parameters and None, if it has one."""
        return None

    def recover(self, frame: LaunchFrame, status: int) -> None:
        """After `launcher` has failed: launch the frame again, or raise."""
        raise NotImplementedError

    @classmethod
    def assembles_for(cls, device: Device) -> bool:
        """Whether the driver is given machine code, and not text."""
        return True

    @classmethod
    def compile_for(cls, compiled: Specialization, device: Device) -> None:
        """Now, or among others at the end of `parallel.side_by_side`."""
        if compiled.is_built_for(device.target):
            return
        target_named(device.target).passes()  # imports them once, where each worker would do it again
        compilation = compiled.new_compilation(device.target)
        assembles = cls.assembles_for(device)
        build = partial(compiled.artifact, device.target, assembles=assembles)
        is_stored = cache.load(artifacts.entry_name(compilation, assembles)) is not None
        if is_stored or not parallel.postpone(partial(build, shared_limit=device.shared_bytes)):
            build()

    @classmethod
    def of(cls, compiled: Specialization, device: int, flags: LaunchFlags = _PLAIN) -> LoadedKernel:
        if (cls, device, flags) not in compiled.loaded:
            compiled.loaded[cls, device, flags] = cls(compiled, cls.driver.describe(device), flags)
        kernel: LoadedKernel = compiled.loaded[cls, device, flags]
        return kernel

    @classmethod
    def is_loaded(cls, launch: BoundLaunch, device: int) -> bool:
        return (cls, device, launch.flags) in launch.compiled.loaded

    @classmethod
    def versions_for(cls, launch: BoundLaunch, device: int) -> list[LoadedKernel]:
        """The last suits the launch, and the others rely on something that is not so."""
        load = partial(cls.of, device=device, flags=launch.flags)
        versions = launch.compiled.versions_for(
            launch.parameters,
            launch.grid,
            lambda each: load(each).plan,
            lambda each: load(each).has_maps_refused(launch),
        )
        return list(map(load, versions))
