"""The layouts in which tensor cores take their operands and give their results.

Both `mma` and `wgmma` split a product into 16-row pieces, one for a warp. Lane `l` works on rows `l / 4` and
`l / 4 + 8`. In the result it holds columns `2 * (l % 4)` and the next, of each 8. In an operand it holds the
`l % 4`th 4-byte word, of each 16 bytes along K. So a float16 result is already laid out as a left operand.

A float32 result is not, but the order of K does not matter if both operands of an `mma` have the same. In the *paired*
order, a lane's two words of each 32 bytes are neighbours, as its columns of a result are.

A tile smaller than the instruction repeats: its missing bases are zero.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.layout.bits import Bases, Shape

ROWS, COLUMNS, DEPTH_BYTES = 16, 8, 32  # of one `mma`
WARPS_IN_GROUP = 4
GROUP_ROWS = WARPS_IN_GROUP * ROWS
MOST_GROUP_COLUMNS = 256


def _fields(shape: Shape) -> tuple[Bases, Bases]:
    """The bases of the rows and of the columns, followed by zeros."""
    *_, rows, columns = bits.axis_bases(shape)
    return rows + (0,) * 5, columns + (0,) * 5


def _completed(shape: Shape, first: Sequence[int], lanes: Sequence[int], warps: Sequence[int]) -> RegisterLayout:
    """Registers take `first`, then every basis that is left."""
    every = (basis for field in reversed(bits.axis_bases(shape)) for basis in field)
    registers = dict.fromkeys(basis for basis in (*first, *every) if basis and basis not in (*lanes, *warps))
    return RegisterLayout(shape, tuple(registers), tuple(lanes), tuple(warps))


def result_fragment(shape: Shape, width: int = COLUMNS) -> Bases:
    """What one thread gets from one instruction of `width` columns, in the order of its registers."""
    rows, columns = _fields(shape)
    return columns[0], rows[3], *columns[3 : bits.log2(width)]


def _along_depth(depth: Bases, element_bytes: int, is_paired: bool) -> tuple[Bases, Bases, int]:
    """The bases of K that lie within a word, that tell lanes apart, and that gives a lane's second word."""
    word = bits.log2(4 // element_bytes)
    return ((), depth[1:3], depth[0]) if is_paired else (depth[:word], depth[word : word + 2], depth[word + 2])


def left_fragment(shape: Shape, element_bytes: int, is_paired: bool = False) -> Bases:
    rows, depth = _fields(shape)
    in_word, _, second = _along_depth(depth, element_bytes, is_paired)
    return *in_word, rows[3], second


def right_fragment(shape: Shape, element_bytes: int, is_paired: bool = False) -> Bases:
    in_word, _, second = _along_depth(_fields(shape)[0], element_bytes, is_paired)
    return *in_word, second


def _result(shape: Shape, warps: Sequence[int]) -> RegisterLayout:
    rows, columns = _fields(shape)
    return _completed(shape, result_fragment(shape), columns[1:3] + rows[:3], warps)


def warpgroup_result(shape: Shape, num_warps: int) -> RegisterLayout:
    """Groups of four warps share out the rows first, then the columns."""
    rows, columns = bits.axis_bases(shape)
    count = bits.log2(num_warps)
    return _result(shape, (rows[4:] + columns[:2:-1] + (0,) * count)[:count])


def warp_result(shape: Shape, num_warps: int, by_rows: bool) -> RegisterLayout:
    """Warps take parts as nearly square as can be, or with `by_rows`, whole rows."""
    *batch, rows, columns = bits.axis_bases(shape)
    spare_batch, spare_rows, spare_columns = [*sum(batch, ())], list(rows[4:]), list(columns[3:])
    warps = []
    for _ in range(bits.log2(num_warps)):
        prefers_rows = by_rows or len(spare_rows) + 1 >= len(spare_columns)
        spare = spare_batch or (spare_rows if prefers_rows else []) or spare_columns or spare_rows
        warps.append(spare.pop() if spare else 0)
    return _result(shape, warps)


def left_operand(result: RegisterLayout, shape: Shape, element_bytes: int, is_paired: bool = False) -> RegisterLayout:
    rows, depth = _fields(shape)
    lanes = _along_depth(depth, element_bytes, is_paired)[1] + rows[:3]
    warps = [bits.line_start(result.shape, basis, -1, shape) for basis in result.warps]
    return _completed(shape, left_fragment(shape, element_bytes, is_paired), lanes, warps)


def right_operand(result: RegisterLayout, shape: Shape, element_bytes: int, is_paired: bool = False) -> RegisterLayout:
    depth, columns = _fields(shape)
    lanes = _along_depth(depth, element_bytes, is_paired)[1] + columns[:3]
    warps = [bits.line_start(result.shape, basis, -2, shape) for basis in result.warps]
    return _completed(shape, right_fragment(shape, element_bytes, is_paired), lanes, warps)


def scalar_result(shape: Shape, num_warps: int, row_run: int = 1, column_run: int = 1) -> RegisterLayout:
    """For multiply-adds: each thread takes a patch as square as can be, which needs the fewest operands.

    A thread's rows, and its columns, come in runs that one read covers. The next lane has the next run, in other banks.
    """
    *batch, rows, columns = bits.axis_bases(shape)
    spare_batch = [*sum(batch, ())]
    spare_rows, spare_columns = (
        [*axis[: bits.log2(run)], *reversed(axis[bits.log2(run) :])]
        for axis, run in ((rows, row_run), (columns, column_run))
    )
    taken = []
    for _ in range(5 + bits.log2(num_warps)):
        spare = spare_batch or max(spare_rows, spare_columns, key=len)
        taken.append(spare.pop() if spare else 0)
    threads = sorted(taken, key=lambda basis: (not basis, basis))
    return _completed(shape, (), threads[:5], threads[5:])
