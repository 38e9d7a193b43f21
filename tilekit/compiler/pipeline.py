"""The stages from TTIR to machine code. Each is computed when it is first asked for, and kept."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cached_property, partial

from tilekit.compiler.dialects import dbg
from tilekit.compiler.extensions.editing import edited, overridden, with_origins
from tilekit.compiler.extensions.registry import Extension
from tilekit.compiler.extensions.selection import active
from tilekit.compiler.fitting import remark_on_dropped_stages, savings_to_try
from tilekit.compiler.ir import CompileOptions, Kernel, OriginTable, Remark
from tilekit.compiler.ir.kernel import NOT_PERSISTENT, PLAIN_EPILOGUE, SHARED_BUDGET
from tilekit.compiler.ir.printer import Line, print_lines
from tilekit.compiler.passes.cleanup.cse import cse
from tilekit.compiler.passes.cleanup.dce import dce
from tilekit.compiler.passes.cleanup.fold import fold
from tilekit.compiler.passes.cleanup.inline import inline
from tilekit.compiler.passes.cleanup.licm import licm
from tilekit.compiler.passes.expand.blocks import expand_blocks
from tilekit.compiler.passes.manager import Pass, PassRecord, blamed_on, run_passes
from tilekit.compiler.rewrite.finer_facts import apply_finer_facts
from tilekit.compiler.targets import DEFAULT_TARGET, gpu_named, is_gpu, target_named
from tilekit.compiler.targets.interface import Binary, GpuTarget, LaunchPlan, Target
from tilekit.errors import TilekitError


def ttir_passes() -> list[Pass]:
    return [Pass.of(each) for each in (inline, fold, cse, licm, cse, dce)]


def for_interpreter(kernel: Kernel, optimise: bool = True) -> Kernel:
    """Make the front end's TTIR ready to interpret, in place. Unoptimised, it keeps its calls and statements."""
    run_passes(kernel, [Pass.of(expand_blocks)], "ttir", [])
    if optimise:
        extensions = active(kernel)
        passes = edited({"ttir": ttir_passes()}, extensions, is_whole=False)["ttir"]
        overridden("ttir", kernel, extensions, partial(run_passes, kernel, passes, "ttir", []))
    return kernel


