"""The instructions of a cubin for sm_90, as far as their timing goes. The disassembler takes half a second to start.

An instruction has 128 bits. The low nine are its opcode, and bits 105 to 121 are the assembler's schedule: how many
cycles the warp stalls after it, which of six counters it holds until its result has come and until its operands have
been read, and which counters it waits for (Jia and others, "Dissecting the NVIDIA Volta GPU Architecture via
Microbenchmarking"). NVIDIA publishes no encodings, so the tests hold these opcodes against the disassembler.
"""

from __future__ import annotations

import io
import itertools
import struct
from collections.abc import Mapping, Sequence

import llvmlite.binding as llvm
from elftools.dwarf.lineprogram import LineProgram
from elftools.dwarf.structs import DWARFStructs

from tilekit.compiler.ir.printer import Line
from tilekit.compiler.targets.speeds import Instruction, Pipe, Role

_BYTES, _NO_COUNTER, _ALWAYS = 16, 7, 7
_Kind = tuple[Role, Mapping[Pipe, float]]
_KINDS: dict[str, _Kind] = {
    "FMUL=20 FADD=21 FFMA=23 HFMA2=35": (Role.OTHER, {"float": 1}),
    "IMAD=24 HADD2=30 HFMA2=31 HMUL2=32 VIADD=36": (Role.OTHER, {"float": 1, "multiply": 1}),
    "IMAD=25 IMAD=27": (Role.OTHER, {"float": 2, "multiply": 2}),  # the wide and the high product
    "MOV=2 P2R=3 R2P=4 CS2R=5 SEL=7 FSEL=8 FMNMX=9 FSETP=b ISETP=c IADD3=10 LEA=11 LOP3=12 IABS=13 PRMT=16 SHF=19 "
    "SGXT=1a PLOP3=1c F2FP=3e I2FP=45 VIADDMNMX=46 VIMNMX=48": (Role.OTHER, {"integer": 1}),
    "DMUL=28 DADD=29 DSETP=2a DFMA=2b": (Role.OTHER, {"double": 1}),
    "FLO=100 BREV=101 F2F=104 F2I=105 I2F=106 FRND=107 MUFU=108 POPC=109 F2F=110 F2I=111 I2F=112 FRND=113": (
        Role.SPECIAL,
        {"special": 1},
    ),
    "LDSM=3b STSM=44 LDS=184 STS=188 SHFL=189 REDUX=1c4 ATOMS=18c ATOMS=18d": (Role.SHARED, {}),
    "LD=180 LDG=181 ST=185 STG=186 REDG=18e REDG=1a6 ATOMG=1a3 ATOMG=1a8 ATOMG=1a9 LDGSTS=1ae": (
        Role.GLOBAL,
        {"request": 1},
    ),
    "LDL=183": (Role.RELOAD, {}),
    "STL=187": (Role.SPILL, {}),
    "IMMA=37 HMMA=3c DMMA=3f HGMMA=1f0 IGMMA=1f1 QGMMA=1f3": (Role.DOT, {}),
    "BAR=11d": (Role.BARRIER, {}),
    "MEMBAR=192": (Role.FENCE, {}),
    "LDGDEPBAR=1af": (Role.COMMIT, {}),
    "DEPBAR=11a WARPGROUP=1c5": (Role.WAIT, {}),
    "BRA=147": (Role.BRANCH, {}),
    "CALL=143 CALL=144": (Role.CALL, {}),
    "EXIT=14d": (Role.EXIT, {}),
}
_Opcode = tuple[str, Role, Mapping[Pipe, float]]
OPCODES: dict[int, _Opcode] = {
    int(number, 16): (name, role, {"issue": 1, **slots})
    for entries, (role, slots) in _KINDS.items()
    for name, number in (entry.split("=") for entry in entries.split())
}
_WGMMA = {number for number, (name, _, _) in OPCODES.items() if name.endswith("GMMA")}
_PLAIN: _Opcode = "", Role.OTHER, {"issue": 1}


def instructions_in(cubin: bytes, ptx: Sequence[Line]) -> list[Instruction] | None:
    """Up to the last exit: behind it lie the slow paths of divisions and of waits. None with no table of lines."""
    sections = {each.name(): each.data() for each in llvm.ObjectFileRef.from_data(cubin).sections() if each.name()}
    texts = [section for name, section in sections.items() if name.startswith(b".text.")]
    if len(texts) != 1 or (table := sections.get(b".nv_debug_line_sass")) is None:
        return None
    lines, origin = _lines_by_address(table), 0
    origins = [line.origin for line in ptx for _ in line.text.split("\n")]
    # The table has no rows for these, which keep their order.
    dots = itertools.cycle(line.origin for line in ptx for _ in range(line.text.count("wgmma.mma_async")))
    words, found = list(struct.iter_unpack("<QQ", texts[0])), []
    for index, (low, high) in enumerate(words):
        if 0 < (line := lines.get(index * _BYTES, 0)) <= len(origins):
            origin = origins[line - 1]
        _, role, slots = OPCODES.get(low & 0x1FF, _PLAIN)
        stall, result, operands, awaits = high >> 41 & 15, high >> 46 & 7, high >> 49 & 7, high >> 52 & 63
        counters = [None if each == _NO_COUNTER else each for each in (result, operands)]
        target = index + 1 + _branch_offset(low) // _BYTES if role is Role.BRANCH else None
        if role in (Role.SPILL, Role.RELOAD):
            slots = {**slots, "shared": 1 << max(0, (high >> 9 & 7) - 4)}  # the registers that it moves
        own = next(dots, origin) if low & 0x1FF in _WGMMA else origin
        found.append(Instruction(own, role, slots, max(1, stall), counters[0], counters[1], awaits, target))
    end = max((index + 1 for index, each in enumerate(found) if each.role is Role.EXIT), default=len(found))
    if words[end - 1][0] >> 12 & 15 != _ALWAYS:  # it leaves a loop, which goes on to the branch that closes it
        end = next((index + 1 for index in range(end, len(found)) if found[index].role is Role.BRANCH), end)
    return found[:end]


def _branch_offset(low: int) -> int:
    """In bytes. It is kept in words, in two fields."""
    upper = (low >> 34) - (low >> 63 << 30)
    return 4 * (upper << 8 | low >> 16 & 0xFF)


def _lines_by_address(table: bytes) -> dict[int, int]:
    """The lines of the PTX, from a table that has the form of DWARF's."""
    stream, structs = io.BytesIO(table), DWARFStructs(little_endian=True, dwarf_format=32, address_size=8)
    header = structs.Dwarf_lineprog_header.parse_stream(stream)
    end = structs.initial_length_field_size() + header["unit_length"]
    rows = (each.state for each in LineProgram(header, stream, structs, stream.tell(), end).get_entries())
    return {row.address: row.line for row in rows if row}
