"""Programs under `torch.compile`, each compared with eager PyTorch: `tilekit run programs.py [NAME...]`.

They are the same with a GPU and without. Dynamo keeps state that outlives `activated`, so they have their own process.
"""

import contextlib
import copy
import io
import json
import sys
import traceback
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from helpers import gate as renamed
from torch import nn
from torch.utils._pytree import tree_leaves
from triton.language.extra.libdevice import rsqrt
from triton.tools.tensor_descriptor import TensorDescriptor

from tilekit.compat.notices import say_once
from tilekit.errors import TilekitError
from tilekit.inspection.source import SourceFiles
from tilekit.runtime.backends import has_gpu
from tilekit.runtime.compiling import specialization
from tilekit.runtime.launches import intercept

PROGRAMS = {}
WIDE = tl.float32
SHIFT: tl.constexpr = tl.constexpr(2)


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def randn(*shape, grad=False, **options):
    return torch.randn(*shape, device="cuda", requires_grad=grad, **options)


@contextlib.contextmanager
def launches():
    names = []
    with intercept(lambda launch: (names.append(launch.name), launch.run())):
        yield names


def outcome(function, args):
    args = copy.deepcopy(args)
    results = [each.clone() for each in tree_leaves(function(*args))]
    if losses := [each.float().square().sum() for each in results if each.requires_grad]:
        sum(losses).backward()
    tensors = [each for each in args if isinstance(each, torch.Tensor)]
    return [each.detach() for each in results + tensors] + [each.grad.clone() for each in tensors if each.requires_grad]


def matches(function, *args, tolerance=None, **options):
    """The first call is watched, and the later ones are free to take the warm path. Gives the kernels' names."""
    compiled, expected = torch.compile(function, **{"fullgraph": True} | options), outcome(function, args)
    with launches() as names:
        results = [outcome(compiled, args)]
    results += [outcome(compiled, args) for _ in range(3 if "mode" in options else 2)]
    for result in results:
        torch.testing.assert_close(result, expected, atol=tolerance or 1e-4, rtol=tolerance or 1e-4)
    assert names, "no kernel was launched"
    return names


@program
def forward_and_backward():
    names = matches(lambda x, w: F.layer_norm(F.gelu(x), (48,), w).softmax(1), randn(9, 48, grad=True), randn(48))
    assert any("backward" in name for name in names), names


@program
def reductions_scans_and_indices():
    def function(x, index):
        return x.sum(), x.argmax(1), x.cumsum(1), x[index].var(0), x[:, :16].sort(1).values, torch.cat([x.sin(), x * 2])

    matches(function, randn(12, 3000, grad=True, dtype=torch.float64), torch.tensor([3, 1, 3, 7], device="cuda"))


@program
def cooperative_reductions():
    options = {"triton.cooperative_reductions": True, "triton.force_cooperative_reductions": True}
    matches(lambda x: x.sum(1), randn(2, 5000), tolerance=1e-3, options=options)


@program
def a_compiled_optimizer():
    models = [nn.Linear(8, 8).cuda()]
    models.append(copy.deepcopy(models[0]))
    for model, prepare in zip(models, (torch.compile, lambda step: step), strict=True):
        step = prepare(torch.optim.Adam(model.parameters(), lr=0.1).step)
        for _ in range(2):
            model(torch.ones(8, device="cuda")).square().sum().backward()
            step()
    torch.testing.assert_close(models[0].weight, models[1].weight, atol=1e-4, rtol=1e-4)


@program
def dynamic_shapes():
    compiled = torch.compile(lambda x: (x / x.shape[0]).softmax(1).t().contiguous(), dynamic=True, fullgraph=True)
    for rows, columns in [(5, 33), (16, 64), (7, 129), (16, 64)]:
        x = randn(rows, columns)
        torch.testing.assert_close(compiled(x), (x / rows).softmax(1).t())


