"""A decoded PTX kernel: its target, and where its special registers and variables are."""

from __future__ import annotations

from dataclasses import dataclass, field

from tilekit.simulator.bits import align
from tilekit.simulator.code import Code
from tilekit.simulator.ptx.hardware import WARPGROUP
from tilekit.simulator.ptx.isa import Isa
from tilekit.simulator.ptx.parser import Function, Variable

# A generic address is an address in its own space plus one of these. Anything lower is the launch's global memory.
WINDOW_SHIFT = 48
WINDOWS = {
    space: 0x7E00 + index << WINDOW_SHIFT for index, space in enumerate(("module", "const", "param", "shared", "local"))
}
_REGISTER_FILE = 65536


@dataclass(eq=False)
class PtxCode(Code):
    entry: Function
    files: dict[int, str]
    isa: Isa | None
    specials: dict[str, int] = field(default_factory=dict)
    shared_symbols: dict[tuple[int, int], int] = field(default_factory=dict)  # Slots by address and bits.
    addresses: dict[Variable, int] = field(default_factory=dict)  # Of the entry's parameters and the module's data.
    images: dict[str, bytearray] = field(default_factory=lambda: {"module": bytearray(), "const": bytearray()})
    parameter_bytes: int = 0
    has_mbarriers: bool = False
    has_fences: bool = False

    def starting_registers(self, threads: int) -> int:
        """The most that the assembler can give each thread. `setmaxnreg` only shares these out again."""
        limits = self.entry.limits
        affordable = _REGISTER_FILE // (align(threads, WARPGROUP) * limits.get("minnctapersm", 1)) // 8 * 8
        return min(affordable, align(limits.get("maxnreg", 256), 8))

    def require(self, name: str) -> None:
        if self.isa is not None:
            self.isa.require(name)

    def shared_symbol(self, address: int, bits: int) -> int:
        """It is no constant: as on the GPU, the address of a variable in shared memory holds its program's rank."""
        if (address, bits) not in self.shared_symbols:
            self.shared_symbols[address, bits] = self.new_slot(bits)
        return self.shared_symbols[address, bits]

    def special(self, name: str, bits: int) -> int:
        if name not in self.specials:
            self.require(name)
            self.specials[name] = self.new_slot(bits)
        return self.specials[name]
