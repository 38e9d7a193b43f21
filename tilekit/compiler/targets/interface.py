"""What a target says of itself, what the pipeline asks of it, and what it gets back."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from itertools import starmap
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

from tilekit.compiler.ir.premises import Apart, NotNegative, Premises, Step
from tilekit.compiler.ir.thread_blocks import ThreadBlocks

if TYPE_CHECKING:
    from tilekit.compiler.ir import CompileOptions, Kernel, TargetInfo
    from tilekit.compiler.ir.printer import Line
    from tilekit.compiler.passes.manager import Pass
    from tilekit.compiler.targets.speeds import Instruction, Speeds

Release = tuple[int, int]  # of a driver or a toolkit
_Plan = TypeVar("_Plan", bound="LaunchPlan")


class Stage(NamedTuple):
    """One form that a kernel takes on its way to machine code."""

    name: str
    title: str
    syntax: Literal["ir", "llvm", "assembly", "disassembly"]
    comment: str = "//"
    optional: bool = False  # it needs a vendor's tool, and a launch can do without it
    has_physical_registers: bool = False  # which are used again, so that names do not show the flow of data


TTIR, TTGIR = Stage("ttir", "TTIR", "ir"), Stage("ttgir", "TTGIR", "ir")
LLIR = Stage("llir", "LLVM", "llvm", ";")


class LaunchOption(NamedTuple):
    """A launch keyword that changes the code, and that only some targets heed."""

    name: str
    default: bool | int
    doc: str

    def value_in(self, options: CompileOptions) -> bool | int:
        return dict(options.for_target).get(self.name, self.default)


class Model(NamedTuple):
    """A well-known GPU that runs a target's code. It is the one emulated where there is none."""

    name: str
    capability: tuple[int, int]
    multiprocessors: int
    memory_bytes: int


class Multiprocessor(NamedTuple):
    """What the programs that run together on one multiprocessor share."""

    title: str  # the vendor's word for it
    registers: int
    warps: int
    programs: int
    shared_title: str = "Shared memory"
    simds: int = 0  # if the vendor counts occupancy as the warps of one of these


class Occupancy(NamedTuple):
    """`limits` has, for each resource, the number of programs that it alone would let run together."""

    limits: Mapping[str, int]

    @property
    def programs(self) -> int:
        return min(self.limits.values())

    @property
    def limited_by(self) -> list[str]:
        return [resource for resource, limit in self.limits.items() if limit == self.programs]


class ToolStatus(NamedTuple):
    """A line of `tilekit doctor`. Something "absent" is optional, and something "broken" is not."""

    state: Literal["ok", "absent", "broken"]
    name: str
    detail: str


@dataclass(frozen=True)
class LaunchPlan:
    """How to call the compiled code. `parameters` are the names of the run-time parameters' dtypes.

    A target whose launches need more has a subclass, which its back ends know.
    """

    entry: str
    parameters: tuple[str, ...]
    threads: int
    shared_bytes: int
    premises: Premises = field(default_factory=Premises)
    blocks: ThreadBlocks | None = field(default=None, kw_only=True)  # if set, the grid follows the parameters

    @property
    def facts(self) -> tuple[tuple[str, str], ...]:
        """What else a launch needs, as titles and words."""
        return ()

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls: type[_Plan], stored: Mapping[str, Any]) -> _Plan:
        fields = _frozen(stored)
        apart, not_negative, steps = fields["premises"]
        parts = starmap(Apart, apart), starmap(NotNegative, not_negative), starmap(Step, steps)
        blocks = ThreadBlocks(*fields["blocks"]) if fields["blocks"] else None
        return cls(**fields | {"premises": Premises._make(map(tuple, parts)), "blocks": blocks})


def _frozen(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _frozen(item) for name, item in value.items()}
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


