"""`tilekit profile`, from the command line."""

import json
import sys

import pytest

from tilekit.cli import main
from tilekit.cli.naming import open_catalogue
from tilekit.inspection.catalogue import Choice

KERNELS = """\
import triton
import triton.language as tl

settings = open("ran", "w").close()


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 256})], key=[])
@triton.jit
def sums(x, lengths, out, width, BLOCK: tl.constexpr):
    row, total = tl.program_id(0), tl.zeros((BLOCK,), tl.float32)
    for start in range(0, tl.load(lengths + row), BLOCK):
        total += tl.load(x + row * width + start + tl.arange(0, BLOCK))
    tl.store(out + row, tl.sum(total))


@triton.jit
def tiles(x, out, width):
    rows = tl.program_id(1) * 16 + tl.arange(0, 16)[:, None]
    at = rows * width + tl.program_id(0) * 64 + tl.arange(0, 64)[None, :]
    tl.store(out + at, tl.load(x + at))


@triton.jit
def square(x, DOT_PRECISION: tl.constexpr, CACHE: tl.constexpr):
    at = x + 70_000 + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
    tile = tl.load(at, cache_modifier=CACHE)
    tl.store(at, tl.dot(tile, tile, input_precision=DOT_PRECISION))


def launch_square(x):
    square[(1,)](x, tl.constexpr(settings.precision()), settings.cache)


@triton.jit
def picky(x, MODE: tl.constexpr):
    tl.static_assert(MODE == 12345)
    tl.store(x, 0)
"""
SCRIPT = """\
import numpy as np
from pack.kernels import sums, tiles

x, out = np.ones((2, 8192), np.float32), np.zeros(2, np.float32)
lengths = np.array([8192, 512], np.int32)
for _ in range(30):
    tiles[(1, 1)](x, x, 64)
sums[(2,)](x, lengths, out, 8192)
lengths[:] = 0
print(out)
"""
BYTES_READ = range(4 * (8192 + 512), 4 * (8192 + 512 + 1024))  # and at most one iteration that is fetched ahead
SIZES = "--arg", "x=float16[8,65536]", "--arg", "width=65536", "--arg", "grid=8"


@pytest.fixture
def profile(tmp_path, monkeypatch, capfd):
    (tmp_path / "pack").mkdir()
    (tmp_path / "pack" / "kernels.py").write_text(KERNELS)
    (tmp_path / "script.py").write_text(SCRIPT)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["tilekit", "profile", *words])
        with pytest.raises(SystemExit) as exit:
            main()
        return exit.value.code, *capfd.readouterr()

    yield run
    for name in ("pack", "pack.kernels"):
        sys.modules.pop(name, None)


def as_json(profile, *words):
    status, out, _ = profile(*words, "--format", "json")
    assert not status
    return json.loads(out)


def test_the_json_of_a_kernel_in_a_module_that_is_not_run(profile, tmp_path):
    found = as_json(profile, "pack.kernels::sums", *SIZES, "--holds", "lengths=65536", "--trace", "trace.json")
    assert (found["target"], found["bottleneck"], found["calibrated"]) == ("sm_90", "parallelism", True)
    assert found["limits"]["parallelism"] == max(found["limits"].values()) <= found["time_us"]
    assert [each["config"]["BLOCK"] for each in found["configs"]] == [256, 64]
    assert found["configs"][0]["time_us"] == found["time_us"]
    assert [each["speedup"] for each in found["advice"]] == sorted(each["speedup"] for each in found["advice"])[::-1]
    assert (found["advice"][0]["line"], found["advice"][0]["cause"]) == (11, "few-programs")
    assert (found["lines"][0]["line"], sum(each["share"] for each in found["lines"])) == (12, pytest.approx(1))
    assert {"path", "column", "end_line", "end_column"} <= found["lines"][0].keys() & found["advice"][0].keys()
    assert not (tmp_path / "ran").exists()
    trace = json.loads((tmp_path / "trace.json").read_text())
    assert (trace["otherData"]["measured"], any(each["ph"] == "X" for each in trace["traceEvents"])) == (False, True)


def test_the_text_says_what_is_idle_and_all_that_was_assumed(profile):
    text = " ".join(profile("pack/kernels.py::sums", *SIZES, "--config", "0")[1].split())
    for words in ("94% of the card is idle", "config 0", "out=float32[", "`lengths` holds 1024", "NVIDIA H100"):
        assert words in text


def test_the_text_says_when_the_warps_are_not_those_asked_for(profile):
    text = " ".join(
        profile(
            "pack.kernels::tiles", "--arg", "x=int8[32768,4096]", "--arg", "width=4096", "--arg", "out=int8[32768,4096]"
        )[1].split()
    )
    assert "of 1 warp (tilekit's choice for num_warps=4)" in text


def test_a_card_is_named_and_one_that_was_never_measured_says_so(profile):
    found = as_json(profile, "script.py::tiles", "--target", "h200")
    assert (found["target"], found["card"], found["calibrated"]) == ("sm_90", "NVIDIA H200", True)
    for name in ("sm_80", "a100"):
        assert "not been calibrated on sm_80" in profile("script.py::tiles", "--target", name)[1]


