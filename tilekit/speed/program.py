"""An average program of a launch: how often each op runs, and what one run asks of a multiprocessor."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from tilekit.compiler.ir import Block, Op
from tilekit.compiler.targets.speeds import Pipe, Speeds
from tilekit.speed.code import WORD_BYTES, Code, Work
from tilekit.speed.traffic import Moved

Charges = dict[tuple[Block, Op], float]  # cycles, by the block in which they pass and the op that is to blame
_SLOW_PIPES = ("special", "double")  # the registers keep up with these


class Ready(NamedTuple):
    """When the first and the last part of something is there."""

    first: float
    last: float
    blame: Op | None = None  # the load that it comes from, if nothing has waited for that yet


AT_ONCE = Ready(0.0, 0.0)


@dataclass(frozen=True)
class Program:
    """`runs` says how often each block runs, `together` how many share a multiprocessor, and `running` the card."""

    code: Code
    speeds: Speeds
    runs: Mapping[Block, float]
    moved: Mapping[Op, Moved]
    together: int
    running: int

    def cycles_in(self, slots: Mapping[Pipe, float]) -> dict[str, float]:
        """That one warp keeps each pipe of its scheduler busy."""
        lanes, width = self.speeds.lanes, self.code.kernel.machine.warp_size * self.speeds.schedulers
        return {
            pipe: count * width / lanes[pipe] / (1.0 if pipe in _SLOW_PIPES else self.speeds.mixed_share)
            for pipe, count in slots.items()
            if pipe in lanes
        }

    def demands(self, op: Op) -> dict[str, float]:
        """The cycles of a whole multiprocessor's pipes that one run of `op` takes."""
        work, share = self.code.work[op], self.code.work[op].warps / self.speeds.schedulers
        demands = {pipe: cycles * share for pipe, cycles in self.cycles_in(work.slots).items()}
        demands |= {"tensor": work.tensor_cycles * share, "shared": work.slots.get("shared", 0) * work.warps}
        demands["operands"] = work.operand_cycles * share
        spilled = work.spills * self.spill_port_cycles(True) + work.reloads * self.spill_port_cycles(False)
        demands["port"] = spilled * work.warps
        if moved := self.moved.get(op):
            demands["shared"] += moved.passes
            demands["port"] += moved.port
        return demands

    @property
    def spill_row_bytes(self) -> int:
        """Of one register of a warp."""
        return self.code.kernel.machine.warp_size * WORD_BYTES

    @cached_property
    def reloads_missed(self) -> float:
        """The share of spilled registers that L1 cannot keep."""
        code = self.code
        room = self.speeds.l1_bytes - code.resident * code.kernel.shared_bytes
        return max(0.0, 1 - room / max(1, code.stack_bytes * code.threads * self.together))

    def spill_port_cycles(self, is_store: bool) -> float:
        """For one register of a warp. L1 passes every store on to L2."""
        speeds = self.speeds
        return self.spill_row_bytes * (
            1 / speeds.store_port_bytes if is_store else self.reloads_missed / speeds.port_bytes
        )

    def spill_us(self, work: Work) -> dict[str, float]:
        """That one run of an op's spills and reloads keeps L2 and DRAM busy."""
        speeds, code = self.speeds, self.code
        written, read = (self.spill_row_bytes * work.warps * each for each in (work.spills, work.reloads))
        read *= self.reloads_missed
        missed = max(0.0, 1 - speeds.l2_bytes / 2 / max(1, code.stack_bytes * code.threads * self.running))
        in_l2 = written / speeds.l2_write_gbps + read / speeds.l2_gbps
        return {"L2": in_l2 / 1e3, "DRAM": missed * (written + read) / speeds.dram_gbps / 1e3}

    def reload_latency(self, stretch: float) -> float:
        return self.speeds.l1_latency + self.reloads_missed * self.speeds.l2_latency * stretch


def stations(demands: Mapping[str, float]) -> list[float]:
    """Pipes that are busy together count as one: those of arithmetic, and the tensor cores with what feeds them."""
    apart = ("tensor", "operands", "shared", "port")
    arithmetic = max((cycles for pipe, cycles in demands.items() if pipe not in apart), default=0.0)
    tensor, operands, shared, port = (demands.get(pipe, 0.0) for pipe in apart)
    return [arithmetic, port, *((operands + shared,) if operands + shared > tensor and operands else (tensor, shared))]