@dataclass(frozen=True)
class Binary:
    """What the vendor's assembler made, and what it said."""

    code: bytes
    registers: int
    spill_bytes: int
    log: str
    facts: tuple[tuple[str, str], ...] = ()  # further figures, as a title and words
    stack_bytes: int = 0  # of one thread, which is where it spills to
    warnings: tuple[str, ...] = ()  # of speed that the assembler gave up


class Probes(NamedTuple):
    """Where code is to read the clock, and where it writes each label and time, as two 32-bit words.

    `labels` are by index in the assembly's lines, and above `END_PROBE`, which a warp writes last. At `address`
    there is room for so many `records` for each of the `warps` of each of the `programs`.
    """

    labels: Mapping[int, int]
    address: int
    programs: Sequence[tuple[int, int, int]]
    warps: int
    records: int


END_PROBE = 1


class Toolchain(Protocol):
    """What the targets of one vendor need installed."""

    assembler_advice: str  # what to say where `Target.assemble` gives nothing
    disassembler_advice: str  # and where `Target.disassemble` does

    def examine(self) -> list[ToolStatus]:
        """Look for each tool."""

    def examine_driver(self, release: Release) -> ToolStatus:
        """Whether a driver of this release can load what tilekit writes."""

    def for_driver(self, assembly: str, entry: str, release: Release) -> Iterator[str]:
        """The texts to offer such a driver, one after another, until it accepts one. An error if it is too old."""


class Target(Protocol):
    """What the pipeline needs. Reading a description is cheap: passes and LLVM are imported when it first compiles."""

    name: str
    stages: tuple[Stage, ...]  # in order
    own_ir: Stage  # the one that `passes` make of TTIR
    assembly: Stage  # the one that `generate` makes
    binary_name: str  # as Triton names machine code: "cubin"
    launch_options: tuple[LaunchOption, ...]
    plan_type: type[LaunchPlan]

    def passes(self) -> list[Pass]:
        """From optimised TTIR to the IR that `lower` takes."""

    def lower(self, kernel: Kernel) -> tuple[str, LaunchPlan]:
        """LLVM IR whose debug lines are origins."""

    def generate(self, llvm_ir: str, kernel: Kernel) -> list[Line]:
        """Assembly that names true files and lines, with the origin of each instruction."""

    def assemble(self, assembly: str, llvm_ir: str | None = None) -> Binary | None:
        """None where the vendor's tools are not installed. `llvm_ir` gave `assembly`, which no plugin changed."""

    def disassemble(self, assembly: list[Line]) -> list[Line] | None:
        """The last stage, with the origin of each instruction. None without the vendor's tools."""


class GpuTarget(Target, Protocol):
    """One whose programs are warps that share memory. Its own IR is TTGIR, and its passes read `kernel.machine`."""

    own_ir: Stage = TTGIR
    info: TargetInfo
    vendor: str  # as Triton names it: "cuda"
    arch: int | str  # as Triton names it: 90
    most_registers: int  # of one thread
    takes_ptx: bool = False  # as inline assembly
    tf32: Literal["by default", "on request", "never"] = "by default"  # when a float32 dot rounds its operands
    model: Model
    multiprocessor: Multiprocessor
    toolchain: Toolchain
    speeds: Speeds
    has_probes: bool = False

    def occupancy(self, threads: int, registers: int, shared_bytes: int) -> Occupancy:
        """Of programs with so many threads, each with so many registers."""

    def has_function(self, name: str) -> bool:
        """Whether it can compile the function of libdevice with this name."""
        return True

    def instructions_in(self, binary: Binary, assembly: list[Line]) -> list[Instruction] | None:
        """What the assembler made of `assembly`, if that can be read."""
        return None

    def with_probes(self, assembly: list[Line], probes: Probes) -> str:
        """Only if it `has_probes`."""
        return "".join(f"{line.text}\n" for line in assembly)

    def frugal(self, options: CompileOptions) -> CompileOptions:
        """The options, without whatever buys speed with shared memory. For a kernel that does not fit."""
