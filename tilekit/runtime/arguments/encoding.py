"""A launch's numbers as compiled code receives them: the bits of scalars, and the values of tensor maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilekit.compiler.dialects.arrays import numpy_dtype
from tilekit.compiler.targets.cuda_plan import TensorMap
from tilekit.runtime.arguments.specialize import Parameter

_LARGEST_SIZE, _STRIDE_LIMIT = 1 << 31, 1 << 40  # coordinates are int32


class MapValues(NamedTuple):
    """A `TensorMap` with one launch's numbers put in."""

    element_bytes: int
    address: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle_bytes: int

    @property
    def is_encodable(self) -> bool:
        return (
            self.address > 0
            and self.address % 16 == 0
            and all(1 <= size <= _LARGEST_SIZE for size in self.sizes)
            and all(0 < stride < _STRIDE_LIMIT and stride % 16 == 0 for stride in self.strides)
        )


def for_simulator(parameter: Parameter) -> int | float:
    """The simulator rounds float32 and float64 by itself, and takes narrower floats as bits."""
    return parameter.number if parameter.dtype.itemsize >= 4 else as_integer(parameter)


def evaluate_maps(
    maps: Sequence[TensorMap], numbers: Sequence[int | float], grid: Sequence[int]
) -> list[MapValues] | None:
    """None if TMA cannot describe one of them."""
    values, numbers = [], (*numbers, *grid)
    for each in maps:
        sizes = tuple(size.evaluate(numbers) for size in each.sizes)
        strides = tuple(stride.evaluate(numbers) for stride in each.strides)
        address = each.address.evaluate(numbers)
        is_worthwhile = all(condition.evaluate(numbers) > 0 for condition in each.worthwhile)
        if sizes[0] * each.element_bytes % each.row_multiple or not is_worthwhile:
            return None
        values.append(MapValues(each.element_bytes, address, sizes, strides, each.box, each.swizzle_bytes))
    return values if all(each.is_encodable for each in values) else None


def as_integer(parameter: Parameter) -> int:
    """An integer or an address as it is, and a float as its bits."""
    if not parameter.dtype.is_floating():
        return int(parameter.number)
    with np.errstate(over="ignore"):
        rounded = np.array(parameter.number).astype(numpy_dtype(parameter.dtype))
    return int.from_bytes(rounded.tobytes(), "little")
