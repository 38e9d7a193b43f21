"""Tell Dynamo which tensors are on the emulated device, so that `x.is_cuda` takes the arm that it would on a GPU.

Autograd aborts on a fake CUDA tensor where there is no CUDA. So the fakes stay on the CPU, and carry the same marks as
real tensors: an input's is copied and guarded, and each node is run in the emulation's mode, which marks its results.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from torch._dynamo import exc, guards, output_graph, source, symbolic_convert, utils
from torch._dynamo.variables import (
    ConstantVariable,
    TensorVariable,
    builder,
    functions,
    nn_module,
    optimizer,
    torch_function,
)
from torch._subclasses import FakeTensor, FakeTensorMode
from torch._subclasses.functional_tensor import FunctionalTensorMode
from torch.fx.experimental.proxy_tensor import ProxyTorchDispatchMode

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.places import (
    GPU,
    calling,
    is_on_gpu,
    known_place,
    placed,
    placed_with,
)
from tilekit.compat.pytorch.emulation.tensors import (
    as_compiling,
    call_on,
    following_fakes,
    is_following_fakes,
    is_mode,
    out_of_mode,
)
from tilekit.compat.pytorch.inductor.cpu_work import note_op
from tilekit.compat.pytorch.inductor.fallback import say_eager
from tilekit.compat.pytorch.inductor.placed_graphs import (
    has_autocast_rule,
    is_higher_order,
    keep_places,
    tensors_of,
    uses_gpu,
)

_SAFE_BACKENDS = "inductor", "eager", "dynamo_graph_accumulating_compiler"  # the last is that of `explain`


def _places_seen(output: Any) -> set[bool] | None:
    """Those of the tensors in the frame that is being traced. None if the frame runs outside the emulation."""
    if output.export or not any(map(is_mode, output.torch_function_mode_stack)):
        return None
    places: set[bool] = vars(output).setdefault("_tilekit_places", set())
    return places


def _note(tensors: list[Any], seen: set[bool]) -> None:
    """A CPU tensor with no dimensions says nothing of where others are."""
    seen.update(is_on_gpu(each) for each in tensors if each.dim() or is_on_gpu(each))


def _settle(tensors: list[Any], seen: set[bool]) -> None:
    """Dynamo makes some fakes out of sight, such as the gradients that an `autograd.Function` is given."""
    if len(seen) > 1 and any(known_place(each) is None for each in tensors):
        exc.unimplemented(
            gb_type="tilekit cannot tell a tensor's device",
            context="",
            explanation="This function has tensors on both the CPU and the emulated GPU, and this could be on either.",
            hints=["Move the work on CPU tensors out of the compiled function."],
        )
    placed(tensors, True in seen)


def _marking_inputs(make_fake: Callable[..., Any]) -> Callable[..., Any]:
    def make_marked_fake(real: Any, tx: Any, **options: Any) -> Any:
        with out_of_mode():
            fake, seen = make_fake(real, tx, **options), _places_seen(tx.output)
        if seen is not None and isinstance(real, torch.Tensor):
            if real.is_leaf and real.grad is not None:
                placed_with(real.grad, real)
            _note([placed(fake, is_on_gpu(real))], seen)
        return fake

    return make_marked_fake


def _guarding_places(match: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(match)
    def match_with_place(self: Any, guard: Any, value: Any = None) -> None:
        match(self, guard, value)
        if isinstance(guard.originating_source, source.GradSource):  # a new one has no mark, and is where its owner is
            return
        tensor = self.get(guard) if value is None else value
        on_gpu = is_on_gpu(tensor() if isinstance(tensor, guards.TensorWeakRef) else tensor)
        text = [f"{guard.name}.is_cuda == {on_gpu}"]
        self.get_guard_manager(guard).add_lambda_guard(lambda each: is_on_gpu(each) == on_gpu, text, guard.user_stack)

    return match_with_place


def _marking_results(run: Callable[..., Any]) -> Callable[..., Any]:
    def run_in_mode(output: Any, node: Any, args: Any, kwargs: Any, module: Any) -> Any:
        seen = _places_seen(getattr(output, "output_graph", output))
        if seen is None:
            return run(output, node, args, kwargs, module)
        given = tensors_of((args, kwargs))
        _settle(given, seen)
        on_gpu, run_node = any(map(is_on_gpu, given)), functools.partial(run, output, node, args, kwargs, module)
        with calling(on_gpu):
            if is_higher_order(node):  # the nodes of its own graphs enter the mode
                result = call_on(on_gpu, run_node, (), {}) if has_autocast_rule(node) else run_node()
                _settle(tensors_of(result), seen)
            else:
                with following_fakes():
                    result = run_node()
            _note(tensors_of(result), seen)
        return result

    return run_in_mode


def _describing_place(describe: Callable[[Any], dict[str, Any]]) -> Callable[[Any], dict[str, Any]]:
    def describe_with_place(fake: Any) -> dict[str, Any]:
        tx = getattr(symbolic_convert.tls, "current_tx", None)
        if tx is None or (seen := _places_seen(tx.output)) is None:
            return describe(fake)
        _settle([fake], seen)
        return describe(fake) | ({"device": GPU} if is_on_gpu(fake) else {})

    return describe_with_place


def _running_in_mode(owner: Any, *names: str) -> AbstractContextManager[None]:
    """For the functions with which Dynamo runs the program's code for real, having put every mode aside."""

    def wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*args: Any, **kwargs: Any) -> Any:
            is_emulated = _places_seen(symbolic_convert.InstructionTranslator.current_tx().output) is not None
            with following_fakes() if is_emulated else nullcontext():
                return function(*args, **kwargs)

        return run

    return patched(owner, **{name: wrapped(getattr(owner, name)) for name in names})


