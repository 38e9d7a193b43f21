"""Launches of kernels whose thread blocks are not their programs."""

import pytest
import torch
from fake import DRIVER
from tensors import cuda_with_torch, on_gpu  # noqa: F401

import tilekit
from tests.compiler.remapping import count_programs, counted, remap
from tilekit.compiler.ir.thread_blocks import ThreadBlocks


@pytest.mark.parametrize(
    ("blocks", "started"),
    [
        (ThreadBlocks(loops=True), [(6, 1, 1), (24, 1, 1), (264, 1, 1)]),
        (ThreadBlocks(cluster=4, axes=2), [(8, 1, 1), (2, 3, 4), (300, 1, 1)]),
    ],
)
def test_the_grid_is_passed_and_blocks_are_started(monkeypatch, tmp_path, blocks, started):
    monkeypatch.setenv("TILEKIT_CACHE_DIR", str(tmp_path))
    remap(monkeypatch, blocks)
    kernel = tilekit.jit(count_programs)
    for _ in ("general path", "shortcut"):
        for grid, expected in zip([(3, 2, 1), (2, 3, 4), (300, 1, 1)], started, strict=True):
            DRIVER.executes = grid[0] < 300
            kernel[grid](out := on_gpu(torch.zeros(300, dtype=torch.int32)), num_warps=32)
            assert DRIVER.launches[-1].grid == expected
            assert not DRIVER.executes or out.data.tolist() == counted(grid, 300)
    DRIVER.executes = True
