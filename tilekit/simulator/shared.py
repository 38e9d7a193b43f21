"""Shared memory, which remembers who touched each part of it and refuses accesses that race.

Each *granule* (the smallest access that the kernel makes) keeps the stamp of its last write, and of its last read by
each actor; `ordering.py` explains stamps. A store that races with another store of the same bits is harmless. It is
recorded as a read: like a read it must come before the next write, and it shows that its thread has the value.

In a cluster, an address has the *rank* of the program that owns it above `RANK_SHIFT`. An access to another program's
memory is a *visit*, which must come after that program has started, and before it ends.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.bits import UNITS, align, poison
from tilekit.simulator.faults import Fault, Site
from tilekit.simulator.hardware import Hardware
from tilekit.simulator.ordering import TAG_MASK, THREAD_BITS, TIME_SHIFT, Clocks, Unit, actor_of

RANK_SHIFT = 24
OFFSET_MASK = (1 << RANK_SHIFT) - 1


class Access(NamedTuple):
    """One instruction's accesses of `size` bytes each. `threads` has the thread of the batch behind each address.

    `actors` is given for asynchronous work, `sharers` warps issue it together, and `is_async_proxy` says that it sees
    ordinary stores only through a fence.
    """

    site: Site
    threads: Array
    addresses: Array
    size: int
    actors: Array | int | None = None
    is_async_proxy: bool = False
    sharers: int = 1

    def part(self, chosen: Array) -> Access:
        return self._replace(threads=self.threads[chosen], addresses=self.addresses[chosen])


def describe_address(address: int, start: int, clocks: Clocks) -> str:
    return f"shared offset {(address & OFFSET_MASK) - start}{clocks.of_rank(address >> RANK_SHIFT)}"


class _Placed(NamedTuple):
    """An access in terms of the tables. `limits` has a row for each of `warps`, and `rows` picks each thread's."""

    access: Access
    units: Array
    stamps: Array
    own_tags: Array
    clusters: Array
    rows: Array
    limits: Array
    warps: Array


