"""What a kernel adds to the cost of a jitted call: `python benchmarks/jax_call.py`, on a GPU.

The functions take turns, and each time is the median of the rounds. The host's speed drifts, so what a function adds is
taken within each round, and shown with its quartiles. `queued` is the time of a call in a run of many that is waited
for once, and `awaited` that of a call whose result is waited for.
"""

import operator
import statistics
import time

import jax
import jax.numpy as jnp
from jax.experimental.buffer_callback import buffer_callback

import tilekit
import tilekit.language as tl
from tilekit.jax import triton_call

SIZE, ROUNDS, CHAIN = 1024, 31, 10


@tilekit.jit
def add_kernel(x, y, n, out, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


def add(x, y):
    return triton_call(x, y, x.size, kernel=add_kernel, out_type=x, grid=1, BLOCK=SIZE)


def chain(x, y):
    for _ in range(CHAIN):
        x = add(x, y)
    return x


FUNCTIONS = {
    "empty": lambda x, y: x,
    "XLA's own add": lambda x, y: x + y,
    "empty callback": lambda x, y: buffer_callback(lambda *_: None, x)(x, y),
    "one kernel": add,
    f"{CHAIN} kernels": chain,
}


def microseconds(function, x, calls, is_awaited):
    start = time.perf_counter()
    for _ in range(calls):
        result = function(x, x)
        if is_awaited:
            result.block_until_ready()
    result.block_until_ready()
    return (time.perf_counter() - start) / calls * 1e6


def cell(times, empty):
    low, middle, high = statistics.quantiles(map(operator.sub, times, empty))
    return f"{statistics.median(times):9.1f}{middle:+9.1f} {f'({low:+.1f} to {high:+.1f})':21}"


def main():
    x, device = jnp.arange(SIZE, dtype=jnp.float32), jax.devices()[0]
    calls = 20 if device.platform == "cpu" else 500
    jitted = {name: jax.jit(function) for name, function in FUNCTIONS.items()}
    for function in jitted.values():
        microseconds(function, x, calls, True)
    assert (jitted["one kernel"](x, x) == x + x).all()
    times = {(name, is_awaited): [] for name in jitted for is_awaited in (False, True)}
    for _ in range(ROUNDS):
        for (name, is_awaited), found in times.items():
            found.append(microseconds(jitted[name], x, calls, is_awaited))
    print(f"{device.device_kind}, JAX {jax.__version__}; microseconds for a call, and more than the empty one")
    print(f"{'':16}{'queued':>18}{'':22}{'awaited':>18}")
    for name in jitted:
        print(f"{name:16}{''.join(cell(times[name, each], times['empty', each]) for each in (False, True))}")


if __name__ == "__main__":
    main()
