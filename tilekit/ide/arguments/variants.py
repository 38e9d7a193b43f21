"""The sets of arguments that a kernel may be compiled for: each launch, with each autotune config."""

from __future__ import annotations

import ast
import math
from dataclasses import dataclass, field, replace
from typing import Any

from tilekit.ide.arguments import syntax
from tilekit.ide.arguments.givers import Giver, GiverKind
from tilekit.ide.project.host.frames import NO_GRID, Launch
from tilekit.ide.project.host.functions import StaticFunction
from tilekit.ide.project.host.statements import Follower
from tilekit.ide.project.host.summaries import dotted_name
from tilekit.ide.project.host.values import (
    Array,
    Closure,
    Config,
    Descriptor,
    External,
    SourceNode,
    anything,
    either,
    is_plain,
    same,
)
from tilekit.language import dtypes
from tilekit.runtime.arguments.parameters import dtype_named

MOST_CONFIGS = 32


@dataclass(eq=False)
class Variant:
    """`values` are host values, for every parameter and for the options given. `givers` say where each is from."""

    function: StaticFunction
    launch: Launch | None
    config: Config | None
    values: dict[str, Any] = field(default_factory=dict)
    givers: dict[str, Giver] = field(default_factory=dict)
    grid: Any = None

    def give(self, name: str, value: Any, site: SourceNode, kind: GiverKind) -> None:
        self.values[name] = value
        self.givers[name] = Giver(site.span, kind)


def launch_arguments(launch: Launch) -> dict[str, tuple[Any, SourceNode]]:
    """By parameter or keyword, each with where it is written."""
    source, node = launch.site
    is_spread = len(node.args) != len(launch.arguments) if hasattr(node, "args") else True
    sites = [
        launch.site if is_spread else SourceNode(source, launch.node.args[i]) for i in range(len(launch.arguments))
    ]
    positional = dict(zip(launch.function.parameter_names, zip(launch.arguments, sites, strict=True), strict=False))
    given = positional | {name: (value, launch.site.keyword(name)) for name, value in launch.keywords.items()}
    annotations = {each.name: each.annotation for each in launch.function.header.parameters}
    return {name: (_as_passed(value, site, annotations.get(name, "")), site) for name, (value, site) in given.items()}


def _as_passed(value: Any, site: SourceNode, annotation: str) -> Any:
    if isinstance(value, Array) and value.library == "torch":
        declared = dtype_named(annotation.strip("'\""))
        if declared is not None and not declared.is_ptr():  # the launch reads the tensor's one element
            return anything("bool" if declared.is_bool() else "int" if declared.is_int() else "float")
    # Host code is followed with `tl`'s dtypes for PyTorch's, but to a kernel the two are not the same.
    if not isinstance(value, dtypes.dtype) or not isinstance(site.node, ast.Attribute):
        return value
    is_torch = site.node.attr == "dtype" or dotted_name(site.node.value) == "torch"
    return External(f"torch.{value.spelling}") if is_torch else value


def comment_values(function: StaticFunction) -> dict[str, tuple[Any, Giver]]:
    """Those of `# tilekit:` comments, and of a signature that a decorator has."""
    found = {
        name: (value, Giver(each.site.span, "signature"))
        for each in function.decorators
        for name, value in each.arguments.items()
    }
    for item, span in syntax.comment_items(function):
        try:
            name, value = syntax.parse_item(function, item)
        except syntax.BadArgument:
            continue  # reported by the check of decorators
        found[name] = value, Giver(span, "comment")
    return found


