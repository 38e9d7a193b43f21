"""Inductor's launches take the shortcut, which tests what the code relies on. test_fake_driver.py runs these."""

import torch
from checks import general_launches  # noqa: F401
from overlap_checks import own, running_sum
from tensors import STREAM, OnGpu, cuda_with_torch, on_gpu  # noqa: F401

import tilekit
from tilekit.compat.names.ahead_of_time import ASTSource
from tilekit.compat.pytorch.inductor.kernels import InductorKernel


def test_inductors_launches_are_warm_and_notice_overlap(general_launches):  # noqa: F811
    aligned = {(index,): [["tt.divisibility", 16]] for index in (0, 1)}
    types = {"previous": "*fp32", "following": "*fp32", "steps": "i32"}
    kernel = InductorKernel(ASTSource(tilekit.jit(running_sum), types, {}, aligned), options={"num_warps": 2})
    kernel._init_handles()
    for overlaps in (False, True) * 3:
        states, other = on_gpu(torch.zeros(5, 256)), on_gpu(torch.zeros(5, 256))
        kernel.run(STREAM, (1, 1, 1), own(states[:4] if overlaps else other), own(states[1:]), 4)
        assert states[:, 0].tolist() == ([0, 1, 2, 3, 4] if overlaps else [0, 1, 1, 1, 1])
    assert len(general_launches) == 2
    assert [each.options.num_warps for each in kernel._function._specializations.values()] == [2]


def test_parameters_and_plain_tensors_share_one_shortcut(general_launches):  # noqa: F811
    types = {"previous": "*fp32", "following": "*fp32", "steps": "i32"}
    kernel = InductorKernel(ASTSource(tilekit.jit(running_sum), types))
    for kind in (OnGpu, type("Parameter", (OnGpu,), {})):
        source, target = on_gpu(torch.ones(256)), on_gpu(torch.zeros(256))
        kernel.run(STREAM, (1, 1, 1), own(source).as_subclass(kind), own(target), 1)
        assert target.tolist() == [2] * 256
    assert len(general_launches) == 1


def test_a_cpu_scalar_is_read_by_the_shortcut(general_launches):  # noqa: F811
    types = {"previous": "*fp32", "following": "*fp32", "steps": "i32"}
    kernel = InductorKernel(ASTSource(tilekit.jit(running_sum), types))
    for steps in (1, 3, 2):
        source, target = on_gpu(torch.zeros(4, 256)), on_gpu(torch.zeros(4, 256))
        kernel.run(STREAM, (1, 1, 1), own(source), own(target), torch.tensor(steps))
        assert target[:, 0].sum() == steps
    assert len(general_launches) == 1
