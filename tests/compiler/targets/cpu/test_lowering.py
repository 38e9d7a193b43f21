"""Each way in which native code may take an access or a loop gives the interpreter's result, and says which it took."""

import json
import re
import textwrap

import numpy as np
import pytest
from typer.testing import CliRunner

import tilekit
import tilekit.language as tl
from tests.properties.sources import imported
from tilekit.cli import build_app
from tilekit.ide.catalogues import FileCatalogue
from tilekit.inspection.catalogue import Choice

HEADER = """
import tilekit
import tilekit.language as tl

@tilekit.jit
def kernel(x, out, table, n, one):
    i, r, c = tl.arange(0, 256), tl.arange(0, 32)[:, None], tl.arange(0, 16)[None, :]
"""
# Some lines of a kernel, and words that a remark on it must hold.
KERNELS = {
    "ragged": ("tl.store(out + i, tl.load(x + i, i < n, 5.0) * 2, i < n + 9)", "if its mask is on from the start"),
    "masked at the start": ("tl.store(out + i, tl.load(x - n + i, i >= n, 5.0), 3 * i > n)", "one range check"),
    "backwards": ("tl.store(out + i, tl.load(x + n - i, n - i >= 0))", "-4 bytes apart"),
    "padding that differs": ("tl.store(out + i, tl.load(x + i, i < n, i * 1.0))", "one range check"),
    "transposed": ("tl.store(out + c * 40 + r, tl.load(x + r * n + c, c < 13), r < 27)", "160 bytes apart"),
    "wrapping rows": ("tl.store(out + r * 16 + c, tl.load(x + (r + 60) % n * 16 + c))", "no index wraps round"),
    "wrapping columns": ("tl.store(out + r * 16 + c, tl.load(x + r + (c + 60) % n * 32))", "128 bytes apart"),
    "rows from a table": ("tl.store(out + r * 16 + c, tl.load(x + tl.load(table + r) + c))", "by lines"),
    "a triangle": ("tl.store(out + r * 16 + c, tl.load(x + r * 16 + c, r > c, 5.0), r != c)", "one range check"),
    "a gather": ("tl.store(out + i, tl.load(x + tl.load(table + i), i % 3 != 0))", "list of its addresses"),
    "a mask from data": ("v = tl.load(x + i); tl.store(out + i, v, v > 0)", "addresses or masks are made of it"),
    "either tensor": ("tl.store(out + i, tl.load(tl.where(i % 2 == 0, x, out) + i + one))", "one range check"),
    "off elements that wrap": ("tl.store(out + i, tl.load(x + i * (one << 24), i < 1, 5.0))", "last stride is 1"),
    "three axes": (
        "at = r[:, :, None] * 64 + c[:, :, None] * 4 + tl.arange(0, 4); tl.store(out + at, tl.load(x + at, at < 900))",
        "by planes",
    ),
    "shifted in place": ("tl.store(x + i + 3, tl.load(x + i) + 1)", "stored meanwhile lies elsewhere"),
    "read before an atomic": ("v = tl.load(x + i); tl.atomic_add(x + i, 1.0); tl.store(out + i, v)", "makes a copy"),
    "padding in a sum": (
        "v = tl.load(x + i, i < n, 3.0); w = v * v * v + v; tl.store(out + i, w + tl.sum(w) + tl.min(v))",
        "skips the padding",
    ),
    "tiles that change places": (
        "a = tl.load(x + i); b = a * 2\nfor _ in range(n % 8): a, b = b + 1, a - b\ntl.store(out + i, a + 3 * b)",
        "the loop carries it",
    ),
    "an accumulator that is transposed": (
        "p = table + c.T * 16 + c; a = tl.load(p)\nfor _ in range(n % 8): a = a.T + a * c\ntl.store(p, a)",
        "the loop carries it",
    ),
    "a store that reaches another tensor": (
        "v = tl.load(x + i); tl.store(out + (x.to(tl.int64) - out.to(tl.int64)) // 4 + i, 0.0); tl.store(out + i, v)",
        "makes a copy",
    ),
    "a long chain": (
        "v = tl.load(table + i)\nfor k in tl.static_range(400): v = v * 3 ^ k\ntl.store(table + i, v)",
        "a long chain",
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_the_result_is_the_interpreters(name, tmp_path):
    body, words = KERNELS[name]
    kernel, results = imported(tmp_path / "kernel.py", HEADER + textwrap.indent(body, "    ")).kernel, []
    for backend in ("interpret", "cpu"):
        random = np.random.default_rng(0)
        x, out = random.integers(-9, 9, (2, 4096)).astype(np.float32)
        arrays = x.copy(), out.copy(), random.integers(0, 2000, 256).astype(np.int32)
        with tilekit.use_backend(backend):
            compiled = kernel[(1,)](*arrays, 67, 2)
        results.append(np.concatenate(arrays))
    np.testing.assert_array_equal(results[1], results[0])
    remarks = [each.message for each in compiled.new_compilation("cpu").remarks]
    assert any(words in each for each in remarks), remarks


@tilekit.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    columns = tl.arange(0, BLOCK)
    row = tl.load(x + columns, columns < n, -float("inf"))
    weights = tl.exp(row - tl.max(row))
    tl.store(out + columns, weights / tl.sum(weights), columns < n)


def test_the_code_does_not_grow_with_the_tile():
    x = np.zeros(1, np.float32)
    small, large = (softmax.warmup(x, x, 9, size, grid=(1,)).new_compilation("cpu") for size in (1 << 13, 1 << 20))
    assert len(small.lines("llir")) == len(large.lines("llir"))


@tilekit.jit
def hadamard(x, STAGES: tl.constexpr):
    tile = tl.load(x + tl.arange(0, 1 << STAGES))
    for _ in tl.static_range(STAGES):
        even, odd = tl.split(tl.reshape(tile, (1 << STAGES - 1, 2)))
        tile = tl.reshape(tl.trans(tl.join(even + odd, even - odd)), (1 << STAGES,))
    tl.store(x + tl.arange(0, 1 << STAGES), tile)


def test_each_stage_of_butterflies_is_computed_once():
    x = np.zeros(1 << 18, np.int32)
    x[1] = 1
    with tilekit.use_backend("cpu"):  # both tiles are long enough to be loops, however wide the vectors are
        short, long = hadamard.warmup(x, 9, grid=(1,)), hadamard[(1,)](x, 18)
    assert x.tolist() == [1, -1] * (1 << 17)
    assert len(long.new_compilation("cpu").lines("llir")) < 3 * len(short.new_compilation("cpu").lines("llir"))


@tilekit.jit
def total(x, out, n, BLOCK: tl.constexpr):
    tl.store(out, tl.sum(tl.load(x + tl.arange(0, BLOCK), tl.arange(0, BLOCK) < n, 0.1)))


@pytest.mark.parametrize("count", [1 << 20, 70_001])
def test_a_long_sum_is_accurate(count):
    x, out = np.full(count, 0.1, np.float32), np.zeros(1, np.float32)
    with tilekit.use_backend("cpu"):
        total[(1,)](x, out, count, 1 << 20)
    assert out[0] == pytest.approx(0.1 * 2**20, rel=1e-5)


def test_the_assembly_and_the_remarks_are_linked_to_source():
    result = CliRunner().invoke(build_app(), ["compile", f"{__file__}::softmax", "--target", "cpu", "--format", "json"])
    listing, first = json.loads(result.stdout), softmax.fn.__code__.co_firstlineno
    assert [each["name"] for each in listing["stages"]] == ["ttir", "ttcir", "llir", "asm"]
    divisions = [each for each in listing["stages"][-1]["lines"] if "vdivps" in each["text"] or "fdiv" in each["text"]]
    assert {each["source"][0]["line"] for each in divisions} == {first + 5}
    kept = [each for each in listing["remarks"] if "`weights` is kept in memory" in each["message"]]
    assert [(each["line"], each["kind"]) for each in kept] == [(first + 4, "fusion")]


def test_bisect_runs_each_pass_and_then_the_native_code():
    arguments = ["bisect", f"{__file__}::softmax", "--target", "cpu", "--arg", "n=9", "--arg", "BLOCK=16"]
    result = CliRunner().invoke(build_app(), arguments)
    assert result.exit_code == 0
    assert re.search(r"ttcir +expand-polynomials +agrees.*asm +lowering and LLVM +agrees", result.output, re.DOTALL)


def test_the_inspector_has_every_stage_and_the_workspace():
    inspection = FileCatalogue(__file__).inspect_fully(Choice("softmax", target="cpu"))
    assert list(inspection.stages) == ["ttir", "ttcir", "llir", "asm"] and not inspection.problems
    assert any("bytes for each thread" in row.text for row in inspection.resources.rows)
    assert any("skips the padding" in note.message for note in inspection.notes)
