"""`triton_call`: match JAX's values to a kernel's parameters, and put the launch into the traced program."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

from tilekit.errors import LaunchError
from tilekit.jax.manual_axes import check_ref, differing_axes, varying
from tilekit.jax.outputs import listed, place
from tilekit.jax.plans import Planner, Wrapped, unwrapped
from tilekit.jax.site import CallSite, Slot
from tilekit.runtime.launches import blaming


def triton_call(
    *args: Any,
    kernel: Any,
    grid: Any,
    out_type: Any = None,
    out_shape: Any = None,
    input_output_aliases: Mapping[int, int] | None = None,
    zeroed_outputs: Any = (),
    has_side_effect: bool = False,
    name: str = "",
    backend_options: Mapping[str, Any] | None = None,
    compute_capability: int | None = None,
    custom_call_target_name: str = "",
    serialized_metadata: bytes = b"",
    cost_estimate: Any = None,
    **kwargs: Any,
) -> Any:
    """Launch `kernel`, and give new arrays in the structure of `out_type`, which `out_shape` is another name for.

    The outputs go to the parameters that the call leaves without a value, by name or else in order. Other keywords are
    parameters of the kernel, launch options such as `num_warps`, or values for a `grid` that is a function. The four
    keywords after `backend_options` are accepted and change nothing.
    """
    wrapped = unwrapped(kernel)
    with blaming(wrapped.function):
        if (out_type is None) == (out_shape is None):
            raise LaunchError("give the outputs as either `out_type` or `out_shape`; `()` says that there are none")
        if twice := kwargs.keys() & (backend_options or {}).keys():
            raise LaunchError(f"{listed(sorted(twice))} given both by keyword and in `backend_options`")
        out_type = out_shape if out_type is None else out_type
        declared, out_tree = jax.tree.flatten(out_type)
        outputs = list(map(_type_of, declared))
        operands, settings = _bind(wrapped, args, {**(backend_options or {}), **kwargs})
        leaves, tree = jax.tree.flatten(tuple(operands.values()))
        aliases = _checked_aliases(input_output_aliases or {}, leaves, outputs)
        owners = [each for each, value in operands.items() for _ in jax.tree.leaves(value)]
        fresh, moved = place(wrapped, operands, out_type, {output: owners[index] for index, output in aliases.items()})
        axes = differing_axes(leaves)
        for owner, leaf in zip(owners, leaves, strict=True):
            if isinstance(leaf, jax.Ref):
                check_ref(owner, leaf, axes)

    # A `Ref` is an input that is aliased to an output of its own, which is then written back.
    first: dict[int, int] = {}  # one that is passed twice must still be one buffer
    sources = [first.setdefault(id(leaf), n) if isinstance(leaf, jax.Ref) else n for n, leaf in enumerate(leaves)]
    refs = {index: leaves[index] for index in first.values()}
    for index, ref in refs.items():
        aliases[index] = len(outputs)
        outputs.append(_type_of(ref))
    arrays = {
        index: leaf[...] if index in refs else leaf
        for index, leaf in enumerate(leaves)
        if index in refs or (_is_array(leaf) and not isinstance(leaf, jax.Ref))
    }
    position = {index: number for number, index in enumerate(arrays)}
    # The buffers of a launch are numbered with the outputs first.
    slots = {index: Slot(aliases.get(index, len(outputs) + number)) for index, number in position.items()}
    values = tree.unflatten(slots.get(index, leaves[index]) for index in sources)
    arguments = dict(zip(operands, values, strict=True)) | {each: Slot(number) for each, number in fresh.items()}
    types = [*outputs, *map(_type_of, arrays.values())]

    planner = Planner(wrapped, settings, grid, zeroed_outputs, len(declared), moved)
    site = CallSite(planner, arguments, types, in_place=aliases.values())
    call = buffer_callback(
        site,
        outputs,
        has_side_effect=has_side_effect,
        vmap_method="sequential",
        input_output_aliases={position[index]: output for index, output in aliases.items()},
    )
    with jax.named_scope(name or wrapped.function.__name__):
        results = call(*arrays.values())
    results = [varying(each, axes, like) for each, like in zip(results, [*declared, *refs.values()], strict=True)]
    for index, ref in refs.items():
        ref[...] = results[aliases[index]]
    return out_tree.unflatten(results[: len(declared)])


def _is_array(value: Any) -> bool:
    return isinstance(value, jax.Array | np.ndarray)


def _type_of(value: Any) -> Any:
    if not (hasattr(value, "shape") and hasattr(value, "dtype")):
        raise LaunchError(f"an output needs a `shape` and a `dtype`, as a `jax.ShapeDtypeStruct` has, and is {value!r}")
    return jax.ShapeDtypeStruct(value.shape, jax.dtypes.canonicalize_dtype(value.dtype))


def _bind(wrapped: Wrapped, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The run-time arguments in the kernel's order, and all else."""
    params = wrapped.function.params
    if len(args) > len(params):
        raise LaunchError(f"it takes {len(params)} arguments, and {len(args)} were given by position")
    given = {param.name: value for param, value in zip(params, args, strict=False)}
    if twice := [name for name in given if name in kwargs]:
        raise LaunchError(f"{listed(twice)} given both by position and by keyword")
    given |= kwargs
    operands = {each.name: given.pop(each.name) for each in params if each.name in given and not each.is_constexpr}
    for name, value in given.items():
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
            raise LaunchError(
                f"`{name}` must be known when the kernel is compiled, and is traced\n"
                "help: name it in `static_argnames` of `jax.jit`"
            )
    return operands, given


def _checked_aliases(aliases: Mapping[int, int], leaves: Sequence[Any], outputs: Sequence[Any]) -> dict[int, int]:
    if len(set(aliases.values())) < len(aliases):
        raise LaunchError(f"`input_output_aliases` gives two inputs to one output: {dict(aliases)}")
    for index, output in aliases.items():
        pair = f"`input_output_aliases` has {index}: {output}"
        if not (0 <= index < len(leaves) and 0 <= output < len(outputs)):
            raise LaunchError(f"{pair}, and there are {len(leaves)} inputs and {len(outputs)} outputs")
        if isinstance(leaves[index], jax.Ref) or not _is_array(leaves[index]):
            raise LaunchError(f"{pair}, and that input is a {type(leaves[index]).__name__}, not an array")
        if (given := _type_of(leaves[index])) != (wanted := outputs[output]):
            raise LaunchError(
                f"{pair}, which are {given.dtype}{list(given.shape)} and {wanted.dtype}{list(wanted.shape)}"
            )
    return dict(aliases)
