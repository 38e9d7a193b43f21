"""Which calls may be given tensors from both devices, and where they then run.

PyTorch's ops want their operands on one device. These are the exceptions:

    gpu * cpu_scalar          a CPU tensor with no dimensions, if it is only read and the op is no `cat` or the like
    cpu.repeat(gpu_scalar)    a tensor of one element where the op takes a number
    gpu[cpu_indices]          indices, though a CPU tensor cannot be read at indices on the GPU
    cpu.copy_(gpu)            copies, and ops that take only a shape or lengths from the other tensor
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import torch

from tilekit.compat.pytorch.emulation.places import are_places_certain, is_on_gpu, tensors_in

_FOLLOWING_THE_FIRST = frozenset(
    """
    copy copy_ data module_load new new_tensor set_ fill fill_ bernoulli_ expand_as reshape_as resize_as resize_as_
    view_as is_same_size is_set_to result_type _has_compatible_shallow_copy_type broadcast_tensors atleast_1d atleast_2d
    atleast_3d tensor_split ctc_loss _ctc_loss _pack_padded_sequence _pad_packed_sequence
    _nested_view_from_jagged _nested_view_from_jagged_copy _nested_from_padded_tensor
    """.split()  # noqa: SIM905
)
_WITHOUT_CPU_SCALARS = frozenset(
    "cat concat concatenate stack hstack vstack dstack column_stack equal embedding gather index_select grad".split()  # noqa: SIM905
)
_RECURRENT = ("lstm", "gru", "rnn_relu", "rnn_tanh")
_READING_AT_INDICES = ("__getitem__", "index")
_WRITING_AT_INDICES = ("__setitem__", "index_put", "index_put_", "_index_put_impl_")
_IN_PLACE_OPERATORS = frozenset(
    f"__i{name}__"
    for name in "add sub mul div truediv floordiv mod pow and or xor lshift rshift".split()  # noqa: SIM905
)


def name_of(func: Any) -> str:
    """Empty for what has no rules about devices, such as a custom operator."""
    if isinstance(func, torch._ops.HigherOrderOperator):
        return ""
    if isinstance(func, torch._ops.OpOverload):
        func = func.overloadpacket
    if isinstance(func, torch._ops.OpOverloadPacket):
        return str(func.__name__) if func._qualified_op_name.startswith("aten::") else ""
    module, name = getattr(func, "__module__", None) or "torch", getattr(func, "__name__", "")
    if module.partition(".")[0] != "torch" or module.startswith(("torch.distributed", "torch.ops")):
        return ""
    return str(func.__self__.__name__ if name == "__set__" else name)


def mixed_call_is_on_gpu(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """For a call that has tensors on both devices. Raises what PyTorch would."""
    if not name:
        return True
    first = next(tensors_in([*args, *kwargs.values()]))
    if name in _FOLLOWING_THE_FIRST:
        return is_on_gpu(first)
    if name.startswith(("_fused_", "_amp_")) or not are_places_certain():
        return True
    if name.startswith("_foreach_"):
        rows = zip(*(each for each in args if isinstance(each, list | tuple)), strict=False)
        for row in (row for row in rows if len({is_on_gpu(each) for each in tensors_in(row)}) > 1):
            mixed_call_is_on_gpu(name.removeprefix("_foreach_"), row, {})
        return True
    if name in _READING_AT_INDICES:
        if not is_on_gpu(first) and any(is_on_gpu(each) and not _is_integer(each) for each in tensors_in(args[1:])):
            raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
        return is_on_gpu(first)
    if name in _WRITING_AT_INDICES:
        _check_written_values(name, first, args[1], args[2] if len(args) > 2 else kwargs["values"])
        return is_on_gpu(first)
    if name in _RECURRENT and isinstance(args[1], torch.Tensor) and not args[1].is_floating_point():
        args = (args[0], None, *args[2:])  # a packed sequence's batch sizes stay on the CPU
    operands = list(_operands(name, args, kwargs))
    if not any(map(is_on_gpu, operands)):
        return False
    is_in_place = name in _IN_PLACE_OPERATORS or (name.endswith("_") and not name.endswith("__"))
    written = list(tensors_in([first if is_in_place else kwargs.get("out")]))
    for operand in operands:
        is_read_scalar = operand.dim() == 0 and not any(operand is each for each in written)
        if not is_on_gpu(operand) and operand.is_cpu and (not is_read_scalar or name in _WITHOUT_CPU_SCALARS):
            raise _refusal(name, operand)
    return True


def _is_integer(index: Any) -> bool:
    return bool(index.dim() == 0 and index.dtype not in (torch.bool, torch.uint8))


def _check_written_values(name: str, target: Any, index: Any, values: Any) -> None:
    """Assigning to a slice is a copy, which may cross. Assigning at a list or a tensor of indices is not."""
    if not isinstance(values, torch.Tensor) or values.numel() == 1 or is_on_gpu(values) == is_on_gpu(target):
        return
    parts = index if isinstance(index, tuple) else (index,)
    if any(isinstance(each, list) or (isinstance(each, torch.Tensor) and each.dim()) for each in parts):
        raise _refusal(name, values if is_on_gpu(target) else target)


def _operands(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[Any]:
    """The tensors that do not stand for numbers."""
    takes_tensors = _tensor_parameters(name)
    for key, value in [*enumerate(args), *kwargs.items()]:
        may_be_number = takes_tensors is not None and key not in takes_tensors
        yield from (each for each in tensors_in([value]) if not (may_be_number and each.numel() == 1))


@functools.cache
def _tensor_parameters(name: str) -> frozenset[int | str] | None:
    """The positions and names at which some overload takes tensors. None if no op has this name."""
    schemas = [] if name.startswith("__") else torch._C._jit_get_schemas_for_operator(f"aten::{name}")
    keys: set[int | str] = {"input"}  # Python's name for `self`
    for schema in schemas:
        for position, argument in enumerate(schema.arguments):
            if "Tensor" in str(argument.type):
                keys |= {argument.name} if argument.kwarg_only else {argument.name, position}
    return frozenset(keys) if schemas else None


def _refusal(name: str, on_cpu: Any) -> RuntimeError:
    return RuntimeError(
        "Expected all tensors to be on the same device, but found at least two devices, cuda:0 and cpu!\n"
        f"`{name}` is given a CPU tensor of shape {tuple(on_cpu.shape)}"
    )
