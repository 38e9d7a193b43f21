"""Launches in clusters."""

import pytest
import torch
from fake import CLUSTER_SHAPE, DRIVER
from tensors import cuda_with_torch, on_gpu  # noqa: F401

import tilekit
from tests.compiler.targets.test_multicast import by_rows, rows_of
from tests.compiler.targets.test_split_programs import reverse_twice
from tilekit.runtime.backends.cuda import driver


def is_paired(kernel, programs, **flags):
    *arrays, depth = rows_of(128)
    tensors = [on_gpu(torch.from_numpy(each)) for each in arrays]
    kernel[(programs,)](*tensors, depth, 128, **flags)
    return (CLUSTER_SHAPE, 2) in DRIVER.launches[-1].attributes


def test_blocks_run_in_pairs_if_there_is_more_than_one_wave(monkeypatch):
    monkeypatch.setattr(DRIVER, "executes", False)
    assert [is_paired(by_rows, programs) for programs in (4000, 2, 4001)] == [True, False, True]
    assert not is_paired(by_rows, 4000, launch_cooperative_grid=True)


def test_an_odd_number_of_blocks_does_not(monkeypatch):
    monkeypatch.setattr(DRIVER, "executes", False)
    monkeypatch.setattr(driver, "resident_blocks", lambda *_: 131)
    assert not is_paired(tilekit.jit(by_rows.fn), 4000)


def test_no_pairs_where_fewer_blocks_would_be_resident(monkeypatch):
    monkeypatch.setattr(DRIVER, "executes", False)
    monkeypatch.setattr(DRIVER, "lone_multiprocessors", 2)
    assert not is_paired(tilekit.jit(by_rows.fn), 4000)


@pytest.mark.parametrize("num_ctas", [2, 8])
def test_a_program_of_several_blocks(num_ctas):
    for _ in ("general path", "shortcut"):
        x = on_gpu(torch.arange(1024, dtype=torch.int32))
        reverse_twice[(1,)](x, on_gpu(torch.zeros(1024, dtype=torch.int32)), num_ctas=num_ctas)
        assert (DRIVER.launches[-1].grid, x.data.tolist()) == ((num_ctas, 1, 1), list(range(2, 2050, 2)))
