"""The speeds of NVIDIA's cards, and what each PTX instruction becomes.

[h100]    measured on an H100 SXM (80 GB of HBM3), by microbenchmarks like those of `benchmarks/speed_model constants`
[h200]    measured by that command on an H200 SXM, which has the same chip and clocks, with other memory and more L2
[both]    measured on both
[guide]   CUDA C++ Best Practices Guide, "Throughput of Native Arithmetic Instructions"
[sheet]   the card's data sheet: boost clock, dense tensor rate, the sizes of caches, and DRAM's peak
A figure with no source is an assumption.
"""

from __future__ import annotations

from dataclasses import replace

from tilekit.compiler.targets.speeds import InstructionCost, Speeds

_WIDE = r"\S*\.[bsu]64"
_INSTRUCTIONS: tuple[InstructionCost, ...] = (
    # ptxas gives these no instruction of their own, or runs them beside the warp.
    (r"mov|ld\.param|cvta|cvt\.u32\.u64|cvt\.u64\.u32|cvt\.u16\.u32|(neg|abs)\.f|not\.pred|pmevent", {"issue": 0}),
    (r"(ld|st)\.shared\S*\.(v4\.\w32|v2\.\w64)|(ld|st)matrix\S*\.x4", {"shared": 4}),
    (r"(ld|st)\.shared\S*\.(v2\.\w32|\w64)|(ld|st)matrix\S*\.x2", {"shared": 2}),
    (r"(ld|st)\.shared|(ld|st)matrix|shfl", {"shared": 1}),  # [quack]: a shuffle takes as much as a load
    (r"(red|atom)\.shared|redux", {"shared": 2}),
    (r"bar\.sync|barrier\.", {"barrier": 1}),
    (r"fence\.(acq_rel|sc)\.(gpu|sys)|membar\.(gl|sys)", {"fence": 1}),
    (r"(atom|red)\.(acq_rel|release)\.(gpu|sys)", {"fence": 1, "request": 1}),
    (r"(ld|st|atom|red)\.\S*global|cp\.async\.c", {"request": 1}),
    # Divisions and exact roots are sequences around one estimate.
    (r"(div|sqrt|rcp)\.r\S*\.f64", {"issue": 14, "double": 9, "special": 1}),
    (r"(div|sqrt|rcp)\.r\S*\.f32", {"issue": 9, "float": 6, "special": 1}),
    (r"div\.\S*f32", {"issue": 5, "float": 3, "integer": 1, "special": 1}),
    (r"(div|rem)\.[su]64", {"issue": 40, "integer": 20, "float": 24, "special": 3}),
    (r"(div|rem)\.", {"issue": 12, "integer": 8, "float": 8}),  # the divisor's reciprocal is made once
    (r"(ex2|lg2|rcp|rsqrt|sqrt)\.approx\.f32", {"issue": 4, "float": 2, "integer": 1, "special": 1}),  # subnormals
    (r"(sin|cos)\.", {"issue": 2, "float": 1, "special": 1}),
    (r"ex2|lg2|rcp|rsqrt|sqrt|tanh|popc|clz|brev|bfind", {"special": 1}),
    (r"cvt\.f32\.b?f16|cvt\.\S*x2\.|cvt\.[su]\d+\.[su]|cvt\.r\w\.b?f16\.f32|cvt\.rn\.f32\.[su]32", {"integer": 1}),
    (r"cvt", {"special": 1}),  # [guide]: all other conversions
    (r"(add|sub|mul|fma|min|max|setp)\S*\.f64", {"double": 1}),
    (r"(add|sub|mul|fma)\S*\.b?f(16|32)", {"float": 1}),
    (r"(mul|mad)\.(lo|hi)" + _WIDE, {"issue": 4, "float": 8}),
    (r"mul|mad", {"float": 2}),  # [guide]: half the rate of floats
    (r"(add|sub|shl|shr|setp|selp|min|max)" + _WIDE, {"issue": 2, "integer": 2}),
    (r"add|sub|shl", {"integer": 0.5, "float": 1}),  # ptxas deals these to either pipe
    (r"\S+\.pred", {"issue": 0.5, "integer": 0.5}),  # most join a comparison
    (r"and|x?or|not|lop3|sh[rf]|setp|selp|min|max|abs|neg|prmt|bf[ei]|copysign|testp", {"integer": 1}),
)

