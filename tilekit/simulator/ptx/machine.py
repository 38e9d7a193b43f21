"""What PTX adds to the state of a batch: barriers, bulk stores in flight, and special registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.faults import Fault
from tilekit.simulator.machine import Device, Machine
from tilekit.simulator.ordering import TAG_MASK, THREAD_BITS
from tilekit.simulator.ptx.barriers import ClusterBarriers, MBarriers, NamedBarriers
from tilekit.simulator.ptx.code import PtxCode
from tilekit.simulator.ptx.hardware import BULK_LOADS, BULK_STORES, COPIES, MULTIPROCESSORS, TENSOR_CORES, WARP
from tilekit.simulator.shared import RANK_SHIFT
from tilekit.simulator.strands import Step, Strand


class PtxMachine(Machine):
    code: PtxCode

    def __init__(self, device: Device, code: PtxCode, programs: Sequence[tuple[int, int, int]]) -> None:
        super().__init__(
            device, code, programs, [COPIES, BULK_STORES, TENSOR_CORES, *[BULK_LOADS] * code.has_mbarriers]
        )
        self.barriers = NamedBarriers(self.clocks)
        self.cluster_barriers = ClusterBarriers(self.clocks)
        self.ranks = np.arange(self.width) // self.stride % self.clocks.cluster  # Of each thread's program.
        self.mbarriers = MBarriers(self.clocks)
        self.bulk_writes: list[tuple[int, int, Callable[[], None]]] = []  # The warp, the time and the deed.
        self.has_fenced_wgmma = np.zeros(self.width // WARP, bool)
        self.register_counts = np.full((len(programs), self.stride // WARP), code.starting_registers(self.stride))

    def fresh_registers(self) -> list[Any]:
        registers = super().fresh_registers()
        for name, slot in self.code.specials.items():
            registers[slot] = np.broadcast_to(SPECIALS[name](self), self.width).astype(registers[slot].dtype)
        for (address, _), slot in self.code.shared_symbols.items():
            registers[slot] = (address + (self.ranks << RANK_SHIFT)).astype(registers[slot].dtype)
        return registers

    def cause_of_deadlock(self, program: int) -> Fault | None:
        return self.mbarriers.missing_bytes(program // self.clocks.cluster)

    def land_bulk_writes(self, is_due: Callable[[int, int], bool]) -> None:
        writes, self.bulk_writes = self.bulk_writes, []
        for warp, time, write in writes:
            if is_due(warp, time):
                write()
            else:
                self.bulk_writes.append((warp, time, write))

    def finish(self) -> None:
        for (cluster, address), barrier in self.mbarriers.live.items():
            if barrier.copies:
                program = cluster * self.clocks.cluster + (address >> RANK_SHIFT)
                message = f"the program ends while a bulk copy that signals {barrier} may still be writing"
                raise Fault("async-hazard", message, program * self.stride, site=barrier.copies[0][0])
        for program in sorted({warp // self.clocks.warps for warp, _, _ in self.bulk_writes}):
            if stamp := self.shared.unfinished_read(program, BULK_STORES):
                raise Fault(
                    "async-hazard",
                    "the program ends while a bulk store may still be reading its shared memory",
                    program * self.stride + (stamp & TAG_MASK) % (1 << THREAD_BITS),
                    site=self.clocks.site_of(stamp),
                    help="commit the store, and wait with `cp.async.bulk.wait_group.read 0`",
                )
        self.land_bulk_writes(lambda warp, time: True)
        super().finish()


PtxStrand = Strand[PtxMachine]
PtxStep = Step[PtxMachine]


def _program_id(axis: int) -> Callable[[PtxMachine], Any]:
    return lambda machine: np.repeat([program[axis] for program in machine.programs], machine.stride)


def _grid_size(axis: int) -> Callable[[PtxMachine], Any]:
    return lambda machine: machine.device.grid[axis]


def _cluster_registers(axis: int) -> dict[str, Callable[[PtxMachine], Any]]:
    program_id, name = _program_id(axis), "xyz"[axis]
    return {
        f"%clusterid.{name}": lambda machine: program_id(machine) // machine.device.cluster[axis],
        f"%nclusterid.{name}": lambda machine: machine.device.grid[axis] // machine.device.cluster[axis],
        f"%cluster_ctaid.{name}": lambda machine: program_id(machine) % machine.device.cluster[axis],
        f"%cluster_nctaid.{name}": lambda machine: machine.device.cluster[axis],
    }


def _lane_bit(machine: Machine) -> Array:
    return np.uint32(1) << machine.thread_ids % WARP


_ZEROS = ("%tid.y", "%tid.z", "%gridid")
SPECIALS: dict[str, Callable[[PtxMachine], Any]] = {
    "%tid.x": lambda machine: machine.thread_ids,
    "%ntid.x": lambda machine: machine.device.threads,
    "%laneid": lambda machine: machine.thread_ids % WARP,
    "%warpid": lambda machine: machine.thread_ids // WARP,
    "%smid": lambda machine: _program_id(0)(machine) % MULTIPROCESSORS,
    "%nsmid": lambda _: MULTIPROCESSORS,
    "%dynamic_smem_size": lambda machine: machine.device.shared_bytes,
    "%lanemask_eq": _lane_bit,
    "%lanemask_lt": lambda machine: _lane_bit(machine) - 1,
    "%lanemask_le": lambda machine: 2 * _lane_bit(machine) - 1,
    "%lanemask_ge": lambda machine: -_lane_bit(machine),
    "%lanemask_gt": lambda machine: -(2 * _lane_bit(machine)),
    "%carry": lambda _: 0,
    "WARP_SZ": lambda _: WARP,
    **dict.fromkeys(_ZEROS, lambda _: 0),
    **dict.fromkeys(("%ntid.y", "%ntid.z"), lambda _: 1),
    **{f"%ctaid.{'xyz'[axis]}": _program_id(axis) for axis in range(3)},
    **{f"%nctaid.{'xyz'[axis]}": _grid_size(axis) for axis in range(3)},
    "%cluster_ctarank": lambda machine: machine.ranks,
    "%cluster_nctarank": lambda machine: machine.clocks.cluster,
    **{name: read for axis in range(3) for name, read in _cluster_registers(axis).items()},
}
WIDE_SPECIALS = ("%gridid",)
