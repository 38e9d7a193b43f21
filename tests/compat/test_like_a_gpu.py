"""What PyTorch refuses and computes on a GPU. The expectations are the same of the emulated device and a real one."""

import copy
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.utils import rnn  # noqa: F401  (expressions use it)
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import tilekit
import tilekit.language as tl
from tilekit.compat.pytorch.emulation import emulating_cuda
from tilekit.errors import OutOfResources
from tilekit.runtime.backends import use_backend

HALF, BRAIN, FLOAT, DOUBLE, LONG = torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int64
WITHOUT_GPU = pytest.mark.skipif(torch.cuda.device_count() > 0, reason="there is a real GPU")


@pytest.fixture(
    autouse=True, params=[pytest.param("emulated", marks=WITHOUT_GPU), pytest.param("real", marks=pytest.mark.gpu)]
)
def gpu(request):
    with emulating_cuda() if request.param == "emulated" else use_backend("cuda"):
        torch.manual_seed(0)
        yield request.param


def g(*shape, dtype=FLOAT):
    return torch.ones(shape, dtype=dtype, device="cuda")


def c(*shape, dtype=FLOAT):
    return torch.ones(shape, dtype=dtype)


def each(*expressions):
    """The expression is its own name in the report."""
    return pytest.mark.parametrize("expression", expressions)


def assign(target, index, value):
    target[index] = value
    return target


