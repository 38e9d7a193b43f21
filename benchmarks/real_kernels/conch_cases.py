"""Conch's ops for serving models, each beside its definition in plain PyTorch. No pass was tuned on them."""

from functools import partial

import torch
import torch.nn.functional as F
from cases import ATTENTION_TOLERANCE, Problem, case, normal
from conch.ops.activation.gelu_tanh_and_mul import gelu_tanh_and_mul
from conch.ops.activation.silu_and_mul import silu_and_mul
from conch.ops.attention.paged_attention import paged_attention
from conch.ops.normalization import rms_norm as norms
from conch.ops.quantization import gemm, int8

HALF = {torch.bfloat16: 1e-2}
EPSILON, PAGE, GROUP = 1e-6, 16, 128
rows_case = case("conch", small=(18, 200), large=(16384, 4096), tolerances=HALF)
product_case = case("conch", small=(20, 128, 256), large=(2048, 4096, 4096), tolerances=HALF)


def integers(low, high, *shape, dtype=torch.int32):
    return torch.randint(low, high, shape, device="cuda").to(dtype)


def gated(activation, x):
    gate, up = x.chunk(2, -1)
    return activation(gate) * up


@rows_case
def silu_gate(dtype, rows, width):
    return Problem((normal(dtype, rows, 2 * width),), silu_and_mul, partial(gated, F.silu))


@case("conch", small=(18, 200), large=(16384, 4096), tolerances={torch.float32: 1e-5})  # libdevice has no other tanh
def gelu_gate(dtype, rows, width):
    inputs = (normal(dtype, rows, 2 * width),)
    return Problem(inputs, gelu_tanh_and_mul, partial(gated, partial(F.gelu, approximate="tanh")))


@rows_case
def rms_norm(dtype, rows, width):
    inputs = normal(dtype, rows, width), normal(dtype, width)
    return Problem(inputs, partial(norms.rms_norm, epsilon=EPSILON), lambda x, w: F.rms_norm(x, [width], w, EPSILON))


@rows_case
def add_rms_norm(dtype, rows, width):
    inputs = normal(dtype, rows, width), normal(dtype, rows, width), normal(dtype, width)
    kernel = partial(norms.fused_add_rms_norm, epsilon=EPSILON)
    return Problem(inputs, kernel, lambda x, more, w: (F.rms_norm(x + more, [width], w, EPSILON), x + more))


@rows_case
def quantize(dtype, rows, width):
    inputs = integers(-200, 200, rows, width, dtype=dtype) / 4, torch.tensor([0.25], device="cuda")
    return Problem(inputs, lambda *both: int8.scaled_int8_quant(*both)[0], lambda x, by: (x / by).clamp(-128, 127))


@product_case
def scaled_product(dtype, rows, columns, depth):
    a, b = (integers(-20, 20, size, depth, dtype=torch.int8) for size in (rows, columns))
    inputs = a, b.T, *(normal(torch.float32, size, 1, scale=0.02) for size in (rows, columns))
    kernel = partial(gemm.scaled_gemm, output_dtype=dtype)
    return Problem(inputs, kernel, lambda a, b, by_row, by_column: a.double() @ b.double() * by_row * by_column.T)


@product_case
def four_bit_product(dtype, rows, columns, depth):
    packed, scales = integers(0, 2**31 - 1, depth // 8, columns), normal(dtype, depth // GROUP, columns, scale=0.1)

    def reference(x, packed, scales):
        codes = packed[:, None] >> torch.arange(0, 32, 4, device="cuda")[:, None] & 15
        return x @ ((codes.flatten(0, 1) - 8) * scales.repeat_interleave(GROUP, 0))

    inputs = normal(dtype, rows, depth), packed, scales
    return Problem(inputs, lambda *each: gemm.mixed_precision_gemm(*each, None, 4, 8, GROUP), reference)


@case("conch", small=(2, 96, 2, 64), large=(64, 2048, 8, 128), tolerances={torch.bfloat16: ATTENTION_TOLERANCE})
def decode(dtype, batch, length, heads, size):
    pages = torch.randperm(batch * length // PAGE, device="cuda").int().view(batch, -1)
    caches = (normal(dtype, pages.numel(), PAGE, heads, size) for _ in range(2))
    inputs = normal(dtype, batch, 4 * heads, size), *caches, pages, integers(length, length + 1, batch)

    def reference(q, k, v, pages, _):
        keys, values = (each[pages.long()].flatten(1, 2).repeat_interleave(4, 2).transpose(1, 2) for each in (k, v))
        return F.scaled_dot_product_attention(q[:, :, None], keys, values)[:, :, 0]

    return Problem(inputs, paged_attention, reference)
