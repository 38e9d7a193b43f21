"""A notebook as one script: its cells from top to bottom, with IPython's magics blanked where they stand."""

from __future__ import annotations

import bisect
import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tilekit.diagnostics import Span
from tilekit.ide.project.source import LINE_END, UnreadableFile

SUFFIX = ".ipynb"
_CELL_MAGIC = re.compile(r"\s*%%(\w+)")
_RUN_THEIR_BODY_AS_PYTHON = frozenset({"capture", "debug", "prun", "time", "timeit"})
_MAGIC = re.compile(r"[%!?]|[\w.*]+\?\??\s*$")
_ASSIGNED_MAGIC = re.compile(r"([\w.,() ]+=)\s*[%!]")
# IPython takes these without their `%`, in a cell of one line.
_BARE_MAGIC = re.compile(r"(cat|cd|conda|env|load_ext|ls|matplotlib|mkdir|pip|run|time|timeit|uv) +[^=(\s]")
_TOKEN = re.compile(r"""\\.?|"{3}|'{3}|["'#()\[\]{}]""")


@dataclass(frozen=True)
class Script:
    """`starts` has the line of `text` at which each cell begins."""

    text: str
    starts: tuple[int, ...]

    def cell_at(self, line: int) -> int:
        """Its index, from 0."""
        return max(0, bisect.bisect_right(self.starts, line) - 1)

    def in_cell(self, span: Span) -> tuple[int, Span]:
        """The index of the cell, and the span with its lines counted from the cell's first."""
        index = self.cell_at(span.line)
        above = self.starts[index] - 1 if self.starts else 0
        return index, span._replace(line=span.line - above, end_line=span.end_line - above)


def script_of(cells: Iterable[str]) -> Script:
    """A cell that is not Python is given as empty."""
    lines: list[str] = []
    starts = []
    for cell in cells:
        python = list(_python_lines(cell))
        first = next((line for line in python if line.strip() and not line.lstrip().startswith("#")), "")
        lines += ["if True:"] * first[:1].isspace()  # IPython takes a cell that is indented as a whole
        starts.append(len(lines) + 1)
        lines += python
    return Script("\n".join(lines), tuple(starts))


def read_notebook(path: str) -> Script:
    """Raises `UnreadableFile`."""
    try:
        if not os.path.isfile(path):
            raise UnreadableFile(f"{path} is not a file" if os.path.exists(path) else f"{path} does not exist")
        notebook = json.loads(Path(path).read_bytes().strip() or '{"cells": []}')
    except OSError as error:
        raise UnreadableFile(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UnreadableFile(f"{path} is not a notebook, since it is not JSON: {error}") from None
    try:
        metadata = notebook.get("metadata", {})
        language = metadata.get("language_info", {}).get("name") or metadata.get("kernelspec", {}).get("language")
        is_python = "python" in (language or "python").lower()
        sources = [each["source"] if is_python and each["cell_type"] == "code" else "" for each in notebook["cells"]]
        return script_of(map("".join, sources))
    except (AttributeError, KeyError, TypeError):
        raise UnreadableFile(f"{path} is not a notebook of format 4: open it in Jupyter, and save it") from None


def _python_lines(cell: str) -> Iterator[str]:
    lines = LINE_END.split(cell)
    magic = _CELL_MAGIC.match(cell)
    is_bare_magic = "\n" not in cell.strip() and _BARE_MAGIC.match(cell.strip())
    if is_bare_magic or (magic and magic[1] not in _RUN_THEIR_BODY_AS_PYTHON):
        yield from [""] * len(lines)
        return
    statement, continues_magic = _Statement(), False
    for line in lines:
        code = line.lstrip()
        indent = line[: len(line) - len(code)]
        assigned = _ASSIGNED_MAGIC.match(code)
        if continues_magic or (not statement.is_open and (assigned or _MAGIC.match(code))):
            yield "" if continues_magic else indent + (f"{assigned[1]} get_ipython()" if assigned else "pass")
            continues_magic = line.endswith("\\")
        else:
            statement.read(line)
            yield line


class _Statement:
    """Whether the lines so far end inside a statement, where a `%` at the start of the next is an operator or text."""

    def __init__(self) -> None:
        self.is_open, self._quote, self._depth = False, "", 0

    def read(self, line: str) -> None:
        is_continued = False
        for token in _TOKEN.findall(line):
            if token == "\\":
                is_continued = True
            elif self._quote:
                self._quote = "" if token.startswith(self._quote) else self._quote
            elif token == "#":
                break
            elif token[0] in "\"'":
                self._quote = token
            else:
                self._depth = max(0, self._depth + (token in "([{") - (token in ")]}"))
        if len(self._quote) == 1 and not is_continued:
            self._quote = ""
        self.is_open = bool(is_continued or self._quote or self._depth)
