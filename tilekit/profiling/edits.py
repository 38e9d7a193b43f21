"""Ideas that can be made in the front end's TTIR or in the arguments, and so compiled: promises, layouts, precision."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise

from tilekit.compiler.analysis.slices import loops_in_program
from tilekit.compiler.dialects import arith, tt, ttg
from tilekit.compiler.ir import Kernel, Op, RemarkKind, Value
from tilekit.compiler.pipeline import Compilation
from tilekit.compiler.targets import gpu_named
from tilekit.language import dtypes
from tilekit.profiling.ideas import Cause, Edit, costliest, listed
from tilekit.profiling.subject import Subject
from tilekit.runtime.arguments.specialize import ALIGNMENT
from tilekit.speed.contents import address_roots, slice_of
from tilekit.speed.model import Estimate
from tilekit.speed.workload import Workload

_MOST_PROMISES = 6
_WORTH_TRYING = 0.05  # of the time, or of the instructions


def edits(subject: Subject, estimate: Estimate) -> Iterator[Edit]:
    for finder in (
        _dot_precision,
        _transposed_operands,
        _promises,
        _unit_strides,
        _constant_divisors,
        _relaxed_atomics,
    ):
        yield from finder(subject, estimate)


def _edited(workload: Workload, change: Callable[[Kernel], None]) -> Workload:
    source = workload.source.clone()
    change(source)
    return replace(workload, source=source)


def _ran(estimate: Estimate) -> list[Op]:
    return [op for op in estimate.code.work if estimate.sampled.program.runs[op.block]]


def _is_careful(op: Op) -> bool:
    return op.kind.dot and op.operands[0].type.dtype is dtypes.float32 and op.attrs.get("precision") != "tf32"


def has_careful_dots(workload: Workload) -> bool:
    return any(map(_is_careful, workload.source.walk()))


def _dot_precision(subject: Subject, estimate: Estimate) -> Iterator[Edit]:
    def change(source: Kernel) -> None:
        for op in filter(_is_careful, source.walk()):
            op.attrs["precision"] = "tf32"

    if has_careful_dots(subject.workload) and (dots := [op for op in _ran(estimate) if op.kind.dot]):
        words = 'Give `tl.dot` `input_precision="tf32"`, if 10 bits of mantissa are enough'
        yield Edit(Cause.DOT_PRECISION, words, partial(_edited, subject.workload, change), costliest(estimate, dots))


def _blamed(kernel: Kernel) -> list[str]:
    narrow = (each for each in kernel.remarks if each.missed and each.kind is RemarkKind.ACCESS_WIDTH)
    return list(dict.fromkeys(name for each in narrow for name in each.blames))


def _promise(workload: Workload, name: str) -> tuple[Workload, str]:
    """The launch in which the value called `name` is known to be aligned, and what the user does to make it so."""
    source, numbers = workload.source.clone(), list(workload.numbers)
    for index, parameter in enumerate(source.body.arguments):
        if parameter.name != name:
            continue
        number, factor = int(numbers[index]), ALIGNMENT
        numbers[index] = number + -number % ALIGNMENT
        if number % ALIGNMENT == 0:
            words = f"take `{name}` out of `do_not_specialize`"
        elif parameter.type.dtype.is_ptr():
            words = f"pass a `{name}` that starts at a multiple of {ALIGNMENT} bytes"
        elif number % 4 == 0:
            numbers[index], factor = number, number & -number
            words = f"write `{name} = tl.multiple_of({name}, {factor})`"
        else:
            words = f"pad the rows, so that `{name}` is {numbers[index]:,} and not {number:,}"
        source.divisibility[parameter] = factor
        return replace(workload, source=source, numbers=tuple(numbers)), words
    for op in source.walk():
        for value in (each for each in op.results if each.name == name and not each.type.shape):
            hint = Op(tt.HINT, [value], [value.type], {"divisibility": (ALIGNMENT,)}, [], op.origin)
            op.block.insert(hint, op.next)
            value.replace_uses(hint.result, only=lambda user, hint=hint: user is not hint)  # type: ignore[misc]
    return replace(
        workload, source=source
    ), f"write `{name} = tl.multiple_of({name}, {ALIGNMENT})`, if that is always so"


def _promises(subject: Subject, estimate: Estimate) -> Iterator[Edit]:
    """A remark blames one value at a time, so the passes run again until none is left."""
    kernel, workload, promises = estimate.code.kernel, subject.workload, dict[str, str]()
    while (names := [each for each in _blamed(kernel) if each not in promises]) and len(promises) < _MOST_PROMISES:
        for name in names:
            workload, promises[name] = _promise(workload, name)
        kernel = Compilation(workload.source, workload.target).ttgir
    if promises:
        accesses = [op for op in estimate.sampled.program.moved if op.kind.through_pointers]
        narrowest = min(op.attrs.get("width", 1) for op in accesses if op.pointer.type.shape)
        narrow = [op for op in accesses if op.attrs.get("width", 1) == narrowest]
        words = listed(list(promises.values()))
        yield Edit(Cause.ALIGNMENT, words[0].upper() + words[1:], lambda: workload, costliest(estimate, narrow))


def _parameters_behind(values: list[Value], kernel: Kernel) -> list[int]:
    behind = slice_of(values)
    return [index for index, each in enumerate(kernel.body.arguments) if each in behind and each.type.dtype.is_int()]


def _with_constants(workload: Workload, indices: list[int]) -> Workload:
    def change(source: Kernel) -> None:
        for index in indices:
            parameter = source.body.arguments[index]
            constant = Op(arith.CONSTANT, [], [parameter.type], {"value": workload.numbers[index]}, [], source.origin)
            source.body.insert(constant, source.body.first)
            parameter.replace_uses(constant.result)

    return _edited(workload, change)


def _constexprs(workload: Workload, indices: list[int]) -> str:
    names = [f"`{workload.source.body.arguments[index].name}`" for index in indices]
    return f"Annotate {listed(names)} as `tl.constexpr`"


def _unit_strides(subject: Subject, estimate: Estimate) -> Iterator[Edit]:
    workload = subject.workload
    narrow = [op for op in estimate.sampled.program.moved if op.attrs.get("width") == 1 and op.pointer.type.shape]
    behind = _parameters_behind([op.pointer for op in narrow], estimate.code.kernel)
    if ones := [index for index in behind if workload.numbers[index] == 1]:
        words = f"{_constexprs(workload, ones)}, so that the compiler knows the stride to be 1"
        yield Edit(Cause.ALIGNMENT, words, partial(_with_constants, workload, ones), costliest(estimate, narrow))


def _constant_divisors(subject: Subject, estimate: Estimate) -> Iterator[Edit]:
    program, workload = estimate.sampled.program, subject.workload
    issued = {op: work.slots.get("issue", 0) * program.runs[op.block] for op, work in estimate.code.work.items()}
    divisions = [op for op in issued if op.kind in (arith.DIV, arith.REM) and op.result.type.dtype.is_int()]
    divisions = [op for op in divisions if issued[op] > _WORTH_TRYING / 2 * sum(issued.values())]
    if divisors := _parameters_behind([op.operand("right") for op in divisions], estimate.code.kernel):
        words = f"{_constexprs(workload, divisors)}, so that dividing becomes multiplying"
        yield Edit(Cause.DIVISION, words, partial(_with_constants, workload, divisors), costliest(estimate, divisions))


def _relaxed_atomics(subject: Subject, estimate: Estimate) -> Iterator[Edit]:
    """Not where an atomic's result is used, as a lock's or a counter's is: the order may be what that is for."""

    def change(source: Kernel) -> None:
        for op in (each for each in source.walk() if each.kind.atomic):
            op.attrs["sem"] = "relaxed"

    atomics = [op for op in _ran(estimate) if op.kind.atomic]
    ordered = [op for op in atomics if op.attrs["sem"] != "relaxed"]
    if ordered and not any(op.result.users for op in atomics):
        words = 'Give the atomics `sem="relaxed"`, unless another program waits for them'
        yield Edit(Cause.ATOMICS, words, partial(_edited, subject.workload, change), costliest(estimate, ordered))


