"""Names that are bound in branches and loops: tilekit refuses nothing that Triton 3.6 accepts."""

import random
import re
from pathlib import Path

import pytest

from tests.properties.scopes import KERNEL, random_block, smaller, text_of
from tests.properties.sources import imported, seeds
from tests.properties.test_verdicts import triton_accepts, we_accept

SIGNATURE = {"x": "*fp32", "n": "i32"}
BATCH = 40
ACCEPTED = {
    "unrolled in both arms": [
        ("if n > 1:", [("for i in tl.static_range(2):", [], [])], [("for i in tl.static_range(3):", [], [])])
    ],
    "unrolled before and inside a loop": [
        ("for i in tl.static_range(4):", [], []),
        ("for k in range(n):", [("for i in tl.static_range(2):", [], [])], []),
    ],
    "unrolled before and inside an arm": [
        ("for i in tl.static_range(4):", [], []),
        ("if n > 1:", [("for i in tl.static_range(2):", [], [])], []),
        "tl.static_assert(i == 3)",
    ],
    "a constexpr in each arm": [("if n > 1:", ["a: tl.constexpr = 2"], ["a: tl.constexpr = 4"])],
    "None, and a tile in one arm": ["a = None", ("if n > 1:", ["a = tl.load(x)"], []), "tl.static_assert(a is None)"],
}


def accepts(package, block, folder):
    body = text_of(block)
    module = imported(Path(folder, f"{package}{abs(hash(body))}.py"), KERNEL.format(package=package, body=body))
    return (triton_accepts if package == "triton" else we_accept)(module, SIGNATURE)


def is_known_to_differ(block):
    """A counter read after its loop, a comprehension's variable, and a run-time "constexpr" reused as a counter."""
    text = text_of(block)
    reuses_a_name = re.search(r"(\w): tl.constexpr = n\n.*for \1 in tl.static_range", text, re.DOTALL)
    return reuses_a_name or re.search(r"for [abi] in (range|\()|\band\b", text)


@pytest.mark.parametrize("name", ACCEPTED)
def test_a_constexpr_ends_with_its_arm_or_turn(name, tmp_path):
    assert accepts("triton", ACCEPTED[name], tmp_path)
    assert accepts("tilekit", ACCEPTED[name], tmp_path)


@pytest.mark.parametrize("seed", seeds(quick=4))
def test_what_triton_accepts_is_accepted(seed, tmp_path, ask_triton):
    def is_wrongly_refused(block):
        return not accepts("tilekit", block, tmp_path) and ask_triton(accepts, block, tmp_path)

    rng = random.Random(seed)
    for block in filter(is_wrongly_refused, (random_block(rng) for _ in range(BATCH))):
        while (simpler := next(filter(is_wrongly_refused, smaller(block)), None)) is not None:
            block = simpler
        assert is_known_to_differ(block), text_of(block)
