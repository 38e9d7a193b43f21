"""What the CUDA back end asks of the driver. test_fake_driver.py runs these."""

import http
import os
import struct
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from fake import DRIVER
from tensors import STREAM, OnGpu, cuda_with_torch, on_gpu  # noqa: F401

import tilekit
import tilekit.language as tl
from tilekit.compiler.pipeline import Compilation
from tilekit.language.extra import cuda
from tilekit.runtime import launches
from tilekit.runtime.backends.cuda import driver

SHIFT = tl.constexpr(0)


@pytest.fixture
def general_launches(monkeypatch):
    """Those that took no shortcut."""
    made, launch_of = [], launches.launch_of
    monkeypatch.setattr(launches, "launch_of", lambda *args: made.append(args) or launch_of(*args))
    return made


def put(out, value, BLOCK: tl.constexpr = 4):
    tl.store(out + tl.arange(0, BLOCK), (0 if value is None else value) + SHIFT)


def product(a, b, out, K, BLOCK: tl.constexpr):
    total = tl.zeros((BLOCK, BLOCK), tl.float32)
    for start in range(0, K, BLOCK):
        total = tl.dot(a.load([0, start]), b.load([0, start]).T, total)
    places = tl.arange(0, BLOCK)
    tl.store(out + places[:, None] * BLOCK + places[None, :], total)


def test_a_launch_goes_to_the_callers_stream():
    tilekit.jit(put)[(3, 2)](on_gpu(torch.zeros(4)), 5, num_warps=2, launch_cooperative_grid=True)
    launched = DRIVER.launches[-1]
    assert (launched.grid, launched.threads, launched.stream, launched.attributes) == ((3, 2, 1), 64, STREAM, [(2, 1)])


def put_after_waiting(out, value):
    cuda.gdc_wait()
    tl.store(out, value)


@pytest.mark.parametrize(
    ("function", "options", "version", "is_serial", "is_dependent"),
    [
        (put, {}, (13, 0), False, True),
        (put, {}, (12, 2), False, False),
        (put, {"launch_pdl": True}, (13, 0), True, False),
        (put_after_waiting, {}, (13, 0), False, False),
        (put_after_waiting, {"launch_pdl": True}, (13, 0), True, True),
    ],
)
def test_which_launches_are_dependent(monkeypatch, function, options, version, is_serial, is_dependent):
    monkeypatch.setattr(driver, "version", lambda: version)
    monkeypatch.setenv("TILEKIT_SERIAL_LAUNCHES", str(is_serial))
    kernel, out = tilekit.jit(function), on_gpu(torch.zeros(4))
    for _ in ("general path", "shortcut"):
        compiled = kernel[(1,)](out, 5, **options)
        assert DRIVER.launches[-1].attributes == [(6, 1)] * is_dependent
    assert compiled.asm["ptx"].count("griddepcontrol.wait") == 1


