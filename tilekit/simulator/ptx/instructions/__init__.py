"""The instructions, a module for each family. Importing one registers what it implements."""

from tilekit.simulator.ptx.instructions import (  # noqa: F401
    atomics,
    bits,
    bulk,
    cluster,
    compare,
    control,
    convert,
    copies,
    floating,
    integer,
    matrix,
    mbarrier,
    memory,
    move,
    synchronise,
    warp,
    wgmma,
)
from tilekit.simulator.ptx.instructions.registry import look_up

__all__ = ["look_up"]