class SharedMemory:
    def __init__(
        self, hardware: Hardware, programs: int, end: int, granule: int, clocks: Clocks, strong: set[Site]
    ) -> None:
        self._start, self._warp_size = hardware.shared_start, hardware.warp_size
        stride, clusters = clocks.warps * hardware.warp_size, programs // clocks.cluster
        self.end, self._stride, self._granule, self._clocks = end, stride, granule, clocks
        self._span = align(end, 4 * hardware.banks) if end > self._start else 0
        self._bytes = poison(programs * self._span)
        granules = self._bytes.size // granule
        self._writes = np.zeros(granules, np.int64)
        self._reads = np.zeros((clocks.readers, granules), np.int64)
        # The latest stamp of each actor anywhere in a cluster, which usually shows at once that all is well.
        self._last_write = np.zeros((clusters, clocks.actors), np.int64)
        self._last_read = np.zeros((clusters, clocks.readers), np.int64)
        self._last_visit = np.zeros((programs, clocks.actors), np.int64)  # By the program visited.
        self._warp_clusters = np.arange(clusters).repeat(clocks.cluster_warps)
        threads = np.arange(programs * stride)
        self._tags = threads // self._warp_size % clocks.cluster_warps << THREAD_BITS | threads % stride
        self._strong_sites, self._is_lock_step = strong, hardware.is_lock_step
        warps = np.arange(programs * clocks.warps)
        in_order = [clocks.actor(unit, warps) for unit in clocks.ranges if unit.is_in_order]
        self._own_actors = np.stack([warps % clocks.cluster_warps, *in_order], 1)

    def tell_apart(self, size: int) -> None:
        """Make the granule small enough for accesses of `size` bytes."""
        if (parts := self._granule // size) > 1:
            self._granule, self._writes, self._reads = size, self._writes.repeat(parts), self._reads.repeat(parts, 1)

    def load(self, access: Access, must_be_written: bool = False) -> Array:
        placed = self._place(access)
        self._check_read(placed)
        if must_be_written:
            self._check_written(placed)
        self._note_reads(placed, slice(None))
        return self._bytes.view(UNITS[access.size]).take(placed.units)

    def store(self, access: Access, values: Array) -> None:
        placed = self._place(access)
        memory = self._bytes.view(UNITS[access.size])
        racing = self._unordered_writes(placed, placed.limits)
        twins: Any = None
        if racing is not None:
            self._refuse(placed, "overwrites", racing * self._differs(memory[placed.units], values), "wrote")
            twins = racing.all(1) & ~self._differs(memory[placed.units], values).any(1)
        self._check_readers(placed, twins)
        chosen = slice(None) if twins is None else ~twins
        writes = self._by_unit(self._writes, access)
        memory[placed.units] = values
        writes[placed.units[chosen]] = placed.stamps[chosen, None]
        self._last_write[placed.clusters, actor_of(placed.stamps)] = placed.stamps
        winners = writes[placed.units, 0]
        if (outdone := winners != placed.stamps).any():
            if self._is_lock_step:  # One of a warp's lanes wins, and no barrier could change that.
                winners = winners * (actor_of(winners) != actor_of(placed.stamps))
            self._refuse(placed, "overwrites", winners[:, None] * self._differs(memory[placed.units], values), "wrote")
            self._note_reads(placed, outdone & (actor_of(placed.stamps) < self._clocks.readers))

    def last_write(self, cluster: int, address: int) -> int:
        program = cluster * self._clocks.cluster + (address >> RANK_SHIFT)
        return int(self._writes[(program * self._span + (address & OFFSET_MASK)) // self._granule])

    def visit(self, site: Site, threads: Array, addresses: Array) -> None:
        """Note accesses that are neither loads nor stores."""
        if self._clocks.cluster > 1:
            self._owners(threads, addresses, self._tags[threads] + self._clocks.tick(site))

    def check_visits_are_over(self) -> None:
        """Once every program has ended."""
        clocks = self._clocks
        if clocks.cluster == 1:
            return
        is_late = self._last_visit > clocks.known.reshape(-1, clocks.warps, clocks.actors).max(1)
        for program, actor in np.argwhere(is_late)[:1].tolist():
            stamp = int(self._last_visit[program, actor])
            raise Fault(
                "cluster",
                f"the program may end while {clocks.describe(stamp)[0]} still uses its shared memory",
                program * self._stride,
                site=clocks.site_of(stamp),
                help="before it ends, it must wait on a barrier that comes after this access",
            )

    def _owners(self, threads: Array, addresses: Array, stamps: Array) -> Array:
        """The program of the batch that each address belongs to."""
        clocks, programs, ranks = self._clocks, threads // self._stride, addresses >> RANK_SHIFT
        if (is_outside := (ranks < 0) | (ranks >= clocks.cluster)).any():
            bad = int(is_outside.argmax())
            message = f"shared address {int(addresses[bad]):#x} is in none of the cluster's {clocks.cluster} programs"
            raise Fault("out-of-bounds", message, int(threads[bad]))
        owners: Array = programs - programs % clocks.cluster + ranks
        if (is_visit := owners != programs).any():
            warps = clocks.known[:, : clocks.cluster_warps].reshape(-1, clocks.cluster, clocks.warps)
            if (is_early := is_visit & (warps.max(2)[threads // self._warp_size, ranks] == 0)).any():
                bad = int(is_early.argmax())
                message = f"this uses the shared memory of rank {ranks[bad]}, which may not have started"
                raise Fault("cluster", message, int(threads[bad]), help="a barrier of the cluster must come first")
            self._last_visit[owners[is_visit], actor_of(stamps[is_visit])] = stamps[is_visit]
        return owners

    def unfinished_read(self, program: int, unit: Unit) -> int:
        """The stamp of a read by `unit` that no warp has waited for, or 0."""
        clocks = self._clocks
        warps = np.arange(program * clocks.warps, (program + 1) * clocks.warps)
        actors = clocks.actor(unit, warps)
        known, latest = clocks.known[warps][:, actors].max(0), self._last_read[program // clocks.cluster, actors]
        return int((latest * (latest > known)).max())

    def _place(self, access: Access) -> _Placed:
        threads, addresses, size, clocks = access.threads, access.addresses, access.size, self._clocks
        own_tags = tags = self._tags[threads]
        if access.actors is not None:
            tags = access.actors << THREAD_BITS | own_tags & (1 << THREAD_BITS) - 1
        stamps = tags + clocks.tick(access.site)
        programs = clusters = threads // self._stride
        if clocks.cluster > 1:
            programs, addresses = self._owners(threads, addresses, stamps), addresses & OFFSET_MASK
            clusters = programs // clocks.cluster
        if addresses.min() < self._start or addresses.max() > self.end - size:
            bad = int(np.argmax((addresses < self._start) | (addresses > self.end - size)))
            raise Fault(
                "out-of-bounds",
                f"a {size}-byte access at offset {int(addresses[bad]) - self._start} is outside the "
                f"{self.end - self._start} bytes of shared memory",
                int(threads[bad]),
            )
        if np.bitwise_or.reduce(addresses) & size - 1:
            bad = int(np.argmax(addresses & size - 1 != 0))
            message = f"shared offset {int(addresses[bad]) - self._start} is not aligned to {size} bytes"
            raise Fault("misaligned", message, int(threads[bad]))
        units = programs * self._span + addresses >> size.bit_length() - 1
        warps = threads // self._warp_size
        is_present = np.zeros(len(clocks.known), bool)
        is_present[warps] = True
        present = is_present.nonzero()[0]
        rows = warps if present.size == is_present.size else (is_present.cumsum() - 1)[warps]
        limits = self._limits(clocks.known, present, access.sharers)
        if self._is_lock_step:
            limits[np.arange(present.size)[:, None], self._own_actors[present]] = clocks.now
        return _Placed(access, units, stamps, own_tags, clusters, rows, limits, present)

    @staticmethod
    def _limits(table: Array, warps: Array, sharers: int) -> Array:
        limits: Array = table[warps] if sharers == 1 else table[warps[:, None] + np.arange(sharers)].min(1)
        return limits

    def _by_unit(self, table: Array, access: Access) -> Array:
        return table.reshape(*table.shape[:-1], -1, access.size // self._granule)

    def _differs(self, old: Array, new: Array) -> Array:
        granule = UNITS[min(self._granule, 8)]
        differs: Array = old.view(granule) != np.ascontiguousarray(new).view(granule)
        return differs.reshape(len(old), -1)

    def _unordered_writes(self, placed: _Placed, limits: Array, trusts_own: bool = True) -> Array | None:
        """For each granule touched, the stamp of its last write if that is not behind the thread, and else 0."""
        if not (self._last_write[self._warp_clusters[placed.warps]] > limits).any():
            return None
        stamps = self._by_unit(self._writes, placed.access).take(placed.units, 0)
        late = stamps > limits.take(actor_of(stamps) + (placed.rows * limits.shape[1])[:, None])
        if trusts_own:
            late &= stamps & TAG_MASK != placed.own_tags[:, None]
        return stamps * late if late.any() else None

    def _check_read(self, placed: _Placed) -> None:
        access, limits = placed.access, placed.limits
        if access.is_async_proxy:
            limits = limits.copy()
            limits[:, : self._clocks.cluster_warps] = self._limits(self._clocks.fenced, placed.warps, access.sharers)
        racing = self._unordered_writes(placed, limits, trusts_own=not access.is_async_proxy)
        if racing is None:
            return
        self._refuse(placed, "reads", self._without_twins(placed, racing, placed.limits, True), "wrote")
        if access.is_async_proxy and (unfenced := self._without_twins(placed, racing, limits, False)).any():
            stamp = int(unfenced.max())
            _, unit = self._clocks.describe(int(placed.stamps[0]))
            assert unit is not None
            raise Fault(
                "missing-fence",
                "an asynchronous unit reads shared memory that an ordinary store wrote, with no proxy fence between",
                int(access.threads[unfenced.max(1).argmax()]),
                notes=[(self._clocks.site_of(stamp), f"{self._clocks.describe(stamp)[0]} wrote it here")],
                help=f"put {unit.fence} after the store, before the barrier",
            )

    def _check_written(self, placed: _Placed) -> None:
        stamps = self._by_unit(self._writes, placed.access).take(placed.units, 0)
        if not stamps.all():
            row, granule = (int(index) for index in np.argwhere(stamps == 0)[0])
            offset = int(placed.access.addresses[row]) + granule * self._granule - self._start
            raise Fault(
                "undefined-value",
                f"shared offset {offset} is read before anything has been written there",
                int(placed.access.threads[row]),
                help="if another warp is to write it, a barrier must come between them",
            )

    def _without_twins(self, placed: _Placed, racing: Array, limits: Array, trusts_own: bool) -> Array:
        """Forgive a write if it, or a store of the same bits, is behind the reader."""
        reads = self._by_unit(self._reads, placed.access)[:, placed.units]
        behind = reads <= limits[placed.rows, : len(reads)].T[:, :, None]
        is_ordered = racing <= limits[placed.rows[:, None], actor_of(racing)]
        if trusts_own:
            behind |= reads & TAG_MASK == placed.own_tags[:, None]
            is_ordered |= racing & TAG_MASK == placed.own_tags[:, None]
        has_twin = (behind & (reads >> TIME_SHIFT >= racing >> TIME_SHIFT)).any(0)
        remaining: Array = racing * ~(is_ordered | has_twin)
        return remaining

    def _check_readers(self, placed: _Placed, twins: Array | None) -> None:
        limits = placed.limits[:, : len(self._reads)]
        actors = np.flatnonzero((self._last_read[self._warp_clusters[placed.warps]] > limits).any(0))
        if not actors.size:
            return
        table = self._by_unit(self._reads, placed.access)
        stamps = table.reshape(-1, table.shape[2]).take(actors[:, None] * table.shape[1] + placed.units, 0)
        late = stamps > limits[:, actors].T[:, placed.rows, None]
        if late.any():
            late &= stamps & TAG_MASK != placed.own_tags[:, None]
            if twins is not None:
                late[:, twins] = False
            for racing in stamps * late:
                self._refuse(placed, "overwrites", racing, "read")

    def _note_reads(self, placed: _Placed, chosen: Array | slice) -> None:
        stamps = placed.stamps[chosen]
        actors = actor_of(stamps)
        table = self._by_unit(self._reads, placed.access)
        table.reshape(-1, table.shape[2])[actors * table.shape[1] + placed.units[chosen]] = stamps[:, None]
        self._last_read[placed.clusters[chosen], actors] = stamps

    def _refuse(self, placed: _Placed, does: str, racing: Array, did: str) -> None:
        """Raise if `racing`, which has a row for each address, holds the stamp of an access that matters."""
        if not racing.any():
            return
        access, clocks = placed.access, self._clocks
        if access.site in self._strong_sites:
            plain = [stamp for stamp in np.unique(racing).tolist() if clocks.site_of(stamp) not in self._strong_sites]
            racing = racing * np.isin(racing, plain)
            if not racing.any():
                return
        row, granule = (int(index) for index in np.argwhere(racing)[0])
        stamp = int(racing[row, granule])
        place = describe_address(int(access.addresses[row]) + granule * self._granule, self._start, clocks)
        me, _ = clocks.describe(int(placed.stamps[row]))
        other, unit = clocks.describe(stamp)
        wait = unit.wait if unit else ""
        is_awaited = stamp <= clocks.known[self._warp_clusters == placed.clusters[row], actor_of(stamp)].max()
        if wait and not is_awaited:
            code, help = "async-hazard", f"it has finished only after {wait}"
            doing = "writing" if did == "wrote" else "reading"
            message = f"{me} {does} {place} while {other} may still be {doing} it"
        else:
            code, help = "race", "a barrier must come between them" + (f", after {wait}" if wait else "")
            message = f"{me} {does} {place}, which {other} {did}, with no barrier between them"
        note = clocks.site_of(stamp), f"{other} {did} it here"
        raise Fault(code, message, int(access.threads[row]), notes=[note], help=help)
