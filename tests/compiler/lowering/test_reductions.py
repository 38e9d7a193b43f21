"""Reductions of several lines at once, and of narrow integers."""

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled


@tilekit.jit
def tile_at(x, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return x + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@tilekit.jit
def less_sums(x, ROWS: tl.constexpr, COLUMNS: tl.constexpr, AXIS: tl.constexpr):
    tile = tl.load(tile_at(x, ROWS, COLUMNS))
    tl.store(tile_at(x, ROWS, COLUMNS), tile - tl.sum(tile, AXIS, keep_dims=True))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(
    ("shape", "axis", "warps"),
    [((8, 128), 1, 1), ((64, 128), 1, 1), ((64, 32), 1, 4), ((4, 512), 1, 4), ((8, 2048), 1, 16), ((256, 16), 0, 8)],
)
def test_every_thread_gets_the_sums_of_its_own_lines(shape, axis, warps, dtype, backend):
    x = np.random.default_rng(0).integers(-99, 99, shape).astype(dtype)
    expected = x - x.sum(axis, keepdims=True)
    less_sums[(1,)](x, *shape, axis, num_warps=warps)
    np.testing.assert_array_equal(x, expected)


def test_lanes_share_out_the_lines_that_they_reduce():
    ptx = compiled(less_sums, np.zeros((8, 512), np.float32), 8, 512, 1).text("ptx")
    assert (ptx.count("shfl.sync.bfly"), ptx.count("shfl.sync.idx")) == (4 + 2 + 1 + 1 + 1, 8)


@tilekit.jit
def then(gain, offset, later_gain, later_offset):
    return gain * later_gain, offset * later_gain + later_offset


@tilekit.jit
def compose_rows(gains, offsets, out):
    _, offset = tl.reduce((tl.load(tile_at(gains, 8, 128)), tl.load(tile_at(offsets, 8, 128))), 1, then)
    tl.store(out + tl.arange(0, 8), offset)


def test_lanes_that_swap_lines_keep_the_order_of_their_elements(backend):
    random, out = np.random.default_rng(0), np.zeros(8, np.float32)
    gains, offsets = (random.choice(each, (8, 128)).astype(np.float32) for each in ([-1, 1], range(9)))
    compose_rows[(1,)](gains, offsets, out, num_warps=1)
    expected = np.zeros(8, np.float32)
    for gain, offset in zip(gains.T, offsets.T, strict=True):
        expected = expected * gain + offset
    np.testing.assert_array_equal(out, expected)


@tilekit.jit
def pooled(mean, count, other_mean, other_count):
    total = count + other_count
    return (mean * count + other_mean * other_count) / tl.maximum(total, 1.0), total


@tilekit.jit
def pool_two_rows(means, counts, out):
    mean, _ = tl.reduce((tl.load(tile_at(means, 2, 2048)), tl.load(tile_at(counts, 2, 2048))), 1, pooled)
    tl.store(out + tl.arange(0, 2), mean)


@pytest.mark.parametrize("warps", [1, 4, 16])
def test_a_long_combiner_shares_out_even_two_lines(warps, backend):
    random, out = np.random.default_rng(0), np.zeros(2, np.float32)
    means, counts = (random.integers(1, 9, (2, 2048)).astype(np.float32) for _ in range(2))
    means[1] += 20
    pool_two_rows[(1,)](means, counts, out, num_warps=warps)
    np.testing.assert_allclose(out, np.average(means, 1, counts), rtol=1e-5)
    assert compiled(pool_two_rows, means, counts, out, num_warps=warps).text("ptx").count("shfl.sync.idx") == 2


@tilekit.jit
def either(left, right):
    return left | right


@tilekit.jit
def greater(left, right):
    return tl.maximum(left, right)


@tilekit.jit
def added(left, right):
    return left + right


@tilekit.jit
def fold_rows(x, out, COMBINE: tl.constexpr):
    tl.store(out + tl.arange(0, 4), tl.reduce(tl.load(tile_at(x, 4, 512)), 1, COMBINE))


@pytest.mark.parametrize(
    ("dtype", "combine", "reference"),
    [(np.bool_, either, np.bitwise_or), (np.int8, added, np.add)]
    + [(dtype, greater, np.maximum) for dtype in (np.int8, np.uint8, np.int16, np.uint16)],
)
def test_a_warp_reduces_narrow_integers_in_one_instruction(dtype, combine, reference, backend):
    x, out = np.zeros((4, 512), dtype), np.zeros(4, dtype)
    x[0], x[1, 77], x[2, ::3], x[3, 500] = np.array([-3, -100, 100, 1]).astype(dtype)
    x[2, 1] = np.array(-1).astype(dtype)
    fold_rows[(1,)](x, out, combine, num_warps=1)
    np.testing.assert_array_equal(out, reference.reduce(x, 1, dtype))
    assert "shfl" not in compiled(fold_rows, x, out, combine, num_warps=1).text("ptx")
