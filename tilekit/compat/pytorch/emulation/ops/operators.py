"""Kernels that a program registers with `torch.library`, on the emulated device.

The dispatcher sees only CPU tensors. So a kernel for CUDA goes under the CPU's key, behind a test of where the call is.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import torch

from tilekit.compat.pytorch.emulation.places import GPU, is_call_on_gpu, tensors_in
from tilekit.compat.pytorch.emulation.tensors import in_mode

_KEYS_OF_USERS_CODE = ("", "CompositeExplicitAutograd", "CompositeImplicitAutograd", "AutocastCUDA")


def registering_for_host(register: Callable[..., Any]) -> Callable[..., Any]:
    """Wraps `Library.impl`."""

    @functools.wraps(register)
    def impl(library: Any, op_name: Any, fn: Any, dispatch_key: str = "", **options: Any) -> Any:
        key = dispatch_key or library.dispatch_key
        is_pytorchs = library.ns in ("aten", "prims")
        if fn is torch.library.fallthrough_kernel:
            return register(library, op_name, fn, dispatch_key, **options)
        if is_pytorchs and key == "CUDA" and (operator := _operator_named(library.ns, op_name)):
            kernel = _overriding(operator, fn, wants_keys=options.get("with_keyset", False))
            with warnings.catch_warnings(action="ignore"):
                return register(library, op_name, kernel, "CPU", with_keyset=True, allow_override=True)
        if is_pytorchs or key not in ("CPU", "CUDA"):
            runs_users_code = not is_pytorchs and key in _KEYS_OF_USERS_CODE
            return register(library, op_name, in_mode()(fn) if runs_users_code else fn, dispatch_key, **options)
        kernels = vars(library).setdefault("_tilekit_kernels", {}).setdefault(str(op_name), {})
        is_first = not kernels
        kernels[key] = fn
        if is_first:
            options["allow_override"] = True
            register(library, op_name, in_mode()(functools.partial(_dispatch, kernels)), "CPU", **options)
        return None

    return impl


def _dispatch(kernels: dict[str, Callable[..., Any]], /, *args: Any, **kwargs: Any) -> Any:
    return (kernels.get("CUDA" if is_call_on_gpu() else "CPU") or next(iter(kernels.values())))(*args, **kwargs)


def _operator_named(namespace: str, name: Any) -> Any:
    if not isinstance(name, str):
        return name
    packet, _, overload = name.rpartition("::")[2].partition(".")
    operator = getattr(getattr(getattr(torch.ops, namespace), packet, None), overload or "default", None)
    # Some names are known only to TorchScript.
    return operator if operator and torch._C._dispatch_has_kernel(operator.name()) else None


def _overriding(operator: Any, override: Callable[..., Any], wants_keys: bool) -> Callable[..., Any]:
    """A library's replacement for one of PyTorch's CUDA kernels, which leaves CPU tensors to PyTorch."""
    has_original = torch._C._dispatch_has_computed_kernel_for_dispatch_key(operator.name(), "CPU")
    original = torch.library.get_kernel(operator, "CPU") if has_original else None
    takes_tensor = [str(argument.type) == "Tensor" for argument in operator._schema.arguments]

    def kernel(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        # A number that PyTorch has wrapped as a tensor is on the CPU, wherever the call is.
        is_on_numbers = any(takes_tensor[: len(args)]) and next(tensors_in(args), None) is None
        if original is not None and (is_on_numbers or not is_call_on_gpu()):
            pairs = zip(args, takes_tensor, strict=False)
            boxed = [_as_tensor(value, args) if is_tensor else value for value, is_tensor in pairs]
            return original.call_boxed(keys, *boxed, **kwargs)
        if kwargs.get("device") is not None:
            kwargs["device"] = GPU
        with in_mode():
            return override(*[keys] * wants_keys, *args, **kwargs)

    return kernel


def _as_tensor(value: Any, args: tuple[Any, ...]) -> Any:
    """The 2 of `x * 2` arrives as a number, and must go back as a tensor that leaves the result's dtype alone."""
    if not isinstance(value, int | float | complex):
        return value
    other = next(tensors_in(args), None)
    if other is None:
        return torch.tensor(value)
    keeps_precision = other.dim() > 0 and other.is_floating_point() and not isinstance(value, complex)
    return torch.tensor(value, dtype=torch.float64 if keeps_precision else torch.result_type(other, value))