def variant_of(
    function: StaticFunction,
    launch: Launch | None,
    config: Config | None,
    overrides: dict[str, tuple[Any, Giver]],
) -> Variant:
    """Later sources win: defaults, the launch, the config, heuristics, `overrides`."""
    variant = Variant(function, launch, config)
    is_complete = launch is not None and not launch.is_open and function.is_fully_known
    for parameter in function.header.parameters:
        default = function.host_default(parameter.name) if parameter.has_default else None
        variant.values[parameter.name] = default if is_complete and parameter.has_default else anything("", default)
        if is_complete and parameter.has_default:
            variant.givers[parameter.name] = Giver(parameter.span, "default")
    for name, (value, site) in launch_arguments(launch).items() if launch else ():
        variant.give(name, value, site, "launch")
    if config is not None:
        for name, value in (config.values | config.options).items():
            variant.give(name, value, config.site, "autotune config")
    elif function.configs:
        _merge_configs(variant)
    variant.values |= {name: value for name, (value, _) in overrides.items()}
    apply_heuristics(variant, skipped=overrides.keys())
    variant.givers |= {name: giver for name, (_, giver) in overrides.items()}
    variant.grid = (
        variant.values.pop("grid") if "grid" not in function.parameter_names and "grid" in overrides else None
    )
    if variant.grid is None and launch is not None and launch.grid is not NO_GRID:
        variant.grid = grid_for(launch.grid, variant.values)
        if overrides and isinstance(variant.grid, tuple):  # its sizes were worked out for other values
            variant.grid = tuple(anything("int") for _ in variant.grid)
    return variant


def grid_for(grid: Any, values: dict[str, Any]) -> Any:
    return Follower().apply(grid, (dict(values),), {}) if isinstance(grid, Closure) else grid


def apply_heuristics(variant: Variant, skipped: Any = ()) -> None:
    for decorator in variant.function.heuristics:
        table = decorator.keywords.get("values")
        for name, rule in table.items() if isinstance(table, dict) else ():
            if name not in skipped:
                value = Follower().apply(rule, (dict(variant.values),), {})
                variant.give(name, value, decorator.site, "heuristic")


def apply_hook(variant: Variant) -> None:
    """A config's `pre_hook` may fit descriptors to its tiles: `arguments["a"].block_shape = [BM, BK]`."""
    hook = variant.config and variant.config.options.get("pre_hook")
    if not isinstance(hook, Closure):
        return
    follower = Follower()
    follower.apply(hook, (dict(variant.values),), {})
    for target, shape in follower.attribute_stores:
        match target:
            case ast.Attribute(value=ast.Subscript(slice=ast.Constant(value=str() as name)), attr="block_shape"):
                if isinstance(descriptor := variant.values.get(name), Descriptor) and is_plain(shape):
                    variant.values[name] = replace(descriptor, block_shape=shape)


def _merge_configs(variant: Variant) -> None:
    """Give each name the value that all configs agree on, or else the choice between theirs."""
    function = variant.function
    assert function.tuner is not None
    for name in dict.fromkeys(name for config in function.configs for name in config.values):
        distinct: list[Any] = []
        for config in function.configs:
            value = config.values.get(name, variant.values.get(name))
            distinct += [] if any(same(value, each) for each in distinct) else [value]
        merged = distinct[-1] if function.has_exact_configs else anything(example=distinct[0])
        for value in reversed(distinct[: -1 if function.has_exact_configs else None]):
            merged = either(anything(), value, merged)
        variant.give(name, merged, function.tuner.site.keyword("configs"), "autotune configs")


def distinct_configs(function: StaticFunction) -> list[Config]:
    """Those that differ in their constexprs."""
    return list({repr(config.values): config for config in reversed(function.configs)}.values())[::-1]


def sampled_configs(function: StaticFunction) -> list[Config]:
    """The distinct ones. Of very many: the extremes, and enough to try every single value."""
    configs = distinct_configs(function)
    if len(configs) <= MOST_CONFIGS:
        return configs
    ordered = sorted(configs, key=config_volume)
    chosen = {id(config): config for config in (*ordered[-MOST_CONFIGS // 2 :], ordered[0])}
    seen = {repr(item) for config in chosen.values() for item in config.values.items()}
    for config in ordered:
        items = {repr(item) for item in config.values.items()}
        if not items <= seen:
            seen |= items
            chosen[id(config)] = config
    return [config for config in configs if id(config) in chosen]


def config_volume(config: Config) -> int:
    return math.prod(value for value in config.values.values() if type(value) is int and value > 0)