def run_script(text, gpu, tmp_path):
    (tmp_path / "script.py").write_text(textwrap.dedent(text))
    environment = os.environ | {"TILEKIT_BACKEND": "cuda" if gpu == "real" else "interpret"}
    command = [sys.executable, "-m", "tilekit", "run", tmp_path / "script.py"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done


# Mixing devices


@each(
    "g(4) + c(4)",
    "g(4) * c(1)",
    "c(4) + g()",
    "2 * c(4) - g(4)",
    "c().add_(g())",
    "c().__iadd__(g())",
    "torch.add(g(), g(), out=c())",
    "torch.add(g(4), 1, out=c(4))",
    "g(4) == c(4)",
    "g(4, 4) @ c(4, 4)",
    "torch.nn.Linear(4, 4)(g(2, 4))",
    "torch.cat([g(4), c(4)])",
    "torch.stack([g(), c()])",
    "torch.equal(g(4), c(4))",
    "torch.where(c(4) > 0, g(4), g(4))",
    "g(4).masked_fill(c(4) > 0, 0)",
    "g(4).index_select(0, c(2, dtype=LONG))",
    "g(4).gather(0, c(2, dtype=LONG))",
    "g(4).repeat_interleave(c(4, dtype=LONG))",
    "F.embedding(c(2, dtype=LONG), g(4, 4))",
    "F.cross_entropy(g(2, 4), c(2, dtype=LONG))",
    "F.layer_norm(g(2, 4), (4,), c(4))",
    "c(4)[g(2, dtype=LONG)]",
    "c(4, 4)[0, g(4) > 0]",
    "assign(g(4), g(2, dtype=LONG), c(2))",
    "torch.ops.aten.add.Tensor(g(4), c(4))",
    "torch._foreach_add([g(4)], [c(4)])",
    "g(4) + torch.from_numpy(np.ones(4))",
    "g(4) + torch.zeros(g(dtype=LONG) * 4)",
    "g(2) + torch.tensor([g(), g()])",
    "setattr(c(4), 'grad', g(4))",
)
def test_mixing_devices_is_refused(expression):
    with pytest.raises(RuntimeError, match=r"(?i)device"):
        eval(expression)


@each(
    "g(4) + c()",
    "c() * g(4)",
    "c() + g()",
    "g(4).mul_(c())",
    "torch.where(g(4) > 0, g(4), c())",
    "g(4).masked_fill(g(4) > 0, c())",
    "g(4).fill_(c())",
    "g(4).copy_(c(4))",
    "g(4)[c(2, dtype=LONG)]",
    "g(4)[c(4) > 0]",
    "g(4, 4)[g(2, dtype=LONG), c(2, dtype=LONG)]",
    "assign(g(4), slice(2), c(2))",
    "assign(g(4), c(2, dtype=LONG), g(2))",
    "assign(g(4), g(2, dtype=LONG), c())",
    "g(4).index_put((c(2, dtype=LONG),), g(2))",
    "g(4).view_as(c(2, 2))",
    "g(1).expand_as(c(4))",
    "g(4).repeat(c(dtype=LONG))",
    "g(4).new_tensor(c(4).tolist())",
    "g(4).tensor_split(c(1, dtype=LONG))[0]",
    "c(4).type_as(g(1))",
    "c(4).type(g(1, dtype=HALF).type())",
    "torch.ones_like(c(4), device='cuda')",
    "torch.as_tensor(np.ones(4), device='cuda')",
    "torch.as_tensor(g(4))",
    "torch._foreach_add([g(4), c(4)], [g(4), c(4)])[0]",
    "torch._foreach_mul([g(4)], c())[0]",
    "F.ctc_loss(g(4, 1, 3), g(1, 2, dtype=LONG), c(1, dtype=LONG) * 4, c(1, dtype=LONG))",
    "torch.nn.GRU(2, 2).cuda()(rnn.pack_padded_sequence(g(3, 2, 2), [3, 2]))[0].data",
    "rnn.pad_packed_sequence(rnn.pack_sequence([g(2), g(3)], enforce_sorted=False))[0]",
    "torch.from_dlpack(g(4)) + g(4)",
    "torch.jit.CompilationUnit('def f(x):\\n return x * 2\\n').f(g(4)) + g(4)",
    "copy.deepcopy(g(4))",
    "torch.nn.LazyLinear(2).cuda()(g(4))",
)
def test_these_give_a_cuda_tensor(expression):
    assert eval(expression).device == torch.device("cuda:0")


@each(
    "c(4).copy_(g(4))",
    "c(4).fill_(g())",
    "c(4)[g(dtype=LONG)]",
    "c(4)[: g(dtype=LONG)]",
    "assign(c(4), slice(2), g(2))",
    "c(4).repeat(g(dtype=LONG))",
    "c(2, 2).T.reshape_as(g(4))",
    "torch.arange(g(dtype=LONG))",
    "torch.full((2,), g())",
    "torch.as_tensor(g(4), device='cpu')",
    "torch._foreach_add([g(4), c(4)], [g(4), c(4)])[1]",
    "rnn.pack_padded_sequence(g(3, 2, 2), [3, 2]).batch_sizes",
    "torch.cuda.get_rng_state()",
)
def test_these_give_a_cpu_tensor(expression):
    assert eval(expression).device == torch.device("cpu")


def test_dtypes_that_only_cudas_kernels_take():
    counts = torch.histc(torch.tensor([0, 3, 3, 1, 4], dtype=torch.int32, device="cuda"), bins=4, min=0, max=3)
    assert (counts.tolist(), counts.dtype, counts.is_cuda) == ([1, 1, 0, 2], torch.int32, True)
    for mode in ("bilinear", "bicubic"):
        image = g(1, 1, 8, 8, dtype=HALF).requires_grad_()
        smaller = F.interpolate(image, (4, 4), mode=mode, antialias=True)
        torch.testing.assert_close(smaller, g(1, 1, 4, 4, dtype=HALF))
        assert torch.autograd.grad(smaller.sum(), image)[0].dtype == HALF


def test_a_tensor_made_from_an_array_is_a_leaf():
    x = torch.tensor(np.ones(2), device="cuda", requires_grad=True)
    assert (x.is_leaf, x.is_cuda) == (True, True)


class Scale(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        ctx.factor = factor
        return x * factor

    @staticmethod
    def backward(ctx, gradient):
        assert gradient.device == ctx.factor.device
        return gradient * ctx.factor, None


@pytest.mark.parametrize(("first", "second"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_gradients_go_back_across_a_copy(first, second):
    x = torch.ones(4, device=first, requires_grad=True)

    def loss():
        y = Scale.apply(x, torch.full((4,), 2.0, device=first)).to(second)
        return Scale.apply(y, torch.full((4,), 3.0, device=second)).sum() + x.to(second).sum()

    loss().backward()
    assert (x - x.grad).tolist() == (x - torch.autograd.grad(loss(), x)[0]).tolist() == [-6] * 4


def test_a_dispatch_mode_may_watch_a_backward_pass():
    x = g(4, 4).requires_grad_()
    with FlopCounterMode(display=False) as counter:
        F.cross_entropy((x @ x)[:2].half().float(), g(2, dtype=LONG)).backward()
    assert (counter.get_total_flops(), x.grad.is_cuda) == (3 * 2 * 4**3, True)


@pytest.mark.parametrize("options", [{}, {"foreach": True}, {"fused": True}])
def test_a_model_trains_in_mixed_precision(options):
    model = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).cuda()
    optimiser, scaler = torch.optim.AdamW(model.parameters(), **options), torch.amp.GradScaler(init_scale=4)
    before = model.linear1.weight.clone()
    with torch.autocast("cuda"):
        loss = F.cross_entropy(model(torch.randn(2, 3, 8, device="cuda"))[:, 0], g(2, dtype=LONG))
    scaler.scale(loss).backward()
    scaler.unscale_(optimiser)
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimiser)
    scaler.update()
    assert (loss.dtype, torch.equal(before, model.linear1.weight)) == (FLOAT, False)


# Other refusals


@each("g(4).numpy()", "np.asarray(g(4))", "np.array([g(), g()])")
def test_numpy_cannot_read_the_gpu(expression):
    with pytest.raises(TypeError, match="can't convert cuda:0 device type tensor to numpy"):
        eval(expression)


def test_numpy_may_be_given_a_copy():
    x = g(2)
    x.numpy(force=True)[:] = 5
    assert x.cpu().numpy().tolist() == [1, 1]


@each(
    "torch.ones(1, device=f'cuda:{absent}')",
    "c(1).to(absent)",
    "c(1).cuda(absent)",
    "torch.cuda.set_device(absent)",
    "torch.cuda.device(absent).__enter__()",
    "torch.cuda.get_device_properties(absent)",
)
def test_there_is_no_further_gpu(expression):
    with pytest.raises((RuntimeError, AssertionError), match=r"(?i)invalid device"):
        eval(expression, globals(), {"absent": torch.cuda.device_count() + 6})


@each(
    "g(4, 4, dtype=LONG) @ g(4, 4, dtype=LONG)",
    "g(4, 4, dtype=torch.int32) @ g(4, dtype=torch.int32)",
    "g(4, dtype=LONG) @ g(4, dtype=LONG)",
    "torch.einsum('bij,bjk->bik', g(2, 4, 4, dtype=LONG), g(2, 4, 4, dtype=LONG))",
)
def test_integers_have_no_matrix_product(expression):
    with pytest.raises(RuntimeError, match="not implemented for"):
        eval(expression)
    assert eval(expression.replace("g(", "c(")).flatten()[0] == 4


def test_a_layer_norm_takes_weights_of_its_own_dtype():
    with pytest.raises(RuntimeError, match="expected scalar type"):
        F.layer_norm(g(2, 4, dtype=HALF), (4,), g(4), g(4))


def test_only_cpu_tensors_are_pinned():
    pinned = [c(4).pin_memory()[1:], torch.ones(4, pin_memory=True), g(4).to("cpu", non_blocking=True)]
    assert [each.is_pinned() for each in (*pinned, c(4), g(4).cpu(), g(4))] == [True] * 3 + [False] * 3
    with pytest.raises(RuntimeError, match="only dense CPU tensors can be pinned"):
        g(4).pin_memory()


def test_a_graph_cannot_wait_for_the_gpu(gpu, tmp_path):
    """In a process of its own, since a failed capture leaves a real GPU's state damaged."""
    script = """
        import torch

        x, host = torch.ones(4, device="cuda"), torch.ones(4)
        for line in ["x * host[0]", "x[0].item()", "x.tolist()", "x.cpu()", "x[x > 0]", "x.nonzero()", "host.cuda()"]:
            eval(line)
            try:
                with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=torch.cuda.Stream()):
                    eval(line)
                print("captured", line)
            except RuntimeError:
                print("refused")
    """
    assert run_script(script, gpu, tmp_path).stdout.splitlines() == ["captured x * host[0]"] + ["refused"] * 6


def test_a_graph_replays_casts_and_draws_afresh():
    x, graph = g(64), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        cast, noise = x.to(HALF) * 2, torch.rand(64, device="cuda")
        classes = F.one_hot(x.long(), 4)
    graph.replay()
    first, state = noise.clone(), torch.get_rng_state()
    x.fill_(3)
    graph.replay()
    assert (cast[0].item(), torch.equal(first, noise), torch.equal(state, torch.get_rng_state())) == (6, False, True)
    assert classes[0].tolist() == [0, 0, 0, 1]


# Autocast


@pytest.mark.parametrize("low", [HALF, BRAIN])
def test_autocast_follows_cudas_lists(low):
    names = {"x": g(4, 4, dtype=low), "w": g(4, 4), "host": c(4, 4), "labels": g(4, dtype=LONG), "low": low}
    expected = {
        low: [
            *("w @ w", "F.linear(x, w)", "torch.einsum('ij,jk', w, x)", "F.conv1d(w[None], w[..., None])"),
            *("F.prelu(w, w[0])", "torch.mv(w, w[0])", "F.scaled_dot_product_attention(*[w[None, None]] * 3)"),
            *("x.sum(dtype=low)", "x.softmax(0, low)", "torch.addcmul(x, x, x)", "x[0].dot(x[0])", "x.mean()"),
            *("x.relu()", "x.clone().exp_()", "F.gelu(x)", "host.to(low).exp()", "host.to(low).sum()"),
            *("torch.cat([x, x])", "F.avg_pool2d(x[None], 2)", "F.pad(x, (1, 1), 'reflect')"),
        ],
        FLOAT: [
            *("x.softmax(-1)", "x.log_softmax(-1)", "x.sum()", "x.sum(0)", "x.cumsum(0)", "x.prod()", "x.exp()"),
            *("x ** 2", "2 ** x", "x.rsqrt()", "1 / x", "x.norm()", "torch.linalg.norm(x)", "F.normalize(x)"),
            *("F.layer_norm(x, (4,), w[0])", "F.group_norm(x, 2)", "F.softplus(x)", "x.logsumexp(0)"),
            *("F.cross_entropy(x, labels)", "F.mse_loss(x, x)", "F.interpolate(x[None], scale_factor=2)"),
            *("torch.addcmul(x, x, w)", "x[0].dot(w[0])", "host @ host", "torch.mm(w, w, out=g(4, 4))"),
        ],
        DOUBLE: ["w.double() @ w.double()", "w.double().sum()"],
        LONG: ["labels.sum()", "labels ** 2"],
    }
    wanted = {expression: dtype for dtype, expressions in expected.items() for expression in expressions}
    with torch.autocast("cuda", dtype=low):
        assert {expression: eval(expression, globals(), names).dtype for expression in wanted} == wanted
        with torch.autocast("cuda", enabled=False):
            assert eval("(w @ w).dtype, x.sum().dtype", names) == (FLOAT, low)


def test_autocast_computes_in_the_dtype_that_it_gives():
    x = (g(8, dtype=HALF) * 12).requires_grad_()
    with torch.autocast("cuda"):
        assert x.exp()[0].item() == pytest.approx(162754.8)
        (x.log() * 12).sum().backward()
    assert (x.grad.dtype, x.grad.tolist()) == (HALF, [1] * 8)


def test_autocast_for_the_cpu_leaves_cuda_tensors_alone():
    with torch.autocast("cpu", dtype=BRAIN):
        assert ((c(4, 4) @ c(4, 4)).dtype, (g(4, 4) @ g(4, 4)).dtype) == (BRAIN, FLOAT)
        with torch.autocast("cuda", dtype=HALF):
            assert ((c(4, 4) @ c(4, 4)).dtype, (g(4, 4) @ g(4, 4)).dtype) == (BRAIN, HALF)


def test_autocast_refuses_binary_cross_entropy():
    with torch.autocast("cuda"):
        assert F.binary_cross_entropy(c(4), c(4)) == 0
        with pytest.raises(RuntimeError, match="unsafe to autocast"):
            F.binary_cross_entropy(g(4), g(4))


def test_autocast_reaches_custom_operators_and_checkpoints():
    @torch.library.custom_op("like_a_gpu::same", mutates_args=())
    def same(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    torch.library.register_autocast(same, "cuda", HALF)
    x = g(4, 4).requires_grad_()
    with torch.autocast("cuda"):
        assert (same(g(4)).dtype, same(c(4)).dtype) == (HALF, FLOAT)
        y = checkpoint(lambda x: (x @ x).sum(), x, use_reentrant=False)
    y.backward()
    assert x.grad[0].tolist() == [8] * 4


# Sums of 16-bit floats

ROWS = 2048
SUMS = {
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (32,), w, b), (ROWS, 32), (32,), (32,)),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), (ROWS, 8, 4), (8,), (8,)),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), (64, 8, 64), (8,), (8,)),
    "embedding": (lambda w: F.embedding(torch.zeros(8 * ROWS, dtype=LONG, device="cuda"), w), (2, 16)),
    "embedding_bag": (lambda w: F.embedding_bag(g(ROWS, 2, dtype=LONG), w, mode="sum"), (2, 16)),
    "convolution": (F.conv1d, (256, 4, 16), (4, 4, 3), (4,)),
    "prod": (lambda x: (1 + x.sign() / 64 + (x - x.detach())).prod(0), (256, 4)),
    "pooling": (lambda x: F.adaptive_avg_pool3d(x + 4, 2), (1, 2, 24, 24, 24)),
    "sum": (lambda x: (x + 4).sum((0, 2)), (ROWS, 4, 3)),
    "broadcast": (lambda x, bias: x + bias, (ROWS, 4, 3), (4, 1)),
}


