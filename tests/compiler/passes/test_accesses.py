"""How wide loads and stores are, why, and that barriers order them."""

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, ops_of, remarks_of
from tilekit.compiler.dialects import scf, tt, ttg
from tilekit.compiler.passes.manager import blamed_on
from tilekit.compiler.passes.shared import insert_barriers
from tilekit.errors import ExecutionError

X = np.zeros(4096, np.float32)


@tilekit.jit
def copy_row(x, out, stride, n, shift, HOW: tl.constexpr):
    columns = tl.arange(0, 1024)
    if HOW == "wrapped":
        columns = (tl.program_id(1) * 1024 + columns) % n
    if HOW == "wrapped difference":
        columns = (columns - shift) % n
    if HOW == "wrapped loaded":
        columns = (tl.load(x).to(tl.int32) * 16 + columns) % n
    if HOW == "strided":
        columns = columns * 2
    row = tl.load(x + tl.program_id(0) * stride + columns, mask=tl.arange(0, 1024) < n)
    tl.store(out + tl.arange(0, 1024), row)


@pytest.mark.parametrize(
    ("stride", "n", "how", "remark"),
    [
        (1024, 1008, "plain", "16-byte loads"),
        (1024, 1008, "wrapped", "16-byte loads"),
        (1001, 1008, "plain", "4-byte loads: `stride` is not known to be a multiple of 4"),
        (1024, 1001, "plain", "4-byte loads: `n`, in the mask, is not known to be a multiple of 4"),
        (1024, 1008, "strided", "4-byte loads: neighbouring elements are not known to be next to each other"),
        # The remainders of -4, -3, -2, -1 need not be neighbours.
        (1024, 1008, "wrapped difference", "each launch checks that this dividend cannot be negative\n16-byte loads"),
        (1024, 1008, "wrapped loaded", "4-byte loads"),
    ],
)
def test_the_width_of_a_load_and_its_reason(stride, n, how, remark):
    assert remark in remarks_of(compiled(copy_row, X, X, stride, n, 16, how))


def test_a_threads_addresses_are_one_register_and_immediates():
    ptx = compiled(copy_row, X, X, 1024, 1024, 0, "plain").text("ptx")
    assert ptx.count("ld.global.v4") == ptx.count("st.global.v4") == 2
    assert ptx.count("+2048]") == 2


@tilekit.jit
def normalise(x, gain, out):
    rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 256)[None, :]
    tile = tl.load(x + rows * 256 + columns).to(tl.float32)
    tl.store(out + rows * 256 + columns, tile / tl.sum(tile, 1)[:, None] * tl.load(gain + columns))


def test_indices_and_small_loads_are_made_again_rather_than_converted():
    assert not ops_of(compiled(normalise, X.astype(np.float16), X, X).ttgir, ttg.CONVERT)


@tilekit.jit
def sum_and_max(x, out):
    row = tl.load(x + tl.arange(0, 1024))
    tl.store(out, tl.sum(row) + tl.max(row))


def test_two_reductions_need_no_barrier_between_them():
    assert not ops_of(compiled(sum_and_max, X, X).ttgir, tt.BARRIER)


@tilekit.jit
def transpose_blocks(x, out, count):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 64)[None, :]
    for block in range(count):
        tl.store(out + block * 4096 + columns * 64 + rows, tl.load(x + block * 4096 + rows * 64 + columns))


def test_a_loop_that_reuses_scratch_space_is_right(backend):
    x, out = np.arange(3 * 4096, dtype=np.float32).reshape(3, 64, 64), np.zeros((3, 64, 64), np.float32)
    transpose_blocks[(1,)](x, out, 3)
    np.testing.assert_array_equal(out, x.mT)


