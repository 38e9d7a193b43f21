"""What a kernel takes of a multiprocessor: shared memory by buffer, line and lifetime; registers; occupancy."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from tilekit.compiler.ir import Op
from tilekit.compiler.pipeline import Compilation
from tilekit.compiler.targets import GPUS, is_gpu
from tilekit.inspection.listing import Listing, Place, Row, places_of, table
from tilekit.inspection.source import line_label

_TIMELINE_CELLS = 14


class Buffer(NamedTuple):
    """`first` and `last` are the rows of the TTGIR listing between which the bytes are in use."""

    purpose: str
    size: int
    offset: int | None
    places: tuple[Place, ...]
    first: int
    last: int


@dataclass(frozen=True)
class Resources:
    """A figure that is not known is None. `facts` are further figures on registers, already in words."""

    target: str
    threads: int | None
    shared_bytes: int | None
    registers: int | None
    spill_bytes: int | None
    buffers: Sequence[Buffer] = ()
    facts: Sequence[tuple[str, str]] = ()
    footnote: str = ""
    packed: int = 1  # programs in the thread block that `threads` and `shared_bytes` are of
    warnings: Sequence[str] = ()  # the assembler's


def resources_of(compilation: Compilation, ttgir: Listing) -> Resources:
    """Needs a compilation with snapshots."""
    if not is_gpu(compilation.target_name):
        return Resources(compilation.target_name, None, None, None, None, facts=compilation.plan.facts)
    first_rows = {row.op: index for index, row in enumerate(ttgir.rows) if row.op and row.weight}
    last_rows = {row.op: index for index, row in enumerate(ttgir.rows) if row.op}
    placed = _positions_when_placed(compilation)
    buffers = []
    for each in compilation.ttgir.buffers:
        later = [op for op in first_rows if placed.get(op, -1) >= each.positions.start] or list(first_rows)[-1:]
        live = [op for op in later if placed.get(op) in each.positions] or later[:1]
        places = places_of(compilation.origins, each.origin)
        buffers.append(Buffer(each.purpose, each.size, each.offset, places, first_rows[live[0]], last_rows[live[-1]]))
    plan, binary = compilation.plan, compilation.binary
    block = compilation.target_name, plan.threads, plan.shared_bytes
    packed = plan.blocks.side_by_side if plan.blocks else 1
    if binary is None:
        return Resources(*block, None, None, buffers, (), compilation.gpu.toolchain.assembler_advice, packed)
    return Resources(
        *block, binary.registers, binary.spill_bytes, buffers, binary.facts, packed=packed, warnings=binary.warnings
    )


def _positions_when_placed(compilation: Compilation) -> dict[Op, int]:
    """A buffer's lifetime counts the ops that there were when it was placed, and later passes add and remove some."""
    final = compilation.history[-1].kernel
    positions = {op: index for index, op in enumerate(final.walk() if final else ())}
    for record in takewhile(lambda record: record.name != "allocate-shared", reversed(compilation.history)):
        positions = {op: before for op, at in positions.items() if (before := record.came_from[at]) is not None}
    return positions


def resources_listing(resources: Resources, ttgir: Listing, home: str) -> Listing:
    rows = [Row(f"{name:<14} {value}", kind="table") for name, value in _figures(resources)]
    rows += [Row(warning, kind="missed") for warning in _warnings(resources)]
    if resources.buffers:
        body = [(_cells(each, ttgir, home), each.places, each.size) for each in resources.buffers]
        header = "line", "bytes", "buffer", "lifetime", "until", "offset"
        rows += [Row("", kind="note"), *table(header, body, numeric=[0, 1, 4, 5])]
    if resources.footnote:
        rows += [Row("", kind="note"), Row(resources.footnote, kind="note")]
    return Listing(rows, "shared bytes", adds_up=False)


def _shared_limit(resources: Resources) -> int | None:
    return GPUS[resources.target].info.shared_memory_bytes if resources.target in GPUS else None


def _figures(resources: Resources) -> Iterator[tuple[str, str]]:
    if resources.threads is not None:
        sharing = f", {resources.packed} programs to a block" * (resources.packed > 1)
        yield "Threads", f"{resources.threads // resources.packed} per program{sharing}"
    if resources.shared_bytes is not None:
        limit = _shared_limit(resources)
        share = f" of {limit:,} ({resources.shared_bytes / limit:.0%})" if limit else ""
        title = GPUS[resources.target].multiprocessor.shared_title if limit else "Shared memory"
        yield title, f"{resources.shared_bytes:,} bytes{share}"
    if resources.registers is not None:
        yield "Registers", f"{resources.registers} per thread"
    yield from resources.facts
    if resources.spill_bytes is not None:
        yield "Spills", f"{resources.spill_bytes:,} bytes per thread" if resources.spill_bytes else "none"
    yield from _occupancy(resources)


def _occupancy(resources: Resources) -> Iterator[tuple[str, str]]:
    threads, registers, shared = resources.threads, resources.registers, resources.shared_bytes
    if resources.target not in GPUS or not threads or registers is None or shared is None:
        return
    target = GPUS[resources.target]
    occupancy = target.occupancy(threads, registers, shared)
    programs = occupancy.programs * resources.packed
    resident, simds = occupancy.programs * threads // target.info.warp_size, target.multiprocessor.simds
    warps = f"{resident} of {target.multiprocessor.warps} warps" + (
        f" ({resident / simds:g} per SIMD)" if simds else ""
    )
    yield "Occupancy", f"{programs} program{'s' * (programs != 1)} per {target.multiprocessor.title}, {warps}"
    yield "Limited by", " and ".join(occupancy.limited_by)


def _warnings(resources: Resources) -> Iterator[str]:
    limit = _shared_limit(resources)
    if limit and (resources.shared_bytes or 0) > limit:
        yield f"This cannot be launched on {resources.target}: use smaller tiles or a lower num_stages."
    if resources.spill_bytes:
        yield "Registers spill to local memory: use smaller tiles or a higher num_warps."
    yield from resources.warnings


def _cells(buffer: Buffer, ttgir: Listing, home: str) -> tuple[str, ...]:
    def line(places: tuple[Place, ...]) -> str:
        return line_label(places[0].span, home) if places else "?"

    start, end = (index * _TIMELINE_CELLS // len(ttgir.rows) for index in sorted((buffer.first, buffer.last)))
    timeline = ("·" * start + "━" * (end - start + 1)).ljust(_TIMELINE_CELLS, "·")
    offset = "?" if buffer.offset is None else f"{buffer.offset:,}"
    until = line(ttgir.rows[buffer.last].places)
    return line(buffer.places), f"{buffer.size:,}", buffer.purpose, timeline, until, offset
