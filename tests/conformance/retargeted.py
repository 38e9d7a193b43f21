"""A pytest plugin that runs sm_120's code wherever sm_90's would run. An H100 has every instruction that it uses.

    python -m pytest -p tests.conformance.retargeted tests/conformance -m gpu

The PTX is sm_120's own but for its `.target` line. It takes a process to itself, since loaded kernels are kept.
"""

from collections import Counter

from tilekit.compiler import targets
from tilekit.compiler.targets.nvidia.target import NvidiaTarget

HOPPER = targets.TARGETS["sm_90"]
COUNTED = ("mma.sync", "cp.async.bulk.tensor", "setmaxnreg", "wgmma")
kernels_with = Counter()


class Retargeted(NvidiaTarget):
    def __init__(self):
        super().__init__(targets.TARGETS["sm_120"].info)
        self.name, self.arch, self.model = HOPPER.name, HOPPER.arch, HOPPER.model

    def generate(self, llvm_ir, kernel):
        lines = super().generate(llvm_ir, kernel)
        kernels_with.update(word for word in COUNTED if any(word in line.text for line in lines))
        return [line._replace(text=line.text.replace(".target sm_120a", ".target sm_90a")) for line in lines]

    def assemble(self, assembly, llvm_ir=None):
        return HOPPER.assemble(assembly)


targets.TARGETS["sm_90"] = Retargeted()


def pytest_terminal_summary(terminalreporter):
    for word in COUNTED:
        terminalreporter.write_line(f"kernels with {word}: {kernels_with[word]}")
