"""Ideas that change only numbers: warps, stages, the sizes of tiles, and how many ways a loop is split.

A tile may change only if the launch is then seen to read and write the same bytes.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tilekit.compiler.analysis.slices import loops_in_program
from tilekit.compiler.dialects import tt
from tilekit.compiler.ir import Op
from tilekit.compiler.targets import gpu_named
from tilekit.profiling.ideas import Cause, Edit, bytes_used, costliest, listed
from tilekit.profiling.subject import Subject
from tilekit.profiling.tile_sizes import tile_sizes
from tilekit.speed.model import Estimate, Limit
from tilekit.speed.workload import Workload

Step = Mapping[str, float]  # a factor for each setting, or for `num_stages` a number to add
_SAMPLING_ERROR = 0.25  # of the bytes that a masked access uses
_MANY_SPILLED = 64  # bytes of one thread
_LARGEST_FACTOR = 64


def _agree(before: Estimate, after: Estimate, is_read: bool, is_exact: bool) -> bool:
    old, new = bytes_used(before, is_read), bytes_used(after, is_read)
    moved = (*before.sampled.program.moved.items(), *after.sampled.program.moved.items())
    masked = {each.tensor for op, each in moved if op.mask or op.attrs.get("checked")}
    is_sampled = len(before.sampled.control.programs) < before.sampled.workload.blocks
    error = {
        name: 1e-6 if is_exact else _SAMPLING_ERROR if name in masked else 0.02 * is_sampled + 1e-6 for name in old
    }
    return old.keys() == new.keys() and all(abs(new[name] - old[name]) <= error[name] * old[name] for name in old)


def _does_the_same(before: Estimate, is_exact: bool, after: Estimate) -> bool:
    """Tiles that divide the work among programs differently may share what they read differently."""
    has_same_grid = before.sampled.workload.grid == after.sampled.workload.grid
    return _agree(before, after, False, is_exact) and (not has_same_grid or _agree(before, after, True, is_exact))


def _with_axis(grid: Sequence[int], axis: int, factor: float) -> tuple[int, int, int]:
    width, height, depth = (
        max(1, -int(-size * factor // 1)) if each == axis else size for each, size in enumerate(grid)
    )
    return width, height, depth


def _spelled(grid: Sequence[int]) -> str:
    sizes = list(grid)
    while len(sizes) > 1 and sizes[-1] == 1:
        sizes.pop()
    return str(tuple(sizes))


class Tuner:
    def __init__(self, subject: Subject, estimate: Estimate) -> None:
        self.subject, self.estimate, self.sizes = subject, estimate, tile_sizes(subject)
        self.roles = {name: each.divides for name, each in self.sizes.items()}
        self._grid, self._gpu = estimate.sampled.workload.grid, gpu_named(estimate.sampled.workload.target)
        ops = list(estimate.code.work)
        self._has_dots = any(op.kind.dot for op in ops)
        self._looped_loads = [op for op in ops if op.kind.access == "load" and loops_in_program(op)]

    def steps(self) -> Iterator[Edit]:
        """The likeliest first, since there may be time for only a few."""
        estimate, values = self.estimate, self.subject.values
        by_size = sorted((name for name, role in self.roles.items() if role != "nothing"), key=values.__getitem__)
        larger: list[Step] = [{name: 2} for name in by_size]
        if len(spread := [name for name in by_size if self.roles[name] == "programs"]) > 1:
            larger = [dict.fromkeys(spread, 2), *larger]
        wider: list[Step] = [{**step, "num_warps": 2} for step in larger if self.roles[next(iter(step))] == "programs"]
        smaller: list[Step] = [{name: 0.5} for name in reversed(by_size)]
        smaller += [{name: 0.5} for name, role in self.roles.items() if role == "nothing"]
        more: list[Step] = [{"num_warps": 2}]
        fewer: list[Step] = [{"num_warps": 0.5}]
        is_staged = self._has_dots and bool(self._looped_loads)
        deeper: list[Step] = [{"num_stages": 2 if values["num_stages"] < 2 else 1}] * is_staged
        shallower: list[Step] = [{"num_stages": -1}] * is_staged
        if estimate.code.spill_bytes >= _MANY_SPILLED:
            order = [*[{"maxnreg": 0}] * bool(values["maxnreg"]), *more, *smaller, *deeper]
        elif estimate.bottleneck is Limit.PARALLELISM:
            order = [*smaller, *more, *deeper, *larger]
        elif is_staged and values["num_stages"] < 3:
            order = [*deeper, *larger, *wider, *more, *fewer, *smaller]
        elif self._has_dots:
            order = [*larger[:1], *wider[:1], *deeper, *larger[1:], *more, *fewer, *shallower, *smaller, *wider[1:]]
        else:
            order = [*larger, *more, *fewer, *wider, *smaller]
        for step in order:
            yield from self._edit({}, step)

    def _edit(self, earlier: Mapping[str, Any], step: Step) -> Iterator[Edit]:
        values, settings = self.subject.values, dict(earlier)
        for name, change in step.items():
            old = settings.get(name, values[name])
            settings[name] = None if name == "maxnreg" else int(old + change if name == "num_stages" else old * change)
        now = {**values, **settings}
        tiles = [name for name in settings if name in self.roles]
        is_listed = any(all(now[name] == value for name, value in each.items()) for each in self.subject.configs)
        if (
            is_listed
            or settings == earlier
            or 0 in settings.values()
            or now["num_warps"] * self._gpu.info.warp_size > self._gpu.info.most_threads
        ):
            return
        if now["num_stages"] > 8 or any(now[name] > _LARGEST_FACTOR * values[name] for name in tiles):
            return
        words = listed([f"`{name}={value}`" for name, value in settings.items()])
        grid = self._grid_for(settings, tiles)
        # A smaller tile with no more programs or iterations to make up for it may leave out just a few elements.
        is_spread = bool(grid) or self.subject.grid_follows(settings) if tiles else False
        roles = {self.roles[name] for name in tiles if settings[name] < values[name]}
        is_exact = "nothing" in roles or ("programs" in roles and not is_spread)
        yield Edit(
            Cause.TILE_SIZE if tiles else Cause.PIPELINING if "num_stages" in settings else Cause.WARPS,
            f"Set {words}" + (f", with a grid of {_spelled(grid)}" if grid else ""),
            partial(self._workload, settings, grid),
            costliest(self.estimate, self._looped_loads) if settings.keys() == {"num_stages"} else None,
            partial(_does_the_same, self.estimate, is_exact) if tiles else lambda _: True,
            settings,
            partial(self._edit, settings, step),
        )

    def _grid_for(self, settings: Mapping[str, Any], tiles: list[str]) -> tuple[int, int, int] | None:
        """None if the launch's own grid follows, or need not."""
        axes = {name: axis for name in tiles if (axis := self.sizes[name].axis) is not None}
        if not axes or self.subject.grid_follows(settings):
            return None
        grid = self._grid
        for name, axis in axes.items():
            grid = _with_axis(grid, axis, self.subject.values[name] / settings[name])
        return grid

    def _workload(self, settings: Mapping[str, Any], grid: tuple[int, int, int] | None) -> Workload:
        workload = self.subject.changed(settings).workload
        return replace(workload, grid=grid or workload.grid)

    def splits(self, loop: Op, ways: int) -> Iterator[Edit]:
        """For a kernel that can split its loop over an axis, whose size it asks for or is told by a constexpr."""
        ops = self.subject.workload.source.walk()
        asked = {op.attrs["axis"] for op in ops if op.kind is tt.NUM_PROGRAMS}
        used = {op.attrs["axis"] for op in ops if op.kind is tt.PROGRAM_ID}
        for axis in sorted(used, reverse=True):
            size, values = self._grid[axis], self.subject.values
            names = [each for each in self.subject.constexprs if type(values[each]) is int and values[each] == size]
            for name in [*[""] * (axis in asked), *(each for each in names if each not in self.roles)]:
                yield from self._split(loop, axis, name, ways)

    def _split(self, loop: Op, axis: int, name: str, ways: int) -> Iterator[Edit]:
        grid = _with_axis(self._grid, axis, ways)
        settings = {name: grid[axis]} if name else {}
        runs = self.estimate.sampled.program.runs
        if runs[loop.blocks[0]] < ways * runs[loop.block]:
            return
        words = f"Set `{name}={grid[axis]}`, with a grid" if name else "Launch a grid"
        yield Edit(
            Cause.FEW_PROGRAMS,
            f"{words} of {_spelled(grid)}, to split this loop {ways} ways",
            partial(self._workload, settings, grid),
            loop,
            self._reads_the_same,
            further=partial(self._split, loop, axis, name, 2 * ways),
        )

    def _reads_the_same(self, after: Estimate) -> bool:
        old, new = bytes_used(self.estimate, True), bytes_used(after, True)
        largest = max(old, key=old.__getitem__, default="")
        return bool(old) and abs(new[largest] - old[largest]) <= _SAMPLING_ERROR * old[largest]
