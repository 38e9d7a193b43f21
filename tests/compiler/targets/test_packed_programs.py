"""Small programs that share a thread block, one to a warp."""

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, remarks_of
from tilekit.compat.names.ahead_of_time import ASTSource
from tilekit.compat.names.ahead_of_time import compile as compile_ahead
from tilekit.runtime.backends import use_backend

RANDOM = np.random.default_rng(0)


@tilekit.jit
def centre(x, out, width, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    offsets = tl.program_id(0) * width + columns
    row = tl.load(x + offsets, mask=columns < width, other=0).to(tl.float32)
    tl.store(out + offsets, row - tl.sum(row, 0) / width, mask=columns < width)


def test_a_small_row_takes_one_warp_and_no_shared_memory():
    x = np.zeros((4, 256), np.float16)
    compilation = compiled(centre, x, x.copy(), 256, 256, num_warps=8)
    assert compilation.plan.blocks.programs * 32 == compilation.plan.threads
    assert compilation.plan.shared_bytes == 0
    assert "16-byte loads" in remarks_of(compilation)
    assert compiled(centre, x, x.copy(), 4096, 4096).plan.blocks is None
    assert compiled(centre, x, x.copy(), 256, 256, target="gfx942").plan.blocks is None


@pytest.mark.parametrize("width", [256, 201])
def test_a_row_gives_the_same_bits_in_any_grid_and_at_any_place(backend, width):
    row = RANDOM.standard_normal(width).astype(np.float16)
    results = []
    for height in 1, 5, 12:
        x, out = np.tile(row, (height + 1, 1)), np.full((height + 1, width), 9, np.float32)
        centre[(height,)](x, out, width, 256)
        assert (out[height] == 9).all()
        results += list(out[:height])
    assert len({each.tobytes() for each in results}) == 1
    np.testing.assert_allclose(results[0], row - row.astype(np.float32).mean(), atol=1e-6)


@tilekit.jit
def turn_over(x, scratch, out, skipped):
    number = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    if number == skipped:
        return
    rows, columns = tl.arange(0, 16)[:, None], tl.arange(0, 16)[None, :]
    tl.store(scratch + number * 256 + columns * 16 + rows, tl.load(x + number * 256 + rows * 16 + columns))
    tl.debug_barrier()
    flat = tl.arange(0, 256)
    tl.store(out + number * 256 + flat, tl.load(scratch + number * 256 + 255 - flat))


def test_each_program_has_its_own_ids_shared_memory_barrier_and_return(backend):
    x = RANDOM.integers(1, 99, (18, 16, 16)).astype(np.float16)
    scratch, out = np.zeros_like(x), np.zeros_like(x)
    turn_over[3, 2, 3](x, scratch, out, 5)
    expected = x.transpose(0, 2, 1)[:, ::-1, ::-1] * (np.arange(18) != 5)[:, None, None]
    np.testing.assert_array_equal(out, expected)
    plan = compiled(turn_over, x, scratch, out, 5).plan
    assert plan.blocks.by_warps
    assert plan.shared_bytes == plan.blocks.programs * 512


@tilekit.jit
def unsuited(x, HOW: tl.constexpr):
    offsets = tl.program_id(0) * 128 + tl.arange(0, 128)
    values = tl.load(x + offsets)
    if HOW == "asks for its thread":
        values += tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r,r", [offsets], tl.int32, True, 1)
    elif HOW == "waits":
        while tl.atomic_add(x, 0) < tl.program_id(0):
            pass
    elif HOW == "prints":
        tl.device_print("", values)
    elif HOW == "computes":
        for seed in tl.static_range(4):
            values += tl.randint(seed, offsets).to(tl.int32)
    tl.store(x + offsets, values)


@pytest.mark.parametrize("how", ["asks for its thread", "waits", "prints", "computes"])
def test_programs_keep_their_own_blocks_and_warps(how):
    plan = compiled(unsuited, np.zeros(128, np.int32), how).plan
    assert (plan.blocks, plan.threads) == (None, 128)


def test_a_grid_with_an_axis_that_the_kernel_ignores_still_runs_every_program():
    @tilekit.jit
    def count(out):
        tl.atomic_add(out + tl.program_id(0), 1)

    out = np.zeros(6, np.int32)
    with use_backend("simulate"):
        count[(5,)](out)
        count[5, 3](out)
    assert out.tolist() == [4, 4, 4, 4, 4, 0]


@tilekit.jit
def count_up(out, size, SUMS: tl.constexpr):
    for start in range(tl.program_id(0) * 32, size, tl.num_programs(0) * 32):
        offsets = start + tl.arange(0, 32)
        tl.store(out + offsets, tl.cumsum(offsets, 0) if SUMS else offsets, mask=offsets < size)


def test_programs_that_loop_share_blocks_only_in_a_large_grid_and_if_no_result_can_tell():
    for programs in 3, 8193:
        out = np.full(programs * 50, -1, np.int32)
        with use_backend("simulate"):
            count_up[(programs,)](out, out.size, False)
        np.testing.assert_array_equal(out, np.arange(out.size))
    blocks = compiled(count_up, out, out.size, False).plan.blocks
    assert (blocks.suits((3, 1, 1)), blocks.suits((8193, 1, 1))) == (False, True)
    assert compiled(count_up, out, out.size, True).plan.blocks is None


def test_code_for_a_launch_by_other_means_keeps_its_blocks():
    x = np.zeros((4, 256), np.float16)
    source = ASTSource(centre, {"x": "*fp16", "out": "*fp16", "width": "i32"}, {"BLOCK": 256})
    for compilation in compiled(centre, x, x.copy(), 256, 256, keep_blocks=True), compile_ahead(source).compilation:
        assert (compilation.plan.blocks, compilation.plan.threads) == (None, 128)
    assert compile_ahead(source, options={"keep_blocks": False}).compilation.plan.blocks.programs > 1


@tilekit.jit
def commonest(x, counts):
    numbers = tl.load(x + tl.program_id(0) * 32 + tl.arange(0, 32))
    tl.store(counts + tl.program_id(0), tl.max(tl.histogram(numbers, 8192)))


def test_a_small_program_with_a_large_scratch_keeps_its_block():
    plan = compiled(commonest, np.zeros(64, np.int32), np.zeros(2, np.int32), num_warps=1).plan
    assert (plan.blocks, plan.shared_bytes) == (None, 8192 * 4)
