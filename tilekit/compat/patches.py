"""Replace attributes of other people's modules and classes, and put them back."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any


@contextmanager
def patched(owner: Any, /, **replacements: Any) -> Iterator[None]:
    before = {name: vars(owner)[name] for name in replacements if name in vars(owner)}
    for name, value in replacements.items():
        setattr(owner, name, value)
    try:
        yield
    finally:
        for name in replacements:
            if name in before:
                setattr(owner, name, before[name])
            else:
                delattr(owner, name)


def view_of(module: ModuleType, /, **replacements: Any) -> ModuleType:
    """A module that is `module` but for these names, for one importer to be given in its place."""
    view = ModuleType(module.__name__)
    vars(view).update(replacements, __getattr__=partial(getattr, module))
    return view
