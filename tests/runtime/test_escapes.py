"""Which commands start a Python that the sanitizer cannot follow. None of them is run."""

import shlex

import pytest

from tilekit.runtime.checking import escapes
from tilekit.runtime.checking.ledger import Event, Ledger


@pytest.mark.parametrize(
    ("command", "arguments"),
    [
        ("g++ a.cpp -I{root}/include/python3.11 -I{root}/include", None),
        ("g++ -isystem {root}/include/python3.11 -I. a.cpp", None),
        ("g++ -I include/python3.11 -I. a.cpp", None),
        ("g++ -I {root}/missing/python3.11 -S a.cpp", None),
        ("g++ --include-directory={root}/include/python3.11 -E a.cpp", None),
        ("sh -c 'CPATH={root}/include/python3.11 g++ -E a.cpp'", None),
        ("{root}/bin/python3.11 -I a.py", ["-I", "a.py"]),
        ("bin/python3.11 -I a.py", ["-I", "a.py"]),
        ("timeout 5 python -S a.py", ["-S", "a.py"]),
        ("uv run --python={root}/bin/python3.11 a.py", ["a.py"]),
        ("env PYTHONHOME={root}/include/python3.11 python -E a.py", ["-E", "a.py"]),
        ("sh -c 'g++ -I{root}/include/python3.11 a.cpp && cd bin && ./python3.11 a.py'", ["a.py"]),
    ],
)
def test_only_a_program_is_taken_for_a_python(command, arguments, tmp_path, monkeypatch):
    for folder in ("include/python3.11", "bin", "python"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / "bin/python3.11").touch(0o755)
    ledger = Ledger(str(tmp_path))
    monkeypatch.setattr(escapes, "_ledgers", [ledger])
    words = shlex.split(command.format(root=tmp_path))
    escapes._on_event("subprocess.Popen", (words[0], words, tmp_path, {"PATH": str(tmp_path / "bin")}))
    assert [entry for entry, _ in ledger.entries()] == ([[Event.ESCAPED, arguments]] if arguments else [])
