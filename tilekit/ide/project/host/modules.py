"""A file's globals. Only the top-level statements that a name depends on are followed, each once."""

from __future__ import annotations

import ast
import bisect
import builtins
import re
import sys
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from tilekit.diagnostics import Span
from tilekit.ide.project import plugins
from tilekit.ide.project.host import kernel_view, library, summaries
from tilekit.ide.project.host.frames import HostFrame, Imported, followed
from tilekit.ide.project.host.inductor import helpers as triton_helpers
from tilekit.ide.project.host.statements import Follower, imports_of
from tilekit.ide.project.host.values import External, Namespace, Unknown, anything
from tilekit.ide.project.source import Source

if TYPE_CHECKING:
    from tilekit.ide.project.host.functions import StaticFunction
    from tilekit.ide.project.outline import Outline
    from tilekit.ide.project.workspace import Workspace

_MISSING = object()
_NEVER_PLUGINS = frozenset({*sys.stdlib_module_names, *library.OUR_LIBRARIES, *library.NOT_READ})
_NAME_MAKERS = ("globals()", " exec(", "\nexec(", "sys.modules[", "\ndef __getattr__")


class _Scope(NamedTuple):
    """What decides the globals of a file, or of a module that stands in a string there."""

    statements: range
    reassigned: set[str]
    makes_names: bool  # it may have globals that its statements do not show


