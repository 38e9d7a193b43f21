"""Files in the form that Inductor writes: kernels in strings, their signatures and configs, and `triton_helpers`."""

import sys

import pytest

from tilekit.compiler.frontend.signature import Runtime
from tilekit.ide import Workspace, analyse, find_kernel, list_kernels, specialise
from tilekit.ide.arguments.subject import StaticLaunch
from tilekit.inspection.source import SourceFile
from tilekit.language import dtypes
from tilekit.profiling.tile_sizes import tile_sizes

IMPORTS = """\
import triton
import triton.language as tl
from torch._inductor.runtime import triton_helpers, triton_heuristics
from torch._inductor.runtime.triton_helpers import libdevice, math as tl_math
"""
ROW_MAX = f"""{IMPORTS}
@triton.jit
def combine(a, b):
    return triton_helpers.maximum(a, b)

@triton_heuristics.reduction(
    size_hints={{'x': 64, 'r0_': 512}},
    filename=__file__,
    triton_meta={{
        'signature': {{'source': '*bf16', 'out': '*fp32', 'ks0': 'i64', 'xnumel': 'i32', 'r0_numel': 'i32',
                      'XBLOCK': 'constexpr', 'R0_BLOCK': 'constexpr'}},
        'constants': {{}}, 'enable_fp_fusion': False,
        'configs': [{{(0,): [['tt.divisibility', 16]], (4,): [['tt.divisibility', 16]]}}]}},
    inductor_meta={{'grid_type': 'Grid1D', 'autotune_hints': set()}},
)
@triton.jit
def row_max(source, out, ks0, xnumel, r0_numel, XBLOCK : tl.constexpr, R0_BLOCK : tl.constexpr):
    rows = tl.program_id(0) * XBLOCK + tl.arange(0, XBLOCK)[:, None]
    WIDTH: tl.constexpr = triton_helpers.constexpr_next_power_of_2(R0_BLOCK - 1)
    columns = tl.arange(0, WIDTH)[None, :]
    mask = (rows < xnumel) & (columns < r0_numel)
    values = tl.load(source + rows * ks0 + columns, mask, other=triton_helpers.if_mask(mask, 0.0)).to(tl.float32)
    best = triton_helpers.max2(combine(libdevice.tanh(values), tl_math.abs(values)), 1)[:, None]
    tl.store(out + rows, best, rows < xnumel)
"""
FILL = rf"""{IMPORTS}
@triton_heuristics.user_autotune(
    configs=[{{'BLOCK': 64, 'num_warps': 2, 'num_stages': 3}}, {{'BLOCK': 256, 'num_warps': 8, 'num_stages': 3}}],
    triton_meta={{'signature': {{'out': '*i64', 'step': 'constexpr', 'BLOCK': 'constexpr'}},
                 'constants': {{'step': 1}}}},
    inductor_meta={{'grid_type': 'FixedGrid', 'extra_launcher_args': ['_grid_0', '_grid_1', '_grid_2']}},
)
@triton.jit
def fill(out, step, BLOCK: tl.constexpr):
    \'\'\'Inductor escapes this.\'\'\'
    tl.store(out + tl.arange(0, BLOCK) * step, \\
             combine(3))

@triton.jit
def combine(a):
    return a + 1
"""
WRAPPER = f"""\
from math import inf
from torch._inductor.async_compile import AsyncCompile
async_compile = AsyncCompile()

# Original ATen: [aten.amax]
row_max = async_compile.triton('row_max', '''
{ROW_MAX}''', device_str='cuda')

fill_0 = async_compile.triton('fill', '''
{FILL}''', device_str='cuda')

async_compile.wait(globals())

def call(args):
    global calls
    row_max.run(args[0], args[1], 500, 61, 512, stream=0)
    fill_0.run(args[2], 1, 5, 2, 1, stream=0)
"""


@pytest.fixture
def save(tmp_path):
    def save(text, newline="\n"):
        (path := tmp_path / "output_code.py").write_text(text, newline=newline)
        return str(path)

    return save


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("text, names", [(ROW_MAX, ["row_max"]), (WRAPPER, ["row_max", "fill"])], ids=["own", "quoted"])
def test_right_kernels_are_found_and_compile(save, text, names, newline):
    workspace, path = Workspace(), save(text, newline)
    assert analyse(workspace, path).diagnostics == ()
    assert [specialise(kernel).build().name for kernel in list_kernels(workspace, path)] == names


@pytest.mark.parametrize(
    "right, wrong, code",
    [
        ("tl.arange(0, WIDTH)[None, :]", "tl.arange(0, WIDTH - 1)[None, :]", "not-power-of-two"),
        ("triton_helpers.max2(", "triton_helpers.max3(", "unknown-attribute"),
        ("combine(3)", "combine(3, 4)", "call-arguments"),
        ("libdevice.tanh(values)", "libdevice.tanh(tl.load(source))", "bad-dtype"),
        ("tl.load(source + rows", "tl.load(sauce + rows", "undefined-name"),
        ("if_mask(mask, 0.0)", "if_mask(mask, inf)", "undefined-name"),
        ("combine(3)", "combine(calls)", "undefined-name"),
        ("combine(3)", "row_max(3)", "undefined-name"),
    ],
)
def test_a_planted_mistake_is_found_on_its_true_line(save, right, wrong, code):
    text = WRAPPER.replace(right, wrong)
    (found,) = analyse(Workspace(), save(text)).diagnostics
    assert (found.code, found.span.line) == (code, text[: text.index(wrong)].count("\n") + 1)


