"""Estimates against what can be worked out by hand from a card's figures."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import tilekit
import tilekit.language as tl
from tests.speed.launches import estimated, matmul, ragged_sums, scale, tensor
from tilekit.compiler.dialects import arith, ttg
from tilekit.compiler.targets import CARDS, GPU_NAMES, gpu_named
from tilekit.compiler.targets.nvidia.toolchain.assembler import find_tool
from tilekit.errors import OutOfResources
from tilekit.runtime import backends
from tilekit.runtime.launches import intercept
from tilekit.runtime.tuning.estimates import estimate_of, workload_of
from tilekit.speed.code import Loop
from tilekit.speed.crowding import round_time, waves

H100 = gpu_named("sm_90").speeds


def streamed(n, step=1, block=1024, **keywords):
    return estimated(scale, (tilekit.cdiv(n, block),), tensor(n * step), tensor(n), n, step, block, **keywords)


def product(m, n, k, block=(128, 256, 64), **keywords):
    grid = m // block[0], n // block[1]
    return estimated(
        matmul, grid, tensor(m, k), tensor(k, n), tensor(m, n), n, k, *block, **{"num_warps": 8} | keywords
    )


@pytest.mark.parametrize("target", [*GPU_NAMES, *CARDS])
def test_a_long_copy_runs_at_the_speed_of_dram(target):
    estimate = streamed(1 << 36, block=4096, target=target)
    assert (estimate.bottleneck, estimate.memory_level) == ("memory", "DRAM")
    assert estimate.dram_bytes == pytest.approx(4 << 36, rel=0.01)
    speeds = gpu_named(target).speeds
    assert estimate.time_us == pytest.approx((4 << 36) / speeds.dram_gbps / speeds.copy_share / 1e3, rel=0.05)


def test_a_strided_load_moves_whole_sectors():
    assert streamed(1 << 24, step=16).dram_bytes == pytest.approx((32 + 2) << 24, rel=0.01)


def test_tensors_that_fit_in_l2_may_be_there_already():
    assert streamed(1 << 22, is_warm=True).dram_bytes == 0 < streamed(1 << 24, is_warm=True).dram_bytes


def test_a_large_matmul_is_bound_by_the_tensor_cores_and_its_tiles_are_shared_in_l2():
    estimate = product(4096, 4096, 8192)
    assert estimate.bottleneck == "tensor-cores"
    assert estimate.flops == pytest.approx(2 * 4096 * 4096 * 8192, rel=0.001)
    assert estimate.limits["tensor-cores"] == pytest.approx(
        estimate.flops / (132 * 4096e3 * H100.tensor_clock_ghz), rel=0.01
    )
    assert estimate.l2_bytes == pytest.approx(512 * 2 * (8192 * (128 + 256) + 128 * 256), rel=0.01)
    assert estimate.dram_bytes < estimate.l2_bytes / 4
    assert max(estimate.shares, key=estimate.shares.get).kind.dot
    assert sum(estimate.shares.values()) == pytest.approx(1)


def test_one_program_too_many_costs_a_second_wave():
    full, over = (product(128 * count, 256, 8192) for count in (132, 133))
    assert over.time_us > 1.5 * full.time_us
    assert (full.bottleneck == "parallelism", over.bottleneck) == (False, "parallelism")


def test_a_config_that_does_not_fit_is_refused():
    with pytest.raises(OutOfResources, match="shared memory"):
        product(1024, 1024, 1024, (128, 256, 256))


def test_small_launches_and_small_programs_are_bound_by_launching():
    assert streamed(1000).bottleneck == streamed(1 << 24, block=8).bottleneck == "launch"
    assert estimated(scale, (0,), tensor(0), tensor(0), 0, 1, 128).time_us == H100.launch_us


@tilekit.jit
def repeated(x, count, KIND: tl.constexpr):
    at = x + tl.program_id(0) * 1024 + tl.arange(0, 1024)
    value = tl.load(at)
    for _ in range(count):
        if KIND == "special-functions":
            value = tl.exp2(value)
        elif KIND == "arithmetic":
            for _ in tl.static_range(8):
                value = value * value + 1
        else:
            value = tl.reshape(tl.trans(tl.reshape(value, (32, 32))), (1024,)) + value
    tl.store(at, value)


@pytest.mark.parametrize(
    ("kind", "each", "lanes"), [("special-functions", 1, 16), ("arithmetic", 8, 128), ("shared-memory", 2, 32)]
)
def test_each_pipe_has_its_rate(kind, each, lanes):
    estimate = estimated(repeated, (132 * 64,), tensor(132 * 64 * 1024, dtype=torch.float32), 1000, kind)
    assert estimate.bottleneck == kind
    each *= sum(op.kind is ttg.CONVERT and op.block.parent is not None for op in estimate.code.work) or 1
    lanes *= H100.mixed_share if kind == "arithmetic" else 1
    assert estimate.limits[kind] == pytest.approx(64 * 1024 * 1000 * each / lanes / H100.clock_ghz / 1e3, rel=0.1)


@tilekit.jit
def chase(table, out, count):
    at, step = tl.program_id(0), 0
    while step < count:
        at = tl.load(table + at * 32, cache_modifier=".cg")
        step += 1
    tl.store(out + tl.program_id(0), at)


def test_dependent_loads_take_their_latency_and_a_long_while_loop_is_extrapolated():
    table = torch.zeros(4096 * 32, dtype=torch.int32)
    table[::32] = torch.arange(4096).roll(-1)
    estimate = estimated(chase, (132 * 32,), table, tensor(132 * 32, dtype=torch.int32), 10**6, num_warps=1)
    assert estimate.bottleneck in ("latency", "memory")
    assert estimate.limits["latency"] == pytest.approx(10**6 * H100.l2_latency / H100.clock_ghz / 1e3, rel=0.15)
    assert not estimate.sampled.control.cut_short


def test_lengths_come_from_the_tensor_and_the_longest_program_decides():
    def with_lengths(lengths):
        return estimated(ragged_sums, (264,), tensor(264, 1 << 20), lengths, tensor(264), 1 << 20)

    lengths = np.full(264, 1024, np.int32)
    short = with_lengths(lengths)
    lengths[100] = 1 << 20
    uneven, assumed = with_lengths(lengths), with_lengths(tensor(264, dtype=torch.int32))
    assert uneven.time_us > 50 * short.time_us
    assert (uneven.bottleneck, short.sampled.assumed) == ("parallelism", {})
    assert (assumed.time_us, assumed.sampled.assumed) == (pytest.approx(short.time_us), {"lengths": "holds 1024"})


@tilekit.jit
def packed_copy(x, out, starts):
    begin = tl.load(starts + tl.program_id(0))
    offsets, length = tl.arange(0, 2048), tl.load(starts + tl.program_id(0) + 1) - begin
    tl.store(out + begin + offsets, tl.load(x + begin + offsets, offsets < length), offsets < length)


def test_an_unknown_table_of_offsets_is_taken_to_rise():
    estimate = estimated(packed_copy, (64,), tensor(1 << 20), tensor(1 << 20), tensor(65, dtype=torch.int32))
    assert estimate.sampled.assumed == {"starts": "rises in steps of 1024"}
    assert estimate.live_share == pytest.approx(0.5, abs=0.01)


@tilekit.jit
def twice(x, out, width):
    row, total = x + tl.program_id(0).to(tl.int64) * width + tl.arange(0, 1024), tl.zeros((1024,), tl.float32)
    for start in range(0, width, 1024):
        total += tl.load(row + start)
    mean = tl.sum(total) / width
    for start in range(0, width, 1024):
        total += tl.abs(tl.load(row + start) - mean)
    tl.store(out + tl.program_id(0), tl.sum(total))


@pytest.mark.parametrize(("width", "passes"), [(2048, 1), (1 << 20, 2)])
def test_a_second_pass_hits_in_l2_only_if_the_rows_of_a_wave_fit(width, passes):
    estimate = estimated(twice, (16384,), tensor(16384, width), tensor(16384), width)
    assert estimate.dram_bytes == pytest.approx(passes * 16384 * width * 2, rel=0.03)


def test_two_tasks_that_share_the_tensor_cores_wait_for_each_other():
    attend = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "tlx_attention.py"))["attend"]
    launches = []
    with intercept(launches.append):
        attend(*(tensor(33, 8192, 128) for _ in range(4)), 0.1, STAGES=2)
    estimate = estimate_of(workload_of(launches[0], "sm_90"))
    assert (estimate.bottleneck, 0.6 < estimate.share_of_peak < 0.93) == ("tensor-cores", True)


def test_an_h200_runs_the_same_code_and_is_known_by_its_name():
    on_h100, on_h200 = (streamed(1 << 28, target=target) for target in ("sm_90", "h200"))
    assert [each[1:] for each in on_h200.code.instructions] == [each[1:] for each in on_h100.code.instructions]
    assert on_h100.time_us / on_h200.time_us == pytest.approx(1.39, abs=0.03)
    device = backends.named("simulate").device()
    assert [replace(device, name=name).card for name in ("NVIDIA H200", "NVIDIA H100 NVL")] == ["h200", "sm_90"]


@tilekit.jit
def columns(x, out, pitch, READS: tl.constexpr):
    at = tl.arange(0, 1024) * pitch + tl.program_id(0)
    if READS:
        tl.store(out + tl.program_id(0), tl.sum(tl.load(x + at)))
    else:
        tl.store(x + at, 1.0)


@pytest.mark.parametrize(("reads", "giga_elements"), [(True, 130), (False, 63)])
def test_scattered_elements_take_a_request_to_l2_each(reads, giga_elements):
    """The rates are an H100's."""
    x = tensor(1024, 16400, dtype=torch.float32)
    estimate = estimated(columns, (16400,), x, tensor(16400), 16400, reads)
    assert (estimate.bottleneck, estimate.memory_level) == ("memory", "L2")
    assert estimate.time_us == pytest.approx(x.numel() / giga_elements / 1e3, rel=0.15)


