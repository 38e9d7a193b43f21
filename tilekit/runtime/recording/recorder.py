"""Choose launches, and save each with its inputs before it runs and with its outputs after."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tilekit.compiler.frontend.emitter import Mode
from tilekit.compiler.frontend.entry import build_kernel
from tilekit.compiler.targets import keywords_of
from tilekit.memory import Array, HostLaunch
from tilekit.runtime import backends
from tilekit.runtime.recording.archive import create_archive, write_archive
from tilekit.runtime.recording.decoding import Decoder
from tilekit.runtime.recording.encoding import Encoder
from tilekit.runtime.recording.reach import allocation_of, pointed_into
from tilekit.version import __version__

if TYPE_CHECKING:
    from tilekit.runtime.launches import Launch

_MARGIN = 1 << 20  # of a larger allocation, this much is kept around the views, so that overruns read what they did


class Recorder:
    """A handler for `launches.intercept`. `paths` lists what it has written.

    `kernels` limits it to those names. `launches` picks by number, counting each kernel's launches from 1; without
    it, the first launch with each signature is saved. Each process counts for itself, a forked one too.
    """

    def __init__(self, directory: Path | str, kernels: Iterable[str] = (), launches: Iterable[int] = ()) -> None:
        self.directory = Path(directory).absolute()
        self.kernels, self.launches = frozenset(kernels), frozenset(launches)
        self._start_counting()

    def _start_counting(self) -> None:
        self.paths: list[Path] = []
        self._counts: Counter[str] = Counter()
        self._signatures: set[tuple[Any, str]] = set()
        self._lock = threading.Lock()
        self._process = os.getpid()

    def __call__(self, launch: Launch) -> None:
        if self._process != os.getpid():
            self._start_counting()
        with self._lock:
            self._counts[launch.name] += 1
            number = self._counts[launch.name]
            is_chosen = self._chooses(launch, number)
        if is_chosen:
            self._record(launch, number)
        else:
            launch.run()

    def _chooses(self, launch: Launch, number: int) -> bool:
        if self.kernels and launch.name not in self.kernels:
            return False
        if self.launches:
            return number in self.launches
        signature = launch.function.fn, repr((launch.described, launch.options))
        is_new = signature not in self._signatures
        self._signatures.add(signature)
        return is_new

    def _record(self, launch: Launch, number: int) -> None:
        manifest = describe_kernel(launch) | {"launch": number, "finished": False}
        with launch.on_host() as host:
            windows = windows_of(host)
            manifest["parameters"] = describe_parameters(host, list(windows))
            inputs = _contents(host, windows)
        storages = [
            {"address": start, "size": data.size, "before": f"storages/{index}.before"}
            for index, ((start, _), data) in enumerate(zip(windows.values(), inputs, strict=True))
        ]
        blobs = {str(entry["before"]): data for entry, data in zip(storages, inputs, strict=True)}
        # A launch that takes the process or the GPU down with it is the one most worth having.
        path = create_archive(self.directory, f"{launch.name}-{number}", manifest | {"storages": storages}, blobs)
        self.paths.append(path)
        sys.stderr.write(f"tilekit: recording launch {number} of `{launch.name}` in {shortest(path)}\n")
        launch.run()
        with launch.on_host() as host:
            for index, data in enumerate(_contents(host, windows)):
                if not np.array_equal(data, inputs[index]):
                    name = storages[index]["after"] = f"storages/{index}.after"
                    blobs[name] = data
        write_archive(path, manifest | {"storages": storages, "finished": True}, blobs)


def shortest(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def describe_kernel(launch: Launch) -> dict[str, Any]:
    encoder = Encoder()
    encoder.add_function(launch.function)
    arguments = {name: encoder.encode(value) for name, value in launch.described.items()}
    manifest = {
        "written_by": f"tilekit {__version__}",
        "ran_on": _runner(launch.backend),
        "kernel": launch.name,
        "grid": [int(size) for size in launch.grid],
        "options": keywords_of(launch.options),
        "arguments": arguments,
        "functions": encoder.functions,
        "callables": [{"name": getattr(each, "__name__", "?"), "results": {}} for each in encoder.callables],
    }
    if encoder.callables:
        # Compiling once notes what each of them returns. Any mistakes are reported when the recording is opened.
        decoder = Decoder(manifest, encoder.callables)
        described = {name: decoder.decode(value) for name, value in arguments.items()}
        with contextlib.redirect_stdout(io.StringIO()):
            build_kernel(decoder.functions[0], described, launch.options, Mode(is_untrusted=True))
    return manifest


def _runner(backend: str) -> str:
    runner = f"Triton {sys.modules['triton'].__version__}" if backend == "triton" else f"tilekit ({backend})"
    torch = sys.modules.get("torch")
    if (backend == "triton" or backends.needs_gpu(backend)) and torch is not None and torch.cuda.is_initialized():
        return f"{runner} on {torch.cuda.get_device_name()}"
    return runner


def windows_of(host: HostLaunch) -> dict[int, tuple[int, int]]:
    """The stretch to keep of each allocation, by the allocation's address."""
    windows = {storage.address: (storage.address, storage.end) for storage in pointed_into(host)}
    for view in host.views.values():
        storage, (low, high) = allocation_of(host, view.storage), view.extent
        start, stop = max(storage.address, low - _MARGIN), min(storage.end, high + _MARGIN)
        known = windows.get(storage.address, (start, stop))
        windows[storage.address] = min(start, known[0]), max(stop, known[1])
    return windows


def _contents(host: HostLaunch, windows: dict[int, tuple[int, int]]) -> list[Array]:
    contents = []
    for start, stop in windows.values():
        storage = host.memory.storage_at(start, stop - start) if start < stop else None
        data = storage.data[start - storage.address : stop - storage.address] if storage else np.empty(0, np.uint8)
        contents.append(data.copy())
    return contents


def describe_parameters(host: HostLaunch, allocations: list[int]) -> list[dict[str, Any]]:
    entries: list[dict[str, Any]] = [{"value": Encoder().encode(number)} for number in host.arguments]
    for index, view in host.views.items():
        entries[index] |= {
            "name": view.name,
            "storage": allocations.index(allocation_of(host, view.storage).address),
            "shape": list(view.shape),
            "strides": list(view.strides),
            "element_bytes": view.element_bytes,
        }
    return entries
