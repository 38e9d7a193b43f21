"""Multicast: two blocks that would load the same tile into the same stage load it once, for both.

Neighbouring blocks are launched as a cluster of two. Before each loop, a producer warp finds which of its loads the
other block will make too (see `peer`). The first block then makes those for both, and the consumers know nothing of it:

    both:       wait(empty[stage]); expect(full[stage], bytes); bulk_load(what is not shared)
    the second: arrive(the first's `ready`)
    the first:  wait(ready); bulk_load(what is shared, multicast)

So any order of tiles will do, and so will loops of unequal length and early returns: what is not shared is loaded as
before. The code is right without a cluster too, which is how a launch runs an odd number of blocks. It is legal if:

1. The target has multicast, and `specialize-warps` has made the producer, so nothing that it reads is being written.
2. No program may wait for another, since one that did would now hold up its peer.
3. The loads are directly in `for` loops, inside any branches and `for` loops.
4. The producer has no inline PTX, and asks for its block's index before any loop.

It pays if some load's address may be the same for two neighbours, in a plain product of large tiles whose blocks
are persistent. Where a cluster must start for every two programs, that costs more than sharing saves.
"""

from __future__ import annotations

from functools import partial, reduce
from itertools import takewhile
from typing import NamedTuple

from tilekit.compiler.analysis.buffers import allocations_of
from tilekit.compiler.analysis.pressure import registers_for
from tilekit.compiler.analysis.slices import backward_slice, loop_around
from tilekit.compiler.dialects import arith, scf, tt, ttg
from tilekit.compiler.ir import Block, Kernel, Op, RemarkKind, Value, scalar
from tilekit.compiler.ir.thread_blocks import thread_blocks_of
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.loops import add_result, carry, initial_of, next_of, only_if, set_next
from tilekit.compiler.rewrite.multi_buffers import view
from tilekit.compiler.rewrite.programs import obstacle_to_reordering
from tilekit.compiler.targets.nvidia.clusters.peer import Peer, inputs_of, usually_differs, values_that_may_differ
from tilekit.compiler.targets.nvidia.gpus import Feature, gpu_of
from tilekit.language import dtypes

_INDEX = scalar(dtypes.int32)


class _State(NamedTuple):
    together: Value
    shared: Value  # counts the stages that have had a shared load, which gives the barrier among `ready`, and its phase


def multicast(kernel: Kernel) -> None:
    """Load once, for a pair of blocks, the operands that both need."""
    loads = [op for op in kernel.walk() if op.kind is ttg.BULK_LOAD and op.attrs.get("pipelined")]
    if not loads or not gpu_of(kernel).has(Feature.MULTICAST):  # rule 1
        return
    producer = ttg.task_of(loads[0])
    assert producer is not None and producer.parent is not None
    followed = {op for load in loads for op in load.ancestors()}
    ids = [op.result for op in kernel.walk() if _is_block_index(op)]
    loads = [load for load in loads if _is_pipelined_loop(load.block.parent, followed)]
    wanted = [load for load in loads if _may_be_shared(load, ids)]
    obstacle = _obstacle(kernel, producer, followed) or _drawback(kernel)
    for load in loads:
        if reason := obstacle if load in wanted else "neighbouring blocks read different tiles":
            kernel.remark(load, f"not multicast: {reason}", kind=RemarkKind.PIPELINING)
        else:
            kernel.remark(load, "multicast, when the neighbouring block reads the same", kind=RemarkKind.PIPELINING)
    if wanted and not obstacle:
        _Pairing(kernel, wanted, followed, ids).build(producer.parent, producer)


def _is_block_index(op: Op) -> bool:
    return op.kind is ttg.BLOCK_ID or (op.kind is tt.PROGRAM_ID and op.attrs["axis"] == 0)


def _is_pipelined_loop(op: Op | None, followed: set[Op]) -> bool:
    return op is not None and op.kind is scf.FOR and followed.isdisjoint(op.blocks[0])


def _inputs(load: Op) -> list[Value]:
    assert load.block.parent is not None
    return inputs_of(load.block.parent, ttg.bulk_operands(load)[0].operands)


def _may_be_shared(load: Op, ids: list[Value]) -> bool:
    assert load.block.parent is not None
    return not any(usually_differs(each, ids) for each in (load.block.parent.operand("start"), *_inputs(load)))


