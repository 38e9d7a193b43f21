"""`scaled_dot_product_attention` where `sdpa_kernel` leaves only fused back ends, of which the CPU has another set.

The op chooses inside its composite kernel, so that is replaced. Tracers and `nn.MultiheadAttention` reach it too.
"""

from __future__ import annotations

import warnings
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch.backends import cuda as backends

from tilekit.compat.import_hooks import when_imported
from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import is_call_on_gpu
from tilekit.compat.pytorch.emulation.tensors import is_traced

_NARROW = (torch.float16, torch.bfloat16)
_KEYS = ("CompositeImplicitAutograd", "FuncTorchBatchedDecomposition", "FuncTorchVmapMode")  # `vmap` has its copies
_ON_CPU = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)


def _is_well_formed(query: Any, key: Any, value: Any, mask: Any) -> bool:
    """PyTorch's own kernel has the words for any other call."""
    operands = query, key, value
    are_alike = all(
        each.dtype == query.dtype and each.dim() > 1 and each.is_nested == query.is_nested for each in operands
    )
    return are_alike and (mask is None or mask.dtype in (torch.bool, torch.float32, query.dtype))


def _check_backends(query: Any, key: Any, value: Any, mask: Any) -> None:
    """Only limits that every GPU has. Those on head sizes and strides differ by architecture and version."""
    is_narrow, has_heads = query.dtype in _NARROW, query.dim() == key.dim() == value.dim() == 4
    fitting = (
        backends.flash_sdp_enabled() and is_narrow and mask is None,
        backends.cudnn_sdp_enabled() and is_narrow,
        backends.mem_efficient_sdp_enabled() and (is_narrow or query.dtype == torch.float32),
    )
    if not (has_heads and any(fitting)):
        raise RuntimeError(
            "No available kernel. Aborting execution.\n"
            "help: a GPU's fused attention needs four dimensions, and float16 or bfloat16. `EFFICIENT_ATTENTION` also "
            "takes float32, and `FLASH_ATTENTION` takes no `attn_mask`"
        )


def _attend(query: Any, key: Any, value: Any, mask: Any, dropout: float, is_causal: bool, **options: Any) -> Any:
    """By the CPU's fused kernel where that can, since a fused back end is chosen so as not to keep the scores."""
    if query.is_nested:
        operands = (each.contiguous() for each in (query, key, value))
        return torch._scaled_dot_product_attention_math(*operands, mask, dropout, is_causal, **options)[0]
    is_plain = query.dim() == 4 and key.shape == value.shape and query.shape[:2] == key.shape[:2]
    is_dense = all(each.stride(-1) == 1 and each.numel() != 0 for each in (query, key, value))
    if is_plain and is_dense and query.shape[-1] == key.shape[-1] and mask is None and not dropout:
        fused = torch._scaled_dot_product_flash_attention_for_cpu
        return fused(query, key, value, 0.0, is_causal, scale=options.get("scale"))[0]
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, -torch.inf)
    return torch._scaled_dot_product_attention_math(query, key, value, mask, dropout, is_causal, **options)[0]


def _choose_for_jagged(undo: ExitStack, module: Any) -> None:
    """Jagged tensors have an attention of their own, in Python."""
    their_choice = module._select_sdp_backend

    def choose(query: Any, key: Any, value: Any, mask: Any, *args: Any, **kwargs: Any) -> Any:
        if backends.math_sdp_enabled() or not is_call_on_gpu():
            return their_choice(query, key, value, mask, *args, **kwargs)
        _check_backends(query, key, value, mask)
        return backends.SDPBackend.MATH

    undo.enter_context(patched(module, _select_sdp_backend=choose))


def register_attention(library: Any, undo: ExitStack) -> None:
    undo.enter_context(when_imported("torch.nested._internal.sdpa", partial(_choose_for_jagged, undo)))
    op = torch.ops.aten.scaled_dot_product_attention.default
    theirs = torch.library.get_kernel(op, "CPU")

    def attention(
        query: Any, key: Any, value: Any, mask: Any = None, dropout: float = 0.0, causal: bool = False, **options: Any
    ) -> Any:
        arguments = query, key, value, mask, dropout, causal
        with torch._C.DisableTorchFunction():
            # Inductor makes calls of its own from attention that is written out, and does not say for which device.
            is_ours = not backends.math_sdp_enabled() and (is_call_on_gpu() or is_traced())
            if not (is_ours and _is_well_formed(query, key, value, mask)):
                return theirs.call_boxed(_ON_CPU, *arguments, **options)
            if is_call_on_gpu():
                _check_backends(query, key, value, mask)
            return _attend(*arguments, **options)

    with warnings.catch_warnings(action="ignore"):  # that a kernel is being replaced
        for key in _KEYS:
            library.impl(op, attention, key)
