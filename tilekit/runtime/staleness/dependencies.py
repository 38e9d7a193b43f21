"""What plain Python can read of the running program, found from its bytecode without running it.

    def scale():
        return settings.table["scale"] * helper()

depends on the globals `settings` and `helper`, on all that `helper` depends on, on the attribute `table` and on what
that dict holds. An object's attribute counts if any code that was reached spells its name, so a change to
`settings.step` recompiles nothing. The code of other people's libraries is taken to give the same answer each time.
"""

from __future__ import annotations

import dis
import enum
import functools
import inspect
import os
import sys
import types
from collections import deque
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np

from tilekit.compiler.frontend.source.function import ConstexprFunction, LiveFunction
from tilekit.language import constexpr
from tilekit.runtime.code_caches import cached_by_code
from tilekit.runtime.staleness.facts import MISSING, Attribute, Binding, Fact, Summary, contents

SCALARS = (int, float, complex, str, bytes, types.NoneType, np.generic)
_CONTAINERS = (list, dict, set, deque, bytearray, types.MappingProxyType)
_WRAPPED = {
    types.MethodType: ("__func__", "__self__"),
    types.BuiltinMethodType: ("__self__",),
    functools.partial: ("func", "args", "keywords"),
    property: ("fget",),
    functools.cached_property: ("func",),
    classmethod: ("__func__",),
    staticmethod: ("__func__",),
    ConstexprFunction: ("fn",),
}
_READS_EVERY_ATTRIBUTE = {"vars", "__dict__", "asdict", "astuple", "dir"}
_CONSTRUCTORS = {"__new__", "__init__", "__post_init__"}
# `dataclass` writes these, and they name every field.
_ROUTINE_METHODS = _CONSTRUCTORS | {"__repr__", "__eq__", "__hash__", "__setattr__", "__delattr__", "__replace__"}
_INSTALLED = ("site-packages", "dist-packages")


def package_of(value: Any) -> str:
    """The top-level package of a module, a function, a class, or an instance's class."""
    if isinstance(value, types.ModuleType):
        name = vars(value).get("__name__")
    else:
        name = (value if isinstance(value, type | types.FunctionType) else type(value)).__module__
    return str(name).partition(".")[0]


def is_tilekits(value: Any) -> bool:
    return package_of(value) in ("tilekit", "triton")


def outer_fact(function: Any, name: str) -> Fact:
    """For the closure variable or global of this name."""
    free = function.__code__.co_freevars
    if name in free:
        return Attribute(function.__closure__[free.index(name)], "cell_contents")
    return Binding(function.__globals__, name)


def is_stored(owner: Any, name: str) -> bool:
    """Whether looking the attribute up runs no code and makes no new object."""
    found = inspect.getattr_static(owner, name, MISSING)
    if found is MISSING:
        return inspect.getattr_static(owner, "__getattr__", None) is None
    if isinstance(found, types.MemberDescriptorType | staticmethod) or not hasattr(type(found), "__get__"):
        return True
    is_function_of_class = isinstance(owner, type) and isinstance(found, types.FunctionType)
    return is_function_of_class or (not isinstance(owner, type) and _own_attributes(owner).get(name) is found)


def _own_attributes(owner: Any) -> Any:
    try:
        return object.__getattribute__(owner, "__dict__")
    except AttributeError:
        return {}


def _classes(owner: Any) -> tuple[type, ...]:
    return (owner if isinstance(owner, type) else type(owner)).__mro__


