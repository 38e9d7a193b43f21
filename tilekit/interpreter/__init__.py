"""Run TTIR and TTGIR with NumPy, many program instances at a time, and with a sanitizer if asked.

Importing the modules of `ops` and `shared` is what gives ops their meanings.
"""

from tilekit.interpreter.engine.access import Access
from tilekit.interpreter.engine.batch import Batch, in_full
from tilekit.interpreter.engine.meanings import interprets
from tilekit.interpreter.launch import interpret
from tilekit.interpreter.ops import accesses, control, elementwise, printing, reductions, shapes, sums  # noqa: F401
from tilekit.interpreter.ops.accesses import read_global, write_global
from tilekit.interpreter.sanitizer.findings import Finding, Sanitizer
from tilekit.interpreter.shared import buffers, clusters  # noqa: F401

__all__ = [
    "Access",
    "Batch",
    "Finding",
    "Sanitizer",
    "in_full",
    "interpret",
    "interprets",
    "read_global",
    "write_global",
]
