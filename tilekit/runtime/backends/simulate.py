"""Compile a launch as for a GPU, and run the assembly in the simulator."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from tilekit.compiler.targets.cuda_plan import tensor_maps_of
from tilekit.compiler.targets.hip_plan import HipPlan
from tilekit.compiler.targets.interface import LaunchPlan
from tilekit.errors import TilekitError
from tilekit.memory import HostLaunch, ProgramId, Storage
from tilekit.runtime.arguments.encoding import as_integer, evaluate_maps, for_simulator
from tilekit.runtime.arguments.specialize import Parameter
from tilekit.runtime.backends.interface import Backend, BoundLaunch
from tilekit.runtime.backends.logs import deliver
from tilekit.runtime.compiling.artifacts import Artifact
from tilekit.runtime.compiling.specialization import Specialization
from tilekit.runtime.devices import Device, emulated_device
from tilekit.simulator import Profile, TensorMapValue, simulate

_LOG_ADDRESS = 0x9100 << 32  # where no host memory is


def run_simulated(
    assembly: str,
    plan: LaunchPlan,
    host: HostLaunch,
    parameters: Sequence[Parameter],
    *,
    seed: int = 0,
    programs: Sequence[ProgramId] | None = None,
    profile: Profile | None = None,
) -> None:
    """Do what any GPU's back end would. A plan may have more parameters, Triton's pointers to scratch, which get 0."""
    run = partial(simulate, assembly, entry=plan.entry, threads=plan.threads, shared_bytes=plan.shared_bytes)
    grid = host.grid
    if plan.blocks:
        blocks, programs = plan.blocks.emulated(grid, programs)
        host = replace(host, grid=blocks)
    run = partial(run, seed=seed, programs=programs, profile=profile)
    if not isinstance(plan, HipPlan):
        numbers = (
            *map(for_simulator, parameters),
            *[0] * (len(plan.parameters) - len(parameters)),
            *(grid if plan.blocks else ()),
        )
        maps = evaluate_maps(tensor_maps_of(plan), numbers, grid)
        if maps is None:
            raise TilekitError("TMA cannot describe these tensors: add --arg tensor_maps=0, as a launch would")
        run(replace(host, arguments=numbers), tensor_maps=[TensorMapValue(*each) for each in maps])
        return
    bits = [(as_integer(each) % (1 << 64)).to_bytes(8, "little") for each in parameters]
    log = Storage(_LOG_ADDRESS, np.frombuffer(plan.empty_log(), np.uint8).copy())
    try:
        run(replace(host, memory=host.memory.beside([log])), packed_arguments=plan.packed(bits, host.grid, log.address))
    finally:  # A failed assertion ends only its own warp, and explains whatever the others then did wrong.
        deliver(plan, log.data.tobytes())


class SimulateBackend(Backend):
    def device(self, index: int | None = None) -> Device:
        return emulated_device()

    def load(self, compiled: Specialization) -> None:
        self._artifact(compiled)

    def launch(self, launch: BoundLaunch) -> None:
        versions = launch.compiled.versions_for(launch.parameters, launch.grid, lambda each: self._artifact(each).plan)
        artifact, seed = self._artifact(versions[-1]), int(os.environ.get("TILEKIT_SIMULATOR_SEED") or 0)
        with launch.on_host() as host:
            run_simulated(artifact.assembly, artifact.plan, host, launch.parameters, seed=seed)

    def _artifact(self, compiled: Specialization) -> Artifact:
        device = self.device()
        return compiled.artifact(device.target, shared_limit=device.shared_bytes)


BACKEND = SimulateBackend()
