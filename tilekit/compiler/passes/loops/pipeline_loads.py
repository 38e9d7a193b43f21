"""Software pipelining: fetch for later iterations of a loop while this iteration computes.

Each load gets a multi-buffer of `num_stages` tiles. With three stages,

    for i: dot(load(address(i)))

becomes

    copy(address(0), buffer[0]); commit
    copy(address(1), buffer[1]); commit
    for i:
        wait until one group is left; barrier      # iteration i has arrived, and everyone has finished iteration i - 1
        copy(address(i + 2), buffer[(i + 2) % 3]); commit
        dot(buffer[i % 3])
    wait for all

Copies for iterations past the end are masked off. Whatever the addresses are computed from is cloned, and where that is
carried round the loop, a second copy is carried that runs ahead.

It is legal if:

1. The load is directly in the body of a `for` loop that holds no other loop, so that each iteration makes it once.
2. It keeps the rules of `rewrite.lookahead`: its address can be known early, and what it reads cannot change.
3. No other pipelined load takes its address from this one, whose result is not there until its own iteration.
4. Each thread moves enough bytes at a time for an asynchronous copy, or `rewrite.row_copies` can copy whole rows.

It pays with two stages or more. A program of very few warps hides its waits mostly behind other programs. If two
buffers would leave room for too few of those, the load gets one. Where the body falls into `analysis.halves`, each
half's buffers are filled while the other half runs, and what both use gets two after all. Otherwise all are filled at
the end of each iteration.

A loop without dots is pipelined if it names its stages, or in two stages if it only reads a long unaligned row.
"""

from __future__ import annotations

from collections.abc import Container, Iterable
from itertools import takewhile
from typing import NamedTuple

from tilekit.compiler.analysis.accesses import describe_access
from tilekit.compiler.analysis.alignment import Patterns, find_patterns
from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.analysis.halves import Halves, halves_of
from tilekit.compiler.analysis.slices import innermost_loops, is_local, loads_feeding_dots, loop_around, sources
from tilekit.compiler.dialects import arith, scf, tt, ttg
from tilekit.compiler.ir import Effect, Kernel, Op, RemarkKind, Value, scalar
from tilekit.compiler.ir.premises import LONG_PARAMETERS
from tilekit.compiler.layout.shared import CHUNK_BYTES
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.rewrite.finer_facts import LONG
from tilekit.compiler.rewrite.lookahead import Lookahead
from tilekit.compiler.rewrite.loops import carry, set_next
from tilekit.compiler.rewrite.multi_buffers import multi_buffer_for, stages_of, view
from tilekit.compiler.rewrite.row_copies import (
    RowCopy,
    may_pay_alone,
    paying_row_copy,
    read_copy,
    row_copy_for,
    start_copy,
)
from tilekit.language import dtypes

_POINTERS_AND_MASK = 2


class _Copy(NamedTuple):
    axis: int  # the contiguous one
    rows: RowCopy | None  # if whole rows are copied

    @property
    def skew_bytes(self) -> int:
        return CHUNK_BYTES if self.rows and self.rows.is_skewed else 0


def pipeline_loads(kernel: Kernel) -> None:
    """Start the loads of later iterations of a loop early, into multi-buffers in shared memory."""
    if not kernel.machine.async_copies:
        return
    ops = kernel.walk()
    candidates = {loop: _candidates(loop) for loop in innermost_loops(ops)}
    _explain_misplaced_loads(kernel, ops, candidates)
    rows = {loop: _long_rows(kernel, loop) for loop, loads in candidates.items() if not loads}
    if not any((*candidates.values(), *rows.values())):
        return
    patterns = find_patterns(kernel)
    for loop, loads in rows.items():
        candidates[loop] = [each for each in loads if paying_row_copy(each, patterns, kernel)]
        if candidates[loop]:
            loop.attrs["num_stages"] = min(2, kernel.options.num_stages)
    chosen = {loop: _choose(kernel, loop, loads, patterns) for loop, loads in candidates.items() if loads}
    for loop, copies in chosen.items():
        if copies:
            _Pipeline(kernel, loop, copies).build()


def _candidates(loop: Op) -> list[Op]:
    """The operands of dots; or every load of a tile, in a loop that names its own number of stages."""
    loads = [load for load in loads_feeding_dots(loop, fewest_axes=1) if load.kind is tt.LOAD]
    if not loads and "num_stages" in loop.attrs:
        loads = [op for op in loop.blocks[0] if op.kind is tt.LOAD and op.result.type.numel > 1]
    return loads


def _long_rows(kernel: Kernel, loop: Op) -> list[Op]:
    """What a loop that only reads may gain from copying whole, if its rows prove unaligned."""
    loads = [op for op in loop.blocks[0] if op.kind is tt.LOAD and may_pay_alone(op, kernel)]
    is_small = sum(tile_bytes(load.result.type) for load in loads) <= kernel.machine.tuning.pipelined_row_bytes
    return loads if is_small and _reads_a_long_row(kernel, loop) else []


