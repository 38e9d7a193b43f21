"""Help and fixes for a misspelt function or keyword."""

from __future__ import annotations

import ast
import contextlib
from dataclasses import replace
from types import ModuleType
from typing import Any

import tilekit.language as tl
from tilekit.compiler.frontend.builtins import builtin_for
from tilekit.compiler.frontend.calls import suggestion
from tilekit.compiler.frontend.suggestions import SYNONYMS, is_same_word, meant, suggested_attribute
from tilekit.diagnostics import Diagnostic, Edit, Fix, Span
from tilekit.ide.check.fixes.edits import before, import_added, keyword_removed, node_at
from tilekit.ide.project.host import summaries
from tilekit.ide.project.host.functions import StaticFunction
from tilekit.ide.project.outline import meaning
from tilekit.ide.project.source import Source
from tilekit.language.extra import libdevice
from tilekit.language.extra.catalogue import FUNCTIONS

_ONLY_READING = "the line does not compile as it is, and this is its only reading"
# What is no global is most likely a tile, whose methods are functions of `tl`, or a dtype.
_OF_VALUES = ("to", "shape", "numel", "type", *dir(tl), *dir(tl.float32), "element_ty")


def renamed(source: Source, place: Span, name: str, right: str, safe_because: str = "") -> Fix | None:
    """Change the last `name` in `place`."""
    text = source.line(place.end_line)[: place.end_column - 1]
    start = text.rfind(name, place.column - 1 if place.line == place.end_line else 0)
    if not right or start < 0:
        return None
    span = Span(place.path, place.end_line, start + 1, place.end_line, start + len(name) + 1)
    return Fix(f"Change `{name}` to `{right}`", (Edit(span, right),), safe_because)


def with_parameter(diagnostic: Diagnostic, source: Source, name: str, parameters: list[str]) -> Diagnostic:
    """For a name that is none of a kernel's. Never safe: `stride_ma` may be missing, and not a slip for `stride_am`."""
    longer = [each for each in parameters if each.startswith(name)]
    right = longer[0] if len(longer) == 1 else meant(name, parameters)
    instead = f"did you mean `{right}`?" if right else suggestion(name, parameters)
    return replace(diagnostic, help=instead, fix=renamed(source, diagnostic.span, name, right))


def with_attribute(diagnostic: Diagnostic, function: StaticFunction) -> Diagnostic:
    node = node_at(function.source, diagnostic.span)
    if not isinstance(node, ast.Attribute):
        return diagnostic
    owner, name = _global(function, node.value), node.attr
    is_ours = isinstance(owner, ModuleType) and owner.__name__.startswith("tilekit.")
    candidates = {each for each in (_OF_VALUES if owner is None else dir(owner)) if not each.startswith("_")} - {name}
    candidates = candidates if len(name) > 1 else set()  # `x.t()` is no slip for `x.to()`
    instead = suggested_attribute(name, candidates)
    if name in FUNCTIONS:
        fix = _from_libdevice(function, node, owner) if is_ours else None
        return replace(diagnostic, help=instead, fix=fix)
    right = meant(name, candidates)
    reason = _ONLY_READING if is_ours and is_same_word(name, right) else ""
    return replace(diagnostic, help=instead, fix=renamed(function.source, diagnostic.span, name, right, reason))


def with_keyword(diagnostic: Diagnostic, function: StaticFunction) -> Diagnostic:
    call = node_at(function.source, diagnostic.span)
    if not isinstance(call, ast.Call):
        return diagnostic
    callee = _global(function, call.func)
    if callee is None and isinstance(call.func, ast.Attribute):
        callee = getattr(tl, call.func.attr, None)  # a tile's method
    builtin = builtin_for(callee)
    parameters = [*builtin.signature.parameters] if builtin else []
    parameters = callee.parameter_names if isinstance(callee, StaticFunction) else parameters
    given = {each.arg: each for each in call.keywords if each.arg}
    name = next((each for each in given if each not in parameters), "")
    if callee is tl.store and name in ("other", "padding_option"):
        removal = Fix(f"Remove `{name}`", (keyword_removed(function.source, call, given[name]),))
        return replace(diagnostic, help="only a load takes it: a store leaves masked elements as they are", fix=removal)
    right = name and meant(name, [each for each in parameters if each not in given])
    if not right:
        return diagnostic
    is_sure = builtin is not None and (SYNONYMS.get(name) == right or is_same_word(name, right))
    start = before(function.source.span(given[name]))
    place = start._replace(end_column=start.column + len(name))
    fix = renamed(function.source, place, name, right, _ONLY_READING if is_sure else "")
    return replace(diagnostic, help=f"did you mean `{right}`?", fix=fix)


def _is_local(function: StaticFunction, name: str) -> bool:
    return name in function.parameter_names or name in summaries.local_names(function.node)


def _global(function: StaticFunction, node: ast.expr) -> Any:
    name = "" if isinstance(node, ast.Call) else summaries.dotted_name(node)
    return meaning(function, name) if name and not _is_local(function, name.partition(".")[0]) else None


def _from_libdevice(function: StaticFunction, node: ast.Attribute, owner: ModuleType) -> Fix | None:
    source = function.source
    edits = [Edit(source.span(node.value), "libdevice")]
    if _is_local(function, "libdevice"):
        return None
    if getattr(meaning(function, "libdevice"), node.attr, None) is not getattr(libdevice, node.attr):
        if (edit := _libdevice_import(function)) is None:
            return None
        edits.append(edit)
    reason = "`tl.math` gave this very function of libdevice until Triton 3" if owner is tl.math else ""
    return Fix(f"Use `libdevice.{node.attr}`", tuple(edits), reason)


def _libdevice_import(function: StaticFunction) -> Edit | None:
    with contextlib.suppress(KeyError):
        function.host_value("libdevice")
        return None  # the name is taken
    return import_added(function.source, "from {}.language.extra import libdevice", above=function.extent.line)
