"""A kernel and all that it uses, as JSON. It may be written for real Triton: objects are told apart by their modules.

None, booleans, integers and strings stand for themselves. Anything else is an object whose first key is its kind:

    {"float": "inf"}   {"dtype": "fp16"}   {"tuple": [...]}   {"language": "math.exp"}   {"function": 2}

Of a module or class, only the attributes that the source names are kept. Plain Python that runs at compile time is
not kept at all: `decoding` notes what it returns while the launch is being recorded, and answers from those notes.
"""

from __future__ import annotations

import ast
import enum
import inspect
import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tilekit.compiler.frontend.signature import HostDescriptor, Runtime, SpecializedOne
from tilekit.compiler.frontend.source.function import LiveFunction
from tilekit.compiler.frontend.source.syntax import assigned_names

# The attributes that the source reads from a value, and from those in turn.
Uses = dict[str, "Uses"]
_LANGUAGES = {"triton.language": "", "tilekit.language": "", "triton.tlx": "extra.tlx", "tilekit.tlx": "extra.tlx"}
_DEEPEST = 32


def _library_class(value: Any, *names: str) -> bool:
    """Whether `value` is an instance of Triton's or tilekit's class of such a name."""
    return any(
        each.__name__ in names and each.__module__.partition(".")[0] in ("triton", "tilekit")
        for each in type(value).__mro__
    )


def _language_path(value: Any) -> str | None:
    """Where `value` is under `tl`, if it is part of the language."""
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    name = "" if inspect.ismodule(value) else getattr(value, "__name__", None)
    for language, place in _LANGUAGES.items():
        if isinstance(module, str) and isinstance(name, str) and f"{module}.".startswith(f"{language}."):
            return f"{place}{module.removeprefix(language)}.{name}".strip(".")
    return None


def _uses(nodes: list[ast.stmt]) -> Uses:
    found: Uses = {}

    def note(node: ast.AST) -> Uses:
        if isinstance(node, ast.Attribute):
            return note(node.value).setdefault(node.attr, {})
        return found.setdefault(node.id, {}) if isinstance(node, ast.Name) else {}

    for node in (each for statement in nodes for each in ast.walk(statement)):
        note(node)
    return found


def _parsed(source: str) -> ast.FunctionDef:
    node: Any = ast.parse(f"if 1:\n{textwrap.indent(source, ' ')}").body[0]
    return node.body[0]  # type: ignore[no-any-return]


class Encoder:
    """`functions` and `callables` are the tables that encoded values point into."""

    def __init__(self) -> None:
        self.functions: list[dict[str, Any]] = []
        self.callables: list[Callable[..., Any]] = []
        self._numbers: dict[Callable[..., Any], int] = {}

    def encode(self, value: Any, uses: Uses | None = None, depth: int = 0) -> Any:
        def inner(part: Any, part_uses: Uses | None = uses) -> Any:
            return self.encode(part, part_uses, depth + 1)

        if depth > _DEEPEST:
            return {"unknown": type(value).__name__}
        if isinstance(value, np.generic):
            value = value.item()
        if (isinstance(value, enum.Enum) and not isinstance(value, int | str)) or _is_nan_rule(value):
            return {"member": value.name, "of": type(value).__name__, "value": inner(value.value)}
        if value is None or isinstance(value, bool | str):
            return value
        if isinstance(value, int | float):
            return int(value) if isinstance(value, int) else {"float": repr(float(value))}
        if isinstance(value, Runtime):
            return {"runtime": inner(value.dtype), "divisibility": value.divisibility}
        if isinstance(value, SpecializedOne):
            return {"specialized": 1}
        if isinstance(value, HostDescriptor):
            return {"descriptor": inner(value.dtype), "block": list(value.block_shape), "padding": value.padding}
        if _library_class(value, "constexpr"):
            return inner(value.value)
        if _library_class(value, "dtype"):
            is_pointer = value.is_ptr()
            return {"pointer": inner(value.element_ty), "const": value.const} if is_pointer else {"dtype": value.name}
        if isinstance(value, tuple | list) or _library_class(value, "tuple"):
            items = {"tuple": [inner(item) for item in value]}
            return items | {"type": inner(type(value))} if hasattr(value, "_fields") else items
        if isinstance(value, dict):
            return {"dict": [[inner(key), inner(item)] for key, item in value.items()]}
        if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            defaults = [inner(each) for each in getattr(value, "_field_defaults", {}).values()]
            return {"record": value.__name__, "fields": list(value._fields), "defaults": defaults}
        if (path := _language_path(value)) is not None:
            return {"language": path}
        if isinstance(value, LiveFunction) or _library_class(value, "JITFunction", "InterpretedFunction"):
            return {"function": self.add_function(value)}
        if callable(value) and not (isinstance(value, type) and uses):
            if value not in self.callables:
                self.callables.append(value)
            return {"callable": self.callables.index(value)}
        attributes = {name: inner(part, below) for name, part, below in _attributes(value, uses)}
        return {"namespace": getattr(value, "__name__", type(value).__name__), "attributes": attributes}

    def add_function(self, kernel: Any) -> int:
        """tilekit's has kept its text, in case its file has been edited since. Triton's is read now."""
        function = kernel.fn
        if function in self._numbers:
            return self._numbers[function]
        live = kernel if isinstance(kernel, LiveFunction) else LiveFunction(function)
        code = inspect.unwrap(function).__code__
        entry: dict[str, Any] = {"path": code.co_filename, "line": code.co_firstlineno, "source": live.source}
        self._numbers[function] = len(self.functions)
        self.functions.append(entry)
        body, parameters = _parsed(live.source).body, inspect.signature(function).parameters
        local_names = {*parameters, *assigned_names(body)}
        outer = {name: uses for name, uses in _uses(body).items() if name not in local_names}
        entry["globals"] = {name: self.encode(value, outer[name]) for name, value in _outer_values(live, outer)}
        entry["defaults"] = {
            name: self.encode(each.default) for name, each in parameters.items() if each.default is not each.empty
        }
        return self._numbers[function]


def _is_nan_rule(value: Any) -> bool:
    """Triton's `PropagateNan` is a C++ enumeration."""
    return type(value).__name__ == "PROPAGATE_NAN"


def _outer_values(function: LiveFunction, names: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    for name in names:
        try:
            yield name, function.outer_value(name)
        except KeyError:
            continue


def _attributes(value: Any, uses: Uses | None) -> Iterator[tuple[str, Any, Uses | None]]:
    """Those that the source names. For an argument, whose uses are not known, all of its public fields."""
    fields = () if inspect.ismodule(value) else getattr(value, "__dict__", ())
    for name in fields if uses is None else uses:
        if not name.startswith("_" if uses is None else "__") and hasattr(value, name):
            yield name, getattr(value, name), None if uses is None else uses[name]
