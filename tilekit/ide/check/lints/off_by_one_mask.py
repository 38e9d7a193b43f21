"""`offsets <= n`, where `n` is a count rather than the last index."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from tilekit.compiler.ir import Op
from tilekit.diagnostics import Diagnostic, Edit, Fix, Related, Span
from tilekit.ide.check.analyses.indices import Bound, unspread
from tilekit.ide.check.runs import Run
from tilekit.ide.project.host import arrays, operations
from tilekit.ide.project.host.values import Array, Unknown, arguments_to


def check(run: Run) -> Iterator[Diagnostic]:
    if not any(op.attrs.get("predicate") in ("le", "ge") for op in run.flow.ops):
        return
    users: dict[Op, tuple[Bound, list[Op]]] = {}
    for access in run.flow.accesses:
        for bound in run.flow.bounds(access.mask):
            if bound.is_inclusive and run.flow.follows(access, bound) and not run.flow.always_holds(bound):
                users.setdefault(bound.op, (bound, []))[1].append(access)
    for bound, accesses in users.values():
        if any(_is_count(run, bound, access) for access in accesses):
            span, name = run.span(bound.op), unspread(bound.limit).name or "the limit"
            notes = [Related(run.span(access), "it guards this access") for access in accesses]
            yield Diagnostic(
                span,
                "off-by-one-mask",
                f"`{name}` is a count, so this lets through one element past the end",
                "warning",
                (*notes, *run.launch_notes),
                "the last index is one less than the count: compare strictly",
                _strict(run, span),
            )


def _is_count(run: Run, bound: Bound, access: Op) -> bool:
    flow = run.flow
    limit, tensor = flow.host_value(bound.limit), run.argument(flow.base(access.pointer))
    is_shifted = flow.polynomial(bound.position).get((), 0) != 0
    if limit is None or is_shifted:
        return False
    if isinstance(tensor, Array | Unknown) and _is_size_of(limit, arrays.as_array(tensor)):
        return True
    axis, grid = flow.tiled_axis(bound), run.variant.grid
    if run.variant.launch is None:
        return axis is not None  # what the grid is cut to cover
    size = grid[axis] if isinstance(grid, tuple) and axis is not None and axis < len(grid) else None
    return arguments_to("triton.cdiv", size)[:1] == (limit,)


def _is_size_of(limit: Any, tensor: Array) -> bool:
    if isinstance(limit, Unknown) and limit.operator == "[]" and limit.operands[0] == tensor.shape:
        return True
    return limit == operations.product(tensor.shape) or (isinstance(tensor.shape, tuple) and limit in tensor.shape)


def _strict(run: Run, span: Span) -> Fix | None:
    signs = list(re.finditer("[<>]=", run.source_at(span).text_of(span)))
    if len(signs) != 1 or span.line != span.end_line:
        return None
    place = span._replace(column=span.column + signs[0].start(), end_column=span.column + signs[0].end())
    return Fix(f"Compare with `{signs[0][0][0]}`", (Edit(place, signs[0][0][0]),))
