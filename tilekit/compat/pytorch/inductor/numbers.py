"""Type the numbers that a graph passes to a user's kernel as a plain launch does.

Inductor makes a float a float64, takes one that comes from a dynamic size for an integer, and any negative integer for
an int32.
"""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

import sympy

from tilekit.compat.patches import patched
from tilekit.compiler.frontend.signature import Runtime
from tilekit.language import dtypes
from tilekit.runtime.arguments.parameters import signature_text


def _dtype_of(number: Any) -> dtypes.dtype | None:
    """None where Inductor's choice stands."""
    if isinstance(number, float) or (isinstance(number, sympy.Expr) and not number.is_integer):
        return dtypes.float32
    is_integer = isinstance(number, int | sympy.Integer) and not isinstance(number, bool)
    return dtypes.integer_dtype(int(number)) if is_integer else None


def typing_as_launches_do(wrapper: Any) -> AbstractContextManager[None]:
    their_types = wrapper.signature_to_meta  # this module calls it only for users' kernels

    def types(arguments: Any, **options: Any) -> dict[str, str]:
        found: dict[str, str] = their_types(arguments, **options)
        for each in arguments:
            if dtype := _dtype_of(getattr(each, "expr", None)):
                found[each.name] = signature_text(Runtime(dtype))
        return found

    return patched(wrapper, signature_to_meta=types)
