"""Fixes for operators and statements that tiles do not have: `**`, `@`, chained comparisons, indexing and `if`."""

from __future__ import annotations

import ast
import itertools

import tilekit.language as tl
from tilekit.diagnostics import Edit, Fix
from tilekit.ide.check.fixes.conversions import is_term
from tilekit.ide.check.fixes.edits import before, between, comments_in, marks_in, operands_as_call
from tilekit.ide.check.fixes.site import Site
from tilekit.language.extra.catalogue import FUNCTIONS

_ROOTS = {"0.5": "sqrt", "-0.5": "rsqrt"}
_HAVE_NO_EFFECT = ("where", "maximum", "minimum", "sigmoid", "cast")


def power(site: Site) -> Fix | None:
    node = site.node
    if not isinstance(node, ast.BinOp) or not isinstance(node.op, ast.Pow):
        return None
    exponent = ast.unparse(node.right).removesuffix(".0")
    if exponent in _ROOTS:
        root = f"{site.tl}.{_ROOTS[exponent]}"
        return Fix(f"Use `{root}`", site.replaced(node, f"{root}({site.text(node.left)})"))
    if exponent in ("2", "3") and _has_no_effect(site, node.left):
        product = " * ".join([site.tight(node.left)] * int(exponent))
        parent = site.parent(node)
        is_loose = not isinstance(parent, ast.BinOp | ast.UnaryOp) or isinstance(parent.op, ast.Add | ast.Sub)
        return Fix("Multiply", site.replaced(node, product if is_loose or site.own_brackets(node) else f"({product})"))
    return None


def unsupported(site: Site) -> Fix | None:
    match site.node:
        case ast.BinOp(op=ast.MatMult()) as product:
            return Fix(f"Use `{site.tl}.dot`", operands_as_call(site.source, product, "@", f"{site.tl}.dot"))
        case ast.Compare(ops=[_, _, *_]) as chain:
            return _unchained(site, chain)
    return _item_assignment(site)


def _unchained(site: Site, chain: ast.Compare) -> Fix | None:
    """`a < b & c < d` is a chain too, since `&` binds tighter than `<`."""
    terms: list[ast.expr] = [chain.left, *chain.comparators]
    middle = terms[1:-1]
    joints = [each for each in middle if isinstance(each, ast.BinOp) and isinstance(each.op, ast.BitAnd | ast.BitOr)]
    if joints == middle and not any(map(site.own_brackets, joints)):
        pieces = [terms[0], *(side for each in joints for side in (each.left, each.right)), terms[-1]]
        signs = ["&" if isinstance(each.op, ast.BitAnd) else "|" for each in joints]
        title = "Put each comparison in brackets"
    elif not joints and all(_has_no_effect(site, each) for each in middle):
        pieces = [each for pair in itertools.pairwise(terms) for each in pair]
        signs, title = ["&"] * len(middle), "Join the comparisons with `&`"
    else:
        return None
    pairs = zip(pieces[::2], chain.ops, pieces[1::2], strict=True)
    first, *rest = (f"({ast.unparse(ast.Compare(left, [op], [right]))})" for left, op, right in pairs)
    text = first + "".join(f" {sign} {each}" for sign, each in zip(signs, rest, strict=True))
    return Fix(title, site.replaced(chain, text))


def _address(site: Site, item: ast.expr) -> str:
    """`pointer[offsets]` as a sum. Empty for any other expression."""
    if not isinstance(item, ast.Subscript) or isinstance(item.slice, ast.Tuple | ast.Slice):
        return ""
    base, offsets = item.value, item.slice
    # The target of an assignment that is refused is never evaluated, but a parameter has a type of its own.
    parameters = {each.name: each.span for each in site.function.header.parameters if each.name not in site.stores}
    if not site.points(parameters.get(site.text(base), base)) or site.shape(base):
        return ""
    return f"{site.tight(base)} + {site.text(offsets) if is_term(offsets) else site.tight(offsets)}"


def indexed_pointer(site: Site) -> Fix | None:
    if site.node is None or isinstance(site.parent(site.node), ast.AugAssign):
        return None
    address = _address(site, site.node)
    return Fix(f"Use `{site.tl}.load`", site.replaced(site.node, f"{site.tl}.load({address})")) if address else None


