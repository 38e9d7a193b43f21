"""What all tests share: the `gpu` and `hip` markers, a fixture for each back end, and caches of their own."""

import os

import pytest

from tilekit.errors import CompilationError
from tilekit.runtime.backends import needs_gpu, use_backend, why_unavailable

_CHOSEN_TARGET = os.environ.get("TILEKIT_TARGET", "")  # for the whole run, and not by a test

# Compiling every test's kernels natively would add minutes. `TILEKIT_TEST_CPU=all pytest -k cpu` does.
ALWAYS_ON_THE_CPU = ("tests/conformance/", "tests/compiler/passes/test_hazards.py")
SEEDS_ON_THE_CPU = 12


def _is_left_for_a_full_run(item):
    params = item.callspec.params if hasattr(item, "callspec") else {}
    if params.get("backend_name") == "cpu":
        return params["seed"] >= SEEDS_ON_THE_CPU and "TILEKIT_SEEDS" not in os.environ
    return "cpu" in (params.get("backend"), params.get("compiled")) and not item.nodeid.startswith(ALWAYS_ON_THE_CPU)


def pytest_collection_modifyitems(config, items):
    if os.environ.get("TILEKIT_TEST_CPU") != "all":
        items[:] = [item for item in items if not _is_left_for_a_full_run(item)]
    if config.option.markexpr != "hip":
        items[:] = [item for item in items if not item.get_closest_marker("hip")]
    elif reason := why_unavailable("hip"):
        raise pytest.UsageError(f"the hip back end cannot run: {reason}")
    for item in items:
        if item.get_closest_marker("gpu") and why_unavailable("cuda"):
            item.add_marker(pytest.mark.skip(reason=f"needs a GPU: {why_unavailable('cuda')}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    try:
        return (yield)
    except CompilationError as error:
        is_for_amd = item.get_closest_marker("hip") or _CHOSEN_TARGET.startswith("gfx")
        if is_for_amd and error.diagnostics[0].code == "inline-ptx":
            pytest.skip("it has inline PTX")
        raise


@pytest.fixture(scope="session", autouse=True)
def _own_environment(tmp_path_factory):
    """Kernels are interpreted unless a test says otherwise, even on a machine with a GPU."""
    with pytest.MonkeyPatch.context() as environment:
        # Triton's code names its source file, and its cache would hand one checkout's code to another.
        for cache in ("TILEKIT_CACHE_DIR", "TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR"):
            environment.setenv(cache, os.fspath(tmp_path_factory.mktemp("cache")))
        environment.setenv("TILEKIT_BACKEND", "interpret")
        environment.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX leaves other workers none of a GPU
        yield


@pytest.fixture(
    params=[
        "interpret",
        "simulate",
        "cpu",
        pytest.param("cuda", marks=pytest.mark.gpu),
        pytest.param("hip", marks=pytest.mark.hip),
    ]
)
def backend(request):
    """Runs the test on each back end. NumPy's arrays work on all of them."""
    with use_backend(request.param):
        yield request.param


@pytest.fixture
def device(backend):
    """Where PyTorch's tensors belong, for `backend`."""
    return "cuda" if needs_gpu(backend) else "cpu"
