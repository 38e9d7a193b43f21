"""`torch.cuda` and `torch.accelerator` for the emulated device. Work is done at once, so nothing is waited for."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from types import SimpleNamespace
from typing import Any

import torch

from tilekit.compat.patches import patched, view_of
from tilekit.compat.pytorch.emulation.cuda import graphs, streams
from tilekit.compat.pytorch.emulation.places import restored_to, saved_location, select
from tilekit.runtime.devices import emulated_device

_HIP_VERSION = "7.0.0"
_CUDA_VERSION = "12.8"
_DOING_NOTHING = (
    "_lazy_init", "empty_cache", "init", "ipc_collect", "reset_accumulated_memory_stats", "reset_max_memory_allocated",
    "reset_peak_memory_stats", "_sleep", "_lazy_call",
    "set_per_process_memory_fraction", "set_sync_debug_mode",
)  # fmt: skip
_COUNTING_NOTHING = (
    "current_device", "max_memory_allocated", "max_memory_reserved", "memory_allocated", "memory_reserved",
    "get_sync_debug_mode",
)  # fmt: skip
_ABOUT_A_DEVICE = ("get_device_capability", "get_device_name", "get_device_properties")


def _giving(value: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: value


def _exchange(index: int | None) -> int:
    """PyTorch's own guards, such as `torch.cuda.device`, call this, and so does Dynamo in their place."""
    select(index)
    return -1 if index is None or index < 0 else 0


def _synchronize(device: Any = None) -> None:
    select(device)
    graphs.refuse_in_capture("the GPU cannot be waited for")


def _for_the_device(answer: Any) -> Callable[..., Any]:
    def ask(device: Any = None) -> Any:
        try:
            select(device)
        except RuntimeError:
            raise AssertionError("Invalid device id") from None
        return answer

    return ask


class _Properties(SimpleNamespace):
    """Dynamo takes an instance of `torch.cuda._CudaDeviceProperties` for a constant."""

    __hash__ = object.__hash__  # type: ignore[assignment]


def _properties() -> _Properties:
    device = emulated_device()
    is_amds = device.kind.backend == "hip"
    return _Properties(
        name=device.name,
        major=device.capability[0],
        minor=device.capability[1],
        total_memory=device.memory_bytes,
        multi_processor_count=device.multiprocessors,
        max_threads_per_multi_processor=device.threads_per_multiprocessor,
        max_threads_per_block=device.most_threads,
        regs_per_multiprocessor=device.registers_per_multiprocessor,
        shared_memory_per_block=device.shared_bytes if is_amds else 48 << 10,
        shared_memory_per_block_optin=device.shared_bytes,
        shared_memory_per_multiprocessor=device.shared_bytes + (0 if is_amds else 1024),
        L2_cache_size=device.l2_bytes,
        clock_rate=device.clock_khz,
        memory_clock_rate=device.memory_clock_khz,
        memory_bus_width=device.memory_bus_bits,
        warp_size=device.kind.warp_size,
        gcnArchName=device.kind.arch if is_amds else device.name,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def _accelerator_functions(cuda: dict[str, Any]) -> dict[str, Any]:
    """Most have the names and meanings that they have in `torch.cuda`."""
    shared = {name: cuda[name] for name in cuda if hasattr(torch.accelerator, name) and name != "get_device_capability"}
    functions = shared | {
        "current_accelerator": _giving(torch.device("cuda")),
        "get_memory_info": cuda["mem_get_info"],
        "empty_host_cache": cuda["empty_cache"],
        **dict.fromkeys(["current_device_idx", "current_device_index"], cuda["current_device"]),
        **dict.fromkeys(["set_device_idx", "set_device_index"], cuda["set_device"]),
    }
    return {name: _alias(function) for name, function in functions.items()}


def _alias(function: Callable[..., Any]) -> Callable[..., Any]:
    """Dynamo keeps tables of PyTorch's functions, and refuses to find one there twice."""
    return lambda *args, **kwargs: function(*args, **kwargs)


def replace_cuda_functions(undo: ExitStack) -> None:
    facts, stream = _properties(), streams.DEFAULT_STREAM
    answers = {
        **dict.fromkeys(_DOING_NOTHING),
        **dict.fromkeys(_COUNTING_NOTHING, 0),
        "default_stream": stream,
        "device_count": 1,
        "get_arch_list": [f"sm_{facts.major}{facts.minor}"],
        "get_device_capability": (facts.major, facts.minor),
        "get_device_name": facts.name,
        "get_device_properties": facts,
        "is_available": True,
        "is_bf16_supported": True,
        "mem_get_info": (facts.total_memory, facts.total_memory),
        "memory_stats": defaultdict(int),
        "memory_summary": "",
    }
    functions: dict[str, Any] = {name: _giving(answer) for name, answer in answers.items()}
    functions |= {name: _for_the_device(answers[name]) for name in _ABOUT_A_DEVICE}
    functions |= {"set_device": _alias(select), "synchronize": _synchronize}
    functions |= {"current_stream": streams.current_stream, "set_stream": streams.set_stream}
    functions |= {name: _alias(_exchange) for name in ("_exchange_device", "_maybe_exchange_device")}
    classes = {"Event": streams.Event, "Stream": streams.Stream, "_CudaDeviceProperties": _Properties}
    undo.enter_context(patched(torch.cuda, **functions, **classes, _initialized=False))
    undo.callback(streams.set_stream, stream)
    for owner in (torch.cuda, torch.cuda.graphs):  # `make_graphed_callables` finds some of these in its own module
        undo.enter_context(patched(owner, CUDAGraph=graphs.CUDAGraph, graph=graphs.graph))
        undo.enter_context(patched(owner, is_current_stream_capturing=graphs.is_capturing))
        undo.enter_context(patched(owner, graph_pool_handle=graphs.pool_handle))
    # It warms up on unwritten gradients, which is no fault to report.
    undo.enter_context(patched(torch.cuda.graphs, torch=view_of(torch, empty_like=torch.zeros_like)))
    marks = "mark", "range_pop", "range_push", "range_start", "range_end", "_device_range_start", "_device_range_end"
    undo.enter_context(patched(torch.cuda.nvtx, **dict.fromkeys(marks, _giving(0))))
    undo.enter_context(patched(torch.backends.cudnn, is_acceptable=_giving(False)))
    is_amds = emulated_device().kind.backend == "hip"  # libraries ask this of PyTorch, to choose their warps
    versions = {"cuda": None, "hip": _HIP_VERSION} if is_amds else {"cuda": torch.version.cuda or _CUDA_VERSION}
    undo.enter_context(patched(torch.version, **versions))
    undo.enter_context(patched(torch.accelerator, **_accelerator_functions(functions)))
    undo.enter_context(patched(torch._C, _cuda_getCurrentRawStream=_giving(stream.cuda_stream)))
    exchanges = {
        name: _alias(_exchange) for name in ("_accelerator_exchangeDevice", "_accelerator_maybeExchangeDevice")
    }
    undo.enter_context(patched(torch._C, **exchanges))
    for owner in (torch, torch._C):
        undo.enter_context(patched(owner, Event=streams.Event, Stream=streams.AnyStream))
    locations = [(0, saved_location, restored_to), *torch.serialization._package_registry]
    undo.enter_context(patched(torch.serialization, _package_registry=locations))
