"""Choose the instruction for each dot, and put its operands where that instruction reads them."""

from __future__ import annotations

from tilekit.compiler.analysis.slices import loops_between
from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Builder, Kernel, Op, RemarkKind, Value
from tilekit.compiler.layout import RegisterLayout, SharedLayout, bits
from tilekit.compiler.layout.shared import CHUNK_BYTES
from tilekit.compiler.layout.transfers import placement_between
from tilekit.compiler.rewrite.dot_halves import HALVINGS
from tilekit.compiler.rewrite.dot_operands import OperandStager, is_computed, takes_a_dots_result
from tilekit.compiler.targets.nvidia.gpus import WARP_SIZE, Feature, gpu_of
from tilekit.compiler.targets.nvidia.mma import fragments
from tilekit.compiler.targets.nvidia.roles import registers_at_start
from tilekit.errors import TilekitError
from tilekit.language import dtypes

_NARROWEST_SWIZZLE_BYTES = 32
_MOST_PAIRED_REGISTERS = 64  # of a float32 left operand; a larger one is read from a buffer a step at a time
_REGISTERS_BESIDE_SUMS = 30  # ptxas asks for 26, and 4 more for a left operand


def plan_dots(kernel: Kernel) -> None:
    """Pick `wgmma`, `mma` or plain multiply-adds for each dot, and stage its operands in shared memory."""
    dots = [op for op in kernel.walk() if op.kind.dot]
    if dots:
        planner = _Planner(kernel, dots)
        for dot in dots:
            planner.plan(dot)
        _follow_buffers([op for op in kernel.walk() if op.kind.dot and op.attrs["instruction"] == "fma"], kernel)


def _follow_buffers(dots: list[Op], kernel: Kernel) -> None:
    """Lay multiply-adds out as their operands lie. Those of one shape agree, since their results often meet."""

    def run_of(buffer: Value, axis: int) -> int:
        is_contiguous = buffer.type.placement.contiguous_axis == buffer.type.rank + axis
        return CHUNK_BYTES // buffer.type.element_bytes if is_contiguous else 1

    for dot in dots:
        shape = dot.result.type.shape
        alike = [each for each in dots if each.result.type.shape == shape]
        runs = (min(run_of(each.operand(name), axis) for each in alike) for name, axis in (("left", -2), ("right", -1)))
        dot.attrs["layout"] = fragments.scalar_result(shape, ttg.warps_running(dot, kernel), *runs)


def without_tensor_cores(dot: Op, kernel: Kernel) -> str | None:
    left = dot.operand("left").type
    if left.dtype is dtypes.float64:
        return "the operands are float64"
    if left.dtype is dtypes.float32 and dot.attrs.get("precision", "tf32") != "tf32":
        return 'tensor cores round float32 operands, and `input_precision` is "ieee"'
    if left.shape[-1] * left.element_bytes < fragments.DEPTH_BYTES:
        return f"K is only {left.shape[-1]}"
    return None


def without_warpgroups(dot: Op, kernel: Kernel) -> str | None:
    """Why `dot` cannot use `wgmma`."""
    shape = dot.result.type.shape
    if not gpu_of(kernel).has(Feature.WGMMA):
        return f"{kernel.machine.name} has no wgmma"
    if ttg.warps_running(dot, kernel) % fragments.WARPS_IN_GROUP:
        return "wgmma needs `num_warps` to be a multiple of 4"
    if len(shape) != 2:
        return "wgmma takes no batches"
    if shape[0] < fragments.GROUP_ROWS or shape[1] < fragments.COLUMNS:
        return f"wgmma needs at least {fragments.GROUP_ROWS} rows and {fragments.COLUMNS} columns"
    return without_tensor_cores(dot, kernel)


def _wgmma_reads(placement: SharedLayout, depth_axis: int, element_bytes: int) -> bool:
    """Only 16-bit operands may be transposed on the way in."""
    is_major_allowed = element_bytes == 2 or placement.contiguous_axis == depth_axis
    return is_major_allowed and placement.row_bytes >= _NARROWEST_SWIZZLE_BYTES


def _most_columns(kernel: Kernel) -> int:
    """ptxas refuses a `wgmma` that does not fit the registers that a thread starts with, though it gets more."""
    columns, room = fragments.MOST_GROUP_COLUMNS, registers_at_start(kernel) - _REGISTERS_BESIDE_SUMS
    while columns > fragments.COLUMNS and fragments.ROWS * columns // WARP_SIZE > room:
        columns //= 2
    return columns


