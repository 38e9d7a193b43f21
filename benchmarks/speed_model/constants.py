"""The figures in a target's `Speeds`, from microbenchmarks.

Most are the slope between a short run and one three times as long, so the launch and the loop's start cancel out.
"""

import statistics
from functools import cached_property, partial

import microbenchmarks as kernels
import torch
from clocking import warm_us

from tilekit.compiler.targets import gpu_named
from tilekit.runtime import backends

UNROLLED, MIB, NEVER = kernels.UNROLLED.value, 1 << 20, 1e30
FLOAT, LOGIC = "fma.rn.f32 $0, $1, $2, 0f3f000000;", "lop3.b32 $0, $1, $2, $3, 0xe8;"
SPECIAL, SHUFFLE = "ex2.approx.ftz.f32 $0, $1;", "shfl.sync.bfly.b32 $0, $1, 1, 31, -1;"
MULTIPLY, PRODUCT, LARGER = "mad.lo.s32 $0, $1, $2, $3;", "mul.rn.f32 $0, $1, $3;", "max.f32 $0, $1, $2;"
# No pipe limits these: each could issue an instruction in every cycle.
MIXES = ((FLOAT,), (FLOAT, LOGIC), (FLOAT, PRODUCT, LARGER), (*[FLOAT] * 7, SPECIAL))


def chained(instructions):
    """Each takes the result of the one before."""
    body = " ".join(each.replace("$0", "x").replace("$1", "x") for each in instructions)
    return f"{{ .reg .b32 x; mov.b32 x, $1; {body} mov.b32 $0, x; }}"


