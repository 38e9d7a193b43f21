"""The longest programs start first, and every program still runs once."""

import itertools
import math

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, remarks_of
from tilekit.compiler.ir.thread_blocks import ThreadBlocks
from tilekit.interpreter import interpret
from tilekit.runtime.launches import launch_of


@tilekit.jit
def triangle(ones, out, n, AXIS: tl.constexpr, RISES: tl.constexpr):
    square, own = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16), tl.program_id(AXIS)
    tile, total = tl.load(ones + square), tl.zeros((16, 16), tl.float32)
    for _ in range(0 if RISES else own * 16, tl.minimum((own + 1) * 16, n) if RISES else n, 16):
        total = tl.dot(tile, tile, total)
    number = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    tl.atomic_add(out + number, tl.max(total) / 16)


def programs_of(grid):
    return [each[::-1] for each in itertools.product(*map(range, grid[::-1]))]


def test_the_last_rows_run_side_by_side():
    blocks = ThreadBlocks(is_reversed=True, together=4)
    turns = [blocks.turn_of(each, (3, 4, 1)) for each in programs_of((3, 4, 1))]
    assert turns == [2, 1, 0, 5, 4, 3, 10, 8, 6, 11, 9, 7]


@pytest.mark.parametrize(("axis", "together"), list(itertools.product(range(3), (0, 7, 13, 100))))
def test_each_program_has_a_turn_of_its_own(axis, together):
    blocks, grid = ThreadBlocks(uneven_axis=axis, is_reversed=True, together=together), (2, 3, 5)
    assert sorted(blocks.turn_of(each, grid) for each in programs_of(grid)) == list(range(30))


@pytest.mark.parametrize(("axis", "rises"), [(0, True), (0, False), (1, True), (1, False), (2, True)])
def test_every_program_runs_once(backend, axis, rises):
    grid = (3, 2, 4)
    out = np.zeros(math.prod(grid), np.float32)
    triangle[grid](np.ones(256, np.float16), out, 16 * grid[axis], axis, rises)
    assert out.tolist() == [each[axis] + 1 if rises else grid[axis] - each[axis] for each in programs_of(grid)]


@pytest.mark.parametrize("axis", range(3))
def test_the_code_and_the_plan_agree_on_which_block_runs_a_program(axis):
    grid, ones, out = (5, 3, 14), np.ones(256, np.float16), np.zeros(210, np.float32)
    launch = launch_of(triangle, (ones, out, 1024, axis, True), {"num_warps": 32}, grid)
    compilation = compiled(triangle, ones, out, 1024, axis, True, num_warps=32)
    assert compilation.plan.blocks.uneven_axis == axis and compilation.plan.blocks.is_reversed
    chosen = programs_of(grid)[::11]
    with launch.on_host() as host:
        interpret(compilation.ttgir, host, only=chosen)
    assert out.tolist() == [each[axis] + 1 if each in chosen else 0 for each in programs_of(grid)]


def test_programs_that_already_start_longest_first_are_left_alone():
    compilation = compiled(triangle, np.ones(256, np.float16), np.zeros(1, np.float32), 64, 2, False)
    assert compilation.plan.blocks is None and "longest" not in remarks_of(compilation)
