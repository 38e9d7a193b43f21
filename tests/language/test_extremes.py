"""`max`, `min`, `argmax` and `argmin` ignore NaN, and take the first of equals."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.conformance.cases import grid2

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn]


@tilekit.jit
def extremes(src, values, places, H: tl.constexpr, W: tl.constexpr, AXIS: tl.constexpr, LEFT: tl.constexpr):
    x, rows = tl.load(src + grid2(H, W)), tl.arange(0, H)
    x = x if AXIS == 1 else x.T
    high, high_at = tl.max(x, AXIS, return_indices=True, return_indices_tie_break_left=LEFT)
    low, low_at = tl.min(x, AXIS, return_indices=True, return_indices_tie_break_left=LEFT)
    found = high, low, tl.max(x, AXIS), tl.min(x, AXIS)
    found_at = high_at, low_at, tl.argmax(x, AXIS, tie_break_left=LEFT), tl.argmin(x, AXIS, tie_break_left=LEFT)
    for at in tl.static_range(4):
        tl.store(values + at * H + rows, found[at].to(tl.float32))
        tl.store(places + at * H + rows, found_at[at])


def check(x, axis=1, left=True):
    values, places = np.zeros((4, len(x)), np.float32), np.zeros((4, len(x)), np.int32)
    extremes[(1,)](x, values, places, *x.shape, axis, left)
    with np.errstate(invalid="ignore"):
        rows = x.astype(np.float64)
    numbers = [np.flatnonzero(~np.isnan(row)).tolist() for row in rows]
    for index, pick in enumerate([max, min, max, min]):
        expected = [pick(each, key=row.__getitem__, default=0) for row, each in zip(rows, numbers, strict=True)]
        np.testing.assert_array_equal(places[index], expected)
        np.testing.assert_array_equal(values[index], rows[range(len(x)), expected])


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_order_of_nan_infinities_and_a_number(backend, dtype):
    check(np.array(list(itertools.product([np.nan, -np.inf, np.inf, -1.5], repeat=4))).astype(dtype))


@pytest.mark.parametrize(("axis", "left"), [(0, True), (1, False)])
def test_rows_that_span_threads_and_warps(backend, axis, left):
    chance = np.random.default_rng(0)
    x = chance.integers(-40, 40, (8, 1024)).astype(np.float32)
    x[chance.random(x.shape) < np.linspace(0.01, 1, 8)[:, None]] = np.nan
    x[5:7] = np.nan
    x[5:7, [700, 1023]] = [[-np.inf], [np.inf]]
    check(x, axis, left)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("width", [4, 64])
def test_a_signalling_nan_is_ignored_too(backend, dtype, width):
    x = np.arange(width * width).reshape(width, width).astype(dtype)
    bits = x.view(f"u{x.itemsize}")
    np.fill_diagonal(bits, np.array(np.inf, dtype).view(bits.dtype) + 1)
    check(x)


@pytest.mark.parametrize("width", [8, 32, 128, 1024])
def test_the_first_of_equals_wins_across_lanes(backend, width):
    x = np.random.default_rng(1).choice(np.float32([-2, -1, -0.0, 0, 1e-45]), (16, width))
    x[:4], x[4:8] = np.minimum(x[:4], 0), np.minimum(x[4:8], -1)
    check(x)


@tilekit.jit
def integer_reductions(src, out, WIDTH: tl.constexpr):
    x = tl.load(src + tl.arange(0, WIDTH))
    found = tl.sum(x), tl.max(x), tl.min(x), tl.xor_sum(x), tl.reduce_or(x, 0), tl.argmax(x, 0), tl.argmin(x, 0)
    for at in tl.static_range(7):
        tl.store(out + at, found[at])


@pytest.mark.parametrize("dtype", [np.int32, np.uint32])
@pytest.mark.parametrize("width", [16, 32, 512])
def test_integers_keep_their_sign_across_lanes(backend, dtype, width):
    x = np.tile(np.random.default_rng(2).integers(1 << 32, size=width // 2).astype(dtype), 2)
    x[-1] = 5
    out = np.zeros(7, dtype)
    integer_reductions[(1,)](x, out, width)
    bits = np.bitwise_xor.reduce(x), np.bitwise_or.reduce(x)
    assert out.tolist() == [x.sum(dtype=dtype), x.max(), x.min(), *bits, x.argmax(), x.argmin()]
