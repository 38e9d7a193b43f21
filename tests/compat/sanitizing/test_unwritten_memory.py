"""Memory that nothing has written, as kernels, PyTorch and NumPy meet it."""

import copy
import ctypes
import mmap
import pickle
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import tilekit
import tilekit.language as tl
from tilekit import tlx
from tilekit.interpreter.sanitizer.allocations import PATTERN
from tilekit.runtime.arguments.wrappers import TensorDescriptor
from tilekit.runtime.checking import tracking

LARGE = 40 << 20  # elements, in an allocation that is not filled


@tilekit.jit
def fill(out, n, value=1):
    offsets = tl.arange(0, 8)
    tl.store(out + offsets, value, offsets < n)


@tilekit.jit
def total(x, out, n):
    offsets = tl.arange(0, 8)
    tl.store(out, tl.sum(tl.load(x + offsets, offsets < n, 0).to(tl.float32)))


def add_up(x, n=8):
    out = torch.empty(1, device="cuda") if torch.is_tensor(x) else np.empty(1, np.float32)
    total[(1,)](x, out, n)
    return out.item()


def partly(x):
    fill[(1,)](x, 5)
    return x


def cuda(*values):
    return torch.tensor(values, device="cuda")


def first_five():
    return torch.arange(8, device="cuda") < 5


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float16, torch.bfloat16, torch.float32, torch.int64])
@pytest.mark.parametrize("size", [8, LARGE])
def test_a_kernel_reads_what_an_earlier_one_left_out(checks, dtype, size):
    x = partly(torch.empty(size, dtype=dtype, device="cuda"))  # expect: undefined-value
    assert add_up(x, 5) == 5 and not checks.sanitizer.findings
    assert add_up(x, 6) == 5
    assert "nothing has written, such as `x[5]`" in checks.sanitizer.findings[0].message


def test_each_way_to_allocate():
    like = torch.zeros(8, device="cuda")
    add_up(torch.empty_like(like))  # expect: undefined-value
    add_up(like.new_empty(8))  # expect: undefined-value
    add_up(like.new(8))  # expect: undefined-value
    add_up(torch.empty_strided((8,), (1,), device="cuda"))  # expect: undefined-value
    add_up(torch.empty(8).cuda())  # expect: undefined-value
    add_up(np.empty(8, np.float32))  # expect: undefined-value
    add_up(np.empty_like(np.zeros(8, np.int16)))  # expect: undefined-value
    add_up(np.empty(LARGE, np.int8))  # expect: undefined-value


