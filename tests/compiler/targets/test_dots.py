"""Each way of multiplying gives the exact product of small whole numbers."""

import ml_dtypes
import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, ops_of, remarks_of
from tilekit import tlx
from tilekit.compiler.dialects import ttg
from tilekit.speed.code import bank_conflicts

RANDOM = np.random.default_rng(0)


def whole(*shape, dtype=np.float16):
    return RANDOM.integers(-2, 3, shape).astype(dtype)


@tilekit.jit
def product(a, b, out, a_m, a_k, b_k, b_n, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr):
    rows, columns, depth = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :], tl.arange(0, K)
    left, right = tl.load(a + rows * a_m + depth[None, :] * a_k), tl.load(b + depth[:, None] * b_k + columns * b_n)
    tl.store(out + rows * N + columns, tl.dot(left, right, input_precision=PRECISION))


def arguments(m, n, k, dtype, transposed=False, precision="tf32"):
    a, b = (
        whole(*shape[::-1], dtype=dtype).T if transposed else whole(*shape, dtype=dtype) for shape in ((m, k), (k, n))
    )
    strides = (stride // a.itemsize for stride in (*a.strides, *b.strides))
    return a, b, np.zeros((m, n), np.float32), *strides, m, n, k, precision


@pytest.mark.parametrize("transposed", [False, True], ids=["rows", "columns"])
@pytest.mark.parametrize(
    ("m", "n", "k", "dtype", "warps", "precision", "instruction"),
    [
        (64, 64, 64, np.float16, 4, "tf32", "wgmma.m64n64k16"),
        (128, 8, 16, ml_dtypes.bfloat16, 4, "tf32", "wgmma.m64n8k16"),
        (64, 128, 32, np.float16, 8, "tf32", "wgmma.m64n64k16"),
        (64, 32, 32, np.float16, 16, "tf32", "wgmma.m64n8k16"),
        (64, 32, 64, np.float32, 4, "tf32", "wgmma.m64n32k8"),
        (64, 32, 64, np.int8, 4, "tf32", "wgmma.m64n32k32"),
        (64, 32, 32, ml_dtypes.float8_e4m3fn, 4, "tf32", "wgmma.m64n32k32"),
        (32, 32, 32, np.float16, 4, "tf32", "mma.m16n8k16"),
        (2, 4, 16, ml_dtypes.bfloat16, 4, "tf32", "mma.m16n8k16"),
        (64, 16, 16, np.float32, 2, "tf32", "mma.m16n8k8"),
        (16, 16, 64, np.int8, 1, "tf32", "mma.m16n8k32"),
        (32, 16, 16, np.float32, 4, "ieee", "multiply-adds"),
        (64, 64, 32, np.float32, 4, "ieee", "multiply-adds"),
        (4, 4, 16, np.float64, 4, "ieee", "multiply-adds"),
    ],
)
def test_one_dot(m, n, k, dtype, warps, precision, instruction, transposed, backend):
    a, b, out, *rest = arguments(m, n, k, dtype, transposed, precision)
    product[(1,)](a, b, out, *rest, num_warps=warps)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32))
    assert instruction in remarks_of(compiled(product, a, b, out, *rest, num_warps=warps))


@pytest.mark.parametrize("transposed", [False, True], ids=["rows", "columns"])
@pytest.mark.parametrize(
    ("size", "depth", "dtype"), [(64, 32, np.float32), (128, 16, np.float32), (64, 16, np.float64)]
)
def test_multiply_adds_read_their_operands_with_no_bank_conflict(size, depth, dtype, transposed):
    kernel = compiled(product, *arguments(size, size, depth, dtype, transposed, "ieee")).ttgir
    (dot,) = (op for op in kernel.walk() if op.kind.dot)
    assert bank_conflicts(dot, kernel) == 1


@pytest.mark.parametrize(
    ("target", "m", "warps", "reason"),
    [
        ("sm_80", 64, 4, "sm_80 has no wgmma"),
        ("sm_90", 32, 4, "wgmma needs at least 64 rows"),
        ("sm_90", 64, 2, "wgmma needs `num_warps` to be a multiple of 4"),
    ],
)
def test_a_remark_says_why_wgmma_is_not_used(target, m, warps, reason):
    assert reason in remarks_of(compiled(product, *arguments(m, 64, 64, np.float16), target=target, num_warps=warps))


@tilekit.jit
def largest_score(q, k, out, count, scale):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    query, largest = tl.load(q + rows * 64 + columns), tl.full((64,), float("-inf"), tl.float32)
    for block in range(count):
        scores = tl.dot(query, tl.load(k + block * 4096 + rows * 64 + columns)) * scale
        largest = tl.maximum(largest, tl.max(scores, 1))
    tl.store(out + tl.arange(0, 64), largest)


@pytest.mark.parametrize("scale", [0.3, -0.3, 0.0])
def test_scaling_after_the_maximum_is_exact_for_either_sign(scale, backend):
    q, k, out = whole(64, 64), whole(2, 64, 64), np.zeros(64, np.float32)
    largest_score[(1,)](q, k, out, 2, scale)
    np.testing.assert_array_equal(out, ((q @ k).astype(np.float32) * np.float32(scale)).max(axis=(0, 2)))
    assert "is taken before scaling" in remarks_of(compiled(largest_score, q, k, out, 2, scale))


