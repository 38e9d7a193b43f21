"""Put the chosen layouts into the IR, with a conversion wherever a tile is wanted in a layout that it lacks."""

from __future__ import annotations

from tilekit.compiler.analysis.accesses import is_only_an_index
from tilekit.compiler.analysis.alignment import Patterns
from tilekit.compiler.analysis.slices import loops_in_program
from tilekit.compiler.dialects import arith, scf, ttg
from tilekit.compiler.ir import Block, Builder, Kernel, Op, RemarkKind, Value
from tilekit.compiler.layout import RegisterLayout
from tilekit.compiler.passes.layouts.access_remarks import explain_access
from tilekit.compiler.passes.layouts.choice import LayoutChoice, Version, is_tile
from tilekit.compiler.passes.layouts.coalescing import Coalescing


def assign_layouts(kernel: Kernel) -> None:
    """Decide which thread holds each element of each tile, and how wide each access is."""
    _Assignment(kernel).block(kernel.body)


def _mark_runs(op: Op, patterns: Patterns) -> None:
    """A comparison or a division is made once for each run in which its result stays the same, or counts up."""
    if op.kind in (arith.CMP, arith.DIV, arith.REM) and op.result.type.shape and op.operands[0].type.dtype.is_int():
        pattern = patterns[op.result]
        runs = tuple(each.contiguity if op.kind is arith.REM else each.constancy for each in pattern.axes)
        if max(runs) > 1 and (not pattern.is_assumed or is_only_an_index(op.result)):
            op.attrs["run"] = runs.index(max(runs)), max(runs)


class _Assignment:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self.builder, self.coalescing = kernel, Builder(kernel), Coalescing(kernel)
        self.versions = LayoutChoice(kernel, self.coalescing).versions
        self.made: dict[tuple[Value, RegisterLayout], Value] = {}
        for op in kernel.walk():
            _mark_runs(op, self.coalescing.patterns)
        for op in filter(self.versions.__contains__, self.coalescing.accesses):
            explain_access(op, self.coalescing, self.versions[op][0].operands[0])

    def block(self, block: Block) -> None:
        unwanted = []
        for op in block:
            versions = self.versions.get(op)
            if versions is None:
                unwanted += [op] if any(map(is_tile, op.results)) else []
                continue
            for version in versions[1:]:
                self._apply(op, self.builder.before(op).clone(op, {}), version)
            self._apply(op, op, versions[0])
            if not op.kind.scalar_blocks:
                for nested in op.blocks:
                    self.block(nested)
        for op in reversed(unwanted):
            op.erase()

    def _apply(self, original: Op, op: Op, version: Version) -> None:
        pairs = zip(op.operands, version.operands, strict=True)
        op.set_operands([self._in_layout(value, layout, op) if layout else value for value, layout in pairs])
        for index, layout in enumerate(version.results):
            if layout is not None:
                carries = op.kind.loop
                for value in scf.slot_values(op, index) if carries else [op.results[index]]:
                    value.type = value.type.with_layout(layout)
                self.made[original.results[index], layout] = op.results[index]
        if original in self.coalescing.accesses:
            op.attrs["axis"] = self.coalescing.accesses[original].order[0]
            op.attrs["width"] = self.coalescing.width(original, op.operands[0].type.distribution)
            if original in self.coalescing.ragged and op.attrs["width"] > 1:
                op.attrs["ragged"] = True
        for name in ("layout", "left", "right", "preferred"):
            op.attrs.pop(name, None)

    def _in_layout(self, value: Value, layout: RegisterLayout, user: Op) -> Value:
        if value.type.layout == layout:
            return value
        if (value, layout) not in self.made:
            builder = self.builder.after_definition(value)
            convert = builder.create(ttg.CONVERT, [value], [value.type.with_layout(layout)])
            convert.result.name = value.name
            self.made[value, layout] = convert.result
            self._explain(convert, user)
        return self.made[value, layout]

    def _explain(self, convert: Op, user: Op) -> None:
        (value,), target = convert.operands, convert.result.type.distribution
        if value.type.distribution.threads == target.threads:
            return
        line = self.kernel.origins[user.origin].span.line
        asker = "the loop or branch" if user.kind.terminator or user.blocks else f"`{user.kind.name.partition('.')[2]}`"
        name = f"`{value.name}`" if value.name else f"this {value.type}"
        in_loop = bool(loops_in_program(convert))
        message = f"{name} changes layout through shared memory, for {asker} on line {line}"
        self.kernel.remark(
            convert,
            message + (", in every iteration of a loop" if in_loop else ""),
            missed=in_loop,
            kind=RemarkKind.LAYOUT_CONVERSION,
        )
