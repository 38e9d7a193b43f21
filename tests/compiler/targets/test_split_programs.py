"""A program that is split over several blocks gives what one block would."""

import ml_dtypes
import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, ops_of, remarks_of
from tilekit.compiler.dialects import tt, ttg
from tilekit.interpreter import interpret
from tilekit.runtime.backends import use_backend
from tilekit.runtime.launches import intercept

BACKENDS = ["simulate", "ttgir", pytest.param("cuda", marks=pytest.mark.gpu)]


def interpreting_ttgir(launch):
    with launch.on_host() as host:
        interpret(launch.compiled.new_compilation("sm_90").ttgir, host)


def running_on(name):
    return intercept(interpreting_ttgir) if name == "ttgir" else use_backend(name)


def integers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(-3, 4, shape).astype(dtype)


def shapes_of(compilation, kind):
    return [op.results[0].type.shape for op in ops_of(compilation.ttgir, kind)]


@tilekit.jit
def centre(x, out, tops, width, BLOCK: tl.constexpr):
    columns, row = tl.arange(0, BLOCK), tl.program_id(0) + tl.program_id(1) * tl.num_programs(0)
    values = tl.load(x + row * width + columns, columns < width, -9.0)
    top = tl.max(values, 0)
    tl.store(
        out + row * width + columns, values - top + tl.sum(tl.where(columns < width, values, 0), 0), columns < width
    )
    tl.store(tops + row, top)


@pytest.mark.parametrize("backend_name", BACKENDS)
@pytest.mark.parametrize(("num_ctas", "in_place"), [(2, False), (8, True)])
def test_a_row_is_reduced_across_the_cluster(backend_name, num_ctas, in_place):
    x, tops = integers(6, 1500), np.zeros(6, np.float32)
    x[range(6), [0, 300, 700, 1023, 1024, 1499]] = range(4, 10)
    out, expected = x if in_place else np.zeros_like(x), x - x.max(1, keepdims=True) + x.sum(1, keepdims=True)
    with running_on(backend_name):
        centre[2, 3](x, out, tops, 1500, 2048, num_ctas=num_ctas)
    assert (out.tolist(), tops.tolist()) == (expected.tolist(), list(range(4, 10)))


def test_each_block_loads_only_its_part_and_needs_no_barrier_in_place():
    x = integers(2048)
    compilation = compiled(centre, x, x, integers(1), 2048, 2048, num_ctas=4)
    assert shapes_of(compilation, tt.LOAD) == [(512,)]
    assert not any(op.attrs.get("releases") for op in compilation.ttgir.walk())
    assert compilation.plan.blocks.count((5, 1, 1)) == 20


@tilekit.jit
def best_so_far(x, places, steps, ROWS: tl.constexpr):
    """Reductions of two operands, to a tile, in a loop and under a branch."""
    tile = tl.arange(0, ROWS)[:, None] * 512 + tl.arange(0, 512)[None, :]
    total, step = tl.zeros((ROWS,), tl.int32), 0
    while step < steps:
        if step != 2:
            total += tl.argmax(tl.load(x + step * ROWS * 512 + tile), 1)
        step += 1
    tl.store(places + tl.arange(0, ROWS), total)


@pytest.mark.parametrize("backend_name", BACKENDS)
@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.bfloat16, np.float64])
def test_an_exchange_in_a_loop(backend_name, dtype, monkeypatch):
    monkeypatch.setenv("TILEKIT_SIMULATOR_SEED", "3")
    x, places = np.random.default_rng(1).integers(-120, 120, (7, 2, 512)).astype(dtype), np.zeros(2, np.int32)
    assert ops_of(compiled(best_so_far, x, places, 7, 2, num_ctas=4).ttgir, ttg.CLUSTER_SEND)
    with running_on(backend_name):
        best_so_far[(1,)](x, places, 7, 2, num_ctas=4)
    assert places.tolist() == np.delete(x.argmax(2), 2, 0).sum(0).tolist()


def test_rows_are_shared_out_if_there_are_enough():
    compilation = compiled(best_so_far, integers(1), np.zeros(4, np.int32), 7, 4, num_ctas=4)
    assert (shapes_of(compilation, tt.LOAD), compilation.plan.blocks.cluster) == ([(1, 512)], 1)


