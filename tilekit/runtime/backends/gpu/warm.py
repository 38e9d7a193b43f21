"""The shortcut for launching a kernel on a GPU again, on PyTorch's tensors or on CuPy's arrays. See `written_paths`.

It packs the numbers into a frame that is ready for the driver, and makes one call. Its key also holds the device, and
whether each premise about overlap holds that any version of the kernel has had.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from tilekit.compiler.ir.premises import Apart
from tilekit.runtime.arguments.parameters import KernelParam
from tilekit.runtime.arguments.wrappers import TensorWrapper
from tilekit.runtime.backends.gpu import callers
from tilekit.runtime.backends.gpu.frames import LaunchFrame, frame_struct, new_frame
from tilekit.runtime.backends.gpu.kernels import LoadedKernel
from tilekit.runtime.backends.gpu.libraries import ArrayLibrary, library_of
from tilekit.runtime.backends.gpu.overlaps import NamedPair, Pointer, overlap_tests
from tilekit.runtime.backends.interface import BoundLaunch
from tilekit.runtime.backends.written_paths import READ_GRID, ShortcutWriter, Unforeseen, WrittenPath
from tilekit.runtime.compiling.premises import allocation_of
from tilekit.runtime.compiling.specialization import SpecializableFunction

_LAUNCHING = f"""\
    try:
        _kmemory, _kmaps, _kconfig, _kparameters = _kframe = _kframes.pop()
    except _kunforeseen:
        _kmemory, _kmaps, _kconfig, _kparameters = _kframe = _kroute.new_frame()
    try:
{READ_GRID}
        _kpack(_kmemory, 0, {{numbers}}_kx, _ky, _kz, _kshape, _kstream(_kdevice))
    except _kunforeseen:
        _kframes.append(_kframe)
    else:
        if _ktests_numbers or (_kblocks and not _kblocks(_kmemory, (_kx, _ky, _kz))):
            if not _kroute.launch_if_suited(_kmemory):
                _kframes.append(_kframe)
                return _kolder(_kgrid, {{names}}**_koptions)
        elif _kstatus := _kdriver(_kconfig, _khandle, _kparameters, None):
            _kroute.kernels[0].recover(_kframe, _kstatus)
        _kframes.append(_kframe)
        return _kcompiled"""


class _Writer(ShortcutWriter):
    entry, launching = "_kframes, _kshape, _khandle, _ktests_numbers, _kblocks, _kroute", _LAUNCHING

    def __init__(self, kernels: type[LoadedKernel], library: ArrayLibrary) -> None:
        super().__init__((library.array_type,))
        self.pointers: dict[str, Pointer] = {}
        self._kernels, self.library, self._has_several_gpus = kernels, library, kernels.driver.device_count() > 1
        self.reads.append(f"_kdevice = {'_kcurrent_device()' if self._has_several_gpus else 0}")
        self.key.append("_kdevice")

    def argument(self, param: KernelParam, name: str, code: str, value: Any) -> None:
        if param.is_vouched_for and isinstance(value, self.array_types):
            address = self.untyped_address(name, code + self.library.address, param.specializes_alignment)
            self.pointers[name] = Pointer(code, address, self.library.has_storages)
        else:
            super().argument(param, name, code, value)

    def array(self, name: str, code: str, value: Any, specializes_alignment: bool) -> None:
        if self._has_several_gpus:
            self.key.append(code + self.library.device)
        elif self.library.is_on_gpu:
            self.guards.append(f"not {code}{self.library.is_on_gpu}")
        address = self.address(name, code, code + self.library.address, specializes_alignment)
        self.pointers[name] = Pointer(code, address, self.library.has_storages)

    def other(self, name: str, code: str, value: Any, specializes_alignment: bool) -> None:
        if not hasattr(value, "data_ptr"):
            raise Unforeseen
        if isinstance(value, TensorWrapper):
            self.guards.append(f"not {self.name_for(getattr)}({code}.base, 'is_cuda', False)")
        self.pointers[name] = Pointer(
            code, self.address(name, code, f"{code}.data_ptr()", specializes_alignment), False
        )

    def namespace(self) -> dict[str, Any]:
        return {
            "_kare_apart": self.library.are_apart,
            "_kcurrent_device": self.library.current_device,
            "_kdriver": self._kernels.launcher(),
            "_kpack": frame_struct(format for _, format in self.slots).pack_into,
            "_kstream": self.library.current_stream,
        }


class _Route:
    """How the versions of a kernel take their parameters from a shortcut's slots. Integers fixed at 1 are skipped."""

    def __init__(self, kernels: list[LoadedKernel], slots: list[tuple[str, str]], launch: BoundLaunch) -> None:
        self.kernels = kernels
        wanted = {parameter.name for parameter in launch.parameters}
        self._slot_count = len(slots)
        self._used = [index for index, (name, _) in enumerate(slots) if name in wanted]
        as_bits = str.maketrans("?fd", "BIQ")
        formats = [format.translate(as_bits) if name in wanted else "8x" for name, format in slots]
        self._unpack = frame_struct(formats).unpack_from

    def new_frame(self) -> LaunchFrame:
        first = self.kernels[0]
        return new_frame(self._slot_count, self._used, first.attributes, passes_grid=first.plan.blocks is not None)

    def launch_if_suited(self, memory: memoryview) -> bool:
        *numbers, width, height, depth, _, stream = self._unpack(memory)
        for kernel in self.kernels:  # noqa: SIM110  (a generator would slow the launch)
            if kernel.launch_if_suited((width, height, depth), stream, numbers):
                return True
        return False


