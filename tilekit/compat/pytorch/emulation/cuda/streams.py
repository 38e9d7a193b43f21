"""Streams and events of the emulated device. Work is done at once, so nothing is waited for.

They derive from PyTorch's own, since its argument parser and Dynamo accept no others.
"""

from __future__ import annotations

import itertools
import threading
import time
from typing import Any

import torch

from tilekit.compat.pytorch.emulation.cuda import graphs
from tilekit.compat.pytorch.emulation.places import CPU, GPU, select

_TheirEvent, _TheirStream = torch._C.Event, torch._C.Stream
_CUDA = 1  # as `c10::DeviceType` numbers it
_ids = itertools.count()


class Event(_TheirEvent):  # type: ignore[misc, valid-type]
    device = GPU
    _seconds = 0.0

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__new__(cls, CPU)

    def record(self, stream: Any = None) -> None:
        self._seconds = time.perf_counter()

    def elapsed_time(self, later: Event) -> float:
        return (later._seconds - self._seconds) * 1000

    def query(self) -> bool:
        return True

    def wait(self, stream: Any = None) -> None:
        pass

    def synchronize(self) -> None:
        pass


class Stream(_TheirStream):  # type: ignore[misc, valid-type]
    cuda_stream = native_handle = priority = 0

    def __new__(cls, device: Any = None, *args: Any, stream_id: int | None = None, **kwargs: Any) -> Any:
        select(device)
        stream_id = next(_ids) if stream_id is None else stream_id
        return super().__new__(cls, stream_id=stream_id, device_index=0, device_type=_CUDA)

    def __enter__(self) -> Stream:
        _this_thread.left.append(current_stream())
        set_stream(self)
        return self

    def __exit__(self, *exception: object) -> None:
        set_stream(_this_thread.left.pop())

    def record_event(self, event: Event | None = None) -> Event:
        event = event or Event()
        event.record()
        return event

    def query(self) -> bool:
        return True

    def is_capturing(self) -> bool:
        return graphs.is_capturing()

    def wait_event(self, event: Any) -> None:
        pass

    def wait_stream(self, stream: Any) -> None:
        pass

    def synchronize(self) -> None:
        pass


class _EveryStream(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _TheirStream)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, _TheirStream)


class AnyStream(_TheirStream, metaclass=_EveryStream):  # type: ignore[misc, valid-type]
    """`torch.Stream`, which is the accelerator's unless it is given another device."""

    def __new__(cls, device: Any = None, *args: Any, **kwargs: Any) -> Any:
        is_another = isinstance(device, str | torch.device) and torch.device(device).type != GPU.type
        return (_TheirStream if is_another else Stream)(device, *args, **kwargs)


DEFAULT_STREAM = Stream()


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.current: Stream = DEFAULT_STREAM
        self.left: list[Stream] = []


_this_thread = _ThreadState()


def current_stream(device: Any = None) -> Stream:
    return _this_thread.current


def set_stream(stream: Stream | None) -> None:
    if stream is not None:
        _this_thread.current = stream
