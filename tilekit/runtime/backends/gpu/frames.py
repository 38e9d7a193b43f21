"""The memory that one call of `cuLaunchKernelEx` reads, laid out so that a single `struct.pack_into` fills it.

    slots     8 bytes for each number, low byte first
    programs  the user's grid, for a kernel whose blocks are not its programs: three int32 and padding
    config    the grid of blocks: three int32
              threads, 1, 1, bytes of shared memory, padding: the kernel's `shape`
              the stream
              the address and the number of launch attributes, which are written once
    maps      128 bytes for each tensor map, aligned to 64

The driver is also given an array with the address of each parameter. It copies them all before it returns, so a frame
is then free again. A thread takes a frame from a list and puts it back, and needs no lock.
For another vendor's driver, a shortcut only gathers its numbers here.
"""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tilekit.compiler.ir.thread_blocks import ThreadBlocks

# The memory, the part of it for maps, and the two pointers for the driver. A named tuple would be slower to unpack.
LaunchFrame = tuple[memoryview, memoryview, Any, Any]

# Puts a grid in a frame's memory, and its blocks in the config. False if the code does not suit that grid.
BlockWriter = Callable[[memoryview, tuple[int, int, int]], bool]

MAP_BYTES = 128
NO_ATTRIBUTES = bytes(16)
_CONFIG_BYTES, _ATTRIBUTES_AT, _SLOT_BYTES, _MAP_ALIGNMENT = 56, 40, 8, 64
_PROGRAMS_BYTES, _GRIDS = 16, struct.Struct("3i4x3i")
_MOST_REMEMBERED = 1024


def frame_struct(slot_formats: Iterable[str]) -> struct.Struct:
    """Its fields are the numbers, the grid's three sizes, the shape and the stream."""
    return struct.Struct("".join([*slot_formats, f"{_PROGRAMS_BYTES}x3i20sP"]))


def block_writer(slot_count: int, blocks: ThreadBlocks, resident: int) -> BlockWriter:
    place = slice(slot_count * _SLOT_BYTES, slot_count * _SLOT_BYTES + _GRIDS.size)
    known: dict[tuple[int, int, int], bytes] = {}

    def write(memory: memoryview, grid: tuple[int, int, int]) -> bool:
        if (grids := known.get(grid)) is None:
            grid = int(grid[0]), int(grid[1]), int(grid[2])  # a size may be a tensor, which can change
            if not blocks.suits(grid):
                return False
            if len(known) >= _MOST_REMEMBERED:
                known.clear()
            grids = known[grid] = _GRIDS.pack(*grid, blocks.count(grid, resident), 1, 1)
        memory[place] = grids
        return True

    return write


def aligned_memory(size: int) -> tuple[memoryview, Any]:
    """Zeroed bytes at a multiple of 64, and a pointer to them for ctypes."""
    whole = ctypes.create_string_buffer(size + _MAP_ALIGNMENT)
    skipped = -ctypes.addressof(whole) % _MAP_ALIGNMENT
    return memoryview(whole).cast("B")[skipped : skipped + size], ctypes.byref(whole, skipped)


def new_frame(
    slot_count: int, used_slots: Sequence[int], attributes: bytes, map_count: int = 0, passes_grid: bool = False
) -> LaunchFrame:
    """The kernel's parameters are the `used_slots`, then the user's grid if it `passes_grid`, and then the maps."""
    config = slot_count * _SLOT_BYTES + _PROGRAMS_BYTES
    first_map = -(-(config + _CONFIG_BYTES) // _MAP_ALIGNMENT) * _MAP_ALIGNMENT
    memory, _ = aligned_memory(first_map + map_count * MAP_BYTES)
    memory[config + _ATTRIBUTES_AT : config + _CONFIG_BYTES] = attributes
    first_byte = ctypes.c_char.from_buffer(memory)
    offsets = [slot * _SLOT_BYTES for slot in used_slots]
    offsets += [config - _PROGRAMS_BYTES + 4 * axis for axis in range(3 * passes_grid)]
    offsets += [first_map + index * MAP_BYTES for index in range(map_count)]
    parameters = (ctypes.c_void_p * max(1, len(offsets)))(*(ctypes.addressof(first_byte) + each for each in offsets))
    return memory, memory[first_map:], ctypes.byref(first_byte, config), ctypes.byref(parameters)
