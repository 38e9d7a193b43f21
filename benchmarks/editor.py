"""How soon `tilekit lsp` answers, and in how much memory, beside pyright's language server.

    npm install --global pyright
    python -m benchmarks.editor [FILE] [--edits 2000] [--lines 27000]

Both servers get the same edits over standard input and output, one server at a time. Waits are medians of wall-clock
time from sending a message to reading its answer. CPU time is the server's own, which other load on the machine
disturbs far less. Memory is the resident set. Each figure is printed when it is known. Needs Linux's /proc.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tests.lsp.client import TILEKIT, Client, range_of

REPEATS = 15
TYPING_PAUSE_SECONDS = 0.25
QUESTIONS = 50
QUESTION_PAUSE_SECONDS = 0.05  # a question leaves the server no work to finish
CAPABILITIES = {"textDocument": {"publishDiagnostics": {"versionSupport": True}}}


def enlarged(text: str, lines: int) -> str:
    """Copies of `text`, each with functions of its own."""
    functions = re.compile(r"(?<![.\w])({})(?=[(\[])".format("|".join(re.findall(r"^def (\w+)", text, re.M))))
    header, body = re.split(r"(?m)^(?=@)", text, maxsplit=1)
    copies = -(-lines // (body.count("\n") + 2))
    return header + "\n\n".join(functions.sub(rf"\1_{copy}", body) for copy in range(copies))


def process_status(pid: int) -> list[str]:
    """The fields of /proc/PID/stat, from the state on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def cpu_milliseconds(pid: int) -> float:
    user, system = process_status(pid)[11:13]
    return 1000 * (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def resident_megabytes(pid: int) -> float:
    return int(process_status(pid)[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20


def children(pid: int) -> list[int]:
    return [int(each) for each in subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()]


def wait_until_idle(pid: int) -> None:
    """Until neither the server nor its workers have used the CPU for a while."""
    before = None
    while (used := [cpu_milliseconds(each) for each in (pid, *children(pid))]) != before:
        before = used
        time.sleep(2)


class Typist:
    """Edits the assignment of a load that is nearest to the middle of a file."""

    def __init__(self, command: tuple[str, ...], folder: Path, text: str) -> None:
        file = folder / "kernels.py"
        file.write_text(text, encoding="utf-8")
        lines = text.splitlines()
        loads = [index for index, line in enumerate(lines) if re.fullmatch(r"    \w+ = tl\.load\(.*\)", line)]
        self.line = min(loads, key=lambda index: abs(index - len(lines) // 2))
        self.end, self.added, self.uri = len(lines[self.line]), "", file.as_uri()

        started = time.perf_counter()
        self.client = Client(folder, command, CAPABILITIES, stderr=subprocess.DEVNULL, patience=1200)
        self.client.notify("workspace/didChangeConfiguration", {"settings": {}})
        self.client.open(self.uri, text)
        self.client.diagnostics(self.uri)
        self.opening_seconds = time.perf_counter() - started

    def type_undefined_name(self, number: int, on_new_line: bool = False) -> None:
        """Replace what was typed last, and wait until the server reports the name."""
        name = f"undefined_{number}"
        *whole_lines, rest = self.added.split("\n")
        end = (self.line + len(whole_lines), len(rest) + (0 if whole_lines else self.end))
        self.added = "\n" * (1 + number % 2) + f"    fresh = {name}" if on_new_line else f" + {name}"
        self.client.change(self.uri, self.added, (self.line, self.end), end)
        self.client.diagnostics(self.uri, lambda found: any(name in each["message"] for each in found))
        self.client.received.clear()

    def hover(self, _: int) -> None:
        assert self.client.ask("hover", self.uri, (self.line, 4))

    def complete(self, _: int) -> None:
        self.client.ask("completion", self.uri, (self.line, self.end - 1))


def latencies(command: tuple[str, ...], folder: Path, text: str, repeats: int) -> Iterator[tuple[str, float]]:
    typist = Typist(command, folder, text)
    pid = typist.client.process.pid
    yield "start to first diagnostics, ms", 1000 * typist.opening_seconds
    wait_until_idle(pid)
    yield "  CPU ms until idle", cpu_milliseconds(pid)
    type_new_line = partial(typist.type_undefined_name, on_new_line=True)
    for name, action, count, pause in [
        ("edit to diagnostics", typist.type_undefined_name, repeats, TYPING_PAUSE_SECONDS),
        ("new line to diagnostics", type_new_line, repeats, TYPING_PAUSE_SECONDS),
        ("hover", typist.hover, QUESTIONS, QUESTION_PAUSE_SECONDS),
        ("completion", typist.complete, QUESTIONS, QUESTION_PAUSE_SECONDS),
    ]:
        waits, cpu_before = [], cpu_milliseconds(pid)
        for number in range(count):
            time.sleep(pause)
            started = time.perf_counter()
            action(number)
            waits.append(time.perf_counter() - started)
        yield f"{name}, ms", 1000 * statistics.median(waits)
        yield f"  CPU ms per {name.partition(' to')[0]}", (cpu_milliseconds(pid) - cpu_before) / count
        wait_until_idle(pid)
    yield "server's memory, MB", resident_megabytes(pid)
    yield "  with its workers", sum(map(resident_megabytes, (pid, *children(pid))))
    typist.client.process.kill()


def compare(folder: Path, text: str, repeats: int, pyright: str | None) -> None:
    title = f"{len(text.splitlines()):,} lines"
    print(f"\n{title:<34}{'tilekit':>9}", flush=True)
    ours = {}
    for name, figure in latencies(TILEKIT, folder, text, repeats):
        ours[name] = figure
        print(f"{name:<34}{figure:>9,.1f}", flush=True)
    if pyright:
        print(f"\n{title:<34}{'tilekit':>9}{'pyright':>9}{'ratio':>8}", flush=True)
        for name, theirs in latencies((pyright, "--stdio"), folder, text, repeats):
            print(f"{name:<34}{ours[name]:>9,.1f}{theirs:>9,.1f}{theirs / max(ours[name], 0.1):>7.1f}x", flush=True)


def memory_over_edits(folder: Path, text: str, edits: int) -> Iterator[tuple[int, float]]:
    """At each of five points typing pauses, so that the compile worker runs and is counted."""
    typist = Typist(TILEKIT, folder, text)
    pid = typist.client.process.pid
    for number in range(1, edits + 1):
        typist.type_undefined_name(number, on_new_line=number % 5 == 0)
        typist.hover(number)
        typist.client.ask("inlayHint", typist.uri, range=range_of((0, 0), (typist.line + 30, 0)))
        if number % (edits // 5) == 0:
            wait_until_idle(pid)
            yield number, sum(map(resident_megabytes, (pid, *children(pid))))
    typist.client.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path, default=Path(__file__).parent / "gpu" / "kernels.py")
    parser.add_argument("--edits", type=int, default=2000, help="for the memory test; 0 skips it")
    parser.add_argument("--lines", type=int, default=27_000, help="of the large file; 0 skips it")
    options = parser.parse_args()
    text = options.file.read_text(encoding="utf-8")
    pyright = shutil.which("pyright-langserver")
    if pyright is None:
        print("pyright-langserver is not on PATH, so there is nothing to compare with")

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        compare(folder, text, REPEATS, pyright)
        if options.lines:
            compare(folder, enlarged(text, options.lines), 3, pyright)
        if options.edits >= 5:
            print("\nmemory of the server and its compile worker", flush=True)
            for number, megabytes in memory_over_edits(folder, text, options.edits):
                print(f"after {number:>5,} edits {megabytes:>6.0f} MB", flush=True)


if __name__ == "__main__":
    main()
