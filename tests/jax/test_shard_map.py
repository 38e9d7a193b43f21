"""Kernels under `shard_map`. JAX fixes its number of devices as it starts, so these get a process of their own."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("jax")


def test_outputs_vary_as_the_inputs_do():
    variables = {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "4", "TILEKIT_BACKEND": "interpret"}
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", Path(__file__).with_name("sharded.py")]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
