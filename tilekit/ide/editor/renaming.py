"""Rename a parameter of a @jit function, also where only a string names it: in configs, `key` lists and grids.

Such strings are found by following names out from the kernel's decorators and launches, as from `configs=CONFIGS` to
that list. If another kernel follows them to the same string, the renaming is refused, since it would break that one.
"""

from __future__ import annotations

import ast
import keyword
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tilekit.compiler.launch_keywords import ACCEPTED_SOMEWHERE
from tilekit.diagnostics import Edit, Span
from tilekit.errors import TilekitError
from tilekit.ide import StaticFunction
from tilekit.ide.arguments.syntax import comment_items
from tilekit.ide.editor import navigation
from tilekit.ide.editor.file import File
from tilekit.ide.project.host import summaries
from tilekit.ide.project.source import Source


class CannotRename(TilekitError):
    """The program would no longer mean the same."""


def parameter_at(file: File, line: int, column: int) -> tuple[StaticFunction, str] | None:
    """Anything else is left to the editor's Python server."""
    target = navigation.definition(file, line, column)
    function = target and file.beside(target.path).function_at(target.line)
    if target is None or function is None or target == function.span:
        return None
    name = function.source.text_of(target)
    return (function, name) if name in function.parameter_names else None


def rename(file: File, line: int, column: int, new_name: str) -> list[Edit]:
    found = parameter_at(file, line, column)
    if found is None:
        return []
    function, name = found
    if not new_name.isidentifier() or keyword.iskeyword(new_name):
        raise CannotRename(f"`{new_name}` cannot be the name of a parameter")
    if new_name != name and new_name in ACCEPTED_SOMEWHERE:
        raise CannotRename(f"`{new_name}` is an option of a launch, so its value would also go to the compiler")
    used = {each.id for each in summaries.body_nodes(function.node) if isinstance(each, ast.Name)}
    if new_name != name and new_name in {*used, *function.parameter_names}:
        raise CannotRename(f"`{function.name}` already uses the name `{new_name}`")
    # Of the strings in decorators, `references` also has those that are values and name nothing.
    spans = {each for each in navigation.references(file, line, column) if not _is_in_decorators(each, function)}
    spans |= {span.leading(name) for item, span in comment_items(function) if item.partition("=")[0] == name}
    paths = [function.path, file.path, *file.workspace.project_files(file.path)]
    paths += file.workspace.files_calling(file.path, function.name)
    for other in file.among(paths, containing=function.name):
        spans |= _keys_for(other, function, name)
    return [Edit(span, new_name) for span in sorted(spans)]


def _is_in_decorators(span: Span, function: StaticFunction) -> bool:
    return span.path == function.path and function.extent.line <= span.line < function.node.lineno


def _keys_for(file: File, function: StaticFunction, name: str) -> set[Span]:
    own: set[Span] = set()
    foreign: dict[Span, str] = {}
    for kernel, statement, tables, grids in _uses(file):
        keys = [*_keys(_followed(file, statement, tables), name), *_keys_read(_followed(file, statement, grids), name)]
        if kernel.span == function.span:
            own |= set(keys)
        else:
            foreign |= dict.fromkeys(keys, kernel.name)
    if shared := sorted(own & foreign.keys()):
        text = file.beside(shared[0].path).source.line(shared[0].line).strip()
        raise CannotRename(f"`{foreign[shared[0]]}` also relies on the `{name}` in: {text}")
    if outside := sorted(each for each in own if each.path != file.source.path):
        raise CannotRename(f"`{name}` is also given at {outside[0]}, which kernels of other files may rely on")
    return own


class _Use(NamedTuple):
    """`tables` may name a parameter anywhere in them, and `grids` only where they read their argument."""

    kernel: StaticFunction
    statement: ast.stmt
    tables: list[ast.expr]
    grids: list[ast.expr]


