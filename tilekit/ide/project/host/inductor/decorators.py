"""The decorators of `triton_heuristics`, which say what a kernel is compiled for: its signature, and its configs.

Some list their configs. The rest give `size_hints`, from which Inductor works out configs for the GPU at hand. Those
get one config here, with blocks of the sizes that Inductor tends to choose.
"""

from __future__ import annotations

import math
import re
from typing import Any

from tilekit.compiler.frontend.signature import Runtime
from tilekit.compiler.targets import OPTION_DEFAULTS
from tilekit.errors import TilekitError
from tilekit.ide.project.host import arrays
from tilekit.ide.project.host.functions import StaticFunction
from tilekit.ide.project.host.inductor import launches
from tilekit.ide.project.host.library import next_power_of_2
from tilekit.ide.project.host.values import Config, Constexpr, Decorator, Descriptor, External, SourceNode, anything
from tilekit.language import dtypes, reflection

_MODULE = "torch._inductor.runtime.triton_heuristics."
_BLOCK = re.compile(r"([XYZ]|R\d+_)BLOCK(_\d+)?")
_POINTWISE_ELEMENTS, _REDUCED_ELEMENTS, _ELEMENTS_PER_WARP, _MOST_WARPS = 1024, 2048, 256, 8
_COOPERATING_PROGRAMS = 64


def is_inductors(decorator: Any) -> bool:
    return isinstance(decorator, External) and decorator.name.startswith(_MODULE)


def decorated(function: StaticFunction, keywords: dict[str, Any], site: SourceNode) -> StaticFunction:
    """`arguments` are host values, and `declared` has the type and the divisibility of each run-time parameter."""
    meta, names = _table(keywords, "triton_meta"), function.parameter_names
    signature = _table(meta, "signature")
    constants = {name: Constexpr(value) for name, value in _table(meta, "constants").items() if name in names}
    attributes = _table(dict(enumerate(meta["configs"])) if isinstance(meta.get("configs"), tuple) else {}, 0)
    arguments: dict[str, Any] = {}
    launch_meta, hints = _table(keywords, "inductor_meta"), _table(keywords, "size_hints")
    declared, numbers = {}, launches.stated_numbers(function, launch_meta)
    for index, name in enumerate(names):
        kind = None if name in constants else _type(signature.get(name))
        if isinstance(kind, reflection.tensor_descriptor_type):
            dtype, block = kind.block_type.element_ty, tuple(kind.block_type.shape)
            arguments[name] = Descriptor(dtype, block, arrays.allocate(dtype, block))
        elif isinstance(kind, dtypes.dtype):
            declared[name] = Runtime(kind, 16 if attributes.get((index,)) == (("tt.divisibility", 16),) else 1)
            if kind.is_ptr():
                arguments[name] = arrays.allocate(kind.element_ty, anything("shape"))
            elif name in numbers:
                arguments[name] = numbers[name]
            elif kind.is_int() and not kind.is_bool():
                arguments[name] = anything("int", hints.get(name.removesuffix("numel")))
    options = {name: table[name] for table in (meta, keywords) for name in OPTION_DEFAULTS if name in table}
    listed = keywords.get("configs", (keywords["config"],) if "config" in keywords else None)
    if not isinstance(listed, tuple):
        listed = (_likely_config([name for name in names if name not in constants], keywords),)
    configs = tuple(_config(each | options, names, site) for each in listed or ({},) if isinstance(each, dict))
    tuned = {name for config in configs for name in config.values}
    arguments = {name: each for name, each in (arguments | constants).items() if name not in tuned}
    grid = launches.grid_rule(function, launch_meta)
    return function.wrapped(Decorator("foreign", {"configs": configs}, site, arguments, declared, grid))


def _table(owner: dict[Any, Any], key: Any) -> dict[Any, Any]:
    value = owner.get(key)
    return value if isinstance(value, dict) else {}


def _type(text: Any) -> Any:
    """None for a constexpr, and for what cannot be read."""
    try:
        return reflection.str_to_ty(text) if isinstance(text, str) and text != "constexpr" else None
    except (ValueError, TilekitError):
        return None


def _config(settings: dict[str, Any], names: list[str], site: SourceNode) -> Config:
    values = {name: value for name, value in settings.items() if name in names}
    return Config(values, {name: value for name, value in settings.items() if name in OPTION_DEFAULTS}, site)


def _likely_config(names: list[str], keywords: dict[str, Any]) -> dict[str, Any]:
    """A tile's elements go to the reduced axes first, and what is left is shared among the others."""
    meta = _table(keywords, "inductor_meta")
    hints = {axis: size for axis, size in _table(keywords, "size_hints").items() if type(size) is int and size > 0}
    axes = {name: found[1].lower() for name in names if (found := _BLOCK.fullmatch(name))}
    reduced = {axis for axis in (*hints, *axes.values()) if str(axis).startswith("r")}
    kept = sorted(set(axes.values()) - reduced)
    room, sizes = _REDUCED_ELEMENTS if reduced else _POINTWISE_ELEMENTS, {}
    for position, axis in enumerate([*sorted(reduced, reverse=True), *kept]):
        sharing = 1 if axis in reduced else len(reduced) + len(kept) - position
        sizes[axis] = min(next_power_of_2(hints.get(axis, room)), 1 << (room.bit_length() - 1) // sharing)
        room //= sizes[axis]
    least = _table(meta, "tma_min_block_sizes")
    config = {name: max(sizes[axis], least[name] if type(least.get(name)) is int else 1) for name, axis in axes.items()}
    warps = min(max(math.prod(sizes.values()) // _ELEMENTS_PER_WARP, 1), _MOST_WARPS) if hints else _MOST_WARPS
    fixed = {"RSPLIT": _COOPERATING_PROGRAMS, "RSPLIT_SIZE": meta.get("RSPLIT_SIZE", anything("int")), "NUM_STAGES": 1}
    return (
        config
        | fixed
        | {"num_warps": warps, "num_stages": 1}
        | _table(_table(meta, "combo_grid_meta"), "default_config")
    )
