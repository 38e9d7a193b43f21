"""Where NVIDIA's own passes go among the shared ones."""

from __future__ import annotations

from tilekit.compiler.passes.manager import Pass
from tilekit.compiler.passes.order import ttgir_passes
from tilekit.compiler.targets.nvidia.blocks.add_warps import add_warps
from tilekit.compiler.targets.nvidia.blocks.balance_programs import balance_programs
from tilekit.compiler.targets.nvidia.blocks.make_persistent import make_persistent
from tilekit.compiler.targets.nvidia.blocks.pack_programs import pack_programs
from tilekit.compiler.targets.nvidia.clusters.split_programs import split_programs
from tilekit.compiler.targets.nvidia.mma.halve_dots import halve_dots
from tilekit.compiler.targets.nvidia.mma.plan_dots import plan_dots
from tilekit.compiler.targets.nvidia.schedule.gather_loads import gather_loads
from tilekit.compiler.targets.nvidia.schedule.index_behind_dots import index_behind_dots
from tilekit.compiler.targets.nvidia.schedule.overlap_dots import overlap_dots
from tilekit.compiler.targets.nvidia.schedule.ping_pong import drop_blocked_turns
from tilekit.compiler.targets.nvidia.schedule.specialize_warps import specialize_warps
from tilekit.compiler.targets.nvidia.tma.fit_staging import fit_staging
from tilekit.compiler.targets.nvidia.tma.store_in_background import store_in_background


def nvidia_passes() -> list[Pass]:
    return ttgir_passes(
        on_blocks=[
            *(split_programs, pack_programs, add_warps, make_persistent),
            *(specialize_warps, store_in_background, balance_programs),
        ],
        planning_dots=[halve_dots, plan_dots],
        on_dots=[overlap_dots],
        on_layouts=[gather_loads, index_behind_dots, fit_staging],
        last=[drop_blocked_turns],
    )
