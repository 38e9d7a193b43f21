"""Runs a kernel in the instruction set that its text is written in."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tilekit.errors import LaunchError
from tilekit.memory import HostLaunch, ProgramId
from tilekit.simulator.profile import Profile
from tilekit.simulator.ptx.launch import simulate_ptx
from tilekit.simulator.ptx.tensor_maps import TensorMapValue

_AMDGCN = re.compile(r"^\s*\.amdgcn_target\b", re.MULTILINE)


def simulate(
    assembly: str,
    launch: HostLaunch,
    *,
    entry: str,
    threads: int,
    shared_bytes: int,
    tensor_maps: Sequence[TensorMapValue] = (),
    cluster: tuple[int, int, int] | None = None,
    packed_arguments: bytes | None = None,
    seed: int = 0,
    programs: Sequence[ProgramId] | None = None,
    profile: Profile | None = None,
) -> None:
    """Run `entry` over the launch's grid, or only the given `programs` of it. A fault raises `SimulationError`.

    `tensor_maps` are for PTX, and so is the shape of a `cluster`, which by default is the one that the entry requires.
    AMDGCN may have `packed_arguments`, the bytes of all of them, in place of the launch's.
    Seed 0 keeps warps in lock step wherever it can; any other lets a random choice of them run ahead.
    """
    is_amdgcn = ".amdgcn_target" in assembly and _AMDGCN.search(assembly)
    if tensor_maps or cluster if is_amdgcn else packed_arguments is not None:
        raise LaunchError("only PTX takes `tensor_maps` and a `cluster`, and only AMDGCN `packed_arguments`")
    if not is_amdgcn:
        simulate_ptx(assembly, launch, entry, threads, shared_bytes, tensor_maps, cluster, seed, programs, profile)
        return
    from tilekit.simulator.amdgcn.launch import simulate_amdgcn  # Its tables take a moment to build.

    simulate_amdgcn(assembly, launch, entry, threads, shared_bytes, packed_arguments, seed, programs, profile)