class StaticModule(Namespace):
    """`functions` are the @jit functions met so far; `lengths` says into how many names a value was unpacked."""

    def __init__(self, workspace: Workspace, source: Source) -> None:
        self.workspace, self.source, self.path = workspace, source, source.path
        self.functions: dict[ast.FunctionDef, StaticFunction] = {}
        self.lengths: dict[Unknown, int] = {}
        self.imported: set[StaticModule] = set()
        self.outline: Outline | None = None  # kept here by `outline_of`
        self._stand_ins = triton_helpers.stand_ins(self.path)
        self._results: dict[int, dict[str, Any]] = {}
        self._scopes: dict[range | None, _Scope] = {}
        self._running: dict[int, HostFrame] = {}
        self._following: set[Imported | tuple[int, str]] = set()

    for_kernel = staticmethod(kernel_view.for_kernel)
    global_for_kernel = staticmethod(kernel_view.global_for_kernel)

    @staticmethod
    def evaluate(node: ast.expr, frame: HostFrame) -> Any:
        return Follower().evaluate(node, frame)

    def __repr__(self) -> str:
        return f"<module {self.path}>"

    @cached_property
    def _binders(self) -> dict[str, list[int]]:
        binders: dict[str, list[int]] = {}
        for index, statement in enumerate(self.source.tree.body):
            for name in summaries.bound_names(statement):
                binders.setdefault(name, []).append(index)
        return binders

    def _scope(self, quoted: range | None) -> _Scope:
        if quoted not in self._scopes:
            if quoted is None:
                statements, text = range(len(self.source.tree.body)), self.source.text
            else:
                statements = range(self.index_of(quoted.start), self.index_of(quoted.stop))
                text = "".join(f"\n{self.source.line(number)}" for number in quoted)
            declarations = re.findall(r"\bglobal ([\w, ]+)", text) if "global " in text else []
            reassigned = {name for names in declarations for name in re.findall(r"\w+", names)}
            self._scopes[quoted] = _Scope(statements, reassigned, any(mark in text for mark in _NAME_MAKERS))
        return self._scopes[quoted]

    def names(self) -> list[str]:
        return [name for name in self._binders if name != "*"]

    def binders(self, name: str) -> list[ast.stmt]:
        """The top-level statements that bind it."""
        return [self.source.tree.body[index] for index in self._binders.get(name, ())]

    def index_of(self, line: int) -> int:
        """How many top-level statements end before `line`."""
        return bisect.bisect_left(self.source.tree.body, line, key=lambda statement: statement.end_lineno or 0)

    def look_up(self, name: str, before: int | None = None, quoted: range | None = None) -> Any:
        """The value of a global once `before` statements have run; by default, all. Raises `KeyError`.

        `quoted` are the lines of a module in a string, which sees no name of the file around it.
        """
        if name in self._stand_ins:
            return self._stand_ins[name]
        scope = self._scope(quoted)
        for index in sorted({*self._binders.get(name, ()), *self._binders.get("*", ())}, reverse=True):
            if index not in scope.statements or (before is not None and index >= before):
                continue
            statement = self.source.tree.body[index]
            if name in summaries.bound_names(statement):
                if index in self._running:
                    return anything()
                value = self.run(index).get(name, _MISSING)
            else:
                value = self._starred(index, name)
            if value is not _MISSING:
                is_cache = value == {} or (name in scope.reassigned and not isinstance(value, Imported))
                return anything() if is_cache and before is None else followed(value)
        if name in scope.reassigned or (not hasattr(builtins, name) and scope.makes_names):
            return anything()
        raise KeyError(name)

    def current(self, name: str) -> Any:
        """A global, as a function that is called now sees it."""
        if not self._running:
            return self.look_up(name)
        return next(reversed(self._running.values())).look_up(name)

    def run(self, index: int, follower: Follower | None = None) -> dict[str, Any]:
        """The variables that one top-level statement binds. With a `follower`, it is followed afresh."""
        if follower is not None or index not in self._results:
            frame = self._running[index] = self.frame_at(index)
            try:
                (follower or Follower()).run([self.source.tree.body[index]], frame)
            finally:
                del self._running[index]
            self._results.setdefault(index, frame.variables)
        return self._results[index]

    def frame_at(self, index: int) -> HostFrame:
        line = self.source.tree.body[index].lineno
        quoted = next((lines for lines in self.source.quoted_modules if line in lines), None)
        return HostFrame(self, partial(self.look_up, before=index, quoted=quoted), quoted=quoted)

    def _star_imports(self, statement: ast.stmt) -> list[Any]:
        found = (each for each in ast.walk(statement) if isinstance(each, ast.ImportFrom) and each.names[0].name == "*")
        return [self.follow(Imported(self, each.module or "", each.level)) for each in found]

    def _starred(self, index: int, name: str) -> Any:
        if (index, name) in self._following or name.startswith("__"):
            return _MISSING
        self._following.add((index, name))
        try:
            for module in self._star_imports(self.source.tree.body[index]):
                if isinstance(module, StaticModule):
                    value = module.member(name, _MISSING)
                elif library.is_language_namespace(module):
                    value = getattr(module, name, _MISSING)
                else:
                    value = _MISSING if name in self._binders or hasattr(builtins, name) else anything()
                if value is not _MISSING:
                    return value
            return _MISSING
        finally:
            self._following.discard((index, name))

    def member(self, name: str, default: Any) -> Any:
        """`module.name`: a global or a submodule."""
        submodule = self.workspace.import_module(self, name, level=1) if self.path.endswith("__init__.py") else None
        if submodule is not None and name not in self._binders:
            return submodule
        try:
            value = self.look_up(name)
        except KeyError:
            return default
        return submodule if isinstance(value, Unknown) and submodule is not None else value

    def _plugin(self, name: str) -> Any:
        return None if name.partition(".")[0] in _NEVER_PLUGINS else plugins.module_named(name, self.path)

    def follow(self, imported: Imported) -> Any:
        if imported in self._following:
            return anything()
        self._following.add(imported)
        try:
            if triton_helpers.is_imported(imported):
                return triton_helpers.follow(imported)
            module = self.workspace.import_module(self, imported.module, imported.level)
            # A plugin may well be a file that could be read, but its functions have a meaning only once it has run.
            if not imported.level and (plugin := self._plugin(imported.module)):
                return library.attribute(plugin, imported.name) if imported.name else plugin
            if module is None and imported.level:
                return anything()
            if module is None:
                owner = library.external(imported.module)
                if library.is_language_namespace(owner) and imported.name and not hasattr(owner, imported.name):
                    return External(f"{imported.module}.{imported.name}")
                return library.attribute(owner, imported.name) if imported.name else owner
            return module.member(imported.name, anything()) if imported.name else module
        finally:
            self._following.discard(imported)

    def definition(self, name: str, seen: frozenset[StaticModule] = frozenset()) -> Span | None:
        """Where a global is defined, following imports."""
        if self in seen:
            return None
        for index in sorted({*self._binders.get(name, ()), *self._binders.get("*", ())}, reverse=True):
            statement = self.source.tree.body[index]
            if name in summaries.bound_names(statement):
                return self._definition_in(statement, name, seen | {self})
            for module in self._star_imports(statement):
                if isinstance(module, StaticModule) and (found := module.definition(name, seen | {self})):
                    return found
        submodule = self.member(name, None)
        return submodule.start if isinstance(submodule, StaticModule) else None

    @property
    def start(self) -> Span:
        return Span(self.path, 1, 1, 1, 1)

    def _definition_in(self, statement: ast.stmt, name: str, seen: frozenset[StaticModule]) -> Span:
        for inner in summaries.inner_statements(statement):
            if not hasattr(statement, "name") and name in summaries.bound_names(inner):
                return self._definition_in(inner, name, seen)
        if isinstance(statement, ast.Import | ast.ImportFrom):
            imported = imports_of(statement, self.frame_at(0))[name]
            module = self.workspace.import_module(self, imported.module, imported.level)
            if module is not None and (
                found := module.definition(imported.name, seen) if imported.name else module.start
            ):
                return found
        line = statement.lineno
        match = re.search(rf"\b{name}\b", self.source.line(line))
        return Span(self.path, line, match.start() + 1, line, match.end() + 1) if match else self.source.line_span(line)
