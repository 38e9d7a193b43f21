"""All that the shared passes and the shared lowering may know about a GPU: its limits, features and tuning.

A vendor's own passes know more, through a subclass of `TargetInfo`.
"""

from __future__ import annotations

from dataclasses import dataclass

from tilekit.compiler.layout.shared import Banks
from tilekit.language.dtypes import dtype


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """Thresholds that were found by timing. They decide what pays, never what is legal."""

    # `mask-branches` runs both sides of a branch only up to this size.
    masked_branch_elements: int  # of one tile in one thread
    masked_branch_ops: int

    # `pipeline-loads` gives up a stage where a program of few warps would leave a multiprocessor short of warps.
    few_warps: int  # in a program
    enough_warps: int  # on a multiprocessor
    other_shared_bytes: int  # what a program keeps in shared memory besides its multi-buffers, at a guess

    # `prefetch-loads` fetches the next iteration's small loads into registers, and unrolls a tiny loop.
    prefetch_registers: int
    prefetch_narrow_registers: int  # if they are half empty or worse
    prefetch_operand_registers: int  # in a loop with dots, whose operands nothing else may have fetched ahead
    prefetch_fewest_iterations: int
    prefetch_most_warps: int  # more hide one another's waits, and have few registers to spare
    tiny_loop_registers: int  # that one iteration's loads take
    tiny_loop_early_words: int  # that a thread loads in one iteration; with more, the loop is only unrolled
    tiny_loop_ops: int
    tiny_loop_unrolling: int

    # `realign-loads` and `pipeline-loads` copy unaligned rows in whole chunks.
    shortest_copied_row_bytes: int
    widest_realigned_bytes: int  # of an element; wider ones are as fast one at a time
    skewed_fewest_elements: int  # in one thread, of a row that starts inside a chunk and feeds no dot
    skewed_dot_elements: int  # the fewest in the result of a dot whose operands are realigned
    skinny_dot_rows: int  # unless it has so few rows
    skewed_row_elements: int  # and the fewest in their longest row, since each takes a chunk more than it holds
    pipelined_row_bytes: int  # the most that a loop without dots copies in each iteration, unless it names its stages

    # `assign-layouts` deals a tile's elements out to threads.
    default_run: int  # neighbouring elements in a thread, where no access asks for a number
    whole_sectors_elements: int  # a row of so many fills the sectors that it touches
    small_tile_elements: int  # a tile no larger may take any layout, however few threads there are

    # A reduction deals a thread's lines out among the lanes that share them.
    dealt_fewest_lines: int | None  # for a short combiner; None where combining across lanes needs no shuffle

    # `allocate-shared` finds room for the values that pass between threads.
    exchange_bytes: int  # a larger exchange goes in several rounds
    private_scratch_bytes: int  # small areas are not reused, up to this total: reusing one would cost a barrier


@dataclass(frozen=True, kw_only=True)
class TargetInfo:
    """The GPU that a kernel is being compiled for."""

    name: str
    warp_size: int
    most_threads: int  # in one program
    shared_memory_bytes: int  # for one program
    banks: Banks  # of shared memory

    access_bytes: int  # the widest load or store that one thread can make
    sector_bytes: int  # the least that global memory delivers
    cache_line_bytes: int

    async_copies: bool  # from global to shared memory, bypassing registers
    smallest_copy_bytes: int  # that one thread can copy so
    ragged_stores: bool  # its lowering takes a wide store whose mask may end within a run
    float8_formats: tuple[dtype, ...]  # those that instructions convert, and that dots take
    matrix_loads: bool  # a warp can move 8x8 matrices from shared memory to registers
    matrix_stores: bool  # and back

    tuning: Tuning
