"""Kernels inside JAX's transformations, on the host and on a GPU."""

import collections
import functools

import numpy as np
import pytest

import tilekit
import tilekit.language as tl
from tilekit.runtime import launches

jax = pytest.importorskip("jax")
jnp = jax.numpy
jt = tilekit.jax


@pytest.fixture(params=["interpret", pytest.param("cuda", marks=pytest.mark.gpu)])
def platform(request):
    with (
        tilekit.use_backend(request.param),
        jax.default_device(jax.devices("cpu" if request.param == "interpret" else "cuda")[0]),
    ):
        yield request.param


def thrice(function, *args):
    """Later calls take a shortcut on a GPU."""
    jitted = jax.jit(function)
    first, *later = [jax.tree.map(np.array, jitted(*args)) for _ in range(3)]
    for each in later:
        jax.tree.map(np.testing.assert_array_equal, each, first)
    return first


@tilekit.jit
def add_kernel(x, y, n, out, BLOCK: tl.constexpr = 16):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def add(x, y, kernel=add_kernel, **keywords):
    def grid(meta):
        return jt.cdiv(x.size, meta["BLOCK"])

    return jt.triton_call(x, y, x.size, kernel=kernel, out_type=x, grid=grid, **keywords)


@tilekit.jit
def increment(x, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + i, tl.load(x + i, i < n) + 1, i < n)


@tilekit.jit
def total(x, n, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + i, i < n, other=0)))


def tuned(kernel):
    return tilekit.autotune([tilekit.Config({"BLOCK": size}) for size in (8, 32)], ["n"], warmup=1, rep=2)(kernel)


def covering(meta):
    return (jt.cdiv(meta["n"], meta["BLOCK"]),)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int8"])
def test_a_call_works_inside_and_outside_jit(platform, dtype):
    x = jnp.arange(40).astype(dtype)
    np.testing.assert_array_equal(add(x, x), x + x)
    np.testing.assert_array_equal(thrice(lambda x: add(add(x, x), x) - x, x), x + x)


def test_a_compiled_call_follows_its_arguments(platform):
    jitted, arrays = jax.jit(add), [jnp.full(40, value, jnp.float32) for value in range(4)]
    results = [jitted(x, y) for x in arrays for y in arrays]
    assert [float(each[-1]) for each in results] == [x + y for x in range(4) for y in range(4)]


def test_vmap_and_scan(platform):
    x, y = jnp.arange(60.0).reshape(20, 3), jnp.arange(20.0)
    np.testing.assert_array_equal(thrice(jax.vmap(add, (1, None)), x, y), x.T + y)
    last, _ = thrice(lambda rows: jax.lax.scan(lambda sum, row: (add(sum, row), None), y, rows), x.T)
    np.testing.assert_array_equal(last, y + x.sum(1))


def test_a_kernel_gives_the_gradient_through_custom_vjp(platform):
    double = jax.custom_vjp(lambda x: add(x, x))
    double.defvjp(lambda x: (double(x), None), lambda _, gradient: (add(gradient, gradient),))
    x = jnp.arange(20.0)
    np.testing.assert_array_equal(thrice(jax.grad(lambda x: (double(x) ** 2).sum()), x), 8 * x)


@pytest.mark.parametrize("kernel, keywords", [(increment, {"BLOCK": 16}), (tuned(increment), {})])
def test_an_aliased_input_is_updated_once_and_keeps_its_own_value(platform, kernel, keywords):
    x = jnp.arange(40.0)
    call = functools.partial(jt.triton_call, kernel=kernel, out_type=x, grid=covering, input_output_aliases={0: 0})
    np.testing.assert_array_equal(thrice(lambda x: call(x, 40, **keywords), x), np.arange(40) + 1)
    np.testing.assert_array_equal(x, np.arange(40))


def test_an_aliased_output_may_have_a_parameter_of_its_own(platform):
    x, y = jnp.arange(40.0), jnp.ones(40)
    np.testing.assert_array_equal(thrice(lambda x, y: add(x, y, input_output_aliases={1: 0}), x, y), x + 1)


@tilekit.jit
def shift(x, other=None):
    i = tl.arange(0, 4)
    tl.store(x + i, tl.load(x + i) + 1)
    if other is not None:
        tl.store(other + i, tl.load(other + i) * 10)


def test_an_aliased_output_takes_an_optional_parameter_only_when_told_to(platform):
    x = jnp.arange(4.0)
    call = functools.partial(jt.triton_call, x, kernel=shift, grid=1, input_output_aliases={0: 0})
    with pytest.raises(tilekit.TilekitError, match="unclear whether `other` takes an output"):
        call(out_type=x)
    assert call(out_type=x, other=None).tolist() == [1, 2, 3, 4]
    assert call(out_type={"other": x})["other"].tolist() == [10, 20, 30, 40]


def test_a_parameter_whose_default_is_a_number_keeps_it_beside_an_aliased_output(platform):
    @tilekit.jit
    def kernel(x, old, step=2.0):
        tl.store(old, tl.load(x))
        tl.store(x, tl.load(x) + step)

    x = jnp.float32(5)
    assert jt.triton_call(x, kernel=kernel, out_type=(x, x), grid=1, input_output_aliases={0: 0}) == (7, 5)


