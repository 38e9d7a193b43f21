"""Putting a dot's operands in shared memory, where tensor cores read them.

An operand that was pipelined is read in its stage. Any other is stored to a new buffer, outside as many loops as can
be. A transposition costs nothing: it becomes another view of the same buffer.
"""

from __future__ import annotations

from collections.abc import Callable

from tilekit.compiler.analysis.accesses import describe_access
from tilekit.compiler.analysis.alignment import find_patterns
from tilekit.compiler.analysis.buffers import allocations_of
from tilekit.compiler.analysis.slices import is_local, loops_between, sources
from tilekit.compiler.dialects import scf, tt, ttg
from tilekit.compiler.ir import Builder, Kernel, Op, TileType, Value
from tilekit.compiler.layout import RegisterLayout, SharedLayout, bits
from tilekit.compiler.layout.shared import swizzled


def _elementwise_sources(value: Value) -> list[Value]:
    """What `value` is computed from, element by element."""
    return sources([value], lambda op: op.kind.elementwise and is_local(op))


def takes_a_dots_result(dot: Op) -> bool:
    """As its left operand, the way attention's second dot does."""
    return any(each.made_by(tt.DOT) for each in _elementwise_sources(dot.operand("left")))


def is_computed(operand: Value) -> bool:
    """Rather than loaded or transposed. Such an operand usually ends up in the layout of a dot's result."""
    moved = (each.made_by(tt.LOAD, ttg.LOCAL_LOAD, tt.PERMUTE) for each in _elementwise_sources(operand))
    return not (operand.type.is_shared or any(moved))


class OperandStager:
    """`reads_in_place(placement, depth_axis, element_bytes)` is whether the tensor cores take such a buffer."""

    def __init__(self, kernel: Kernel, reads_in_place: Callable[[SharedLayout, int, int], bool]) -> None:
        self.kernel, self.builder, self.patterns = kernel, Builder(kernel), find_patterns(kernel)
        self.reads_in_place = reads_in_place
        self.staged: dict[tuple[Value, SharedLayout], Value] = {}

    def stays_in_registers(self, dot: Op, layout: RegisterLayout) -> bool:
        """The left operand does if it comes from another dot, or can be read from shared memory as it is needed."""
        left = dot.operand("left")
        if left.type.is_shared or self._pipeline_stage(left, dot):
            return False
        made = _elementwise_sources(left)
        fed = (source for each in made for tied in scf.tied_values(each) for source in _elementwise_sources(tied))
        is_result = any(each.op and (each.op.kind.dot or each.op.kind is ttg.DOT_WAIT) for each in (*made, *fed))
        if left.block is not dot.block and dot.kind is not ttg.ASYNC_DOT:
            return False
        if is_result or dot.kind is ttg.ASYNC_DOT:
            return not any(basis in layout.warps for basis in bits.axis_bases(layout.shape)[-1])
        return any(each.made_by(ttg.LOCAL_LOAD) for each in made) and not any(each.made_by(tt.LOAD) for each in made)

    def _pipeline_stage(self, value: Value, dot: Op) -> Value | None:
        """The buffer that `value` was read from, if the pipeliner keeps it unchanged until `dot`."""
        read = value.made_by(ttg.LOCAL_LOAD)
        if not read or not dot.ancestor_in(read.block):
            return None
        if (buffer := read.operand("buffer")).type.placement.skew_bytes:
            return None
        return buffer if all(allocation.attrs.get("pipelined") for allocation in allocations_of(buffer)) else None

    def in_shared_memory(self, value: Value, dot: Op, depth_axis: int | None) -> Value:
        """`depth_axis` is given if the instruction reads the buffer itself, so that the layout must suit it."""
        size = value.type.element_bytes
        if value.type.is_shared:
            if depth_axis is None or self.reads_in_place(value.type.placement, depth_axis, size):
                return value
            loaded = self.builder.before(dot).value(ttg.LOCAL_LOAD, [value], value.type.with_layout(None))
            return self.in_shared_memory(loaded, dot, depth_axis)
        if permute := value.made_by(tt.PERMUTE):
            order = permute.attrs["order"]
            buffer = self.in_shared_memory(
                permute.operand("source"), dot, None if depth_axis is None else order[depth_axis]
            )
            viewed = buffer.type.with_layout(buffer.type.placement.permuted(order))
            return self.builder.before(dot, source=permute).value(tt.PERMUTE, [buffer], viewed, order=order)
        stage, shape, banks = self._pipeline_stage(value, dot), value.type.shape, self.builder.kernel.machine.banks
        placement = stage.type.placement if stage else swizzled(shape, self.contiguous_axis(value), size, banks)
        if depth_axis is not None and not self.reads_in_place(placement, depth_axis, size):
            return self.stage(value, dot, swizzled(shape, depth_axis, size, banks))
        return stage or (depth_axis is None and self.staged_already(value, dot)) or self.stage(value, dot, placement)

    def staged_already(self, value: Value, dot: Op) -> Value | None:
        """Any placement will do where threads read the buffer, and is better than a second copy."""
        buffers = (buffer for (staged, _), buffer in self.staged.items() if staged is value)
        return next((buffer for buffer in buffers if dot.ancestor_in(buffer.block)), None)

    def contiguous_axis(self, value: Value) -> int:
        for source in _elementwise_sources(value):
            if load := source.made_by(tt.LOAD):
                return describe_access(load, self.patterns, self.kernel.machine.access_bytes).order[0]
            if read := source.made_by(ttg.LOCAL_LOAD):
                return read.operand("buffer").type.placement.contiguous_axis
        return value.type.rank - 1

    def stage(self, value: Value, dot: Op, placement: SharedLayout) -> Value:
        known = self.staged.get((value, placement))
        if known and dot.ancestor_in(known.block):
            return known
        loops = loops_between(value, dot)
        builder = self.builder.before(loops[-1] if loops else dot, source=value.op or dot)
        buffer = builder.value(ttg.ALLOC, [], TileType(value.type.shape, value.type.dtype, placement))
        buffer.name = f"{value.name}.shared" if value.name else ""
        builder.create(ttg.LOCAL_STORE, [buffer, value])
        self.staged[value, placement] = buffer
        return buffer

    def is_restaged(self, operand: Value) -> bool:
        """Whether `operand` is in a buffer of the stager's making, which the next iteration of a loop fills again."""
        allocations = allocations_of(operand) if operand.type.is_shared else []
        holders = (holder for each in allocations if each.result in self.staged.values() for holder in each.ancestors())
        return any(holder.kind.loop for holder in holders)
