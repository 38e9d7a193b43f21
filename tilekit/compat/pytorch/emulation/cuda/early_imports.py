"""Bring up to date the parts of `torch.compile` that were imported before the emulation began.

They keep functions and classes of `torch.cuda` in their globals, classes and tables. `import torch` itself imports them
if `TORCH_COMPILE_DEBUG` is set, or if `TORCH_LOGS` names one of their modules.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from tilekit.compat.patches import patched

_COMPILERS = ("torch._dynamo", "torch._inductor")
_Replacements = dict[int, Any]  # by the `id` of what is replaced


@contextmanager
def updating_early_imports(undo: ExitStack) -> Iterator[None]:
    """Whatever the block replaces in PyTorch's modules for devices is replaced in the compiler's too."""
    before = [(owner, dict(vars(owner))) for owner in (torch, torch._C, torch.accelerator, torch.cuda)]
    yield
    replacements = {
        id(old): vars(owner)[name]
        for owner, values in before
        for name, old in values.items()
        if callable(old) and vars(owner)[name] is not old
    }
    for name, module in list(sys.modules.items()):
        if name.startswith(_COMPILERS) and module is not None:
            classes = [
                each for each in vars(module).values() if issubclass(type(each), type) and each.__module__ == name
            ]
            for owner in (module, *classes):
                _update(owner, replacements, undo)


def _update(owner: Any, replacements: _Replacements, undo: ExitStack) -> None:
    for name, value in list(vars(owner).items()):
        if id(value) in replacements:
            undo.enter_context(patched(owner, **{name: replacements[id(value)]}))
        elif type(value) is staticmethod and id(value.__func__) in replacements:
            undo.enter_context(patched(owner, **{name: staticmethod(replacements[id(value.__func__)])}))
        elif type(value) in (dict, set) and not name.startswith("__"):
            _extend(value, replacements, undo)


def _extend(table: Any, replacements: _Replacements, undo: ExitStack) -> None:
    """In place, since other modules have imported the table."""
    for old in [each for each in table if id(each) in replacements and replacements[id(each)] not in table]:
        new = replacements[id(old)]
        if isinstance(table, set):
            table.add(new)
            undo.callback(table.discard, new)
        else:
            table[new] = table[old]
            undo.callback(table.pop, new, None)
