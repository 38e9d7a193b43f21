"""NVIDIA's GPUs as targets. Whatever compiles is imported on first use, so that describing a target stays cheap."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tilekit.compiler.targets.cuda_plan import PLAIN_BLOCKS, TENSOR_MAPS, CudaPlan
from tilekit.compiler.targets.interface import LLIR, TTGIR, TTIR, Binary, GpuTarget, LaunchPlan, Occupancy, Stage
from tilekit.compiler.targets.nvidia import gpus
from tilekit.compiler.targets.nvidia.occupancy import occupancy
from tilekit.compiler.targets.nvidia.speeds import H200, SPEEDS
from tilekit.compiler.targets.nvidia.toolchain.installed import CudaToolchain

if TYPE_CHECKING:
    from tilekit.compiler.ir import CompileOptions, Kernel, Op, OpDef
    from tilekit.compiler.ir.printer import Line
    from tilekit.compiler.passes.manager import Pass
    from tilekit.compiler.targets.interface import Probes
    from tilekit.compiler.targets.speeds import Instruction

PTX = Stage("ptx", "PTX", "assembly")
SASS = Stage("sass", "SASS", "disassembly", optional=True, has_physical_registers=True)


class NvidiaTarget(GpuTarget):
    vendor, binary_name, most_registers = "cuda", "cubin", gpus.MOST_REGISTERS
    stages = TTIR, TTGIR, LLIR, PTX, SASS
    assembly, takes_ptx = PTX, True
    launch_options = TENSOR_MAPS, PLAIN_BLOCKS
    plan_type = CudaPlan
    toolchain = CudaToolchain()
    has_probes = True

    def __init__(self, gpu: gpus.Gpu) -> None:
        self.info = self._gpu = gpu
        self.name, self.model, self.multiprocessor = gpu.name, gpu.model, gpu.multiprocessor
        major, minor = gpu.model.capability
        self.arch, self.speeds = 10 * major + minor, SPEEDS[major, minor]

    def occupancy(self, threads: int, registers: int, shared_bytes: int) -> Occupancy:
        return occupancy(self._gpu, threads, registers, shared_bytes)

    def passes(self) -> list[Pass]:
        from tilekit.compiler.targets.nvidia.pass_order import nvidia_passes

        return nvidia_passes()

    def instructions_in(self, binary: Binary, assembly: list[Line]) -> list[Instruction] | None:
        from tilekit.compiler.targets.nvidia.toolchain.machine_code import instructions_in

        return instructions_in(binary.code, assembly) if self.arch == 90 else None

    def with_probes(self, assembly: list[Line], probes: Probes) -> str:
        from tilekit.compiler.targets.nvidia.probes import with_probes

        return with_probes(assembly, probes)

    def frugal(self, options: CompileOptions) -> CompileOptions:
        """A producer warp keeps every stage's buffer for the whole kernel, and a store by TMA needs one more."""
        return options.with_target_option(TENSOR_MAPS.name, False)

    def lower(self, kernel: Kernel) -> tuple[str, LaunchPlan]:
        from tilekit.compiler.targets.nvidia.ptx.module import lower_kernel

        return lower_kernel(kernel)

    def generate(self, llvm_ir: str, kernel: Kernel) -> list[Line]:
        from tilekit.compiler.targets.nvidia.toolchain.codegen import generate

        return generate(llvm_ir, kernel)

    def assemble(self, assembly: str, llvm_ir: str | None = None) -> Binary | None:
        from tilekit.compiler.targets.nvidia.toolchain.assembler import assemble

        return assemble(assembly, self._gpu.architecture)

    def disassemble(self, assembly: list[Line]) -> list[Line] | None:
        from tilekit.compiler.targets.nvidia.toolchain.assembler import disassemble

        return disassemble(assembly, self._gpu.architecture)


TARGETS, VARIANTS = tuple(map(NvidiaTarget, gpus.GPUS)), tuple(map(NvidiaTarget, gpus.VARIANTS))


def _h200() -> NvidiaTarget:
    card = NvidiaTarget(gpus.gpu_for((9, 0)))
    card.name, card.speeds = "h200", H200
    card.model = card.model._replace(name="NVIDIA H200", memory_bytes=141 * 10**9)
    return card


CARDS = (_h200(),)


def add_ptx_rule(kind: OpDef, text_of: Callable[[Kernel, Op], str]) -> None:
    from tilekit.compiler.targets.nvidia.ptx.foreign import lower_by_template

    lower_by_template(kind, text_of)


def name_for(capability: tuple[int, int]) -> str:
    return gpus.gpu_for(capability).name
