"""What a load should give for the elements that its mask turns off, by the reduction that they go on to."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Any

import tilekit.language as tl
from tilekit.diagnostics import Fix
from tilekit.ide.check.fixes.edits import keyword_added
from tilekit.ide.check.fixes.site import Site

_DIRECTIONS = {tl.max: -1, tl.argmax: -1, tl.min: 1, tl.argmin: 1, tl.sum: 0, tl.cumsum: 0, tl.dot: 0}


def _directions(site: Site, node: Any, sign: int, seen: set[ast.AST]) -> Iterator[int]:
    """For each reduction that a value reaches, the infinity that leaves it as it is: -1 or 1, or 0 for neither.

    The value is followed through what keeps or reverses its order. A scalar factor is taken to be positive.
    """
    if node in seen:
        return
    seen.add(node)
    parent = site.parent(node)
    user = site.parent(parent) if isinstance(parent, ast.Attribute | ast.keyword) else parent
    match user:
        case ast.Call() if site.callee(user) in _DIRECTIONS:
            yield sign * _DIRECTIONS[site.callee(user)]
        case ast.Call() if site.callee(user) in (tl.cast, tl.maximum, tl.minimum):
            yield from _directions(site, user, sign, seen)
        case ast.UnaryOp(op=ast.USub()):
            yield from _directions(site, user, -sign, seen)
        case ast.BinOp(left=left, op=op, right=right):
            other = right if node is left else left
            if isinstance(op, ast.Add | ast.Sub):
                yield from _directions(site, user, -sign if isinstance(op, ast.Sub) and node is right else sign, seen)
            elif (isinstance(op, ast.Mult) or (isinstance(op, ast.Div) and node is left)) and not site.shape(other):
                yield from _directions(site, user, -sign if isinstance(other, ast.UnaryOp) else sign, seen)
        case ast.Assign(targets=[ast.Name() as target]) | ast.AugAssign(target=ast.Name() as target):
            reads = (each for each in site.nodes if isinstance(each, ast.Name) and each.id == target.id)
            for read in (each for each in reads if target in site.reaching(each.id, each)):
                if isinstance(read.ctx, ast.Load) or isinstance(site.parent(read), ast.AugAssign):
                    yield from _directions(site, read, sign, seen)


def filler(site: Site, load: ast.Call) -> str:
    """Zero, unless a maximum or a minimum is all that the elements reach."""
    direction, *others = set(_directions(site, load, 1, set())) or {0}
    direction, dtype = 0 if others else direction, site.dtype(load)
    if dtype is None or not dtype.is_int():
        return ('-float("inf")', "0.0", 'float("inf")')[direction + 1]
    return str((dtype.get_int_min_value(), 0, dtype.get_int_max_value())[direction + 1])


def neutral(site: Site) -> Fix | None:
    """Only for a maximum or a minimum, since a zero need not stay one on its way to a sum."""
    load = site.node
    if not isinstance(load, ast.Call) or site.callee(load) is not tl.load:
        return None
    if set(_directions(site, load, 1, set())) not in ({-1}, {1}):
        return None
    value, other = filler(site, load), site.arguments(load).get("other")
    if other is not None:
        return Fix(f"Pad with `{value}`", site.replaced(other, value))
    edit = keyword_added(site.source, site.span(load), f"other={value}")
    return edit and Fix(f"Add `other={value}`", (edit,))


def neutral_choice(site: Site) -> Fix | None:
    """The same for `tl.where(mask, x, 0.0)`."""
    choice = site.node
    if not isinstance(choice, ast.Call) or site.callee(choice) is not tl.where:
        return None
    other = site.arguments(choice).get("y")
    if not isinstance(other, ast.Constant) or set(_directions(site, choice, 1, set())) not in ({-1}, {1}):
        return None
    value = filler(site, choice)
    return Fix(f"Pad with `{value}`", site.replaced(other, value))
