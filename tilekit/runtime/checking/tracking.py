"""The allocations and saved tensors that this process follows, by address. Their arrays keep them alive."""

from __future__ import annotations

import ctypes
import functools
import itertools
import mmap
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any

import numpy as np

from tilekit.diagnostics import Span
from tilekit.interpreter.sanitizer.allocations import PATTERN, ZEROS, Allocation, History, patterned
from tilekit.interpreter.sanitizer.surroundings import SavedTensor
from tilekit.memory import Array, Storage
from tilekit.runtime.code_caches import cached_by_code

_FILLED_BYTES = 2 * mmap.PAGESIZE  # the allocator's own notes, at either end, have touched these pages already
_ELEMENT_BYTES = 1, 2, 4, 8

_allocations: weakref.WeakValueDictionary[int, Allocation] = weakref.WeakValueDictionary()
_still_there: weakref.WeakKeyDictionary[Allocation, Callable[[], bool]] = weakref.WeakKeyDictionary()
_unfilled: weakref.WeakSet[Allocation] = weakref.WeakSet()
_saved: weakref.WeakValueDictionary[int, SavedInStorage] = weakref.WeakValueDictionary()


class SavedInStorage(weakref.WeakSet[SavedTensor]):
    """Whoever keeps a saved tensor keeps this too."""


def bytes_at(address: int, size: int) -> Array:
    memory: Any = (ctypes.c_uint8 * size).from_address(address)
    return np.frombuffer(memory, np.uint8)


def follow(
    address: int, size: int, element_bytes: int, history: History, is_there: Callable[[], bool], *, is_fresh: bool
) -> Allocation | None:
    """All of it starts unwritten. Only memory that `is_fresh` is touched. It may move, until `is_there` says no."""
    if not size or element_bytes not in _ELEMENT_BYTES or size % element_bytes:
        return None
    filler = _fill(address, size, element_bytes) if is_fresh else None
    allocation = _allocations[address] = Allocation(address, size, element_bytes, history, filler)
    _still_there[allocation] = is_there
    if filler != PATTERN:
        _unfilled.add(allocation)
    return allocation


def _fill(address: int, size: int, element_bytes: int) -> bytes:
    data, group = bytes_at(address, size), 8 * element_bytes
    if size <= _FILLED_BYTES:
        data[:] = patterned(size)
        return PATTERN
    start, end = -address % mmap.PAGESIZE, size - (address + size) % mmap.PAGESIZE
    data[:start] = data[end:] = 0
    if not _give_back(address + start, end - start) and data.any():
        data[:] = 0
    for part in (data[:group], data[(size - 1) // group * group :]):
        part[:] = patterned(part.size)
    return ZEROS


def _give_back(address: int, size: int) -> bool:
    """Whether these pages now read as zeros and take no memory, whatever the allocator had used them for."""
    if sys.platform != "linux":
        return False
    return bool(_c_library().madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), mmap.MADV_DONTNEED) == 0)


@functools.cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def expect_unseen_writes(allocation: Allocation) -> None:
    allocation.expect_unseen_writes(bytes_at(allocation.address, allocation.size))


def stop_believing_contents(allocation: Allocation) -> None:
    allocation.stop_believing_contents(bytes_at(allocation.address, allocation.size))
    _unfilled.add(allocation)


def allocation_at(address: int, size: int) -> Allocation | None:
    """If some of it is unwritten."""
    found = _allocations.get(address)
    return found if found and not found.is_written and found.size == size and _still_there[found]() else None


def allocation_of(storage: Storage) -> Allocation | None:
    if (found := allocation_at(storage.address, storage.data.size)) is None:
        note_borrowed(storage.address)
    return found


def note_borrowed(address: int) -> None:
    """An array that does not own its memory, such as `torch.from_numpy(table[3])`, may be written there unseen."""
    for allocation in list(_unfilled) if _unfilled else ():
        if allocation.is_written or allocation.filler == PATTERN or not _still_there[allocation]():
            _unfilled.discard(allocation)
        elif 0 <= address - allocation.address < allocation.size:
            expect_unseen_writes(allocation)
            if allocation.filler is None:
                allocation.forget()


@contextmanager
def putting_back(extents: Iterable[tuple[int, int]]) -> Iterator[None]:
    """What is known of these allocations, for a caller that puts their contents back too."""
    saved = [(each, each.copy()) for extent in extents if (each := allocation_at(*extent))]
    try:
        yield
    finally:
        for allocation, before in saved:
            vars(allocation).update(vars(before))
            _unfilled.add(allocation)


def is_following() -> bool:
    return bool(_allocations)


def keep_saved(saved: SavedTensor) -> SavedInStorage:
    """For as long as the caller holds both `saved` and the result."""
    others = _saved.setdefault(saved.view.storage.address, SavedInStorage())
    others.add(saved)
    return others


def saved_in(storage: Storage) -> list[SavedTensor]:
    return list(_saved.get(storage.address, ()))


def callers_span() -> Span:
    """The innermost call that is not tilekit's, PyTorch's or NumPy's own."""
    frame: Any = sys._getframe(1)
    while frame.f_back and _is_machinery(frame.f_code.co_filename):
        frame = frame.f_back
    return _span_of(frame.f_code, frame.f_lasti)


@functools.cache
def _is_machinery(path: str) -> bool:
    packages = map(sys.modules.get, ("tilekit", "numpy", "torch"))
    folders = tuple(os.path.dirname(str(each.__file__)) + os.sep for each in packages if each)
    return path.startswith(folders) or os.path.basename(path) == "contextlib.py"


@cached_by_code
def _span_of(code: CodeType, offset: int) -> Span:
    line, end_line, column, end_column = next(itertools.islice(code.co_positions(), offset // 2, None))
    line = line or code.co_firstlineno
    return Span(code.co_filename, line, (column or 0) + 1, end_line or line, (end_column or 0) + 1)
