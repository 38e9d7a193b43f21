"""Kernels that a wrapper of Inductor's, such as `output_code.py`, holds in strings:

    add_0 = async_compile.triton('add_0', '''
    @triton.jit
    def add_0(...):
        ...
    ''', device_str='cuda')

With the first and last of these lines blank, the rest is code at the top level, and every position in it is true.
"""

from __future__ import annotations

import ast
import re

_OPENING = re.compile(r"(?:(\w+) = )?async_compile\.triton\(.*, '''\s*")
_QUOTES = "'''"


def quoted_modules(lines: list[str]) -> list[range]:
    """The numbers of the lines inside each string."""
    found, opening = [], 0
    for number, line in enumerate(lines, 1):
        if opening and line.startswith(_QUOTES):
            found.append(range(opening + 1, number))
            opening = 0
        elif _QUOTES in line and _OPENING.fullmatch(line):
            opening = number
    return found


def variable_of(lines: list[str], module: range) -> str:
    """By which the wrapper launches that string's kernel."""
    opening = _OPENING.fullmatch(lines[module.start - 2])
    return (opening and opening[1]) or ""


def launches_in(tree: ast.Module) -> dict[str, list[ast.expr]]:
    """The arguments of each variable's first `run`."""
    found: dict[str, list[ast.expr]] = {}
    for node in ast.walk(tree):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id=variable), attr="run"), args=arguments):
                found.setdefault(variable, arguments)
    return found


def unquoted(lines: list[str], modules: list[range]) -> list[str]:
    lines = list(lines)
    for module in modules:
        inside = (re.sub(r"""\\([\\'"])""", r"\1", lines[number - 1]) for number in module)
        lines[module.start - 2 : module.stop] = ["", *inside, ""]
    return lines
