"""Kernels whose thread blocks are not their programs."""

import numpy as np
import pytest

import tilekit
from tests.compiler.remapping import count_programs, counted, remap
from tilekit.compiler.ir.thread_blocks import ThreadBlocks
from tilekit.compiler.targets.cuda_plan import CudaPlan


@pytest.mark.parametrize(
    ("blocks", "count"),
    [
        (ThreadBlocks(programs=8), 125),
        (ThreadBlocks(cluster=16), 1008),
        (ThreadBlocks(loops=True), 132),
        (ThreadBlocks(loops=True, cluster=8), 128),
        (ThreadBlocks(loops=True, programs=16), 63),
    ],
)
def test_how_many_blocks_start(blocks, count):
    assert blocks.count((10, 20, 5), resident=132) == count


def test_a_chosen_program_runs_with_its_cluster():
    grid, chosen = ThreadBlocks(programs=2, cluster=2, loops=True).emulated((5, 3, 1), [(1, 1, 0)])
    assert (grid, chosen) == ((8, 1, 1), [(2, 0, 0), (3, 0, 0)])


@pytest.mark.parametrize("backend_name", ["simulate", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("blocks", [ThreadBlocks(loops=True), ThreadBlocks(cluster=4, axes=2, fewest=3)])
def test_every_program_runs_once(monkeypatch, tmp_path, backend_name, blocks):
    monkeypatch.setenv("TILEKIT_BACKEND", backend_name)
    monkeypatch.setenv("TILEKIT_CACHE_DIR", str(tmp_path))
    remap(monkeypatch, blocks)
    kernel = tilekit.jit(count_programs)
    for grid in (3, 2, 1), (2, 3, 4), (1, 1, 1):
        compiled = kernel[grid](out := np.zeros(32, np.int32))
        assert out.tolist() == counted(grid, 32)
    plan = compiled.compilation.plan
    assert plan.blocks == blocks and CudaPlan.from_json(plan.as_json()) == plan
