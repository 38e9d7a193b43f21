"""Tasks. The extra warps branch off at the kernel's entry, and wait there for the others to reach the tasks."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile

from tilekit.compiler.analysis.slices import backward_slice
from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Op
from tilekit.compiler.targets.nvidia.gpus import WARP_SIZE
from tilekit.compiler.targets.nvidia.ptx.bulk import prefetch_maps
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers
from tilekit.compiler.targets.nvidia.roles import Crew, Roles, roles_of
from tilekit.errors import OutOfResources

WAIT_FOR_PREVIOUS = "griddepcontrol.wait"
_EVERYONE = 1  # among the spare barriers, the first task's comes before this one, and the other tasks' follow


def only_sets_up_before(tasks: Op) -> bool:
    """Whether all that comes before the tasks may run while the previous kernel still does."""
    before = takewhile(lambda op: op is not tasks, tasks.block)
    return all(op.kind.allocates or not op.effect for op in before)


def _meet(lowering: NvidiaLowering, roles: Roles) -> None:
    lowering.instruction(f"bar.sync {lowering.spare_barriers[_EVERYONE]}, {roles.warps * WARP_SIZE};")


def _begin(lowering: NvidiaLowering, roles: Roles, crew: Crew) -> None:
    _meet(lowering, roles)
    if crew.registers != roles.registers:
        change = "inc" if crew.registers > roles.registers else "dec"
        lowering.instruction(f"setmaxnreg.{change}.sync.aligned.u32 {crew.registers};")
    if lowering.tasks_wait:
        lowering.instruction(f"{WAIT_FOR_PREVIOUS};")


def _let_next_kernel_start(lowering: NvidiaLowering) -> None:
    """It may then set itself up wherever there is room. Its own wait still lasts until this kernel has ended."""
    if lowering.tasks_wait:
        lowering.instruction("griddepcontrol.launch_dependents;")


@contextmanager
def _among(lowering: NvidiaLowering, warps: range) -> Iterator[None]:
    code = lowering.code
    with code.only_if(code.pure(f"icmp ult i32 {code.add(lowering.warp, -warps.start)}, {len(warps)}")):
        yield


def branch_off(lowering: NvidiaLowering, roles: Roles) -> None:
    """Write all that the extra warps do."""
    code, op = lowering.code, roles.op
    code.origin = op.origin
    if (needed := _EVERYONE + len(op.blocks)) > len(lowering.spare_barriers):
        advice = "each task takes one, so use fewer tasks"
        raise OutOfResources(needed, len(lowering.spare_barriers), "numbered barriers", advice)
    for crew in roles.crews[1:]:
        with _among(lowering, crew.warps):
            prefetch_maps(lowering, (each for task, _ in crew.tasks for each in op.blocks[task].walk()))
            _begin(lowering, roles, crew)
            for task, first in crew.tasks:
                with _among(lowering, range(first, first + op.attrs["warps"][task])):
                    _run_task(lowering, op, task, first)
                    _let_next_kernel_start(lowering)
            if op.next is not None:
                _meet(lowering, roles)
            code.do("ret void")
            code.start(code.new_label("unreached"))


def _run_task(lowering: NvidiaLowering, op: Op, task: int, first_warp: int) -> None:
    block, saved = op.blocks[task], (lowering.thread, lowering.warps, lowering.barrier_number)
    lowering.thread = lowering.code.pure(f"sub i32 {lowering.thread}, {first_warp * WARP_SIZE}")
    lowering.warps, lowering.barrier_number = op.attrs["warps"][task], lowering.spare_barriers[_EVERYONE + task]
    needed = backward_slice(each for user in block.walk() for each in user.operands if not op.encloses(each))
    for outer in filter(needed.__contains__, lowering.kernel.body):
        if outer.kind is ttg.ALLOC_BARRIERS:
            lowering.tiles[outer.result] = [lowering.shared_address(outer.attrs["offset"])]
        else:
            lowering.lower(outer)
    lowering.run(block)
    lowering.thread, lowering.warps, lowering.barrier_number = saved


@lowers(ttg.TASKS)
def _tasks(lowering: NvidiaLowering, op: Op) -> None:
    roles = roles_of(lowering.kernel)
    assert roles is not None and roles.op is op, "a kernel has one set of tasks"
    _begin(lowering, roles, roles.crews[0])
    prefetch_maps(lowering, op.blocks[0].walk())
    lowering.run(op.blocks[0])
    if op.next is not None:
        _meet(lowering, roles)
