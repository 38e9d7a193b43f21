"""Ops that only rearrange. Layouts are chosen so that these move nothing between threads."""

from __future__ import annotations

from tilekit.compiler.dialects import tt
from tilekit.compiler.ir import Op
from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.lowering.llvm import Ref
from tilekit.compiler.lowering.state import Lowering, Refs, lowers


def by_position(layout: RegisterLayout, tile: Refs) -> dict[int, Ref]:
    """A thread's elements, each under the part of its position that its register gives."""
    return dict(zip(layout.positions, tile, strict=True))


def coordinates_along(lowering: Lowering, layout: RegisterLayout, axis: int) -> Refs:
    own = lowering.by_thread([bits.coordinates(layout.shape, basis)[axis] for basis in layout.threads])
    return [lowering.code.add(own, bits.coordinates(layout.shape, position)[axis]) for position in layout.positions]


@lowers(tt.RANGE)
def _range(lowering: Lowering, op: Op) -> list[Refs]:
    indices = coordinates_along(lowering, op.result.type.distribution, 0)
    return [[lowering.code.add(index, op.attrs["start"]) for index in indices]]


@lowers(tt.SPLAT)
def _splat(lowering: Lowering, op: Op, operand: Refs) -> list[Refs]:
    return [operand * op.result.type.distribution.per_thread]


@lowers(tt.RESHAPE, tt.PERMUTE)
def _relabel(lowering: Lowering, op: Op, operand: Refs) -> list[Refs]:
    return [operand]


def broadcast(op: Op, operand: Refs) -> Refs:
    source, result = op.operand("source").type, op.result.type.distribution
    placed = by_position(source.distribution, operand)
    moved = tuple(bits.position(source.shape, bits.coordinates(result.shape, basis)) for basis in result.registers)
    return [placed[position] for position in bits.images(moved)]


@lowers(tt.BROADCAST)
def _broadcast(lowering: Lowering, op: Op, operand: Refs) -> list[Refs]:
    return [broadcast(op, operand)]


@lowers(tt.JOIN)
def _join(lowering: Lowering, op: Op, *halves: Refs) -> list[Refs]:
    placed = [by_position(lowering.layout(op.operand("left"), op), half) for half in halves]
    return [[placed[position & 1][position >> 1] for position in op.result.type.distribution.positions]]


@lowers(tt.SPLIT)
def _split(lowering: Lowering, op: Op, operand: Refs) -> list[Refs]:
    placed, positions = (
        by_position(op.operand("source").type.distribution, operand),
        lowering.layout(op.result, op).positions,
    )
    return [[placed[position << 1 | half] for position in positions] for half in range(2)]