def test_and_without_its_barrier_it_is_a_race(monkeypatch, tmp_path):
    monkeypatch.setenv("TILEKIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(insert_barriers, "_ordered_if", lambda kernel, earlier, later: [])
    x = np.zeros(3 * 4096, np.float32)
    with tilekit.use_backend("simulate"), pytest.raises(ExecutionError, match="race"):
        tilekit.jit(transpose_blocks.fn)[(1,)](np.arange(x.size, dtype=np.float32), x, 3)


@tilekit.jit
def divide_by_first(x):
    offsets = tl.arange(0, 1024)
    first = tl.load(x + 1000)
    tl.store(x + offsets, tl.load(x + offsets) / first)
    tl.store(x + 1024, tl.load(x + 999))


def test_a_program_sees_its_own_stores_in_order(backend):
    x = np.arange(1025, dtype=np.float32) * np.float32(2.0**-3)
    x[1000] = 2
    expected = x / 2
    expected[1024] = expected[999]
    divide_by_first[(1,)](x)
    np.testing.assert_array_equal(x, expected)
    assert len(ops_of(compiled(divide_by_first, x).ttgir, tt.BARRIER)) >= 2


@tilekit.jit
def read_rows(x, out, origin, stride):
    rows = origin + tl.arange(0, 4) + 65536
    tl.store(out + tl.arange(0, 4), tl.load(x + rows * stride))


def test_a_product_that_overflows_only_in_part_gives_the_right_address(backend):
    x, out = np.arange(160000, dtype=np.float32), np.zeros(4, np.float32)
    read_rows[(1,)](x, out, -65536, 40000)
    np.testing.assert_array_equal(out, x[::40000])


@tilekit.jit
def by_division(x, out, start, width, AS_ADDRESS: tl.constexpr):
    index = start + tl.arange(0, 512)
    place = index // width * 2 * width + index % width
    tl.store(out + tl.arange(0, 512), tl.load(x + place) if AS_ADDRESS else place + (index % width < 0) * 1000)


@pytest.mark.parametrize(("start", "is_address", "divisions"), [(32, True, 1), (-256, False, 4)])
def test_only_an_address_is_divided_once_for_each_run(start, is_address, divisions, backend):
    x, out, index = np.arange(2048, dtype=np.int32), np.zeros(512, np.int32), np.arange(start, start + 512)
    by_division[(1,)](x, out, start, 48, is_address)
    rest = np.fmod(index, 48)
    np.testing.assert_array_equal(out, (index - rest) * 2 + rest + (rest < 0) * 1000)
    assert compiled(by_division, x, out, start, 48, is_address).text("llir").count("sdiv") == divisions


@tilekit.jit
def patches(x, out, width, plane, TURNED: tl.constexpr):
    pixels, channels = tl.arange(0, 64), tl.arange(0, 32)
    offsets = (pixels // width * 2 * width + pixels % width)[:, None] + channels[None, :] * plane
    tl.store(out, tl.sum(tl.load(x + (offsets.T if TURNED else offsets))))


@pytest.mark.parametrize("axis", [0, 1])
def test_lanes_follow_the_axis_that_is_mostly_contiguous(axis):
    x = np.zeros(8192, np.float32)
    (load,) = ops_of(compiled(patches, x, x, 7, 196, bool(axis)).ttgir, tt.LOAD)
    assert load.attrs["axis"] == axis


@tilekit.jit
def widen(x, out):
    tl.store(out + tl.arange(0, 2048), tl.load(x + tl.arange(0, 2048)))


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
def test_wider_stores_fill_whole_sectors(dtype):
    kernel = compiled(widen, np.zeros(2048, dtype), np.zeros(2048, np.float32)).ttgir
    (store,) = ops_of(kernel, tt.STORE)
    assert store.operands[0].type.distribution.run_length(0) == 4 and not ops_of(kernel, ttg.CONVERT)


@tilekit.jit
def spread_rows(x, out, width):
    index = tl.arange(0, 1024)
    tl.store(out + index // width * 2 * width + index % width, tl.load(x + index))


def test_stores_that_are_mostly_contiguous_are_coalesced():
    (store,) = ops_of(compiled(spread_rows, X, X, 37).ttgir, tt.STORE)
    assert store.operands[0].type.distribution.lanes == (1, 2, 4, 8, 16)


@tilekit.jit
def sum_in_parts(x, out, width, BLOCK: tl.constexpr):
    total = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        total += tl.load(x + tl.program_id(0) * width + columns, mask=columns < width, other=0.0)
    tl.store(out + tl.program_id(0), tl.sum(total))


@pytest.mark.parametrize(("width", "block", "is_told"), [(4001, 2048, True), (4000, 2048, False), (4001, 256, False)])
def test_ptxas_saves_no_registers_in_a_loop_of_many_narrow_loads(width, block, is_told):
    assert (".minnctapersm 1" in compiled(sum_in_parts, X, X, width, block).text("ptx")) == is_told


@pytest.mark.parametrize(("n", "warps", "is_told"), [(1001, 1, True), (1008, 1, False), (1001, 4, False)])
def test_nor_in_a_copy_of_many_narrow_elements(n, warps, is_told):
    ptx = compiled(copy_row, X, X, 1024, n, 0, "plain", num_warps=warps).text("ptx")
    assert (".minnctapersm 1" in ptx) == is_told


@tilekit.jit
def scaled_terms(x, scales, out, count):
    tile = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    fixed = tl.load(x + tile)
    total = tl.dot(fixed, fixed)
    for step in range(count):
        total += tl.exp(fixed * tl.load(scales + step))
    tl.store(out + tile, total)


def test_a_fixed_tile_is_converted_before_a_loop_rather_than_its_results_inside():
    assert "in every iteration" not in remarks_of(compiled(scaled_terms, X, X, X, 5))


@tilekit.jit
def differences(x, first, out, steps, n, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    for step in range(steps):
        if step > 0:
            last = tl.load(x + (step - 1) * n + lanes, lanes < n, other=9.0)
        elif first is None:
            last = tl.zeros([BLOCK], tl.float32)
        else:
            last = tl.load(first + lanes) * 2
        tl.store(out + step * BLOCK + lanes, tl.load(x + step * n + lanes, lanes < n, other=0.0) - last)


@pytest.mark.parametrize(("block", "branches"), [(128, 0), (1024, 1)])
@pytest.mark.parametrize("has_first", [False, True])
def test_a_branch_around_small_loads_becomes_masks(block, branches, has_first, backend):
    x, first, out = np.arange(300, dtype=np.float32) ** 2, np.ones(block, np.float32), np.zeros((3, block), np.float32)
    arguments = x, first if has_first else None, out, 3, 100, block
    differences[(1,)](*arguments)
    rows = x.reshape(3, 100)
    last = np.vstack([2 * first * has_first, np.pad(rows[:2], [(0, 0), (0, block - 100)], constant_values=9)])
    np.testing.assert_array_equal(out, np.pad(rows, [(0, 0), (0, block - 100)]) - last)
    assert len(ops_of(compiled(differences, *arguments).ttgir, scf.IF)) == branches


@tilekit.jit
def multiply_rows(x, y, rows, BLOCK: tl.constexpr):
    for row in range(rows):
        places = row * BLOCK + tl.arange(0, BLOCK)
        tl.store(x + places, tl.load(x + places) * tl.load(y + places))


@pytest.mark.parametrize(("block", "fences"), [(128, 0), (1024, 1)])
def test_an_iterations_loads_all_start_before_any_is_used(block, fences, backend):
    x = np.arange(2 * block, dtype=np.float32)
    multiply_rows[(1,)](x, np.full_like(x, 3), 2, block)
    np.testing.assert_array_equal(x, 3 * np.arange(2 * block))
    ptx = compiled(multiply_rows, x, x, 2, block).text("ptx")
    assert ptx.count("pmevent") == ptx.rpartition("ld.global")[2].count("pmevent") == fences


@tilekit.jit
def copy_block(source, target):
    target.store([0, 0], source.load([0, 0]))


@pytest.mark.parametrize(("row_size", "width"), [(40, 4), (38, 1)])
def test_a_descriptor_whose_rows_end_on_a_chunk_is_accessed_whole(row_size, width, backend):
    x, out = np.arange(32 * 64, dtype=np.float32).reshape(32, 64), np.zeros((32, 64), np.float32)
    descriptors = [tilekit.TensorDescriptor.from_tensor(each[:, :row_size], [32, 64]) for each in (x, out)]
    copy_block[(1,)](*descriptors)
    np.testing.assert_array_equal(out, np.where(np.arange(64) < row_size, x, 0))
    kernel = compiled(copy_block, *descriptors).ir("ttgir")
    accesses = ops_of(kernel, tt.LOAD) + ops_of(kernel, tt.STORE)
    assert [op.attrs["width"] for op in accesses] == [width, width]


@tilekit.jit
def long_sum(x, out, COUNT: tl.constexpr):
    tile = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
    part = tl.load(x + tile)
    total = part
    for _ in tl.static_range(COUNT):
        total += part
    tl.store(out + tl.trans(tile), total)


def test_a_chain_of_thousands_of_ops_gets_its_layouts():
    assert len(ops_of(compiled(long_sum, X, X, 3500).ir("ttgir"), ttg.CONVERT)) == 1


def test_a_chain_that_is_too_long_to_follow_is_refused_with_its_cause():
    kernel = compiled(long_sum, X, X, 1).ir("ttir")
    with pytest.raises(tilekit.TilekitError, match="unroll less"), blamed_on("a pass", kernel):
        raise RecursionError
