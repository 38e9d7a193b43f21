"""A CUDA device for PyTorch on a machine that has none. Its tensors are in host memory, and say that they are not.

This package is imported only once the program has imported torch.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.crossings import register_crossing
from tilekit.compat.pytorch.emulation.cuda.early_imports import updating_early_imports
from tilekit.compat.pytorch.emulation.cuda.functions import replace_cuda_functions
from tilekit.compat.pytorch.emulation.cuda.generators import replace_generators
from tilekit.compat.pytorch.emulation.launches import check_launch
from tilekit.compat.pytorch.emulation.ops.attention import register_attention
from tilekit.compat.pytorch.emulation.ops.autocast import register_autocast
from tilekit.compat.pytorch.emulation.ops.fast_paths import keep_fast_paths
from tilekit.compat.pytorch.emulation.ops.products import register_products
from tilekit.compat.pytorch.emulation.ops.sums import register_sums
from tilekit.compat.pytorch.emulation.places import PLACE_MARK
from tilekit.compat.pytorch.emulation.printing import name_device_in_print
from tilekit.compat.pytorch.emulation.reentry import keep_mode_alive
from tilekit.compat.pytorch.emulation.subclasses import follow_subclasses
from tilekit.compat.pytorch.emulation.tensors import in_mode
from tilekit.compat.pytorch.emulation.tracing import allow_tracing
from tilekit.runtime.backends import interpret
from tilekit.runtime.launches import screening

__all__ = ["emulating_cuda"]


@contextmanager
def emulating_cuda() -> Iterator[None]:
    # The sanitizer starts to intercept on this import and passes no launch on, so it must come after `check_launch`.
    importlib.import_module("tilekit.runtime.jit")
    with ExitStack() as undo:
        library = torch.library.Library("aten", "IMPL")
        undo.callback(library._destroy)
        with updating_early_imports(undo):
            replace_cuda_functions(undo)
            replace_generators(library, undo)
        register_attention(library, undo)
        register_autocast(library, undo)
        register_products(library)
        register_sums(library)
        register_crossing(undo)
        keep_fast_paths(undo)
        keep_mode_alive(undo)
        follow_subclasses(undo)
        name_device_in_print(undo)
        allow_tracing(undo)
        undo.enter_context(patched(interpret.BACKEND, has_gpus_limits=True))
        undo.enter_context(screening(check_launch, PLACE_MARK))
        undo.enter_context(in_mode())
        yield
