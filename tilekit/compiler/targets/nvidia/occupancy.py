"""How many programs fit on one multiprocessor at once."""

from __future__ import annotations

from tilekit.compiler.targets.interface import Occupancy
from tilekit.compiler.targets.nvidia.gpus import MOST_REGISTERS, WARP_SIZE, Gpu

_RESERVED_SHARED_BYTES = 1024
_SHARED_GRAIN, _REGISTER_GRAIN = 128, 8
_SCHEDULERS = 4  # each has its own quarter of the registers


def _rounded_up(number: int, grain: int) -> int:
    return -(-number // grain) * grain


def most_registers(gpu: Gpu, threads: int) -> int:
    """For each thread, if one program is to fit."""
    warps = _rounded_up(-(-threads // WARP_SIZE), _SCHEDULERS)
    return min(MOST_REGISTERS, gpu.multiprocessor.registers // WARP_SIZE // warps // _REGISTER_GRAIN * _REGISTER_GRAIN)


def most_shared_bytes(gpu: Gpu, programs: int) -> int:
    """For each, if so many programs are to fit."""
    share = (gpu.shared_memory_bytes + _RESERVED_SHARED_BYTES) // programs
    return share // _SHARED_GRAIN * _SHARED_GRAIN - _RESERVED_SHARED_BYTES


def occupancy(gpu: Gpu, threads: int, registers: int, shared_bytes: int) -> Occupancy:
    warps, multiprocessor = -(-threads // WARP_SIZE), gpu.multiprocessor
    per_warp = _rounded_up(max(1, registers), _REGISTER_GRAIN) * WARP_SIZE
    shared = _rounded_up(shared_bytes, _SHARED_GRAIN) + _RESERVED_SHARED_BYTES
    limits = {
        "warps": multiprocessor.warps // warps,
        "programs": multiprocessor.programs,
        "registers": multiprocessor.registers // _SCHEDULERS // per_warp * _SCHEDULERS // warps,
        "shared memory": (gpu.shared_memory_bytes + _RESERVED_SHARED_BYTES) // shared,
    }
    return Occupancy(limits)
