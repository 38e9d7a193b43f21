"""`BM` meets `BN`. That compiles only while the two are equal, and usually means that an axis is the wrong one."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from typing import Any

import tilekit.language as tl
from tilekit.compiler.frontend.values.operators import Operator
from tilekit.compiler.frontend.values.tile import Tile
from tilekit.diagnostics import Diagnostic
from tilekit.ide.check.runs import Call, Run
from tilekit.ide.project.host.values import arguments_to, is_plain

_ELEMENTWISE = (tl.where, tl.maximum, tl.minimum, tl.load, tl.store, tl.atomic_add, tl.fma)


def check(run: Run) -> Iterator[Diagnostic]:
    """Only the first is reported: once two names are mixed, the shapes after it cannot be trusted."""
    for call in run.trace.calls:
        for left, right, sizes in _meetings(call):
            names = tuple(map(_name, sizes))
            if names[0] != names[1] and _are_independent(run, *names):
                yield Diagnostic(
                    call.node.span,
                    "square-tile",
                    f"`{names[0]}` meets `{names[1]}` between {left} and {right}, so they have to be equal",
                    "warning",
                    help="check the reduction's axis, `[:, None]` against `[None, :]`, and transposes",
                )
                return


def _name(size: Any) -> str:
    return getattr(size, "text", "")


def _are_independent(run: Run, one: str, other: str) -> bool:
    """Whether they are parameters that size two axes of one tile, and that nothing ties together."""
    parameters = {each.name for each in run.function.definition.parameters if each.is_constexpr}
    if not {one, other} <= parameters or _are_tied(run, one, other):
        return False
    shapes = (call.result.shape for call in run.trace.calls if isinstance(call.result, Tile))
    return any({one, other} <= set(map(_name, shape)) for shape in shapes)


def _are_tied(run: Run, one: str, other: str) -> bool:
    values = run.variant.values[one], run.variant.values[other]
    is_fitted_to_data = any(arguments_to("triton.next_power_of_2", each) for each in values)
    is_fixed_against_fitted = is_fitted_to_data and any(map(is_plain, values))
    if run.variant.launch is not None and not is_plain(values) and not is_fixed_against_fitted:
        return True  # the host computes them, and may well make sure that they are equal
    if re.search(rf"\b({one}\s*[=!]=\s*{other}|{other}\s*[=!]=\s*{one})\b", run.function.text):
        return True
    givers = [run.variant.givers.get(name) for name in (one, other)]
    if run.variant.launch is None or any(giver is None or giver.kind != "launch" for giver in givers):
        return False
    texts = {run.variant.launch.site.source.text_of(giver.span) for giver in givers if giver}
    return len(texts) == 1 and not texts.pop().isdigit()


def _meetings(call: Call) -> Iterator[tuple[Tile, Tile, tuple[Any, Any]]]:
    tiles = [each for each in (*call.arguments, *call.keywords.values()) if type(each) is Tile and each.shape]
    if len(tiles) < 2 or (call.callee is tl.dot and any(type(each) is not Tile for each in call.arguments[:2])):
        return
    if call.callee is tl.dot and tiles[0].rank == tiles[1].rank > 1:
        yield tiles[0], tiles[1], (tiles[0].shape[-1], tiles[1].shape[-2])
        tiles = [call.result, *tiles[2:]] if isinstance(call.result, Tile) else []
    elif not (isinstance(call.callee, Operator) or any(call.callee is each for each in _ELEMENTWISE)):
        return
    for left, right in itertools.combinations(tiles, 2):
        for sizes in zip(reversed(left.shape), reversed(right.shape), strict=False):
            if 1 not in sizes:
                yield left, right, sizes
