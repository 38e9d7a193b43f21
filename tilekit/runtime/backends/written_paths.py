"""Shortcuts for launching a kernel again, which are Python functions written for the purpose.

Most of a launch's cost in Python is generality. So after a launch, a `WrittenPath` writes a function for that mix of
argument types, with the kernel's own signature, and `kernel[grid]` is that function. For `add(x, n, BLOCK)` it reads:

    def add(grid, /, x, n, BLOCK, *extra, **options):
        if extra or type(x) is not Tensor or type(n) is not int or type(BLOCK) is not int:
            return older(grid, x, n, BLOCK, *extra, **options)
        address = x.data_ptr()
        entry = table[x.dtype, not address % 16, n % 16 and (n == 1 or n & -n | ...), BLOCK, options]
        ...  # the back end's own lines, which pack the numbers and launch

The key holds all that `specialize` looks at. Anything unforeseen, any mistake included, goes to the function written
before this one, and in the end to the general path, which alone decides what is right and writes the messages.
"""

from __future__ import annotations

import abc
import enum
import inspect
import struct
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from tilekit.compiler.frontend.source.function import KernelFunction
from tilekit.compiler.rewrite.finer_facts import LONG
from tilekit.language import constexpr, dtypes
from tilekit.runtime.arguments.arrays import is_torch_tensor
from tilekit.runtime.arguments.parameters import KernelParam
from tilekit.runtime.arguments.specialize import constant_key
from tilekit.runtime.arguments.wrappers import TensorDescriptor
from tilekit.runtime.backends.interface import WARMUP, BoundLaunch, FastPath
from tilekit.runtime.compiling.specialization import SpecializableFunction
from tilekit.runtime.shortcuts import SHORTCUTS

Table = dict[Hashable, Any]
_MOST_SHORTCUTS, _MOST_ENTRIES = 16, 4096
_SLOT_FORMATS = {
    dtypes.int1: "?7x",
    dtypes.int32: "i4x",
    dtypes.uint32: "I4x",
    dtypes.int64: "q",
    dtypes.uint64: "Q",
    dtypes.float32: "f4x",
    dtypes.float64: "d",
}
_PLAIN_CONSTANTS = (int, bool, str, type(None), enum.Enum, dtypes.dtype, KernelFunction)

# The template's own names start with `_k`, to stay clear of the kernel's parameters.
_TEMPLATE = """\
def _klaunch(_kgrid, /, {signature}*_kextra, **_koptions):
    try:
        _kis_stale = {watched}
    except _kany_error:
        _kis_stale = True
    if _kis_stale or _kextra{guards}:
        return None if _kgrid is _kprobe else _kolder(_kgrid, {names}*_kextra, **_koptions)
    _kkey = None
    try:
        {reading} {reads}_kkey = ({key}_ktuple(_koptions.items()) if _koptions else None,)
        _kcompiled, {entry} = _ktable[_kkey]
    except _kany_error:
        _kcompiled = None
    if _kcompiled is None:
        return _kkey if _kgrid is _kprobe else _kolder(_kgrid, {names}**_koptions)
    if _ktype(_kgrid) is _ktuple:
        pass
    elif _kcallable(_kgrid):
        _kgrid = _kgrid({{{arguments}}})
    elif _kgrid is _kwarmup:
        return _kcompiled
{launching}
    return _kkey if _kgrid is _kprobe else _kolder(_kgrid, {names}**_koptions)
"""
# For the back end's lines, inside a `try` that takes what is `_kunforeseen`.
READ_GRID = """\
        if _klen(_kgrid) == 1:
            _kx, _ky, _kz = _kgrid[0], 1, 1
        else:
            _kx, _ky, _kz = _kgrid if _klen(_kgrid) == 3 else (*_kgrid, 1)
            if not (0 < _ky < 65536 and 0 < _kz < 65536):
                raise _kunforeseen[0]
        if _kx <= 0:
            raise _kunforeseen[0]"""
_PROBE = object()


class Unforeseen(Exception):
    """An argument that only the general path handles."""


