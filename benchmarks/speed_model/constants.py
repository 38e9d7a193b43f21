"""Microbenchmarks for the figures in a target's `Speeds`.

Each is the slope between a short run and one three times as long, so the launch and the loop's start cancel out.
"""

import torch
from clocking import warm_us

import tilekit
import tilekit.language as tl
import tilekit.tlx as tlx
from tilekit.compiler.targets import gpu_named
from tilekit.runtime import backends

UNROLLED = tl.constexpr(32)


@tilekit.jit
def clock():
    return tl.inline_asm_elementwise("mov.u32 $0, %clock;", "=r", [], tl.int32, is_pure=False, pack=1)


@tilekit.jit
def steps(data, cycles, count, KIND: tl.constexpr, SIZE: tl.constexpr):
    """Each element is a chain of dependent instructions of one kind."""
    offsets = tl.arange(0, SIZE)
    x, y = tl.load(data + offsets), tl.load(data + SIZE + offsets)
    start = clock()
    for _ in range(count):
        for _ in tl.static_range(UNROLLED):
            if KIND == "float":
                x = tl.fma(x, y, y)
            elif KIND == "integer":
                x = tl.inline_asm_elementwise("shf.l.wrap.b32 $0, $1, $2, $1;", "=r,r,r", [x, y], tl.int32, True, 1)
            elif KIND == "special":
                x = tl.exp2(x)
            elif KIND == "shuffle":
                x = tl.inline_asm_elementwise("shfl.sync.bfly.b32 $0, $1, 1, 31, -1;", "=r,r", [x], tl.int32, False, 1)
            else:
                tl.debug_barrier()
    tl.store(data + 2 * SIZE + offsets, x)
    tl.store(cycles, clock() - start)


@tilekit.jit
def chase(table, position, count):
    """It goes on from where the last launch stopped, so a large table is never met twice."""
    at = tl.load(position)
    for _ in range(count):
        at = tl.load(table + at)
    tl.store(position, at)


@tilekit.jit
def read(x, out, count, apart, length, BLOCK: tl.constexpr):
    """Each program goes round `length` elements, past L1. With `apart` 0, all of them read the same."""
    total = tl.zeros((BLOCK,), tl.float32)
    own = x + tl.program_id(0).to(tl.int64) * apart + tl.arange(0, BLOCK)
    for index in range(count):
        total += tl.load(own + tl.multiple_of(index * BLOCK % length, BLOCK), cache_modifier=".cg")
    tl.store(out + tl.program_id(0), tl.sum(total))


@tilekit.jit
def copy(x, out):
    offsets = tl.program_id(0) * 2048 + tl.arange(0, 2048)
    tl.store(out + offsets, tl.load(x + offsets))


@tilekit.jit
def dots(x, out, count, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    left = tl.load(x + tl.arange(0, M)[:, None] * K + tl.arange(0, K)[None, :])
    right = tl.load(x + tl.arange(0, K)[:, None] + tl.arange(0, N)[None, :] * K)
    acc = tl.zeros((M, N), tl.float32)
    for _ in range(count):
        for _ in tl.static_range(4):
            acc = tl.dot(left, right, acc)
    tl.store(out + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :], acc)


@tilekit.jit
def bulk_loads(x, count):
    """One small copy by TMA at a time, from L2."""
    rows = tl.make_tensor_descriptor(x, [8, 32], [32, 1], [8, 32])
    buffer, full = tlx.local_view(tlx.local_alloc((8, 32), tl.float32, 1), 0), tlx.local_view(tlx.alloc_barriers(1), 0)
    for index in range(count):
        tlx.barrier_expect_bytes(full, 8 * 32 * 4)
        tlx.async_descriptor_load(rows, buffer, [0, 0], full)
        tlx.barrier_wait(full, index & 1)


@tilekit.jit
def count_up(counter):
    tl.atomic_add(counter + tl.zeros((128,), tl.int32), tl.arange(0, 128).to(tl.float32), sem="relaxed")


@tilekit.jit
def nothing(out):
    if tl.program_id(0) < 0:
        tl.store(out, 0)


