"""Recognising the loads and stores that TMA could make.

TMA copies a box out of a tensor whose strides the host has told it beforehand, with zeros past the tensor's
end. A tile of pointers is such a box if it is `corner + i * stride + j`, with strides that the host can compute from
the kernel's arguments. The corner may be anywhere: see `tensor_maps`.

A mask `start + i < limit` leaves the first `n = limit - start` rows. So the tensor is declared to be as large as the
tile, and the box is placed `size - n` rows into it, from a corner moved back by as much.
"""

from __future__ import annotations

from typing import NamedTuple

from tilekit.compiler.analysis.accesses import describe_access, pads_with_zeros
from tilekit.compiler.analysis.alignment import Patterns
from tilekit.compiler.analysis.unused_elements import Wrap, conditions, is_unused_past, wrap_of
from tilekit.compiler.dialects import arith, tt
from tilekit.compiler.dialects.axes import Axes, operand_axes
from tilekit.compiler.ir import Op, Value, scalar
from tilekit.compiler.layout.shared import CHUNK_BYTES
from tilekit.compiler.rewrite.expressions import ExpressionBuilder
from tilekit.compiler.targets.cuda_plan import Affine
from tilekit.compiler.targets.nvidia.tma.tensor_maps import GRID_AXES, NotABox, check_window, on_host
from tilekit.language import dtypes

_ONE, _MINUS_ONE = Affine(1), Affine(-1)
_Strides = dict[int | None, Affine]


class Box(NamedTuple):
    """TMA pads slowly, so each of `worthwhile` is positive only if the tensor fills over half of the box."""

    window: tt.Window
    contiguous_axis: int
    worthwhile: tuple[Affine, ...]
    checked: tuple[int, ...]  # the axes on which the box may pass the tensor's end


