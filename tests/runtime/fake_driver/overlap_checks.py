"""The shortcut for repeated launches tests what the code relies on. test_fake_driver.py runs these."""

import sys
from types import SimpleNamespace

import pytest
import torch
from checks import general_launches  # noqa: F401
from tensors import OnGpu, cuda_with_torch, on_gpu  # noqa: F401

import tilekit
import tilekit.language as tl


def running_sum(previous, following, steps):
    tile = tl.arange(0, 256)
    for step in tl.range(steps, num_stages=3):
        tl.store(following + step * 256 + tile, tl.load(previous + step * 256 + 255 - tile) + 1)


def plus_one(x, out):
    tl.store(out + tl.arange(0, 1024), tl.load(x + tl.arange(0, 1024)) + 1)


def remainders(table, out, first):
    tl.store(out + tl.arange(0, 512), tl.load(table + 64 + (first + tl.arange(0, 512)) % 48))


def own(tensor):
    return tensor.as_subclass(OnGpu)


def foreign(tensor):
    """The same memory in a storage of its own."""
    return torch.from_dlpack(tensor.as_subclass(torch.Tensor)).as_subclass(OnGpu)


@pytest.mark.parametrize("view", [own, foreign])
@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_overlap_is_noticed_by_the_shortcut(order, view, general_launches):  # noqa: F811
    kernel = tilekit.jit(running_sum)
    for overlaps in order * 3:
        states, other = on_gpu(torch.zeros(5, 256)), on_gpu(torch.zeros(5, 256))
        kernel[(1,)](view(states[:4] if overlaps else other), view(states[1:]), 4)
        assert states[:, 0].tolist() == ([0, 1, 2, 3, 4] if overlaps else [0, 1, 1, 1, 1])
    assert len(general_launches) == 2


class CuPyArray:
    def __init__(self, tensor):
        array = tensor.numpy()
        self.dtype, self.flags, self.nbytes = array.dtype, array.flags, array.nbytes
        self.data = SimpleNamespace(ptr=tensor.data_ptr(), device_id=0)
        self.__cuda_array_interface__ = {**array.__array_interface__, "stream": 0x5150}


@pytest.mark.parametrize("columns", [slice(None), slice(0, 1)], ids=["contiguous", "strided"])
@pytest.mark.parametrize("order", [(False, True), (True, False)])
def test_overlap_of_cupys_arrays_is_noticed_by_the_shortcut(order, columns, general_launches, monkeypatch):  # noqa: F811
    runtime, stream = SimpleNamespace(getDevice=lambda: 0), SimpleNamespace(ptr=0x5150)
    cuda = SimpleNamespace(runtime=runtime, get_current_stream=lambda: stream)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(ndarray=CuPyArray, cuda=cuda))
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    kernel = tilekit.jit(running_sum)
    for overlaps in order * 3:
        states = on_gpu(torch.zeros(9, 256))
        previous = states[:4] if overlaps else states[5:]  # which begins where the other ends
        kernel[(1,)](CuPyArray(previous[:, columns]), CuPyArray(states[1:5, columns]), 4)
        assert states[:5, 0].tolist() == ([0, 1, 2, 3, 4] if overlaps else [0, 1, 1, 1, 1])
    assert len(general_launches) == 2


def test_an_update_in_place_takes_the_same_code_as_one_that_is_not(general_launches):  # noqa: F811
    kernel = tilekit.jit(plus_one)
    for source, shift in [(1024, 0), (0, 0), (0, 256), (0, 4), (0, 1024), (0, 0)]:
        x = on_gpu(torch.arange(2048.0))
        kernel[(1,)](own(x[source:]), own(x[shift:]))
        assert torch.equal(x[shift : shift + 1024], torch.arange(1024.0) + source + 1)
    assert len(general_launches) == 2


def test_a_negative_argument_is_noticed_by_the_shortcut(general_launches):  # noqa: F811
    kernel, table, out = tilekit.jit(remainders), on_gpu(torch.arange(128.0)), on_gpu(torch.zeros(512))
    for first in (32, -48, 48, -96, 0):
        kernel[(1,)](table, out, first)
        assert torch.equal(out, 64 + torch.fmod(first + torch.arange(512.0), 48))
    assert len(general_launches) == 2


def through_a_table(table):
    place = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(place, tl.load(place) + 1)


def test_the_interpreter_reaches_a_gpus_array_through_a_table():
    x = on_gpu(torch.zeros(4))
    with tilekit.use_backend("interpret"):
        tilekit.jit(through_a_table)[(1,)](on_gpu(torch.tensor([x.data_ptr() + 4])))
    assert x.tolist() == [0, 1, 0, 0]


def running_sum_of_pair(pair, steps):
    tile = tl.arange(0, 256)
    for step in tl.range(steps, num_stages=3):
        tl.store(pair[1] + step * 256 + tile, tl.load(pair[0] + step * 256 + 255 - tile) + 1)


@pytest.mark.parametrize("wrap", [own, lambda tensor: tilekit.reinterpret(own(tensor.view(torch.int32)), tl.float32)])
def test_overlap_is_noticed_in_tuples_and_wrappers(wrap, general_launches):  # noqa: F811
    kernel = tilekit.jit(running_sum_of_pair)
    for overlaps in (False, True, False, True):
        states, other = on_gpu(torch.zeros(5, 256)), on_gpu(torch.zeros(5, 256))
        kernel[(1,)]((wrap(states[:4] if overlaps else other), own(states[1:])), 4)
        assert states[:, 0].tolist() == ([0, 1, 2, 3, 4] if overlaps else [0, 1, 1, 1, 1])
    assert len(general_launches) == 2
