"""Fixes that guard a load or a store with the bounds that the function already puts on the same indices.

    live = (rows[:, None] < M) & (cols[None, :] < N)
    bias = tl.load(bias_ptr + cols)          gets   mask=cols < N, other=0.0

The masks of the other accesses are taken apart into comparisons. Those on an index of this access are kept, and are
written as a mask that is in scope if one has just those, and otherwise built again.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

import tilekit.language as tl
from tilekit.compiler.frontend.builtins import builtin_for
from tilekit.diagnostics import Edit, Fix
from tilekit.ide.check.fixes.edits import between, keyword_added, keyword_removed, marks_in
from tilekit.ide.check.fixes.padding import filler
from tilekit.ide.check.fixes.site import Site, names_in

_KEEP_THEIR_VALUE = (tl.cast, tl.multiple_of, tl.max_contiguous)


@dataclass(frozen=True)
class _Bound:
    """`position < limit`. `position` is a sum with one tile in it, `vector`, and is written without subscripts."""

    vector: str
    position: str
    limit: str
    node: ast.Compare = field(compare=False)

    def on(self, axes: str) -> str:
        position = _Indexed(self.vector, axes).visit(_parsed(self.position))
        return f"{ast.unparse(position)} < {self.limit}"


@dataclass
class _Indexed(ast.NodeTransformer):
    """Gives a variable these subscripts, in place of any that it has."""

    name: str
    axes: str

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        is_own = isinstance(node.value, ast.Name) and node.value.id == self.name
        return self.visit_Name(ast.Name(self.name)) if is_own else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        return _parsed(node.id + self.axes) if node.id == self.name else node


def _parsed(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def mask_of(site: Site, call: ast.Call) -> ast.expr | None:
    mask = site.arguments(call).get("mask")
    return None if isinstance(mask, ast.Constant) and mask.value is None else mask


def is_access(site: Site, node: ast.AST | None) -> bool:
    builtin = builtin_for(site.callee(node))
    return builtin is not None and "mask" in builtin.signature.parameters and "pointer" in site.arguments(node)


def accesses(site: Site) -> list[ast.Call]:
    return [each for each in site.nodes if is_access(site, each)]


def _bounds(site: Site, mask: ast.expr | None) -> Iterator[_Bound | None]:
    """None stands for a part of the mask that is no plain bound."""
    match mask:
        case ast.BinOp(left=left, op=ast.BitAnd(), right=right):
            yield from (each for side in (left, right) for each in _bounds(site, side))
        case ast.BoolOp(op=ast.And(), values=sides):
            yield from (each for side in sides for each in _bounds(site, side))
        case ast.Subscript(value=inner):
            yield from _bounds(site, inner)
        case ast.Name(id=name):
            yield from _bounds(site, site.definition(name, mask))
        case ast.Compare(left=position, ops=[ast.Lt()], comparators=[limit]):
            yield _bound(site, mask, position, limit)
        case ast.Compare(left=limit, ops=[ast.Gt()], comparators=[position]):
            yield _bound(site, mask, position, limit)
        case _:
            yield None


def _bound(site: Site, node: ast.Compare, position: ast.expr, limit: ast.expr) -> _Bound | None:
    vectors = {each.id for each in ast.walk(position) if isinstance(each, ast.Name) and site.shape(each)}
    operators = {type(each.op) for each in ast.walk(position) if isinstance(each, ast.BinOp | ast.UnaryOp)}
    if len(vectors) != 1 or site.shape(limit) or not operators <= {ast.Add, ast.Mult}:
        return None
    plain = _Indexed(vector := vectors.pop(), "").visit(_parsed(site.text(position)))
    is_loose = isinstance(limit, ast.IfExp | ast.BoolOp | ast.Compare)
    return _Bound(vector, ast.unparse(plain), site.tight(limit) if is_loose else site.text(limit), node)


def _indices(site: Site, node: ast.expr | None, axes: str, seen: set[tuple[str, str]]) -> Iterator[tuple[str, str]]:
    """The variables that an address is made from, each with the subscript that gives it its axis there."""
    match node:
        case ast.Subscript(value=inner) if not axes:
            yield from _indices(site, inner, f"[{site.text(node.slice)}]", seen)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult(), right=right):
            yield from _indices(site, left, axes, seen)
            yield from _indices(site, right, axes, seen)
        case ast.Call() if site.callee(node) in _KEEP_THEIR_VALUE:
            yield from _indices(site, site.operand(node), axes, seen)
        case ast.Name(id=name) if (name, axes) not in seen:
            seen.add((name, axes))
            yield name, axes
            for value in site.sources(name, node):
                yield from _indices(site, value, axes, seen)


def _terms(node: ast.expr) -> list[str]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return [*_terms(node.left), *_terms(node.right)]
    return [ast.unparse(node)]


def _sums_named_elsewhere(site: Site, pointer: ast.expr, bounded: set[str]) -> Iterator[tuple[str, str]]:
    """`offsets = start + lanes` is an index of `x + start + lanes` too."""
    for name in sorted(bounded):
        value = site.definition(name, pointer)
        if value and set(_terms(value)) <= set(_terms(pointer)) and _is_unchanged(site, value, pointer):
            yield name, ""


def _is_unchanged(site: Site, node: ast.expr, there: ast.expr) -> bool:
    """Whether the variables of an expression have the same values at another place."""
    names = names_in(node)
    return all(
        site.is_defined(each, there) and site.reaching(each, there) == site.reaching(each, node) for each in names
    )


def _is_on(site: Site, bound: _Bound, indices: set[str]) -> bool:
    """The scalars that are added to the vector are in the address too, unless a loop moves that along."""
    moves = any(isinstance(each, ast.AugAssign) for name in indices for _, each in site.assignments(name))
    scalars = names_in(_parsed(bound.position)) & {*site.stores, *site.function.parameter_names}
    return bound.vector in indices and (moves or scalars <= indices)


def _missing_mask(site: Site, call: ast.Call) -> str:
    """What the access's own mask, if any, lacks. Empty if that is not clear."""
    masks = [mask for each in accesses(site) if (mask := mask_of(site, each))]
    masks += [value for name in site.stores for _, each in site.assignments(name) if (value := each.value)]
    if lacking := _taken_from(site, call, masks):
        return lacking
    if site.diagnostic.code != "out-of-bounds":
        return ""
    # A condition may just choose among valid elements, so it counts only where the access is known to overrun.
    choices = [site.operand(each) for each in site.nodes if site.callee(each) is tl.where]
    return _taken_from(site, call, [*masks, *filter(None, choices)]) or _by_unused_size(site, call)


