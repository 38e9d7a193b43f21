"""How often each block of a kernel runs, in a sample of its programs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilekit.compiler.ir import Block, Kernel, Op, Value
from tilekit.memory import Array
from tilekit.speed.contents import Contents, control_roots, slice_of
from tilekit.speed.walk import Walk
from tilekit.speed.workload import Workload

_MOST_PROGRAMS, _FEWEST_PROGRAMS = 4096, 4
_MOST_ELEMENTS = 1 << 17  # of one value, over all the programs in a walk
_SAMPLES = (32, 8, 4, 2)


@dataclass(frozen=True)
class Control:
    """`programs` are spread over the grid in the order of launch, and `counts` has a number for each of them."""

    programs: Array
    counts: Mapping[Block, Array]
    mean: Mapping[Block, float]
    cut_short: Mapping[Op, int]


def batch_for(wanted: set[Value], most: int) -> int:
    return max(
        min(most, _FEWEST_PROGRAMS), min(most, _MOST_ELEMENTS // max((each.type.numel for each in wanted), default=1))
    )


def control_of(kernel: Kernel, workload: Workload, contents: Contents) -> Control:
    wanted, total = slice_of(control_roots(kernel)), workload.blocks
    count = min(total, batch_for(wanted, _MOST_PROGRAMS))
    # One from each stretch of the grid, at random within it, so that no axis is always met at the same index.
    edges = np.array([index * total // count for index in range(count + 1)])
    programs = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    walk = Walk(kernel, workload, contents, programs, wanted, _SAMPLES)
    blocks = [kernel.body, *(block for op in kernel.walk() for block in op.blocks)]
    counts = {block: walk.counts[block] for block in blocks}
    return Control(programs, counts, {block: float(each.mean()) for block, each in counts.items()}, walk.cut_short)
