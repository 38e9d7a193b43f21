"""Start the Python that `tilekit run` runs a program in, and gather what its sanitizers found."""

from __future__ import annotations

import ctypes
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import Any

from tilekit.compat.activation import Settings
from tilekit.errors import LaunchError, TilekitError
from tilekit.runtime.selection import resolve_backend

_IDENTITY = ("kind", "kernel", "path", "line", "column")
_SIGNAL_AT_PARENTS_DEATH = 1


def choose_backend(name: str) -> str:
    """Another process looks for the GPU, because this one is about to become the program.

    NVIDIA's tools attach to a process when it starts the driver, and that must not come before an exec.
    """
    if name not in ("auto", "cuda") or sys.platform != "linux":
        return resolve_backend(name)
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as other:
            return other.submit(resolve_backend, name).result()
    except (OSError, NotImplementedError):  # some containers have no semaphores
        return resolve_backend(name)
    except BrokenExecutor:
        raise LaunchError("NVIDIA's driver crashed as it started\nhelp: `--backend interpret` needs no GPU") from None


def run_python(arguments: Sequence[str], backend: str, settings: Settings) -> int:
    """Where it can, this process becomes that Python, so that signals and the exit status need no relaying."""
    command = [sys.executable, *arguments]
    environment = {**os.environ, **settings.environment(), "TILEKIT_BACKEND": backend}
    if os.name == "posix" and not settings.findings:
        os.execve(sys.executable, command, environment)
    is_linux = sys.platform == "linux"
    with subprocess.Popen(command, env=environment, preexec_fn=_die_with_parent if is_linux else None) as child:
        # A terminal sends Ctrl-C to the child as well.
        signal.signal(signal.SIGINT, lambda *_: None if os.isatty(0) else child.send_signal(signal.SIGINT))
        signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    return child.returncode if child.returncode >= 0 else 128 - child.returncode


def _die_with_parent() -> None:
    """So that a timeout which kills `tilekit run` ends the program too."""
    ctypes.CDLL(None).prctl(_SIGNAL_AT_PARENTS_DEATH, signal.SIGKILL)


def run_sanitized(arguments: Sequence[str], backend: str, settings: Settings, report: Path | None) -> int:
    """The program's own status if it fails, and otherwise 1 if anything was found."""
    _write_report(report, [])
    with tempfile.TemporaryDirectory(prefix="tilekit-findings-") as folder:
        status = run_python(arguments, backend, settings._replace(findings=folder))
        findings = _gather(Path(folder))
    _write_report(report, findings)
    kinds = ", ".join(f"{count} {kind}" for kind, count in Counter(each["kind"] for each in findings).items())
    print(f"tilekit: the sanitizer found {kinds or 'nothing'}", file=sys.stderr)
    return status or int(bool(findings))


def _gather(folder: Path) -> list[dict[str, Any]]:
    """What an earlier process found in the same place is not repeated."""
    findings: list[dict[str, Any]] = []
    for path in sorted(folder.glob("*.json"), key=lambda each: int(each.stem)):
        known = {tuple(map(each.get, _IDENTITY)) for each in findings}
        findings += [each for each in json.loads(path.read_text()) if tuple(map(each.get, _IDENTITY)) not in known]
    return findings


def _write_report(path: Path | None, findings: list[dict[str, Any]]) -> None:
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"findings": findings}, indent=2) + "\n")
    except OSError as error:
        raise TilekitError(f"cannot write the report `{path}`: {error.strerror}") from None
