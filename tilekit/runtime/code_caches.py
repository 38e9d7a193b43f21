"""Cache what is worked out from a code object. Its hash is its constants', and Dynamo puts dicts and lists there."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from types import CodeType
from typing import TypeVar

_Result = TypeVar("_Result")


class _ByIdentity:
    """It keeps the code alive, so that no other can take its `id`."""

    __slots__ = ("code",)

    def __init__(self, code: CodeType) -> None:
        self.code = code

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.code is self.code


def cached_by_code(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """For a function whose first argument is a code object."""
    cached = functools.lru_cache(4096)(lambda key, *args: function(key.code, *args))

    @functools.wraps(function)
    def look_up(code: CodeType, *args: Hashable) -> _Result:
        return cached(_ByIdentity(code), *args)

    return look_up