def test_with_no_launch_the_grid_covers_the_tensor(profile):
    found = as_json(profile, "pack.kernels::tiles", "--arg", "x=float16[32768,4096]", "--arg", "width=4096")
    assert (found["grid"], found["bottleneck"]) == ([64, 2048, 1], "memory")
    assert "grid=64,2048" in found["assumed"]


def test_sizes_that_do_not_follow_an_argument_are_listed_as_assumed(profile):
    assert as_json(profile, "script.py::tiles")["assumed"] == []
    assert as_json(profile, "script.py::tiles", "--arg", "x=float32[64,4096]")["assumed"] == ["width=64", "grid=1"]


def test_a_tensor_that_assumed_sizes_leave_alone_gets_a_warning(profile):
    assert "uses under 1% of `x`" in profile("script.py::tiles", "--arg", "x=float32[64,4096]")[2]
    assert not profile("pack.kernels::tiles", "--arg", "x=float32[64,4096]", "--arg", "width=4096")[2]


@pytest.mark.parametrize(
    ("old", "new", "words", "is_assumed"),
    [
        ("tl.sum(total))", "tl.sum(total)", "", False),
        ("tl.sum(total)", "tl.summ(total)", "", False),
        ("tl.sum(total)", "tl.sum(totals)", "", False),
        ("", "", "--arg BLOCK=100", False),
        ("tl.sum(total)", "tl.reshape(total, (3, 5))", "", True),
    ],
)
def test_only_what_they_may_have_caused_is_blamed_on_assumed_values(profile, tmp_path, old, new, words, is_assumed):
    (tmp_path / "wrong.py").write_text(KERNELS.replace(old, new))
    status, _, errors = profile("wrong.py::sums", *words.split())
    assert (status, "error[" in errors, "assumed" in errors) == (1, True, is_assumed), errors


def test_a_notebook_shows_its_lines(profile, tmp_path):
    cells = [{"cell_type": "code", "source": each} for each in ("%load_ext tilekit", KERNELS)]
    (tmp_path / "kernels.ipynb").write_text(json.dumps({"cells": cells}))
    assert "tl.store(out + at, tl.load(x + at))" in profile("kernels.ipynb::tiles")[1]


def test_a_run_ranks_its_launches_on_the_data_that_they_had(profile):
    status, out, errors = profile("script.py::sums", "--run", "--format", "json")
    found = json.loads(out)
    assert [(each["kernel"], each["count"]) for each in found["launches"]] == [("tiles", 30), ("sums", 1)]
    assert (status, len(found["configs"]), found["assumed"], "[8192.  512.]" in errors) == (0, 2, [], True)
    assert int(found["dram_bytes"]) in BYTES_READ
    _, out, errors = profile("script.py::tiles", "--run", "--skip-kernels")
    assert ("tiles: ≈" in out, "[0. 0.]" in errors) == (True, True)


def test_a_recording_has_its_own_data(profile, tmp_path, capfd):
    from tilekit.compat.process.scripts import run_script
    from tilekit.runtime.launches import intercept
    from tilekit.runtime.recording import Recorder

    with intercept(Recorder(tmp_path / "recorded")):
        run_script("script.py")
    capfd.readouterr()
    found = as_json(profile, str(next(tmp_path.glob("recorded/sums*.tkrec"))))
    assert found["assumed"] == []
    assert int(found["dram_bytes"]) in BYTES_READ


def test_assumed_values_do_not_make_a_right_kernel_fail(profile):
    assert {"DOT_PRECISION='tf32'", "CACHE=''"} <= set(as_json(profile, "pack.kernels::square")["assumed"])
    inspection = open_catalogue("pack.kernels::square", False, None)[0].inspect_fully(Choice("square"))
    assert not any(row.kind == "error" for row in inspection.profiler((0, 0, 0)).rows)
    assert inspection.judge().rows[0].text.startswith("square: ≈")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("pack.kernels::picky", 1, "--arg MODE=..."),
        ("script.py::absent --run", 1, "these were: tiles, sums"),
        ("script.py", 1, "name one"),
        ("pack.absent::sums", 1, "pack.absent"),
        ("pack.kernels::sums --holds length=3", 2, "it has x, lengths, out"),
        ("pack.kernels::sums --holds lengths=nan", 2, "NAME=NUMBER"),
        ("pack.kernels::sums --config 2", 2, "2 autotune configs"),
        ("pack.kernels::sums --target cpu", 2, "sm_90"),
        ("pack.kernels::sums --skip-kernels", 2, "add --run"),
        ("pack.kernels::tiles --arg grid=1,70000", 1, "axis 1 of the grid must be from 0 to 65,535"),
        ("kernels.ipynb --run", 2, "a notebook cannot be run"),
        ("script.py --run --measure", 1, "needs a GPU"),
    ],
)
def test_bad_input(profile, words, status, message):
    found, out, errors = profile(*words.split())
    assert (found, out, message in errors) == (status, "", True), errors
