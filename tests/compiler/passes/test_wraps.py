"""The ways in which a matmul keeps its loads inside a tensor without a mask, and when zeros may stand in for them."""

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, remarks_of

BLOCK = tl.constexpr(128)
EXPECTED = {
    "remainder": lambda indices, size: indices % size,
    "first": lambda indices, size: np.where(indices < size, indices, 0),
    "last": lambda indices, size: np.minimum(indices, size - 1),
    "last, reversed": lambda indices, size: np.minimum(indices, size - 1),
    "last but one": lambda indices, size: np.minimum(indices, size - 2),
    "first, early": lambda indices, size: np.where(indices < size - 16, indices, 0),
    "mirrored": lambda indices, size: np.where(indices < size, size - 1 - indices, 0),
}
NEEDLESS = ["remainder", "first", "last", "last, reversed"]


@tilekit.jit
def wrapped(indices, size, HOW: tl.constexpr):
    if HOW == "remainder":
        return indices % size
    elif HOW == "first" or HOW == "first, early":
        return tl.where(indices < (size if HOW == "first" else size - 16), indices, 0)
    elif HOW == "last, reversed":
        return tl.minimum(size - 1, indices)
    elif HOW == "mirrored":
        return tl.where(indices < size, size - 1 - indices, 0)
    else:
        return tl.minimum(indices, size - (1 if HOW == "last" else 2))


@tilekit.jit
def product(a, b, first_row, M, N, K, HOW: tl.constexpr):
    rows, depth = wrapped(first_row + tl.arange(0, BLOCK), M, HOW), tl.arange(0, 32)
    columns, acc = wrapped(tl.arange(0, BLOCK), N, HOW), tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, 32):
        live = depth < K - start
        left = tl.load(a + rows[:, None] * K + start + depth[None, :], mask=live[None, :], other=0)
        right = tl.load(b + (start + depth[:, None]) * N + columns[None, :], mask=live[:, None], other=0)
        acc = tl.dot(left, right, acc)
    return acc


@tilekit.jit
def matmul(a, b, c, M, N, K, HOW: tl.constexpr, LAG: tl.constexpr = 0):
    """A counter of its own says where each tile goes. With no `LAG`, it equals the loop's."""
    stored = tl.program_id(0) - (2 + LAG)
    for tile in range(tl.program_id(0), tl.cdiv(M, BLOCK), 2):
        acc = product(a, b, tile * BLOCK, M, N, K, HOW)
        stored += 2
        rows, columns = stored * BLOCK + tl.arange(0, BLOCK), tl.arange(0, BLOCK)
        mask = (rows[:, None] < M) & (columns[None, :] < N)
        tl.store(c + (rows[:, None] + LAG * BLOCK) * N + columns[None, :], acc, mask=mask)


def run(how, m, n, k, lag=0):
    random, height = np.random.default_rng(0), -(-m // 128) * 128 if lag else m
    a, b = (random.integers(-2, 3, shape).astype(np.float16) for shape in ((m, k), (k, n)))
    arguments = a, b, np.zeros((height, n), np.float32), m, n, k, how, lag
    matmul[(2,)](*arguments)
    rows, columns = EXPECTED[how](np.arange(height), m), EXPECTED[how](np.arange(n), n)
    np.testing.assert_array_equal(arguments[2], a[rows].astype(np.float32) @ b[:, columns].astype(np.float32))
    return remarks_of(compiled(matmul, *arguments))


@pytest.mark.parametrize("how", EXPECTED)
def test_a_wrap_that_changes_nothing_stored_is_no_bar_to_tma(how, backend):
    assert ("by a producer warp" in run(how, 300, 80, 144)) == (how in NEEDLESS)


@pytest.mark.parametrize("how", EXPECTED)
def test_such_a_wrap_is_no_bar_to_copying_unaligned_rows_whole(how, backend):
    assert ("its rows can be copied whole" in run(how, 150, 75, 69)) == (how in NEEDLESS)


def test_rows_that_another_tile_s_mask_lets_through_still_wrap(backend):
    assert "by a producer warp" not in run("first", 300, 80, 144, lag=1)


@tilekit.jit
def count_along(out, start, stop, step, BEHIND: tl.constexpr):
    own = start - step if BEHIND else start
    for number in range(start, stop, step):
        tl.store(out + 2 * (number - start), own)
        own += step
        tl.store(out + 2 * (number - start) + 1, own)
    tl.store(out + 31, own)


@pytest.mark.parametrize("is_behind", [False, True])
@pytest.mark.parametrize("stop", [0, 15])
def test_a_second_counter_keeps_its_values_in_the_loop_and_after_it(is_behind, stop, backend):
    out, expected, own = np.zeros(32, np.int32), np.zeros(32, np.int32), 5 - 3 * is_behind
    count_along[(1,)](out, 5, stop, 3, is_behind)
    for number in range(5, stop, 3):
        expected[2 * (number - 5) : 2 * (number - 5) + 2] = own, own + 3
        own += 3
    expected[31] = own
    np.testing.assert_array_equal(out, expected)
