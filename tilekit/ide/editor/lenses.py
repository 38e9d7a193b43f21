"""What stands above each kernel: ways to look into it, and what it takes of the GPU once it has been compiled."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from tilekit.diagnostics import Span
from tilekit.ide.check.resources.compiled import CompiledKernel
from tilekit.ide.editor.outline import Entry
from tilekit.ide.project.kernel_paths import find_kernel
from tilekit.ide.project.workspace import Workspace

Action = Literal["debug", "showIr", "inspect"]


class Lens(NamedTuple):
    span: Span
    title: str
    action: Action
    kernel: str


def lenses(
    entries: Sequence[Entry], compiled: Sequence[CompiledKernel], is_cell: bool = False, speeds: Mapping[str, str] = {}
) -> Iterator[Lens]:
    """The debugger and the inspector open files, so a notebook's cell has only the IR."""
    for entry in entries:
        if not entry.is_kernel:
            continue
        span = entry.extent._replace(end_line=entry.extent.line, end_column=entry.extent.column)
        actions: dict[Action, str] = {"debug": "Debug", "showIr": "IR", "inspect": "Inspect"}
        for action, title in actions.items():
            if action == "showIr" or not is_cell:
                yield Lens(span, title, action, entry.name)
        if configs := [each for each in compiled if each.name == entry.name]:
            yield Lens(span, _resources(configs), "showIr" if is_cell else "inspect", entry.name)
        if speed := speeds.get(entry.name):
            yield Lens(span, speed, "showIr" if is_cell else "inspect", entry.name)


def speed_in_words(workspace: Workspace, path: str, kernel: str) -> str:
    """As in `≈ 41 µs, memory-bound, 86% of peak`, for the first target. It compiles, so it is a job for a worker."""
    from tilekit.ide.arguments.subject import StaticLaunch
    from tilekit.profiling.runs import quickly_tuned
    from tilekit.profiling.verdict import headline

    subject = StaticLaunch(find_kernel(workspace, f"{path}::{kernel}"), workspace.settings(path).targets[0])
    tuned, estimate = quickly_tuned(subject)
    return headline(estimate, tuned)


def _resources(configs: list[CompiledKernel]) -> str:
    """As in `sm_90: 48-96 KiB shared over 4 configs, 128 registers in the first`."""
    on_target = [each for each in configs if each.target == configs[0].target]
    shared = [each.shared_bytes for each in on_target]
    unit, name = (1024, "KiB") if max(shared) >= 1024 else (1, "B")
    text = f"{_spread([size / unit for size in shared])} {name} shared" if max(shared) else "no shared memory"
    is_tuned = len(on_target) > 1
    if is_tuned:
        text += f" over {len(on_target)} configs"
    if configs[0].registers is not None:
        text += f", {configs[0].registers} registers{' in the first' if is_tuned else ''}"
    return f"{configs[0].target}{', sizes assumed' if configs[0].is_assumed else ''}: {text}"


def _spread(values: Sequence[float]) -> str:
    return "-".join(dict.fromkeys(f"{round(value, 1):g}" for value in (min(values), max(values))))
