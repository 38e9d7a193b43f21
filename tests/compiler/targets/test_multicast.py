"""Neighbouring blocks load once what both need, whatever paths they take."""

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, remarks_of
from tilekit.interpreter import interpret
from tilekit.runtime.backends import use_backend
from tilekit.runtime.backends.simulate import run_simulated
from tilekit.runtime.launches import intercept
from tilekit.simulator import Profile

TILE, DEPTH, STEPS, MATRICES = 128, 16, 8, 3


@tilekit.jit
def product(a, b, index, matrix, first, last, total):
    tile = tl.arange(0, 128)[:, None] * 16 + tl.arange(0, 16)[None, :]
    for step in range(first, last):
        left = tl.load(a + (index * 8 + step) * 2048 + tile)
        total = tl.dot(left, tl.load(b + (matrix * 8 + step) * 2048 + tile).T, total)
    return total


@tilekit.jit
def one_job(a, b, out, jobs, index):
    """A job is a matrix of `b`, and the two ranges of steps to take in it. A negative matrix means none."""
    job = jobs + 5 * index
    matrix = tl.load(job)
    if matrix >= 0:
        total = product(a, b, index, matrix, tl.load(job + 1), tl.load(job + 2), tl.zeros((128, 128), tl.float32))
        total = product(a, b, index, matrix, tl.load(job + 3), tl.load(job + 4), total)
        tl.store(out + index * 16384 + tl.arange(0, 128)[:, None] * 128 + tl.arange(0, 128)[None, :], total)


@tilekit.jit
def a_job_each(a, b, out, jobs, count):
    if tl.program_id(0) >= count:
        return
    one_job(a, b, out, jobs, tl.program_id(0))


@tilekit.jit
def persistent(a, b, out, jobs, count):
    for index in range(tl.program_id(0), count, tl.num_programs(0)):
        one_job(a, b, out, jobs, index)


@pytest.fixture
def wherever_legal(monkeypatch, tmp_path):
    monkeypatch.setattr("tilekit.compiler.targets.nvidia.clusters.multicast._drawback", lambda _: None)
    monkeypatch.setenv("TILEKIT_CACHE_DIR", str(tmp_path))


@tilekit.jit
def by_rows(a, b, out, depth, ROWS: tl.constexpr):
    """Each program has its own rows of `a`, and all have the same `b`."""
    rows, columns = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.arange(0, 128)
    total = tl.zeros((ROWS, 128), tl.float32)
    for start in range(0, depth, 32):
        along = start + tl.arange(0, 32)[None, :]
        left, right = tl.load(a + rows[:, None] * depth + along), tl.load(b + columns[:, None] * depth + along)
        total = tl.dot(left, right.T, total)
    tl.store(out + rows[:, None] * 128 + columns[None, :], total.to(tl.float16))


def rows_of(count):
    a, b = (np.random.default_rng(n).integers(-2, 3, (n, 160)).astype(np.float16) for n in (count, 128))
    return a, b, np.zeros((count, 128), np.float16), 160


def test_a_plain_product_of_large_tiles_is_multicast(backend):
    a, b, out, depth = rows_of(7 * 128)
    assert compiled(by_rows, a, b, out, depth, 128).plan.pairs
    by_rows[(7,)](a, b, out, depth, 128)
    np.testing.assert_array_equal(out, np.matmul(a, b.T, dtype="f4"))


def test_small_tiles_are_not():
    compilation = compiled(by_rows, *rows_of(64), 64)
    assert not compilation.plan.pairs and "128 accumulators or more" in remarks_of(compilation)


def operands(jobs):
    numbers = np.random.default_rng(0)
    a, b = (numbers.integers(-3, 4, (n, STEPS, TILE, DEPTH)).astype(np.float16) for n in (len(jobs), MATRICES))
    return a, b, np.zeros((len(jobs), TILE, TILE), np.float32), np.array(jobs, np.int32), len(jobs)


def assert_right(a, b, out, jobs, count):
    for index, (matrix, *bounds) in enumerate(jobs):
        steps = [*range(*bounds[:2]), *range(*bounds[2:])] * int(matrix >= 0)
        products = np.matmul(a[index, steps], b[matrix, steps].swapaxes(1, 2), dtype="f4")
        np.testing.assert_array_equal(out[index], products.sum(0))


def tiles_multicast(kernel, programs, jobs, seed):
    counts = []

    def run(launch):
        compilation, profile = launch.compiled.new_compilation("sm_90"), Profile()
        ptx = compilation.text("ptx")
        with launch.on_host() as host:
            run_simulated(ptx, compilation.plan, host, launch.parameters, seed=seed, profile=profile)
        lines = [number for number, text in enumerate(ptx.splitlines(), 1) if "multicast::" in text]
        counts.extend(profile.at(number).instructions for number in lines)

    with intercept(run):
        kernel[(programs,)](*(arguments := operands(jobs)))
    assert_right(*arguments)
    return sum(counts)


SAME, OTHER, NONE = (0, 0, 5, 5, 7), (1, 0, 5, 5, 7), (-1, 0, 0, 0, 0)
CASES = {
    "equal": (a_job_each, 4, [SAME, SAME, OTHER, OTHER], 14),
    "other matrices": (a_job_each, 2, [SAME, OTHER], 0),
    "unequal lengths": (a_job_each, 4, [SAME, (0, 0, 3, 5, 7), (0, 0, 0, 5, 7), SAME], 3),
    "the second loop is longer": (a_job_each, 2, [SAME, (0, 0, 5, 5, 8)], 7),
    "other starts": (a_job_each, 2, [SAME, (0, 1, 5, 5, 7)], 0),
    "one skips its work": (a_job_each, 4, [NONE, SAME, SAME, NONE], 0),
    "one returns early": (a_job_each, 4, [SAME] * 3, 7),
    "an odd grid": (a_job_each, 3, [SAME] * 3, 0),
    "persistent": (persistent, 2, [SAME, SAME, SAME, OTHER, OTHER, OTHER, SAME], 14),
    "persistent, and apart for good": (persistent, 2, [SAME, SAME, NONE, SAME, SAME, SAME], 7),
}


@pytest.mark.parametrize("name", CASES)
def test_what_is_shared(name, wherever_legal):
    kernel, programs, jobs, shared = CASES[name]
    assert tiles_multicast(kernel, programs, jobs, seed=list(CASES).index(name)) == shared


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_on_a_gpu(name, monkeypatch, wherever_legal):
    kernel, programs, jobs, _ = CASES[name]
    monkeypatch.setattr("tilekit.runtime.backends.cuda.kernels.CudaKernel._most_without_pairs", lambda _: 1)
    with use_backend("cuda"):
        kernel[(programs,)](*(arguments := operands(jobs)))
    assert_right(*arguments)


def test_the_interpreter_runs_each_block_alone(wherever_legal):
    def run(launch):
        with launch.on_host() as host:
            interpret(launch.compiled.new_compilation("sm_90").ttgir, host)

    with intercept(run):
        persistent[(2,)](*(arguments := operands([SAME] * 3)))
    assert_right(*arguments)


def test_the_remarks_say_which_load_is_shared():
    remarks = remarks_of(compiled(by_rows, *rows_of(128), 128))
    assert "not multicast: neighbouring blocks read different tiles" in remarks
    assert "multicast, when the neighbouring block reads the same" in remarks


@pytest.mark.parametrize("target", ["sm_100", "sm_120", "compute_90"])
def test_other_targets_do_not_multicast(target):
    assert "multicast::" not in compiled(by_rows, *rows_of(128), 128, target=target).text("ptx")