@program
def inputs_that_overlap_only_later():
    def function(out, x):
        out.copy_(x * 2)

    compiled, memory = torch.compile(function, fullgraph=True), randn(4096)
    for out, x in [(randn(2048), randn(2048))] * 3 + [(memory[:2048], memory[2048:])] * 2:
        compiled(out, x)
        torch.testing.assert_close(out, x * 2)


@program
def the_device_is_known():
    def function(x):
        made, index = torch.ones(4, device="cuda"), torch.arange(4)
        asked = [x.is_cuda, x.is_cpu, x.device.type == "cuda", x.get_device() == 0, made.is_cuda, index.is_cuda]
        asked += [(x * 2).is_cuda, x.cpu().is_cuda, x.new_ones(1).is_cuda, "cuda" in x.type(), (made + 1).is_cpu]
        return x.cuda() + made + index.to(made.device) + sum(10 * 2**bit for bit, each in enumerate(asked) if each)

    compiled = torch.compile(function, fullgraph=True)
    for x in [randn(4), torch.randn(4), randn(4)]:
        torch.testing.assert_close(compiled(x), function(x))


@program
def the_device_is_known_out_of_dynamos_sight():
    @torch.compiler.allow_in_graph
    def opaque(x):
        return x + torch.ones(4, device=x.device) * (3 if x.is_cuda and x.device.type == "cuda" else 5)

    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return x * (2 if x.is_cuda else 7)

        @staticmethod
        def backward(context, gradient):
            return gradient * torch.full((4,), 2.0 if gradient.is_cuda else 7.0, device="cuda")

    matches(lambda x: (y := Scaled.apply(opaque(x))) + y.is_cuda, randn(4, grad=True))


@program
def the_device_is_known_where_dynamo_runs_code():
    @torch.compiler.assume_constant_result
    def made():
        return torch.ones(4, device="cuda")

    def function(x):
        return x.grad + made() + lazy(x.detach()) + x.grad.is_cuda + 2 * made().is_cuda + 4 * lazy.weight.is_cuda

    x, lazy = randn(4, grad=True), nn.LazyLinear(4).cuda()
    compiled = torch.compile(function)
    for _ in range(2):
        x.grad = None
        x.sin().sum().backward()
        torch.testing.assert_close(compiled(x), function(x))


@program
def a_default_device():
    def function(x):
        on_cpu = torch.ones(4, device="cpu")
        return x + torch.ones(4) + torch.ones(4).is_cuda + 2 * on_cpu.is_cuda

    torch.set_default_device("cuda")
    try:
        matches(function, randn(4))
    finally:
        torch.set_default_device(None)


@program
def a_condition():
    def function(x):
        return torch.cond(x.sum() > 0, lambda x: x + x.is_cuda, lambda x: x - torch.ones(4, device="cuda"), (x,))

    for sign in (1, -1):
        matches(function, sign * randn(4).abs())


@program
def results_on_both_devices():
    x = randn(4)
    torch.testing.assert_close(torch.compile(lambda x: (x + 1, x.cpu() + 1))(x), (x + 1, x.cpu() + 1))
    return "returns a tensor on the CPU"


@program
def a_kernel_that_cannot_be_compiled():
    x = randn(4)
    with mock.patch.object(specialization, "build_kernel", side_effect=TilekitError("it is too odd")):
        y = torch.compile(lambda x: x.tan() + 17, options={"fx_graph_cache": False})(x)
    torch.testing.assert_close(y, x.tan() + 17)
    return "it is too odd"


@program
def a_module_that_moves():
    class Asking(nn.Linear):
        def forward(self):
            return self.bias.detach().cuda() + (1 if self.weight.is_cuda else 2)

    module = Asking(2, 2)
    compiled = torch.compile(module)
    for move in (module.cuda, module.cpu, module.cuda):
        move()
        # On a GPU, PyTorch itself overlooks the move unless it is told to look.
        with torch._dynamo.config.patch({"skip_tensor_guards_with_matching_dict_tags": False} if has_gpu() else {}):
            torch.testing.assert_close(compiled(), module())


