"""One kernel as an LLVM module for NVPTX: its entry, and what ptxas is told of its threads and registers."""

from __future__ import annotations

import re
from collections.abc import Iterable

from tilekit.compiler.analysis.pressure import peak_registers, registers_for
from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Kernel, Op, Value
from tilekit.compiler.ir.thread_blocks import thread_blocks_of
from tilekit.compiler.lowering.module import declare_parameters, lower_body, module_text, symbol
from tilekit.compiler.targets.cuda_plan import CudaPlan
from tilekit.compiler.targets.nvidia.gpus import GPUS, WARP_SIZE, Feature, gpu_of
from tilekit.compiler.targets.nvidia.occupancy import most_registers
from tilekit.compiler.targets.nvidia.ptx import NvidiaLowering
from tilekit.compiler.targets.nvidia.ptx.lowering import GRID_PARAMETERS, SHARED_MEMORY
from tilekit.compiler.targets.nvidia.ptx.packed import part_warps
from tilekit.compiler.targets.nvidia.ptx.tasks import WAIT_FOR_PREVIOUS, branch_off, only_sets_up_before
from tilekit.compiler.targets.nvidia.roles import roles_of
from tilekit.errors import TilekitError

TRIPLE = "nvptx64-nvidia-cuda"
_DATA_LAYOUT = "e-p3:32:32-p4:32:32-p5:32:32-p6:32:32-p7:32:32-i64:64-i128:128-i256:256-v16:16-v32:32-n16:32:64"
_PREAMBLE = (
    f'target datalayout = "{_DATA_LAYOUT}"',
    f'target triple = "{TRIPLE}"',
    "",
    f"@{SHARED_MEMORY} = external addrspace(3) global [0 x i8], align 1024",
)
_FLUSH_IN_LIBDEVICE = '!{i32 4, !"nvvm-reflect-ftz", i32 1}'
_TENSOR_MAP = 'ptr byval([128 x i8]) align 64 "nvvm.grid_constant"'
_NEEDS = {
    ttg.ALLOC_BARRIERS: ("a barrier in shared memory", Feature.MBARRIERS),
    **dict.fromkeys([ttg.BULK_LOAD, ttg.BULK_STORE, ttg.BULK_WAIT], ("a copy by TMA", Feature.TMA)),
    ttg.DOT_WAIT: ("an asynchronous dot", Feature.WGMMA),
}
_HANDOVER = "giving tasks `registers`", Feature.REGISTER_HANDOVER
_MANY_LOADS = 16
_RESERVED_NAMES = re.compile(r"_|WARP_SZ|vprintf|__assertfail|text\d+|" + SHARED_MEMORY)


def _all_if_short(kernel: Kernel, threads: int) -> int | None:
    """Given no limit and a kernel that cannot fit, ptxas settles for 32 registers and spills all the rest.

    Unless dots or a loop need a tile whole, it can take a few elements at a time, and a limit would only tempt it.
    """
    most, ops = most_registers(gpu_of(kernel), threads), kernel.walk()
    needs_whole = any(
        op.kind.dot or (op.kind.loop and registers_for(_floats(op.results), kernel) >= most) for op in ops
    )
    return most if needs_whole and peak_registers(kernel) > most else None


def _floats(values: Iterable[Value]) -> list[Value]:
    return [each for each in values if each.type.dtype.is_floating()]


def _narrow_loads(ops: list[Op]) -> list[int]:
    """For each load that moves one element at a time, how many a thread makes."""
    narrow = (op.result.type for op in ops if op.kind is tt.LOAD and op.attrs.get("width", 1) == 1)
    return [type.distribution.per_thread for type in narrow if type.shape]


def _has_many_narrow_loads(kernel: Kernel) -> bool:
    """To save registers, ptxas waits for some loads before it starts the rest, or spills, unless told not to save.

    That costs most when each moves one element, in a loop or in a kernel that mostly copies. Other kernels gain more
    from the programs that then fit.
    """
    ops = kernel.walk()
    if any(op.kind.dot for op in ops):
        return False
    if max(_narrow_loads(ops), default=0) >= 2 * _MANY_LOADS and not any(op.kind is tt.REDUCE for op in ops):
        return True
    return any(sum(_narrow_loads(op.walk())) >= _MANY_LOADS for op in ops if op.kind.loop)


def _refuse_missing_features(kernel: Kernel) -> None:
    """The passes ask before they use a feature, so these ops are the user's own."""
    gpu = gpu_of(kernel)
    for op in kernel.walk():
        need = _HANDOVER if any(op.attrs.get("registers", ())) else _NEEDS.get(op.kind)
        if need and not gpu.has(need[1]):
            able = " or ".join(each.name for each in GPUS if each.has(need[1]))
            raise TilekitError(
                f"{kernel.origins[op.origin].span}: {need[0]} needs {able}, but the target is {gpu.name}"
            )


def _waits_for_previous_kernel(kernel: Kernel) -> bool:
    """A wait before any access makes a programmatic dependent launch safe. A wait of the kernel's own is kept."""
    has_its_own = any(WAIT_FOR_PREVIOUS in op.attrs.get("asm", "") for op in kernel.walk())
    return not has_its_own and gpu_of(kernel).has(Feature.DEPENDENT_LAUNCH)


def lower_kernel(kernel: Kernel) -> tuple[str, CudaPlan]:
    _refuse_missing_features(kernel)
    lowering, roles, entry = NvidiaLowering(kernel), roles_of(kernel), symbol(kernel.name, _RESERVED_NAMES)
    parameters = declare_parameters(lowering, _RESERVED_NAMES)
    waits_first = _waits_for_previous_kernel(kernel)
    lowering.tasks_wait = bool(waits_first and roles and only_sets_up_before(roles.op))
    if waits_first and not lowering.tasks_wait:
        lowering.instruction(f"{WAIT_FOR_PREVIOUS};")
    blocks, shared_bytes = thread_blocks_of(kernel), kernel.shared_bytes
    threads = roles.warps * WARP_SIZE if roles else kernel.thread_count
    if roles:
        branch_off(lowering, roles)
    elif blocks and blocks.by_warps:
        threads, shared_bytes = threads * blocks.programs, part_warps(lowering, blocks)
    lower_body(lowering)

    registers = (roles and roles.registers) or kernel.options.maxnreg or _all_if_short(kernel, threads)
    # Told the exact count, ptxas may take a task's branch for a divergent one, and give up its uniform registers.
    bound = "maxntid" if roles else "reqntid"
    attributes = f'"nvvm.{bound}"="{threads}"' + (f' "nvvm.maxnreg"="{registers}"' if registers else "")
    if not registers and threads <= 8 * WARP_SIZE and _has_many_narrow_loads(kernel):
        attributes += ' "nvvm.minctasm"="1"'
    if blocks:
        parameters += [f"i32 {name}" for name in GRID_PARAMETERS]
        attributes += f' "nvvm.cluster_dim"="{blocks.cluster},1,1"' * (blocks.cluster > 1)
    parameters += [f"{_TENSOR_MAP} %map{index}" for index in range(len(lowering.tensor_maps))]
    signature = f"ptx_kernel void @{entry}({', '.join(parameters)}) {attributes}"
    dtypes = tuple(parameter.type.dtype.spelling for parameter in kernel.body.arguments)
    maps = tuple(lowering.tensor_maps)
    plan = CudaPlan(entry, dtypes, threads, shared_bytes, kernel.premises, maps, waits_first, blocks=blocks)
    return module_text(lowering, _PREAMBLE, entry, signature, [_FLUSH_IN_LIBDEVICE]), plan
