"""Matrix products with more around them: other dtypes, scales, gathered rows, tables of problems."""

from functools import partial

import torch
import torch.nn.functional as functional
import triton
import triton.language as tl
from triton import cdiv
from workloads import Workload, random

_LARGE = {"BM": 128, "BN": 128, "BK": 64, "num_warps": 8, "num_stages": 3}
_MEDIUM = {"BM": 64, "BN": 128, "BK": 32, "num_warps": 4, "num_stages": 4}
_FOR_BYTES = [_LARGE | {"BK": 128}, _MEDIUM | {"BK": 128}]
_FOR_FEW_ROWS = [{"BM": 16, "BN": 64, "BK": 128, "num_stages": 4}, {"BM": 16, "BN": 32, "BK": 64, "num_warps": 2}]


def _tiles(m, n, *more):
    return lambda config: (cdiv(m, config["BM"]), cdiv(n, config["BN"]), *more)


@triton.jit
def _span(axis: tl.constexpr, SIZE: tl.constexpr):
    return tl.program_id(axis) * SIZE + tl.arange(0, SIZE)


@triton.jit
def _linear(a, b, bias, c, M, N, K, a_m, a_k, b_k, b_n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, cols, batch = _span(0, BM)[:, None], _span(1, BN)[None, :], tl.program_id(2)
    a += batch * M * K
    b += batch * N * K
    acc = tl.zeros((BM, BN), tl.int32 if a.dtype.element_ty == tl.int8 else tl.float32)
    for start in range(0, K, BK):
        depth = start + tl.arange(0, BK)
        left = tl.load(a + rows * a_m + depth[None, :] * a_k, mask=(rows < M) & (depth[None, :] < K), other=0)
        right = tl.load(b + depth[:, None] * b_k + cols * b_n, mask=(depth[:, None] < K) & (cols < N), other=0)
        acc += tl.dot(left, right)
    result = tl.maximum(acc.to(tl.float32) + tl.load(bias + cols, mask=cols < N), 0.0)
    tl.store(c + (batch * M + rows) * N + cols, result, mask=(rows < M) & (cols < N))


def linear(batch, m, n, k, dtype, order):
    """`order` has a "t" for each operand that is stored transposed."""
    a, b = random(batch, m, k, dtype=dtype), random(batch, k, n, dtype=dtype)
    a, b = (each.mT.contiguous().mT if letter == "t" else each for each, letter in zip((a, b), order, strict=True))
    bias, out = random(n), random(batch, m, n)
    peers = [each.half() if dtype == torch.int8 else each for each in (a, b)]
    launch = partial(_linear[_tiles(m, n, batch)], a, b, bias, out, m, n, k, *a.stride()[1:], *b.stride()[1:])
    configs = {1: _FOR_BYTES, 2: [_LARGE, _MEDIUM], 4: [_LARGE | {"BK": 32}, _MEDIUM]}[dtype.itemsize]
    return Workload(out, launch, configs, lambda: (peers[0] @ peers[1] + bias).relu(), 2 * batch * m * n * k)


@triton.jit
def _split_k(a, b, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, cols, depth = _span(0, BM)[:, None], _span(1, BN)[None, :], _span(2, BK)
    left, right, step = a + rows * K + depth[None, :], b + depth[:, None] * N + cols, BK * tl.num_programs(2)
    acc = tl.zeros((BM, BN), tl.float32)
    for _ in range(K // step):
        acc = tl.dot(tl.load(left, mask=rows < M, other=0.0), tl.load(right), acc)
        left += step
        right += step * N
    tl.atomic_add(c + rows * N + cols, acc, mask=rows < M)


def split_k(m, n, k, parts):
    a, b, out = random(m, k), random(k, n), random(m, n, dtype=torch.float32)

    def launch(**config):
        _split_k[_tiles(m, n, parts)](a, b, out.zero_(), m, n, k, **config)

    return Workload(out, launch, [_LARGE, _MEDIUM], lambda: a @ b, 2 * m * n * k, tolerance=1e-2)


@triton.jit
def _four_bit(a, packed, scales, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, cols, depth = _span(0, BM)[:, None], _span(1, BN)[None, :], tl.arange(0, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        words = tl.load(packed + (start + depth[:, None]) // 8 * N + cols)
        codes = (words >> (depth[:, None] % 8 * 4)) & 15
        weights = (codes - 8).to(tl.float16) * tl.load(scales + start // 128 * N + cols)
        acc = tl.dot(tl.load(a + rows * K + start + depth[None, :], mask=rows < M, other=0.0), weights, acc)
    tl.store(c + rows * N + cols, acc, mask=rows < M)


def four_bit(m, n, k):
    a, scales, out = random(m, k), random(k // 128, n) / 8, random(m, n)
    packed = torch.randint(-(2**31), 2**31, (k // 8, n), dtype=torch.int32, device="cuda")
    codes = torch.stack([(packed >> shift) & 15 for shift in range(0, 32, 4)], 1).view(k, n)
    weights = (codes - 8).half() * scales.repeat_interleave(128, 0)
    launch = partial(_four_bit[_tiles(m, n)], a, packed, scales, out, m, n, k)
    return Workload(out, launch, _FOR_FEW_ROWS if m <= 16 else [_LARGE, _MEDIUM], lambda: a @ weights, 2 * m * n * k)


@triton.jit
def _block_scaled(a, b, a_scales, b_scales, c, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    rows, cols, depth, groups = _span(0, BM), _span(1, BN), tl.arange(0, BK), K // BK
    left, right = a + rows[:, None] * K + depth[None, :], b + cols[None, :] * K + depth[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for group in range(groups):
        product = tl.dot(tl.load(left + group * BK), tl.load(right + group * BK))
        by_row, by_col = tl.load(a_scales + rows * groups + group), tl.load(b_scales + cols // 128 * groups + group)
        acc += product * by_row[:, None] * by_col[None, :]
    tl.store(c + rows[:, None] * N + cols[None, :], acc)


def block_scaled(m, n, k):
    a, b, out = random(m, k, dtype=torch.float8_e4m3fn), random(n, k, dtype=torch.float8_e4m3fn), random(m, n)
    a_scales, b_scales = random(m, k // 128, dtype=torch.float32), random(n // 128, k // 128, dtype=torch.float32)
    left = (a.float() * a_scales.repeat_interleave(128, 1)).half()
    right = (b.float() * b_scales.repeat_interleave(128, 1).repeat_interleave(128, 0)).half()
    launch = partial(_block_scaled[_tiles(m, n)], a, b, a_scales, b_scales, out, n, k)
    return Workload(out, launch, _FOR_BYTES, lambda: left @ right.T, 2 * m * n * k)


@triton.jit
def _experts(a, b, c, order, owners, count, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tokens, cols, depth = tl.load(order + _span(0, BM))[:, None], _span(1, BN)[None, :], tl.arange(0, BK)
    expert = tl.load(owners + tl.program_id(0) * BM // 128).to(tl.int64)
    if expert == -1:
        return
    left, right = a + tokens * K + depth[None, :], b + expert * N * K + cols * K + depth[:, None]
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        live = depth < K - start
        lhs = tl.load(left + start, mask=(tokens < count) & live[None, :], other=0.0)
        acc += tl.dot(lhs, tl.load(right + start, mask=live[:, None], other=0.0))
    tl.store(c + tokens * N + cols, acc, mask=tokens < count)


def experts(count, each, n, k):
    m = count * each
    a, b, out, order = random(m, k), random(count, n, k), random(m, n), torch.randperm(m, device="cuda").int()
    owners, places = torch.arange(count, device="cuda").repeat_interleave(each // 128), order.argsort()

    def library():
        return (a[order].view(count, each, k) @ b.mT).view(m, n)[places]

    launch = partial(_experts[_tiles(m, n)], a, b, out, order, owners, m, n, k)
    return Workload(out, launch, [_LARGE, _MEDIUM | {"BK": 64}], library, 2 * m * n * k)


@triton.jit
def _grouped(addresses, sizes, count, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    tile, first = tl.program_id(0), 0
    for problem in range(count):
        M, N, K = tl.load(sizes + 3 * problem), tl.load(sizes + 3 * problem + 1), tl.load(sizes + 3 * problem + 2)
        end = first + M // BM * (N // BN)
        while tile < end:
            a = tl.load(addresses + 3 * problem).to(tl.pointer_type(tl.float16))
            b = tl.load(addresses + 3 * problem + 1).to(tl.pointer_type(tl.float16))
            c = tl.load(addresses + 3 * problem + 2).to(tl.pointer_type(tl.float16))
            rows = (tile - first) // (N // BN) * BM + tl.arange(0, BM)[:, None]
            cols = (tile - first) % (N // BN) * BN + tl.arange(0, BN)[None, :]
            left, right = a + rows * K + tl.arange(0, BK)[None, :], b + tl.arange(0, BK)[:, None] * N + cols
            acc = tl.zeros((BM, BN), tl.float32)
            for _ in range(K // BK):
                tl.multiple_of(left, [16, 16])
                tl.multiple_of(right, [16, 16])
                acc += tl.dot(tl.load(left), tl.load(right))
                left += BK
                right += BK * N
            tl.store(c + rows * N + cols, acc.to(tl.float16))
            tile += tl.num_programs(0)
        first = end


def grouped(count, m, n, k):
    a, b, out = random(count, m, k), random(count, k, n), random(count, m, n)
    addresses = torch.tensor([each[index].data_ptr() for index in range(count) for each in (a, b, out)], device="cuda")
    sizes = torch.tensor([m, n, k] * count, dtype=torch.int32, device="cuda")
    launch = partial(_grouped[(torch.cuda.get_device_properties(0).multi_processor_count,)], addresses, sizes, count)
    return Workload(out, launch, [_LARGE, _MEDIUM], lambda: a @ b, 2 * count * m * n * k)


@triton.jit
def _convolve(x, weights, out, H, W, C, F, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    pixels, filters, parts = _span(0, BM)[:, None], _span(1, BN)[None, :], C // BK
    col, row = pixels % W, pixels // W % H
    acc = tl.zeros((BM, BN), tl.float32)
    for step in range(9 * parts):
        tap, channels = step // parts, step % parts * BK + tl.arange(0, BK)
        down, right = tap // 3 - 1, tap % 3 - 1
        inside = (row + down >= 0) & (row + down < H) & (col + right >= 0) & (col + right < W)
        patch = tl.load(x + (pixels + down * W + right) * C + channels[None, :], mask=inside, other=0.0)
        acc += tl.dot(patch, tl.load(weights + (filters * 9 + tap) * C + channels[:, None]))
    tl.store(out + pixels * F + filters, acc)


def convolution(batch, side, channels, filters):
    x, out = random(batch, side, side, channels), random(batch, side, side, filters)
    weights, pixels = random(filters, 3, 3, channels), batch * side * side

    def library():
        return functional.conv2d(x.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)

    launch = partial(_convolve[_tiles(pixels, filters)], x, weights, out, side, side, channels, filters)
    return Workload(out, launch, [_LARGE, _MEDIUM], library, 18 * pixels * channels * filters)


@triton.jit
def _gated(a, gate, up, c, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    row, col = tl.program_id(0) * BM, tl.program_id(1) * BN
    left = tl.make_block_ptr(a, (M, K), (K, 1), (row, 0), (BM, BK), (1, 0))
    gates = tl.make_block_ptr(gate, (K, N), (1, K), (0, col), (BK, BN), (0, 1))
    ups = tl.make_block_ptr(up, (K, N), (1, K), (0, col), (BK, BN), (0, 1))
    opened, raised = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    for _ in range(0, K, BK):
        block = tl.load(left, boundary_check=(0, 1))
        opened += tl.dot(block, tl.load(gates, boundary_check=(0, 1)))
        raised += tl.dot(block, tl.load(ups, boundary_check=(0, 1)))
        left, gates, ups = tl.advance(left, (0, BK)), tl.advance(gates, (BK, 0)), tl.advance(ups, (BK, 0))
    result = (opened * tl.sigmoid(opened) * raised).to(c.dtype.element_ty)
    tl.store(tl.make_block_ptr(c, (M, N), (N, 1), (row, col), (BM, BN), (1, 0)), result, boundary_check=(0, 1))


def gated(m, n, k):
    a, gate, up, out = random(m, k) / k**0.5, random(n, k), random(n, k), random(m, n)
    launch = partial(_gated[_tiles(m, n)], a, gate, up, out, m, n, k)
    return Workload(out, launch, [_LARGE, _MEDIUM], lambda: functional.silu(a @ gate.T) * (a @ up.T), 4 * m * n * k)


_HALF = torch.float16
KINDS = {
    "matmul/weight-gradient": (linear, (1, 4096, 4096, 4096, _HALF, "tn"), (1, 144, 80, 272, _HALF, "tn")),
    "matmul/tf32": (linear, (1, 4096, 4096, 2048, torch.float32, "nn"), (1, 72, 80, 144, torch.float32, "nn")),
    "matmul/tf32-linear": (linear, (1, 4096, 4096, 2048, torch.float32, "nt"), (1, 72, 80, 144, torch.float32, "nt")),
    "matmul/int8": (linear, (1, 4096, 4096, 4096, torch.int8, "nt"), (1, 72, 80, 528, torch.int8, "nt")),
    "matmul/int8-rows": (linear, (1, 4096, 4096, 4096, torch.int8, "nn"), (1, 72, 80, 272, torch.int8, "nn")),
    "matmul/batched": (linear, (512, 256, 256, 128, _HALF, "nn"), (2, 72, 80, 128, _HALF, "nn")),
    "matmul/split-k": (split_k, (256, 1024, 32768, 16), (40, 128, 512, 2)),
    "matmul/four-bit": (four_bit, (2048, 4096, 4096), (40, 128, 256)),
    "matmul/four-bit-decode": (four_bit, (8, 14336, 4096), (8, 64, 256)),
    "matmul/fp8-block-scaled": (block_scaled, (4096, 4096, 4096), (128, 128, 512)),
    "matmul/experts": (experts, (16, 512, 2048, 2048), (2, 128, 128, 208)),
    "matmul/grouped": (grouped, (8, 1024, 2048, 2048), (2, 128, 128, 128)),
    "matmul/convolution": (convolution, (64, 32, 256, 256), (2, 8, 64, 128)),
    "matmul/gated": (gated, (4096, 4096, 2048), (72, 80, 272)),
}
