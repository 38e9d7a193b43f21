"""Loads and stores of global memory, and copies from there to shared memory."""

from __future__ import annotations

from tilekit.compiler.analysis.buffers import accesses_through, allocations_of
from tilekit.compiler.dialects import tt, ttg
from tilekit.compiler.ir import Effect, Op, Value
from tilekit.compiler.lowering.llvm import WORD_BITS, Ref, type_of, width_of, word_for
from tilekit.compiler.lowering.shared import Buffer, local_load, local_store
from tilekit.compiler.lowering.state import MaybeRefs, Refs
from tilekit.compiler.lowering.vectors import runs_of
from tilekit.compiler.targets.nvidia.ptx.assembly import Assembly, vector_of
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers
from tilekit.compiler.targets.nvidia.ptx.rows import copy_rows, read_skewed


def _policy(op: Op) -> str:
    """PTX takes a cache operator or an eviction priority, not both."""
    if op.attrs.get("volatile"):
        return ".volatile.global"
    eviction = f".L1::{op.attrs['eviction']}" if "eviction" in op.attrs else ""
    return f".global{op.attrs.get('cache', eviction)}"


@lowers(tt.LOAD)
def _load(lowering: NvidiaLowering, op: Op, pointers: Refs, mask: MaybeRefs = (), other: MaybeRefs = ()) -> list[Refs]:
    code, type = lowering.code, type_of(op.result.type.dtype)
    loaded = list(pointers)
    for run in runs_of(op, lowering.layout(op.result, op)):
        word, packed = word_for(len(run), type)
        wide = word if width_of(word) >= WORD_BITS else "i32"  # to fill half a register costs an instruction more
        asm = Assembly(code, [wide] * (len(run) // packed))
        suffix, registers = vector_of(word, asm.outputs)
        guard, place = asm.guard(mask[run[0]] if mask else 1), asm.address("i64", pointers[run[0]])
        if guard:
            padding = code.pack([other[each] for each in run], type)[0] if other else [0] * len(asm.outputs)
            asm.start_from([code.resize(each, word, wide) for each in padding])
        text = f"{guard}ld{_policy(op)}{suffix} {registers}, {place};"
        words = [code.resize(each, wide, word) for each in asm.emit(text)]
        for register, element in zip(run, code.unpack(words, len(run), type), strict=True):
            loaded[register] = element
    if op.attrs.get("fenced"):
        lowering.instruction("pmevent 0;")
    return [loaded]


@lowers(tt.STORE)
def _store(lowering: NvidiaLowering, op: Op, pointers: Refs, values: Refs, mask: MaybeRefs = ()) -> None:
    code, layout = lowering.code, lowering.layout(op.operand("pointers"), op)

    def store(run: list[int], is_live: Ref) -> None:
        words, word = code.pack([values[each] for each in run], type_of(op.operand("value").type.dtype))
        asm = Assembly(code)
        suffix, registers = vector_of(word, asm.operands(word, words))
        guard = asm.guard(code.both(lowering.is_owner(layout), is_live))
        asm.emit(f"{guard}st{_policy(op)}{suffix} {asm.address('i64', pointers[run[0]])}, {registers};")

    runs, is_ragged = runs_of(op, layout), op.attrs.get("ragged", False)
    for run in runs:
        store(run, mask[run[-1 if is_ragged else 0]] if mask else 1)
    for run in runs if is_ragged else ():
        with code.only_if(code.pure(f"xor i1 {mask[run[0]]}, {mask[run[-1]]}")):
            for register in run[:-1]:
                store([register], mask[register])


@lowers(ttg.ASYNC_COPY)
def _async_copy(
    lowering: NvidiaLowering, op: Op, pointers: Refs, address: Refs, mask: MaybeRefs = (), lengths: MaybeRefs = ()
) -> None:
    if lengths:
        copy_rows(lowering, op, pointers, address[0])
        return
    code, layout, type = lowering.code, op.operand("pointers").type.distribution, op.operand("buffer").type
    buffer, size = Buffer(lowering, address[0], type), op.attrs["width"] * type.element_bytes
    if size < lowering.kernel.machine.smallest_copy_bytes or op.attrs["axis"] != type.placement.contiguous_axis:
        _copy_through_registers(lowering, op, buffer, pointers, mask)
        _fence_for_asynchronous_readers(lowering, op.operand("buffer"))
        return
    place, positions = buffer.addresses(layout.threads), layout.positions
    for first, *_ in runs_of(op, layout):
        asm = Assembly(code)
        target, source = asm.address("i32", place(positions[first])), asm.address("i64", pointers[first])
        zeros = f", {asm.operand('i1', code.select(mask[first], 0, 1, 'i1'))}" if mask else ""
        cache = "cg" if size == lowering.kernel.machine.access_bytes else "ca"
        guard = asm.guard(lowering.is_owner(layout))
        asm.emit(f"{guard}cp.async.{cache}.shared.global {target}, {source}, {size}{zeros};")


def _copy_through_registers(lowering: NvidiaLowering, op: Op, buffer: Buffer, pointers: Refs, mask: MaybeRefs) -> None:
    layout, word = op.operand("pointers").type.distribution, f"i{8 * buffer.element_bytes}"
    place = buffer.addresses(layout.threads)
    for position, pointer, is_live in zip(layout.positions, pointers, mask or [1] * len(pointers), strict=True):
        asm = Assembly(lowering.code, [word])
        text = f"{asm.guard(is_live)}ld.global.b{word[1:]} $0, {asm.address('i64', pointer)};"
        asm.start_from([0])
        lowering.store_shared("vector", place(position), asm.emit(text), word, lowering.is_owner(layout))


@lowers(ttg.ASYNC_COMMIT)
def _commit(lowering: NvidiaLowering, op: Op) -> None:
    lowering.instruction("cp.async.commit_group;")


@lowers(ttg.ASYNC_WAIT)
def _wait(lowering: NvidiaLowering, op: Op) -> None:
    lowering.instruction(f"cp.async.wait_group {op.attrs['pending']};")


@lowers(ttg.LOCAL_LOAD)
def _local_load(lowering: NvidiaLowering, op: Op, address: Refs, starts: MaybeRefs = ()) -> list[Refs]:
    return [read_skewed(lowering, op, address[0], list(starts))] if starts else local_load(lowering, op, address)


@lowers(ttg.LOCAL_STORE)
def _local_store(lowering: NvidiaLowering, op: Op, address: Refs, tile: Refs) -> None:
    local_store(lowering, op, address, tile)
    _fence_for_asynchronous_readers(lowering, op.operand("buffer"))


def _fence_for_asynchronous_readers(lowering: NvidiaLowering, buffer: Value) -> None:
    readers = (user for each in allocations_of(buffer) for user in accesses_through(each.result))
    if any(reader.kind.asynchronous and reader.kind.effect & Effect.READS_SHARED for reader in readers):
        lowering.instruction("fence.proxy.async.shared::cta;")  # those read by another path than threads write