@tilekit.jit
def under_a_lock(locks, sums, GROUPS: tl.constexpr):
    group = tl.program_id(0) % GROUPS
    while tl.atomic_cas(locks + group, 0, 1) == 1:
        pass
    at = sums + group * 128 + tl.arange(0, 128)
    tl.store(at, tl.load(at) + 1)
    tl.debug_barrier()
    tl.atomic_xchg(locks + group, 0)


def test_programs_take_turns_under_a_lock():
    few, many = (
        estimated(under_a_lock, (1024,), tensor(64, dtype=torch.int32), tensor(64, 128), groups) for groups in (4, 16)
    )
    assert few.memory_level == "atomics"
    assert few.time_us > 256 * 2 * H100.l2_latency / H100.clock_ghz / 1e3
    assert few.time_us / many.time_us == pytest.approx(4, rel=0.15)


@tilekit.jit
def after_a_neighbour(flags, MOVES: tl.constexpr):
    flag, looks, at = 0, 0, flags + tl.program_id(0)
    while flag == 0:
        flag = tl.atomic_add(at + looks if MOVES else at, 0)
        looks += 1
    tl.atomic_xchg(at + 1, flag)


def test_a_wait_ends_at_the_first_look_and_a_search_does_not():
    wait, search = (estimated(after_a_neighbour, (64,), tensor(4096, dtype=torch.int32), on) for on in (0, 1))
    assert not wait.sampled.control.cut_short and search.sampled.control.cut_short
    assert wait.time_us < search.time_us / 5