def test_shortcuts_pass_what_the_general_path_passes(general_launches):
    kernel, whole = tilekit.jit(put), on_gpu(torch.zeros(8, dtype=torch.float64))
    values = [32, 1, -7, 2**40, 2**63, 0.5, True, None, tl.constexpr(3), http.HTTPStatus.OK]
    calls = [(whole, value) for value in values] + [(whole[1:].as_subclass(OnGpu), 32), (on_gpu(torch.zeros(4)), 32)]
    calls.append((tilekit.reinterpret(whole, tl.float64), 32))
    for rounds in (1, 2):
        for out, value in calls:
            kernel[lambda arguments: [arguments["BLOCK"] // 2]](out, value=value)
            assert out.data[3].item() == float(value or 0)
        assert len(general_launches) == len(calls), f"in round {rounds}"
    assert DRIVER.launches[-len(calls) :] == DRIVER.launches[-2 * len(calls) : -len(calls)]


def test_shortcuts_tell_apart_all_that_a_kernel_may_be_specialised_on(general_launches):
    kernel, out, values = tilekit.jit(put), on_gpu(torch.zeros(4)), [1, 3, 6, 12, 24, 48, 40001, 40002]
    for value in values + [each + 16 for each in values[1:]]:
        kernel[(1,)](out, value)
    assert len(general_launches) == len(values)


def test_a_shortcut_leaves_mistakes_to_the_general_path():
    kernel, out = tilekit.jit(put), on_gpu(torch.zeros(4))
    kernel[(1,)](out, 5)
    count = len(DRIVER.launches)
    kernel[(0,)](out, 5)
    for launch, message in [
        (lambda: kernel[(1,)](out), "no value was given for `value`"),
        (lambda: kernel[(1,)](out, 5, 4, 4), "it takes 3 arguments"),
        (lambda: kernel[(1,)](out, 5, warps=4), "`warps` is neither"),
        (lambda: kernel[(1,)](torch.zeros(4), 5), "argument `out` is a CPU tensor"),
        (lambda: kernel[(1,)](out, 2**70 + 5), "does not fit in 64 bits"),
        (lambda: kernel[1](out, 5), "the grid must be a tuple"),
        (lambda: kernel[(1.0,)](out, 5), "the grid must hold integers"),
        (lambda: kernel[(-1,)](out, 5), "axis 0"),
        (lambda: kernel[(1, 1, 65_536)](out, 5), "axis 2"),
    ]:
        with pytest.raises(tilekit.LaunchError, match=message):
            launch()
    assert len(DRIVER.launches) == count


def test_a_shortcut_yields_to_interceptors_back_ends_and_new_globals(monkeypatch):
    kernel, out, seen = tilekit.jit(put), on_gpu(torch.zeros(4)), []
    kernel[(1,)](out, 5)
    launch, count = kernel[(1,)], len(DRIVER.launches)
    with launches.intercept(seen.append):
        launch(out, 6)
    kernel[(1,)](out, 5)
    with tilekit.use_backend("interpret"):
        kernel[(1,)](out, 7)
    assert (len(seen), len(DRIVER.launches) - count, out[0].item()) == (1, 1, 7)
    kernel[(1,)](out, 5)
    monkeypatch.setitem(globals(), "SHIFT", tl.constexpr(100))
    kernel[(1,)](out, 5)
    assert out[0].item() == 105


def test_a_shortcut_notices_attributes_of_modules_and_of_the_language(monkeypatch, general_launches):
    settings = types.ModuleType("settings")
    settings.SCALE = 2

    @tilekit.jit
    def kernel(out):
        tl.store(out, tl.floor(1.5) * settings.SCALE)

    def twice():
        out = on_gpu(torch.zeros(1))
        before = len(general_launches)
        kernel[(1,)](out)
        kernel[(1,)](out)
        assert len(general_launches) == before + 1
        return out.item()

    assert twice() == 2
    settings.SCALE = 3
    assert twice() == 3
    monkeypatch.setattr(tl, "floor", tl.ceil)
    assert twice() == 6
    del settings.SCALE
    with pytest.raises(tilekit.CompilationError, match="no attribute `SCALE`"):
        twice()


def test_threads_without_a_context_launch_their_own_arguments(monkeypatch):
    kernel, out = tilekit.jit(put), on_gpu(torch.zeros(4))
    kernel[(1,)](out, 3)
    monkeypatch.setattr(DRIVER, "executes", False)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda size: kernel[(size,)](out, 2 * size + 1), range(1, 201)))
    pairs = {(each.grid[0], *struct.unpack("i", each.parameters[1])) for each in DRIVER.launches[-200:]}
    assert pairs == {(size, 2 * size + 1) for size in range(1, 201)}


