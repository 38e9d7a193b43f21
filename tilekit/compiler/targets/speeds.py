"""How fast a card is: all that the speed model may know of one. Each vendor's folder has the figures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, NamedTuple

# "issue" counts instructions. "shared" counts passes through the unit that serves shared memory, shuffles and L1.
# A "barrier" waits for the program's other warps, and a "fence" for its earlier writes to reach L2.
# A "request" is an access to global memory.
# "multiply" is the half of the float pipe that also multiplies integers.
Pipe = Literal["issue", "float", "multiply", "integer", "double", "special", "shared", "barrier", "fence", "request"]
# A pattern for the start of an opcode, and how often one such instruction uses each pipe. It is issued once by default.
InstructionCost = tuple[str, Mapping[Pipe, float]]


class Role(Enum):
    """What a machine instruction does, as far as that decides how long its result takes."""

    OTHER = auto()
    SPECIAL = auto()
    SHARED = auto()  # an access to shared memory, or a shuffle
    GLOBAL = auto()  # an access to global memory
    SPILL = auto()
    RELOAD = auto()
    DOT = auto()
    BARRIER = auto()
    FENCE = auto()
    COMMIT = auto()  # of asynchronous copies
    WAIT = auto()  # for asynchronous copies or dots
    BRANCH = auto()
    CALL = auto()
    EXIT = auto()


class Instruction(NamedTuple):
    """One of the machine's own, with the assembler's schedule. A counter is held by work of unknown latency."""

    origin: int
    role: Role
    slots: Mapping[Pipe, float]
    stall: int  # cycles until the warp may issue another
    result: int | None  # the counter that it holds until its result has come
    operands: int | None  # the counter that it holds until it has read its operands
    awaits: int  # a bit for each counter
    target: int | None  # of a branch, as an index


@dataclass(frozen=True, kw_only=True)
class Speeds:
    """Rates are for one multiprocessor and one cycle, unless they name a unit. Latencies are in cycles."""

    is_calibrated: bool = False  # by `benchmarks/speed_model constants`, and checked against true times
    schedulers: int
    clock_ghz: float
    dot_clock_ghz: float  # in any kernel that uses the tensor cores
    tensor_clock_ghz: float  # what the power limit leaves of it while they never rest
    lanes: Mapping[Pipe, float] = field(hash=False)  # results of each arithmetic pipe
    mixed_share: float  # of those rates, which a mix of instructions reaches: they wait for the banks of registers
    multiply_adds: Mapping[int, float] = field(hash=False)  # of the tensor cores, by the bytes of an operand's element
    synchronous_share: float  # of that rate, which a dot reaches if it is not asynchronous
    instructions: tuple[InstructionCost, ...] = field(hash=False)  # the first that matches counts

    dram_gbps: float  # that a long read reaches
    copy_share: float  # of that, which is left if as much is written as read
    l2_gbps: float  # of reads; a sector that several multiprocessors want at about the same time counts once
    l2_write_gbps: float  # where each request counts as one more sector
    fabric_gbps: float  # from L2 to all multiprocessors, where each request counts as a whole line
    l2_bytes: int  # that data can fill which every multiprocessor reads
    l2_kept_bytes: int  # of tensors, at which a launch finds half of them as the last left them
    l1_bytes: int  # with shared memory, which is carved out of it
    l1_lines: float  # that it looks up
    port_bytes: float  # from L2 to one multiprocessor
    store_port_bytes: float  # the other way

    arithmetic_latency: float
    branch_latency: float
    special_latency: float
    shared_latency: float
    barrier_latency: float
    dot_latency: float
    async_dot_latency: float
    l1_latency: float
    l2_latency: float
    dram_latency: float  # of one line
    dram_tail_latency: float  # that the slowest of a large tile's lines takes longer
    fence_latency: float
    bulk_latency: float  # that TMA adds to a load's
    atomic_interval: float  # between two updates of one address
    atomic_sector_interval: float  # between updates of two sectors of one line

    launch_us: float  # of an empty kernel, among others in a graph
    dispatch_cycles: float  # between the starts of two programs, anywhere on the card
    start_cycles: float  # from one program's end to the first useful instruction of the next in its place
