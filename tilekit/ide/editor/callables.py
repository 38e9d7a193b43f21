"""The parameters and documentation of whatever a kernel or its host can call: `tl` functions, helpers, launches."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tilekit import language as tl
from tilekit.compiler.targets import OPTION_DEFAULTS
from tilekit.ide import StaticFunction
from tilekit.ide.project.plugins import is_plugin_module
from tilekit.language.stub import is_builtin

_STARS: dict[object, str] = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
_LAUNCH_OPTIONS = {
    "num_warps": "How many warps run each program: a power of two.",
    "num_stages": "How many iterations' loads a loop keeps in flight. Each stage takes shared memory.",
    "num_ctas": "How many thread blocks share each program's tiles, from sm_90 on.",
    "maxnreg": "The most registers that a thread may use.",
    "enable_fp_fusion": "Whether a multiplication and an addition may be rounded once, together.",
    "debug": "Whether `tl.device_assert` is checked.",
}


class Parameter(NamedTuple):
    name: str
    label: str
    documentation: str = ""
    is_variadic: bool = False
    is_keyword_only: bool = False


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Parameter, ...]
    documentation: str = ""

    @property
    def label(self) -> str:
        return f"{self.name}({', '.join(each.label for each in self.parameters)})"

    def index_of(self, position: int, keyword: str) -> int | None:
        """The parameter that takes the argument at `position`, or the one given by `keyword`."""
        for index, each in enumerate(self.parameters):
            takes_position = index == position or (each.is_variadic and index < position)
            if each.name == keyword if keyword else takes_position and not each.is_keyword_only:
                return index
        return None


class Method(NamedTuple):
    """A function whose first parameter is already given, as in `tile.to`."""

    name: str
    function: Any


class Launcher(NamedTuple):
    """`kernel[grid]`."""

    kernel: StaticFunction


def is_language_name(value: Any) -> bool:
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    is_ours = isinstance(module, str) and module.startswith(("tilekit.language", "tilekit.tlx", "tilekit.compiler"))
    return is_ours or is_builtin(value) or (inspect.ismodule(value) and is_plugin_module(value))


def signature_of(callee: Any) -> Signature | None:
    if isinstance(callee, StaticFunction):
        return Signature(callee.name, tuple(_declared_parameters(callee)), callee.docstring or "")
    if isinstance(callee, Launcher):
        return _launch_signature(callee.kernel)
    if isinstance(callee, Method):
        unbound = signature_of(callee.function)
        return unbound and replace(unbound, name=callee.name, parameters=unbound.parameters[1:])
    if (inspect.isroutine(callee) or inspect.isclass(callee)) and is_language_name(callee):
        parameters = map(_live_parameter, inspect.signature(callee).parameters.values())
        return Signature(callee.__name__, tuple(parameters), inspect.getdoc(callee) or "")
    return None


def _live_parameter(parameter: inspect.Parameter) -> Parameter:
    stars = _STARS.get(parameter.kind, "")
    default = "" if parameter.default is parameter.empty else f"={_spell(parameter.default)}"
    is_keyword_only = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_KEYWORD)
    return Parameter(parameter.name, f"{stars}{parameter.name}{default}", "", bool(stars), is_keyword_only)


def _spell(default: Any) -> str:
    if isinstance(default, tl.dtype):
        return f"tl.{default.spelling}"
    if isinstance(default, tl.PropagateNan):
        return f"tl.{default}"
    return f'"{default}"' if isinstance(default, str) else repr(default)


def _declared_parameters(function: StaticFunction) -> Iterator[Parameter]:
    declared = function.node.args
    positional = [*declared.posonlyargs, *declared.args]
    defaults = [*[None] * (len(positional) - len(declared.defaults)), *declared.defaults]
    for argument, default in zip(positional, defaults, strict=True):
        yield Parameter(argument.arg, _declaration(argument, default))
    if declared.vararg:
        yield Parameter(declared.vararg.arg, f"*{declared.vararg.arg}", is_variadic=True)
    for argument, default in zip(declared.kwonlyargs, declared.kw_defaults, strict=True):
        yield Parameter(argument.arg, _declaration(argument, default), is_keyword_only=True)


def _declaration(argument: ast.arg, default: ast.expr | None) -> str:
    if default is None:
        return ast.unparse(argument)
    return f"{ast.unparse(argument)}{' = ' if argument.annotation else '='}{ast.unparse(default)}"


def _launch_signature(kernel: StaticFunction) -> Signature:
    """What autotuning and heuristics supply must not be passed, so it is left out."""
    parameters, is_after_supplied = [], False
    for parameter in _declared_parameters(kernel):
        if parameter.name in kernel.supplied:
            is_after_supplied = True
        else:
            parameters.append(parameter._replace(is_keyword_only=parameter.is_keyword_only or is_after_supplied))
    taken = {*kernel.supplied, *(each.name for each in parameters)}
    if kernel.configs:
        taken |= {"num_warps", "num_stages", "num_ctas", "maxnreg"}
    for name, meaning in _LAUNCH_OPTIONS.items():
        if name not in taken:
            label = f"{name}={OPTION_DEFAULTS[name]}"
            parameters.append(Parameter(name, label, meaning, is_keyword_only=True))
    supplied = ", ".join(f"`{each.name}`" for each in _declared_parameters(kernel) if each.name in kernel.supplied)
    paragraphs = kernel.docstring, supplied and f"Its decorators supply {supplied}."
    return Signature(f"{kernel.name}[grid]", tuple(parameters), "\n\n".join(filter(None, paragraphs)))
