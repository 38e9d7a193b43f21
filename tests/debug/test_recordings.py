"""Recording a launch, and opening the recording."""

import json
import os
import runpy
import subprocess
import sys
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tilekit import debug
from tilekit.compiler.frontend.signature import Runtime
from tilekit.errors import CompilationError, ExecutionError
from tilekit.language import exp
from tilekit.runtime.launches import intercept
from tilekit.runtime.recording import Recorder, RecordingError, archive, open_recording, read_signatures

SAMPLES = Path(__file__).with_name("recordings")
SCRIPT = Path(__file__).with_name("recorded_script.py")


@pytest.fixture
def recording(kernels, tmp_path):
    with intercept(recorder := Recorder(tmp_path)):
        kernels.scale[(4,)](np.arange(30, dtype=np.float32), np.zeros(30, np.float32), 30, BLOCK=8)
    return recorder.paths[0]


def rewrite(path, change):
    with zipfile.ZipFile(path) as file:
        entries = {name: file.read(name) for name in file.namelist()}
    manifest = json.loads(entries["manifest.json"])
    change(manifest)
    with zipfile.ZipFile(path, "w") as file:
        for name, data in (entries | {"manifest.json": json.dumps(manifest)}).items():
            file.writestr(name, data)


def assert_replays(path):
    session = debug.open_session(path, program=5)
    session.step_out()
    assert session.evaluate("out_ptr + 5 * strides.target + columns[:24]").summary == "out_ptr[5, 0:24]"
    assert session["out[5].sum()"] == pytest.approx(1, abs=1e-2)
    assert session.compare("out").count == 0


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("version1*.tkrec")), ids=lambda path: path.stem)
def test_each_stored_sample_replays_to_its_recorded_outputs(sample):
    assert_replays(sample)


@pytest.mark.parametrize(
    "environment",
    [
        pytest.param({"TRITON_INTERPRET": "1", "DEVICE": "cpu"}, id="interpreter"),
        pytest.param({}, marks=pytest.mark.gpu, id="gpu"),
    ],
)
def test_a_launch_that_real_triton_ran_replays(environment, tmp_path):
    command = [sys.executable, "-m", "tilekit", "run", "--triton", "--record", tmp_path, SCRIPT]
    subprocess.run(command, env=os.environ | environment, check=True)
    assert open_recording(tmp_path / "softmax-1.tkrec").ran_on.startswith("Triton 3")
    assert_replays(tmp_path / "softmax-1.tkrec")


def test_a_kernel_is_recorded_as_it_ran_though_its_file_has_been_edited(tmp_path):
    text = "import tilekit, tilekit.language as tl\n@tilekit.jit\ndef fill(out):\n    tl.store(out, 1)\n"
    (path := tmp_path / "edited.py").write_text(text)
    kernel = runpy.run_path(str(path))["fill"]
    path.write_text(text.replace("1)", "22)"))
    with intercept(recorder := Recorder(tmp_path)):
        kernel[(1,)](np.zeros(1, np.int32))
    assert open_recording(recorder.paths[0]).function.source.endswith("tl.store(out, 1)\n")


def test_views_keep_their_strides_and_their_aliasing(kernels, tmp_path):
    both = np.arange(64, dtype=np.float32)
    with intercept(recorder := Recorder(tmp_path)):
        kernels.scale[(1,)](both[8:40].reshape(4, 8).T, both[12:], 8, BLOCK=8)
    opened = open_recording(recorder.paths[0])
    x, out = opened.launch.views.values()
    assert (x.shape, x.strides, out.address - x.address) == ((8, 4), (1, 8), 16)
    assert x.storage is out.storage
    assert x.storage.data.view(np.float32).tolist() == list(range(64))
    assert np.array_equal(opened.outputs[x.storage].view(np.float32), both)


def test_closures_and_modules_are_carried_and_host_functions_answer_from_their_notes(tmp_path):
    import math

    calls, step = [], tl.constexpr(0.5)

    @tilekit.constexpr_function
    def halved(size):
        calls.append(size)
        return size // 2

    @tilekit.jit
    def kernel(out_ptr, SIZE: tl.constexpr, KIND: tl.constexpr = tl.float16):
        offsets = tl.arange(0, halved(SIZE))
        tl.store(out_ptr + offsets, exp(offsets * step).to(KIND) + math.log2(SIZE) * math.pi)

    with intercept(recorder := Recorder(tmp_path)):
        kernel[(1,)](np.zeros(4, np.float32), SIZE=8)
    calls.clear()
    assert debug.open_session(recorder.paths[0]).compare("out", tolerance=0).count == 0
    assert not calls


def test_chooses_the_first_launch_of_each_signature_or_those_asked_for(kernels, tmp_path):
    x = np.zeros(16, np.float32)
    with intercept(Recorder(tmp_path / "all")), intercept(Recorder(tmp_path / "some", ["scale"], [2])):
        for block in (8, 8, 16):
            kernels.scale[(1,)](x, x, 16, BLOCK=block)
        kernels.last_one_wins[(1,)](np.zeros(1, np.int32))
    assert sorted(os.listdir(tmp_path / "all")) == ["last_one_wins-1.tkrec", "scale-1.tkrec", "scale-3.tkrec"]
    assert os.listdir(tmp_path / "some") == ["scale-2.tkrec"]


