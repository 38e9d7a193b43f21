"""Run on the emulated device what Inductor has written for a GPU, or a graph that it could not compile."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch._prims import rng_prims

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import (
    GPU,
    calling,
    cross_over,
    is_call_on_gpu,
    is_on_gpu,
    placed,
)
from tilekit.compat.pytorch.emulation.tensors import in_mode, out_of_mode
from tilekit.compat.pytorch.inductor.placed_graphs import (
    tensors_of,
)


def run_compiled(compiled: Any, constants: list[Any], *inputs: Any) -> Any:
    """The code takes every tensor for the GPU's: it drops a copy from the CPU, and reuses any buffer."""
    with calling(True), in_mode():
        cross_over(True)  # Dynamo has refused any mixture that a GPU would
        given = [*inputs, *constants]
        seen = list(map(_seen_from_gpu, given))
        originals = {id(alias): original for alias, original in zip(seen, given, strict=True)}
        return [originals.get(id(each), each) for each in compiled(list(seen))]


def _seen_from_gpu(value: Any) -> Any:
    """A slice of a storage shares its memory, and has a mark of its own."""
    if not isinstance(value, torch.Tensor) or is_on_gpu(value):
        return value
    with torch._C.DisableTorchFunction():
        storage, layout = value.untyped_storage()[:], (value.storage_offset(), value.shape, value.stride())
        return placed(value.data.set_(storage, *layout), True)


def run_eagerly(graph: Any, *inputs: Any) -> Any:
    with calling(True), out_of_mode():
        results = graph(*inputs)
    placed(tensors_of(results), True)
    return results


def _empty_strided(size: Any, stride: Any, dtype: Any) -> Any:
    return torch.empty_strided(size, stride, dtype=dtype, device=GPU)


def _expect_layout(their_assert: Callable[..., Any], tensor: Any, size: Any, stride: Any, *op_name: str) -> None:
    """The kernels expect what CUDA's library returns. The CPU's has run, and may have laid it out otherwise."""
    try:
        their_assert(tensor, size, stride, *op_name)
    except AssertionError:
        if tensor.shape != size or not (op_name and _returns_new_tensors(*op_name)):
            raise
        tensor.set_(tensor.new_empty_strided(size, stride).copy_(tensor))


def _returns_new_tensors(op_name: str) -> bool:
    name = op_name.removeprefix("torch.ops.aten.")
    return name != op_name and not any(each.alias_info for each in attrgetter(name)(torch.ops.aten)._schema.returns)


@contextmanager
def serving_compiled_code(_: Any) -> Iterator[None]:
    """What it calls of PyTorch's, also when its file is run alone, and the ops with which a checkpoint draws again."""
    guards, their_device = torch._C._dynamo.guards, rng_prims.get_device
    expect_layout = partial(_expect_layout, guards.assert_size_stride)

    def device_of_draw(args: Any, kwargs: Any) -> Any:
        return GPU.type if is_call_on_gpu() else their_device(args, kwargs)

    with (
        patched(guards, _empty_strided_cuda=_empty_strided, assert_size_stride=expect_layout),
        patched(rng_prims, get_device=device_of_draw),
    ):
        yield