@tilekit.jit
def extremes(x, lo, hi):
    values = tl.load(x + tl.arange(0, 4))
    tl.store(lo, tl.min(values))
    tl.store(hi, tl.max(values))


@pytest.mark.parametrize(
    "tree",
    [
        lambda lo, hi: {"lo": lo, "hi": hi},
        lambda lo, hi: {"lo": lo, "greatest": hi},
        lambda lo, hi: [{"range": {"lo": lo, "hi": (hi,)}}],
        lambda lo, hi: collections.namedtuple("Range", "hi lo")(hi, lo),
        lambda lo, hi: {"b": hi, "a": lo},
    ],
    ids=["named", "one-named", "nested", "fields", "unnamed"],
)
def test_outputs_go_to_the_parameters_that_they_are_named_after(platform, tree):
    x = jnp.arange(1.0, 5.0)
    results = thrice(lambda x: jt.triton_call(x, kernel=extremes, out_type=tree(x[0], x[0]), grid=1), x)
    assert results == tree(1, 4)


def test_numbers_that_the_names_of_outputs_put_in_doubt_are_refused():
    x, zero = jnp.arange(1.0, 5.0), jnp.float32(0)
    call = functools.partial(jt.triton_call, x, kernel=extremes, out_type={"lo": zero, "hi": zero}, grid=1)
    assert call(zeroed_outputs=(0, 1)) == call(zero, zero, input_output_aliases={1: 1, 2: 0}) == {"lo": 1, "hi": 4}
    with pytest.raises(tilekit.TilekitError, match="JAX numbers these named outputs in another order"):
        call(zeroed_outputs=(0,))
    with pytest.raises(tilekit.TilekitError, match="the input `lo` to output 0, which is named `hi`"):
        call(zero, zero, input_output_aliases={1: 0, 2: 1})
    with pytest.raises(tilekit.TilekitError, match="both named after the parameter `lo`"):
        call(out_type={"lo": (zero, zero)})


def test_a_ref_is_changed_in_place(platform):
    def twice(ref):
        for _ in range(2):
            assert jt.triton_call(ref, 20, kernel=increment, out_type=(), grid=2, BLOCK=16) == ()

    ref = jax.new_ref(jnp.arange(20.0))
    twice(ref)
    jax.jit(twice)(ref)
    np.testing.assert_array_equal(ref[...], np.arange(20) + 4)


def test_a_ref_that_is_passed_twice_is_one_buffer(platform):
    def call(ref):
        jt.triton_call(ref, ref, kernel=shift, out_type=(), grid=1)

    for run in (call, jax.jit(call), lambda ref: jax.jit(lambda: call(ref))(), jax.vmap(call)):
        ref = jax.new_ref(jnp.arange(4.0)[None])
        for _ in range(2):
            run(ref)
        assert ref[...].tolist() == [[110, 210, 310, 410]]


@pytest.mark.parametrize("kernel, keywords", [(total, {"BLOCK": 16}), (tuned(total), {})])
def test_zeroed_outputs_start_at_zero_each_time(platform, kernel, keywords):
    scalar = jax.ShapeDtypeStruct((), jnp.int32)
    call = functools.partial(jt.triton_call, kernel=kernel, out_shape=scalar, grid=covering, zeroed_outputs=(0,))
    rows = jnp.arange(120).reshape(3, 40)
    np.testing.assert_array_equal(thrice(jax.vmap(lambda x: call(x, 40, **keywords)), rows), rows.sum(1))


def test_a_call_may_fix_what_configs_give_and_heuristics_see_shapes(platform):
    @tilekit.jit
    def report(x, n, out, BLOCK: tl.constexpr, ROWS: tl.constexpr):
        tl.store(out, BLOCK * 100 + ROWS)

    kernel = tuned(tilekit.heuristics({"ROWS": lambda meta: meta["x"].shape[0] + meta["BLOCK"]})(report))
    scalar = jax.ShapeDtypeStruct((), jnp.int32)
    for block in (32, 8):
        assert (
            jt.triton_call(jnp.ones((3, 2)), 6, kernel=kernel, out_type=scalar, grid=1, BLOCK=block) == block * 101 + 3
        )


