"""One access is masked by `offsets < n`, or such a mask is never used, and an access at the same offsets has none."""

from __future__ import annotations

from collections.abc import Iterator

from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.dialects.tt import returned
from tilekit.compiler.ir import Op, Value
from tilekit.diagnostics import Diagnostic, Fix, Related
from tilekit.ide.check.analyses.indices import Bound, Flow, enclosing, unspread
from tilekit.ide.check.analyses.polynomials import atoms_of, axes_of
from tilekit.ide.check.fixes.edits import keyword_added
from tilekit.ide.check.lints.out_of_bounds import overshoot
from tilekit.ide.check.runs import Run
from tilekit.ide.project.host.summaries import body_nodes
from tilekit.ide.project.host.values import Array, Unknown, arguments_to


def check(run: Run) -> Iterator[Diagnostic]:
    flow = run.flow
    yield from _either_axis(run)
    guarded = [(access, bound) for access in flow.accesses for bound in flow.bounds(access.mask)]
    guarded += [(op, bound) for op in flow.ops if _is_a_forgotten_mask(run, op) for bound in flow.bounds(op.result)]
    guarded = [(access, bound) for access, bound in guarded if _is_a_size(flow, bound)]
    for access in flow.accesses if guarded else ():
        masked = _masked_axes(flow, access)
        if len(masked) == access.pointer.type.rank:
            continue
        open_axes = axes_of(flow.polynomial(access.pointer)) - masked
        if not open_axes or (overshoot(run, access) or 1) < 0 or _is_padded(run, access):
            continue
        for model, bound in guarded:
            if _is_beside(access, model) and _needs(flow, access, model, bound, open_axes):
                verb = "reads" if access.kind.access == "load" else "writes"
                is_access = bool(model.kind.through_pointers)
                note = Related(run.span(model), "this access masks them" if is_access else "this mask is never used")
                yield Diagnostic(
                    run.span(access),
                    "missing-mask",
                    f"this {verb} the elements where `{run.text(run.span(bound.op))}` is false",
                    "warning",
                    (note, *run.call_chain(access)),
                    "mask it too",
                    _masked_alike(run, access, model) if is_access else None,
                )
                break


def _is_a_forgotten_mask(run: Run, op: Op) -> bool:
    """It is given a name that stands nowhere else, not even in an arm that this launch leaves out."""
    if op.kind not in (arith.CMP, arith.AND) or op.result.users or not op.result.name:
        return False
    if None in run.flow.conditions(op.result):
        return False
    mentions = [each for each in body_nodes(run.function.node) if getattr(each, "id", "") == op.result.name]
    return len(mentions) == 1 and mentions[0].lineno == run.span(op).line


def _either_axis(run: Run) -> Iterator[Diagnostic]:
    """`(rows < M) | (columns < N)` lets through whatever is in range along just one axis."""
    flow = run.flow
    for access in flow.accesses:
        mask = access.mask
        either = None if mask is None else returned(mask).made_by(arith.OR)
        sides = [flow.conditions(operand) for operand in either.operands] if either else []
        bounds = [side[0] for side in sides if len(side) == 1 and side[0] is not None]
        is_crossed = len(bounds) == 2 and axes_of(bounds[0].excess) != axes_of(bounds[1].excess)
        if either and is_crossed and all(flow.follows(access, each) and _is_a_size(flow, each) for each in bounds):
            message = "`|` keeps the elements that are past the end along only one axis"
            note = Related(run.span(access), "it guards this access")
            yield Diagnostic(run.span(either), "missing-mask", message, "warning", (note,), "join the bounds with `&`")


def _masked_axes(flow: Flow, access: Op) -> set[int]:
    mask = access.mask
    return set() if mask is None else axes_of(flow.polynomial(mask))


def _is_a_size(flow: Flow, bound: Bound) -> bool:
    """A mask against a literal, a loaded value or a position may just choose among valid elements."""
    return flow.host_value(bound.limit) is not None and not _is_a_position(flow, unspread(bound.limit))


def _is_a_position(flow: Flow, limit: Value) -> bool:
    """An element is picked out with it: `elements == limit`, or a single access at `pointer + limit`."""
    wanted = flow.polynomial(limit)
    if not atoms_of(wanted):
        return False
    for op in flow.ops:
        if op.kind is arith.CMP and op.attrs["predicate"] in ("eq", "ne"):
            sides = list(map(flow.polynomial, op.operands))
            if wanted in sides and any(map(axes_of, sides)):
                return True
    addresses = (access.pointer for access in flow.accesses if not access.pointer.type.rank)
    return any(wanted.items() <= flow.polynomial(address).items() for address in addresses)


def _is_padded(run: Run, access: Op) -> bool:
    """The host gave the tensor a size that it rounded up, to whole blocks or to a power of two."""
    tensor = run.argument(run.flow.base(access.pointer))
    return isinstance(tensor, Array) and isinstance(tensor.shape, tuple) and any(map(_is_rounded_up, tensor.shape))


def _is_rounded_up(size: object) -> bool:
    if isinstance(size, Unknown) and size.operator == "*":
        factors = [each for each in size.operands if isinstance(each, Unknown)]
        is_blocks = any(arguments_to("triton.cdiv", each) or each.operator == "//" for each in factors)
        return is_blocks or any(map(_is_rounded_up, factors))
    return bool(arguments_to("triton.next_power_of_2", size))


def _is_beside(access: Op, model: Op) -> bool:
    """Under a condition of its own, an access may well be known to be whole."""
    outer = {op.block for op in (model, *enclosing(model))}
    own = [op.block for op in (access, *enclosing(access))]
    return access is not model and all(block in outer or block.parent.kind is tt.CALL for block in own if block.parent)


def _needs(flow: Flow, access: Op, model: Op, bound: Bound, open_axes: set[int]) -> bool:
    if not any(flow.follows(access, bound, axis) for axis in open_axes):
        return False
    is_access = bool(model.kind.through_pointers)
    if (is_access and not flow.follows(model, bound)) or flow.always_holds(bound):
        return False
    if flow.ranges(bound.position).isdisjoint(flow.ranges(access.pointer)):
        return False
    # A buffer whose rows are a whole block long is padded on purpose.
    address, other = map(flow.polynomial, (access.pointer, model.pointer if is_access else bound.position))
    block = next(flow.details[atom.number] for atom in atoms_of(bound.excess) if atom.kind == "arange")
    own_terms = {term: factor for term, factor in address.items() if term and other.get(term) != factor}
    return not any(flow.is_multiple(term, factor, block) for term, factor in own_terms.items())


def _masked_alike(run: Run, access: Op, model: Op) -> Fix | None:
    span, mask = run.span(access), model.mask
    is_alike = access.pointer.type.shape == model.pointer.type.shape and run.span(model).line < span.line
    if mask is None or access.mask is not None or not is_alike or access.block is not model.block:
        return None
    call = next((each.node for each in run.trace.calls if each.node.span == run.span(model)), None)
    written = call and dict(call.keywords).get("mask")
    if not written or len(run.flow.conditions(mask)) != len(run.flow.bounds(mask)):
        return None
    edit = keyword_added(run.source_at(span), span, f"mask={run.text(written.span)}")
    return edit and Fix("Add the same mask", (edit,))
