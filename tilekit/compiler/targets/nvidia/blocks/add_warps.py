"""More warps than `num_warps` asks for, where a loop's accumulators cannot fit in their registers.

A thread has at most 255. A float32 tile of 128 by 256 takes 256 in each thread of four warps, so every iteration would
move part of it to memory and back, and its dots would run one at a time. Eight warps hold it with room to spare.

It is legal if:

1. Nothing in the kernel depends on its number of threads, and the launch has no `maxnreg` or `num_ctas`.
2. No program may wait for another, since fewer of them are resident at once.

It always pays.
"""

from __future__ import annotations

from dataclasses import replace

from tilekit.compiler.analysis.pressure import registers_for
from tilekit.compiler.analysis.slices import innermost_loops
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.ir import Kernel, Op, RemarkKind
from tilekit.compiler.rewrite.programs import obstacle_to_changing_warps, obstacle_to_reordering
from tilekit.compiler.targets.nvidia.gpus import gpu_of


def add_warps(kernel: Kernel) -> None:
    """Double a kernel's warps for as long as its accumulators would spill."""
    options, tuning = kernel.options, gpu_of(kernel).schedule
    needs = {loop: _accumulator_registers(loop, kernel) for loop in innermost_loops(kernel.walk())}
    most, warps = max(needs.values(), default=0), options.num_warps
    while most * options.num_warps >= tuning.spilling_accumulators * warps and warps < tuning.most_added_warps:
        warps *= 2
    if warps == options.num_warps:
        return
    loop, problem = max(needs, key=needs.__getitem__), f"its accumulators take {most} registers in each thread"
    if obstacle := _obstacle(kernel):
        kernel.remark(loop, f"{problem}, and it gets no more warps: {obstacle}", True, kind=RemarkKind.SCHEDULING)
        return
    kernel.options = replace(options, num_warps=warps)
    message = f"runs on {warps} warps: with `num_warps={options.num_warps}`, {problem}"
    kernel.remark(loop, message, kind=RemarkKind.SCHEDULING)


def _obstacle(kernel: Kernel) -> str | None:
    if kernel.options.maxnreg or kernel.options.num_ctas > 1:  # rule 1
        return "the launch shares out registers by `maxnreg` or `num_ctas`"
    return obstacle_to_changing_warps(kernel) or obstacle_to_reordering(kernel)  # rules 1 and 2


def _accumulator_registers(loop: Op, kernel: Kernel) -> int:
    """What the loop carries of floats, and the largest dot that starts from nothing."""
    dots = [op for op in loop.blocks[0] if op.kind is tt.DOT]
    if not dots:
        return 0
    carried = (each for each in loop.results if each.type.dtype.is_floating())
    fresh = (dot.result for dot in dots if arith.constant_of(dot.operand("accumulator")) is not None)
    return registers_for(carried, kernel) + max((registers_for([each], kernel) for each in fresh), default=0)
