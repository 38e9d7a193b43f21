"""What one warp spends on each op of TTGIR, counted from the assembly that the op became."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import NamedTuple

from tilekit.compiler.analysis.pressure import peak_registers
from tilekit.compiler.analysis.scratch import exchanges_of, layout_of
from tilekit.compiler.dialects import arith, ttg
from tilekit.compiler.ir import Block, Kernel, Op
from tilekit.compiler.layout import bits
from tilekit.compiler.layout.transfers import Transfer, plan_transfer
from tilekit.compiler.lowering.multiply_add import patch_of
from tilekit.compiler.pipeline import Compilation
from tilekit.compiler.targets.speeds import Instruction, Pipe, Speeds
from tilekit.errors import OutOfResources

_OPCODE = re.compile(r"(?:^|[;{])\s*(?:@\S+\s+)?([a-z][\w.:]*)(?=[\s;]|$)")
_INDEX_REGISTERS = 24  # beside tiles of floats, where no assembler says how many there are
WORD_BYTES = 4


class ItemisedCompilation(Compilation):
    """Every op of its TTGIR has an origin of its own, so each instruction leads back to one op."""

    @cached_property
    def ttgir(self) -> Kernel:
        kernel = super().ttgir
        for op in kernel.walk():
            op.origin = kernel.origins.add(kernel.origins[op.origin]._replace(parents=(op.origin,)))
        return kernel


@dataclass
class Work:
    """Of one warp, each time that an op runs. `latency` is what a dependent op waits beyond the time in the pipes."""

    slots: dict[Pipe, float] = field(default_factory=dict)
    tensor_cycles: float = 0.0
    operand_cycles: float = 0.0  # of those, for which the tensor cores read shared memory
    latency: float = 0.0
    warps: int = 1  # that run it
    flops: float = 0.0  # of the whole program
    spills: float = 0.0  # registers that it stores for want of room; these two are among the "shared" slots
    reloads: float = 0.0


class Step(NamedTuple):
    """It runs as often as `block`, but for the unrolling of the loops around it."""

    op: Op
    instruction: Instruction
    block: Block


class Loop(NamedTuple):
    op: Op
    unrolled: int
    body: Sequence[Step | Loop]


@dataclass(frozen=True)
class Code:
    """`work` has each op that is not inside the block of a reduction or the like."""

    kernel: Kernel
    work: dict[Op, Work]
    threads: int
    registers: int
    spill_bytes: int
    stack_bytes: int  # that the spills of one thread take up
    is_assembled: bool  # or else the registers are a guess
    resident: int  # programs on one multiprocessor
    limited_by: tuple[str, ...]
    size: int  # in lines of assembly
    packed: int  # programs that start as one thread block
    instructions: Sequence[Instruction]  # of the machine, where the target can read them
    schedule: Sequence[Step | Loop] = ()  # the same, in their loops


def code_of(compilation: ItemisedCompilation, assembles: bool) -> Code:
    """Raises `OutOfResources` if no program fits."""
    target, kernel, speeds = compilation.gpu, compilation.ttgir, compilation.gpu.speeds
    plan = compilation.plan
    if plan.threads > target.info.most_threads:
        raise OutOfResources(plan.threads, target.info.most_threads, "threads", "help: use fewer `num_warps`")
    binary = compilation.binary if assembles else None
    registers, spilled = (binary.registers, binary.spill_bytes) if binary else _guessed_registers(compilation)
    occupancy = target.occupancy(plan.threads, registers, plan.shared_bytes)
    if not occupancy.programs:
        raise OutOfResources(
            plan.threads * registers, target.multiprocessor.registers, "registers", "help: use fewer `num_warps`"
        )
    lines = compilation.lines(target.assembly.name)
    opcodes: dict[int, Counter[str]] = defaultdict(Counter)
    for line in lines:
        if line.origin:
            opcodes[line.origin].update(_OPCODE.findall(line.text))
    work = {
        op: _work_of(op, opcodes, kernel, speeds)
        for op in kernel.walk()
        if not any(holder.kind.scalar_blocks for holder in op.ancestors())
    }
    packed = plan.blocks.side_by_side if plan.blocks else 1
    return Code(
        kernel=kernel,
        work=work,
        threads=plan.threads // packed,
        registers=registers,
        spill_bytes=spilled,
        stack_bytes=(binary.stack_bytes if binary else 0) or spilled,
        is_assembled=binary is not None,
        resident=occupancy.programs * packed,
        limited_by=tuple(occupancy.limited_by),
        size=len(lines),
        packed=packed,
        instructions=(target.instructions_in(binary, lines) if binary else None) or (),
    )


def _guessed_registers(compilation: Compilation) -> tuple[int, int]:
    """And the bytes that spill."""
    target, kernel = compilation.gpu, compilation.ttgir
    fitting = range(target.most_registers, 0, -1)
    most = next(count for count in fitting if target.occupancy(compilation.plan.threads, count, 0).programs)
    most = min(most, kernel.options.maxnreg or most)
    handed_over = max((max(op.attrs["registers"]) for op in kernel.body if op.kind is ttg.TASKS), default=0)
    wanted = peak_registers(kernel) + _INDEX_REGISTERS
    if handed_over:
        tasks = next(op for op in kernel.body if op.kind is ttg.TASKS)
        total = sum(warps * count for warps, count in zip(tasks.attrs["warps"], tasks.attrs["registers"], strict=True))
        return min(most, total * target.info.warp_size // compilation.plan.threads), 0
    return min(wanted, most), max(0, wanted - _INDEX_REGISTERS - most) * WORD_BYTES


@cache
def _cost(opcode: str, speeds: Speeds) -> dict[Pipe, float]:
    found = next((cost for pattern, cost in speeds.instructions if re.match(pattern, opcode)), {})
    return {"issue": 1, **found}


def _is_fused(op: Op) -> bool:
    """The assembler makes one instruction of a product and the sum that takes it."""
    if op.kind is not arith.MUL or not op.result.type.dtype.is_floating() or op.attrs.get("exact"):
        return False
    users = op.result.users
    return bool(users) and all(user.kind in (arith.ADD, arith.SUB) and user.block is op.block for user in users)


def _work_of(op: Op, opcodes: dict[int, Counter[str]], kernel: Kernel, speeds: Speeds) -> Work:
    slots: dict[Pipe, float] = defaultdict(float)
    for part in op.walk() if op.kind.scalar_blocks else [op]:
        if not (_is_fused(part) and kernel.options.enable_fp_fusion):
            for opcode, count in opcodes.get(part.origin, {}).items():
                for pipe, amount in _cost(opcode, speeds).items():
                    slots[pipe] += count * amount
    # In a dot with no tensor cores, neighbouring lanes read the same and share a pass.
    slots["shared"] *= bank_conflicts(op, kernel) - 0.5 * (op.attrs.get("instruction") == "fma")
    work = Work({pipe: amount for pipe, amount in slots.items() if amount}, warps=ttg.warps_running(op, kernel))
    if op.kind.dot:
        _add_dot(work, op, kernel, speeds)
    elif work.slots:
        work.latency = _latency(op, work.slots, kernel, speeds)
        if op.kind.elementwise and not op.kind.access and op.results and op.result.type.dtype.is_floating():
            work.flops = op.result.type.numel * (op.kind not in (arith.CAST, arith.BITCAST, arith.SELECT))
        elif op.kind.combines:
            work.flops = op.operands[0].type.numel
    return work


def bank_conflicts(op: Op, kernel: Kernel) -> float:
    """How many times as many passes its accesses to shared memory take as they would with no conflict."""
    machine = kernel.machine
    transfers: list[tuple[Transfer, int]] = []
    if op.kind in (ttg.LOCAL_LOAD, ttg.LOCAL_STORE):
        buffer, is_load = op.operand("buffer").type, op.kind is ttg.LOCAL_LOAD
        layout = layout_of((op.result if is_load else op.operand("value")).type, op, kernel)
        matrices = machine.matrix_loads if is_load else machine.matrix_stores and not layout.copies
        plan = plan_transfer(layout, buffer.placement, buffer.element_bytes, matrices, machine.banks)
        transfers, size = [(plan, len(layout.registers))], buffer.element_bytes
    elif op.kind is ttg.CONVERT:
        size = op.result.type.element_bytes
        for exchange in exchanges_of(op, kernel):
            sides = (exchange.write, op.operands[0]), (exchange.read, op.result)
            transfers += [(plan, len(tile.type.distribution.registers) - len(exchange.rounds)) for plan, tile in sides]
    elif op.kind.dot and op.attrs["instruction"] == "fma":
        size = op.operands[0].type.element_bytes
        for operand, axis in zip(op.operands, (-1, -2), strict=False):
            patch, depth = patch_of(operand.type, op.result.type, axis), bits.axis_bases(operand.type.shape)[axis]
            read = patch._replace(registers=(*depth, *filter(None, patch.registers)))
            plan = plan_transfer(read, operand.type.placement, size, False, machine.banks)
            transfers.append((plan, len(read.registers)))
    passes = ideal = 0
    for plan, register_bits in transfers:
        instructions = 1 << register_bits - len(plan.inner)
        passes += plan.cost - instructions
        ideal += instructions * max(1, (size << len(plan.inner)) // WORD_BYTES)
    return passes / ideal if ideal else 1.0


def _latency(op: Op, slots: dict[Pipe, float], kernel: Kernel, speeds: Speeds) -> float:
    """One element's instructions are taken to depend on one another."""
    if op.kind.combines:
        layout = op.operands[0].type.distribution
        mask, step = bits.axis_mask(layout.shape, op.attrs["axis"]), speeds.arithmetic_latency * len(op.walk()[2:])
        within, across = (sum(bool(basis & mask) for basis in part) for part in (layout.registers, layout.threads))
        return within * step + across * (step + speeds.shared_latency)
    if "shared" in slots:
        rounds = sum(1 << len(exchange.rounds) for exchange in exchanges_of(op, kernel))
        return speeds.shared_latency * max(1, 2 * rounds)
    is_tile = op.results and not op.result.type.is_shared
    elements = layout_of(op.result.type, op, kernel).per_thread if is_tile else slots.get("issue", 1)
    depth = max(1.0, slots.get("issue", 0) / elements)
    return depth * speeds.arithmetic_latency + speeds.special_latency * min(depth, slots.get("special", 0) / elements)


