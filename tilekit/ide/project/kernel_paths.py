"""`FILE[::KERNEL]`, where a module's name may stand for its file."""

from __future__ import annotations

import difflib
import os
import sys
from collections.abc import Sequence

from tilekit.compiler.frontend.entry import RECURSION_LIMIT
from tilekit.errors import CompilationError, TilekitError
from tilekit.ide.project.host.functions import StaticFunction
from tilekit.ide.project.outline import Outline, outline_of
from tilekit.ide.project.workspace import Workspace


class AmbiguousKernel(TilekitError):
    """A file with several kernels was named without one of them."""

    def __init__(self, path: str, kernels: Sequence[StaticFunction]) -> None:
        choices = "".join(f"\n  {path}::{name}" for name in dict.fromkeys(kernel.selector for kernel in kernels))
        super().__init__(f"{path} has several kernels; name one:{choices}")
        self.kernels = list(kernels)


class NoKernel(TilekitError):
    """A file defines none, and launches none that can be seen without running it."""


def file_of(name: str) -> str:
    """`package.module` is looked for as `python -m` would, but nothing is imported. Any other name is a path."""
    is_dotted = all(part.isidentifier() for part in name.split(".")) and not name.endswith((".py", ".ipynb", ".tkrec"))
    if not is_dotted or os.path.isfile(name):
        return name
    bases = (os.path.join(root, *name.split(".")) for root in ("", *filter(None, sys.path)))
    paths = (path for base in bases for path in (os.path.join(base, "__init__.py"), f"{base}.py"))
    return next(filter(os.path.isfile, paths), name)


def _outline(workspace: Workspace, path: str) -> Outline:
    if path.endswith(".tkrec"):
        raise TilekitError(
            f"{path} is a recording: open it with `tilekit debug`, `bisect` or `profile`, or name a Python file"
        )
    sys.setrecursionlimit(max(sys.getrecursionlimit(), RECURSION_LIMIT))
    return outline_of(workspace.module(path))


def _as_launched(function: StaticFunction, outline: Outline) -> StaticFunction:
    """With the decorators that host code may have added by calls, and the launches that this file makes."""
    launches = outline.launches_of(function)
    launched = launches[0].function if launches else function
    launched.named_launches = launches
    return launched


def list_kernels(workspace: Workspace, path: str) -> list[StaticFunction]:
    """The file's own kernels, and those of other files that it launches. Launched ones come first."""
    outline = _outline(workspace, path)
    kernels = sorted([*outline.kernels, *outline.imported_kernels], key=lambda each: not outline.launches_of(each))
    return [_as_launched(kernel, outline) for kernel in kernels]


def _bound_to(workspace: Workspace, path: str, name: str, kernels: list[StaticFunction]) -> list[StaticFunction]:
    """The kernel that the file's own code calls `name`, as after `name = triton.jit(function)` or `import ... as`."""
    value = workspace.resolve(path, name)
    return [each for each in kernels if isinstance(value, StaticFunction) and each.node is value.node][:1]


def find_kernel(workspace: Workspace, name: str) -> StaticFunction:
    path, _, kernel_name = name.partition("::")
    outline, kernels = _outline(workspace, path), list_kernels(workspace, path)
    if kernel_name:
        candidates = [each for each in (*kernels, *outline.functions) if kernel_name in (each.name, each.selector)]
        candidates = candidates[:1] or _bound_to(workspace, path, kernel_name, kernels)
    else:
        candidates = [each for each in kernels if outline.launches_of(each)] or kernels
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise AmbiguousKernel(path, candidates)
    if errors := workspace.source(path).syntax_errors:
        raise CompilationError(errors)
    names = [each.name for each in (kernels or outline.functions)]
    if not names or not kernel_name:
        raise NoKernel(f"{path} has no @jit kernel" + (f", only the helpers {', '.join(names)}" if names else ""))
    close = difflib.get_close_matches(kernel_name, names, n=1)
    instead = f"did you mean `{close[0]}`?" if close else f"it has {', '.join(names)}"
    raise TilekitError(f"{path} has no kernel `{kernel_name}`; {instead}")
