"""Which warps run each task, and how many registers they have.

Registers are handed between groups of four warps, so small tasks share a *crew* of four, and idle warps fill it up.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Kernel, Op
from tilekit.compiler.targets.nvidia.gpus import REGISTERS_PER_MULTIPROCESSOR, WARP_SIZE, gpu_of
from tilekit.compiler.targets.nvidia.mma.fragments import WARPS_IN_GROUP
from tilekit.compiler.targets.nvidia.occupancy import most_registers
from tilekit.errors import OutOfResources

_REGISTER_GRAIN, _FEWEST_REGISTERS, _MOST_REGISTERS = 8, 24, 256


class Crew(NamedTuple):
    warps: range
    tasks: list[tuple[int, int]]  # each one's index and first warp
    registers: int


class Roles(NamedTuple):
    """`registers` is what every thread has at the start, or 0 if none are handed over."""

    op: Op
    crews: list[Crew]
    warps: int
    registers: int


def roles_of(kernel: Kernel) -> Roles | None:
    op = next((op for op in kernel.body if op.kind is ttg.TASKS), None)
    if op is None:
        return None
    warps, wanted = op.attrs["warps"], op.attrs["registers"]
    groups: list[list[tuple[int, int]]] = []
    end = 0
    for task in [0, *sorted(range(1, len(warps)), key=lambda task: -warps[task])]:
        if len(groups) < 2 or end % WARPS_IN_GROUP == 0:
            end += -end % WARPS_IN_GROUP
            groups.append([])
        groups[-1].append((task, end))
        end += warps[task]
    total = end + (-end % WARPS_IN_GROUP if any(wanted) else 0)
    ends = [group[0][1] for group in groups[1:]] + [total]
    crews = [
        Crew(range(group[0][1], stop), group, max(wanted[task] for task, _ in group))
        for group, stop in zip(groups, ends, strict=True)
    ]
    if not any(wanted):
        return Roles(op, crews, total, 0)
    # Crews that name no number share what the others leave.
    budget = REGISTERS_PER_MULTIPROCESSOR // WARP_SIZE // total // _REGISTER_GRAIN * _REGISTER_GRAIN * total
    if open_warps := sum(len(crew.warps) for crew in crews if not crew.registers):
        share = (budget - sum(len(crew.warps) * crew.registers for crew in crews)) // open_warps
        share = min(share // _REGISTER_GRAIN * _REGISTER_GRAIN, _MOST_REGISTERS - _REGISTER_GRAIN)
        crews = [crew._replace(registers=crew.registers or share) for crew in crews]
    needed = sum(len(crew.warps) * max(crew.registers, _FEWEST_REGISTERS) for crew in crews)
    if needed > budget:
        advice = "give the tasks fewer `registers`, or fewer warps"
        raise OutOfResources(needed * WARP_SIZE, budget * WARP_SIZE, "registers", advice)
    average = -(-sum(len(crew.warps) * crew.registers for crew in crews) // total)
    return Roles(op, crews, total, average + -average % _REGISTER_GRAIN)


def registers_at_start(kernel: Kernel) -> int:
    """The most that a thread can have before any are handed over."""
    roles = roles_of(kernel)
    threads = roles.warps * WARP_SIZE if roles else kernel.thread_count
    return (roles and roles.registers) or kernel.options.maxnreg or most_registers(gpu_of(kernel), threads)