class Compilation:
    """One specialisation for one target. `kernel` is the front end's TTIR, and is left as it is.

    With `snapshots`, `history` holds the IR after every pass that has run so far, even if a later one fails.
    """

    def __init__(self, kernel: Kernel, target: str = DEFAULT_TARGET, snapshots: bool = False) -> None:
        self.source, self.target_name, self.snapshots = kernel, target, snapshots
        self.history = [PassRecord("frontend", "Type the source and emit TTIR.", "ttir", 0.0, kernel)]

    @property
    def origins(self) -> OriginTable:
        return self.source.origins

    @cached_property
    def target(self) -> Target:
        return target_named(self.target_name)

    @property
    def gpu(self) -> GpuTarget:
        """The target, for what only a GPU has. An error if it is none."""
        return gpu_named(self.target_name)

    @cached_property
    def _extensions(self) -> list[Extension]:
        return list(active(self.source))

    def _passes(self, stage: str) -> list[Pass]:
        if stage == "ttir" and not self._extensions:
            return ttir_passes()  # with no need to import the target's passes
        stages = {"ttir": ttir_passes(), self.target.own_ir.name: self.target.passes()}
        return edited(stages, self._extensions, is_whole=is_gpu(self.target_name))[stage]  # plugins name a GPU's passes

    def _after(self, kernel: Kernel, stage: str) -> Kernel:
        self.history = [record for record in self.history if record.stage != stage or record.name == "frontend"]
        default = partial(run_passes, kernel, self._passes(stage), stage, self.history, self.snapshots)
        overridden(stage, kernel, self._extensions, default)
        for name in (each.name for each in self._extensions if stage in each.overrides):
            checked = Pass(f"{name}.{stage}", lambda _: None, "The stage, as this plugin leaves it.", name)
            run_passes(kernel, [checked], stage, self.history, self.snapshots)
        return kernel

    @cached_property
    def ttir(self) -> Kernel:
        kernel = self.source.clone()
        for op in kernel.walk():
            if op.kind is dbg.PROMISE:
                op.erase()
        apply_finer_facts(kernel)
        return self._after(kernel, "ttir")

    @cached_property
    def own_ir(self) -> Kernel:
        """What the target's passes make of `ttir`. For a GPU that is `ttgir`."""
        return self.ttgir if is_gpu(self.target_name) else self._after(self.ttir.clone(), self.target.own_ir.name)

    def ir(self, stage: str) -> Kernel | None:
        """None for a stage that is text."""
        return self.ttir if stage == "ttir" else self.own_ir if stage == self.target.own_ir.name else None

    @cached_property
    def ttgir(self) -> Kernel:
        """Pipelining keeps more in shared memory at once than Triton, so it gives way where only that overflows."""
        limit, first = self.gpu.info.shared_memory_bytes, self._laid_out(self.source.options)
        for savings in (NOT_PERSISTENT,), (NOT_PERSISTENT, PLAIN_EPILOGUE):
            if first.shared_bytes > first.attrs.get(SHARED_BUDGET, first.shared_bytes):
                first = self._laid_out(self.source.options, **dict.fromkeys(savings, True))
        if first.shared_bytes <= limit:
            return first
        history, options = self.history, self.gpu.frugal(self.source.options)
        for attrs in savings_to_try(self.source, first):
            if (kernel := self._laid_out(options, **attrs)).shared_bytes <= limit:
                remark_on_dropped_stages(kernel)
                return kernel
        self.history = history
        return first

    def _laid_out(self, options: CompileOptions, **attrs: int) -> Kernel:
        kernel = self.ttir.clone()
        kernel.target, kernel.options = self.gpu.info, options
        kernel.attrs |= attrs
        return self._after(kernel, "ttgir")

    @cached_property
    def _lowered(self) -> tuple[str, LaunchPlan]:
        kernel = self.own_ir
        kernel.origins.current_pass = "lower"
        with blamed_on("lowering to LLVM IR", kernel):
            text, plan = self.target.lower(kernel)
        return overridden("llir", kernel, self._extensions, lambda: text), plan

    @property
    def plan(self) -> LaunchPlan:
        """Does not check the plan against the target's limits: that is for whoever launches."""
        return self._lowered[1]

    @property
    def remarks(self) -> list[Remark]:
        if not is_gpu(self.target_name):
            self.plan  # noqa: B018  (with no layouts to choose, most is decided while lowering)
        return list(dict.fromkeys(self.own_ir.remarks))

    def _blaming_llvm(self) -> AbstractContextManager[None]:
        suspect = next((each.name for each in self._extensions if "llir" in each.overrides), "")
        return blamed_on("LLVM, given the text" if suspect else "LLVM", self.own_ir, suspect)

    @cached_property
    def _assembly(self) -> list[Line]:
        llvm_ir, _ = self._lowered
        with self._blaming_llvm():
            lines = self.target.generate(llvm_ir, self.own_ir)
        stage = self.target.assembly.name
        if not any(stage in each.overrides for each in self._extensions):
            return lines
        text = overridden(stage, self.own_ir, self._extensions, lambda: "".join(line.text + "\n" for line in lines))
        return with_origins(text, lines, self.own_ir.origin)

    @cached_property
    def binary(self) -> Binary | None:
        stage = self.target.assembly.name
        is_overridden = any(stage in each.overrides for each in self._extensions)
        text = self.text(stage)
        with self._blaming_llvm():
            return self.target.assemble(text, None if is_overridden else self._lowered[0])

    @cached_property
    def _machine_code(self) -> list[Line] | None:
        return self.target.disassemble(self._assembly)

    def lines(self, stage: str) -> list[Line]:
        """A stage's text, line by line, each with the origin that `origins.spans` turns into source places."""
        if kernel := self.ir(stage):
            return print_lines(kernel)
        if stage == "llir":
            from tilekit.compiler.lowering.line_tables import llvm_lines

            return llvm_lines(self._lowered[0])
        if stage == self.target.assembly.name:
            return self._assembly
        if stage not in (names := [each.name for each in self.target.stages]):
            raise TilekitError(f"there is no stage `{stage}`: choose from {', '.join(names)}")
        if self._machine_code is None:
            raise TilekitError(self.gpu.toolchain.disassembler_advice)
        return self._machine_code

    def text(self, stage: str) -> str:
        return "".join(line.text + "\n" for line in self.lines(stage))
