"""Objects loaded into this process by LLVM's JIT linker, and the bridge by which they call Python and it calls them.

The bridge lets go of the GIL while a kernel runs, and takes it again whenever the kernel asks its host. The host is any
Python callable. If that raises, as it does on Ctrl-C, the kernel returns at once and the exception comes out of `run`.
"""

from __future__ import annotations

import ctypes
import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

from tilekit.compiler.targets.cpu.plan import WORD, Workspace
from tilekit.compiler.targets.cpu.target import HOST
from tilekit.runtime.compiling import cache
from tilekit.runtime.locks import compiling

Host = Callable[[int, int, int, int], None]  # given a workspace, a site and two numbers
_FROM_PYTHON = ("PyEval_SaveThread", "PyEval_RestoreThread", "PyObject_CallFunction", "Py_DecRef")
_CALLABLE, _THREAD_STATE = WORD * Workspace.HOSTS_OWN, WORD * (Workspace.HOSTS_OWN + 1)
_BRIDGE = f"""
@four_numbers = private constant [5 x i8] c"LLLL\\00"
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare void @Py_DecRef(ptr)

define void @tilekit.run(ptr %kernel, ptr %frame, ptr %workspace, i64 %fuel, ptr %callable) nounwind {{
  %at_host = getelementptr i8, ptr %workspace, i64 {WORD * Workspace.HOST}
  store ptr @tilekit.ask, ptr %at_host
  %at_fuel = getelementptr i8, ptr %workspace, i64 {WORD * Workspace.FUEL}
  store i64 %fuel, ptr %at_fuel
  %at_callable = getelementptr i8, ptr %workspace, i64 {_CALLABLE}
  store ptr %callable, ptr %at_callable
  %state = call ptr @PyEval_SaveThread()
  %at_state = getelementptr i8, ptr %workspace, i64 {_THREAD_STATE}
  store ptr %state, ptr %at_state
  call i32 %kernel(ptr %frame, ptr %workspace)
  call void @PyEval_RestoreThread(ptr %state)
  ret void
}}

define internal i32 @tilekit.ask(ptr %workspace, i64 %site, i64 %first, i64 %second) nounwind {{
  %at_callable = getelementptr i8, ptr %workspace, i64 {_CALLABLE}
  %callable = load ptr, ptr %at_callable
  %at_state = getelementptr i8, ptr %workspace, i64 {_THREAD_STATE}
  %state = load ptr, ptr %at_state
  call void @PyEval_RestoreThread(ptr %state)
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(
    ptr %callable, ptr @four_numbers, ptr %workspace, i64 %site, i64 %first, i64 %second)
  call void @Py_DecRef(ptr %result)
  call ptr @PyEval_SaveThread()
  %has_returned = icmp ne ptr %result, null
  %answer = zext i1 %has_returned to i32
  ret i32 %answer
}}
"""
_LIBRARY, _names = "tilekit", (f"tilekit{number}" for number in itertools.count())


class Linked(NamedTuple):
    """The code is unloaded when `tracker` is collected."""

    address: int
    tracker: Any


class _Shared(NamedTuple):
    jit: Any
    tracker: Any
    run: Callable[[int, int, int, int, Host], None]


def entry_name(*ingredients: str) -> str:
    """In the disk cache, of code that only a processor like this one may run."""
    return cache.entry_name("native", repr(HOST.processor), *ingredients)


@functools.cache
def shared() -> _Shared:
    """`run(kernel, frame, workspace, fuel, host)` is the way into any kernel."""
    import llvmlite.binding as llvm

    with compiling():
        name = entry_name("library", _BRIDGE)
        if (code := cache.load(name)) is None:
            cache.store(name, code := HOST.library(_BRIDGE))
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        # The default linker maps code and constants apart, and aborts if they land more than 2 GB from each other.
        jit = llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)
        builder = llvm.JITLibraryBuilder().add_object_img(code)
        for each in _FROM_PYTHON:
            builder.import_symbol(each, ctypes.cast(getattr(ctypes.pythonapi, each), ctypes.c_void_p).value)
        tracker = builder.export_symbol("tilekit.run").link(jit, _LIBRARY)
        return _Shared(
            jit, tracker, ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * 4, ctypes.py_object)(tracker["tilekit.run"])
        )


def link(code: bytes, entry: str) -> Linked:
    """Raises `RuntimeError` if the code calls a function that this process lacks."""
    import llvmlite.binding as llvm

    with compiling():
        library, builder = shared(), llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        tracker = builder.add_jit_library(_LIBRARY).export_symbol(entry).link(library.jit, next(_names))
        return Linked(tracker[entry], tracker)
