"""Each GPU's row of data decides its code: the architecture, the instructions, and what fits."""

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.compiler.compiling import compiled, remarks_of
from tilekit.compiler.targets.nvidia.toolchain.assembler import find_tool
from tilekit.errors import OutOfResources
from tilekit.language.extra.cuda import gdc_launch_dependents, gdc_wait

NEWER = ["sm_100", "sm_120", "sm_100f", "sm_120f", "compute_100", "compute_120"]


@tilekit.jit
def matmul(a, b, c, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr = 64):
    rows, columns, depth = tl.arange(0, BM)[:, None], tl.arange(0, BN)[None, :], tl.arange(0, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        at = start + depth
        acc = tl.dot(tl.load(a + rows * K + at[None, :]), tl.load(b + at[:, None] * BN + columns), acc)
    tl.store(c + rows * BN + columns, acc)


@tilekit.jit
def dependent(x):
    gdc_wait()
    tl.store(x, 1)
    gdc_launch_dependents()


def matrices(rows, columns, depth=320):
    a, b = (np.random.default_rng(0).integers(-2, 3, shape) for shape in ((rows, depth), (depth, columns)))
    return a.astype(np.float16), b.astype(np.float16), np.zeros((rows, columns), np.float32), depth, rows, columns


def assembles(compilation):
    if not find_tool("ptxas"):
        pytest.skip("needs ptxas")
    return compilation.binary is not None


@pytest.mark.parametrize("target", ["sm_86", "sm_120"])
def test_a_large_matmul_drops_a_stage_to_fit_a_small_gpu(target, monkeypatch):
    a, b, c, *sizes = matrices(128, 256)
    monkeypatch.setenv("TILEKIT_TARGET", target)
    with tilekit.use_backend("simulate"):
        kernel = matmul[(1,)](a, b, c, *sizes, num_warps=8, num_stages=3)
        assert 96 << 10 <= kernel.metadata.shared <= 99 << 10
        with pytest.raises(OutOfResources):  # as in Triton
            matmul[(1,)](a, b, c, *sizes, num_warps=8, num_stages=4)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))


def test_the_same_matmul_keeps_its_stages_where_they_fit():
    assert compiled(matmul, *matrices(128, 256), target="sm_80", num_warps=8).plan.shared_bytes >= 3 * 48 << 10


@pytest.mark.parametrize("target", NEWER)
def test_blackwell_and_later_multiply_by_mma_and_load_by_tma(target):
    compilation = compiled(matmul, *matrices(128, 128), target=target)
    ptx = compilation.text("ptx")
    assert "mma.sync" in ptx and "cp.async.bulk.tensor" in ptx and "wgmma" not in ptx
    assert compilation.plan.waits_first
    assert assembles(compilation)


@pytest.mark.parametrize(("target", "hands_over"), [("sm_100", True), ("sm_100f", True), ("compute_100", False)])
def test_only_code_that_is_tied_to_its_gpu_hands_registers_over(target, hands_over):
    compilation = compiled(matmul, *matrices(128, 256), target=target, num_warps=8)
    assert ("setmaxnreg" in compilation.text("ptx")) == hands_over
    assert assembles(compilation)


@pytest.mark.parametrize(("rows", "warps"), [(64, 4), (128, 8), (128, 4), (256, 16)])
@pytest.mark.parametrize("stages", [2, 3, 4])
def test_a_wide_dot_fits_the_registers_that_its_threads_start_with(rows, warps, stages):
    options = {"num_warps": warps, "num_stages": stages}
    assert assembles(compiled(matmul, *matrices(rows, 256), BK=32, **options))


def test_a_dot_that_is_cut_to_fit_its_registers_is_right(backend):
    a, b, c, *sizes = matrices(64, 256)
    matmul[(1,)](a, b, c, *sizes, BK=32, num_stages=4)
    np.testing.assert_array_equal(c, a.astype(np.float32) @ b.astype(np.float32))
    assert "wgmma.m64n128k16" in remarks_of(compiled(matmul, a, b, c, *sizes, BK=32, num_stages=4))


def test_the_keyword_turns_tma_off():
    assert "cp.async.bulk" not in compiled(matmul, *matrices(64, 64), target="sm_120", tensor_maps=False).text("ptx")


@pytest.mark.parametrize(
    ("target", "architecture", "version"),
    [
        ("sm_90", "sm_90a", "8.0"),
        ("sm_100", "sm_100a", "8.6"),
        ("sm_120", "sm_120a", "8.7"),
        ("sm_100f", "sm_100f", "8.8"),
        ("sm_120f", "sm_120f", "8.8"),
        ("compute_100", "sm_100", "8.6"),
        ("compute_120", "sm_120", "8.7"),
    ],
)
def test_a_dependent_launch_assembles_with_the_least_version(target, architecture, version):
    compilation = compiled(dependent, np.zeros(1, np.int32), target=target)
    ptx = compilation.text("ptx")
    assert f".version {version}\n.target {architecture}\n" in ptx
    assert assembles(compilation)


@pytest.mark.parametrize(("registers", "count"), [(None, 0), (128, 1)])
def test_what_ptxas_says_of_lost_speed_is_kept(registers, count):
    compilation = compiled(matmul, *matrices(128, 128), maxnreg=registers)
    assert assembles(compilation)
    assert ["instructions are serialized" in each for each in compilation.binary.warnings] == [True] * count
