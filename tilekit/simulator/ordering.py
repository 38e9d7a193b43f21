"""Happens-before within each program, or each cluster of programs, by vector clocks.

Every shared-memory access gets a *stamp*: the time, an *actor* and a thread. The actors are the warps, and the
asynchronous *units* that work for them, which each instruction set declares: in PTX, each warp's `cp.async` copies, TMA
and each warpgroup's tensor core; in AMDGCN, each wave's writes to LDS and its loads straight to LDS. For every
actor, each warp knows a time up to which that actor's accesses are behind it.

An access is ordered before a warp if its stamp is within what the warp knows:

    time 1   warp 0 issues a cp.async    the bytes are stamped (1, copies of warp 0)
    time 2   warp 0 waits for its group  warp 0 knows "copies of warp 0" up to 1; warp 1 may not read yet
    time 3   both pass a barrier         each learns all that the other knows; now warp 1 may read

So asynchronous work can be carried out at once and still counts as unfinished until the last moment, and the verdict on
an access does not depend on how the warps happened to be interleaved.

Some units see ordinary stores only through a proxy fence. Each warp therefore has a second clock for every
warp, which a fence brings up to date and which barriers pass on like the first.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.faults import Site

THREAD_BITS = 10
TIME_SHIFT = 22
TAG_MASK = (1 << TIME_SHIFT) - 1  # The actor and the thread.
_Numbers = TypeVar("_Numbers", int, Array)


def actor_of(stamps: _Numbers) -> _Numbers:
    return (stamps & TAG_MASK) >> THREAD_BITS


class Unit(NamedTuple):
    """A kind of asynchronous work on shared memory, and how messages speak of it."""

    work: str  # May mention `{thread}`, and the `{index}` of the actor.
    wait: str  # What finishes it.
    fence: str = ""  # What lets it see ordinary stores, if a barrier alone does not.
    warps: int = 1  # How many warps share one actor.
    pool: int = 0  # If its actors belong to no warp, how many there are. Such a unit only writes.
    is_in_order: bool = False  # Its own warp need not wait for it. Other warps must.


class Clocks:
    """`known[warp, actor]` is the greatest stamp of `actor` that is behind `warp`. Warps count through the batch."""

    def __init__(self, programs: int, warps: int, units: Sequence[Unit], cluster: int = 1) -> None:
        self.warps, self.cluster = warps, cluster  # Of one program; programs that share their actors.
        # The warps are the first actors, and all that read come next.
        self.cluster_warps = self.actors = self.readers = cluster * warps
        self.ranges: dict[Unit, range] = {}
        for unit in sorted(units, key=lambda unit: unit.pool):
            self.ranges[unit] = range(self.actors, self.actors + cluster * self._per_program(unit))
            self.actors = self.ranges[unit].stop
            if not unit.pool:
                self.readers = self.actors
        self._table = np.zeros((programs * warps, self.actors + self.cluster_warps), np.int64)
        self.known, self.fenced = self._table[:, : self.actors], self._table[:, self.actors :]
        self._at_fence, self._glimpsed = np.zeros_like(self._table), np.zeros_like(self._table)
        self._places: dict[tuple[int, int], Array] = {}
        self._sites = [Site(1)]
        self._groups: defaultdict[tuple[Unit, int], list[int]] = defaultdict(list)

    def _per_program(self, unit: Unit) -> int:
        return unit.pool or -(-self.warps // unit.warps)

    @property
    def now(self) -> int:
        """No stamp given so far is greater than this."""
        return (len(self._sites) << TIME_SHIFT) - 1

    def tick(self, site: Site) -> int:
        """The time for a new access."""
        self._sites.append(site)
        return len(self._sites) - 1 << TIME_SHIFT

    def site_of(self, stamp: int) -> Site:
        return self._sites[stamp >> TIME_SHIFT]

    def actor(self, unit: Unit, warps: _Numbers) -> _Numbers:
        """The actor of `unit` that works for each of `warps`."""
        first = self.ranges[unit].start + warps // self.warps % self.cluster * self._per_program(unit)
        actors: _Numbers = first + warps % self.warps // unit.warps
        return actors

    def blank(self) -> Array:
        return np.zeros(self._table.shape[1], np.int64)

    def converge(self, warps: Array | int) -> None:
        """Order what the lanes of each warp have done before what they do next."""
        self._table[warps, warps % self.cluster_warps] = self.now

    def release(self, warp: int, into: Array) -> None:
        self.converge(warp)
        np.maximum(into, self._table[warp], out=into)

    def release_fenced(self, warp: int, into: Array) -> None:
        """What a relaxed arrival passes on: that the warp has started, and what came before its last fence."""
        np.maximum(into, self._at_fence[warp], out=into)
        into[warp % self.cluster_warps] |= TAG_MASK

    def acquire(self, warps: list[int] | int, clock: Array) -> None:
        self._table[warps] = np.maximum(self._table[warps], clock)

    def first_unaware(self, warps: list[int], clock: Array) -> int | None:
        """One of `warps` that `clock` is not behind."""
        is_unaware = (self.known[warps] < clock[: self.actors]).any(1)
        return warps[int(is_unaware.argmax())] if is_unaware.any() else None

    def meet(self, warps: Array) -> None:
        """The warps in each row pass a barrier together."""
        self.converge(warps)
        self._table[warps] = self._table[warps].max(1, keepdims=True)

    def fence(self, warps: Array) -> None:
        """A memory fence makes later strong writes release, and earlier strong reads acquire."""
        self._table[warps] = np.maximum(self._table[warps], self._glimpsed[warps])
        self.converge(warps)
        self._at_fence[warps] = self._table[warps]

    def exchange(self, warp: int, place: int, acquires: bool, releases: bool) -> None:
        """A strong access. `place` names the location within the warp's cluster."""
        clock = self._places.setdefault((warp // self.cluster_warps, place), self.blank())
        if acquires:
            self.acquire(warp, clock)
        np.maximum(self._glimpsed[warp], clock, out=self._glimpsed[warp])
        np.maximum(clock, self._at_fence[warp], out=clock)
        if releases:
            self.release(warp, clock)

    def fence_proxy(self, warps: Array) -> None:
        self.fenced[warps] = self.known[warps, : self.cluster_warps]
        self.fenced[warps, warps % self.cluster_warps] = self.now

    def commit(self, unit: Unit, warps: Array) -> None:
        """Close a group of asynchronous work."""
        now = self.now
        for warp in warps.tolist():
            self._groups[unit, warp].append(now)

    def wait(self, unit: Unit, warps: Array, allowed: int) -> None:
        """Finish all groups but the latest `allowed`."""
        for warp in warps.tolist():
            groups = self._groups[unit, warp]
            if (finished := len(groups) - allowed) > 0:
                actor = self.actor(unit, warp)
                self.known[warp, actor] = max(self.known[warp, actor], groups[finished - 1])
                del groups[:finished]

    def describe(self, stamp: int) -> tuple[str, Unit | None]:
        """Who made an access, and through which unit if it was not an ordinary one."""
        actor, thread = divmod(stamp & TAG_MASK, 1 << THREAD_BITS)
        for unit, actors in self.ranges.items():
            if actor in actors:
                rank, index = divmod(actor - actors.start, self._per_program(unit))
                return unit.work.format(thread=thread, index=index) + ("" if unit.pool else self.of_rank(rank)), unit
        return f"thread {thread}{self.of_rank(actor // self.warps)}", None

    def of_rank(self, rank: int) -> str:
        """For a message, which program of its cluster something belongs to."""
        return f" of rank {rank}" if self.cluster > 1 else ""
