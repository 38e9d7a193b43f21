"""The registry of targets. It alone knows which vendors there are, and importing it loads no pass and no LLVM."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from typing import Any, cast

from tilekit.compiler.ir import CompileOptions, Kernel, Op, OpDef
from tilekit.compiler.targets.amd import target as amd_target
from tilekit.compiler.targets.cpu import target as cpu_target
from tilekit.compiler.targets.interface import TTGIR, GpuTarget, LaunchOption, Stage, Target, Toolchain
from tilekit.compiler.targets.nvidia import target as nvidia_target
from tilekit.errors import TilekitError

GPUS: dict[str, GpuTarget] = {each.name: each for each in (*nvidia_target.TARGETS, *amd_target.TARGETS)}
TARGETS: dict[str, Target] = {**GPUS, cpu_target.HOST.name: cpu_target.HOST}
GPU_NAMES, TARGET_NAMES = tuple(GPUS), tuple(TARGETS)
DEFAULT_TARGET = "sm_90"
# A launch chooses one of these for a GPU that has no target of its own. The CPU's are for other machines.
_VARIANTS: dict[str, Target] = {each.name: each for each in (*nvidia_target.VARIANTS, *cpu_target.VARIANTS)}
# Each of these runs the code of one of `GPUS`, at another speed. Only the model of speed tells them apart.
CARDS: dict[str, GpuTarget] = {each.name: each for each in nvidia_target.CARDS}

# What any target has, for whoever must accept a name before a target is chosen.
STAGES: dict[str, Stage] = {stage.name: stage for each in TARGETS.values() for stage in each.stages}
TOOLCHAINS: dict[str, Toolchain] = {each.vendor: each.toolchain for each in GPUS.values()}
LAUNCH_OPTIONS: dict[str, LaunchOption] = {
    option.name: option for each in TARGETS.values() for option in each.launch_options
}

_TextOf = Callable[[Kernel, Op], str]
_RULES: dict[OpDef, dict[str, _TextOf]] = {}  # plugins', by vendor or GPU


def target_named(name: str) -> Target:
    if (target := TARGETS.get(name) or _VARIANTS.get(name) or CARDS.get(name)) is None:
        raise TilekitError(f"there is no target `{name}`: choose from {', '.join(TARGET_NAMES)}")
    return target


def gpu_named(name: str) -> GpuTarget:
    """For what only a GPU has: warps, shared memory, layouts."""
    if not is_gpu(name):
        raise TilekitError(f"the target `{name}` is no GPU: choose from {', '.join(GPU_NAMES)}")
    return cast(GpuTarget, target_named(name))


def is_gpu(name: str) -> bool:
    return target_named(name).own_ir is TTGIR


def target_for(capability: tuple[int, int]) -> GpuTarget:
    """The target with the best code that an NVIDIA GPU of this compute capability can run."""
    return gpu_named(nvidia_target.name_for(capability))


def add_rule(kind: OpDef, where: str, text_of: _TextOf) -> None:
    """Compile an element-wise `kind` as what `text_of` gives for one element: PTX for NVIDIA, and LLVM IR for AMD.

    `where` is a vendor, or one GPU, whose rule comes before its vendor's.
    """
    rules = _RULES.setdefault(kind, {})
    rules[where] = text_of

    def chosen(kernel: Kernel, op: Op) -> str:
        target = gpu_named(kernel.machine.name)
        name = next(each.name for each in GPUS.values() if each.model == target.model)
        if (rule := rules.get(name) or rules.get(target.vendor)) is None:
            raise TilekitError(f"{kernel.origins[op.origin].span}: `{kind.name}` has no lowering for {name}")
        return rule(kernel, op)

    nvidia_target.add_ptx_rule(kind, chosen)
    amd_target.add_llvm_rule(kind, chosen)


def options_from(**keywords: Any) -> CompileOptions:
    """`keywords` are among `OPTION_DEFAULTS`. One that is for some targets only is ignored by the rest."""
    given = ((option, keywords.pop(name)) for name, option in LAUNCH_OPTIONS.items() if name in keywords)
    typed = [(option, type(option.default)(value)) for option, value in given]
    changed = tuple((option.name, value) for option, value in typed if value != option.default)
    return CompileOptions(**keywords, for_target=changed)


def keywords_of(options: CompileOptions) -> dict[str, Any]:
    """The inverse of `options_from`, with the defaults written out."""
    common = {each.name: getattr(options, each.name) for each in fields(options) if each.name != "for_target"}
    return common | {name: option.value_in(options) for name, option in LAUNCH_OPTIONS.items()}


OPTION_DEFAULTS = keywords_of(CompileOptions())  # every launch keyword that changes the code
