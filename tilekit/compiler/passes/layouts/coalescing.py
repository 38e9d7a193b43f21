"""Which layouts suit an access to global memory.

Memory moves in sectors, 32 bytes on NVIDIA's GPUs. An access is *coalesced* when each thread takes as many
neighbouring elements as one instruction can move, and the lanes of a warp take the runs that follow.
"""

from __future__ import annotations

from itertools import takewhile

from tilekit.compiler.analysis.accesses import Vectorisation, describe_access
from tilekit.compiler.analysis.alignment import find_patterns
from tilekit.compiler.analysis.rows import Rows
from tilekit.compiler.analysis.steps import likely_steps
from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Kernel, Op
from tilekit.compiler.layout import RegisterLayout, bits, blocked
from tilekit.compiler.layout.bits import Shape
from tilekit.compiler.layout.shared import WORD_BYTES
from tilekit.compiler.layout.transfers import plan_transposition


class Coalescing:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.machine, self.patterns = kernel, kernel.machine, find_patterns(kernel)
        self.accesses: dict[Op, Vectorisation] = {
            op: describe_access(op, self.patterns, kernel.machine.access_bytes)
            for op in kernel.walk()
            if op.kind.through_pointers and op.pointer.type.shape
        }
        self.ragged = self._widen_ragged_stores() if kernel.machine.ragged_stores else []
        self._scanned = {op.operands[0].type.shape: op.attrs["axis"] for op in kernel.walk() if op.kind is tt.SCAN}
        # Accesses of one shape and order agree on the longest run, so that values pass between them unconverted.
        self._runs: dict[tuple[Shape, tuple[int, ...]], int] = {}
        for op, access in self.accesses.items():
            if op.kind in (tt.LOAD, tt.STORE):
                key = op.pointer.type.shape, access.order
                self._runs[key] = max(access.width, self._runs.get(key, 1))
        self._shorten_runs_for_wide_stores()

    def _widen_ragged_stores(self) -> list[Op]:
        """Where a mask only cuts rows short, at most one run in each is not whole, and that one can be stored apart.

        A tile that is loaded one element at a time is better left so.
        """
        narrow = {op.pointer.type.shape for op, each in self.accesses.items() if op.kind is tt.LOAD and each.limited_by}
        found = []
        for op, access in self.accesses.items():
            if op.kind is tt.STORE and access.limited_by == "mask" and op.pointer.type.shape not in narrow:
                whole = describe_access(op, self.patterns, self.machine.access_bytes, is_masked=False)
                if not whole.limited_by and not Rows(access.order[0]).obstacle(op):
                    self.accesses[op] = whole
                    found.append(op)
        return found

    def _shorten_runs_for_wide_stores(self) -> None:
        """Two stores of half a sector each are slow. Narrower loads, in the same loop, cost much less."""
        blocks = {(op.pointer.type.shape, op.block) for op in self.accesses if op.kind is tt.LOAD}
        for op, (order, width, limited_by) in self.accesses.items():
            shape = op.pointer.type.shape
            is_widest = op.kind is tt.STORE and not limited_by and (shape, op.block) in blocks
            if is_widest and width < self._runs[shape, order] <= 4 * width:
                self._runs[shape, order] = width

    def _threads(self, op: Op) -> int:
        return ttg.warps_running(op, self.kernel) * self.machine.warp_size

    def _blocked(self, op: Op, shape: Shape, order: tuple[int, ...], run: int, least: int = 1) -> RegisterLayout:
        share = (1 << sum(map(bits.log2, shape))) // self._threads(op)
        run = min(max(least, min(run, share)), shape[order[0]])
        layout = blocked(shape, order, run, ttg.warps_running(op, self.kernel), self.machine.warp_size)
        if (axis := self._scanned.get(shape)) is None:
            return layout
        # A scan exchanges a total for each stretch that a thread holds, so these should be few and long.
        fills_sectors = shape[order[0]] >= self.machine.tuning.whole_sectors_elements
        return layout.in_stretches(axis, moves_lanes=axis != order[0] and fills_sectors)

    def default(self, op: Op, shape: Shape, fastest: int | None = None) -> RegisterLayout:
        """For a tile about which nothing else has an opinion."""
        order = tuple(sorted(range(len(shape)), key=lambda axis: (axis != fastest, shape[axis] == 1, -axis)))
        return self._blocked(op, shape, order, self._runs.get((shape, order), self.machine.tuning.default_run))

    def for_buffer(self, store: Op) -> RegisterLayout:
        """For a tile that is written to shared memory, perhaps straight from a buffer that runs the other way."""
        (buffer, tile), machine = store.operands, self.machine
        target = buffer.type.placement
        if (read := tile.made_by(ttg.LOCAL_LOAD)) and read.optional("starts"):
            return self.for_skewed(read)
        if read:
            source, warps = read.operand("buffer").type.placement, ttg.warps_running(store, self.kernel)
            if layout := plan_transposition(
                source, target, tile.type.element_bytes, warps, machine.warp_size, machine.banks
            ):
                return layout
        return self.default(store, tile.type.shape, target.contiguous_axis)

    def for_skewed(self, read: Op) -> RegisterLayout:
        """A skewed buffer is read by words, so lanes with longer runs would meet in the same banks."""
        type = read.operand("buffer").type
        order = tuple(sorted(range(type.rank), key=lambda axis: (axis != type.placement.contiguous_axis, -axis)))
        return self._blocked(read, type.shape, order, max(1, WORD_BYTES // type.element_bytes))

    def is_small(self, op: Op) -> bool:
        """With no more than one element for each thread, an op costs much the same in any layout."""
        return (op.operands or op.results)[0].type.numel <= max(
            self._threads(op), self.machine.tuning.small_tile_elements
        )

    def best(self, op: Op) -> RegisterLayout:
        shape, (order, width, _) = op.pointer.type.shape, self.accesses[op]
        if op.kind is tt.LOAD:
            return self._blocked(op, shape, order, self._runs[shape, order])
        if op.kind is tt.STORE:
            width = min(width, self._runs[shape, order])
        least = self.machine.smallest_copy_bytes // self._element_bytes(op) if op.kind is ttg.ASYNC_COPY else 1
        least = width if op.optional("lengths") else least
        return self._blocked(op, shape, order, width, max(1, least))

    def nearest(self, op: Op, given: RegisterLayout) -> RegisterLayout:
        """A coalesced layout in which, if it can be, each warp keeps the elements that it has in `given`."""
        if self.suits(op, given):
            return given
        order, width, _ = self.accesses[op]
        fields = bits.axis_bases(given.shape)
        line = fields[order[0]][: bits.log2(self.machine.cache_line_bytes // self._element_bytes(op))]
        positions = [basis for axis in order for basis in fields[axis] if basis not in given.warps]
        run, lane_bits = bits.log2(width), len(given.lanes)
        if any(basis in given.warps for basis in line) or len(positions) < run + lane_bits:
            return self.best(op)
        # The lanes cover one line of each of several rows, which leaves the two layouts more registers in common.
        positions.sort(key=lambda basis: basis in fields[order[0]] and basis not in line)
        lanes = tuple(positions[run : run + lane_bits])
        return RegisterLayout(given.shape, (*positions[:run], *positions[run + lane_bits :]), lanes, given.warps)

    def _element_bytes(self, op: Op) -> int:
        return self.patterns[op.pointer].unit

    def width(self, op: Op, layout: RegisterLayout) -> int:
        access = self.accesses[op]
        return min(access.width, layout.run_length(access.order[0]))

    def suits(self, op: Op, layout: RegisterLayout) -> bool:
        """Whether accessing memory in `layout` is cheaper than converting to the best one."""
        if self.is_small(op) or layout.lanes == self.best(op).lanes:
            return True
        access, size = self.accesses[op], self._element_bytes(op)
        contiguity = self.patterns[op.pointer].axes[access.order[0]].contiguity
        if contiguity == 1:
            is_mostly_dense = op.kind is not tt.LOAD and likely_steps(op.pointer, self.patterns).get(0) == 1
            return len(layout.shape) == 1 and not is_mostly_dense
        width = self.width(op, layout)
        # The cache joins up the parts of a sector that one thread loads in turn; stores go out as they are.
        together = layout.lanes + layout.registers if op.kind is tt.LOAD else layout.lanes
        following = bits.axis_bases(layout.shape)[access.order[0]][bits.log2(width) :]
        covered = width << len(list(takewhile(together.__contains__, following)))
        is_wide = width * size >= min(access.width * size, 8)
        return is_wide and covered * size >= min(self.machine.sector_bytes, contiguity * size)
