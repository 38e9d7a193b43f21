"""A copy between the devices, in a graph that is being traced.

As a copy from the CPU to the CPU it would be dropped. A backward pass would then read the source again, which the
program may have refilled by then. So the copy is an op of its own, until it is settled what the graph saves.
"""

from __future__ import annotations

from contextlib import ExitStack
from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor

from tilekit.compat.pytorch.emulation.places import calling, is_on_gpu, placed, unwrapped


def register_crossing(undo: ExitStack) -> None:
    library = torch.library.Library("tilekit_emulation", "DEF")
    undo.callback(library._destroy)
    library.define("cross(Tensor source) -> Tensor")
    library.impl("cross", torch.clone, "CompositeExplicitAutograd")


def crossing() -> Any:
    return torch.ops.tilekit_emulation.cross.default


class _Crossing(torch.autograd.Function):  # type: ignore[misc]
    """The op's rules. `torch.func` does not take those that are registered with `torch.library`."""

    forward = staticmethod(lambda source: crossing()(source))
    setup_context = staticmethod(lambda context, inputs, output: None)
    backward = jvp = staticmethod(lambda context, gradient: gradient)
    vmap = staticmethod(lambda info, dimensions, source: (_Crossing.apply(source), dimensions[0]))


def crossed(tensor: Any, to_gpu: bool) -> Any:
    """Anything but a traced tensor of the other device is given back as it is."""
    is_traced = isinstance(tensor, torch.Tensor) and isinstance(unwrapped(tensor), FunctionalTensor)
    if not is_traced or is_on_gpu(tensor) == to_gpu:
        return tensor
    with calling(to_gpu):
        return placed(_Crossing.apply(tensor), to_gpu)
