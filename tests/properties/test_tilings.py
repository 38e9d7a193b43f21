"""Random tiled kernels give the same bytes when they are made persistent and store by TMA."""

import numpy as np
import pytest

from tests.properties.sources import imported, seeds, target_or
from tests.properties.tilings import ROW, SLICE, random_tiling
from tilekit.errors import OutOfResources
from tilekit.runtime.backends import use_backend

INPUTS = np.random.default_rng(0).integers(-2, 3, (2, 448, ROW)).astype(np.float16)


@pytest.mark.parametrize("backend_name", ["simulate", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", seeds(quick=12))
def test_compiled_tiles_are_the_interpreters(seed, backend_name, tmp_path, monkeypatch):
    source, grid, arguments, dtype = random_tiling(seed)
    if backend_name == "simulate":
        monkeypatch.setenv("TILEKIT_TARGET", target_or("sm_120" if seed % 5 == 4 else "sm_90"))
        monkeypatch.setenv("TILEKIT_SIMULATOR_SEED", str(seed))
    print(source, grid, arguments)
    kernel, results = imported(tmp_path / "generated.py", source).kernel, []
    for name in ("interpret", backend_name):
        results.append([np.full(2 * SLICE, 77, dtype) for _ in "cd"])
        try:
            with use_backend(name):
                kernel[grid](*INPUTS, *results[-1], **arguments)
        except OutOfResources as refusal:
            pytest.skip(str(refusal).partition("\n")[0])
    np.testing.assert_array_equal(*results)