def test_a_function_in_a_string_reads_the_globals_of_that_string(save):
    def quoted(name, size):
        return f"""{name} = async_compile.triton('{name}', '''
{IMPORTS}
SIZE = {size}

@triton.constexpr_function
def size():
    return SIZE

@triton.jit
def {name}(out):
    tl.store(out + tl.arange(0, size()), 1)
''', device_str='cuda')
"""

    workspace, path = Workspace(), save(quoted("wrong", 3) + quoted("right", 4))
    assert [(each.code, each.span.line) for each in analyse(workspace, path).diagnostics] == [("not-power-of-two", 15)]


def test_the_decorator_gives_the_signature_and_the_configs(save):
    workspace, path = Workspace(), save(WRAPPER)
    row_max = specialise(find_kernel(workspace, f"{path}::row_max"))
    assert row_max.arguments == {
        "source": Runtime(dtypes.pointer_type(dtypes.bfloat16), 16),
        "out": Runtime(dtypes.pointer_type(dtypes.float32)),
        "ks0": Runtime(dtypes.int64),
        "xnumel": Runtime(dtypes.int32),
        "r0_numel": Runtime(dtypes.int32, 16),
        "XBLOCK": 4,
        "R0_BLOCK": 512,
    }
    assert not row_max.options.enable_fp_fusion
    fill = specialise(find_kernel(workspace, f"{path}::fill"), ["out=int8"], config=1)
    assert fill.arguments == {"out": Runtime(dtypes.pointer_type(dtypes.int8)), "step": 1, "BLOCK": 256}
    assert fill.options.num_warps == 8


def test_the_wrappers_launch_gives_the_sizes_and_the_grid(save):
    workspace, path = Workspace(), save(WRAPPER)
    row_max = find_kernel(workspace, f"{path}::row_max")
    chosen = specialise(row_max)
    assert (chosen.values["ks0"], chosen.values["xnumel"], chosen.grid) == (500, 61, (16, 1, 1))
    assert chosen.assumed_parameters == ["source", "out"]
    assert specialise(row_max, ["XBLOCK=2", "xnumel=7"]).grid == (4, 1, 1)
    assert specialise(find_kernel(workspace, f"{path}::fill")).grid == (5, 2, 1)


def test_a_kernels_own_file_gives_fixed_sizes_and_hints_for_the_rest(save):
    text = ROW_MAX.replace("    rows = ", "    xnumel = 33\n    rows = ")
    chosen = specialise(find_kernel(Workspace(), f"{save(text)}::row_max"))
    assert chosen.grid == (9, 1, 1) and "r0_numel=512" in chosen.assumed and "xnumel" not in chosen.assumed_parameters
    assert type(chosen.values["ks0"]) is int


@pytest.mark.parametrize(
    "kind, overrides, grid",
    [
        ("'SplitScanGrid'", ["R0_BLOCK=128"], (4, 61, 1)),
        ("'SplitScanGrid'", ["xnumel=70000"], (1, 35000, 2)),
        (
            "'PrecomputedGrid', 'precomputed_grids': [{'config': {'XBLOCK': 4}, 'python': ['7', '3', '1']}]",
            [],
            (7, 3, 1),
        ),
        (
            "'SequentialComboKernelGrid', 'combo_grid_meta': {'num_kernels': 2, 'xnumel_0': 9, 'xnumel_1': 4}",
            [],
            (4, 1, 1),
        ),
        ("'OfALaterVersion'", [], (1, 1, 1)),
    ],
)
def test_other_kinds_of_grid(save, kind, overrides, grid):
    path = save(WRAPPER.replace("'Grid1D'", kind))
    assert specialise(find_kernel(Workspace(), f"{path}::row_max"), overrides).grid == grid


def test_each_copy_of_a_users_kernel_is_named_by_its_variable(save):
    second = f"fill_1 = async_compile.triton('fill', '''\n{FILL}''')\nfill_1.run(out, 1, 9, 1, 1)\n"
    workspace, path = Workspace(), save(WRAPPER + second)
    assert [each.selector for each in list_kernels(workspace, path)] == ["row_max", "fill_0", "fill_1"]
    assert specialise(find_kernel(workspace, f"{path}::fill_1")).grid == (9, 1, 1)


def test_a_foreach_kernel_has_eight_warps(save):
    text = ROW_MAX.replace("size_hints={'x': 64, 'r0_': 512},", "").replace("XBLOCK", "ROWS").replace("R0_BLOCK", "N")
    assert specialise(find_kernel(Workspace(), save(text))).options.num_warps == 8


def test_the_profiler_reads_a_kernel_with_escapes(save):
    kernel = find_kernel(Workspace(), f"{save(WRAPPER)}::fill")
    assert list(tile_sizes(StaticLaunch(kernel, "sm_90"))) == ["BLOCK"]


def test_the_editor_has_types_and_definitions_inside_a_string(save):
    workspace, path = Workspace(), save(WRAPPER)
    types = {name: text for name, _, text, _ in analyse(workspace, path).bindings()}
    assert types["best"] == "float32[XBLOCK=4, 1]"
    assert workspace.definition(path, "triton_helpers.max2").path.endswith("triton_helpers.py")


def test_without_pytorch_the_helpers_are_unknown_and_no_error(save, monkeypatch):
    path = save(WRAPPER)
    monkeypatch.setattr(sys, "path", [])
    assert analyse(Workspace(), path).diagnostics == ()


def test_the_inspector_shows_a_quoted_kernel_whole_below_its_aten_ops(save):
    file = SourceFile.read(save(WRAPPER))
    last = next(number for number, line in enumerate(file.lines, 1) if "tl.store(out + rows" in line)
    shown = [file.line(number) for number in file.excerpt([last])]
    assert shown[:2] == ["# Original ATen: [aten.amax]", "@triton_heuristics.reduction("]
    assert shown[-1] == file.line(last)