class ShortcutWriter(abc.ABC):
    """The parts of the template, for one launch's types. `slots` has the name and struct format of each number.

    A back end's subclass reads arrays, names what follows the specialisation in an `entry` of the table, and has the
    lines for `launching`, in which `{numbers}`, `{names}` and `{arguments}` are filled in.
    """

    entry: str
    launching: str
    reading = ""  # the head of a `with` statement, if arrays must be read inside one

    def __init__(self, array_types: tuple[type, ...]) -> None:
        self.array_types = array_types
        self.guards: list[str] = []
        self.watched: list[str] = []
        self.reads: list[str] = []
        self.key: list[str] = []
        self.numbers: list[str] = []
        self.slots: list[tuple[str, str]] = []
        self.objects: dict[str, Any] = {}

    @abc.abstractmethod
    def array(self, name: str, code: str, value: Any, specializes_alignment: bool) -> None:
        """Of one of the `array_types`."""

    @abc.abstractmethod
    def namespace(self) -> dict[str, Any]:
        """What its own lines use."""

    def other(self, name: str, code: str, value: Any, specializes_alignment: bool) -> None:
        raise Unforeseen

    def read(self, launch: BoundLaunch) -> None:
        for param in launch.function.params:
            value = launch.arguments[param.name]
            if param.is_constexpr:
                self.constant(param.name, value)
            elif param.is_number and is_torch_tensor(value):
                self._number_in_tensor(param, value)
            else:
                self.argument(param, param.name, param.name, value)
        self.watched = launch.function.watched.guards(self.name_for)

    def name_for(self, value: Any) -> str:
        known = [name for name, each in self.objects.items() if each is value]
        name = known[0] if known else f"_k{len(self.objects)}"
        self.objects[name] = value
        return name

    def constant(self, code: str, value: Any) -> None:
        if isinstance(value, _PLAIN_CONSTANTS):
            self.guards.append(f"_ktype({code}) is not {self.name_for(type(value))}")
            self.key.append(code)
        else:
            self.key.append(f"{self.name_for(constant_key)}({code})")

    def argument(self, param: KernelParam, name: str, code: str, value: Any) -> None:
        self.guards.append(f"_ktype({code}) is not {self.name_for(type(value))}")
        if isinstance(value, self.array_types):
            self.array(name, code, value, param.specializes_alignment)
        elif isinstance(value, constexpr | KernelFunction):
            self.constant(code, value)
        elif isinstance(value, int | float):
            self._number(param, name, code, value)
        elif isinstance(value, tuple):
            self.guards.append(f"_klen({code}) != {len(value)}")
            for index, item in enumerate(value):
                self.argument(param, f"{name}.{index}", f"{code}[{index}]", item)
        elif isinstance(value, TensorDescriptor):
            self._descriptor(name, code, value)
        elif value is not None:
            self.other(name, code, value, param.specializes_alignment)

    def address(self, name: str, code: str, expression: str, specializes_alignment: bool) -> str:
        """Gives the variable that holds it."""
        self.key.append(f"{code}.dtype")
        return self.untyped_address(name, expression, specializes_alignment)

    def untyped_address(self, name: str, expression: str, specializes_alignment: bool) -> str:
        address = f"_kaddress{len(self.reads)}"
        self.reads.append(f"{address} = {expression}")
        self.key += [f"not {address} % 16"] * specializes_alignment
        self._slot(name, address, dtypes.uint64)
        return address

    def _slot(self, name: str, code: str, dtype: dtypes.dtype) -> None:
        if dtype not in _SLOT_FORMATS:
            raise Unforeseen
        self.numbers.append(code)
        self.slots.append((name, _SLOT_FORMATS[dtype]))

    def _number(self, param: KernelParam, name: str, code: str, value: Any) -> None:
        plain = dtypes.int1 if isinstance(value, bool) else dtypes.float32 if isinstance(value, float) else None
        dtype = param.annotated_dtype or plain or dtypes.integer_dtype(value)
        assert dtype is not None, "the general path has accepted it"
        self._slot(name, code, dtype)
        if dtype.is_floating() or dtype.is_bool():
            return
        # An integer that is too wide for its slot fails to pack. One that is too narrow needs a test.
        if param.annotated_dtype is None and dtype is not dtypes.int32:
            narrower = dtypes.int32 if dtype is dtypes.int64 else dtypes.int64
            self.guards.append(f"{narrower.get_int_min_value()} <= {code} <= {narrower.get_int_max_value()}")
        if param.specializes_alignment:
            self.key.append(f"{code} % 16 and ({code} == 1 or {code} & -{code} | (16 if {code} < {LONG} else 32))")
        elif param.specializes_one:
            self.key.append(f"{code} == 1")

    def _number_in_tensor(self, param: KernelParam, tensor: Any) -> None:
        number = f"_knumber{len(self.reads)}"
        self.guards.append(f"_ktype({param.name}) is not {self.name_for(type(tensor))}")
        self.reads.append(f"{number} = {param.name}.item()")
        self._number(param, param.name, number, tensor.item())

    def _descriptor(self, name: str, code: str, descriptor: TensorDescriptor) -> None:
        if not isinstance(descriptor.base, self.array_types):
            raise Unforeseen
        self.guards.append(f"_ktype({code}.base) is not {self.name_for(type(descriptor.base))}")
        self.array(name, f"{code}.base", descriptor.base, specializes_alignment=True)
        # The key holds all that decides whether a descriptor is valid, and only valid ones get into the table.
        rank = len(descriptor.shape)
        self.guards.append(f"not _klen({code}.shape) == _klen({code}.strides) == {rank}")
        self.key += [f"_ktuple({code}.block_shape)", f"{code}.padding", f"{code}.strides[-1]", f"{code}.shape[-1] % 16"]
        for axis in range(rank):
            self.key.append(f"{code}.shape[{axis}] > 0")
            self._slot(f"{name}.size{axis}", f"{code}.shape[{axis}]", dtypes.int32)
        for axis in range(rank - 1):
            self.key.append(f"{code}.strides[{axis}] % 16")
            self._slot(f"{name}.stride{axis}", f"{code}.strides[{axis}]", dtypes.int64)


