"""The emulated CUDA device."""

import copy
import io
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.utils.checkpoint

import tilekit
import tilekit.language as tl
from tilekit.compat.notices import say_once
from tilekit.compat.pytorch.emulation import emulating_cuda
from tilekit.compat.pytorch.emulation.ops import autocast

pytestmark = pytest.mark.skipif(torch.cuda.device_count() > 0, reason="there is a real GPU")


@pytest.fixture(autouse=True)
def emulated():
    with emulating_cuda():
        yield


@tilekit.jit
def double_kernel(x, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), 2 * tl.load(x + tl.arange(0, N)))


def double(x):
    assert x.is_cuda
    out = torch.empty(x.shape, device=x.device)
    with torch.cuda.device(x.device):
        double_kernel[(1,)](x.contiguous(), out, x.numel())
    return out


class Double(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return double(x)

    @staticmethod
    def backward(ctx, gradient):
        return double(gradient)


def reloaded(tensor, **options):
    file = io.BytesIO()
    torch.save(tensor, file)
    return torch.load(io.BytesIO(file.getvalue()), **options)


def made_in_default_device():
    with torch.device("cuda"):
        return torch.nn.Linear(2, 2).weight


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2, device="cuda"),
        lambda: torch.tensor([1.0], device=torch.device("cuda", 0)),
        lambda: torch.arange(3, device=0),
        lambda: torch.as_tensor(torch.ones(2), device="cuda"),
        lambda: torch.ones(2).cuda(),
        lambda: torch.ones(2).to("cuda:0", torch.float16),
        lambda: torch.ones(2).to(dtype=torch.int8, device="cuda"),
        lambda: torch.ones(2, pin_memory=True).to(torch.ones(1).cuda()),
        lambda: torch.ones(2).cuda().to(torch.float16)[1:].sum() + 1,
        lambda: torch.cat([torch.ones(2).cuda()] * 2).sort().indices,
        lambda: torch.ones(2).cuda().new_empty(3),
        lambda: torch.randn(2, device="cuda", generator=torch.Generator("cuda").manual_seed(1)),
        lambda: copy.deepcopy(torch.nn.Linear(2, 2).cuda()).bias,
        lambda: torch.nn.Linear(2, 2).to("cuda").bfloat16().weight,
        lambda: reloaded(torch.ones(2), map_location="cuda"),
        lambda: reloaded(torch.ones(2).cuda()),
        lambda: torch.func.grad(torch.sum)(torch.ones(2).cuda()),
        made_in_default_device,
    ],
)
def test_these_are_on_the_gpu(make):
    tensor = make()
    assert (tensor.is_cuda, tensor.is_cpu, tensor.device, tensor.get_device()) == (
        True,
        False,
        torch.device("cuda:0"),
        0,
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2) * 2,
        lambda: torch.ones(2).cuda().cpu() + 1,
        lambda: torch.zeros_like(torch.ones(2).cuda(), device="cpu"),
        lambda: torch.ones(2).copy_(torch.ones(2).cuda()),
        lambda: torch.from_numpy(torch.ones(2).numpy()),
        lambda: reloaded(torch.ones(2).cuda(), map_location="cpu"),
    ],
)
def test_these_are_on_the_host(make):
    assert (make().is_cuda, make().device.type) == (False, "cpu")


def test_moving_copies_and_staying_does_not():
    host = torch.zeros(2)
    moved = host.cuda()
    moved += 1
    assert (host.sum(), moved.cuda() is moved, host.cpu() is host) == (0, True, True)


def test_gradients_are_on_the_gpu_during_and_after_the_backward_pass():
    x = torch.ones(4, device="cuda", requires_grad=True)
    torch.utils.checkpoint.checkpoint(lambda x: Double.apply(x).square(), x, use_reentrant=False).sum().backward()
    assert (x.grad.is_cuda, x.grad.tolist()) == (True, [8] * 4)


def test_an_optimiser_steps():
    weight = torch.nn.Parameter(torch.ones(4, device="cuda"))
    optimiser = torch.optim.AdamW([weight], lr=0.5, weight_decay=0)
    Double.apply(weight).sum().backward()
    torch.nn.utils.clip_grad_norm_([weight], 1.0)
    optimiser.step()
    torch.testing.assert_close(weight, torch.full((4,), 0.5, device="cuda"))


def test_a_custom_operator_for_cuda_runs_forward_and_backward():
    @torch.library.custom_op("tilekit_tests::double", mutates_args=(), device_types="cuda")
    def operator(x: torch.Tensor) -> torch.Tensor:
        return double(x)

    operator.register_kernel("cpu", lambda x: x * 3)
    operator.register_autograd(lambda ctx, gradient: operator(gradient))
    x = torch.ones(2, device="cuda", requires_grad=True)
    operator(x).sum().backward()
    assert (x.grad.tolist(), operator(torch.ones(1)).tolist()) == ([2, 2], [3])


def test_a_library_may_replace_pytorchs_own_cuda_kernels():
    library = torch.library.Library("aten", "IMPL")
    library.impl("mul.Tensor", lambda x, factor: double(x), "CUDA")
    try:
        assert (torch.ones(2, device="cuda") * 5).tolist() == [2, 2]
        torch.testing.assert_close(torch.ones(1).half() * 5, torch.full((1,), 5.0).half())
    finally:
        library._destroy()


def test_other_threads_see_the_device():
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lambda: double(torch.ones(2, device="cuda"))).result().tolist() == [2, 2]


