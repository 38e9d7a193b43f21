"""Fixes that guess at the intent. «wrong¦right» marks what one changes; after it, the kernel must check clean."""

import re

import pytest

from tests.ide.check.samples import IMPORTS, analysed, page_examples, problems
from tilekit.ide.check.autofix.applying import edited
from tilekit.ide.codes import WARNINGS

KERNEL = """@triton.jit
def kernel(p, q, h, at, M, N, BM: tl.constexpr, BN: tl.constexpr):
    rows, cols = tl.arange(0, BM), tl.arange(0, BN)
    {}

def run(size, height, width):
    p, q = torch.empty(size), torch.empty(size)
    h, at = torch.empty(size, dtype=torch.float16), torch.empty(size, dtype=torch.int32)
    kernel[(1,)](p, q, h, at, height, width, BM=16, BN={})
"""
TILE = "x = tl.load(p + rows[:, None] * N + cols[None, :]); "
HALF = "y = tl.load(h + rows[:, None] * N + cols[None, :]); "
STORE = "; tl.store(q + cols, x, mask=cols < N)"
LIVE = "(rows[:, None] < M) & (cols[None, :] < N)"
MARK = re.compile(r"«(.*?)¦(.*?)»", re.DOTALL)


def kernel(body, block=32):
    return IMPORTS + KERNEL.format(body.replace("; ", "\n    "), block)


def assert_mends(marked):
    wrong, right = MARK.sub(r"\1", marked), MARK.sub(r"\2", marked)
    fix = problems(analysed(wrong))[0].fix
    assert fix and not fix.safe_because
    assert edited(wrong, fix.edits) == right
    assert problems(analysed(right)) == []


@pytest.mark.parametrize("block", [32, 16], ids=["shape-mismatch", "square-tile"])
@pytest.mark.parametrize(
    "body",
    [
        TILE + "x = x * tl.rsqrt(tl.sum(x * x, axis=1))«¦[:, None]»",
        TILE + "top = tl.max(x, 1); x = top«¦[:, None]» - x",
        TILE + "x /= tl.sum(x, 1)«¦[:, None]»",
        TILE + "x = x - tl.max(x, 1)[«None, :¦:, None»]",
        TILE + "x = tl.where(rows«¦[:, None]» < M, x, 0.0)",
        TILE + "x = x * (tl.sum(x, 1) + tl.max(x, 1))«¦[:, None]»",
        TILE + "x = x + -x.max(axis=1)«¦[:, None]»",
    ],
)
def test_a_vector_is_put_on_its_axis(body, block):
    assert_mends(kernel(body, block))


def test_a_vector_is_put_on_its_axis_where_the_host_fits_the_tile_to_a_row():
    assert_mends(kernel(TILE + "x = x * tl.rsqrt(tl.sum(x * x, axis=1))«¦[:, None]»", "triton.next_power_of_2(width)"))