@pytest.mark.parametrize("low", [HALF, BRAIN])
@pytest.mark.parametrize("name", SUMS)
def test_sums_are_kept_in_float32(name, low):
    """Summed in 16 bits, these are off by 5 to 100 times the dtype's epsilon."""
    function, *shapes = SUMS[name]
    inputs = [torch.randn(shape).to(low) for shape in shapes]

    def results(dtype):
        leaves = [each.to("cuda", dtype).requires_grad_() for each in inputs]
        output = function(*leaves)
        gradient = torch.rand(output.shape, generator=torch.Generator().manual_seed(1)).to(low).to(output)
        return [output, *torch.autograd.grad(output, leaves, gradient)]

    for actual, exact in zip(results(low), results(DOUBLE), strict=True):
        assert actual.dtype == low
        assert (actual - exact).norm() / exact.norm() < 3 * torch.finfo(low).eps


@pytest.mark.parametrize("kept", [HALF, FLOAT])
def test_a_batch_norm_keeps_its_running_statistics(kept):
    norm = torch.nn.BatchNorm1d(2, momentum=0.5).to("cuda", kept)
    norm(g(4, 2, dtype=HALF) * 3).sum().backward()
    assert (norm.running_mean.tolist(), norm.bias.grad.tolist(), norm.bias.grad.dtype) == ([1.5] * 2, [4] * 2, kept)


