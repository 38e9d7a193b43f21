"""A warpgroup's asynchronous matrix multiply.

A descriptor gives a start address, a swizzle width W (16 bytes if there is none) and two offsets, LBO and SBO. The
operand is read in chunks of 16 bytes, whose addresses before swizzling are:

    K-major    chunk j of row r (0 or 1; 32 bytes of K)    r % 8 * W  +  r // 8 * SBO  +  j * (16 if swizzled else LBO)
    MN-major   chunk j along M or N, at depth k            k % 8 * W  +  k // 8 * SBO  +  j * 16 % W + j * 16 // W * LBO

with LBO and SBO exchanged when MN-major is not swizzled. The product is computed at once, but the registers hold
`InFlight` and the operands count as being read until a wait covers it.
"""

from __future__ import annotations

import re
from functools import lru_cache

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.faults import Fault, Site
from tilekit.simulator.ptx.hardware import TENSOR_CORES, WARP, WARPGROUP, bad_ptx
from tilekit.simulator.ptx.instructions.fragments import (
    accumulate,
    as_accumulators,
    multiplicands,
    operand_matrices,
    unpack_accumulators,
)
from tilekit.simulator.ptx.instructions.matrix import register_count
from tilekit.simulator.ptx.instructions.registry import instruction, predicate
from tilekit.simulator.ptx.machine import PtxStep, PtxStrand
from tilekit.simulator.ptx.operands import Operation
from tilekit.simulator.ptx.scalars import B32, B64, Type
from tilekit.simulator.ptx.tensor_maps import swizzle
from tilekit.simulator.shared import RANK_SHIFT, Access
from tilekit.simulator.strands import Flight, InFlight, Outcome, await_whole_warps

_ROWS = 64
_DEPTH_BYTES = 32
_SHAPES = " ".join(f"m64n{n}k{k}" for n in range(8, 257, 8) for k in (8, 16, 32))