class _Planner:
    def __init__(self, kernel: Kernel, dots: list[Op]) -> None:
        self.kernel, self.builder, self.stager = kernel, Builder(kernel), OperandStager(kernel, _wgmma_reads)
        self.has_chains = any(map(takes_a_dots_result, dots))

    def plan(self, dot: Op) -> None:
        left, right, accumulator = dot.operands
        instruction, layout = self._instruction(dot)
        attrs = dot.attrs | {"instruction": instruction, "layout": layout}
        is_wgmma, rank = instruction.startswith("wgmma"), left.type.rank
        is_paired = not is_wgmma and left.type.dtype is dtypes.float32
        held = instruction != "fma" and fragments.left_operand(
            layout, left.type.shape, left.type.element_bytes, is_paired
        )
        if held and self._may_stay(dot, held, is_wgmma) and self.stager.stays_in_registers(dot, layout):
            attrs["left"] = held
            if is_paired:
                attrs["paired"] = True
        else:
            left = self.stager.in_shared_memory(left, dot, rank - 1 if is_wgmma else None)
        if "paired" in attrs and is_computed(right) and not self.stager.staged_already(right, dot):
            right = self.stager.stage(right, dot, self._for_paired_reads(right, layout))
        right = self.stager.in_shared_memory(right, dot, rank - 2 if is_wgmma else None)
        builder, type = self.builder.before(dot), dot.result.type
        result = builder.value(ttg.ASYNC_DOT if is_wgmma else ttg.DOT, [left, right, accumulator], type, **attrs)
        if is_wgmma and dot.kind is not ttg.ASYNC_DOT:
            # Halves take turns in the same bytes, so their waits must stay where they are.
            freedom = {} if HALVINGS in self.kernel.attrs else {"implied": True}
            result = builder.value(ttg.DOT_WAIT, [result], type, pending=0, **freedom)
        elif is_wgmma and any(map(self.stager.is_restaged, (left, right))):
            self._remark(dot, "awaited at once: wgmma cannot read an operand where it is, so it is copied", True)
            result = builder.value(ttg.DOT_WAIT, [result], type, pending=0)
        dot.replace_with([result])

    @staticmethod
    def _may_stay(dot: Op, held: RegisterLayout, is_wgmma: bool) -> bool:
        """Whether the left operand may stay in registers, laid out as `held`."""
        left = dot.operand("left")
        if is_wgmma:
            # ptxas 12.8 and 13.0 may overwrite the registers of an operand that the next iteration still needs.
            return not loops_between(left, dot)
        if left.type.dtype is dtypes.float32:
            return held.per_thread <= _MOST_PAIRED_REGISTERS
        return left.type.element_bytes == 2  # `mma` reads an 8-bit buffer as cheaply as it converts a layout

    def _for_paired_reads(self, right: Value, result: RegisterLayout) -> SharedLayout:
        """`ldmatrix` reads it in that order. Under the usual swizzle, writes and reads would meet in the banks."""
        shape, size = right.type.shape, right.type.element_bytes
        written = fragments.warp_result(shape, 1 << len(result.warps), by_rows=True)
        read = fragments.right_operand(result, shape, size, is_paired=True)
        return placement_between(written, read, read.lanes[:2], size, self.kernel.machine.banks)

    def _remark(self, dot: Op, message: str, missed: bool = False) -> None:
        self.kernel.remark(dot, message, missed, kind=RemarkKind.TENSOR_CORES)

    def _instruction(self, dot: Op) -> tuple[str, RegisterLayout]:
        shape, warps = dot.result.type.shape, ttg.warps_running(dot, self.kernel)
        depth = fragments.DEPTH_BYTES // dot.operand("left").type.element_bytes
        obstacle = without_warpgroups(dot, self.kernel)
        if obstacle and dot.kind is ttg.ASYNC_DOT:
            raise TilekitError(f"{self.kernel.origins[dot.origin].span}: this dot cannot be asynchronous: {obstacle}")
        if reason := without_tensor_cores(dot, self.kernel):
            self._remark(dot, f"multiply-adds, with no tensor cores: {reason}", missed=True)
            return "fma", fragments.scalar_result(shape, warps)
        if obstacle:
            instruction = f"mma.m{fragments.ROWS}n{fragments.COLUMNS}k{depth}"
            self._remark(dot, f"tensor cores, by {instruction}: {obstacle}", gpu_of(self.kernel).has(Feature.WGMMA))
            return instruction, fragments.warp_result(shape, warps, by_rows=self.has_chains)
        layout = fragments.warpgroup_result(shape, warps)
        columns = shape[1] >> sum(basis in layout.warps for basis in bits.axis_bases(shape)[1])
        instruction = f"wgmma.m{fragments.GROUP_ROWS}n{min(columns, _most_columns(self.kernel))}k{depth}"
        self._remark(dot, f"tensor cores, by {instruction}")
        return instruction, layout
