"""Launches in clusters."""

import pytest
import torch
from fake import DRIVER
from tensors import cuda_with_torch, on_gpu  # noqa: F401

import tilekit
import tilekit.language as tl


@tilekit.jit
def centre(x):
    row = tl.load(x + tl.arange(0, 1024))
    tl.store(x + tl.arange(0, 1024), row - tl.max(row))


@pytest.mark.parametrize("num_ctas", [2, 8])
def test_a_program_of_several_blocks(num_ctas):
    for _ in ("general path", "shortcut"):
        x = on_gpu(torch.arange(1024, dtype=torch.int32))
        centre[(1,)](x, num_ctas=num_ctas)
        assert (DRIVER.launches[-1].grid, x.data.tolist()) == ((num_ctas, 1, 1), list(range(-1023, 1)))
