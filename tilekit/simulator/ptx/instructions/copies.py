"""`cp.async`: each thread's own asynchronous copy from global to shared memory."""

from __future__ import annotations

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.bits import UNITS
from tilekit.simulator.faults import Fault
from tilekit.simulator.ptx import spaces
from tilekit.simulator.ptx.hardware import COPIES, bad_ptx
from tilekit.simulator.ptx.instructions.registry import instruction
from tilekit.simulator.ptx.machine import PtxMachine, PtxStep, PtxStrand
from tilekit.simulator.ptx.operands import Operation
from tilekit.simulator.ptx.scalars import U32
from tilekit.simulator.shared import Access

_CHUNK_BYTES = 16


def fetch(machine: PtxMachine, access: Access, present: Array, filler: Array | None = None) -> Array:
    """Read the first `present` bytes at each global address. The rest are zero, or `filler`."""
    if present.min() == access.size:
        return spaces.load(machine, "global", access, is_counted=False)
    values = np.zeros(present.size, UNITS[access.size]) if filler is None else filler
    if (whole := np.flatnonzero(present == access.size)).size:
        values[whole] = spaces.load(machine, "global", access.part(whole), is_counted=False)
    if (ragged := np.flatnonzero(present % access.size)).size:
        if (is_askew := access.addresses[ragged] % access.size != 0).any():
            message = f"a copy's global address is not aligned to {access.size} bytes"
            raise Fault("misaligned", message, int(access.threads[ragged[is_askew.argmax()]]))
        rows, offsets = (np.arange(access.size) < present[ragged, None]).nonzero()
        rows = ragged[rows]
        by_byte = Access(access.site, access.threads[rows], access.addresses[rows] + offsets, 1)
        values.view(np.uint8)[rows * access.size + offsets] = spaces.load(machine, "global", by_byte, is_counted=False)
    return values


def _fetch_chunks(machine: PtxMachine, access: Access, present: Array) -> Array:
    """On a GPU no allocation starts inside a chunk. One on the host may, and then what lies before it reads as zero."""
    try:
        return fetch(machine, access, present)
    except Fault as fault:
        addresses, counts = access.addresses.tolist(), present.tolist()
        ends = (machine.device.memory.storage_at(at + count - 1) for at, count in zip(addresses, counts, strict=True))
        firsts = np.array([each.address if each else 0 for each in ends]) - access.addresses.astype(np.int64)
        is_cut = (firsts > 0) & (present > 0)
        if fault.code != "out-of-bounds" or access.size != _CHUNK_BYTES or not is_cut.any():
            raise
    values, places = fetch(machine, access, present * ~is_cut), np.arange(access.size)
    rows, offsets = (is_cut[:, None] & (firsts[:, None] <= places) & (places < present[:, None])).nonzero()
    by_byte = Access(access.site, access.threads[rows], access.addresses[rows] + offsets, 1)
    values.view(np.uint8)[rows * access.size + offsets] = spaces.load(machine, "global", by_byte, is_counted=False)
    return values


@instruction("cp.async", "ca cg shared global hint")
def _copy(op: Operation) -> PtxStep:
    destination, source, size_text, *rest = op.take(3, 4 + ("hint" in op.opcode))
    target, origin, site = op.address(destination, "shared"), op.address(source, "global"), op.site
    size = op.integer(size_text)
    if size not in ((16,) if "cg" in op.opcode else (4, 8, 16)):
        raise bad_ptx(f"`{op.opcode.text}` cannot copy {size} bytes")
    op.code.shared_granule = min(op.code.shared_granule, size)
    limit = rest[0] if len(rest) > ("cache_hint" in op.opcode.text) else size_text
    slot = op.activation.register(op.scope, limit) or op.source(limit, U32)

    def step(strand: PtxStrand) -> None:
        machine, lanes, given = strand.machine, strand.lanes, strand.read(slot)
        present = ~given * size if given.dtype == bool else given.astype(np.int64)
        if present.max() > size:
            message = f"a cp.async of {size} bytes is told to read {present.max()}"
            raise Fault("byte-count", message, int(lanes.threads[present.argmax()]))
        reads = Access(site, lanes.threads, origin.of(strand), size)
        actors = machine.clocks.actor(COPIES, lanes.warps)
        writes = Access(site, lanes.threads, target.of(strand), size, actors)
        spaces.store(machine, "shared", writes, _fetch_chunks(machine, reads, present))
        if machine.device.profile is not None and (live := present > 0).any():
            spaces.count(machine, "global", reads.part(live))

    return step


@instruction("cp.async.commit_group cp.async.wait_group cp.async.wait_all")
def _copy_groups(op: Operation) -> PtxStep:
    commits, waits = not op.opcode.name.endswith("wait_group"), "wait" in op.opcode.name
    allowed = 0 if commits else op.integer(op.take(1)[0])

    def step(strand: PtxStrand) -> None:
        clocks, warps = strand.machine.clocks, strand.lanes.distinct_warps
        if commits:
            clocks.commit(COPIES, warps)
        if waits:
            clocks.wait(COPIES, warps, allowed)

    return step
