"""Random expressions have the values in our interpreter that Triton's own PTX gives them in the simulator."""

import itertools
import math
import random
import re

import numpy as np
import pytest
import torch

import tilekit.language as tl
from tests.properties.expressions import DTYPES, random_case
from tests.properties.sources import imported, seeds
from tests.properties.test_verdicts import REFUSAL, is_meant_to_be_lenient, verdict

pytest.importorskip("triton")

from tests.simulator.triton_driver import simulated_gpu

BATCH, ROW = 16, 1024
NAMES = sorted(set(DTYPES))
# Memory is for other tests. The rest is undefined: long shifts, division by zero, and floats beyond an integer's range.
LEFT_OUT = re.compile(r"\bp\b|load|gather|histogram|(<<|>>) (a|-|300|2\*)|[/%] (0|1e-50)|cdiv\(a, 0|cumprod|dot")


def is_defined(case):
    expression, signature, _ = case
    narrows_a_float = "f" in signature["a_ptr"] and re.search(r"(to\(|=)tl\.u?int(8|16|32|64)\)", expression)
    shifts_one_bit = re.search("<<|>>", expression) and "*i1" in signature.values()
    depends_on_order = "sum" in expression and re.search("f(p|loat)?16", str(case))
    drops_a_sign = re.search(r"cast\(-\d+\.\d+, tl\.uint", expression)
    is_open = narrows_a_float or drops_a_sign or shifts_one_bit or depends_on_order
    return not (LEFT_OUT.search(expression) or is_open or is_meant_to_be_lenient(case) or crashes_triton(case))


def crashes_triton(case):
    """Its front end accepts these, and its back end fails on them."""
    expression, signature, _ = case
    return ("fdiv" in expression and "16" in signature["a_ptr"]) or "sqrt_rn(1e-50)" in expression


def source_of(package, cases):
    lines = [f"import {package}, {package}.language as tl", f"from {package}.language.extra import libdevice"]
    for row, (expression, signature, shapes) in enumerate(cases):
        lines += [f"@{package}.jit", f"def row{row}({', '.join(NAMES)}, out):"]
        for at, (name, shape) in enumerate(zip(signature.values(), shapes, strict=True)):
            offsets = f"tl.arange(0, {math.prod(shape)}).reshape({shape})" if shape else 0
            lines.append(f"    {'abc'[at]} = tl.load({name[1:]} + {at * ROW} + {offsets})")
        lines += [f"    result = {expression}", "    flat = result[None].reshape(result.numel).to(tl.float64)"]
        lines.append(
            f"    tl.store(out + {row * ROW} + tl.arange(0, flat.numel), flat, tl.arange(0, flat.numel) < {ROW})"
        )
    lines += [f"@{package}.jit", f"def kernel({', '.join(NAMES)}, out):"]
    return "\n".join([*lines, *(f"    row{row}({', '.join(NAMES)}, out)" for row in range(len(cases))), ""])


def inputs():
    """`a` has both signs; `b` and `c` are small enough to shift by."""
    rng = np.random.default_rng(0)
    numbers = np.concatenate([rng.integers(1, 120, ROW) * rng.choice([-1, 1], ROW), rng.integers(1, 8, 2 * ROW)])
    dtypes = [torch.bool if name == "i1" else getattr(torch, tl.str_to_ty(name).spelling) for name in NAMES]
    return [torch.from_numpy(numbers * 0.75 if dtype.is_floating_point else numbers).to(dtype) for dtype in dtypes]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(quick=2))
def test_values_are_tritons(seed, tmp_path):
    rng = random.Random(seed)
    candidates = filter(is_defined, (random_case(rng) for _ in itertools.count()))
    accepted = (case for case in candidates if verdict("tilekit", case, tmp_path) != REFUSAL)
    cases = list(itertools.islice(accepted, BATCH))
    ours, theirs = torch.zeros(2, BATCH, ROW, dtype=torch.float64)
    imported(tmp_path / "ours.py", source_of("tilekit", cases)).kernel[(1,)](*inputs(), ours)
    with simulated_gpu(90):
        imported(tmp_path / "theirs.py", source_of("triton", cases)).kernel[(1,)](*inputs(), theirs)
    for case, actual, expected in zip(cases, ours.numpy(), theirs.numpy(), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=2e-5, atol=1e-30, err_msg=str(case))
