"""Kernels that are slow on purpose, each in one way, and the same with the advice followed.

A case gives `launch(**changes)`. Where the first advice sets constexprs or options, those are what is changed. Where it
takes editing the source or the tensors, the case's `cure` is that edit, made in advance.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch

import tilekit
import tilekit.language as tl
from tilekit import cdiv
from tilekit.profiling.ideas import Cause


class Case(NamedTuple):
    """`make(scale)` allocates, with the long axes divided by `scale`."""

    cause: Cause
    make: Callable[[int], Callable[..., None]]
    cure: dict


CASES = {}


def slowed(cause, **cure):
    def register(make):
        CASES[make.__name__.replace("_", "-")] = Case(cause, make, cure)
        return make

    return register


def random(*shape, dtype=torch.float16):
    return torch.randn(*shape, device="cuda").to(dtype)


@tilekit.jit
def row_sums(x, out, width, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    rows = tl.program_id(0) * ROWS + tl.arange(0, ROWS)
    total = tl.zeros((ROWS, BLOCK), tl.float32)
    for start in range(0, width, BLOCK):
        total += tl.load(x + rows[:, None] * width + start + tl.arange(0, BLOCK)[None, :])
    tl.store(out + rows, tl.sum(total, 1))


@slowed(Cause.FEW_PROGRAMS, ROWS=4)
def too_many_rows_in_a_program(scale):
    x, out = random(512, 65536 // scale), random(512)
    kernel = row_sums[lambda config: (512 // config["ROWS"],)]
    return lambda **changes: kernel(x, out, x.shape[1], **{"ROWS": 64, "BLOCK": 128} | changes)


@tilekit.jit
def split_sums(x, out, width, SPLITS: tl.constexpr, BLOCK: tl.constexpr):
    row, part = tl.program_id(0), width // SPLITS
    total = tl.zeros((BLOCK,), tl.float32)
    for start in range(tl.program_id(1) * part, (tl.program_id(1) + 1) * part, BLOCK):
        total += tl.load(x + row * width + start + tl.arange(0, BLOCK))
    tl.atomic_add(out + row, tl.sum(total), sem="relaxed")


@slowed(Cause.FEW_PROGRAMS, SPLITS=32)
def a_reduction_that_is_not_split(scale):
    x, out = random(4, (1 << 23) // scale), random(4, dtype=torch.float32)
    kernel = split_sums[lambda config: (4, config["SPLITS"])]
    return lambda **changes: kernel(x, out, x.shape[1], **{"SPLITS": 1, "BLOCK": 2048} | changes)


@tilekit.jit
def scaled(x, out, n, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, 2 * tl.load(x + offsets, mask=offsets < n), mask=offsets < n)


@slowed(Cause.TILE_SIZE, BLOCK=1024)
def tiny_blocks(scale):
    x, out = random((1 << 25) // scale**2), random((1 << 25) // scale**2)
    kernel = scaled[lambda config: (cdiv(len(x), config["BLOCK"]),)]
    return lambda **changes: kernel(x, out, len(x), **{"BLOCK": 16} | changes)


@tilekit.jit
def matmul(
    a, b, c, N, K, b_k, b_n, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, PRECISION: tl.constexpr = "tf32"
):
    rows = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    cols = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    depth = tl.arange(0, BK)
    acc = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        left = tl.load(a + rows * K + start + depth[None, :])
        right = tl.load(b + (start + depth[:, None]) * b_k + cols * b_n)
        acc = tl.dot(left, right, acc, input_precision=PRECISION)
    tl.store(c + rows * N + cols, acc)


def product(scale, dtype, is_transposed=False, **config):
    side, depth = max(256, 4096 // scale), max(256, 2048 // scale)
    a, by_rows, c = random(side, depth, dtype=dtype), random(depth, side, dtype=dtype), random(side, side)
    by_columns = by_rows.T.contiguous().T
    kernel = matmul[lambda config: (side // config["BM"], side // config["BN"])]

    def launch(transposed=is_transposed, **changes):
        b = by_columns if transposed else by_rows
        kernel(a, b, c, side, depth, *b.stride(), **{"BM": 128, "BN": 128, "BK": 64} | config | changes)

    return launch


@slowed(Cause.TILE_SIZE, BM=128, BN=128)
def small_matmul_tiles(scale):
    return product(scale, torch.float16, BM=32, BN=32)


@slowed(Cause.SPILLS, num_warps=8)
def too_few_warps_for_the_accumulator(scale):
    x, out = random(8192 // scale, 16384), random(8192 // scale)
    kernel = row_sums[lambda config: (len(x) // config["ROWS"],)]
    return lambda **changes: kernel(x, out, x.shape[1], **{"ROWS": 4, "BLOCK": 8192, "num_warps": 2} | changes)


@slowed(Cause.PIPELINING, num_stages=3)
def no_pipelining(scale):
    return product(scale, torch.float16, BN=256, num_warps=8, num_stages=1)


@slowed(Cause.OPERAND_LAYOUT, transposed=True)
def an_operand_that_must_be_transposed(scale):
    return product(scale, torch.float8_e4m3fn, BK=128, BN=256, num_warps=8)


@slowed(Cause.DOT_PRECISION, PRECISION="tf32")
def no_tensor_cores(scale):
    return product(scale, torch.float32, True, BM=64, BN=64, BK=16, PRECISION="ieee")


@tilekit.jit(do_not_specialize=["stride"])
def unaligned_matmul(a, b, c, stride, PROMISED: tl.constexpr, K: tl.constexpr):
    if PROMISED:
        stride = tl.multiple_of(stride, 16)
    rows = tl.program_id(0) * 64 + tl.arange(0, 64)[:, None]
    cols = tl.program_id(1) * 128 + tl.arange(0, 128)[None, :]
    acc = tl.zeros((64, 128), tl.float32)
    for start in range(0, K, 32):
        depth = start + tl.arange(0, 32)
        acc = tl.dot(tl.load(a + rows * stride + depth[None, :]), tl.load(b + depth[:, None] * stride + cols), acc)
    tl.store(c + rows * stride + cols, acc)


@slowed(Cause.ALIGNMENT, PROMISED=True)
def a_stride_that_may_be_odd(scale):
    side = max(128, 2048 // scale)
    a, b, c = (random(side, side) for _ in range(3))
    return lambda PROMISED=False: unaligned_matmul[(side // 64, side // 128)](a, b, c, side, PROMISED, side)


@tilekit.jit
def softplus(x, out, DTYPE: tl.constexpr):
    offsets = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(out + offsets, tl.log(1 + tl.exp(tl.load(x + offsets).to(DTYPE))))


@slowed(Cause.FLOAT64, DTYPE=tl.float32)
def float64_by_accident(scale):
    x, out = random((1 << 26) // scale**2), random((1 << 26) // scale**2)
    return lambda DTYPE=tl.float64: softplus[(len(x) // 1024,)](x, out, DTYPE)


@tilekit.jit
def checkerboard(out, width, height, depth):
    index = tl.program_id(0).to(tl.int64) * 1024 + tl.arange(0, 1024)
    tl.store(out + index, (index % width + index // width % height + index // width // height % depth) & 1)


@slowed(Cause.DIVISION, constant=True)
def dividing_by_arguments(scale):
    out = torch.empty((1 << 26) // scale**2, dtype=torch.float16, device="cuda")

    def launch(constant=False):
        checkerboard[(len(out) // 1024,)](out, *map(tl.constexpr if constant else int, (256, 64, 32)))

    return launch


@tilekit.jit
def total(x, out, REDUCES: tl.constexpr):
    values = tl.load(x + tl.program_id(0) * 4096 + tl.arange(0, 4096))
    if REDUCES:
        tl.atomic_add(out, tl.sum(values), sem="relaxed")
    else:
        tl.atomic_add(out + tl.zeros((4096,), tl.int32), values, sem="relaxed")


@slowed(Cause.ATOMICS, REDUCES=True)
def an_atomic_for_each_element(scale):
    x, out = random(max(4096, (1 << 22) // scale**2), dtype=torch.float32), random(1, dtype=torch.float32)
    return lambda REDUCES=False: total[(len(x) // 4096,)](x, out, REDUCES)


@tilekit.jit
def column_sums(x, out, height, width, COLUMNS: tl.constexpr):
    total = tl.zeros((4096 // COLUMNS, COLUMNS), tl.float32)
    columns = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    for start in range(0, height, 4096 // COLUMNS):
        total += tl.load(x + (start + tl.arange(0, 4096 // COLUMNS)[:, None]) * width + columns[None, :])
    tl.store(out + columns, tl.sum(total, 0))


@tilekit.jit
def column_sum(x, out, height, width):
    total = tl.zeros((1024,), tl.float32)
    for start in range(0, height, 1024):
        total += tl.load(x + (start + tl.arange(0, 1024)) * width + tl.program_id(0))
    tl.store(out + tl.program_id(0), tl.sum(total))


@slowed(Cause.SCATTERED_ACCESS, tiled=True)
def a_program_for_each_column(scale):
    x, out = random(max(1024, 4096 // scale), 16384 // scale), random(16384 // scale)

    def launch(tiled=False):
        if tiled:
            column_sums[(len(out) // 32,)](x, out, *x.shape, 32)
        else:
            column_sum[(len(out),)](x, out, *x.shape)

    return launch
