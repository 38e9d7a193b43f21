"""Scopes of host code, and what is found while following it."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from tilekit.diagnostics import Span
from tilekit.ide.project.gaps import Gap
from tilekit.ide.project.host.summaries import takes_remainder
from tilekit.ide.project.host.values import Closure, SourceNode, Unknown

if TYPE_CHECKING:
    from tilekit.ide.project.host.functions import StaticFunction
    from tilekit.ide.project.host.modules import StaticModule


@dataclass(frozen=True)
class Imported:
    """An import that has not been followed yet. Most never need to be."""

    importer: StaticModule
    module: str
    level: int = 0
    name: str = ""


@dataclass(eq=False, repr=False)
class HostFrame:
    """`outer` looks a name up in the enclosing scope, and raises `KeyError`."""

    module: StaticModule
    outer: Callable[[str], Any]
    function: ast.AST | None = None  # None at the top level of a module
    variables: dict[str, Any] = field(default_factory=dict)
    conditions: list[Any] = field(default_factory=list)  # those undecided that lead here
    returns: list[tuple[tuple[Any, ...], Any]] = field(default_factory=list)  # each with its conditions
    may_have_jumped: bool = False  # a `break` or `continue` was under an undecided condition
    entry: tuple[Closure, dict[str, Any]] | None = None  # the function, and the arguments that it was called with
    quoted: range | None = None  # at the top level of a module in a string: its lines

    def look_up(self, name: str) -> Any:
        return followed(self.variables[name]) if name in self.variables else self.outer(name)

    @property
    def seen_from_inside(self) -> Callable[[str], Any]:
        """How a function that is defined here looks up the names that are not its own."""
        if self.quoted is not None:
            return partial(self.module.look_up, quoted=self.quoted)
        return self.module.current if self.function is None else self.look_up


def followed(value: Any) -> Any:
    return value.importer.follow(value) if isinstance(value, Imported) else value


@dataclass(frozen=True, eq=False, repr=False)
class Launcher:
    """`kernel[grid]`."""

    function: StaticFunction
    grid: Any


@dataclass(frozen=True, eq=False, repr=False)
class Launch:
    """One call of a kernel from host code. `grid` is `NO_GRID` where it was called like a plain function.

    `is_open`: `*` or `**` may pass more than is listed. `may_fail`: the code round it expects an exception.
    `entry` is that of the caller's frame. `stand_ins` are the values of unknowns, unless the user gives others.
    """

    function: StaticFunction
    site: SourceNode
    grid: Any
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    caller: ast.AST | None
    is_open: bool = False
    may_fail: bool = False
    entry: tuple[Closure, dict[str, Any]] | None = None
    stand_ins: dict[Unknown, Any] = field(default_factory=dict)

    @property
    def span(self) -> Span:
        return self.site.span

    @property
    def node(self) -> ast.Call:
        assert isinstance(self.site.node, ast.Call)
        return self.site.node

    @property
    def checks_divisibility(self) -> bool:
        """Whether the code that launches takes a remainder, as in `assert n % BLOCK == 0`."""
        if isinstance(self.caller, ast.stmt):
            statements = [self.caller]
        else:
            nearby = range(self.node.lineno - _NEARBY_LINES, self.node.lineno + 1)
            statements = [
                each for each in self.site.source.tree.body if each.end_lineno in nearby or each.lineno in nearby
            ]
        return any(map(takes_remainder, statements))


_NEARBY_LINES = 20
NO_GRID = object()


@dataclass
class Findings:
    """What one module launches."""

    launches: dict[ast.AST, dict[Any, Launch]] = field(default_factory=dict)  # the distinct ones of each call
    gaps: list[Gap] = field(default_factory=list)
    reached: set[ast.AST] = field(default_factory=set)  # the functions, and calls like `f[...](...)`, met so far
