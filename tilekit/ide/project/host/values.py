"""The values of host code. Numbers, strings, tuples and dicts are themselves; a list is a tuple; nothing is mutated."""

from __future__ import annotations

import abc
import ast
import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from tilekit.diagnostics import Span
from tilekit.ide.project.source import Source

if TYPE_CHECKING:
    from tilekit.ide.project.host.frames import HostFrame

MOST_ITEMS = 4096
_MOST_OPTIONS = 32
_serial = itertools.count()


class Unknown:
    """`operator` applied to `operands`. Two that are computed alike are equal, and so have the same value.

    `kind` is "int", "float", "bool", "array", "shape", or empty.
    """

    __slots__ = ("_key", "kind", "operands", "operator")

    def __init__(self, operator: str, *operands: Any, kind: str = "") -> None:
        self.operator, self.operands, self.kind = operator, operands, kind
        self._key = hash(f"{operator}{operands!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Unknown) and self._key == other._key

    def __hash__(self) -> int:
        return self._key

    def __repr__(self) -> str:
        return f"?{self._key}"


def anything(kind: str = "", example: Any = None) -> Unknown:
    """A value unlike any other. `example` is one that it may take, such as a parameter's default."""
    return Unknown("any", next(_serial), example, kind=kind)


def kind_of(value: Any) -> str:
    if isinstance(value, Unknown):
        return value.kind
    if isinstance(value, Array):
        return "array"
    return next((kind.__name__ for kind in (bool, int, float) if isinstance(value, kind)), "")


def same(left: Any, right: Any) -> bool:
    return left is right or (type(left) is type(right) and bool(left == right))


def either(condition: Any, chosen: Any, otherwise: Any) -> Any:
    if same(chosen, otherwise):
        return chosen
    if isinstance(chosen, tuple) and isinstance(otherwise, tuple) and len(chosen) == len(otherwise):
        return tuple(either(condition, *pair) for pair in zip(chosen, otherwise, strict=True))
    if isinstance(chosen, Constexpr) and isinstance(otherwise, Constexpr):
        return Constexpr(either(condition, chosen.value, otherwise.value))
    if (
        isinstance(chosen, Array)
        and isinstance(otherwise, Array)
        and replace(chosen, device=otherwise.device) == otherwise
    ):
        return replace(chosen, device="")
    kinds = {kind_of(each) for each in (chosen, otherwise) if each is not None}
    return Unknown("if", condition, chosen, otherwise, kind=kinds.pop() if len(kinds) == 1 else "")


def options(value: Any) -> list[Any]:
    """What `value` may be, looking through choices."""
    found: list[Any] = []
    pending = [value]
    while pending:
        each = pending.pop()
        if isinstance(each, Unknown) and each.operator == "if" and len(found) + len(pending) < _MOST_OPTIONS:
            pending += reversed(each.operands[1:])
        else:
            found.append(each)
    return found


def is_plain(value: Any) -> bool:
    """Whether Python's own functions may be applied to `value`."""
    if isinstance(value, tuple):
        return all(map(is_plain, value))
    return value is None or isinstance(value, int | float | str)


def _contents(value: Any) -> Iterator[Any]:
    pending = [value]
    while pending:
        each = pending.pop()
        yield each
        if isinstance(each, tuple | dict):
            pending += each.values() if isinstance(each, dict) else each
        elif isinstance(each, Constexpr):
            pending.append(each.value)


def bounded(value: Any) -> Any:
    """`value`, unless it is too large to be worth knowing."""
    if isinstance(value, int | str):
        return value if (value.bit_length() if isinstance(value, int) else len(value)) <= MOST_ITEMS else anything()
    is_large = next(itertools.islice(enumerate(_contents(value)), 4 * MOST_ITEMS, None), None) is not None
    return anything() if is_large else value


@dataclass(frozen=True)
class Array:
    """A tensor or an ndarray. Any field may be unknown. `owns_storage` says that nothing lies beyond its elements."""

    dtype: Any
    shape: Any
    strides: Any
    owns_storage: bool = False
    library: str = "torch"
    device: str = ""  # as `devices` names it


@dataclass(frozen=True)
class Descriptor:
    dtype: Any
    block_shape: Any
    array: Array


@dataclass(frozen=True)
class Constexpr:
    value: Any


@dataclass(frozen=True)
class External:
    """Something in a library whose source is not read, by its dotted name."""

    name: str

    @property
    def library(self) -> str:
        return self.name.partition(".")[0]


def arguments_to(function: str, value: object) -> tuple[Any, ...]:
    """Empty unless `value` is the result of the library function that has this dotted name."""
    if isinstance(value, Unknown) and value.operator == "call" and value.operands[0] == External(function):
        return tuple(value.operands[1])
    return ()


class Namespace(abc.ABC):
    """A module whose source is read."""

    @abc.abstractmethod
    def member(self, name: str, default: Any) -> Any: ...

    @abc.abstractmethod
    def names(self) -> list[str]: ...


@dataclass(frozen=True)
class BoundMethod:
    owner: Any
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Closure:
    node: ast.FunctionDef | ast.Lambda
    frame: HostFrame
    is_opaque: bool = False  # under a decorator that may change what it does


@dataclass(frozen=True, eq=False, repr=False)
class HostClass:
    node: ast.ClassDef
    members: dict[str, Any]


GridRule = Callable[[Mapping[str, Any]], tuple[Any, ...]]  # of the arguments by name


class SourceNode(NamedTuple):
    source: Source
    node: ast.expr

    @property
    def span(self) -> Span:
        return self.source.span(self.node)

    def keyword(self, name: str) -> SourceNode:
        """The value of a keyword argument in this call; the call itself if it has none of that name."""
        values = (each.value for each in getattr(self.node, "keywords", ()) if each.arg == name)
        return SourceNode(self.source, next(values, self.node))


@dataclass(frozen=True, eq=False, repr=False)
class Config:
    """A `triton.Config`: constexpr `values`, and launch `options`."""

    values: Any
    options: dict[str, Any]
    site: SourceNode


@dataclass(frozen=True, eq=False, repr=False)
class Decorator:
    """`kind` is "jit", "autotune", "heuristics", or "foreign" for one that is not Triton's."""

    kind: str
    keywords: dict[str, Any]
    site: SourceNode
    arguments: dict[str, Any] = field(default_factory=dict)  # those that a signature in it gives
    declared: dict[str, Any] = field(default_factory=dict)  # and its run-time parameters, as the front end takes them
    grid: GridRule | None = None  # if it is the decorator that works one out
