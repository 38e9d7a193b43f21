"""Naming a kernel and its arguments."""

import pytest

import tilekit.language as tl
from tests.ide.check.samples import IMPORTS, PATH
from tilekit.compiler.frontend.signature import Runtime, SpecializedOne
from tilekit.compiler.ir.verifier import verify
from tilekit.errors import CompilationError, TilekitError
from tilekit.ide import (
    AmbiguousKernel,
    BadArgument,
    TensorArgument,
    Workspace,
    find_kernel,
    specialisations,
    specialise,
)

SOFTMAX = """
@triton.jit
def softmax(x, out, stride, width, BLOCK: tl.constexpr):
    i = tl.program_id(0) * stride + tl.arange(0, BLOCK)
    row = tl.load(x + i, mask=tl.arange(0, BLOCK) < width, other=float("-inf")).to(tl.float32)
    tl.store(out + i, tl.softmax(row), mask=tl.arange(0, BLOCK) < width)
"""
WRAPPER = """
def run(x):
    rows, width = x.shape
    out = torch.empty_like(x)
    softmax[(rows,)](x, out, x.stride(0), width, BLOCK=triton.next_power_of_2(width), num_warps=8)
"""
OTHER = "@triton.jit\ndef other(x):\n    tl.store(x + tl.program_id(0), 0)\n"


def kernel_in(text, name=""):
    workspace = Workspace()
    workspace.set_text(PATH, IMPORTS + text)
    return find_kernel(workspace, PATH + name)


def test_with_no_name_it_is_the_only_launched_kernel():
    assert kernel_in(OTHER + SOFTMAX + WRAPPER).name == "softmax"
    assert kernel_in(OTHER + SOFTMAX + WRAPPER, "::other").name == "other"


def test_a_wrong_or_missing_name_lists_the_choices():
    with pytest.raises(AmbiguousKernel, match=r"::other\n.*::softmax"):
        kernel_in(OTHER + SOFTMAX)
    with pytest.raises(TilekitError, match="did you mean `softmax`"):
        kernel_in(SOFTMAX, "::softmx")
    with pytest.raises(TilekitError, match="has no @jit kernel"):
        kernel_in("")


def test_a_launch_with_known_tensors_leaves_nothing_to_assume():
    found = specialise(kernel_in(SOFTMAX + WRAPPER + "run(torch.randn(32, 781).half())"))
    assert found.values["out"] == TensorArgument(tl.float16, (32, 781), (781, 1))
    assert (found.values["BLOCK"], found.grid, found.options.num_warps, found.assumed) == (1024, (32, 1, 1), 8, ())
    verify(found.build())


def test_one_given_tensor_decides_all_that_the_host_computes_from_it():
    found = specialise(kernel_in(SOFTMAX + WRAPPER), ["x=bfloat16[64,3000]"])
    assert found.values["out"] == TensorArgument(tl.bfloat16, (64, 3000), (3000, 1))
    assert (found.values["width"], found.values["BLOCK"], found.grid, found.assumed) == (3000, 4096, (64, 1, 1), ())


@pytest.mark.parametrize(
    ("given", "out", "width", "grid"),
    [
        ("x=bfloat16[64,3000]", (tl.bfloat16, (64, 3000), (3000, 1)), 3000, 64),
        ("x=bfloat16", (tl.bfloat16, (32, 781), (781, 1)), 781, 32),
        ("stride=784", (tl.float16, (32, 781), (781, 1)), 781, 32),
        ("width=100", (tl.float16, (32, 781), (781, 1)), 100, 32),
    ],
)
def test_the_host_follows_what_is_given_where_the_file_has_other_sizes(given, out, width, grid):
    found = specialise(kernel_in(SOFTMAX + WRAPPER + "run(torch.randn(32, 781).half())"), [given])
    assert (found.values["out"], found.values["width"], found.grid, found.assumed) == (out, width, (grid, 1, 1), ())
    assert found.values["BLOCK"] == 1 << (width - 1).bit_length()


def test_a_stride_that_is_given_changes_no_size():
    wrapper = WRAPPER.replace("empty_like(x)", "empty(rows, width)").replace("x.stride", "out.stride")
    found = specialise(kernel_in(SOFTMAX + wrapper), ["x=float32[64,1001]", "stride=1008"])
    assert (found.values["stride"], found.values["width"]) == (1008, 1001)


def test_the_file_keeps_its_sizes_where_the_host_cannot_be_followed_without_them():
    wrapper = WRAPPER.replace("(rows,)", "(len([each for each in range(rows)]),)")
    found = specialise(kernel_in(SOFTMAX + wrapper + "run(torch.randn(32, 781))"), ["x=float32[64,781]"])
    assert (found.grid, found.assumed) == ((32, 1, 1), ())