@pytest.mark.parametrize(
    "body",
    [
        "offsets = cols«¦[None, :]» + rows«¦[:, None]» * N",
        "x = tl.load(p + rows«¦[:, None]» * N + cols[None, :])",
        "live = (rows«¦[:, None]» < M) & (cols[None, :] < N)",
        "live = rows«¦[:, None]» >= cols«¦[None, :]»",
        TILE + "o = cols«¦[None, :]» * M + rows«¦[:, None]» * N",
        TILE + "tl.atomic_max(q + rows[:, None] + cols[None, :] * 0, x, mask=rows«¦[:, None]» < 9)",
        "x = tl.zeros([2, BM, BN], tl.float32); x -= tl.max(x, 1)«¦[:, None, :]»",
        "half«¦: tl.constexpr» = BN // 2; x = tl.arange(0, half)",
        "x = tl.arange(0, BN «/¦//» 2)",
        "x = tl.sum(tl.load(p + cols), axis=«1¦0»)",
        "x = tl.load(p + cols).sum(«-2¦0»)",
        "x = tl.load(h + cols)«¦.to(tl.float32)».exp()",
        "x = tl.sigmoid(tl.load(h + cols)«¦.to(tl.float32)»)",
        "x = tl.load(p + (cols  # a / b;     «/¦//» 2))",
        "x = «0¦tl.zeros([BN], tl.float32)»; for i in range(N):;     x += tl.load(h + cols)",
        "x = «0¦0.0»; if N > 1:;     x = tl.load(p)",
        "if N > 1:;     x = tl.load(p + cols); else:;     x = «0.0¦tl.zeros([BN], tl.float32)»",
        "tl.store(«1.0, q¦q, 1.0»)",
        TILE + HALF + "x = tl.dot(x«¦.to(y.dtype)», y.T)",
        TILE + "k = tl.zeros((64, BN), tl.float32); x = tl.dot(x, k«¦.T»)",
        HALF + "x = tl.sqrt(y«¦.to(tl.float32)»)",
        "half = cols «/¦//» 2; x = tl.load(p + half)",
        "x = tl.load(p + «at¦tl.load(at)»)",
        "x = «0¦0.0»; for i in range(N):;     x += tl.load(p + i)",
        "x = «1.0¦tl.full([BN], 1.0, tl.float32)»; for i in range(N):;     x *= tl.load(p + cols)",
        "x = tl.load(h + cols); if N > 1:;     x = tl.load(p + cols)«¦.to(x.dtype)»",
        "x = «torch¦tl».exp(tl.load(p + cols))",
        "x = tl.load(p + cols); y = 1 / «tl.mean(x, 0)¦(tl.sum(x, axis=0) / x.shape[0])»",
        "x = «tl.relu(tl.load(p))¦tl.maximum(tl.load(p), 0)»",
        "x = tl.load(p + cols); «x[x < 0] = 1¦x = tl.where(x < 0, 1, x)»",
        "x = tl.load(p + cols); «if x < 0:  # flip;     x = -x¦# flip; x = tl.where(x < 0, -x, x)»",
        "x = tl.load(p + cols); y = «x if x > 0 else 0.0¦tl.where(x > 0, x, 0.0)»",
        "x = tl.load(p + cols«, other=0.0¦»)",
        "x = tl.load(;     p + cols,; «    other=0.0,; ¦»)",
        "x = tl.load(p + cols, «boundary_check=(0,)¦mask=cols < N, other=0.0»)" + STORE,
        "w = tl.make_block_ptr(p, (N,), (1,), (0,), (BN,), (0,)); "
        'x = tl.load(w, «mask=cols < N, other=0¦boundary_check=(0,), padding_option="zero"»)',
    ],
)
def test_an_error_is_mended(body):
    assert_mends(kernel(body))


@pytest.mark.parametrize(
    "line",
    [
        "y = «x ** 2¦x * x» + 1",
        "y = 1 / «(x + 1) ** 2¦((x + 1) * (x + 1))»",
        "y = «(x + 1) ** -0.5¦tl.rsqrt(x + 1)»",
        TILE + "y = «x @ x.T¦tl.dot(x, x.T)»",
        "y = «0 < x <= 1¦(0 < x) & (x <= 1)»",
        "y = «cols < N & x > 0¦(cols < N) & (x > 0)»",
        "y = «p[cols]¦tl.load(p + cols)»",
        "y = «p[cols & 1]¦tl.load(p + (cols & 1))»",
        "«q[cols] = x¦tl.store(q + cols, x)»",
        "«x[x < 0] *= 0.5 + M¦x = tl.where(x < 0, x * (0.5 + M), x)»",
        "«x[x < 0] = -x[x < 0]¦x = tl.where(x < 0, -x, x)»",
        "«if x > 1:;     x -= 1; elif x < 0:;     x = 0.0¦x = tl.where(x > 1, x - 1, tl.where(x < 0, 0.0, x))»",
        "y = 2 * «(x if x > 0 else -x)¦tl.where(x > 0, x, -x)»",
        "y = «torch.sum(x, dim¦tl.sum(x, axis»=0)",
        "y = «torch.max¦tl.maximum»(x, -x)",
        "y = «tl.max¦tl.maximum»(x, 0.0)",
        "y = «tl.min¦tl.minimum»(x, -x)",
        "y = «tl.max¦tl.maximum»(tl.sum(x), tl.max(x))",
        "y = «float(cols + 1)¦(cols + 1).to(tl.float32)»",
        "y = «int(x)¦x.to(tl.int32)»",
        "tl.store(q + cols, x, mask=x > 0«, other=0.0¦»)",
        "y = «torch.relu(x)¦tl.maximum(x, 0)»",
        "y = x.«half()¦to(tl.float16)»",
        TILE + "y = x.«t()¦T»",
        "y = x.«size(0)¦shape[0]»",
        "y = x.to(«torch.long¦tl.int64»)",
        "y = x.to(«'float16'¦tl.float16»)",
        "y = x.to(tl.«float¦float32»)",
        'y = -«tl.inf¦float("inf")»',
        "y = «tl.ones([BN], dtype=tl.int8)¦tl.full([BN], 1, tl.int8)»",
        "y = tl.arange(«¦0, »BN)",
        "y = tl.program_id(«¦0»)",
        "y = tl.zeros([BN]«¦, dtype=tl.float32»)",
        "y = tl.zeros(«BN¦[BN]», tl.float32)",
        "y = tl.zeros(«BM, BN¦[BM, BN]», dtype=tl.float16)",
        "y = tl.zeros(«2, BM, BN // 2¦[2, BM, BN // 2]», tl.float16)",
        "y = tl.zeros(«BM, BN¦[BM, BN], dtype=tl.float32»)",
        "s = N * BN; y = «tl.arange(s, s + BN)¦s + tl.arange(0, BN)»",
        "s = N * BN; e = BN + s; y = 2 * «tl.arange(s, e)¦(s + tl.arange(0, BN))»",
        "y = «tl.arange(N * BN, (N + 1) * BN)¦N * BN + tl.arange(0, BN)»",
        "y = «tl.arange(N << 1, (N << 1) + 8)¦(N << 1) + tl.arange(0, 8)»",
        "y = «¦tl.»abs(x) + «¦tl.»abs(-x)",
        "offsets = cols; y = «ofsets¦offsets» + «ofsets¦offsets»",
        "«¦x = »x.to(tl.float16)",
        "x «==¦=» x * 2",
    ],
)
def test_what_was_written_as_for_pytorch_is_mended(line):
    assert_mends(kernel(f"x = tl.load(p + cols); {line}"))


