"""The inspector on the real compiler, and on a file that changes."""

import pytest

from tests.viz.driving import inspecting, piloted
from tilekit.cli.naming import open_catalogue
from tilekit.compiler.passes.manager import Pass
from tilekit.compiler.targets.nvidia.target import NvidiaTarget

SOURCE = """\
import triton
import triton.language as tl
from sizes import SIZE


@triton.jit
def transpose(x, out):
    rows, columns = tl.arange(0, SIZE)[:, None], tl.arange(0, SIZE)[None, :]
    tile = tl.load(
        x + rows * SIZE + columns,
        cache_modifier=".cg",
    )
    tl.store(out + columns * SIZE + rows, tile)
"""


@pytest.fixture
def path(tmp_path):
    (tmp_path / "sizes.py").write_text("import triton.language as tl\nSIZE = tl.constexpr(64)\n")
    (tmp_path / "k.py").write_text(SOURCE)
    return tmp_path / "k.py"


def catalogue(path):
    return open_catalogue(str(path), False, None)[0]


async def save(user, path, text):
    path.write_text(text)
    user.board.reload_if_saved()
    await user.wait()


@piloted
async def test_each_view_of_a_real_kernel(path):
    async with inspecting(catalogue(path), size=(200, 50)) as user:
        await user.press("j", "j", "j")
        assert any("ld.global" in row for row in user.linked(1))
        assert "16-byte loads" in user.screen
        await user.press("7")
        assert "Each thread holds 32 elements" in user.screen
        await user.press("8")
        assert "layout conversion" in user.screen
        await user.press("9")
        assert "512  100%" in user.screen
        await user.press("p", "5", "enter")
        assert "outside the grid" in user.screen
        await user.press("o")
        assert "assign-layouts: new layout" in user.screen


@piloted
async def test_the_verdict_is_a_view_whose_shares_stand_in_the_gutter(path):
    async with inspecting(catalogue(path), size=(200, 40)) as user:
        await user.press("s")
        for words in ("transpose: ≈", "gutter: % of the time", "If only this limited it"):
            assert words in user.screen


@piloted
async def test_a_profile_that_faults_keeps_its_counts(path):
    async with inspecting(catalogue(path), view="profile", size=(200, 30)) as user:
        await user.press("a", *"out=float32[8]", "enter")
        assert user.screen.startswith(" transpose · tilekit · sm_90 · out=float32[8]")
        assert "The counts end at line 13" in user.screen
        assert "512  100%" in user.screen


@piloted
async def test_saving_compiles_again_and_keeps_the_position(path):
    async with inspecting(catalogue(path), view="ttir", size=(160, 30)) as user:
        await user.press("G")
        await save(user, path, "# one\n# two\n" + SOURCE.replace("tile)", "-tile)"))
        assert user.line == 15
        assert "rows, -tile)" in user.screen
        await save(user, path.with_name("sizes.py"), "import triton.language as tl\nSIZE = tl.constexpr(8)\n")
        assert "float32[8, 8]" in user.screen


@piloted
async def test_a_mistake_is_shown_in_place_until_it_is_mended(path):
    async with inspecting(catalogue(path), view="ttir") as user:
        await save(user, path, SOURCE.replace("tile)", "tyle)"))
        assert "✗ error[" in user.screen
        await save(user, path, SOURCE.replace("def transpose", "def other"))
        assert "has no kernel `transpose`" in user.screen
        await save(user, path, SOURCE)
        assert "tt.load" in user.screen
        assert "✗" not in user.screen


@piloted
async def test_a_failing_pass_leaves_the_stages_and_passes_before_it(path, monkeypatch):
    monkeypatch.setattr(NvidiaTarget, "passes", lambda _: [Pass("faulty", lambda kernel: 1 / 0, "")])
    async with inspecting(catalogue(path), size=(200, 30)) as user:
        assert "Compilation stopped before TTGIR" in user.screen
        assert "the pass `faulty`" in user.screen
        await user.press("1")
        assert "tt.load" in user.screen
        await user.press("6")
        assert "Compute each value once" in user.screen
