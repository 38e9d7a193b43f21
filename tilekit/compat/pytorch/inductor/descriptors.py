"""Dynamo keeps a host descriptor's tensor and block shape, and would drop its padding."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import Any

from tilekit.compat.patches import patched


def breaking_at_padding(dynamo: Any) -> AbstractContextManager[None]:
    maker = dynamo.variables.functions.CreateTMADescriptorStableVariable
    their_call = maker.call_function

    def call(self: Any, tx: Any, args: Any, kwargs: Any) -> Any:
        padding = args[2] if len(args) > 2 else kwargs.get("padding")
        if padding is not None and padding.as_python_constant() != "zero":
            dynamo.exc.unimplemented(
                gb_type="a descriptor that is not padded with zeros",
                context="",
                explanation="A graph cannot hold a descriptor's `padding`.",
                hints=["Make the descriptor inside the kernel, with `tl.make_tensor_descriptor`."],
            )
        return their_call(self, tx, args, kwargs)

    return patched(maker, call_function=call)
