"""The `mbarrier` instructions. A warp's lanes release and acquire together, whichever of them does it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.bits import poison
from tilekit.simulator.faults import Fault
from tilekit.simulator.ordering import TIME_SHIFT, actor_of
from tilekit.simulator.ptx.barriers import MBarrier
from tilekit.simulator.ptx.code import WINDOWS
from tilekit.simulator.ptx.hardware import COPIES, SHARED_START, WARP, bad_ptx
from tilekit.simulator.ptx.instructions.registry import SCOPES, SEMANTICS, instruction
from tilekit.simulator.ptx.machine import PtxMachine, PtxStep, PtxStrand
from tilekit.simulator.ptx.operands import Operation
from tilekit.simulator.ptx.scalars import B64, PRED, U32
from tilekit.simulator.shared import RANK_SHIFT, Access, describe_address
from tilekit.simulator.strands import Outcome, Passed, Stall

_MODIFIERS = f"shared {SCOPES} {SEMANTICS}"


def shared_address(op: Operation, text: str) -> Callable[[PtxStrand], Array]:
    """Of an operand that must be in shared memory, even if it is written as a generic address."""
    op.code.has_mbarriers = True
    address = op.address(text, "shared" if "shared" in op.opcode else "generic")
    return address.of if address.space == "shared" else lambda strand: address.of(strand) - WINDOWS["shared"]


def find(machine: PtxMachine, thread: int, address: int) -> MBarrier:
    """The mbarrier, if the thread has the right to use it."""
    cluster, clocks = thread // machine.cluster_stride, machine.clocks
    barrier = machine.mbarriers.live.get((cluster, address))
    if barrier is None:
        help = "a barrier must come between `mbarrier.init` and its use by other threads"
        place = describe_address(address, SHARED_START, clocks)
        raise Fault("barrier", f"no mbarrier is initialised at {place}", thread, help=help)
    if (stamp := machine.shared.last_write(cluster, address)) != barrier.stamp:
        raise Fault("barrier", f"{barrier} has been overwritten", thread, notes=[(clocks.site_of(stamp), "by this")])
    warp, founder = thread // WARP, actor_of(stamp)
    if founder != warp % clocks.cluster_warps and stamp > clocks.known[warp, founder]:
        note = clocks.site_of(stamp), f"{clocks.describe(stamp)[0]} initialised it here"
        raise Fault("race", f"{barrier} is used with no barrier after its initialisation", thread, notes=[note])
    return barrier


def deliver(machine: PtxMachine, access: Access, values: Array, mbarriers: Array) -> None:
    """Write shared memory asynchronously. `access` is equal runs, each of which signals one of `mbarriers`."""
    run = access.threads.size // mbarriers.size
    threads = access.threads[::run]
    if (is_apart := access.addresses[::run] >> RANK_SHIFT != mbarriers >> RANK_SHIFT).any():
        message = "the mbarrier must be in the shared memory of the program that gets the data"
        raise Fault("cluster", message, int(threads[is_apart.argmax()]))
    barriers = list(map(partial(find, machine), threads.tolist(), mbarriers.tolist()))
    actors = list(map(machine.mbarriers.actor, mbarriers.tolist()))
    machine.shared.store(access._replace(actors=np.repeat(actors, run)), values)
    for barrier, actor, thread in zip(barriers, actors, threads.tolist(), strict=True):
        if barrier.address >> RANK_SHIFT != machine.ranks[thread]:  # The signal is a release to the cluster.
            machine.clocks.release(thread // WARP, barrier.gathered)
        barrier.copies.append((access.site, run * access.size))
        barrier.gathered[actor] = machine.clocks.now
    machine.note_progress()


def _by_warp(strand: PtxStrand, addresses: Array, values: Array) -> Iterator[tuple[MBarrier, int, int, slice]]:
    """Runs of a warp's threads that agree, as (the mbarrier, the value, the first thread, the run)."""
    lanes = strand.lanes
    differs = (lanes.warps[1:] != lanes.warps[:-1]) | (addresses[1:] != addresses[:-1]) | (values[1:] != values[:-1])
    starts = np.append(0, differs.nonzero()[0] + 1)
    ends = [*starts[1:].tolist(), lanes.threads.size]
    columns = (column.tolist() for column in (starts, lanes.threads[starts], addresses[starts], values[starts]))
    for start, thread, address, value, end in zip(*columns, ends, strict=True):
        yield find(strand.machine, thread, address), value, thread, slice(start, end)


@instruction("mbarrier.init", "shared")
def _initialise(op: Operation) -> PtxStep:
    address_of, count, site = shared_address(op, op.take(2)[0]), op.source(op.operands[1], U32), op.site

    def step(strand: PtxStrand) -> None:
        machine, threads, addresses = strand.machine, strand.lanes.threads, address_of(strand)
        counts = strand.read(count)
        # The bits are opaque. They differ from one time to the next, so that a second initialisation is a write.
        bits = counts.astype(np.uint64) << 32 ^ poison(8).view(np.uint64) ^ machine.clocks.now >> TIME_SHIFT
        machine.shared.store(Access(site, threads, addresses, 8), bits)
        columns = threads // machine.cluster_stride, addresses, counts
        for cluster, address, arrivals in zip(*(column.tolist() for column in columns), strict=True):
            machine.mbarriers.create(cluster, address, arrivals, machine.shared.last_write(cluster, address))

    return step