def test_a_layer_norms_statistics_are_float32():
    assert [each.dtype for each in torch.native_layer_norm(g(2, 4, dtype=HALF), (4,), None, None, 1e-5)] == [
        HALF,
        FLOAT,
        FLOAT,
    ]


# Random numbers


@each(
    "torch.rand(64, device='cuda')",
    "torch.randn_like(g(64))",
    "torch.randint(99, (64,), device='cuda')",
    "torch.randperm(64, device='cuda')",
    "F.dropout(g(64))",
    "torch.multinomial(g(64), 8)",
    "torch.bernoulli(g(64) / 2)",
    "torch.poisson(g(64))",
    "torch.nn.init.kaiming_uniform_(g(8, 8))",
)
def test_the_gpu_draws_from_a_generator_of_its_own(expression):
    on_cpu, on_gpu = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = eval(expression), eval(expression)
    assert not torch.equal(first, second)
    assert torch.equal(on_cpu, torch.get_rng_state())
    torch.rand(3)
    torch.cuda.set_rng_state(on_gpu)
    assert torch.equal(first, eval(expression))
    with torch.random.fork_rng(devices=[0]):
        eval(expression)
    assert torch.equal(second, eval(expression))


def test_seeds():
    def draw(**options):
        return torch.rand(8, device="cuda", **options).tolist()

    torch.manual_seed(5)
    first, on_cpu = draw(), torch.rand(8).tolist()
    torch.cuda.manual_seed(5)
    assert draw() == first != on_cpu != torch.rand(8).tolist()
    own = torch.Generator("cuda").manual_seed(5)
    assert (own.device.type, own.initial_seed(), isinstance(own, torch.Generator)) == ("cuda", 5, True)
    assert (draw(generator=own), own.get_offset() > 0) == (first, True)
    torch.cuda.set_rng_state_all(torch.cuda.get_rng_state_all())
    assert draw(generator=copy.deepcopy(own)) == draw(generator=own) == draw()


