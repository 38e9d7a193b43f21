"""Named barriers, fences, and the register budget of a warpgroup."""

from __future__ import annotations

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.ptx.barriers import Gathering
from tilekit.simulator.ptx.hardware import WARP, WARPGROUP, bad_ptx
from tilekit.simulator.ptx.instructions.registry import SCOPES, SEMANTICS, do_nothing, instruction, predicate
from tilekit.simulator.ptx.instructions.warp import collective
from tilekit.simulator.ptx.machine import PtxStep, PtxStrand
from tilekit.simulator.ptx.operands import Operation
from tilekit.simulator.ptx.scalars import U32
from tilekit.simulator.strands import Outcome, Passed, Stall, await_warps, await_whole_warps


def _pass_together(strand: PtxStrand, numbers: Array, counts: Array | None) -> bool:
    """The usual case, in one go: in each program, exactly the warps that the barrier expects are in this strand."""
    machine, warps = strand.machine, strand.lanes.distinct_warps
    if machine.barriers.gatherings or machine.barriers.tickets or numbers.min() != numbers.max() or numbers[0] > 15:
        return False
    each, spare = (machine.clocks.warps, 0) if counts is None else divmod(int(counts[0]), WARP)
    if spare or not each or warps.size % each or (counts is not None and counts.min() != counts.max()):
        return False
    rows = warps.reshape(-1, each)
    first, last = rows[:, 0] // machine.clocks.warps, rows[:, -1] // machine.clocks.warps
    if (first != last).any() or (first[1:] == first[:-1]).any():
        return False
    machine.clocks.meet(rows)
    return True


def _await_opening(strand: PtxStrand) -> Stall | None:
    machine = strand.machine
    tickets, living = machine.barriers.tickets, machine.living_warps()
    is_held = np.zeros(machine.width // WARP, bool)
    for warp in strand.lanes.distinct_warps.tolist():
        program = warp // machine.clocks.warps
        machine.version += machine.barriers.open_if_full(program, tickets[warp], int(living[program]))
        is_held[warp] = not tickets[warp].is_open

    def reason(thread: int) -> str:
        gathering = tickets[thread // WARP]
        expected = gathering.expected or living[thread // machine.stride] * WARP
        return f"barrier {gathering.number}, where {gathering.warps * WARP} of {expected} threads have arrived"

    return Stall(is_held.repeat(WARP), reason) if is_held.any() else None


def _tally(name: str, gathering: Gathering) -> int:
    return {"popc": gathering.ayes, "and": not gathering.noes, "or": gathering.ayes > 0}[name]


@instruction("bar barrier", "cta sync arrive red aligned popc and or")
def _barrier(op: Operation) -> PtxStep:
    kind, site = op.opcode.choice("sync arrive red"), op.site
    texts = op.take(3, 4)[1:-1] if kind == "red" else op.take(1 + (kind == "arrive"), 2)
    number, *count = (op.source(text, U32) for text in texts)
    read_vote = predicate(op, op.operands[-1]) if kind == "red" else None
    reduction = (op.result(op.operands[0], op.opcode.type), op.opcode.choice("popc and or")) if read_vote else None

    def arrive(strand: PtxStrand, numbers: Array, counts: Array | None) -> None:
        machine = strand.machine
        living = machine.living_warps()
        for index, warp in enumerate(strand.lanes.distinct_warps.tolist()):
            if warp in machine.barriers.tickets:
                continue
            expected = None if counts is None else int(counts[index])
            gathering = machine.barriers.arrive(warp, int(numbers[index]), expected, site)
            if read_vote:
                votes = read_vote(strand)[strand.lanes.threads[strand.lanes.warps == warp]]
                gathering.ayes += int(votes.sum())
                gathering.noes += int((~votes).sum())
            if kind != "arrive":
                machine.barriers.tickets[warp] = gathering
            program = warp // machine.clocks.warps
            machine.version += machine.barriers.open_if_full(program, gathering, int(living[program]))

    def step(strand: PtxStrand) -> Outcome:
        if stall := await_warps(strand):
            return stall
        machine, leaders = strand.machine, strand.lanes.leaders
        numbers, counts = strand.registers[number][leaders], strand.registers[count[0]][leaders] if count else None
        if kind == "sync" and _pass_together(strand, numbers, counts):
            return Passed()
        arrive(strand, numbers, counts)
        if kind == "arrive":
            return None
        if stall := _await_opening(strand):
            return stall
        tallies = np.zeros(machine.width // WARP, np.uint32)
        for warp in strand.lanes.distinct_warps.tolist():
            gathering = machine.barriers.tickets.pop(warp)
            machine.clocks.acquire(warp, gathering.clock)
            tallies[warp] = _tally(reduction[1], gathering) if reduction else 0
        if reduction:
            strand.registers[reduction[0]] = tallies.repeat(WARP).astype(op.opcode.type.raw)
        return Passed()

    return step


@instruction("bar.warp.sync")
def _warp_barrier(op: Operation) -> PtxStep:
    return collective(op, op.take(1)[0], lambda strand, _: strand.machine.clocks.converge(strand.lanes.distinct_warps))


@instruction("fence.proxy.async", "shared global")
def _proxy_fence(op: Operation) -> PtxStep:
    if "global" in op.opcode:
        return do_nothing
    return lambda strand: strand.machine.clocks.fence_proxy(strand.lanes.distinct_warps)


@instruction("fence membar fence.mbarrier_init", f"sc gl {SCOPES} {SEMANTICS}")
def _fence(op: Operation) -> PtxStep:
    op.code.has_fences = True
    return lambda strand: strand.machine.clocks.fence(strand.lanes.distinct_warps)


@instruction("fence.proxy membar.proxy", f"alias tensormap::generic {SCOPES} {SEMANTICS}")
def _other_fence(op: Operation) -> PtxStep:
    return do_nothing


@instruction("setmaxnreg", "inc dec sync aligned")
def _set_register_count(op: Operation) -> PtxStep:
    count = op.integer(op.take(1)[0])
    if count % 8 or not 24 <= count <= 256:
        raise bad_ptx(f"a warpgroup can have a multiple of 8 registers from 24 to 256, not {count}")
    grows = op.opcode.choice("inc dec") == "inc"

    def step(strand: PtxStrand) -> Outcome:
        if stall := await_whole_warps(strand, WARPGROUP // WARP):
            return stall
        machine, warps = strand.machine, strand.lanes.distinct_warps
        wanted = machine.register_counts.copy()
        wanted.flat[warps] = count
        budget = machine.code.starting_registers(machine.stride) * wanted.shape[1]
        lacking = (wanted.sum(1) - budget) * WARP
        if grows and (is_short := (lacking > 0).repeat(machine.stride) & strand.lanes.mask).any():
            return Stall(
                is_short, lambda thread: f"other warps to give up {lacking[thread // machine.stride]} registers"
            )
        machine.register_counts = wanted
        machine.version += 1
        return None

    return step
