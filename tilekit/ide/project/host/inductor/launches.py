"""The sizes with which Inductor launches a kernel, and the grid that it works out from them for a config."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from functools import partial
from typing import Any

from tilekit.compiler.launch_keywords import GRID_LIMITS
from tilekit.ide.project.host.functions import StaticFunction
from tilekit.ide.project.host.operations import unwrapped
from tilekit.ide.project.host.values import GridRule

_X, _Y, _Z = ((f"{axis}numel", f"{axis.upper()}BLOCK") for axis in "xyz")
# For each axis of the grid, a size and the block that divides it.
_AXES = {
    "Grid1D": [_X],
    "Grid2D": [_X, _Y],
    "Grid2DWithYZOverflow": [_X, _Y],
    "Grid3D": [_X, _Y, _Z],
    "BatchMatmulGrid3D": [_Z, _Y, _X],
    "MixOrderReductionGrid": [("xnumel", "RSPLIT_SIZE")],
    "CooperativeReductionGrid": [("RSPLIT", ""), _X],
    "SplitScanGrid": [("r0_numel", "R0_BLOCK"), ("xnumel", "")],
}


def _passed_to(function: StaticFunction) -> list[Any]:
    """By the wrapper's first launch, with None for all but literals."""
    arguments = function.source.wrapper_launches.get(function.wrappers_variable, [])
    return [each.value if isinstance(each, ast.Constant) else None for each in arguments]


def stated_numbers(function: StaticFunction, meta: Mapping[str, Any]) -> dict[str, Any]:
    """Those that the wrapper passes, and the sizes that the kernel's first statements fix."""
    names = [each.name for each in function.header.parameters if not each.is_constexpr]
    passed, extra = _passed_to(function), meta.get("extra_launcher_args", ())
    is_whole = isinstance(extra, tuple) and len(passed) == len(names) + len(extra)  # a user's kernel may have defaults
    found = dict(zip(names, passed, strict=False)) if is_whole else {}
    for statement in function.node.body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant(value=int() as size)) if name in names:
                found[name] = size
            case _:
                break
    return {name: value for name, value in found.items() if value is not None}


def grid_rule(function: StaticFunction, meta: Mapping[str, Any]) -> GridRule | None:
    kind = meta.get("grid_type")
    if kind == "FixedGrid":
        fixed = tuple(_passed_to(function)[-3:])
        return lambda _: fixed
    if kind == "PrecomputedGrid" and isinstance(listed := meta.get("precomputed_grids"), tuple):
        return partial(_listed, listed)
    if kind == "SequentialComboKernelGrid" and isinstance(parts := meta.get("combo_grid_meta"), dict):
        return partial(_end_to_end, parts)
    return partial(_divided, _AXES[kind]) if isinstance(kind, str) and kind in _AXES else None


def _blocks(size: Any, block: Any) -> int | None:
    size, block = unwrapped(size), unwrapped(block)
    return -(-size // block) if type(size) is int and type(block) is int and block > 0 else None


def _divided(axes: list[tuple[str, str]], values: Mapping[str, Any]) -> tuple[Any, ...]:
    width, *rest = (_blocks(values.get(size), values.get(block, 1)) for size, block in axes)
    if len(rest) == 1 and (depth := _blocks(rest[0], GRID_LIMITS[1])):
        rest = [_blocks(rest[0], depth), depth]
    return width, *rest


def _listed(entries: tuple[Any, ...], values: Mapping[str, Any]) -> tuple[Any, ...]:
    for entry in entries:
        match entry:
            case {"config": dict(config), "python": tuple(sizes)} if config.items() <= values.items():
                return tuple(int(size) if str(size).isdecimal() else None for size in sizes)
    return ()


def _end_to_end(parts: dict[str, Any], values: Mapping[str, Any]) -> tuple[Any, ...]:
    """A `foreach` kernel gives each tensor a run of programs. The block is in its body, if it is no parameter."""
    default, count = parts.get("default_config"), parts.get("num_kernels")
    if type(count) is not int:
        return ()
    block = values.get("XBLOCK", default.get("XBLOCK") if isinstance(default, dict) else None)
    runs = [
        _blocks(parts.get(f"xnumel_{n}") or values.get(f"xnumel_{n}"), 1 if parts.get(f"no_x_dim_{n}") else block)
        for n in range(min(count, len(parts)))
    ]
    heights = [_blocks(size, values.get("YBLOCK")) for name, size in parts.items() if str(name).startswith("ynumel_")]
    return () if None in runs + heights else (sum(filter(None, runs)), max(filter(None, heights), default=1))
