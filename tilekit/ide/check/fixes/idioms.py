"""Fixes for calls that were written as for PyTorch or NumPy: their functions, methods, dtypes and defaults."""

from __future__ import annotations

import ast
from itertools import takewhile

import tilekit.language as tl
from tilekit.compiler.frontend.suggestions import SYNONYMS
from tilekit.compiler.frontend.values.symbols import Symbol
from tilekit.diagnostics import Edit, Fix, Span
from tilekit.ide.check.fixes.conversions import is_term
from tilekit.ide.check.fixes.edits import after, between, keyword_added, marks_in, wrapped
from tilekit.ide.check.fixes.site import Site, names_in
from tilekit.ide.project.host import summaries
from tilekit.language import dtypes

_SAME_WITH_SEVERAL_ARGUMENTS = {"where": 3, "maximum": 2, "minimum": 2, "clamp": 3}
_ELEMENTWISE_WITH_TWO = {"max": "maximum", "min": "minimum"}
_DTYPES = {"float": "float32", "double": "float64", "half": "float16", "int": "int32", "long": "int64", "bool": "int1"}
_CONSTANTS = {"inf": 'float("inf")', "nan": 'float("nan")'}


def _dtype_named(name: str) -> str:
    name = _DTYPES.get(name, name)
    return name if isinstance(getattr(tl, name, None), dtypes.dtype) else ""


def host_function(site: Site) -> Fix | None:
    """Only those that mean the same in `tl`: PyTorch's `max` along an axis, for one, also gives indices."""
    call = site.node
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Attribute):
        return None
    name, count = SYNONYMS.get(call.func.attr, call.func.attr), len(call.args) + len(call.keywords)
    if name in _ELEMENTWISE_WITH_TWO and len(call.args) == count == 2 and site.shape(call.args[1]):
        name = _ELEMENTWISE_WITH_TWO[name]
    is_unary = count == 1 and (hasattr(tl.math, name) or name in ("sigmoid", "max", "min"))
    if hasattr(tl, name) and (is_unary or name == "sum" or _SAME_WITH_SEVERAL_ARGUMENTS.get(name) == count):
        edits = list(site.replaced(call.func, f"{site.tl}.{name}"))
        for keyword in call.keywords:
            if keyword.arg in ("dim", "keepdim", "keepdims"):
                edits.append(Edit(site.span(keyword).leading(keyword.arg), SYNONYMS[keyword.arg]))
        return Fix(f"Use `{site.tl}.{name}`", tuple(edits))
    return _written_out(site, call, name, call.args)


def elementwise(site: Site) -> Fix | None:
    """`tl.max(x, y)`, where `y` can be no axis."""
    call = site.node
    if (
        not isinstance(call, ast.Call)
        or len(call.args) != 2
        or call.keywords
        or site.callee(call) not in (tl.max, tl.min)
    ):
        return None
    second, name = call.args[1], "maximum" if site.callee(call) is tl.max else "minimum"
    values = [second.value] if isinstance(second, ast.Constant) else site.values(second)
    is_operand = site.shape(second) or (site.tile(second) and not site.is_integer(second))
    if site.operand(call) is not call.args[0] or not (is_operand or any(type(each) is float for each in values)):
        return None
    return Fix(f"Use `{site.tl}.{name}`", site.replaced(call.func, f"{site.tl}.{name}"))


def python_conversion(site: Site) -> Fix | None:
    """`float(x)` of a tile."""
    match call := site.node:
        case ast.Call(func=ast.Name(id="float" | "int" as name), args=[operand], keywords=[]) if site.tile(operand):
            method = f".to({site.tl}.{_DTYPES[name]})"
            return Fix(f"Write `{method}`", site.replaced(call, site.tight(operand) + method))
    return None


def missing_attribute(site: Site) -> Fix | None:
    """Of `tl`, or of a tile."""
    node, call = site.node, site.parent(site.node)
    if not isinstance(node, ast.Attribute):
        return None
    is_of_language = summaries.dotted_name(node.value) == site.tl
    if not isinstance(call, ast.Call) or call.func is not node:
        dtype = _dtype_named(node.attr)
        text = f"{site.tl}.{dtype}" if dtype else _CONSTANTS.get(node.attr, "")
        return Fix(f"Write `{text}`", site.replaced(node, text)) if text and is_of_language else None
    if is_of_language:
        return _written_out(site, call, node.attr, call.args)
    if site.tile(node.value) is None:
        return None
    if method := _method(site, call, node.attr):
        end, whole = after(site.span(node)), site.span(call)
        place = whole._replace(line=end.line, column=end.column - len(node.attr))
        return Fix(f"Write `.{method}`", (Edit(place, method),))
    return _written_out(site, call, node.attr, [node.value, *call.args])


def _method(site: Site, call: ast.Call, name: str) -> str:
    match name, call.args, call.keywords:
        case "t", [], []:
            return "T"
        case "size", [axis], []:
            return f"shape[{site.text(axis)}]"
        case _, [], [] if dtype := _dtype_named(name):
            return f"to({site.tl}.{dtype})"
    return ""


def _written_out(site: Site, call: ast.Call, name: str, args: list[ast.expr]) -> Fix | None:
    """Functions that `tl` lacks."""
    keywords = {each.arg: each.value for each in call.keywords}
    match name, [*args, *keywords.values()]:
        case "relu", [operand]:
            return Fix("Write it as a maximum", site.replaced(call, f"{site.tl}.maximum({site.text(operand)}, 0)"))
        case "ones", [shape, *dtype] if args and keywords.keys() <= {"dtype"} and len(dtype) <= 1:
            given = site.text(dtype[0]) if dtype else f"{site.tl}.float32"
            return Fix("Fill it with 1", site.replaced(call, f"{site.tl}.full({site.text(shape)}, 1, {given})"))
        case "mean", [ast.Name(id=tile), axis] if args and keywords.keys() <= {"axis", "dim"}:
            # Padding would count towards a mean, and how many elements are real is not known here.
            if not any(site.arguments(each).keys() & {"mask", "boundary_check"} for each in site.nodes):
                mean = f"{site.tl}.sum({tile}, axis={site.text(axis)}) / {tile}.shape[{site.text(axis)}]"
                is_whole = isinstance(site.parent(call), ast.stmt)
                return Fix("Write it as a sum and a division", site.replaced(call, mean if is_whole else f"({mean})"))
    return None


