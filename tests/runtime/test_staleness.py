"""A kernel is compiled again when anything that it read has changed, and only then."""

import importlib
import os
import pickle
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import tilekit
import tilekit.language as tl

HEADER = """\
import dataclasses, functools, os, types, typing
import numpy as np
import tilekit, tilekit.language as tl
from tilekit import constexpr_function, jit
cfg = types.ModuleType("cfg")
@jit
def two(): return 2
@jit
def three(): return 3
"""
CALLED = "\n@constexpr_function\ndef f(): return "

# The program, an expression of the kernel that gives 2, and a statement that makes it give 3.
CHANGES = {
    "global": ("X = tl.constexpr(2)", "X", "X = tl.constexpr(3)"),
    "value of a constexpr": ("X = tl.constexpr(2)", "X", "X.value = 3"),
    "list in a constexpr": ("X = tl.constexpr([2])", "X[0]", "X.value[0] = 3"),
    "dict in a constexpr": ("D = {'a': {'b': 2}}; X = tl.constexpr(D)", "X['a']['b']", "D['a']['b'] = 3"),
    "global of code with no hash": (
        "X = 2\ndef g(): return X\ng.__code__ = g.__code__.replace(co_consts=(None, {}))" + CALLED + "g()",
        "f()",
        "X = 3",
    ),
    "module's attribute": ("cfg.X = 2", "cfg.X", "cfg.X = 3"),
    "module's helper": ("cfg.act = two", "cfg.act()", "cfg.act = three"),
    "module": ("cfg.X = 2", "cfg.X", "cfg = types.ModuleType('other'); cfg.X = 3"),
    "module's __getattr__": ("T = {'X': 2}; cfg.__getattr__ = lambda name: T.get(name)", "cfg.X", "T['X'] = 3"),
    "absent attribute": ("", "getattr(cfg, 'X', 2)", "cfg.X = 3"),
    "alias of a builtin": ("rounded = tl.floor", "rounded(2.5)", "rounded = tl.ceil"),
    "shadowed builtin": ("@jit\ndef other(a, b): return b", "min(2, 3)", "min = other"),
    "class attribute": ("class A: X = 2\nclass B(A): pass\ncfg.B = B", "cfg.B.X", "A.X = 3"),
    "instance attribute": ("class A: X = 2\na = A(); C = tl.constexpr(a)", "C.X", "a.X = 3"),
    "slot": ("class A: __slots__ = 'x',\ncfg.a = a = A(); a.x = 2", "cfg.a.x", "a.x = 3"),
    "property": ("N = 2\nclass A: x = property(lambda self: N)\ncfg.a = A()", "cfg.a.x", "N = 3"),
    "property's tuple": ("N = 2\nclass A: x = property(lambda self: (N,))\ncfg.a = A()", "cfg.a.x[0]", "N = 3"),
    "method's state": ("class A:\n def f(self): return self.n\ncfg.a = a = A(); a.n = 2", "cfg.a.f()", "a.n = 3"),
    "method": ("class A:\n def f(self): return 2\ncfg.a = A()", "cfg.a.f()", "A.f = lambda self: 3"),
    "class method": ("class A:\n N = 2\n f = classmethod(lambda c: c.N)\ncfg.A = A", "cfg.A.f()", "A.N = 3"),
    "operator": ("class A:\n def __getitem__(s, i): return s.n\ncfg.a = a = A(); a.n = 2", "cfg.a[0]", "a.n = 3"),
    "record's method": (
        "class R(typing.NamedTuple):\n x: int\n @jit\n def f(self): return 2\n@jit\ndef g(self): return 3",
        "R(1).f()",
        "R.f = g",
    ),
    "cell": (
        "def make():\n n = tl.constexpr(2)\n @jit\n def f(): return n\n def bump():\n  nonlocal n\n  n += 1\n"
        " return f, bump\nf, bump = make()",
        "f()",
        "bump()",
    ),
    "default": ("L = [2]\n@jit\ndef f(x=L): return x[0]", "f()", "L[0] = 3"),
    "function's global": (f"N = 2{CALLED}N", "f()", "N = 3"),
    "function's callee": (f"def g(): return 2{CALLED}g()", "f()", "g = lambda: 3"),
    "callee's global": (f"N = 2\ndef g(): return sum(N for _ in [0]){CALLED}g()", "f()", "N = 3"),
    "callee's code": (f"def g(): return 2{CALLED}g()", "f()", "g.__code__ = (lambda: 3).__code__"),
    "function's cell": (
        "f = constexpr_function((lambda n: lambda: n)(2))",
        "f()",
        "f.fn.__closure__[0].cell_contents = 3",
    ),
    "function's module": (f"cfg.X = 2{CALLED}cfg.X", "f()", "cfg.X = 3"),
    "function's import": (
        "X = 2\n@constexpr_function\ndef f():\n import program\n return program.X",
        "f()",
        "X = 3",
    ),
    "function's getattr": ("@constexpr_function\ndef f(name): return getattr(cfg, name, 2)", "f('X')", "cfg.X = 3"),
    "function's table": (f"T = {{}}{CALLED}T.setdefault('n', 2)", "f()", "T['n'] = 3"),
    "function's array": (f"A = np.array([2]){CALLED}int(A[0])", "f()", "A[0] = 3"),
    "function's namespace": (f"S = types.SimpleNamespace(n=2){CALLED}S.n", "f()", "S.n = 3"),
    "function's partial": (f"L = [2]; g = functools.partial(max, L){CALLED}g()", "f()", "L.append(3)"),
    "environment": (f"{CALLED}int(os.getenv('KERNEL_N', 2))", "f()", "os.environ['KERNEL_N'] = '3'"),
    "environ": (f"{CALLED}int(os.environ.get('KERNEL_N', 2))", "f()", "os.environ['KERNEL_N'] = '3'"),
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(program, expression):
        kernel = f"\n@jit\ndef kernel(out):\n    tl.store(out, {expression})\n"
        (tmp_path / "program.py").write_text(HEADER + textwrap.dedent(program) + kernel)
        importlib.invalidate_caches()
        return importlib.reload(sys.modules["program"]) if "program" in sys.modules else __import__("program")

    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield load
    sys.modules.pop("program", None)
    os.environ.pop("KERNEL_N", None)


def result(kernel, *arguments):
    out = np.zeros(1, np.float32)
    kernel[(1,)](out, *arguments)
    return out[0]


def compiled(kernel, *arguments):
    return kernel.warmup(np.zeros(1, np.float32), *arguments, grid=(1,))


@pytest.mark.parametrize("case", CHANGES)
def test_a_change_is_noticed(load, case):
    program, expression, change = CHANGES[case]
    module = load(program, expression)
    assert result(module.kernel) == 2
    first, key = compiled(module.kernel), module.kernel.cache_key
    assert compiled(module.kernel) is first
    assert not module.kernel.watched.may_have_changed()
    exec(change, vars(module))
    assert module.kernel.revision == 1
    assert result(module.kernel) == 3
    assert module.kernel.cache_key != key


def test_a_reloaded_module_is_noticed(load):
    module = load("X = tl.constexpr(2)", "0")

    @tilekit.jit
    def kernel(out):
        tl.store(out, module.X)

    assert result(kernel) == 2
    load("X = tl.constexpr(30)", "0")
    assert result(kernel) == 30


def test_an_object_passed_as_a_constexpr_may_change_and_change_back():
    class Settings:
        n = 2

    @tilekit.jit
    def kernel(out, settings: tl.constexpr):
        tl.store(out, settings.n)

    first = compiled(kernel, Settings)
    Settings.n = 3
    assert result(kernel, Settings) == 3
    Settings.n = 2
    assert (compiled(kernel, Settings), kernel.revision) == (first, 0)


def test_a_kernel_that_asks_about_its_target_follows_it(load, monkeypatch):
    kernel = load("", "tl.target_info.cuda_capability_geq(9, 0)").kernel
    with tilekit.use_backend("interpret"):
        for target, expected in [("sm_90", 1), ("sm_80", 0)]:
            monkeypatch.setenv("TILEKIT_TARGET", target)
            assert result(kernel) == expected


def test_what_was_not_read_may_change(load):
    module = load(f"S = types.SimpleNamespace(n=2, step=0); cfg.X = 1{CALLED}S.n", "f() * cfg.X")
    first = compiled(module.kernel)
    module.S.step = module.cfg.Y = module.other = 1
    assert compiled(module.kernel) is first


def test_a_function_may_keep_count_of_its_calls(load):
    module = load("CALLS = []\n@constexpr_function\ndef f():\n CALLS.append(1)\n return 2", "f() + f()")
    kernels = [module.kernel, tilekit.jit(module.kernel.fn)]
    assert [result(kernel) for kernel in kernels * 3] == [4] * 6
    assert len(module.CALLS) == 4


def test_the_languages_names_cost_one_guard(load):
    kernel = load("", "tl.sum(tl.math.exp(tl.zeros((4,), tl.float32))) + tl.program_id(0) + tl.cdiv(4, 2)").kernel
    assert (result(kernel), len(kernel.watched.guards(repr))) == (6, 1)
    assert pickle.loads(pickle.dumps(tl)) is tl


def test_the_cache_key_is_the_same_in_every_process(load, tmp_path):
    module = load(
        f"T = {{'a': two, 'b': {{'x', 'y', 'z'}}, 'c': object()}}{CALLED}len(T) + len(os.getenv('N', ''))", "f()"
    )
    command = [sys.executable, "-c", "import program; print(program.kernel.cache_key)"]
    done = subprocess.run(command, env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}, capture_output=True)
    result(module.kernel)
    assert done.stdout.decode().strip() == module.kernel.cache_key
