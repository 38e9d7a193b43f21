"""Random kernels that compute one tile after another and store it, with the launch that each is written for."""

import random
from typing import NamedTuple

ROW, SLICE = 400, 400 * 400  # the stride of every matrix, and the elements of one batch of an output
DTYPES = "float16", "float16", "float32", "int8", "int64"


class Tiling(NamedTuple):
    source: str
    grid: tuple
    arguments: dict
    dtype: str


def _store(pick, name, value, rows, columns, row, column):
    """One of the ways to write a tile at a corner, clipped to M and N."""
    style = pick("pointers", "pointers", "block", "descriptor", "transposed", "with a batch axis")
    base, down, across = (
        f"{name} + batch * {SLICE}",
        f"({row} + tl.arange(0, {rows}))",
        f"({column} + tl.arange(0, {columns}))",
    )
    value, window = f"({value}).to({name}.dtype.element_ty)", f"[M, N], [{ROW}, 1]"
    mask = pick(*[f"({down}[:, None] < M) & ({across}[None, :] < N)"] * 3, f"{down}[:, None] <= M", None)
    if style == "block":
        corner = f"[{row}{pick('', '', ' - shift')}, {column}]"
        block = f"tl.make_block_ptr({base}, {window}, {corner}, [{rows}, {columns}], [1, 0])"
        return f"tl.store({block}, {value}, boundary_check=(0, 1))"
    if style == "descriptor":
        return f"tl.make_tensor_descriptor({base}, {window}, [{rows}, {columns}]).store([{row}, {column}], {value})"
    if style == "with a batch axis":
        tensor = f"tl.make_tensor_descriptor({name}, [2, M, N], [{SLICE}, {ROW}, 1], [1, {rows}, {columns}])"
        return f"{tensor}.store([batch, {row}, {column}], {value}[None])"
    first, second = (1, ROW) if style == "transposed" else (ROW, 1)
    return f"tl.store({base} + {down}[:, None] * {first} + {across}[None, :] * {second}, {value}, {mask})"


def _product(pick, rows, columns):
    depth, at = pick(32, 64), f"(row + tl.arange(0, {rows})[:, None]) * {ROW}"
    right = f"tl.load(b + (k + tl.arange(0, {depth})[:, None]) * {ROW} + column + tl.arange(0, {columns})[None, :])"
    left = f"tl.load(a + {at} + batch * 16 + {{}} + tl.arange(0, {depth})[None, :])"
    lines, stop = [f"total = tl.zeros(({rows}, {columns}), tl.float32)"], pick("K", "K", "K", "K + row % 3 * 32")
    if pick(True, False, False):  # one operand stays, as attention's queries do
        lines.append(f"fixed = {left.format(0)}{pick('', ' * 2')}")
        left = "fixed"
    return [*lines, f"for k in range(0, {stop}, {depth}):", f"    total = tl.dot({left.format('k')}, {right}, total)"]


def _epilogue(pick, rows, columns):
    bias = f"tl.load(b + column + tl.arange(0, {columns}))[None, :]"
    other = f"tl.load(a + tl.arange(0, {rows})[:, None] * {ROW} + tl.arange(0, {columns})[None, :])"
    value = (
        pick("total", "total", f"total + {bias}", "total - tl.max(total, 1)[:, None]", f"total + {other}") + " % 100"
    )
    whole = rows, columns, "row", "column"
    match pick("one", "one", "one", "two", "halves", "unrelated"):
        case "two":
            return [_store(pick, "c", value, *whole), _store(pick, "d", "total % 7", *whole)]
        case "unrelated":  # so that it has no dot's layout
            return [_store(pick, "c", value, *whole), _store(pick, "d", other, *whole)]
        case "halves" if columns > 32:
            style, halves = pick(*range(100)), f"({value}).reshape({rows}, 2, {columns // 2}).permute(0, 2, 1).split()"
            parts = ("first", "column"), ("second", f"column + {columns // 2}")
            stores = (_store(_picker(style), "c", part, rows, columns // 2, "row", at) for part, at in parts)
            return [f"first, second = {halves}", *stores]
    return [_store(pick, "c", value, *whole)]


def _picker(seed):
    chooser = random.Random(seed)
    return lambda *options: chooser.choice(options)


def random_tiling(seed):
    pick = _picker(seed)
    rows, columns, warps = pick(
        (64, 32, 4), (64, 64, 4), (128, 64, 4), (128, 32, 8), (64, 128, 8), (128, 128, 8), *[(128, 128, 4)] * 2
    )
    down, across, batches = 2, pick(1, 2), pick(1, 2)
    count, form = down * across * batches, pick("axes", "axes", "flat", "flat", "for", "while")
    place = f"row, column, batch = tile % 2 * {rows}, tile // 2 % {across} * {columns}, tile // {2 * across}"
    if form == "axes":
        place = f"row, column, batch = tl.program_id(0) * {rows}, tl.program_id(1) * {columns}, tl.program_id(2)"
    body = [place, *_product(pick, rows, columns), *pick([], [], [], ["if row != column:"])]
    body += ["    " * body[-1].endswith(":") + line for line in _epilogue(pick, rows, columns)]
    head = {"for": ["for tile in range(tile, TILES, tl.num_programs(0)):"], "while": ["while tile < TILES:"]}.get(
        form, []
    )
    body = [
        *head,
        *("    " * len(head) + line for line in body),
        *["    tile += tl.num_programs(0)"] * (form == "while"),
    ]
    lines = [
        "def kernel(a, b, c, d, M, N, K, shift, TILES):",
        *(f"    {each}" for each in ["tile = tl.program_id(0)", *body]),
    ]
    source = "\n".join(["import tilekit", "import tilekit.language as tl", "@tilekit.jit", *lines, ""])
    sizes = {"M": 2 * rows - pick(0, 16, 27), "N": across * columns - pick(0, 16, 16, 3), "K": pick(0, 64, 192, 320)}
    options = {"shift": pick(0, 16), "TILES": count, "num_warps": warps, "num_stages": pick(2, 3, 4, 7, 10)}
    grid = (down, across, batches) if form == "axes" else (count,) if form == "flat" else (pick(1, 3),)
    return Tiling(source, grid, sizes | options, pick(*DTYPES))
