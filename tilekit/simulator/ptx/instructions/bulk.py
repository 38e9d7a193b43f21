"""TMA: bulk and tensor copies, and tensor maps made in the kernel."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.atomics import UPDATES
from tilekit.simulator.bits import UNITS, poison
from tilekit.simulator.faults import Fault, Site
from tilekit.simulator.ptx import spaces, tensor_maps
from tilekit.simulator.ptx.hardware import BULK_STORES, WARP, bad_ptx
from tilekit.simulator.ptx.instructions.atomics import updater
from tilekit.simulator.ptx.instructions.copies import fetch
from tilekit.simulator.ptx.instructions.mbarrier import deliver, shared_address
from tilekit.simulator.ptx.instructions.registry import SCOPES, instruction
from tilekit.simulator.ptx.machine import PtxMachine, PtxStep, PtxStrand
from tilekit.simulator.ptx.operands import Operation
from tilekit.simulator.ptx.parser import split_operands
from tilekit.simulator.ptx.scalars import S32, TYPES, U32, Type
from tilekit.simulator.ptx.tensor_maps import CHUNK, MAP_BYTES, RECORD, TensorMapValue
from tilekit.simulator.shared import OFFSET_MASK, RANK_SHIFT, Access

_REDUCTIONS = " ".join(name for name in UPDATES if name not in ("exch", "cas"))
_BULK = "shared global hint bulk_group mbarrier::complete_tx::bytes multicast::cluster"


class _Transfers:
    """Copies of one size. The arrays have a row for each of `threads`, and a column for each chunk of 16 bytes.

    `present` says how many of a chunk's bytes are inside its tensor.
    """

    def __init__(self, site: Site, threads: Array, shared: Array, addresses: Array, present: Array) -> None:
        self._threads, self._chunks, self._present = threads, shared.shape[1], present.ravel()
        self._outside = Access(site, threads.repeat(self._chunks), addresses.ravel(), CHUNK)
        self._inside = self._outside._replace(addresses=shared.ravel())

    def load(self, machine: PtxMachine, mbarriers: Array, masks: Array | None, fills_with_nan: bool = False) -> None:
        """A multicast goes to the same offsets in each program whose rank is a bit of its mask."""
        filler = poison(self._present.size * CHUNK).view(UNITS[CHUNK]) if fills_with_nan else None
        values = fetch(machine, self._outside, self._present, filler)
        if masks is None:
            deliver(machine, self._inside, values, mbarriers)
            return
        message = f"the mask {{:#b}} names a program that is not among the cluster's {machine.clocks.cluster}"
        _refuse_any(masks.astype(int) >> machine.clocks.cluster != 0, self._threads, "cluster", message, masks)
        for rank in range(machine.clocks.cluster):
            if (is_sent := masks >> rank & 1 != 0).any():
                chunks, window = is_sent.repeat(self._chunks), rank << RANK_SHIFT
                part = self._inside.part(chunks)
                part = part._replace(addresses=part.addresses & OFFSET_MASK | window)
                deliver(machine, part, values[chunks], mbarriers[is_sent] & OFFSET_MASK | window)

    def store(self, machine: PtxMachine, reduction: str, type: Type) -> None:
        clocks = machine.clocks
        actors = clocks.actor(BULK_STORES, self._inside.threads // WARP)
        values = machine.shared.load(self._inside._replace(actors=actors, is_async_proxy=True))
        for row, thread in enumerate(self._threads.tolist()):
            # The hardware writes whole chunks, even one that reaches past the end of its tensor's row.
            start = row * self._chunks
            chosen = start + np.flatnonzero(self._present[start : start + self._chunks])
            write = partial(_write, machine, self._outside.part(chosen), values[chosen], reduction, type)
            machine.bulk_writes.append((thread // WARP, clocks.now, write))


def _write(machine: PtxMachine, access: Access, values: Array, reduction: str, type: Type) -> None:
    if not values.size:
        return
    try:
        if reduction:
            old = spaces.load(machine, "global", access, is_counted=False)
            values = updater(reduction, type)(old.view(type.raw), values.view(type.raw)).view(UNITS[CHUNK])
        spaces.store(machine, "global", access, values, is_counted=False)
    except Fault as fault:
        fault.site = access.site
        raise


def _is_load(op: Operation) -> bool:
    return op.opcode.text.find(".shared") < op.opcode.text.find(".global")


def _multicast_mask(op: Operation, index: int) -> int | None:
    if "multicast::cluster" not in op.opcode:
        return None
    if not _is_load(op) or "shared::cluster" not in op.opcode.text:
        raise bad_ptx("only a copy from global memory to `.shared::cluster` can be multicast")
    return op.source(op.take(index + 1, index + 2)[index], TYPES["b16"])


def _alike(keys: list[Any]) -> Iterator[tuple[Any, list[int]]]:
    """Each different key, with the indices at which it stands."""
    for key in dict.fromkeys(keys):
        yield key, [index for index, other in enumerate(keys) if other == key]


@instruction("cp.async.bulk cp.reduce.async.bulk", f"{_BULK} {_REDUCTIONS} noftz")
def _copy_bulk(op: Operation) -> PtxStep:
    if "global" not in op.opcode:
        raise bad_ptx("the simulator does not support copies between the shared memories of a cluster")
    is_load, site, reduction = _is_load(op), op.site, op.opcode.choice(_REDUCTIONS, "")
    mask = _multicast_mask(op, 4)
    texts = op.take(3 + is_load, 4 + is_load + (mask is not None))
    near, far = op.address(texts[not is_load], "shared"), op.address(texts[is_load], "global")
    size_slot, type = op.source(texts[2], U32), op.opcode.type if reduction else U32
    mbarrier_of = shared_address(op, texts[3]) if is_load else None

    def step(strand: PtxStrand) -> None:
        for size, chosen in _alike(strand.read(size_slot).tolist()):
            threads = strand.lanes.threads[chosen]
            if size % CHUNK or not 0 < size <= strand.machine.shared.end:
                message = f"a bulk copy moves a multiple of 16 bytes that fits in shared memory, not {size}"
                raise Fault("byte-count", message, int(threads[0]))
            shared, addresses = (end.of(strand)[chosen, None] + np.arange(0, size, CHUNK) for end in (near, far))
            transfers = _Transfers(site, threads, shared, addresses, np.full(shared.shape, CHUNK))
            if mbarrier_of:
                masks = None if mask is None else strand.read(mask)[chosen]
                transfers.load(strand.machine, mbarrier_of(strand)[chosen], masks)
            else:
                transfers.store(strand.machine, reduction, type)

    return step


def _refuse_any(is_wrong: Array, threads: Array, code: str, message: str, details: Array) -> None:
    if is_wrong.any():
        first = int(is_wrong.argmax())
        raise Fault(code, message.format(details[first].tolist()), int(threads[first]))


def _map_access(site: Site, threads: Array, addresses: Array) -> Access:
    _refuse_any(
        addresses % 64 != 0, threads, "misaligned", "the tensor map at {:#x} is not aligned to 64 bytes", addresses
    )
    chunks = addresses[:, None] + np.arange(0, MAP_BYTES, CHUNK)
    return Access(site, threads.repeat(MAP_BYTES // CHUNK), chunks.ravel(), CHUNK)


def _plan_boxes(site: Site, threads: Array, value: TensorMapValue, shared: Array, corners: Array) -> _Transfers:
    if corners.shape[1] != len(value.sizes):
        message = f"the copy has {corners.shape[1]} coordinates, but its tensor map has {len(value.sizes)} axes"
        raise Fault("tensor-map", message, int(threads[0]))
    message = "a tensor copy's shared address is not aligned to 128 bytes: it is {} past that"
    _refuse_any(shared % 128 != 0, threads, "misaligned", message, shared % 128)
    message = "the box starts at element {} of its row, which is not a multiple of 16 bytes"
    _refuse_any(corners[:, 0] * value.element_bytes % CHUNK != 0, threads, "misaligned", message, corners[:, 0])
    return _Transfers(site, threads, tensor_maps.place_boxes(value, shared), *tensor_maps.locate_boxes(value, corners))


@instruction("cp.async.bulk.tensor cp.reduce.async.bulk.tensor", f"{_BULK} {_REDUCTIONS} tile 1d 2d 3d 4d 5d")
def _copy_tensor(op: Operation) -> PtxStep:
    is_load, site, reduction = _is_load(op), op.site, op.opcode.choice(_REDUCTIONS, "")
    mask = _multicast_mask(op, 3)
    texts = op.take(2 + is_load, 3 + is_load + (mask is not None))
    map_text, *coordinates = split_operands(texts[is_load][1:-1])
    corner_slots = op.sources(",".join(coordinates), S32, int(op.opcode.choice("1d 2d 3d 4d 5d")[0]))
    near, far = op.address(texts[not is_load], "shared"), op.address(f"[{map_text}]", "generic")
    mbarrier_of = shared_address(op, texts[2]) if is_load else None

    def step(strand: PtxStrand) -> None:
        machine, everyone = strand.machine, strand.lanes.threads
        contents = spaces.load(machine, far.space, _map_access(site, everyone, far.of(strand)), is_counted=False)
        all_corners = np.array([strand.read(slot).view(np.int32) for slot in corner_slots], np.int64).T
        for content, chosen in _alike(contents.view(f"V{MAP_BYTES}").tolist()):
            value, threads, corners = tensor_maps.decode(content), everyone[chosen], all_corners[chosen]
            transfers = _plan_boxes(site, threads, value, near.of(strand)[chosen], corners)
            if mbarrier_of:
                masks = None if mask is None else strand.read(mask)[chosen]
                transfers.load(machine, mbarrier_of(strand)[chosen], masks, value.nan_fill)
            else:
                message = "a tensor store cannot start at negative coordinates, here {}"
                _refuse_any(corners.min(1) < 0, threads, "out-of-bounds", message, corners)
                transfers.store(machine, reduction, value.type)

    return step


@instruction("cp.async.bulk.commit_group")
def _commit_bulk(op: Operation) -> PtxStep:
    return lambda strand: strand.machine.clocks.commit(BULK_STORES, strand.lanes.distinct_warps)


@instruction("cp.async.bulk.wait_group", "read")
def _wait_bulk(op: Operation) -> PtxStep:
    allowed, awaits_writes = op.integer(op.take(1)[0]), "read" not in op.opcode

    def step(strand: PtxStrand) -> None:
        machine, clocks, warps = strand.machine, strand.machine.clocks, strand.lanes.distinct_warps
        clocks.wait(BULK_STORES, warps, allowed)
        if awaits_writes:
            finished = {warp: clocks.known[warp, clocks.actor(BULK_STORES, warp)] for warp in warps.tolist()}
            machine.land_bulk_writes(lambda warp, time: time <= finished.get(warp, -1))

    return step


_FIELDS: dict[str, Any] = dict(RECORD.fields or {})


@instruction("tensormap.replace", f"tile shared global b1024 {' '.join(_FIELDS)}")
def _replace_field(op: Operation) -> PtxStep:
    location, *ordinal, operand = op.take(2, 3)
    field, offset, *_ = _FIELDS[op.opcode.choice(" ".join(_FIELDS))]
    size, site = field.base.itemsize, op.site
    offset += op.integer(ordinal[0]) * size if ordinal else 0
    address, source = op.address(location, op.opcode.space), op.source(operand, op.opcode.type)
    op.code.shared_granule = min(op.code.shared_granule, size)

    def step(strand: PtxStrand) -> None:
        access = Access(site, strand.lanes.threads, address.of(strand) + offset, size)
        spaces.store(strand.machine, address.space, access, strand.read(source).astype(UNITS[size]), is_counted=False)

    return step


@instruction("tensormap.cp_fenceproxy", f"global shared tensormap::generic release sync aligned {SCOPES}")
def _publish_map(op: Operation) -> PtxStep:
    far, near, site = op.address(op.take(3)[0], "global"), op.address(op.operands[1], "shared"), op.site

    def step(strand: PtxStrand) -> None:
        machine, lanes = strand.machine, strand.lanes
        machine.clocks.converge(lanes.distinct_warps)
        first = np.searchsorted(lanes.threads, lanes.leaders)
        source, target = (_map_access(site, lanes.leaders, end.of(strand)[first]) for end in (near, far))
        spaces.store(machine, "global", target, machine.shared.load(source), is_counted=False)
        machine.clocks.converge(lanes.distinct_warps)

    return step