def _reads_a_long_row(kernel: Kernel, loop: Op) -> bool:
    """The launch says so only of a kernel without dots."""
    ends = (kernel.body.arguments[index] for index in kernel.attrs.get(LONG_PARAMETERS, ()))
    step = arith.constant_of(loop.operand("step")) or LONG
    is_long = loop.operand("stop") in ends and step * kernel.machine.tuning.prefetch_fewest_iterations <= LONG
    return is_long and not loop.effect & Effect.WRITES_GLOBAL


def _pays_to_skew(kernel: Kernel, loop: Op, dot: Op | None, longest_row: int) -> bool:
    """Realigning costs as much for each element as a narrow load. A dot must be large, or else mostly wait."""
    if dot is None:
        return _reads_a_long_row(kernel, loop)
    type, tuning = dot.result.type, kernel.machine.tuning
    is_suited = type.numel >= tuning.skewed_dot_elements or type.shape[-2] <= tuning.skinny_dot_rows
    return is_suited and longest_row >= tuning.skewed_row_elements


def _decline(kernel: Kernel, load: Op, reason: str, missed: bool = False) -> None:
    is_large = load.result.type.numel > kernel.thread_count
    kernel.remark(load, f"not pipelined: {reason}", missed and is_large, kind=RemarkKind.PIPELINING)


def _explain_misplaced_loads(kernel: Kernel, ops: list[Op], innermost: Container[Op]) -> None:
    """Rule 1, for the operands that are loaded anew for each dot."""
    for dot in (op for op in ops if op.kind is tt.DOT):
        for value in sources(dot.operands[:2], is_local):
            load = value.made_by(tt.LOAD)
            if load is None or (loop := loop_around(load)) is None or loop is not loop_around(dot):
                continue
            if loop.kind is scf.WHILE:
                _decline(kernel, load, "it is in a `while` loop, whose iterations cannot be counted ahead")
            elif loop not in innermost:
                _decline(kernel, load, "its loop holds another loop")
            elif load.block.parent is not loop:
                _decline(kernel, load, "it is under a branch")


def _choose(kernel: Kernel, loop: Op, loads: list[Op], patterns: Patterns) -> dict[Op, _Copy]:
    addresses, operands, chosen = Lookahead(loop, loads, _POINTERS_AND_MASK).ops, loads_feeding_dots(loop), {}
    accesses = {load: describe_access(load, patterns, kernel.machine.access_bytes) for load in loads}
    longest = max((each.result.type.shape[accesses[each].order[0]] for each in loads if each in operands), default=0)
    for load, access in accesses.items():
        rows = (row_copy_for if load in operands else paying_row_copy)(load, patterns, kernel)
        width_bytes = access.width * load.result.type.element_bytes
        is_copyable = width_bytes >= kernel.machine.smallest_copy_bytes  # to where a dot can read it
        if rows and rows.is_skewed and (is_copyable or not _pays_to_skew(kernel, loop, operands.get(load), longest)):
            rows = None
        if stages_of(loop, kernel) < 2:
            _decline(kernel, load, "there is only one stage")
        elif load in addresses:  # rule 3
            _decline(kernel, load, "the address of another load depends on it")
        elif obstacle := _obstacle(kernel, loop, load, kernel.machine.access_bytes if rows else width_bytes):
            _decline(kernel, load, obstacle, missed=True)
        else:
            chosen[load] = _Copy(access.order[0], rows)
    return chosen


def _obstacle(kernel: Kernel, loop: Op, load: Op, width_bytes: int) -> str | None:
    if width_bytes < (least := kernel.machine.smallest_copy_bytes):  # rule 4
        return f"it moves {width_bytes} bytes at a time, and an asynchronous copy needs {least}"
    return Lookahead(loop, [load], _POINTERS_AND_MASK).obstacle(kernel)  # rule 2


def _crowds_out_programs(kernel: Kernel, loop: Op, loads: Iterable[Op]) -> bool:
    tuning, warps = kernel.machine.tuning, ttg.warps_running(loop, kernel)
    size = 2 * sum(tile_bytes(load.result.type) for load in loads)
    programs = kernel.machine.shared_memory_bytes // (size + tuning.other_shared_bytes)
    return warps <= tuning.few_warps and programs * warps < tuning.enough_warps


