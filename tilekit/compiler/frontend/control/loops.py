"""`for` and `while`. A variable that exists before a loop and is assigned in it is carried between iterations.

A loop is first built for the values that enter it. If its body leaves one that their form cannot hold, such as a
block pointer with other strides, it is built again with those widened. Widening only forgets, so this ends.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from tilekit.compiler.dialects import dbg, scf, tt
from tilekit.compiler.frontend.builtins.control import LoopRange, StaticRange
from tilekit.compiler.frontend.control.branches import branch, scalar_condition, unless_returned
from tilekit.compiler.frontend.control.joins import types_differ, widened
from tilekit.compiler.frontend.emitter import MAX_OPS, LimitExceeded, Mistake
from tilekit.compiler.frontend.source import hir
from tilekit.compiler.frontend.state import RETURNED, Evaluation, OutOfScope
from tilekit.compiler.frontend.values.aggregates import decayed, leaves, tiles_in, with_tiles
from tilekit.compiler.frontend.values.promotion import common_integer, convert
from tilekit.compiler.frontend.values.symbols import ERROR, UNKNOWN, Opaque, Symbol, is_known
from tilekit.compiler.frontend.values.tile import Tile, describe, emit, emit_effect, to_tile
from tilekit.compiler.ir import Block, Op, Value
from tilekit.diagnostics import Related, Span
from tilekit.language import dtypes

_LONGEST_STATIC_UNROLL = 64  # the editor looks at a longer loop's body just once
_MOST_STATIC_OPS = 5_000  # and at every loop's, once the kernel has grown this large


def run_for(state: Evaluation, node: hir.For) -> None:
    iterable = state.evaluate(node.iterable)
    state.emitter.span = node.span
    if isinstance(iterable, LoopRange):
        _counted_loop(state, node, iterable)
    elif isinstance(iterable, StaticRange):
        _unrolled_loop(state, node, iterable)
    else:
        if not isinstance(iterable, Opaque):
            message = f"a kernel can loop over `range`, `tl.range` or `tl.static_range`, not over {describe(iterable)}"
            iterable = state.report(Mistake("bad-loop", message), node.iterable.span)
        _look_once(state, node, iterable)


def _look_once(state: Evaluation, node: hir.For, index: Any) -> None:
    def iteration() -> None:
        state.bind(node.target.name, index, node.target.span)
        state.run(node.body)

    branch(state, UNKNOWN, node.span, iteration, lambda: None)


def _unrolled_loop(state: Evaluation, node: hir.For, bounds: StaticRange) -> None:
    if any(isinstance(bound, Symbol) for bound in (bounds.start, bounds.stop, bounds.step)):
        return _look_once(state, node, Symbol(node.target.name))
    indices = range(bounds.start, bounds.stop, bounds.step)
    if indices[MAX_OPS:]:
        raise LimitExceeded(f"this loop would be unrolled more than {MAX_OPS:,} times")
    is_costly = len(indices) > _LONGEST_STATIC_UNROLL or len(state.emitter.kernel.origins) > _MOST_STATIC_OPS
    if state.mode.is_static and is_costly:
        return _look_once(state, node, Symbol(node.target.name))

    def iteration() -> None:
        state.emitter.span = node.span
        state.emitter.new_origin()  # so that iterations which emit nothing count towards the limit too
        _mark_statement(state)
        state.bind(node.target.name, index, node.target.span)
        state.run(node.body)

    for index in indices:  # noqa: B007
        unless_returned(state, node.span, iteration)
    return None


def _mark_statement(state: Evaluation) -> None:
    if state.mode.keeps_statements:
        emit_effect(dbg.STATEMENT, [])


class _Carried:
    """The variables that one loop carries."""

    def __init__(self, state: Evaluation, span: Span, assigned: Sequence[str]) -> None:
        self.state, self.span, self.assigned = state, span, assigned
        variables = state.frame.variables
        live = [name for name in assigned if name in variables and not isinstance(variables[name], OutOfScope)]
        self.initial = {name: decayed(variables[name], only_specialized=True) for name in live}
        self.final: dict[str, Any] = {}
        self.failed: set[str] = set()

    @property
    def values(self) -> list[Value]:
        return [tile.value for tile in tiles_in(tuple(self.initial.values()))]

    def settle(self, build: Callable[[], Op]) -> Op:
        """The loop that `build` makes, once what enters it can hold what an iteration leaves."""
        while True:
            loop = build()
            wider = {name: widened(initial, self.final[name]) for name, initial in self.initial.items()}
            if self.failed or all(wider[name] is initial for name, initial in self.initial.items()):
                return loop
            loop.erase()
            self.initial = wider

    def bind(self, values: Sequence[Value]) -> None:
        rebuilt = with_tiles(tuple(self.initial.values()), map(Tile, values))
        for name, value in zip(self.initial, rebuilt, strict=True):
            self.state.bind(name, ERROR if name in self.failed else value)

    @contextmanager
    def scope(self, block: Block) -> Iterator[None]:
        frame = self.state.frame
        outer, frame.variables = frame.variables, dict(frame.variables)
        frame.loop_depth += 1
        try:
            with self.state.emitter.inside(block):
                self.bind([block.add_argument(value.type) for value in self.values])
                yield
        finally:
            frame.variables = outer
            frame.loop_depth -= 1

    def run_body(self, body: tuple[hir.Node, ...]) -> None:
        state = self.state
        undecided_before = state.undecided_count
        state.run(body)
        state.emitter.span = self.span
        yielded = []
        for name, initial in self.initial.items():
            final = self.final[name] = widened(state.frame.variables[name], initial)
            is_certain = state.undecided_count == undecided_before or isinstance(initial, Tile)
            # Only `static_range` can leave another number in a constexpr, and that one ends with the iteration.
            is_shadowed = isinstance(final, int) and not tiles_in(initial)
            if is_certain and not is_shadowed and types_differ(initial, final):
                self._report(name, initial, final)
            matches = len(tiles_in(final)) == len(tiles_in(initial))
            yielded += [tile.value for tile in tiles_in(final if matches else initial)]
            if any(leaf is ERROR for leaf in leaves(final)):
                self.failed.add(name)
        state.emitter.create(scf.YIELD, yielded)

    def _report(self, name: str, initial: Any, final: Any) -> None:
        self.failed.add(name)
        origins, notes = self.state.emitter.kernel.origins, []
        for value, verb in ((initial, "starts as"), (final, "becomes")):
            if isinstance(value, Tile) and value.value.op:
                notes.append(Related(origins[value.value.op.origin].span, f"`{name}` {verb} {value}"))
        message = f"`{name}` is {describe(initial)} before the loop, and {describe(final)} after one iteration"
        if isinstance(final, Tile) and isinstance(initial, Tile):
            shape = f"[{', '.join(getattr(size, 'text', str(size)) for size in final.shape)}]"
            instead = f"start it with the type that it ends with: `tl.full({shape}, ..., tl.{final.dtype.spelling})`"
        elif isinstance(initial, Tile) and isinstance(final, int):
            message = f"`{name}` is a run-time {describe(initial)} before the loop, and a constexpr inside it"
            instead = "if a `static_range` counts with it, give that counter a name of its own"
        else:
            instead = "a constexpr cannot change in a run-time loop; copy it to a new variable first"
        self.state.report(Mistake("loop-type", message, instead), self.span, notes)

    def finish(self, results: Sequence[Value], *also_ended: str) -> None:
        variables = self.state.frame.variables
        for name in (*self.assigned, *also_ended):
            variables.setdefault(name, OutOfScope(self.span, "inside this loop"))
        self.bind(results)


def _counted_loop(state: Evaluation, node: hir.For, bounds: LoopRange) -> None:
    descends = isinstance(bounds.step, int) and bounds.step < 0
    given = (bounds.stop, bounds.start, -bounds.step) if descends else (bounds.start, bounds.stop, bounds.step)
    tiles = [to_tile(bound) for bound in given]
    dtype = reduce(common_integer, [tile.dtype for tile in tiles if is_known(tile.dtype)] or [dtypes.int32])
    start, stop, step = (convert(tile, dtype) for tile in tiles)
    carried = _Carried(state, node.span, [name for name in node.assigned if name != node.target.name])

    def build() -> Op:
        body = Block([start.value.type])
        operands = [start.value, stop.value, step.value, *carried.values]
        loop = state.emitter.create(scf.FOR, operands, [value.type for value in carried.values], [body], **bounds.hints)
        with carried.scope(body):
            counter = Tile(body.arguments[0])
            state.bind(node.target.name, stop - (counter - start) if descends else counter, node.target.span)
            carried.run_body(node.body)
            if state.mode.keeps_statements:
                state.emitter.anchor = body.last
                _mark_statement(state)
        return loop

    carried.finish(carried.settle(build).results, node.target.name)


def run_while(state: Evaluation, node: hir.While) -> None:
    state.emitter.span = node.span
    carried = _Carried(state, node.span, node.assigned)
    carried.finish(carried.settle(partial(_while_loop, state, node, carried)).results)


def _while_loop(state: Evaluation, node: hir.While, carried: _Carried) -> Op:
    test, body = Block(), Block()
    loop = state.emitter.create(scf.WHILE, carried.values, [value.type for value in carried.values], [test, body])
    with carried.scope(test):
        _mark_statement(state)
        condition = state.evaluate(node.condition)
        state.emitter.span = node.span
        try:
            going = emit(tt.POISON, [], dtypes.int1, ()) if isinstance(condition, Opaque) else to_tile(condition)
            state.emitter.create(scf.CONDITION, [scalar_condition(going).value, *test.arguments])
        except Mistake as mistake:
            state.report(mistake, node.condition.span)
    with carried.scope(body):
        carried.run_body(node.body)
    return loop


def check_return_allowed(state: Evaluation) -> None:
    if state.frame.loop_depth and state.frame.variables[RETURNED] is not True:
        instead = "guard the rest of the body with an `if`, or use a `while` loop that stops"
        raise Mistake("return-in-loop", "a kernel cannot `return` from inside a run-time loop", instead)
