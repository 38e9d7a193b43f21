"""What follows from a launch's devices and sizes, and the models of host code behind it."""

import pytest

from tests.ide.check.samples import analysed, problems
from tilekit.ide.project.host.views import layout_of

ADD = """
@triton.jit
def add(x_ptr, y_ptr, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(x_ptr + i, tl.load(x_ptr + i) + tl.load(y_ptr + i))

"""
ROWS = """
@triton.jit
def clear(x_ptr, stride, N: tl.constexpr):
    tl.store(x_ptr + tl.program_id(0) * stride + tl.arange(0, N), 0.0)

"""


def codes_with(y, x='torch.ones(16, device="cuda")', before=""):
    return [each.code for each in problems(analysed(f"{ADD}{before}\nx = {x}\nadd[(1,)](x, {y}, N=16)\n"))]


@pytest.mark.parametrize(
    "y",
    [
        "torch.arange(0, 32, 2)",
        "torch.zeros(x.shape, dtype=x.dtype)",
        "torch.ones(4, 16)[0].to(x.dtype) * 2",
        "torch.ones_like(x, device='cpu')",
        "x.cpu()",
        "torch.cumsum(torch.ones(16), 0).int()",
        "torch.tensor([len(each) for each in unknown])",
        "x.to(torch.device('cpu')).clone()",
        "torch.as_tensor([1.0] * 16)",
        "torch.from_numpy(numpy.ones(16))",
    ],
)
def test_a_tensor_left_on_the_cpu(y):
    assert codes_with(y, before="import numpy") == ["cpu-tensor"]


def test_a_tensor_for_an_annotated_number_is_a_number():
    kernel = ROWS.replace("stride,", "stride: tl.int64,")
    launch = "clear[(1,)](torch.ones(16, device='cuda'), torch.tensor(16), N=16)\n"
    assert not problems(analysed(kernel + launch))
    assert [each.code for each in problems(analysed(ROWS + launch))] == ["bad-operands"]


@pytest.mark.parametrize(
    "x",
    [
        "torch.ones(16).cuda()",
        "torch.ones(16).to('cuda:0', torch.float16)",
        "torch.ones(16, device=triton.runtime.driver.active.get_active_torch_device())",
        "torch.ones(16, device=torch.device('cuda' if torch.cuda.is_available() else 'cpu'))",
    ],
)
def test_ways_onto_the_gpu(x):
    assert codes_with("torch.ones(16)", x) == ["cpu-tensor"]


@pytest.mark.parametrize(
    ("y", "before"),
    [
        ("x.new_ones(16)", ""),
        ("torch.ones(16).to(x)", ""),
        ("torch.ones(16).type_as(x)", ""),
        ("torch.tensor(x)", ""),
        ("torch.ones(16, pin_memory=True)", ""),
        ("torch.ones(16).pin_memory().cpu()", ""),
        ("torch.ones(16, device=chosen())", ""),
        ("torch.ones(16)", "torch.set_default_device('cuda')"),
        ("y", "with torch.device('cuda'):\n    y = torch.ones(16)"),
        ("y", "y = torch.ones(16)\nif torch.cuda.is_available():\n    y = y.cuda()"),
        ("y", "y = torch.ones(16)\nif not y.is_cuda:\n    y = y.cuda()"),
    ],
)
def test_a_tensor_that_the_gpu_may_reach(y, before):
    assert codes_with(y, before=before) == []


def test_an_empty_placeholder_has_no_device():
    assert "cpu-tensor" not in codes_with("torch.empty(0)") + codes_with("torch.tensor([])")


def test_only_a_tensor_that_is_read_is_moved_by_the_fix():
    def fix_for(arguments):
        (error,) = problems(analysed(f"{ADD}x = torch.ones(16).cuda()\nadd[(1,)]({arguments}, N=16)\n"))
        return error.fix and error.fix.edits[0].text

    assert fix_for("x, torch.ones(16)") == ".to(x.device)"
    assert fix_for("torch.ones(16), x") is None