@tilekit.jit
def reverse_twice(x, scratch):
    columns = tl.arange(0, 1024)
    tl.store(scratch + 1023 - columns, tl.load(x + columns) + 1)
    tl.store(x + 1023 - columns, tl.load(scratch + columns) * 2)


@pytest.mark.parametrize("backend_name", BACKENDS)
def test_a_program_that_reads_another_part_of_what_it_wrote_stays_whole(backend_name):
    x, scratch = np.arange(1024, dtype=np.int32), np.zeros(1024, np.int32)
    with running_on(backend_name):
        reverse_twice[(1,)](x, scratch, num_ctas=2)
    assert x.tolist() == list(range(2, 2050, 2))
    assert "would have to wait" in remarks_of(compiled(reverse_twice, x, scratch, num_ctas=2))


@tilekit.jit
def matmul(a, b, c, depth, M: tl.constexpr, N: tl.constexpr):
    left = tl.make_tensor_descriptor(a, [M, depth], [depth, 1], [M, 64])
    right = tl.make_tensor_descriptor(b, [N, depth], [depth, 1], [N, 64])
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, depth, 64):
        total = tl.dot(left.load([0, start]), right.load([0, start]).T, total)
    tl.make_tensor_descriptor(c, [M, N], [N, 1], [M, N]).store([0, 0], total)


@pytest.mark.parametrize("backend_name", BACKENDS)
@pytest.mark.parametrize(("shape", "part"), [((128, 64), (64, 64)), ((64, 128), (64, 64))])
def test_a_product_is_split_along_its_longer_side(backend_name, shape, part):
    a, b, c = *(integers(size, 320, dtype=np.float16) for size in shape), np.zeros(shape, np.float32)
    assert shapes_of(compiled(matmul, a, b, c, 320, *shape, num_ctas=2), ttg.ASYNC_DOT) == [part]
    with running_on(backend_name):
        matmul[(1,)](a, b, c, 320, *shape, num_ctas=2)
    np.testing.assert_array_equal(c, np.matmul(a, b.T, dtype="f4"))


@tilekit.jit
def running_total(x):
    tl.store(x + tl.arange(0, 1024), tl.cumsum(tl.load(x + tl.arange(0, 1024)), 0))


@tilekit.jit
def announce(x):
    tl.store(x + tl.arange(0, 1024), 1.0)
    tl.atomic_add(x + 1024, 1.0)


@pytest.mark.parametrize(
    ("kernel", "reason"), [(running_total, "`scan` needs the whole of the axis"), (announce, "an atomic may order it")]
)
def test_a_remark_says_why_a_program_stays_whole(kernel, reason):
    compilation = compiled(kernel, integers(1025), num_ctas=2)
    assert compilation.plan.blocks is None and reason in remarks_of(compilation)


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_a_target_without_clusters_keeps_one_block(target):
    assert compiled(reverse_twice, integers(1024), integers(1024), num_ctas=2, target=target).plan.blocks is None


@pytest.mark.parametrize(("width", "blocks", "warps"), [(16384, 1, 16), (32768, 4, 4), (131072, 8, 8)])
def test_a_wide_row_is_split_unasked(width, blocks, warps):
    plan = compiled(centre, integers(1), integers(1), integers(1), width, width, num_warps=16).plan
    assert (plan.blocks.parts if plan.blocks else 1, plan.threads) == (blocks, 32 * warps)


def test_the_result_of_a_wide_row(backend):
    x, tops = integers(2, 20000), np.zeros(2, np.float32)
    centre[(2,)](x, out := np.zeros_like(x), tops, 20000, 32768)
    np.testing.assert_array_equal(out, x - x.max(1, keepdims=True) + x.sum(1, keepdims=True))


@tilekit.jit
def scale(x, gain, out, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * BLOCK + columns)
    tl.store(out + tl.program_id(0) * BLOCK + columns, row / tl.sum(row, 0) * tl.load(gain + columns))


def test_a_row_that_all_programs_read_is_split_only_to_avoid_spills():
    fitting, spilling = (compiled(scale, integers(1), integers(1), integers(1), size) for size in (32768, 65536))
    assert fitting.plan.blocks is None and "all programs read one row from L1" in remarks_of(fitting)
    assert (spilling.plan.blocks.parts, spilling.plan.threads) == (8, 256)
