"""What a block does to the others of its cluster."""

from __future__ import annotations

from tilekit.compiler.dialects import ttg
from tilekit.compiler.ir import Op
from tilekit.compiler.lowering.llvm import Ref, type_of
from tilekit.compiler.lowering.state import Refs
from tilekit.compiler.targets.nvidia.ptx.assembly import Assembly, apply
from tilekit.compiler.targets.nvidia.ptx.lowering import NvidiaLowering, lowers


def _in_block(lowering: NvidiaLowering, address: Ref, rank: Ref) -> Ref:
    return apply(lowering.code, "mapa.shared::cluster.u32", "i32", "i32", address, rank)


@lowers(ttg.CLUSTER_ARRIVE)
def _arrive_at_cluster(lowering: NvidiaLowering, op: Op) -> None:
    lowering.instruction("barrier.cluster.arrive.relaxed.aligned;")


@lowers(ttg.CLUSTER_WAIT)
def _wait_for_cluster(lowering: NvidiaLowering, op: Op) -> None:
    lowering.instruction("barrier.cluster.wait.aligned;")


@lowers(ttg.CLUSTER_SEND)
def _send(lowering: NvidiaLowering, op: Op, elements: Refs, buffer: Refs, barrier: Refs) -> None:
    code, type = lowering.code, op.operand("value").type
    layout, size = lowering.layout(op.operand("value"), op), type.element_bytes
    with code.only_if(lowering.is_owner(layout)):
        row = code.pure(f"mul i32 {lowering.special('cluster.ctarank')}, {type.numel * size}")
        own = lowering.by_thread([basis * size for basis in layout.threads])
        for rank in range(op.operand("buffer").type.shape[0]):
            start, credited = (_in_block(lowering, each, rank) for each in (code.add(buffer[0], row), barrier[0]))
            for position, element in zip(layout.positions, elements, strict=True):
                asm = Assembly(code)
                place = asm.address("i32", code.add(start, code.xor(own, position * size)))
                operands = f"{place}, {asm.operand(type_of(type.dtype), element)}, {asm.address('i32', credited)}"
                asm.emit(f"st.async.shared::cluster.mbarrier::complete_tx::bytes.b{8 * size} {operands};")
