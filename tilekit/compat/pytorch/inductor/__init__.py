"""tilekit as the compiler behind `torch.compile`. This package alone knows the private names of Dynamo and Inductor.

Each of its modules changes a few of PyTorch's, and is imported only when the program has imported those.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from types import ModuleType
from typing import Any

from tilekit.compat.import_hooks import when_imported

VERSIONS = ("2.11", "2.12", "2.13")

# PyTorch's module, and the context managers of ours that are given it.
_EVERYWHERE = {
    "torch._dynamo": "frames.leaving_tilekit_untraced descriptors.breaking_at_padding",
    "torch._inductor.async_compile": "batches.compiling_side_by_side",
    "torch._inductor.codegen.triton": "origins.naming_the_models_lines users_kernels.importing_no_extension",
    "torch._inductor.codegen.wrapper": "users_kernels.copying_their_imports numbers.typing_as_launches_do",
    "torch._inductor.compile_fx": "fallback.falling_back",
    "torch._inductor.runtime.triton_heuristics": "kernels.compiling_with_tilekit",
    "torch._inductor.select_algorithm": "batches.compiling_templates_side_by_side",
}
_ON_THE_EMULATED_DEVICE = {
    "torch._dynamo": "tracing.knowing_places exports.refusing_dynamo_export features.doing_without_a_gpu",
    "torch._inductor.async_compile": "running.serving_compiled_code",
    "torch._inductor.compile_fx": "retargeting.generating_for_gpu",
    "torch.export._trace": "exports.refusing_torch_export",
}


def is_supported(torch: Any) -> bool:
    return ".".join(torch.__version__.split(".")[:2]) in VERSIONS


@contextmanager
def behind_torch_compile(is_emulated: bool) -> Iterator[None]:
    def adapt(names: list[str], module: ModuleType) -> None:
        for name in names:
            ours, _, function = name.partition(".")
            undo.enter_context(getattr(importlib.import_module(f"{__name__}.{ours}"), function)(module))

    tables = [_EVERYWHERE, _ON_THE_EMULATED_DEVICE] if is_emulated else [_EVERYWHERE]
    with ExitStack() as undo:
        for theirs in {name: None for table in tables for name in table}:
            names = [name for table in tables for name in table.get(theirs, "").split()]
            undo.enter_context(when_imported(theirs, partial(adapt, names)))
        yield
