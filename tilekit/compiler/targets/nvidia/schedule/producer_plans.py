"""Which loads a producer warp can make, whether that pays, and how much shared memory it leaves.

See `specialize_warps` for what a producer does. It is legal if:

1. The target has TMA and mbarriers, and the launch allows tensor maps.
2. The kernel has no buffers, barriers or tasks of its own, and no `maxnreg`: warps and registers are shared out.
3. The load is directly in the body of a `for` loop that holds no other loop, or of the one around that.
4. TMA can make every load that feeds the loop's dots: see `tma.recognise`. That it can describe the tensors is a
   premise, which each launch tests.
5. Whether and where each load reads follows from scalar arithmetic and scalar loads: the producer does no more.
   That includes the tests of `while` loops.
6. Nothing that the producer reads may be written while it runs ahead or lags, by this program or, as far as the kernel
   shows, by another. Between two arguments this is a premise too.

It pays for one or two warpgroups that give large dots to the tensor cores, in a loop that is long enough and has two
stages or more, unless the extra warp costs the consumer its registers or the multiprocessor a program.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from typing import NamedTuple

from tilekit.compiler.analysis.aliasing import obstacle_to_prefetching
from tilekit.compiler.analysis.alignment import Patterns, find_patterns
from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.analysis.slices import (
    backward_slice,
    innermost_loops,
    is_local,
    loads_feeding_dots,
    loop_around,
    loops_in_program,
    sources,
)
from tilekit.compiler.dialects import scf, tt, ttg
from tilekit.compiler.ir import Kernel, Op, RemarkKind, Value
from tilekit.compiler.ir.kernel import PLAIN_EPILOGUE, SHARED_BUDGET
from tilekit.compiler.passes.shared.allocate_shared import bytes_of
from tilekit.compiler.rewrite.dot_operands import takes_a_dots_result
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.loops import is_shorter_than
from tilekit.compiler.rewrite.multi_buffers import stages_of
from tilekit.compiler.targets.cuda_plan import TENSOR_MAPS
from tilekit.compiler.targets.nvidia.gpus import Feature, gpu_of
from tilekit.compiler.targets.nvidia.mma.fragments import COLUMNS, GROUP_ROWS, WARPS_IN_GROUP
from tilekit.compiler.targets.nvidia.mma.plan_dots import without_tensor_cores
from tilekit.compiler.targets.nvidia.occupancy import most_shared_bytes
from tilekit.compiler.targets.nvidia.tma.recognise import Box, box_for
from tilekit.compiler.targets.nvidia.tma.tensor_maps import NotABox


class Fetch(NamedTuple):
    load: Op
    box: Box
    group: int
    dot: Op  # the first that it feeds


class Shape(NamedTuple):
    """What two loops must have in common to share barriers, and the bytes of their multi-buffers."""

    stages: int
    groups: tuple[int, ...]  # of each load
    is_outer: bool


Plan = dict[Shape, dict[Op, list[Fetch]]]


class Forecast(NamedTuple):
    """What `specialize-warps` will make. With more bytes than `budget`, a multiprocessor would hold fewer blocks."""

    is_complete: bool  # every loop that loads for dots has the producer
    is_tight: bool  # its accumulators take most of its registers
    shared_bytes: int
    budget: int


def forecast(kernel: Kernel) -> Forecast | None:
    """None if there will be no producer."""
    if not _loops_with_loads(kernel) or not (plan := plan_producer(copy := kernel.clone())):
        return None
    loops, size = loops_of(plan), _planned_bytes(plan)
    is_tight = any(is_short_of_registers(loop, copy) for loop in loops)
    return Forecast(len(loops) == len(_loops_with_loads(copy)), is_tight, size, _budget(copy, loops, size))


def allocated_bytes(kernel: Kernel) -> int:
    buffers = (op for op in kernel.body if op.kind is ttg.ALLOC)
    return sum({op.attrs.get("shares", op): bytes_of(op, kernel) for op in buffers}.values())


def buffer_bytes(kernel: Kernel) -> int:
    """Of a kernel that has its producer: the multi-buffers, and the operands that wait beside them."""
    return allocated_bytes(kernel) + max(map(fixed_operand_bytes, innermost_loops(kernel.walk())))


def budget_of(kernel: Kernel) -> int:
    """As in a `Forecast`, of a kernel that has its producer."""
    return _budget(kernel, innermost_loops(kernel.walk()), buffer_bytes(kernel))


def _budget(kernel: Kernel, loops: list[Op], size: int) -> int:
    gpu, is_tight = gpu_of(kernel), any(is_short_of_registers(loop, kernel) for loop in loops)
    by_registers = (2 if is_tight else 4) * WARPS_IN_GROUP // kernel.options.num_warps
    fitting = (most for blocks in range(by_registers, 1, -1) if (most := most_shared_bytes(gpu, blocks)) > size)
    return next(fitting, gpu.shared_memory_bytes)


def _loops_with_loads(kernel: Kernel) -> dict[Op, dict[Op, Op]]:
    if not gpu_of(kernel).has(Feature.TMA | Feature.MBARRIERS):  # rule 1
        return {}
    return {loop: loads for loop in innermost_loops(kernel.walk()) if (loads := loads_feeding_dots(loop))}  # rule 3


def plan_producer(kernel: Kernel) -> Plan:
    if not (loops := _loops_with_loads(kernel)):
        return {}
    if obstacle := _obstacle_in_kernel(kernel):
        _decline(kernel, loops, obstacle)
        return {}
    if all(_would_crowd_out_a_program(loop, list(loads), kernel) for loop, loads in loops.items()):
        _decline(kernel, loops, "its registers would leave room for one program where two fit now")
        return {}
    builder, patterns, by_shape = ExpressionBuilder(kernel), find_patterns(kernel), Plan()
    for loop, loads in loops.items():
        if drawback := _drawback(loop, loads, kernel):
            _decline(kernel, [loop], drawback)
        elif fetches := _fetches(builder, loads, patterns):
            by_shape.setdefault(_shape(stages_of(loop, kernel), fetches), {})[loop] = fetches
    fewest = gpu_of(kernel).schedule.producer_fewest_iterations
    for shape, plans in list(by_shape.items()):
        if all(is_shorter_than(loop, fewest) for loop in plans):  # a short loop may still share a long one's barriers
            _decline(kernel, by_shape.pop(shape), f"the loop has fewer than {fewest} iterations")
    if by_shape:
        _add_outer_loop(builder, by_shape, patterns)
    return by_shape


def _shape(stages: int, fetches: list[Fetch], is_outer: bool = False) -> Shape:
    return Shape(stages, tuple(each.group for each in fetches), is_outer)


def loops_of(plan: Plan) -> list[Op]:
    return [loop for shape, plans in plan.items() if not shape.is_outer for loop in plans]


def _planned_bytes(plan: Plan) -> int:
    fetched = {each.load for plans in plan.values() for fetches in plans.values() for each in fetches}
    size = sum(
        shape.stages * max(tile_bytes(each.load.result.type) for each in sharing)
        for shape, plans in plan.items()
        for sharing in zip(*plans.values(), strict=True)
    )
    return size + max(fixed_operand_bytes(loop, fetched) for loop in loops_of(plan))


def _add_outer_loop(builder: ExpressionBuilder, plan: Plan, patterns: Patterns) -> None:
    """What a loop over tiles loads for the dots within, such as attention's queries, comes a tile ahead if it fits.

    Tiles that only go to registers give their one stage back at once. Those that dots read in place need two.
    """
    kernel, loops = builder.kernel, loops_of(plan)
    outer = loop_around(loops[0])
    if outer is None or outer.kind is not scf.FOR or PLAIN_EPILOGUE in kernel.attrs:
        return
    loads = {load: dot for load, dot in loads_feeding_dots(outer).items() if loop_around(dot) in loops}
    if fetches := _fetches(builder, loads, patterns):
        # One slow copy for each tile is no reason for a launch to do without TMA. Each has barriers of its own, since
        # the consumer may need one before a loop that the producer must get through to reach the next.
        fetches = [each._replace(box=each.box._replace(worthwhile=()), group=own) for own, each in enumerate(fetches)]
        operands = _operands_in(outer)
        stages = 2 if any(each.load.result in operands for each in fetches) else 1
        added, budget = {_shape(stages, fetches, True): {outer: fetches}}, _budget(kernel, loops, _planned_bytes(plan))
        if _planned_bytes(plan | added) + kernel.options.num_warps * gpu_of(kernel).schedule.staging_bytes < budget:
            plan |= added
            kernel.attrs[SHARED_BUDGET] = budget


def _decline(kernel: Kernel, loops: Iterable[Op], reason: str) -> None:
    for loop in loops:
        kernel.remark(loop, f"no producer warp: {reason}", kind=RemarkKind.SCHEDULING)


def _obstacle_in_kernel(kernel: Kernel) -> str | None:
    if not TENSOR_MAPS.value_in(kernel.options):  # rule 1
        return "`tensor_maps` is off, by choice, for this launch's tensors, or to fit shared memory"
    if kernel.options.maxnreg:  # rule 2
        return "`maxnreg` fixes the number of registers"
    if any(op.kind.name.startswith("ttg.") and op.effect for op in kernel.walk()):  # rule 2
        return "the kernel manages shared memory or warps itself"
    return None


def _drawback(loop: Op, loads: dict[Op, Op], kernel: Kernel) -> str | None:
    gpu, warps = gpu_of(kernel), kernel.options.num_warps
    if warps not in gpu.schedule.consumer_registers:
        return f"it takes `num_warps` of {' or '.join(map(str, gpu.schedule.consumer_registers))}"
    if stages_of(loop, kernel) < 2:
        return "there is only one stage"
    for dot in loads.values():
        if without_tensor_cores(dot, kernel):
            return "a dot does not use the tensor cores"
        if len(shape := dot.result.type.shape) != 2 or shape[0] < GROUP_ROWS or shape[1] < COLUMNS:
            return f"it takes dots of one matrix, with at least {GROUP_ROWS} rows and {COLUMNS} columns"
    if warps > WARPS_IN_GROUP and is_short_of_registers(loop, kernel) and not gpu.has(Feature.REGISTER_HANDOVER):
        return f"it would take registers that the dots need, and {gpu.name} cannot hand them over"
    return None


def _fetches(builder: ExpressionBuilder, loads: dict[Op, Op], patterns: Patterns) -> list[Fetch]:
    """For all of a loop's `loads`, or none."""
    kernel, fetches = builder.kernel, []
    purposes = {load: (dot, _joins_a_result(load, dot)) for load, dot in loads.items()}
    groups = list(dict.fromkeys(purposes.values()))
    for load, dot in loads.items():
        try:
            fetches.append(Fetch(load, box_for(builder, load, patterns), groups.index(purposes[load]), dot))  # rule 4
            obstacle = _obstacle_to_producer(fetches[-1], kernel)
        except NotABox as reason:
            obstacle = str(reason)
        if obstacle:
            kernel.remark(load, f"not fetched by TMA: {obstacle}", kind=RemarkKind.PIPELINING)
            return []
    return fetches


