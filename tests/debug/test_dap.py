"""`tilekit dap` in a process of its own, driven over its standard streams as an editor would."""

import itertools
import os
import queue
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.lsp.processes import Lifeline
from tilekit.debug.dap.transport import Transport

RECORDING = Path(__file__).with_name("recordings") / "version1.tkrec"
PATIENCE = 120
TWO_TASKS = """
import tilekit
import tilekit.language as tl
import tilekit.tlx as tlx

@tilekit.jit
def fill(x):
    with tlx.async_tasks():
        with tlx.async_task("default"):
            tl.store(x, 0)
        with tlx.async_task(num_warps=1):
            tl.store(x + 1, 1)
            tl.store(x + 2, 2)
"""


class Editor:
    def __init__(self, leads_session=False, **greeting):
        command = [sys.executable, "-m", "tilekit", "dap"]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=leads_session
        )
        self.transport = Transport(self.process.stdout, self.process.stdin)
        self.numbers, self.received, self.events = itertools.count(1), queue.Queue(), []
        self.reader = threading.Thread(target=self.read, daemon=True)
        self.reader.start()
        self.capabilities = self.ask("initialize", adapterID="tilekit", **greeting)
        self.wait_for("initialized")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.stdin.close()
            self.reader.join(PATIENCE)  # before its stream is closed under it

    def read(self):
        for message in self.transport.messages():
            self.received.put(message)

    def request(self, command, /, **arguments):
        self.transport.send({"type": "request", "command": command, "arguments": arguments})
        while (message := self.received.get(timeout=PATIENCE))["type"] == "event":
            self.events.append(message)
        assert message["command"] == command
        return message

    def ask(self, command, /, **arguments):
        response = self.request(command, **arguments)
        assert response["success"], response["message"]
        return response["body"]

    def wait_for(self, name):
        while not (found := [each for each in self.events if each["event"] == name]):
            self.events.append(self.received.get(timeout=PATIENCE))
        self.events.remove(found[0])
        return found[0]["body"]

    def move(self, command, **arguments):
        self.ask(command, threadId=1, **arguments)
        return self.wait_for("stopped")

    def events_before_answer(self, command, /, **arguments):
        self.events.clear()
        self.ask(command, **arguments)
        return [each["event"] for each in self.events if each["event"] != "output"]

    def frames(self):
        return self.ask("stackTrace", threadId=1)["stackFrames"]

    def variables(self, scope=0):
        reference = self.ask("scopes", frameId=self.frames()[0]["id"])["scopes"][scope]["variablesReference"]
        return {each["name"]: each for each in self.ask("variables", variablesReference=reference)["variables"]}

    def evaluate(self, expression, context="watch"):
        return self.ask("evaluate", expression=expression, frameId=self.frames()[0]["id"], context=context)["result"]

    def output(self):
        return "".join(each["body"]["output"] for each in self.events if each["event"] == "output")


@pytest.fixture
def editor():
    editor = Editor()
    with editor:
        yield editor
        editor.ask("disconnect")
        assert editor.process.wait(PATIENCE) == 0


