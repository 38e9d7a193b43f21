"""Rows that start and end anywhere, moved 16 bytes at a time. No tensor has room after its last element."""

import ml_dtypes
import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, ops_of, remarks_of
from tilekit.compiler.dialects import ttg
from tilekit.runtime.backends import use_backend

RANDOM = np.random.default_rng(0)


@pytest.fixture(params=["simulate", pytest.param("cuda", marks=pytest.mark.gpu)])
def on_gpu(request):
    with use_backend(request.param):
        yield


def whole(*shape, dtype=np.float16):
    return RANDOM.integers(-2, 3, shape).astype(dtype)


def copies_rows(compilation):
    return [op.operand("buffer").type.placement.skew_bytes for op in compilation.ttgir.walk() if op.optional("lengths")]


@tilekit.jit
def add_rows(x, y, out, width, limit, HOW: tl.constexpr, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    live = columns < limit
    if HOW == "inclusive":
        live = limit - 1 >= columns
    elif HOW == "wide":
        live = columns.to(tl.int64) + (1 << 40) < limit.to(tl.int64) + (1 << 40)
    elif HOW == "triangle":
        live &= columns - 3 <= rows
    elif HOW == "odd rows":
        live &= rows % 2 == 1
    elif HOW == "from 2":
        live &= columns >= 2
    first = tl.load(x + rows * width + columns, mask=live, other=7).to(tl.float32)
    second = tl.load(y + rows * width + columns, mask=live, other=0).to(tl.float32)
    tl.store(out + rows * BLOCK + columns, first + 2 * second)


def expected_rows(x, y, limit, how, block):
    rows, columns = np.indices((len(x), block))
    live = columns < limit
    live &= {"triangle": columns - 3 <= rows, "odd rows": rows % 2 == 1, "from 2": columns >= 2}.get(how, True)
    x, y = (np.pad(each.astype(np.float32), ((0, 0), (0, block)))[:, :block] for each in (x, y))
    return np.where(live, x + 2 * y, 7)


@pytest.mark.parametrize(
    ("how", "dtype"),
    [
        ("plain", np.float16),
        ("plain", np.int8),
        ("inclusive", ml_dtypes.bfloat16),
        ("wide", np.float16),
        ("triangle", np.int8),
        ("odd rows", np.float16),
        ("from 2", np.float16),
    ],
)
def test_rows_are_loaded_whole_wherever_they_start_and_end(on_gpu, how, dtype):
    height, rows, block = 16, 1, 1024
    for width, limit in (block + 1, block + 1), (block - 1, block - 1), (block + 3, 5), (3, 3), (7, -3):
        x, y = whole(height, width, dtype=dtype), whole(height * width + 1, dtype=dtype)[1:].reshape(height, width)
        out = np.zeros((height, block), np.float32)
        add_rows[(height // rows,)](x, y, out, width, limit, how, rows, block, num_warps=1)
        np.testing.assert_array_equal(out, expected_rows(x, y, limit, how, block))
    compilation = compiled(add_rows, x, y, out, width, limit, how, rows, block, num_warps=1)
    assert copies_rows(compilation) == ([] if how == "from 2" else [16, 16])
    assert len(ops_of(compilation.ttgir, ttg.ASYNC_WAIT)) == (how != "from 2")


@tilekit.jit
def matmul(a, b, c, M, N, K, a_m, a_k, b_k, b_n, KEEPS: tl.constexpr, BK: tl.constexpr = 32, BM: tl.constexpr = 128):
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * 128 + tl.arange(0, 128)
    depth = tl.arange(0, BK)
    left = a + (rows % M)[:, None] * a_m + depth[None, :] * a_k
    right = b + depth[:, None] * b_k + tl.max_contiguous(columns % N, 128)[None, :] * b_n
    acc = tl.zeros((BM, 128), tl.int32 if a.dtype.element_ty.is_int() else tl.float32)
    for step in range(tl.cdiv(K, BK)):
        live = depth < K - step * BK
        lhs, rhs = tl.load(left, mask=live[None, :], other=0), tl.load(right, mask=live[:, None], other=0)
        acc = tl.dot(lhs, rhs, acc, out_dtype=acc.dtype)
        left += BK * a_k
        right += BK * b_k
    if KEEPS:
        tl.store(c + rows[:, None] * 128 + columns[None, :], acc)
    else:
        tl.store(c + rows[:, None] * N + columns[None, :], acc, mask=(rows[:, None] < M) & (columns[None, :] < N))


def strides(*arrays):
    return [stride // each.itemsize for each in arrays for stride in each.strides]


@pytest.mark.parametrize(
    ("dtype", "layout", "rows", "skews"),
    [
        (np.float16, "rows", 128, {16}),
        (np.float16, "columns", 16, {16}),
        (np.int8, "rows", 128, {16}),
        (np.float16, "padded", 64, {0}),
        (np.float32, "padded", 16, {0}),
        (np.float32, "rows", 16, set()),
    ],
)
def test_a_matmul_of_odd_sizes_copies_whole_rows(on_gpu, dtype, layout, rows, skews):
    m, n, k = 67, 75, 101

    def operand(height, width):
        if layout == "padded":
            return whole(height, 112, dtype=dtype)[:, :width]
        return whole(height, width, dtype=dtype) if layout == "rows" else whole(width, height, dtype=dtype).T

    a, b, c = operand(m, k), operand(k, n), np.zeros((m, n), np.float32)
    arguments = a, b, c, m, n, k, *strides(a, b), False, 32, rows
    matmul[tilekit.cdiv(m, rows), 1](*arguments)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    compilation = compiled(matmul, *arguments)
    assert set(copies_rows(compilation)) == skews
    assert remarks_of(compilation).count("pipelined in 3 stages") == 2


def test_operands_rows_of_two_chunks_are_not_worth_realigning(on_gpu):
    a, b, c = whole(67, 101), whole(75, 101).T, np.zeros((67, 75), np.float32)
    arguments = a, b, c, 67, 75, 101, *strides(a, b), False, 16
    matmul[1, 1](*arguments)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert not copies_rows(compiled(matmul, *arguments))


def test_columns_that_wrap_round_and_are_stored_still_wrap(on_gpu):
    a, b, c = whole(67, 101), whole(101, 75), np.zeros((128, 128), np.float32)
    matmul[1, 1](a, b, c, 67, 75, 101, *strides(a, b), True)
    product = a.astype(np.float32) @ b.astype(np.float32)
    np.testing.assert_array_equal(c, product[np.ix_(np.arange(128) % 67, np.arange(128) % 75)])


def finer_facts_of(launched):
    return {name: each.finer_fact for name, each in launched.described.items() if getattr(each, "finer_fact", 0)}


def test_rows_of_whole_chunks_are_specialised_on_and_go_to_tma(on_gpu):
    """Each launch follows one whose code would be wrong for it, or slow."""
    for dtype, m, n, k, known in [
        (np.float16, 72, 88, 104, {"N": 8, "K": 8, "a_m": 8, "b_k": 8}),
        (np.float16, 72, 75, 102, {"K": 2, "a_m": 2}),
        (np.float16, 72, 75, 101, {}),
        (np.float32, 72, 88, 100, {"N": 4, "K": 4, "a_m": 4, "b_k": 4}),
    ]:
        a, b, c = whole(m, k, dtype=dtype), whole(k, n, dtype=dtype), np.zeros((m, n), np.float32)
        launched = matmul[1, 1](a, b, c, m, n, k, *strides(a, b), False)
        np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
        assert finer_facts_of(launched) == known
        assert bool(ops_of(launched.compilation.ttgir, ttg.BULK_LOAD)) == ("N" in known)


def test_a_kernel_without_dots_is_compiled_once_for_all_sizes_that_are_no_multiple_of_16():
    x, out = whole(16, 64), np.zeros((16, 64), np.float32)
    assert len({add_rows[(1,)](x, x, out, width, width, "plain", 16, 64) for width in (20, 24, 25, 26)}) == 1


def test_rows_stay_narrow_where_their_buffers_would_not_fit():
    a, b, c = whole(67, 1001), whole(1001, 75), np.zeros((67, 75), np.float32)
    compilation = compiled(matmul, a, b, c, 67, 75, 1001, *strides(a, b), False, 128, target="sm_86")
    assert not copies_rows(compilation)
    assert compilation.plan.shared_bytes <= compilation.gpu.info.shared_memory_bytes


@tilekit.jit
def double(x, out, height, width, stride, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows, columns = tl.arange(0, ROWS)[:, None], tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    offsets, live = rows * stride + columns, (rows < height) & (columns < width)
    tl.store(out + offsets, tl.load(x + offsets, mask=live) * 2, mask=live)


@pytest.mark.parametrize(("dtype", "rows", "block"), [(np.float16, 1, 2048), (np.int8, 16, 128), (np.float16, 64, 32)])
def test_aligned_rows_that_end_anywhere_are_moved_whole_and_no_further(on_gpu, dtype, rows, block):
    height, stride = max(1, rows - 3), 2 * block
    for width in 3, block - 1, block + 9, 2 * block - 7:
        x, out = whole(height, stride, dtype=dtype), np.full((rows, stride), 9, dtype)
        launched = double[(2,)](x.ravel()[: x.size - stride + width].copy(), out, height, width, stride, rows, block)
        expected = np.full_like(out, 9)
        expected[:height, :width] = 2 * x[:, :width]
        np.testing.assert_array_equal(out, expected)
    assert copies_rows(launched.compilation) == [0]
    assert "16-byte stores" in remarks_of(launched.compilation)


@tilekit.jit
def choose(flags, x, out, stride: int, count: int, size, first):
    start = (tl.program_id(0) + first) * 1024
    source = tl.make_block_ptr(x, (size,), (stride,), (start,), (1024,), (0,))
    offsets = start + tl.arange(0, 1024)
    wanted = tl.load(flags + offsets, mask=(offsets >= 0) & (offsets < size), other=1)
    values = tl.where(wanted, tl.load(source, boundary_check=(0,), padding_option="zero"), 5) * count
    tl.store(tl.make_block_ptr(out, (size,), (1,), (start,), (1024,), (0,)), values.to(tl.float16), boundary_check=(0,))


def test_block_pointers_with_an_annotated_stride_of_1_and_booleans_are_moved_whole(on_gpu):
    flags, x, out = whole(2001, dtype=np.int8) > 0, whole(4002), np.zeros(2001, np.float16)
    for stride in 1, 2, 1:
        launched = choose[(3,)](flags, x, out, stride, 1, 2001, -1, num_warps=2)
        np.testing.assert_array_equal(out, np.where(flags, x[::stride][:2001], 5))
    assert finer_facts_of(launched) == {"stride": 1}
    assert copies_rows(launched.compilation) == [0, 0]
    assert "16-byte stores" in remarks_of(launched.compilation)


@tilekit.jit
def weigh(x, gain, out, width):
    columns, total = tl.arange(0, 1024), 0.0
    row = x + tl.program_id(0) * width
    for start in range(0, width, 1024):
        total += tl.sum(tl.load(row + start + columns, mask=start + columns < width, other=0.25).to(tl.float32) / 3)
    first = tl.load(row + columns, mask=columns < width, other=0).to(tl.float32)
    total += tl.sum(first)
    total += tl.sum(first * tl.load(gain + columns, mask=columns < width, other=0))
    tl.store(out + tl.program_id(0), total)


@pytest.mark.parametrize("width", [1001, 32771])
def test_a_sum_has_the_same_bits_wherever_its_row_lies(on_gpu, width):
    row, gain = RANDOM.standard_normal((2, width)).astype(np.float16)
    x, out = np.tile(row, (8, 1)), np.zeros(8, np.float32)
    launched = weigh[(8,)](x, gain.copy(), out, width, num_warps=1)
    exact = row.astype(np.float64)
    expected = (exact.sum() + 0.25 * (-width % 1024)) / 3 + (exact * (1 + gain.astype(np.float64)))[:1024].sum()
    assert len(set(out)) == 1
    np.testing.assert_allclose(out, expected, atol=1e-4)
    assert ("pipelined in 2 stages" in remarks_of(launched.compilation)) == (width > 1 << 15)
    assert copies_rows(launched.compilation)[-2:] == [16, 0]


def test_a_host_buffer_may_start_inside_a_chunk(on_gpu):
    x, out = (
        np.frombuffer(bytearray(8192), np.float16, 2050, offset=6).reshape(2, 1025),
        np.zeros((2, 1024), np.float32),
    )
    x[:] = whole(2, 1025)
    assert copies_rows(add_rows[(2,)](x, x, out, 1025, 1025, "plain", 1, 1024, num_warps=1).compilation) == [16, 16]
    np.testing.assert_array_equal(out, 3 * x[:, :1024])