def _uses(file: File) -> Iterator[_Use]:
    """Each kernel with its decorators, and each launch with its `**` arguments and its grid."""
    body, module = file.source.tree.body, file.workspace.module(file.path)
    for function in file.outline.functions:
        yield _Use(function, body[module.index_of(function.node.lineno)], function.node.decorator_list, [])
    for statement in (each for each in body if not summaries.looks_jitted(each)):
        for node in summaries.descendants([statement]):
            callee = navigation.called_name(node) if isinstance(node, ast.Call | ast.Subscript) else ""
            kernel = callee and file.workspace.resolve(file.path, callee, node.lineno)
            if isinstance(kernel, StaticFunction) and isinstance(node, ast.Subscript):
                yield _Use(kernel, statement, [], [node.slice])
            elif isinstance(kernel, StaticFunction):
                tables, grids = ([each.value for each in node.keywords if each.arg == key] for key in (None, "grid"))
                yield _Use(kernel, statement, tables, grids)


def _followed(file: File, statement: ast.stmt, roots: Iterable[ast.AST]) -> Iterator[tuple[Source, ast.AST]]:
    """The nodes of `roots`, and of whatever gives a value to a name in them, here or at the top of a module."""
    pending, seen = [(file, statement, each) for each in roots], set()
    while pending:
        file, statement, root = pending.pop()
        for node in ast.walk(root):
            yield file.source, node
            if isinstance(node, ast.Name) and (statement, node.id) not in seen:
                seen.add((statement, node.id))
                pending += _givers(file, statement, node.id)


def _givers(file: File, statement: ast.stmt, name: str) -> list[tuple[File, ast.stmt, ast.AST]]:
    def within(file: File, outer: ast.stmt) -> list[tuple[File, ast.stmt, ast.AST]]:
        return [(file, outer, each) for each in summaries.descendants([outer]) if _gives(each, name)]

    if isinstance(statement, ast.FunctionDef | ast.ClassDef) and (local := within(file, statement)):
        return local
    place = file.workspace.definition(file.path, name)
    home = file.beside(place.path) if place and place.path != file.source.path else file
    statements = [each for each in home.source.tree.body if name in summaries.words(each, home.source)]
    scopes = ast.FunctionDef | ast.ClassDef
    return [
        giver
        for each in statements
        if not isinstance(each, scopes) or each.name == name
        for giver in within(home, each)
    ]


def _gives(node: ast.AST, name: str) -> bool:
    """By assigning it, defining it, or changing it, as `configs.append(...)` does."""
    match node:
        case ast.FunctionDef():
            return node.name == name and not summaries.looks_jitted(node)
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.Expr():
            return name in summaries.bound_names(node) or summaries.changed_owner(node) == name
    return False


def _keys_read(nodes: Iterable[tuple[Source, ast.AST]], name: str) -> Iterator[Span]:
    """Those that a function takes from a parameter, as in `meta["BLOCK"]`. Other dictionaries are the user's own."""
    for source, function in nodes:
        if isinstance(function, ast.Lambda | ast.FunctionDef):
            parameters = {each.arg for each in function.args.args}
            reads = (each for each in ast.walk(function) if isinstance(each, ast.Subscript | ast.Call))
            owners = ((each, summaries.dotted_name(getattr(each, "value", each))) for each in reads)
            yield from _keys(((source, each) for each, owner in owners if owner.partition(".")[0] in parameters), name)


def _keys(nodes: Iterable[tuple[Source, ast.AST]], name: str) -> Iterator[Span]:
    """Strings that are a key or an element of a list, and the keywords of `dict`."""
    for source, node in nodes:
        candidates: list[ast.expr | None] = []
        match node:
            case ast.Dict(keys=keys):
                candidates += keys
            case ast.List(elts=elements) | ast.Tuple(elts=elements):
                candidates += elements
            case ast.Subscript(slice=key) | ast.Call(func=ast.Attribute(attr="get" | "pop"), args=[key, *_]):
                candidates.append(key)
            case ast.Call(func=ast.Name(id="dict") | ast.Attribute(attr="update"), keywords=keywords):
                yield from (source.span(each).leading(name) for each in keywords if each.arg == name)
        for each in candidates:
            if isinstance(each, ast.Constant) and each.value == name:
                span = source.span(each)
                if (offset := source.text_of(span).find(name)) >= 0:
                    yield span._replace(column=span.column + offset).leading(name)
