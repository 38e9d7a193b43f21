"""The emulated device's random numbers.

As in CUDA, a generator's whole state is a seed and an offset, from which libraries also start `tl.rand`. Each of
PyTorch's ops draws from a CPU generator that is seeded with both, and moves the offset on. So draws repeat when a GPU's
would, and leave the CPU's generator alone, but they are not the numbers that a GPU draws.
"""

from __future__ import annotations

import hashlib
import secrets
import struct
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.ops.kernels import instead_on_gpu, operator_named
from tilekit.compat.pytorch.emulation.places import CPU, GPU, calling, means_gpu, placed

_CpuGenerator = torch.Generator
_STATE = struct.Struct("=QQ")
_OFFSET_STEP = 4  # Philox gives four numbers at a time
_DEFAULT_SEED = 67280421310721  # of any new generator in PyTorch
_drawing = threading.Lock()
# The dispatcher hands a kernel a new Python object for the same generator.
_by_address: weakref.WeakValueDictionary[int, _GpuGenerator] = weakref.WeakValueDictionary()


class _GpuGenerator(_CpuGenerator):  # type: ignore[misc, valid-type]
    device = GPU
    _seed, _offset = _DEFAULT_SEED, 0

    def __init__(self) -> None:
        _by_address[self._cdata] = self

    def manual_seed(self, seed: int) -> _GpuGenerator:
        self._seed, self._offset = int(seed) % 2**64, 0
        return self

    def seed(self) -> int:
        return self.manual_seed(secrets.randbits(53))._seed

    def initial_seed(self) -> int:
        return self._seed

    def get_offset(self) -> int:
        return self._offset

    def set_offset(self, offset: int) -> _GpuGenerator:
        if offset % _OFFSET_STEP:
            raise RuntimeError(f"offset must be a multiple of {_OFFSET_STEP}")
        self._offset = int(offset)
        return self

    def get_state(self) -> Any:
        with torch._C.DisableTorchFunction():
            state = torch.tensor(list(_STATE.pack(self._seed, self._offset)), dtype=torch.uint8, device=CPU)
        return placed(state, False)

    def set_state(self, state: Any) -> _GpuGenerator:
        if state.dtype != torch.uint8 or state.is_cuda:
            raise TypeError("RNG state must be a torch.ByteTensor")
        if state.numel() != _STATE.size:
            raise RuntimeError("RNG state is wrong size")
        self._seed, self._offset = _STATE.unpack(bytes(state.tolist()))
        return self

    def clone_state(self) -> _GpuGenerator:
        return _restored(self._seed, self._offset)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored, (self._seed, self._offset)

    def for_one_op(self) -> Any:
        with _drawing:
            state, self._offset = _STATE.pack(self._seed, self._offset), self._offset + _OFFSET_STEP
        return _CpuGenerator().manual_seed(int.from_bytes(hashlib.blake2b(state, digest_size=8).digest()))


def _restored(seed: int, offset: int) -> _GpuGenerator:
    return _GpuGenerator().manual_seed(seed).set_offset(offset)


class _AnyGenerator(type(_CpuGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, _CpuGenerator)


class Generator(_CpuGenerator, metaclass=_AnyGenerator):  # type: ignore[misc, valid-type]
    def __new__(cls, device: Any = CPU) -> Any:
        return _GpuGenerator() if means_gpu(device) else _CpuGenerator(device)


def _draw(default: Any, op: Any, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`default` is the GPU's generator, or None for a call on the CPU."""
    position = [each.name for each in op._schema.arguments].index("generator")
    is_positional = position < len(args)
    given = args[position] if is_positional else kwargs.get("generator")
    generator = default if given is None else _by_address.get(given._cdata)
    if (generator is None) != (default is None):
        expected, found = ("cpu", "cuda") if default is None else ("cuda", "cpu")
        raise RuntimeError(f"Expected a '{expected}' device type for generator but found '{found}'")
    if generator is None:
        return run(*args, **kwargs)
    with calling(on_gpu=False):  # the kernel may pass this CPU generator on to another op
        if is_positional:
            return run(*args[:position], generator.for_one_op(), *args[position + 1 :], **kwargs)
        return run(*args, **{**kwargs, "generator": generator.for_one_op()})


def replace_generators(library: Any, undo: ExitStack) -> None:
    default = _GpuGenerator()
    default.seed()
    with_kernels = set(torch._C._dispatch_get_registrations_for_dispatch_key("CPU"))
    for schema in torch._C._jit_get_all_schemas():
        name = f"{schema.name}.{schema.overload_name}".rstrip(".")
        is_pytorchs = name.startswith("aten::") and name in with_kernels
        if is_pytorchs and any(each.name == "generator" for each in schema.arguments):
            instead_on_gpu(library, operator_named(name), partial(_draw, default), on_cpu=partial(_draw, None))

    def get_rng_state(device: Any = GPU) -> Any:
        means_gpu(device)
        return default.get_state()

    def set_rng_state(new_state: Any, device: Any = GPU) -> None:
        means_gpu(device)
        default.set_state(new_state)

    functions = {
        "manual_seed": lambda seed: default.manual_seed(seed),
        "manual_seed_all": lambda seed: default.manual_seed(seed),
        "seed": lambda: default.seed(),
        "seed_all": lambda: default.seed(),
        "initial_seed": lambda: default.initial_seed(),
        "get_rng_state": get_rng_state,
        "set_rng_state": set_rng_state,
    }
    undo.enter_context(patched(torch.cuda, **functions, default_generators=(default,)))
    undo.enter_context(patched(torch.cuda.random, **functions, device_count=torch.cuda.device_count))
    undo.enter_context(patched(torch, Generator=Generator))
