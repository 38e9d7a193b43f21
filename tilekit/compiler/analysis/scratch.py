"""The ops that pass values between threads through shared memory, and how. Allocation and lowering both ask here."""

from __future__ import annotations

from typing import NamedTuple

from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Kernel, Op, TileType
from tilekit.compiler.layout import RegisterLayout, bits
from tilekit.compiler.layout.shared import CHUNK_BYTES
from tilekit.compiler.layout.transfers import Exchange, plan_exchange

_MOST_PARTIALS_READ = 4  # past this many warps, lanes share out the partial results and shuffle again
_FEWEST_DEALING_STEPS = 3  # with fewer, passing the results round again costs what was saved
_LONG_COMBINER = 8  # ops; each step that is saved is then worth two of a plain sum's


class Handover(NamedTuple):
    """Threads give up what they hold in `source`, and take what they should hold in `target`."""

    source: RegisterLayout
    target: RegisterLayout


def layout_of(type: TileType, op: Op, kernel: Kernel) -> RegisterLayout:
    """A scalar counts as a tile of which every thread has a copy."""
    if type.layout is not None:
        return type.distribution
    lanes, warps = bits.log2(kernel.machine.warp_size), bits.log2(ttg.warps_running(op, kernel))
    return RegisterLayout((), (), (0,) * lanes, (0,) * warps)


def _without(layout: RegisterLayout, mask: int) -> RegisterLayout:
    lanes, warps = (tuple(basis & ~mask for basis in part) for part in (layout.lanes, layout.warps))
    return RegisterLayout(layout.shape, tuple(basis for basis in layout.registers if not basis & mask), lanes, warps)


def dealt_lines(op: Op, kernel: Kernel) -> dict[int, int]:
    """For each lane bit that deals, the register basis whose lines it shares out: see `lowering.reductions`."""
    layout, fewest = op.operands[0].type.distribution, kernel.machine.tuning.dealt_fewest_lines
    mask, dtype = bits.axis_mask(layout.shape, op.attrs["axis"]), op.results[-1].type.dtype
    lanes = [bit for bit, basis in enumerate(layout.lanes) if basis & mask]
    line_bases = [basis for basis in layout.registers if not basis & mask]
    # A whole warp's integers, or the index of its extreme, usually take one instruction, which beats dealing.
    is_one_step = len(lanes) == len(layout.lanes) and dtype.is_int() and dtype.primitive_bitwidth <= 32
    if fewest is None or is_one_step or len(lanes) < _FEWEST_DEALING_STEPS:
        return {}
    if len(op.blocks[0].walk()) >= _LONG_COMBINER:
        fewest //= 2
    return dict(zip(lanes, reversed(line_bases), strict=False)) if 2 ** len(line_bases) >= fewest else {}


def after_dealing(layout: RegisterLayout, dealt: dict[int, int]) -> RegisterLayout:
    registers = tuple(basis for basis in layout.registers if basis not in dealt.values())
    lanes = tuple(dealt.get(bit, basis) for bit, basis in enumerate(layout.lanes))
    return layout._replace(registers=registers, lanes=lanes)


def _of_reduction(layout: RegisterLayout, axis: int) -> Handover | None:
    mask = bits.axis_mask(layout.shape, axis)
    across = [basis for basis in layout.warps if basis & mask]
    if not across:
        return None
    source, target = _without(layout, mask & ~sum(across)), _without(layout, mask)
    lanes = list(target.lanes)
    for index, basis in enumerate(lanes):
        if not basis and 1 << len(across) > _MOST_PARTIALS_READ:
            lanes[index] = across.pop()
    return Handover(source, target._replace(registers=(*across, *target.registers), lanes=tuple(lanes)))


def scanned_within_warps(layout: RegisterLayout, axis: int) -> list[int]:
    """The low bases of `axis`, up to the first that tells warps apart."""
    bases = bits.axis_bases(layout.shape)[axis]
    return list(bases[: next((index for index, basis in enumerate(bases) if basis in layout.warps), len(bases))])


def _of_scan(layout: RegisterLayout, axis: int) -> Handover | None:
    low = scanned_within_warps(layout, axis)
    high = bits.axis_bases(layout.shape)[axis][len(low) :]
    if not high:
        return None
    target = _without(layout, bits.axis_mask(layout.shape, axis))
    return Handover(_without(layout, sum(low)), target._replace(registers=high + target.registers))


def handover_of(op: Op, kernel: Kernel) -> Handover | None:
    if op.kind is ttg.CONVERT:
        source, target = op.operands[0].type.distribution, op.result.type.distribution
        return None if source.threads == target.threads else Handover(source, target)
    if op.kind is tt.REDUCE:
        return _of_reduction(after_dealing(op.operands[0].type.distribution, dealt_lines(op, kernel)), op.attrs["axis"])
    if op.kind.combines:
        return _of_scan(op.operands[0].type.distribution, op.attrs["axis"])
    if op.kind.atomic and op.result.users:
        layout = layout_of(op.result.type, op, kernel)
        return Handover(layout, layout) if layout.copies else None
    return None


def exchanges_of(op: Op, kernel: Kernel) -> list[Exchange]:
    """One for each result, if `op` has a handover."""
    handover, machine = handover_of(op, kernel), kernel.machine
    if handover is None:
        return []
    budget = machine.tuning.exchange_bytes
    return [
        plan_exchange(
            *handover,
            result.type.element_bytes,
            budget,
            machine.matrix_stores,
            machine.matrix_loads,
            machine.banks,
        )
        for result in op.results
    ]


def padded(size: int) -> int:
    return -(-size // CHUNK_BYTES) * CHUNK_BYTES


def scratch_bytes(op: Op, kernel: Kernel) -> int:
    if op.kind in (tt.GATHER, tt.HISTOGRAM):
        table = op.operands[0].type if op.kind is tt.GATHER else op.result.type
        return padded(table.numel * table.element_bytes)
    return sum(padded(exchange.size) for exchange in exchanges_of(op, kernel))
