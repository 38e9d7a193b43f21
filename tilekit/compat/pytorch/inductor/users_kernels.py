"""Inductor copies a user's kernel, its helpers and their globals into one file, as text.

It imports only those globals that say they are Triton's, and does not notice two of one name. The copies get their
originals' places back, for messages, breakpoints and recordings.
"""

from __future__ import annotations

import ast
import dis
import hashlib
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import Any
from weakref import WeakValueDictionary

from tilekit.compat.patches import patched
from tilekit.compiler.frontend.source.function import ConstexprFunction
from tilekit.errors import TilekitError
from tilekit.language import constexpr, dtypes
from tilekit.runtime.jit import JITFunction

_FUNCTIONS, _CONSTANTS = (JITFunction, ConstexprFunction), (int, str, constexpr)
_OUR_ANNOTATION = re.compile(r"^(\w+): tilekit\.[\w.]+\.(\w+) = ", re.MULTILINE)

_PLACES = "_places_of_originals"  # a global of the file, which also keeps two kernels of one text from sharing it

_originals: WeakValueDictionary[str, JITFunction[Any]] = WeakValueDictionary()


def _noted_place(function: JITFunction[Any]) -> str:
    code = function.fn.__code__
    place = hashlib.sha256(ascii((code.co_filename, code.co_firstlineno, function.src)).encode()).hexdigest()[:16]
    _originals[place] = function
    return place


def _syntax_of(function: JITFunction[Any]) -> str:
    return ast.dump(ast.parse(function.src))


def point_at_originals(kernel: JITFunction[Any]) -> None:
    """A copy that Inductor has edited, as for a fused epilogue, keeps its own place."""
    scope = kernel.fn.__globals__
    for name, place in scope.get(_PLACES, {}).items():
        copy, original = kernel if name == kernel.__name__ else scope.get(name), _originals.get(place)
        with suppress(SyntaxError):  # a line of a string has a smaller margin
            if isinstance(copy, JITFunction) and original and _syntax_of(copy) == _syntax_of(original):
                copy.take_source_of(original)


def _globals_of(kernel: Any, visited: set[int]) -> Iterator[tuple[str, Any, bool]]:
    """Each name that the file defines, its value, and whether it is read. Inductor goes by attributes' names too."""
    visited.add(id(kernel))
    scope = kernel.fn.__globals__
    read = {each.argval for each in dis.get_instructions(kernel.fn) if each.opname == "LOAD_GLOBAL"}
    yield kernel.fn.__name__, kernel, True
    for name in (each for each in kernel.fn.__code__.co_names if each in scope):
        if name in read or isinstance(scope[name], _FUNCTIONS + _CONSTANTS):
            yield name, scope[name], name in read
        if isinstance(scope[name], _FUNCTIONS) and id(scope[name]) not in visited:
            yield from _globals_of(scope[name], visited)


def _are_same(one: Any, other: Any) -> bool:
    return one is other or (isinstance(one, _CONSTANTS) and repr(one) == repr(other))


def _needed_globals(kernel: Any) -> dict[str, Any]:
    found = list(_globals_of(kernel, set()))
    needed = {name: value for name, value, is_read in found if is_read and name not in ("tl", "triton")}
    for name, value, _ in found:
        if name in needed and not _are_same(value, needed[name]):
            raise TilekitError(
                f"`{kernel.fn.__name__}` and its helpers mean two things by `{name}`, and Inductor keeps only one\n"
                "help: rename one of them"
            )
    return needed


def _definition_of(name: str, value: Any) -> str | None:
    """None for what Inductor has defined."""
    home, own_name = str(getattr(value, "__module__", "")), getattr(value, "__name__", "")
    if isinstance(value, _FUNCTIONS):
        return f"{name} = {value.fn.__name__}" if name != value.fn.__name__ else None
    if isinstance(value, dtypes.dtype):
        return f"{name} = {value!r}"
    if own_name.partition(".")[0] in sys.modules and sys.modules.get(own_name) is value:
        return f"import {own_name} as {name}"
    if home.startswith("tilekit.") and getattr(sys.modules[home], own_name, None) is value:
        return f"from {home} import {own_name} as {name}"
    return None


@contextmanager
def copying_their_imports(wrapper: Any) -> Iterator[None]:
    their_source = wrapper.user_defined_triton_kernel_transitive_closure_source_code

    def source(kernel: Any, *args: Any, **kwargs: Any) -> str:
        copied = _OUR_ANNOTATION.sub(r"\1: tl.\2 = ", their_source(kernel, *args, **kwargs))
        needed = _needed_globals(kernel)
        functions = (each for each in needed.values() if isinstance(each, JITFunction) and not each.fn.__closure__)
        places = {each.fn.__name__: _noted_place(each) for each in functions}
        definitions = (_definition_of(name, value) for name, value in needed.items())
        return "\n".join([copied, *filter(None, definitions), f"{_PLACES} = {places}", ""])

    with patched(wrapper, user_defined_triton_kernel_transitive_closure_source_code=source):
        yield


def importing_no_extension(codegen: Any) -> AbstractContextManager[None]:
    """Where `tlx` can be imported, every kernel's file would import it, and so be of no use under Triton."""
    their_imports = codegen.TritonKernel.gen_common_triton_imports

    def imports(_: Any) -> str:
        return "".join(line for line in their_imports().splitlines(keepends=True) if "extra.tlx" not in line)

    return patched(codegen.TritonKernel, gen_common_triton_imports=classmethod(imports))
