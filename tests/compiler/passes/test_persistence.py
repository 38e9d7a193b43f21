"""Blocks that run one program after another, and stores that go on in the background."""

import re

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, ops_of, remarks_of
from tilekit.compiler.dialects import tt, ttg

RANDOM = np.random.default_rng(0)
ALONE = {"num_stages": 8}  # so that a multiprocessor holds one block
PERSISTENT, BY_TMA = "made persistent: each block", "stored by TMA, while"


def whole(*shape):
    return RANDOM.integers(-2, 3, shape).astype(np.float16)


@tilekit.jit
def product_of(a, b, tile, K):
    rows, across = tile * 64 + tl.arange(0, 64)[:, None], tl.arange(0, 64)
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        left = tl.load(a + rows * 256 + start + across[None, :])
        total = tl.dot(left, tl.load(b + (start + across[:, None]) * 64 + across[None, :]), total)
    return total, rows * 64 + across[None, :]


@tilekit.jit
def tiles(a, b, c, counter, K, HOW: tl.constexpr):
    tile = tl.program_id(0)
    if HOW == "takes tickets":
        tile = tl.atomic_add(counter, 1)
    if HOW == "returns early" and tile > K:
        return
    total, places = product_of(a, b, tile, K - tile // 8 * 64 if HOW == "uneven" else K)
    if HOW == "accumulates":
        total += tl.load(c + places)
    if HOW == "adds atomically":
        tl.atomic_add(c + places, total)
    else:
        tl.store(c + places, total)


def arguments(count=5):
    return whole(64 * count, 256), whole(256, 64), np.zeros((64 * count, 64), np.float32), np.zeros(1, np.int32), 256


@pytest.mark.parametrize(
    ("how", "is_persistent", "is_by_tma"),
    [
        ("plain", True, True),
        ("accumulates", True, False),
        ("adds atomically", True, False),
        ("returns early", False, True),
        ("uneven", False, True),
        ("takes tickets", False, False),
    ],
)
def test_which_kernels_are_made_persistent(how, is_persistent, is_by_tma, backend):
    a, b, c, *rest = arguments()
    tiles[(5,)](a, b, c, *rest, how, **ALONE)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    remarks = remarks_of(compiled(tiles, a, b, c, *rest, how, **ALONE))
    assert (PERSISTENT in remarks, BY_TMA in remarks) == (is_persistent, is_by_tma)


def test_an_axis_that_the_kernel_ignores_still_repeats_its_programs(backend):
    a, b, c, *rest = arguments(2)
    tiles[(2, 3)](a, b, c, *rest, "adds atomically", **ALONE)
    np.testing.assert_array_equal(c, 3 * (a.astype(np.float32) @ b.astype(np.float32)))


def test_a_persistent_kernel_has_no_barrier_for_all_its_warps():
    kernel = compiled(tiles, *arguments(), "plain", **ALONE).ttgir
    assert not [op for op in ops_of(kernel, tt.BARRIER) if ttg.task_of(op)]


@tilekit.jit
def tiles_in_a_while_loop(a, b, c, count, K):
    tile = tl.program_id(0)
    while tile < count:
        total, places = product_of(a, b, tile, K)
        tl.store(c + places, total)
        tile += tl.num_programs(0)


def test_a_while_loop_gets_a_producer_and_background_stores(backend):
    a, b, c, _, depth = arguments()
    tiles_in_a_while_loop[(2,)](a, b, c, 5, depth)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    remarks = remarks_of(compiled(tiles_in_a_while_loop, a, b, c, 5, depth))
    assert "by a producer warp" in remarks and BY_TMA in remarks


@tilekit.jit
def overwrites(a, b, c, count, K):
    for tile in range(count):
        total, places = product_of(a, b, tile, K)
        tl.store(c + places - tile * 48 * 64, total)


def test_stores_that_overlap_arrive_in_the_programs_order(backend):
    a, b, c, _, depth = arguments(3)
    overwrites[(1,)](a, b, c, 3, depth)
    product = a.astype(np.float32) @ b.astype(np.float32)
    np.testing.assert_array_equal(c[:96], np.concatenate([product[:16], product[64:80], product[128:]]))


@tilekit.jit
def with_queries(q, k, out, K, SCALE: tl.constexpr):
    across = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    queries, total = tl.load(q + tl.program_id(0) * 4096 + across), tl.zeros((64, 64), tl.float32)
    if SCALE != 1:
        queries *= SCALE
    for start in range(0, K, 64):
        total = tl.dot(queries, tl.load(k + start * 64 + across), total)
    tl.store(out + tl.program_id(0) * 4096 + across, total)


@pytest.mark.parametrize(("scale", "remark"), [(1, "pipelined in 2 stages"), (2, "fetched ahead")])
def test_an_operand_that_a_program_loads_once_is_fetched_during_the_one_before(scale, remark, backend):
    q, k, out = whole(320, 64), whole(256, 64), np.zeros((320, 64), np.float32)
    with_queries[(5,)](q, k, out, 256, scale, num_stages=15)
    np.testing.assert_array_equal(out, scale * q.astype(np.float32) @ k.reshape(4, 64, 64).sum(0))
    assert f"{remark}, by a producer warp" in remarks_of(compiled(with_queries, q, k, out, 256, scale, num_stages=15))


def test_a_stage_that_threads_have_just_read_is_released_behind_a_fence():
    """TMA could otherwise overwrite it before those reads have ended. Stages that only dots read need none."""
    arguments = whole(320, 64), whole(256, 64), np.zeros((320, 64), np.float32), 256
    for scale, fenced in (1, 0), (2, 1):
        ptx = compiled(with_queries, *arguments, scale, num_stages=15).text("ptx")
        steps = " ".join(re.findall(r"ldmatrix|ld\.shared|wgmma|fence\.proxy|mbarrier\.arrive", ptx))
        assert len(re.findall(r"(ldmatrix|ld\.shared) fence\.proxy mbarrier\.arrive", steps)) == fenced
        assert not re.search(r"(ldmatrix|ld\.shared) mbarrier\.arrive|wgmma fence\.proxy mbarrier", steps)


@tilekit.jit
def with_a_loop_between_two_operands(q, p, k, out, K):
    square = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    own = tl.program_id(0) * 4096 + square
    queries = tl.load(q + own)
    total = queries.to(tl.float32)
    for start in range(0, K, 64):
        keys = tl.load(k + start * 64 + square)
        total = tl.dot(keys, keys, total)
    queries *= tl.load(p + own)
    for start in range(0, K, 64):
        total = tl.dot(queries, tl.load(k + start * 64 + square), total)
    tl.store(out + own, total)


def test_one_operand_may_be_needed_long_before_the_next_of_its_dot_is_fetched(backend):
    q, p, k, out = whole(192, 64), whole(192, 64), whole(17, 64, 64), np.zeros((192, 64), np.float32)
    with_a_loop_between_two_operands[(3,)](q, p, k, out, 17 * 64, num_stages=15)
    keys = k.astype(np.float32)
    np.testing.assert_array_equal(out, q + np.tile((keys @ keys).sum(0), (3, 1)) + (q * p) @ keys.sum(0))


@tilekit.jit
def as_wide_as_the_grid(a, b, c, unrelated, also_unrelated, K):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    own = rows * (tl.num_programs(0) * 64) + tl.program_id(0) * 64 + columns
    total = tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        right = tl.load(b + start * tl.num_programs(0) * 64 + own)
        total = tl.dot(tl.load(a + rows * 256 + start + columns), right, total)
    tl.store(c + own, total)


@pytest.mark.parametrize("programs", [2, 3])
def test_a_stride_may_come_from_the_size_of_the_grid(programs, backend):
    a, b, c = whole(64, 256), whole(256, 64 * programs), np.zeros((64, 64 * programs), np.float32)
    as_wide_as_the_grid[(programs,)](a, b, c, 16, 16, 256, **ALONE)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert BY_TMA in remarks_of(compiled(as_wide_as_the_grid, a, b, c, 16, 16, 256, **ALONE))


@tilekit.jit
def with_residual(a, b, residual, c, K):
    square = tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :]
    own, depth = tl.program_id(0) * 128 * 128 + square, tl.arange(0, 64)
    total = tl.zeros((128, 128), tl.float32)
    for start in range(0, K, 64):
        left = tl.load(a + tl.arange(0, 128)[:, None] * 256 + start + depth[None, :])
        total = tl.dot(left, tl.load(b + (start + depth[:, None]) * 128 + tl.arange(0, 128)[None, :]), total)
    tl.store(c + own, total + tl.load(residual + own))