H100 = Speeds(
    is_calibrated=True,
    schedulers=4,
    clock_ghz=1.98,  # [sheet]
    dot_clock_ghz=1.75,  # [both]
    tensor_clock_ghz=1.56,  # [both]
    lanes={"issue": 128, "float": 128, "multiply": 64, "integer": 64, "double": 64, "special": 16},  # [guide]
    mixed_share=0.79,  # [both]
    multiply_adds={1: 4096, 2: 2048, 4: 1024, 8: 128},  # [sheet]
    synchronous_share=0.65,  # [both]
    instructions=_INSTRUCTIONS,
    dram_gbps=3150,  # [h100], of a peak of 3,350
    copy_share=0.93,  # [h100]
    l2_gbps=8200,  # [h100]
    l2_write_gbps=4900,  # [h100]
    fabric_gbps=16600,  # [h100]
    l2_bytes=25 << 20,  # [sheet]: 50 MB in two halves, each of which keeps a copy of what its side reads
    l2_kept_bytes=39 << 20,  # [h100]
    l1_bytes=256 << 10,  # [sheet]
    l1_lines=4,  # [both]
    port_bytes=123,  # [h200]
    store_port_bytes=32,  # [both]
    arithmetic_latency=4,  # [guide]
    branch_latency=5,
    special_latency=17,  # [h200]
    shared_latency=24,  # [h200]
    barrier_latency=28,  # [h200]
    dot_latency=35,  # [h200]
    async_dot_latency=67,  # [both]
    l1_latency=42,  # [h200]
    l2_latency=282,  # [h200]
    dram_latency=687,  # [h200]
    dram_tail_latency=400,  # [both]
    fence_latency=700,  # [both]: 930 and 480
    bulk_latency=130,  # [h200]
    atomic_interval=3.5,  # [both]
    atomic_sector_interval=2.35,  # [both]
    launch_us=0.49,  # [h200]
    dispatch_cycles=1.2,  # [both]
    start_cycles=434,  # [h200]
)
H200 = replace(
    H100,
    dram_gbps=4620,  # [h200], of a peak of 4,800
    copy_share=0.89,  # [h200]
    l2_gbps=8400,  # [h200]
    l2_write_gbps=5800,  # [h200]
    fabric_gbps=20450,  # [h200]
    l2_bytes=30 << 20,  # half of 60 MB
    l2_kept_bytes=41 << 20,  # [h200]
)


def _like_h100(clock_ghz: float, half_multiply_adds: int, peak_gbps: int, l2_mib: int, **others: object) -> Speeds:
    """From the [sheet]. DRAM reaches the same share of its peak, and L2 keeps the same lead over it."""
    rates = {1: 2 * half_multiply_adds, 2: half_multiply_adds, 4: half_multiply_adds / 2, 8: 2}
    figures: dict[str, object] = {
        "is_calibrated": False,
        "clock_ghz": clock_ghz,
        "dot_clock_ghz": clock_ghz,
        "tensor_clock_ghz": 0.9 * clock_ghz,
        "multiply_adds": rates,
        "synchronous_share": 1.0,
        "dram_gbps": 0.94 * peak_gbps,
        "l2_gbps": 2.5 * peak_gbps,
        "l2_write_gbps": 1.5 * peak_gbps,
        "fabric_gbps": 4 * peak_gbps,
        "port_bytes": 64,
        "l2_kept_bytes": l2_mib << 20,
        "l2_bytes": l2_mib << 20,
        "l1_bytes": 128 << 10,
        "lanes": {**H100.lanes, "double": 2},
    }
    return replace(H100, **figures | others)  # type: ignore[arg-type]


# By compute capability, for the cards that `gpus` names. The RTX cards sum in float32 at half their float16 rate.
SPEEDS = {
    (8, 0): _like_h100(
        1.41,
        1024,
        2039,
        20,
        lanes={**H100.lanes, "float": 64, "double": 32},
        multiply_adds={1: 2048, 2: 1024, 4: 512, 8: 64},
        l1_bytes=192 << 10,
        dram_latency=570,
    ),
    (8, 6): _like_h100(1.70, 256, 936, 6, l2_latency=214, dram_latency=570),
    (8, 9): _like_h100(
        2.52, 512, 864, 96, l2_gbps=4000, l2_write_gbps=2400, fabric_gbps=5000, l2_latency=296, dram_latency=636
    ),
    (9, 0): H100,
    # tilekit multiplies by `mma.sync` here, which is taken to run as it does on an H100.
    (10, 0): _like_h100(
        1.965,
        4096,
        8000,
        63,
        lanes=H100.lanes,
        multiply_adds={1: 8192, 2: 4096, 4: 2048, 8: 64},
        synchronous_share=0.3,
        l2_gbps=12000,
        fabric_gbps=16000,
        l1_bytes=256 << 10,
        l2_latency=295,
        dram_latency=860,
    ),
    (12, 0): _like_h100(2.41, 256, 1792, 96, l2_gbps=7000, fabric_gbps=8000, l2_latency=360, dram_latency=936),
}