def test_a_whole_session_on_a_script(editor, script, line_of):
    source = {"path": str(script.with_name("sample_kernels.py"))}
    assert editor.capabilities["supportsStepBack"]
    editor.ask("launch", program=str(script), cwd=str(script.parent), programId=[3, 0, 0])
    wanted = [{"line": line_of("y = doubled")}, {"line": 1}, {"line": line_of("twice = "), "condition": "1 +"}]
    answers = editor.ask("setBreakpoints", source=source, breakpoints=wanted)["breakpoints"]
    assert [each["verified"] for each in answers] == [True, False, False]
    editor.ask("configurationDone")

    stopped = editor.wait_for("stopped")
    assert (stopped["reason"], stopped["hitBreakpointIds"]) == ("breakpoint", [answers[0]["id"]])
    assert editor.ask("threads")["threads"] == [{"id": 1, "name": "scale, program (3, 0, 0)"}]
    variables = editor.variables()
    assert (variables["pid"]["value"], variables["BLOCK"]["value"]) == ("3", "8")
    assert variables["x"]["type"] == "float32[BLOCK=8]"
    elements = editor.ask("variables", variablesReference=variables["x"]["variablesReference"], start=5, count=2)
    assert [each["value"] for each in elements["variables"]] == ["29.0", "0.0 (undefined)"]
    page = editor.ask("tilekit/tile", expression="x", column=5, columns=2)
    assert (page["cells"], page["heat"], page["marks"]) == ([["29.0", "0.0"]], [[1, None]], [["", "undefined"]])

    editor.move("stepIn")
    assert [(each["name"], each["source"]["path"]) for each in editor.frames()] == [
        ("doubled", source["path"]),
        ("scale", source["path"]),
    ]
    editor.move("stepOut")
    editor.move("next")
    assert editor.evaluate("out_ptr[24]") == "49.0"
    assert editor.variables(scope=1)["out_ptr"]["value"] == "float32[30]  wrote out_ptr[24:30]"
    editor.move("stepBack")
    assert (editor.frames()[0]["line"], editor.evaluate("out_ptr[24]")) == (line_of("offsets, y"), "0.0")
    assert editor.move("reverseContinue")["reason"] == "breakpoint"

    editor.move("tilekit/switchProgram", programId=[1, 0, 0])
    assert (editor.frames()[0]["line"], editor.evaluate("pid")) == (line_of("y = doubled"), "1")
    assert "written by program (2, 0, 0)" in editor.evaluate("why out[21]", "repl")
    editor.wait_for("stopped")
    assert editor.ask("tilekit/programs") == {
        "kernel": "scale",
        "launchIndex": 1,
        "grid": [4, 1, 1],
        "programId": [2, 0, 0],
    }
    assert editor.ask("tilekit/why", expression="y[0]")["root"]["children"][0]["label"] == "twice[0]"
    assert "`z` has no value here" in editor.request("evaluate", expression="z")["message"]

    editor.ask(
        "setBreakpoints", source=source, breakpoints=[{"line": line_of("twice = "), "logMessage": "at {tile[0]}"}]
    )
    editor.ask("continue", threadId=1)
    assert editor.wait_for("exited") == {"exitCode": 0}
    assert "at 26.0\n" in editor.output()
    assert [line for line in editor.output().splitlines() if "sum" in line] == ["sum 900.0", "sum 960.0", "sum 1020.0"]
    editor.wait_for("terminated")


def test_a_pytest_test_stops_at_a_finding_and_at_a_watched_write(editor, script):
    body = script.read_text().replace("30, BLOCK", "32, BLOCK").replace("\n", "\n    ")
    Path("test_scale.py").write_text(f"def test_it():{body}\n")
    editor.ask("setDataBreakpoints", breakpoints=[{"dataId": "out[9]"}])
    editor.ask("configurationDone")
    editor.ask("launch", program="test_scale.py::test_it", cwd=str(script.parent))
    assert editor.wait_for("stopped")["reason"] == "exception"
    assert editor.ask("exceptionInfo", threadId=1)["exceptionId"] == "out-of-bounds"
    editor.ask("setExceptionBreakpoints", filters=[])
    assert editor.move("continue")["reason"] == "data breakpoint"


def test_bad_requests_are_refused_and_a_recording_serves_its_own_source(editor, tmp_path):
    assert "needs `program`" in editor.request("launch")["message"]
    assert "there is no file" in editor.request("launch", program=str(tmp_path / "absent.py"))["message"]
    assert (
        "there is no program (99, 0, 0)" in editor.request("launch", program=str(RECORDING), programId=[99])["message"]
    )
    assert not editor.request("next", threadId=1)["success"]
    editor.process.stdin.write(b"Content-Length: 3\r\n\r\n{{{")
    editor.ask("launch", program=str(RECORDING), stopOnEntry=True)
    editor.ask("configurationDone")
    assert editor.wait_for("stopped")["reason"] == "entry"
    assert "it needs 'variablesReference'" in editor.request("variables")["message"]
    assert "does not support" in editor.request("readMemory")["message"]
    frame = editor.frames()[0]
    text = editor.ask("source", sourceReference=frame["source"]["sourceReference"])["content"]
    assert "tl.program_id" in text.splitlines()[frame["line"] - 1]


