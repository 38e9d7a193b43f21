"""A dot whose operands do not fit in shared memory together, as two over half of K each, which take turns in it."""

from __future__ import annotations

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.dialects import tt
from tilekit.compiler.ir import Builder, Kernel, RemarkKind
from tilekit.compiler.rewrite.dot_halves import LEAST_DEPTH, halve, loads_of


def halve_dots(kernel: Kernel) -> None:
    """Split a dot along K, if its operands are somewhat larger than shared memory, or are so only once widened."""
    builder, limit = Builder(kernel), kernel.machine.shared_memory_bytes
    for dot in (op for op in kernel.walk() if op.kind is tt.DOT):
        left, right, _ = dot.operands
        loads = {operand: loads_of(operand, dot) for operand in (left, right)}
        staged = sum(tile_bytes(operand.type) for operand in (left, right) if loads[operand])
        loaded = sum(tile_bytes(each.type) for operand in (left, right) for each in loads[operand])
        if limit < staged and (staged < 2 * limit or loaded <= limit) and left.type.shape[-1] > LEAST_DEPTH:
            kernel.remark(dot, "split along K: its operands do not fit in LDS", True, kind=RemarkKind.TENSOR_CORES)
            halve(builder, dot)
