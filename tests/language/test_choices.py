"""Pointers, block pointers and descriptors that are made differently on two paths."""

import textwrap

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tests.conformance.cases import grid2
from tests.properties.sources import imported
from tilekit.ide import Workspace, analyse

KERNEL = """
import tilekit
import tilekit.language as tl

@tilekit.jit
def returned(free, fixed, host, eight, one, turns):
    if turns > 1:
        return {second}
    return {first}

@tilekit.jit
def kernel(free, fixed: tl.const, host, eight, one, turns, out):
{choice}
    {use}
"""
CHOICES = {
    "for": "v = {first}\nfor turn in range(1, turns):\n    v = {second}",
    "while": "v = {first}\nwhile turns > 1:\n    v, turns = {second}, turns - 1",
    "nested": "v = {first}\nfor i in range(turns):\n  for j in range(i):\n    if j == 0:\n      v = {second}",
    "if": "v = {first}\nif turns > 1:\n    v = {second}",
    "conditional": "v = {second} if turns > 1 else {first}",
    "return": "v = returned(free, fixed, host, eight, one, turns)",
}
FREE = np.arange(64, dtype=np.float32).reshape(8, 8)
FIXED, HOST = FREE + 100, FREE + 200
LANES = "tl.arange(0, 4)[:, None] * 4 + tl.arange(0, 4)"


def block(base, strides):
    return f"tl.make_block_ptr({base}, (4, 4), {strides}, (0, 0), (4, 4), (1, 0))"


def descriptor(base, stride, rows=4, padding="zero"):
    return f"tl.make_tensor_descriptor({base}, ({rows}, 4), ({stride}, 1), (4, 4), {padding!r})"


def padded(fill):
    return np.vstack([FREE[:2, :4], np.full((2, 4), fill)])


CORNER, PACKED = FREE[:4, :4], FREE[:2].reshape(4, 4)
# How to read `v`; then its two values, each with what is read through it.
PAIRS = {
    "constant strides": ("tl.load(v)", block("free", "(4, 1)"), PACKED, block("free", "(1, 4)"), PACKED.T),
    "a stride of 1": (
        "tl.load(v)",
        block("free", "(eight, 1)"),
        CORNER,
        block("fixed", "(one, eight)"),
        CORNER.T + 100,
    ),
    "a wider stride": (
        *("tl.load(v)", block("free", "(eight, 1)"), CORNER),
        *(block("free", "(eight.to(tl.int64) // 2, 1)"), PACKED),
    ),
    "descriptors": ("v.load([0, 0])", descriptor("free", 4), PACKED, "host", HOST[:4, :4]),
    "paddings": (
        *("v.load([0, 0])", descriptor("free", 8, 2), padded(0)),
        *(descriptor("free", "eight", 2, "nan"), padded(np.nan)),
    ),
    "const second": (f"tl.load(v + {LANES})", "free", PACKED, "fixed", PACKED + 100),
    "const in a tuple": (f"tl.load(v[0] + {LANES}) * v[1]", "(fixed, one)", PACKED + 100, "(free, eight)", PACKED * 8),
}


def source(choice, first, second, use):
    return KERNEL.replace("{choice}", textwrap.indent(choice, "    ")).format(first=first, second=second, use=use)


@pytest.fixture
def launched(tmp_path):
    def launch(text, *turns):
        kernel, outputs = imported(tmp_path / "k.py", text).kernel, np.zeros((len(turns), 4, 4), np.float32)
        for count, out in zip(turns, outputs, strict=True):
            kernel[(1,)](FREE, FIXED, tilekit.TensorDescriptor.from_tensor(HOST, [4, 4]), 8, 1, count, out)
        return outputs

    return launch


def check_both_paths(launched, choice, pair):
    read, first, first_values, second, second_values = PAIRS[pair]
    text = source(choice, first, second, f"tl.store(out + {LANES}, {read})")
    np.testing.assert_array_equal(launched(text, 0, 3), [first_values, second_values])


@pytest.mark.parametrize("pair", PAIRS)
@pytest.mark.parametrize("choice", CHOICES)
def test_each_path_reads_through_its_own(launched, backend, choice, pair):
    check_both_paths(launched, CHOICES[choice], pair)


