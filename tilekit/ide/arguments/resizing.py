"""Let a launch follow the sizes that the user gives, where the file has given it others.

A script that ends with `softmax(torch.rand(512, 1000))` gives the launch inside `softmax` plain numbers, which no
longer say that the grid is `x.shape[0]`. So that function is followed again with unknown sizes, and the file's own
stand in for those that the user does not give.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tilekit.ide.arguments.variants import launch_arguments
from tilekit.ide.project.host import arrays
from tilekit.ide.project.host.frames import Findings, Launch
from tilekit.ide.project.host.statements import Follower
from tilekit.ide.project.host.values import Array, Unknown, anything, is_plain


def is_resized(launch: Launch, given: dict[str, Any]) -> bool:
    """Whether `given` replaces a tensor or an integer that the file has fixed."""
    launched = {name: value for name, (value, _) in launch_arguments(launch).items()}
    run_time = (each.name for each in launch.function.header.parameters if not each.is_constexpr)
    return any(_differs(launched.get(name), given[name]) for name in run_time if name in given)


def _differs(own: Any, given: Any) -> bool:
    if isinstance(own, Array) and isinstance(given, Array):
        return is_plain(own.shape) and (own.dtype, own.shape) != (given.dtype, given.shape)
    return type(own) is type(given) is int and own != given


def loosened(launch: Launch) -> Iterator[Launch]:
    """The launches that its call makes when the sizes that its caller was given are unknown."""
    if launch.entry is None:
        return
    closure, arguments = launch.entry
    stand_ins: dict[Unknown, Any] = {}

    def unknown(kind: str, own: Any) -> Unknown:
        stand_ins[value := anything(kind)] = own
        return value

    def loose(value: Any) -> Any:
        if isinstance(value, Array) and is_plain(value.shape) and value.strides == arrays.dense_strides(value.shape):
            shape = unknown("shape", value.shape)
            dtype = value.dtype if isinstance(value.dtype, Unknown) else unknown("", value.dtype)
            return replace(value, dtype=dtype, shape=shape, strides=arrays.dense_strides(shape))
        return unknown("int", value) if type(value) is int else value

    findings = Findings()
    Follower(findings, launch.span.path).run_function(closure, {name: loose(each) for name, each in arguments.items()})
    for each in findings.launches.get(launch.node, {}).values():
        if each.function.node is launch.function.node:
            yield replace(each, function=launch.function, stand_ins=stand_ins)
