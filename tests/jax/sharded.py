"""Kernels under `shard_map` on four CPU devices, beside the same functions in `jax.numpy`. Run by test_shard_map.py."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

import tilekit
import tilekit.language as tl
from tilekit.errors import LaunchError
from tilekit.jax import triton_call

MESH = jax.make_mesh((2, 2), ("a", "b"), axis_types=(AxisType.Auto,) * 2)
BOTH = ("a", "b")
X, Y, W = jnp.arange(1.0, 5.0), jnp.arange(5.0, 9.0), jnp.ones(2)
PAIR = jax.ShapeDtypeStruct((2,), jnp.float32)


@tilekit.jit
def multiply(x, y, out):
    i = tl.arange(0, 2)
    tl.store(out + i, tl.load(x + i) * tl.load(y + i))


@tilekit.jit
def scale(x, y):
    i = tl.arange(0, 2)
    tl.store(x + i, tl.load(x + i) * tl.load(y + i))


@tilekit.jit
def count(out):
    tl.store(out + tl.arange(0, 2), tl.arange(1, 3).to(tl.float32))


def product(x, y, out_type=PAIR):
    return triton_call(x, y, kernel=multiply, out_type=out_type, grid=1)


def aliased(x, y):
    return triton_call(x, y, kernel=scale, out_type=x, grid=1, input_output_aliases={0: 0})


def in_ref(x, y):
    ref = jax.new_ref(x * jnp.ones_like(y))
    triton_call(ref, y, kernel=scale, out_type=(), grid=1)
    return ref[...]


def from_ref(x, y):
    return product(jax.new_ref(x * y), W)


def batched(x, y):
    return jax.vmap(product, (0, None))(x[None], y)[0]


def sharded(function, in_specs, out_specs, **options):
    return jax.shard_map(function, mesh=MESH, in_specs=in_specs, out_specs=out_specs, **options)


def axes_of(value):
    return jax.typeof(value).manual_axis_type


@pytest.mark.parametrize("function", [product, aliased, batched])
def test_the_gradient_sums_over_the_axes_of_every_input(function):
    loss = sharded(lambda w, x, y: jax.lax.psum((function(x, y) * w).sum(), BOTH), (P(), P("a"), P("b")), P())
    assert jax.jit(jax.grad(loss))(W, X, Y).tolist() == [(1 + 3) * (5 + 7), (2 + 4) * (6 + 8)]


def gradient_beside(values):
    return jax.grad(lambda w: jax.lax.psum((values * w).sum(), BOTH))(W)


@pytest.mark.parametrize("function", [in_ref, from_ref])
def test_a_ref_counts_as_an_input(function):
    gradient = sharded(lambda x, y: gradient_beside(function(x, y)), (P("a"), P("b")), P())
    assert jax.jit(gradient)(X, Y).tolist() == [48, 84]


@pytest.mark.parametrize("wrap", [jax.jit, lambda function: function], ids=["jit", "eager"])
@pytest.mark.parametrize("check_vma", [True, False])
def test_each_device_keeps_its_own_result(wrap, check_vma):
    outer = sharded(lambda x, y: product(x, y, x)[None], (P("a"), P("b")), P(BOTH), check_vma=check_vma)
    assert wrap(outer)(X, Y).tolist() == [[5, 12], [7, 16], [15, 24], [21, 32]]


def test_an_output_varies_over_no_other_axis():
    assert jax.jit(sharded(product, (P("a"), P()), P("a")))(X, 2 * W).tolist() == [2, 4, 6, 8]
    assert jax.jit(sharded(product, (P(), P()), P()))(2 * W, 3 * W).tolist() == [6, 6]


def test_a_custom_gradient_may_be_a_kernel():
    square = jax.custom_vjp(lambda x: product(x, x))
    square.defvjp(lambda x: (square(x), x), lambda x, gradient: (product(2 * x, gradient),))
    assert jax.jit(jax.grad(lambda x: sharded(square, P("a"), P("a"))(x).sum()))(X).tolist() == [2, 4, 6, 8]


def test_nested_maps():
    inner = jax.shard_map(
        lambda x, y: gradient_beside(product(x, y)), in_specs=(P(), P("b")), out_specs=P(), axis_names={"b"}
    )
    assert jax.jit(sharded(inner, (P("a"), P()), P(), axis_names={"a"}))(X, Y).tolist() == [48, 84]


def test_with_no_inputs_each_output_is_as_declared():
    def body(x):
        struct = jax.ShapeDtypeStruct(x.shape, x.dtype, manual_axis_type=axes_of(x))
        partial_sum = jax.lax.pcast(x, "a", to="unreduced")
        declared = [(x, x), (jax.typeof(x), x), (struct, x), (PAIR, W), (np.ones(2, np.float32), W)]
        for out_type, like in [*declared, (partial_sum, partial_sum)]:
            assert axes_of(triton_call(kernel=count, out_type=out_type, grid=1)) == axes_of(like)
        return triton_call(kernel=count, out_type=x, grid=1)

    with jax.set_mesh(jax.make_mesh((2,), ("a",), axis_types=(AxisType.Explicit,))):
        counts = jax.jit(jax.shard_map(body, out_specs=P("a")))(jax.device_put(X, P("a")))
    assert counts.tolist() == [1, 2, 1, 2]


def test_a_replicated_ref_is_refused_beside_an_input_that_varies():
    def body(x):
        triton_call(jax.new_ref(W), x, kernel=scale, out_type=(), grid=1)

    with pytest.raises(LaunchError, match=r"`x` is a `Ref` that is the same along the mesh axes \('a',\)"):
        jax.jit(sharded(body, P("a"), None))(X)
