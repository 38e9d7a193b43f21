"""Atomic updates. Threads that share an address go one by one: in lane order, or shuffled when there is a seed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tilekit.memory import Array
from tilekit.simulator.machine import Machine
from tilekit.simulator.shared import Access

Update = Callable[..., Array]

UPDATES: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "min": np.minimum,
    "max": np.maximum,
    "inc": lambda old, limit: np.where(old >= limit, 0, old + 1),
    "dec": lambda old, limit: np.where((old == 0) | (old > limit), limit, old - 1),
    "exch": lambda _, new: new,
    "cas": lambda old, expected, new: np.where(old == expected, new, old),
}


def update_in_turn(
    machine: Machine,
    access: Access,
    update: Update,
    operands: list[Array],
    load: Callable[[Access], Array],
    store: Callable[[Access, Array], None],
    is_shared: bool,
) -> tuple[Array, bool]:
    """What each thread saw, and whether anything changed. `operands` have a row for each thread."""
    count, raw = access.threads.size, operands[0].dtype
    ties = np.arange(count) if machine.random is None else machine.random.permutation(count)
    places = access.addresses + (access.threads // machine.cluster_stride << 32 if is_shared else 0)
    order = np.lexsort((ties, places))
    starts = np.flatnonzero(np.append(True, np.diff(places[order]) != 0))
    queues = np.diff(starts, append=count)
    distinct = access.part(order[starts])
    before = load(distinct)
    current = before.view(raw).reshape(starts.size, -1).copy()
    seen, busy = np.empty_like(operands[0]), np.arange(starts.size)
    for rank in range(int(queues.max())):
        busy = busy[queues[busy] > rank]
        whose = order[starts[busy] + rank]
        seen[whose] = old = current[busy]
        current[busy] = update(old.ravel(), *(operand[whose].ravel() for operand in operands)).reshape(old.shape)
    after = current.view(before.dtype).ravel()
    has_changed = after.tobytes() != before.tobytes()
    if has_changed:
        store(distinct, after)
    return seen, has_changed
