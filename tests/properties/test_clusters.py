"""Random kernels give the same answers in clusters. For a long run: TILEKIT_SEEDS=0:1000."""

import numpy as np
import pytest

from tests.properties.hazards import Hazards
from tests.properties.sources import as_written, imported, seeds
from tests.properties.statements import random_program
from tests.properties.test_back_ends_agree import assert_agrees
from tests.properties.test_program_order import memory_after
from tilekit.errors import OutOfResources
from tilekit.runtime.backends import use_backend
from tilekit.runtime.launches import intercept

pytestmark = pytest.mark.parametrize("backend_name", ["simulate", pytest.param("cuda", marks=pytest.mark.gpu)])


def split(program, seed):
    program.options["num_ctas"] = (2, 4, 2, 8)[seed % 4]
    return program


def kernel_of(program, seed, tmp_path, monkeypatch):
    monkeypatch.setenv("TILEKIT_TARGET", "sm_90")
    monkeypatch.setenv("TILEKIT_SIMULATOR_SEED", str(seed))
    print(program.source())
    return imported(tmp_path / "generated.py", program.source()).kernel


@pytest.mark.parametrize("seed", seeds(quick=4))
def test_split_programs(seed, backend_name, tmp_path, monkeypatch):
    program = split(random_program(seed), seed)
    try:
        assert_agrees(backend_name, kernel_of(program, seed, tmp_path, monkeypatch), program.options)
    except OutOfResources as refusal:
        pytest.skip(str(refusal).partition("\n")[0])


@pytest.mark.parametrize("seed", seeds(quick=4))
def test_the_order_of_a_split_program(seed, backend_name, tmp_path, monkeypatch):
    program = split(Hazards(seed), seed)
    kernel = kernel_of(program, seed, tmp_path, monkeypatch)
    for overlap in (0, seed + 1):
        with intercept(as_written):
            expected = memory_after(kernel, program, overlap)
        try:
            with use_backend(backend_name):
                np.testing.assert_array_equal(memory_after(kernel, program, overlap), expected, f"overlap {overlap}")
        except OutOfResources as refusal:
            pytest.skip(str(refusal).partition("\n")[0])
