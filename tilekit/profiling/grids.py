"""A grid for a kernel that nothing launches: the smallest with which it writes the whole of a tensor."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from tilekit.compiler.dialects import tt
from tilekit.compiler.ir import Kernel, Op
from tilekit.compiler.pipeline import for_interpreter
from tilekit.compiler.targets import gpu_named
from tilekit.memory import Array
from tilekit.speed.accesses import addressing
from tilekit.speed.contents import Contents
from tilekit.speed.walk import Walk
from tilekit.speed.workload import Workload

_FARTHEST = 1 << 16  # programs that are tried along each axis
_Touched = dict[Op, tuple[Array, Array]]  # the addresses of each access's first run, and which of them are not masked


def _touched(kernel: Kernel, workload: Workload, programs: Array, corners: bool) -> _Touched:
    found: _Touched = {}

    def note(op: Op, addresses: Array, mask: Array | None, weights: Array) -> None:
        is_live = (weights > 0).reshape(-1, *[1] * (addresses.ndim - 1)) & (True if mask is None else mask)
        whole, is_live = np.broadcast_arrays(addresses, is_live)
        found.setdefault(op, (whole.reshape(len(programs), -1), is_live.reshape(len(programs), -1)))

    Walk(kernel, workload, Contents(kernel, workload), programs, addressing(kernel), (1,), note, corners)
    return found


def covering_grid(workload: Workload, given: set[str]) -> tuple[int, int, int]:
    """Each axis ends where an access is masked, leaves its tensor, or meets what another program touches.

    The access that decides is one that moves with the most axes, and if possible with a tensor of `given` shape.
    """
    kernel = for_interpreter(workload.source.clone())
    contents, ops = Contents(kernel, workload), kernel.walk()
    axes = sorted({op.attrs["axis"] for op in ops if op.kind is tt.PROGRAM_ID})
    if len(axes) == 1 and any(op.kind is tt.NUM_PROGRAMS for op in ops):
        sizes = {axes[0]: gpu_named(workload.target).model.multiprocessors}
    else:
        first = _touched(kernel, replace(workload, grid=(2, 2, 2)), np.array([0, 1, 2, 4]), corners=False)
        tensors = {op: tensor for op in first if (tensor := contents.tensor_of(op))}

        def fitness(op: Op) -> tuple[int, bool, bool]:
            corners = first[op][0][:, 0]
            return int((corners != corners[0]).sum()), tensors[op].name in given, op.kind.access != "load"

        op = max(tensors, key=fitness, default=None)
        sizes = {axis: _length(kernel, workload, axis, op, first, tensors[op].extent) for axis in axes} if op else {}
    return sizes.get(0, 1), sizes.get(1, 1), sizes.get(2, 1)


def _length(kernel: Kernel, workload: Workload, axis: int, op: Op, first: _Touched, extent: range) -> int:
    width, height, depth = (_FARTHEST if each == axis else 1 for each in range(3))
    along = _touched(kernel, replace(workload, grid=(width, height, depth)), np.arange(_FARTHEST), corners=True)
    if op not in along:
        return 1
    corners, is_live = (each[:, 0] for each in along[op])
    addresses, are_live = (np.delete(each, 1 + axis, 0) for each in first[op])
    has_ended = ~is_live | (corners >= extent.stop) | (corners < extent.start) | np.isin(corners, addresses[are_live])
    if has_ended[1:].any():
        return 1 + int(has_ended[1:].argmax())
    return min(len(extent) * (_FARTHEST - 1) // max(1, int(corners[-1] - corners[0])), 2**31 - 1)
