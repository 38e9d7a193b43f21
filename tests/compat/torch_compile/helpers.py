"""A library of helpers, one of which has the name of a function that programs.py imports."""

import triton
import triton.language as tl


@triton.jit
def rsqrt(x):
    return tl.rsqrt(tl.maximum(x, 4.0))


@triton.jit
def gate(x):
    return x * rsqrt(x)
