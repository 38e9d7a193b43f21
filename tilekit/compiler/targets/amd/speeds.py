"""The speeds of AMD's cards, and the pipe of each instruction. None was measured by this project.

Clocks, dense matrix rates, the sizes of caches and DRAM's peak are the data sheets'. The rest are assumptions. The
model has one cache between L1 and DRAM, so it takes the Infinity Cache for that.
"""

from __future__ import annotations

from dataclasses import replace

from tilekit.compiler.targets.speeds import InstructionCost, Speeds

_INSTRUCTIONS: tuple[InstructionCost, ...] = (
    (r"s_barrier", {"issue": 0, "barrier": 1}),
    (r"buffer_(wbl2|inv)", {"issue": 0, "fence": 1}),
    # A scheduler issues these beside the vector instruction of another warp.
    (r"s_|global_|buffer_|flat_", {"issue": 0.25}),
    (r"scratch_", {"issue": 0}),  # spills are counted by their bytes
    (r"ds_\S*(b128|2\S*_b64)", {"issue": 0.25, "shared": 8}),
    (r"ds_\S*(b64|2\S*_b32)", {"issue": 0.25, "shared": 4}),
    (r"ds_", {"issue": 0.25, "shared": 2}),
    (r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_", {"special": 1}),
    (r"v_mul_(lo|hi)_[iu]32|v_mad_[iu]64", {"issue": 4}),
)

MI300X = Speeds(
    schedulers=4,
    clock_ghz=2.1,
    dot_clock_ghz=2.1,
    tensor_clock_ghz=1.3,
    lanes={"issue": 64, "special": 16},  # each SIMD takes four cycles over a warp
    mixed_share=1.0,
    multiply_adds={1: 2048, 2: 1024, 4: 512, 8: 128},
    synchronous_share=1.0,
    instructions=_INSTRUCTIONS,
    dram_gbps=0.8 * 5300,
    copy_share=1.0,
    l2_gbps=12000,
    l2_write_gbps=12000,
    fabric_gbps=20000,
    l2_bytes=256 << 20,
    l2_kept_bytes=256 << 20,
    l1_bytes=(32 + 64) << 10,
    l1_lines=1,
    port_bytes=64,
    store_port_bytes=64,
    arithmetic_latency=4,
    branch_latency=16,
    special_latency=16,
    shared_latency=64,
    barrier_latency=40,
    dot_latency=32,
    async_dot_latency=0,
    l1_latency=120,
    l2_latency=500,
    dram_latency=900,
    dram_tail_latency=400,
    fence_latency=500,
    bulk_latency=0,
    atomic_interval=4,
    atomic_sector_interval=2,
    launch_us=2.0,
    dispatch_cycles=1,
    start_cycles=500,
)

SPEEDS = {
    "gfx942": MI300X,
    "gfx950": replace(
        MI300X,
        clock_ghz=2.4,
        dot_clock_ghz=2.4,
        tensor_clock_ghz=1.6,
        multiply_adds={1: 4096, 2: 2048, 4: 128, 8: 64},
        dram_gbps=0.8 * 8000,
        l1_bytes=(32 + 160) << 10,
    ),
}
