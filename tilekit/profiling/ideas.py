"""What an idea for a faster kernel is, and what the finders of ideas ask of an estimate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from tilekit.compiler.ir import Op
from tilekit.speed.model import Estimate, Sampled
from tilekit.speed.workload import Workload


class Cause(StrEnum):
    """Why the kernel is slower than it could be. Tools tell advice apart by this, and never by its words."""

    FEW_PROGRAMS = "few-programs"
    TILE_SIZE = "tile-size"
    WARPS = "warps"
    PIPELINING = "pipelining"
    SPILLS = "spills"
    ALIGNMENT = "alignment"
    OPERAND_LAYOUT = "operand-layout"
    SCATTERED_ACCESS = "scattered-access"
    REREADING = "rereading"
    DOT_PRECISION = "dot-precision"
    FLOAT64 = "float64"
    DIVISION = "division"
    ATOMICS = "atomics"
    LAYOUT_CONVERSION = "layout-conversion"
    LAUNCH = "launch"


@dataclass(frozen=True)
class Edit:
    """A changed launch, to be compiled. `accepts` says whether its estimate shows it doing the same work.

    `settings` are the constexprs and options that it sets, if that is all. `further` goes another step the same way.
    """

    cause: Cause
    words: str
    make: Callable[[], Workload]
    op: Op | None = None
    accepts: Callable[[Estimate], bool] = lambda _: True
    settings: Mapping[str, Any] = field(default_factory=dict)
    further: Callable[[], Iterator[Edit]] = lambda: iter(())


@dataclass(frozen=True)
class Supposition:
    """A change that takes rewriting the kernel, as the counts that it would leave at best."""

    cause: Cause
    words: str
    counts: Sampled
    op: Op | None = None
    extra_us: float = 0.0


def bytes_used(estimate: Estimate, is_read: bool) -> dict[str, float]:
    """By tensor, over the whole launch."""
    program, totals = estimate.sampled.program, defaultdict[str, float](float)
    for op, moved in program.moved.items():
        if (op.kind.access == "load") == is_read:
            totals[moved.tensor] += moved.used * program.runs[op.block] * estimate.sampled.workload.blocks
    return totals


def costliest(estimate: Estimate, ops: list[Op]) -> Op:
    return max(ops, key=lambda op: estimate.shares.get(op, 0.0))


def listed(words: list[str]) -> str:
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else words[0]