@each(
    "torch.randn(4, device='cuda', generator=torch.Generator())",
    "g(4).uniform_(generator=torch.default_generator)",
    "torch.randn(4, generator=torch.Generator('cuda'))",
)
def test_a_generator_serves_one_device(expression):
    with pytest.raises(RuntimeError, match="device type for generator"):
        eval(expression)


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_a_checkpoint_repeats_its_dropout(use_reentrant):
    x = g(256).requires_grad_()
    y = checkpoint(F.dropout, x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, y)


# Launches


@tilekit.jit
def increment(x, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)) + 1)


@tilekit.jit
def product(a, b, out, depth, SIZE: tl.constexpr, STEP: tl.constexpr):
    rows, steps = tl.arange(0, SIZE), tl.arange(0, STEP)
    total = tl.zeros((SIZE, SIZE), tl.float32)
    for start in range(0, depth, STEP):
        left = tl.load(a + rows[:, None] * depth + start + steps[None, :])
        total += tl.dot(left, tl.load(b + (start + steps[:, None]) * SIZE + rows[None, :]))
    tl.store(out + rows[:, None] * SIZE + rows[None, :], total)


def test_a_launch_takes_no_cpu_tensor_beside_a_cuda_one():
    with pytest.raises(tilekit.LaunchError, match="argument `out` is a CPU tensor"):
        increment[(1,)](g(8), c(8), 8)


