"""What a kernel's signature and its `jit` keywords say about each parameter."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tilekit.compiler.frontend.signature import HostDescriptor, Runtime
from tilekit.language import dtypes

_NUMBER_TYPES = {
    **{dtype.spelling: dtype for dtype in dtypes.SCALAR_DTYPES},
    **{dtype.name: dtype for dtype in dtypes.SCALAR_DTYPES},
    **{dtype.name.replace("uint", "u").replace("int", "i"): dtype for dtype in dtypes.SCALAR_DTYPES if dtype.is_int()},
    "u1": dtypes.int1,
    "bool": dtypes.int1,
    "int": dtypes.int32,
    "half": dtypes.float16,
    "float": dtypes.float32,
    "double": dtypes.float64,
}
_POINTER_CALL = re.compile(r"[\w.]*pointer_type\((.*)\)")
_LANGUAGE_PREFIX = re.compile(r"^(tl|triton\.language|tilekit\.language)\.")


def dtype_named(text: str) -> dtypes.dtype | None:
    """The type in an annotation or in one of Triton's signatures: `tl.int64`, `i32`, `*fp16`, `*kfp16`."""
    text = text.strip()
    call = _POINTER_CALL.fullmatch(text)
    if call or text.startswith("*"):
        element = dtype_named(call[1] if call else text[1:].removeprefix("k"))
        return element and dtypes.pointer_type(element, const=text.startswith("*k"))
    return _NUMBER_TYPES.get(_LANGUAGE_PREFIX.sub("", text))


def signature_text(described: Any) -> Any:
    """A described argument's type, as Triton's signatures spell it."""
    if isinstance(described, tuple):
        return tuple(map(signature_text, described))
    if isinstance(described, HostDescriptor):
        return f"tensordesc<{_triton_name(described.dtype)}{list(described.block_shape)}>"
    return _triton_name(described.dtype) if isinstance(described, Runtime) else "constexpr"


def _triton_name(dtype: dtypes.dtype) -> str:
    if dtype.is_ptr():
        return f"*{'k' if dtype.is_const() else ''}{_triton_name(dtype.element_ty)}"
    return f"{'i' if dtype.is_int_signed() else 'u'}{dtype.int_bitwidth}" if dtype.is_int() else dtype.name


@dataclass(frozen=True)
class KernelParam:
    num: int
    name: str
    annotation: str
    default: Any
    annotated_dtype: dtypes.dtype | None
    do_not_specialize: bool
    do_not_specialize_on_alignment: bool
    is_vouched_for: bool = False  # the caller has checked that it is a tensor of that dtype, on the current GPU

    @property
    def is_constexpr(self) -> bool:
        return "constexpr" in self.annotation

    @property
    def is_const(self) -> bool:
        return self.annotation.rpartition(".")[2] == "const"

    @property
    def is_number(self) -> bool:
        """Whether its annotation, or a signature, says so."""
        return self.annotated_dtype is not None and not self.annotated_dtype.is_ptr() and not self.is_constexpr

    @property
    def has_default(self) -> bool:
        return self.default is not inspect.Parameter.empty

    @property
    def specializes_one(self) -> bool:
        return not self.do_not_specialize and self.annotated_dtype is None

    @property
    def specializes_alignment(self) -> bool:
        return not (self.do_not_specialize or self.do_not_specialize_on_alignment)


def _annotation_text(annotation: Any) -> str:
    if annotation is inspect.Parameter.empty:
        return ""
    if type(annotation).__name__ == "pointer_type":
        return f"*{'k' if annotation.const else ''}{annotation.element_ty}"
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)


def parameters_of(
    function: Callable[..., Any], unspecialized: Iterable[int | str], unaligned: Iterable[int | str]
) -> list[KernelParam]:
    """The last two arguments list parameters by name or by position."""
    unspecialized, unaligned = set(unspecialized), set(unaligned)
    parameters = []
    for number, each in enumerate(inspect.signature(function).parameters.values()):
        annotation, aliases = _annotation_text(each.annotation), {number, each.name}
        flags = bool(aliases & unspecialized), bool(aliases & unaligned)
        parameters.append(KernelParam(number, each.name, annotation, each.default, dtype_named(annotation), *flags))
    return parameters