class Tagged(torch.Tensor):
    pass


@program
def a_tensor_subclass():
    x = randn(8).as_subclass(Tagged)
    with launches() as names:
        y = torch.compile(lambda x: x.sin() + x.is_cuda)(x)
    assert names and type(y) is Tagged
    torch.testing.assert_close(y, x.sin() + 1)


@program
def graph_breaks():
    def function(x):
        y = x.sin() + 1
        torch._dynamo.graph_break()
        return y.cos() * (2 if y.is_cuda and y.sum().item() > -1 else 3)

    assert len(matches(function, randn(8), fullgraph=False)) >= 2
    torch._dynamo.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported):
        torch.compile(function, fullgraph=True)(randn(8))


@program
def autocast_and_constants():
    def function(x, w):
        with torch.autocast("cuda", torch.bfloat16):
            y = x @ w
            return y, y.softmax(1) * torch.tensor([float(each) for each in range(16)], device="cuda")

    matches(function, randn(8, 16, grad=True), randn(16, 16), tolerance=0.1)


@program
def a_kernel_names_its_origins():
    def model(x):
        return x.erf() * 3  # """ would end a long string

    spans = []
    with intercept(lambda launch: (spans.append(launch.function.definition.span), launch.run())):
        torch.compile(model)(randn(7))
    ops, line = (row.text for row in SourceFiles().listing(spans).rows[:2])
    assert ops.endswith("[aten.erf, aten.mul]")
    assert (
        line
        == f'# From {__file__}:{model.__code__.co_firstlineno + 1}: return x.erf() * 3  # "" would end a long string'
    )


@program
def dropout():
    x = torch.ones(4000, device="cuda", requires_grad=True)
    compiled = torch.compile(lambda x: F.dropout(x, 0.25), fullgraph=True)
    with launches() as names:
        y = compiled(x)
    y.sum().backward()
    assert names and 0.2 < (y == 0).float().mean() < 0.3 and not torch.equal(y, compiled(x))
    torch.testing.assert_close(x.grad, y.detach())


@program
def random_numbers_from_the_cpu():
    x, compiled = randn(4), torch.compile(lambda x: x + torch.rand(4).cuda())
    state, first = torch.get_rng_state(), compiled(x)
    torch.set_rng_state(state)
    assert first.equal(compiled(x)) and not first.equal(compiled(x))
    return None if has_gpu() else "draws random numbers on the CPU"


@program
def a_checkpoint_draws_the_same_numbers_again():
    def function(x):
        return torch.utils.checkpoint.checkpoint(lambda y: F.dropout(y * y), x, use_reentrant=False)

    x = randn(256, grad=True)
    y = torch.compile(function, options={"fallback_random": True})(x)
    y.sum().backward()
    assert 0 < y.count_nonzero() < 256
    torch.testing.assert_close(x.grad, 2 * y / x)
    return "returns a tensor on the CPU" if has_gpu() else "the same random numbers again"  # the generator's state


@program
def convolution_and_checkpoint():
    def function(x, w):
        y = F.max_pool2d(F.conv2d(x, w, padding=1).relu(), 2)
        return torch.utils.checkpoint.checkpoint(lambda y: y.tanh() * y.is_cuda, y, use_reentrant=False)

    matches(function, randn(2, 3, 8, 8, grad=True), randn(4, 3, 3, 3, grad=True), tolerance=2e-2)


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


@program
def a_gradient_inside_the_graph():
    matches(lambda x: torch.func.grad(lambda y: (y.sin() * (2 + y.is_cuda)).sum())(x), randn(4))


@program
def reduce_overhead():
    matches(lambda x, w: (x @ w).relu().softmax(1), randn(8, 16, grad=True), randn(16, 32), mode="reduce-overhead")