class WrittenPath(FastPath):
    """`launch(grid, *args, **kwargs)` is the newest shortcut, or `general` if there is none."""

    def __init__(self, function: SpecializableFunction, general: Callable[..., Any]) -> None:
        super().__init__(general)
        self._function = function
        self._shortcuts: dict[Hashable, tuple[Callable[..., Any], Table]] = {}

    def forget(self) -> None:
        super().forget()
        shortcuts, self._shortcuts = self._shortcuts, {}
        for _, table in shortcuts.values():
            table.clear()

    def place_for(self, writer: ShortcutWriter, launch: BoundLaunch, kwargs: Mapping[str, Any]) -> tuple[Table, Any]:
        """The table, and the key in it, at which launches like this one will look for their entry."""
        if any(
            each.kind is not inspect.Parameter.POSITIONAL_OR_KEYWORD
            for each in self._function.signature.parameters.values()
        ):
            raise Unforeseen
        shortcut, table = self._shortcut(writer)
        options = {name: value for name, value in kwargs.items() if name not in launch.arguments}
        try:
            hash(key := shortcut(_PROBE, *launch.arguments.values(), **options))
        except TypeError:
            raise Unforeseen from None
        if key is None:
            raise Unforeseen
        if len(table) >= _MOST_ENTRIES:
            table.clear()
        SHORTCUTS.add(self)
        return table, key

    def _shortcut(self, writer: ShortcutWriter) -> tuple[Callable[..., Any], Table]:
        identity = (*writer.watched, *writer.guards, *writer.key, *writer.slots, *map(id, writer.objects.values()))
        if identity not in self._shortcuts:
            if len(self._shortcuts) >= _MOST_SHORTCUTS:
                self.forget()
            table: Table = {}
            self.launch = self._define(writer, table)
            self._shortcuts[identity] = self.launch, table
        return self._shortcuts[identity]

    def _define(self, writer: ShortcutWriter, table: Table) -> Callable[..., Any]:
        params = self._function.params
        parts = {
            "names": "".join(f"{param.name}, " for param in params),
            "arguments": ", ".join(f"{param.name!r}: {param.name}" for param in params),
            "numbers": "".join(f"{number}, " for number in writer.numbers),
        }
        source = _TEMPLATE.format(
            signature="".join(f"{param.name}={writer.name_for(param.default)}, " for param in params),
            guards="".join(f" or {guard}" for guard in writer.guards),
            watched=" or ".join(writer.watched) or "False",
            reading=writer.reading or "if True:",
            reads="".join(f"{read}; " for read in writer.reads),
            key="".join(f"{part}, " for part in writer.key),
            entry=writer.entry,
            launching=writer.launching.format(**parts),
            **parts,
        )
        namespace: dict[str, Any] = writer.objects | writer.namespace()
        namespace |= {
            "__tracebackhide__": True,
            "_kany_error": Exception,
            "_kcallable": callable,
            "_klen": len,
            "_kolder": self.launch,
            "_kprobe": _PROBE,
            "_ktable": table,
            "_ktuple": tuple,
            "_ktype": type,
            "_kwarmup": WARMUP,
            "_kunforeseen": (LookupError, TypeError, ValueError, OverflowError, struct.error),
        }
        exec(compile(source, f"<launch of {self._function.__name__}>", "exec"), namespace)
        shortcut: Callable[..., Any] = namespace["_klaunch"]
        shortcut.__name__ = shortcut.__qualname__ = self._function.__name__
        return shortcut
