"""Facts about integer arguments that Triton's specialisation leaves out, and that make accesses wide.

Launches tell multiples of 16 from other numbers. Yet rows of 1,000 halves are aligned to 16 bytes, and TMA can fetch
them at twice the speed of unaligned ones. Rows of 1,002 can be copied a word at a time to where a dot reads them.
And a stride that is annotated `int` is not known to be 1 when it is.

Copying an unaligned row ahead of the loop that reads it pays only if the loop is long.

A *finer fact* is 2, 4 or 8 for a multiple of that, 1 for the number itself, or `LONG` for at least that. Each means
more compilations where arguments vary, so it is kept only where it may do good; a divisor, only in a kernel with dots.
The front end notes them in an attribute, so that only compiled code depends on them.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tilekit.compiler.analysis.accesses import describe_access
from tilekit.compiler.analysis.alignment import find_patterns
from tilekit.compiler.dialects import arith, scf, tt
from tilekit.compiler.ir import Effect, Kernel, Value
from tilekit.compiler.ir.premises import FINER_FACTS, LONG_PARAMETERS
from tilekit.compiler.layout.shared import CHUNK_BYTES, WORD_BYTES
from tilekit.compiler.rewrite.expressions import ExpressionBuilder

SMALL_DIVISORS = (2, 4, 8)
LONG = 1 << 15


def facts_about(number: int) -> tuple[int, ...]:
    """There are none about a multiple of 16. The shortcuts for launches tell the same cases apart."""
    lowest_bit = number & -number
    if number == 1 or lowest_bit not in (1, *SMALL_DIVISORS):
        return (1,) * (number == 1)
    return (lowest_bit,) * (lowest_bit > 1) + (LONG,) * (number >= LONG)


def apply_finer_facts(kernel: Kernel) -> None:
    for index, fact in kernel.attrs.pop(FINER_FACTS, ()):
        parameter = kernel.body.arguments[index]
        if fact == 1:
            parameter.replace_uses(ExpressionBuilder(kernel).after_definition(parameter).constant(1, parameter.type))
        elif fact == LONG:
            kernel.attrs[LONG_PARAMETERS] = (*kernel.attrs.get(LONG_PARAMETERS, ()), index)
        else:
            kernel.divisibility[parameter] = fact


def useful_facts(kernel: Kernel, offered: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Of those `offered`, each with the number of its parameter. `kernel` is optimised TTIR with no block accesses."""
    parameters = kernel.body.arguments
    ones = {index: 1 for index, fact in offered if fact == 1 and _is_a_stride(parameters[index])}
    if not any(op.kind.dot for op in kernel.walk()):
        return ones | {index: LONG for index, fact in offered if fact == LONG and _ends_a_row(parameters[index])}
    divisors = {index: fact for index, fact in offered if fact in SMALL_DIVISORS}
    return ones | (_least_divisors(kernel.clone(), ones, divisors) if divisors else {})


def _ends_a_row(parameter: Value) -> bool:
    """Whether a loop that only reads runs up to it, over elements that are narrower than a word."""
    loops = (op for op in parameter.users if op.kind is scf.FOR and op.operand("stop") is parameter)
    bodies = (loop.blocks[0] for loop in loops if not loop.effect & Effect.WRITES_GLOBAL)
    return any(op.kind is tt.LOAD and op.result.type.element_bytes < WORD_BYTES for body in bodies for op in body)


def _products_of(value: Value) -> list[tuple[Value, Value]]:
    """Each product that has `value` in every element as one factor, with the other factor."""
    found = []
    for user in value.users:
        if user.kind is arith.MUL:
            found.append((user.result, user.operands[user.operands[0] is value]))
        elif user.kind in (arith.CAST, tt.SPLAT, tt.BROADCAST, tt.RESHAPE) and user.result.type.dtype.is_int():
            found += _products_of(user.result)
    return found


def _is_a_stride(parameter: Value) -> bool:
    return any(product.type.numel > 1 for product, _ in _products_of(parameter))


def _least_divisors(kernel: Kernel, ones: Iterable[int], offered: Mapping[int, int]) -> dict[int, int]:
    """That move matrices as well as those `offered` do."""
    ops, parameters = kernel.walk(), kernel.body.arguments
    for index in ones:
        for product, factor in _products_of(parameters[index]):
            product.replace_uses(factor)
    for op in ops:
        if op.kind in (arith.DIV, arith.REM):
            op.attrs["not_negative"] = True  # as `bound-dividends` will hope
    matrices = [op for op in ops if op.kind.through_pointers and sum(size > 1 for size in op.pointer.type.shape) > 1]

    def bytes_at_once(divisors: Mapping[int, int]) -> int:
        kernel.divisibility.update({parameters[index]: divisor for index, divisor in divisors.items()})
        patterns = find_patterns(kernel)
        sizes = {op: describe_access(op, patterns, CHUNK_BYTES).width * patterns[op.pointer].unit for op in matrices}
        return sum(size for op, size in sizes.items() if size >= (WORD_BYTES if op.kind is tt.LOAD else CHUNK_BYTES))

    kept, best = dict(offered), bytes_at_once(offered)
    for index, divisor in offered.items():
        fewer = (each for each in (1, *SMALL_DIVISORS) if each < divisor)
        kept[index] = next((each for each in fewer if bytes_at_once(kept | {index: each}) == best), divisor)
    return {index: divisor for index, divisor in kept.items() if divisor > 1}