@pytest.mark.parametrize(
    "body",
    [
        "o = M + cols; live = o < N; x = tl.load(p + M + cols«¦, mask=live, other=0.0»); tl.store(q + o, x, live)",
        "live = cols < N; tl.store(q, tl.sum(tl.load(p + cols«¦, mask=live, other=0.0»)))",
        "x = tl.load(pointer=p + cols«¦, mask=cols < N, other=0.0»); tl.store(q + cols, x, mask=N > cols)",
        "x = tl.load(p + cols.to(tl.int64) * M, mask=«None¦cols < N, other=0.0»)" + STORE,
        "x = tl.load(;     p + cols,  # a row«¦;     mask=cols < N, other=0.0,»; )" + STORE,
        "for i in range(0, N, BN):;     x = tl.load(p + i + cols«¦, mask=i + cols < N, other=0.0»); "
        "    tl.store(q + i + cols, x, mask=i + cols < N)",
        "live = rows < M; x = tl.load(p + cols«¦, mask=cols < N, other=0.0»); "
        "live = cols < N; tl.store(q + cols, x, live)",
        "if M > 4:;     live = cols < N; else:;     x = tl.load(p + cols«¦, mask=cols < N, other=0.0»);     "
        + STORE[2:],
        'x = tl.load(h + cols«¦, mask=cols < N, other=-float("inf")»).to(tl.float32) * M; x -= x.max()' + STORE,
        'x = -tl.load(p + cols«¦, mask=cols < N, other=float("inf")»); x -= tl.max(x)' + STORE,
        "x = tl.abs(tl.load(p + cols«¦, mask=cols < N, other=0.0»)); x /= tl.max(x)" + STORE,
        "x = tl.load(at + cols«¦, mask=cols < N, other=-2147483648»); x -= tl.max(x)" + STORE,
        'x = tl.load(p + cols, cols < N, «0¦-float("inf")»); x -= tl.max(x)' + STORE,
        "live = cols < N; x = tl.load(p + cols«¦, mask=live, other=0.0»); tl.store(q + cols, x, mask=live)",
        "x = tl.load(p + cols«¦, mask=cols < N, other=0.0»); live = cols < N; tl.store(q + cols, x, live)",
        'x = tl.load(p + cols«¦, mask=cols < N, other=-float("inf")»); x -= tl.max(x)' + STORE,
        "x = tl.load(at + cols«¦, mask=cols < N, other=0»)" + STORE,
        f"x = tl.load(p + cols«¦, mask=cols < N, other=0.0»); live = {LIVE}; "
        "tl.store(q + rows[:, None] * N + cols[None, :], x[None, :], mask=live)",
        "o = rows[:, None] * N + cols[None, :]; "
        f"x = tl.load(p + o, mask=«rows[:, None] < M¦{LIVE}», other=0.0); tl.store(q + o, x, mask={LIVE})",
        "tl.store(q + rows[:, None] * N + cols[None, :], 0, mask=(rows[:, None] < M) «|¦&» (cols[None, :] < N))",
        'x = tl.load(p + cols, cols < N); tl.store(q, tl.max(tl.where(cols < N, x, «0.0¦-float("inf")»)))',
    ],
)
def test_a_mask_is_found_built_or_narrowed(body):
    assert_mends(kernel(body))


