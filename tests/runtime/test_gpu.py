"""What only a real GPU can show: streams, graphs, autograd's threads, CuPy and JAX."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import tilekit
import tilekit.language as tl
from tilekit.language.extra import cuda

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def on_cuda():
    if not torch.cuda.is_available():
        pytest.skip("needs a build of PyTorch with CUDA")
    with tilekit.use_backend("cuda"):
        yield


@tilekit.jit
def add(x, amount, n, BLOCK: tl.constexpr = 256):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + offsets, tl.load(x + offsets, offsets < n) + amount, offsets < n)


def test_a_graph_captures_first_and_later_launches():
    kernel, x, graph = tilekit.jit(add.fn), torch.zeros(256, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for amount in (1.0, 2.0, 4.0):
            kernel[(1,)](x, amount, 256)
    assert x.sum() == 0
    graph.replay()
    graph.replay()
    assert (x == 14).all()


def test_a_launch_waits_its_turn_on_the_current_stream():
    x = torch.zeros(256, device="cuda")
    add[(1,)](x, 1.0, 256)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        x.fill_(5)
        add[(1,)](x, 1.0, 256)
        assert (x == 6).all()


@tilekit.jit
def fill_late(x, value):
    """Releases the next kernel long before it stores."""
    cuda.gdc_launch_dependents()
    start = cuda.globaltimer()
    while cuda.globaltimer() - start < 300_000:
        pass
    tl.store(x + tl.arange(0, 256), value)


def after_a_late_store(x):
    fill_late[(1,)](x, 5.0)


def after_a_copy(x):
    torch.cuda._sleep(500_000)
    x.copy_(torch.full_like(x, 5))


def after_another_stream(x):
    main, side = torch.cuda.current_stream(), torch.cuda.Stream()
    side.wait_stream(main)
    with torch.cuda.stream(side):
        fill_late[(1,)](x, 5.0)
    torch.zeros_like(x)
    main.wait_stream(side)


@pytest.mark.parametrize("is_captured", [False, True])
@pytest.mark.parametrize("fill", [after_a_late_store, after_a_copy, after_another_stream])
def test_a_kernel_that_starts_early_sees_all_earlier_work(fill, is_captured):
    x, graph = torch.zeros(256, device="cuda"), torch.cuda.CUDAGraph()

    def work():
        fill(x)
        for _ in range(3):
            add[(1,)](x, 1.0, 256)

    work()
    if is_captured:
        with torch.cuda.graph(graph):
            work()
    for _ in range(20):
        x.zero_()
        graph.replay() if is_captured else work()
        assert (x == 8).all()


def test_new_threads_launch():
    tensors = [torch.zeros(256, device="cuda") for _ in range(16)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda index: add[(1,)](tensors[index], float(index), 256), range(16)))
    assert [each[0].item() for each in tensors] == list(range(16))


def test_a_cpu_tensor_is_refused_unless_it_is_pinned():
    pinned = torch.zeros(256).pin_memory()
    add[(1,)](pinned, 1.0, 256)
    torch.cuda.synchronize()
    assert pinned.sum() == 256
    with pytest.raises(tilekit.LaunchError, match="`x` is a CPU tensor"):
        add[(1,)](torch.zeros(256), 1.0, 256)


def test_the_interpreter_takes_tensors_on_the_gpu():
    x = torch.zeros(300, device="cuda")
    with tilekit.use_backend("interpret"):
        add[(1,)](x[10:], 1.0, 20)
    assert (x.sum().item(), x[10].item()) == (20, 1)


def test_autotuning_prefers_the_config_that_is_far_faster():
    configs = [tilekit.Config({"BLOCK": 2}, num_warps=1), tilekit.Config({"BLOCK": 1024})]
    kernel, x = tilekit.autotune(configs, ["n"], restore_value=["x"])(add), torch.zeros(1 << 22, device="cuda")
    compiled = kernel[lambda arguments: (x.numel() // arguments["BLOCK"],)](x, 1.0, x.numel())
    assert (kernel.best_config, bool((x == 1).all())) == (configs[1], True)
    assert compiled.n_regs > 0
    assert tilekit.testing.do_bench_cudagraph(lambda: add[(1,)](x, 1.0, 256), rep=1) > 0


def test_cupy_arrays_are_used_in_place_on_their_stream():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.zeros(300, "float32")
        add[(1,)](x[10:], 1.0, 20)
        assert x.get().nonzero()[0].tolist() == list(range(10, 30))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        add[(1,)](x[10:], 2.0, 20)  # by the shortcut, and only a launch on this stream is captured
        graph = stream.end_capture()
        assert x.max() == 1
        graph.launch()
        assert x.max() == 3


def test_jax_arrays_are_read_in_place():
    jnp = pytest.importorskip("jax.numpy")

    @tilekit.jit
    def copy(source, out):
        tl.store(out + tl.arange(0, 8), tl.load(source + tl.arange(0, 8)))

    for dtype in (jnp.float32, jnp.bfloat16):
        out = torch.zeros(8, device="cuda")
        copy[(1,)](jnp.arange(8, dtype=dtype), out)
        assert out.tolist() == list(range(8))
