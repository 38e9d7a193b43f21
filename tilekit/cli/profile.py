"""`tilekit profile`."""

from __future__ import annotations

import gc
import json
import math
import os
import shutil
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tilekit.cli import naming
from tilekit.cli.terminal import harmless, printing_aside
from tilekit.compiler.targets import DEFAULT_TARGET, gpu_named, is_gpu
from tilekit.errors import TilekitError

if TYPE_CHECKING:
    from tilekit.inspection.listing import Row
    from tilekit.profiling.runs import Repeated
    from tilekit.profiling.subject import Subject

_WIDEST_PROSE = 110
_ALLOCATIONS_PER_COLLECTION = 100_000  # importing and compiling make many objects, and little garbage


def command(
    kernel: Annotated[
        str,
        typer.Argument(metavar="FILE[::KERNEL]", help="A file, which is read and not run; a module; or a recording."),
    ],
    script_arguments: naming.ScriptArguments = None,
    overrides: naming.Overrides = None,
    holds: Annotated[
        list[str] | None, typer.Option(metavar="NAME=NUMBER", help="What a tensor of lengths or indices holds.")
    ] = None,
    config: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="An autotune config; by default, the fastest.")
    ] = None,
    run: Annotated[bool, typer.Option("--run", help="Run the file as a script, and rank its launches.")] = False,
    skip_kernels: Annotated[
        bool, typer.Option("--skip-kernels", help="With --run: estimate kernels, and run none.")
    ] = False,
    target: Annotated[
        naming.CardName | None, typer.Option(help="The GPU; by default sm_90, or with --run this machine's.")
    ] = None,
    warm: Annotated[bool, typer.Option("--warm", help="Take tensors that fit to be in L2 already.")] = False,
    thorough: Annotated[bool, typer.Option("--thorough", help="Try every idea, however long that takes.")] = False,
    format: Annotated[Literal["text", "json"], typer.Option(help="JSON lists every line, config and launch.")] = "text",
    measure: Annotated[
        bool, typer.Option("--measure", help="With --run and a GPU: time the kernel and its lines.")
    ] = False,
    trace: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a timeline for Perfetto.")] = None,
) -> None:
    """Say how long a kernel takes, what limits it, and what to change. Needs no GPU."""
    if not run:
        gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    from tilekit.inspection.verdicts import as_json, launches_listing, verdict_listing
    from tilekit.profiling import advice, measuring, traces, verdict

    if measure:
        measuring.require_gpu()
    for option in [
        name for name, is_given in (("--measure", measure), ("--skip-kernels", skip_kernels)) if is_given and not run
    ]:
        raise typer.BadParameter("this is for a script's own launches: add --run", param_hint=option)
    if run and kernel.partition("::")[0].endswith(".ipynb"):
        raise typer.BadParameter(
            "a notebook cannot be run: call `profile(...)` in one of its cells", param_hint="--run"
        )
    target = target and naming.TARGETS_OF_CARDS.get(target, target)
    chosen = _target(target, measure) if run else target or DEFAULT_TARGET
    with printing_aside(), naming.arguments_checked():
        if run or kernel.partition("::")[0].endswith(".tkrec"):
            if holds:
                raise typer.BadParameter("a real launch has its own tensors", param_hint="--holds")
            launches = _launches(kernel, script_arguments or (), run, chosen, not skip_kernels, warm)
            subject = _overridden(_costliest(launches, kernel.partition("::")[2]), overrides or ())
        else:
            launches, subject = (
                [],
                _read(kernel, script_arguments, overrides or (), _numbers(holds or ()), chosen, warm),
            )
        if config is not None and config >= max(1, len(subject.configs)):
            known = f"{len(subject.configs)} autotune configs, counted from 0" if subject.configs else "no configs"
            raise typer.BadParameter(f"`{subject.name}` has {known}", param_hint="--config")
        found = verdict.verdict_on(subject, config, advice.THOROUGH if thorough else advice.QUICK)
        found = verdict.with_measurements(found) if measure else found
    for name, share in found.subject.barely_used(found.estimate).items():
        used = f"{share:.0%}" if share >= 0.01 else "under 1%"
        print(f"warning: with the sizes that were assumed, the launch uses {used} of `{name}`", file=sys.stderr)
    if trace:
        timeline = found.timeline or traces.estimated_timeline(found.estimate)
        naming.write(trace, json.dumps(traces.as_trace(timeline)).encode())
        kind = "measured" if timeline.is_measured else "estimated"
        print(f"note: {harmless(str(trace))} has the {kind} timeline: open it at ui.perfetto.dev", file=sys.stderr)
    if format == "json":
        print(json.dumps(as_json(found, launches), default=str))
        return
    if sum(each.count for each in launches) > 1:
        _print(launches_listing(launches).rows)
        print()
    _print(verdict_listing(found).rows)


