"""A few methods of a tensor select its device first, which a PyTorch with no CUDA cannot do even for a fake tensor."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch._subclasses import FakeTensor
from torch.utils._pytree import tree_leaves

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import CPU, GPU

_OPS = {"__invert__": "bitwise_not", "contiguous": "contiguous", "copy_": "copy_"}
_INDEXING = ("__getitem__", "__setitem__", "nonzero")


def _through_op(method: str, op: str) -> Callable[..., Any]:
    def call(fake: Any, *args: Any, **kwargs: Any) -> Any:
        function = getattr(torch.ops.aten, op) if fake.fake_device == GPU else getattr(torch.Tensor, method)
        return function(fake, *args, **kwargs)

    return call


def _move(values: Any, source: Any, target: Any) -> list[Any]:
    fakes = [each for each in tree_leaves(values) if isinstance(each, FakeTensor) and each.fake_device == source]
    for fake in fakes:
        fake.fake_device = target
    return fakes


def _by_way_of_the_cpu(method: str) -> Callable[..., Any]:
    """Indexing is no single op."""

    def call(fake: Any, *args: Any, **kwargs: Any) -> Any:
        if fake.fake_device != GPU:
            return getattr(torch.Tensor, method)(fake, *args, **kwargs)
        moved = _move((fake, args), GPU, CPU)
        try:
            moved.append(result := getattr(torch.Tensor, method)(fake, *args, **kwargs))
            return result
        finally:
            _move(moved, CPU, GPU)

    return call


def selecting_no_device() -> AbstractContextManager[None]:
    methods = {method: _through_op(method, op) for method, op in _OPS.items()}
    return patched(FakeTensor, **methods, **{method: _by_way_of_the_cpu(method) for method in _INDEXING})
