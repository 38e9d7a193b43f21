"""Specialising a kernel further than Triton does, where that pays: see `compiler.rewrite.finer_facts`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

from tilekit.compiler.frontend.signature import Runtime
from tilekit.compiler.ir import CompileOptions
from tilekit.compiler.rewrite.finer_facts import SMALL_DIVISORS, useful_facts
from tilekit.errors import CompilationError
from tilekit.runtime.arguments.specialize import Parameter
from tilekit.runtime.compiling.specialization import SpecializableFunction, Specialization

_found: WeakKeyDictionary[Specialization, dict[tuple[tuple[int, int], ...], dict[int, int]]] = WeakKeyDictionary()


def with_finer_facts(
    function: SpecializableFunction, described: dict[str, Any], parameters: Sequence[Parameter], options: CompileOptions
) -> dict[str, Any]:
    offered = {index: fact for index, each in enumerate(parameters) if (fact := _fact_about(each))}
    if offered:
        names = {param.name for param in function.params if param.specializes_alignment}
        offered = {index: fact for index, fact in offered.items() if parameters[index].name in names}
    if not offered:
        return described
    plain, key = function.specialization(described, options), tuple(offered.items())
    known = _found.setdefault(plain, {})
    if key not in known:
        try:
            may_gain = 1 in offered.values() or any(op.kind.dot for op in plain.source.walk())
            known[key] = useful_facts(plain.interpretable, offered) if may_gain else {}
        except CompilationError:  # whoever asks for the code reports it
            return described
    chosen = ((parameters[index], fact) for index, fact in known[key].items())
    return described | {each.name: Runtime(each.dtype, finer_fact=fact) for each, fact in chosen}


def _fact_about(parameter: Parameter) -> int:
    if not parameter.dtype.is_int() or parameter.dtype.is_bool():
        return 0
    number = int(parameter.number)
    return number & -number if number == 1 or number & -number in SMALL_DIVISORS else 0
