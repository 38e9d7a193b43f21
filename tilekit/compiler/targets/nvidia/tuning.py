"""The thresholds of the passes. They were found by timing on an H100, and the other GPUs borrow them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from tilekit.compiler.ir import Tuning


@dataclass(frozen=True, kw_only=True)
class ScheduleTuning:
    """For NVIDIA's own passes. Registers are counted for one thread."""

    # `split-programs`
    wide_row: int  # elements; from here on, a multiprocessor holds only one program, and idles while that reduces
    part_elements: int  # of a row, for each block
    part_elements_in_thread: int  # if the kernel loads one such row; half as many if it loads more

    # `add-warps`
    spilling_accumulators: int  # registers; so many leave too few for addresses and operands
    most_added_warps: int  # these have all of a multiprocessor's registers

    # `specialize-warps`
    producer_fewest_iterations: int  # for fewer, setting up the barriers costs more than it saves
    few_accumulators: int  # registers; with more, the producer must hand most of its own over
    producer_registers: int
    consumer_registers: Mapping[int, int] = field(hash=False)  # by number of warps

    # `make-persistent` and `store-in-background`
    staging_bytes: int  # the least that is worth having for each warp
    persistent_most_registers: int  # of the results of a loop's dots, if another loop follows

    # `overlap-dots`
    deferred_fewest_iterations: int
    deferred_most_registers: int  # of accumulators and operands; more would spill
    interleaved_most_registers: int  # of results and operands; with more, ptxas runs the dots one at a time
    interleaved_fewest_stages: int  # to release a stage an iteration late, and still fetch an iteration ahead

    # `balance-programs`
    last_waves_warps: int  # of the programs that are sorted by length; more would share too little in L2

    # `pack-programs`
    packed_programs: int  # in a block; twice as many if a lane moves only a word
    packed_tile_bytes: int  # of the largest load or store; twice this in a kernel that reduces, or only copies
    packed_work: int  # elements that one lane computes, summed over all ops
    packed_loops_fewest_programs: int  # in the grid

    # `gather-loads`
    gathered_registers: range
    gathered_most_warps: int


H100 = Tuning(
    masked_branch_elements=4,
    masked_branch_ops=16,
    few_warps=2,
    enough_warps=8,
    other_shared_bytes=2 << 10,
    prefetch_registers=16,
    prefetch_narrow_registers=8,
    prefetch_operand_registers=16,
    prefetch_fewest_iterations=4,
    prefetch_most_warps=8,
    tiny_loop_registers=8,
    tiny_loop_early_words=2,
    tiny_loop_ops=64,
    tiny_loop_unrolling=4,
    shortest_copied_row_bytes=32,
    widest_realigned_bytes=2,
    skewed_fewest_elements=32,
    skewed_dot_elements=128 * 128,
    skinny_dot_rows=16,
    skewed_row_elements=32,
    pipelined_row_bytes=32 << 10,
    default_run=4,
    whole_sectors_elements=16,
    small_tile_elements=64,
    dealt_fewest_lines=4,
    exchange_bytes=16 << 10,
    private_scratch_bytes=1024,
)

H100_SCHEDULE = ScheduleTuning(
    wide_row=32 << 10,
    part_elements=8 << 10,
    part_elements_in_thread=64,
    spilling_accumulators=240,
    most_added_warps=8,
    producer_fewest_iterations=4,
    few_accumulators=64,
    producer_registers=24,
    consumer_registers={4: 232, 8: 240},  # what is left for two programs, and for one
    staging_bytes=2048,
    persistent_most_registers=176,
    deferred_fewest_iterations=3,
    deferred_most_registers=176,
    interleaved_most_registers=208,
    interleaved_fewest_stages=3,
    last_waves_warps=3072,
    packed_programs=4,
    packed_tile_bytes=512,
    packed_work=640,
    packed_loops_fewest_programs=8192,
    gathered_registers=range(12, 65),
    gathered_most_warps=8,
)
