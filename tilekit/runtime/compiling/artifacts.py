"""What it takes to launch one specialisation on one target: built by the pipeline, or read from the disk cache.

The cache's key is the front end's TTIR with its source places. So whatever can change the code changes the key, be it
a callee, a global or the result of a `constexpr_function`, and there is no analysis of dependencies to get wrong.
"""

from __future__ import annotations

import json
import linecache
from collections import Counter
from dataclasses import dataclass

from tilekit.compiler.extensions import selection
from tilekit.compiler.ir import Kernel
from tilekit.compiler.ir.printer import print_kernel
from tilekit.compiler.pipeline import Compilation
from tilekit.compiler.targets.interface import LaunchPlan, Target
from tilekit.errors import OutOfResources
from tilekit.runtime import knobs
from tilekit.runtime.compiling import cache
from tilekit.runtime.locks import compiling


@dataclass(frozen=True)
class Artifact:
    """`binary` is empty if nothing assembled the text."""

    plan: LaunchPlan
    assembly: str
    binary: bytes = b""

    def to_bytes(self) -> bytes:
        return json.dumps({"plan": self.plan.as_json(), "assembly": self.assembly}).encode() + b"\n" + self.binary

    @classmethod
    def from_bytes(cls, content: bytes, target: Target) -> Artifact:
        text, _, binary = content.partition(b"\n")
        header = json.loads(text)
        return cls(target.plan_type.from_json(header["plan"]), header["assembly"], binary)


def fingerprint(kernel: Kernel) -> str:
    places = [kernel.origins[origin][:3] for origin in dict.fromkeys(op.origin for op in kernel.walk())]
    return f"{print_kernel(kernel)}{kernel.options}{places}{selection.fingerprint(kernel)}"


def entry_name(compilation: Compilation, assembles: bool) -> str:
    return cache.entry_name("kernels", fingerprint(compilation.source), compilation.target_name, str(assembles))


def obtain(compilation: Compilation, assembles: bool, shared_limit: int | None) -> Artifact:
    """With a limit, a kernel that cannot fit is refused before the slow stages run."""
    name = entry_name(compilation, assembles)
    stored = None if knobs.compilation.always_compile else cache.load(name)
    if stored is not None:
        return Artifact.from_bytes(stored, compilation.target)
    with compiling():
        check_shared_memory(compilation, compilation.plan, shared_limit)
        assembly = compilation.text(compilation.target.assembly.name)
        binary = compilation.binary if assembles else None
    artifact = Artifact(compilation.plan, assembly, binary.code if binary else b"")
    cache.store(name, artifact.to_bytes())
    return artifact


def check_shared_memory(compilation: Compilation, plan: LaunchPlan, limit: int | None) -> None:
    if limit is None or plan.shared_bytes <= limit:
        return
    with compiling():
        kernel = compilation.ttgir
    sizes: Counter[tuple[str, int, str]] = Counter()
    for buffer in kernel.buffers:
        span = kernel.origins[buffer.origin].span
        sizes[span.path, span.line, buffer.purpose] += buffer.size
    lines = [f"`{kernel.name}` uses these bytes, some of them at different times:"]
    for (path, line, purpose), size in sizes.most_common():
        lines += [f"{size:>11,}  {path}:{line}: {purpose}", f"{'':13}{linecache.getline(path, line).strip()}"]
    fewer_stages = f", or a smaller `num_stages` than {kernel.options.num_stages}"
    has_stages = kernel.machine.async_copies and kernel.options.num_stages > 1
    lines.append(f"help: use smaller tiles{fewer_stages * has_stages}")
    raise OutOfResources(plan.shared_bytes, limit, "shared memory", "\n".join(lines))
