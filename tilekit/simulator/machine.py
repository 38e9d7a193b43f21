"""The state of one batch of programs, and of the launch that it belongs to. An instruction set adds its own."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tilekit.memory import AddressSpace, Array, TensorView
from tilekit.simulator.bits import UNITS, align, poison
from tilekit.simulator.code import Code
from tilekit.simulator.faults import Fault, Site
from tilekit.simulator.hardware import Hardware
from tilekit.simulator.ordering import Clocks, Unit
from tilekit.simulator.profile import Profile
from tilekit.simulator.shared import SharedMemory
from tilekit.simulator.strands import Lanes, Strand

_REMEMBERED_POLLS = 1 << 16


@dataclass(eq=False)
class Device:
    """What all batches share. `images` has the bytes of the kernel's parameters and data, by address space."""

    hardware: Hardware
    memory: AddressSpace
    images: dict[str, Array]
    grid: tuple[int, int, int]
    threads: int
    shared_bytes: int
    seed: int = 0
    profile: Profile | None = None
    views: Sequence[TensorView] = ()  # The arguments, for messages.
    cluster: tuple[int, int, int] = (1, 1, 1)  # The shape of the groups of programs that reach each other's memory.
    changes: int = 0  # Counts whatever might end another thread's spinning.
    nanoseconds: int = 0

    def read_clock(self) -> int:
        """Time passes only when it is looked at, and ever faster, so that a wait with a long timeout soon ends."""
        self.nanoseconds += min(1000 + self.nanoseconds // 64, 10**9)
        self.changes += 1
        return self.nanoseconds


class Machine:
    """`programs` come cluster by cluster, in the order of their ranks."""

    def __init__(
        self, device: Device, code: Code, programs: Sequence[tuple[int, int, int]], units: Sequence[Unit] = ()
    ) -> None:
        self.device, self.code, self.programs = device, code, programs
        self.warp_size = device.hardware.warp_size
        self.stride = align(device.threads, self.warp_size)
        self.width = self.stride * len(programs)
        self.thread_ids = np.arange(self.width, dtype=np.uint32) % np.uint32(self.stride)
        self.alive = self.thread_ids < device.threads
        self.random = np.random.default_rng([abs(device.seed), *programs[0]]) if device.seed else None
        self.clocks = Clocks(len(programs), self.stride // self.warp_size, units, math.prod(device.cluster))
        self.cluster_stride = self.stride * self.clocks.cluster
        end = code.dynamic_shared_start + device.shared_bytes
        self.shared = SharedMemory(
            device.hardware, len(programs), end, code.shared_granule, self.clocks, code.strong_sites
        )
        self.local_span = align(code.local_bytes, 32)
        self.local = poison(self.width * self.local_span)
        self.executed = None if device.profile is None else np.zeros(len(code.steps), np.int64)
        self.version = 0  # Counts whatever might end a stall.
        self.impatient_at = -1  # While the version is this, a wait with a timeout does not wait.
        self.vain_polls = 0
        self._polls: set[int] = set()

    def fresh_registers(self) -> list[Any]:
        code, shape = self.code, (self.width,)

        def uniform(content: bytes, bits: int) -> Array:
            return np.ndarray(shape, np.bool_ if bits == 1 else UNITS[bits // 8], content, strides=(0,))

        unset = {bits: uniform(b"\1" if bits == 1 else poison(16).tobytes(), bits) for bits in set(code.slot_bits)}
        registers = [unset[bits] for bits in code.slot_bits]
        for (value, bits), slot in code.constants.items():
            registers[slot] = uniform(value.to_bytes(16, "little"), bits)
        return registers

    def register_mask(self, lanes: Lanes) -> Array:
        """Which elements of a register are these threads'."""
        return lanes.mask

    def note_progress(self) -> None:
        self.version += 1
        self.device.changes += 1

    def note_poll(self, strand: Strand[Any], site: Site, addresses: Array) -> None:
        """A look at memory that changed nothing. Looking at the same place again suggests a spin loop."""
        strand.has_polled = True
        key = hash((site, addresses.tobytes()))
        self.vain_polls += key in self._polls
        if len(self._polls) > _REMEMBERED_POLLS:
            self._polls.clear()
        self._polls.add(key)

    def retire(self, lanes: Lanes) -> None:
        self.alive = self.alive > lanes.mask
        self.note_progress()

    def living_warps(self) -> Array:
        """How many each program has."""
        counts: Array = self.alive.reshape(len(self.programs), -1, self.warp_size).any(2).sum(1)
        return counts

    def cause_of_deadlock(self, program: int) -> Fault | None:
        """A better account of why a program is stuck than who waits on what, if the instruction set has one."""
        return None

    def finish(self) -> None:
        """Every thread has exited, and its shared memory now belongs to another program."""
        self.shared.check_visits_are_over()
        if self.device.profile is not None and self.executed is not None:
            self.device.profile.sector_bytes = self.device.hardware.sector_bytes
            for site, count in zip(self.code.sites, self.executed.tolist(), strict=True):
                if count and site.line:
                    self.device.profile.at(site.line).instructions += count
