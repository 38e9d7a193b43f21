"""A library of helpers, one with the name of a function that own_kernels.py imports, and a twin of a kernel there."""

import triton
import triton.language as tl


@triton.jit
def rsqrt(x):
    return tl.rsqrt(tl.maximum(x, 4.0))


@triton.jit
def gate(x):
    return x * rsqrt(x)


renamed = gate


@triton.jit
def gated_copy(x_ptr, out_ptr):
    tl.store(out_ptr + tl.arange(0, 8), renamed(tl.load(x_ptr + tl.arange(0, 8))))
