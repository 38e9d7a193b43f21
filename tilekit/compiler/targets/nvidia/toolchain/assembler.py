"""NVIDIA's assembler and disassembler, where they are installed."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from tilekit.compiler.ir.printer import Line
from tilekit.compiler.targets.interface import Binary
from tilekit.compiler.targets.nvidia.toolchain import ptx_versions
from tilekit.errors import OutOfResources, TilekitError

_SOURCE_LINE = re.compile(r'\s*//## File ".*", line (\d+)')
_INSTRUCTION = re.compile(r"\s+/\*([0-9a-f]{4,})\*/\s+(.*?)\s*;")
_RELEASE = re.compile(r"release (\d+)\.(\d+)")
_PERFORMANCE_LOSS = re.compile(r"Performance Loss: (.+?)(?: (?:for|in) (?:the )?function .*)?$", re.MULTILINE)
_TOO_FEW_REGISTERS = re.compile(r"Insufficient registers \((\d+)\).*register target of (\d+)")


@cache
def find_tool(name: str) -> str | None:
    """In `TILEKIT_PTXAS` or `TILEKIT_NVDISASM`, NVIDIA's wheels, a CUDA toolkit, or on the path."""
    if chosen := os.environ.get(f"TILEKIT_{name.upper()}"):
        return chosen
    try:
        from cuda.pathfinder import find_nvidia_binary_utility
    except ImportError:
        return shutil.which(name)
    return find_nvidia_binary_utility(name) or shutil.which(name)


def _run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise TilekitError(f"cannot run {command[0]}: {error.strerror}") from None


@cache
def release_of(tool: str) -> ptx_versions.Version | None:
    """The release of CUDA that it comes from, if it says."""
    found = _RELEASE.search(_run(tool, "--version").stdout)
    return (int(found[1]), int(found[2])) if found else None


def assemble(ptx: str, architecture: str) -> Binary | None:
    """None if there is no ptxas, or it is too old for this PTX. A driver may still be able to load that."""
    ptxas = find_tool("ptxas")
    if ptxas is None:
        return None
    with tempfile.TemporaryDirectory(prefix="tilekit") as folder:
        source, output = Path(folder, "kernel.ptx"), Path(folder, "kernel.cubin")
        source.write_text(ptx, encoding="utf-8")
        done = _run(ptxas, "-v", "-lineinfo", f"--gpu-name={architecture}", source, "-o", output)
        log = done.stderr.replace(f"{folder}{os.sep}", "")
        if short := _TOO_FEW_REGISTERS.search(log):
            raise OutOfResources(int(short[2]), int(short[1]), "registers", "use smaller tiles, or fewer warps")
        if done.returncode and (release := release_of(ptxas)):
            newest, declared = ptx_versions.newest_for(release), ptx_versions.declared_in(ptx)
            if newest < declared:
                return None
            # Inline PTX may have an instruction that `ptx_versions` does not know.
            if (newer := ptx_versions.declaring(newest, ptx)) != ptx:
                return assemble(newer, architecture)
        if done.returncode:
            raise TilekitError(f"ptxas refused the kernel:\n{log.strip()}")
        registers, spills = re.search(r"Used (\d+) registers", log), re.findall(r"(\d+) bytes spill stores", log)
        stack = sum(map(int, re.findall(r"(\d+) bytes stack frame", log)))
        warnings = tuple(f"ptxas: {each}." for each in dict.fromkeys(_PERFORMANCE_LOSS.findall(log)))
        used = int(registers[1]) if registers else 0
        return Binary(output.read_bytes(), used, sum(map(int, spills)), log, stack_bytes=stack, warnings=warnings)


def disassemble(ptx: list[Line], architecture: str) -> list[Line] | None:
    """Assembles a copy whose line numbers are origins, which changes no instruction."""
    nvdisasm = find_tool("nvdisasm")
    kept = (line for line in ptx if not line.text.startswith("\t.loc"))
    marked = "\n".join(f"\t.loc 1 {line.origin} 0\n{line.text}" if line.origin else line.text for line in kept)
    binary = assemble(marked, architecture) if nvdisasm else None
    if nvdisasm is None or binary is None:
        return None
    with tempfile.TemporaryDirectory(prefix="tilekit") as folder:
        Path(folder, "kernel.cubin").write_bytes(binary.code)
        done = _run(nvdisasm, "--print-code", "--print-line-info", Path(folder, "kernel.cubin"))
    if done.returncode:
        raise TilekitError(f"nvdisasm failed:\n{done.stderr.strip()}")
    lines, origin = [], 0
    for text in done.stdout.splitlines():
        if marker := _SOURCE_LINE.match(text):
            origin = int(marker[1])
        elif instruction := _INSTRUCTION.match(text):
            if instruction[2] != "NOP":
                lines.append(Line(f"  /*{instruction[1]}*/ {instruction[2]} ;", origin))
        elif text.endswith(":") and not text.startswith(".text"):
            lines.append(Line(text))
    return lines
