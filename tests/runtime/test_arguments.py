"""What a launch's values become, and what a wrong launch is told."""

from types import SimpleNamespace
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
import torch

import tilekit
import tilekit.language as tl
from tilekit.compiler.frontend.signature import HostDescriptor, Runtime, SpecializedOne
from tilekit.runtime.launches import launch_of


@tilekit.jit
def fill(out, value, BLOCK: tl.constexpr = 4):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), value)


@tilekit.jit
def copy(source, out, N: tl.constexpr):
    tl.store(out + tl.arange(0, N), tl.load(source + tl.arange(0, N)))


def described(value, kernel=fill):
    return launch_of(kernel, (np.zeros(4), value), {}, (1,)).described["value"]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1, SpecializedOne()),
        (5, Runtime(tl.int32)),
        (-32, Runtime(tl.int32, 16)),
        (2**31, Runtime(tl.int64, 16)),
        (2**63 + 1, Runtime(tl.uint64)),
        (True, Runtime(tl.int1)),
        (1.0, Runtime(tl.float32)),
        (np.int64(48), Runtime(tl.int32, 16)),
        (None, None),
        ((1, (2.0,)), (SpecializedOne(), (Runtime(tl.float32),))),
        (torch.zeros(8), Runtime(tl.pointer_type(tl.float32), 16)),
        (
            tilekit.reinterpret(torch.empty(8, dtype=torch.float4_e2m1fn_x2), tl.uint8),
            Runtime(tl.pointer_type(tl.uint8), 16),
        ),
        (torch.zeros(8, dtype=torch.bfloat16)[1:], Runtime(tl.pointer_type(tl.bfloat16))),
        (
            tilekit.TensorDescriptor.from_tensor(torch.zeros(5, 8), [4, 8]),
            HostDescriptor(tl.float32, (4, 8), "zero", 4),
        ),
        (tilekit.TensorDescriptor.from_tensor(torch.zeros(5, 8)[:, :6], [4, 8]), HostDescriptor(tl.float32, (4, 8))),
    ],
)
def test_specialisation(value, expected):
    assert described(value) == expected


def test_jit_keywords_turn_specialisation_off():
    def kernel(out, value):
        pass

    assert described(1, tilekit.jit(kernel, do_not_specialize=["value"])) == Runtime(tl.int32)
    assert described(16, tilekit.jit(kernel, do_not_specialize_on_alignment=[1])) == Runtime(tl.int32)
    assert described(1, tilekit.jit(kernel, do_not_specialize_on_alignment=[1])) == SpecializedOne()


def test_annotated_scalars_keep_their_width(backend):
    @tilekit.jit
    def kernel(
        out, wide: tl.int64, exact: "tl.float64", half: tl.float16, brain: tl.bfloat16, flag: bool, tiny: tl.int8
    ):
        tl.store(out, wide << 40)
        tl.store(out + 1, exact)
        tl.store(out + 2, half)
        tl.store(out + 3, brain)
        tl.store(out + 4, flag)
        tl.store(out + 5, tiny)

    out = np.zeros(6)
    kernel[(1,)](out, 1, 0.1, 0.1, -0.1, True, -3)
    assert out.tolist() == [2**40, 0.1, float(np.float16(0.1)), float(ml_dtypes.bfloat16(-0.1)), 1, -3]


@tilekit.jit
def annotated(out, count: tl.int64, scale: tl.float32):
    tl.store(out, count.to(tl.int64) * scale)


def test_a_tensor_is_read_where_a_number_is_declared(backend):
    out = np.zeros(1, np.float32)
    for count in (7, 32, 1, 9):  # the later launches take the shortcut
        annotated[(1,)](out, torch.tensor(count), torch.tensor([0.5]))
        assert out[0] == count / 2
    with pytest.raises(tilekit.LaunchError, match=r"`count`: it is declared as a number.*shape \[2\]"):
        annotated[(1,)](out, torch.tensor([1, 2]), torch.tensor([0.5]))
    with pytest.raises(tilekit.LaunchError, match=r"2\.5 cannot be represented as int64"):
        annotated[(1,)](out, torch.tensor(2.5), torch.tensor([0.5]))


