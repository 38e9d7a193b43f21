"""What is known about a GPU, and the one that is emulated where there is none: the model of `TILEKIT_TARGET`."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tilekit.compiler import targets
from tilekit.compiler.targets.interface import GpuTarget
from tilekit.errors import LaunchError


@dataclass(frozen=True)
class GPUTarget:
    """A kind of GPU, as Triton names it."""

    backend: str
    arch: int | str
    warp_size: int


@dataclass(frozen=True)
class Device:
    index: int
    name: str
    kind: GPUTarget  # its own, which may be newer than any target
    capability: tuple[int, int]
    memory_bytes: int
    multiprocessors: int
    registers_per_multiprocessor: int
    threads_per_multiprocessor: int
    most_threads: int  # of one program
    shared_bytes: int  # the most that one program may have
    # Every emulated device has an H100's.
    l2_bytes: int = 50 << 20
    clock_khz: int = 1_980_000
    memory_clock_khz: int = 2_619_000
    memory_bus_bits: int = 5120

    @property
    def target(self) -> str:
        return target_for(self.kind).name

    @property
    def card(self) -> str:
        """The target whose speeds are nearest to this device's."""
        return next((name for name, each in targets.CARDS.items() if each.model.name == self.name), self.target)


def kind_of(target: GpuTarget) -> GPUTarget:
    return GPUTarget(target.vendor, target.arch, target.info.warp_size)


@functools.cache
def target_for(kind: GPUTarget) -> GpuTarget:
    if kind.backend not in targets.TOOLCHAINS:
        vendors = ", ".join(f"`{each}`" for each in targets.TOOLCHAINS)
        raise LaunchError(f"tilekit compiles for {vendors}, and this target is `{kind.backend}`")
    if isinstance(kind.arch, str) and not kind.arch.isdigit():
        return targets.gpu_named(kind.arch)
    return targets.target_for(divmod(int(kind.arch), 10))


def emulated_device() -> Device:
    return _model_of(os.environ.get("TILEKIT_TARGET") or targets.DEFAULT_TARGET)


@contextmanager
def emulating_vendor_of(target: str) -> Iterator[None]:
    """For a tool that runs a script and then compiles for `target`, since scripts choose their kernels by vendor."""
    before = os.environ.get("TILEKIT_TARGET", "")
    if not targets.is_gpu(target) or targets.gpu_named(target).vendor == emulated_device().kind.backend:
        yield
        return
    os.environ["TILEKIT_TARGET"] = target
    try:
        yield
    finally:
        os.environ["TILEKIT_TARGET"] = before


@functools.cache
def _model_of(name: str) -> Device:
    if name not in targets.GPUS:
        raise LaunchError(f"TILEKIT_TARGET is `{name}`: choose from {', '.join(targets.GPU_NAMES)}")
    target = targets.gpu_named(name)
    return Device(
        index=0,
        name=f"{target.model.name} (emulated)",
        kind=kind_of(target),
        capability=target.model.capability,
        memory_bytes=target.model.memory_bytes,
        multiprocessors=target.model.multiprocessors,
        registers_per_multiprocessor=target.multiprocessor.registers,
        threads_per_multiprocessor=target.multiprocessor.warps * target.info.warp_size,
        most_threads=target.info.most_threads,
        shared_bytes=target.info.shared_memory_bytes,
    )