def test_a_launch_that_fails_is_kept_without_outputs(kernels, tmp_path):
    with intercept(Recorder(tmp_path)), pytest.raises(ExecutionError):
        kernels.overrun[(4,)](np.ones(16, np.float32), np.ones(16, np.float32), BLOCK=4)
    assert open_recording(tmp_path / "overrun-1.tkrec").outputs is None
    assert debug.open_session(tmp_path).resume().finding.kind == "out-of-bounds"


def test_an_interrupted_write_leaves_nothing_and_spoils_no_earlier_file(recording, kernels, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    before, x = recording.read_bytes(), np.zeros(8, np.float32)
    monkeypatch.setattr(archive, "_write_blob", interrupt)
    with intercept(Recorder(recording.parent)), pytest.raises(KeyboardInterrupt):
        kernels.scale[(1,)](x, x, 8, BLOCK=8)
    assert (list(recording.parent.iterdir()), recording.read_bytes()) == ([recording], before)


def test_signatures_are_read_and_damaged_files_passed_over(recording, kernels):
    recording.with_name("broken.tkrec").write_bytes(b"PK nonsense")
    (signature,) = read_signatures(recording.parent)
    assert (signature.kernel, signature.path, signature.grid) == ("scale", kernels.path, (4, 1, 1))
    assert (signature.arguments["n"], signature.arguments["BLOCK"]) == (Runtime(tl.int32), 8)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda manifest: manifest.update(version=3), "has format version 3, and this tilekit reads up to 2"),
        (lambda manifest: manifest.update(format="other"), "is not a tilekit recording"),
        (lambda manifest: manifest.pop("grid"), "is damaged: its manifest lacks 'grid'"),
        (lambda manifest: manifest["parameters"][0].update(shape=[31]), "`x_ptr` is not inside its storage"),
        (lambda manifest: manifest["storages"][0].update(size=1 << 50), "does not hold"),
        (lambda manifest: manifest["functions"][0].update(source="import os"), "is not a `def`"),
    ],
)
def test_a_wrong_manifest_is_refused(recording, change, complaint):
    rewrite(recording, change)
    with pytest.raises(RecordingError, match=complaint):
        open_recording(recording)


def test_no_cut_or_flipped_byte_gives_other_data_or_another_error(recording):
    whole = recording.read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(0, len(whole), 7)]
    for damaged in [*flipped, *(whole[:length] for length in range(0, len(whole), 97))]:
        recording.write_bytes(damaged)
        try:
            opened = open_recording(recording)
        except RecordingError:
            continue
        assert opened.launch.views[0].storage.data.view(np.float32).tolist() == list(range(30))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("@open(MARK, 'w')\ndef scale(x_ptr, out_ptr, n, BLOCK=open(MARK, 'w')):\n    open(MARK, 'w')\n", {}),
        ("def scale(x_ptr, out_ptr, n, BLOCK):\n    tl.load.__globals__['__builtins__']['open'](MARK, 'w')\n", {}),
        ("def scale(x_ptr, out_ptr, n, BLOCK):\n    touch(MARK, 'w')\n", {"touch": {"language": "io.open"}}),
    ],
)
def test_opening_runs_none_of_the_source(recording, text, names):
    mark = recording.with_name("ran")

    def change(manifest):
        manifest["functions"][0]["source"] = text.replace("MARK", repr(str(mark)))
        manifest["functions"][0]["globals"] |= names

    rewrite(recording, change)
    with pytest.raises(CompilationError):
        debug.open_session(recording)
    assert not mark.exists()


def test_recorders_that_write_at_once_lose_nothing(tmp_path, monkeypatch):
    all_are_writing, write_blob = threading.Barrier(4, timeout=60), archive._write_blob
    monkeypatch.setattr(archive, "_write_blob", lambda *given: (all_are_writing.wait(), write_blob(*given)))

    def create(rank):
        archive.create_archive(tmp_path, "k-1", {"rank": rank}, {"data": np.zeros(1, np.uint8)})

    for first in (0, 4):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(create, range(first, first + 4)))
    ranks = [json.loads(zipfile.Path(path, "manifest.json").read_text())["rank"] for path in tmp_path.iterdir()]
    assert sorted(ranks) == list(range(8))


def test_arrays_that_a_table_of_addresses_points_to_are_carried(kernels, tmp_path):
    parts = [np.full(3, number, np.float32) for number in (5, 6)]
    with intercept(Recorder(tmp_path)):
        kernels.through_table[(2,)](np.array([part.ctypes.data for part in parts]), np.zeros(2, np.float32))
    assert debug.open_session(tmp_path).compare("out", np.array([5, 6])).count == 0