class Bench:
    def __init__(self, is_small):
        self.gpu, self.is_small = gpu_named(backends.current_device().card), is_small
        self.multiprocessors = 1 if is_small else backends.current_device().multiprocessors
        self.cycles = torch.zeros(1, dtype=torch.int32, device="cuda")
        self.floats, self.out = (torch.randn(1 << (17 if is_small else 28), device="cuda") for _ in range(2))

    def few(self, count):
        return min(count, 2) if self.is_small else count

    def slope(self, launch, count):
        """Microseconds for each unit of `count`."""
        count = self.few(count)
        return (warm_us(lambda: launch(3 * count)) - warm_us(lambda: launch(count))) / (2 * count)

    def slope_cycles(self, launch, count):
        return self.slope(launch, count) * 1e3 * self.clock_ghz

    def counted(self, launch, count):
        """The cycles for each unit of `count` by the kernel's own clock, and that clock's rate in GHz."""
        time = warm_us(lambda: launch(self.few(count)))
        return self.cycles.item() / self.few(count), self.cycles.item() / time / 1e3

    def steps(self, asm, warps=1, chains=1, count=200, dtype=torch.int32):
        size = warps * self.gpu.info.warp_size * chains
        data = torch.rand(4 * size, device="cuda")
        data = data.double() if dtype == torch.float64 else data.view(dtype)
        cycles, clock = self.counted(
            lambda n: kernels.steps[(1,)](data, self.cycles, n, asm, size, num_warps=warps), count
        )
        return cycles / UNROLLED, clock

    @cached_property
    def clock_ghz(self):
        return self.steps(FLOAT, count=10_000)[1]

    def lanes(self, asm, dtype=torch.int32):
        return 16 * self.gpu.info.warp_size * 8 / self.steps(asm, 16, 8, 50, dtype)[0]

    def mixed_share(self):
        shares = [len(mix) * self.lanes(chained(mix)) / self.gpu.speeds.lanes["issue"] for mix in MIXES]
        return statistics.geometric_mean(each or 1 for each in shares)

    def dots(self, shape, warps, dtype=torch.float16, programs=1, scales=False):
        """On random numbers, since power depends on them."""
        x, kernel = self.floats[: 1 << 17].to(dtype), kernels.dots[(programs,)]
        return self.counted(lambda count: kernel(x, self.out, self.cycles, count, *shape, scales, num_warps=warps), 500)

    def multiply_adds(self, shape, dtype=torch.float16):
        return shape[0] * shape[1] * shape[2] / self.dots(shape, 8, dtype)[0]

    def load_latency(self, size):
        lines = (min(size, 1 << 14) if self.is_small else size) // 128
        order = torch.randperm(lines, device="cuda") * 32
        table = torch.zeros(lines * 32, dtype=torch.int32, device="cuda")
        table[order] = order.roll(-1).int()
        position = order[:1].int()
        return self.slope_cycles(lambda count: kernels.chase[(1,)](table, position, count, num_warps=1), 2048)

    def move(self, size, reads, writes, step=1, block=2048):
        """A launch over `size` bytes, for any number of programs."""
        wrap = self.few(max(1, size // 4 // block // step))
        arguments = self.floats, self.out, NEVER, 1 if self.is_small else step, wrap, reads, writes, block
        return lambda programs: kernels.move[(programs,)](*arguments)

    def move_gbps(self, size, reads, writes, programs=1 << 15):
        return (reads + writes) * 4 * 2048 / self.slope(self.move(size, reads, writes), programs) / 1e3

    def again_gbps(self, size):
        """Of a launch that copies tensors of so many bytes in all, after the same launch."""
        return size / warm_us(partial(self.move(size // 2, True, True), self.few(size // 2 // 4 // 2048))) / 1e3

    def read_cycles(self, programs, length, is_shared, block=8192, warps=8, step=1, cache=".cg"):
        """For one tile in each program."""
        length = block if self.is_small else max(1, length // block) * block
        arguments = (0 if is_shared else length), length, step, block, cache
        kernel = kernels.read[(programs,)]
        return self.slope_cycles(lambda count: kernel(self.floats, self.out, count, *arguments, num_warps=warps), 200)

    def turn_cycles(self, block, programs):
        """For each program to copy one tile from DRAM."""
        wrap, kernel = len(self.floats) // block, kernels.copy_in_turn[(self.few(programs),)]
        count = max(2, min(1000, wrap // programs // 3))
        warps = min(8, block // 32)
        return self.slope_cycles(
            lambda count: kernel(self.floats, self.out, count, wrap, block, num_warps=warps), count
        )


def arithmetic(bench):
    yield "clock_ghz", lambda: bench.clock_ghz
    for pipe, asm in (("float", FLOAT), ("multiply", MULTIPLY), ("integer", LOGIC), ("special", SPECIAL)):
        yield f"lanes.{pipe}", partial(bench.lanes, asm)
    yield "lanes.double", partial(bench.lanes, "", torch.float64)
    yield "mixed_share", bench.mixed_share
    for name, asm in (("arithmetic", FLOAT), ("special", SPECIAL), ("shared", SHUFFLE)):
        yield f"{name}_latency", lambda asm=asm: bench.steps(asm)[0]
    yield "barrier_latency", lambda: bench.steps("", warps=8)[0]


def tensor_cores(bench):
    half_rate = bench.gpu.speeds.multiply_adds[2]
    yield "dot_clock_ghz", lambda: bench.dots((128, 256, 64), 8)[1]
    yield "tensor_clock_ghz", lambda: bench.dots((128, 256, 64), 8, programs=bench.multiprocessors)[1]
    for dtype in (torch.float8_e4m3fn, torch.float16, torch.float32):
        yield f"multiply_adds.{dtype.itemsize}", partial(bench.multiply_adds, (128, 256, 128 // dtype.itemsize), dtype)
    yield "synchronous_share", lambda: bench.multiply_adds((32, 256, 32)) / half_rate
    yield "dot_latency", lambda: bench.dots((16, 16, 16), 1)[0]
    yield "async_dot_latency", lambda: bench.dots((64, 64, 64), 4)[0] - 64**3 / half_rate


def bandwidths(bench):
    count, whole = bench.multiprocessors, 1024 * MIB
    yield "dram_gbps", partial(bench.move_gbps, whole, True, False)
    yield "copy_share", lambda: bench.move_gbps(whole, True, True) / bench.move_gbps(whole, True, False)
    yield (
        "l2_gbps",
        lambda: 2 * count * 4 * 8192 * bench.clock_ghz / bench.read_cycles(2 * count, 2 * MIB // count, False),
    )
    yield "l2_write_gbps", lambda: 5 / 4 * bench.move_gbps(8 * MIB, False, True, 1 << 12)  # four sectors and a request
    yield "fabric_gbps", lambda: 128 * 2048 / bench.slope(bench.move(16 * MIB, True, False, step=33), 1 << 11) / 1e3
    yield "l1_lines", lambda: 1024 / bench.read_cycles(1, 1024, True, 1024, 16, step=33, cache="")
    yield "port_bytes", lambda: 4 * 32768 / bench.read_cycles(1, MIB, True, 32768, 32)
    writing = lambda count: kernels.write[(1,)](bench.out, count, 8192, num_warps=16)  # noqa: E731
    yield "store_port_bytes", lambda: 4 * 8192 / bench.slope_cycles(writing, 100)


def latencies(bench):
    for name, size in (("l1", 16 << 10), ("l2", MIB), ("dram", 1024 * MIB)):
        yield f"{name}_latency", partial(bench.load_latency, size)
    yield "dram_tail_latency", lambda: bench.turn_cycles(2048, 16) - bench.turn_cycles(32, 512)

    def beyond_l2(kernel, tensor):
        return bench.slope_cycles(lambda count: kernel[(1,)](tensor, count), 200) - bench.load_latency(MIB)

    yield "bulk_latency", partial(beyond_l2, kernels.bulk_loads, bench.floats)
    yield "fence_latency", partial(beyond_l2, kernels.count_in_order, bench.out)
    yield "atomic_interval", lambda: bench.slope_cycles(lambda n: kernels.count_up[(n,)](bench.out, 0), 1000) / 128
    yield "atomic_sector_interval", lambda: bench.slope_cycles(lambda n: kernels.count_up[(n,)](bench.out, 1), 8192) / 4


def launching(bench):
    def cycles(warps, count):
        return bench.slope_cycles(lambda count: kernels.nothing[(count,)](bench.out, num_warps=warps), count)

    yield "launch_us", lambda: warm_us(lambda: kernels.nothing[(1,)](bench.out))
    yield "dispatch_cycles", partial(cycles, 1, 1 << 15)
    yield "start_cycles", lambda: 2 * bench.multiprocessors * cycles(32, 1 << 13)


def curves(bench):
    """For what is not one figure: `l2_kept_bytes`, and how latency grows with a tile's lines and with the load."""
    for size in (8,) if bench.is_small else (16, 32, 36, 40, 44, 48, 56, 64):
        yield f"GB/s, again over {size} MiB", partial(bench.again_gbps, size * MIB)
    for lines in (1,) if bench.is_small else (1, 4, 16, 32, 64):
        yield f"cycles for {lines} lines", partial(bench.turn_cycles, 32 * lines, max(16, 512 // lines))
    for count in (1,) if bench.is_small else (1, 2, 4, 8, 16):
        yield f"cycles with {count} x 1 KiB in flight", partial(bench.turn_cycles, 256, count * bench.multiprocessors)


GROUPS = (arithmetic, tensor_cores, bandwidths, latencies, launching, curves)


def measure(is_small, groups=GROUPS):
    """By the name of the field, with a key after a dot."""
    bench, measured = Bench(is_small), {}
    print(f"{'':34}{'measured':>10}{'the target':>12}")
    for name, figure in (each for group in groups for each in group(bench)):
        measured[name] = figure()
        field, _, key = name.partition(".")
        known = getattr(bench.gpu.speeds, field, "")
        known = known[int(key) if key.isdecimal() else key] if key else known
        print(f"{name:34}{measured[name]:10.2f}{known:>12}", flush=True)
    return measured