HOST = """{}
@triton.jit
def fill(p, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(p + at, 0, mask=at < n)

p, n = torch.empty(768), 768
{}
"""
TILED = HOST.replace("at = ", "at = tl.program_id(0) * BLOCK + ").replace("768", "1000")
TUNED = '@triton.autotune([triton.Config({"BLOCK": «1000¦1024»})], key=["n"])'


@pytest.mark.parametrize(
    ("decorator", "launch"),
    [
        ("", "fill[(1,)](p, n, BLOCK=«n¦triton.next_power_of_2(n)»)"),
        ("", "fill[(1,)](p, n, «768¦1024»)"),
        ("", "fill[(1,)](p, n, 1024, num_warps=«6¦4»)"),
        ("", "fill«¦[(1,)]»(p, n, 1024)"),
        (TUNED, "fill[(1,)](p, n)"),
        (MARK.sub(r"\2", TUNED), "fill[(1,)](p, n«, BLOCK=64¦»)"),
    ],
)
def test_a_launch_is_mended(decorator, launch):
    assert_mends(IMPORTS + HOST.format(decorator, launch))


UNMASKED = """@triton.jit
def kernel(p, q, n, {}BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    {}

kernel[(4,)](torch.empty(500), torch.empty(500), 500, {}BLOCK=128)
"""


@pytest.mark.parametrize(
    "line",
    [
        "tl.store(q + at, 1.0«¦, mask=at < n»)",
        'tl.store(q, tl.max(tl.load(p + at«¦, mask=at < n, other=-float("inf")»)))',
        "x = tl.load(p + at«¦, mask=at < n, other=0.0»); tl.store(q, tl.sum(tl.where(at < n, x, 0.0)))",
    ],
)
def test_a_kernel_with_no_mask_at_all_gets_its_first(line):
    assert_mends(IMPORTS + UNMASKED.format("", line, ""))


@pytest.mark.parametrize(
    "parts",
    [("m, ", "tl.store(q + at, 1.0)", "9, "), ("", "q += 8; tl.store(q + at, 1.0)", "")],
    ids=["which size", "a moved pointer"],
)
def test_no_first_mask_is_made_up(parts):
    assert [(each.code, each.fix) for each in problems(analysed(IMPORTS + UNMASKED.format(*parts)))] == [
        ("out-of-bounds", None)
    ]


def test_a_kernel_gets_the_decorator_that_it_lacks():
    text = IMPORTS + HOST.format("", "fill[(1,)](p, n, 1024)")
    assert_mends(text.replace("@triton.jit\n", "«¦@triton.jit\n»"))
    assert (
        problems(analysed(text.replace("@triton.jit\n", "").replace("p, n =", "fill = triton.jit(fill)\np, n ="))) == []
    )


def test_a_mask_that_only_another_arm_uses_is_not_forgotten():
    body = "live = cols < N; x = tl.load(p + cols); if BM > 64:;     tl.store(q + cols, x, live)"
    assert problems(analysed(kernel(body))) == []


@pytest.mark.parametrize(
    "launch",
    [
        "fill[(«n // 128¦triton.cdiv(n, 128)»,)](p, n, 128)",
        "fill[(«n / 128¦triton.cdiv(n, 128)»,)](p, n, 128)",
        'grid = lambda meta: («n // meta["BLOCK"]¦triton.cdiv(n, meta["BLOCK"])»,)\nfill[grid](p, n, 128)',
        "def grid(meta):\n    return («n//128¦triton.cdiv(n, 128)»,)\nfill[grid](p, n, 128)",
        "blocks = «n // 128¦triton.cdiv(n, 128)»\nfill[(blocks,)](p, n, 128)",
        "grid = lambda meta: «triton.cdiv(n, 128)¦(triton.cdiv(n, 128),)»\nfill[grid](p, n, 128)",
    ],
)
def test_a_grid_is_mended_where_it_is_written(launch):
    assert_mends(IMPORTS + TILED.format("", launch))


