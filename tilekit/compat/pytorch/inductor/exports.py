"""Refuse to export from the emulated device: PyTorch would record the CPU's branches, or abort the process."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import any_on_gpu
from tilekit.compat.pytorch.inductor.placed_graphs import tensors_of
from tilekit.errors import TilekitError


def _only_from_cpu(export: Callable[..., Any], *models: Any) -> Callable[..., Any]:
    @functools.wraps(export)
    def checked(*args: Any, **kwargs: Any) -> Any:
        modules = [each for each in (*models, *args) if isinstance(each, torch.nn.Module)]
        if any_on_gpu(tensors_of([args, kwargs, [[*each.parameters(), *each.buffers()] for each in modules]])):
            raise TilekitError(
                "`torch.export` and AOTInductor need a real GPU for tensors on `cuda`, and this one is emulated\n"
                "help: move the model and its inputs to the CPU, or use `torch.compile`"
            )
        return export(*args, **kwargs)

    return checked


def refusing_torch_export(trace: Any) -> AbstractContextManager[None]:
    return patched(trace, **{name: _only_from_cpu(getattr(trace, name)) for name in ("_export", "_export_to_torch_ir")})


def refusing_dynamo_export(dynamo: Any) -> AbstractContextManager[None]:
    their_export = dynamo.export

    @functools.wraps(their_export)
    def export(model: Any, *inputs: Any, **options: Any) -> Any:
        """Given no inputs, it gives a function of them."""
        exported = _only_from_cpu(their_export)(model, *inputs, **options)
        return _only_from_cpu(exported, model) if callable(exported) else exported

    return patched(dynamo, export=export)
