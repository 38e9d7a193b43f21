"""The state of named barriers, of each cluster's barrier, and of mbarriers."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.faults import Fault, Site
from tilekit.simulator.ordering import Clocks
from tilekit.simulator.ptx.hardware import BULK_LOADS, SHARED_START, WARP
from tilekit.simulator.shared import describe_address

_MOST_ARRIVALS = (1 << 20) - 1


@dataclass(eq=False)
class Gathering:
    """One use of a named barrier. `expected` counts threads; None means all that have not exited."""

    number: int
    expected: int | None
    site: Site
    clock: Array
    warps: int = 0
    ayes: int = 0  # For `bar.red`.
    noes: int = 0
    is_open: bool = False


class NamedBarriers:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self.gatherings: dict[tuple[int, int], Gathering] = {}  # By program and number, until they open.
        self.tickets: dict[int, Gathering] = {}  # By waiting warp.

    def arrive(self, warp: int, number: int, expected: int | None, site: Site) -> Gathering:
        if number > 15:
            raise Fault("barrier", f"there is no barrier {number}: they are numbered 0 to 15", warp * WARP)
        if expected is not None and (expected % WARP or not expected):
            raise Fault("barrier", f"a barrier counts whole warps, so it cannot expect {expected} threads", warp * WARP)
        key = warp // self._clocks.warps, number
        if key not in self.gatherings:
            self.gatherings[key] = Gathering(number, expected, site, self._clocks.blank())
        gathering = self.gatherings[key]
        everyone = self._clocks.warps * WARP
        if (gathering.expected or everyone) != (expected or everyone):
            message = f"barrier {number} is given a count of {expected or everyone} threads"
            note = gathering.site, f"other warps gave it {gathering.expected or everyone} here"
            raise Fault("barrier", message, warp * WARP, notes=[note])
        gathering.warps += 1
        self._clocks.release(warp, gathering.clock)
        return gathering

    def open_if_full(self, program: int, gathering: Gathering, living_warps: int) -> bool:
        """True if this call opened it."""
        if gathering.is_open or gathering.warps * WARP < (gathering.expected or living_warps * WARP):
            return False
        gathering.is_open = True
        del self.gatherings[program, gathering.number]
        return True


@dataclass(eq=False)
class Meeting:
    """One use of a cluster's barrier. `is_absent` has an element for each of the cluster's warps."""

    clock: Array
    is_absent: Array
    is_over: bool = False


class ClusterBarriers:
    """Each opens when all of its cluster's warps have arrived or exited."""

    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self._current: dict[int, Meeting] = {}  # By cluster.
        self.tickets: dict[int, Meeting] = {}  # Where each warp last arrived.

    def arrive(self, warp: int, is_alive: Array, is_relaxed: bool) -> None:
        clocks = self._clocks
        cluster, index = divmod(warp, clocks.cluster_warps)
        if warp in self.tickets:
            help = "`barrier.cluster.wait` must come between two arrivals"
            raise Fault("barrier", "the warp arrives again at its cluster's barrier", warp * WARP, help=help)
        if cluster not in self._current or self._current[cluster].is_over:
            self._current[cluster] = Meeting(clocks.blank(), np.ones(clocks.cluster_warps, bool))
        meeting = self.tickets[warp] = self._current[cluster]
        meeting.is_absent[index] = False
        (clocks.release_fenced if is_relaxed else clocks.release)(warp, meeting.clock)
        self.lacking(warp, is_alive)

    def lacking(self, warp: int, is_alive: Array) -> int:
        """How many warps this one must still wait for. `is_alive` has an element for each warp of the batch."""
        if (meeting := self.tickets.get(warp)) is None:
            raise Fault("barrier", "the warp waits at its cluster's barrier, where it has not arrived", warp * WARP)
        first = warp - warp % meeting.is_absent.size
        count = int((meeting.is_absent & is_alive[first : first + meeting.is_absent.size]).sum())
        meeting.is_over = not count
        return count


