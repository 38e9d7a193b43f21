"""Specialising a kernel further than Triton does, where that pays: see `compiler.rewrite.finer_facts`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from tilekit.compiler.frontend.signature import Runtime
from tilekit.compiler.ir import CompileOptions
from tilekit.compiler.rewrite.finer_facts import SMALL_DIVISORS, facts_about, useful_facts
from tilekit.errors import CompilationError
from tilekit.runtime.arguments.specialize import Parameter
from tilekit.runtime.compiling.specialization import SpecializableFunction, Specialization

_found: WeakKeyDictionary[Specialization, dict[tuple[tuple[int, int], ...], dict[int, int]]] = WeakKeyDictionary()


def with_finer_facts(
    function: SpecializableFunction, described: dict[str, Any], parameters: Sequence[Parameter], options: CompileOptions
) -> dict[str, Any]:
    integers = (pair for pair in enumerate(parameters) if pair[1].dtype.is_int() and not pair[1].dtype.is_bool())
    offered = tuple((index, fact) for index, each in integers for fact in facts_about(int(each.number)))
    if offered:
        names = {param.name for param in function.params if param.specializes_alignment}
        offered = tuple(each for each in offered if parameters[each[0]].name in names)
    if not offered:
        return described
    plain = function.specialization(described, options)
    known = _found.setdefault(plain, {})
    if offered not in known:
        try:
            needs_dots = all(fact in SMALL_DIVISORS for _, fact in offered)
            may_gain = not needs_dots or any(op.kind.dot for op in plain.source.walk())
            known[offered] = useful_facts(plain.interpretable, offered) if may_gain else {}
        except CompilationError:  # whoever asks for the code reports it
            return described
    chosen = ((parameters[index], fact) for index, fact in known[offered].items())
    return described | {each.name: Runtime(each.dtype, finer_fact=fact) for each, fact in chosen}