@tilekit.jit
def largest_from(q, k, out, count, scale, CONSTANT: tl.constexpr, START: tl.constexpr):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    query, largest = tl.load(q + rows * 64 + columns), tl.full((64,), START or 0, tl.float32)
    for block in range(count):
        scores = tl.dot(query, tl.load(k + block * 4096 + rows * 64 + columns)) * (CONSTANT or scale)
        largest = tl.max(scores, 1) if START is None else tl.maximum(largest, tl.max(scores, 1))
    tl.store(out + tl.arange(0, 64), largest)


@pytest.mark.parametrize("constant", [None, float("inf")])
@pytest.mark.parametrize("start", [None, float("-inf"), float("nan")])
def test_an_infinite_scale_and_a_largest_score_of_zero(constant, start, backend):
    q, k, out = np.ones((64, 64), np.float16), -np.ones((2, 64, 64), np.float16), np.zeros(64, np.float32)
    k[..., 5] = 0
    largest_from[(1,)](q, k, out, 2, float("inf"), constant, start)
    np.testing.assert_array_equal(out, -np.inf)


@pytest.mark.parametrize(("size", "is_limited"), [(32, False), (128, True)])
def test_a_kernel_that_cannot_fit_asks_for_every_register(size, is_limited):
    ptx = compiled(product, *arguments(size, size, 16, np.float16), num_warps=1).text("ptx")
    assert (".maxnreg 255" in ptx) == is_limited


@tilekit.jit
def same_left_each_time(a, b, out, count):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    left, right, total = tl.load(a + tile), tlx.local_alloc((64, 64), tl.float16, 1)[0], tl.zeros((64, 64), tl.float32)
    tlx.local_store(right, tl.load(b + tile))
    for step in range(count):
        weights = tl.clamp(tlx.async_dot_wait(0, tlx.async_dot(left, right)) + step, -2, 2)
        total = tlx.async_dot_wait(0, tlx.async_dot(weights.to(tl.float16), right, total))
    tl.store(out + tile, total)


@pytest.mark.parametrize("backend", ["simulate", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_a_left_operand_that_outlives_an_iteration_is_not_left_to_ptxas_in_registers(backend):
    a, b, out = whole(64, 64), whole(64, 64), np.zeros((64, 64), np.float32)
    same_left_each_time[(1,)](a, b, out, 3)
    wide = b.astype(np.float32)
    np.testing.assert_array_equal(out, sum(np.clip(a @ wide + step, -2, 2) @ wide for step in range(3)))
    dots = ops_of(compiled(same_left_each_time, a, b, out, 3).ttgir, ttg.ASYNC_DOT)
    assert [dot.operand("left").type.is_shared for dot in dots] == [True, False]


@tilekit.jit
def block_at(x, BATCH: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    places = tl.arange(0, max(BATCH, 1) * ROWS * COLUMNS)
    return x + tl.reshape(places, (BATCH, ROWS, COLUMNS) if BATCH else (ROWS, COLUMNS))


@tilekit.jit
def product_of_products(
    a, b, c, out, B: tl.constexpr, M: tl.constexpr, K: tl.constexpr, N: tl.constexpr, HOW: tl.constexpr
):
    """`b` is read in both shapes."""
    left = tl.dot(tl.load(block_at(a, B, M, 16)), tl.load(block_at(b, B, 16, K)))
    if HOW == "loaded":
        right = tl.load(block_at(c, B, K, N))
    else:
        right = tl.dot(tl.load(block_at(b, B, K, 16)), tl.load(block_at(c, B, 16, N)))
    tl.store(block_at(out, B, M, N), tl.dot(left, right, input_precision="tf32x3" if HOW == "in parts" else "tf32"))


@pytest.mark.parametrize("how", ["loaded", "computed", "in parts"])
@pytest.mark.parametrize(
    ("batch", "m", "k", "n", "warps"), [(0, 16, 16, 16, 1), (0, 64, 32, 64, 2), (0, 8, 16, 4, 1), (2, 32, 16, 8, 4)]
)
def test_a_float32_result_feeds_the_next_mma_from_its_registers(batch, m, k, n, warps, how, backend):
    count, depth = max(batch, 1), k if how == "loaded" else 16
    a, b, c = (whole(count, *shape).astype(np.float32) for shape in ((m, 16), (16, k), (depth, n)))
    arguments = a, b, c, np.zeros((count, m, n), np.float32), batch, m, k, n, how
    product_of_products[(1,)](*arguments, num_warps=warps)
    np.testing.assert_array_equal(arguments[3], (a @ b) @ (c if how == "loaded" else b.reshape(count, k, 16) @ c))
    *_, last = (op for op in compiled(product_of_products, *arguments, num_warps=warps).ttgir.walk() if op.kind.dot)
    assert not last.operand("left").type.is_shared


@tilekit.jit
def times_a_square(a, b, out):
    weights = tl.dot(tl.load(block_at(b, 0, 32, 16)), tl.load(block_at(b, 0, 16, 32)))
    tl.store(block_at(out, 0, 16, 32), tl.dot(tl.dot(tl.load(block_at(a, 0, 16, 32)), weights), weights))


def test_an_operand_that_is_read_in_both_orders_of_k_is_staged_once(backend):
    a, b, out = whole(16, 32, dtype=np.float32), whole(32, 16, dtype=np.float32), np.zeros((16, 32), np.float32)
    times_a_square[(1,)](a, b, out, num_warps=1)
    weights = b @ b.reshape(16, 32)
    np.testing.assert_array_equal(out, a @ weights @ weights)
    _, first, second = ops_of(compiled(times_a_square, a, b, out, num_warps=1).ttgir, ttg.DOT)
    assert first.operand("right") is second.operand("right")
    assert ("paired" in first.attrs, "paired" in second.attrs) == (False, True)
