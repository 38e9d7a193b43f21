"""The size of the buffer through which stores go to TMA: as much as is left, once everything else has its place."""

from __future__ import annotations

from tilekit.compiler.analysis.buffers import tile_bytes
from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Kernel, Op
from tilekit.compiler.ir.kernel import SHARED_BUDGET
from tilekit.compiler.passes.shared.allocate_shared import allocate_shared
from tilekit.compiler.targets.nvidia.tma.pieces import pieces_of
from tilekit.compiler.targets.nvidia.tma.store_in_background import staging_type


def fit_staging(kernel: Kernel) -> None:
    """Give background stores the largest staging buffer that fits, and say whether warps must fill it together."""
    stores = [op for op in kernel.walk() if op.kind is ttg.STAGED_STORE]
    if not stores:
        return
    staging, budget = stores[0].operand("staging"), kernel.attrs.get(SHARED_BUDGET, kernel.machine.shared_memory_bytes)
    smallest = tile_bytes(staging.type) // 2  # below which a plain epilogue is the better
    size = max(tile_bytes(staging.type), *(tile_bytes(store.operand("value").type) for store in stores))
    while not _can_cut(stores, size, together=True):
        size *= 2
    while True:
        staging.type = staging_type(size)
        allocate_shared(kernel)
        if kernel.shared_bytes <= budget or size <= smallest or not _can_cut(stores, size // 2, together=True):
            break
        size //= 2
    if not _can_cut(stores, size, together=False):
        for store in stores:
            store.attrs["together"] = True


def _can_cut(stores: list[Op], capacity: int, together: bool) -> bool:
    tiles = ((store.operand("value").type, store.attrs["axis"]) for store in stores)
    return all(pieces_of(tile.distribution, axis, tile.element_bytes, capacity, together) for tile, axis in tiles)