def missing_argument(site: Site) -> Fix | None:
    """What PyTorch has a default for."""
    call, callee, given = site.node, site.callee(site.node), list(site.arguments(site.node))
    if not isinstance(call, ast.Call) or len(given) != len(call.args) + len(call.keywords):
        return None
    if callee is tl.arange and len(call.args) == len(given) == 1:
        return Fix("Start at 0", (Edit(_opening(site, call), "0, "),))
    if callee in (tl.program_id, tl.num_programs) and not given:
        is_only = all(site.callee(each) is not callee or each is call for each in site.nodes)
        return Fix("Use axis 0", (Edit(_opening(site, call), "0"),)) if is_only else None
    if (callee, given) in ((tl.zeros, ["shape"]), (tl.full, ["shape", "value"])):
        edit = keyword_added(site.source, site.span(call), f"dtype={site.tl}.float32")
        return edit and Fix("Make it float32", (edit,))
    return None


def spread_shape(site: Site) -> Fix | None:
    """`tl.zeros(BM, BN, dtype=...)`."""
    call = site.node
    if not isinstance(call, ast.Call) or site.callee(call) is not tl.zeros:
        return None
    sizes = list(takewhile(lambda each: _is_a_size(site, each), call.args))
    if len(sizes) < 2 or len(call.args) + len(call.keywords) > len(sizes) + 1:
        return None
    closing = "]" if len(call.args) + len(call.keywords) > len(sizes) else f"], dtype={site.tl}.float32"
    inside = between(_opening(site, call), after(site.span(sizes[-1])))
    text = site.source.text_of(inside)
    return Fix("Make the sizes a list", wrapped(inside, "[", closing)) if text.count("(") == text.count(")") else None


def moved_range(site: Site) -> Fix | None:
    """`tl.arange(start, start + BLOCK)` with a `start` that is known only at run time."""
    call = next((each for each in (site.node, site.parent(site.node)) if site.callee(each) is tl.arange), None)
    start, end = (site.arguments(call).get(name) for name in ("start", "end"))
    if not isinstance(call, ast.Call) or start is None or end is None or site.tile(start) is None:
        return None
    size = _length_between(*(_written(site, each) for each in (start, end)), start)
    if size is None or not _is_a_size(site, size):
        return None
    text = f"{site.text(start) if is_term(start) else site.tight(start)} + {site.text(call.func)}(0, {site.text(size)})"
    is_whole = isinstance(site.parent(call), ast.Assign | ast.Return)
    return Fix("Add the start to a range from 0", site.replaced(call, text if is_whole else f"({text})"))


def _written(site: Site, node: ast.expr) -> ast.expr:
    """A variable's expression, if what that reads has never another value."""
    value = site.definition(node.id, node) if isinstance(node, ast.Name) else None
    parameters = site.function.parameter_names
    is_steady = value and all(len(site.stores.get(name, ())) + (name in parameters) <= 1 for name in names_in(value))
    return value if value and is_steady else node


def _length_between(start: ast.expr, end: ast.expr, *aliases: ast.expr) -> ast.expr | None:
    """For `s` to `s + B`, and for `i * B` to `(i + 1) * B`."""
    if not isinstance(end, ast.BinOp):
        return None
    starts = {ast.unparse(each) for each in (start, *aliases)}
    for rest, size in ((end.left, end.right), (end.right, end.left)):
        match end.op, rest:
            case ast.Add(), _ if ast.unparse(rest) in starts:
                return size
            case ast.Mult(), ast.BinOp(left=index, op=ast.Add(), right=ast.Constant(value=1)):
                products = (ast.BinOp(index, ast.Mult(), size), ast.BinOp(size, ast.Mult(), index))
                return size if starts.intersection(map(ast.unparse, products)) else None
    return None


def _opening(site: Site, call: ast.Call) -> Span:
    """Just inside a call's bracket."""
    whole = site.span(call)
    return after(next(marks_in(site.source, between(site.span(call.func), after(whole)), "(")))


def wrong_argument(site: Site) -> Fix | None:
    """A dtype of PyTorch's or NumPy's, or a size in place of a shape."""
    given = site.arguments(site.node)
    if (dtype := given.get("dtype")) and (name := _dtype_named(_foreign_name(site, dtype))):
        return Fix(f"Use `{site.tl}.{name}`", site.replaced(dtype, f"{site.tl}.{name}"))
    if site.callee(site.node) in (tl.zeros, tl.full) and (shape := given.get("shape")) and _is_a_size(site, shape):
        return Fix("Make the shape a list", wrapped(site.span(shape), "[", "]"))
    return None


def _is_a_size(site: Site, node: ast.expr) -> bool:
    sizes = [node.value] if isinstance(node, ast.Constant) else site.values(node)
    return bool(sizes) and all(isinstance(each, int | Symbol) for each in sizes)


def _foreign_name(site: Site, dtype: ast.expr) -> str:
    match dtype:
        case ast.Attribute(value=ast.Name(id=owner), attr=name) if owner != site.tl:
            return name
        case ast.Constant(value=str(name)) | ast.Name(id="float" | "int" | "bool" as name):
            return name
    return ""