class Bench:
    def __init__(self, is_small):
        self.gpu, self.is_small = gpu_named(backends.current_device().card), is_small
        self.cards = 1 if is_small else backends.current_device().multiprocessors
        self.out, self.cycles = torch.zeros(1 << 16, device="cuda"), torch.zeros(1, dtype=torch.int32, device="cuda")
        self.floats = torch.randn(1 << (16 if is_small else 29), device="cuda")
        self.clock_ghz = self.clock()

    def slope(self, launch, count):
        """Microseconds for each unit of `count`."""
        count = 2 if self.is_small else count
        return (warm_us(lambda: launch(3 * count)) - warm_us(lambda: launch(count))) / (2 * count)

    def in_cycles(self, microseconds):
        return microseconds * 1e3 * self.clock_ghz

    def steps(self, kind, dtype, programs, warps, chains):
        size = warps * self.gpu.info.warp_size * chains
        data = torch.rand(3 * size, device="cuda").to(dtype)
        return lambda count: steps[(programs,)](data, self.cycles, count, kind, size, num_warps=warps)

    def clock(self):
        launch = self.steps("float", torch.float32, 1, 1, 1)
        time = warm_us(lambda: launch(2 if self.is_small else 20_000))
        return self.cycles.item() / time / 1e3

    def latency(self, kind, dtype=torch.float32, warps=1):
        return self.in_cycles(self.slope(self.steps(kind, dtype, 1, warps, 1), 200)) / UNROLLED.value

    def lanes(self, kind, dtype=torch.float32):
        """On one multiprocessor, which then stays at its highest clock."""
        results = 16 * self.gpu.info.warp_size * 8 * UNROLLED.value
        return results / self.in_cycles(self.slope(self.steps(kind, dtype, 1, 16, 8), 50))

    def load_latency(self, size):
        lines = (min(size, 1 << 14) if self.is_small else size) // 128
        order, table = (
            torch.randperm(lines, device="cuda") * 32,
            torch.zeros(lines * 32, dtype=torch.int32, device="cuda"),
        )
        table[order] = order.roll(-1).int()
        position = order[:1].int()
        return self.in_cycles(self.slope(lambda count: chase[(1,)](table, position, count, num_warps=1), 8192))

    def read_gbps(self, programs, size, is_shared, block=8192, warps=8):
        """Each of the programs reads all `size` bytes, or its own part of them."""
        size = min(size, 4 * len(self.floats))
        length = max(1, size // 4 // (1 if is_shared else programs) // block) * block
        arguments = (0 if is_shared else length), length, block
        time = self.slope(
            lambda count: read[(programs,)](self.floats, self.out, count, *arguments, num_warps=warps), 200
        )
        return programs * block * 4 / time / 1e3

    def copy_gbps(self):
        halves = self.floats.chunk(2)
        return 2 * 4 * 2048 / self.slope(lambda count: copy[(count,)](*halves), 1 << 15) / 1e3

    def multiply_adds(self, dtype, shape, programs, warps):
        """Of one multiprocessor in a microsecond, on random numbers, since power depends on them."""
        x = self.floats[: 1 << 16].to(dtype)
        time = self.slope(lambda count: dots[(programs,)](x, self.out, count, *shape, num_warps=warps), 1000)
        return 4 * shape[0] * shape[1] * shape[2] * -(-programs // self.cards) / time

    def programs(self, launch, count):
        return self.in_cycles(self.slope(launch, count))


def figures(bench):
    """By the name of the field, with a key after a dot."""
    half, cards, speeds = torch.float16, bench.cards, bench.gpu.speeds
    yield "clock_ghz", lambda: bench.clock_ghz
    yield (
        "tensor_clock_ghz",
        lambda: bench.multiply_adds(half, (128, 256, 64), cards, 8) / 1e3 / speeds.multiply_adds[2],
    )
    yield "lanes.float", lambda: bench.lanes("float")
    yield "lanes.double", lambda: bench.lanes("float", torch.float64)
    yield "lanes.integer", lambda: bench.lanes("integer", torch.int32)
    yield "lanes.special", lambda: bench.lanes("special")
    for size, dtype in ((1, torch.float8_e4m3fn), (2, half), (4, torch.float32)):
        shape = 128, 256, 128 // size
        yield (
            f"multiply_adds.{size}",
            lambda dtype=dtype, shape=shape: bench.multiply_adds(dtype, shape, 1, 8) / bench.in_cycles(1),
        )
    yield (
        "synchronous_share",
        lambda: bench.multiply_adds(half, (32, 512, 32), 1, 8) / bench.in_cycles(speeds.multiply_adds[2]),
    )
    yield "dram_gbps", bench.copy_gbps
    yield "l2_gbps", lambda: bench.read_gbps(2 * cards, 16 << 20, False)
    yield "fabric_gbps", lambda: bench.read_gbps(2 * cards, 4 << 20, True)
    yield "port_bytes", lambda: bench.read_gbps(1, 4 << 20, True, 32768, 32) / bench.clock_ghz
    yield "arithmetic_latency", lambda: bench.latency("float")
    yield "special_latency", lambda: bench.latency("special")
    yield "shared_latency", lambda: bench.latency("shuffle", torch.int32)
    yield "barrier_latency", lambda: bench.latency("barrier", warps=8)
    yield "dot_latency", lambda: bench.in_cycles(16**3 / bench.multiply_adds(half, (16, 16, 16), 1, 1))
    for name, size in (("l1", 16 << 10), ("l2", 1 << 20), ("dram", 1 << 30)):
        yield f"{name}_latency", lambda size=size: bench.load_latency(size)
    yield (
        "bulk_latency",
        lambda: bench.programs(lambda count: bulk_loads[(1,)](bench.floats, count), 200) - bench.load_latency(1 << 20),
    )
    yield "atomic_interval", lambda: bench.programs(lambda count: count_up[(count,)](bench.out), 1000) / 128
    yield "launch_us", lambda: warm_us(lambda: nothing[(1,)](bench.out))
    yield "dispatch_cycles", lambda: bench.programs(lambda count: nothing[(count,)](bench.out, num_warps=1), 1 << 15)
    yield (
        "start_cycles",
        lambda: 2 * cards * bench.programs(lambda count: nothing[(count,)](bench.out, num_warps=32), 1 << 13),
    )
    # Curves, for what is not one figure: the room in L2, and bandwidth against the bytes that are in flight.
    for size in (8,) if bench.is_small else (8, 16, 24, 32, 40, 48, 64):
        yield f"GB/s over {size} MiB", lambda size=size: bench.read_gbps(2 * cards, size << 20, False)
    for size in (4,) if bench.is_small else (4, 8, 16, 32, 64):
        yield f"GB/s with {size} KiB in flight", lambda size=size: bench.read_gbps(cards, 2 << 30, False, size << 8, 16)


def measure(is_small):
    bench, measured = Bench(is_small), {}
    print(f"{'':30}{'measured':>10}{'the target':>12}")
    for name, figure in figures(bench):
        measured[name] = figure()
        field, _, key = name.partition(".")
        known = getattr(bench.gpu.speeds, field, "")
        print(
            f"{name:30}{measured[name]:10.2f}{known[int(key) if key.isdecimal() else key] if key else known:>12}",
            flush=True,
        )
    return measured