@each("c(8).pin_memory()", "np.ones(8, np.float32)")
def test_a_launch_takes_pinned_tensors_and_numpy_arrays(expression):
    out = eval(expression)
    increment[(1,)](g(8), out, 8)
    torch.cuda.synchronize()
    assert out.tolist() == [2] * 8


def test_shared_memory_has_a_limit_which_the_autotuner_keeps_to():
    arguments = g(128, 1024, dtype=HALF), g(1024, 128, dtype=HALF), g(128, 128), 1024, 128
    with pytest.raises(OutOfResources, match="out of shared memory"):
        product[(1,)](*arguments, STEP=256, num_stages=4)
    configs = [tilekit.Config({"STEP": step}, num_stages=4) for step in (256, 32, 512)]
    tuned = tilekit.autotune(configs, key=[])(product)
    tuned[(1,)](*arguments)
    assert (tuned.best_config, arguments[2].unique().tolist()) == (configs[1], [1024])


# What PyTorch traces


def test_cond():
    x, w = g(4).requires_grad_(), (g(4) * 3).requires_grad_()
    y = torch.cond(
        x.sum() > 0, lambda x: x * w * torch.full((4,), 1 + x.is_cuda, device="cuda"), lambda x: x.cos(), (x,)
    )
    y.sum().backward()
    assert (y.is_cuda, (x.grad + w.grad).tolist()) == (True, [8] * 4)


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention():
    query = torch.randn(1, 2, 128, 16, device="cuda", requires_grad=True)
    bias = torch.randn(128, device="cuda")
    mask = create_block_mask(lambda batch, head, row, column: row >= column, None, None, 128, 128, device="cuda")
    actual = flex_attention(query, query, query, lambda score, batch, head, row, column: score + bias[column], mask)
    scores = (query @ query.mT / 4 + bias).masked_fill(g(128, 128).tril() == 0, -torch.inf)
    expected = scores.softmax(-1) @ query
    gradients = [torch.autograd.grad(each.sum(), query) for each in (actual, expected)]
    torch.testing.assert_close((actual, gradients[0]), (expected, gradients[1]), atol=1e-4, rtol=1e-4)


