"""Roughly how many registers a thread needs at once."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.analysis.scratch import layout_of
from tilekit.compiler.analysis.slices import loops_between
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.ir import Kernel, Op, Value

_WORD_BYTES = 4
_COPIES = (arith.CONSTANT, tt.SPLAT, tt.BROADCAST, tt.POISON)


def peak_registers(kernel: Kernel) -> int:
    """Counts tiles of floats only: the assembler makes indices and masks again where it is short of room."""
    ops = kernel.walk()
    start = {op: index for index, op in enumerate(ops)}
    end = {op: start[op.walk()[-1]] for op in ops}
    changes = [0] * (len(ops) + 1)
    for op in ops:
        arguments = [each for block in op.blocks for each in block.arguments]
        for value in () if op.kind in _COPIES else (*op.results, *arguments):
            type = value.type
            if value.users and type.shape and type.dtype.is_floating() and not type.is_shared:
                words = type.distribution.per_thread * type.element_bytes // _WORD_BYTES
                changes[end[op] if value.op else start[op]] += words
                changes[max(end[user.ancestor_in(value.block) or user] for user in value.users)] -= words
    return max(accumulate(changes))


def bytes_held_across(op: Op, kernel: Kernel) -> int:
    """Of the tiles of floats that are made before `op` and needed after it. They need not have layouts."""
    ops = kernel.walk()
    earlier, later = ops[: ops.index(op)], {*ops[ops.index(op) + 1 :]}
    makers = [other for other in earlier if other.kind not in _COPIES and other not in op.ancestors()]
    made = [each for maker in makers for each in maker.results]
    made += [each for holder in op.ancestors() for block in holder.blocks for each in block.arguments]

    def is_needed_again(value: Value) -> bool:
        loops = loops_between(value, op)
        return any(user in later or not {*loops}.isdisjoint(user.ancestors()) for user in value.users)

    floats = (each for each in made if each.type.shape and each.type.dtype.is_floating())
    return sum(tile_bytes(each.type) for each in floats if is_needed_again(each))


def registers_of(load: Op, kernel: Kernel) -> int:
    """To keep what `load` gives. Each instruction takes a whole register, however narrow."""
    count = layout_of(load.result.type, load, kernel).per_thread
    return int(max(count // load.attrs.get("width", 1), count * load.result.type.element_bytes // _WORD_BYTES))


def registers_for(tiles: Iterable[Value], kernel: Kernel) -> int:
    """To hold `tiles`, before they have layouts. Buffers take none."""
    size = sum(tile_bytes(tile.type) for tile in tiles if not tile.type.is_shared)
    return size // (_WORD_BYTES * kernel.thread_count)
