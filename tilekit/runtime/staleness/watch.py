"""Notice when anything that compiling a kernel read has changed: a global, a cell, an attribute, a table's contents.

The front end reports each read, and `dependencies` finds those of the plain Python that it calls. Each is a `Fact`.
The general path tests them all, and the warm path has a guard for each, with two exceptions that cost it nothing: the
language's own modules tell it when they are assigned to, and it tells devices apart by itself.
"""

from __future__ import annotations

import dataclasses
import enum
import hashlib
import importlib
import itertools
import operator
import os
import types
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from tilekit.compiler.frontend.source.function import LiveFunction
from tilekit.compiler.frontend.source.reads import LISTENER, Listener
from tilekit.language import constexpr, dtypes
from tilekit.language.compile_time import unwrap
from tilekit.runtime.shortcuts import forget_shortcuts
from tilekit.runtime.staleness.dependencies import (
    SCALARS,
    Dependencies,
    attribute_facts,
    is_stored,
    is_tilekits,
    outer_fact,
    package_of,
)
from tilekit.runtime.staleness.facts import Attribute, Fact, Namer, Summary, contents

_MOST_EARLIER_STATES = 8

# Kernels share the facts that plain Python depends on, so that its own writes, as to a counter, outdate none of them.
_shared: weakref.WeakValueDictionary[Hashable, Fact] = weakref.WeakValueDictionary()


class _LanguageModule(types.ModuleType):
    """A module such as `tl`, once a kernel has read from it."""

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        forget_shortcuts()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        forget_shortcuts()

    def __reduce__(self) -> Any:
        return importlib.import_module, (self.__name__,)  # cloudpickle knows only plain modules


@dataclasses.dataclass(frozen=True)
class _AttributeText:
    """Of an attribute that is computed, and so may be a new object each time."""

    name: str

    def __call__(self, owner: Any) -> str:
        return repr(getattr(owner, self.name))


class Watch(Listener):
    """The facts behind every specialisation of one kernel, its helpers' included."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._home = package_of(function)
        self._facts: dict[Hashable, Fact] = {}
        self._is_mixed = False  # whether specialisations saw different values in one place
        self._earlier: dict[int, tuple[dict[Hashable, Fact], dict[Any, Any]]] = {}  # by revision, oldest first
        self.revision, self._revisions = 0, itertools.count(1)
        self._guard: Callable[[], bool] | None = None

    @contextmanager
    def recording(self, arguments: Iterable[Any]) -> Iterator[None]:
        token = LISTENER.set(self)
        try:
            self._note_arguments(arguments)
            yield
        finally:
            LISTENER.reset(token)

    def _note_arguments(self, arguments: Iterable[Any]) -> None:
        """A specialisation's key has the items of its lists and dicts already."""
        for argument in map(unwrap, arguments):
            if type(argument) in (tuple, list, dict):
                self._note_arguments(contents(argument)[1])
            else:
                self.value(argument)

    def have_changed(self) -> bool:
        return self._is_mixed or not _all_hold(self._facts)

    def may_have_changed(self) -> bool:
        """As quick as the warm path's test, and with its two exceptions."""
        if (guard := self._guard) is None:
            objects: dict[str, Any] = {}

            def name_for(value: Any) -> str:
                objects[name := f"_{id(value)}"] = value
                return name

            guard = self._guard = eval(f"lambda: {' or '.join(self.guards(name_for)) or False}", objects)
        try:
            return bool(guard())
        except Exception:
            return True

    def exchange(self, specializations: dict[Any, Any]) -> None:
        """Put outdated specialisations aside, and take back any that were made for the program as it now is."""
        if not self._is_mixed:
            self._earlier[self.revision] = self._facts, dict(specializations)
        fitting = [revision for revision, (facts, _) in self._earlier.items() if _all_hold(facts)]
        self.revision = fitting[0] if fitting else next(self._revisions)
        self._facts, earlier = self._earlier.pop(self.revision, ({}, {}))
        self._is_mixed, self._guard = False, None
        specializations.clear()
        specializations |= earlier
        if len(self._earlier) > _MOST_EARLIER_STATES:
            del self._earlier[next(iter(self._earlier))]

    def clear(self) -> None:
        self._facts, self._is_mixed, self._guard = {}, False, None
        self._earlier.clear()

    def guards(self, name_for: Namer) -> list[str]:
        """Expressions of which one is true, or raises, once a fact no longer holds."""
        return [fact.guard(name_for) for fact in list(self._facts.values()) if fact.is_polled]

    def note(self, fact: Fact) -> None:
        if isinstance(fact, Attribute) and _is_own_module(fact.holder):
            if type(fact.holder) is types.ModuleType:
                fact.holder.__class__ = _LanguageModule
            fact.is_polled = not isinstance(fact.holder, _LanguageModule)
        elif isinstance(fact, Attribute) and _is_frozen_field(fact.holder, fact.key):
            fact.is_polled = False
        known, self._guard = self._facts.setdefault(fact.place, fact), None
        self._is_mixed |= known is not fact and not known.holds()

    def name(self, function: Any, name: str) -> None:
        fact = outer_fact(function, name)
        self.note(fact)
        self.value(fact.expected)

    def attribute(self, owner: Any, name: str) -> None:
        if isinstance(owner, types.ModuleType) and is_tilekits(owner):
            self.note(fact := Attribute(owner, name))
            self.value(fact.expected)
        elif _is_fixed(owner, name):
            return
        elif is_stored(owner, name):
            self.note(fact := Attribute(owner, name))
            self.value(fact.expected)
        elif not isinstance(owner, tuple) and isinstance(unwrap(Attribute(owner, name).expected), SCALARS):
            self.note(Summary(owner, _AttributeText(name)))
        else:
            facts = list(attribute_facts(owner, name))
            for each in facts:
                self.note(each)
            self._follow([owner, name, *(each.expected for each in facts)])

    def value(self, value: Any) -> None:
        if isinstance(value, constexpr):
            self.note(Attribute(value, "value"))
            value = value.value
        if isinstance(value, LiveFunction):
            self.note(edited := Attribute(value, "fn"))
            edited.is_polled = False  # an edit of its source tells the shortcuts
        # What is read of a module or a class, or by a function, is reported when it happens.
        if not (isinstance(value, (*SCALARS, types.ModuleType)) or callable(value) or is_tilekits(value)):
            self._follow([value])

    @contextmanager
    def calling(self, callee: Any, arguments: Iterable[Any]) -> Iterator[None]:
        values = [callee, *arguments]
        facts = self._follow(values)
        try:
            yield
        finally:
            for fact in facts:
                if not fact.holds():
                    fact.expected = fact.current()
            self._follow(values)  # it may have imported a module, or filled a table

    def _follow(self, values: list[Any]) -> list[Fact]:
        facts = []
        for place, fact in Dependencies(values, self._home).facts.items():
            known = self._facts.get(place) or _shared.get(place)
            _shared[place] = fact = known if known and known.holds() else fact
            self.note(fact)
            facts.append(fact)
        return facts


