"""Have Inductor write a GPU's kernels for the emulated device.

AOTAutograd traces on the CPU. Just before Inductor lowers a forward or a backward graph, its fakes and devices are
changed to CUDA's. The code that comes out asks for "cuda" tensors, which the emulation gives it.
"""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch._dynamo import device_interface
from torch._prims import rng_prims
from torch._subclasses import FakeTensor, fake_tensor
from torch.utils._pytree import tree_map

from tilekit.compat.patches import patched
from tilekit.compat.pytorch.emulation.crossings import crossing
from tilekit.compat.pytorch.emulation.places import (
    CPU,
    GPU,
    as_on_gpu,
    calling,
)
from tilekit.compat.pytorch.emulation.tensors import as_compiling, out_of_mode
from tilekit.compat.pytorch.inductor.cpu_work import why_it_needs_the_cpu
from tilekit.compat.pytorch.inductor.fake_methods import selecting_no_device
from tilekit.compat.pytorch.inductor.fallback import boxed, copy_of, say_eager
from tilekit.compat.pytorch.inductor.placed_graphs import (
    following_backward_functions,
    graphs_in,
    keep_places,
    places_of,
    tensors_of,
    uses_gpu,
)
from tilekit.compat.pytorch.inductor.running import run_compiled, run_eagerly

_SETTINGS = {
    # These time things, or capture them, on a real device.
    **dict.fromkeys(["max_autotune", "max_autotune_gemm", "max_autotune_pointwise", "benchmark_fusion"], False),
    **dict.fromkeys(["coordinate_descent_tuning", "shape_padding", "triton.cudagraphs"], False),
    # A real GPU of the same name must not find these entries.
    **dict.fromkeys(["fx_graph_cache", "fx_graph_remote_cache", "autotune_local_cache"], False),
    "layout_optimization": False,  # the CPU's convolutions choose their layouts by other rules
    "freezing": False,  # it would fold the weights by the CPU's passes
    "size_asserts": True,  # so that any such difference is seen, and mended, at run time
}
_EXAMPLES = "val", "eager_input_vals"  # of what a node gives, and of what it takes
# AOTAutograd has given their states the size of the CPU's generator's.
_REPLAYING_DRAWS = rng_prims.run_and_save_rng_state, rng_prims.run_with_rng_state


def _on_gpu(value: Any) -> Any:
    if isinstance(value, FakeTensor) and value.fake_device == CPU:
        with value.fake_mode:
            value = value.detach()
        value.fake_device = GPU
    return as_on_gpu(value)


def _retarget(graph: Any) -> None:
    for module in graphs_in(graph):
        for node in module.graph.nodes:
            if node.target is crossing():
                node.target = torch.ops.aten.clone.default
            node.args, node.kwargs = torch.fx.node.map_aggregate((node.args, node.kwargs), _on_gpu)
            node.meta.update({key: tree_map(_on_gpu, node.meta[key]) for key in _EXAMPLES if key in node.meta})
        module.recompile()


def _lift_constants(graph: Any, fake_mode: Any) -> list[tuple[Any, Any]]:
    """A real tensor cannot be said to be on a GPU, so each becomes a further input. Gives them with their fakes."""
    lifted = []
    first_op = next(node for node in graph.graph.nodes if node.op != "placeholder")
    for node in graph.graph.find_nodes(op="get_attr"):
        if isinstance(constant := getattr(graph, node.target, None), torch.Tensor):
            with graph.graph.inserting_before(first_op):
                given = graph.graph.placeholder(f"{node.name}_input")
            given.meta["val"] = fake_mode.from_tensor(constant, static_shapes=True)
            node.replace_all_uses_with(given)
            lifted.append((constant, given.meta["val"]))
    graph.graph.eliminate_dead_code(is_impure_node=lambda node: node.op != "get_attr")
    return lifted