def test_opcheck_passes_a_right_operator_and_fails_a_wrong_one(gpu, tmp_path):
    script = """
        import torch, triton, triton.language as tl
        from torch.library import opcheck, triton_op, wrap_triton

        @triton.jit
        def double_kernel(x, y, n, BLOCK: tl.constexpr):
            i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(y + i, 2 * tl.load(x + i, mask=i < n), mask=i < n)

        @triton_op("like_a_gpu::double", mutates_args=())
        def double(x: torch.Tensor) -> torch.Tensor:
            assert x.is_cuda
            y = torch.empty(x.shape, device="cuda")
            wrap_triton(double_kernel)[(triton.cdiv(x.numel(), 64),)](x.contiguous(), y, x.numel(), 64)
            return y

        torch.set_default_device("cuda")
        double.register_autograd(lambda ctx, gradient: double(gradient))
        print(set(opcheck(double, (torch.randn(100, device="cuda", requires_grad=True),)).values()))

        @torch.library.custom_op("like_a_gpu::wrong", mutates_args=(), device_types="cuda")
        def wrong(x: torch.Tensor) -> torch.Tensor:
            return double(x)

        wrong.register_fake(lambda x: x.new_empty(3))
        results = opcheck(wrong, (torch.randn(100, device="cuda"),), raise_exception=False)
        print(results["test_schema"], results["test_faketensor"] == "SUCCESS")
    """
    done = run_script(script, gpu, tmp_path)
    assert done.stdout.splitlines() == ["{'SUCCESS'}", "SUCCESS False"]
    assert "Traceback" not in done.stderr


FLASH, EFFICIENT, CUDNN = SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.CUDNN_ATTENTION


def attended(q, k, v, mask):
    return (q @ k.mT / 4).masked_fill(~mask, -torch.inf).softmax(-1) @ v


@pytest.mark.parametrize(
    ("choice", "dtype", "is_masked"),
    [(FLASH, HALF, False), (CUDNN, HALF, False), (EFFICIENT, FLOAT, False), (EFFICIENT, FLOAT, True)],
)
def test_attention_by_a_chosen_back_end(choice, dtype, is_masked):
    operands = [torch.randn(2, 2, 16, 16, device="cuda", dtype=dtype, requires_grad=True) for _ in range(3)]
    mask = g(16, 16, dtype=torch.bool).tril()
    with sdpa_kernel(choice):
        got = F.scaled_dot_product_attention(*operands, **{"attn_mask": mask} if is_masked else {"is_causal": True})
    wanted = attended(*(each.double() for each in operands), mask).to(dtype)
    got, wanted = ((each, *torch.autograd.grad(each.sum(), operands)) for each in (got, wanted))
    tolerance = 1e-2 if dtype == HALF else 1e-4
    torch.testing.assert_close(got, wanted, atol=tolerance, rtol=tolerance)


