"""Loops that fetch ahead: by a producer warp, by asynchronous copies, or into registers."""

import re
from itertools import groupby

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, remarks_of
from tilekit.compiler.targets.cuda_plan import tensor_maps_of
from tilekit.errors import OutOfResources
from tilekit.runtime.arguments.encoding import as_integer, evaluate_maps
from tilekit.runtime.launches import launch_of

RANDOM = np.random.default_rng(0)
PRODUCER, COPIES = "by a producer warp", "by asynchronous copies"


def whole(*shape, dtype=np.float16):
    return RANDOM.integers(-2, 3, shape).astype(dtype)


@tilekit.jit
def matmul(a, b, c, order, M, N, K, HOW: tl.constexpr, BM: tl.constexpr = 64, BN: tl.constexpr = 64):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    columns, depth = tl.program_id(1) * BN + tl.arange(0, BN)[None, :], tl.arange(0, 32)
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(tl.cdiv(K, 32)):
        at = (tl.load(order + step) if HOW == "looked up" else step) * 32 + depth
        left_mask = (
            (at < K)[None, :] if HOW == "wrapped" or HOW == "wrapped and kept" else (at < K)[None, :] & (rows < M)
        )
        from_rows = rows % M if HOW == "wrapped" or HOW == "wrapped and kept" else rows
        left = tl.load(a + from_rows * K + at[None, :], mask=left_mask, other=1.0 if HOW == "padded" else 0.0)
        right = tl.load(b + at[:, None] * N + columns, mask=(at < K)[:, None] & (columns < N), other=0.0)
        acc = tl.dot(left * 1 + 0 if HOW == "computed" else left, right, acc)
    if HOW == "wrapped and kept":
        acc += tl.sum(acc, 0)[None, :] * 0
    tl.store(c + rows * N + columns, acc, mask=(rows < M) & (columns < N))


