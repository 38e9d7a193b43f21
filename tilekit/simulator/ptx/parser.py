"""PTX text to functions, scopes and instructions. Operands stay text until they are decoded."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

from tilekit.simulator.faults import Site
from tilekit.simulator.ptx.hardware import bad_ptx
from tilekit.simulator.ptx.isa import Isa, read_target
from tilekit.simulator.ptx.scalars import TYPES, Type


@dataclass(frozen=True, eq=False)
class Variable:
    """`size` is in bytes, and is 0 for an array of unstated length."""

    name: str
    space: str
    type: Type
    size: int
    alignment: int
    is_array: bool
    initial: tuple[str, ...]


@dataclass(eq=False)
class Scope:
    """What one pair of braces declares. `%r<8>` is kept in `ranges` under `%r`."""

    parent: Scope | None = None
    registers: dict[str, Type] = field(default_factory=dict)
    ranges: dict[str, tuple[Type, int]] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)
    labels: set[str] = field(default_factory=set)
    branch_tables: dict[str, list[str]] = field(default_factory=dict)


class Instruction(NamedTuple):
    site: Site
    guard: str | None
    opcode: str
    operands: list[str]
    scope: Scope


class Label(NamedTuple):
    name: str
    scope: Scope


@dataclass(eq=False)
class Function:
    name: str
    is_entry: bool
    results: list[Variable]
    parameters: list[Variable]
    scope: Scope
    limits: dict[str, int]  # Its `.reqntid`, `.maxnreg` and the like.
    cluster: tuple[int, int, int] | None = None  # The shape that it requires.
    body: list[Instruction | Label] = field(default_factory=list)
    inner_scopes: list[Scope] = field(default_factory=list)


@dataclass(eq=False)
class Module:
    scope: Scope = field(default_factory=Scope)
    functions: dict[str, Function] = field(default_factory=dict)
    files: dict[int, str] = field(default_factory=dict)
    version: tuple[int, int] | None = None
    isa: Isa | None = None  # A text with no `.target` may use any instruction.


_NAME = r"[\w$%]+"
_COMMENT = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_STATEMENT = re.compile(
    rf"""[\s;]*(?:
        (?P<table>{_NAME})\s*:\s*\.branchtargets(?P<branches>[^;]*);
      | (?P<label>{_NAME})\s*:(?!:)
      | (?:@\s*(?P<guard>!?{_NAME})\s+)?(?P<opcode>[a-z][\w.:]*)(?P<instruction>[^;]*);
      | \.loc\s+(?P<loc>\d+\s+\d+\s+\d+)[^\n]*
      | (?P<brace>[{{}}])
      | \.file\s+(?P<number>\d+)\s+(?:"(?P<folder>[^"]*)"\s+)?"(?P<file>(?:[^"\\]|\\.)*)"[^\n]*
      | \.version\s+(?P<major>\d+)\.(?P<minor>\d+)
      | \.target\s+(?P<target>\w+)[^\n]*
      | (?P<ignored>\.address_size\b[^\n]* | \.section\s[^{{]*\{{[^}}]*\}} | \.pragma[^;]*;)
      | (?P<function>(?:\.(?:visible|extern|weak)\s+)*\.(?:entry|func)\b[^{{;]*)
      | (?P<declaration>\.[^;]*);
      | (?P<unknown>\S[^\n]*)
    )""",
    re.VERBOSE,
)
_OPERAND = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|\([^()]*\)|[^,])+")
_HEADER = re.compile(rf"\.(entry|func)\s*(?:\(([^)]*)\))?\s*({_NAME})\s*(?:\(([^)]*)\))?")
_DECLARATION = re.compile(r"((?:\s*\.(?:align\s+\d+|\w+))+)\s*([^=]*)(?:=(.*))?", re.DOTALL)
_DECLARED = re.compile(rf"({_NAME})\s*(?:<(\d+)>|((?:\[\d*\])*))")
_LIMIT = re.compile(r"\.(reqntid|maxntid|maxnreg|minnctapersm|maxclusterrank)\s+(\d+(?:\s*,\s*\d+)*)")
_CLUSTER = re.compile(r"\.reqnctapercluster\s+(\d+)(?:\s*,\s*(\d+))?(?:\s*,\s*(\d+))?")
_LARGEST_VARIABLE = 1 << 24
_SPACES = ("reg", "param", "global", "const", "shared", "local")


def split_operands(text: str) -> list[str]:
    """The comma-separated parts of `text`, without white space. Brackets of any kind keep their commas."""
    text = "".join(text.split())
    if "{" in text or "(" in text:
        return _OPERAND.findall(text)
    return text.split(",") if text else []


def parse(text: str) -> Module:
    text = _COMMENT.sub(lambda found: found[0] if found[0][0] == '"' else "\n" * found[0].count("\n"), text)
    module = Module()
    scope = module.scope
    function: Function | None = None
    source: tuple[int, int, int] | None = None
    line, counted = 1, 0
    for found in _STATEMENT.finditer(text.rstrip()):
        kind = found.lastgroup or ""
        start = found.start(kind)
        line += text.count("\n", counted, start)
        counted = start
        if kind == "instruction" and function and scope.parent:
            guard, opcode, operands = found.group("guard", "opcode", "instruction")
            function.body.append(Instruction(Site(line, source), guard, opcode, split_operands(operands), scope))
        elif kind == "loc":
            file, row, column = map(int, found["loc"].split())
            source = file, row, column
        elif kind == "label" and function:
            scope.labels.add(found["label"])
            function.body.append(Label(found["label"], scope))
        elif kind == "branches":
            scope.branch_tables[found["table"]] = split_operands(found["branches"])
        elif found["brace"] == "{" and function and scope.parent:
            scope = Scope(scope)
            function.inner_scopes.append(scope)
        elif found["brace"] == "{" and function:
            module.functions[function.name], scope = function, function.scope
        elif found["brace"] == "}" and scope.parent:
            scope = scope.parent
        elif kind == "function":
            function, source = _function(found["function"], module.scope, Site(line)), None
        elif kind == "declaration":
            _declare(found["declaration"], scope, Site(line, source))
        elif kind == "file":
            module.files[int(found["number"])] = _unescape("/".join(filter(None, found.group("folder", "file"))))
        elif kind == "minor":
            module.version = int(found["major"]), int(found["minor"])
        elif kind == "target":
            module.isa = read_target(found["target"], module.version, Site(line))
        elif kind != "ignored" and found[kind] != ";":
            raise bad_ptx("this is not a PTX statement", Site(line, source))
    if scope.parent:
        raise bad_ptx("the text ends before a `{` is closed", Site(line, source))
    return module


def _unescape(path: str) -> str:
    return path.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def _function(header: str, outer: Scope, site: Site) -> Function:
    found = _HEADER.search(header)
    if found is None:
        raise bad_ptx("this function has no name", site)
    scope = Scope(outer)
    results, parameters = (
        [variable for text in (group or "").split(",") if text.strip() for variable in _declare(text, scope, site)]
        for group in found.group(2, 4)
    )
    limits = {name: math.prod(map(int, numbers.split(","))) for name, numbers in _LIMIT.findall(header)}
    shape = _CLUSTER.search(header)
    cluster = (int(shape[1]), int(shape[2] or 1), int(shape[3] or 1)) if shape else None
    return Function(found[3], found[1] == "entry", results, parameters, scope, limits, cluster)


def _declare(text: str, scope: Scope, site: Site) -> list[Variable]:
    found = _DECLARATION.match(text)
    words = found[1].replace(".", " ").split() if found else []
    if "ptr" in words:  # What follows describes the memory pointed at.
        words = words[: words.index("ptr")]
    space = next((word for word in words if word in _SPACES), None)
    type = next((TYPES[word] for word in words if word in TYPES), None)
    if found is None or space is None or type is None or {"v2", "v4"} & {*words}:
        raise bad_ptx("the simulator does not know this declaration", site)
    initial = tuple(split_operands(re.sub("[{}]", "", found[3] or "")))
    stated = re.search(r"align ([1-9]\d*)", " ".join(words))
    alignment = int(stated[1]) if stated else max(type.bits // 8, 1)
    variables = []
    for name, count, extents in _DECLARED.findall(found[2]):
        if space != "reg":
            length = math.prod(int(extent or len(initial)) for extent in re.findall(r"\[(\d*)\]", extents))
            if max(length, alignment) > _LARGEST_VARIABLE:
                raise bad_ptx(f"`{name}` is too large for the simulator", site)
            variables.append(Variable(name, space, type, length * type.bits // 8, alignment, bool(extents), initial))
            scope.variables[name] = variables[-1]
        elif count:
            scope.ranges[name] = type, int(count)
        else:
            scope.registers[name] = type
    return variables