@dataclass(eq=False)
class MBarrier:
    """Bulk copies are credited as late as possible: when the phase lacks nothing else and someone needs it to end.

    A wait names only the parity of its phase. So it must come after the end of the phase before, or it could return
    too early, and before the end of the phase after, or it could miss its own. Both are checked by happens-before.
    """

    clocks: Clocks
    address: int
    count: int
    stamp: int  # Of its initialisation.
    gathered: Array
    published: Array  # What a successful wait learns.
    earlier: Array  # What was published by the phase before that.
    pending: int
    phase: int = 0
    expected_bytes: int = 0
    expectation: tuple[Site, int] | None = None  # Where bytes were last announced, and by which thread.
    waits: dict[int, int] = field(default_factory=dict)  # When each warp last saw the latest phase end.
    copies: list[tuple[Site, int]] = field(default_factory=list)  # Where each was issued, and its bytes.

    def __str__(self) -> str:
        return f"the mbarrier at {describe_address(self.address, SHARED_START, self.clocks)}"

    @property
    def copied_bytes(self) -> int:
        return sum(size for _, size in self.copies)

    def expect(self, size: int, site: Site, thread: int) -> None:
        self.settle()
        self.expected_bytes += size
        self.expectation = site, thread
        if self.expected_bytes > _MOST_ARRIVALS:
            raise Fault("byte-count", f"{self} cannot expect {self.expected_bytes} bytes in one phase", thread)

    def arrive(self, count: int, thread: int) -> None:
        if count > self.pending:
            message = f"{self} gets {count} arrival(s) when phase {self.phase} lacks {self.pending} of {self.count}"
            raise Fault("barrier", message, thread)
        self.pending -= count
        if not self.expected_bytes and not self.copies:
            self.settle()

    def settle(self) -> None:
        """End the phase if it can end."""
        if self.pending or self.copied_bytes < self.expected_bytes:
            return
        if self.copied_bytes > self.expected_bytes:
            raise self.wrong_bytes()
        self._check_waits_are_over()
        self.phase, self.pending, self.expected_bytes = self.phase + 1, self.count, 0
        self.copies.clear()
        self.earlier, self.published = self.published, self.gathered.copy()

    def admit(self, warps: list[int], site: Site) -> None:
        """These warps have seen the latest phase end."""
        if (early := self.clocks.first_unaware(warps, self.earlier)) is not None:
            raise Fault(
                "race",
                f"this wait for phase {self.phase - 1} of {self} could return too early: "
                f"nothing makes it come after the end of phase {self.phase - 2}",
                early * WARP,
            )
        self.clocks.acquire(warps, self.published)
        self.waits.update(dict.fromkeys(warps, self.clocks.tick(site)))

    def _check_waits_are_over(self) -> None:
        # One warp may answer for its warpgroup, whose wgmmas keep it together.
        per_program, per_cluster = self.clocks.warps, self.clocks.cluster_warps
        over = {
            warp % per_program // 4 for warp, time in self.waits.items() if time <= self.gathered[warp % per_cluster]
        }
        for warp, time in self.waits.items():
            if warp % per_program // 4 not in over:
                raise Fault(
                    "race",
                    f"this wait for phase {self.phase - 1} of {self} could miss it and hang: "
                    f"nothing stops phase {self.phase} from ending first",
                    warp * WARP,
                    site=self.clocks.site_of(time),
                )
        self.waits.clear()

    def wrong_bytes(self) -> Fault:
        site, thread = self.expectation or (None, None)
        return Fault(
            "byte-count",
            f"{self} expects {self.expected_bytes} bytes in phase {self.phase}, "
            f"but its copies bring {self.copied_bytes}",
            thread,
            site=site,
            notes=[(issued, f"this copy brings {size} bytes") for issued, size in self.copies[:8]],
        )

    def lacks(self) -> str:
        if self.pending:
            return f"phase {self.phase} of {self}, which lacks {self.pending} of {self.count} arrival(s)"
        return f"phase {self.phase} of {self}, which lacks {self.expected_bytes - self.copied_bytes} bytes"


class MBarriers:
    def __init__(self, clocks: Clocks) -> None:
        self._clocks = clocks
        self.live: dict[tuple[int, int], MBarrier] = {}  # By cluster and address.
        self._actors: dict[int, int] = {}

    def actor(self, address: int) -> int:
        """The actor of the bulk loads that signal the mbarrier at `address`."""
        pool = self._clocks.ranges[BULK_LOADS]
        return self._actors.setdefault(address, pool[len(self._actors) % len(pool)])

    def create(self, cluster: int, address: int, count: int, stamp: int) -> None:
        if not 0 < count <= _MOST_ARRIVALS:
            raise Fault("barrier", f"an mbarrier cannot expect {count} arrivals")
        blank = self._clocks.blank
        self.live[cluster, address] = MBarrier(self._clocks, address, count, stamp, blank(), blank(), blank(), count)

    def missing_bytes(self, cluster: int) -> Fault | None:
        """The likely cause of a deadlock: a phase that got some of its bytes, and lacks nothing else."""
        for (owner, _), barrier in self.live.items():
            if owner == cluster and not barrier.pending and 0 < barrier.copied_bytes < barrier.expected_bytes:
                return barrier.wrong_bytes()
        return None