def _target(given: str | None, measures: bool) -> str:
    """A script sees the card that is named, if it is one that is emulated."""
    from tilekit.runtime import backends

    if given and not measures:
        os.environ["TILEKIT_TARGET"] = gpu_named(given).info.name
        return given
    device = backends.current_device()
    own = device.card
    if given and given not in (own, device.target):
        raise typer.BadParameter(f"this GPU is {own}, so {given} cannot be measured", param_hint="--target")
    return own if is_gpu(own) else DEFAULT_TARGET


def _numbers(items: Sequence[str]) -> dict[str, float]:
    numbers = {}
    for item in items:
        name, _, text = item.partition("=")
        try:
            numbers[name] = float(text)
        except ValueError:
            numbers[name] = math.nan
        if not abs(numbers[name]) < 2**63:
            raise typer.BadParameter(f"`{item}` is not NAME=NUMBER, as in `lengths=4096`", param_hint="--holds")
    return numbers


def _read(
    kernel: str,
    extra: Sequence[str] | None,
    overrides: Sequence[str],
    holds: dict[str, float],
    target: str,
    is_warm: bool,
) -> Subject:
    from tilekit.ide import find_kernel
    from tilekit.ide.arguments.subject import StaticLaunch
    from tilekit.ide.catalogues import FileCatalogue
    from tilekit.ide.project.kernel_paths import NoKernel

    try:
        catalogue, candidates = naming.open_catalogue(kernel, False, extra)
    except NoKernel as error:
        raise TilekitError(f"{error}\nhelp: if it launches kernels from other files, add --run") from None
    assert isinstance(catalogue, FileCatalogue)
    function = find_kernel(catalogue.workspace, catalogue.full_name(naming.the_only(catalogue, candidates)))
    return StaticLaunch(function, target, overrides, holds=holds, is_warm=is_warm)


def _launches(
    kernel: str, arguments: Sequence[str], run: bool, target: str, executes: bool, is_warm: bool
) -> list[Repeated]:
    from tilekit.compat.process.scripts import run_script
    from tilekit.ide.project.kernel_paths import file_of
    from tilekit.profiling.recorded import RecordedLaunch
    from tilekit.profiling.runs import Gatherer, Repeated, ranked
    from tilekit.runtime.launches import intercept
    from tilekit.runtime.recording import open_run

    path = kernel.partition("::")[0]
    if path.endswith(".tkrec"):
        return ranked([Repeated(RecordedLaunch(each, target, is_warm)) for each in open_run(path)])
    with intercept(gatherer := Gatherer(target, executes, is_warm)):
        status = run_script(path, arguments, is_module=file_of(path) != path)
    if not gatherer.launches:
        raise TilekitError(f"{path} {'failed before it launched a' if status else 'launched no'} kernel")
    if status:
        print(f"warning: {path} failed, so these are only the launches that it made first", file=sys.stderr)
    return ranked(gatherer.launches)


def _costliest(launches: Sequence[Repeated], name: str) -> Subject:
    for each in launches:
        if name in ("", each.subject.name):
            return each.subject
    names = ", ".join(dict.fromkeys(each.subject.name for each in launches))
    raise TilekitError(f"`{name}` was not launched; these were: {names}")


def _overridden(subject: Subject, overrides: Sequence[str]) -> Subject:
    from tilekit.ide.catalogues import real_override

    return (
        subject.changed(dict(real_override(each, subject.constexprs) for each in overrides)) if overrides else subject
    )


def _print(rows: Sequence[Row]) -> None:
    from tilekit.viz.palette import SIGNS

    columns = shutil.get_terminal_size((_WIDEST_PROSE, 0)).columns
    for row in rows:
        lines = [harmless(row.text)[: columns if sys.stdout.isatty() else None]]
        if row.kind in ("note", "remark", "missed") and row.text:
            sign = f"{SIGNS[row.kind]} " if row.kind in SIGNS else ""
            wrapper = textwrap.TextWrapper(
                min(columns, _WIDEST_PROSE), sign, " " * len(sign), break_long_words=False, break_on_hyphens=False
            )
            lines = wrapper.wrap(harmless(row.text))
        colour = None if "NO_COLOR" in os.environ or row.kind != "missed" else "yellow"
        text = "\n".join(lines).encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding)
        typer.secho(text, fg=colour, bold=row.kind == "heading" or None, dim=row.kind == "remark" or None)
