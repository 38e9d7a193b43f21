"""64-bit divisions are made in 32 bits by the threads whose numbers all fit."""

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled


@tilekit.jit
def take_apart(x, divisor, out):
    places = tl.arange(0, 512)
    numbers, by = tl.load(x + places), tl.load(divisor)
    tl.store(out + places, numbers % by)
    tl.store(out + 512 + places, numbers // by)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize("divisor", [1, 7, 2**32 - 1, 2**32 + 3, -5])
def test_small_large_and_negative_numbers_side_by_side(backend, dtype, divisor):
    x = np.random.default_rng(0).integers(0, 2**32, 512)
    x[[3, 40, 41, 300, 511]] = 2**32, -1, 2**62 + 5, -(2**40), 2**32 - 1
    x, by, out = x.astype(dtype), np.array([divisor]).astype(dtype), np.zeros((2, 512), dtype)
    take_apart[(1,)](x, by, out)
    np.testing.assert_array_equal(out, [np.fmod(x, by), (x - np.fmod(x, by)) // by])


def test_one_test_serves_all_of_a_threads_elements():
    text = compiled(take_apart, *(np.zeros(1024, np.int64) for _ in range(3))).text("llir")
    assert text.count("icmp ult i64") == 1 and text.count("udiv i32") == 4
