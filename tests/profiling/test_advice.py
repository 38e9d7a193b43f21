"""What is advised, and what must not be."""

import runpy
from pathlib import Path

import pytest
import torch

import tilekit
import tilekit.language as tl
from tests.speed.launches import matmul, scale, subject, tensor
from tilekit.profiling.advice import THOROUGH
from tilekit.profiling.edits import edits
from tilekit.profiling.runs import Repeated, ranked
from tilekit.profiling.subject import RealLaunch
from tilekit.profiling.suppositions import suppositions
from tilekit.profiling.tile_sizes import tile_sizes
from tilekit.profiling.verdict import duration, headline, verdict_on
from tilekit.runtime.launches import intercept
from tilekit.runtime.tuning.estimates import estimate_of

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "speed_model"
SLOWED = runpy.run_path(str(BENCHMARK / "slowed.py"))["CASES"]
weightless = runpy.run_path(str(BENCHMARK / "weightless.py"))["weightless"]


@pytest.mark.parametrize("name", SLOWED)
def test_the_first_advice_names_the_cause(name):
    case, launches = SLOWED[name], []
    with weightless(), intercept(launches.append):
        case.make(1)()
    first = verdict_on(RealLaunch(launches[0], "sm_90"), budget=2000).advice[0]
    assert (first.cause, first.speedup > 1.3) == (case.cause, True)


def test_a_kernel_at_the_limit_gets_no_advice():
    assert not verdict_on(subject(scale, (1 << 16,), tensor(1 << 26), tensor(1 << 26), 1 << 26, 1, 1024)).advice


def test_a_grid_of_plain_numbers_is_changed_with_the_tile():
    (advice, *_) = verdict_on(subject(scale, (1 << 21,), tensor(1 << 25), tensor(1 << 25), 1 << 25, 1, 16)).advice
    assert f"with a grid of ({(1 << 25) // advice.settings['BLOCK']},)" in advice.message


@tilekit.jit
def heads(x, out, length, D: tl.constexpr, ROWS: tl.constexpr, STEP: tl.constexpr, CAUSAL: tl.constexpr):
    block, head = tl.program_id(0), tl.program_id(1)
    rows = block * ROWS + tl.arange(0, ROWS)
    at = head * length * D + rows[:, None] * D + tl.arange(0, D)[None, :]
    for start in range(0, length, STEP):
        tl.store(out + at, tl.load(x + at) + tl.sum(tl.load(x + start + tl.arange(0, STEP))) * CAUSAL)


def test_a_size_of_the_data_is_no_tile_size():
    sizes = tile_sizes(subject(heads, (2, 2), tensor(2, 64, 64), tensor(2, 64, 64), 64, 64, 32, 16, 1))
    assert sizes == {"ROWS": ("programs", 0), "STEP": ("iterations", None)}


