"""How a launch's programs map to the GPU's thread blocks, where a pass has made them differ.

Programs are numbered along axis 0 first. The launch starts a row of blocks, which `ttg.block_id` and `ttg.num_blocks`
describe, and the kernel works out which programs are whose. `tt.num_programs` is still the grid that the user gave,
which arrives as three hidden arguments. For a grid of 1,000 programs:

    ThreadBlocks(programs=8)     125 blocks; block 3 runs programs 24 to 31
    ThreadBlocks(cluster=16)     1,008 blocks; the last 8 have no program
    ThreadBlocks(parts=2)        2,000 blocks; blocks 6 and 7 each run a part of program 3
    ThreadBlocks(loops=True)     132 blocks, if so many are resident; block 3 runs programs 3, 135, 267, ...

Programs may also take their turns in another order, the longest first. Say that they grow along axis 0, and call each
place on the later axes a row. The last rows, as many as hold more than `together` programs, run side by side. The
others keep to themselves, for the sake of the cache. With `is_reversed` and `together=4`, a grid of (3, 4) goes:

    row 0    2  1  0
    row 1    5  4  3
    row 2   10  8  6
    row 3   11  9  7
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tilekit.compiler.ir.kernel import Kernel

THREAD_BLOCKS = "thread_blocks"  # the kernel's attribute: the names and values of fields that are not at their defaults
UNSUITED_GRID = "unsuited_grid"  # the fact that a launch broke this premise, so that each program is a block
KEEP_BLOCKS = "keep_blocks"  # the launch keyword that asks for that
MOST_PROGRAMS = 1 << 30  # which leaves room in an int32 to count past the last


class ThreadBlocks(NamedTuple):
    """`axes` and `fewest` are premises: a launch with another grid gets code whose blocks are its programs."""

    programs: int = 1  # consecutive ones, that a block runs at once
    cluster: int = 1  # the number of blocks is a multiple of this
    loops: bool = False  # a block goes on to further programs, so the code is right for any number of blocks
    axes: int = 3  # the grid has size 1 on all further axes
    fewest: int = 0  # programs
    uneven_axis: int = 0
    is_reversed: bool = False  # along that axis
    together: int = 0
    parts: int = 1  # consecutive blocks, that share each program
    by_warps: bool = False  # each of the `programs` is one warp, and the IR is still that of one program

    @property
    def side_by_side(self) -> int:
        """How many times over a block runs the kernel's IR at once."""
        return self.programs if self.by_warps else 1

    def suits(self, grid: Sequence[int]) -> bool:
        total = math.prod(grid)
        return not total or (self.fewest <= total <= MOST_PROGRAMS // self.parts and math.prod(grid[self.axes :]) == 1)

    def count(self, grid: Sequence[int], resident: int | None = None) -> int:
        """The blocks to start on a GPU that holds `resident` at once. None gives each block one turn."""
        clusters = -(-math.prod(grid) * self.parts // (self.programs * self.cluster))
        if self.loops and resident is not None:
            clusters = min(clusters, max(1, resident // self.cluster))
        return clusters * self.cluster

    def turn_of(self, program: Sequence[int], grid: Sequence[int]) -> int:
        """The number of `program` in the order in which blocks take them."""
        axis, number = self.uneven_axis, program[0] + grid[0] * (program[1] + grid[1] * program[2])
        inner, length, rows = math.prod(grid[:axis]), grid[axis], math.prod(grid[axis + 1 :])
        place = length - 1 - program[axis] if self.is_reversed else program[axis]
        row, width = number // (inner * length), min(self.together // (inner * length) + 1, rows)
        first = rows - width
        turn = row * length + place if row < first else first * length + place * width + row - first
        return turn * inner + number % inner

    def emulated(
        self, grid: Sequence[int], only: Sequence[Sequence[int]] | None = None
    ) -> tuple[tuple[int, int, int], list[tuple[int, int, int]] | None]:
        """The grid of blocks for a run with no GPU, and the blocks that run `only` these programs, with their clusters.

        A block that loops gets two turns, so that a small grid tests the loop too.
        """
        count = self.count(grid)
        if only is None:
            return (self.count(grid, -(-count // 2)), 1, 1), None
        turns = (self.turn_of(program, grid) * self.parts + part for program in only for part in range(self.parts))
        clusters = sorted({turn // (self.programs * self.cluster) for turn in turns})
        return (count, 1, 1), [(each * self.cluster + rank, 0, 0) for each in clusters for rank in range(self.cluster)]


def thread_blocks_of(kernel: Kernel) -> ThreadBlocks | None:
    """None if each program is a block, on the user's grid."""
    stored = kernel.attrs.get(THREAD_BLOCKS)
    return None if stored is None else ThreadBlocks(**dict(stored))


def cluster_size(kernel: Kernel) -> int:
    """Of the clusters that its blocks must run in."""
    return (thread_blocks_of(kernel) or ThreadBlocks()).cluster