@pytest.mark.parametrize("refuses", [False, True])
def test_tensor_maps_are_encoded_once_or_done_without(refuses, monkeypatch, general_launches):
    monkeypatch.setattr(DRIVER, "refuses_maps", refuses)
    rows = 60 + refuses
    a, b = (on_gpu(torch.randint(-3, 4, (rows, 256)).half()) for _ in range(2))
    descriptors = [tilekit.TensorDescriptor.from_tensor(each, [64, 64]) for each in (a, b)]
    kernel, before = tilekit.jit(product), DRIVER.encodings
    out = on_gpu(torch.zeros(64, 64))
    for _ in range(2):
        kernel[(1,)](*descriptors, out.zero_(), 256, 64, num_stages=4)
        assert torch.equal(out[:rows, :rows], a.float() @ b.float().T)
    assert [len(each) for each in DRIVER.launches[-1].parameters].count(128) == (0 if refuses else 3)
    assert (DRIVER.encodings - before, len(general_launches)) == (3, 1)
    descriptors[0].strides = [257, 1]
    with pytest.raises(tilekit.LaunchError, match="multiples of 16"):
        kernel[(1,)](*descriptors, out, 256, 64, num_stages=4)


def test_the_fastest_config_wins_and_is_remembered_on_disk(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)

    def tuned():
        @tilekit.jit
        def count(out, WARPS: tl.constexpr):
            tl.store(out, tl.load(out) + 1)

        configs = [tilekit.Config({"WARPS": warps}, num_warps=warps) for warps in (4, 64, 1, 2)]
        kernel, out = tilekit.autotune(configs, [], restore_value=["out"], cache_results=True)(count), np.ones(1)
        before = len(DRIVER.launches)
        kernel[(1,)](out)
        return kernel.best_config.num_warps, out[0], len(DRIVER.launches) - before > 1

    assert [tuned(), tuned()] == [(1, 2, True), (1, 2, False)]


def test_the_driver_is_asked_about_registers():
    compiled = tilekit.jit(put)[(1,)](on_gpu(torch.zeros(4)), 5)
    assert (compiled.n_regs, compiled.n_spills, driver.describe(0).name) == (40, 2, "Fake H100")


def test_a_refused_cubin_is_not_offered_again():
    kernel, out = tilekit.jit(put), on_gpu(torch.zeros(8))
    kernel[(1,)](out, 5, 4)
    offered = DRIVER.cubins_offered
    kernel[(1,)](out, 5, 8)
    assert DRIVER.cubins_offered == offered


def test_refused_ptx_comes_with_the_drivers_log():
    with pytest.raises(tilekit.LaunchError, match=r"could not load `junk`.*INVALID_PTX.\nline 1: no entry"):
        driver.load_ptx("nothing", "junk")


def test_a_driver_is_offered_the_ptx_that_it_can_read(monkeypatch):
    monkeypatch.setattr(DRIVER, "version", 12_030)
    ptx = ".version {}\n.entry k()"
    assert ".version 8.0" in DRIVER.handles[int(driver.load_ptx(ptx.format("8.0"), "k")) >> 36]
    monkeypatch.setattr(DRIVER, "needs_ptx", "8.2")
    assert ".version 8.3" in DRIVER.handles[int(driver.load_ptx(ptx.format("8.0"), "k")) >> 36]
    with pytest.raises(tilekit.LaunchError, match=r"PTX 8.7, which needs a driver for CUDA 12.8, .* for CUDA 12.3"):
        driver.load_ptx(ptx.format("8.7"), "k")


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two processors")
def test_configs_are_compiled_in_other_processes(monkeypatch):
    compiled_here, text = [], Compilation.text
    monkeypatch.setattr(Compilation, "text", lambda *args: compiled_here.append(args) or text(*args))
    configs = [tilekit.Config({"BLOCK": size}) for size in (16, 32, 64)]
    kernel = tilekit.autotune(configs, [], do_bench=lambda launch, quantiles: [launch() or 1.0])(tilekit.jit(put))
    out = on_gpu(torch.zeros(64))
    kernel[(1,)](out, 5)
    assert (compiled_here, out.sum()) == ([], 320)


def test_warming_up_again_takes_the_shortcut_and_launches_nothing(general_launches):
    kernel, out = tilekit.jit(put), on_gpu(torch.zeros(4))
    compiled = kernel[(1,)](out, 5)
    launched = len(DRIVER.launches)
    assert kernel.warmup(out, 7, grid=(1,)) is compiled
    assert kernel.warmup(out, 7, num_warps=2, grid=(1,)) is not compiled
    assert (len(DRIVER.launches), len(general_launches), out.tolist()) == (launched, 2, [5] * 4)