def test_a_chosen_back_end_takes_dropout_and_serves_modules_and_vmap():
    with sdpa_kernel(FLASH):
        kept = F.scaled_dot_product_attention(g(1, 1, 256, 16, dtype=HALF), *g(2, 1, 1, 2, 16, dtype=HALF), None, 0.5)
    assert set(kept.flatten().tolist()) == {0, 1, 2}
    layer, x = torch.nn.MultiheadAttention(32, 2).cuda(), torch.randn(8, 2, 32, device="cuda")
    with sdpa_kernel(EFFICIENT):
        got = layer(x, x, x, need_weights=False)[0]
    torch.testing.assert_close(got, layer(x, x, x)[0])
    operands = torch.randn(3, 2, 1, 2, 16, 16, device="cuda")
    with sdpa_kernel(EFFICIENT):
        got = torch.vmap(F.scaled_dot_product_attention)(*operands)
    torch.testing.assert_close(got, attended(*operands, g(16, 16, dtype=torch.bool)), atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("layout", [torch.jagged, torch.strided])
def test_a_chosen_back_end_takes_nested_tensors(layout):
    rows = [torch.randn(length, 2, 16, device="cuda") for length in (3, 5)]
    x = torch.nested.nested_tensor(rows, layout=layout).transpose(1, 2)
    with sdpa_kernel(EFFICIENT):
        got = F.scaled_dot_product_attention(x, x, x).unbind()
    wanted = [attended(*[row.transpose(0, 1)] * 3, g(dtype=torch.bool)) for row in rows]
    torch.testing.assert_close(list(got), wanted, atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("choice", "arguments"),
    [
        (FLASH, "g(3, 1, 1, 16, 16)"),
        (FLASH, "g(4, 1, 1, 16, 16, dtype=HALF)"),
        (CUDNN, "g(3, 1, 1, 16, 16)"),
        (EFFICIENT, "g(3, 1, 1, 16, 16, dtype=DOUBLE)"),
        (EFFICIENT, "c(3, 1, 1, 16, 16)"),
    ],
)
def test_attention_that_the_chosen_back_end_lacks_is_refused(choice, arguments):
    with sdpa_kernel(choice), pytest.raises(RuntimeError, match=r"No available kernel|No viable backend"):
        F.scaled_dot_product_attention(*eval(arguments))


def test_a_batch_norm_is_updated_by_each_replay_and_not_by_the_capture():
    norm, x, graph = torch.nn.BatchNorm1d(2, momentum=0.5).cuda(), 8 * g(4, 2), torch.cuda.CUDAGraph()
    copy.deepcopy(norm)(x)
    with torch.cuda.graph(graph):
        norm(x)
    assert norm.running_mean.tolist() == [0, 0]
    graph.replay()
    graph.replay()
    assert norm.running_mean.tolist() == [6, 6]


def test_graphed_callables_train_as_the_module_does():
    layers = torch.nn.Linear(4, 4), torch.nn.GELU(), torch.nn.LayerNorm(4), torch.nn.Linear(4, 2)
    model = torch.nn.Sequential(*layers).cuda()
    graphed = torch.cuda.make_graphed_callables(copy.deepcopy(model), (g(3, 4).requires_grad_(),))
    batches, histories = torch.randn(3, 3, 4, device="cuda"), []
    for module in (graphed, model):
        optimizer, history = torch.optim.SGD(module.parameters(), 0.1), []
        for batch in batches:
            optimizer.zero_grad()
            y = module(x := batch.clone().requires_grad_())
            y.square().mean().backward()
            optimizer.step()
            history += [y.detach().clone(), x.grad.clone()]
        histories.append([*history, *module.parameters()])
    torch.testing.assert_close(*histories)


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("g(2)", "tensor([1., 1.], device='cuda:0')"),
        ("c(2)", "tensor([1., 1.])"),
        ("g(2).cpu()", "tensor([1., 1.])"),
        ("[g(), c()]", "[tensor(1., device='cuda:0'), tensor(1.)]"),
        ("g(0, 2)", "tensor([], device='cuda:0', size=(0, 2))"),
        ("g(1, dtype=HALF)", "tensor([1.], device='cuda:0', dtype=torch.float16)"),
        ("g(1).requires_grad_() * 2", "tensor([2.], device='cuda:0', grad_fn=<MulBackward0>)"),
        ("torch.nn.Parameter(g(1))", "Parameter containing:\ntensor([1.], device='cuda:0', requires_grad=True)"),
    ],
)
def test_printing_names_the_device(expression, text):
    value = eval(expression)
    assert str(value) == repr(value) == f"{value}" == text


@pytest.mark.filterwarnings("ignore:.*(nested tensors|torch.jit.script)")
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_an_encoder_leaves_padded_positions_out(device):
    encoder = torch.nn.TransformerEncoder(torch.nn.TransformerEncoderLayer(16, 2, 16, batch_first=True), 1)
    x, padding = torch.randn(2, 3, 16, device=device), torch.tensor([[0, 0, 1], [0, 0, 0]], device=device).bool()
    whole = encoder.to(device).eval()(x, src_key_padding_mask=padding)
    with torch.no_grad():
        for each in (encoder, torch.jit.script(encoder)):
            result = each(x, src_key_padding_mask=padding)
            torch.testing.assert_close(result, whole * ~padding[..., None], atol=1e-4, rtol=1e-4)


def test_a_tensor_moves_inside_torch_func():
    batch = c(4) * 3
    gradient = torch.func.grad(lambda w: (w * batch.cuda()).sum())(g(4))
    assert gradient.is_cuda and gradient.tolist() == [3] * 4 and not batch.is_cuda