def _joins_a_result(load: Op, dot: Op) -> bool:
    """As attention's bias does, which is needed before the values, and done with sooner."""
    return takes_a_dots_result(dot) and load.result in sources([dot.operand("left")], is_local)


def result_registers(loop: Op, kernel: Kernel) -> int:
    return sum(op.result.type.numel for op in loop.walk() if op.kind is tt.DOT) // kernel.thread_count


def is_short_of_registers(loop: Op, kernel: Kernel) -> bool:
    return result_registers(loop, kernel) > gpu_of(kernel).schedule.few_accumulators


def _operands_in(loop: Op) -> list[Value]:
    """What its dots multiply, before any transposition."""
    operands = (each for op in loop.walk() if op.kind is tt.DOT for each in op.operands[:2])
    return sources(operands, lambda op: op.kind is tt.PERMUTE)


def fixed_operand_bytes(loop: Op, fetched: Container[Op | None] = ()) -> int:
    """An operand that is the same in every iteration waits in a buffer of its own, unless the producer fetched it."""
    fixed = (each for each in _operands_in(loop) if not loop.encloses(each))
    return sum(tile_bytes(each.type) for each in fixed if each.op not in fetched and not each.made_by(ttg.LOCAL_LOAD))


def _would_crowd_out_a_program(loop: Op, loads: list[Op], kernel: Kernel) -> bool:
    """Two programs of 8 warps have 128 registers a thread. With 9 warps they have 96, too few for chained dots."""
    size = stages_of(loop, kernel) * sum(tile_bytes(load.result.type) for load in loads)
    is_chained = sum(op.kind is tt.DOT for op in loop.walk()) > 1
    is_light = not is_short_of_registers(loop, kernel)
    two_fit = 2 * size < kernel.machine.shared_memory_bytes
    return kernel.options.num_warps == 2 * WARPS_IN_GROUP and is_chained and is_light and two_fit


