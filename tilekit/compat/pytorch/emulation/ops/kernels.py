"""Step in front of PyTorch's CPU kernels, for calls that are on the emulated GPU.

This is done in the dispatcher, which also sees the ops inside other ops and those of a backward pass. Every call passes
its `BackendSelect` key, just before the kernel for its device, and only functions that make tensors have a use for it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import torch

from tilekit.compat.pytorch.emulation.places import is_call_on_gpu

_Key = torch._C.DispatchKey


def operator_named(name: str) -> Any:
    """For "mm", "aten::mm" or "mm.out". None if this PyTorch lacks it, or only TorchScript knows it."""
    packet, _, overload = name.rpartition("::")[2].partition(".")
    op = getattr(getattr(torch.ops.aten, packet, None), overload or "default", None)
    return op if op and torch._C._dispatch_has_kernel(op.name()) else None


def overloads_of(names: Iterable[str]) -> Iterator[Any]:
    for name in names:
        for schema in torch._C._jit_get_schemas_for_operator(f"aten::{name}"):
            if op := operator_named(f"{name}.{schema.overload_name}"):
                yield op


def instead_on_gpu(library: Any, op: Any, substitute: Callable[..., Any], on_cpu: Any = None) -> None:
    """Call `substitute(op, run, *args, **kwargs)`, where `run` is the CPU's kernel. `on_cpu` serves other calls."""
    # A library such as FlagGems may bring a kernel of its own for the GPU, which then has the last word.
    replaced = f"aten/{op.name().removeprefix('aten::')}/CPU"

    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        keys = keys.remove(_Key.BackendSelect)
        run, chosen = partial(op.redispatch, keys), substitute if is_call_on_gpu() else on_cpu
        if chosen is None or keys.highestPriorityTypeId() != _Key.CPU or replaced in torch.library._impls:
            return run(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            return chosen(op, run, *args, **kwargs)

    library.impl(op, kernel, "BackendSelect", with_keyset=True)