def _obstacle(kernel: Kernel, producer: Block, followed: set[Op]) -> str | None:
    if obstacle := obstacle_to_reordering(kernel):  # rule 2
        return obstacle
    if any(op.kind is scf.WHILE for op in followed):  # rule 3
        return "it is inside a `while` loop"
    for op in producer.walk():  # rule 4
        if "asm" in op.attrs or (_is_block_index(op) and loop_around(op)):
            return "its address may depend on the block in a way that the other could not work out"
    return None


def _drawback(kernel: Kernel) -> str | None:
    dots, blocks = [op for op in kernel.walk() if op.kind is tt.DOT], thread_blocks_of(kernel)
    if not backward_slice(each for dot in dots for each in dot.operands[:2]).isdisjoint(dots):
        return "one dot feeds another, so the loads are not what the kernel waits for"
    accumulators = max(registers_for(dot.results, kernel) for dot in dots)
    if accumulators < (fewest := gpu_of(kernel).schedule.multicast_fewest_accumulators):
        return f"it pays only for a dot with {fewest} accumulators or more in each thread"
    if not (blocks and (blocks.loops or blocks.parts > 1)):
        return "it pays only in a kernel that is made persistent, or split by `num_ctas`"
    return None


class _Pairing:
    def __init__(self, kernel: Kernel, wanted: list[Op], followed: set[Op], ids: list[Value]) -> None:
        self.builder, self.wanted, self.followed, self.ids = ExpressionBuilder(kernel), wanted, followed, ids
        self.peer = Peer(self.builder, values_that_may_differ(ids, followed))

    def build(self, tasks: Op, producer: Block) -> None:
        builder, source = self.builder, self.wanted[0]
        tasks.attrs["paired"] = True
        filled = {each for load in self.wanted for each in allocations_of(load.operand("barrier"))}
        stages = sum(each.result.type.slots for each in filled)  # as many signals may be waiting at once
        type = ttg.BARRIER_TYPE._replace(slots=1 << (stages - 1).bit_length())
        self.ready = builder.before(tasks, source).value(ttg.ALLOC_BARRIERS, [], type, arrivals=1)
        self.ready.name = "ready"
        ops = [*takewhile(lambda op: op is not tasks, builder.kernel.body), *producer]
        builder.before(ops[0], source)
        is_paired = builder.compare("eq", builder.value(ttg.CLUSTER_SIZE, [], _INDEX), 2)
        self.rank = builder.value(ttg.CLUSTER_RANK, [], _INDEX)
        is_paired.name = "together"
        self._follow(ops, _State(is_paired, builder.constant(0, scalar(dtypes.uint32))))

    def _only_if(self, condition: Value, anchor: Op, source: Op) -> ExpressionBuilder:
        """Leaves the builder inside a new branch."""
        return self.builder.before(only_if(self.builder.before(anchor, source), condition), source)

    def _follow(self, ops: list[Op], state: _State) -> _State:
        for op in ops:
            if _is_block_index(op):
                self.peer.values[op.result] = self.builder.after(op).apply(arith.XOR, op.result, 1)
            elif op not in self.followed:
                self.peer.repeat(op, state.together)
            elif op.kind is scf.IF:
                state = self._branch(op, state)
            elif _is_pipelined_loop(op, self.followed):
                state = self._pipelined_loop(op, state)
            else:
                state = self._outer_loop(op, state)
        return state

    def _branch(self, branch: Op, state: _State) -> _State:
        peer, differing = self.peer, [each for each in branch.results if each in self.peer.differing]
        self.builder.before(branch)
        state = state._replace(together=peer.agrees(state.together, branch.operands))
        after = [self._follow(list(arm), state) for arm in branch.blocks]
        for own in differing:
            peer.values[own] = add_result(branch, *(peer[arm.terminator.operands[own.index]] for arm in branch.blocks))
        return _State(*(add_result(branch, *values) for values in zip(*after, strict=True)))

    def _outer_loop(self, loop: Op, state: _State) -> _State:
        """The peer's iterations are made beside the block's own, for as long as it has any."""
        builder, peer, body = self.builder.before(loop), self.peer, loop.blocks[0]
        ops, (counter, *carried) = list(body), body.arguments
        start, stop, step = (peer[each] for each in loop.operands[: scf.FOR_BOUNDS])
        least = builder.apply(arith.ADD, step, stop.type.dtype.get_int_min_value())
        limit = builder.apply(arith.SUB, builder.apply(arith.MAX, stop, least), step)
        goes_on, would_go_on = carry(loop, builder.compare("lt", start, stop), "peer_goes_on")
        peer.values[counter], _ = carry(loop, start, "peer_counter")
        differing = [own for own in carried if own in peer.differing]
        for own in differing:
            peer.values[own], peer.values[loop.results[own.index - 1]] = carry(loop, peer[initial_of(own)])
        (together, was_together), (count, last_count) = (carry(loop, each, each.name) for each in state)
        state = self._follow(ops, _State(builder.before(ops[0], loop).apply(arith.AND, together, goes_on), count))
        builder.before(body.terminator, loop)
        set_next(goes_on, builder.compare("lt", peer[counter], limit))
        set_next(peer[counter], builder.apply(arith.ADD, peer[counter], step))
        for own in differing:
            set_next(peer[own], peer[next_of(own)])
        set_next(together, state.together)
        set_next(count, state.shared)
        has_ended = builder.after(loop).apply(arith.XOR, would_go_on, True)
        return _State(builder.apply(arith.AND, was_together, has_ended), last_count)

    def _pipelined_loop(self, loop: Op, state: _State) -> _State:
        """Nothing of the peer's is computed inside it: equal inputs give equal addresses in each iteration."""
        builder, peer, body = self.builder.before(loop), self.peer, loop.blocks[0]
        start, stop, step = loop.operands[: scf.FOR_BOUNDS]
        is_in_step = peer.agrees(state.together, (start, step))
        together = peer.agrees(is_in_step, (stop, *inputs_of(loop, self._used_later(loop))))
        is_same = {load: peer.agrees(is_in_step, _inputs(load)) for load in self.wanted if load.block is body}
        if not is_same:
            return state._replace(together=together)
        inside, last_count = carry(loop, state.shared, "shared")
        count, groups = inside, dict[Op, list[Op]]()
        for load in (op for op in body if op.kind is ttg.BULK_LOAD):
            groups.setdefault(allocations_of(load.operand("barrier"))[0], []).append(load)
        for loads in groups.values():
            builder.before(loads[0])
            shared = {load: is_same[load] for load in loads if load in is_same}
            if peer[stop] is not stop:
                goes_on = builder.compare("lt", body.arguments[0], peer[stop])
                shared = {load: builder.apply(arith.AND, each, goes_on) for load, each in shared.items()}
            if shared:
                count = self._share(loads, shared, count)
        set_next(inside, count)
        return _State(together, last_count)

    def _used_later(self, loop: Op) -> list[Value]:
        return [loop.blocks[0].arguments[1 + each.index] for each in loop.results if each.users]

    def _share(self, loads: list[Op], shared: dict[Op, Value], count: Value) -> Value:
        """For the loads that fill one stage. Gives the next count."""
        builder, end, slots = self.builder.before(loads[0]), loads[-1].next, self.ready.type.slots
        assert end is not None
        is_any = reduce(partial(builder.apply, arith.OR), shared.values())
        leads, follows = (
            builder.apply(arith.AND, is_any, builder.compare(each, self.rank, 0)) for each in ("eq", "ne")
        )
        ready = view(builder, self.ready, builder.apply(arith.REM, count, slots))
        builder.create(ttg.PEER_ARRIVE, [ready, follows])
        phase = self._only_if(leads, end, loads[0]).apply(arith.AND, builder.apply(arith.DIV, count, slots), 1)
        wait = builder.create(ttg.BARRIER_WAIT, [ready, phase])
        for load, is_shared in shared.items():
            if len(shared) > 1:
                self._only_if(is_shared, wait.block.terminator, load)
            builder.clone(load, {}).attrs["multicast"] = True
            self._only_if(builder.before(load).apply(arith.XOR, is_shared, True), load, load)
            load.move_before(builder.block.terminator)
        return builder.before(end, loads[0]).apply(arith.ADD, count, builder.cast(is_any, count.type.dtype))
