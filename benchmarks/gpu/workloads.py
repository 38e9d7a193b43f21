"""What is timed: each workload's inputs, its configurations, and the PyTorch call that gives the right answer."""

from __future__ import annotations

import runpy
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import kernels
import torch
import torch.nn.functional as functional
from triton import cdiv, next_power_of_2

Config = dict[str, int]
_BY_WARPS = [{"num_warps": count} for count in (4, 8, 16)]


class Workload(NamedTuple):
    """`work` counts bytes moved, or floating-point operations."""

    out: torch.Tensor
    launch: Callable[..., Any]
    configs: list[Config]
    library: Callable[[], torch.Tensor]
    work: int
    tolerance: float | None = None  # where the dtype of `out` does not tell


def random(*shape: int, dtype: torch.dtype = torch.float16) -> torch.Tensor:
    return torch.randn(*shape, device="cuda").to(dtype)


def add(size: int) -> Workload:
    x, y, out = (random(size, dtype=torch.float32) for _ in range(3))
    launch = partial(kernels.add[lambda config: (cdiv(size, config["BLOCK"]),)], x, y, out, size)
    return Workload(out, launch, [{"BLOCK": 1024}, {"BLOCK": 4096, "num_warps": 8}], lambda: x + y, 12 * size)


def softmax(rows: int, width: int) -> Workload:
    x, out = random(rows, width), random(rows, width)
    launch = partial(kernels.softmax[(rows,)], x, out, width, next_power_of_2(width))
    return Workload(out, launch, _BY_WARPS, lambda: torch.softmax(x, 1), 4 * x.numel())


def layer_norm(rows: int, width: int) -> Workload:
    x, out, gain, bias = random(rows, width), random(rows, width), random(width), random(width)
    launch = partial(kernels.layer_norm[(rows,)], x, gain, bias, out, width, 1e-5, next_power_of_2(width))
    return Workload(out, launch, _BY_WARPS, lambda: functional.layer_norm(x, (width,), gain, bias), 4 * x.numel())


def log_sum_exp(rows: int, width: int) -> Workload:
    x, out = random(rows, width, dtype=torch.bfloat16), random(rows, dtype=torch.float32)
    launch = partial(kernels.log_sum_exp[(rows,)], x, out, width, 8192)
    return Workload(out, launch, _BY_WARPS, lambda: torch.logsumexp(x.float(), 1), 2 * x.numel())


def cumsum(rows: int, width: int) -> Workload:
    x, out = (random(rows, width, dtype=torch.float32) for _ in range(2))
    launch = partial(kernels.row_cumsum[(rows,)], x, out, width, next_power_of_2(width))
    return Workload(out, launch, _BY_WARPS, lambda: x.cumsum(1), 8 * x.numel())


def transpose(m: int, n: int) -> Workload:
    x, out = random(m, n), random(n, m)
    launch = kernels.transpose[lambda config: (cdiv(m, config["BLOCK"]), cdiv(n, config["BLOCK"]))]
    configs = [{"BLOCK": 64}, {"BLOCK": 128, "num_warps": 8}]
    return Workload(out, partial(launch, x, out, m, n), configs, lambda: x.T.contiguous(), 4 * x.numel())


def matmul(m: int, n: int, k: int, dtype: torch.dtype) -> Workload:
    is_fp8 = dtype.itemsize == 1
    a, b = random(m, k, dtype=dtype), random(n, k, dtype=dtype).T if is_fp8 else random(k, n, dtype=dtype)
    out, one = random(m, n, dtype=torch.float16 if is_fp8 else dtype), torch.ones((), device="cuda")
    depth = 128 // dtype.itemsize
    configs = [
        {"BM": 128, "BN": 256, "BK": depth, "num_warps": 8, "num_stages": 3},
        {"BM": 128, "BN": 256, "BK": depth, "num_warps": 8, "num_stages": 4},
        {"BM": 128, "BN": 128, "BK": depth, "num_warps": 4, "num_stages": 3},
        {"BM": 64, "BN": 64, "BK": 2 * depth, "num_warps": 4, "num_stages": 4},
    ]

    def library() -> torch.Tensor:
        return torch._scaled_mm(a, b, one, one, out_dtype=out.dtype, use_fast_accum=True) if is_fp8 else a @ b

    launch = kernels.matmul[lambda config: (cdiv(m, config["BM"]) * cdiv(n, config["BN"]),)]
    return Workload(out, partial(launch, a, b, out, m, n, k, *a.stride(), *b.stride()), configs, library, 2 * m * n * k)


def persistent_matmul(m: int, n: int, k: int, dtype: torch.dtype) -> Workload:
    from triton.tools.tensor_descriptor import TensorDescriptor

    a, b, out = (random(*shape, dtype=dtype) for shape in ((m, k), (n, k), (m, n)))
    programs = torch.cuda.get_device_properties(0).multi_processor_count
    configs = [
        {"BM": 128, "BN": 256, "BK": 64, "num_warps": 8, "num_stages": 3},
        {"BM": 128, "BN": 128, "BK": 64, "num_stages": 4},
    ]

    def launch(**config: int) -> None:
        blocks = ([config[first], config[second]] for first, second in (("BM", "BK"), ("BN", "BK"), ("BM", "BN")))
        descriptors = map(TensorDescriptor.from_tensor, (a, b, out), blocks)
        kernels.matmul_persistent[(programs,)](*descriptors, m, n, k, **config)

    return Workload(out, launch, configs, lambda: a @ b.T, 2 * m * n * k)


def attention(heads: int, length: int, size: int, causal: bool) -> Workload:
    q, k, v, out = (random(1, heads, length, size) for _ in range(4))
    configs = [
        {"BM": 128, "BN": 128, "num_warps": 8, "num_stages": 3},
        {"BM": 128, "BN": 64, "num_warps": 8, "num_stages": 3},
        {"BM": 64, "BN": 64, "num_warps": 4, "num_stages": 3},
    ]
    launch = kernels.attention[lambda config: (length // config["BM"], heads)]
    library = partial(functional.scaled_dot_product_attention, q, k, v, is_causal=causal)
    work = (2 if causal else 4) * heads * length**2 * size
    return Workload(out, partial(launch, q, k, v, out, length, size**-0.5, size, causal), configs, library, work)


def _example(name: str) -> dict[str, Any]:
    return runpy.run_path(str(Path(__file__).parents[2] / "examples" / f"{name}.py"))


def tlx_matmul(size: int) -> Workload:
    """Triton has no `tlx`, so there this is the plain kernel."""
    if "tilekit" not in sys.modules:
        return matmul(size, size, size, torch.bfloat16)
    a, b, out = (random(size, size, dtype=torch.bfloat16) for _ in range(3))
    launch = partial(
        _example("tlx_matmul")["multiply"], a, b, out, torch.cuda.get_device_properties(0).multi_processor_count
    )
    return Workload(out, launch, [{"STAGES": 3}], lambda: a @ b, 2 * size**3)


def tlx_attention(heads: int, length: int, size: int) -> Workload:
    if "tilekit" not in sys.modules:
        return attention(heads, length, size, causal=False)
    q, k, v, out = (random(heads, length, size) for _ in range(4))

    def library() -> torch.Tensor:
        return functional.scaled_dot_product_attention(q[None], k[None], v[None])[0]

    launch = partial(_example("tlx_attention")["attend"], q, k, v, out, size**-0.5)
    return Workload(out, launch, [{"STAGES": 2}, {"STAGES": 3}], library, 4 * heads * length**2 * size)