def test_a_persistent_kernel_does_all_of_its_programs_work_in_one_wave():
    estimate = product(4096, 4096, 1024)
    assert (estimate.sampled.workload.programs, estimate.sampled.workload.blocks) == (512, 132)
    assert estimate.flops == pytest.approx(2 * 4096 * 4096 * 1024, rel=0.01)


@tilekit.jit
def squares(out, count):
    value = tl.program_id(0).to(tl.float32)
    for _ in range(count):
        value = value * value + 0.25
    tl.store(out + tl.program_id(0), value)


@pytest.mark.skipif(not find_tool("ptxas"), reason="needs NVIDIA's assembler")
def test_a_loop_that_the_assembler_unrolled_counts_each_iteration_once():
    estimate = estimated(squares, (1,), tensor(1, dtype=torch.float32), 1 << 20)
    (loop,) = (each for each in estimate.code.schedule if isinstance(each, Loop))
    assert loop.unrolled > 1
    assert sum(estimate.code.work[op].slots.get("float", 0) for op in loop.op.blocks[0] if op.kind is arith.ADD) == 1
    assert estimate.time_us > (1 << 20) * H100.arithmetic_latency / H100.clock_ghz / 1e3


@pytest.mark.skipif(not find_tool("ptxas"), reason="needs NVIDIA's assembler")
def test_spills_in_a_loop_are_not_taken_for_unrolling():
    fitting, spilling = (product(4096, 4096, 2048, (rows, 256, 64)) for rows in (128, 256))
    assert spilling.code.spill_bytes
    assert spilling.time_us > 5 * fitting.time_us


def test_queues_and_waves():
    assert round_time(1, 1000, [600]) == 1000
    assert round_time(2, 1000, [600]) == pytest.approx(1360)
    assert round_time(32, 1000, [600]) == pytest.approx(32 * 600)
    assert waves(np.ones(7), 250, 100) == {100: 2, 50: 1}
    assert waves(np.array([4.0, 1, 1, 2]), 4, 2) == {2: 2}


@pytest.mark.parametrize("offset", [0, 64])
def test_the_time_does_not_depend_on_where_the_host_put_a_tensor(offset):
    def on_the_host():
        buffer = bytearray(2 * 1024 * 1024 + 1024)
        start = -torch.frombuffer(buffer, dtype=torch.uint8).data_ptr() % 512 + offset
        return torch.frombuffer(buffer, dtype=torch.float16, count=1024 * 1024, offset=start).view(1024, 1024)

    real, weightless = (
        estimated(matmul, (16, 16), make(), make(), make(), 1024, 1024, 64, 64, 64)
        for make in (on_the_host, lambda: tensor(1024, 1024))
    )
    assert real.time_us == pytest.approx(weightless.time_us)
