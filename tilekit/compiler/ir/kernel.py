"""One specialisation of a kernel, at whatever stage it has reached."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tilekit.compiler.ir.machine import TargetInfo
from tilekit.compiler.ir.nodes import Block, Op, Value
from tilekit.compiler.ir.origins import OriginTable
from tilekit.compiler.ir.premises import Premises
from tilekit.compiler.ir.remarks import Remark, RemarkKind

# Attributes of a kernel. A pass that spends shared memory on the epilogue notes how many bytes the whole may take.
# If it then takes more, the kernel is compiled again as not persistent, and after that with a plain epilogue too.
SHARED_BUDGET, PLAIN_EPILOGUE, NOT_PERSISTENT = "shared_budget", "plain_epilogue", "not_persistent"


@dataclass(frozen=True)
class CompileOptions:
    """The launch keywords that change the code."""

    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    maxnreg: int | None = None
    enable_fp_fusion: bool = True
    debug: bool = False  # keep `tl.device_assert`
    plugins: tuple[str, ...] = ()
    for_target: tuple[tuple[str, bool | int], ...] = ()  # keywords that targets declare, where not at their defaults

    def __post_init__(self) -> None:
        given = self.plugins
        object.__setattr__(self, "plugins", (given,) if isinstance(given, str) else tuple(map(str, given)))

    def with_target_option(self, name: str, value: bool | int) -> CompileOptions:
        return replace(self, for_target=tuple((dict(self.for_target) | {name: value}).items()))


class SharedBuffer(NamedTuple):
    """`first` and `last` are the origins of the ops between which the bytes are in use."""

    purpose: str
    offset: int
    size: int
    origin: int
    first: int
    last: int
    positions: range = range(0)  # of those ops and all between, in `walk`, when the buffer was placed


@dataclass(eq=False)
class Kernel:
    """The arguments of `body` are the run-time parameters; `divisibility` holds what a launch guarantees of them."""

    name: str
    body: Block = field(default_factory=Block)
    origins: OriginTable = field(default_factory=OriginTable)
    origin: int = 0
    divisibility: dict[Value, int] = field(default_factory=dict)
    options: CompileOptions = field(default_factory=CompileOptions)
    target: TargetInfo | None = None
    attrs: dict[str, Any] = field(default_factory=dict)
    remarks: list[Remark] = field(default_factory=list)
    buffers: tuple[SharedBuffer, ...] = ()
    premises: Premises = field(default_factory=Premises)

    @property
    def machine(self) -> TargetInfo:
        assert self.target is not None, "this pass needs a target"
        return self.target

    @property
    def thread_count(self) -> int:
        return self.options.num_warps * self.machine.warp_size

    @property
    def shared_bytes(self) -> int:
        return max((buffer.offset + buffer.size for buffer in self.buffers), default=0)

    def walk(self) -> list[Op]:
        return self.body.walk()

    def remark(
        self,
        op: Op,
        message: str,
        missed: bool = False,
        *,
        kind: RemarkKind = RemarkKind.OTHER,
        blames: Iterable[str] = (),
    ) -> None:
        self.remarks.append(Remark(op.origin, self.origins.current_pass, message, missed, kind, tuple(blames)))

    def clone(self) -> Kernel:
        """A copy that later passes leave alone. It shares the origin table."""
        mapping: dict[Value, Value] = {}
        body = self.body.clone(mapping)
        divisibility = {mapping[parameter]: factor for parameter, factor in self.divisibility.items()}
        return replace(self, body=body, divisibility=divisibility, attrs=dict(self.attrs), remarks=list(self.remarks))
