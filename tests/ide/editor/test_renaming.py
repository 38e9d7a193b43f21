"""Renaming a parameter. In these files `OLD` is to change and `OLD_` stands for an `OLD` that is to stay."""

import textwrap

import pytest

from tests.ide.editor.marked import HEADER, at_cursor
from tilekit.ide.check.autofix.applying import edited
from tilekit.ide.editor.renaming import CannotRename, rename

KERNEL = """
CONFIGS = [triton.Config({"OLD": size}) for size in (64, 128)]
CONFIGS.append(triton.Config(dict(OLD=256)))

# tilekit: x=float16[64] OLD=64
@triton.autotune(CONFIGS, key=["n", "OLD"])
@triton.heuristics({"EVEN": lambda args: args["n"] % args["OLD"] == 0, "NAME": lambda args: "OLD_"})
@triton.jit
def kernel(x, n, O|LD: tl.constexpr, EVEN: tl.constexpr, NAME: tl.constexpr):
    tl.store(x + tl.arange(0, OLD), 0)

@triton.jit
def other(x, OLD_: tl.constexpr):
    tl.store(x + tl.arange(0, OLD_), 0)

def host(x, n):
    grid = lambda meta: (triton.cdiv(n, meta["OLD"]),)
    kernel[grid](x, n)
    other[lambda meta: (meta["OLD_"],)](x, OLD_=4)
    launch = kernel[lambda meta: (meta["OLD"],)]
    launch(x, n, OLD=4)
"""
USER = """
from main import kernel as imported

def run(x, OLD_):
    def grid(meta):
        return (meta['OLD'],)
    options = {"OLD": OLD_}
    imported[grid](x, 1, **options)
    imported[(1,)](x, 1, OLD=OLD_)

def in_other_ways(x):
    own = {"OLD_": 4}
    imported.warmup(x, 1, OLD=4, grid=lambda meta: (own["OLD_"] // meta.get("OLD"),))
    imported.fn.fn[(1,)](x, 1, OLD=4)
    torch.library.wrap_triton(imported)[lambda meta: (meta["OLD"],)](x, 1, OLD=4)
    functools.partial(imported[(1,)], OLD=4)
"""


def renamed(folder, new_name, text, **others):
    plain = {name: each.replace("OLD_", "OLD") for name, each in others.items()}
    file, line, column = at_cursor(folder, text.replace("OLD_", "OLD"), **plain)
    edits = rename(file, line, column, new_name)
    paths = [folder / f"{name}.py" for name in ("main", *others)]
    return [edited(path.read_text(), [each for each in edits if each.span.path == str(path)]) for path in paths]


def test_it_reaches_configs_keys_grids_and_other_files(tmp_path):
    expected = [
        HEADER + textwrap.dedent(text).replace("|", "").replace("OLD", "NEW").replace("NEW_", "OLD")
        for text in (KERNEL, USER)
    ]
    assert renamed(tmp_path, "NEW", KERNEL, user=USER) == expected


@pytest.mark.parametrize(
    ("new_name", "text", "cause"),
    [
        ("for", KERNEL, "cannot be the name"),
        ("n", KERNEL, "already uses"),
        ("tl", KERNEL, "already uses"),
        ("num_stages", KERNEL, "an option of a launch"),
        ("NEW", KERNEL + "    other[grid](x, OLD_=4)\n", "`other` also relies on"),
        ("NEW", KERNEL.replace("@triton.jit\ndef o", "@triton.autotune(CONFIGS, [])\n@triton.jit\ndef o"), "`other`"),
        ("NEW", "from tuning import MORE" + KERNEL.replace("(CONFIGS,", "(MORE,"), "tuning.py"),
    ],
)
def test_what_would_break_the_program_is_refused(tmp_path, new_name, text, cause):
    with pytest.raises(CannotRename, match=cause):
        renamed(tmp_path, new_name, text, tuning='MORE = [triton.Config({"OLD": 8})]')


def test_other_names_are_left_to_the_python_server(tmp_path):
    assert rename(*at_cursor(tmp_path, KERNEL.replace("|", "").replace("def kernel", "def ker|nel")), "new") == []
