"""One version of one file: its text, its syntax tree, and positions in it."""

from __future__ import annotations

import ast
import os
import re
import tokenize
from functools import cached_property
from typing import Any

from tilekit.diagnostics import Diagnostic, Span
from tilekit.errors import TilekitError
from tilekit.ide.project import quoted
from tilekit.ide.project.chunks import Chunk, chunk_bounds, parsed_chunk

MAX_FILE_BYTES = 10_000_000
LINE_END = re.compile(r"\r\n|\r|\n")
_MOST_LINES_KEPT_PARSED = 5_000


class UnreadableFile(TilekitError):
    """A file is missing, too large, or not text."""


def read_text(path: str) -> tuple[str, str]:
    """A file's text as Python would decode it, with its line ends as they are, and the encoding."""
    try:
        if not os.path.isfile(path):
            raise UnreadableFile(f"{path} is not a file" if os.path.exists(path) else f"{path} does not exist")
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        _check_size(path, len(data))
        if b"\0" in data:
            raise UnreadableFile(f"{path} holds null bytes, as UTF-16 does, and Python cannot run it: save it as UTF-8")
        encoding, _ = tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)
        return data.decode(encoding), encoding
    except OSError as error:
        raise UnreadableFile(f"cannot read {path}: {error.strerror}") from None
    except (SyntaxError, UnicodeError, LookupError) as error:
        raise UnreadableFile(f"cannot decode {path} ({error}): save it as UTF-8, or declare its encoding") from None


def _check_size(path: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise UnreadableFile(f"{path} is larger than the {MAX_FILE_BYTES // 1_000_000} MB allowed for a source file")


class Source:
    """`lines` have no line ends. In `tree`, broken statements are repaired or dropped, and positions are true.

    The nodes of `previous` are taken over and renumbered, so it must not be used afterwards.
    """

    def __init__(self, path: str, text: str, previous: Source | None = None) -> None:
        _check_size(path, len(text))
        self.path, self.text = path, text
        self.lines = LINE_END.split(text.removeprefix("\ufeff").encode(errors="replace").decode())
        self._reusable: list[Chunk] = []
        if previous is not None:
            self._reusable = previous.__dict__.get("_chunks", previous._reusable)

    @cached_property
    def quoted_modules(self) -> list[range]:
        """The lines of each of Inductor's kernels that stands in a string. `tree` has them as code."""
        return quoted.quoted_modules(self.lines) if "async_compile" in self.text else []

    @cached_property
    def wrapper_launches(self) -> dict[str, list[ast.expr]]:
        return quoted.launches_in(self.tree)

    @cached_property
    def _code(self) -> list[str]:
        return quoted.unquoted(self.lines, self.quoted_modules)

    @cached_property
    def _chunks(self) -> list[Chunk]:
        chunks: list[Chunk] = []
        reusable = {chunk.text: chunk for chunk in self._reusable}
        for start, end in chunk_bounds(self._code):
            lines = self._code[start:end]
            known = reusable.pop("\n".join(lines), None)
            chunks.append(known or parsed_chunk(lines, start, len(self.lines) > _MOST_LINES_KEPT_PARSED))
            chunks[-1].move_to(start)
        self._reusable = []
        return chunks

    @cached_property
    def tree(self) -> ast.Module:
        return ast.Module([statement for chunk in self._chunks for statement in chunk.statements], [])

    @cached_property
    def repaired_lines(self) -> dict[int, str]:
        """The reason is empty for a line that only continues a broken statement."""
        return {line: reason for chunk in self._chunks for line, reason in chunk.problems}

    @property
    def syntax_errors(self) -> list[Diagnostic]:
        broken = sorted(self.repaired_lines.items())
        return [Diagnostic(self.line_span(line), "syntax-error", reason) for line, reason in broken if reason]

    def line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def line_span(self, number: int) -> Span:
        text = self.line(number).rstrip()
        return Span(self.path, number, len(text) - len(text.lstrip()) + 1, number, len(text) + 1)

    def _column(self, line: int, byte_offset: int) -> int:
        text = self.line(line)
        return 1 + (byte_offset if text.isascii() else len(text.encode()[:byte_offset].decode(errors="ignore")))

    def span(self, node: Any) -> Span:
        first, last = node.lineno, node.end_lineno
        return Span(
            self.path, first, self._column(first, node.col_offset), last, self._column(last, node.end_col_offset)
        )

    def text_of(self, span: Span) -> str:
        lines = self.lines[span.line - 1 : span.end_line] or [""]
        lines[-1] = lines[-1][: span.end_column - 1]
        lines[0] = lines[0][span.column - 1 :]
        return "\n".join(lines)

    def segment(self, statement: ast.stmt) -> str:
        """The whole lines of a statement, with its decorators."""
        return "\n".join(self._code[first_line(statement) - 1 : statement.end_lineno])


def first_line(statement: ast.stmt) -> int:
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return decorators[0].lineno if decorators else statement.lineno
