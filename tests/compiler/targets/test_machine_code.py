"""What is read straight from a cubin, against what NVIDIA's disassembler says of it."""

import re

import pytest
import torch

import tilekit
import tilekit.language as tl
from tests.speed.launches import matmul, subject, tensor
from tilekit.compiler.targets.nvidia.toolchain.assembler import find_tool
from tilekit.compiler.targets.nvidia.toolchain.machine_code import OPCODES
from tilekit.compiler.targets.speeds import Role
from tilekit.runtime.tuning.estimates import compilation_for

pytestmark = pytest.mark.skipif(not (find_tool("ptxas") and find_tool("nvdisasm")), reason="needs NVIDIA's tools")
ROLES = {name: role for name, role, _ in OPCODES.values()}


@tilekit.jit
def assorted(x, wide, out, count):
    at, total = tl.arange(0, 4096), tl.zeros((4096,), tl.float32)
    for start in range(count):
        total += tl.exp(tl.load(x + start * count + at).to(tl.float32)) * (at // count)
    square = tl.load(wide + at) * total
    tl.store(wide + at, tl.where(square > 1, square * square + 1, square / total))
    small = tl.load(x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :])
    tl.atomic_add(out + 1, tl.sum(tl.dot(small, small)), sem="relaxed")
    tl.store(out + 2, tl.atomic_add(out, tl.max(total) + tl.argmax(total, 0)))


def launches():
    floats = tensor(4, dtype=torch.float32)
    yield subject(assorted, (1,), tensor(1 << 16), tensor(4096, dtype=torch.float64), floats, 5, maxnreg=32)
    for dtype in (torch.float16, torch.float8_e4m3fn):
        a = tensor(256, 256, dtype=dtype)
        yield subject(matmul, (4, 4), a, a, tensor(256, 256), 256, 256, 64, 64, 64, tensor_maps=False)


def test_roles_branches_and_origins_are_the_disassemblers():
    seen = set()
    for launch in launches():
        compilation = compilation_for(launch.workload)
        read = compilation.gpu.instructions_in(compilation.binary, compilation.lines("ptx"))
        ops, labels, listed = {op.origin: op for op in compilation.ttgir.walk()}, {}, {}
        for line in compilation.lines("sass"):
            if found := re.match(r"\s*/\*(\w+)\*/ (?:@\S+ )?(\w+)", line.text):
                listed[index := int(found[1], 16) // 16] = found[2], line.text
            else:
                labels[line.text.rstrip(":")] = index + 1 if listed else 0
        for index, instruction in enumerate(read):
            name, text = listed.get(index, ("NOP", ""))
            assert instruction.role is ROLES.get(name, Role.OTHER), text
            if name == "BRA":
                assert instruction.target == labels[re.search(r"\.L_x_\d+", text)[0]]
            if instruction.role in (Role.GLOBAL, Role.DOT):
                kind = ops[instruction.origin].kind
                assert kind.access if instruction.role is Role.GLOBAL else kind.dot
            seen.add(instruction.role)
    assert seen == set(Role)
