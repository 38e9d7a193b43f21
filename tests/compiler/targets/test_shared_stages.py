"""Loops that run one after the other keep their stages in the same bytes, whatever their tiles."""

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, remarks_of


@tilekit.jit
def two_products(a, b, c, split, K: tl.constexpr, FIRST: tl.constexpr, SECOND: tl.constexpr, N: tl.constexpr):
    """The second loop reads `b` by columns."""
    rows, cols = tl.arange(0, 128)[:, None], tl.arange(0, N)[None, :]
    total = tl.zeros((128, N), tl.float32)
    for start in range(0, split, FIRST):
        depth = start + tl.arange(0, FIRST)
        total = tl.dot(tl.load(a + rows * K + depth[None, :]), tl.load(b + depth[:, None] * N + cols), total)
    for start in range(split, K, SECOND):
        depth = start + tl.arange(0, SECOND)
        total = tl.dot(tl.load(a + rows * K + depth[None, :]), tl.load(b + depth[:, None] + cols * K), total)
    tl.store(c + rows * N + cols, total)


def operands(width):
    numbers = np.random.default_rng(0).integers
    a, b = (numbers(-3, 4, shape).astype(np.float16) for shape in ((128, 512), (512, width)))
    return a, b, np.zeros((128, width), np.float32)


@pytest.mark.parametrize(("first", "second", "width"), [(16, 64, 64), (64, 32, 64), (32, 32, 256)])
@pytest.mark.parametrize("split", [0, 256, 512])
def test_the_result_is_right(backend, first, second, width, split):
    a, b, c = operands(width)
    two_products[(1,)](a, b, c, split, 512, first, second, width)
    read = np.concatenate([b[:split], b.reshape(width, 512).T[split:]])
    np.testing.assert_array_equal(c, a.astype(np.float32) @ read.astype(np.float32))


def test_the_smaller_stages_take_no_room():
    compilation = compiled(two_products, *operands(64), 256, 512, 32, 64, 64)
    stages = [each.size for each in compilation.ttgir.buffers if "stages" in each.purpose]
    assert stages == [3 * 128 * 64 * 2, 3 * 64 * 64 * 2]


def test_an_accumulator_that_would_spill_gets_more_warps():
    compilation = compiled(two_products, *operands(256), 256, 512, 32, 32, 256, num_warps=2)
    assert compilation.ttgir.options.num_warps == 8 and "runs on 8 warps" in remarks_of(compilation)
