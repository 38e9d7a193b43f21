"""`histc` of integers, which only CUDA's kernel takes. Mixtures of experts count their tokens with it."""

from __future__ import annotations

from typing import Any

import torch

from tilekit.compat.pytorch.emulation.places import calling, is_on_gpu, placed


def histc(input: Any, *args: Any, out: Any = None, **kwargs: Any) -> Any:
    """This stands above the dispatcher, since the CPU's fake tensors refuse integers too."""
    with calling(on_gpu := is_on_gpu(input)):
        if input.is_floating_point() or not on_gpu:
            return placed(torch.histc(input, *args, out=out, **kwargs), on_gpu)
        counts = placed(torch.histc(input.double(), *args, **kwargs).to(input.dtype), on_gpu)
        return counts if out is None else out.resize_(counts.shape).copy_(counts)
