"""Ideas that take rewriting the kernel. They cannot be compiled, so each changes the counts, and gives a bound."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from tilekit.compiler.analysis.slices import loops_in_program
from tilekit.compiler.dialects import scf, ttg
from tilekit.compiler.ir import Op, RemarkKind
from tilekit.compiler.targets import gpu_named
from tilekit.language import dtypes
from tilekit.profiling.ideas import Cause, Supposition, costliest
from tilekit.speed.code import Work
from tilekit.speed.contents import slice_of
from tilekit.speed.model import Estimate, Limit, Sampled
from tilekit.speed.traffic import Moved

_WORTH_TRYING = 0.05  # of the time
_FEWEST_ITERATIONS = 2  # that a split leaves to each program


def suppositions(estimate: Estimate) -> Iterator[Supposition]:
    for finder in (_split, _scattered, _reread, _contended, _float64, _unpipelined, _conversions, _fused):
        yield from finder(estimate)


def _with_moved(estimate: Estimate, ops: list[Op], change: Callable[[Moved], Moved]) -> Sampled:
    program = estimate.sampled.program
    moved = {op: change(each) if op in ops else each for op, each in program.moved.items()}
    return replace(estimate.sampled, program=replace(program, moved=moved))


def _with_work(estimate: Estimate, work: dict[Op, Work]) -> Sampled:
    code = replace(estimate.code, work=estimate.code.work | work)
    return replace(estimate.sampled, program=replace(estimate.sampled.program, code=code))


def split_to_fill(estimate: Estimate) -> tuple[Op, int] | None:
    """The loop that takes most of the time of a launch with too few programs, and how many ways would fill the card."""
    runs, workload = estimate.sampled.program.runs, estimate.sampled.workload
    loops = [
        op for op in estimate.code.work if op.kind is scf.FOR and runs[op.block] and "over_programs" not in op.attrs
    ]
    loops = [op for op in loops if runs[op.blocks[0]] >= 2 * _FEWEST_ITERATIONS * runs[op.block]]
    multiprocessors = gpu_named(workload.target).model.multiprocessors
    if not loops or estimate.fill > 0.7 or not 0 < workload.blocks < estimate.code.resident * multiprocessors:
        return None
    loop = max(loops, key=lambda op: sum(estimate.shares.get(each, 0.0) for each in op.walk()))
    ways = min(
        max(2, multiprocessors // workload.blocks), int(runs[loop.blocks[0]] / runs[loop.block]) // _FEWEST_ITERATIONS
    )
    return loop, 1 << ways.bit_length() - 1


def _is_a_recurrence(loop: Op) -> bool:
    """It writes what depends on floats that it carries, so no iteration can start before the last has ended."""
    carried = {each for each in loop.blocks[0].arguments if each.type.dtype.is_floating()}
    written = [each for op in loop.walk() if op.kind.access in ("store", "atomic") for each in op.operands]
    return bool(carried & slice_of(written, through_dots=True))


def _split(estimate: Estimate) -> Iterator[Supposition]:
    if (found := split_to_fill(estimate)) is None:
        return
    (loop, ways), sampled = found, estimate.sampled
    kernel_loops = [op for op in estimate.code.work if op.kind.loop and _same_line(estimate, op, loop)]
    if any(map(_is_a_recurrence, kernel_loops)):
        return
    inside = {block for each in kernel_loops for op in each.walk() for block in op.blocks}
    runs = {block: count / ways if block in inside else count for block, count in sampled.program.runs.items()}
    counts = {block: each / ways if block in inside else each for block, each in sampled.control.counts.items()}
    shorter = Sampled(
        replace(sampled.workload, grid=(sampled.workload.blocks, ways, 1), started=None),
        replace(sampled.program, runs=runs),
        replace(sampled.control, counts=counts, mean=runs),
        sampled.assumed,
    )
    words = f"Split this loop {ways} ways over a new axis of the grid"
    is_reduction = any(each.type.dtype.is_floating() and each.users for op in kernel_loops for each in op.results)
    words += ", and combine the parts with atomics or a second kernel" * is_reduction
    yield Supposition(Cause.FEW_PROGRAMS, words, shorter, loop, 2 * sampled.program.speeds.launch_us * is_reduction)


def _same_line(estimate: Estimate, one: Op, other: Op) -> bool:
    """A producer's loop and its consumer's come from one."""
    origins = estimate.code.kernel.origins
    return origins[one.origin].span == origins[other.origin].span


def _scattered(estimate: Estimate) -> Iterator[Supposition]:
    moved, machine = estimate.sampled.program.moved, estimate.code.kernel.machine

    def dense(each: Moved) -> Moved:
        passes = min(each.passes, max(1.0, each.used / machine.banks.row_bytes))
        kept = min(1.0, each.used / max(each.l2, 1.0))
        return each._replace(
            passes=passes,
            port=each.port * kept,
            l2=each.l2 * kept,
            shared=each.shared * kept,
            requests=each.l2 * kept / machine.cache_line_bytes,
            dram=min(each.dram, each.used),
            fills=0.0,
        )

    if ops := [op for op, each in moved.items() if each.requested >= 2 * max(each.used, 2 * machine.sector_bytes)]:
        worst = moved[op := costliest(estimate, ops)]
        waste = f"this access moves {worst.requested / max(worst.used, 1):.0f} bytes for each that it uses"
        words = f"Give the tile an axis along which `{worst.tensor}` is contiguous: {waste}"
        yield Supposition(Cause.SCATTERED_ACCESS, words, _with_moved(estimate, ops, dense), op)


def _reread(estimate: Estimate) -> Iterator[Supposition]:
    moved = estimate.sampled.program.moved
    if ops := [op for op, each in moved.items() if op.kind.access == "load" and each.dram > 1.3 * each.necessary]:
        worst = moved[op := costliest(estimate, ops)]
        is_own = len({each.block for each in ops if moved[each].tensor == worst.tensor}) > 1 and not worst.shared
        cure = (
            "Keep it in registers between its uses"
            if is_own
            else "Number the programs so that those that share it run together"
        )
        words = f"`{worst.tensor}` comes from DRAM {worst.dram / max(worst.necessary, 1e-9):.1f} times. {cure}"
        once = _with_moved(estimate, ops, lambda each: each._replace(dram=each.necessary))
        yield Supposition(Cause.REREADING, words, once, op)


def _contended(estimate: Estimate) -> Iterator[Supposition]:
    moved = estimate.sampled.program.moved
    if estimate.memory_level == "atomics":
        op = max(moved, key=lambda each: moved[each].queue)
        queue = f"{moved[op].hottest:,.0f} updates queue at one address of `{moved[op].tensor}`"
        words = f"Reduce within each program, and over more elements, before this atomic: {queue}"
        yield Supposition(
            Cause.ATOMICS,
            words,
            _with_moved(estimate, list(moved), lambda each: each._replace(hottest=0.0, queue=0.0)),
            op,
        )


def _float64(estimate: Estimate) -> Iterator[Supposition]:
    kernel = estimate.code.kernel
    if any(each.type.dtype.is_ptr() and each.type.dtype.element_ty is dtypes.float64 for each in kernel.body.arguments):
        return
    ops = [op for op in estimate.code.work if not op.kind.control_flow and not op.kind.access]
    wide = [op for op in ops if any(each.type.dtype is dtypes.float64 for each in (*op.operands, *op.results))]
    if wide:
        # A function has been written out, partly in integers. Beside it, its float32 form costs next to nothing.
        spans = {kernel.origins[op.origin].span for op in wide}
        free = {op: Work(warps=estimate.code.work[op].warps) for op in ops if kernel.origins[op.origin].span in spans}
        words = "Compute in float32, as no tensor is float64"
        yield Supposition(Cause.FLOAT64, words, _with_work(estimate, free), costliest(estimate, wide))


def _missed(estimate: Estimate, kind: RemarkKind) -> dict[Op, str]:
    origins = estimate.code.kernel.origins
    reasons = {
        origins[each.origin].span: each.message
        for each in estimate.code.kernel.remarks
        if each.missed and each.kind is kind
    }
    return {op: reasons[origins[op.origin].span] for op in estimate.code.work if origins[op.origin].span in reasons}


def _unpipelined(estimate: Estimate) -> Iterator[Supposition]:
    program = estimate.sampled.program
    reasons = {op: reason for op, reason in _missed(estimate, RemarkKind.PIPELINING).items() if op in program.moved}
    if reasons and sum(estimate.shares[op] for op in reasons) > _WORTH_TRYING:
        op = costliest(estimate, list(reasons))
        ahead = _with_moved(estimate, list(reasons), lambda each: each._replace(latency=program.speeds.l2_latency / 2))
        yield Supposition(Cause.PIPELINING, f"Let this load be fetched ahead. It is {reasons[op]}", ahead, op)


def _conversions(estimate: Estimate) -> Iterator[Supposition]:
    costly = [op for op, share in estimate.shares.items() if op.kind is ttg.CONVERT and share > _WORTH_TRYING]
    if ops := [op for op in costly if loops_in_program(op)]:
        free = _with_work(estimate, {op: Work(warps=estimate.code.work[op].warps) for op in ops})
        words = (
            "This tile passes through shared memory in every iteration, to change its layout. Move that out of the loop"
        )
        yield Supposition(Cause.LAYOUT_CONVERSION, words, free, costliest(estimate, ops))


def _fused(estimate: Estimate) -> Iterator[Supposition]:
    launch_us = estimate.sampled.program.speeds.launch_us
    if estimate.bottleneck is Limit.LAUNCH and estimate.time_us < 4 * launch_us:
        words = "Fuse this kernel with the one before or after it, or give one launch more to do"
        yield Supposition(Cause.LAUNCH, words, estimate.sampled, extra_us=-launch_us)
