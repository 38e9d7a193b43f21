"""Sum 16-bit floats in float32, where CUDA's kernel does and the CPU's does not.

The CPU's gradient for a layer norm's bias adds each row to a bfloat16 total, which stops growing at 256 times the size
of an element. The ops here were found by measuring against float64. Each runs in float32, and its results are rounded
once. Those that a GPU also sums in 16 bits, such as `index_add` and `addbmm`, are left alone.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from tilekit.compat.pytorch.emulation.ops.kernels import instead_on_gpu, operator_named

_NARROW = (torch.float16, torch.bfloat16)
_OPS = (
    "sum.dim_IntList", "nansum", "prod", "prod.dim_int", "linalg_vector_norm",
    "native_layer_norm", "native_layer_norm_backward", "native_group_norm", "native_group_norm_backward",
    "native_batch_norm", "native_batch_norm_backward",
    "embedding_dense_backward", "_embedding_bag_dense_backward",
    "nll_loss_forward", "nll_loss2d_forward", "multi_margin_loss", "multi_margin_loss_backward",
    "convolution", "convolution_backward", "col2im",
    "avg_pool2d_backward", "avg_pool3d", "avg_pool3d_backward", "_adaptive_avg_pool3d",
    "max_pool2d_with_indices_backward",
    # The CPU has no 16-bit kernel for these.
    "_upsample_bilinear2d_aa", "_upsample_bilinear2d_aa_backward",
    "_upsample_bicubic2d_aa", "_upsample_bicubic2d_aa_backward",
)  # fmt: skip
_WITH_FLOAT32_STATISTICS = ("native_layer_norm", "native_batch_norm")
# The others take only 16-bit tensors beside a 16-bit input.
_TAKING_FLOAT32_TOO = ("native_layer_norm_backward", "native_batch_norm", "native_batch_norm_backward")
_RUNNING_STATISTICS = slice(3, 5)


def _is_float(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _in_float32(op: Any, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    name, dtype = op.overloadpacket.__name__, args[0].dtype
    if dtype not in _NARROW or kwargs.get("dtype") not in (None, dtype):
        return run(*args, **kwargs)
    other = next((each.dtype for each in args if _is_float(each) and each.dtype != dtype), None)
    if other is not None and (other != torch.float32 or name not in _TAKING_FLOAT32_TOO):
        raise RuntimeError(f"expected scalar type {dtype} but found {other}, in `{name}`")
    wide = [each.float() if _is_float(each) else each for each in args]
    results = run(*wide, **{key: value for key, value in kwargs.items() if key != "dtype"})
    if isinstance(results, torch.Tensor):
        return results.to(dtype)
    first, *rest = results
    if name == "native_batch_norm":
        for kept, updated in zip(args[_RUNNING_STATISTICS], wide[_RUNNING_STATISTICS], strict=True):
            if kept is not updated:
                kept.data.copy_(updated)
    weight = args[2] if name == "native_batch_norm_backward" and args[2] is not None else args[0]
    rest_dtype = torch.float32 if name in _WITH_FLOAT32_STATISTICS else weight.dtype
    return _rounded(first, dtype), *(_rounded(each, rest_dtype) for each in rest)


def _rounded(result: Any, dtype: Any) -> Any:
    return None if result is None else result.to(dtype)


def register_sums(library: Any) -> None:
    for op in filter(None, map(operator_named, _OPS)):
        instead_on_gpu(library, op, _in_float32)