def _compile_for_gpu(their_compile: Callable[..., Any], graph: Any, inputs: Any, **options: Any) -> Any:
    """A backward graph comes late, from inside the program's call of `backward`."""
    untouched = copy_of(graph)
    if any(node.target in _REPLAYING_DRAWS for node in graph.graph.nodes):
        say_eager("with no GPU, Inductor cannot draw the same random numbers again for a checkpoint")
        return boxed(partial(run_eagerly, untouched))
    with calling(False), out_of_mode(), as_compiling(), selecting_no_device():
        try:
            graph = copy_of(graph)
            fake_mode = torch._guards.detect_fake_mode(inputs)
            lifted = _lift_constants(graph, fake_mode)
            _retarget(graph)
            fakes = [_fake_of(each, fake_mode) for each in inputs] + [fake for _, fake in lifted]
            compiled = their_compile(graph, list(map(_on_gpu, fakes)), **options)
        except Exception as error:  # PyTorch wants a real device for some op
            if torch._dynamo.config.verbose:
                raise
            say_eager(f"Inductor cannot compile it with no GPU: {_summary_of(error)}")
            return boxed(partial(run_eagerly, untouched))
    return boxed(partial(run_compiled, compiled, [constant for constant, _ in lifted]))


def _summary_of(error: Exception) -> str:
    """With the function that raised it, since many of Inductor's assertions have no text."""
    error = getattr(error, "inner_exception", error)
    first_line = "".join(traceback.format_exception_only(error)).partition("\n")[0]
    return f"{first_line}, in `{traceback.extract_tb(error.__traceback__)[-1].name}`"


def _fake_of(value: Any, fake_mode: Any) -> Any:
    is_real = isinstance(value, torch.Tensor) and not isinstance(value, FakeTensor)
    return fake_mode.from_tensor(value) if is_real else value


def _bernoulli(like: Any, p: float = 0.5, *, generator: None = None) -> Any:
    """Inductor has no lowering of it, and PyTorch's decomposition declines the CPU's tensors."""
    return torch.rand_like(like, dtype=torch.float32).lt(p).to(like.dtype)


def _decomposing_for_gpu(module: Any) -> AbstractContextManager[None]:
    their_table = module.select_decomp_table

    def table() -> dict[Any, Any]:
        found = their_table()
        return {op: _bernoulli if op is torch.ops.aten.bernoulli.p else each for op, each in found.items()}

    return patched(module, select_decomp_table=table)


def _attention_draws_nothing() -> AbstractContextManager[None]:
    """The CPU's fused attention has no dropout, but is tagged as random, so a checkpoint would replay its draws."""
    op = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu.default
    return patched(op, _tags=[tag for tag in op.tags if tag != torch.Tag.nondeterministic_seeded])


@contextmanager
def generating_for_gpu(module: Any) -> Iterator[None]:
    their_compile_fx = module.compile_fx

    def compile_fx(graph: Any, inputs: Any, *args: Any, **options: Any) -> Any:
        is_dynamos = isinstance(graph, torch.fx.GraphModule) and "inner_compile" not in options and not args
        if is_dynamos and not (tensors_of(inputs) or places_of(list(graph.graph.nodes))):
            return graph.forward  # with no tensor to go by, Inductor would try a real GPU
        if not (is_dynamos and uses_gpu(graph)):
            return their_compile_fx(graph, inputs, *args, **options)
        keep_places(graph)
        if reason := why_it_needs_the_cpu(graph):
            say_eager(reason)
            return graph.forward
        options["config_patches"] = (options.get("config_patches") or {}) | _SETTINGS
        with calling(False), as_compiling(), torch._functorch.config.patch(enable_autograd_cache=False):
            inner = partial(_compile_for_gpu, module.compile_fx_inner)
            with following_backward_functions(), _decomposing_for_gpu(module):
                return their_compile_fx(graph, inputs, inner_compile=inner, **options)

    def first_device(*_: Any) -> int:
        return 0

    answers = dict.fromkeys(["get_raw_stream", "exchange_device", "maybe_exchange_device"], staticmethod(first_device))
    with ExitStack() as undo:
        undo.enter_context(patched(module, compile_fx=compile_fx))
        undo.enter_context(_attention_draws_nothing())
        undo.enter_context(patched(fake_tensor, init_gpu_context=first_device))
        undo.enter_context(patched(device_interface.CudaInterface, **answers))
        yield
