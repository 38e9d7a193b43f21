"""Programs of a cluster reach each other's shared memory, and leaving out any of their synchronisation is reported."""

import numpy as np
import pytest

from tests.simulator.harness import IN, Kernel
from tests.simulator.test_synchronisation import wait_on
from tilekit.errors import LaunchError
from tilekit.simulator import TensorMapValue

THREADS, PROGRAMS = 64, 4
# `%r10` is the other program's `smem`, `%r11` this thread's word there, and `%r12` its number in the grid.
START = f"""mov.u32 %r1, %cluster_ctarank; xor.b32 %r2, %r1, 1; mapa.shared::cluster.u32 %r10, smem, %r2;
    mad.lo.u32 %r11, t, 4, %r10; mad.lo.u32 %r12, pid, {THREADS}, t; setp.eq.u32 %p1, t, 0;"""
MEET = "barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned;"
INIT = """@%p1 mbarrier.init.shared.b64 [smem + 1024], 1; @%p1 mbarrier.init.shared.b64 [smem + 1032], 1;
    <race: fence.mbarrier_init.release.cluster;> barrier.cluster.arrive.relaxed; barrier.cluster.wait;"""
PUBLISH = "ld.shared.b32 %r3, [smem + 4*t];\nst.global.b32 [out + 4*%r12], %r3;"
EXPECT = f"@%p1 mbarrier.arrive.expect_tx.shared.b64 _, [smem + 1024], {4 * THREADS};"
SIGNALLING = "shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
OWN = np.arange(THREADS * PROGRAMS)
PEERS = OWN ^ THREADS

# `<code: text>` marks text without which there is a fault of that kind.
CASES = {
    "loads": (
        f"""st.shared.b32 [smem + 4*t], %r12; <cluster: {MEET}> ld.shared::cluster.b32 %r3, [%r11];
        st.global.b32 [out + 4*%r12], %r3; <cluster: {MEET}>""",
        PEERS,
    ),
    "stores": (f"<cluster: {MEET}> st.shared::cluster.b32 [%r11], %r12; <race: {MEET}> {PUBLISH}", PEERS),
    "generic addresses": (
        f"""cvt.u64.u32 %rd1, smem; cvta.shared.u64 %rd1, %rd1; mapa.u64 %rd1, %rd1, %r2; mad.wide.u32 %rd1, t, 4, %rd1;
        {MEET} getctarank.u64 %r3, %rd1; st.b32 [%rd1], %r3; <race: {MEET}> {PUBLISH}""",
        OWN // THREADS % 2,
    ),
    "atomics": (
        f"""st.shared.b32 [smem + 4*t], 0; <cluster race: {MEET}> red.shared::cluster.add.u32 [%r11], %r12;
        red.shared.add.u32 [smem + 4*t], %r12; <race cluster: {MEET}> {PUBLISH}""",
        OWN + PEERS,
    ),
    "a remote arrival": (
        f"""{INIT} st.shared::cluster.b32 [%r11], %r12; <race: bar.sync 0;>
        <deadlock: @%p1 mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%r10 + 1024];>
        <race: {wait_on("[smem + 1024]", 0)}> {PUBLISH}""",
        PEERS,
    ),
    "an arrival that nobody awaits": (
        f"""{INIT} @%p1 mbarrier.arrive.shared::cluster.b64 _, [%r10 + 1024]; <cluster: {MEET}>
        st.global.b32 [out + 4*%r12], %r12;""",
        OWN,
    ),
    "st.async": (
        f"""{INIT} <deadlock: {EXPECT}>
        st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r11], %r12, [%r10 + 1024];
        <async-hazard: {wait_on("[smem + 1024]", 0)}> {PUBLISH}""",
        PEERS,
    ),
    "each multicasts half": (
        f"""{INIT} {EXPECT} mad.lo.u32 %r4, %r1, 128, smem; mad.wide.u32 %rd1, %r1, 128, in; mov.b16 %h1, 3;
        @%p1 cp.async.bulk.{SIGNALLING} [%r4], [%rd1], 128, [smem + 1024], %h1;
        <async-hazard race: {wait_on("[smem + 1024]", 0)}> {PUBLISH} {MEET}""",
        OWN % THREADS,
    ),
    "a stage is filled again": (
        f"""{INIT} setp.eq.and.u32 %p2, %r1, 0, %p1; mov.b16 %h1, 3; {EXPECT}
        @%p2 cp.async.bulk.tensor.1d.{SIGNALLING} [smem], [map, {{0}}], [smem + 1024], %h1;
        {wait_on("[smem + 1024]", 0)} {PUBLISH} bar.sync 0; {EXPECT}
        @%p1 mbarrier.arrive.shared::cluster.b64 _, [%r10 + 1032];
        <race async-hazard byte-count: {wait_on("[smem + 1032]", 0)}>
        @%p2 cp.async.bulk.tensor.1d.{SIGNALLING} [smem], [map, {{64}}], [smem + 1024], %h1;
        {wait_on("[smem + 1024]", 1)} {PUBLISH} {MEET}""",
        OWN % THREADS + 64,
    ),
    "warps that have exited": (
        f"""st.shared.b32 [smem + 4*t], %r12; {MEET} ld.shared::cluster.b32 %r3, [%r11];
        st.global.b32 [out + 4*%r12], %r3; bar.sync 0; setp.ge.u32 %p2, t, 32; @%p2 ret; <cluster: {MEET}>""",
        PEERS,
    ),
}


