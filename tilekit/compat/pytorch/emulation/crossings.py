"""A copy between the devices, in a graph that is being traced.

As a copy from the CPU to the CPU it would be dropped. A backward pass would then read the source again, which the
program may have refilled by then. So the copy is an op of its own, until it is settled what the graph saves.
"""

from __future__ import annotations

from typing import Any

import torch
from torch._subclasses.functional_tensor import FunctionalTensor

from tilekit.compat.pytorch.emulation.places import is_on_gpu, placed

NAMESPACE = "tilekit_emulation"


def register_crossing(library: Any) -> None:
    library.define("cross(Tensor source) -> Tensor")
    library.impl("cross", torch.clone, "CompositeExplicitAutograd")
    torch.library.register_autograd(crossing(), lambda context, gradient: gradient, lib=library)


def crossing() -> Any:
    return getattr(torch.ops, NAMESPACE).cross.default


def crossed(tensor: Any, to_gpu: bool) -> Any:
    """Anything but a traced tensor of the other device is given back as it is."""
    is_traced = isinstance(tensor, FunctionalTensor) and not torch._C._are_functorch_transforms_active()
    return placed(crossing()(tensor), to_gpu) if is_traced and is_on_gpu(tensor) != to_gpu else tensor
