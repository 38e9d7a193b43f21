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


def output_of(program, folder, **variables):
    environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(folder), "CUDA_VISIBLE_DEVICES": ""} | variables
    command = [sys.executable, "-m", "tilekit", "run", program]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and "eagerly" not in done.stderr, done.stderr
    return done.stdout


def test_guards_streams_and_subclasses_are_compiled(tmp_path):
    results = json.loads(output_of(DEVICES, tmp_path))
    assert results and results == {name: ["cuda:0", 2, 2] for name in results}


@pytest.mark.parametrize(("name", "value"), [("TORCH_COMPILE_DEBUG", "1"), ("TORCH_LOGS", "torch._inductor.graph")])
def test_variables_with_which_torch_imports_dynamo(name, value, tmp_path):
    (tmp_path / "program.py").write_text(GUARDED)
    variables = {name: value, "TORCH_COMPILE_DEBUG_DIR": str(tmp_path)}
    assert output_of(tmp_path / "program.py", tmp_path, **variables) == "[2.0, 2.0]\n"
    written = ["@triton.jit" in each.read_text() for each in tmp_path.glob("torch_compile_debug/**/output_code.py")]
    assert written == [True] * (name == "TORCH_COMPILE_DEBUG")
