"""What a GPU adds to tiles: layouts, shared memory, asynchronous work, and warps with roles.

A value with a shared layout is a *buffer*: a reference to one tile in shared memory, or a *multi-buffer* of several,
which are its *stages*. *Barriers* come as a multi-buffer of int64 scalars. A barrier counts arrivals and bytes. When
all that it expects have come, its phase ends and the next begins; phases are named by their parity, and a new barrier
is in phase 0. A task arrives once, when all of its warps have.

The pipeliner writes these ops, and so do users of `tlx`. Both do so before tiles in registers have layouts.
"""

from __future__ import annotations

from tilekit.compiler.dialects.rules import gives, require, types_of
from tilekit.compiler.dialects.tt import (
    CALL,
    DOT_ATTRIBUTES,
    LOAD_ATTRIBUTES,
    WINDOW_ATTRIBUTES,
    Window,
    window_of,
)
from tilekit.compiler.ir import FLAG, Attribute, Block, Effect, Kernel, Op, TileType, Value, define
from tilekit.compiler.layout import RegisterLayout, SharedLayout
from tilekit.compiler.layout.shared import swizzled
from tilekit.language import dtypes

BARRIER_TYPE = TileType((), dtypes.int64, SharedLayout((), ()))
_FILLS = Effect.READS_GLOBAL | Effect.WRITES_SHARED
_DRAINS = Effect.READS_SHARED | Effect.WRITES_GLOBAL

_COUNT = Attribute(int, required=True)
_GROUP = {"group": Attribute(int)}  # ties buffers that a pass has made to the barriers that guard them
_PIPELINED = {"pipelined": FLAG}  # a pass made it, and has itself ordered it with all other accesses
_BULK = (
    WINDOW_ATTRIBUTES
    | _PIPELINED
    | {
        "fenced": FLAG,  # the kernel's earlier writes to global memory are made visible to it
    }
)
_DOT = DOT_ATTRIBUTES | {
    "instruction": Attribute(str, required=True),
    "paired": FLAG,  # both operands take K in the order in which a float32 result holds its columns
    # Until tiles have layouts: those that the instruction needs for the accumulator, and for operands in registers.
    "layout": Attribute(RegisterLayout),
    "left": Attribute(RegisterLayout),
    "right": Attribute(RegisterLayout),
}
_PING_PONG = {
    "number": Attribute(int),  # the same in all the ops of one ping-pong
    "only": Attribute(int, choices=(0, 1)),  # the half that takes part, if just one does
}


def _holds(buffer: Value, tile: Value, dtype: dtypes.dtype | None = None) -> str | None:
    fits = (buffer.type.shape, buffer.type.dtype) == (tile.type.shape, dtype or tile.type.dtype)
    is_one_tile = buffer.type.is_shared and not buffer.type.slots
    return require(fits and is_one_tile, "needs a buffer of the tile's shape and dtype")


def _convert_rule(op: Op) -> str | None:
    return require(op.operands[0].type.with_layout(None) == op.result.type.with_layout(None), "may only change layout")


def _view_rule(op: Op) -> str | None:
    stages, index = types_of(op.operands)
    fits = stages.slots and op.result.type == stages._replace(slots=0) and index.dtype.is_int() and not index.shape
    return require(fits, "needs a multi-buffer and an index")


def _async_copy_rule(op: Op) -> str | None:
    pointers, buffer, *_ = op.operands
    return _holds(buffer, pointers, pointers.type.dtype.element_ty)


def _barrier_rule(op: Op) -> str | None:
    return require(op.operand("barrier").type == BARRIER_TYPE, "needs one barrier")


def _send_rule(op: Op) -> str | None:
    value, buffer, _ = types_of(op.operands)
    fits = buffer.is_shared and (buffer.shape[1:], buffer.dtype) == (value.shape, value.dtype)
    return _barrier_rule(op) or require(fits and value.element_bytes >= 4, "needs words, and a row for each block")


def _bulk_rule(op: Op) -> str | None:
    buffer = op.operand("buffer").type
    return require(buffer.is_shared and len(op.variadic("axes")) == 3 * buffer.rank, "needs window and buffer")


def _dot_rule(op: Op) -> str | None:
    left, right, accumulator = types_of(op.operands)
    fits = left.shape[-1] == right.shape[-2] and accumulator.shape == (*left.shape[:-1], right.shape[-1])
    return require(fits and accumulator == op.result.type, "needs [M, K], [K, N] and [M, N]")


def _tasks_rule(op: Op) -> str | None:
    fits = len(op.attrs["warps"]) == len(op.attrs["registers"]) == len(op.blocks)
    return require(
        fits and all(each.kind is CALL for each in op.ancestors()),
        "needs warps and registers for each task, at the top level",
    )