def in_pairs(body):
    tensor_map = TensorMapValue(4, IN, (1024,), (), (THREADS,), 0)
    return Kernel(START + body, THREADS, programs=PROGRAMS, tensor_map=tensor_map, cluster=2)


def build(name, without=None):
    first, *marked = CASES[name][0].split("<")
    parts = [part.partition(": ")[2].split(">") for part in marked]
    return in_pairs(first + "".join(text * (index != without) + rest for index, (text, rest) in enumerate(parts)))


@pytest.mark.parametrize("name", CASES)
def test_the_result_whatever_the_seed(name):
    for seed in range(3):
        assert build(name).simulate(seed=seed).tolist() == CASES[name][1].tolist()


@pytest.mark.gpu
@pytest.mark.parametrize("name", CASES)
def test_a_gpu_agrees(name):
    assert build(name).run_on_gpu().tolist() == CASES[name][1].tolist()


OMISSIONS = [
    (name, index, part.partition(": ")[0].split())
    for name, (text, _) in CASES.items()
    for index, part in enumerate(text.split("<")[1:])
]


@pytest.mark.parametrize(("name", "index", "codes"), OMISSIONS)
def test_each_omission_is_reported(name, index, codes):
    for seed in range(3):
        assert build(name, without=index).fault(seed=seed).diagnostic.code in codes


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("st.shared::cluster.b32 [%r11], 0;", "rank 1, which may not have started"),
        (f"{MEET} st.shared::cluster.b32 [%r11], 0;", "may end while thread 31 of rank 1 still uses its shared memory"),
        (f"{MEET} st.shared.b32 [%r11], 0;", "out of reach of `.shared::cta`"),
        (f"{MEET} mapa.shared::cluster.u32 %r3, smem, 2; st.shared::cluster.b32 [%r3], 0;", "none of the cluster's 2"),
        ("barrier.cluster.wait;", "where it has not arrived"),
        ("barrier.cluster.arrive; barrier.cluster.arrive;", "arrives again"),
        (f"setp.lt.u32 %p2, t, 32; @%p2 bar.sync 1, 64; {MEET}", r"2 warp(s) have yet to arrive"),
        (f"mov.b16 %h1, 5; cp.async.bulk.{SIGNALLING} [smem], [in], 16, [smem + 1024], %h1;", "the mask 0b101"),
        ("st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [%r11], 0, [smem];", "program that gets the data"),
        ("mbarrier.arrive.shared::cluster.b64 %rd1, [%r10];", "its result must be `_`"),
    ],
)
def test_what_a_mistake_is_called(body, words):
    assert words in str(in_pairs(body).fault())


REGISTERS = {
    "%cluster_ctarank": [0, 1, 0, 1],
    "%cluster_ctaid.x": [0, 1, 0, 1],
    "%cluster_nctarank": [2] * 4,
    "%cluster_nctaid.y": [1] * 4,
    "%clusterid.x": [0, 0, 1, 1],
    "%nclusterid.x": [2] * 4,
    "pool": [1024, 1024 + (1 << 24)] * 2,
}


@pytest.mark.parametrize("run", [Kernel.simulate, pytest.param(Kernel.run_on_gpu, marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", REGISTERS)
def test_what_tells_a_program_its_place(name, run):
    kernel = in_pairs(f"mov.u32 %r3, {name}; st.global.b32 [out + 4*%r12], %r3;")
    assert run(kernel)[::THREADS].tolist() == REGISTERS[name]


def test_a_launch_chooses_the_cluster_unless_the_entry_does():
    body = "mov.u32 %r3, %cluster_ctarank; st.global.b32 [out + 4*pid], %r3;"
    assert Kernel(body, words=8, programs=8).simulate(cluster=(4, 1, 1)).tolist() == [0, 1, 2, 3] * 2
    with pytest.raises(LaunchError, match="not made of whole clusters"):
        Kernel(body, programs=3, cluster=2).simulate()
    with pytest.raises(LaunchError, match=r"runs in clusters of \(2, 1, 1\)"):
        Kernel(body, programs=4, cluster=2).simulate(cluster=(4, 1, 1))
    with pytest.raises(LaunchError, match="up to 1 program"):
        Kernel("", programs=2, target="sm_80").simulate(cluster=(2, 1, 1))


def test_a_chosen_program_brings_its_cluster():
    assert build("loads").simulate(programs=[(3, 0, 0)]).tolist() == (PEERS * (OWN >= 2 * THREADS)).tolist()