def test_equal_constants_of_other_types_are_other_kernels():
    @tilekit.jit
    def kernel(out, VALUE: tl.constexpr):
        tl.store(out, VALUE)

    out = np.zeros(1, np.float32)
    compiled = [kernel[(1,)](out, value) for value in (1, True, 1.0, 0.0, -0.0, 1)]
    assert len(set(compiled)) == 5
    assert compiled[0] is compiled[-1]


def test_named_tuples_keep_their_fields(backend):
    class Line(NamedTuple):
        slope: float
        out: np.ndarray

    @tilekit.jit
    def kernel(line):
        tl.store(line.out + tl.arange(0, 4), line.slope * tl.arange(0, 4))

    line = Line(0.5, np.zeros(4, np.float32))
    kernel[(1,)](line)
    assert line.out.tolist() == [0, 0.5, 1, 1.5]


def test_views_of_one_array_stay_aliased(backend):
    whole = np.arange(16, dtype=np.int32)
    copy[(1,)](whole[9:], whole[1:], 4)
    assert whole.tolist() == [0, 9, 10, 11, 12, *range(5, 16)]


class Foreign:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


def read_only(array):
    view = array[:]
    view.flags.writeable = False
    return Foreign(view)


def through_a_buffer(array):
    return np.frombuffer(memoryview(array), array.dtype)


@pytest.mark.parametrize("source_as", [np.asarray, Foreign, through_a_buffer, read_only])
@pytest.mark.parametrize("out_as", [np.asarray, Foreign, through_a_buffer])
@pytest.mark.parametrize(
    ("source", "out"), [(slice(None), slice(4, 8)), (slice(0, 6), slice(4, 9)), (slice(8, 14), slice(4, 10))]
)
def test_overlapping_arrays_keep_their_output(backend, source_as, out_as, source, out):
    whole = np.arange(16, dtype=np.int32)
    expected = [0, 1, 2, 3, *whole[source][:4], *range(8, 16)]
    copy[(1,)](source_as(whole[source]), out_as(whole[out]), 4)
    assert whole.tolist() == expected


def test_a_store_is_seen_through_an_overlapping_array(backend):
    @tilekit.jit
    def kernel(first, second):
        tl.store(second, 5.0)
        tl.debug_barrier()
        tl.store(first, tl.load(first + 3))

    whole = np.zeros(8)
    kernel[(1,)](Foreign(whole[:5]), Foreign(whole[3:]))
    assert whole.tolist() == [5, 0, 0, 5, 0, 0, 0, 0]


def test_a_store_to_an_array_exported_as_read_only_is_refused(backend):
    out = np.zeros(4)
    with pytest.raises(tilekit.TilekitError, match="read-only"):
        fill[(1,)](read_only(out), 2.0)
    assert not out.any()


def test_an_array_that_only_speaks_dlpack_is_written_in_place():
    source, out = torch.arange(8).bfloat16(), torch.zeros(4, dtype=torch.float32)
    copy[(1,)](Foreign(source[4:]), Foreign(out), 4)
    assert out.tolist() == [4, 5, 6, 7]


def test_anything_with_a_pointer_and_a_dtype_is_an_array():
    whole, out = torch.arange(8), np.zeros(2, np.int64)
    for holder in ({"base": whole}, {}):
        pointer = SimpleNamespace(dtype=torch.int64, data_ptr=whole[6:].data_ptr, **holder)
        copy[(1,)](pointer, out, 2)
        assert out.tolist() == [6, 7]
        with pytest.raises(tilekit.ExecutionError, match="out-of-bounds"):
            copy[(1,)](pointer, np.zeros(4), 4)