@pytest.mark.parametrize(
    "prune", [lambda all, named: all[named["n"] // 40 :], lambda all, _, n, **rest: all[n // 40 :]]
)
def test_pruning_sees_the_arguments(prune):
    configs, x = [tilekit.Config({"BLOCK": size}) for size in (3, 64)], jnp.ones(40)
    kernel = tilekit.autotune(configs, ["n"], {"early_config_prune": prune})(add_kernel)
    np.testing.assert_array_equal(add(x, x, kernel), 2 * x)


@pytest.mark.parametrize("grid", [np.prod([3, 1]), np.array(3), np.array([3, 1]), lambda meta: np.int32(3)])
def test_a_grid_may_be_of_numpys_integers(grid):
    x = jnp.ones(64)
    assert jt.triton_call(x, 64, kernel=total, out_type=x[0], grid=grid, zeroed_outputs=[0], BLOCK=16) == 48


def test_a_grid_is_computed_when_the_call_is_traced(platform):
    def sums(x):
        results = []
        for n in (10, 40):
            keywords = {"grid": lambda meta: jt.cdiv(n, meta["BLOCK"]), "zeroed_outputs": [0]}  # noqa: B023
            results.append(jt.triton_call(x, n, kernel=tuned(total), out_type=x[0], **keywords))
        n = 0
        return results

    assert thrice(sums, jnp.ones(40)) == [10, 40]


def test_tuples_descriptors_and_a_tree_of_outputs(platform):
    @tilekit.jit
    def kernel(source, pair, sums, products):
        tile, i = source.load([0, 0]), tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)
        tl.store(sums + i, tile + tl.load(pair[0] + i))
        tl.store(products + i, tile * pair[1])

    def call(x):
        source = jt.TensorDescriptor.from_array(x, [8, 16])
        return jt.triton_call(source, pair=(x, 0.5), kernel=kernel, out_type={"a": x, "b": x}, grid=1)

    x = jnp.arange(128.0).reshape(8, 16)
    results = thrice(call, x)
    np.testing.assert_array_equal(results["a"], 2 * x)
    np.testing.assert_array_equal(results["b"], x / 2)


def test_a_store_to_an_input_is_refused(platform):
    x = jnp.zeros(16)
    with pytest.raises(Exception, match="read-only"):
        jt.triton_call(x, 16, kernel=increment, out_type=(), grid=1, BLOCK=16, has_side_effect=True)
        jax.effects_barrier()
    assert not x.any()


def test_a_listener_sees_launches_of_a_warm_call(platform):
    jitted, x, seen = jax.jit(add), jnp.ones(20), []
    jitted(x, x).block_until_ready()
    with launches.intercept(lambda launch: (seen.append(launch.name), launch.run())):
        assert jitted(x, x).sum() == 40
    assert seen == ["add_kernel"]


@pytest.mark.gpu
def test_a_warm_call_neither_waits_nor_takes_the_general_path(monkeypatch):
    from tilekit.runtime.backends.cuda import driver

    with tilekit.use_backend("cuda"):
        jitted, x = jax.jit(add), jnp.ones(40)
        for name in ("wait_for", "synchronize"):
            monkeypatch.setattr(driver, name, None)
        jitted(x, x).block_until_ready()
        monkeypatch.setattr(launches, "launch_of", None)
        assert jitted(x, x).sum() == 80


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["interpret", "simulate"])
def test_other_back_ends_work_on_copies_of_the_gpus_buffers(name):
    with tilekit.use_backend(name):
        x = jnp.arange(40.0)
        np.testing.assert_array_equal(thrice(lambda x: add(x * 2, x) + 1, x), 3 * x + 1)


def test_equal_calls_outside_jit_are_compiled_once():
    x, compiles = jnp.ones(24), []
    add(x, x)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("jax._src.ffi.ffi_lowering", lambda *args, **kwargs: compiles.append(args))
        assert add(x, x).sum() == 48
    assert not compiles


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"out_type": None}, "either `out_type` or `out_shape`"),
        ({"out_type": ()}, "0 outputs need a parameter each, and those left without a value are: `out`"),
        ({"out_type": (4,)}, "needs a `shape` and a `dtype`"),
        ({"input_output_aliases": {2: 0}}, "that input is a int"),
        ({"input_output_aliases": {0: 1}}, "3 inputs and 1 outputs"),
        ({"zeroed_outputs": [1]}, "there are 1 outputs"),
        ({"grid": (1.5,)}, "must hold integers"),
        ({"grid": 1.5}, "must hold integers"),
        ({"BLOCK": 12}, "power of"),
        ({"kernel": print}, "must be a function of tilekit's `jit`"),
        ({"kernel": tuned(add_kernel), "BLOCK": 64}, "no config of `add_kernel` agrees"),
    ],
)
def test_mistakes_are_named_while_tracing(keywords, message):
    x = jnp.ones(16)
    keywords = {"kernel": add_kernel, "out_type": x, "grid": 1} | keywords
    with pytest.raises(tilekit.TilekitError, match=message):
        jax.eval_shape(lambda x: jt.triton_call(x, x, 16, **keywords), x)


@pytest.mark.parametrize("dtype", ["bool", "bfloat16", "float8_e4m3fn"])
def test_a_buffers_address_is_read_whatever_its_dtype(dtype):
    from jax.experimental.buffer_callback import buffer_callback

    from tilekit.jax.buffers import DeviceArray
    from tilekit.runtime.arguments.arrays import element_dtype, inspect_array

    seen = []
    with jax.default_device(jax.devices("cpu")[0]):
        x = jnp.zeros((2, 3), dtype)
        look = lambda _, out: seen.extend([inspect_array(DeviceArray(out, 7)), np.asarray(out).ctypes.data])  # noqa: E731
        buffer_callback(look, x)().block_until_ready()
    array, address = seen
    assert (array.extent, array.stream, array.dtype) == ((address, x.nbytes), 7, element_dtype(x.dtype))