@pytest.mark.parametrize(
    ("launch", "is_hinted"),
    [
        ("clear[(1823,)](x, 781, N=512)", False),
        ("clear[(4096,)](x, 8192, N=512)", False),
        ("clear[(rows,)](x, x.stride(0), N=512)", False),
        ("clear[(8,)](x, 128256, N=512)", True),
        ("clear[(100_000,)](x, 4096, N=512)", True),
    ],
)
def test_int32_offsets_are_hinted_only_within_reach(launch, is_hinted):
    found = analysed(f"{ROWS}def run(x, rows):\n    {launch}\n").diagnostics
    assert [each.code for each in found] == ["int32-offset"] * is_hinted


def test_two_bad_values_are_two_errors():
    text = """
@triton.autotune([triton.Config({"M": 16, "N": 16}), triton.Config({"M": 24, "N": 48})], key=[])
@triton.jit
def kernel(x_ptr, M: tl.constexpr, N: tl.constexpr):
    tl.store(x_ptr + tl.arange(0, M), 0.0)
    tl.store(x_ptr + tl.arange(0, N), 0.0)
    tl.store(x_ptr + tl.arange(0, M), 1.0)
"""
    first, second = problems(analysed(text))
    assert (second.span.line, first.related[-1].span.line) == (first.span.line + 1, first.span.line + 2)


@pytest.mark.parametrize(
    "view",
    [
        "x[1]",
        "x[:, 1:5:2]",
        "x[..., -3:]",
        "x[None, 2, :, None]",
        "x.mT",
        "x.unsqueeze(-1).expand(-1, -1, -1, 3)",
        "x[:1].squeeze(0).t().unsqueeze(1)",
        "x[0, 0].broadcast_to((5, 8))",
        "x.narrow(1, 2, 3).select(-1, 0)",
        "x.chunk(3, dim=2)[2]",
        "torch.split(x, [2, 4], 1)[1]",
        "x.unbind(1)[3]",
        "torch.empty_like(x.permute(2, 0, 1))",
        "x.transpose(0, 1).half()",
        "x.movedim(0, -1)",
        "x.swapaxes(0, 2)",
        "x[0].diagonal()",
        "x.view(2, 2, 6, 8).to(memory_format=torch.channels_last)",
        "x[1:3].view(-1, 8)",
    ],
)
def test_views_have_the_strides_that_pytorch_gives_them(view):
    torch = pytest.importorskip("torch")
    real = eval(view, {"torch": torch, "x": torch.ones(4, 6, 8)})
    (launch,) = analysed(f"{ADD}x = torch.ones(4, 6, 8)\nadd[(1,)]({view}, x, N=16)\n").launches
    modelled = launch.arguments[0]
    assert modelled.shape == real.shape
    assert layout_of(modelled).strides == tuple(real.stride(at) for at, size in enumerate(real.shape) if size > 1)


SPARSE = """
@triton.jit
def clear(x_ptr, rows, stride, BLOCK: tl.constexpr):
    row = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    {}

clear[({},)](torch.empty(2**33, device="cuda"), {}, 4096, BLOCK=1024)
"""


@pytest.mark.parametrize(
    ("body", "programs", "rows", "codes"),
    [
        ("tl.store(x_ptr + row * stride, 0, mask=row < rows)", 9000, 2**19 + 1, ["offset-wraps"]),
        ("tl.store(x_ptr + row * stride, 0, mask=row < rows)", 9000, 2**19, []),
        ("tl.store(x_ptr + (row % rows) * stride, 0)", 700, 2**19 + 1, ["offset-wraps"]),
        ("tl.store(x_ptr + (row % rows) * stride, 0)", 700, 2**19, []),
        ("if tl.program_id(0) == 7001: tl.store(x_ptr + row * stride, 0)", 9000, 5, ["offset-wraps"]),
        ("if tl.program_id(0) == 301: tl.store(x_ptr + row * stride, 0)", 9000, 5, []),
        ("tl.store(x_ptr + (row - rows - 1) % 64, 0, mask=row >= rows)", 9000, 123_457, ["negative-index"]),
        ("tl.store(x_ptr + (row - rows - 1) % 64, 0, mask=row > rows)", 9000, 123_457, []),
    ],
)
def test_a_few_elements_in_the_middle_of_a_launch(body, programs, rows, codes):
    found = problems(analysed(SPARSE.format(body, programs, rows)))
    assert [each.code for each in found if each.severity != "hint"] == codes