WRITES = {
    "zero": lambda x: x.zero_(),
    "slice": lambda x: x.__setitem__(slice(5, 8), 0),
    "data": lambda x: x.data[5:].fill_(0),
    "copy": lambda x: x[4:8].copy_(torch.zeros(4)),
    "out": lambda x: torch.mul(cuda(0.0, 0, 0), 2, out=x[5:8]),
    "indices": lambda x: x.__setitem__(cuda(5, 6, 7), 0),
    "mask": lambda x: x[:8].masked_fill_(~first_five(), 0),
    "scatter": lambda x: x.scatter_(0, cuda(5, 6, 7), 0.0),
    "index_copy": lambda x: x.index_copy_(0, cuda(5, 6, 7), cuda(0.0, 0, 0)),
    "strided": lambda x: (x[5:8:2].zero_(), x[6].zero_()),
    "bytes": lambda x: x[5:8].view(torch.uint8).zero_(),
    "foreach": lambda x: torch._foreach_zero_([x[5:8]]),
    "init": lambda x: torch.nn.init.zeros_(x[:8]),
    "random": lambda x: x[:8].normal_(),
    "storage": lambda x: x.untyped_storage()[20:32].fill_(0),
    "dlpack": lambda x: torch.from_dlpack(x)[5:8].zero_(),
    "address": lambda x: ctypes.memset(x.data_ptr() + 20, 1, 12),
    "thread": lambda x: (thread := threading.Thread(target=x[5:8].zero_), thread.start(), thread.join()),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("size", [8, 100_000, 9 << 20])
def test_pytorchs_writes_count(write, size):
    x = partly(torch.empty(size, device="cuda"))
    write(x)
    assert add_up(x) == pytest.approx(x[:8].sum().item(), abs=1e-5)


@pytest.mark.parametrize("size", [8, 100_000, 4 << 20, 9 << 20])
def test_zeros_that_are_written_unseen(size):
    x, y, z = torch.empty(size, device="cuda"), np.empty(size, np.float32), torch.empty(size, device="cuda")
    ctypes.memset(x.data_ptr(), 0, x.nbytes)
    y.view(np.ndarray)[:] = 0
    (thread := threading.Thread(target=z.zero_)).start()
    thread.join()
    assert [add_up(each[size // 2 - 4 :]) for each in (x, y, z)] == [0] * 3


@pytest.mark.parametrize("size", [64, 100_000, 4 << 20])
@pytest.mark.parametrize("library", [torch, np])
def test_zeros_through_an_address_count_only_where_they_land(checks, size, library):
    x = np.empty(size, np.float32) if library is np else torch.empty(size, device="cuda")  # expect: undefined-value
    ctypes.memset((x.ctypes.data if library is np else x.data_ptr()) + size * 2, 0, 32)
    assert add_up(x[size // 2 :]) == 0 and not checks.sanitizer.findings
    add_up(x[size // 2 + 1 :])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_memory_that_is_never_touched_stays_so():
    def resident_bytes():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    before = resident_bytes()
    kept = [library.empty(1 << 20, dtype=library.int8)[5:] for library in (torch, np) * 100]
    assert resident_bytes() - before < len(kept) * (1 << 20) / 10


def test_a_write_counts_only_where_it_lands():
    x = torch.empty(4, 2, device="cuda")  # expect: undefined-value
    x[:, 0] = 1
    x[cuda(0, 1, 2), 1] = 1
    assert add_up(x, 7) == add_up(x) == 7


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
def test_a_number_that_equals_the_filler_is_written(dtype):
    x, y = np.empty(8, dtype), np.empty(8, dtype)
    same = np.frombuffer(PATTERN, dtype)[0]
    x.view(np.ndarray)[:] = same
    fill[(1,)](y, 8, same.item())
    assert add_up(x) == add_up(y)


DROPPING = {
    "slice": lambda x: x[:5],
    "to the host": lambda x: x.cpu()[:5],
    "numpy": lambda x: x.cpu().numpy()[:5],
    "converted": lambda x: x.double().clone()[:5],
    "scaled": lambda x: (x * 1 + 0)[:5],
    "in place": lambda x: x.mul_(1)[:5],
    "where": lambda x: torch.where(first_five(), x, 0),
    "masked_fill": lambda x: x.masked_fill(~first_five(), 0),
    "mask": lambda x: x[first_five()],
    "and": lambda x: (x > 0) & first_five(),
    "gather": lambda x: x.gather(0, cuda(0, 1, 2, 3, 4)),
    "cat": lambda x: torch.cat([x, x])[8:13],
    "transposed": lambda x: x.view(2, 4).t().contiguous().t().reshape(8)[:5],
    "columns": lambda x: x.view(1, 8).sum(0)[:5],
    "padded": lambda x: torch.nn.functional.pad(x, (0, 1)).repeat_interleave(2)[:10:2],
    "like": lambda x: torch.ones_like(x)[:5],
    "deepcopy": lambda x: copy.deepcopy(x)[:5],
    "beta of 0": lambda x: torch.addmm(x[None], cuda([1.0]), first_five().float()[None], beta=0),
}


@pytest.mark.parametrize("use", DROPPING.values(), ids=DROPPING)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_pytorch_may_drop_what_is_unwritten(use, mode):
    with mode():
        assert use(partly(torch.empty(8, device="cuda"))).sum().item() == 5


READING = {
    "sum": lambda x: x.sum(),
    "print": repr,
    "tolist": lambda x: x.tolist(),
    "item": lambda x: x[6].item(),
    "later": lambda x: (x.half() * 2).cpu().max(),
    "allclose": lambda x: torch.allclose(x, torch.ones_like(x)),
    "isclose": lambda x: torch.isclose(x, torch.ones_like(x)).all(),
    "matmul": lambda x: x @ x,
    "times zero": lambda x: (x * first_five()).sum(),
    "copied": lambda x: torch.zeros(8, device="cuda").copy_(x).sum(),
    "in place": lambda x: x.add_(1).mean(),
    "stack": lambda x: torch.stack([x, x]).sum(0).tolist(),
    "numpy": lambda x: x.cpu().numpy().sum(),
    "kernel": lambda x: add_up(x.flip(0).double(), 1),
}


@pytest.mark.parametrize("use", READING.values(), ids=READING)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_pytorch_reads_output_that_no_program_wrote(use, mode):
    with mode():
        use(partly(torch.empty(8, device="cuda")))  # expect: undefined-value


def test_the_message_names_the_read_the_allocation_and_the_kernel(checks):
    x = torch.empty(2, 4, device="cuda")  # expect: undefined-value
    with pytest.raises(AssertionError):
        torch.testing.assert_close(partly(x), torch.ones_like(x))  # expect: undefined-value
    message = checks.sanitizer.findings[0].message
    assert (
        message == "PyTorch reads output that no program of `fill` wrote: 3 of 8 elements, of which the first is [1, 1]"
    )


def test_memory_that_no_kernel_was_given_is_left_alone():
    assert len(torch.empty(8, device="cuda").tolist()) == len(np.empty(8).tolist())


def test_a_gradient_that_is_partly_unwritten():
    class Ragged(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return partly(torch.empty_like(gradient))  # expect: undefined-value

    x = torch.ones(8, device="cuda", requires_grad=True)
    Ragged.apply(x * 3).sum().backward()
    assert x.grad[:5].tolist() == [3] * 5
    x.grad.norm()


NUMPY_READING = {
    "sum": lambda x: x.sum(),
    "mean": np.mean,
    "print": str,
    "element": lambda x: x[6],
    "loop": list,
    "later": lambda x: (x.astype(np.float64) + 1).max(),
    "allclose": lambda x: np.allclose(x, 1),
    "equal": lambda x: np.array_equal(x, x),
    "testing": lambda x: np.testing.assert_allclose(x, np.ones(8), atol=2),
    "matmul": lambda x: x @ x,
    "joined": lambda x: np.concatenate([x, x]).tolist(),
}


@pytest.mark.parametrize("use", NUMPY_READING.values(), ids=NUMPY_READING)
def test_numpy_reads_output_that_no_program_wrote(use):
    use(partly(np.empty(8, np.float32)))  # expect: undefined-value


NUMPY_DROPPING = {
    "slice": lambda x: x[:5],
    "scaled": lambda x: (x * 1).copy()[:5],
    "where": lambda x: np.where(np.arange(8) < 5, x, 0),
    "mask": lambda x: x[np.arange(8) < 5],
    "indices": lambda x: x[[0, 1, 2, 3, 4]],
    "and": lambda x: (x > 0) & (np.arange(8) < 5),
    "columns": lambda x: x.reshape(1, 8).sum(0)[:5],
    "assigned": lambda x: (x.__setitem__(slice(5, None), 0), x)[1],
    "by mask": lambda x: (x.__setitem__(np.arange(8) >= 5, 0), x)[1],
    "copyto": lambda x: (np.copyto(x[5:], 0), x)[1],
    "out": lambda x: (np.multiply(np.ones(3), 0, out=x[5:]), x)[1],
    "pytorch": lambda x: (torch.from_numpy(x)[5:].zero_(), x)[1],
    "pickled": lambda x: pickle.loads(pickle.dumps(x))[:5],
}


@pytest.mark.parametrize("use", NUMPY_DROPPING.values(), ids=NUMPY_DROPPING)
@pytest.mark.parametrize("size", [8, 100_000])
def test_numpy_may_drop_or_write_what_is_unwritten(use, size):
    assert use(partly(np.empty(size, np.float32)[size // 2 - 4 :][:8])).sum() == 5


def test_a_followed_array_behaves_as_numpys_own():
    x = np.empty((2, 4), np.int32, order="F")
    x.fill(3)
    assert x.flags.owndata and x.flags.f_contiguous and repr(x) == repr(np.full((2, 4), 3, np.int32))
    assert type(x + 1) is type(x.copy()) is np.ndarray and type(x.sum()) is np.int64
    x.resize(16)
    assert x.sum() == 24


def test_atomics_start_from_what_is_there():
    @tilekit.jit
    def count(counts, peak, flag):
        tl.atomic_add(counts + tl.arange(0, 4), 1)  # expect: undefined-value
        tl.atomic_max(peak, 2.0)  # expect: undefined-value
        tl.atomic_xchg(flag, 1)

    counts, flag = np.empty(4, np.int32), np.empty(1, np.int32)
    count[(3,)](counts, np.empty(1, np.float32), flag)
    assert counts.tolist() == [3] * 4 and flag.item() == 1


def test_split_kv_with_a_split_that_is_skipped():
    @tilekit.jit
    def split(values, weights, length):
        part = tl.program_id(0)
        tl.store(weights + part, tl.where(part < length, 1.0, 0.0))
        if part < length:
            tl.store(values + part, 2.0)

    @tilekit.jit
    def combine(values, weights, out):
        parts = tl.arange(0, 4)
        tl.store(out, tl.sum(tl.load(values + parts) * tl.load(weights + parts)))  # expect: undefined-value

    values = np.empty(4, np.float32)  # expect: undefined-value
    weights, out = np.empty(4, np.float32), np.empty(1, np.float32)
    split[(4,)](values, weights, 3)
    combine[(1,)](values, weights, out)
    assert out[0] == 6


def test_what_is_put_back_stays_unwritten(checks):
    @tilekit.jit
    def update(x):
        offsets = tl.arange(0, 8)
        tl.store(x + offsets, tl.where(offsets < 5, 1, tl.load(x + offsets)))

    x = np.empty(8, np.float32)  # expect: undefined-value
    update[(1,)](x)
    assert add_up(x, 5) == 5 and not checks.sanitizer.findings
    add_up(x)


def test_through_a_table_of_addresses():
    @tilekit.jit
    def clear(table):
        tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, 4), 0)

    x = torch.empty(LARGE, device="cuda")
    y = torch.empty(8, device="cuda")  # expect: undefined-value
    clear[(1,)](cuda(x.data_ptr()))
    clear[(1,)](cuda(y.data_ptr()))
    assert add_up(x, 4) == add_up(y, 5) == 0


def test_a_trial_of_a_config_writes_nothing():
    @tilekit.autotune([tilekit.Config({"BLOCK": size}) for size in (4, 8)], [], reset_to_zero=["sums"])
    @tilekit.jit
    def scratch(x, sums, BLOCK: tl.constexpr):
        tl.store(x + tl.arange(0, BLOCK), 0)  # tilekit: ignore[configs-disagree]
        tl.atomic_add(sums, 1)

    x = torch.empty(8, device="cuda")  # expect: undefined-value
    scratch[(1,)](x, torch.empty(1, device="cuda"))
    add_up(x)


def test_nor_does_another_configs_hook():
    clearing = tilekit.Config({"PARTS": 2}, pre_hook=lambda arguments: arguments["total"].zero_())

    @tilekit.autotune([tilekit.Config({"PARTS": 1}), clearing], [])
    @tilekit.jit
    def count(total, PARTS: tl.constexpr):
        tl.atomic_add(total, 2 // PARTS)  # expect: undefined-value

    count[lambda meta: (meta["PARTS"],)](torch.empty(1, device="cuda"))


@tilekit.jit
def staged(x, description, out, rows, HOW: tl.constexpr):
    row = tl.arange(0, 16)[:, None]
    offsets = row * 16 + tl.arange(0, 16)[None, :]
    buffer = tlx.local_alloc((16, 16), tl.float16, 1)[0]
    if HOW == "copy":
        tlx.async_load(x + offsets, buffer)
        tlx.async_load_commit_group()
        tlx.async_load_wait_group(0)
    elif HOW == "tma":
        full = tlx.alloc_barriers(1)[0]
        tlx.barrier_expect_bytes(full, 512)
        tlx.async_descriptor_load(description, buffer, [0, 0], full)
        tlx.barrier_wait(full, 0)
    else:
        tlx.local_store(buffer, tl.load(x + offsets))
    tile = tl.trans(tlx.local_load(tlx.local_trans(buffer)))
    tl.store(out + offsets, tile, row < rows)


@pytest.mark.parametrize("how", ["store", "copy", "tma"])
def test_through_shared_memory(checks, how):
    x = torch.empty(16, 16, dtype=torch.float16, device="cuda")  # expect: undefined-value
    out = torch.zeros(16, 16, device="cuda")
    x[:9] = 1
    description = TensorDescriptor.from_tensor(x, [16, 16])
    staged[(1,)](x, description, out, 9, how)
    assert out.sum() == 9 * 16 and not checks.sanitizer.findings
    staged[(1,)](x, description, out, 10, how)


def test_the_cost_is_a_bit_for_each_element_while_some_are_unwritten():
    x = torch.empty(LARGE, device="cuda")
    allocation = tracking.allocation_at(x.data_ptr(), x.nbytes)
    assert x[5:].shape and allocation.bitmap_bytes == 0
    partly(x)
    assert allocation.bitmap_bytes == LARGE // 8
    y = torch.empty(5, device="cuda")
    assert tracking.allocation_at(partly(y).data_ptr(), y.nbytes) is None


def test_code_with_a_constant_that_has_no_hash_is_named():
    def allocate():
        return torch.empty(8, device="cuda")  # expect: undefined-value

    # As in the bytecode that Dynamo writes.
    allocate.__code__ = allocate.__code__.replace(co_consts=(*allocate.__code__.co_consts, {}))
    assert add_up(partly(allocate())) == 5


def test_the_warm_up_of_a_graphed_callable_is_quiet():
    class Total(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            out = torch.zeros_like(gradient)
            total[(1,)](gradient, out, 2)
            return out

    x = cuda(1.0, 2.0).requires_grad_()
    torch.cuda.make_graphed_callables(Total.apply, (x,))(x).backward(cuda(3.0, 4.0))
    assert x.grad.tolist() == [7, 0]


def test_an_op_in_a_cuda_graph_reads_what_a_kernel_in_it_writes():
    graph, before = torch.cuda.CUDAGraph(), torch.empty(8, device="cuda")
    with torch.cuda.graph(graph):
        inside = torch.empty_like(before)
        fill[(1,)](before, 8, 2)
        fill[(1,)](inside, 8, 3)
        both = before + inside
    graph.replay()
    assert add_up(both) == 40
