"""Triton's PTX is right on real GPUs, so it must be right here, and stop being so when its synchronisation is cut.

TILEKIT_TEST_EXHAUSTIVELY=1 adds every tile shape, layout and dtype.
"""

import itertools
import os
import re

import pytest
import torch

pytest.importorskip("triton")

from triton.tools.tensor_descriptor import TensorDescriptor

from tests.simulator import kernels
from tests.simulator.triton_driver import simulated_gpu
from tilekit.simulator import SimulationError

IS_EXHAUSTIVE = bool(os.environ.get("TILEKIT_TEST_EXHAUSTIVELY"))


def small_integers(*shape, dtype=torch.float16):
    """Their products and sums are exact, so that results can be compared for equality."""
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def check_matmul(dtype=torch.float16, majors="km", tile=(64, 64, 64), **options):
    """`majors` says for A and B whether K, or else M or N, is contiguous."""
    m, n, k = 144, 80, 208
    a = small_integers(m, k, dtype=dtype) if majors[0] == "k" else small_integers(k, m, dtype=dtype).T
    b = small_integers(n, k, dtype=dtype).T if majors[1] == "k" else small_integers(k, n, dtype=dtype)
    c = torch.zeros(m, n, dtype={torch.int8: torch.int32, torch.float64: dtype}.get(dtype, torch.float32))
    kernels.matmul[-(-m // tile[0]), -(-n // tile[1])](a, b, c, m, n, k, *a.stride(), *b.stride(), *tile, **options)
    assert torch.equal(c.double(), a.double() @ b.double())


def check_descriptors(depth=64):
    m, n, k = 200, 104, 296
    a, b, c = small_integers(m, k), small_integers(n, k), torch.zeros(m, n, dtype=torch.float16)
    descriptors = map(TensorDescriptor.from_tensor, (a, b, c), ([64, depth], [64, depth], [64, 64]))
    kernels.matmul_by_descriptors[(3,)](*descriptors, m, n, k)
    assert torch.equal(c.float(), a.float() @ b.float().T)


def check_softmax():
    x, out = small_integers(5, 1001, dtype=torch.float32), torch.zeros(5, 1001)
    kernels.softmax[(5,)](x, out, 1001, 1024)
    torch.testing.assert_close(out, x.softmax(1))


def check_transpose():
    x, out = torch.arange(80 * 48, dtype=torch.int16).reshape(80, 48), torch.zeros(48, 80, dtype=torch.int16)
    kernels.transpose[2, 1](x, out, 80, 48, 64)
    assert torch.equal(out, x.T)


def check_attention():
    q, k, v, out = torch.randn(4, 2, 192, 32, generator=torch.Generator().manual_seed(0)).half()
    kernels.causal_attention[3, 2](q, k, v, out, 192, 32, 64, 32)
    expected = torch.nn.functional.scaled_dot_product_attention(q.float(), k.float(), v.float(), is_causal=True)
    torch.testing.assert_close(out.float(), expected, atol=2e-3, rtol=0)


def check_ordered_sum(last_first, **options):
    x, ticket, total = torch.arange(20), torch.zeros(1, dtype=torch.int32), torch.zeros(1, dtype=torch.int64)
    kernels.ordered_sum[(20,)](x, ticket, total, last_first, **options)
    assert total.item() == sum(value * 3 ** (value if last_first else 19 - value) for value in range(20))


MATMULS = [
    (90, torch.float16, "km", (64, 64, 64), "wgmma.*f16"),
    (90, torch.bfloat16, "mk", (64, 32, 32), "wgmma.*bf16"),
    (90, torch.float16, "km", (64, 16, 16), "wgmma.*f16"),
    (90, torch.float8_e4m3fn, "kk", (64, 32, 64), "wgmma.*e4m3"),
    (80, torch.float16, "km", (32, 32, 32), "ldmatrix.*trans"),
    (80, torch.int8, "kk", (32, 32, 32), "mma.*s8"),
    (80, torch.float32, "kk", (32, 32, 16), "mma.*tf32"),
]
if IS_EXHAUSTIVE:
    DTYPES = torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int8, torch.float8_e5m2
    TILES = (64, 16, 32), (64, 32, 32), (64, 64, 64), (128, 128, 32), (64, 256, 64), (16, 32, 128)
    MATMULS += itertools.product((80, 89, 90), DTYPES, ("kk", "km", "mk", "mm"), TILES, ["mma|fma"])


@pytest.mark.parametrize(("capability", "dtype", "majors", "tile", "instruction"), MATMULS, ids=str)
def test_matmul(capability, dtype, majors, tile, instruction):
    with simulated_gpu(capability, seed=sum(tile) % 3) as gpu:
        check_matmul(dtype, majors, tile, num_stages=2 if dtype.itemsize >= 4 else 3)
    assert re.search(instruction, gpu.texts[0])


@pytest.mark.parametrize("depth", [16, 32, 64])
def test_tensor_copies_in_each_swizzle(depth):
    with simulated_gpu(90, seed=depth // 32) as gpu:
        check_descriptors(depth)
    assert "cp.async.bulk.tensor" in gpu.texts[0]


@pytest.mark.parametrize("seed", range(3))
def test_producer_and_consumer_warps(seed):
    a, b, c = small_integers(200, 296), small_integers(104, 296), torch.zeros(200, 104, dtype=torch.float16)
    with simulated_gpu(90, seed=seed) as gpu:
        kernels.matmul_with_a_producer[2, 2](a, b, c, 200, 104, 296, num_stages=2)
    assert torch.equal(c.float(), a.float() @ b.float().T)
    assert "setmaxnreg" in gpu.texts[0]


@pytest.mark.parametrize("capability", [80, 90] if IS_EXHAUSTIVE else [90])
def test_attention_whose_programs_loop_different_numbers_of_times(capability):
    with simulated_gpu(capability):
        check_attention()


@pytest.mark.parametrize("check", [check_softmax, check_transpose])
def test_reductions_and_layout_changes(check):
    with simulated_gpu(90, seed=1):
        check()


@pytest.mark.parametrize("last_first", [False, True])
def test_a_program_that_spins_lets_the_others_run(last_first):
    with simulated_gpu(90):
        check_ordered_sum(last_first, num_warps=32)


def test_printing_and_assertions(capsys):
    with simulated_gpu(90), pytest.raises(SimulationError, match="assertion failed: too large") as raised:
        kernels.print_and_assert[(1,)](torch.tensor([-4.5, 12]), num_warps=1, debug=True)
    assert "pid (0, 0, 0) idx (0) value: -4.500000\n" in capsys.readouterr().out
    assert raised.value.thread == 1
    assert 'tl.device_assert(values < 10, "too large")' in str(raised.value)


@pytest.mark.parametrize(
    ("check", "pattern", "replacement", "code"),
    [
        (check_softmax, r"bar\.sync\s+0;", "", "race"),
        (check_transpose, r"bar\.sync\s+0;", "", "race"),
        (check_matmul, r"cp\.async\.wait_group\s+\d", "cp.async.wait_group 9", "async-hazard"),
        (check_matmul, r"wgmma\.wait_group\.sync\.aligned \d", "wgmma.wait_group.sync.aligned 9", "async-hazard"),
        (check_matmul, r"wgmma\.fence\.sync\.aligned;", "", "missing-fence"),
        (check_descriptors, r"fence\.proxy\.async\.shared::cta;", "", "missing-fence"),
        (check_descriptors, r"cp\.async\.bulk\.wait_group\.read\s+0;", "", "async-hazard"),
        (check_descriptors, r"mbarrier\.try_wait.*;", "mov.pred complete, 1;", "async-hazard"),
        (check_descriptors, r"\], 16384;", "], 8192;", "byte-count"),
        (check_descriptors, r"\], 16384;", "], 16400;", "byte-count"),
        (check_descriptors, r"(mbarrier\.init.*), 1;", r"\1, 2;", "deadlock"),
    ],
)
def test_damage_is_noticed(check, pattern, replacement, code):
    with (
        simulated_gpu(90, edit=lambda ptx: re.sub(pattern, replacement, ptx)),
        pytest.raises(SimulationError) as raised,
    ):
        check()
    assert raised.value.diagnostic.code == code


@pytest.mark.parametrize("num_ctas", [2, 4])
def test_a_program_that_is_a_cluster(num_ctas):
    x, out = small_integers(150, 200), torch.zeros(200, 150, dtype=torch.float16)
    with simulated_gpu(90) as gpu:
        check_matmul(tile=(128, 128, 64), num_ctas=num_ctas)
        kernels.transpose[2, 2](x, out, 150, 200, 128, num_ctas=num_ctas)
    assert torch.equal(out, x.T)
    assert all("%cluster_ctarank" in text for text in gpu.texts)
