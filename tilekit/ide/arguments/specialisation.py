"""A kernel with a value for every argument, found without running its file."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tilekit.compiler.frontend.signature import HostDescriptor, Runtime, SpecializedOne, row_divisibility
from tilekit.compiler.frontend.source import hir
from tilekit.compiler.ir import CompileOptions, Kernel
from tilekit.compiler.targets import DEFAULT_TARGET, options_from
from tilekit.diagnostics import Diagnostic, Related
from tilekit.errors import CompilationError
from tilekit.ide.arguments import exact, recordings, resizing, syntax
from tilekit.ide.arguments.binding import binds
from tilekit.ide.arguments.concrete import completed
from tilekit.ide.arguments.defaults import Defaults
from tilekit.ide.arguments.symbolic import annotated_dtype, as_annotated, as_declared
from tilekit.ide.arguments.variants import comment_values, launch_arguments, variant_of
from tilekit.ide.project.host import arrays
from tilekit.ide.project.host.frames import Launch
from tilekit.ide.project.host.functions import StaticFunction, plugin_choices
from tilekit.ide.project.host.kernel_view import for_kernel
from tilekit.ide.project.host.operations import unwrapped
from tilekit.ide.project.host.values import Array, Config, Constexpr, Descriptor, is_plain
from tilekit.ide.project.outline import outline_of, reach
from tilekit.language import TRITON_MAX_TENSOR_NUMEL, dtypes

_ALIGNMENT = 16
_LARGEST_ASSUMED_TILE = 1 << 15  # elements; larger ones take minutes to compile, and no one launches them
_SHORTER_AXES = (128, 32, 16)
_MOST_ATTEMPTS = 40
_MOST_OPS = 60_000  # over all attempts


class TensorArgument(NamedTuple):
    """`strides` count elements."""

    dtype: dtypes.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def size(self) -> int:
        """In bytes, from its first element to its last."""
        last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
        return (last + 1) * max(1, self.dtype.itemsize) if math.prod(self.shape) else 0


class DescriptorArgument(NamedTuple):
    tensor: TensorArgument
    block_shape: tuple[int, ...]


@dataclass(frozen=True)
class Specialisation:
    """`values` are enough to allocate and launch; `arguments` are what `build_kernel` takes.

    `assumed` lists the values that rest on assumed values, as `--arg` spells them.
    """

    function: StaticFunction
    values: dict[str, Any]
    arguments: dict[str, Any]
    options: CompileOptions
    grid: tuple[int, int, int]
    label: str
    assumed: tuple[str, ...]
    config: Config | None = field(default=None, repr=False)
    target: str = DEFAULT_TARGET  # the one that `tl.target_info` describes

    @property
    def assumed_parameters(self) -> list[str]:
        """`assumed` also has globals and the grid."""
        return [name for each in self.assumed if (name := each.partition("=")[0]) in self.values]

    def build(self, keeps_statements: bool = False) -> Kernel:
        """The front end's TTIR. Raises `CompilationError`."""
        built = exact.build(self.function, self.arguments, self.options, self.target, keeps_statements)
        if not built.errors:
            return built.kernel
        first, *rest = built.errors
        if self.assumed:
            note = Related(self.function.span, f"these arguments were assumed: {' '.join(self.assumed)}")
            first = replace(first, related=(*first.related, note))
        raise CompilationError([first, *rest])


