"""Several blocks for one program, each with a part of its tiles: as `num_ctas` asks, or for a row too wide for one.

Every block computes all of the program's scalars, so all take the same path. `demands` chooses the parts, and a
reduction along the divided axis is finished by an `exchange`. It is legal if:

1. The target has clusters, and the kernel's blocks may be parted from its programs.
2. The kernel has no buffers, barriers or tasks of its own, and no inline PTX with effects.
3. Each block reads the same values: the kernel has no volatile load, and uses no atomic's result. Nor may an atomic
   announce that other writes are done, since those of the other blocks may not be.
4. Two accesses that may touch one address, one of them a write, are made by the same block. A barrier of the cluster
   would not do, since later passes move loads ahead. That two arguments do not overlap is a premise.
5. A kernel with dots needs no exchange. Its descriptors for `wgmma` would have to drop the block's rank from addresses.

Unasked, it pays for a kernel with no dots if none of its wide tiles stays whole, and either they would spill, or it
has no row that all programs read.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations_with_replacement

from tilekit.compiler.analysis.aliasing import is_argument, rely_on, separating_from, writers_among
from tilekit.compiler.analysis.footprints import Footprint, footprint_of
from tilekit.compiler.analysis.pressure import bytes_held_across
from tilekit.compiler.analysis.slices import backward_slice
from tilekit.compiler.dialects import arith, scf, tt, ttg
from tilekit.compiler.ir import Effect, Kernel, Op, RemarkKind, TileType, Value
from tilekit.compiler.ir.premises import UNBOUNDED, Apart
from tilekit.compiler.ir.thread_blocks import ThreadBlocks
from tilekit.compiler.passes.cleanup.dce import dce
from tilekit.compiler.rewrite import programs
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.loops import add_slot, feed, only_if
from tilekit.compiler.targets.nvidia.clusters.demands import Demand, Division, operand_axes
from tilekit.compiler.targets.nvidia.clusters.exchange import finish_across_cluster
from tilekit.compiler.targets.nvidia.gpus import REGISTERS_PER_MULTIPROCESSOR, Feature, gpu_of

_LARGEST_CLUSTER = 8  # that every GPU with clusters can run
_REGISTER_FILE_BYTES = 4 * REGISTERS_PER_MULTIPROCESSOR


def split_programs(kernel: Kernel) -> None:
    """Share a program's tiles out among several blocks."""
    ops, gpu, is_asked = kernel.walk(), gpu_of(kernel), kernel.options.num_ctas > 1
    reductions = [op for op in ops if op.kind is tt.REDUCE and _row_of(op) >= gpu.schedule.wide_row]
    if not gpu.has(Feature.CLUSTERS) or not ops or not (is_asked or reductions):  # rule 1
        return
    widest = max(reductions or ops, key=lambda op: max((each.type.numel for each in op.operands), default=0))
    wanted = kernel.options.num_ctas if is_asked else _row_of(widest) // gpu.schedule.part_elements
    if obstacle := programs.obstacle_to_remapping(kernel) or _obstacle(ops):
        _decline(kernel, widest, obstacle)
        return
    division = Division(ops, min(wanted, _LARGEST_CLUSTER))
    if all(axis is None for _, axis in division.demands):
        cause = division.obstacle
        _decline(kernel, cause.op if cause else widest, str(cause or "its tiles are too small"))
        return
    if (premises := _premises(kernel, division)) is None:  # rule 4
        _decline(kernel, widest, "its blocks would have to wait for each other's accesses")
        return
    if division.shared_reductions and any(op.kind.dot for op in ops):  # rule 5
        _decline(kernel, widest, "it has dots, and a reduction along the axis that would be divided")
        return
    if not is_asked:
        if drawback := _drawback(kernel, division):
            _decline(kernel, widest, drawback)
            return
        in_thread = gpu.schedule.part_elements_in_thread // (1 if len(_wide_loads(kernel)) <= 1 else 2)
        threads = division.largest // division.parts // in_thread
        kernel.options = replace(kernel.options, num_warps=min(threads, gpu.most_threads) // gpu.warp_size)
    rely_on(kernel, premises)
    message = f"each program is split over {division.parts} blocks, each with `num_warps={kernel.options.num_warps}`"
    kernel.remark(widest, message, kind=RemarkKind.SCHEDULING)
    _Split(kernel, division).build()


def _row_of(reduction: Op) -> int:
    return int(reduction.operands[0].type.shape[reduction.attrs["axis"]])


def _drawback(kernel: Kernel, division: Division) -> str | None:
    ops, tuning = kernel.walk(), gpu_of(kernel).schedule
    if obstacle := programs.obstacle_to_changing_warps(kernel):
        return obstacle
    if kernel.options.maxnreg or any(op.kind.dot for op in ops):
        return "it has dots, or `maxnreg`"
    if any(axis is None and value.type.numel > tuning.part_elements for value, axis in division.demands):
        return str(division.obstacle or "a wide tile is needed whole")
    if max(bytes_held_across(op, kernel) for op in ops if op.kind is tt.REDUCE) >= _REGISTER_FILE_BYTES:
        return None
    ids = programs.program_ids(kernel)
    if any(backward_slice([load]).isdisjoint(ids) for load in _wide_loads(kernel)):
        return "all programs read one row from L1, which the start of a cluster empties"
    return None


def _wide_loads(kernel: Kernel) -> list[Op]:
    loads = (op for op in kernel.walk() if op.kind.access == "load")
    return [load for load in loads if load.result.type.numel >= gpu_of(kernel).schedule.wide_row]


def _decline(kernel: Kernel, op: Op, reason: str) -> None:
    kernel.remark(op, f"each program stays one block: {reason}", kind=RemarkKind.SCHEDULING)


def _obstacle(ops: list[Op]) -> str | None:
    writers = writers_among(ops)
    for op in ops:
        if op.kind.name.startswith("ttg."):  # rule 2
            return "the kernel manages shared memory or warps itself"
        is_unknown = op.kind.effect & Effect.OTHER and not (op.kind.terminator or op.blocks or op.kind is tt.BARRIER)
        if op.attrs.get("volatile") or is_unknown:  # rules 2 and 3
            return "it has a volatile load, or inline PTX with effects"
        if op.kind.atomic:  # rule 3
            may_announce = op.attrs["sem"] != "relaxed" and any(not each.kind.atomic for each in writers)
            if op.result.users or may_announce or op.kind is tt.ATOMIC_CAS:
                return "an atomic may order it with other programs"
    return None


def _premises(kernel: Kernel, division: Division) -> list[Apart] | None:
    """Under which each address that is written belongs to one block. None if one may not."""
    axes: dict[Op, set[int | None]] = {write: {axis} for write, axis in division.writes.items()}
    for value, axis in division.demands:
        if value.op and value.op.kind.access == "load":
            axes.setdefault(value.op, set()).add(axis)
    premises = list[Apart]()
    for first, second in combinations_with_replacement([op for op in kernel.walk() if op in axes], 2):
        loops = [op for op in first.ancestors() if op.kind.loop and op in second.ancestors()]
        writers, divided = writers_among((first, second)), axes[first] | axes[second]
        if not writers or (first is second and not loops) or (len(writers) == 2 and divided == {None}):
            continue
        found = _if_in_step(kernel, first, second, loops) if len(divided) == 1 and None not in divided else None
        if found is None and (found := separating_from(kernel, first, [second])) is None:
            return None
        premises += found
    return premises


def _if_in_step(kernel: Kernel, first: Op, second: Op, loops: list[Op]) -> list[Apart] | None:
    """The premises under which an address that both touch has one position in both tiles, and so one block."""
    if not (first.kind.through_pointers and second.kind.through_pointers):
        return None
    one, other = footprint_of(first.pointer), footprint_of(second.pointer)
    aged: Footprint | None = one
    for loop in loops:
        aged = aged and aged.after_iteration_of(loop)
    if not (one and other and aged and first.pointer.type.shape == second.pointer.type.shape):
        return None
    if not (one.is_in_step_with(other) and aged.is_in_step_with(other)):
        return None
    if one.root is other.root:
        return []
    sizes = {each.root.type.dtype.element_ty.itemsize for each in (one, other)}
    apart = separating_from(kernel, first, [second])
    if not (apart and is_argument(one.root) and is_argument(other.root) and len(sizes) == 1):
        return None
    return [apart[0]._replace(reach=one.span * max(1, *sizes) if aged.has_offsets_of(other) else UNBOUNDED)]


class _Split:
    """Each part is computed beside the whole, which goes if nothing needs it any more."""

    def __init__(self, kernel: Kernel, division: Division) -> None:
        self.kernel, self.division, self.builder = kernel, division, ExpressionBuilder(kernel)
        self.reductions = division.shared_reductions
        self.parts: dict[Demand, Value] = {}
        self.partial_reductions: list[Op] = []

    def build(self) -> None:
        kernel, builder, count = self.kernel, self.builder, self.division.parts
        ops, axes, ids = list(kernel.body), programs.axes_read(kernel), programs.program_ids(kernel)
        block = programs.block_id(builder.before(ops[0]))
        self.rank = builder.apply(arith.AND, block, count - 1)
        self.rank.name = "rank"
        coordinates = programs.coordinates_of(builder, builder.apply(arith.DIV, block, count, not_negative=True), axes)
        self._visit(ops)
        if self.partial_reductions:
            self._exchange()
        for op in ids:
            op.replace_with([coordinates[op.attrs["axis"]]])
        cluster = count if self.partial_reductions else 1
        programs.declare_blocks(kernel, ThreadBlocks(cluster=cluster, axes=axes, parts=count))
        dce(kernel)

    def _exchange(self) -> None:
        """The blocks learn that each other's barriers are ready as late as they can, behind their loads."""
        builder, body = self.builder, self.kernel.body
        start = builder.after_definition(self.rank, self.partial_reductions[0]).create(ttg.CLUSTER_ARRIVE)
        needing = {op.ancestor_in(body) for op in self.partial_reductions}
        builder.before(next(op for op in body if op in needing), start).create(ttg.CLUSTER_WAIT)
        for reduction in self.partial_reductions:
            finish_across_cluster(builder, reduction, self.division.parts, start)

    def _axes(self, values: list[Value]) -> list[int]:
        demands = self.division.demands
        rank = values[0].type.rank if values else 0
        return [axis for axis in range(rank) if any(Demand(each, axis) in demands for each in values)]

    def _type(self, whole: TileType, axis: int) -> TileType:
        shape = list(whole.shape)
        shape[axis] //= self.division.parts
        return whole._replace(shape=tuple(shape))

    def _visit(self, ops: list[Op]) -> None:
        for op in ops:
            if op.kind.control_flow:
                self._through(op)
            elif op not in self.division.writes:
                for axis in self._axes(op.results):
                    self._part_of(op, axis)
                if op in self.reductions:
                    op.set_operands([self.parts[Demand(each, op.attrs["axis"])] for each in op.operands])
                    self.partial_reductions.append(op)
            elif (along := self.division.writes[op]) is None:
                op.move_before(only_if(self.builder, self.builder.before(op).compare("eq", self.rank, 0)))
            else:
                self._part_of(op, along)
                op.erase()

    def _through(self, op: Op) -> None:
        wanted = [
            (axis, scf.slot_values(op, index), [(user, user.operands[at]) for user, at in scf.slot_sources(op, index)])
            for index, result in enumerate(op.results)
            for axis in self._axes([result])
        ]
        for axis, wholes, _ in wanted:
            result, arguments = add_slot(op, self._type(wholes[0].type, axis), wholes[0].name)
            self.parts.update(zip((Demand(each, axis) for each in wholes), (result, *arguments), strict=True))
        for block in op.blocks:
            self._visit(list(block))
        for axis, _, sources in wanted:
            for user, whole in sources:
                feed(user, self.parts[Demand(whole, axis)])

    def _part_of(self, op: Op, axis: int) -> None:
        builder, count = self.builder.before(op), self.division.parts
        size = (op.results[0] if op.results else op.operand("value")).type.shape[axis] // count
        demands = map(Demand, op.operands, operand_axes(op, axis, count))
        operands = [each.value if each.axis is None else self.parts[each] for each in demands]
        if op.kind.through_window:
            place = 1 + 2 * len(tt.window_of(op).sizes) + axis
            operands[place] = builder.apply(arith.ADD, operands[place], self._start(size, operands[place].type))
        copy = builder.clone(op, {})
        copy.set_operands(operands)
        for whole, part in zip(op.results, copy.results, strict=True):
            part.type = self._type(whole.type, axis)
            self.parts[Demand(whole, axis)] = part
        if op.kind is tt.RANGE:
            self.parts[Demand(op.result, 0)] = builder.apply(
                arith.ADD, copy.result, self._start(size, copy.result.type)
            )
        elif op.kind is tt.HINT:  # a run may now start half-way
            copy.attrs = {
                name: (*each[:axis], min(each[axis], size), *each[axis + 1 :]) for name, each in op.attrs.items()
            }

    def _start(self, size: int, like: TileType) -> Value:
        builder = self.builder
        return builder.spread(builder.cast(builder.apply(arith.MUL, self.rank, size), like.dtype), like)
