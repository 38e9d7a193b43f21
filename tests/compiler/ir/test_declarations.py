"""Ops are held to the operands and attributes that they declare."""

import inspect
import re

import pytest

import tilekit.language as tl
from tilekit.compiler.dialects import scf, tt
from tilekit.compiler.ir.opdef import REGISTRY, Operands
from tilekit.compiler.ir.parser import parse_kernel
from tilekit.compiler.standalone import run_on_text
from tilekit.errors import TilekitError
from tilekit.plugins import Attribute, Plugin


def kernel_of(*lines):
    return "\n".join(["kernel @k(%x: ptr<int32>, %n: int32, %size: int64, %on: int1) {", *lines, "}"])


def op_of(*lines):
    kernel = parse_kernel(kernel_of(*lines))
    return kernel.body.last, *kernel.body.arguments


def assert_refused(line, words):
    with pytest.raises(TilekitError, match=rf"k\.ttir:2:.*{re.escape(words)}"):
        run_on_text(kernel_of(line), "k.ttir", [])


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("%v = tt.load %x {volatlie = True} : int32", "has no attribute `volatlie`; did you mean `volatile`?"),
        ("%v = arith.and %n, %n {fast = True} : int32", "has no attribute `fast`; it takes none"),
        ("%v = tt.load %x {volatile = 'no'} : int32", "needs bool for `volatile`, not 'no'"),
        ("%v = tt.range {start = True} : int32[4]", "needs int for `start`, not True"),
        ("%v = tt.hint %n {divisibility = 16} : int32", "needs [int, ...] for `divisibility`, not 16"),
        ("%v = tt.hint %n {divisibility = [1.5]} : int32", "needs [int, ...] for `divisibility`"),
        ("%v = tt.program_id {axis = 3} : int32", "needs one of 0, 1, 2 for `axis`, not 3"),
        ("%v = arith.cmp %n, %n : int1", "needs the attribute `predicate`"),
        ("tt.store %x", "takes the operands (pointers, value, mask?), but is given 1"),
        ("%v = tt.load %x, %on, %n, %n : int32", "takes the operands (pointers, mask?, other?), but is given 4"),
        ("tt.barrier %n", "takes no operands, but is given 1"),
    ],
)
def test_the_verifier_refuses(line, words):
    assert_refused(line, words)


def test_a_parameters_attribute_is_checked_too():
    with pytest.raises(TilekitError, match="did you mean `divisibility`"):
        parse_kernel("kernel @k(%n: int32 {divisibilty = 16}) {\n}")


def test_a_plugin_may_leave_a_dotted_note_on_any_op():
    text, _ = run_on_text(kernel_of("tt.store %x, %n {mine.seen = True}"), "k.ttir", [])
    assert "{mine.seen = True}" in text


def test_a_plugins_op_is_open_unless_it_declares_attributes(monkeypatch):
    monkeypatch.setattr("tilekit.plugins.plugin.EXTENSIONS", {})
    plugin = Plugin("declaring")
    kinds = plugin.op("open", ""), plugin.op("closed", "", attributes={"limit": Attribute(float)})
    try:
        text, _ = run_on_text(kernel_of("%v = declaring.open %n, %n {limt = 1} : int32"), "k.ttir", [])
        assert "{limt = 1}" in text
        assert_refused("%v = declaring.closed %n {limt = 1.0} : int32", "did you mean `limit`?")
    finally:
        for kind in kinds:
            del REGISTRY[kind.name]


def test_each_access_knows_its_pointer_and_its_mask():
    ordering = "sem = 'relaxed', scope = 'gpu'"
    for line, is_masked in {
        "%v = tt.load %x : int32": False,
        "%v = tt.load %x, %on, %n : int32": True,
        "tt.store %x, %n": False,
        "tt.store %x, %n, %on": True,
        f"%v = tt.atomic %x, %n, %on {{kind = 'add', {ordering}}} : int32": True,
        f"%v = tt.atomic_cas %x, %n, %n {{{ordering}}} : int32": False,
        "%v = tt.block_load %x, %size, %size, %n {checked = [0], padding = 'zero'} : int32[4]": False,
    }.items():
        op, x, _, _, on = op_of(line)
        assert (op.pointer, op.mask) == (x, on if is_masked else None), line


def test_operands_after_a_group_are_counted_from_the_end():
    op, x, n, size, _ = op_of("%t = tt.splat %n : int32[4]", "tt.block_store %x, %size, %size, %n, %t {checked = []}")
    assert op.variadic("axes") == (size, size, n)
    assert op.operand("value").made_by(tt.SPLAT)
    assert (op.position("axes"), op.position("value")) == (1, 4)
    op.set_operand("value", n)
    assert op.operands == (x, size, size, n, n)


@pytest.mark.parametrize("declaration", ["a? b", "*a *b", "*a b?"])
def test_an_ambiguous_declaration_is_refused(declaration):
    with pytest.raises(ValueError, match="one `\\*group`"):
        Operands(declaration)


def test_a_loop_declares_every_hint_of_tl_range():
    hints = set(scf.FOR.attributes) - {"over_programs"}  # which only a pass sets
    assert hints == set(inspect.signature(tl.range).parameters) - {"arg1", "arg2", "step"}