def _by_unused_size(site: Site, call: ast.Call) -> str:
    """For `tensor + index`, in a function that is given one integer for which it has no use."""
    parameters = site.function.header.parameters
    used = {each.id for each in site.nodes if isinstance(each, ast.Name)}
    unused = [each for each in parameters if each.name not in used and site.tile(each.span)]
    match site.arguments(call)["pointer"], [each.name for each in unused if site.is_integer(each.span)]:
        case ast.BinOp(left=ast.Name(id=tensor), op=ast.Add(), right=ast.Name() as index), [size]:
            if tensor not in site.stores and len(site.shape(index)) == 1 and mask_of(site, call) is None:
                return f"{index.id} < {size}"
    return ""


def _taken_from(site: Site, call: ast.Call, masks: list[ast.expr]) -> str:
    pointer = site.arguments(call)["pointer"]
    shape, indices = site.shape(pointer), list(_indices(site, pointer, "", set()))
    covered = {each.vector for each in _bounds(site, mask_of(site, call)) if each}
    candidates = [each for mask in masks for each in _bounds(site, mask) if each and each.vector not in covered]
    indices += _sums_named_elsewhere(site, pointer, {each.vector for each in candidates} - dict(indices).keys())
    axes = dict(indices)
    wanted = [each for each in candidates if _is_on(site, each, set(axes))]
    bounds = dict.fromkeys(each for each in wanted if _is_unchanged(site, each.node, call))
    vectors = [each.vector for each in bounds]
    # Each index must have one limit, and lie on one axis.
    if not shape or bounds.keys() != set(wanted) or sum(name in vectors for name, _ in indices) != len(bounds):
        return ""
    for name in site.stores:
        mask = site.definition(name, call)
        own = list(_bounds(site, mask))
        if mask and set(own) == bounds.keys() and all(each and _is_unchanged(site, each.node, call) for each in own):
            if len(bounds) == len(site.shape(mask)) == 1:
                return name + axes[vectors[0]]
            if site.shape(mask) == shape and len(set(map(repr, shape))) == len(shape):
                return name
    parts = [each.on(axes[each.vector]) for each in bounds]
    return " & ".join(f"({part})" for part in parts) if len(parts) > 1 else "".join(parts)


