"""PyTorch's side of the fake GPU."""

import pytest
import torch
from fake import DRIVER

import tilekit

STREAM = 0x7F00_0000_1230


class OnGpu(torch.Tensor):
    is_cuda, is_cpu = True, False
    __torch_function__ = torch._C._disabled_torch_function_impl

    def get_device(self):
        return DRIVER.homes.get(self.data_ptr(), 0)


def on_gpu(tensor):
    DRIVER.allocations[tensor.data_ptr()] = tensor, tensor.nbytes
    return tensor.as_subclass(OnGpu)


@pytest.fixture(autouse=True)
def cuda_with_torch(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch._C, "_cuda_getDevice", lambda: 0, raising=False)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda device: STREAM, raising=False)
    with tilekit.use_backend("cuda"):
        yield
