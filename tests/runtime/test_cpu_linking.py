"""Native code is loaded wherever the process has room."""

import subprocess
import sys

import pytest

FRAGMENTED = """
import ctypes, mmap
import numpy as np
import tilekit, tilekit.language as tl
from tilekit.runtime.backends import use_backend
from tilekit.runtime.backends.cpu import linking

libc, their_link = ctypes.CDLL(None), linking.link
libc.mmap.restype = ctypes.c_size_t

def reserve(size):
    return libc.mmap(None, ctypes.c_size_t(size), 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, ctypes.c_long(0))

def link(code, entry):
    # Leave one free page that is 3 GB from the next.
    linking.shared()
    block = reserve(4 << 30)
    while reserve(mmap.PAGESIZE) > block:
        pass
    libc.munmap(ctypes.c_size_t(block + (3 << 30)), ctypes.c_size_t(mmap.PAGESIZE))
    print("linking")
    return their_link(code, entry)

@tilekit.jit
def scale(x):
    i = tl.arange(0, 64)
    tl.store(x + i, tl.load(x + i) * 1.5 + i)

linking.link, x = link, np.full(64, 2, np.float32)
with use_backend("cpu"):
    scale[(1,)](x)
print(x.tolist() == list(range(3, 67)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it relies on where Linux puts a mapping")
def test_a_fragmented_address_space(tmp_path):
    (tmp_path / "program.py").write_text(FRAGMENTED)
    done = subprocess.run([sys.executable, tmp_path / "program.py"], capture_output=True, text=True, timeout=120)
    assert done.stdout == "linking\nTrue\n" and "interpreter" not in done.stderr, done.stderr
