"""Runs a grid: cuts it into batches, and shares time between batches that wait for each other."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from operator import floordiv

from tilekit.errors import LaunchError
from tilekit.simulator.code import Code
from tilekit.simulator.faults import Fault
from tilekit.simulator.machine import Device, Machine
from tilekit.simulator.scheduler import Scheduler

_Programs = Sequence[tuple[int, int, int]]
_BATCH_THREADS = 8192
_BATCH_BYTES = 96 << 20
_IDLE_SLICES = 8


def _places(shape: Iterable[int]) -> Iterator[tuple[int, int, int]]:
    columns, rows, layers = shape
    return ((x, y, z) for z in range(layers) for y in range(rows) for x in range(columns))


def _in_clusters(device: Device, chosen: _Programs | None) -> Iterator[tuple[int, int, int]]:
    """A chosen program brings the rest of its cluster."""
    width, height, depth = device.cluster
    clusters: Iterable[tuple[int, int, int]] = _places(map(floordiv, device.grid, device.cluster))
    if chosen is not None:
        clusters = dict.fromkeys((x // width, y // height, z // depth) for x, y, z in chosen)
    members = list(_places(device.cluster))
    return ((x * width + i, y * height + j, z * depth + k) for x, y, z in clusters for i, j, k in members)


def _batches(device: Device, code: Code, chosen: _Programs | None) -> Iterator[_Programs]:
    warp_size, cluster = device.hardware.warp_size, math.prod(device.cluster)
    for program in chosen or ():
        if not all(0 <= index < size for index, size in zip(program, device.grid, strict=True)):
            raise LaunchError(f"program {program} is not in the grid {device.grid}")
    remaining = _in_clusters(device, chosen)
    granules = (code.dynamic_shared_start + device.shared_bytes) // code.shared_granule
    history_bytes = 8 * granules * (cluster * math.ceil(device.threads / warp_size) + 1)
    program_bytes = device.threads * (sum(code.slot_bits) // 8 + code.local_bytes) + history_bytes
    size = min(_BATCH_THREADS // max(device.threads, warp_size), _BATCH_BYTES // program_bytes)
    while batch := list(islice(remaining, max(1, size // cluster) * cluster)):
        yield batch


@contextmanager
def _naming_the_program(machine: Machine) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        program, fault.thread = divmod(fault.thread or 0, machine.stride)
        fault.program = machine.programs[program]
        raise


def run_grid(device: Device, code: Code, programs: _Programs | None, start: Callable[[_Programs], Machine]) -> None:
    """Run `programs`, or else the whole grid. `start` makes the machine of one batch."""
    batches = _batches(device, code, programs)
    resident: deque[Scheduler[Machine]] = deque()
    idle_slices = unfinished_slices = 0
    while True:
        # A batch that only spins may be waiting for programs that have not started.
        needs_company = idle_slices >= len(resident) or unfinished_slices > _IDLE_SLICES * len(resident)
        has_room = sum(scheduler.machine.width for scheduler in resident) < device.hardware.resident_threads
        if needs_company and has_room and (batch := next(batches, None)):
            machine = start(batch)
            resident.appendleft(Scheduler(machine, machine.fresh_registers()))
            idle_slices, unfinished_slices = len(resident) - 1, 0
        if not resident:
            return
        scheduler, changes = resident.popleft(), device.changes
        with _naming_the_program(scheduler.machine):
            if scheduler.run():
                idle_slices = unfinished_slices = 0
                continue
            resident.append(scheduler)
            idle_slices = idle_slices + 1 if device.changes == changes else 0
            unfinished_slices += 1
            if idle_slices > _IDLE_SLICES * len(resident):
                raise scheduler.deadlock()
