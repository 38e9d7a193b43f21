"""`torch.cuda` inside compiled code on the emulated device, whenever Dynamo is imported."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

DEVICES = Path(__file__).with_name("torch_compile") / "devices.py"
GUARDED = """
import torch

@torch.compile(fullgraph=True)
def double(x):
    with torch.cuda.device(x.device), torch.cuda.stream(torch.cuda.current_stream()):
        return x * 2

print(double(torch.ones(2, device="cuda")).tolist())
"""
ATTENTION = """
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

def attend(q, k, v):
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        return torch.nn.functional.scaled_dot_product_attention(2 * q, k, v)

operands = q, k, v = [torch.randn(1, 2, 8, 16, device="cuda", requires_grad=True) for _ in range(3)]
results = torch.compile(attend, fullgraph=True)(q, k, v), (q @ k.mT / 2).softmax(-1) @ v
got, wanted = ((each, *torch.autograd.grad(each.sum(), operands)) for each in results)
torch.testing.assert_close(got, wanted, atol=1e-4, rtol=1e-4)
print(got[0].device)
"""


def output_of(program, folder, **variables):
    environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(folder), "CUDA_VISIBLE_DEVICES": ""} | variables
    command = [sys.executable, "-m", "tilekit", "run", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "eagerly" not in done.stderr, done.stderr
    return done.stdout


def test_guards_streams_and_subclasses_are_compiled(tmp_path):
    results = json.loads(output_of(DEVICES, tmp_path))
    assert results and results == {name: ["cuda:0", 2, 2] for name in results}


def test_attention_is_compiled_with_a_back_end_that_the_cpu_lacks(tmp_path):
    (tmp_path / "program.py").write_text(ATTENTION)
    assert output_of(tmp_path / "program.py", tmp_path) == "cuda:0\n"


@pytest.mark.parametrize(("name", "value"), [("TORCH_COMPILE_DEBUG", "1"), ("TORCH_LOGS", "torch._inductor.graph")])
def test_variables_with_which_torch_imports_dynamo(name, value, tmp_path):
    (tmp_path / "program.py").write_text(GUARDED)
    variables = {name: value, "TORCH_COMPILE_DEBUG_DIR": str(tmp_path)}
    assert output_of(tmp_path / "program.py", tmp_path, **variables) == "[2.0, 2.0]\n"
    written = ["@triton.jit" in each.read_text() for each in tmp_path.glob("torch_compile_debug/**/output_code.py")]
    assert written == [True] * (name == "TORCH_COMPILE_DEBUG")
