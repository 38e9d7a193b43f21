"""The kernels from which `constants` takes a card's figures. Each keeps one part of it busy, or waits for one thing."""

import tilekit
import tilekit.language as tl
import tilekit.tlx as tlx

UNROLLED = tl.constexpr(32)


@tilekit.jit
def clock():
    return tl.inline_asm_elementwise("mov.u32 $0, %clock;", "=r", [], tl.int32, is_pure=False, pack=1)


@tilekit.jit
def block():
    """The program's index, in a way that keeps each program a thread block of its own."""
    return tl.inline_asm_elementwise("mov.u32 $0, %ctaid.x;", "=r", [], tl.int32, is_pure=True, pack=1)


@tilekit.jit
def steps(data, cycles, count, ASM: tl.constexpr, SIZE: tl.constexpr):
    """Each element is a chain of dependent instructions. With no `ASM` they are barriers, or work on float64."""
    offsets = tl.arange(0, SIZE)
    x, y, z = tl.load(data + offsets), tl.load(data + SIZE + offsets), tl.load(data + 2 * SIZE + offsets)
    start = clock()
    for _ in range(count):
        for _ in tl.static_range(UNROLLED):
            if ASM:
                x = tl.inline_asm_elementwise(ASM, "=r,r,r,r", [x, y, z], tl.int32, True, 1)
            elif x.dtype == tl.float64:
                x = tl.fma(x, y, y)
            else:
                tl.debug_barrier()
    tl.store(data + 3 * SIZE + offsets, x)
    tl.store(cycles, clock() - start)


@tilekit.jit
def dots(x, out, cycles, count, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, SCALES: tl.constexpr = False):
    """If it `SCALES` the sum, each dot is waited for."""
    left = tl.load(x + tl.arange(0, M)[:, None] * K + tl.arange(0, K)[None, :])
    right = tl.load(x + M * K + tl.arange(0, K)[:, None] + tl.arange(0, N)[None, :] * K)
    acc = tl.zeros((M, N), tl.float32)
    start = clock()
    for _ in range(count):
        acc = tl.dot(left, right, acc)
        if SCALES:
            acc *= 0.5
    tl.store(cycles, clock() - start)
    tl.store(out + tl.arange(0, M)[:, None] * N + tl.arange(0, N)[None, :], acc)


@tilekit.jit
def chase(table, position, count):
    """It goes on from where the last launch stopped, so a large table is never met twice."""
    at = tl.load(position)
    for _ in range(count):
        at = tl.load(table + at)
    tl.store(position, at)


@tilekit.jit
def move(x, out, never, step, wrap, READS: tl.constexpr, WRITES: tl.constexpr, BLOCK: tl.constexpr):
    """A tile in each program, of elements that are `step` apart. Programs that are `wrap` apart have the same."""
    offsets = (block() % wrap * BLOCK + tl.arange(0, BLOCK)) * step
    values = tl.load(x + offsets) if READS else offsets.to(tl.float32)
    tl.store(out + offsets, values, (values == never) | WRITES)


@tilekit.jit
def copy_in_turn(x, out, count, wrap, BLOCK: tl.constexpr):
    """Each program has one tile in flight."""
    for index in range(count):
        offsets = (index * tl.num_programs(0) + block()) % wrap * BLOCK + tl.arange(0, BLOCK)
        tl.store(out + offsets, tl.load(x + offsets, volatile=True))
        tl.debug_barrier()


@tilekit.jit
def read(x, out, count, apart, length, step, BLOCK: tl.constexpr, CACHE: tl.constexpr):
    """Each program goes round `length` elements. With `apart` 0, all of them read the same."""
    total = tl.zeros((BLOCK,), tl.float32)
    own = x + block().to(tl.int64) * apart + tl.arange(0, BLOCK) * step
    for index in range(count):
        total += tl.load(own + tl.multiple_of(index * BLOCK % length, BLOCK), cache_modifier=CACHE)
    tl.store(out + block(), tl.sum(total))


@tilekit.jit
def write(out, count, BLOCK: tl.constexpr):
    for index in range(count):
        tl.store(out + index % 16 * BLOCK + tl.arange(0, BLOCK), index.to(tl.float32))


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
def count_up(counters, step):
    """With `step` 0, all at one address."""
    tl.atomic_add(counters + block() * 0 + tl.arange(0, 128) * step, tl.arange(0, 128).to(tl.float32), sem="relaxed")


@tilekit.jit
def count_in_order(counter, count):
    for _ in range(count):
        tl.atomic_add(counter, 1.0, sem="acq_rel")


@tilekit.jit
def nothing(out):
    if block() < 0:
        tl.store(out, 0)
