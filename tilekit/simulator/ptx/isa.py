"""What the `.target` of a PTX text has: its instructions, the PTX version that names it, and its shared memory.

The facts are those of the PTX manual's "Target ISA Notes". A later target has all that an earlier one has, except for
the instructions that belong to a target with a suffix: `wgmma` is on sm_90a, and on neither sm_90 nor sm_100a.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from tilekit.simulator.faults import Site
from tilekit.simulator.ptx.hardware import bad_ptx


class _Generation(NamedTuple):
    first_version: tuple[int, int]
    shared_kib: int  # The most that one program can have.


_GENERATIONS = {
    80: _Generation((7, 0), 163),
    86: _Generation((7, 1), 99),
    87: _Generation((7, 4), 163),
    89: _Generation((7, 8), 99),
    90: _Generation((7, 8), 227),
    100: _Generation((8, 6), 227),
    103: _Generation((8, 8), 227),
    120: _Generation((8, 7), 99),
    121: _Generation((8, 8), 99),
}

# Patterns of opcodes and special registers, under the first generation that has them. The strictest comes first.
_FIRST_ON = {
    100: (
        r"tcgen05\.",
        r"cvt\.r[nz]\..*satfinite.*tf32",
        r"(add|sub|mul|fma)\..*f32x2",
        r"(ld|st)\.(.*\.)?(v8\..*32|v4\..*64)",
    ),
    90: (
        r"cp\.(reduce\.)?async\.bulk|stmatrix|elect|griddepcontrol|%n?cluster",
        r"mapa|getctarank|st\.async",
        r".*\b(cluster|tensormap|b128)\b",
        r"fence\.(proxy\.async|mbarrier_init|acquire|release)",
        r"mbarrier\.(try_wait|.*expect_tx|.*relaxed)",
        r"(atom|red)\..*(\.v[248]\.|bf16)",
        r"(add|sub|mul|set|setp|ex2|tanh)\..*bf16",
        r"(add|min|max)\.(.*relu\.s|.*[su]16x2)",
        r"cvt(?!.*\.(bf16(x2)?\.f32|f32\.bf16)$)\..*bf16",
        r"cvt\..*ftz.*\.f32\.bf16",
        r"cvt\.r[nz]\..*tf32",
        r"mma\..*m16n8.*f64",
    ),
    89: (r".*\.e(4m3|5m2)",),
    86: (r"(min|max)\..*xorsign",),
}
_HOPPER_ONLY = r"wgmma\."
_SUFFIXED_ONLY = r"setmaxnreg|tensormap\.replace"


class Isa(NamedTuple):
    """A `.target`: sm_90a is generation 90 with the suffix "a"."""

    generation: int
    suffix: str

    def __str__(self) -> str:
        return f"sm_{self.generation}{self.suffix}"

    @property
    def most_shared_bytes(self) -> int:
        return _GENERATIONS[self.generation].shared_kib * 1024

    @property
    def has_clusters(self) -> bool:
        return self.generation >= 90

    def require(self, name: str) -> None:
        """Refuse an opcode or a special register that this target lacks."""
        if (needed := _needed(self, name)) is not None:
            raise bad_ptx(f"{self} does not have `{name}`, which needs {needed}")


@lru_cache(maxsize=4096)
def _needed(isa: Isa, name: str) -> str | None:
    if re.match(_HOPPER_ONLY, name):
        return None if isa == (90, "a") else "sm_90a"
    if re.match(_SUFFIXED_ONLY, name):
        return None if isa.suffix else "sm_90a, or a later target with a suffix"
    for first, patterns in _FIRST_ON.items():
        if isa.generation < first and any(re.match(pattern, name) for pattern in patterns):
            return f"sm_{first} or later"
    return None


def read_target(target: str, version: tuple[int, int] | None, site: Site) -> Isa:
    found = re.fullmatch(r"sm_(\d+)([af]?)", target)
    if found is None or int(found[1]) not in _GENERATIONS or (found[2] and int(found[1]) < 90):
        known = ", ".join(f"sm_{generation}" for generation in _GENERATIONS)
        raise bad_ptx(f"the simulator does not know the target `{target}`; it knows {known}", site)
    isa = Isa(int(found[1]), found[2])
    first = max(_GENERATIONS[isa.generation].first_version, {"a": (8, 0), "f": (8, 8)}.get(isa.suffix, (0, 0)))
    if version is not None and version < first:
        raise bad_ptx(f"{isa} needs PTX {first[0]}.{first[1]} or later, not {version[0]}.{version[1]}", site)
    return isa
