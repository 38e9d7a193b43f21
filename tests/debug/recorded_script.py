"""A launch that uses most of what a recording has to carry. It runs under real Triton, and under tilekit.

To record it on a GPU: tilekit run --triton --record DIR tests/debug/recorded_script.py
"""

import enum
import math
import os
from typing import NamedTuple

import torch
import triton
import triton.language as tl

FLOOR = tl.constexpr(-30.0)


class Scaling(enum.Enum):
    NONE = 0
    BY_WIDTH = 1


BY_WIDTH = tl.constexpr(Scaling.BY_WIDTH)


class Strides(NamedTuple):
    source: int
    target: int


@triton.constexpr_function
def root_of(width):
    return math.sqrt(width)


@triton.jit
def softened(row, floor=FLOOR):
    shifted = tl.maximum(row - tl.max(row, 0), floor)
    return tl.exp(shifted) / tl.sum(tl.exp(shifted), 0)


@triton.jit
def softmax(x_ptr, out_ptr, strides, width, bias_ptr, FINISH: tl.constexpr, SCALING: tl.constexpr, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    columns = tl.arange(0, BLOCK)
    x = tl.load(x_ptr + row * strides.source + columns, mask=columns < width, other=-float("inf")).to(tl.float32)
    if bias_ptr is not None:
        x += tl.load(bias_ptr + columns)
    if SCALING == BY_WIDTH:
        x = x / root_of(BLOCK)
    tl.store(out_ptr + row * strides.target + columns, FINISH(x), mask=columns < width)


def main():
    torch.manual_seed(0)
    both = torch.randn(6, 64).to(os.environ.get("DEVICE", "cuda"), torch.float16)
    x, out = both[:, 2:26], both[:, 32:56]
    softmax[(6,)](x, out, Strides(64, 64), 24, None, FINISH=softened, SCALING=Scaling.BY_WIDTH, BLOCK=32)
    torch.testing.assert_close(out.float(), torch.softmax(x.float() / math.sqrt(32), 1), atol=1e-3, rtol=1e-2)
    assert tl.__name__ != "triton.language" or type(tl) is type(os), "Triton's compiler takes only plain modules"


if __name__ == "__main__":
    main()
