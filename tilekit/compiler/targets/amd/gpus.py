"""Each GPU as a row of data, from AMD's manuals of the CDNA3 and CDNA4 instruction sets.

AMD calls a warp a wavefront, or wave; a program a workgroup; shared memory LDS; and a multiprocessor a compute unit.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Flag, auto

from tilekit.compiler.ir import Kernel, TargetInfo, Tuning
from tilekit.compiler.layout.shared import Banks
from tilekit.compiler.targets.interface import Model, Multiprocessor
from tilekit.language.dtypes import float8e4b8, float8e4nv, float8e5, float8e5b16

WARP_SIZE = 64
SIMDS = 4  # in a compute unit; each has its own registers, and runs its own warps
MOST_REGISTERS = 512  # of one thread, and also all that the warps of one SIMD have between them
MOST_WARPS_PER_SIMD = 8


class Feature(Flag):
    """What one generation has and the other lacks."""

    NONE = 0
    TF32 = auto()  # `v_mfma_f32_*_xf32`
    DEEP_MFMA = auto()  # twice as much of K in one instruction
    LANE_SWAPS = auto()  # `v_permlane16_swap` and `v_permlane32_swap`
    TRANSPOSING_READS = auto()  # `ds_read_b64_tr_b16`
    OCP_FLOAT8 = auto()  # the 8-bit floats that NVIDIA has, in place of those with no negative zero


@dataclass(frozen=True, kw_only=True)
class Gpu(TargetInfo):
    """What AMD's own passes know besides."""

    features: Feature
    model: Model
    multiprocessor: Multiprocessor
    shared_grain_bytes: int  # LDS is given out in blocks of this size

    def has(self, features: Feature) -> bool:
        return features in self.features


def gpu_of(kernel: Kernel) -> Gpu:
    assert isinstance(kernel.machine, Gpu), "this pass is for AMD's GPUs"
    return kernel.machine


# None of these was found by timing. They are an H100's, but for those that follow from the size of a warp or of LDS.
_TUNING = Tuning(
    masked_branch_elements=4,
    masked_branch_ops=16,
    few_warps=1,
    enough_warps=4,
    other_shared_bytes=2 << 10,
    prefetch_registers=16,
    prefetch_narrow_registers=8,
    prefetch_operand_registers=96,
    prefetch_fewest_iterations=4,
    prefetch_most_warps=8,
    tiny_loop_registers=8,
    tiny_loop_early_words=2,
    tiny_loop_ops=64,
    tiny_loop_unrolling=4,
    shortest_copied_row_bytes=32,
    widest_realigned_bytes=0,
    skewed_fewest_elements=32,
    skewed_dot_elements=128 * 128,
    skinny_dot_rows=16,
    skewed_row_elements=16,
    pipelined_row_bytes=0,
    default_run=4,
    whole_sectors_elements=16,
    small_tile_elements=64,
    dealt_fewest_lines=None,
    exchange_bytes=16 << 10,
    private_scratch_bytes=1024,
)


def _gpu(name: str, shared_kib: int, grain: int, banks: Banks, features: Feature, model: Model) -> Gpu:
    warps = SIMDS * MOST_WARPS_PER_SIMD
    return Gpu(
        name=name,
        features=features,
        model=model,
        multiprocessor=Multiprocessor("CU", SIMDS * MOST_REGISTERS * WARP_SIZE, warps, warps, "LDS", SIMDS),
        shared_grain_bytes=grain,
        warp_size=WARP_SIZE,
        most_threads=1024,
        shared_memory_bytes=shared_kib << 10,
        banks=banks,
        access_bytes=16,
        sector_bytes=32,
        cache_line_bytes=128,
        async_copies=False,
        smallest_copy_bytes=4,
        ragged_stores=False,
        float8_formats=(float8e4nv, float8e5) if Feature.OCP_FLOAT8 in features else (float8e4b8, float8e5b16),
        matrix_loads=False,
        matrix_stores=False,
        tuning=_TUNING,
    )


_CDNA3, _CDNA4 = Feature.TF32, ~Feature.TF32
# A 16-byte read serves lanes 0-3 with 20-23; on CDNA4, with 12-15 and 24-27 too.
_32_BANKS, _64_BANKS = Banks(128, 16, chunk_readers=(1, 2, 20)), Banks(256, 16, chunk_readers=(1, 2, 12, 20))

# KiB of LDS, and the bytes in which it is given out; its banks. The capabilities are those that PyTorch reports.
GPUS = (
    _gpu("gfx942", 64, 512, _32_BANKS, _CDNA3, Model("AMD Instinct MI300X", (9, 4), 304, 192 << 30)),
    _gpu("gfx950", 160, 1280, _64_BANKS, _CDNA4, Model("AMD Instinct MI355X", (9, 5), 256, 288 << 30)),
)
