"""`tilekit check` on notebooks."""

import json
import textwrap

import pytest

from tests.ide.check.samples import IMPORTS
from tilekit.ide.project.notebooks import script_of

KERNEL = "%%time\n@triton.jit\ndef fill(x, N: tl.constexpr):\n    tl.store(x + tl.arange(0, N), 0)"
CELLS = [("markdown", "# Don't ("), ("code", "%load_ext tilekit\n" + IMPORTS), ("code", KERNEL)]
LAUNCH = "code", "!nvidia-smi\nfill[(1,)](x, N=48)"


@pytest.fixture
def write(tmp_path):
    def write(*cells, name="a.ipynb", **metadata):
        listed = [{"cell_type": kind, "source": text.splitlines(keepends=True)} for kind, text in cells]
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(json.dumps({"cells": listed, "metadata": metadata, "nbformat": 4}))
        return tmp_path / name

    return write


def test_places_are_by_cell_in_every_format(check, write):
    write(*CELLS, LAUNCH)
    write(*CELLS, LAUNCH, name=".ipynb_checkpoints/a-checkpoint.ipynb")
    result = check()
    assert result.exit_code == 1
    assert "--> a.ipynb:cell 3:4:18\n4 |     tl.store(x + tl.arange(0, N), 0)" in result.stdout
    assert result.stdout.endswith("1 error in 1 kernel and 1 launch (1 file).\n")
    (found,) = json.loads(check("--format", "json").stdout)["diagnostics"]
    places = [(each["path"], each["cell"], each["line"]) for each in (found, *found["related"])]
    assert places == [("a.ipynb", 3, 4), ("a.ipynb", 4, 2)]
    assert "file=a.ipynb,title=tilekit (not-power-of-two)::a.ipynb:cell 3:4:18" in check("--format", "github").stdout
    (location,) = json.loads(check("--format", "sarif").stdout)["runs"][0]["results"][0]["locations"]
    assert location["physicalLocation"]["artifactLocation"] == {"uri": "a.ipynb"}
    assert location["logicalLocations"][0]["name"] == "cell 3, line 4"


def test_a_cell_may_be_indented_as_a_whole(check, write):
    write(
        *CELLS[:2], ("code", textwrap.indent(KERNEL.removeprefix("%%time\n"), "  ")), ("code", "  fill[(1,)](x, N=48)")
    )
    (found,) = json.loads(check("--format", "json").stdout)["diagnostics"]
    assert (found["code"], found["cell"], found["line"], found["column"]) == ("not-power-of-two", 3, 3, 20)


def test_a_baseline_outlives_a_new_cell(check, write):
    write(*CELLS, LAUNCH)
    check("--baseline", "known.json", "--update-baseline")
    write(("code", "import os"), *CELLS, LAUNCH)
    assert check("--baseline", "known.json").exit_code == 0


def test_fix_leaves_a_notebook_alone(check, write):
    path = write(*CELLS[:2], ("code", KERNEL.replace("arange", "arrange")))
    before, result = path.read_bytes(), check("--fix")
    assert (result.exit_code, path.read_bytes(), "--fix" in result.stdout) == (1, before, False)


def test_other_languages_and_new_files_are_passed(check, write):
    write(("code", "triton <- c(1 2)"), language_info={"name": "R"})
    write(name="new.ipynb").write_text("")
    assert check().exit_code == 0


@pytest.mark.parametrize(("text", "cause"), [("<<<<<<< HEAD", "not JSON"), ('{"worksheets": []}', "of format 4")])
def test_a_broken_notebook_is_named(check, write, text, cause):
    write().write_text(text)
    assert (check().exit_code, cause in check().stdout) == (1, True)


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("if x:\n    !ls 'a\ny = 1", "if x:\n    pass\ny = 1"),
        ("files = !ls\nbest = %timeit -o f()", "files = get_ipython()\nbest = get_ipython()"),
        ("!pip install \\\n  torch\nx = 1", "pass\n\nx = 1"),
        ("tl.load?\n??tl.store", "pass\npass"),
        ("pip install triton", ""),
        ("%%bash\nls (", "\n"),
        ("%%time\r\nx = 1", "pass\nx = 1"),
        ("x = (a  # )\n  % b\n  != c)", None),
        ('x = """\n%d\nwhy?\n"""', None),
        ("x = a \\\n  % b", None),
        ("time = 1", None),
        ("x = 1  # why?", None),
    ],
)
def test_magics_are_blanked_and_python_is_kept(cell, python):
    assert script_of([cell]).text == (cell if python is None else python)