BLOCK_ID = define("ttg.block_id", "this thread block's index, where blocks are not programs", gives(1))
NUM_BLOCKS = define("ttg.num_blocks", "how many thread blocks the launch starts", gives(1))
CLUSTER_ARRIVE = define(
    "ttg.cluster_arrive", "arrive at the cluster's barrier, ordering no access", gives(0), Effect.OTHER
)
CLUSTER_WAIT = define(
    "ttg.cluster_wait", "wait until every warp of the cluster has arrived, or has ended", gives(0), Effect.OTHER
)
CLUSTER_SEND = define(
    "ttg.cluster_send",
    "start to write this block's row of the buffer in every block of the cluster, and credit the barrier there",
    _send_rule,
    Effect.WRITES_SHARED,
    operands="value buffer barrier",
    asynchronous=True,
)

CONVERT = define(
    "ttg.convert", "the same tile in another layout", _convert_rule, operands="source", rearranges=True, scratch=True
)
ALLOC = define(
    "ttg.alloc",
    "a new buffer, for the loop at `loop_line`; those with one number for `shares` lie in the same bytes",
    lambda op: require(op.result.type.is_shared, "must give a buffer"),
    Effect.READS_SHARED,
    attributes={"loop_line": Attribute(int), "shares": Attribute(int)} | _PIPELINED | _GROUP,
    allocates=True,
)
VIEW = define("ttg.view", "one stage of a multi-buffer", _view_rule, operands="buffer index")
LOCAL_LOAD = define(
    "ttg.local_load",
    "read a buffer; if it is skewed, `starts` has the address at which each element's row began in global memory",
    lambda op: _holds(op.operand("buffer"), op.result),
    Effect.READS_SHARED,
    operands="buffer starts?",
)
LOCAL_STORE = define(
    "ttg.local_store",
    "write a buffer; until tiles have layouts, one may be `preferred` for the value if that costs no conversion",
    lambda op: _holds(op.operand("buffer"), op.operand("value")),
    Effect.WRITES_SHARED,
    operands="buffer value",
    attributes={"preferred": Attribute(RegisterLayout)},
)

ASYNC_COPY = define(
    "ttg.async_copy",
    "start to fill a buffer, with zeros where masked; `lengths` says of each element's row how many the mask leaves",
    _async_copy_rule,
    _FILLS,
    operands="pointers buffer mask? lengths?",
    attributes=LOAD_ATTRIBUTES,
    access="load",
    asynchronous=True,
)
ASYNC_COMMIT = define("ttg.async_commit", "make a group of the copies since the last", gives(0), Effect.OTHER)
ASYNC_WAIT = define(
    "ttg.async_wait",
    "wait until at most `pending` groups are unfinished",
    gives(0),
    Effect.OTHER,
    attributes={"pending": _COUNT},
)

ALLOC_BARRIERS = define(
    "ttg.alloc_barriers",
    "a multi-buffer of barriers, each phase of which takes `arrivals`",
    gives(1),
    Effect.OTHER,
    attributes={"arrivals": _COUNT},
    allocates=True,
)
BARRIER_WAIT = define(
    "ttg.barrier_wait",
    "wait for as long as the barrier is in the phase of this parity",
    _barrier_rule,
    Effect.OTHER,
    operands="barrier parity",
    attributes=_GROUP,
)
BARRIER_ARRIVE = define(
    "ttg.barrier_arrive",
    "arrive `count` times",
    _barrier_rule,
    Effect.OTHER,
    operands="barrier condition?",
    attributes={"count": _COUNT} | _GROUP,
)
BARRIER_EXPECT = define(
    "ttg.barrier_expect",
    "make this phase wait for `bytes` more, and arrive once",
    _barrier_rule,
    Effect.OTHER,
    operands="barrier",
    attributes={"bytes": _COUNT},
)
NAMED_WAIT = define(
    "ttg.named_wait",
    "arrive at a numbered barrier, and wait until `threads` have",
    gives(0),
    Effect.OTHER,
    operands="number",
    attributes={"threads": _COUNT},
)
NAMED_ARRIVE = define(
    "ttg.named_arrive",
    "arrive at a numbered barrier of `threads`",
    gives(0),
    Effect.OTHER,
    operands="number",
    attributes={"threads": _COUNT},
)

