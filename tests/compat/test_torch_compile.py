"""`torch.compile` under `tilekit run`. The programs are in torch_compile/, and need a process of their own."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tilekit.compat.notices import say_once
from tilekit.compat.pytorch import inductor
from tilekit.compat.pytorch.eager import compiling_eagerly

PROGRAMS = Path(__file__).with_name("torch_compile") / "programs.py"
OPINFO = Path(__file__).parents[2] / "scripts" / "opinfo.py"
QUICK = [
    "the_device_is_known",
    "the_device_is_known_out_of_dynamos_sight",
    "a_module_that_moves",
    "functions_that_ask_no_mode",
    "inputs_from_the_cpu",
    "a_gradient_for_the_cpu",
    "a_host_buffer_that_is_refilled",
    "a_draw_on_the_cpu_inside_a_function",
    "a_product_of_integers_on_the_cpu",
    "distributed_tensors",
    "dropout_of_channels",
    "a_custom_op_on_the_cpu",
    "a_repeated_region",
    "a_generator",
    "another_thread_goes_on_during_a_compilation",
    "a_module_that_moves_in_another_thread",
    "a_boolean_index",
    "a_block_mask_is_compiled",
    "flex_attention_under_autocast",
    "frozen_weights",
    "compiled_autograd",
    "data_parallel_with_several_buckets",
    "a_tensor_subclass",
    "graph_breaks",
    "dynamic_shapes",
    "a_tensor_in_place_of_a_number",
    "microscaling_formats_are_bytes",
    "dropout",
    "a_kernel_names_its_origins",
    "users_kernels",
    "a_users_kernel_keeps_its_lines",
    "graphs_are_counted",
    "arguments_that_are_none_or_left_out",
    "a_config_gives_run_time_arguments",
    "a_config_that_does_not_fit",
    "helpers_from_another_module",
    "a_helper_is_reached_through_its_module",
    "two_globals_of_one_name",
    "annotated_numbers",
    "a_tensor_for_an_annotated_number",
    "numbers_are_typed_as_in_a_launch",
    "a_descriptor_keeps_its_padding",
    "descriptors_made_in_a_graph",
    "random_numbers_from_the_cpu",
    "a_checkpoint_draws_the_same_numbers_again",
    "attention_in_a_checkpoint",
    "triton_op",
    "a_transformer_trains",
    "a_library_lays_out_its_result_otherwise",
    "a_graph_without_tensors",
    "cpp_wrapper_is_eager",
    "a_failure_with_no_text_is_placed",
    "aot_inductor_is_refused",
]


@pytest.fixture
def run(tmp_path):
    def run(*arguments, **environment):
        command = [sys.executable, "-m", "tilekit", "run", *map(str, arguments)]
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(tmp_path)} | environment
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1200)

    return run


def assert_all_pass(done):
    failures = dict(map(json.loads, (line for line in done.stdout.splitlines() if line.startswith('["'))))
    assert failures and not any(failures.values()), "".join(failures.values()) + done.stderr
    assert done.returncode == 0, done.stderr


def test_the_installed_pytorch_is_known():
    assert inductor.is_supported(torch)


def test_programs_match_eager_with_the_sanitizer_on(run):
    assert_all_pass(run("--sanitize", PROGRAMS, *QUICK, CUDA_VISIBLE_DEVICES=""))


def test_a_generated_wrapper_runs_alone_and_needs_no_extension(run, tmp_path):
    (script := tmp_path / "model.py").write_text("import torch\ntorch.compile(torch.sin)(torch.ones(4, device='cuda'))")
    assert run(script, CUDA_VISIBLE_DEVICES="").returncode == 0
    (wrapper,) = (each for each in tmp_path.glob("*/*.py") if "async_compile" in each.read_text())
    assert "tlx" not in wrapper.read_text().split()
    done = run("--sanitize", wrapper, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0 and "launches of 1 kernel" in done.stderr, done.stderr


def test_tritons_switch_for_its_interpreter(run):
    assert_all_pass(run(PROGRAMS, "users_kernels", TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES=""))


@pytest.mark.gpu
def test_programs_match_eager_on_a_gpu(run):
    assert_all_pass(run(PROGRAMS, TILEKIT_BACKEND="cuda"))


def test_a_sample_of_opinfo_matches_eager_in_the_simulator(run):
    done = run("--backend", "simulate", OPINFO, "erf", "logsumexp", "gather", CUDA_VISIBLE_DEVICES="")
    assert done.stdout.endswith("6 of 6 cases: 6 right\n"), done.stdout + done.stderr


@pytest.mark.parametrize("is_emulated", [False, True])
def test_an_unknown_version_runs_eagerly_and_says_so_once(is_emulated, capsys):
    say_once.cache_clear()
    with compiling_eagerly(torch, is_emulated):
        doubled = torch.compile(lambda x: x * 2, mode="max-autotune")
        assert doubled(doubled(torch.ones(2))).tolist() == [4, 4]
    assert capsys.readouterr().err.count("runs code eagerly") == 1
