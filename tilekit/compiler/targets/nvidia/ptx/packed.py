"""The start of a kernel in which each warp of a block is a program: see `blocks.pack_programs`."""

from __future__ import annotations

from functools import reduce

from tilekit.compiler.analysis.scratch import padded
from tilekit.compiler.ir.thread_blocks import ThreadBlocks
from tilekit.compiler.lowering.llvm import Ref
from tilekit.compiler.targets.nvidia.gpus import WARP_SIZE
from tilekit.compiler.targets.nvidia.ptx.lowering import GRID_PARAMETERS, NvidiaLowering


def part_warps(lowering: NvidiaLowering, blocks: ThreadBlocks) -> int:
    """Gives each warp its program, and ends those that have none. Gives the bytes of shared memory for them all."""
    code, warp, sizes = lowering.code, lowering.warp, list[Ref](GRID_PARAMETERS[: blocks.axes])
    number = code.add(code.multiply(lowering.special("ctaid.x"), blocks.programs), warp)
    with code.only_if(code.pure(f"icmp uge i32 {number}, {reduce(code.multiply, sizes)}")):
        code.do("ret void")
        code.start(code.new_label("unreached"))
    for size in sizes[:-1]:
        quotient = code.pure(f"udiv i32 {number}, {size}")
        lowering.program.append(code.subtract(number, code.multiply(quotient, size)))
        number = quotient
    lowering.program.append(number)
    share = padded(lowering.kernel.shared_bytes)
    lowering.thread = code.pure(f"and i32 {lowering.thread}, {WARP_SIZE - 1}")
    lowering.shared_start = code.multiply(warp, share)
    return share * blocks.programs
