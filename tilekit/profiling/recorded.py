"""A recorded launch as a subject. It has no function for its grid, so only its constexprs and options can change."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from tilekit.compiler.frontend.emitter import Mode
from tilekit.compiler.frontend.entry import build_kernel
from tilekit.compiler.targets import OPTION_DEFAULTS, keywords_of, options_from
from tilekit.errors import LaunchError
from tilekit.profiling.subject import Changes, Subject
from tilekit.runtime.recording import Recording
from tilekit.speed.workload import Tensor, Workload


class RecordedLaunch(Subject):
    def __init__(self, recording: Recording, target: str, is_warm: bool = False) -> None:
        self._recording, self._target, self._is_warm = recording, target, is_warm
        definition = recording.function.definition
        self.name, self.definition, self.text = recording.signature.kernel, definition.span, recording.function.source
        self.constexprs = [each.name for each in definition.parameters if each.is_constexpr]

    @cached_property
    def values(self) -> Mapping[str, Any]:
        signature = self._recording.signature
        return keywords_of(signature.options) | {name: signature.arguments[name] for name in self.constexprs}

    @property
    def grid(self) -> tuple[int, int, int]:
        return self._recording.launch.grid

    @cached_property
    def workload(self) -> Workload:
        signature, launch = self._recording.signature, self._recording.launch
        built = build_kernel(self._recording.function, signature.arguments, signature.options, Mode(is_untrusted=True))
        tensors = {
            index: Tensor(
                view.name,
                range(view.storage.address, view.storage.end),
                view.extent[1] - view.extent[0],
                view.storage.data.view,
            )
            for index, view in launch.views.items()
        }
        workload = Workload(built.checked(), self._target, launch.grid, launch.arguments, tensors)
        return replace(workload.placed_as_on_a_card(), is_warm=self._is_warm)

    def changed(self, changes: Changes) -> RecordedLaunch:
        signature = self._recording.signature
        if others := changes.keys() - self.values.keys():
            raise LaunchError(f"a recording keeps its `{min(others)}`: only constexprs and options can be changed")
        options = {name: value for name, value in {**self.values, **changes}.items() if name in OPTION_DEFAULTS}
        arguments = {name: changes.get(name, value) for name, value in signature.arguments.items()}
        signature = replace(signature, arguments=arguments, options=options_from(**options))
        return RecordedLaunch(replace(self._recording, signature=signature), self._target, self._is_warm)

    def with_config(self, index: int) -> RecordedLaunch:
        return self