@program
def max_autotune():
    options = {"max_autotune": True, "max_autotune_gemm_backends": "TRITON" if has_gpu() else "ATEN"}
    x, w = randn(200, 128, dtype=torch.float16), randn(128, 256, dtype=torch.float16)
    matches(lambda x, w: (x @ w).relu() + 1, x, w, tolerance=2e-2, options=options)


@program
def flex_attention():
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(lambda b, h, row, column: row >= column, None, None, 128, 128, device="cuda")
    qkv = [randn(1, 2, 128, 16, grad=True) for _ in range(3)]

    def function(q, k, v):
        return flex_attention(q, k, v, lambda score, b, h, row, column: score + (row - column) * 0.01, mask)

    assert any("tem" in name for name in matches(function, *qkv, tolerance=2e-2))


@program
def a_transformer_trains():
    layer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
    model = nn.Sequential(nn.Embedding(20, 32), layer, nn.Linear(32, 20)).cuda()
    tokens, losses = torch.randint(20, (2, 9), device="cuda"), []
    for each in (copy.deepcopy(model), torch.compile(model, fullgraph=True)):
        optimizer = torch.optim.SGD(each.parameters(), lr=0.2)
        with launches() as names:
            for _ in range(3):
                loss = F.cross_entropy(each(tokens[:, :-1]).flatten(0, 1), tokens[:, 1:].flatten())
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
                losses.append(loss.item())
    assert len(set(names)) > 8 and losses[2] < losses[0]
    assert losses[3:] == pytest.approx(losses[:3], rel=1e-3)


@program
def a_library_lays_out_its_result_otherwise():
    matches(lambda x: torch.linalg.svdvals(x.sin()) * 2, randn(5, 5, grad=True), tolerance=1e-3)


@program
def a_graph_without_tensors():
    shape = torch.compile(lambda *shapes: torch.broadcast_shapes(*shapes), fullgraph=True)((2, 1), (3,))
    assert shape == (2, 3)


@program
def cpp_wrapper_is_eager():
    x = randn(8)
    torch.testing.assert_close(torch.compile(torch.sin, options={"cpp_wrapper": True})(x), x.sin())
    return "cannot be launched from `cpp_wrapper`"


@program
def aot_inductor_is_refused():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.GELU()), torch.ones(2, 4)
    torch.testing.assert_close(torch.export.export(model, (x,)).module()(x), model(x))
    model, x = model.cuda(), x.cuda()
    attempts = [lambda: torch._inductor.aoti_compile_and_package(torch.export.export(model, (x,)))]
    if not has_gpu():
        attempts += [lambda: torch.export.export(model, (x,), strict=True), lambda: torch._dynamo.export(model)(x)]
        attempts += [lambda: torch._export.aot_compile(model, (x,))]
    for attempt in attempts:
        with pytest.raises(Exception, match=r"AOTInductor (launches|need)"):
            attempt()


@program
def a_failure_with_no_text_is_placed():
    def broken_pass(graph):
        raise AssertionError

    if has_gpu():
        return None
    x = randn(4)
    torch.testing.assert_close(torch.compile(torch.sin, options={"post_grad_custom_pre_pass": broken_pass})(x), x.sin())
    return "AssertionError, in `broken_pass`"


def failure_of(name):
    """A program returns the reason that it should be given for running eagerly, if there is one."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    say_once.cache_clear()
    try:
        with contextlib.redirect_stderr(io.StringIO()) as said:
            reason = PROGRAMS[name]()
        assert said.getvalue().count("eagerly:") == bool(reason) and (reason or "") in said.getvalue()
    except (Exception, pytest.fail.Exception):
        return traceback.format_exc() + said.getvalue()
    return ""


if __name__ == "__main__":
    for name in sys.argv[1:] or PROGRAMS:
        print(json.dumps([name, failure_of(name)]), flush=True)
