"""Barriers in shared memory, and numbered ones.

One arrival of a task counts as 32 in the hardware. Each of its warps brings an equal share, so that they need not
wait for one another first.
"""

from __future__ import annotations

from collections.abc import Iterator

from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Op
from tilekit.compiler.lowering.llvm import type_of
from tilekit.compiler.lowering.state import MaybeRefs, Refs
from tilekit.compiler.targets.nvidia.gpus import WARP_SIZE, Feature, gpu_of
from tilekit.compiler.targets.nvidia.ptx.assembly import Assembly
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers
from tilekit.compiler.targets.nvidia.schedule.running_dots import may_overtake_a_read

_ARRIVAL, _BARRIER_BYTES = 32, 8
_PING_PONG_BARRIER = 14  # and the next
_WAIT = """{{
\t.reg .pred done;
again:
\tmbarrier.try_wait.parity.shared::cta.b64 done, {barrier}, {parity};
\t@!done bra again;
\t}}"""


def _allocations(op: Op | None, forwards: bool) -> Iterator[Op]:
    """The allocations of barriers in an unbroken run of allocations."""
    while op is not None and op.kind.allocates:
        if op.kind is ttg.ALLOC_BARRIERS:
            yield op
        op = op.next if forwards else op.previous


@lowers(ttg.ALLOC_BARRIERS)
def _allocate(lowering: NvidiaLowering, op: Op) -> list[Refs]:
    """The first allocation of a run sets up all of them, under one branch."""
    if not any(_allocations(op.previous, forwards=False)):
        with lowering.code.only_if(lowering.has_bits(-1, 0)):
            for barriers in _allocations(op, forwards=True):
                for stage in range(barriers.result.type.slots):
                    asm = Assembly(lowering.code)
                    place = asm.address(
                        "i32", lowering.shared_address(barriers.attrs["offset"] + stage * _BARRIER_BYTES)
                    )
                    asm.emit(f"mbarrier.init.shared::cta.b64 {place}, {barriers.attrs['arrivals'] * _ARRIVAL};")
            lowering.instruction("fence.proxy.async.shared::cta;")  # for TMA, which will update them
            if lowering.is_in_cluster:
                lowering.instruction("fence.mbarrier_init.release.cluster;")
    return [[lowering.shared_address(op.attrs["offset"])]]


@lowers(ttg.BARRIER_WAIT)
def _wait(lowering: NvidiaLowering, op: Op, barrier: Refs, parity: Refs) -> None:
    asm, bit = Assembly(lowering.code), lowering.code.resize(parity[0], type_of(op.operand("parity").type.dtype), "i32")
    asm.emit(_WAIT.format(barrier=asm.address("i32", barrier[0]), parity=asm.number(bit)))


@lowers(ttg.BARRIER_ARRIVE)
def _arrive(lowering: NvidiaLowering, op: Op, barrier: Refs, condition: MaybeRefs = (1,)) -> None:
    if "group" in op.attrs and (not gpu_of(lowering.kernel).has(Feature.WGMMA) or may_overtake_a_read(op)):
        lowering.instruction("fence.proxy.async.shared::cta;")  # threads have read the stage, and TMA will write it
    lowering.barrier(within_warp=True)
    asm, share = Assembly(lowering.code), op.attrs["count"] * _ARRIVAL // lowering.warps
    guard = asm.guard(lowering.code.both(lowering.has_bits(31, 0), condition[0]))
    asm.emit(f"{guard}mbarrier.arrive.shared::cta.b64 _, {asm.address('i32', barrier[0])}, {share};")


@lowers(ttg.BARRIER_EXPECT)
def _expect(lowering: NvidiaLowering, op: Op, barrier: Refs) -> None:
    """Every warp arrives. If only the one that starts the copies did, the others could fall behind and miss a phase."""
    asm, share = Assembly(lowering.code), _ARRIVAL // lowering.warps
    guard, place = asm.guard(lowering.elected()), asm.address("i32", barrier[0])
    expect = f"{guard}mbarrier.expect_tx.shared::cta.b64 {place}, {op.attrs['bytes']};"
    if lowering.warps > 1:
        guard = asm.guard(lowering.elected(within_warp=True))
    asm.emit(f"{expect}\n\t{guard}mbarrier.arrive.shared::cta.b64 _, {place}, {share};")


@lowers(ttg.NAMED_WAIT, ttg.NAMED_ARRIVE)
def _named(lowering: NvidiaLowering, op: Op, number: Refs) -> None:
    asm = Assembly(lowering.code)
    asm.emit(f"bar.{'sync' if op.kind is ttg.NAMED_WAIT else 'arrive'} {asm.number(number[0])}, {op.attrs['threads']};")


@lowers(ttg.TAKE_TURN, ttg.PASS_TURN)
def _ping_pong(lowering: NvidiaLowering, op: Op) -> None:
    """Each half waits at a barrier of its own, at which the other only arrives."""
    code, asm, takes = lowering.code, Assembly(lowering.code), op.kind is ttg.TAKE_TURN
    half = code.pure(f"udiv i32 {lowering.warp}, {lowering.warps // 2}")
    guard = asm.guard(code.pure(f"icmp eq i32 {half}, {op.attrs['only']}") if "only" in op.attrs else 1)
    number = asm.number(code.xor(half, _PING_PONG_BARRIER + (not takes)))
    asm.emit(f"{guard}bar.{'sync' if takes else 'arrive'} {number}, {lowering.warps * WARP_SIZE};")