def test_where_chooses_between_const_and_plain(launched, backend):
    check_both_paths(launched, "v = tl.where(turns > 1, {second}, {first})", "const second")


@pytest.mark.parametrize("choice", [*CHOICES.values(), "v = tl.where(turns > 1, {second}, {first})"])
@pytest.mark.parametrize("order", [("free", "fixed"), ("fixed", "free")])
def test_nothing_is_stored_through_what_may_be_const(launched, choice, order):
    with pytest.raises(tilekit.CompilationError, match="const-pointer"):
        launched(source(choice, *order, "tl.store(v, 0)"), 0)


def test_a_change_that_takes_several_turns_to_arrive(launched, backend):
    choice = "u, v, w = {first}, {first}, {first}\nfor turn in range(turns):\n    v, w, u = w, u, {second}"
    check_both_paths(launched, choice, "constant strides")


@pytest.mark.parametrize("other", [block("free", "(4, 1)").replace("(4, 4), (1", "(4, 8), (1"), descriptor("free", 4)])
def test_a_block_keeps_its_kind_and_shape(launched, other):
    with pytest.raises(tilekit.CompilationError, match="loop-type"):
        launched(source(CHOICES["for"], block("free", "(4, 1)"), other, "pass"), 0)


@pytest.mark.parametrize("choice", CHOICES)
def test_the_editor_accepts_a_block_pointer_made_again(tmp_path, choice):
    read, first, _, second, _ = PAIRS["a stride of 1"]
    (tmp_path / "k.py").write_text(source(CHOICES[choice], first, second, f"tl.store(out + {LANES}, {read})"))
    assert not analyse(Workspace(), str(tmp_path / "k.py")).diagnostics


@tilekit.jit
def product_of_pieces(a, b, out, width, turns, IS_DESCRIPTOR: tl.constexpr):
    total = tl.zeros((64, 64), tl.float32)
    if IS_DESCRIPTOR:
        left = tl.make_tensor_descriptor(a, (64, 64), (64, 1), (64, 64))
    else:
        left = tl.make_block_ptr(a, (64, 64), (64, 1), (0, 0), (64, 64), (1, 0))
    for turn in range(turns):
        right = tl.load(b + turn * 4096 + grid2(64, 64))
        if IS_DESCRIPTOR:
            total = tl.dot(left.load([0, 0]), right, total)
            left = tl.make_tensor_descriptor(a + turn * 64, (64, 64), (width, 1), (64, 64))
        else:
            total = tl.dot(tl.load(left), right, total)
            left = tl.make_block_ptr(a + turn * 64, (64, 64), (1, width), (0, 0), (64, 64), (0, 1))
    tl.store(out + grid2(64, 64), total)


@pytest.mark.parametrize("is_descriptor", [False, True])
def test_a_pipelined_loop_follows_strides_that_change(backend, is_descriptor):
    a, b = np.random.default_rng(0).integers(-2, 3, (2, 4, 64, 64)).astype(np.float16)
    out, pieces = np.zeros((64, 64), np.float32), np.split(a.reshape(64, 256), 4, axis=1)
    product_of_pieces[(1,)](a, b, out, 256, 4, is_descriptor)
    lefts = [a[0], *(piece if is_descriptor else piece.T for piece in pieces[:3])]
    np.testing.assert_array_equal(out, (np.array(lefts, np.float32) @ b).sum(0))


def test_join_pairs_const_with_plain(launched, backend):
    check_both_paths(launched, "u, w = tl.split(tl.join({first}, {second}))\nv = w if turns > 1 else u", "const second")


@tilekit.jit
def counts_with_a_used_name(out, turns):
    place = tl.program_id(0)
    for _ in range(turns):
        for place in tl.static_range(2):
            tl.store(out + place, 1)
    tl.store(out + place, 2)


def test_a_static_counter_that_hides_a_run_time_name_is_named_as_the_cause():
    with pytest.raises(tilekit.CompilationError, match="give that counter a name of its own"):
        counts_with_a_used_name[(1,)](np.zeros(2, np.int32), 2)
