"""Which code has which makers of fixes.

Makers run only when a fix is asked for, since most need the function's types, and those cost a run of the front end.
Those that come first are tried first. A fix is safe only where its maker says why.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from tilekit.diagnostics import Diagnostic, Fix
from tilekit.ide.check.fixes import (
    conversions,
    declarations,
    grids,
    host,
    idioms,
    masks,
    padding,
    respelling,
    shapes,
    syntax,
)
from tilekit.ide.check.fixes.edits import comments_in, import_added
from tilekit.ide.check.fixes.site import Site
from tilekit.ide.check.types.observed import FunctionTypes
from tilekit.ide.project.host.functions import StaticFunction, function_at
from tilekit.ide.project.host.modules import StaticModule
from tilekit.ide.project.source import first_line

TypesSeen = Callable[[StaticFunction], FunctionTypes]


def _its_own(site: Site) -> Fix | None:
    """The one that came with the diagnostic. It goes first unless it is listed."""
    return site.diagnostic.fix


_RESPELLERS = {"unknown-attribute": respelling.with_attribute, "call-arguments": respelling.with_keyword}
_IN_FUNCTIONS: dict[str, tuple[Callable[[Site], Fix | None], ...]] = {
    "axis-range": (shapes.only_axis,),
    "bad-argument": (
        masks.wrong_guard,
        idioms.spread_shape,
        idioms.elementwise,
        idioms.wrong_argument,
        conversions.size,
    ),
    "bad-dtype": (conversions.math_operand,),
    "bad-index": (syntax.indexed_pointer,),
    "bad-operands": (conversions.offset, syntax.power),
    "branch-type": (conversions.branch_result,),
    "call-arguments": (idioms.missing_argument, idioms.spread_shape),
    "discarded-result": (syntax.assignment, syntax.comparison_for_assignment),
    "dot-shape": (shapes.transpose,),
    "dtype-mismatch": (conversions.dot_operand,),
    "global-not-constexpr": (declarations.constexpr_global,),
    "host-function": (idioms.host_function,),
    "loop-type": (conversions.loop_start,),
    "missing-mask": (masks.guard, masks.both_bounds, _its_own),
    "not-a-pointer": (conversions.pointer,),
    "not-constexpr": (idioms.moved_range, idioms.elementwise, idioms.python_conversion, declarations.annotation),
    "not-jit": (declarations.decorator,),
    "not-power-of-two": (host.rounded_up,),
    "out-of-bounds": (masks.guard,),
    "shape-mismatch": (shapes.broadcast,),
    "square-tile": (shapes.broadcast,),
    "tile-condition": (syntax.selection,),
    "undefined-lanes": (padding.neutral,),
    "undefined-name": (declarations.undefined_name,),
    "unknown-attribute": (idioms.missing_attribute, _its_own),
    "unsupported-syntax": (syntax.unsupported,),
    "wrong-padding": (padding.neutral, padding.neutral_choice),
}
_ON_THE_HOST: dict[str, tuple[Callable[[Diagnostic, StaticModule], Fix | None], ...]] = {
    "bad-grid": (host.single_program, grids.rounded_up, grids.as_tuple),
    "bad-option": (host.warps,),
    "grid-tail": (grids.rounded_up,),
    "launch-arguments": (host.tuned_argument,),
}


def with_suggestion(diagnostic: Diagnostic, module: StaticModule, functions: Sequence[StaticFunction]) -> Diagnostic:
    """What a misspelt name was meant to be is part of the message, so it cannot wait."""
    if diagnostic.code not in _RESPELLERS or diagnostic.severity != "error" or diagnostic.span.path != module.path:
        return diagnostic
    function = function_at(functions, diagnostic.span.line)
    return _RESPELLERS[diagnostic.code](diagnostic, function) if function else diagnostic


def with_fix(
    diagnostic: Diagnostic, module: StaticModule, functions: Sequence[StaticFunction], types: TypesSeen
) -> Diagnostic:
    function, fix = function_at(functions, diagnostic.span.line), None
    with contextlib.suppress(RecursionError):
        made = filter(None, _fixes(diagnostic, module, function, types))
        fix = next((each for each in made if _is_harmless(each, module)), None)
    return replace(diagnostic, fix=_with_import(fix, function) if fix and function else fix)


def _fixes(
    diagnostic: Diagnostic, module: StaticModule, function: StaticFunction | None, types: TypesSeen
) -> Iterator[Fix | None]:
    makers = _IN_FUNCTIONS.get(diagnostic.code, ()) if function else ()
    if _its_own not in makers:
        yield diagnostic.fix
    yield from (make(diagnostic, module) for make in _ON_THE_HOST.get(diagnostic.code, ()))
    if function:
        site = Site(diagnostic, function, partial(types, function))
        yield from (make(site) for make in makers)


def _is_harmless(fix: Fix, module: StaticModule) -> bool:
    """It edits only this file, and drops no comment."""
    if any(span.path != module.path for span, _ in fix.edits):
        return False
    return all(each in text for span, text in fix.edits for each in comments_in(module.source.text_of(span)))


def _with_import(fix: Fix, function: StaticFunction) -> Fix | None:
    """For a file that takes functions from the language one by one, and so has no name for the whole."""
    if not any(re.search(r"(?<![\w.])tl\.", text) for _, text in fix.edits):
        return fix
    with contextlib.suppress(KeyError):
        function.host_value("tl")
        return fix
    edit = import_added(function.source, "import {}.language as tl", above=first_line(function.node))
    return edit and replace(fix, edits=(*fix.edits, edit))