def run_time_values(chosen: Specialisation) -> Iterator[tuple[str, Any]]:
    """A number or a `TensorArgument` for each run-time parameter, in the order in which the front end declares them."""

    def parts(name: str, described: Any, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(described, tuple):
            for index, (part, item) in enumerate(zip(described, value, strict=True)):
                yield from parts(f"{name}.{index}", part, item)
        elif isinstance(described, HostDescriptor):
            yield f"{name}.base", value.tensor
            yield from ((name, number) for number in (*value.tensor.shape, *value.tensor.strides[:-1]))
        elif isinstance(described, Runtime):
            yield name, value

    for parameter in chosen.function.definition.parameters:
        yield from parts(parameter.name, chosen.arguments[parameter.name], chosen.values[parameter.name])


def specialisations(function: StaticFunction, overrides: Iterable[str] = ()) -> list[Specialisation]:
    """One for each autotune config, or a single one."""
    overrides = list(overrides)
    return [specialise(function, overrides, index) for index in range(len(function.configs) or 1)]


def specialise(
    function: StaticFunction, overrides: Iterable[str] = (), config: int = 0, target: str = DEFAULT_TARGET
) -> Specialisation:
    """`overrides` are spelled as `--arg` is. Raises `BadArgument`."""
    if not 0 <= config < (len(function.configs) or 1):
        count = len(function.configs)
        known = f"{count} autotune configs, counted from 0" if count > 1 else "only config 0"
        raise syntax.BadArgument(f"there is no config {config}: `{function.name}` has {known}")
    given = {name: value for table in recordings.recorded_values(function)[:1] for name, (value, _) in table.items()}
    given |= {name: value for name, (value, _) in comment_values(function).items()}
    given |= syntax.parse_items(function, overrides)
    chosen = function.configs[config] if function.configs else None
    launch = _best_launch(function)
    if launch and resizing.is_resized(launch, given):
        launch = _following(launch, chosen)
    return _Search(function, launch, chosen, given, target).best()


def _following(launch: Launch, config: Config | None) -> Launch:
    """Not all host code can be followed with unknown sizes, so the file's own must give the launch back."""

    def outcome(each: Launch) -> tuple[dict[str, Any], tuple[int, int, int], list[str]]:
        values, grid, assumed = completed(variant_of(launch.function, each, config, {}), {}, {}, Defaults())
        return {name: _public(value) for name, value in values.items()}, grid, assumed

    own = outcome(launch)
    return next((each for each in resizing.loosened(launch) if outcome(each) == own), launch)


def _best_launch(function: StaticFunction) -> Launch | None:
    def known(launch: Launch) -> int:
        values = [value for value, _ in launch_arguments(launch).values()]
        return sum(is_plain(value) or (isinstance(value, Array) and is_plain(value.shape)) for value in values)

    launches = function.named_launches or outline_of(function.module).launches_of(function)
    usable = [launch for launch in launches if binds(launch)]
    return max(usable, key=lambda launch: (not launch.may_fail, known(launch)), default=None)


class _Search:
    """Assumed values that make the kernel fail to compile are no use, so others are tried, one change at a time."""

    def __init__(
        self, function: StaticFunction, launch: Launch | None, config: Config | None, given: dict[str, Any], target: str
    ):
        self.function, self.launch, self.config, self.given = function, launch, config, given
        self.target = target
        self.ops = self.largest_tile = 0
        self.longest = Defaults().longest
        self.variant = variant_of(function, launch, config, {})
        self.parameters = function.definition.parameters

    def best(self) -> Specialisation:
        multiplies = any("dot(" in each.text for each in reach(self.function)[0])
        default = dtypes.float16 if multiplies else dtypes.float32
        best, errors = self._attempt(default, {})
        for longest in _SHORTER_AXES if best.assumed else ():
            if (largest := self.largest_tile) <= _LARGEST_ASSUMED_TILE:
                break
            previous, self.longest = self.longest, longest
            smaller = self._attempt(default, {})
            if self.largest_tile < largest:
                best, errors = smaller
            else:
                self.longest = previous
        changes: dict[str, Any] = {}
        tried: set[str] = set()
        while errors and len(tried) < _MOST_ATTEMPTS and self.ops < _MOST_OPS:
            untried = [each for each in self._alternatives(best, errors) if repr(each) not in tried]
            if not untried:
                break
            name, value = untried[0]
            tried.add(repr(untried[0]))
            trial = (value, changes) if not name else (default, changes | {name: value})
            candidate, remaining = self._attempt(*trial)
            # Making every tensor an integer mends one error by causing others, unless it mends all.
            if _progress(remaining) > _progress(errors) and not (value is dtypes.int32 and remaining):
                (default, changes), best, errors = trial, candidate, remaining
        return best

    def _alternatives(self, current: Specialisation, errors: tuple[Diagnostic, ...]) -> Iterator[tuple[str, Any]]:
        """An empty name stands for the dtype of all tensors that nothing else decides."""
        assumed = current.assumed_parameters
        if assumed:
            yield from (("", dtype) for dtype in (dtypes.float32, dtypes.float16, dtypes.int32))
        text = self.function.source.text_of(errors[0].span) if errors[0].span.path == self.function.path else ""
        for name in sorted(assumed, key=lambda each: each not in text):
            value = current.values[name]
            if isinstance(value, TensorArgument):
                others = (dtypes.int32, dtypes.float32, dtypes.int64, dtypes.int1, dtypes.float16)
                yield from ((name, arrays.allocate(dtype, value.shape)) for dtype in others if dtype is not value.dtype)
            elif isinstance(value, bool):
                yield name, not value
            elif isinstance(value, int | float) and not isinstance(current.arguments[name], Runtime):
                yield from ((name, size) for size in (64, 16, 1, 0) if size != value)

    def _attempt(self, default: dtypes.dtype, changes: dict[str, Any]) -> tuple[Specialisation, tuple[Diagnostic, ...]]:
        values, grid, assumed = completed(self.variant, self.given, changes, Defaults(default, self.longest))
        options = {name: values[name] for name in syntax.OPTIONS if isinstance(values.get(name), int)}
        arguments = {each.name: self._argument(each, values[each.name]) for each in self.parameters}
        tuned = [*(self.config.values if self.config else ()), *(name for name in options if self.config)]
        shown = tuned or [each.name for each in self.parameters if each.is_constexpr] + list(options)
        label = " ".join(f"{name}={syntax.spell(unwrapped(values[name]))}" for name in shown if name in values)
        chosen = options_from(**options, plugins=plugin_choices(values.get("plugins")))
        built = exact.build(self.function, arguments, chosen, self.target)
        self.ops += len(built.kernel.origins)
        self.largest_tile = _largest_tile(built)
        public = {each.name: _public(values[each.name]) for each in self.parameters}
        assumed += built.assumed
        result = Specialisation(
            self.function,
            public,
            arguments,
            built.kernel.options,
            grid,
            label,
            tuple(assumed),
            self.config,
            self.target,
        )
        return result, built.errors

    def _argument(self, parameter: hir.Parameter, value: Any) -> Any:
        if parameter.is_constexpr or isinstance(value, Constexpr):
            return for_kernel(unwrapped(value), parameter.name)
        jit, position = self.function.decorators[0].keywords, self.parameters.index(parameter)
        plain, unaligned = (
            isinstance(listed := jit.get(key), tuple) and (parameter.name in listed or position in listed)
            for key in ("do_not_specialize", "do_not_specialize_on_alignment")
        )
        argument = _run_time(value, annotated_dtype(parameter), specialises=not plain, aligns=not (plain or unaligned))
        return as_annotated(parameter, as_declared(self.function, parameter.name, argument))


def _largest_tile(built: exact.Built) -> int:
    if any(error.code == "tile-too-large" for error in built.errors):
        return 2 * TRITON_MAX_TENSOR_NUMEL
    shapes = {result.type.shape for op in built.kernel.walk() for result in op.results}
    return max((math.prod(shape) for shape in shapes if is_plain(shape)), default=1)


def _progress(errors: tuple[Diagnostic, ...]) -> tuple[float, int]:
    """Mending one error may uncover others after it, so the place of the first counts most."""
    lines = [max([each.span.line, *(n.span.line for n in each.related if n.kind == "call")]) for each in errors]
    return (lines[0] if lines else math.inf), -len(errors)


def _run_time(value: Any, declared: dtypes.dtype | None, specialises: bool, aligns: bool) -> Any:
    if isinstance(value, Array):
        return Runtime(dtypes.pointer_type(value.dtype), _ALIGNMENT if aligns else 1)
    if isinstance(value, Descriptor):
        divisibility = row_divisibility(value.array.shape[-1], value.dtype)
        return HostDescriptor(value.dtype, value.block_shape, row_divisibility=divisibility)
    if isinstance(value, tuple):
        return tuple(_run_time(item, None, specialises, aligns) for item in value)
    if type(value) is int and not (declared and declared.is_floating()):
        if value == 1 and specialises and declared is None:
            return SpecializedOne()
        dtype = (
            declared or dtypes.integer_dtype(value) or dtypes.uint64
        )  # too wide a number is for the launch to refuse
        return Runtime(dtype, _ALIGNMENT if aligns and value % _ALIGNMENT == 0 else 1)
    if isinstance(value, int | float):
        return Runtime(declared or (dtypes.int1 if isinstance(value, bool) else dtypes.float32))
    return for_kernel(value, "an argument")


def _public(value: Any) -> Any:
    if isinstance(value, Array):
        return TensorArgument(value.dtype, value.shape, value.strides)
    if isinstance(value, Descriptor):
        return DescriptorArgument(_public(value.array), value.block_shape)
    return tuple(map(_public, value)) if isinstance(value, tuple) else unwrapped(value)