class _Pipeline:
    def __init__(self, kernel: Kernel, loop: Op, copies: dict[Op, _Copy]) -> None:
        self.loop, self.builder, self.stages = loop, ExpressionBuilder(kernel), stages_of(loop, kernel)
        self.lookahead, self.copies = Lookahead(loop, copies, _POINTERS_AND_MASK), copies
        self.depth = 1 if self.stages == 2 and _crowds_out_programs(kernel, loop, copies) else self.stages
        self.halves = halves_of(loop, copies) if self.depth == 1 else None
        self.depths = {load: 2 if self.halves and load in self.halves.both else self.depth for load in copies}
        self.multi_buffers: dict[Op, Value] = {}
        for load, copy in copies.items():
            self.multi_buffers[load] = multi_buffer_for(
                self.builder.before(loop, source=load),
                load.result,
                copy.axis,
                self.depths[load],
                skew_bytes=copy.skew_bytes,
            )

    def build(self) -> None:
        if self.halves:
            self._build_in_halves(self.halves)
        else:
            self._build_in_stages()
        self.builder.after(self.loop).create(ttg.ASYNC_WAIT, pending=0)

    def _build_in_stages(self) -> None:
        builder, loop = self.builder.before(self.loop), self.loop
        index, state = scalar(dtypes.int32), self.lookahead.start(builder)
        for stage in range(self.stages - 1):
            state = self._fetch(self.copies, state, builder.constant(stage, index))
        reading, _ = carry(loop, builder.constant(0, index), "stage")
        writing, _ = carry(loop, builder.constant(self.depth - 1, index), "free_stage")
        ahead = [carry(loop, value, "ahead")[0] for value in state]

        builder.after_definition(reading)
        self._wait(pending=self.stages - 2)
        if self.depth == 1:
            builder.before(loop.blocks[0].terminator, source=loop).create(tt.BARRIER, implied=True)
        for argument, value in zip(ahead, self._fetch(self.copies, ahead, writing), strict=True):
            set_next(argument, value)
        following = builder.before(loop.blocks[0].terminator, source=loop).apply(arith.ADD, reading, 1)
        set_next(reading, builder.select(builder.compare("lt", following, self.depth), following, 0))
        set_next(writing, reading)
        for load in self.copies:
            builder.before(load)
            self._read(load, reading)

    def _build_in_halves(self, halves: Halves) -> None:
        builder, loop = self.builder.before(self.loop), self.loop
        zero, first = builder.constant(0, scalar(dtypes.int32)), self.lookahead.start(builder)
        self._fetch(halves.early + halves.both, first, zero)
        stage, _ = carry(loop, zero, "stage")
        current = [carry(loop, value, "ahead")[0] for value in first]

        builder.after_definition(stage)
        self._wait(pending=0)
        following, next_stage = self._fetch(halves.late, current, stage), builder.apply(arith.XOR, stage, 1)
        for argument, value in zip([stage, *current], [next_stage, *following], strict=True):
            set_next(argument, value)
        builder.before(halves.cut, source=loop)
        self._wait(pending=0)
        self._fetch(halves.early + halves.both, following, next_stage)
        too_early = [op for op in takewhile(lambda op: op is not halves.cut, loop.blocks[0]) if op in halves.late]
        for load in too_early:
            load.move_before(halves.cut)
        for load in self.copies:
            builder.before(load)
            self._read(load, stage)

    def _buffer(self, load: Op, stage: Value) -> Value:
        index = self.builder.constant(0, stage.type) if self.depths[load] == 1 else stage
        return view(self.builder, self.multi_buffers[load], index)

    def _wait(self, pending: int) -> None:
        """The barrier also shows that everyone has finished with the buffers that are filled next."""
        self.builder.create(ttg.ASYNC_WAIT, pending=pending)
        self.builder.create(tt.BARRIER, implied=True)

    def _fetch(self, loads: Container[Op], state: list[Value], stage: Value) -> list[Value]:
        """Start the copies of `loads` for the iteration with `state`, and give the state of the next."""
        builder = self.builder
        operands, following = self.lookahead.operands_at(builder, state)
        for (load, copy), (pointers, mask, *_) in zip(self.copies.items(), operands, strict=True):
            if load not in loads:
                continue
            builder.source = load.origin
            if copy.rows:
                start_copy(builder, load, pointers, mask, self._buffer(load, stage))
            else:
                builder.create(ttg.ASYNC_COPY, [pointers, self._buffer(load, stage), mask], **load.attrs)
        builder.source = self.loop.origin
        builder.create(ttg.ASYNC_COMMIT)
        return following

    def _read(self, load: Op, stage: Value) -> None:
        loaded, rows = read_copy(self.builder, load, self._buffer(load, stage)), self.copies[load].rows
        economy = " into one buffer, so that more programs fit" if self.depths[load] == 1 else ""
        message = f"pipelined in {self.stages} stages, by asynchronous copies{economy}"
        message += f", {rows.summary}" if rows else ""
        self.builder.kernel.remark(load, message, kind=RemarkKind.PIPELINING)
        load.replace_with([loaded])