@cached_by_code
def _spelled_in(code: types.CodeType) -> tuple[frozenset[str], frozenset[str], frozenset[str]]:
    """The globals that the code loads, the modules that it imports, and all its names and strings."""
    instructions = list(dis.get_instructions(code))
    loaded = {each.argval for each in instructions if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    imported = {each.argval for each in instructions if each.opname == "IMPORT_NAME"}
    constants = [item for each in code.co_consts for item in (each if isinstance(each, tuple) else [each])]
    words = {*code.co_names, *(each for each in constants if isinstance(each, str))}
    for inner in (each for each in constants if isinstance(each, types.CodeType)):
        for known, more in zip((loaded, imported, words), _spelled_in(inner), strict=True):
            known |= more
    return frozenset(loaded), frozenset(imported), frozenset(words)


def _environment(environ: Any) -> Any:
    return environ._data.copy()  # `dict(environ)` decodes every variable, which takes many launches' time


def _array_contents(array: Any) -> Hashable:
    return array.dtype, array.shape, array.tobytes()


class Dependencies:
    """The `facts` behind some values. `home` is the kernel's package, whose code is followed even if it is installed.

    The front end reports what a @jit function reads, exactly, so those are entered only if `enters_kernels`.
    """

    def __init__(self, values: Iterable[Any], home: str, enters_kernels: bool = False) -> None:
        self.facts: dict[Hashable, Fact] = {}
        self.reached: dict[int, Any] = {}
        self.words: set[str] = set()
        self._homes, self._enters_kernels = {home}, enters_kernels
        self._pending = list(values)
        self._owners: list[tuple[Any, set[str]]] = []  # with the names that have been tried on each
        while self._pending:
            while self._pending:
                self._visit(self._pending.pop())
            for owner, tried in self._owners:
                self._try_names(owner, tried)

    def _is_library(self, value: Any) -> bool:
        package = package_of(value)
        path = getattr(sys.modules.get(package), "__file__", None)
        if package in sys.stdlib_module_names and (path is None or path.startswith(sys.base_prefix)):
            return True
        return is_tilekits(value) or (package not in self._homes and any(folder in str(path) for folder in _INSTALLED))

    def _note(self, fact: Fact) -> None:
        self.facts.setdefault(fact.place, fact)
        if not isinstance(fact, Summary) and fact.expected is not MISSING:
            self._pending.append(fact.expected)

    def _visit(self, value: Any) -> None:
        if isinstance(value, str):
            self.words.add(value)
        if isinstance(value, SCALARS) or id(value) in self.reached:
            return
        self.reached[id(value)] = value
        if isinstance(value, ConstexprFunction | LiveFunction):
            self._homes.add(package_of(value.fn))
        if value is os.environ or value is os.getenv:
            self._note(Summary(os.environ, _environment))
        elif isinstance(value, constexpr):
            self._note(Attribute(value, "value"))
        elif isinstance(value, LiveFunction):
            if self._enters_kernels:
                self._note(Attribute(value, "fn"))
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, np.ndarray):
            self._note(Summary(value, _array_contents))
        elif type(value) in _WRAPPED:
            self._pending += [getattr(value, name) for name in _WRAPPED[type(value)]]
        else:
            self._visit_object(value)

    def _visit_function(self, function: Any) -> None:
        if hasattr(function, "__wrapped__"):
            self._pending.append(function.__wrapped__)
        if self._is_library(function):
            return
        loaded, imported, words = _spelled_in(function.__code__)
        self.words |= words
        self._note(Attribute(function, "__code__"))  # IPython's autoreload replaces it
        self._owners.append((function, set()))
        self._pending += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if not loaded.isdisjoint(("globals", "eval")):
            loaded |= self.words & function.__globals__.keys()
        for name in sorted({*loaded, *function.__code__.co_freevars}):
            self._note(outer_fact(function, name))
        package = str(function.__globals__.get("__package__"))
        for name in imported:
            candidates = name, name.partition(".")[0], f"{package}.{name}".rstrip(".")
            self._pending += [sys.modules[each] for each in candidates if each in sys.modules]

    def _visit_object(self, value: Any) -> None:
        if isinstance(value, _CONTAINERS):
            self._note(Summary(value, contents))
        if isinstance(value, (*_CONTAINERS, tuple, frozenset)):
            self._pending += contents(value)[1]
        if isinstance(value, types.CodeType) or (is_tilekits(value) and not isinstance(value, types.ModuleType)):
            return
        self._owners.append((value, set()))
        if callable(value) and "__wrapped__" in _own_attributes(value):
            self._pending.append(value.__wrapped__)
        for kind in (each for each in _classes(value) if not self._is_library(each)):
            special = {name for name in vars(kind) if name.startswith("__")} - _ROUTINE_METHODS
            special |= _CONSTRUCTORS if isinstance(value, type) and not issubclass(value, enum.Enum) else set()
            self._pending += [each for name in special if inspect.isfunction(each := vars(kind).get(name))]

    def _try_names(self, owner: Any, tried: set[str]) -> None:
        own = _own_attributes(owner)
        classes = [kind for kind in _classes(owner) if not self._is_library(kind)]
        names = {*own, *(name for kind in classes for name in vars(kind))}
        if isinstance(owner, types.ModuleType) or self.words.isdisjoint(_READS_EVERY_ATTRIBUTE):
            names &= self.words
        if not self.words.isdisjoint(("getattr", "hasattr")) and not self._is_library(owner):
            names |= {word for word in self.words if word.isidentifier()}  # they may be given one later
        for name in sorted(each for each in names - tried if isinstance(each, str) and not each.startswith("__")):
            tried.add(name)
            for fact in attribute_facts(owner, name):
                self._note(fact)
        if isinstance(owner, types.ModuleType) and "__getattr__" in own and "__getattr__" not in tried:
            tried.add("__getattr__")
            self._pending.append(own["__getattr__"])


def attribute_facts(owner: Any, name: str) -> Iterator[Fact]:
    """For an attribute that is stored, its value. For a method or property, its definition, and that none hides it."""
    if is_stored(owner, name):
        yield Attribute(owner, name)
        return
    if not isinstance(owner, type) and type(owner).__dictoffset__:
        yield Binding(_own_attributes(owner), name)
    for kind in _classes(owner):
        if kind.__module__ != "builtins":
            yield Binding(kind, name)
        if name in vars(kind):
            return
