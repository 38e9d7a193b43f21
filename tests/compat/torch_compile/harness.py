"""How a program is declared, compared with eager PyTorch and judged."""

import contextlib
import copy
import io
import traceback

import pytest
import torch
from torch.testing._internal.distributed import fake_pg
from torch.utils._pytree import tree_leaves

from tilekit.compat.notices import say_once
from tilekit.runtime.launches import intercept

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function
    return function


def randn(*shape, grad=False, **options):
    return torch.randn(*shape, device="cuda", requires_grad=grad, **options)


@contextlib.contextmanager
def launches():
    names = []
    with intercept(lambda launch: (names.append(launch.name), launch.run())):
        yield names


@contextlib.contextmanager
def one_process():
    torch.distributed.init_process_group("fake", store=fake_pg.FakeStore(), rank=0, world_size=1)
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()


def outcome(function, args):
    args = copy.deepcopy(args)
    results = [each.clone() for each in tree_leaves(function(*args))]
    if losses := [each.float().square().sum() for each in results if each.requires_grad]:
        sum(losses).backward()
    tensors = [each for each in args if isinstance(each, torch.Tensor)]
    return [each.detach() for each in results + tensors] + [each.grad.clone() for each in tensors if each.requires_grad]


def matches(function, *args, tolerance=None, **options):
    """The first call is watched, and the later ones are free to take the warm path. Gives the kernels' names."""
    compiled, expected = torch.compile(function, **{"fullgraph": True} | options), outcome(function, args)
    with launches() as names:
        results = [outcome(compiled, args)]
    results += [outcome(compiled, args) for _ in range(3 if "mode" in options else 2)]
    for result in results:
        torch.testing.assert_close(result, expected, atol=tolerance or 1e-4, rtol=tolerance or 1e-4)
    assert names, "no kernel was launched"
    return names


def failure_of(name):
    """A program returns the reason that it should be given for running eagerly, if there is one."""
    torch._dynamo.reset()
    torch.manual_seed(0)
    say_once.cache_clear()
    try:
        with contextlib.redirect_stderr(io.StringIO()) as said:
            reason = PROGRAMS[name]()
        assert said.getvalue().count("eagerly:") == bool(reason) and (reason or "") in said.getvalue()
    except (Exception, pytest.fail.Exception):
        return traceback.format_exc() + said.getvalue()
    return ""
