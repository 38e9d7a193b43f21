"""Run a slice of TTGIR for a few programs: only what some chosen values depend on, and only some iterations.

As in the interpreter, each value has a leading axis of programs, and an axis along which it does not vary has length 1.
Nothing is stored, and no address is checked. A *weight* says, for each program, how many real runs of a block this one
stands for: 0 in the arm of a branch that the program does not take, and 100 in one of ten samples of 1,000 iterations.
Between samples, a carried number that was stepped goes on in a straight line, and any other keeps its last value.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from tilekit.compiler.dialects import arith, scf, tt, ttg
from tilekit.compiler.dialects.arrays import numpy_dtype
from tilekit.compiler.dialects.axes import moved_axes
from tilekit.compiler.ir import Block, Kernel, Op, Value
from tilekit.interpreter.analysis.spinning import is_fixed, polls_of
from tilekit.interpreter.engine.batch import in_full
from tilekit.interpreter.engine.meanings import MEANINGS
from tilekit.interpreter.ops import elementwise, shapes  # noqa: F401 (importing them gives ops their meanings)
from tilekit.memory import Array
from tilekit.speed.contents import Contents, slice_of
from tilekit.speed.workload import Workload

OnAccess = Callable[[Op, Array, Array | None, Array], None]  # addresses, mask and weights
_STEPS = (arith.ADD, arith.SUB, tt.ADDPTR)
_NEED_NO_BATCH = (
    arith.CONSTANT,
    tt.POISON,
    tt.SPLAT,
    tt.BROADCAST,
    tt.HINT,
    ttg.CONVERT,
    tt.PERMUTE,
    tt.JOIN,
    tt.SPLIT,
)


class Walk:
    """`samples` has the most iterations to run at each depth of loops. With `corners`, a tile is its first element."""

    def __init__(
        self,
        kernel: Kernel,
        workload: Workload,
        contents: Contents,
        programs: Array,
        wanted: set[Value],
        samples: Sequence[int],
        on_access: OnAccess | None = None,
        corners: bool = False,
    ) -> None:
        self._workload, self._contents, self._programs, self._wanted = workload, contents, programs, wanted
        self._samples, self._on_access, self._corners = samples, on_access, corners
        self.counts: dict[Block, Array] = defaultdict(lambda: np.zeros(len(programs)))
        self.cut_short: dict[Op, int] = {}  # `while` loops whose end was not in sight, and the iterations counted
        self._tickets: dict[Op, int] = defaultdict(int)
        self._ops: dict[Block, list[Op]] = {}
        self._values: dict[Value, Array] = {}
        with np.errstate(all="ignore"):
            for parameter, number in zip(kernel.body.arguments, workload.numbers, strict=True):
                self._values[parameter] = np.array([number]).astype(numpy_dtype(parameter.type.dtype))
            self._run(kernel.body, np.ones(len(programs)), 0)

    def _matters(self, op: Op) -> bool:
        if op.kind.control_flow or op.kind is ttg.TASKS or (op.kind.access and self._on_access):
            return True
        return any(result in self._wanted for result in op.results)

    def _ops_in(self, block: Block) -> list[Op]:
        if block not in self._ops:
            self._ops[block] = list(filter(self._matters, block))
        return self._ops[block]

    def _run(self, block: Block, weight: Array, depth: int) -> None:
        self.counts[block] = self.counts[block] + weight
        for op in self._ops_in(block):
            if op.kind is scf.FOR:
                self._counted_loop(op, weight, depth)
            elif op.kind is scf.WHILE:
                self._while_loop(op, weight, depth)
            elif op.kind is scf.IF:
                self._branch(op, weight, depth)
            elif op.kind is ttg.TASKS:
                for task in op.blocks:
                    self._run(task, weight, depth)
            elif op.kind.access:
                self._access(op, weight)
            else:
                self._values.update(zip(op.results, self._computed(op), strict=True))

    def _get(self, op: Op, values: Sequence[Value]) -> Sequence[Any]:
        """Those that flow to the results of `op`, with None for each that is not wanted."""
        pairs = zip(values, op.results, strict=True)
        return [self._values.get(value) if result in self._wanted else None for value, result in pairs]

    def _set(self, values: Sequence[Value], arrays: Sequence[Array | None]) -> None:
        self._values.update((each, array) for each, array in zip(values, arrays, strict=True) if array is not None)

    def _branch(self, op: Op, weight: Array, depth: int) -> None:
        condition, results = self._values[op.operand("condition")], []
        for arm, share in zip(op.blocks, (weight * condition, weight * ~condition), strict=True):
            if share.any():
                self._run(arm, share, depth)
                results.append(self._get(op, arm.terminator.operands))
        self._set(op.results, _chosen(condition, results[0], results[-1]))

    def _counted_loop(self, op: Op, weight: Array, depth: int) -> None:
        (body,), (start, stop, step) = op.blocks, (self._values[each] for each in op.operands[: scf.FOR_BOUNDS])
        distance = stop.astype(np.int64) - start.astype(np.int64)
        trips = np.where(weight > 0, np.maximum(0, -(-distance // np.maximum(step.astype(np.int64), 1))), 0)
        carried = self._get(op, op.variadic("carried"))
        if not self._ops_in(body) and all(each is None for each in carried):
            self.counts[body] = self.counts[body] + weight * trips
            return
        longest = int(trips.max())
        count = min(longest, self._samples[min(depth, len(self._samples) - 1)])
        is_stepped = [bool(each.made_by(*_STEPS)) for each in body.terminator.operands]
        for sample in range(count):
            first, end = sample * longest // count, (sample + 1) * longest // count
            share = np.clip(trips - first, 0, end - first)
            self._values[body.arguments[0]] = (start + step.astype(np.int64) * first).astype(start.dtype)
            self._set(body.arguments[1:], carried)
            self._run(body, weight * share, depth + 1)
            after = self._get(op, body.terminator.operands)
            if end - first > 1:
                after = [
                    _extrapolated(old, new, share) if stepped and old is not None else new
                    for old, new, stepped in zip(carried, after, is_stepped, strict=True)
                ]
            carried = _chosen(share > 0, after, carried)
        self._set(op.results, carried)

    def _while_loop(self, op: Op, weight: Array, depth: int) -> None:
        test, body = op.blocks
        most = 4 * self._samples[min(depth, len(self._samples) - 1)]
        carried, gap = self._get(op, op.operands), None
        for iteration in range(most + 1):
            self._set(test.arguments, carried)
            self._run(test, weight, depth + 1)
            condition, *passed = test.terminator.operands
            carried = _chosen(weight > 0, self._get(op, passed), carried)
            weight = weight * self._values[condition]
            if not weight.any():
                break
            before, gap = gap, self._gap(condition)
            if before is not None and (before == gap).all() and _is_polled(op, condition):
                break  # a wait for another program, which the walk does not run, ends at the first look
            if iteration == most:
                if gap is None or before is None or not (before > gap)[(weight > 0)[: len(gap)]].all():
                    self.cut_short[op] = most + 1
                else:
                    weight = weight * np.maximum(1, np.ceil(gap / np.maximum(before - gap, 1e-30)))
                self.counts[test] = self.counts[test] + weight
            self._set(body.arguments, carried)
            self._run(body, weight, depth + 1)
            carried = _chosen(weight > 0, self._get(op, body.terminator.operands), carried)
        self._set(op.results, carried)

    def _gap(self, condition: Value) -> Array | None:
        """How far apart the two sides of a loop's test are, for each program."""
        if (comparison := condition.made_by(arith.CMP)) is None:
            return None
        left, right = (self._values[each].astype(np.float64) for each in comparison.operands)
        return np.broadcast_to(np.abs(left - right), len(self._programs))

    def _access(self, op: Op, weight: Array) -> None:
        addresses, mask = self._window(op) if op.kind.through_window else (self._values[op.pointer], None)
        mask = self._values[op.mask] if op.mask else mask
        if self._on_access:
            self._on_access(op, addresses, mask, weight)
        if not op.results or op.result not in self._wanted:
            return
        if op.kind.atomic:
            self._values[op.result] = self._old_value(op)
            return
        loaded, other = self._contents.read(op, addresses), op.optional("other")
        padding = self._values[other] if other else np.zeros((), loaded.dtype)
        self._values[op.result] = loaded if mask is None else np.where(mask, loaded, padding)

    def _old_value(self, op: Op) -> Array:
        """A lock is free at the first try, and a counter is drawn from by one program after another."""
        if op.kind is tt.ATOMIC_CAS:
            return self._values[op.operand("expected")]
        value = self._values[op.operand("value")]
        if op.attrs["kind"] != "add" or op.result.type.shape:
            return np.zeros_like(value)
        self._tickets[op] += 1
        drawn: Array = (self._programs + (self._tickets[op] - 1) * self._workload.blocks) * value
        return drawn.astype(value.dtype)

    def _window(self, op: Op) -> tuple[Array, Array | None]:
        type = ttg.copied_type(op)
        base, *axes = (
            self._values[each].astype(np.int64).reshape(-1, *[1] * type.rank) for each in tt.window_of(op).operands
        )
        addresses, masks = base, []
        for axis, length in enumerate(type.shape):
            size, stride, offset = axes[axis :: type.rank]
            indices = offset + np.arange(1 if self._corners else length).reshape(-1, *[1] * (type.rank - axis - 1))
            addresses = addresses + indices * stride * type.element_bytes
            masks += [(indices >= 0) & (indices < size)] * (axis in op.attrs["checked"])
        return addresses, reduce(np.logical_and, masks) if masks else None

    def _computed(self, op: Op) -> Sequence[Array]:
        kind, grid = op.kind, self._workload.grid
        if kind is tt.PROGRAM_ID:
            return [(self._programs // math.prod(grid[: op.attrs["axis"]]) % grid[op.attrs["axis"]]).astype(np.int32)]
        if kind is ttg.BLOCK_ID:
            return [self._programs.astype(np.int32)]
        if kind is ttg.NUM_BLOCKS:
            return [np.array([self._workload.blocks], np.int32)]
        if kind is tt.NUM_PROGRAMS:
            return [np.array([grid[op.attrs["axis"]]], np.int32)]
        if kind is tt.RANGE:
            return [op.attrs["start"] + np.arange(1 if self._corners else op.result.type.numel, dtype=np.int32)[None]]
        operands = [self._values.get(each) for each in op.operands]
        if not any(each is None for each in operands):
            if kind.meaning:
                return [np.asarray(kind.meaning(op, *operands))]
            if kind is tt.RESHAPE and self._corners and moved_axes(op) is None:
                flat = operands[0].reshape(len(operands[0]), -1)  # type: ignore[union-attr, arg-type]
                return [flat[:, 0].reshape(-1, *[1] * op.result.type.rank)]
            if kind in _NEED_NO_BATCH or kind is tt.RESHAPE or (kind is tt.GATHER and not self._corners):
                results = MEANINGS[kind](None, op, *operands)
                return results if isinstance(results, list) else [results]
            if kind.combines and (combined := self._combined(op, operands[0])) is not None:  # type: ignore[arg-type]
                return [combined]
        # A dot, a buffer's contents and the like: a branch or an address seldom depends on them.
        return [np.zeros((1,) * (1 + each.type.rank), numpy_dtype(each.type.dtype)) for each in op.results]

    def _combined(self, op: Op, source: Array) -> Array | None:
        steps = list(op.blocks[0])[:-1]
        if len(op.operands) > 1 or len(steps) != 1 or steps[0].kind not in arith.UFUNCS:
            return None
        ufunc, axis = arith.ufunc_of(steps[0]), op.attrs["axis"] + 1
        whole = source if self._corners else in_full(source, op.operands[0].type.shape)
        result: Array = (ufunc.reduce if op.kind is tt.REDUCE else ufunc.accumulate)(whole, axis)
        return result.astype(source.dtype)


def _per_program(numbers: Array, like: Array) -> Array:
    return numbers.reshape(-1, *[1] * (like.ndim - 1))


def _chosen(condition: Array, first: Sequence[Any], second: Sequence[Any]) -> Sequence[Any]:
    if first is second or condition.all():
        return first
    pairs = zip(first, second, strict=True)
    return [
        one if one is None or other is None else np.where(_per_program(condition, one), one, other)
        for one, other in pairs
    ]


def _extrapolated(old: Array, new: Array, steps: Array) -> Array:
    same = steps[:1] if (steps == steps[0]).all() else steps
    moved: Array = old + (new - old) * _per_program(same, new).astype(new.dtype)
    return moved


def _is_polled(loop: Op, condition: Value) -> bool:
    polls = (each for each in polls_of(loop) if each.kind.access and is_fixed(loop, each.pointer))
    return not slice_of([condition]).isdisjoint(result for poll in polls for result in poll.results)
