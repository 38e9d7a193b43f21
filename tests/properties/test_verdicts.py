"""On random expressions, right and wrong, tilekit accepts what Triton 3.6 accepts, and gives it the same type.

What other versions of Triton accept, tilekit does too, so it is left out here.
Each seed is a batch of expressions. For a long run: TILEKIT_SEEDS=0:500.
"""

import io
import random
import re
import tempfile
import warnings
from contextlib import redirect_stdout
from pathlib import Path

import pytest

import tilekit.language as tl
from tests.properties.expressions import random_case
from tests.properties.sources import imported, seeds
from tilekit.compiler.frontend.entry import build_kernel
from tilekit.compiler.frontend.signature import Runtime

triton = pytest.importorskip("triton")

BATCH, REFUSAL = 50, "a refusal"
KERNEL = """
import {package} as compiler
import {package}.language as tl
from {package}.language.extra import libdevice

@compiler.jit
def stored(pointer, value, mask):
    tl.store(pointer, value, mask)
    return pointer

@compiler.jit
def kernel(a_ptr, b_ptr, c_ptr):
    p = a_ptr + tl.full({shapes[0]}, 0, tl.int32)
    a = tl.load(p)
    b = tl.load(b_ptr + tl.full({shapes[1]}, 0, tl.int32))
    c = tl.load(c_ptr + tl.full({shapes[2]}, 0, tl.int32))
    result = {expression}
    tl.static_print(result.dtype, result.shape)
"""


def is_meant_to_be_lenient(case):
    """The few cases that docs/differences.md lists: harmless, and refused by Triton 3.6 only by accident."""
    expression, signature, shapes = case
    if expression.startswith("tl.fdiv"):
        return signature["a_ptr"] != signature["b_ptr"] or expression != "tl.fdiv(a, b)"
    pads_a_rank = expression.startswith("tl.atomic") and len({len(shape) for shape in shapes} - {0}) > 1
    has_lone_condition = " if " in expression and shapes[1] == (1,)
    return pads_a_rank or has_lone_condition or (expression.startswith("tl.flip") and shapes[0] == (1,))


def we_accept(module, signature):
    result = build_kernel(module.kernel, {name: Runtime(tl.str_to_ty(text)) for name, text in signature.items()})
    return not result.diagnostics


def triton_accepts(module, signature):
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend

    target, context = GPUTarget("cuda", 90, 32), ir.context()
    backend = make_backend(target)
    options = backend.parse_options({})
    ir.load_dialects(context)
    backend.load_dialects(context)
    source, hooks = ASTSource(module.kernel, signature), backend.get_codegen_implementation(options)
    try:
        with warnings.catch_warnings(action="ignore"):
            built = source.make_ir(target, options, hooks, backend.get_module_map(), context)
        return built.verify()
    except (triton.CompilationError, RuntimeError):
        return False


def verdict(package, case, folder):
    expression, signature, shapes = case
    source = KERNEL.format(package=package, shapes=shapes, expression=expression)
    with tempfile.NamedTemporaryFile(suffix=".py", dir=folder) as file, redirect_stdout(io.StringIO()) as printed:
        is_accepted = (triton_accepts if package == "triton" else we_accept)(
            imported(Path(file.name), source), signature
        )
    dtype, _, shape = printed.getvalue().partition(" ")
    return f"{dtype}[{', '.join(re.findall('[0-9]+', shape))}]" if is_accepted else REFUSAL


@pytest.mark.parametrize("seed", seeds(quick=8))
def test_verdicts_and_types_are_tritons(seed, tmp_path, ask_triton):
    rng, disagreements = random.Random(seed), []
    for case in (random_case(rng) for _ in range(BATCH)):
        ours, theirs = verdict("tilekit", case, tmp_path), ask_triton(verdict, case, tmp_path) or REFUSAL
        if ours != theirs and not (theirs == REFUSAL and is_meant_to_be_lenient(case)):
            expression, signature, shapes = case
            operands = [f"{name[1:]}{list(shape)}" for name, shape in zip(signature.values(), shapes, strict=True)]
            disagreements.append(f"{expression} on {' '.join(operands)}: ours is {ours}, Triton's is {theirs}")
    assert not disagreements, "\n".join(disagreements)