@pytest.mark.parametrize(
    "text",
    [
        "import torch, triton\nfrom triton import language\n@triton.jit\ndef k(p):\n    «¦language.»store(p, 0)",
        "import triton.language\n@triton.jit\ndef k(p):\n    «¦triton.language.»store(p, 0)",
        "from triton import jit\n«¦import triton.language as tl\n»@jit\ndef k(p):\n    «¦tl.»store(p, 0)",
        "import triton\n«¦import triton.language as tl\n»@triton.jit\ndef k(p):\n    tl.store(p, 0)",
        IMPORTS
        + "SHAPE = «(4), (4)¦tl.constexpr(((4), (4)))»\n@triton.jit\ndef k(p):\n    z = tl.zeros(SHAPE, tl.int8)",
        IMPORTS + "@triton.jit\ndef k(size«¦: tl.constexpr»):\n    z = tl.arange(0, size)\nk[(1,)](4)",
    ],
)
def test_names_are_written_as_the_file_imports_them(text):
    assert_mends(text)


@pytest.mark.parametrize(
    "text",
    [
        "EPS = 1e-5\n" + IMPORTS + "@triton.jit\ndef k(p):\n    tl.store(p, EPS)",
        "def same(x):\n    return x\n" + IMPORTS + "@triton.jit\ndef k(p):\n    tl.store(p, same(1))",
        IMPORTS + "@triton.jit\ndef k(n):\n    z = tl.arange(0, n) < n\nk[(1,)](4)",
        IMPORTS + TILED.format("", "blocks = n // 128\nfill[(blocks,)](p, n, 128)\nprint(blocks)"),
        IMPORTS + HOST.format("", "options = {'BLOCK': 768}\nfill[(1,)](p, n, **options)"),
        IMPORTS + HOST.format("@triton.autotune([triton.Config(dict(BLOCK=768))], key=[])", "fill[(1,)](p, n)"),
        kernel("x = tl.load(p + cols); if x > 0:;     y = x"),
        kernel("x = tl.load(at); if N > 1:;     x = tl.load(p)"),
        kernel("x = y = 0; for i in range(N):;     x += tl.load(p + i)"),
        kernel("stride_bn = 1; x = stride_bm"),
        kernel("x = tl.load(p + cols) ** 2"),
        kernel("x = tl.relu(  # why;     tl.load(p); )"),
    ],
    ids=[
        *("above the import", "a helper above it", "a limit", "a shared size", "spread arguments", "a config's call"),
        *("no value otherwise", "a fraction", "two variables", "another name", "two loads", "a comment"),
    ],
)
def test_there_is_no_fix_where_it_would_do_damage(text):
    assert [each.fix for each in problems(analysed(text))] == [None]


@pytest.mark.parametrize(
    "text",
    [
        kernel("tl.store(p + cols, 0)", block=48),
        kernel("x = tl.load(cols)"),
        kernel("x = tl.load(p + cols) + tl.load(p + rows)"),
        kernel("x = tl.load(p + cols); if x > 0:;     x = tl.load(q + cols)"),
        kernel("x = tl.mean(tl.load(p + cols, mask=cols < N, other=0), 0)"),
        kernel("x = torch.max(tl.load(p + cols), 0)"),
        kernel("s = tl.program_id(0); e = s + BN; s += 1; x = tl.arange(s, e)"),
    ],
    ids=[
        "no mask for a larger tile",
        "which tensor",
        "two vectors of data",
        "a load",
        "padding",
        "other results",
        "a start that has moved",
    ],
)
def test_there_is_no_fix_where_the_intent_is_not_clear(text):
    assert [each.fix for each in problems(analysed(text))] == [None]


@pytest.mark.parametrize(
    "size", ["triton.cdiv(n, 256)", "(n + 255) // 256", "-(-n // 256)", "triton.cdiv(n, 128) // 2"]
)
def test_a_grid_that_is_rounded_up_already_gets_other_advice(size):
    (found,) = problems(analysed(TILED.format("", f"grid = ({size},)\nfill[grid](p, n, 128)")))
    assert (found.code, "cdiv" in found.help, found.fix) == ("grid-tail", False, None)


@pytest.mark.parametrize("code", sorted(WARNINGS.keys() - {"narrow-tile"}))
def test_a_shape_error_hides_no_warning_below_it(code):
    wrong = re.sub(r"(@triton.jit\ndef .*\n)", r"\1    z = tl.arange(0, 2) + tl.arange(0, 4)\n", page_examples(code)[1])
    assert {each.code for each in problems(analysed(wrong))} == {"shape-mismatch", code}
