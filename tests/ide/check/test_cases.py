"""Planted mistakes and right look-alikes. The labels are model-written; test_oracle.py confirms them with Triton."""

import pytest

from tests.ide.check.samples import PATH, analysed, cases, problems
from tilekit.compiler.ir.verifier import verify
from tilekit.ide import Workspace, list_kernels, specialise
from tilekit.ide.check.autofix.applying import edited


def each_of(kind):
    return pytest.mark.parametrize("case", list(cases(kind)), ids=lambda case: case.name)


def assert_finds_only_the_mistake(case, severity):
    line, code = case.expected
    found = problems(analysed(case.text))
    assert [(each.severity, each.code) for each in found] == [(severity, code)]
    assert line in [found[0].span.line, *(note.span.line for note in found[0].related)]


@each_of("errors")
def test_one_mistake_gives_one_error(case):
    assert_finds_only_the_mistake(case, "error")


@each_of("warnings")
def test_one_slip_gives_one_warning(case):
    assert_finds_only_the_mistake(case, "warning")


def test_half_of_the_mistakes_have_a_fix_after_which_they_check_clean_and_compile():
    mistakes, mended = [*cases("errors"), *cases("warnings")], 0
    for case in mistakes:
        fix = problems(analysed(case.text))[0].fix
        if fix and not problems(analysed(text := edited(case.text, fix.edits))):
            workspace = Workspace()
            workspace.set_text(PATH, text)
            kernels = list_kernels(workspace, PATH)
            for kernel in kernels:
                verify(specialise(kernel).build())
            mended += bool(kernels)
    assert mended >= len(mistakes) / 2


@each_of("right")
def test_right_code_is_left_alone(case):
    assert problems(analysed(case.text)) == []


@each_of("right")
def test_right_kernels_are_left_alone_without_their_launches(case):
    if "tl.fast_path" in case.text or "prune" in case.text:
        pytest.skip("only the launch makes this one right")
    analysis = analysed(case.text)
    kernels_only = "\n".join(analysis.source.lines[: analysis.functions[-1].extent.end_line])
    assert [each for each in problems(analysed(kernels_only)) if each.severity != "warning"] == []
