"""Inside `shard_map`, say over which mesh axes a kernel's outputs vary, since a callback's are typed as replicated.

JAX goes by these types when it puts a `psum` into a gradient, so a wrong one gives wrong numbers and no error.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import jax

from tilekit.errors import LaunchError

Axes = frozenset[Any]


def _axes_of(value: Any, kind: str) -> Axes:
    """Of an array, a `Ref` or a type. A `ShapeDtypeStruct` may not say."""
    described = jax.typeof(value) if isinstance(value, jax.Array | jax.Ref) else value
    return frozenset(getattr(getattr(described, "manual_axis_type", None), kind, ()))


def differing_axes(values: Iterable[Any]) -> Axes:
    """Those along which devices may hold different numbers for any of `values`."""
    return frozenset().union(*(_axes_of(each, kind) for each in values for kind in ("varying", "unreduced")))


def check_ref(name: str, ref: Any, axes: Axes) -> None:
    """The type of a `Ref` cannot change, and JAX lets a value of any type be stored to one."""
    if missing := _in_order(axes - differing_axes([ref])):
        raise LaunchError(
            f"`{name}` is a `Ref` that is the same along the mesh axes {missing}, over which other inputs vary\n"
            f'help: make it from `jax.lax.pcast(x, {missing}, to="varying")`, or pass `ref[...]` if it is only read'
        )


def varying(result: Any, axes: Axes, declared: Any) -> Any:
    """`result`, typed as varying over `axes`, and as varying or unreduced wherever `declared` is."""
    axes |= differing_axes([declared])
    return _cast(_cast(result, axes, "varying"), _axes_of(declared, "unreduced"), "unreduced")


def _cast(value: Any, axes: Axes, kind: str) -> Any:
    return jax.lax.pcast(value, _in_order(axes), to=kind) if axes else value


def _in_order(axes: Axes) -> tuple[Any, ...]:
    return tuple(sorted(axes, key=str))
