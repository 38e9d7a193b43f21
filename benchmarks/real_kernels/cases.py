"""What a case is, and how one is run forward and backward."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

# The largest relative error, in the 2-norm, of any output or gradient against a float64 reference.
TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 1e-2}
# Chunked attention also rounds its intermediate products and states to bfloat16.
ATTENTION_TOLERANCE = 2e-2

CASES = {}


@dataclass(frozen=True)
class Problem:
    """`kernel` and `reference` are both called with `inputs`, and give a tensor or a tuple of them."""

    inputs: tuple
    kernel: Callable
    reference: Callable


@dataclass(frozen=True)
class Case:
    """`make(dtype, *sizes)` gives the problem. `small` sizes are ragged on purpose, and `large` ones are a model's."""

    make: Callable[..., Problem]
    small: tuple
    large: tuple
    tolerances: dict


def case(library, small, large, tolerances=TOLERANCES):
    def register(make):
        CASES[f"{library}/{make.__name__}"] = Case(make, small, large, tolerances)
        return make

    return register


def normal(dtype, *shape, scale=1.0):
    return (torch.randn(*shape, device="cuda") * scale).to(dtype)


def leaf(tensor):
    """An input whose gradient is checked."""
    return tensor.detach().requires_grad_()


def variable(dtype, *shape, scale=1.0):
    return leaf(normal(dtype, *shape, scale=scale))


def forward_and_backward(function, inputs, dtype=None):
    """Every output and gradient by name. Kernels may overwrite their inputs and incoming gradients, so get copies."""
    copies = [each.to(dtype) if dtype and each.is_floating_point() else each for each in inputs]
    leaves = [each.detach().requires_grad_(each.requires_grad) for each in copies]
    outputs = function(*(each.clone() for each in leaves))
    outputs = [each for each in (outputs if isinstance(outputs, tuple) else [outputs]) if each is not None]
    results = {f"output {index}": each.detach().clone() for index, each in enumerate(outputs)}
    differentiable = [each for each in outputs if each.requires_grad]
    if differentiable:
        random = torch.Generator(device="cuda").manual_seed(1)
        # Rounded to bfloat16, the same gradients can be given in any dtype.
        seeds = [torch.randn(each.shape, generator=random, device="cuda").bfloat16() for each in differentiable]
        torch.autograd.backward(differentiable, list(map(torch.Tensor.type_as, seeds, differentiable)))
    return results | {f"gradient {index}": each.grad for index, each in enumerate(leaves) if each.requires_grad}


def relative_error(actual, expected):
    if actual is None or actual.shape != expected.shape:
        return float("inf")
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()
