"""Which constexprs are only the sizes of tiles, going by how a kernel's source uses them.

Halving the size of a head gives a faster kernel, which computes something else. Such a constexpr multiplies a tile of
indices, as a stride does. The size of a tile multiplies the program's index, or is the step of a loop, or neither.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tilekit.profiling.subject import Subject

_TAKE_SHAPES = ("arange", "make_block_ptr", "make_tensor_descriptor")


class TileSize(NamedTuple):
    """`divides` is what it shares the work among. `axis` is that of the grid, if just one counts these tiles."""

    divides: Literal["programs", "iterations", "nothing"]
    axis: int | None = None


def _called(node: ast.AST) -> str:
    return getattr(node.func, "attr", getattr(node.func, "id", "")) if isinstance(node, ast.Call) else ""


def _mentions(node: ast.AST, names: set[str]) -> bool:
    """As a variable, or as a function that it calls."""
    return any((getattr(part, "id", "") or _called(part)) in names for part in ast.walk(node))


class _Source:
    def __init__(self, text: str) -> None:
        self._nodes = list(ast.walk(ast.parse(f"if 1:\n{text}" if text[:1].isspace() else text)))
        self._assigned = list(self._assignments())
        self.tiles, self.by_program = self._made_from("arange"), self._made_from("program_id")

    def _assignments(self) -> Iterator[tuple[str, ast.expr]]:
        for node in self._nodes:
            match node:
                case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
                    yield from zip((getattr(each, "id", "") for each in targets), values, strict=False)
                case ast.Assign(targets=[target], value=value):
                    yield from ((each.id, value) for each in ast.walk(target) if isinstance(each, ast.Name))

    def _made_from(self, function: str) -> set[str]:
        names = {function}
        while more := {name for name, value in self._assigned if name and _mentions(value, names)} - names:
            names |= more
        return names

    def factors_of(self, name: str) -> list[ast.expr]:
        products = (each for each in self._nodes if isinstance(each, ast.BinOp) and isinstance(each.op, ast.Mult))
        sides = (pair for each in products for pair in ((each.left, each.right), (each.right, each.left)))
        return [other for own, other in sides if getattr(own, "id", "") == name]

    def is_in_a_shape(self, name: str) -> bool:
        return any(_called(node) in _TAKE_SHAPES and _mentions(node, {name}) for node in self._nodes)

    def is_a_step(self, name: str) -> bool:
        calls = (node for node in self._nodes if isinstance(node, ast.Call))
        steps = (call.args[-1] for call in calls if len(call.args) == {"range": 3, "cdiv": 2}.get(_called(call)))
        return any(_mentions(each, {name}) for each in steps)

    def axis_of(self, index: ast.AST) -> int | None:
        """If `index` is a program's index as it is, or with another dtype."""
        match index:
            case ast.Call(func=ast.Attribute(attr="to", value=value)):
                return self.axis_of(value)
            case ast.Call() if _called(index) == "program_id":
                given = [*index.args, *(keyword.value for keyword in index.keywords)]
                return next((axis for axis in range(3) if getattr(given[0], "value", None) == axis), None)
            case ast.Name(id=name):
                values = [value for each, value in self._assigned if each == name]
                return self.axis_of(values[0]) if len(values) == 1 and isinstance(values[0], ast.Call) else None
        return None

    def axes_behind(self, index: ast.expr, size: str) -> set[int | None]:
        """Those whose index it is computed from, as `pid // columns` is, if it would still be with another `size`."""
        parts, seen = [index], set[str]()
        for part in parts:
            names = {each.id for each in ast.walk(part) if isinstance(each, ast.Name)} - seen
            parts += [value for name, value in self._assigned if name in names]
            seen |= names
        nodes = [each for part in parts for each in ast.walk(part)]
        # A table of tiles, or a count of them that the host gives, was made for this size.
        if any(_called(each) == "load" or (isinstance(each, ast.Mod) and size not in seen) for each in nodes):
            return {None}
        return {self.axis_of(each) for each in nodes if _called(each) == "program_id"}


def tile_sizes(subject: Subject) -> dict[str, TileSize]:
    """One that `@autotune` varies counts too, however it is used."""
    source, sizes = _Source(subject.text), {}
    for name in subject.constexprs:
        value = subject.values[name]
        if type(value) is not int or value < 1 or value.bit_count() != 1:
            continue
        factors = source.factors_of(name)
        is_size = source.is_in_a_shape(name) and not any(_mentions(each, source.tiles) for each in factors)
        if is_size and any(_mentions(each, source.by_program) for each in factors):
            axes = set(map(source.axis_of, factors)) - {None}
            axes = axes or {axis for each in factors for axis in source.axes_behind(each, name)}
            sizes[name] = TileSize("programs", axes.pop() if len(axes) == 1 else None)
        elif (is_size and source.is_a_step(name)) or len({repr(each.get(name)) for each in subject.configs}) > 1:
            sizes[name] = TileSize("iterations")
        elif is_size and not factors:
            sizes[name] = TileSize("nothing")
    return sizes
