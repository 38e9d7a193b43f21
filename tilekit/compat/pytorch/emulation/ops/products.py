"""Matrix products as a GPU has them: with an `out_dtype`, and with no integers."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from tilekit.compat.pytorch.emulation.ops.kernels import instead_on_gpu, overloads_of

_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")
_OF_FLOATS_ONLY = (*_PRODUCTS, "addmm_", "baddbmm_", "addbmm", "addbmm_", "addmv", "addmv_", "dot", "vdot")


def _product(name: str, *args: Any, out: Any = None, **scales: Any) -> Any:
    *operands, dtype = args
    wide = torch.promote_types(dtype, torch.float32)
    with torch._C._DisableAutocast():
        result = getattr(torch, name)(*(each.to(wide) for each in operands), **scales).to(dtype)
    return result if out is None else out.resize_(result.shape).copy_(result)


def is_integer_product(op: Any, args: Any) -> bool:
    is_product = op.namespace == "aten" and op.overloadpacket.__name__ in _OF_FLOATS_ONLY
    return is_product and not (args[0].is_floating_point() or args[0].is_complex())


def _refusing_integers(op: Any, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    if is_integer_product(op, args) and args[0].numel() and args[1].numel():
        kind = args[0].type().removeprefix("torch.").removesuffix("Tensor")
        raise NotImplementedError(f"\"{op.overloadpacket.__name__}_cuda\" not implemented for '{kind}'")
    return run(*args, **kwargs)


def register_products(library: Any) -> None:
    for op in overloads_of(_OF_FLOATS_ONLY):
        if not op._overloadname.startswith("dtype"):
            instead_on_gpu(library, op, _refusing_integers)
        elif not torch._C._dispatch_has_kernel_for_dispatch_key(op.name(), "CPU"):
            library.impl(op, partial(_product, op.overloadpacket.__name__), "CPU")