@pytest.mark.parametrize(("stages", "is_persistent"), [(2, True), (3, False)])
def test_persistence_gives_way_before_a_second_block_does(stages, is_persistent):
    compilation = compiled(with_residual, *(whole(256, 256) for _ in range(4)), 256, num_stages=stages)
    remarks, plan = remarks_of(compilation), compilation.plan
    assert (PERSISTENT in remarks, BY_TMA in remarks) == (is_persistent, True)
    assert compilation.gpu.occupancy(plan.threads, 128, plan.shared_bytes).programs == 2


@tilekit.jit
def scaled_in_blocks(a, c, K):
    square, total = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :], tl.zeros((64, 64), tl.float32)
    for start in range(0, K, 64):
        tile = tl.load(a + start * 64 + square)
        total += tl.dot(tile, tile) * start
    tl.store(c + square, total)


def test_a_last_tile_whose_products_were_scaled_is_stored_by_its_threads():
    remarks = remarks_of(compiled(scaled_in_blocks, whole(256, 64), whole(64, 64), 256))
    assert "by a producer warp" in remarks and BY_TMA not in remarks


@tilekit.jit
def two_sums(a, b, c, K, WIDTH: tl.constexpr, GOES_ON: tl.constexpr):
    rows, depth, across = (
        tl.program_id(0) * 64 + tl.arange(0, 64)[:, None],
        tl.arange(0, 64),
        tl.arange(0, 256)[None, :],
    )
    first, second = tl.zeros((64, 256), tl.float32), tl.zeros((64, WIDTH), tl.float32)
    for start in range(0, K, 64):
        left, right = tl.load(a + rows * 256 + start + depth[None, :]), b + (start + depth[:, None]) * 256
        first = tl.dot(left, tl.load(right + across), first)
        second = tl.dot(left, tl.load(right + tl.arange(0, WIDTH)[None, :]), second)
    tl.store(c + rows * 512 + across, first)
    tl.store(c + rows * 512 + 256 + tl.arange(0, WIDTH)[None, :], second)
    if GOES_ON:
        tl.store(c + rows * 512 + 448 + depth[None, :], product_of(a, b, tl.program_id(0), K)[0])


@pytest.mark.parametrize(
    ("width", "goes_on", "is_persistent"), [(64, True, True), (128, False, True), (128, True, False)]
)
def test_a_loop_that_fills_the_registers_is_not_repeated_with_another_behind_it(width, goes_on, is_persistent):
    a, b, c = whole(64, 256), whole(256, 256), np.zeros((64, 512), np.float32)
    remarks = remarks_of(compiled(two_sums, a, b, c, 256, width, goes_on))
    assert (PERSISTENT in remarks, "nearly every register" in remarks) == (is_persistent, not is_persistent)
