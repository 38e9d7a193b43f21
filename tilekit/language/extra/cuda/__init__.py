"""What only NVIDIA's GPUs have."""

from __future__ import annotations

from typing import Any

from tilekit.language.extra.cuda import libdevice
from tilekit.language.stub import builtin
from tilekit.language.tiles import tensor

__all__ = [
    "convert_custom_float8_sm70",
    "convert_custom_float8_sm80",
    "gdc_launch_dependents",
    "gdc_wait",
    "globaltimer",
    "libdevice",
    "num_threads",
    "num_warps",
    "smid",
]


@builtin
def globaltimer() -> tensor:
    """The GPU's clock in nanoseconds, as an int64."""


@builtin
def smid() -> tensor:
    """The number of the multiprocessor that runs this program."""


@builtin
def num_warps() -> Any:
    """The launch's `num_warps`, as a constexpr."""


@builtin
def num_threads() -> Any:
    """The number of threads in one program, as a constexpr."""


@builtin
def gdc_wait() -> None:
    """Wait until the kernel before this one in the stream has finished and its stores are visible. Needs sm_90."""


@builtin
def gdc_launch_dependents() -> None:
    """Let the next kernel in the stream start, if it is one that may start early. Needs sm_90."""


@builtin
def convert_custom_float8_sm70(arg: Any, dst_ty: Any, fp_downcast_rounding: Any = None) -> tensor:
    """The same as `arg.to(dst_ty)`."""


@builtin
def convert_custom_float8_sm80(arg: Any, dst_ty: Any, fp_downcast_rounding: Any = None) -> tensor:
    """The same as `arg.to(dst_ty)`."""
