"""Loops like attention's are overlapped however many dots they have, as where a head comes in two parts."""

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, remarks_of

WIDTH = 96


def whole(rows, seed):
    return np.random.default_rng(seed).integers(-1, 2, (rows, WIDTH)).astype(np.float16)


@tilekit.jit
def parts_of(first, ROWS: tl.constexpr):
    rows = (first + tl.arange(0, ROWS))[:, None] * 96
    return rows + tl.arange(0, 64)[None, :], rows + 64 + tl.arange(0, 32)[None, :]


@tilekit.jit
def scores_of(own, wide, narrow):
    return tl.dot(own[1], narrow.T, tl.dot(own[0], wide.T))


@tilekit.jit
def forward(q, k, v, do, out, count, BM: tl.constexpr):
    wide, narrow = parts_of(0, BM)
    queries, acc, more = (
        (tl.load(q + wide), tl.load(q + narrow)),
        tl.zeros((BM, 64), tl.float32),
        tl.zeros((BM, 32), tl.float32),
    )
    for step in range(count):
        first, second = parts_of(step * 32, 32)
        weights = tl.clamp(scores_of(queries, tl.load(k + first), tl.load(k + second)), -2, 2).to(tl.float16)
        acc = tl.dot(weights, tl.load(v + first), acc * 2)
        more = tl.dot(weights, tl.load(v + second), more * 2)
    tl.store(out + wide, acc)
    tl.store(out + narrow, more)


@tilekit.jit
def backward(q, k, v, do, out, count, BM: tl.constexpr):
    wide, narrow = parts_of(0, BM)
    queries, incoming = (tl.load(q + wide), tl.load(q + narrow)), (tl.load(do + wide), tl.load(do + narrow))
    acc, more = tl.zeros((BM, 64), tl.float32), tl.zeros((BM, 32), tl.float32)
    for step in range(count):
        first, second = parts_of(step * 32, 32)
        keys, more_keys = tl.load(k + first), tl.load(k + second)
        weights = tl.clamp(scores_of(queries, keys, more_keys), -2, 2)
        slopes = (weights * scores_of(incoming, tl.load(v + first), tl.load(v + second))).to(tl.float16)
        acc, more = tl.dot(slopes, keys, acc), tl.dot(slopes, more_keys, more)
    tl.store(out + wide, acc)
    tl.store(out + narrow, more)


@pytest.mark.parametrize("count", [0, 1, 5])
@pytest.mark.parametrize(("rows", "warps"), [(64, 4), (256, 8)])
@pytest.mark.parametrize(("kernel", "remark"), [(forward, "put off by one iteration"), (backward, "started early")])
def test_the_dots_overlap_and_the_result_is_right(backend, kernel, remark, rows, warps, count):
    q, k, v, do, out = whole(rows, 0), whole(160, 1), whole(160, 2), whole(rows, 3), np.ones((rows, WIDTH), np.float32)
    kernel[(1,)](q, k, v, do, out, count, rows, num_warps=warps)
    keys, values = (each[: 32 * count].astype(np.float32) for each in (k, v))
    weights, doublings = np.clip(q @ keys.T, -2, 2), 2.0 ** np.arange(count)[::-1].repeat(32)
    expected = weights * doublings @ values if kernel is forward else weights * (do @ values.T) @ keys
    np.testing.assert_array_equal(out, expected)
    if count > 1 and backend == "simulate":
        assert remarks_of(compiled(kernel, q, k, v, do, out, count, rows, num_warps=warps)).count(remark) >= 2
