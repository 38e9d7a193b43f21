"""A pass that lays any kernel's programs over thread blocks as it is told, and a kernel that shows who ran."""

import numpy as np

import tilekit.language as tl
from tilekit.compiler.dialects import arith, scf
from tilekit.compiler.ir import Block
from tilekit.compiler.passes.manager import Pass
from tilekit.compiler.rewrite import programs
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.targets.nvidia import pass_order


def remap(monkeypatch, blocks):
    def spread_programs(kernel):
        if programs.obstacle_to_remapping(kernel):
            return
        builder, work, ids = ExpressionBuilder(kernel), list(kernel.body), programs.program_ids(kernel)
        builder.before(work[0])
        bounds = [programs.block_id(builder), programs.program_count(builder, 3), programs.block_count(builder)]
        body = Block([bounds[0].type])
        with builder.inside(body):
            last = builder.apply(arith.SUB, bounds[1], 1)  # backwards, so that no block has its own program
            coordinates = programs.coordinates_of(builder, builder.apply(arith.SUB, last, body.arguments[0]), 3)
            for op in work:
                op.detach()
                body.insert(op)
            builder.create(scf.YIELD)
        for op in ids:
            op.replace_with([coordinates[op.attrs["axis"]]])
        with builder.inside(kernel.body):
            builder.create(scf.FOR, bounds, [], [body])
        programs.declare_blocks(kernel, blocks)

    usual = pass_order.nvidia_passes
    monkeypatch.setattr(pass_order, "nvidia_passes", lambda: [Pass.of(spread_programs), *usual()])


def count_programs(out):
    x, y, z = tl.program_id(0), tl.program_id(1), tl.program_id(2)
    tl.atomic_add(
        out + (z * tl.num_programs(1) + y) * tl.num_programs(0) + x, 100 * z + 10 * y + x + tl.num_programs(2)
    )


def counted(grid, size):
    z, y, x = np.indices(grid[::-1])
    return [*(100 * z + 10 * y + x + grid[2]).ravel().tolist(), *[0] * (size - x.size)]
