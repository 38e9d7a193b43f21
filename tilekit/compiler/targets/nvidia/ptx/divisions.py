"""Divisions of 64-bit integers, which mostly take an index apart and would fit in 32 bits.

A GPU divides by inverting the divisor, and at 64 bits that is a subroutine. LLVM tests each element for whether 32 bits
will do, but behind a branch each, they cannot share the inverse. Here one test serves all of a thread's elements.
"""

from __future__ import annotations

from functools import reduce

from tilekit.compiler.dialects import arith
from tilekit.compiler.ir import Op
from tilekit.compiler.lowering.elementwise import starts_of_runs
from tilekit.compiler.lowering.llvm import Code, Ref
from tilekit.compiler.lowering.state import Refs


def divide_ahead(code: Code, op: Op, operands: tuple[Refs, ...]) -> None:
    """Work out the quotients and remainders that the shared rule for `op` is about to ask `code` for."""
    dtype = op.result.type.dtype
    if dtype.primitive_bitwidth < 64 or arith.constant_of(op.operand("right")) is not None:
        return
    sign = "s" if dtype.is_int_signed() else "u"
    pairs = dict.fromkeys(zip(*starts_of_runs(op, operands)[0], strict=True))
    wanted = {
        f"{sign}{name} i64 {left}, {right}": (name, left, right)
        for left, right in pairs
        for name in ("div", "rem")
        if right != 0 and not code.knows(f"{sign}{name} i64 {left}, {right}")
    }
    if not wanted or len({right for _, right in pairs}) == len(pairs):
        return
    numbers = dict.fromkeys(each for pair in pairs for each in pair)
    all_bits = reduce(lambda one, other: code.pure(f"or i64 {one}, {other}"), numbers)
    narrow, wide, done = map(code.new_label, ("narrow", "wide", "done"))
    code.do(f"br i1 {code.pure(f'icmp ult i64 {all_bits}, {1 << 32}')}, label %{narrow}, label %{wide}")
    arms = []
    for label in (narrow, wide):
        code.start(label)
        with code.scope():
            arms.append(
                [_in_32_bits(code, *how) if label == narrow else code.pure(text) for text, how in wanted.items()]
            )
        code.do(f"br label %{done}")
    code.start(done)
    for text, quick, slow in zip(wanted, *arms, strict=True):
        code.learn(text, f"phi i64 [{quick}, %{narrow}], [{slow}, %{wide}]")


def _in_32_bits(code: Code, name: str, left: Ref, right: Ref) -> Ref:
    left, right = (code.resize(each, "i64", "i32") for each in (left, right))
    return code.resize(code.pure(f"u{name} i32 {left}, {right}"), "i32", "i64")