def _add_dot(work: Work, op: Op, kernel: Kernel, speeds: Speeds) -> None:
    left, layout, machine = op.operand("left").type, op.result.type.distribution, kernel.machine
    depth = left.shape[-1]
    work.flops, work.latency = 2 * op.result.type.numel * depth, speeds.dot_latency
    if op.attrs["instruction"] == "fma":
        return
    held = layout.per_thread * machine.warp_size
    work.tensor_cycles = held * depth * speeds.schedulers / speeds.multiply_adds[left.element_bytes]
    if op.kind.asynchronous:
        work.latency = speeds.async_dot_latency
        # The tensor cores read their operands from shared memory, for a warp on each scheduler at once.
        mask = bits.axis_mask(layout.shape, len(layout.shape) - 1)
        columns = 1 << sum(bool(basis & mask) for basis in layout.registers + layout.lanes)
        rows = held * speeds.schedulers // columns
        instruction = re.search(r"m(\d+)", op.attrs["instruction"].partition(".")[2])
        passes = rows / int(instruction[1]) if instruction else 1
        read = (passes * columns + rows * left.is_shared) * depth * left.element_bytes
        work.operand_cycles = read / machine.banks.row_bytes
        work.tensor_cycles = max(work.tensor_cycles, work.operand_cycles)
    else:
        work.tensor_cycles /= speeds.synchronous_share
        steps = depth * left.element_bytes / machine.sector_bytes
        work.latency = speeds.shared_latency + max(speeds.dot_latency, steps * speeds.dot_latency - work.tensor_cycles)
