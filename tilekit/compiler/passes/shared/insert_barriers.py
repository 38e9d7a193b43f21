"""Barriers, wherever one thread might otherwise touch memory that another has yet to finish with.

The walk keeps the set of accesses made since the last barrier, and puts a new barrier before any access that
conflicts with one of them. Asynchronous work joins the set only at the op that waits for it, because
a barrier before that proves nothing.

Global memory takes part too, so that a program's accesses happen in the order in which it makes them. Two of them need
no barrier if their footprints show that each address stays with one thread, or if they go through different arguments,
which the launch then checks for overlap.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from tilekit.compiler.analysis.aliasing import (
    is_argument,
    parameters_reached,
    rely_on,
    separating,
    separating_from,
    touches_global,
    writers_among,
)
from tilekit.compiler.analysis.buffers import allocations_of
from tilekit.compiler.analysis.footprints import Footprint, footprint_of
from tilekit.compiler.analysis.scratch import exchanges_of, layout_of
from tilekit.compiler.dialects import scf, tt, ttg
from tilekit.compiler.ir import Block, Builder, Effect, Kernel, Op, OpDef
from tilekit.compiler.ir.premises import UNBOUNDED, Apart
from tilekit.compiler.layout import RegisterLayout
from tilekit.compiler.passes.shared.allocate_shared import bytes_of


class _Shared(NamedTuple):
    bytes: range
    writes: bool
    pipelined: Op | None = None  # an allocation whose accesses the pipeliner has already ordered


class _Global(NamedTuple):
    parameters: frozenset[int] | None
    writes: bool
    layout: RegisterLayout | None  # none for a bulk copy, or one of whole rows
    footprint: Footprint | None
    commutes_as: Hashable  # updates whose results nobody sees may come in any order, if this is the same


_Touch = _Shared | _Global


class _State(NamedTuple):
    recent: frozenset[_Touch] = frozenset()
    in_flight: frozenset[tuple[OpDef, _Touch]] = frozenset()  # each with the kind of op that waits for it

    def merged(self, other: _State) -> _State:
        return _State(self.recent | other.recent, self.in_flight | other.in_flight)

    def after_iteration_of(self, loop: Op) -> _State:
        def aged(access: _Touch) -> _Touch:
            if isinstance(access, _Global) and access.footprint:
                return access._replace(footprint=access.footprint.after_iteration_of(loop))
            return access

        if "over_programs" in loop.attrs:
            return self._replace(recent=frozenset(each for each in self.recent if isinstance(each, _Shared)))
        return _State(frozenset(map(aged, self.recent)), frozenset((wait, aged(each)) for wait, each in self.in_flight))


def insert_barriers(kernel: Kernel) -> None:
    """Make threads wait for one another where they share memory, and nowhere else."""
    _order_bulk_copies(kernel)
    walk = _Walk(kernel)
    walk.block(kernel.body, _State())
    rely_on(kernel, (pair for pairs in walk.premises.values() for pair in pairs))


def _is_users_bulk_copy(op: Op) -> bool:
    """The passes that make such copies have shown that they meet no other access."""
    return op.kind.through_window and op.kind.asynchronous and not op.attrs.get("pipelined")


def _order_bulk_copies(kernel: Kernel) -> None:
    """A bulk copy reaches memory by another path than threads do, so a barrier alone does not order the two."""
    ops = kernel.walk()
    for copy in filter(_is_users_bulk_copy, ops):
        is_store, repeats = copy.kind is ttg.BULK_STORE, any(each.kind is not ttg.TASKS for each in copy.ancestors())
        others = [op for op in ops if touches_global(op) and (op is not copy or repeats)]
        others = others if is_store else writers_among(others)
        if (premises := separating_from(kernel, copy, others)) is not None:
            rely_on(kernel, premises)
            continue
        premises = separating_from(kernel, copy, (op for op in others if op.kind.through_pointers))
        rely_on(kernel, premises or ())
        if premises is None:
            copy.attrs["fenced"] = True
        for wait in (op for op in ops if is_store and op.kind is ttg.BULK_WAIT):
            wait.attrs["written"] = True


def _ordered_if(kernel: Kernel, earlier: _Touch, later: _Touch) -> list[Apart] | None:
    """The premises under which two accesses need no barrier between them. None if they need one in any case."""
    if not (earlier.writes or later.writes):
        return []
    if isinstance(earlier, _Shared) and isinstance(later, _Shared):
        overlap = earlier.bytes.start < later.bytes.stop and later.bytes.start < earlier.bytes.stop
        return None if overlap and (earlier.pipelined is None or earlier.pipelined is not later.pipelined) else []
    if isinstance(earlier, _Global) and isinstance(later, _Global):
        return _global_ordered_if(kernel, earlier, later)
    return []


def _global_ordered_if(kernel: Kernel, earlier: _Global, later: _Global) -> list[Apart] | None:
    # Of the threads that hold copies, only the first writes. So a scalar is always written by the same thread.
    layout = earlier.layout
    is_alike = layout and layout == later.layout and not (layout.copies and earlier.writes != later.writes)
    if (is_alike and layout and not layout.shape) or (earlier.commutes_as and earlier.commutes_as == later.commutes_as):
        return []
    one, other = earlier.footprint, later.footprint
    premises = separating(kernel, earlier.parameters, later.parameters)
    if one is None or other is None:
        return premises
    is_in_step = is_alike and one.is_in_step_with(other)
    if one.root is other.root:
        return [] if is_in_step or one.misses(other) else premises
    sizes = {each.root.type.dtype.element_ty.itemsize for each in (one, other)}
    if premises and is_in_step and is_argument(one.root) and is_argument(other.root) and len(sizes) == 1:
        # An update in place is safe too. So is any overlap that is farther off than one program reaches.
        return [premises[0]._replace(reach=one.span * max(1, *sizes) if one.has_offsets_of(other) else UNBOUNDED)]
    return premises


class _Walk:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.builder = kernel, Builder(kernel)
        self.accesses = {op: self._accesses_of(op) for op in kernel.walk()}
        self.premises: dict[Op, list[Apart]] = {}  # under which each op needs no barrier

    def _bytes(self, op: Op) -> range:
        return range(op.attrs["offset"], op.attrs["offset"] + bytes_of(op, self.kernel))

    def _accesses_of(self, op: Op) -> list[_Touch]:
        found: list[_Touch] = []
        if "offset" in op.attrs:
            found.append(_Shared(self._bytes(op), True))
        if op.kind.through_pointers:
            pointers, writes = op.pointer, bool(op.effect & Effect.WRITES_GLOBAL)
            is_blind = op.kind is tt.ATOMIC and not op.result.users and op.attrs["kind"] != "xchg"
            commutes_as = (op.attrs["kind"], op.result.type.dtype) if is_blind else None
            layout = None if op.optional("lengths") else layout_of(pointers.type, op, self.kernel)
            found.append(_Global(parameters_reached(op), writes, layout, footprint_of(pointers), commutes_as))
        elif _is_users_bulk_copy(op):
            found.append(_Global(parameters_reached(op), op.kind is ttg.BULK_STORE, None, None, None))
        if op.kind.effect and not op.blocks and not op.kind.terminator:
            for operand in op.operands:
                writes = bool(op.kind.effect & Effect.WRITES_SHARED) and operand.type != ttg.BARRIER_TYPE
                for each in allocations_of(operand) if operand.type.is_shared else ():
                    found.append(_Shared(self._bytes(each), writes, each if each.attrs.get("pipelined") else None))
        return found

    def _needs_barrier(self, op: Op, state: _State) -> bool:
        if op.attrs.get("sem") in ("release", "acq_rel") and op.pointer.type.numel == 1:
            # One thread releases on behalf of all, so all must have finished.
            own = self.accesses[op]
            if any(isinstance(earlier, _Global) and earlier not in own for earlier in state.recent):
                return True
        premises = []
        for later in self.accesses.get(op, ()):
            for earlier in state.recent:
                if (needed := _ordered_if(self.kernel, earlier, later)) is None:
                    return True
                premises += needed
        self.premises[op] = premises
        return False

    def block(self, block: Block, state: _State) -> _State:
        for op in block:
            if op.kind is ttg.TASKS:
                for task in op.blocks:
                    self.block(task, _State())
                state = state._replace(recent=frozenset())
            elif op.kind is scf.IF:
                state = self.block(op.blocks[0], state).merged(self.block(op.blocks[1], state))
            elif op.kind.loop:
                state = self._loop(op, state)
            else:
                state = self._step(op, self._guarded(op, [op], state))
        return state

    def _guarded(self, op: Op, ops: list[Op], state: _State) -> _State:
        self.premises.pop(op, None)
        if not state.recent or not any(self._needs_barrier(each, state) for each in ops):
            return state
        self.builder.before(op).create(tt.BARRIER, implied=True)
        return state._replace(recent=frozenset())

    def _loop(self, loop: Op, state: _State) -> _State:
        # A conflict with what came before the loop is settled once, outside it.
        state = self._guarded(loop, loop.walk(), state)
        while True:
            merged = current = state
            for block in loop.blocks:
                current = self.block(block, current)
                merged = merged.merged(current.after_iteration_of(loop))
            if merged == state:
                return state
            state = merged

    def _step(self, op: Op, state: _State) -> _State:
        recent, in_flight = state
        accesses = self.accesses.get(op, [])
        if op.kind is tt.BARRIER:
            return _State(frozenset(), in_flight)
        if op.kind in ttg.WAITS:
            return _State(recent, in_flight | {(ttg.WAITS[op.kind], access) for access in accesses})
        if op.kind in ttg.WAITS.values():
            awaited = {entry for entry in in_flight if entry[0] is op.kind}
            remaining = in_flight if op.attrs["pending"] else in_flight - awaited
            return _State(recent | {access for _, access in awaited}, remaining)
        if op.kind in (ttg.ALLOC, ttg.BULK_LOAD, ttg.CLUSTER_SEND):
            return state  # the one writes nothing yet; the others have barriers of their own
        has_scratch = "offset" in op.attrs and not op.kind.allocates
        if has_scratch and not any(exchange.within_warps for exchange in exchanges_of(op, self.kernel)):
            return _State(frozenset([_Shared(self._bytes(op), False)]), in_flight)
        return _State(recent | set(accesses), in_flight)