def _is_restaged(op: Op) -> bool:
    """Whether a tile goes through registers on its way to a dot's buffer, as one that must be transposed does."""
    return op.kind is ttg.LOCAL_STORE and bool(loops_in_program(op))


def _transposed_operands(subject: Subject, estimate: Estimate) -> Iterator[Edit]:
    """For a matrix whose two strides are neighbouring parameters, of which one is 1."""
    program, workload, kernel = estimate.sampled.program, subject.workload, estimate.code.kernel
    restaged = {op.operand("value").type.shape for op in _ran(estimate) if _is_restaged(op)}
    sector_bytes, seen = gpu_named(workload.target).info.sector_bytes, set()
    for op, moved in sorted(program.moved.items(), key=lambda pair: -estimate.shares[pair[0]]):
        tile = ttg.copied_type(op) if op.kind.through_window else (op.optional("buffer") or op.pointer).type
        is_scattered = moved.requested >= 2 * max(moved.used, sector_bytes)
        found = [(index, each) for index, each in workload.tensors.items() if each.name == moved.tensor and each.size]
        if (
            moved.tensor in seen
            or not found
            or not (is_scattered or (op.kind.access == "load" and tile.shape in restaged))
        ):
            continue
        seen.add(moved.tensor)
        index, tensor = found[0]
        elements = (tensor.size or 0) // max(1, kernel.body.arguments[index].type.dtype.element_ty.itemsize)
        behind = {kernel.body.arguments[each].name for each in _parameters_behind(address_roots(op), kernel)}
        for pair in pairwise(each for each in subject.values if each not in subject.constexprs):
            for long, unit in (pair, pair[::-1]):
                stride, one = subject.values[long], subject.values[unit]
                if long in behind and type(one) is int and one == 1 and stride > 1 and elements % stride == 0:
                    changes = {long: 1, unit: elements // stride}
                    strides = listed([f"`{name}={changes[name]}`" for name in pair])
                    words = (
                        f"Store `{tensor.name}` transposed, as `{tensor.name}.T.contiguous().T` does, so that {strides}"
                    )
                    yield Edit(
                        Cause.OPERAND_LAYOUT,
                        words,
                        partial(_changed, subject, changes),
                        op,
                        partial(_is_a_stride_of, tensor.name, unit),
                    )


def _is_a_stride_of(tensor: str, name: str, estimate: Estimate) -> bool:
    """A parameter of 1 is compiled away, so only the changed kernel shows that it is not the next tensor's."""
    kernel, moved = estimate.code.kernel, estimate.sampled.program.moved
    roots = [root for op, each in moved.items() if each.tensor == tensor for root in address_roots(op)]
    return any(kernel.body.arguments[index].name == name for index in _parameters_behind(roots, kernel))


def _changed(subject: Subject, changes: dict[str, int]) -> Workload:
    return subject.changed(changes).workload