def box_for(builder: ExpressionBuilder, access: Op, patterns: Patterns) -> Box:
    """Build a window, checked on every axis, that touches what `access` does."""
    finder = _Finder(builder.before(access), access, patterns)
    window, axis = finder.of_block() if access.kind.through_window else finder.of_pointers()
    check_window(window, finder.type, axis)
    limits = ((on_host(right), finder.type.shape[along]) for along, _, right, _ in finder.bounds)
    worthwhile = tuple(limit.plus(Affine(-size // 2)) for limit, size in limits if limit and limit.terms)
    checked = access.attrs.get("checked") or sorted({along for along, *_ in finder.bounds})
    return Box(window, axis, worthwhile, tuple(checked))


def _sum(left: _Strides, right: _Strides, factor: Affine = _ONE) -> _Strides:
    return left | {axis: left.get(axis, Affine(0)).plus(stride.times(factor)) for axis, stride in right.items()}


class _Finder:
    def __init__(self, builder: ExpressionBuilder, access: Op, patterns: Patterns) -> None:
        self.builder, self.access, self.patterns, self.is_load = builder, access, patterns, bool(access.results)
        self.type = (access.result if self.is_load else access.operand("value")).type
        self.bounds: list[tuple[int, Value, Value, int]] = []  # along an axis, left < right + slack

    def _number(self, number: int, dtype: dtypes.dtype = dtypes.int64) -> Value:
        return self.builder.constant(number, scalar(dtype))

    def _moved(self, base: Value, count: Value, stride: Value) -> Value:
        distance = self.builder.apply(arith.MUL, self.builder.cast(count, dtypes.int64), stride)
        return self.builder.apply(tt.ADDPTR, base, distance)

    def of_block(self) -> tuple[tt.Window, int]:
        base, sizes, strides, offsets = tt.window_of(self.access)
        axis = next((axis for axis in reversed(range(len(sizes))) if on_host(strides[axis]) == _ONE), None)
        if axis is None or self.access.attrs.get("padding", "zero") != "zero":
            raise NotABox("no axis is contiguous" if axis is None else "it pads with NaN")
        alignment = min(self.patterns[base].factor, self.patterns[offsets[axis]].factor * self.type.element_bytes)
        if alignment < CHUNK_BYTES and not self.access.attrs.get("descriptor"):
            raise NotABox("its rows are not known to be aligned to 16 bytes")
        new_sizes, new_offsets = list(sizes), list(offsets)
        for each, size in enumerate(self.type.shape):
            if each not in self.access.attrs["checked"]:
                base = self._moved(base, offsets[each], strides[each])
                new_sizes[each], new_offsets[each] = self._number(size), self._number(0, dtypes.int32)
        return tt.Window(base, tuple(new_sizes), strides, tuple(new_offsets)), axis

    def of_pointers(self) -> tuple[tt.Window, int]:
        builder, pointers, mask = self.builder, self.access.pointer, self.access.mask
        (axis, *_), width, _ = describe_access(self.access, self.patterns, CHUNK_BYTES)
        if width * self.type.element_bytes < CHUNK_BYTES or (self.is_load and not pads_with_zeros(self.access)):
            raise NotABox("it needs aligned rows of 16 bytes or more, and zeros where it is masked")
        axes = tuple(range(self.type.rank))
        found = self._strides(pointers, axes)
        for condition, along in conditions(mask, axes) if mask else ():
            self._note_bound(condition, along)
        if len(found) < len(axes):
            raise NotABox("it touches the same elements many times over")
        strides = tuple(self._computed(found[each]) for each in axes)
        base, offsets = self._corner(pointers), []
        for each, size in enumerate(self.type.shape):
            count = self._number(size)
            for _, left, right, slack in (bound for bound in self.bounds if bound[0] == each):
                start, limit = (builder.cast(self._corner(side), dtypes.int64) for side in (left, right))
                if left.type.dtype is dtypes.int64:  # a limit that stands for "none" would make the difference wrap
                    limit = builder.apply(arith.MAX, limit, builder.apply(arith.SUB, start, 1))
                    limit = builder.apply(arith.MIN, limit, builder.apply(arith.ADD, start, size))
                left_over = builder.apply(arith.ADD, builder.apply(arith.SUB, limit, start), slack)
                count = builder.apply(arith.MIN, count, builder.apply(arith.MAX, left_over, 0))
            if each == axis and self._may_end_inside_a_chunk(axis):
                if not self.is_load:
                    raise NotABox("its rows are not known to end on a multiple of 16 bytes")
                chunk = CHUNK_BYTES // self.type.element_bytes
                count = builder.apply(arith.AND, builder.apply(arith.ADD, count, chunk - 1), -chunk)
            base = self._moved(base, builder.apply(arith.SUB, count, size), strides[each])
            offsets.append(builder.cast(builder.apply(arith.SUB, self._number(size), count), dtypes.int32))
        return tt.Window(base, tuple(map(self._number, self.type.shape)), strides, tuple(offsets)), axis

    def _may_end_inside_a_chunk(self, axis: int) -> bool:
        """A hint can vouch for `columns % 125`. A box starts on a whole chunk, so the last is then read whole."""
        sides = (side for along, *pair, _ in self.bounds if along == axis for side in pair)
        chunk = CHUNK_BYTES // self.type.element_bytes
        return any(max(runs.divisibility for runs in self.patterns[side].axes) < chunk for side in sides)

    def _note_bound(self, condition: Value, axes: Axes) -> None:
        compare = condition.made_by(arith.CMP)
        if compare and compare.attrs["predicate"] not in ("eq", "ne"):
            predicate = compare.attrs["predicate"]
            left, right = compare.operands if predicate in ("lt", "le") else compare.operands[::-1]
            wraps = len(self.bounds)
            slopes = _sum(self._strides(left, axes), self._strides(right, axes), _MINUS_ONE)
            axis = next(iter(slopes), None)
            if axis is not None and list(slopes.values()) == [_ONE] and len(self.bounds) == wraps:
                self.bounds.append((axis, left, right, int(predicate in ("le", "ge"))))
                return
        raise NotABox("its mask is more than an upper bound on each axis")

    def _strides(self, value: Value, axes: Axes) -> _Strides:
        """How much `value` grows along each axis on which it changes at all."""
        op = value.op
        if not value.type.shape or value.made_by(tt.SPLAT, arith.CONSTANT):
            return {}
        dtype = value.type.dtype  # narrow and unsigned integers wrap round in earnest
        if op is None or dtype.primitive_bitwidth < 32 or not (dtype.is_ptr() or dtype.is_int_signed()):
            raise NotABox("its addresses are not evenly spaced")
        if op.kind is tt.RANGE:
            return {axes[0]: _ONE}
        if op.kind.moves_axes and (inner := operand_axes(op, axes)):
            return self._strides(op.operands[0], inner)
        # A cast between integers and pointers changes what a stride counts, from bytes to elements or back.
        if op.kind in (tt.HINT, arith.CAST) and op.operands[0].type.dtype.is_ptr() == dtype.is_ptr():
            return self._strides(op.operands[0], axes)
        if wrap := wrap_of(op):
            return self._strides_of_wrap(wrap, axes)
        if op.kind in (arith.ADD, arith.SUB, tt.ADDPTR, arith.MUL):
            left, right = (self._strides(operand, axes) for operand in op.operands)
            if op.kind is not arith.MUL:
                return _sum(left, right, _MINUS_ONE if op.kind is arith.SUB else _ONE)
            if not (left and right):
                if factor := on_host(op.operands[1 if left else 0]):
                    return _sum({}, left or right, factor)
                raise NotABox("a stride is not one that the host can compute")
        raise NotABox("its addresses are not evenly spaced")

    def _strides_of_wrap(self, wrap: Wrap, axes: Axes) -> _Strides:
        """A wrap that only avoids a mask becomes a bound."""
        slopes = self._strides(wrap.indices, axes)
        axis = next(iter(slopes), None)
        counts_up = list(slopes.values()) == [_ONE]
        if axis is None or not (counts_up and self.is_load and is_unused_past(self.access.result, axis, wrap)):
            raise NotABox("its addresses are not evenly spaced")
        self.bounds.append((axis, wrap.indices, wrap.limit, wrap.slack))
        return slopes

    def _corner(self, value: Value) -> Value:
        """The first element of a tile that `_strides` has accepted."""
        op, type = value.op, scalar(value.type.dtype)
        if op is None or not value.type.shape:
            return value
        if op.kind is tt.RANGE:
            return self.builder.constant(op.attrs["start"], type)
        if wrap := wrap_of(op):
            return self._corner(wrap.indices)
        if op.kind.rearranges:
            return self._corner(op.operands[0])
        return self.builder.value(op.kind, [self._corner(operand) for operand in op.operands], type, **op.attrs)

    def _computed(self, number: Affine) -> Value:
        builder, total = self.builder, self._number(number.constant)
        for factor, indices in number.terms:
            term = self._number(factor)
            for index in indices:
                term = builder.apply(arith.MUL, term, builder.cast(self._known_to_host(index), dtypes.int64))
            total = builder.apply(arith.ADD, total, term)
        return total

    def _known_to_host(self, index: int) -> Value:
        """An argument, or for an index below zero a size of the grid, as `on_host` numbers them."""
        if index < 0:
            return self.builder.value(tt.NUM_PROGRAMS, [], scalar(dtypes.int32), axis=index + GRID_AXES)
        return self.builder.kernel.body.arguments[index]
