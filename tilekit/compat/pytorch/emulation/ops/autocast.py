"""CUDA's autocast, on the emulated device.

Even a build of PyTorch for the CPU has CUDA's autocast kernels, but they cast only real CUDA tensors. So each is
replaced, under its own dispatch key, and calls on the emulated device go through that key in place of the CPU's. The
dispatcher says which ops have a rule. The lists say which rule, as those in PyTorch's `ATen/autocast_mode.h` do.
"""

from __future__ import annotations

import importlib
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.ops.kernels import operator_named
from tilekit.compat.pytorch.emulation.places import is_on_gpu, tensors_in

_Key = torch._C.DispatchKey
_FOR_CUDA, _FOR_CPU = torch._C.DispatchKeySet(_Key.AutocastCUDA), torch._C.DispatchKeySet(_Key.AutocastCPU)

_IN_LOWER_PRECISION = """
    _convolution conv1d conv2d conv3d conv_tbc conv_transpose1d conv_transpose2d conv_transpose3d convolution
    cudnn_convolution cudnn_convolution_transpose prelu addmm addmv addr matmul einsum mm mv linalg_vecdot linear addbmm
    baddbmm bmm chain_matmul linalg_multi_dot _thnn_fused_lstm_cell _thnn_fused_gru_cell lstm_cell gru_cell
    rnn_tanh_cell rnn_relu_cell _scaled_dot_product_flash_attention scaled_dot_product_attention
"""
_IN_FLOAT32 = """
    acos asin cosh erfinv exp expm1 log log10 log2 log1p reciprocal rsqrt sinh tan pow softplus layer_norm
    native_layer_norm rms_norm group_norm norm frobenius_norm nuclear_norm cosine_similarity poisson_nll_loss
    cosine_embedding_loss nll_loss nll_loss2d hinge_embedding_loss kl_div l1_loss smooth_l1_loss huber_loss mse_loss
    margin_ranking_loss multilabel_margin_loss soft_margin_loss triplet_margin_loss multi_margin_loss
    binary_cross_entropy_with_logits dist pdist cdist renorm logsumexp upsample_nearest1d _upsample_nearest_exact1d
    upsample_nearest2d _upsample_nearest_exact2d upsample_nearest3d _upsample_nearest_exact3d upsample_linear1d
    upsample_bilinear2d _upsample_bilinear2d_aa upsample_trilinear3d upsample_bicubic2d _upsample_bicubic2d_aa
"""
_TO_FLOAT32_UNLESS_TOLD = "prod softmax log_softmax cumprod cumsum linalg_vector_norm linalg_matrix_norm sum"
_IN_THE_WIDEST = "addcdiv addcmul atan2 bilinear cross dot vdot grid_sampler index_put tensordot scatter_add"


def _is_eligible(value: Any) -> bool:
    is_float = isinstance(value, torch.Tensor) and value.is_floating_point()
    return is_float and value.dtype != torch.float64 and is_on_gpu(value)


def _cast(value: Any, dtype: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_cast(each, dtype) for each in value]
    return value.to(dtype) if _is_eligible(value) else value


def _in_dtype(dtype: Any, op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return op(*_cast(args, dtype), **{name: _cast(value, dtype) for name, value in kwargs.items()})


def _in_lower_precision(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _in_dtype(torch.get_autocast_dtype("cuda"), op, *args, **kwargs)


def _to_float32_unless_told(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_told = kwargs.get("dtype") is not None or isinstance(args[-1], torch.dtype)
    return op(*args, **kwargs if is_told or not _is_eligible(args[0]) else {**kwargs, "dtype": torch.float32})


def _in_the_widest(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    widest = torch.get_autocast_dtype("cuda")
    for tensor in filter(_is_eligible, tensors_in(args)):
        if torch.float32 in (widest, tensor.dtype):
            widest = torch.float32
        elif tensor.dtype != widest:
            raise RuntimeError("Unexpected floating ScalarType in at::autocast::prioritize")
    return _in_dtype(widest, op, *args, **kwargs)


def _refused(op: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_on_gpu(args[0]):
        raise RuntimeError(
            "torch.nn.functional.binary_cross_entropy and torch.nn.BCELoss are unsafe to autocast.\n"
            "help: give the logits to `binary_cross_entropy_with_logits` or `BCEWithLogitsLoss`"
        )
    return op(*args, **kwargs)


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_IN_LOWER_PRECISION.split(), _in_lower_precision),
    **dict.fromkeys(_IN_FLOAT32.split(), partial(_in_dtype, torch.float32)),
    **dict.fromkeys(_TO_FLOAT32_UNLESS_TOLD.split(), _to_float32_unless_told),
    **dict.fromkeys(_IN_THE_WIDEST.split(), _in_the_widest),
    "binary_cross_entropy": _refused,
}


def _kernel(rule: Callable[..., Any], op: Any, /, *args: Any, **kwargs: Any) -> Any:
    with torch._C.DisableTorchFunction(), torch._C._ExcludeDispatchKeyGuard(_FOR_CUDA):
        return rule(op, *args, **kwargs)


def _cast_for_flex_attention(value: Any, device_type: str, dtype: Any) -> Any:
    """Its rule is written in Python, and is told that the tensors are the CPU's."""
    if is_on_gpu(value):
        return _cast(value, torch.get_autocast_dtype("cuda"))
    return torch.amp.autocast_mode._cast(value, device_type, dtype)


def register_autocast(library: Any, undo: ExitStack) -> None:
    flex_attention = importlib.import_module("torch._higher_order_ops.flex_attention")
    undo.enter_context(patched(flex_attention, _autocast_cast=_cast_for_flex_attention))
    with warnings.catch_warnings(action="ignore"):  # that a kernel is being replaced
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA"):
            if rule := RULES.get(name.removeprefix("aten::").partition(".")[0]):
                op = operator_named(name)
                library.impl(op, partial(_kernel, rule, op), "AutocastCUDA")


@contextmanager
def by_cudas_rules() -> Iterator[None]:
    """While autocast for "cuda" is off, its key is excluded, which outweighs including it."""
    with torch._C._IncludeDispatchKeyGuard(_Key.AutocastCUDA), torch._C._ExcludeDispatchKeyGuard(_FOR_CPU):
        yield
