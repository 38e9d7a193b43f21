"""Each GPU as a row of data, from the CUDA programming guide's table of compute capabilities and the PTX manual.

An architecture's name says where its code runs. Plain `sm_100` runs on every later GPU, `sm_100f` on the family of
10.x, and `sm_100a` on 10.0 alone. Only the last two may hand registers over, and only `sm_90a` has `wgmma`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Flag, auto

from tilekit.compiler.ir import Kernel, TargetInfo
from tilekit.compiler.layout.shared import Banks
from tilekit.compiler.targets.interface import Model, Multiprocessor
from tilekit.compiler.targets.nvidia.tuning import H100, H100_SCHEDULE, ScheduleTuning
from tilekit.errors import LaunchError
from tilekit.language.dtypes import float8e4nv, float8e5

WARP_SIZE = 32
MOST_REGISTERS = 255  # of one thread
REGISTERS_PER_MULTIPROCESSOR = 64 << 10


class Feature(Flag):
    """What came after the first Ampere. The values are named for what they do, and the comments give their PTX."""

    NONE = 0
    FLOAT8 = auto()  # `cvt` and `mma` with e4m3 and e5m2
    MATRIX_STORES = auto()  # `stmatrix`
    MBARRIERS = auto()  # `mbarrier.try_wait`, and barriers that count bytes
    TMA = auto()  # `cp.async.bulk.tensor`
    DEPENDENT_LAUNCH = auto()  # `griddepcontrol`
    VECTOR_ATOMICS = auto()  # `atom.add.v4.f32`
    BFLOAT16_ATOMICS = auto()  # `atom.add.bf16`
    REGISTER_HANDOVER = auto()  # `setmaxnreg`
    WGMMA = auto()
    CLUSTERS = auto()  # `barrier.cluster`, `mapa` and `st.async`


@dataclass(frozen=True, kw_only=True)
class Gpu(TargetInfo):
    """What NVIDIA's own passes know besides."""

    architecture: str  # as PTX and ptxas name it
    features: Feature
    model: Model
    multiprocessor: Multiprocessor
    schedule: ScheduleTuning

    def has(self, features: Feature) -> bool:
        return features in self.features


def gpu_of(kernel: Kernel) -> Gpu:
    assert isinstance(kernel.machine, Gpu), "this pass is for NVIDIA's GPUs"
    return kernel.machine


def _gpu(architecture: str, shared_kib: int, warps: int, programs: int, features: Feature, model: Model) -> Gpu:
    return Gpu(
        name=architecture.removesuffix("a"),
        architecture=architecture,
        features=features,
        model=model,
        multiprocessor=Multiprocessor("SM", REGISTERS_PER_MULTIPROCESSOR, warps, programs),
        warp_size=WARP_SIZE,
        most_threads=1024,
        shared_memory_bytes=shared_kib << 10,
        banks=Banks(row_bytes=128, chunk_bytes=16),
        access_bytes=16,
        sector_bytes=32,
        cache_line_bytes=128,
        async_copies=True,
        smallest_copy_bytes=4,
        ragged_stores=True,
        float8_formats=(float8e4nv, float8e5) if Feature.FLOAT8 in features else (),
        matrix_loads=True,
        matrix_stores=Feature.MATRIX_STORES in features,
        tuning=H100,
        schedule=H100_SCHEDULE,
    )


_AMPERE, _ADA, _HOPPER = Feature.NONE, Feature.FLOAT8, ~Feature.NONE
_BLACKWELL = _HOPPER & ~Feature.WGMMA  # it multiplies by `mma.sync`, and not yet by `tcgen05`

# The architecture; KiB of shared memory for a program; the warps and the programs that a multiprocessor holds.
GPUS = (
    _gpu("sm_80", 163, 64, 32, _AMPERE, Model("NVIDIA A100", (8, 0), 108, 80 << 30)),
    _gpu("sm_86", 99, 48, 16, _AMPERE, Model("NVIDIA GeForce RTX 3090", (8, 6), 82, 24 << 30)),
    _gpu("sm_89", 99, 48, 24, _ADA, Model("NVIDIA L40S", (8, 9), 142, 48 << 30)),
    _gpu("sm_90a", 227, 64, 32, _HOPPER, Model("NVIDIA H100", (9, 0), 132, 80 << 30)),
    _gpu("sm_100a", 227, 64, 32, _BLACKWELL, Model("NVIDIA B200", (10, 0), 148, 180 << 30)),
    _gpu("sm_120a", 99, 48, 24, _BLACKWELL, Model("NVIDIA GeForce RTX 5090", (12, 0), 170, 32 << 30)),
)
_FIRST_FAMILY = (10, 0)
_SAME_AS = {(8, 7): (8, 0)}  # Jetson Orin has the shared memory of an A100


def _for_family(gpu: Gpu) -> Gpu:
    return replace(gpu, name=f"{gpu.name}f", architecture=f"{gpu.name}f")


def _for_any_later(gpu: Gpu) -> Gpu:
    """Named as nvcc names PTX that is left for the driver to translate."""
    features = gpu.features & ~(Feature.WGMMA | Feature.REGISTER_HANDOVER)
    return replace(gpu, name=gpu.name.replace("sm_", "compute_"), architecture=gpu.name, features=features)


VARIANTS = (
    *(_for_family(gpu) for gpu in GPUS if gpu.model.capability >= _FIRST_FAMILY),
    *(_for_any_later(gpu) for gpu in GPUS if gpu.architecture != gpu.name),
)


def gpu_for(capability: tuple[int, int]) -> Gpu:
    """The newest row that is no newer than `capability`, in the form with the most features that runs there."""
    capability = _SAME_AS.get(capability, capability)
    older = [gpu for gpu in GPUS if gpu.model.capability <= capability]
    if not older:
        raise LaunchError(f"tilekit needs compute capability 8.0 or more, and this is {capability[0]}.{capability[1]}")
    gpu = older[-1]
    if gpu.model.capability == capability or gpu.architecture == gpu.name:
        return gpu
    is_same_family = gpu.model.capability >= _FIRST_FAMILY and gpu.model.capability[0] == capability[0]
    return _for_family(gpu) if is_same_family else _for_any_later(gpu)
