"""CUDA graphs on the emulated device: a list of PyTorch's ops and of launches, run again on the same tensors.

Capturing changes no memory. An op that makes tensors is run all the same, since the program needs their shapes, and a
replay copies fresh results into them.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tilekit.compat.pytorch.emulation.places import calling, is_call_on_gpu, is_on_gpu, placed, tensors_in
from tilekit.errors import LaunchError
from tilekit.runtime.launches import Launch, intercept

_this_thread = threading.local()


class CaptureError(LaunchError, RuntimeError):
    """PyTorch raises a `RuntimeError` here."""


def is_capturing() -> bool:
    return getattr(_this_thread, "capture", None) is not None


def refuse_in_capture(problem: str) -> None:
    if is_capturing():
        raise CaptureError(f"{problem} while a CUDA graph is being captured")


def _waits_for_values(op: Any, args: Any, kwargs: dict[str, Any]) -> bool:
    """Whether the host needs a value from the GPU, as the result or for the result's shape."""
    if op is torch.ops.aten.index.Tensor:
        return any(each.dtype in (torch.bool, torch.uint8) and is_on_gpu(each) for each in tensors_in(args[1:]))
    reads = torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags
    return reads and kwargs.get("output_size") is None and is_on_gpu(args[0])


def one_hot(tensor: Any, num_classes: int = -1) -> Any:
    """The CPU's reads the indices to check them, which a GPU's leaves to its kernel."""
    with calling(on_gpu := is_on_gpu(tensor)):
        if on_gpu and is_capturing() and num_classes > 0:
            return placed(tensor.new_zeros(*tensor.shape, num_classes).scatter(-1, tensor[..., None], 1), on_gpu)
        return placed(torch.nn.functional.one_hot(tensor, num_classes), on_gpu)


def _replay_op(step: Callable[[], object]) -> None:
    """Devices were checked and dtypes chosen as it was captured."""
    with torch._C.DisableTorchFunction(), torch._C._DisableAutocast(), calling(on_gpu=True):
        step()


def _refill(results: Any, call: Callable[[], Any]) -> None:
    for kept, fresh in zip(tensors_in([results]), tensors_in([call()]), strict=True):
        kept.data.copy_(fresh)


def _with_spare_statistics(op: Any, args: Any) -> Any:
    """A batch norm updates its running mean and variance, though its schema does not say so."""
    if op is not torch.ops.aten.native_batch_norm.default:
        return args
    return (*args[:3], *(each if each is None else each.clone() for each in args[3:5]), *args[5:])


class _Capture(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Callable[[], object]] = []

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        call, schema = partial(op, *args, **kwargs or {}), op._schema
        if not is_call_on_gpu() or op.is_view or torch.Tag.inplace_view in op.tags:
            return call()
        if _waits_for_values(op, args, kwargs or {}):
            refuse_in_capture(f"`{schema.name}` cannot read a tensor's values")
        if torch.Tag.data_dependent_output in op.tags:
            return call()
        if schema.is_mutable:
            self.steps.append(partial(_replay_op, call))
            given = dict(zip((each.name for each in schema.arguments), args, strict=False), **kwargs or {})
            written = [given.get(each.name) for each in schema.arguments if each.is_write][: len(schema.returns)]
            return tuple(written) if len(written) > 1 else next(iter(written), None)
        results = op(*_with_spare_statistics(op, args), **kwargs or {})
        if "empty" in schema.name:
            return results.zero_()  # so that ops which are run on it meet no wild index
        self.steps.append(partial(_replay_op, partial(_refill, results, call)))
        return results

    def on_launch(self, launch: Launch) -> None:
        if getattr(_this_thread, "capture", None) is self:
            self.steps.append(launch.run)
        else:
            launch.run()


def pool_handle() -> tuple[int, int]:
    return 0, 0


class CUDAGraph:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._capture: _Capture | None = None
        self._undo = ExitStack()

    def capture_begin(self, *args: Any, **kwargs: Any) -> None:
        self._capture = _this_thread.capture = self._undo.enter_context(_Capture())
        self._undo.enter_context(intercept(_this_thread.capture.on_launch))

    def capture_end(self) -> None:
        _this_thread.capture = None
        self._undo.close()

    def replay(self) -> None:
        if self._capture is None:
            raise LaunchError("this CUDA graph has captured nothing to replay")
        with torch.inference_mode():
            for step in self._capture.steps:
                step()

    def reset(self) -> None:
        self._capture = None

    def pool(self) -> tuple[int, int]:
        return pool_handle()


@contextmanager
def graph(cuda_graph: CUDAGraph, *args: Any, **kwargs: Any) -> Iterator[None]:
    cuda_graph.capture_begin()
    try:
        yield
    finally:
        cuda_graph.capture_end()
