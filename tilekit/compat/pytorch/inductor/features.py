"""Parts of Dynamo that would mistake the emulated device, and that change no result when they are left out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch._dynamo import compiled_autograd, utils
from torch._dynamo.variables.builder import VariableBuilder

from tilekit.compat.notices import say_once
from tilekit.compat.patches import patched


@contextmanager
def _ordinary_autograd(*_: Any, **__: Any) -> Iterator[None]:
    """Compiled autograd copies backward graphs that name the CPU, and aborts on the fakes that it makes."""
    say_once("torch.compile runs the rest of a backward pass eagerly: compiled autograd needs a real GPU")
    yield


@contextmanager
def doing_without_a_gpu(dynamo: Any) -> Iterator[None]:
    their_ddp_mode, their_wrap = utils.get_optimize_ddp_mode, VariableBuilder._wrap

    def ddp_mode() -> str:
        """Graphs are cut at DDP's buckets only to overlap communication, and the pieces would lose their places."""
        mode: str = their_ddp_mode()
        return "no_optimization" if mode == "ddp_optimizer" else mode

    def wrap(builder: Any, value: Any) -> Any:
        """Dynamo breaks the graph at a generator, but knows one by its exact type."""
        is_generator = isinstance(value, torch._C.Generator)
        return builder.wrap_user_defined(value) if is_generator else their_wrap(builder, value)

    with (
        patched(compiled_autograd, _enable=_ordinary_autograd),
        patched(utils, get_optimize_ddp_mode=ddp_mode),
        patched(VariableBuilder, _wrap=wrap),
    ):
        yield