def test_pausing_ends_a_run_that_would_go_on_for_hours(editor, kernels):
    arguments = ["out_ptr=int32[2] grid=2"]
    editor.ask("launch", program=kernels.path, kernel="endless", generate=True, arguments=arguments, stopOnEntry=True)
    editor.ask("configurationDone")
    editor.wait_for("stopped")
    editor.ask("continue", threadId=1)
    assert editor.move("pause")["reason"] == "pause"


def test_a_client_of_uris_that_counts_from_zero(script, line_of):
    folder = script.parent / "my prøject"
    folder.mkdir()
    for name in (script.name, "sample_kernels.py"):
        script.with_name(name).rename(folder / name)
    editor = Editor(pathFormat="uri", linesStartAt1=False, columnsStartAt1=False)
    with editor:
        uri, line = (folder / "sample_kernels.py").as_uri(), line_of("y = doubled") - 1
        editor.ask("launch", program=(folder / script.name).as_uri(), cwd=folder.as_uri())
        (answer,) = editor.ask("setBreakpoints", source={"path": uri}, breakpoints=[{"line": line}])["breakpoints"]
        assert (answer["verified"], answer["line"]) == (True, line)
        editor.ask("configurationDone")
        editor.wait_for("stopped")
        frame = editor.frames()[0]
        assert (frame["source"]["path"], frame["line"], frame["column"]) == (uri, line, 4)
        assert "y = doubled" in editor.ask("source", source={"path": uri}, sourceReference=0)["content"]
        cause = editor.ask("tilekit/why", expression="x[0]")["root"]
        assert cause["path"] == uri
        assert "tl.load" in (folder / "sample_kernels.py").read_text().splitlines()[cause["line"]]
        editor.ask("disconnect")


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
@pytest.mark.parametrize(("ending", "leads_session"), [("kill", False), ("kill", True), ("disconnect", False)])
def test_a_scripts_children_end_with_the_adapter(tmp_path, ending, leads_session):
    with Lifeline(tmp_path) as lifeline:
        fork = f"multiprocessing.get_context('fork').Process(target=exec, args=[{lifeline.holder!r}])"
        (tmp_path / "parent.py").write_text(f"import multiprocessing\nchild = {fork}\nchild.start()\n")
        editor = Editor(leads_session)
        with editor:
            editor.ask("launch", program=str(tmp_path / "parent.py"))
            editor.ask("configurationDone")
            lifeline.wait_for_holder()
            if ending == "kill":
                editor.process.kill()
            else:
                editor.ask("disconnect")
                assert editor.process.wait(PATIENCE) == 0
            assert lifeline.is_let_go()


def test_a_script_is_not_run_for_a_client_that_leaves_first(tmp_path):
    (tmp_path / "marks.py").write_text("open('ran', 'w').close()")
    editor = Editor()
    with editor:
        editor.ask("launch", program="marks.py", cwd=str(tmp_path))
        editor.ask("disconnect")
        assert editor.process.wait(PATIENCE) == 0
    assert not (tmp_path / "ran").exists()


def test_a_failed_assertion_stops_in_the_launch_that_wrote_the_tensor(editor, script):
    chain = "    last = out * 0\n    scale[(4,)](out, last, 30, BLOCK=8)\n    scale[(4,)](x, out, 30, BLOCK=8)\n"
    script.write_text(f"{script.read_text()}{chain}    np.testing.assert_allclose(last, x)\n")
    editor.ask("launch", program=str(script), cwd=str(script.parent))
    editor.ask("configurationDone")
    assert editor.wait_for("stopped")["reason"] == "exception"
    assert "30 of the 30 elements of `out_ptr` differ" in editor.output()
    assert editor.ask("tilekit/programs")["launchIndex"] == 2
    assert "`scale`, launch 1, program (3, 0, 0) wrote" in editor.ask("tilekit/why")["text"]
    assert [each["launchIndex"] for each in editor.ask("tilekit/launches")["launches"]] == [1, 2, 3]

    editor.move("tilekit/switchLaunch", kernel="scale", launchIndex=1)
    assert editor.evaluate("x_ptr[3]") == editor.evaluate("(x_ptr[...])[3]") == "3.0"
    editor.move("continue")
    assert editor.ask("tilekit/programs")["launchIndex"] == 2
    editor.ask("continue", threadId=1)
    assert editor.wait_for("exited")["exitCode"] == 1


