"""How `compile`, `inspect` and `graph` name a kernel and its arguments, and write their output."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tilekit.cli.terminal import printing_aside
from tilekit.compiler.targets import CARDS, DEFAULT_TARGET, GPU_NAMES, STAGES, TARGET_NAMES, gpu_named, target_named
from tilekit.errors import TilekitError
from tilekit.inspection.view_names import VIEWS

_CARD_OF = {name: gpu_named(name).model.name.split()[-1].lower() for name in GPU_NAMES}
TARGETS_OF_CARDS = {card: name for name, card in _CARD_OF.items() if not card.isdigit()}  # `h100` is `sm_90`

if TYPE_CHECKING:
    from tilekit.compiler.pipeline import Compilation
    from tilekit.compiler.targets.interface import Stage
    from tilekit.ide import Specialisation
    from tilekit.ide.catalogues import CompilingCatalogue
    from tilekit.inspection.catalogue import Catalogue
    from tilekit.inspection.launch import InspectedLaunch
    from tilekit.memory import HostLaunch

    TargetName = str
    CardName = str
    StageName = str
    DrawnStageName = str
    ViewName = str
else:  # Typer reads an option's choices from a Literal, and a type checker cannot follow one that is computed.
    TargetName, StageName, ViewName = Literal[TARGET_NAMES], Literal[tuple(STAGES)], Literal[VIEWS]
    CardName = Literal[(*GPU_NAMES, *sorted({*CARDS, *TARGETS_OF_CARDS}))]
    DrawnStageName = Literal[tuple(name for name, stage in STAGES.items() if not stage.has_physical_registers)]

_MOST_LISTED = 40

Kernel = Annotated[str, typer.Argument(metavar="FILE[::KERNEL]", help="The kernel. Its file is read, not run.")]
ScriptArguments = Annotated[list[str] | None, typer.Argument(metavar="[-- ARG...]", help="For the script, with --run.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--arg", metavar="NAME=VALUE", help="An argument or option: x=float16[64,64], BLOCK=128, num_warps=8."
    ),
]
Target = Annotated[TargetName, typer.Option(help="The GPU to compile for, or `cpu` for this machine.")]
Config = Annotated[
    int, typer.Option(min=0, metavar="N", help="Which autotune config, or with --run which distinct launch, from 0.")
]
Run = Annotated[bool, typer.Option("--run", help="Run the file as a script, and take its real launches.")]


def stage_named(name: str | None, target_name: str) -> Stage:
    """For `--emit`, whose choices are the stages of all targets. By default, the assembly."""
    target = target_named(target_name)
    stages = {stage.name: stage for stage in target.stages}
    if name is not None and name not in stages:
        message = f"{target_name} has no stage `{name}`: choose from {', '.join(stages)}"
        raise typer.BadParameter(message, param_hint="--emit")
    return stages[name] if name else target.assembly


@contextmanager
def arguments_checked() -> Iterator[None]:
    """A wrong `--arg` is bad usage."""
    from tilekit.ide import BadArgument

    try:
        yield
    except BadArgument as error:
        raise typer.BadParameter(str(error)) from None


def _generated_inputs(specialisation: Specialisation) -> HostLaunch:
    from tilekit.debug.launch.generated import generate

    return generate(specialisation).host


def open_catalogue(
    kernel: str,
    run: bool,
    script_arguments: Sequence[str] | None,
    needs_launch: bool = True,
    target: str = DEFAULT_TARGET,
) -> tuple[CompilingCatalogue, list[str]]:
    """Also gives the kernels that `kernel` may mean. Unless it `needs_launch`, a file that is run need make none."""
    from tilekit.ide import AmbiguousKernel, find_kernel
    from tilekit.ide.catalogues import FileCatalogue, NothingLaunched, RunCatalogue
    from tilekit.ide.project.kernel_paths import file_of

    path, separator, name = kernel.partition("::")
    kernel = (path := file_of(path)) + separator + name
    if run:
        try:
            launched = RunCatalogue(path, script_arguments or (), target)
            if needs_launch or not name or name in launched.kernels:
                return launched, [name] if name else list(launched.kernels)
        except NothingLaunched:
            if needs_launch:
                raise
    elif script_arguments:
        raise typer.BadParameter(f"`{script_arguments[0]}` is one argument too many: a kernel's go after --arg")
    catalogue = FileCatalogue(path, _generated_inputs, may_run=run)
    try:
        return catalogue, [find_kernel(catalogue.workspace, kernel).selector]
    except AmbiguousKernel as several:
        return catalogue, [function.selector for function in several.kernels]


def the_only(catalogue: Catalogue, candidates: Sequence[str]) -> str:
    if len(candidates) > 1:
        listed = "".join(f"\n  {catalogue.full_name(name)}" for name in candidates[:_MOST_LISTED])
        listed += "\n  ..." * (len(candidates) > _MOST_LISTED)
        raise TilekitError(f"there are {len(candidates)} kernels; name one:{listed}")
    return candidates[0]


@printing_aside()
def compile_named(
    kernel: str,
    script_arguments: Sequence[str] | None,
    overrides: Sequence[str] | None,
    target: str,
    config: int,
    run: bool,
) -> tuple[InspectedLaunch, Compilation]:
    from tilekit.compiler.pipeline import Compilation
    from tilekit.inspection.catalogue import Choice

    catalogue, candidates = open_catalogue(kernel, run, script_arguments, target=target)
    with arguments_checked():
        launch = catalogue.launch(Choice(the_only(catalogue, candidates), config, tuple(overrides or ()), target))
    if launch.assumed:
        print(f"note: assumed {' '.join(launch.assumed)} (set these with --arg)", file=sys.stderr)
    if len(launch.configs) > 1:
        print(f"note: --config {config} of 0 to {len(launch.configs) - 1}: {launch.label}", file=sys.stderr)
    return launch, Compilation(launch.build(), target)


def write(path: Path, content: bytes) -> None:
    if path.suffix == ".py":
        raise TilekitError(f"{path} is named as a Python file, which tilekit will not write over")
    try:
        path.write_bytes(content)
    except OSError as error:
        raise TilekitError(f"cannot write {path}: {error.strerror}") from None
