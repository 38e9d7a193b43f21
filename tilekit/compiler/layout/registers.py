"""How a tile is spread over the registers, lanes and warps of one program.

A layout is three linear maps (see `bits`). Register `r` of lane `l` in warp `w` holds the element at position
`registers(r) ^ lanes(l) ^ warps(w)`. A `[128]` tile over one warp of 32, four neighbours to a lane, is

    registers = (1, 2)    lanes = (4, 8, 16, 32, 64)    warps = ()

so register 3 of lane 5 holds element `(1 ^ 2) ^ (4 ^ 16) = 23`.

Two invariants keep the algebra simple. Each basis is one bit or zero, and each bit of the position occurs exactly
once. A zero among `lanes` or `warps` means that threads hold copies; `registers` has no zeros.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from tilekit.compiler.layout import bits
from tilekit.compiler.layout.bits import Bases, Shape


class RegisterLayout(NamedTuple):
    shape: Shape
    registers: Bases
    lanes: Bases
    warps: Bases

    @property
    def per_thread(self) -> int:
        return 1 << len(self.registers)

    @property
    def threads(self) -> Bases:
        return self.lanes + self.warps

    @property
    def copies(self) -> int:
        """A mask of the thread-id bits that do not change which elements a thread holds."""
        return sum(1 << bit for bit, basis in enumerate(self.threads) if not basis)

    @property
    def positions(self) -> tuple[int, ...]:
        """What each register of thread 0 holds."""
        return bits.images(self.registers)

    def element(self, register: int, lane: int, warp: int) -> tuple[int, ...]:
        position = bits.apply(self.registers, register) ^ bits.apply(self.lanes, lane) ^ bits.apply(self.warps, warp)
        return bits.coordinates(self.shape, position)

    def run_length(self, axis: int) -> int:
        """How many neighbours along `axis` one thread holds."""
        length = 1
        for basis in bits.axis_bases(self.shape)[axis]:
            if basis not in self.registers:
                break
            length *= 2
        return length

    def is_valid(self) -> bool:
        used = sorted(basis for basis in self.registers + self.threads if basis)
        return all(self.registers) and used == sorted(sum(bits.axis_bases(self.shape), ()))

    def reshaped(self, shape: Shape) -> RegisterLayout:
        return self._replace(shape=shape)

    def permuted(self, order: Sequence[int]) -> RegisterLayout:
        return _permuted(self, tuple(order))

    def shrunk(self, shape: Shape) -> RegisterLayout:
        """The layout of a smaller tile that each thread could broadcast to this one with no communication."""
        return _shrunk(self, shape)

    def without_axis(self, axis: int) -> RegisterLayout:
        """The layout that a reduction along `axis` leaves."""
        before, after = self.shape[:axis], self.shape[axis + 1 :]
        return self.shrunk((*before, 1, *after)).reshaped(before + after)

    def in_stretches(self, axis: int, moves_lanes: bool) -> RegisterLayout:
        """The bases of `axis` dealt out again, the lowest to registers and the highest to warps."""
        mask, lanes = bits.axis_mask(self.shape, axis), self.lanes if moves_lanes else ()
        rising = iter(sorted(basis for basis in self.registers + lanes + self.warps if basis & mask))
        registers, lanes, warps = (
            tuple(next(rising) if basis & mask else basis for basis in part)
            for part in (self.registers, lanes, self.warps)
        )
        return RegisterLayout(self.shape, registers, lanes or self.lanes, warps)

    def joined(self) -> RegisterLayout:
        """With a new last axis of size 2, held within each thread."""
        doubled = _mapped(self, (*self.shape, 2), lambda basis: basis << 1)
        return doubled._replace(registers=(1, *doubled.registers))

    def __str__(self) -> str:
        fields = {"registers": self.registers, "lanes": self.lanes, "warps": self.warps}
        shown = (f"{name}={[bits.coordinates(self.shape, basis) for basis in bases]}" for name, bases in fields.items())
        return f"distributed(shape={self.shape}, {', '.join(shown)})"


def _mapped(layout: RegisterLayout, shape: Shape, move: Callable[[int], int]) -> RegisterLayout:
    registers = tuple(moved for moved in map(move, layout.registers) if moved)
    return RegisterLayout(shape, registers, tuple(map(move, layout.lanes)), tuple(map(move, layout.warps)))


@cache
def _permuted(layout: RegisterLayout, order: tuple[int, ...]) -> RegisterLayout:
    shape = tuple(layout.shape[axis] for axis in order)

    def move(basis: int) -> int:
        index = bits.coordinates(layout.shape, basis)
        return bits.position(shape, [index[axis] for axis in order])

    return _mapped(layout, shape, move)


@cache
def _shrunk(layout: RegisterLayout, shape: Shape) -> RegisterLayout:
    return _mapped(layout, shape, lambda basis: bits.position(shape, bits.coordinates(layout.shape, basis)))


@cache
def blocked(shape: Shape, order: tuple[int, ...], run_length: int, num_warps: int, warp_size: int) -> RegisterLayout:
    """Deal out runs of `run_length` elements to lanes, then warps. `order` lists the axes, fastest first."""
    positions = [basis for axis in order for basis in bits.axis_bases(shape)[axis]]
    run, lane_bits, warp_bits = bits.log2(run_length), bits.log2(warp_size), bits.log2(num_warps)
    threads = (positions[run:] + [0] * (lane_bits + warp_bits))[: lane_bits + warp_bits]
    registers = positions[:run] + positions[run + lane_bits + warp_bits :]
    return RegisterLayout(shape, tuple(registers), tuple(threads[:lane_bits]), tuple(threads[lane_bits:]))
