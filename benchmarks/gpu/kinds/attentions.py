"""Attention's other forms: backward, over sequences of many lengths, from a paged cache, and through descriptors."""

from functools import partial

import torch
import torch.nn.functional as functional
import triton
import triton.language as tl
from triton import cdiv
from workloads import Workload, random

_LOG2_E = tl.constexpr(1.4426950408889634)
_WIDE = {"BM": 128, "BN": 128, "num_warps": 8, "num_stages": 3}
_FORWARD = [{"BM": 128, "BN": 64, "num_warps": 8, "num_stages": 3}, {"BM": 64, "BN": 64, "num_stages": 2}]


@triton.jit
def _absorb(acc, top, total, scores, values):
    new_top = tl.maximum(top, tl.max(scores, 1))
    weights, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
    acc = acc * decay[:, None] + tl.dot(weights.to(values.dtype), values)
    return acc, new_top, total * decay + tl.sum(weights, 1)


@triton.jit
def _nothing_seen(BM: tl.constexpr, D: tl.constexpr):
    return tl.zeros((BM, D), tl.float32), tl.full((BM,), -1e30, tl.float32), tl.zeros((BM,), tl.float32)


@triton.jit
def _key_gradients(q, k, v, do, lse, delta, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, dims = tl.program_id(1) * length, tl.arange(0, D)
    tile = (head + tl.program_id(0) * BN + tl.arange(0, BN))[:, None] * D + dims[None, :]
    keys, values = tl.load(k + tile), tl.load(v + tile)
    dk, dv = tl.zeros((BN, D), tl.float32), tl.zeros((BN, D), tl.float32)
    for start in range(0, length, BM):
        rows = head + start + tl.arange(0, BM)
        queries = tl.load(q + rows[None, :] * D + dims[:, None])
        weights = tl.exp2((tl.dot(keys, queries) * scale - tl.load(lse + rows)[None, :]) * _LOG2_E)
        incoming = tl.load(do + rows[:, None] * D + dims[None, :])
        dv += tl.dot(weights.to(incoming.dtype), incoming)
        slopes = weights * (tl.dot(values, tl.trans(incoming)) - tl.load(delta + rows)[None, :])
        dk += tl.dot(slopes.to(queries.dtype), tl.trans(queries))
    tl.store(out + tile, dk * scale)
    tl.store(out + tl.num_programs(1) * length * D + tile, dv)


@triton.jit
def _query_gradients(q, k, v, do, lse, delta, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, dims = tl.program_id(1) * length, tl.arange(0, D)
    rows = head + tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    tile = rows * D + dims[None, :]
    queries, incoming, shift, mean = tl.load(q + tile), tl.load(do + tile), tl.load(lse + rows), tl.load(delta + rows)
    dq = tl.zeros((BM, D), tl.float32)
    for start in range(0, length, BN):
        turned = (head + start + tl.arange(0, BN))[None, :] * D + dims[:, None]
        keys = tl.load(k + turned)
        weights = tl.exp2((tl.dot(queries, keys) * scale - shift) * _LOG2_E)
        slopes = weights * (tl.dot(incoming, tl.load(v + turned)) - mean)
        dq += tl.dot(slopes.to(keys.dtype), tl.trans(keys))
    tl.store(out + tile, dq * scale)


def backward(heads, length, size, of_keys):
    q, k, v, do = (random(heads, length, size) for _ in range(4))
    scores = (q @ k.mT).float() * size**-0.5
    weights = scores.softmax(2).half()
    lse, delta = scores.logsumexp(2), ((weights @ v).float() * do).sum(2)

    def library():
        slopes = (weights * (do @ v.mT - delta[..., None])).half()
        return torch.cat([slopes.mT @ q * size**-0.5, weights.mT @ do]) if of_keys else slopes @ k * size**-0.5

    kernel, own, other = (_key_gradients, "BN", "BM") if of_keys else (_query_gradients, "BM", "BN")
    configs = [{own: 128, other: 32, "num_stages": 5}, {own: 128, other: 64, "num_warps": 8}, {own: 64, other: 64}]
    out = random((1 + of_keys) * heads, length, size)
    launch = kernel[lambda config: (length // config[own], heads)]
    launch = partial(launch, q, k, v, do, lse, delta, out, length, size**-0.5, size)
    return Workload(out, launch, configs, library, (8 if of_keys else 6) * heads * length**2 * size)


@triton.jit
def _slopes(scores, incoming, lse, delta, is_seen, scale, DIAGONAL: tl.constexpr):
    weights = tl.exp2((scores * scale - lse) * _LOG2_E)
    if DIAGONAL:
        weights = tl.where(is_seen, weights, 0.0)
    return weights.to(tl.float16), (weights * (incoming - delta)).to(tl.float16)


@triton.jit
def _causal_gradients(q, k, v, do, lse, delta, out, length, scale, D: tl.constexpr, OWN: tl.constexpr, B: tl.constexpr):
    """One program has all three gradients of its rows, and takes the diagonal in smaller steps."""
    head, first, dims = tl.program_id(1) * length, tl.program_id(0) * OWN, tl.arange(0, D)
    own, whole = head + first + tl.arange(0, OWN)[:, None], tl.num_programs(1) * length * D
    tile = own * D + dims[None, :]
    keys, values = tl.load(k + tile), tl.load(v + tile)
    dk, dv = tl.zeros((OWN, D), tl.float32), tl.zeros((OWN, D), tl.float32)
    for part in tl.static_range(2):
        for start in range(first + part * OWN, length if part else first + OWN, B // (2 - part)):
            rows = head + start + tl.arange(0, B // (2 - part))
            queries, incoming = tl.load(q + rows[None, :] * D + dims[:, None]), tl.load(do + rows[:, None] * D + dims)
            shift, mean = tl.load(lse + rows)[None, :], tl.load(delta + rows)[None, :]
            products = tl.dot(keys, queries), tl.dot(values, incoming.T)
            weights, slopes = _slopes(*products, shift, mean, rows[None, :] >= own, scale, part == 0)
            dv += tl.dot(weights, incoming)
            dk += tl.dot(slopes, queries.T)
    tl.store(out + whole + tile, dk * scale)
    tl.store(out + 2 * whole + tile, dv)
    queries, incoming, shift, mean = tl.load(q + tile), tl.load(do + tile), tl.load(lse + own), tl.load(delta + own)
    dq = tl.zeros((OWN, D), tl.float32)
    for part in tl.static_range(2):
        for start in range(0 if part else first, first if part else first + OWN, B // (2 - part)):
            cols = head + start + tl.arange(0, B // (2 - part))[None, :]
            turned = tl.load(k + cols * D + dims[:, None])
            products = tl.dot(queries, turned), tl.dot(incoming, tl.load(v + cols * D + dims[:, None]))
            dq += tl.dot(_slopes(*products, shift, mean, own >= cols, scale, part == 0)[1], turned.T)
    tl.store(out + tile, dq * scale)


def causal_backward(heads, length, size):
    q, k, v, do = (random(heads, length, size) for _ in range(4))
    is_hidden = torch.ones(length, length, dtype=torch.bool, device="cuda").triu(1)
    scores = ((q @ k.mT).float() * size**-0.5).masked_fill(is_hidden, float("-inf"))
    weights = scores.softmax(2).half()
    lse, delta = scores.logsumexp(2), ((weights @ v).float() * do).sum(2)

    def library():
        slopes = (weights * (do @ v.mT - delta[..., None])).half()
        return torch.cat([slopes @ k * size**-0.5, slopes.mT @ q * size**-0.5, weights.mT @ do])

    configs = [{"OWN": 128, "B": 32, "num_stages": 5}, {"OWN": 128, "B": 64, "num_warps": 8}]
    out, launch = random(3 * heads, length, size), _causal_gradients[(length // 128, heads)]
    launch = partial(launch, q, k, v, do, lse, delta, out, length, size**-0.5, size)
    return Workload(out, launch, configs, library, 7 * heads * length**2 * size)


@triton.jit
def _in_two_parts(q, k, v, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """A head size of 1.5 D, which is no power of two."""
    head, wide, narrow = tl.program_id(1) * length, tl.arange(0, D)[None, :], D + tl.arange(0, D // 2)[None, :]
    rows = (head + tl.program_id(0) * BM + tl.arange(0, BM))[:, None] * (D + D // 2)
    queries, more_queries = tl.load(q + rows + wide), tl.load(q + rows + narrow)
    acc, top, total = _nothing_seen(BM, D)
    more = tl.zeros((BM, D // 2), tl.float32)
    for start in range(0, length, BN):
        cols = (head + start + tl.arange(0, BN))[:, None] * (D + D // 2)
        scores = tl.dot(queries, tl.load(k + cols + wide).T)
        scores = tl.dot(more_queries, tl.load(k + cols + narrow).T, scores) * (scale * _LOG2_E)
        new_top = tl.maximum(top, tl.max(scores, 1))
        weights, decay = tl.exp2(scores - new_top[:, None]), tl.exp2(top - new_top)
        top, total = new_top, total * decay + tl.sum(weights, 1)
        acc = tl.dot(weights.to(queries.dtype), tl.load(v + cols + wide), acc * decay[:, None])
        more = tl.dot(weights.to(queries.dtype), tl.load(v + cols + narrow), more * decay[:, None])
    tl.store(out + rows + wide, acc / total[:, None])
    tl.store(out + rows + narrow, more / total[:, None])


def in_two_parts(heads, length, size):
    q, k, v, out = (random(1, heads, length, size) for _ in range(4))
    launch = _in_two_parts[lambda config: (length // config["BM"], heads)]
    launch = partial(launch, q, k, v, out, length, size**-0.5, size * 2 // 3)
    library = partial(functional.scaled_dot_product_attention, q, k, v)
    return Workload(out, launch, [_WIDE, *_FORWARD], library, 4 * heads * length**2 * size)


@triton.jit
def _packed(q, k, v, out, starts, scale, H: tl.constexpr, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    begin, first = tl.load(starts + tl.program_id(2)), tl.program_id(0) * BM
    length = tl.load(starts + tl.program_id(2) + 1) - begin
    if first >= length:
        return
    rows, dims, base = first + tl.arange(0, BM)[:, None], tl.arange(0, D), (begin * H + tl.program_id(1)) * D
    tile = base + rows * H * D + dims[None, :]
    queries = tl.load(q + tile, mask=rows < length, other=0.0)
    acc, top, total = _nothing_seen(BM, D)
    for start in range(0, tl.minimum(first + BM, length), BN):
        cols = start + tl.arange(0, BN)
        keys = tl.load(k + base + cols[None, :] * H * D + dims[:, None], mask=cols[None, :] < length, other=0.0)
        scores = tl.where(rows >= cols[None, :], tl.dot(queries, keys) * scale, float("-inf"))
        values = tl.load(v + base + cols[:, None] * H * D + dims[None, :], mask=cols[:, None] < length, other=0.0)
        acc, top, total = _absorb(acc, top, total, scores, values)
    tl.store(out + tile, acc / total[:, None], mask=rows < length)


def packed(lengths, heads, size):
    q, k, v, out = (random(sum(lengths), heads, size) for _ in range(4))
    starts = torch.tensor([0, *lengths], device="cuda").cumsum(0).int()

    def library():
        sequences = zip(*(each.transpose(0, 1)[None].split(lengths, 2) for each in (q, k, v)), strict=True)
        results = [functional.scaled_dot_product_attention(*each, is_causal=True) for each in sequences]
        return torch.cat(results, 2)[0].transpose(0, 1)

    launch = _packed[lambda config: (cdiv(max(lengths), config["BM"]), heads, len(lengths))]
    launch = partial(launch, q, k, v, out, starts, size**-0.5, heads, size)
    return Workload(out, launch, _FORWARD, library, 2 * heads * size * sum(each**2 for each in lengths))


@triton.jit
def _decode(q, k, v, out, pages, length, scale, GROUP: tl.constexpr, D: tl.constexpr, BN: tl.constexpr):
    rows, dims = tl.arange(0, 16)[:, None], tl.arange(0, D)
    tile = (tl.program_id(0) * GROUP + rows) * D + dims[None, :]
    queries = tl.load(q + tile, mask=rows < GROUP, other=0.0)
    acc, top, total = _nothing_seen(16, D)
    for start in range(0, length, BN):
        cols = start + tl.arange(0, BN)
        live = cols < length
        slots = tl.load(pages + (tl.program_id(0) * length + cols) // 16, mask=live, other=0) * 16 + cols % 16
        keys = tl.load(k + slots[None, :] * D + dims[:, None], mask=live[None, :], other=0.0)
        scores = tl.where(live[None, :], tl.dot(queries, keys) * scale, float("-inf"))
        values = tl.load(v + slots[:, None] * D + dims[None, :], mask=live[:, None], other=0.0)
        acc, top, total = _absorb(acc, top, total, scores, values)
    tl.store(out + tile, acc / total[:, None], mask=rows < GROUP)


def paged_decode(sequences, length, group, size):
    q, out = random(1, sequences, group, size), random(1, sequences, group, size)
    k, v = (random(sequences * length // 16, 16, size) for _ in range(2))
    pages = torch.randperm(len(k), device="cuda").int()
    in_order = [each[pages].view(1, sequences, length, size) for each in (k, v)]
    launch = partial(_decode[(sequences,)], q, k, v, out, pages, length, size**-0.5, group, size)
    library = partial(functional.scaled_dot_product_attention, q, *in_order)
    return Workload(out, launch, [{"BN": 32}, {"BN": 64, "num_stages": 2}], library, 4 * group * k.numel())


@triton.jit
def _biased(q, k, v, bias, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    head, first = tl.program_id(1) * length * D, tl.program_id(0) * BM
    queries = tl.load(tl.make_block_ptr(q + head, (length, D), (D, 1), (first, 0), (BM, D), (1, 0)))
    keys = tl.make_block_ptr(k + head, (D, length), (1, D), (0, 0), (D, BN), (0, 1))
    values = tl.make_block_ptr(v + head, (length, D), (D, 1), (0, 0), (BN, D), (1, 0))
    biases = tl.make_block_ptr(bias, (length, length), (length, 1), (first, 0), (BM, BN), (1, 0))
    acc, top, total = _nothing_seen(BM, D)
    for _ in range(0, length, BN):
        scores = tl.dot(queries, tl.load(keys)) * scale + tl.load(biases)
        acc, top, total = _absorb(acc, top, total, scores, tl.load(values))
        keys, values, biases = tl.advance(keys, (0, BN)), tl.advance(values, (BN, 0)), tl.advance(biases, (0, BN))
    result = (acc / total[:, None]).to(queries.dtype)
    tl.store(tl.make_block_ptr(out + head, (length, D), (D, 1), (first, 0), (BM, D), (1, 0)), result)


def biased(heads, length, size):
    q, k, v, out = (random(1, heads, length, size) for _ in range(4))
    bias = random(length, length)
    launch = _biased[lambda config: (length // config["BM"], heads)]
    launch = partial(launch, q, k, v, bias, out, length, size**-0.5, size)
    library = partial(functional.scaled_dot_product_attention, q, k, v, bias)
    return Workload(out, launch, _FORWARD, library, 4 * heads * length**2 * size)


@triton.jit
def _described(q, k, v, out, length, scale, D: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    rows, head = tl.num_programs(1) * length, tl.program_id(1) * length
    keys = tl.make_tensor_descriptor(k, [rows, D], [D, 1], [BN, D])
    values = tl.make_tensor_descriptor(v, [rows, D], [D, 1], [BN, D])
    corner = [head + tl.program_id(0) * BM, 0]
    queries = tl.make_tensor_descriptor(q, [rows, D], [D, 1], [BM, D]).load(corner)
    acc, top, total = _nothing_seen(BM, D)
    for start in range(head, head + length, BN):
        scores = tl.dot(queries, keys.load([start, 0]).T) * scale
        acc, top, total = _absorb(acc, top, total, scores, values.load([start, 0]))
    tl.make_tensor_descriptor(out, [rows, D], [D, 1], [BM, D]).store(corner, (acc / total[:, None]).to(queries.dtype))


def described(heads, length, size):
    triton.set_allocator(lambda count, *_: torch.empty(count, dtype=torch.int8, device="cuda"))
    q, k, v, out = (random(1, heads, length, size) for _ in range(4))
    launch = partial(_described[lambda config: (length // config["BM"], heads)], q, k, v, out, length, size**-0.5, size)
    library = partial(functional.scaled_dot_product_attention, q, k, v)
    return Workload(out, launch, [_WIDE, *_FORWARD], library, 4 * heads * length**2 * size)


KINDS = {
    "attention/backward-keys-d64": (backward, (32, 4096, 64, True), (1, 256, 64, True)),
    "attention/backward-keys-d128": (backward, (32, 4096, 128, True), (1, 128, 128, True)),
    "attention/backward-queries": (backward, (32, 4096, 128, False), (1, 256, 128, False)),
    "attention/backward-causal-d64": (causal_backward, (32, 4096, 64), (1, 256, 64)),
    "attention/backward-causal-d128": (causal_backward, (32, 4096, 128), (1, 128, 128)),
    "attention/d96-in-two-parts": (in_two_parts, (32, 4096, 96), (1, 384, 96)),
    "attention/packed-causal": (packed, ([3000, 517, 4096, 1200, 2049, 77], 32, 128), ([150, 37], 1, 128)),
    "attention/paged-decode": (paged_decode, (512, 2000, 4, 128), (2, 208, 4, 128)),
    "attention/biased": (biased, (64, 2048, 64), (1, 256, 64)),
    "attention/descriptors": (described, (32, 4096, 128), (1, 256, 128)),
}
