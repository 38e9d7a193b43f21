"""The lowering rules that need NVIDIA's instructions, which are written as inline PTX."""

from tilekit.compiler.targets.nvidia.ptx import (
    atomics,
    barriers,
    bulk,
    clusters,
    foreign,
    memory,
    mma,
    numbers,
    primitives,
    printing,
    reductions,
    staged_stores,
    tasks,
    wgmma,
)
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering

__all__ = [
    "NvidiaLowering",
    "atomics",
    "barriers",
    "bulk",
    "clusters",
    "foreign",
    "memory",
    "mma",
    "numbers",
    "primitives",
    "printing",
    "reductions",
    "staged_stores",
    "tasks",
    "wgmma",
]