@tilekit.jit
def flat_matmul(a, b, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    pid, across = tl.program_id(0), tl.cdiv(N, BN)
    rows = pid // across * BM + tl.arange(0, BM)[:, None]
    cols = pid % across * BN + tl.arange(0, BN)[None, :]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        depth = start + tl.arange(0, BK)
        acc = tl.dot(tl.load(a + rows * K + depth[None, :]), tl.load(b + depth[:, None] * N + cols), acc)
    tl.store(c + rows * N + cols, acc)


def test_a_flat_grid_of_plain_numbers_is_changed_with_both_sides_of_the_tile():
    matrices = [tensor(2048, 2048) for _ in range(3)]
    (advice, *_) = verdict_on(subject(flat_matmul, (64 * 64,), *matrices, 2048, 2048, 32, 32, 32)).advice
    assert f"with a grid of ({2048**2 // advice.settings['BM'] // advice.settings['BN']},)" in advice.message


@tilekit.jit
def by_table(out, table, across, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.load(table + tl.program_id(0) // across) * BM + tl.arange(0, BM)[:, None]
    tl.store(out + rows * 1024 + tl.program_id(0) % across * BN + tl.arange(0, BN)[None, :], 0)


def test_the_grid_is_not_changed_where_the_host_has_counted_the_tiles():
    launch = subject(by_table, (1024,), tensor(1024, 1024), tensor(32, dtype=torch.int32), 32, 32, 32)
    assert tile_sizes(launch) == {"BM": ("programs", None), "BN": ("programs", None)}


@tilekit.jit
def down_columns(x, out, x_row, x_column, out_row, out_column):
    rows, column = tl.program_id(0) * 256 + tl.arange(0, 256), tl.program_id(1)
    tl.store(out + rows * out_row + column * out_column, tl.load(x + rows * x_row + column * x_column))


def test_a_matrix_is_transposed_by_its_own_strides():
    launch = subject(down_columns, (16, 4096), tensor(4096, 4096), tensor(4096, 4096), 4096, 1, 4096, 1)
    base = estimate_of(launch.workload)
    transposed = [each for each in edits(launch, base) if each.cause == "operand-layout"]
    accepted = [each.words.partition("so that ")[2] for each in transposed if each.accepts(estimate_of(each.make()))]
    assert sorted(accepted) == ["`out_row=1` and `out_column=4096`", "`x_row=1` and `x_column=4096`"]
    assert headline(base, launch).endswith("of the peak of L2")


@tilekit.jit
def total(x, out):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.atomic_add(out + at * 0, tl.load(x + at))


def test_a_queue_at_one_address_is_not_called_a_peak():
    launch = subject(total, (4096,), tensor(1 << 22, dtype=torch.float32), tensor(1, dtype=torch.float32))
    assert headline(estimate_of(launch.workload), launch).endswith(", bound by atomics at one address")


def test_an_empty_grid_gets_no_advice():
    assert not verdict_on(subject(scale, (0,), tensor(0), tensor(0), 0, 1, 1024)).advice


@tilekit.jit
def row_max(x, out, width, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * width + cols, mask=cols < width, other=0)
    tl.store(out + tl.program_id(0), tl.max(tl.erf(tl.sin(row.to(tl.float32)))))


def test_padding_is_cut_only_as_far_as_the_row():
    advice = verdict_on(subject(row_max, (8192,), tensor(8192, 513), tensor(8192), 513, 4096), budget=THOROUGH).advice
    assert [each.settings["BLOCK"] for each in advice if "BLOCK" in each.settings] == [1024]


@tilekit.jit
def shifted(x, out, n, BLOCK: tl.constexpr):
    offsets = (tl.program_id(0) + tl.program_id(1)) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, tl.erf(tl.sin(tl.load(x + offsets, offsets < n).to(tl.float32))), offsets < n)


def test_a_tile_does_not_shrink_where_the_grid_cannot_follow():
    advice = verdict_on(subject(shifted, (1,), tensor(4200), tensor(4200), 4200, 8192, num_warps=32)).advice
    assert not any("BLOCK" in each.settings for each in advice)


def test_a_tile_does_not_grow_past_an_end_that_has_no_mask():
    def grid(config):
        return tilekit.cdiv(1056, config["BM"]), 2048 // config["BN"]

    launch = subject(matmul, grid, tensor(1056, 96), tensor(96, 2048), tensor(1056, 2048), 2048, 96, 32, 32, 32)
    changed = {name for each in verdict_on(launch, budget=THOROUGH).advice for name in each.settings}
    assert "BN" in changed
    assert not changed & {"BM", "BK"}


@tilekit.jit
def running(x, out, count, KEEPS_EACH: tl.constexpr):
    at, state = tl.program_id(0) * count * 1024 + tl.arange(0, 1024), tl.zeros((1024,), tl.float32)
    for step in range(count):
        state += tl.load(x + at + step * 1024)
        if KEEPS_EACH:
            tl.store(out + at + step * 1024, state)
    tl.store(out + at, state)


@pytest.mark.parametrize("is_recurrence", [False, True])
def test_a_reduction_may_be_split_and_a_recurrence_may_not(is_recurrence):
    advice = verdict_on(subject(running, (4,), tensor(1 << 24), tensor(1 << 24), 4096, is_recurrence), budget=1).advice
    assert any(each.cause == "few-programs" and not each.is_compiled for each in advice) != is_recurrence


def test_a_split_of_a_dot_says_to_combine_the_parts_though_a_producer_warp_has_the_loop_too():
    launch = subject(matmul, (2, 2), tensor(128, 16384), tensor(16384, 128), tensor(128, 128), 128, 16384, 64, 64, 32)
    (split,) = [each for each in suppositions(estimate_of(launch.workload)) if each.cause == "few-programs"]
    assert ("combine the parts" in split.words, split.extra_us > 0) == (True, True)


def test_every_config_is_ranked_with_its_heuristics_and_a_better_one_is_proposed():
    configs = [tilekit.Config({"BLOCK": size}) for size in (2, 8, 3)]
    kernel = tilekit.autotune(configs, key=["n"])(tilekit.heuristics({"STEP": lambda named: 1})(tilekit.jit(scale.fn)))
    n = 1 << 25
    launch = subject(kernel, lambda config: (n // config["BLOCK"],), tensor(n), tensor(n, dtype=torch.float16), n)
    n = 1  # the grid's function sees what it saw at the launch
    verdict = verdict_on(launch)
    proposed, *listed = verdict.configs
    assert ([each.index for each in listed], verdict.config) == ([1, 0, 2], 1)
    assert listed[1].time_us == pytest.approx(4 * listed[0].time_us, rel=0.05)
    assert "power of two" in listed[2].problem
    assert (proposed.index, proposed.settings["BLOCK"] > 8) == (None, True)


def tuned_scale(*sizes):
    kernel = tilekit.autotune([tilekit.Config({"BLOCK": size}) for size in sizes], key=[])(tilekit.jit(scale.fn))
    return subject(kernel, lambda config: ((1 << 25) // config["BLOCK"],), tensor(1 << 25), tensor(1 << 25), 1 << 25, 1)


def test_a_config_is_proposed_only_if_it_beats_the_whole_list():
    verdict = verdict_on(tuned_scale(2, 1024), config=0)
    assert (bool(verdict.advice[0].settings), [each.index for each in verdict.configs]) == (True, [1, 0])


def test_a_ranked_launch_has_the_grid_of_the_config_that_was_timed():
    (launch,) = ranked([Repeated(tuned_scale(2, 1024))])
    assert launch.subject.grid == launch.estimate.sampled.workload.grid == (1 << 15, 1, 1)


def test_durations():
    assert list(map(duration, (0.52, 9.96, 41.4, 999.7, 2.5e6))) == ["0.5 µs", "10 µs", "41 µs", "1.0 ms", "2.5 s"]
