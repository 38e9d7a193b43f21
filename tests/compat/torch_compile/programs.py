"""Programs under `torch.compile`, each compared with eager PyTorch: `tilekit run programs.py [NAME...]`.

They are the same with a GPU and without. Dynamo keeps state that outlives `activated`, so they have their own process.
"""

import copy
import json
import sys
from unittest import mock

import own_kernels  # noqa: F401
import places  # noqa: F401
import pytest
import torch
import torch.nn.functional as F
from harness import PROGRAMS, failure_of, launches, matches, one_process, program, randn
from torch import nn
from torch.nn.attention import flex_attention as attention

from tilekit.errors import TilekitError
from tilekit.inspection.source import SourceFiles
from tilekit.runtime.backends import has_gpu
from tilekit.runtime.compiling import specialization
from tilekit.runtime.launches import intercept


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
def a_kernel_that_cannot_be_compiled():
    x = randn(4)
    with mock.patch.object(specialization, "build_kernel", side_effect=TilekitError("it is too odd")):
        y = torch.compile(lambda x: x.tan() + 17, options={"fx_graph_cache": False})(x)
    torch.testing.assert_close(y, x.tan() + 17)
    return "it is too odd"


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
def a_tensor_in_place_of_a_number():
    """On a GPU, Inductor passes one for a CPU scalar that the graph also changes. `inputs_from_the_cpu` meets that."""
    from torch._inductor.runtime.triton_heuristics import CachingAutotuner

    run, number = CachingAutotuner.run, torch.tensor(7)

    def with_a_tensor(self, x, out, step, count, **options):
        return run(self, x, out, number, count, **options)

    compiled, x = torch.compile(lambda x, step: x + step, dynamic=True), randn(4)
    with mock.patch.object(CachingAutotuner, "run", with_a_tensor):
        for step in (7, 32, 9):
            number.fill_(step)
            torch.testing.assert_close(compiled(x, 2), x + step)


@program
def graphs_are_counted():
    from torch._dynamo.testing import CompileCounter, CompileCounterWithBackend

    def function(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return x + x.is_cuda

    x = randn(4)
    assert torch._dynamo.explain(function)(x).graph_count == 2
    for counter in (CompileCounter(), CompileCounterWithBackend("inductor")):
        torch._dynamo.reset()
        y = torch.compile(function, backend=counter)(x)
        assert counter.frame_count == 2 and y.is_cuda
        torch.testing.assert_close(y, function(x))


@program
def microscaling_formats_are_bytes():
    codes = torch.randint(200, (6, 4), dtype=torch.uint8, device="cuda")
    for dtype in (torch.float8_e8m0fnu, torch.float4_e2m1fn_x2):
        with launches() as names:
            y = torch.compile(lambda x: (x.view(torch.uint8) + 1).view(x.dtype), fullgraph=True)(codes.view(dtype))
        assert names and y.dtype == dtype and y.view(torch.uint8).equal(codes + 1)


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
def dropout_of_channels():
    with launches() as names:
        y = torch.compile(nn.Dropout2d(0.5), fullgraph=True)(torch.ones(20, 20, 2, 2, device="cuda"))
    assert names and y.unique().tolist() == [0, 2] and y.amin((2, 3)).equal(y.amax((2, 3))) and 0.7 < y.mean() < 1.3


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
def attention_in_a_checkpoint():
    def block(x):
        return F.scaled_dot_product_attention(x, x.cos(), x.sin(), is_causal=True).tanh()

    x = randn(1, 2, 16, 16, grad=True)
    matches(lambda x: torch.utils.checkpoint.checkpoint(block, x, use_reentrant=False), x, tolerance=1e-3)


@program
def convolution_and_checkpoint():
    def function(x, w):
        y = F.max_pool2d(F.conv2d(x, w, padding=1).relu(), 2)
        return torch.utils.checkpoint.checkpoint(lambda y: y.tanh() * y.is_cuda, y, use_reentrant=False)

    matches(function, randn(2, 3, 8, 8, grad=True), randn(4, 3, 3, 3, grad=True), tolerance=2e-2)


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
    mask = attention.create_block_mask(lambda b, h, row, column: row >= column, None, None, 128, 128, device="cuda")
    qkv = [randn(1, 2, 128, 16, grad=True) for _ in range(3)]

    def function(q, k, v):
        return attention.flex_attention(q, k, v, lambda score, b, h, row, column: score + (row - column) * 0.01, mask)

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


@program
def a_boolean_index():
    matches(lambda x: x[x > 0].exp().sum(), randn(9))


@program
def a_block_mask_is_compiled():
    def causal(batch, head, row, column):
        return row >= column

    mask = torch.compile(attention.create_block_mask)(causal, None, None, 256, 256, device="cuda")
    assert mask.kv_indices.is_cuda and mask.to_dense().tolist() == [[[[1, 0], [1, 1]]]]


@program
def flex_attention_under_autocast():
    def function(x):
        with torch.autocast("cuda", torch.float16):
            return attention.flex_attention(x, x, x)

    x = randn(1, 1, 128, 16)
    assert function(x).dtype == torch.float16
    matches(function, x, tolerance=2e-2)


@program
def frozen_weights():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU()).cuda().eval()
    with torch.no_grad(), torch._inductor.config.patch(freezing=True):
        matches(model, randn(2, 3, 4, 4), tolerance=2e-2)


@program
def compiled_autograd():
    def step(x):
        torch.compiler.disable(torch.sin)(x * 3).sum().backward()

    x = randn(4, grad=True)
    with torch._dynamo.config.patch(compiled_autograd=True):
        torch.compile(step)(x)
    torch.testing.assert_close(x.grad, 3 * (x * 3).cos())
    return None if has_gpu() else "compiled autograd needs a real GPU"


@program
def data_parallel_with_several_buckets():
    class Layers(nn.Sequential):
        def forward(self, x):
            return super().forward(x) + x.is_cuda

    model = Layers(nn.Linear(8, 600), nn.Linear(600, 600), nn.Linear(600, 600)).cuda()
    with one_process():
        parallel, x = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1), randn(3, 8)
        with launches() as names:
            y = torch.compile(parallel)(x)
    assert names
    torch.testing.assert_close(y, model(x))


if __name__ == "__main__":
    for name in sys.argv[1:] or PROGRAMS:
        print(json.dumps([name, failure_of(name)]), flush=True)
