"""A @jit function as it stands in a source file."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tilekit.compiler.frontend.source import hir
from tilekit.compiler.frontend.source.function import KernelFunction
from tilekit.compiler.frontend.source.syntax import reduce_function
from tilekit.diagnostics import Span
from tilekit.ide.project import quoted
from tilekit.ide.project.host import summaries
from tilekit.ide.project.host.values import Config, Decorator, Unknown, options
from tilekit.ide.project.source import first_line

if TYPE_CHECKING:
    from tilekit.ide.project.host.frames import HostFrame, Launch
    from tilekit.ide.project.parameter_roles import Usage


def plugin_choices(value: Any) -> tuple[str, ...]:
    """What can be read of a `plugins=` keyword."""
    return tuple(each for each in (value if isinstance(value, tuple) else (value,)) if isinstance(each, str))


class StaticFunction(KernelFunction):
    """`decorators` run from `@jit` outwards.

    Where a global has several possible definitions, the likeliest is taken, unless the function `is_conservative`.
    """

    def __init__(
        self, node: ast.FunctionDef, frame: HostFrame, decorators: tuple[Decorator, ...], is_conservative: bool = False
    ) -> None:
        self.node, self.frame, self.decorators, self.is_conservative = node, frame, decorators, is_conservative
        self.module, self.source = frame.module, frame.module.source
        self.name = self.__name__ = node.name
        self.path = self.source.path
        self.named_launches: list[Launch] = []  # those in the file through which a command named it
        self.usages: dict[bool, Usage] = {}  # kept here by `usage_of`
        self._resolved: dict[str, Any] = {}

    def __repr__(self) -> str:
        return f"<@jit {self.name} at {self.path}:{self.node.lineno}>"

    def wrapped(self, decorator: Decorator) -> StaticFunction:
        return StaticFunction(self.node, self.frame, (*self.decorators, decorator))

    @cached_property
    def conservative(self) -> StaticFunction:
        return (
            self
            if self.is_conservative
            else StaticFunction(self.node, self.frame, self.decorators, is_conservative=True)
        )

    @property
    def definition(self) -> hir.Function:
        return self._reduced("_definition", self.node.body)

    @property
    def header(self) -> hir.Function:
        """`definition` without its body, which is most of the work."""
        return self._reduced("_header", [])

    def _reduced(self, key: str, body: list[ast.stmt]) -> hir.Function:
        """Kept on the node for as long as that stays on its line."""
        kept: hir.Function | None = self.node.__dict__.get(key)
        if kept is None or kept.span.line != self.node.lineno:
            node = copy.copy(self.node)
            node.body = body
            kept = self.node.__dict__[key] = reduce_function(node, self.path, self.source.lines)
        return kept

    def forget_definition(self) -> None:
        self.node.__dict__.pop("_definition", None)

    def host_value(self, name: str) -> Any:
        """The closure variable or global of this name. Raises `KeyError`."""
        return self.frame.seen_from_inside(name)

    def resolve(self, name: str) -> Any:
        if name not in self._resolved:
            self._resolved[name] = self.module.global_for_kernel(self.host_value(name), name, self.is_conservative)
        return self._resolved[name]

    def host_default(self, parameter: str) -> Any:
        return self.module.evaluate(summaries.defaults_of(self.node.args)[parameter], self.frame)

    def default(self, parameter: str) -> Any:
        return self.module.for_kernel(self.host_default(parameter), parameter, self.is_conservative)

    @property
    def span(self) -> Span:
        return self.header.span

    @cached_property
    def extent(self) -> Span:
        """From the first decorator to the end of the body."""
        return self.source.span(self.node)._replace(line=first_line(self.node), column=1)

    @cached_property
    def text(self) -> str:
        return self.source.segment(self.node)

    @cached_property
    def wrappers_variable(self) -> str:
        """Empty unless it stands in a string of Inductor's."""
        inside = next((each for each in self.source.quoted_modules if self.node.lineno in each), None)
        return quoted.variable_of(self.source.lines, inside) if inside else ""

    @property
    def selector(self) -> str:
        """For `FILE::KERNEL`. A wrapper may hold several copies of a user's kernel, all of one name."""
        return (self.tuner and self.wrappers_variable) or self.name

    @property
    def docstring(self) -> str:
        return ast.get_docstring(self.node) or ""

    @property
    def parameter_names(self) -> list[str]:
        return [parameter.name for parameter in self.header.parameters]

    @cached_property
    def tuner(self) -> Decorator | None:
        """`@autotune`, or a project's own decorator that takes configs as it does."""
        return next((each for each in self.decorators if "configs" in each.keywords), None)

    @cached_property
    def configs(self) -> tuple[Config, ...]:
        """Those that may be tried. There may be others, unless `has_exact_configs`."""
        found: list[Any] = []
        for choice in options(self.tuner.keywords["configs"]) if self.tuner else ():
            is_partial = isinstance(choice, Unknown) and choice.operator == "some of"
            found += choice.operands[0] if is_partial else choice if isinstance(choice, tuple) else ()
        return tuple(each for each in found if isinstance(each, Config) and isinstance(each.values, dict))

    @property
    def has_exact_configs(self) -> bool:
        if self.tuner is None:
            return True
        listed = self.tuner.keywords["configs"]  # an empty list is more likely filled by code that was not followed
        return isinstance(listed, tuple) and 0 < len(listed) == len(self.configs)

    @property
    def is_pruned(self) -> bool:
        """Whether a function of the user's chooses among the configs, and may change them."""
        return self.tuner is not None and self.tuner.keywords.get("prune_configs_by") is not None

    @property
    def heuristics(self) -> list[Decorator]:
        """In the order in which they are applied."""
        return [each for each in reversed(self.decorators) if each.kind == "heuristics"]

    @property
    def plugins(self) -> tuple[str, ...]:
        return plugin_choices(self.decorators[0].keywords.get("plugins"))

    @property
    def supplied(self) -> frozenset[str]:
        """The parameters that autotune configs and heuristics give."""
        return self.heuristic_names.union(*(config.values for config in self.configs))

    @property
    def heuristic_names(self) -> frozenset[str]:
        tables = [each.keywords.get("values") for each in self.heuristics]
        return frozenset(name for table in tables if isinstance(table, dict) for name in table)

    @property
    def is_fully_known(self) -> bool:
        """Whether `supplied` is everything that the decorators add to a launch."""
        return (
            self.has_exact_configs
            and not self.is_pruned
            and not any(each.kind == "foreign" for each in self.decorators)
            and all(isinstance(each.keywords.get("values"), dict) for each in self.heuristics)
        )


def function_at(functions: Iterable[StaticFunction], line: int) -> StaticFunction | None:
    return next((each for each in functions if each.extent.line <= line <= each.extent.end_line), None)
