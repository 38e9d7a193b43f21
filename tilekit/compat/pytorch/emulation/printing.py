"""Name the device when an emulated tensor is printed. PyTorch formats it with the mode suspended."""

from __future__ import annotations

import threading
from contextlib import ExitStack
from typing import Any

import torch
from torch._subclasses import FakeTensor

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import GPU, known_place


class _ThreadState(threading.local):
    prints_from_gpu = False


_this_thread = _ThreadState()


def name_device_in_print(undo: ExitStack) -> None:
    printing = torch._tensor_str
    their_text, their_suffixes = printing._str_intern, printing._add_suffixes

    def text(tensor: Any, **options: Any) -> Any:
        with patched(_this_thread, prints_from_gpu=not isinstance(tensor, FakeTensor) and known_place(tensor)):
            return their_text(tensor, **options)

    def add_suffixes(contents: str, suffixes: list[str], *args: Any, **kwargs: Any) -> Any:
        if _this_thread.prints_from_gpu:
            suffixes = [f"device='{GPU}'", *(each for each in suffixes if not each.startswith("device="))]
        return their_suffixes(contents, suffixes, *args, **kwargs)

    undo.enter_context(patched(printing, _str_intern=text, _add_suffixes=add_suffixes))
