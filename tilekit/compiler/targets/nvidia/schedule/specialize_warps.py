"""Warp specialisation: one extra warp fetches the operands of dots, and the kernel's own warps only compute.

The *producer* is a copy of the kernel with nothing left but its loops, its branches and the scalar arithmetic that
leads to each load. It runs as far ahead as the stages allow, across the ends of loops too, so a persistent kernel
fetches its next tile while it stores the last. Each stage of a multi-buffer has two barriers:

    producer: wait(empty[stage]); expect(full[stage], bytes); bulk_load(window, buffer[stage], full[stage])
    consumer: wait(full[stage]); dot(buffer[stage]); arrive(empty[stage])

Both sides count iterations, and so agree on the stage and on the phase of its barriers. Loads for the same dot share
barriers. Loops that run one after the other share those, and the bytes of their multi-buffers.

The consumer multiplies by `wgmma` where there is one, and otherwise reads the stages for `mma.sync`. The rules for when
this is legal, and when it pays, are in `producer_plans`.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

from tilekit.compiler.analysis.aliasing import rely_on_prefetching
from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.analysis.slices import backward_slice
from tilekit.compiler.dialects import arith, scf, ttg
from tilekit.compiler.ir import Block, Kernel, Op, RemarkKind, TileType, Value, scalar
from tilekit.compiler.passes.cleanup.dce import keep_only
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.loops import add_result, carry, carry_through_while, set_next
from tilekit.compiler.rewrite.multi_buffers import multi_buffer_for, stage_bytes, view
from tilekit.compiler.targets.nvidia.gpus import Feature, gpu_of
from tilekit.compiler.targets.nvidia.mma.fragments import WARPS_IN_GROUP
from tilekit.compiler.targets.nvidia.schedule.producer_plans import (
    Fetch,
    Plan,
    Shape,
    allocated_bytes,
    fixed_operand_bytes,
    is_short_of_registers,
    loops_of,
    plan_producer,
    races,
)
from tilekit.compiler.targets.nvidia.schedule.running_dots import release_after
from tilekit.language import dtypes

_COUNTER = scalar(dtypes.uint32)


@dataclass
class _Pipeline:
    buffers: dict[Op, tuple[Value, int]]  # by load: the multi-buffer, and how many of its slots make a stage
    barriers: dict[int, tuple[Value, Value]]  # full and empty, by group
    stages: int
    first_group: int


def specialize_warps(kernel: Kernel) -> None:
    """Hand the loads that feed dots to a producer warp, which makes them with TMA."""
    if plan := plan_producer(kernel):
        _Specialisation(ExpressionBuilder(kernel)).build(plan)


class _Specialisation:
    def __init__(self, builder: ExpressionBuilder) -> None:
        self.builder, self.kernel = builder, builder.kernel
        self.work = list(self.kernel.body)
        self.produced: list[Op] = []
        self.groups, self.numbers = 0, itertools.count()

    def build(self, by_shape: Plan) -> None:
        kernel, builder = self.kernel, self.builder
        for fetch in (each for plans in by_shape.values() for fetches in plans.values() for each in fetches):
            for load, others in races(fetch, kernel).items():
                rely_on_prefetching(kernel, load, others)
        marker = builder.before(self.work[0]).create(ttg.TASKS)
        for shape, plans in by_shape.items():
            pipeline = self._allocate(marker, shape, list(plans.values()))
            iterations: dict[Op, Value] = {}
            self._count_iterations(kernel.body, builder.after(marker).constant(0, _COUNTER), set(plans), iterations)
            for loop, fetches in plans.items():
                self._rewrite(loop, fetches, pipeline, iterations[loop])
        self._split(marker, loops_of(by_shape))

    def _allocate(self, marker: Op, shape: Shape, by_loop: list[list[Fetch]]) -> _Pipeline:
        pipeline = _Pipeline({}, {}, shape.stages, self.groups)
        for sharing in zip(*by_loop, strict=True):
            fetch = sharing[0]
            builder = self.builder.before(marker, source=fetch.load)
            pipeline.buffers |= self._multi_buffers(sharing, shape.stages, pipeline.first_group + fetch.group)
            if fetch.group not in pipeline.barriers:
                type = ttg.BARRIER_TYPE._replace(slots=shape.stages)
                full, empty = (builder.value(ttg.ALLOC_BARRIERS, [], type, arrivals=1) for _ in range(2))
                full.name, empty.name = "full", "empty"
                pipeline.barriers[fetch.group] = full, empty
        self.groups += len(pipeline.barriers)
        return pipeline

    def _multi_buffers(self, fetches: tuple[Fetch, ...], stages: int, group: int) -> dict[Op, tuple[Value, int]]:
        """One for each form of tile, all in the same bytes. A smaller tile lies at the start of its stage."""

        def form_of(fetch: Fetch) -> tuple[TileType, int]:
            return fetch.load.result.type, fetch.box.contiguous_axis

        made: dict[tuple[TileType, int], tuple[Value, int]] = {}
        sizes = {form_of(each): stage_bytes(self.kernel, *form_of(each)) for each in fetches}
        attrs = {"group": group} | ({"shares": next(self.numbers)} if len(sizes) > 1 else {})
        for fetch in fetches:
            if (form := form_of(fetch)) not in made:
                slots = max(sizes.values()) // sizes[form]
                buffers = multi_buffer_for(
                    self.builder, fetch.load.result, form[1], stages * slots, by_tma=True, **attrs
                )
                if stages == 1 and buffers.op:
                    del buffers.op.attrs["pipelined"]  # so that no dot reads it in place
                made[form] = buffers, slots
        return {fetch.load: made[form_of(fetch)] for fetch in fetches}

    def _count_iterations(self, block: Block, count: Value, loops: set[Op], iterations: dict[Op, Value]) -> Value:
        """Thread through `block` a count of the iterations that `loops` have made."""
        for op in block:
            if not op.blocks or loops.isdisjoint(op.walk()):
                continue
            if op.kind is scf.IF:
                count = add_result(op, *(self._count_iterations(arm, count, loops, iterations) for arm in op.blocks))
                continue
            if op.kind is scf.WHILE:
                count = carry_through_while(op, count, "iteration")
                for part in op.blocks:
                    counted = self._count_iterations(part, part.arguments[-1], loops, iterations)
                    part.terminator.set_operand(len(part.terminator.operands) - 1, counted)
                continue
            inside, count = carry(op, count, "iteration")
            if op in loops:
                iterations[op] = inside
                set_next(inside, self.builder.before(op.blocks[0].terminator, source=op).apply(arith.ADD, inside, 1))
            else:
                set_next(inside, self._count_iterations(op.blocks[0], inside, loops, iterations))
        return count

    def _rewrite(self, loop: Op, fetches: list[Fetch], pipeline: _Pipeline, iteration: Value) -> None:
        builder, body = self.builder.after_definition(iteration), loop.blocks[0]
        stage = builder.apply(arith.REM, iteration, pipeline.stages)
        phase = builder.apply(arith.AND, builder.apply(arith.DIV, iteration, pipeline.stages), 1)
        stage.name, phase.name = "stage", "phase"
        for group, (full, empty) in pipeline.barriers.items():
            members = [(fetch, pipeline.buffers[fetch.load]) for fetch in fetches if fetch.group == group]
            builder.before(members[0][0].load)
            size = sum(tile_bytes(fetch.load.result.type) for fetch, _ in members)
            self.produced += [
                builder.create(ttg.BARRIER_WAIT, [view(builder, empty, stage), builder.apply(arith.XOR, phase, 1)]),
                builder.create(ttg.BARRIER_EXPECT, [view(builder, full, stage)], bytes=size),
            ]
            for fetch, buffers in members:
                builder.before(fetch.load)
                operands = [*fetch.box.window.operands, self._view(*buffers, stage), view(builder, full, stage)]
                attrs = {"checked": tuple(range(fetch.load.result.type.rank)), "worthwhile": fetch.box.worthwhile}
                self.produced.append(builder.create(ttg.BULK_LOAD, operands, pipelined=True, **attrs))
            users = {user.ancestor_in(body) for fetch, _ in members for user in fetch.load.result.users}
            first_user = next(op for op in body if op in users)
            builder.before(first_user, source=members[0][0].load)
            builder.create(ttg.BARRIER_WAIT, [view(builder, full, stage), phase], group=pipeline.first_group + group)
            builder.before(body.terminator, source=members[0][0].load)
            release = builder.create(
                ttg.BARRIER_ARRIVE, [view(builder, empty, stage)], count=1, group=pipeline.first_group + group
            )
            for (load, *_), buffers in members:
                builder.before(first_user, source=load)
                ahead = f"pipelined in {pipeline.stages} stages" if pipeline.stages > 1 else "fetched ahead"
                message = f"{ahead}, by a producer warp and TMA"
                self.kernel.remark(load, message, kind=RemarkKind.PIPELINING)
                load.replace_with([builder.value(ttg.LOCAL_LOAD, [self._view(*buffers, stage)], load.result.type)])
            if pipeline.stages == 1 and first_user.previous:
                release_after(release, first_user.previous)

    def _view(self, buffers: Value, slots: int, stage: Value) -> Value:
        return view(self.builder, buffers, stage if slots == 1 else self.builder.apply(arith.MUL, stage, slots))

    def _split(self, marker: Op, loops: list[Op]) -> None:
        kernel, builder, consumer = self.kernel, self.builder, Block()
        while (op := marker.next) is not None:
            op.detach()
            consumer.insert(op)
        builder.before(marker, source=loops[0])
        with builder.inside(consumer):
            builder.create(scf.YIELD)
        producer = consumer.clone({})
        copies = dict(zip(consumer.walk(), producer.walk(), strict=True))
        keep_only(producer, backward_slice(copies[op] for op in self.produced))
        for op in self.produced:
            op.erase()
        warps, registers = (kernel.options.num_warps, 1), self._registers(loops)
        builder.create(ttg.TASKS, [], [], [consumer, producer], warps=warps, registers=registers)
        marker.erase()

    def _registers(self, loops: list[Op]) -> tuple[int, int]:
        """For the consumer and the producer; zeros if none need change hands."""
        kernel, gpu, warps = self.kernel, gpu_of(self.kernel), self.kernel.options.num_warps
        is_alone = (
            2 * (allocated_bytes(kernel) + max(map(fixed_operand_bytes, loops))) > kernel.machine.shared_memory_bytes
        )
        has_them_all = is_alone and warps == WARPS_IN_GROUP
        is_tight = any(is_short_of_registers(loop, kernel) for loop in loops)
        if is_tight and not has_them_all and gpu.has(Feature.REGISTER_HANDOVER):
            return gpu.schedule.consumer_registers[warps], gpu.schedule.producer_registers
        return 0, 0
