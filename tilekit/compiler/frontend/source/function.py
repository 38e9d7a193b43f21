"""What the evaluator needs of a @jit function, and the live Python function as one source of it."""

from __future__ import annotations

import abc
import ast
import functools
import inspect
import linecache
import textwrap
import types
from collections.abc import Callable
from typing import Any

from tilekit.compiler.frontend.emitter import Mistake
from tilekit.compiler.frontend.source import hir
from tilekit.compiler.frontend.source.reads import LISTENER
from tilekit.compiler.frontend.source.syntax import reduce_function
from tilekit.errors import TilekitError
from tilekit.language import constexpr, dtypes
from tilekit.language.stub import is_builtin


class KernelFunction(abc.ABC):
    """A @jit function. The editor implements this over source files, without running them."""

    @property
    def plugins(self) -> tuple[str, ...]:
        """Those that its decorator switches on."""
        return ()

    @property
    @abc.abstractmethod
    def definition(self) -> hir.Function: ...

    @abc.abstractmethod
    def resolve(self, name: str) -> Any:
        """The value of a name from outside the function. Raises `KeyError`, or `Mistake` if it is off limits."""

    @abc.abstractmethod
    def default(self, parameter: str) -> Any: ...


class ConstexprFunction:
    """Plain Python that kernels may call on constexprs while they are compiled. Host code may call it too."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        functools.update_wrapper(self, fn)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    @property
    def src(self) -> str:
        """The function's text from `def` on, which PyTorch copies."""
        text = textwrap.dedent(inspect.getsource(self.fn))
        return "".join(text.splitlines(keepends=True)[ast.parse(text).body[0].lineno - 1 :])


def is_visible_to_kernels(value: Any) -> bool:
    """As in Triton, a global that holds plain data must be marked as constexpr."""
    if isinstance(value, constexpr | types.ModuleType | KernelFunction | ConstexprFunction | dtypes.dtype):
        return True
    is_named_tuple = isinstance(value, type) and issubclass(value, tuple)
    return is_builtin(value) or is_named_tuple or str(getattr(value, "__module__", "")).startswith("tilekit.")


def off_limits(name: str, is_function: bool) -> Mistake:
    if is_function:
        message = f"`{name}` is a plain Python function, which a kernel cannot call"
        return Mistake("not-jit", message, "decorate it with @triton.jit")
    message = f"a kernel cannot read the global `{name}`, which is not constexpr"
    return Mistake(
        "global-not-constexpr", message, f"define it as `{name} = tl.constexpr(...)`, or pass it as an argument"
    )


class LiveFunction(KernelFunction):
    """A function of the running program. Its source is read now, in case the file changes, and parsed when needed."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        self.fn = fn
        self._function = inspect.unwrap(fn)
        self._path = self._function.__code__.co_filename
        linecache.checkcache(self._path)
        self._lines = linecache.getlines(self._path, self._function.__globals__)

    def take_source_of(self, other: LiveFunction) -> None:
        """Its file and its text, as they were when it was defined. This function keeps its own globals."""
        self._function.__code__, self._path, self._lines = other._function.__code__, other._path, other._lines
        for cached in ("source", "definition"):
            vars(self).pop(cached, None)

    @functools.cached_property
    def source(self) -> str:
        """The function's text, from its first decorator on."""
        first = self._function.__code__.co_firstlineno
        if first > len(self._lines):
            raise TilekitError(
                f"cannot find the source of `{self.fn.__name__}`: define kernels in a file or a notebook"
            )
        return "".join(inspect.getblock(self._lines[first - 1 :]))

    @functools.cached_property
    def definition(self) -> hir.Function:
        # An `if` above an indented function lets it parse with its columns as they are in the file.
        margin = self.source[: -len(self.source.lstrip())]
        is_indented = bool(margin.rpartition("\f")[2])  # a form feed starts the count again
        node: Any = ast.parse(f"if 1:\n{self.source}" if is_indented else self.source).body[0]
        node = node.body[0] if is_indented else node
        if not isinstance(node, ast.FunctionDef):
            raise TilekitError(f"@jit needs a function defined with `def`, and `{self.fn.__name__}` is not one")
        return reduce_function(node, self._path, self._lines, self._function.__code__.co_firstlineno - 1 - is_indented)

    def outer_value(self, name: str) -> Any:
        """The closure variable or global of this name, whether or not kernels may read it."""
        free = self._function.__code__.co_freevars
        if name not in free:
            return self._function.__globals__[name]
        try:
            return self._function.__closure__[free.index(name)].cell_contents
        except ValueError:
            raise KeyError(name) from None

    def resolve(self, name: str) -> Any:
        LISTENER.get().name(self._function, name)
        value = self.outer_value(name)
        if not is_visible_to_kernels(value):
            raise off_limits(name, inspect.isfunction(value))
        return value

    def default(self, parameter: str) -> Any:
        value = inspect.signature(self._function).parameters[parameter].default
        LISTENER.get().value(value)
        return value