def _unfollowed(run_backward: Callable[..., Any]) -> Callable[..., Any]:
    """For `torch.func.grad` in a graph. Autograd's own nodes must see the device that their inputs really had."""

    def run(*args: Any, **kwargs: Any) -> Any:
        if not is_following_fakes():
            return run_backward(*args, **kwargs)
        with following_fakes(False), as_compiling():
            return run_backward(*args, **kwargs)

    return run


def _is_cpu(variable: Any, tx: Any) -> Any:
    return ConstantVariable.create(variable.device.type == "cpu")


def _answering_for_fakes(device: property) -> property:
    """A fake's `device` is Python's and asks no mode. The mode is on only for the program's code, not for PyTorch's."""

    def ask(fake: Any) -> Any:
        if is_following_fakes() and torch._C._is_torch_function_mode_enabled():
            is_programs = any(map(is_mode, torch.overrides._get_current_function_mode_stack()))
            if is_programs and known_place(fake):
                return GPU
        return device.__get__(fake)

    return property(ask, device.fset)


def _dispatching_out_of_mode(tracer: Any) -> AbstractContextManager[None]:
    """A few of PyTorch's functions, such as the one behind `x.data`, ask no mode and so do not suspend it."""
    their_dispatch = tracer.__torch_dispatch__

    def dispatch(self: Any, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if not is_following_fakes():
            return their_dispatch(self, op, types, args, kwargs or {})
        with out_of_mode():
            note_op(op, args)
            return their_dispatch(self, op, types, args, kwargs or {})

    return patched(tracer, __torch_dispatch__=dispatch)


@contextmanager
def _passing_over_the_mode() -> Iterator[None]:
    """Dynamo would trace the emulation's mode at every op, only to find that it passes the op on."""
    state = torch_function.SymbolicTorchFunctionState
    their_init = state.__init__

    def init(self: Any, modes: Any, *args: Any, **kwargs: Any) -> None:
        their_init(self, modes, *args, **kwargs)
        self._tilekit_modes = [each for each, mode in zip(self.mode_stack, modes, strict=True) if is_mode(mode)]

    def has_other_modes(self: Any) -> bool:
        return any(all(each is not ours for ours in self._tilekit_modes) for each in self.mode_stack)

    with patched(state, __init__=init, in_torch_function_mode=has_other_modes):
        yield


def _name_of(backend: Any) -> str:
    """PyTorch's back ends that only count graphs go by the name of the one that they hand them to."""
    inner = getattr(backend, "_torchdynamo_orig_backend", backend)
    inner = getattr(inner, "compiler_fn", inner)
    kind = type(inner).__name__ if type(inner).__module__ == "torch._dynamo.testing" else ""
    if kind in ("CompileCounter", "CompileCounterWithBackend", "EagerAndRecordGraphs"):
        return str(getattr(inner, "backend", "eager"))
    return str(getattr(backend, "__name__", type(inner).__name__))


@contextmanager
def _handing_graphs_on() -> Iterator[None]:
    output = output_graph.OutputGraph
    their_install, their_call = output.install_subgraph, output._call_user_compiler

    def install_subgraph(self: Any, name: str, graph: Any) -> Any:
        if _places_seen(self):
            keep_places(graph)
        return their_install(self, name, graph)

    def call_backend(self: Any, graph: Any, inputs: Any) -> Any:
        backend = _name_of(self.compiler_fn)
        if backend in _SAFE_BACKENDS or not uses_gpu(graph):
            return their_call(self, graph, inputs)
        say_eager(f"the back end `{backend}` would take the emulated device's tensors for the CPU's")
        keep_places(graph)
        with patched(self, compiler_fn=lambda graph, inputs: graph.forward):
            return their_call(self, graph, inputs)

    with patched(output, install_subgraph=install_subgraph, _call_user_compiler=call_backend):
        yield


@contextmanager
def knowing_places(dynamo: Any) -> Iterator[None]:
    describe = staticmethod(_describing_place(TensorVariable.specialize))
    changes = [
        patched(builder, wrap_to_fake_tensor_and_record=_marking_inputs(builder.wrap_to_fake_tensor_and_record)),
        patched(guards.GuardBuilder, TENSOR_MATCH=_guarding_places(guards.GuardBuilder.TENSOR_MATCH)),
        patched(utils, run_node=_marking_results(utils.run_node)),
        patched(TensorVariable, specialize=describe, method_attr_is_cpu=_is_cpu),
        patched(FakeTensor, device=_answering_for_fakes(FakeTensor.device)),
        # `module.cuda()` changes no dictionary, and Dynamo would then skip the guards on its parameters.
        # `config.patch` would hold for this thread alone.
        patched(dynamo.config._config["skip_tensor_guards_with_matching_dict_tags"], default=False),
        _running_in_mode(optimizer.OptimizerVariable, "_set_capturable", "call_method"),
        _running_in_mode(functions, "invoke_and_store_as_constant"),
        _running_in_mode(nn_module, "initialize_lazy_module"),
        patched(torch.autograd, _engine_run_backward=_unfollowed(torch.autograd._engine_run_backward)),
        *map(_dispatching_out_of_mode, (FakeTensorMode, FunctionalTensorMode, ProxyTorchDispatchMode)),
        _passing_over_the_mode(),
        _handing_graphs_on(),
    ]
    with ExitStack() as undo:
        for change in changes:
            undo.enter_context(change)
        yield