def _pairs_of(kernel: LoadedKernel, launch: BoundLaunch) -> list[NamedPair]:
    names = [parameter.name for parameter in launch.parameters]
    return [NamedPair(names[first], names[second], reach) for first, second, reach in kernel.plan.premises.apart]


class WarmPath(WrittenPath):
    def __init__(
        self, kernels: type[LoadedKernel], function: SpecializableFunction, general: Callable[..., Any]
    ) -> None:
        super().__init__(function, general)
        self._kernels, self._driver = kernels, kernels.driver
        self._pairs: dict[NamedPair, None] = {}

    def learn(self, launch: BoundLaunch, kwargs: Mapping[str, Any]) -> None:
        library = library_of(self._driver, [each.array for each in launch.parameters if each.array is not None])
        if library is None:
            return
        if not self._kernels.is_loaded(launch, device := callers.current_device(self._driver)):
            return
        kernels = self._kernels.versions_for(launch, device)
        self._note_pairs(launch, kernels)
        try:
            (writer := _Writer(self._kernels, library)).read(launch)
            verdicts = self._add_overlap_tests(writer, launch)
            table, key = self.place_for(writer, launch, kwargs)
        except Unforeseen:
            return
        is_tested = all(pair in verdicts for kernel in kernels for pair in _pairs_of(kernel, launch))
        if not is_tested or key[: len(verdicts)] != tuple(verdicts.values()):
            return
        suited = [each for each in kernels if all(verdicts[pair] for pair in _pairs_of(each, launch))]
        known = table[key][-1].kernels if key in table else []
        route, first = _Route(list(dict.fromkeys(suited + known)), writer.slots, launch), suited[0]
        blocks = first.block_writer(len(writer.slots))
        table[key] = launch.compiled, [], first.shape, first.handle, first.tests_numbers, blocks, route

    def _note_pairs(self, launch: BoundLaunch, kernels: list[LoadedKernel]) -> None:
        """All shortcuts test the same pairs, or the configs of an autotuned kernel would each have their own."""
        pairs = {pair: None for kernel in kernels for pair in _pairs_of(kernel, launch)}
        if pairs.keys() - self._pairs.keys():
            self.forget()
            self._pairs |= pairs

    def _add_overlap_tests(self, writer: _Writer, launch: BoundLaunch) -> dict[NamedPair, bool]:
        """They go at the front of the key. Gives what they should say of this launch."""
        pairs = (pair for pair in self._pairs if pair.first in writer.pointers and pair.second in writer.pointers)
        reads, tests = overlap_tests(pairs, writer.pointers)
        writer.reads += reads
        writer.key[:0] = tests.values()
        index = {parameter.name: number for number, parameter in enumerate(launch.parameters)}
        addresses = [each.number for each in launch.parameters]
        allocations = [allocation_of(each.array) for each in launch.parameters]
        return {
            pair: Apart(index[pair.first], index[pair.second], pair.reach).holds(addresses, allocations)
            for pair in tests
        }
