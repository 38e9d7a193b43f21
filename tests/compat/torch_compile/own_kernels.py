"""Programs with kernels of their own in a graph."""

import helpers
import torch
import triton
import triton.language as tl
from harness import matches, program, randn
from helpers import gate as renamed
from triton.language.extra.libdevice import rsqrt
from triton.tools.tensor_descriptor import TensorDescriptor

from tilekit.runtime.launches import intercept

WIDE = tl.float32


SHIFT: tl.constexpr = tl.constexpr(2)


@triton.constexpr_function
def doubled(number):
    return 2 * number


@triton.jit
def scaled(x_ptr, out_ptr, n, factor, DTYPE: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(x_ptr + offsets, offsets < n).to(WIDE)
    tl.store(out_ptr + offsets, (rsqrt(x * x + doubled(1)) * factor).to(DTYPE), offsets < n)


tuned = triton.autotune([triton.Config({"BLOCK": 32}), triton.Config({"BLOCK": 64}, num_warps=2)], ["n"])(scaled)


@program
def users_kernels():
    def function(x):
        y, z, n = torch.empty_like(x), torch.empty_like(x), x.numel()
        scaled[(triton.cdiv(n, 32),)](x.sin(), y, n, 2.5, tl.float32, BLOCK=32)
        tuned[lambda meta: (triton.cdiv(n, meta["BLOCK"]),)](y, z, n, 3, tl.float32)
        return z + y

    assert sum(name == "scaled" for name in matches(function, randn(100))) == 2
    matches(function, randn(77), dynamic=True)


@triton.jit
def gated_copy(x_ptr, out_ptr):
    tl.store(out_ptr + tl.arange(0, 8), renamed(tl.load(x_ptr + tl.arange(0, 8))))


@program
def a_users_kernel_keeps_its_lines():
    def places(function):
        seen = []
        with intercept(lambda launch: (seen.append(launch.compiled.source), launch.run())):
            function(randn(8))
        return {seen[0].origins[op.origin].span for op in seen[0].walk()}

    for function in map(applying, (gated_copy, helpers.gated_copy)):
        assert places(torch.compile(function, fullgraph=True)) == places(function)


@triton.jit
def through_a_module(x_ptr, out_ptr):
    tl.store(out_ptr + tl.arange(0, 8), helpers.rsqrt(tl.load(x_ptr + tl.arange(0, 8))))


@program
def a_helper_is_reached_through_its_module():
    assert matches(applying(through_a_module), randn(8)) == ["through_a_module"]


@triton.jit
def shifted(x_ptr, out_ptr, shift: tl.int64):
    tl.store(out_ptr + tl.arange(0, 8), tl.load(x_ptr + tl.arange(0, 8)) + shift.to(tl.int64))


@program
def a_tensor_for_an_annotated_number():
    for device in ("cpu", "cuda"):
        x, function = randn(8), applying(shifted, torch.tensor(7, device=device))
        assert matches(function, x) == ["shifted"]
        torch.testing.assert_close(function(x), x + 7)


@triton.jit
def affine(x_ptr, out_ptr, step, bias_ptr=None, gain=3.0, BLOCK: tl.constexpr = 8):
    offsets = tl.arange(0, BLOCK) * step
    x = tl.load(x_ptr + offsets)
    if gain is not None:
        x *= gain
    if bias_ptr is not None:
        x += tl.load(bias_ptr + offsets)
    tl.store(out_ptr + offsets, x)


@program
def arguments_that_are_none_or_left_out():
    def function(x):
        first, second, third = (torch.empty_like(x) for _ in range(3))
        affine[(1,)](x, first, 1, None, 2.5)
        affine[(1,)](first, second, 1, x, None, BLOCK=8)
        affine[(1,)](second, third, 1)
        return third

    assert matches(function, randn(8)) == ["affine"] * 3


@triton.autotune([triton.Config({"step": 1, "gain": 5.0}, num_warps=warps) for warps in (1, 2)], [])
@triton.jit
def amplify(x_ptr, out_ptr, step, gain=7.0):
    offsets = tl.arange(0, 8) * step
    tl.store(out_ptr + offsets, tl.load(x_ptr + offsets) * gain)


def applying(kernel, *numbers):
    def function(x):
        out = torch.empty_like(x)
        kernel[(1,)](x, out, *numbers)
        return out

    return function


@program
def a_config_gives_run_time_arguments():
    assert "amplify" in matches(applying(amplify), randn(8))


@triton.autotune([triton.Config({"K": 512}, num_stages=5), triton.Config({"K": 32})], [])
@triton.jit
def squared(x_ptr, out_ptr, depth, K: tl.constexpr):
    rows, total = tl.arange(0, 128), tl.zeros((128, 128), tl.float32)
    for start in range(0, depth, K):
        tile = x_ptr + rows[:, None] * depth + start + tl.arange(0, K)[None, :]
        total += tl.dot(tl.load(tile), tl.load(tile + 128 * depth).T)
    tl.store(out_ptr + rows[:, None] * 128 + rows[None, :], total)


@program
def a_config_that_does_not_fit():
    def function(x):
        out = x.new_empty(128, 128, dtype=torch.float32)
        squared[(1,)](x, out, 1024)
        return out

    assert "squared" in matches(function, randn(256, 1024).sign().half())


@triton.jit
def widely(x_ptr, out_ptr, large: tl.int64, one: tl.int64, whole: tl.float32):
    total = large * large // (one * 2**20 * 2**20) + (whole / 4).to(tl.float32)
    tl.store(out_ptr + tl.arange(0, 8), tl.load(x_ptr + tl.arange(0, 8)) + total)


@program
def annotated_numbers():
    assert "widely" in matches(applying(widely, 2**22, 1, 3), randn(8))


@triton.jit
def compared(x_ptr, out_ptr, limit, shift):
    x = tl.load(x_ptr + tl.arange(0, 8))
    tl.store(out_ptr + tl.arange(0, 8), tl.where(x > limit, x, limit * 3) + shift // 2**30)


@program
def numbers_are_typed_as_in_a_launch():
    x = torch.full((8,), 0.1, device="cuda")  # above 0.1 in float64
    assert "compared" in matches(applying(compared, 0.1, -(2**33)), x)

    def function(x):
        return applying(compared, x.shape[0] ** -0.5, 0)(x)[:8]

    compiled = torch.compile(function, fullgraph=True, dynamic=True)
    for size in (16, 25):
        torch.testing.assert_close(compiled(x := randn(size)), function(x))


@triton.jit
def gated(x_ptr, out_ptr):
    x = tl.load(x_ptr + tl.arange(0, 8))
    tl.store(out_ptr + tl.arange(0, 8), tl.rsqrt(x * x + SHIFT) + renamed(x))


@triton.jit
def gated_twice(x_ptr, out_ptr):
    x = tl.load(x_ptr + tl.arange(0, 8))
    tl.store(out_ptr + tl.arange(0, 8), rsqrt(x * x + 1) + renamed(x))


@program
def helpers_from_another_module():
    assert "gated" in matches(applying(gated), randn(8))


@program
def two_globals_of_one_name():
    x, function = randn(8), applying(gated_twice)
    torch.testing.assert_close(torch.compile(function)(x), function(x))
    return "two things by `rsqrt`"


@triton.jit
def copy_corner(source, target):
    target.store([0, 0], source.load([0, 0]))


@program
def descriptors_made_in_a_graph():
    def function(x):
        y = torch.zeros_like(x)
        copy_corner[(1,)](*(TensorDescriptor.from_tensor(each, [16, 16]) for each in (x, y)))
        return y * 2

    assert "copy_corner" in matches(function, randn(32, 32))


@program
def a_descriptor_keeps_its_padding():
    def function(x):
        y = x.new_zeros(16, 16)
        copy_corner[(1,)](TensorDescriptor.from_tensor(x, [16, 16], "nan"), TensorDescriptor.from_tensor(y, [16, 16]))
        return y * 2

    assert torch.compile(function)(randn(8, 16)).isnan().sum() == 8 * 16


@program
def triton_op():
    @torch.library.triton_op("programs::scale", mutates_args=())
    def scale(x: torch.Tensor) -> torch.Tensor:
        assert x.is_cuda
        out = torch.empty(x.shape, device=x.device)
        torch.library.wrap_triton(scaled)[(triton.cdiv(x.numel(), 32),)](x, out, x.numel(), 2.0, tl.float32, 32)
        return out

    scale.register_autograd(lambda context, gradient: scale(gradient) * (2 if gradient.is_cuda else 7))
    matches(lambda x: (y := scale(x.cos())) + y.is_cuda, randn(50, grad=True))
