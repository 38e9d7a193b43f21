"""Keep the fast paths of PyTorch's transformer layers, which any torch function mode turns off.

They give other results: `nn.TransformerEncoder` leaves padded positions out.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import torch

from tilekit.compat.patches import patched, view_of
from tilekit.compat.pytorch.emulation.tensors import is_mode, out_of_mode

_modes = torch.overrides._get_current_function_mode_stack


def _has_torch_function(values: Any) -> bool:
    if torch.jit.is_scripting():  # TorchScript compiles this function too, and leaves out the other arm
        return False
    else:
        if torch.compiler.is_dynamo_compiling() or not all(map(is_mode, _modes())):
            return bool(torch.overrides.has_torch_function(values))
        with out_of_mode():
            return bool(torch.overrides.has_torch_function(values))


def keep_fast_paths(undo: ExitStack) -> None:
    seen = view_of(torch, overrides=view_of(torch.overrides, has_torch_function=_has_torch_function))
    for module in (torch.nn.modules.transformer, torch.nn.modules.activation):
        undo.enter_context(patched(module, torch=seen))
