"""The order of the passes from TTIR to TTGIR, which any GPU shares, with places for a target's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilekit.compiler.ir import Kernel
from tilekit.compiler.passes.cleanup.cse import cse
from tilekit.compiler.passes.cleanup.dce import dce
from tilekit.compiler.passes.cleanup.fold import fold
from tilekit.compiler.passes.cleanup.licm import licm
from tilekit.compiler.passes.cleanup.sink import sink
from tilekit.compiler.passes.expand.blocks import expand_blocks
from tilekit.compiler.passes.expand.dots import expand_dots
from tilekit.compiler.passes.expand.fp8 import expand_fp8
from tilekit.compiler.passes.expand.math import expand_math
from tilekit.compiler.passes.layouts.assign_layouts import assign_layouts
from tilekit.compiler.passes.layouts.bound_dividends import bound_dividends
from tilekit.compiler.passes.layouts.drop_wraps import drop_wraps
from tilekit.compiler.passes.layouts.realign_loads import realign_loads
from tilekit.compiler.passes.layouts.straighten_rows import straighten_rows
from tilekit.compiler.passes.loops.carry_offsets import carry_offsets
from tilekit.compiler.passes.loops.mask_branches import mask_branches
from tilekit.compiler.passes.loops.pipeline_loads import pipeline_loads
from tilekit.compiler.passes.loops.prefetch_loads import prefetch_loads
from tilekit.compiler.passes.loops.scale_after_max import scale_after_max
from tilekit.compiler.passes.loops.unroll_loops import unroll_loops
from tilekit.compiler.passes.manager import Pass
from tilekit.compiler.passes.shared.allocate_shared import allocate_shared
from tilekit.compiler.passes.shared.insert_barriers import insert_barriers
from tilekit.compiler.passes.shared.isolate_tasks import isolate_tasks

Steps = Sequence[Callable[[Kernel], None]]


def ttgir_passes(
    *, on_blocks: Steps = (), planning_dots: Steps, on_dots: Steps = (), on_layouts: Steps = (), last: Steps = ()
) -> list[Pass]:
    """`planning_dots` must replace each `tt.dot` with a dot of `ttg`. The other places may stay empty."""
    steps = (
        *(expand_dots, expand_fp8, expand_math, carry_offsets, dce, unroll_loops, bound_dividends),
        *(drop_wraps, scale_after_max),
        *on_blocks,  # before blocks become pointers, which would hide their shape
        *(expand_blocks, fold, cse, licm, dce, mask_branches, straighten_rows, pipeline_loads, realign_loads),
        *(*planning_dots, dce, *on_dots, fold, dce),
        *(isolate_tasks, assign_layouts, prefetch_loads, cse, dce, sink),
        *on_layouts,
        *(allocate_shared, insert_barriers),
        *last,
    )
    return [Pass.of(each) for each in steps]
