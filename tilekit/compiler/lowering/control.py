"""Branches and loops. Narrow elements are packed into words to pass through them, which saves registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tilekit.compiler.dialects import arith, scf, tt, ttg
from tilekit.compiler.ir import Op
from tilekit.compiler.lowering.llvm import Code, Ref, type_of, width_of, word_for
from tilekit.compiler.lowering.state import Lowering, Refs, lowers
from tilekit.language import dtypes


class _Carried:
    """The values that flow through one branch or loop, as a flat list of LLVM values."""

    def __init__(self, lowering: Lowering, op: Op) -> None:
        self.code = lowering.code
        self.tiles = [
            (1, "i32") if each.type.is_shared else (lowering.layout(each, op).per_thread, type_of(each.type.dtype))
            for each in op.results
        ]
        self.types: list[str] = []
        for count, type in self.tiles:
            word, packed = word_for(count, type) if self._packs(count, type) else (type, 1)
            self.types += [word] * (count // packed)

    @staticmethod
    def _packs(count: int, type: str) -> bool:
        return count > 1 and width_of(type) in (8, 16)

    def leaving(self, tiles: Sequence[Refs]) -> tuple[list[Ref], str]:
        """The values, and the block that they come from."""
        flat: list[Ref] = []
        for tile, (count, type) in zip(tiles, self.tiles, strict=True):
            flat += self.code.pack(tile, type)[0] if self._packs(count, type) else tile
        return flat, self.code.block

    def phis(self, arrival: tuple[list[Ref], str]) -> tuple[list[Ref], list[int]]:
        values, block = arrival
        names: list[Ref] = [self.code.new_name() for _ in values]
        rows = zip(names, self.types, values, strict=True)
        return names, [self.code.do(f"{name} = phi {type} [{value}, %{block}]") for name, type, value in rows]

    def also_from(self, places: list[int], arrival: tuple[list[Ref], str]) -> None:
        for place, value in zip(places, arrival[0], strict=True):
            self.code.extend(place, f", [{value}, %{arrival[1]}]")

    def arriving(self, flat: list[Ref]) -> list[Refs]:
        tiles, start = [], 0
        for count, type in self.tiles:
            taken = count // word_for(count, type)[1] if self._packs(count, type) else count
            words = flat[start : start + taken]
            tiles.append(self.code.unpack(words, count, type) if self._packs(count, type) else words)
            start += taken
        return tiles

    def joined(self, first: tuple[list[Ref], str], second: tuple[list[Ref], str]) -> list[Refs]:
        names, places = self.phis(first)
        self.also_from(places, second)
        return self.arriving(names)


@lowers(scf.IF)
def _branch(lowering: Lowering, op: Op, condition: Refs) -> list[Refs]:
    code, carried = lowering.code, _Carried(lowering, op)
    *arms, done = map(code.new_label, ("then", "else", "done"))
    code.do(f"br i1 {condition[0]}, label %{arms[0]}, label %{arms[1]}")
    arrivals = []
    for label, block in zip(arms, op.blocks, strict=True):
        code.start(label)
        with code.scope():
            arrivals.append(carried.leaving(lowering.run(block)))
        code.do(f"br label %{done}")
    code.start(done)
    return carried.joined(*arrivals)


def mended(lowering: Lowering, op: Op, tile: Refs, is_right: Ref, mend: Callable[[], Refs]) -> list[Refs]:
    """The result of `op`: `tile`, but for the few threads that branch off to mend it."""
    code, carried = lowering.code, _Carried(lowering, op)
    usual, rare, done = carried.leaving([tile]), code.new_label("then"), code.new_label("done")
    code.do(f"br i1 {is_right}, label %{done}, label %{rare}")
    code.start(rare)
    with code.scope():
        changed = carried.leaving([mend()])
    code.do(f"br label %{done}")
    code.start(done)
    return carried.joined(usual, changed)


def _may_wrap(loop: Op) -> bool:
    stop, step = (arith.constant_of(loop.operand(name)) for name in ("stop", "step"))
    return step != 1 and (
        stop is None or step is None or stop + step > loop.operand("start").type.dtype.get_int_max_value()
    )


def _starts_at_zero_or_more(loop: Op) -> bool:
    start = arith.constant_of(loop.operand("start"))
    return start >= 0 if start is not None else loop.operand("start").made_by(tt.PROGRAM_ID, ttg.BLOCK_ID) is not None


def _last_to_go_on(code: Code, dtype: dtypes.dtype, stop: Ref, step: Ref) -> Ref:
    """`stop - step`, or the least number if that is less."""
    type, sign = type_of(dtype), "s" if dtype.is_int_signed() else "u"
    least = code.pure(f"add {type} {step}, {dtype.get_int_min_value()}")
    return code.pure(f"sub {type} {code.call(f'llvm.{sign}max.{type}', type, [(type, stop), (type, least)])}, {step}")


@lowers(scf.FOR)
def counted_loop(lowering: Lowering, op: Op, start: Refs, stop: Refs, step: Refs, *initial: Refs) -> list[Refs]:
    code, carried, dtype = lowering.code, _Carried(lowering, op), op.operand("start").type.dtype
    type = type_of(dtype)
    body, done = map(code.new_label, ("loop", "done"))
    sign = "s" if dtype.is_int_signed() else "u"

    def go_on(counter: Ref, limit: Ref, sign: str) -> None:
        runs = code.pure(f"icmp {sign}lt {type} {counter}, {limit}")
        code.do(f"br i1 {runs}, label %{body}, label %{done}")

    # The last step may pass the largest number. Unsigned, a counter that is never negative has room for that.
    # Any other is tested before its step.
    has_room = sign == "s" and _starts_at_zero_or_more(op)
    limit = None if has_room or not _may_wrap(op) else _last_to_go_on(code, dtype, stop[0], step[0])
    first = carried.leaving(initial)
    go_on(start[0], stop[0], sign)
    code.start(body)
    counter = code.new_name()
    counter_place = code.do(f"{counter} = phi {type} [{start[0]}, %{first[1]}]")
    names, places = carried.phis(first)
    with code.scope():
        again = carried.leaving(lowering.run(op.blocks[0], [[counter], *carried.arriving(names)]))
        following = code.pure(f"add {type} {counter}, {step[0]}")
        if limit is None:
            go_on(following, stop[0], "u" if has_room and _may_wrap(op) else sign)
        else:
            go_on(counter, limit, sign)
    code.extend(counter_place, f", [{following}, %{again[1]}]")
    carried.also_from(places, again)
    code.start(done)
    return carried.joined(first, again)


@lowers(scf.WHILE)
def _while_loop(lowering: Lowering, op: Op, *initial: Refs) -> list[Refs]:
    code, carried = lowering.code, _Carried(lowering, op)
    test, body, done = map(code.new_label, ("test", "loop", "done"))
    first = carried.leaving(initial)
    code.do(f"br label %{test}")
    code.start(test)
    names, places = carried.phis(first)
    condition, *passed = lowering.run(op.blocks[0], carried.arriving(names))
    code.do(f"br i1 {condition[0]}, label %{body}, label %{done}")
    code.start(body)
    with code.scope():
        carried.also_from(places, carried.leaving(lowering.run(op.blocks[1], passed)))
    code.do(f"br label %{test}")
    code.start(done)
    return passed


@lowers(tt.BARRIER)
def _barrier(lowering: Lowering, op: Op) -> None:
    lowering.barrier()