def test_later_sources_win():
    text = SOFTMAX.replace("@", "# tilekit: BLOCK=2048 num_warps=2 grid=4,2\n@") + WRAPPER + "run(torch.ones(8, 100))"
    found = specialise(kernel_in(text), ["x=float16 num_warps=16", "width=1"])
    assert (found.values["BLOCK"], found.options.num_warps, found.grid) == (2048, 16, (4, 2, 1))
    assert found.values["x"] == TensorArgument(tl.float16, (8, 100), (100, 1))
    assert (found.arguments["width"], found.arguments["stride"]) == (SpecializedOne(), Runtime(tl.int32))


def test_what_is_assumed_is_listed_and_can_be_given_back():
    function = kernel_in(SOFTMAX)
    found = specialise(function, ["BLOCK=256"])
    assert [each.partition("=")[0] for each in found.assumed] == ["x", "out", "stride", "width", "grid"]
    again = specialise(function, ["BLOCK=256", *found.assumed])
    assert (again.values, again.assumed) == (found.values, ())


def test_stand_ins_are_changed_until_the_kernel_compiles():
    text = """
@triton.jit
def gather(x, rows, out, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    tl.store(out + i, tl.exp(tl.load(x + tl.load(rows + i))))
"""
    found = specialise(kernel_in(text))
    assert (found.values["x"].dtype, found.values["rows"].dtype) == (tl.float32, tl.int32)
    verify(found.build())


def test_each_autotune_config_is_a_specialisation():
    decorators = """
@triton.autotune([triton.Config({"BLOCK": 128}), triton.Config({"BLOCK": 256}, num_warps=8)], key=[])
@triton.heuristics({"stride": lambda args: 2 * args["BLOCK"]})"""
    found = specialisations(kernel_in(decorators + SOFTMAX))
    assert [(each.label, each.values["stride"]) for each in found] == [
        ("BLOCK=128", 256),
        ("BLOCK=256 num_warps=8", 512),
    ]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("BLOK=4", "did you mean `BLOCK`"),
        ("x=flaot16[4]", "did you mean `float16`"),
        ("BLOCK", "is not NAME=VALUE"),
        ("num_warps=3", "power of two"),
        ("grid=1,2,3,4", "one to three sizes"),
        ("BLOCK=float16[4]", "cannot be a tensor"),
    ],
)
def test_a_bad_argument_says_why(argument, message):
    with pytest.raises(BadArgument, match=message):
        specialise(kernel_in(SOFTMAX), [argument])


def test_what_only_running_could_tell_is_an_error_rather_than_wrong_code():
    text = "import plugin\n" + SOFTMAX.replace("tl.softmax(row)", "plugin.activation(row)")
    with pytest.raises(CompilationError, match="`plugin` cannot be known without running the file"):
        specialise(kernel_in(text)).build()


def test_a_kernel_with_a_syntax_error_is_not_built():
    with pytest.raises(CompilationError, match="syntax-error"):
        specialise(kernel_in(SOFTMAX.replace("tl.softmax(row),", "tl.softmax(row,"))).build()


def test_a_config_s_hook_sizes_the_descriptors():
    text = """
from triton.tools.tensor_descriptor import TensorDescriptor

def fit(arguments):
    arguments["x"].block_shape = [arguments["BM"], 32]

@triton.autotune([triton.Config({"BM": 128}, pre_hook=fit)], key=[])
@triton.jit
def clear(x, BM: tl.constexpr):
    x.store([0, 0], tl.zeros((BM, 32), tl.float16))

clear[(1,)](TensorDescriptor.from_tensor(torch.ones(256, 256, dtype=torch.float16), [1, 1]))
"""
    found = specialise(kernel_in(text))
    assert found.values["x"].block_shape == (128, 32)
    verify(found.build())


def test_assumed_tensors_shrink_until_their_tiles_are_of_a_usual_size():
    launch = "def run(x):\n    softmax[(1,)](x, x, 0, x.numel(), BLOCK=triton.next_power_of_2(x.numel()))\n"
    assert specialise(kernel_in(SOFTMAX + launch)).values["BLOCK"] == 16384


def test_the_stride_of_the_columns_is_assumed_to_be_one():
    text = """
@triton.jit
def clear(x, M, down, across, B: tl.constexpr):
    rows, columns = tl.arange(0, B)[:, None], tl.arange(0, B)[None, :]
    tl.store(x + rows % M * down + columns * across, 0)
"""
    values = specialise(kernel_in(text)).values
    assert (values["down"], values["across"]) == (1024, 1)


@pytest.mark.parametrize("name", ["fill", "launched", "Ops.fill"])
def test_a_kernel_goes_by_any_name_that_its_file_gives_it(tmp_path, name):
    path = tmp_path / "named.py"
    path.write_text(
        "import triton, triton.language as tl\n"
        "class Ops:\n"
        "    @staticmethod\n"
        "    @triton.jit\n"
        "    def fill(x):\n"
        "        tl.store(x, 1)\n"
        "launched = Ops.fill\n"
    )
    assert find_kernel(Workspace(), f"{path}::{name}").name == "fill"
