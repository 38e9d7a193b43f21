"""How a shortcut reads the arrays of each library that it knows, and that library's current device and stream."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tilekit.runtime.arguments.arrays import ArrayInfo
from tilekit.runtime.backends.gpu import callers
from tilekit.runtime.backends.gpu.driver import Driver
from tilekit.runtime.backends.gpu.overlaps import are_apart, are_cupy_arrays_apart


class ArrayLibrary(NamedTuple):
    """The texts are Python that follows an array's name."""

    array_type: type
    address: str
    device: str  # its GPU's number, or a negative one
    is_on_gpu: str  # empty if it always is
    has_storages: bool  # as PyTorch's, by which `overlaps` can tell quickly
    are_apart: Callable[[Any, Any], bool]
    current_device: Callable[[], int]
    current_stream: Callable[[int], int]


def library_of(driver: Driver, arrays: Sequence[ArrayInfo]) -> ArrayLibrary | None:
    """None unless a launch on `arrays` goes to one library's current stream, and waits for no other."""
    torch, cupy = callers.torch_on_gpu(), sys.modules.get("cupy")
    if torch and {(each.library, each.place) for each in arrays} <= {("torch", "device"), ("other", "unknown")}:
        device, stream = torch._C._cuda_getDevice, torch._C._cuda_getCurrentRawStream
        return ArrayLibrary(torch.Tensor, ".data_ptr()", ".get_device()", ".is_cuda", True, are_apart, device, stream)
    if cupy and arrays and all(type(each.owner) is cupy.ndarray and each.stream is not None for each in arrays):
        if any(each.owner.data.device_id != callers.current_device(driver) for each in arrays):
            return None
        device, get = partial(callers.current_device, driver), cupy.cuda.get_current_stream
        texts = ".data.ptr", ".data.device_id", ""
        return ArrayLibrary(cupy.ndarray, *texts, False, are_cupy_arrays_apart, device, lambda _: get().ptr)
    return None
