"""What a launch of NVIDIA's code needs beyond any `LaunchPlan`: tensor maps, and programmatic dependent launch.

This is the contract between NVIDIA's targets and the back ends that run their code, so that neither imports the other.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tilekit.compiler.ir.thread_blocks import KEEP_BLOCKS
from tilekit.compiler.targets.interface import LaunchOption, LaunchPlan

TENSOR_MAPS = LaunchOption(
    "tensor_maps", True, "Whether loads and stores may use TMA. A launch turns it off for tensors that do not suit TMA."
)
PLAIN_BLOCKS = LaunchOption(
    KEEP_BLOCKS,
    False,
    "Whether each program stays a thread block of its own, for a launch by other means.",
)


class Affine(NamedTuple):
    """`constant + sum(factor * product of parameters)`, which the host computes from a launch's arguments.

    The sizes of the grid follow the arguments, and have the indices -3 to -1.
    """

    constant: int
    terms: tuple[tuple[int, tuple[int, ...]], ...] = ()  # (factor, indices of run-time parameters)

    def evaluate(self, arguments: Sequence[int | float]) -> int:
        total = self.constant
        for factor, indices in self.terms:
            for index in indices:
                factor *= int(arguments[index])
            total += factor
        return total

    def plus(self, other: Affine) -> Affine:
        return Affine(self.constant + other.constant, self.terms + other.terms)

    def times(self, other: Affine) -> Affine:
        left, right = (((each.constant, ()), *each.terms) for each in (self, other))
        products = ((factor * more, indices + others) for factor, indices in left for more, others in right)
        return Affine(self.constant * other.constant, tuple(term for term in products if all(term)))


@dataclass(frozen=True)
class TensorMap:
    """A tensor for TMA, to be encoded at each launch and passed by value after the other parameters.

    Axes run from the contiguous one outwards. `strides` count bytes, and leave out the contiguous axis.
    """

    element_bytes: int
    address: Affine
    sizes: tuple[Affine, ...]
    strides: tuple[Affine, ...]
    box: tuple[int, ...]
    swizzle_bytes: int
    row_multiple: int = 1  # a launch whose rows are no multiple of so many bytes must do without tensor maps
    worthwhile: tuple[Affine, ...] = ()  # and so must one for which any of these is not positive

    @property
    def formulas(self) -> tuple[Affine, ...]:
        return self.address, *self.sizes, *self.strides, *self.worthwhile


@dataclass(frozen=True)
class CudaPlan(LaunchPlan):
    tensor_maps: tuple[TensorMap, ...] = ()
    waits_first: bool = False  # for the kernel before it, which makes a programmatic dependent launch safe

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> CudaPlan:
        plan: Any = super().from_json(stored)
        return replace(cls(**vars(plan)), tensor_maps=tuple(map(_tensor_map, plan.tensor_maps)))


def _tensor_map(stored: dict[str, Any]) -> TensorMap:
    lists = {name: tuple(Affine(*each) for each in stored[name]) for name in ("sizes", "strides", "worthwhile")}
    return TensorMap(**{**stored, **lists, "address": Affine(*stored["address"])})


def tensor_maps_of(plan: LaunchPlan) -> tuple[TensorMap, ...]:
    return plan.tensor_maps if isinstance(plan, CudaPlan) else ()