BULK_LOAD = define(
    "ttg.bulk_load",
    "start to copy a window, with zeros outside the `checked` axes, and credit the barrier with its bytes",
    _bulk_rule,
    _FILLS,
    operands="base *axes buffer barrier",
    # `worthwhile`: functions of the launch's arguments, which must all be positive for this to beat plain loads.
    attributes=_BULK | {"worthwhile": Attribute(tuple[tuple, ...])},  # type: ignore[type-arg]
    access="load",
    asynchronous=True,
)
BULK_STORE = define(
    "ttg.bulk_store",
    "start to copy to a window",
    _bulk_rule,
    _DRAINS,
    operands="base *axes buffer",
    attributes=_BULK,
    access="store",
    asynchronous=True,
)
STAGED_STORE = define(
    "ttg.staged_store",
    "start to copy a tile to a window that is contiguous along `axis`, a piece at a time through `staging`",
    lambda op: require(len(op.variadic("axes")) == 3 * op.operand("value").type.rank, "needs a window and a value"),
    _DRAINS | Effect.WRITES_SHARED,
    operands="base *axes value staging",
    # `ordered`: the task's earlier bulk stores reach memory first. `together`: its warps share each piece.
    attributes=WINDOW_ATTRIBUTES | _PIPELINED | {"axis": _COUNT, "ordered": FLAG, "together": FLAG},
    access="store",
    asynchronous=True,
)
BULK_WAIT = define(
    "ttg.bulk_wait",
    "wait until at most `pending` bulk stores still read their buffers, or with `written`, have yet to reach memory",
    gives(0),
    Effect.OTHER,
    attributes={"pending": _COUNT, "written": FLAG},
)

DOT = define(
    "ttg.dot",
    "`tt.dot` by `instruction`, whose operands may be in buffers",
    _dot_rule,
    Effect.READS_SHARED,
    operands="left right accumulator",
    attributes=_DOT,
    dot=True,
)
ASYNC_DOT = define(
    "ttg.async_dot",
    "start a `ttg.dot`; until it is waited for, its result may only be the accumulator of another",
    _dot_rule,
    Effect.READS_SHARED | Effect.OTHER,
    operands="left right accumulator",
    attributes=_DOT | {"instruction": Attribute(str)},  # a user's has none until dots are planned
    dot=True,
    asynchronous=True,
)
DOT_WAIT = define(
    "ttg.dot_wait",
    "its operands, once at most `pending` dots are unfinished; `implied` if a pass added it and may move it",
    lambda op: require(types_of(op.operands) == types_of(op.results), "must give its operands back"),
    Effect.OTHER,
    operands="*values",
    attributes={"pending": _COUNT, "implied": FLAG},
)

READY = define(
    "ttg.ready",
    "nothing, but that the assembler must have computed these scalars by now",
    gives(0),
    Effect.OTHER,
    operands="*values",
)

TAKE_TURN = define(
    "ttg.take_turn",
    "ping-pong: one half of the task's warps waits until the other passes the turn",
    gives(0),
    Effect.OTHER,
    attributes=_PING_PONG,
)
PASS_TURN = define(
    "ttg.pass_turn", "let the other half of the warps go on", gives(0), Effect.OTHER, attributes=_PING_PONG
)

TASKS = define(
    "ttg.tasks",
    "run the blocks side by side, each on its own `warps` with its own `registers` (0: any); the first keeps the "
    "kernel's warps",
    _tasks_rule,
    Effect.OTHER,
    attributes=dict.fromkeys(("warps", "registers"), Attribute(tuple[int, ...], required=True)),
)

# For each asynchronous op, the op that waits for it.
WAITS = {ASYNC_COPY: ASYNC_WAIT, STAGED_STORE: BULK_WAIT, BULK_STORE: BULK_WAIT, ASYNC_DOT: DOT_WAIT}


def bulk_operands(op: Op) -> tuple[Window, Value]:
    """The window and the buffer of a bulk copy."""
    return window_of(op), op.operand("buffer")


def copied_type(op: Op) -> TileType:
    """The tile that a copy by TMA moves, placed as if it were all in one buffer."""
    if op.kind is not STAGED_STORE:
        return op.operand("buffer").type
    type = op.operand("value").type
    return type.with_layout(swizzled(type.shape, op.attrs["axis"], type.element_bytes))


def task_of(op: Op) -> Block | None:
    """The task that `op` is part of."""
    block = op.block
    while block.parent is not None and block.parent.kind is not TASKS:
        block = block.parent.block
    return None if block.parent is None else block


def warps_running(op: Op, kernel: Kernel) -> int:
    """How many warps share the work of `op`."""
    task = task_of(op)
    if task is None or task.parent is None:
        return kernel.options.num_warps
    return int(task.parent.attrs["warps"][task.parent.blocks.index(task)])