def test_autocast():
    x = torch.ones(2, 2, device="cuda")
    with torch.autocast("cuda"):
        assert ((x @ x).dtype, torch.is_autocast_enabled("cuda")) == (torch.float16, True)
    assert ((x @ x).dtype, torch.get_autocast_dtype("cpu")) == (torch.float32, torch.bfloat16)


def test_autocast_has_pytorchs_rule_for_every_op():
    with_rules = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    names = {re.split("::|[.]", name)[1] for name in with_rules if name.startswith("aten::")}
    assert names - {"_cudnn_rnn"} <= set(autocast.RULES)  # only a build for CUDA has that one
    header = Path(torch.__file__).with_name("include").joinpath("ATen/autocast_mode.h").read_text()
    for macro, example in [
        ("LOWER_PRECISION_FP", "mm"),
        ("FP32", "exp"),
        ("FP32_SET_OPT_DTYPE", "sum"),
        ("PROMOTE", "dot"),
    ]:
        listed = header.partition(f"#define AT_FORALL_{macro}(_)")[2].partition("\n\n")[0]
        assert {autocast.RULES[name] for name in re.findall(r" _\((\w+)", listed)} == {autocast.RULES[example]}


def test_a_launch_with_no_tensor_on_the_gpu_runs():
    out = torch.empty(4)
    double_kernel[(1,)](torch.ones(4), out, 4)
    assert out.tolist() == [2] * 4


def test_torch_cuda_answers_for_an_h100():
    properties = torch.cuda.get_device_properties("cuda:0")
    assert (torch.cuda.is_available(), properties.major, properties.multi_processor_count) == (True, 9, 132)
    begin, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        begin.record()
        end.record()
    torch.cuda.synchronize()
    assert begin.elapsed_time(end) >= 0


def test_the_default_generator_has_a_seed_and_an_offset():
    torch.manual_seed(7)
    (generator,) = torch.cuda.default_generators
    with torch.random.fork_rng(devices=[0]):
        generator.set_offset(12)
        assert generator.get_state().view(torch.int64).tolist() == [7, 12]
    assert generator.get_offset() == 0


def test_it_is_announced_once_and_only_when_used(capsys):
    say_once.cache_clear()
    torch.ones(2).sum()
    assert capsys.readouterr().err == ""
    torch.ones(2).cuda().sum()
    assert capsys.readouterr().err.count("emulated") == 1


def test_the_accelerator_is_the_emulated_gpu():
    assert torch.accelerator.is_available()
    with torch.accelerator.device_index(torch.accelerator.current_device_index()):
        assert double(torch.ones(4, device=torch.accelerator.current_accelerator())).tolist() == [2] * 4
    torch.accelerator.current_stream().synchronize()


@pytest.mark.parametrize("workers", [0, 1])
def test_a_loader_that_pins_memory_feeds_an_optimiser(workers):
    weight = torch.zeros(4, device="cuda", requires_grad=True)
    optimiser = torch.optim.AdamW([weight], lr=1, weight_decay=0)
    for batch in torch.utils.data.DataLoader(torch.ones(4), batch_size=4, pin_memory=True, num_workers=workers):
        with torch.random.fork_rng():
            Double.apply(weight * batch.cuda(non_blocking=True)).sum().backward()
        optimiser.step()
    assert weight.tolist() == pytest.approx([-1] * 4)


def test_products_keep_float32_when_asked():
    a = torch.full((2, 257), 1, dtype=torch.bfloat16, device="cuda")
    product = torch.mm(a, a.T, out_dtype=torch.float32)
    assert product.is_cuda
    assert product.tolist() == [[257] * 2] * 2  # which bfloat16 cannot hold
    torch.addmm(product, a, a.T, torch.float32, alpha=2, out=product)
    assert torch.baddbmm(product, a[None], a.T[None], torch.float32).tolist() == [[[4 * 257] * 2] * 2]


def test_a_graph_runs_nothing_until_it_is_replayed():
    x, total = torch.ones(4, device="cuda"), torch.zeros(4, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        assert torch.cuda.is_current_stream_capturing()
        result = double(x + 1)[:2] * 10
        total += x
    assert total.tolist() == [0] * 4
    for value in (2, 3):
        x.fill_(value)
        graph.replay()
    assert (result.tolist(), total.tolist(), result.is_cuda) == ([80] * 2, [5] * 4, True)


def test_a_graph_takes_a_backward_pass():
    x, graph = torch.ones(4, device="cuda", requires_grad=True), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        Double.apply(x * x).sum().backward()
    x.data.fill_(3)
    graph.replay()
    assert x.grad.tolist() == [12] * 4


def test_reading_a_value_in_a_graph_is_refused():
    with pytest.raises(tilekit.LaunchError, match="being captured"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        torch.ones(1, device="cuda").item()


def test_ranges_may_be_marked_for_a_profiler():
    outer = torch.cuda.nvtx.range_start("step")
    with torch.cuda.nvtx.range("forward"):
        assert isinstance(outer, int)
    torch.cuda.nvtx.range_end(outer)


def test_a_stream_is_current_inside_its_block():
    main, side = torch.cuda.current_stream(), torch.Stream(device="cuda")
    assert main == torch.cuda.default_stream() != side
    for block in (torch.cuda.stream(side), side):
        with block:
            assert torch.cuda.current_stream() == torch.accelerator.current_stream() == side
            torch.ones(2, device="cuda").record_stream(side)
        assert torch.cuda.current_stream() == main