@lru_cache(maxsize=1024)
def _chunk_addresses(descriptor: int, extent: int, is_mn_major: bool) -> Array:
    start, leading, stride = ((descriptor >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    width = (16, 128, 64, 32)[descriptor >> 62]
    if is_mn_major:
        if width == 16:
            leading, stride = stride, leading
        rows, along = np.arange(16)[:, None], np.arange(0, 2 * extent, 16)
        along = along % width + along // width * leading
    else:
        rows, along = np.arange(extent)[:, None], np.array([0, leading if width == 16 else 16])
    addresses = (start + rows % 8 * width + rows // 8 * stride + along).ravel()
    pattern_start = (descriptor >> 49 & 7) << 7
    return swizzle(addresses - pattern_start, width) + pattern_start


def _read_operand(strand: PtxStrand, site: Site, slot: int, type: Type, extent: int, is_mn_major: bool) -> Array:
    """Each warpgroup's matrix, as (warpgroup, M or N, K)."""
    machine, descriptors = strand.machine, strand.read(slot).reshape(-1, WARPGROUP)
    if (differs := descriptors != descriptors[:, :1]).any():
        message = "the threads of a warpgroup give different matrix descriptors"
        raise Fault("bad-descriptor", message, int(strand.lanes.threads[differs.argmax()]))
    addresses = np.concatenate([_chunk_addresses(one, extent, is_mn_major) for one in descriptors[:, 0].tolist()])
    threads = strand.lanes.threads[::WARPGROUP].repeat(2 * extent)
    addresses += machine.ranks[threads] << RANK_SHIFT
    actors = machine.clocks.actor(TENSOR_CORES, threads // WARP)
    bits = machine.shared.load(Access(site, threads, addresses, 16, actors, is_async_proxy=True, sharers=4))
    values = multiplicands(bits.view(type.raw), type)
    if is_mn_major:
        return values.reshape(len(descriptors), -1, extent).transpose(0, 2, 1)
    return values.reshape(len(descriptors), extent, -1)


def _accumulators(strand: PtxStrand, slots: list[int]) -> Array:
    """Their bits, even if an earlier wgmma is still producing them."""
    rows = []
    for slot in slots:
        value = strand.registers[slot]
        if type(value) is InFlight:
            value.flight.is_continued, value = True, value.values
        rows.append(value)
    return strand.lanes.select(np.array(rows))


def _early_use(issued: Site) -> Fault:
    return Fault(
        "async-hazard",
        "an accumulator register is read while its wgmma is in flight",
        notes=[(issued, "the wgmma was issued here")],
        help="commit it, and use the register only after a `wgmma.wait_group` that covers it",
    )


def _options(op: Operation, a_type: Type, has_a_descriptor: bool) -> tuple[int, bool, bool]:
    """The sign of the product, and whether A and B are MN-major."""
    can_scale, can_transpose = a_type.kind == "f", a_type.bits == 16
    numbers = [op.integer(text) for text in op.take(4 + 2 * can_scale + can_transpose * (1 + has_a_descriptor))[4:]]
    signs, transposes = numbers[:2] or [1, 1], [0, 0, *numbers[2:]][-2:]
    if not {*signs} <= {1, -1} or not {*transposes} <= {0, 1}:
        raise bad_ptx("a wgmma's scales must be 1 or -1, and its transposes 0 or 1")
    return signs[0] * signs[1], bool(transposes[0]), bool(transposes[1])


@instruction("wgmma.mma_async.sync.aligned", f"satfinite {_SHAPES}")
def _multiply(op: Operation) -> PtxStep:
    opcode, site = op.opcode, op.site
    _, columns, depth = map(int, re.findall(r"\d+", opcode.choice(_SHAPES)))
    if len(opcode.types) != 3 or any(depth * type.bits != 8 * _DEPTH_BYTES for type in opcode.types[1:]):
        raise bad_ptx(f"the shape and the types of `{opcode.text}` do not go together")
    (d_type, a_type, b_type), (d, a, b, scale_d, *_) = opcode.types, op.take(4, 8)
    has_a_descriptor, saturates = a[0] != "{", "satfinite" in opcode
    sign, transposes_a, transposes_b = _options(op, a_type, has_a_descriptor)
    targets = op.results(d, *register_count(_ROWS * columns, d_type, WARPGROUP))
    lefts = [op.source(a, B64)] if has_a_descriptor else op.sources(a, B32, 4)
    right_descriptor, read_scale = op.source(b, B64), predicate(op, scale_d)

    def step(strand: PtxStrand) -> Outcome:
        if stall := await_whole_warps(strand, WARPGROUP // WARP):
            return stall
        machine, lanes = strand.machine, strand.lanes
        if not machine.has_fenced_wgmma[lanes.distinct_warps].all():
            raise Fault("missing-fence", "a warpgroup's first wgmma needs a `wgmma.fence` before it")
        if has_a_descriptor:
            left = _read_operand(strand, site, lefts[0], a_type, _ROWS, transposes_a)
        else:
            left = operand_matrices(strand.gather(lefts), a_type, 16).reshape(-1, _ROWS, depth)
        right = _read_operand(strand, site, right_descriptor, b_type, columns, transposes_b)
        products = as_accumulators(((left if sign > 0 else -left) @ right.transpose(0, 2, 1)).reshape(-1, 16, columns))
        addends, adds = unpack_accumulators(_accumulators(strand, targets), d_type), read_scale(strand)[lanes.index]
        results = accumulate(products, addends if adds.all() else np.where(adds, addends, 0), d_type, saturates)
        flight = Flight(site, lanes.mask[::WARP] * machine.clocks.now, len(targets), _early_use)
        for slot, values in zip(targets, lanes.spread(results), strict=True):
            strand.registers[slot] = InFlight(flight, values)
        return None

    return step


@instruction("wgmma.fence.sync.aligned")
def _fence(op: Operation) -> PtxStep:
    def step(strand: PtxStrand) -> None:
        strand.machine.has_fenced_wgmma[strand.lanes.distinct_warps] = True

    return step


@instruction("wgmma.commit_group.sync.aligned")
def _commit(op: Operation) -> PtxStep:
    def step(strand: PtxStrand) -> Outcome:
        if stall := await_whole_warps(strand):
            return stall
        strand.machine.clocks.commit(TENSOR_CORES, strand.lanes.distinct_warps)
        return None

    return step


@instruction("wgmma.wait_group.sync.aligned")
def _wait(op: Operation) -> PtxStep:
    allowed = op.integer(op.take(1)[0])

    def step(strand: PtxStrand) -> Outcome:
        if stall := await_whole_warps(strand):
            return stall
        clocks, warps = strand.machine.clocks, strand.lanes.distinct_warps
        clocks.wait(TENSOR_CORES, warps, allowed)
        landed = strand.land(clocks.known[warps, clocks.actor(TENSOR_CORES, warps)])
        for flight, registers in landed.items():
            if registers < flight.registers and not flight.is_continued:
                message = "an accumulator register was overwritten while its wgmma was in flight"
                raise Fault("async-hazard", message, notes=[(flight.site, "the wgmma was issued here")])
        return None

    return step