def guard(site: Site) -> Fix | None:
    call = site.node
    if not isinstance(call, ast.Call) or not is_access(site, call) or not (mask := _missing_mask(site, call)):
        return None
    given = site.arguments(call)
    other = filler(site, call) if site.callee(call) is tl.load and "other" not in given else ""
    if (own := mask_of(site, call)) is not None:
        narrower = mask if isinstance(_parsed(mask), ast.Name | ast.Subscript | ast.BinOp) else f"({mask})"
        return Fix(f"Narrow the mask with `{mask}`", site.suffixed(own, f" & {narrower}"))
    text = f"mask={mask}" + (f", other={other}" if other else "")
    edit = _instead_of(site, call, "boundary_check", text) or _instead_of(site, call, "mask", text)
    if edit is None and "mask" not in given:
        edit = keyword_added(site.source, site.span(call), text)
    return edit and Fix(f"Add `{text}`", (edit,))


def both_bounds(site: Site) -> Fix | None:
    either = site.node
    if not isinstance(either, ast.BinOp) or not isinstance(either.op, ast.BitOr):
        return None
    place = next(marks_in(site.source, between(site.span(either.left), site.span(either.right)), "|"))
    return Fix("Join the bounds with `&`", (Edit(place, "&"),))


def _instead_of(site: Site, call: ast.Call, keyword: str, text: str) -> Edit | None:
    return next((Edit(site.span(each), text) for each in call.keywords if each.arg == keyword), None)


def wrong_guard(site: Site) -> Fix | None:
    """A mask for a block pointer, `boundary_check` for plain pointers, or `other` with no mask."""
    call = site.node
    if not isinstance(call, ast.Call) or site.callee(call) not in (tl.load, tl.store) or not is_access(site, call):
        return None
    given = {each.arg: each for each in call.keywords}
    if rank := _block_rank(site, site.arguments(call)["pointer"]):
        return _boundary_check(site, call, rank) if "mask" in given and "boundary_check" not in given else None
    if mask_of(site, call) is not None or not given.keys() & {"boundary_check", "other"}:
        return None
    if (fix := guard(site)) and "padding_option" in given:
        return Fix(fix.title, (*fix.edits, keyword_removed(site.source, call, given["padding_option"])))
    if fix or "boundary_check" in given:
        return fix
    return Fix("Remove `other`, which no element takes", (keyword_removed(site.source, call, given["other"]),))


def _block_rank(site: Site, pointer: ast.expr) -> int:
    made = [each.value for _, each in site.assignments(pointer.id)] if isinstance(pointer, ast.Name) else [pointer]
    for call in made:
        if site.callee(call) is tl.make_block_ptr:
            shape = site.arguments(call).get("shape")
            return len(shape.elts) if isinstance(shape, ast.Tuple | ast.List) else 0
    return 0


def _boundary_check(site: Site, call: ast.Call, rank: int) -> Fix | None:
    other = next((each for each in call.keywords if each.arg == "other"), None)
    if None in _bounds(site, mask_of(site, call)) or (other and site.text(other.value) not in ("0", "0.", "0.0")):
        return None
    text = f"boundary_check={tuple(range(rank))}" + ', padding_option="zero"' * (site.callee(call) is tl.load)
    edits = _instead_of(site, call, "mask", text), keyword_removed(site.source, call, other) if other else None
    return Fix("Check the block's own bounds", tuple(filter(None, edits)))
