"""Where each tensor is, and where the call that this thread is inside runs.

A mark on each storage says whether it is "on the GPU", so views share it. PyTorch makes some tensors out of the
emulation's sight, such as gradients. One with no mark is where the enclosing call is, or on the CPU if there is none.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from tilekit.compat.notices import say_once

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
PLACE_MARK, _PIN = "_tilekit_on_gpu", "_tilekit_is_pinned"
IN_MODE_MARK = "_tilekit_is_in_mode"  # on a subclass's `__torch_dispatch__`
_NOTICE = 'there is no GPU, so "cuda" tensors are emulated in host memory (--no-emulate-cuda turns this off)'


class _Call(threading.local):
    on_gpu = False
    is_guessing = False  # in a backward pass that has gone from one device to the other


_call = _Call()


class calling:
    """A block in which the call is in this place. Every op enters one, so it is no generator."""

    def __init__(self, on_gpu: bool) -> None:
        self._on_gpu = on_gpu

    def __enter__(self) -> None:
        self._before, _call.on_gpu = (_call.on_gpu, _call.is_guessing), self._on_gpu

    def __exit__(self, *exception: object) -> None:
        _call.on_gpu, _call.is_guessing = self._before


def is_call_on_gpu() -> bool:
    """Whether the torch function that this thread is inside was called for the GPU."""
    return _call.on_gpu


def cross_over(on_gpu: bool) -> None:
    """A backward pass has reached a copy between devices. Its branches may now be on either."""
    _call.on_gpu, _call.is_guessing = on_gpu, True


def are_places_certain() -> bool:
    """Nothing is refused on a guess."""
    return not _call.is_guessing


def unwrapped(tensor: Any) -> Any:
    """From the wrappers of `torch.func`."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return tensor


def _marks(tensor: Any) -> dict[str, Any]:
    """Those of the storage. A tensor whose memory is not the host's has no place to remember."""
    with torch._C.DisableTorchFunction():
        if not tensor.is_cpu:
            return {PLACE_MARK: False}
        if type(tensor) is not torch.Tensor:  # a DTensor is made in C++, out of sight
            tensor = getattr(tensor, "_local_tensor", tensor)
        tensor = unwrapped(tensor)
        try:
            holder = tensor.untyped_storage()
        except RuntimeError:
            holder = tensor
    marks: dict[str, Any] = vars(holder)
    return marks


def is_on_gpu(tensor: Any) -> bool:
    return bool(_marks(tensor).setdefault(PLACE_MARK, _call.on_gpu))


def known_place(tensor: Any) -> bool | None:
    """Whether it is on the GPU. None if it has no mark yet."""
    return _marks(tensor).get(PLACE_MARK)


def is_pinned(tensor: Any) -> bool:
    return _PIN in _marks(tensor)


def pinned(tensor: Any) -> Any:
    _marks(tensor).update({PLACE_MARK: False, _PIN: True})
    return tensor


def placed(result: Any, on_gpu: bool) -> Any:
    """Give this place to each tensor in `result` that has none."""
    if on_gpu and not torch.cuda._initialized:
        torch.cuda._initialized = True  # checkpointing saves the device's random state only after this
        say_once(_NOTICE)
    for tensor in tensors_in([result]):
        _marks(tensor).setdefault(PLACE_MARK, on_gpu)
    return result


def placed_with(tensor: Any, owner: Any) -> Any:
    """For a gradient, which is where its owner is, whatever was guessed before."""
    if tensor is not None:
        _marks(tensor)[PLACE_MARK] = is_on_gpu(owner)
    return tensor


def tensors_in(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, torch.Tensor):
            yield value
        elif isinstance(value, list | tuple) and value and not _are_numbers(value):
            yield from tensors_in(value)


def _are_numbers(values: Any) -> bool:
    """Data may be long, so it is judged by its start. An index such as `[0, rows]` is short."""
    return len(values) > 8 and isinstance(values[0], int | float)


def any_on_gpu(values: Iterable[Any]) -> bool:
    places = [is_on_gpu(tensor) for tensor in tensors_in(values)]
    return any(places)


def means_gpu(device: Any) -> bool:
    """Refuses any GPU but the first."""
    if isinstance(device, str | torch.device):
        kind, _, index = str(device).partition(":")
    elif type(device) is int:
        kind, index = "cuda", str(device)
    else:
        return False
    if kind == "cuda" and index not in ("", "0"):
        raise RuntimeError(f"CUDA error: invalid device ordinal\nthere is no cuda:{index}, as one GPU is emulated")
    return kind == "cuda"


def as_on_gpu(value: Any) -> Any:
    """An op's argument, with the GPU in place of the CPU."""
    return GPU if isinstance(value, torch.device) and value == CPU else value


def select(device: Any = None) -> None:
    """Refuses what cannot be made the current device. A negative index selects nothing."""
    device = getattr(device, "idx", device)
    if device is not None and not (isinstance(device, int) and device < 0) and not means_gpu(device):
        raise ValueError(f"Expected a cuda device, but got: {device}")


def saved_location(storage: Any) -> str | None:
    return str(GPU) if vars(storage).get(PLACE_MARK) else None


def restored_to(storage: Any, location: str) -> Any:
    """None for a location that is not the GPU, which leaves it to PyTorch."""
    if not means_gpu(location):
        return None
    vars(storage)[PLACE_MARK] = True
    return storage