def test_a_response_parts_the_end_of_a_stop_from_the_next_stop(editor, script):
    """Without the first event VS Code goes on describing the old stop, and with the two adjacent it may forget both."""
    editor.ask("launch", program=str(script), cwd=str(script.parent), stopOnEntry=True)
    editor.ask("configurationDone")
    editor.wait_for("stopped")
    assert editor.events_before_answer("evaluate", expression="BLOCK") == []
    for command, arguments, place in [
        ("tilekit/switchProgram", {"programId": [3, 0, 0]}, "launch 1, program (3, 0, 0)"),
        ("evaluate", {"expression": "next 2", "context": "repl"}, "launch 1, program (3, 0, 0)"),
        ("tilekit/switchLaunch", {"kernel": "scale", "launchIndex": 2}, "launch 2"),
        ("tilekit/switchLaunch", {"kernel": "scale", "launchIndex": 1}, "launch 1"),
    ]:
        assert editor.events_before_answer(command, **arguments) == ["continued"]
        assert place in editor.wait_for("stopped")["description"]
        editor.ask("threads")
        assert [each["event"] for each in editor.events].count("continued") == 1


def test_stepping_one_task_ends_the_stop_of_another(editor, tmp_path):
    file = tmp_path / "tasks.py"
    file.write_text(TWO_TASKS)
    editor.ask("launch", program=str(file), kernel="fill", generate=True)
    editor.ask("setBreakpoints", source={"path": str(file)}, breakpoints=[{"line": len(TWO_TASKS.splitlines()) - 1}])
    editor.ask("configurationDone")
    task = editor.wait_for("stopped")["threadId"]
    assert task != 1
    assert editor.events_before_answer("next", threadId=task) == []
    assert editor.wait_for("stopped")["threadId"] == task
    assert editor.events_before_answer("next", threadId=1) == ["continued"]


def test_a_module_with_a_relative_import_runs_to_a_breakpoint_in_a_helper(editor, script, line_of):
    package = script.with_name("ops")
    package.mkdir()
    kernels = script.with_name("sample_kernels.py").rename(package / "sample_kernels.py")
    (package / "main.py").write_text(script.read_text().replace("from sample", "from .sample"))
    editor.ask("launch", program=str(package / "main.py"), kernel="scale", stopOnEntry="auto")
    editor.ask("setBreakpoints", source={"path": str(kernels)}, breakpoints=[{"line": line_of("twice = ")}])
    editor.ask("configurationDone")
    assert editor.wait_for("stopped")["reason"] == "breakpoint"
    assert [each["name"] for each in editor.frames()] == ["doubled", "scale"]


def test_the_console_advises_nothing_that_a_lens_cannot_do(editor, tmp_path):
    file = tmp_path / "unlaunched.py"
    body = "    tl.store(x + tl.arange(0, 4) - n - 9, 0)\n"
    file.write_text(f"import triton\nimport triton.language as tl\n@triton.jit\ndef fill(x, n):\n{body}")
    editor.ask("launch", program=str(file), kernel="fill", generate=True)
    editor.ask("setExceptionBreakpoints", filters=["finding"])
    editor.ask("configurationDone")
    editor.wait_for("stopped")
    assert all(each in editor.output() for each in ("`# tilekit:` comment", "error[out-of-bounds]"))
    assert not re.search(r"--[a-z]", editor.output().replace(str(tmp_path), ""))
