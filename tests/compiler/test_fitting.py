"""A config that fits under Triton 3.6 runs, and one whose plain stages overflow is refused, as it is there."""

import ml_dtypes
import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, remarks_of
from tilekit.errors import OutOfResources

LOWERED, SPLIT = "`num_stages` is lowered", "split along K"


@tilekit.jit
def step(a, b, order, at, K, N, acc, HOW: tl.constexpr):
    rows, columns = tl.arange(0, acc.shape[0])[:, None], tl.arange(0, acc.shape[1])[None, :]
    left = tl.load(a + rows * K + at[None, :], at[None, :] < K, 0.0)
    from_rows = tl.load(order + at, at < K, 0) if HOW == "gathered" else at
    right = tl.load(b + from_rows[:, None] * N + columns, at[:, None] < K, 0.0)
    if HOW == "widened":
        left, right = left.to(tl.float32), right.to(tl.float32)
    return tl.dot(left, right, acc, input_precision="tf32x3" if HOW == "tf32x3" else None, out_dtype=acc.dtype)


@tilekit.jit
def matmul(a, b, c, order, K, N, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, HOW: tl.constexpr):
    acc = tl.zeros((BM, BN), c.dtype.element_ty)
    if HOW == "while":
        start = 0
        while start < K:
            acc = step(a, b, order, start + tl.arange(0, BK), K, N, acc, HOW)
            start += BK
    else:
        for start in range(0, K, BK):
            acc = step(a, b, order, start + tl.arange(0, BK), K, N, acc, HOW)
    tl.store(c + tl.arange(0, BM)[:, None] * BN + tl.arange(0, BN)[None, :], acc)


def arguments(how, dtype, tile, padding):
    rows, columns, depth = tile
    k, n, random = 3 * depth + padding, columns + padding, np.random.default_rng(0)
    a, b = (random.integers(-2, 3, shape).astype(dtype) for shape in ((rows, k), (k, n)))
    c = np.zeros((rows, columns), np.int32 if dtype is np.int8 else np.float32)
    return a, b, c, np.arange(k, dtype=np.int32), k, n, *tile, how


@pytest.mark.parametrize(
    ("target", "how", "dtype", "tile", "padding", "stages", "remark"),
    [
        ("sm_90", "plain", np.float16, (128, 128, 128), 8, 5, LOWERED),
        ("sm_86", "plain", np.float16, (32, 128, 128), 8, 5, LOWERED),
        ("sm_90", "plain", np.int8, (64, 256, 256), 0, 4, LOWERED),
        ("sm_90", "plain", ml_dtypes.float8_e5m2, (64, 128, 512), 0, 4, LOWERED),
        ("sm_90", "gathered", np.float16, (128, 128, 128), 0, 4, LOWERED),
        ("sm_80", "tf32x3", np.float32, (128, 128, 64), 0, 3, LOWERED),
        ("sm_90", "while", np.float16, (128, 128, 128), 0, 5, ""),
        ("sm_86", "widened", np.float16, (64, 64, 256), 0, 1, SPLIT),
        ("sm_90", "widened", np.float16, (64, 256, 256), 0, 1, SPLIT),
        ("sm_90", "tf32x3", np.float32, (128, 128, 128), 0, 1, SPLIT),
    ],
)
def test_what_fits_under_triton_runs(target, how, dtype, tile, padding, stages, remark, monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", target)
    (a, b, c, *rest), options = arguments(how, dtype, tile, padding), {"num_warps": 8, "num_stages": stages}
    with tilekit.use_backend("simulate"):
        matmul[(1,)](a, b, c, *rest, **options)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b[:, : c.shape[1]].astype(np.float32))
    assert remark in remarks_of(compiled(matmul, a, b, c, *rest, target=target, **options))


@pytest.mark.parametrize(
    ("dtype", "tile", "stages"),
    [(np.float16, (128, 128, 128), 4), (np.float32, (64, 64, 128), 5), (np.float16, (128, 128, 512), 1)],
)
def test_what_surely_overflows_under_triton_is_refused(dtype, tile, stages):
    with tilekit.use_backend("simulate"), pytest.raises(OutOfResources, match="shared memory"):
        matmul[(1,)](*arguments("plain", dtype, tile, 0), num_warps=8, num_stages=stages)
