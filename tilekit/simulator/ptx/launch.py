"""Launches a PTX kernel: checks its resources and packs its parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from tilekit.errors import LaunchError
from tilekit.memory import Array, HostLaunch
from tilekit.simulator.faults import Fault, explain
from tilekit.simulator.grid import run_grid
from tilekit.simulator.machine import Device
from tilekit.simulator.profile import Profile
from tilekit.simulator.ptx.code import PtxCode
from tilekit.simulator.ptx.decoder import decode
from tilekit.simulator.ptx.hardware import NVIDIA, SHARED_START
from tilekit.simulator.ptx.machine import PtxMachine
from tilekit.simulator.ptx.parser import parse
from tilekit.simulator.ptx.scalars import TYPES
from tilekit.simulator.ptx.tensor_maps import MAP_BYTES, TensorMapValue, encode

_MOST_THREADS = 1024
_LARGEST_CLUSTER = 16
_MOST_SHARED_BYTES = 227 * 1024


def simulate_ptx(
    ptx: str,
    launch: HostLaunch,
    entry: str,
    threads: int,
    shared_bytes: int,
    tensor_maps: Sequence[TensorMapValue],
    cluster: tuple[int, int, int] | None,
    seed: int,
    programs: Sequence[tuple[int, int, int]] | None,
    profile: Profile | None,
) -> None:
    code = _load(ptx, entry)
    _check_resources(code, threads, shared_bytes)
    cluster = cluster or code.entry.cluster or (1, 1, 1)
    _check_cluster(code, cluster, launch.grid)
    try:
        images = {space: np.frombuffer(image, np.uint8).copy() for space, image in code.images.items()}
        with np.errstate(all="ignore"):
            images["param"] = _pack_parameters(code, launch.arguments, tensor_maps)
            device = Device(NVIDIA, launch.memory, images, launch.grid, threads, shared_bytes, seed, profile)
            device.views, device.cluster = list(launch.views.values()), cluster
            run_grid(device, code, programs, lambda batch: PtxMachine(device, code, batch))
    except Fault as fault:
        raise explain(NVIDIA, fault, ptx, code.files) from None


@lru_cache(maxsize=32)
def _load(ptx: str, entry: str) -> PtxCode:
    files: dict[int, str] = {}
    try:
        module = parse(ptx)
        files = module.files
        return decode(module, entry)[0]
    except Fault as fault:
        raise explain(NVIDIA, fault, ptx, files) from None


def _check_resources(code: PtxCode, threads: int, shared_bytes: int) -> None:
    entry = code.entry
    most = min(entry.limits.get("maxntid", _MOST_THREADS), _MOST_THREADS)
    if not 1 <= threads <= most or entry.limits.get("reqntid", threads) != threads:
        wanted = entry.limits.get("reqntid", f"1 to {most}")
        raise LaunchError(f"`{entry.name}` runs with {wanted} threads, not {threads}")
    most = code.isa.most_shared_bytes if code.isa else _MOST_SHARED_BYTES
    most -= code.dynamic_shared_start - SHARED_START
    if not 0 <= shared_bytes <= most:
        raise LaunchError(f"`{entry.name}` can have up to {most:,} bytes of shared memory, not {shared_bytes:,}")


def _check_cluster(code: PtxCode, cluster: tuple[int, int, int], grid: tuple[int, int, int]) -> None:
    entry = code.entry
    most = min(entry.limits.get("maxclusterrank", _LARGEST_CLUSTER), _LARGEST_CLUSTER)
    most = 1 if code.isa and not code.isa.has_clusters else most
    if entry.cluster not in (None, cluster):
        raise LaunchError(f"`{entry.name}` runs in clusters of {entry.cluster}, not {cluster}")
    if min(cluster) < 1 or math.prod(cluster) > most:
        raise LaunchError(f"a cluster of `{entry.name}` can have up to {most} program(s), not {cluster}")
    if any(size % each for size, each in zip(grid, cluster, strict=True)):
        raise LaunchError(f"the grid {grid} is not made of whole clusters of {cluster}")


def _pack_parameters(code: PtxCode, arguments: Sequence[int | float], tensor_maps: Sequence[TensorMapValue]) -> Array:
    scalars = [parameter for parameter in code.entry.parameters if not parameter.is_array]
    arrays = [parameter for parameter in code.entry.parameters if parameter.is_array]
    if len(scalars) != len(arguments) or [array.size for array in arrays] != [MAP_BYTES] * len(tensor_maps):
        raise LaunchError(
            f"`{code.entry.name}` takes {len(scalars)} arguments and {len(arrays)} tensor maps, "
            f"not {len(arguments)} and {len(tensor_maps)}"
        )
    contents = dict(zip(arrays, map(encode, tensor_maps), strict=True))
    for parameter, value in zip(scalars, arguments, strict=True):
        type = parameter.type
        if type.kind == "f" or (isinstance(value, float | np.floating) and type.bits >= 32):
            contents[parameter] = np.array(
                value, (type if type.kind == "f" else TYPES[f"f{type.bits}"]).dtype
            ).tobytes()
        elif isinstance(value, float | np.floating):
            raise LaunchError(f"`{parameter.name}` is declared .{type.name}: pass the bits of {value} as an integer")
        else:
            contents[parameter] = (int(value) % (1 << type.bits)).to_bytes(parameter.size, "little")
    image = bytearray(code.parameter_bytes)
    for parameter, content in contents.items():
        image[code.addresses[parameter] : code.addresses[parameter] + parameter.size] = content
    return np.frombuffer(image, np.uint8)
