"""Notice a child Python that will not be checked, because it loses or ignores the variables that set it up."""

from __future__ import annotations

import functools
import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tilekit.runtime.checking.ledger import VARIABLE, Event, Ledger

_PYTHON = re.compile(r"python[\d.]*[tw]?(\.exe)?")
_ASSIGNMENT = re.compile(r"\w+=")
_SHELLS = ("sh", "bash", "dash", "zsh")
_ISOLATING_OPTION = re.compile(r"-[bBdiOPqsuvx]*[EIS]")
_ledgers: list[Ledger] = []


def watch_children(ledger: Ledger) -> None:
    _ledgers[:] = [ledger]
    _add_audit_hook()


@functools.cache
def _add_audit_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, facts: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen" or event == "os.exec":
        # What is wrong with the call is for the call to say.
        with suppress(OSError, TypeError, ValueError):
            folder = facts[2] if event == "subprocess.Popen" else None
            _on_start(facts[1], os.environ if facts[-1] is None else facts[-1], os.fsdecode(folder or os.curdir))


def _on_start(command: Any, environment: Mapping[Any, Any], folder: str) -> None:
    words = shlex.split(command, posix=False) if isinstance(command, str) else list(map(os.fsdecode, command))
    if len(words) > 2 and os.path.basename(words[0]) in _SHELLS and words[1] == "-c":
        words = shlex.split(words[2])
    variables = {os.fsdecode(name): os.fsdecode(value) for name, value in environment.items()}
    words = _with_interpreter(words, variables)
    for index, word in enumerate(words):
        if _may_be_python(word, folder):
            if not is_set_up(_ledgers[0], words[index + 1 :], variables):
                _ledgers[0].note(Event.ESCAPED, words[index + 1 :])
            return
        name, equals, value = word.partition("=")
        if equals and f"${name}" not in value.replace("{", ""):
            variables[name] = value


def _may_be_python(word: str, folder: str) -> bool:
    """Any word may be the command, after a wrapper such as `env`. But Python's headers and libraries have its name."""
    if not _PYTHON.fullmatch(os.path.basename(word)):
        return False
    if word.startswith("--"):  # as in `uv run --python=/usr/bin/python3`
        word = word.partition("=")[2]
    elif word.startswith("-") or _ASSIGNMENT.match(word):
        return False
    if os.path.isabs(word):
        return shutil.which(word) is not None
    # A shell may change its folder first, and a bare name is looked up in `PATH`.
    return not (os.path.dirname(word) and os.path.isdir(os.path.join(folder, word)))


def _with_interpreter(words: list[str], variables: Mapping[str, str]) -> list[str]:
    """A command such as `pytest` or `torchrun` names its Python in its first line."""
    if words and (path := shutil.which(words[0], path=variables.get("PATH", os.defpath))):
        with open(path, "rb") as file:
            if (line := file.readline(256)).startswith(b"#!"):
                return [*os.fsdecode(line[2:]).split(), path, *words[1:]]
    return words


def is_set_up(ledger: Ledger, arguments: Sequence[str], variables: Mapping[str, str]) -> bool:
    """Whether a Python that is started so will run tilekit's `sitecustomize`, and find the ledger."""
    for argument in arguments:
        if _ISOLATING_OPTION.match(argument):
            return False
        if argument in ("-c", "-m") or not argument.startswith("-"):
            break
    return VARIABLE in variables and ledger.site in variables.get("PYTHONPATH", "").split(os.pathsep)
