"""One launch as the model takes it: code, a grid and numbers. A tensor is an address, and perhaps its contents."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from tilekit.compiler.ir import Kernel
from tilekit.memory import Array

SPACING = 1 << 44  # between tensors that have no memory, and so no address of their own
_CARD_ALIGNMENT, _KNOWN_ALIGNMENT = 256, 16  # of a GPU's allocations; and the most that a kernel is compiled for


@dataclass(frozen=True, eq=False)
class Tensor:
    """`extent` is its allocation. `size` is the bytes from its first element to its last, or None if only assumed."""

    name: str
    extent: range
    size: int | None
    fetch: Callable[[], Array] | None = None  # the bytes of the allocation

    @cached_property
    def contents(self) -> Array | None:
        """Fetched only if a branch or an address depends on them."""
        return self.fetch() if self.fetch else None


@dataclass(frozen=True, eq=False)
class Workload:
    """`source` is the front end's TTIR, and `numbers` has a value for each of its parameters."""

    source: Kernel
    target: str
    grid: tuple[int, int, int]
    numbers: tuple[int | float, ...]
    tensors: Mapping[int, Tensor]  # by parameter
    holds: Mapping[str, float] = field(default_factory=dict)  # by tensor: the value of every element, as the user says
    is_warm: bool = False  # L2 still holds what the same launch left there
    started: int | None = None  # thread blocks, where the compiled code does not give each program one

    @property
    def programs(self) -> int:
        return math.prod(self.grid)

    @property
    def blocks(self) -> int:
        return self.programs if self.started is None else self.started

    def placed_as_on_a_card(self) -> Workload:
        """The host aligns an allocation to less than a cache line, so by chance each row would straddle one more."""
        tensors, numbers, end, shift = dict(self.tensors), list(self.numbers), 0, 0
        for index, tensor in sorted(self.tensors.items(), key=lambda pair: pair[1].extent.start):
            start, stop = tensor.extent.start, tensor.extent.stop
            if tensor.size is None:
                continue
            if start >= end:  # those that overlap move together
                is_placed = start % _CARD_ALIGNMENT < _KNOWN_ALIGNMENT
                shift = 0 if is_placed else (index + 1) * SPACING + start % _KNOWN_ALIGNMENT - start
            end = max(end, stop)
            tensors[index] = replace(tensor, extent=range(start + shift, stop + shift))
            numbers[index] += shift
        return replace(self, tensors=tensors, numbers=tuple(numbers))
