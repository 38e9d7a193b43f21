"""The instructions that the shared lowering asks of a target."""

from __future__ import annotations

from tilekit.compiler.dialects import arith, tt, ttg
from tilekit.compiler.ir import Kernel, Op
from tilekit.compiler.ir.thread_blocks import cluster_size, thread_blocks_of
from tilekit.compiler.lowering import Lowering
from tilekit.compiler.lowering.llvm import Ref
from tilekit.compiler.lowering.state import Refs
from tilekit.compiler.targets.cuda_plan import TensorMap
from tilekit.compiler.targets.nvidia.gpus import WARP_SIZE
from tilekit.compiler.targets.nvidia.ptx.assembly import Assembly, braced, vector_of

SHARED_MEMORY = "tilekit_shared"
GRID_PARAMETERS = "%programs.x", "%programs.y", "%programs.z"
_BARRIERS = 16
_ALL_LANES: tuple[str, Ref] = ("i32", -1)


class NvidiaLowering(Lowering):
    """`warp`, like `thread`, counts within the task. `barrier_number` and `warps` are the task's too."""

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.tensor_maps: list[TensorMap] = []
        self.tasks_wait = False  # for the kernel before this one, once barriers are set up
        named = {
            arith.constant_of(op.operand("number"))
            for op in kernel.walk()
            if op.kind in (ttg.NAMED_WAIT, ttg.NAMED_ARRIVE)
        }
        self.spare_barriers = [number for number in range(_BARRIERS) if number not in named]
        self.warps, self.barrier_number = kernel.options.num_warps, self.spare_barriers[0]
        self.thread = self.special("tid.x")
        self.program: Refs = []  # its id on each axis, and where its shared memory starts, if a block has several
        self.shared_start: Ref = 0
        self.is_in_cluster = cluster_size(kernel) > 1

    @property
    def warp(self) -> Ref:
        """By way of a shuffle, which tells the assembler that all lanes have the same number."""
        return self.take_from(self.code.pure(f"lshr i32 {self.thread}, 5"), 0)

    def special(self, register: str) -> Ref:
        return self.code.call(f"llvm.nvvm.read.ptx.sreg.{register}", "i32")

    def instruction(self, text: str) -> None:
        Assembly(self.code).emit(text)

    def elected(self, within_warp: bool = False) -> Ref:
        """True in one thread of the task, or of each warp."""
        (chosen,) = Assembly(self.code, ["i1"]).emit("elect.sync _|$0, -1;")
        is_first_warp = 1 if within_warp or self.warps == 1 else self.code.pure(f"icmp eq i32 {self.warp}, 0")
        return self.code.both(chosen, is_first_warp)

    def shared_address(self, offset: int) -> Ref:
        start = self.code.pure(f"ptrtoint ptr addrspace(3) @{SHARED_MEMORY} to i32")
        return self.code.add(self.code.add(start, self.shared_start), offset)

    def barrier(self, within_warp: bool = False) -> None:
        if within_warp or self.warps == 1:
            self.instruction("bar.warp.sync -1;")
        else:
            self.instruction(f"bar.sync {self.barrier_number}, {self.warps * WARP_SIZE};")

    def shuffle(self, word: Ref, lane_mask: int) -> Ref:
        arguments = [_ALL_LANES, ("i32", word), ("i32", lane_mask), ("i32", WARP_SIZE - 1)]
        return self.code.call("llvm.nvvm.shfl.sync.bfly.i32", "i32", arguments)

    def take_from(self, word: Ref, lane: Ref) -> Ref:
        arguments = [_ALL_LANES, ("i32", word), ("i32", lane), ("i32", WARP_SIZE - 1)]
        return self.code.call("llvm.nvvm.shfl.sync.idx.i32", "i32", arguments)

    def load_shared(self, kind: str, address: Ref, count: int, word: str) -> Refs:
        asm = Assembly(self.code, [word] * count)
        suffix, registers = vector_of(word, asm.outputs)
        if kind == "vector":
            return asm.emit(f"ld.shared{suffix} {registers}, {asm.address('i32', address)};")
        return asm.emit(f"ld{_matrices(kind, count)} {braced(asm.outputs)}, {asm.address('i32', address)};")

    def store_shared(self, kind: str, address: Ref, words: Refs, word: str, condition: Ref = 1) -> None:
        asm = Assembly(self.code)
        operands, place = asm.operands(word, words), asm.address("i32", address)
        suffix, registers = vector_of(word, operands)
        if kind == "vector":
            asm.emit(f"{asm.guard(condition)}st.shared{suffix} {place}, {registers};")
        else:
            asm.emit(f"st{_matrices(kind, len(words))} {place}, {braced(operands)};")

    def count_in_shared(self, address: Ref, condition: Ref) -> None:
        asm = Assembly(self.code)
        asm.emit(f"{asm.guard(condition)}red.shared.add.u32 {asm.address('i32', address)}, 1;")


def _matrices(kind: str, count: int) -> str:
    return f"matrix.sync.aligned.m8n8.x{count}{'.trans' if kind == 'transposed' else ''}.shared.b16"


lowers = NvidiaLowering.lowers


@lowers(tt.PROGRAM_ID, tt.NUM_PROGRAMS)
def _grid(lowering: NvidiaLowering, op: Op) -> list[Refs]:
    if lowering.program and op.kind is tt.PROGRAM_ID:
        return [[lowering.program[op.attrs["axis"]]]]
    if thread_blocks_of(lowering.kernel):
        assert op.kind is tt.NUM_PROGRAMS, "the pass that parts blocks from programs computes each program's id"
        return [[GRID_PARAMETERS[op.attrs["axis"]]]]
    return [[lowering.special(f"{'ctaid' if op.kind is tt.PROGRAM_ID else 'nctaid'}.{'xyz'[op.attrs['axis']]}")]]


@lowers(ttg.BLOCK_ID, ttg.NUM_BLOCKS)
def _blocks(lowering: NvidiaLowering, op: Op) -> list[Refs]:
    return [[lowering.special("ctaid.x" if op.kind is ttg.BLOCK_ID else "nctaid.x")]]