def _item_assignment(site: Site) -> Fix | None:
    """In `x[mask] = y[mask]`, both sides lose the subscript."""
    match site.statement:
        case ast.Assign(targets=[ast.Subscript() as item], value=value) if address := _address(site, item):
            text = f"{site.tl}.store({address}, {site.text(value)})"
            return Fix(f"Use `{site.tl}.store`", site.replaced(site.statement, text))
        case (
            ast.Assign(targets=[ast.Subscript(value=ast.Name(id=name), slice=mask)], value=value)
            | ast.AugAssign(target=ast.Subscript(value=ast.Name(id=name), slice=mask), value=value)
        ):
            is_mask = isinstance(mask, ast.Compare) or site.dtype(mask) is tl.int1
            if is_mask:
                chosen = _assigned(site, site.statement, name).replace(f"[{site.text(mask)}]", "")
                text = f"{name} = {site.tl}.where({site.text(mask)}, {chosen}, {name})"
                return Fix(f"Use `{site.tl}.where`", site.replaced(site.statement, text))
    return None


def _assigned(site: Site, statement: ast.Assign | ast.AugAssign, name: str) -> str:
    if isinstance(statement, ast.Assign):
        return site.text(statement.value)
    return ast.unparse(ast.BinOp(ast.Name(name), statement.op, statement.value))


def _has_no_effect(site: Site, node: ast.AST) -> bool:
    """It touches no memory, and calls no helper, which might."""
    calls = [each for each in ast.walk(node) if isinstance(each, ast.Call) and ast.unparse(each.func) != "float"]
    names = [getattr(site.callee(each), "__name__", "") for each in calls]
    return all(each in _HAVE_NO_EFFECT or each in FUNCTIONS or hasattr(tl.math, each) for each in names)


def selection(site: Site) -> Fix | None:
    """`tl.where` computes both arms, so neither may have an effect."""
    chosen, title = site.parent(site.node), f"Choose with `{site.tl}.where`"
    if isinstance(chosen, ast.IfExp) and all(_has_no_effect(site, each) for each in (chosen.body, chosen.orelse)):
        text = f"{site.tl}.where({', '.join(map(site.text, (chosen.test, chosen.body, chosen.orelse)))})"
        return Fix(title, (Edit(site.own_brackets(chosen) or site.span(chosen), text),))
    if not isinstance(chosen, ast.If) or (written := site.source.text_of(site.span(chosen))).startswith("elif"):
        return None
    names = {each.id for each in ast.walk(chosen) if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store)}
    if len(names) != 1 or not (value := _value_after(site, [chosen], name := names.pop(), chosen)):
        return None
    indent = site.source.line(chosen.lineno)[: site.span(chosen).column - 1]
    return Fix(title, site.replaced(chosen, f"\n{indent}".join([*comments_in(written), f"{name} = {value}"])))


def _value_after(site: Site, arm: list[ast.stmt], name: str, whole: ast.If) -> str:
    """The variable's value after an arm that does nothing but give it one. Empty for any other arm."""
    match arm:
        case []:
            return name if site.is_defined(name, whole) else ""
        case [ast.Assign(targets=[ast.Name()]) | ast.AugAssign(target=ast.Name()) as statement]:
            return _assigned(site, statement, name) if _has_no_effect(site, statement) else ""
        case [ast.If(test=test, body=body, orelse=orelse)] if arm[0] is whole or _has_no_effect(site, test):
            values = [_value_after(site, each, name, whole) for each in (body, orelse)]
            return f"{site.tl}.where({site.text(test)}, {', '.join(values)})" if all(values) else ""
    return ""


def assignment(site: Site) -> Fix | None:
    """From `x.to(...)` or `tl.advance(x, ...)` to `x = ...`."""
    call, operand = site.node, site.operand(site.node)
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and call.func.attr in ("advance", "to"):
        operand = operand or call.func.value  # of a block pointer, or of what has no known type
    elif site.callee(call) not in (tl.advance, tl.cast, tl.reshape, tl.trans, tl.permute):
        return None
    if not isinstance(operand, ast.Name) or not isinstance(statement := site.parent(call), ast.Expr):
        return None
    return Fix(f"Assign the result to `{operand.id}`", (Edit(before(site.span(statement)), f"{operand.id} = "),))


def comparison_for_assignment(site: Site) -> Fix | None:
    match site.statement:
        case ast.Expr(value=ast.Compare(left=ast.Name() as name, ops=[ast.Eq()], comparators=[value])) as statement:
            if site.span(statement)[:3] == site.span(name)[:3]:  # in no brackets
                place = next(marks_in(site.source, between(site.span(name), site.span(value)), "=="))
                return Fix(f"Assign to `{name.id}`", (Edit(place, "="),))
    return None