def _all_hold(facts: dict[Hashable, Fact]) -> bool:
    return all(fact.holds() for fact in list(facts.values()))


def _is_own_module(value: Any) -> bool:
    """Under `--triton`, `tl` is Triton's, whose compiler refuses a module of another class."""
    return isinstance(value, types.ModuleType) and package_of(value) == "tilekit"


def _is_frozen_field(owner: Any, name: str) -> bool:
    options = vars(type(owner)).get("__dataclass_params__")
    return options is not None and options.frozen and name in owner.__dataclass_fields__


def _is_fixed(owner: Any, name: str) -> bool:
    if isinstance(owner, SCALARS) or is_tilekits(owner):
        return True
    if isinstance(owner, tuple):
        return name in getattr(owner, "_fields", ()) or hasattr(tuple, name)
    if isinstance(owner, enum.EnumType):
        return name in owner.__members__
    return isinstance(owner, enum.Enum) and name in ("name", "value")


def note_setting(read: Callable[[], Any]) -> None:
    """The kernel being compiled, if any, depends on what `read` gives, which is fixed for a back end and a device."""
    if isinstance(listener := LISTENER.get(), Watch):
        listener.note(Summary(read, operator.call, is_polled=False))


class Fingerprint(NamedTuple):
    digest: str
    facts: dict[Hashable, Fact]

    def is_current(self) -> bool:
        return _all_hold(self.facts)


def fingerprint(function: LiveFunction) -> Fingerprint:
    """Of all that compiling the function can read. It is the same in every process that runs the same program."""
    found = Dependencies([function], package_of(function.fn), enters_kernels=True)
    texts = [each.source for each in found.reached.values() if isinstance(each, LiveFunction)]
    for fact in found.facts.values():
        if fact.holder is os.environ:
            texts += [f"{name}={os.environ[name]}" for name in found.words if name in os.environ]
        elif not isinstance(fact, Summary):
            texts.append(f"{fact.key}={_text(fact.expected)}")
        else:
            texts.append(_text(fact.holder) if fact.key is contents else repr(fact.expected))
    return Fingerprint(hashlib.sha256("\0".join(sorted(texts)).encode(errors="replace")).hexdigest(), found.facts)


def _text(value: Any, depth: int = 4) -> str:
    """With no address in it, and no order that depends on hashing."""
    value = unwrap(value)
    if isinstance(value, (*SCALARS, enum.Enum, dtypes.dtype)):
        return repr(value)
    if isinstance(value, types.CodeType):
        value = value.co_code, value.co_names, value.co_consts
    if isinstance(value, types.FunctionType) and depth:
        value = value.__module__, value.__qualname__, value.__defaults__, value.__kwdefaults__
    if isinstance(value, tuple | list | dict | set | frozenset) and depth:
        items = [_text(item, depth - 1) for item in contents(value)[1]]
        return str(sorted(items) if isinstance(value, set | frozenset) else items)
    return str(getattr(value, "__name__", type(value).__name__))