@instruction("mbarrier.inval", "shared")
def _invalidate(op: Operation) -> PtxStep:
    address_of = shared_address(op, op.take(1)[0])

    def step(strand: PtxStrand) -> None:
        addresses = address_of(strand)
        for barrier, _, thread, _ in list(_by_warp(strand, addresses, addresses)):
            if barrier.copies:
                note = barrier.copies[0][0], "the copy was issued here"
                raise Fault(
                    "async-hazard", f"{barrier} is invalidated before its copy is awaited", thread, notes=[note]
                )
            strand.machine.mbarriers.live.pop((thread // strand.machine.cluster_stride, barrier.address), None)

    return step


@instruction("mbarrier.expect_tx", _MODIFIERS)
def _expect(op: Operation) -> PtxStep:
    address_of, size, site = shared_address(op, op.take(2)[0]), op.source(op.operands[1], U32), op.site

    def step(strand: PtxStrand) -> None:
        strand.machine.shared.visit(site, strand.lanes.threads, addresses := address_of(strand))
        for barrier, value, thread, run in _by_warp(strand, addresses, strand.read(size)):
            barrier.expect(value * (run.stop - run.start), site, thread)

    return step


@instruction("mbarrier.arrive mbarrier.arrive_drop", f"{_MODIFIERS} expect_tx noComplete")
def _arrive(op: Operation) -> PtxStep:
    result, location, *rest = op.take(2, 3)
    target, address_of, site = op.result(result, B64), shared_address(op, location), op.site
    operand = op.source(rest[0] if rest else "1", U32)
    expects, drops = "expect_tx" in op.opcode, op.opcode.name.endswith("drop")
    if "shared::cluster" in op.opcode.text and result != "_":
        raise bad_ptx("an arrival in `.shared::cluster` gives no state: its result must be `_`")

    def step(strand: PtxStrand) -> None:
        machine, phases = strand.machine, np.empty(strand.lanes.threads.size, np.uint64)
        machine.clocks.tick(site)  # So that having passed an earlier barrier does not count as knowing of this.
        machine.shared.visit(site, strand.lanes.threads, addresses := address_of(strand))
        for barrier, value, thread, run in _by_warp(strand, addresses, strand.read(operand)):
            barrier.settle()
            phases[run], count = barrier.phase, run.stop - run.start
            if expects:
                barrier.expect(value * count, site, thread)
            arrivals = count if expects else count * value
            barrier.count -= arrivals * drops
            machine.clocks.release(thread // WARP, barrier.gathered)
            barrier.arrive(arrivals, thread)
        strand.registers[target] = strand.lanes.spread(phases)
        machine.note_progress()

    return step


@instruction("cp.async.mbarrier.arrive", "shared noinc")
def _arrive_after_copies(op: Operation) -> PtxStep:
    address_of, counts = shared_address(op, op.take(1)[0]), "noinc" in op.opcode

    def step(strand: PtxStrand) -> None:
        clocks, addresses = strand.machine.clocks, address_of(strand)
        for barrier, _, thread, run in _by_warp(strand, addresses, addresses):
            barrier.settle()
            clocks.release(thread // WARP, barrier.gathered)
            barrier.gathered[clocks.actor(COPIES, thread // WARP)] = clocks.now
            barrier.arrive((run.stop - run.start) * counts, thread)
        strand.machine.note_progress()

    return step


@instruction("mbarrier.try_wait mbarrier.test_wait", f"{_MODIFIERS} parity")
def _wait(op: Operation) -> PtxStep:
    result, location, phase, *_ = op.take(3, 4)
    target, address_of, site = op.result(result, PRED), shared_address(op, location), op.site
    operand = op.source(phase, U32 if "parity" in op.opcode else B64)
    may_block = op.opcode.name.endswith("try_wait")

    def step(strand: PtxStrand) -> Outcome:
        machine, lanes, addresses = strand.machine, strand.lanes, address_of(strand)
        is_done = np.zeros(lanes.threads.size, bool)
        waiters: dict[MBarrier, list[int]] = {}
        for barrier, parity, thread, run in _by_warp(strand, addresses, strand.read(operand) & 1):
            if barrier.phase & 1 == parity:
                barrier.settle()
            if barrier.phase & 1 != parity:
                is_done[run] = True
                waiters.setdefault(barrier, []).append(thread // WARP)
        is_all_done = is_done.all()
        if not is_all_done and may_block and machine.impatient_at != machine.version:
            where = lanes.spread(addresses)
            live, stride = machine.mbarriers.live, machine.cluster_stride
            return Stall(lanes.spread(~is_done), lambda thread: live[thread // stride, where[thread]].lacks(), True)
        for barrier, warps in waiters.items():
            barrier.admit(warps, site)
        strand.registers[target] = lanes.spread(is_done)
        if is_all_done:
            return Passed()
        machine.note_poll(strand, site, addresses)
        return None

    return step