def test_reinterpret_changes_only_the_pointer_type():
    out = np.zeros(1, np.int32)
    copy[(1,)](tilekit.reinterpret(torch.ones(1), tl.int32), out, 1)
    assert out[0] == 0x3F800000


@pytest.mark.parametrize("make", [np.array, torch.tensor])
def test_a_table_of_addresses_reaches_arrays_that_are_not_arguments(make):
    @tilekit.jit
    def kernel(table, out):
        tl.store(out, tl.load(tl.load(table).to(tl.pointer_type(tl.int64)) + 1))

    hidden, out = {"weights": make([7, 8])}, np.zeros(1, np.int64)
    kernel[(1,)](np.array([np.asarray(hidden["weights"]).ctypes.data]), out)
    assert out[0] == 8


def test_a_read_only_array_is_not_written():
    out = np.zeros(4)
    out.flags.writeable = False
    with pytest.raises(tilekit.ExecutionError, match="read-only"):
        fill[(1,)](out, 2.0)


def test_an_empty_grid_runs_nothing(backend):
    out = np.zeros(4)
    fill[(0,)](out, 2.0)
    assert not out.any()


def test_a_grid_function_sees_every_argument():
    out = np.zeros(8)
    fill[lambda arguments: (len(arguments["out"]) // arguments["BLOCK"],)](out, 3)
    assert (out == 3).all()


OUT = np.zeros(4)


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda: fill[(1,)](OUT), "no value was given for `value`"),
        (lambda: fill[(1,)](OUT, 1, 4, 5), "it takes 3 arguments, and 4 were given"),
        (lambda: fill[(1,)](OUT, 1, value=2), "`value` was given both by position and by keyword"),
        (lambda: fill[(1,)](OUT, 1, num_warp=2), "did you mean `num_warps`?"),
        (lambda: fill[(1,)](OUT, 1, num_warps=3), "`num_warps` must be a power of two"),
        (lambda: fill[(1,)](OUT, 1, num_stages="2"), "`num_stages` must be a whole number"),
        (lambda: fill[4](OUT, 1), "write `(4,)`"),
        (lambda: fill[None](OUT, 1), "the grid must be a tuple"),
        (lambda: fill[(4 / 4,)](OUT, 1), "use `triton.cdiv`"),
        (lambda: fill[(1, 1, 1, 2)](OUT, 1), "1 to 3 integers"),
        (lambda: fill[(1, 70_000)](OUT, 1), "axis 1 of the grid must be from 0 to 65,535"),
        (lambda: fill[(1,)](OUT, "one"), "annotate it as `value: tl.constexpr`"),
        (lambda: fill[(1,)](OUT, [1]), "pass a tuple"),
        (lambda: fill[(1,)](OUT, 2**64), "does not fit in 64 bits"),
        (lambda: fill[(1,)](OUT.astype(complex), 1), "argument `out`: kernels cannot take arrays of complex128"),
        (lambda: fill[(1,)](torch.empty(4, dtype=torch.float8_e8m0fnu), 1), "pass its `.view(torch.uint8)`"),
        (lambda: fill[(1,)](torch.empty(4, device="meta"), 1), "with no memory"),
        (lambda: fill[(1,)](torch.eye(2).to_sparse(), 1), "has no plain memory"),
        (lambda: fill[(1,)](tilekit.TensorDescriptor.from_tensor(torch.zeros(4, 3), [4, 4]), 1), "multiples of 16"),
        (lambda: fill(OUT, 1), "write `fill[grid](...)`"),
    ],
)
def test_a_wrong_launch_is_explained(launch, message):
    with pytest.raises(tilekit.LaunchError, match="`fill`") as caught:
        launch()
    assert message in str(caught.value)
    assert len(caught.traceback) <= 4


def test_further_axes_of_size_one_are_ignored(backend):
    out = np.zeros_like(OUT)
    for _ in range(3):  # the later launches take the shortcut
        fill[(1, 1, 1, 1)](out, 7)
    assert out.flat[0] == 7
