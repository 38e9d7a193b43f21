"""The last way to fit shared memory, for operands that grow on their way to a dot.

Triton stages such an operand as it was loaded, and widens it, or splits it for "tf32x3", in registers.
"""

from __future__ import annotations

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.dialects import tt
from tilekit.compiler.ir import Builder, Kernel, Op, RemarkKind
from tilekit.compiler.rewrite.dot_halves import HALVINGS, LEAST_DEPTH, halve, loads_of


def halve_dots(kernel: Kernel) -> None:
    """Split dots along K, if the kernel does not fit otherwise and what they load does."""
    for _ in range(kernel.attrs.get(HALVINGS, 0)):
        for dot in kernel.walk():
            if dot.kind is tt.DOT and dot.operand("left").type.shape[-1] > LEAST_DEPTH and _loads_fit(dot, kernel):
                kernel.remark(dot, "split along K, to fit shared memory", True, kind=RemarkKind.TENSOR_CORES)
                halve(Builder(kernel), dot)


def _loads_fit(dot: Op, kernel: Kernel) -> bool:
    loads = {each for operand in dot.operands[:2] for each in loads_of(operand, dot)}
    return 0 < sum(tile_bytes(each.type) for each in loads) <= kernel.machine.shared_memory_bytes
