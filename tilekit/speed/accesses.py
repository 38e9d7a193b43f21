"""What one run of each load, store and atomic asks of memory, from the true addresses of a few programs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, fields
from functools import cache
from typing import NamedTuple

import numpy as np

from tilekit.compiler.analysis.scratch import layout_of
from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Kernel, Op, TileType, Value
from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.lowering.vectors import runs_of
from tilekit.interpreter.engine.batch import in_full
from tilekit.memory import Array
from tilekit.speed.code import WORD_BYTES
from tilekit.speed.contents import Contents, address_roots, control_roots, slice_of
from tilekit.speed.control import Control, batch_for
from tilekit.speed.walk import Walk
from tilekit.speed.workload import Workload

SAMPLES = (4, 3, 2, 1)
_MOST_PROGRAMS = 12
_ABSENT = np.iinfo(np.int64).max


class Run(NamedTuple):
    """One that was sampled, and stands for `weight` in a row."""

    sectors: Array
    lowest: int  # address
    weight: float


@dataclass
class Access:
    """Averages over the runs of one op, for a whole program. The first five are in bytes."""

    used: float = 0.0  # that the elements which are not masked have
    requested: float = 0.0  # in the sectors of each instruction
    distinct: float = 0.0  # in the sectors of the whole tile
    paired: float = 0.0  # in the pairs of sectors of the whole tile
    spanned: float = 0.0  # in the lines of the whole tile
    stretches: float = 0.0  # of consecutive sectors, in the whole tile
    lines: float = 0.0  # of each instruction
    conflicts: float = 0.0  # passes through L1's banks
    partial: float = 0.0  # sectors of each instruction that it does not fill
    collisions: float = 0.0  # the most elements at one address
    runs: float = 0.0
    touched: dict[int, list[Run]] = field(default_factory=lambda: defaultdict(list))  # by sampled program


def accesses_in(kernel: Kernel) -> list[Op]:
    return [op for op in kernel.walk() if op.kind.access]


def tile_of(access: Op) -> TileType:
    return ttg.copied_type(access) if access.kind.through_window else access.pointer.type


def element_bytes(access: Op) -> int:
    return max(1, int(access.pointer.type.dtype.element_ty.itemsize))


def addressing(kernel: Kernel) -> set[Value]:
    return slice_of([*control_roots(kernel), *(each for op in accesses_in(kernel) for each in address_roots(op))])


def accesses_of(kernel: Kernel, workload: Workload, contents: Contents, control: Control) -> dict[Op, Access]:
    """Only those that ran. Programs are chosen in proportion to how many accesses they make."""
    ops, wanted = accesses_in(kernel), addressing(kernel)
    busy = np.cumsum(sum((control.counts[op.block] for op in ops), np.zeros(len(control.programs))))
    count = batch_for(wanted, _MOST_PROGRAMS)
    # Unevenly, since a grid's axes have periods of their own.
    shares = (np.arange(count) + np.random.default_rng(1).random(count)) / count
    programs = control.programs[np.unique(np.searchsorted(busy, shares * busy[-1]))]
    found: dict[Op, Access] = defaultdict(Access)

    def note(op: Op, addresses: Array, mask: Array | None, weights: Array) -> None:
        _add(found[op], op, kernel, addresses, mask, weights)

    Walk(kernel, workload, contents, programs, wanted, SAMPLES, note)
    for each in found.values():
        for name in {part.name for part in fields(Access)} - {"runs", "touched"}:
            setattr(each, name, getattr(each, name) / each.runs)
    return dict(found)


@cache
def _first_elements(layout: RegisterLayout, firsts: tuple[int, ...], is_written: bool) -> Array:
    """The position at which each lane starts, for each instruction of each warp. Of copies, only one thread writes."""
    lanes, warps = ([each for each in part if each or not is_written] for part in (layout.lanes, layout.warps))
    starts = np.array(bits.images(tuple(warps)))[:, None] ^ np.array(layout.positions)[list(firsts)]
    positions: Array = starts.reshape(-1, 1) ^ np.array(bits.images(tuple(lanes)))
    return positions


def _count_distinct(ordered: Array) -> Array:
    """Along the last axis, which is sorted."""
    changes: Array = (ordered[..., 1:] != ordered[..., :-1]).sum(-1) + (ordered[..., -1] >= 0)
    return changes - (ordered[..., 0] < 0) * (ordered[..., -1] >= 0)


def _bytes_in_units(addresses: Array, unit: int) -> int:
    return unit * int(np.count_nonzero(np.diff(addresses // unit, prepend=-1)))


def _bank_passes(starts: Array, size: int, row_bytes: int) -> Array:
    """For each instruction, the most different words that its lanes want of one bank."""
    unit = max(size, WORD_BYTES)
    words, banks = starts.reshape(-1, starts.shape[-1]) // unit, row_bytes // unit
    is_new = np.diff(words, prepend=-1) != 0
    places = (np.arange(len(words))[:, None] * banks + words % banks)[is_new]
    passes: Array = np.bincount(places, minlength=len(words) * banks).reshape(*starts.shape[:-1], banks).max(-1)
    return passes


def _full_sectors(starts: Array, size: int, sector_bytes: int) -> Array:
    """For each instruction. A sector is full if the lane that starts it is followed by one for each further part."""
    parts = max(1, sector_bytes // size)
    first, last = starts[..., : max(0, starts.shape[-1] - parts + 1)], starts[..., parts - 1 :]
    full: Array = ((first % sector_bytes == 0) & (last - first == (parts - 1) * size)).sum(-1)
    return full


def _add(access: Access, op: Op, kernel: Kernel, addresses: Array, mask: Array | None, weights: Array) -> None:
    machine, count = kernel.machine, len(weights)
    type, element = tile_of(op), element_bytes(op)
    flat = in_full(addresses, type.shape, count).reshape(count, -1)
    if op.kind.through_window:
        strip = np.arange(type.numel).reshape(type.shape)
        width = min(machine.access_bytes // element, type.shape[type.placement.contiguous_axis])
        positions = np.moveaxis(strip, type.placement.contiguous_axis, -1)[..., ::width].reshape(1, -1)
    else:
        layout = layout_of(type, op, kernel)
        runs = runs_of(op, layout)
        width = len(runs[0])
        positions = _first_elements(layout, tuple(run[0] for run in runs), op.kind.access != "load")
    starts = flat[:, positions].astype(np.int64) & _ABSENT
    if mask is not None:
        starts = np.where(in_full(mask, type.shape, count).reshape(count, -1)[:, positions], starts, -1)
    starts.sort(-1)
    sectors = _count_distinct(starts // machine.sector_bytes)
    access.requested += float(weights @ sectors.sum(1)) * machine.sector_bytes
    access.lines += float(weights @ _count_distinct(starts // machine.cache_line_bytes).sum(1))
    if not op.kind.through_window:
        access.conflicts += float(weights @ _bank_passes(starts, width * element, machine.banks.row_bytes).sum(1))
    if op.kind.access != "load":
        access.partial += float(
            weights @ (sectors - _full_sectors(starts, width * element, machine.sector_bytes)).sum(1)
        )
    for program in np.flatnonzero(weights):
        weight, ordered = float(weights[program]), np.sort(starts[program], axis=None)
        ordered = ordered[np.searchsorted(ordered, 0) :]
        edges = np.flatnonzero(np.diff(ordered, prepend=-1))
        own = ordered[edges] // machine.sector_bytes
        own = own[np.diff(own, prepend=-1) != 0]
        if mask is not None and (op.optional("lengths") or op.attrs.get("ragged")):  # a run may be cut short
            live = in_full(mask, type.shape, count).reshape(count, -1)[program]
            access.used += weight * len(np.unique(flat[program][live])) * element
        else:
            access.used += weight * len(edges) * width * element
        access.distinct += weight * len(own) * machine.sector_bytes
        access.paired += weight * _bytes_in_units(own * machine.sector_bytes, 2 * machine.sector_bytes)
        access.spanned += weight * _bytes_in_units(own * machine.sector_bytes, machine.cache_line_bytes)
        access.stretches += weight * np.count_nonzero(np.diff(own, prepend=-2) != 1)
        access.collisions += weight * int(np.diff(edges, append=len(ordered)).max(initial=0))
        access.runs += weight
        if len(own):
            access.touched[int(program)].append(Run(own, int(ordered[0]), weight))