def _obstacle_to_producer(fetch: Fetch, kernel: Kernel) -> str | None:
    for op in _needed_by_producer(fetch):  # rule 5
        has_tiles = any(each.type.shape for each in (*op.operands, *op.results))
        if not op.kind.control_flow and (has_tiles or (op.kind.effect and op.kind is not tt.LOAD)):
            return "whether it runs, or where it reads, depends on more than scalar arithmetic"
    for each, others in races(fetch, kernel).items():  # rule 6
        if obstacle := obstacle_to_prefetching(kernel, each, others):
            return obstacle
    return None


def _needed_by_producer(fetch: Fetch) -> list[Op]:
    loop = fetch.load.block.parent
    assert loop is not None
    return [item for item in backward_slice([loop, *fetch.box.window.operands]) if isinstance(item, Op)]


def races(fetch: Fetch, kernel: Kernel) -> dict[Op, list[Op]]:
    """Each load that the producer makes, with the ops that it may overtake or fall behind.

    The consumer waits for a tile, so what it stores after the outermost loop comes later. Nothing waits for a scalar.
    """
    ops = kernel.walk()
    outermost = [fetch.dot, *loops_in_program(fetch.dot)][-1]
    up_to_its_end = ops[: ops.index(outermost.walk()[-1])]
    return {fetch.load: up_to_its_end} | {op: ops for op in _needed_by_producer(fetch) if op.kind is tt.LOAD}