def run(how, m=80, n=48, k=176, **options):
    a, b, c = whole(m, k), whole(k, n), np.zeros((m, n), np.float32)
    arguments = a, b, c, np.arange(-(-k // 32), dtype=np.int32)[::-1].copy(), m, n, k, how
    matmul[-(-m // 64), -(-n // 64)](*arguments, **options)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    return remarks_of(compiled(matmul, *arguments, **options))


@pytest.mark.parametrize(
    ("how", "remark"),
    [
        ("masked", PRODUCER),
        ("wrapped", PRODUCER),
        ("looked up", PRODUCER),
        ("computed", PRODUCER),
        ("padded", COPIES),
        ("wrapped and kept", COPIES),  # the wrapped rows reach a sum, so zeros may not stand in for them
    ],
)
def test_each_way_of_writing_a_matmul(how, remark, backend):
    assert remark in run(how)


@pytest.mark.parametrize("tensor_maps", [True, False])
@pytest.mark.parametrize(("k", "stages"), [(16, 3), (64, 2), (208, 4)])
def test_loops_shorter_and_longer_than_the_pipeline(k, stages, tensor_maps, backend):
    remarks = run("masked", m=40, k=k, num_stages=stages, tensor_maps=tensor_maps)
    assert f"pipelined in {stages} stages, {PRODUCER if tensor_maps else COPIES}" in remarks
    assert "left running" in remarks


@pytest.mark.parametrize(("m", "uses_tma"), [(32, False), (33, True)])
def test_a_launch_that_would_mostly_pad_does_without_tma(m, uses_tma):
    a, b, c = whole(m, 64), whole(64, 64), np.zeros((m, 64), np.float32)
    launch = launch_of(matmul, (a, b, c, np.zeros(2, np.int32), m, 64, 64, "masked"), {}, (1,))
    maps = evaluate_maps(
        tensor_maps_of(launch.compiled.compilation.plan), list(map(as_integer, launch.parameters)), launch.grid
    )
    assert (maps is not None) == uses_tma


def test_unaligned_rows_of_a_small_dot_are_not_pipelined_and_a_remark_says_so(backend):
    assert "not pipelined: it moves 2 bytes at a time" in run("masked", k=67)


def test_too_many_stages_are_refused_with_the_bytes_of_each_line():
    with tilekit.use_backend("simulate"), pytest.raises(OutOfResources, match=r"40 stages of float16\[64, 32\]"):
        run("masked", num_stages=40)


@tilekit.jit
def recurrence(x, gates, count):
    """Each iteration reads what the last one stored."""
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    identity = (tl.arange(0, 64)[:, None] == tl.arange(0, 64)[None, :]).to(tl.float16)
    for step in range(count):
        doubled = tl.dot(tl.load(x + step * 4096 + tile) * tl.load(gates + step), identity)
        tl.store(x + (step + 1) * 4096 + tile, doubled)


def test_a_load_does_not_overtake_a_store_to_the_same_tensor(backend):
    x, gates = np.zeros((5, 64, 64), np.float16), np.full(4, 2, np.float16)
    x[0] = whole(64, 64)
    recurrence[(1,)](x, gates, 4)
    np.testing.assert_array_equal(x[4], x[0] * 16)
    remarks = remarks_of(compiled(recurrence, x, gates, 4))
    assert "not pipelined: the memory that it reads may also be written" in remarks
    assert "loaded one iteration early" in remarks


@tilekit.jit
def two_dots(q, k, v, out, count, BM: tl.constexpr):
    rows, narrow, wide = tl.arange(0, BM)[:, None], tl.arange(0, 32), tl.arange(0, 128)
    query, acc = tl.load(q + rows * 32 + narrow[None, :]), tl.full((BM, 32), 1, tl.float32)
    for step in range(count):
        weights = tl.maximum(tl.dot(query, tl.load(k + step * 4096 + narrow[:, None] * 128 + wide[None, :])), 0)
        acc = tl.dot(weights.to(tl.float16), tl.load(v + step * 4096 + wide[:, None] * 32 + narrow[None, :]), acc * 2)
    tl.store(out + rows * 32 + narrow[None, :], acc)


@pytest.mark.parametrize("warps", [4, 8])
@pytest.mark.parametrize("count", [0, 2, 5])
def test_a_second_dot_that_is_put_off_runs_once_an_iteration(count, warps, backend):
    q, k, v, out = whole(16 * warps, 32), whole(5, 32, 128), whole(5, 128, 32), np.zeros((16 * warps, 32), np.float32)
    two_dots[(1,)](q, k, v, out, count, 16 * warps, num_warps=warps)
    expected = np.ones_like(out)
    for step in range(count):
        expected = expected * 2 + np.maximum(q @ k[step], 0).astype(np.float32) @ v[step].astype(np.float32)
    np.testing.assert_array_equal(out, expected)
    assert "put off by one iteration" in remarks_of(
        compiled(two_dots, q, k, v, out, count, 16 * warps, num_warps=warps)
    )


@tilekit.jit
def persistent(a, b, c, tiles, K):
    for tile in range(tiles):
        acc = tl.zeros((64, 64), tl.float32)
        for depth in range(0, K, 32):
            acc = tl.dot(a.load([tile * 64, depth]), b.load([depth, 0]), acc)
        c.store([tile * 64, 0], acc.to(tl.float16))


@pytest.mark.parametrize("width", [40, 35], ids=["whole chunks", "ragged"])
def test_stores_by_tma_stay_inside_their_rows(width, backend):
    a, b, padded = whole(130, 72), whole(72, 40), np.full((130, 40), 9, np.float16)
    blocks = [64, 32], [32, 64], [64, 64]
    descriptors = list(map(tilekit.TensorDescriptor.from_tensor, (a, b, padded[:, :width]), blocks))
    persistent[(1,)](*descriptors, 3, 72)
    np.testing.assert_array_equal(padded[:, :width], (a @ b)[:, :width])
    assert (padded[:, width:] == 9).all()
    assert "stored by TMA, while" in remarks_of(compiled(persistent, *descriptors, 3, 72))


def test_the_epilogue_reuses_the_producers_buffers():
    arguments = whole(128, 256), whole(256, 128), whole(128, 128), np.zeros(1, np.int32), 128, 128, 256, "masked"
    compilation = compiled(matmul, *arguments, BM=128, BN=128, num_warps=8)
    assert "not made persistent" in remarks_of(compilation) and "stored by TMA, while" in remarks_of(compilation)
    assert compilation.plan.shared_bytes < 3 * 2 * (128 * 32 * 2) + 1024


@tilekit.jit
def gradients(q, k, v, do, out, count, BM: tl.constexpr, D: tl.constexpr):
    own = tl.arange(0, BM)[:, None] * D + tl.arange(0, D)[None, :]
    keys, values = tl.load(k + own), tl.load(v + own)
    dk, dv = tl.zeros((BM, D), tl.float32), tl.zeros((BM, D), tl.float32)
    for step in range(count):
        tile = (step * 32 + tl.arange(0, 32))[:, None] * D + tl.arange(0, D)[None, :]
        queries, incoming = tl.load(q + tile), tl.load(do + tile)
        weights = tl.clamp(tl.dot(keys, queries.T), -2, 2)
        dv += tl.dot(weights.to(tl.float16), incoming)
        dk += tl.dot((weights * tl.dot(values, incoming.T)).to(tl.float16), queries)
    tl.store(out + own, dk + dv * 0.5)


@pytest.mark.parametrize("count", [0, 1, 5])
@pytest.mark.parametrize(
    ("rows", "warps", "stages", "runs_on"), [(64, 4, 3, True), (128, 8, 4, True), (64, 4, 2, False), (128, 4, 3, False)]
)
def test_the_dots_of_a_backward_pass_are_interleaved(count, rows, warps, stages, runs_on, backend):
    q, do, k, v, out = whole(160, 64), whole(160, 64), whole(rows, 64), whole(rows, 64), np.ones((rows, 64), np.float32)
    arguments, options = (q, k, v, do, out, count, rows, 64), {"num_warps": warps, "num_stages": stages}
    gradients[(1,)](*arguments, **options)
    queries, incoming = (each[: 32 * count].astype(np.float32) for each in (q, do))
    weights = np.clip(k @ queries.T, -2, 2)
    np.testing.assert_array_equal(out, weights * (v @ incoming.T) @ queries + weights @ incoming * 0.5)
    if count > 1:
        remarks = remarks_of(compiled(gradients, *arguments, **options))
        assert "started early, to" in remarks and ("left running" in remarks) == runs_on


@tilekit.jit
def stepping(a, b, out, steps, count, HINTED: tl.constexpr):
    tile = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    left, step = a + tile, 4096 if HINTED else tl.load(steps + tl.arange(0, 64))[:, None] * 4096
    acc = tl.zeros((64, 64), tl.float32)
    for _ in range(count):
        if HINTED:
            tl.multiple_of(left, [16, 16])
        acc = tl.dot(tl.load(left), tl.load(b + tile), acc)
        left += step
    tl.store(out + tile, acc)


@pytest.mark.parametrize("is_hinted", [True, False])
def test_carried_pointers_are_never_converted(is_hinted, backend):
    a, b, out = whole(4, 64, 64), whole(64, 64), np.zeros((64, 64), np.float32)
    arguments = a, b, out, np.ones(64, np.int32), 4, is_hinted
    stepping[(1,)](*arguments)
    np.testing.assert_array_equal(out, a.sum(0, np.float32) @ b)
    assert "in every iteration" not in remarks_of(compiled(stepping, *arguments))


@tilekit.jit
def strided_sum(x, out, start, stop):
    total = tl.zeros((128,), tl.int32)
    for row in range(start, stop, 3):
        total = total * 2 + tl.load(x + (row + 8) * 128 + tl.arange(0, 128))
    tl.store(out + tl.arange(0, 128), total)


@pytest.mark.parametrize(("start", "stop"), [(0, 0), (5, -(2**31)), (2, 9), (0, 12), (-8, 5), (-7, 37)])
def test_a_tiny_loop_is_unrolled_and_makes_the_same_iterations(start, stop, backend):
    x, out = whole(48, 128, dtype=np.int32), np.ones(128, np.int32)
    strided_sum[(1,)](x, out, start, stop)
    rows = reversed(range(start, stop, 3))
    np.testing.assert_array_equal(out, sum(x[row + 8] * 2**power for power, row in enumerate(rows)))
    assert "unrolled 4 times" in remarks_of(compiled(strided_sum, x, out, start, stop))


@tilekit.jit
def column_sums(x, out, height, width):
    columns, total = tl.arange(0, 512), tl.zeros((512,), tl.float32)
    for row in range(height):
        total += tl.load(x + row * width + columns, mask=columns < width, other=0).to(tl.float32)
    tl.store(out + columns, total, mask=columns < width)


@pytest.mark.parametrize(
    ("dtype", "width", "is_unrolled", "is_early"),
    [
        (np.float16, 496, True, True),
        (np.float16, 499, True, True),
        (np.float32, 499, True, False),
        (np.float64, 499, True, False),
    ],
)
def test_a_loops_bytes_decide_whether_it_is_unrolled_and_loads_early(dtype, width, is_unrolled, is_early, backend):
    x, out = whole(11, width, dtype=dtype), np.zeros(width, np.float32)
    column_sums[(1,)](x, out, 11, width)
    np.testing.assert_array_equal(out, x.sum(0, np.float32))
    remarks = remarks_of(compiled(column_sums, x, out, 11, width))
    assert ("unrolled 4 times" in remarks, "one iteration early" in remarks) == (is_unrolled, is_early)


@tilekit.jit
def deep_matmul(a, b, c, K, BK: tl.constexpr):
    lanes, depth, acc = tl.arange(0, 32), tl.arange(0, BK), tl.zeros((32, 32), tl.float32)
    for start in range(0, K, BK):
        at = start + depth
        left = tl.load(a + lanes[:, None] * K + at[None, :], mask=(at < K)[None, :], other=0.0)
        acc = tl.dot(left, tl.load(b + at[:, None] * 32 + lanes[None, :], mask=(at < K)[:, None], other=0.0), acc)
    tl.store(c + lanes[:, None] * 32 + lanes[None, :], acc)


@pytest.mark.parametrize(
    ("depth", "warps", "stages", "buffers"),
    [(128, 1, 2, 1), (256, 2, 2, 1), (64, 1, 2, 2), (256, 4, 2, 2), (128, 1, 3, 3)],
)
def test_a_small_program_with_large_tiles_keeps_one_buffer(depth, warps, stages, buffers, backend):
    a, b, c = whole(32, 720), whole(720, 32), np.zeros((32, 32), np.float32)
    arguments, options = (a, b, c, 720, depth), {"num_warps": warps, "num_stages": stages}
    deep_matmul[(1,)](*arguments, **options)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert compiled(deep_matmul, *arguments, **options).plan.shared_bytes // (128 * depth) == buffers


@tilekit.jit
def scaled_matmul(a, b, scales, c, K, WIDTH: tl.constexpr):
    lefts = tl.make_tensor_descriptor(a, [128, K], [K, 1], [128, 32])
    rights = tl.make_tensor_descriptor(b, [K, 64], [64, 1], [32, 64])
    by_row = tl.make_tensor_descriptor(scales, [K, WIDTH], [WIDTH, 1], [128 // WIDTH, WIDTH])
    total = tl.zeros((128, 64), tl.float32)
    for step in range(K // 32):
        left = lefts.load([0, step * 32]) * by_row.load([step * (128 // WIDTH), 0]).reshape(128, 1)
        total = tl.dot(left, rights.load([step * 32, 0]), total)
    tl.store(c + tl.arange(0, 128)[:, None] * 64 + tl.arange(0, 64), total)


@pytest.mark.parametrize("width", [32, 64])
def test_stages_that_are_smaller_than_tmas_swizzle(width, backend):
    a, b, scales, c = whole(128, 160), whole(160, 64), whole(160, width), np.zeros((128, 64), np.float32)
    scaled_matmul[(1,)](a, b, scales, c, 160, width, num_stages=4)
    by_element = scales.reshape(-1, 128)[:5].T.repeat(32, axis=1)
    np.testing.assert_array_equal(c, (a * by_element).astype(np.float32) @ b.astype(np.float32))
    assert len(tensor_maps_of(compiled(scaled_matmul, a, b, scales, c, 160, width, num_stages=4).plan)) == 4


@tilekit.jit
def sized_by_the_grid(a, b, c, K: tl.constexpr):
    """The last program's rows reach past the descriptor's end, and read zeros."""
    left = tl.make_tensor_descriptor(a, [tl.num_programs(0) * 64 - 8, K], [K, 1], [64, 64])
    right, total = tl.make_tensor_descriptor(b, [K, 64], [64, 1], [64, 64]), tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        total = tl.dot(left.load([tl.program_id(0) * 64, start]), right.load([start, 0]), total)
    tl.store(c + (tl.program_id(0) * 64 + tl.arange(0, 64))[:, None] * 64 + tl.arange(0, 64)[None, :], total)


def test_tma_takes_a_size_that_depends_on_the_grid(backend):
    a, b = whole(192, 256), whole(256, 64)
    for programs in (3, 2, 3):
        c = np.zeros((192, 64), np.float32)
        sized_by_the_grid[(programs,)](a, b, c, 256)
        np.testing.assert_array_equal(c, (np.arange(192) < programs * 64 - 8)[:, None] * (a.astype(np.float32) @ b))
    assert PRODUCER in remarks_of(compiled(sized_by_the_grid, a, b, c, 256))


@tilekit.jit
def two_steps(keys, values, queries, out, count, SHARES: tl.constexpr):
    """Keys are finished with before values are used. With `SHARES`, both steps read a small tile too."""
    rows, wide, narrow = tl.arange(0, 64)[:, None], tl.arange(0, 128)[None, :], tl.arange(0, 16)[None, :]
    query, total = tl.load(queries + tl.arange(0, 128)[:, None] * 16 + narrow), tl.zeros((128, 16), tl.float32)
    for step in range(count):
        key = tl.load(keys + step * 8192 + rows * 128 + wide)
        value = tl.load(values + step * 8192 + rows * 128 + wide)
        shared = tl.load(keys + step * 8192 + rows * 16 + narrow) if SHARES else tl.zeros((64, 16), tl.float16)
        scores = tl.dot(key, query) + shared
        total = tl.dot(value.T, scores.to(tl.float16), total)
        total = tl.dot(value.T, shared, total)
    tl.store(out + tl.arange(0, 128)[:, None] * 16 + narrow, total)


@pytest.mark.parametrize("shares", [False, True])
@pytest.mark.parametrize("count", [0, 1, 3])
def test_single_buffers_are_filled_while_the_other_half_of_the_loop_runs(count, shares, backend):
    keys, values, query, out = whole(3, 64, 128), whole(3, 64, 128), whole(128, 16), np.ones((128, 16), np.float32)
    arguments, options = (keys, values, query, out, count, shares), {"num_warps": 2, "num_stages": 2}
    two_steps[(1,)](*arguments, **options)
    shared = keys.reshape(3, -1)[:, :1024].reshape(3, 64, 16).astype(np.float32) * shares
    terms = values.swapaxes(1, 2) @ (keys.astype(np.float32) @ query + 2 * shared)
    np.testing.assert_array_equal(out, terms[:count].sum(0))
    if count > 1:
        steps = re.findall(r"mma\.sync|commit_group", compiled(two_steps, *arguments, **options).text("ptx"))
        assert [each for each, _ in groupby(steps)] == ["commit_group", "mma.sync"] * 2


@tilekit.jit
def column_maxima(x, out, width, count, ROWS: tl.constexpr):
    places, best = tl.arange(0, ROWS)[:, None] * width + tl.arange(0, 512)[None, :], tl.zeros((ROWS, 512), tl.float32)
    for step in range(count):
        best = tl.maximum(best, tl.load(x + step * ROWS * width + places))
    tl.store(out + tl.arange(0, 512), tl.max(best, 0))


@pytest.mark.parametrize(("width", "rows", "is_early"), [(513, 4, False), (512, 8, True)])
def test_many_narrow_loads_are_not_kept_for_the_next_iteration(width, rows, is_early, backend):
    x, out = np.abs(whole(5 * rows, width)), np.zeros(512, np.float32)
    column_maxima[(1,)](x, out, width, 5, rows)
    np.testing.assert_array_equal(out, x[:, :512].max(0))
    assert ("loaded one iteration early" in remarks_of(compiled(column_maxima, x, out, width, 5, rows))) == is_early


@pytest.mark.parametrize(("rows", "has_limit"), [(32, False), (64, True)])
def test_ptxas_is_given_every_register_for_a_carried_tile_that_cannot_fit(rows, has_limit):
    x, out = whole(1, 512), np.zeros(512, np.float32)
    assert (".maxnreg 255" in compiled(column_maxima, x, out, 512, 5, rows).text("ptx")) == has_limit
