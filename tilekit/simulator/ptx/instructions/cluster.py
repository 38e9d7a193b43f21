"""What the programs of a cluster do together: their barrier, addresses in each other's memory, and `st.async`."""

from __future__ import annotations

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.bits import UNITS
from tilekit.simulator.faults import Fault
from tilekit.simulator.ptx.hardware import WARP
from tilekit.simulator.ptx.instructions.mbarrier import deliver, shared_address
from tilekit.simulator.ptx.instructions.memory import access_size
from tilekit.simulator.ptx.instructions.registry import Formula, formula, instruction
from tilekit.simulator.ptx.machine import PtxStep, PtxStrand
from tilekit.simulator.ptx.operands import Opcode, Operation
from tilekit.simulator.ptx.scalars import U32
from tilekit.simulator.shared import RANK_SHIFT, Access
from tilekit.simulator.strands import Outcome, Passed, Stall, await_warps

_RANK_MASK = 0xFF


def _living_warps(strand: PtxStrand) -> Array:
    is_alive: Array = strand.machine.alive.reshape(-1, WARP).max(1)
    return is_alive


@instruction("barrier.cluster.arrive", "release relaxed aligned")
def _arrive(op: Operation) -> PtxStep:
    is_relaxed, site = "relaxed" in op.opcode, op.site

    def step(strand: PtxStrand) -> Outcome:
        if stall := await_warps(strand):
            return stall
        machine, is_alive = strand.machine, _living_warps(strand)
        machine.clocks.tick(site)
        for warp in strand.lanes.distinct_warps.tolist():
            machine.cluster_barriers.arrive(warp, is_alive, is_relaxed)
        machine.note_progress()
        return None

    return step


@instruction("barrier.cluster.wait", "acquire aligned")
def _wait(op: Operation) -> PtxStep:
    def step(strand: PtxStrand) -> Outcome:
        if stall := await_warps(strand):
            return stall
        machine, is_alive, warps = strand.machine, _living_warps(strand), strand.lanes.distinct_warps.tolist()
        lacking = np.zeros(is_alive.size, int)
        lacking[warps] = [machine.cluster_barriers.lacking(warp, is_alive) for warp in warps]
        if lacking.any():
            return Stall(
                lacking.repeat(WARP) > 0,
                lambda thread: f"its cluster's barrier, where {lacking[thread // WARP]} warp(s) have yet to arrive",
            )
        for warp in warps:
            machine.clocks.acquire(warp, machine.cluster_barriers.tickets.pop(warp).clock)
        return Passed()

    return step


@formula("mapa", "shared")
def _map_address(opcode: Opcode) -> Formula:
    raw = opcode.type.raw
    field = raw.type(_RANK_MASK << RANK_SHIFT)
    return Formula(
        opcode.type, (opcode.type, U32), lambda address, rank: address & ~field | rank.astype(raw) << RANK_SHIFT & field
    )


@formula("getctarank", "shared")
def _rank_of(opcode: Opcode) -> Formula:
    return Formula(U32, (opcode.type,), lambda address: (address >> RANK_SHIFT & _RANK_MASK).astype(np.uint32))


@instruction("st.async", "weak shared cluster mbarrier::complete_tx::bytes v2 v4")
def _store_and_signal(op: Operation) -> PtxStep:
    (location, operand, mbarrier), type, site = op.take(3), op.opcode.type, op.site
    address_of, mbarrier_of = shared_address(op, location), shared_address(op, mbarrier)
    sources = op.sources(operand, type, op.opcode.vector_length)
    size = access_size(op, op.address(location, op.opcode.space))

    def step(strand: PtxStrand) -> None:
        if strand.machine.clocks.cluster == 1:
            raise Fault("cluster", "`st.async` needs a cluster of two programs or more")
        values = np.ascontiguousarray(strand.gather(sources).T).view(UNITS[size]).ravel()
        access = Access(site, strand.lanes.threads, address_of(strand), size)
        deliver(strand.machine, access, values, mbarrier_of(strand))

    return step
