"""Kernels with no dot."""

from functools import partial

import torch
import torch.nn.functional as functional
import triton
import triton.language as tl
from triton import cdiv, next_power_of_2
from workloads import Workload, random

_BY_WARPS = [{"num_warps": 4}, {"num_warps": 8}]
_BY_BLOCK = [{"BLOCK": 1024}, {"BLOCK": 2048, "num_warps": 8}]


@triton.jit
def _rms_norm(x, gain, out, stride, width, BLOCK: tl.constexpr):
    x += tl.program_id(0) * stride
    out += tl.program_id(0) * stride
    squares = tl.zeros([BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        part = tl.load(x + cols, mask=cols < width, other=0.0).to(tl.float32)
        squares += part * part
    scale = 1 / tl.sqrt(tl.sum(squares) / width + 1e-6)
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)
        part = tl.load(x + cols, mask=cols < width).to(tl.float32)
        tl.store(out + cols, part * scale * tl.load(gain + cols, mask=cols < width), mask=cols < width)


def rms_norm(rows, width):
    x, gain, out = random(rows, width), random(width), random(rows, width)
    launch = partial(_rms_norm[(rows,)], x, gain, out, width, width)
    return Workload(out, launch, _BY_BLOCK, lambda: functional.rms_norm(x, (width,), gain, 1e-6), 4 * x.numel())


@triton.jit
def _gain_gradient(x, dy, partial_sums, lock, rows, width, GROUPS: tl.constexpr, BLOCK: tl.constexpr):
    cols, group = tl.arange(0, BLOCK), tl.program_id(0) % GROUPS
    offs, live = tl.program_id(0) * width + cols, cols < width
    product = tl.load(x + offs, mask=live).to(tl.float32) * tl.load(dy + offs, mask=live)
    while tl.atomic_cas(lock + group, 0, 1) == 1:
        pass
    sums = partial_sums + group * width + cols
    tl.store(sums, tl.load(sums, mask=live) + product, mask=live)
    tl.debug_barrier()
    tl.atomic_xchg(lock + group, 0)


def locked_sum(rows, width, groups):
    x, dy, out = random(rows, width), random(rows, width), random(groups, width, dtype=torch.float32)
    lock = torch.zeros(groups, dtype=torch.int32, device="cuda")

    def launch(**config):
        _gain_gradient[(rows,)](x, dy, out.zero_(), lock, rows, width, groups, next_power_of_2(width), **config)

    return Workload(out, launch, _BY_WARPS, lambda: (x.float() * dy).view(-1, groups, width).sum(0), 4 * x.numel())


@triton.jit
def _dropout(x, out, n, share, seed, BLOCK: tl.constexpr):
    offs = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.rand(seed, offs) >= share
    tl.store(out + offs, tl.where(kept, tl.load(x + offs, mask=offs < n) / (1 - share), 0.0), mask=offs < n)


def dropout(size):
    """Nothing is dropped, so that the result can be checked. The work is the same."""
    x, out = random(size), random(size)
    launch = partial(_dropout[lambda config: (cdiv(size, config["BLOCK"]),)], x, out, size, 0.0, 123)
    return Workload(out, launch, _BY_BLOCK, x.clone, 4 * size)


@triton.jit
def _embedding(table, tokens, vectors, width, BACKWARD: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    cols = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    entries = table + tl.load(tokens + rows)[:, None] * width + cols
    places = vectors + rows[:, None] * width + cols
    if BACKWARD:
        tl.atomic_add(entries, tl.load(places, mask=cols < width), mask=cols < width, sem="relaxed")
    else:
        tl.store(places, tl.load(entries, mask=cols < width), mask=cols < width)


def embedding(count, words, width, is_backward):
    table, vectors = random(words, width, dtype=torch.float32), random(count, width, dtype=torch.float32)
    tokens = torch.randint(words, (count,), device="cuda")
    kernel = _embedding[lambda config: (count // config["BM"], cdiv(width, config["BN"]))]

    def launch(**config):
        kernel(table.zero_() if is_backward else table, tokens, vectors, width, is_backward, **config)

    def library():
        return torch.zeros_like(table).index_add_(0, tokens, vectors) if is_backward else table[tokens]

    configs = [{"BM": 8, "BN": 256}, {"BM": 32, "BN": 128}]
    return Workload(table if is_backward else vectors, launch, configs, library, 8 * vectors.numel())


@triton.jit
def _column_sums(x, out, M, N, BM: tl.constexpr, BN: tl.constexpr):
    cols = tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, M, BM):
        rows = start + tl.arange(0, BM)[:, None]
        total += tl.load(x + rows * N + cols[None, :], mask=(rows < M) & (cols[None, :] < N), other=0.0)
    tl.store(out + cols, tl.sum(total, 0), mask=cols < N)


def column_sums(m, n):
    x, out = random(m, n), random(n)
    launch = partial(_column_sums[lambda config: (cdiv(n, config["BN"]),)], x, out, m, n)
    return Workload(out, launch, [{"BM": 32, "BN": 128}, {"BM": 128, "BN": 32}], lambda: x.sum(0), 2 * x.numel())


@triton.jit
def _argmax(x, out, width, BLOCK: tl.constexpr):
    cols = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * width + cols, mask=cols < width, other=float("-inf"))
    tl.store(out + tl.program_id(0), tl.argmax(row, 0))


def argmax(rows, width):
    x, out = random(rows, width), random(rows, dtype=torch.float32)
    launch = partial(_argmax[(rows,)], x, out, width, next_power_of_2(width))
    return Workload(out, launch, _BY_WARPS, lambda: x.argmax(1), 2 * x.numel())


@triton.jit
def _quantize(x, codes, scales, ROWS: tl.constexpr, GROUP: tl.constexpr):
    groups = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    offs = groups[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    values = tl.load(x + offs).to(tl.float32)
    scale = tl.maximum(tl.max(tl.abs(values), 1), 1e-10) / 448
    tl.store(codes + offs, tl.clamp(values / scale[:, None], -448, 448).to(codes.dtype.element_ty))
    tl.store(scales + groups, scale)


def quantize(groups):
    x, codes = random(groups, 128, dtype=torch.bfloat16), random(groups, 128, dtype=torch.float8_e4m3fn)
    out = random(groups, dtype=torch.float32)
    launch = partial(_quantize[lambda config: (groups // config["ROWS"],)], x, codes, out, GROUP=128)
    configs = [{"ROWS": 1, "num_warps": 1}, {"ROWS": 32}]
    return Workload(out, launch, configs, lambda: x.abs().amax(1).float() / 448, 3 * x.numel())


@triton.jit
def _bias_gelu(x, bias, out, n, WIDTH: tl.constexpr, PLANE: tl.constexpr, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + index, mask=index < n).to(tl.float32) + tl.load(bias + index // PLANE % WIDTH, mask=index < n)
    tl.store(out + index, 0.5 * value * (1 + tl.erf(value * 0.7071067811865476)), mask=index < n)


def bias_gelu(rows, width, plane):
    x, bias, out = random(rows, width, plane), random(width, 1), random(rows, width, plane)
    launch = _bias_gelu[lambda config: (cdiv(x.numel(), config["BLOCK"]),)]
    launch = partial(launch, x, bias, out, x.numel(), width, plane)
    return Workload(out, launch, _BY_BLOCK, lambda: functional.gelu(x + bias), 4 * x.numel())


@triton.jit
def _rotate_pairs(x, angles, out, HEADS: tl.constexpr, D: tl.constexpr):
    offs = tl.program_id(0) * HEADS * D + tl.arange(0, HEADS)[:, None] * D + tl.arange(0, D)[None, :]
    even, odd = tl.split(tl.load(x + offs).to(tl.float32).reshape(HEADS, D // 2, 2))
    angle = tl.load(angles + tl.program_id(0) * (D // 2) + tl.arange(0, D // 2))[None, :]
    cos, sin = tl.cos(angle), tl.sin(angle)
    tl.store(out + offs, tl.interleave(even * cos - odd * sin, even * sin + odd * cos))


def rotate_pairs(tokens, heads, size):
    x, out = random(tokens, heads, size), random(tokens, heads, size)
    angles = random(tokens, 1, size // 2, dtype=torch.float32)

    def library():
        pairs = torch.view_as_complex(x.float().view(tokens, heads, -1, 2))
        return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles)).flatten(2)

    launch = partial(_rotate_pairs[(tokens,)], x, angles, out, heads, size)
    return Workload(out, launch, _BY_WARPS, library, 4 * x.numel())


@triton.jit
def _merge_moments(mean_a, spread_a, count_a, mean_b, spread_b, count_b):
    count, gap = count_a + count_b, mean_b - mean_a
    share = tl.where(count == 0, 0.0, count_b / count)
    return mean_a + gap * share, spread_a + spread_b + gap * gap * count_a * share, count


@triton.jit
def _variance(x, out, width, BM: tl.constexpr, BN: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    mean = tl.zeros((BM, BN), tl.float32)
    spread, count = mean, mean
    for start in range(0, width, BN):
        cols = start + tl.arange(0, BN)[None, :]
        part = tl.load(x + rows[:, None] * width + cols, cols < width, other=0.0, eviction_policy="evict_first")
        mean, spread, count = _merge_moments(mean, spread, count, part.to(tl.float32), 0.0, (cols < width) * 1.0)
    mean, spread, count = tl.reduce((mean, spread, count), 1, _merge_moments)
    tl.store(out + rows, spread / count)


def variance(rows, width):
    x, out = random(rows, width), random(rows)
    launch = partial(_variance[lambda config: (rows // config["BM"],)], x, out, width)
    configs = [{"BM": 1, "BN": 1024}, {"BM": 16, "BN": 128, "num_warps": 8}]
    return Workload(out, launch, configs, lambda: x.var(1, correction=0), 2 * x.numel())


@triton.jit
def _top_scores(x, out, WIDTH: tl.constexpr, K: tl.constexpr, BM: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    best = tl.topk(tl.load(x + rows * WIDTH + tl.arange(0, WIDTH)[None, :]), K)
    tl.store(out + rows * K + tl.arange(0, K)[None, :], best)


def top_scores(rows, width, count):
    x, out = random(rows, width, dtype=torch.float32), random(rows, count, dtype=torch.float32)
    launch = partial(_top_scores[lambda config: (rows // config["BM"],)], x, out, width, count)
    return Workload(out, launch, [{"BM": 8}, {"BM": 32}], lambda: x.topk(count).values, 4 * x.numel())


@triton.jit
def _matrix_vector(a, x, out, K, BM: tl.constexpr, BK: tl.constexpr):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)
    total = tl.zeros((BM,), tl.float32)
    for start in range(0, K, BK):
        depth = start + tl.arange(0, BK)
        block = tl.load(a + rows[:, None] * K + depth[None, :], mask=depth[None, :] < K, other=0.0).to(tl.float32)
        total += tl.sum(block * tl.load(x + depth, mask=depth < K, other=0.0)[None, :], 1)
    tl.store(out + rows, total)


def matrix_vector(m, k):
    a, x, out = random(m, k), random(k), random(m)
    launch = partial(_matrix_vector[lambda config: (m // config["BM"],)], a, x, out, k)
    return Workload(out, launch, [{"BM": 4, "BK": 1024}, {"BM": 32, "BK": 128}], lambda: a @ x, 2 * a.numel())


@triton.jit
def _compose(gain_a, shift_a, gain_b, shift_b):
    return gain_a * gain_b, shift_a * gain_b + shift_b


@triton.jit
def _recurrence(gains, shifts, out, width, LENGTH: tl.constexpr, BN: tl.constexpr):
    cols = tl.program_id(0) * BN + tl.arange(0, BN)[None, :]
    offs = (tl.program_id(1) * LENGTH + tl.arange(0, LENGTH)[:, None]) * width + cols
    _, state = tl.associative_scan((tl.load(gains + offs), tl.load(shifts + offs)), 0, _compose)
    tl.store(out + offs, state)


def recurrence(batch, length, width):
    gains, shifts, out = (random(batch, length, width, dtype=torch.float32) for _ in range(3))
    gains = gains.sigmoid()

    def library():
        states = [shifts[:, 0]]
        for step in range(1, length):
            states.append(states[-1] * gains[:, step] + shifts[:, step])
        return torch.stack(states, 1)

    launch = partial(_recurrence[lambda config: (width // config["BN"], batch)], gains, shifts, out, width, length)
    return Workload(out, launch, [{"BN": 32}, {"BN": 64, "num_warps": 8}], library, 12 * out.numel())


@triton.jit
def _count_values(x, counts, BINS: tl.constexpr, BLOCK: tl.constexpr):
    found = tl.histogram(tl.load(x + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)), BINS)
    tl.store(counts + tl.program_id(0) * BINS + tl.arange(0, BINS), found)


def histogram(blocks, block, bins):
    x = torch.randint(bins, (blocks, block), dtype=torch.int32, device="cuda")
    out, ones = random(blocks, bins, dtype=torch.float32), torch.ones(blocks, block, device="cuda")
    launch = partial(_count_values[(blocks,)], x, out, bins, block)
    return Workload(
        out, launch, _BY_WARPS, lambda: torch.zeros_like(out).scatter_add_(1, x.long(), ones), 4 * x.numel()
    )


@triton.jit
def _max_pool(x, out, n, H, W, BLOCK: tl.constexpr):
    index = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    col, row, plane = index % W, index // W % H, index // (W * H)
    best = tl.full((BLOCK,), float("-inf"), x.dtype.element_ty)
    for down in tl.static_range(-1, 2):
        for right in tl.static_range(-1, 2):
            i, j = row + down, col + right
            inside = (index < n) & (i >= 0) & (i < H) & (j >= 0) & (j < W)
            best = tl.maximum(best, tl.load(x + (plane * H + i) * W + j, mask=inside, other=float("-inf")))
    tl.store(out + index, best, mask=index < n)


def max_pool(planes, height, width):
    x, out = (random(planes, height, width, dtype=torch.float32) for _ in range(2))
    launch = partial(_max_pool[lambda config: (cdiv(x.numel(), config["BLOCK"]),)], x, out, x.numel(), height, width)
    configs = [{"BLOCK": 256}, {"BLOCK": 1024}]
    return Workload(out, launch, configs, lambda: functional.max_pool2d(x, 3, 1, 1), 8 * x.numel())


@triton.jit
def _softmax_gradient(y, dy, dx, height, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    products = tl.zeros([ROWS, BLOCK], tl.float32)
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)[None, :]
        offs, live = rows * width + cols, (rows < height) & (cols < width)
        products += tl.load(y + offs, mask=live, other=0.0).to(tl.float32) * tl.load(dy + offs, mask=live, other=0.0)
    mean = tl.sum(products, 1, keep_dims=True)
    for start in range(0, width, BLOCK):
        cols = start + tl.arange(0, BLOCK)[None, :]
        offs, live = rows * width + cols, (rows < height) & (cols < width)
        tl.store(dx + offs, tl.load(y + offs, mask=live) * (tl.load(dy + offs, mask=live) - mean), mask=live)


def softmax_gradient(height, width):
    y, dy, dx = random(height, width).softmax(1), random(height, width), random(height, width)

    def launch(**config):
        _softmax_gradient[(cdiv(height, config["ROWS"]),)](y, dy, dx, height, width, **config)

    configs = [
        {"ROWS": 1, "BLOCK": 1024},
        {"ROWS": 4, "BLOCK": 256},
        {"ROWS": 16, "BLOCK": 64},
        {"ROWS": 8, "BLOCK": 512},
    ]
    return Workload(dx, launch, configs, lambda: y * (dy - (y * dy).sum(1, keepdim=True)), 6 * y.numel())


KINDS = {
    "memory/rms-norm-in-parts": (rms_norm, (16384, 5120), (2, 2576)),
    "memory/sum-under-a-lock": (locked_sum, (8192, 4096, 128), (4, 1024, 2)),
    "memory/dropout": (dropout, (1 << 26,), (2064,)),
    "memory/embedding": (embedding, (32768, 32000, 1024, False), (32, 50, 144, False)),
    "memory/embedding-backward": (embedding, (32768, 8000, 1024, True), (32, 10, 144, True)),
    "memory/column-sums": (column_sums, (8192, 16384), (200, 144)),
    "memory/argmax": (argmax, (16384, 8000), (3, 1008)),
    "memory/quantize": (quantize, (1 << 19,), (32,)),
    "memory/bias-gelu": (bias_gelu, (16384, 3072, 1), (5, 528, 1)),
    "memory/bias-gelu-planes": (bias_gelu, (256, 256, 784), (2, 3, 784)),
    "memory/rotate-pairs": (rotate_pairs, (16384, 32, 128), (2, 8, 128)),
    "memory/variance": (variance, (16384, 6144), (16, 1200)),
    "memory/top-8": (top_scores, (131072, 128, 8), (32, 128, 8)),
    "memory/matrix-vector": (matrix_vector, (16384, 8192), (32, 1200)),
    "memory/recurrence": (recurrence, (256, 64, 2048), (1, 64, 64)),
    "memory/histogram": (histogram, (8192, 4096, 256), (2, 1024, 256)),
    "memory/max-pool": (max_pool, (4096, 112, 112), (2, 20, 48)),
    "memory/softmax-gradient-odd": (softmax_gradient, (8191, 4099), (3, 1031)),
}
