"""FlagGems' versions of PyTorch's operators, each beside the original, at an aligned size and at an odd one."""

import os
import tempfile
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from cases import CASES, TOLERANCES, Case, Problem, normal, variable

# FlagGems keeps its tuning on disk, where one compiler would find the other's.
_CACHE = tempfile.TemporaryDirectory()
os.environ |= {"FLAGGEMS_CACHE_DIR": _CACHE.name, "GEMS_VENDOR": "nvidia"}

import flag_gems as gems  # noqa: E402
from flag_gems.utils.libentry import LibEntry  # noqa: E402

aten = torch.ops.aten
_launch_from_own_cache = LibEntry.run


def _launch_through_jit(entry, *args, **kwargs):
    """Only such launches are noted for timing."""
    for cache in entry.kernel_cache:
        cache.clear()
    return _launch_from_own_cache(entry, *args, **kwargs)


LibEntry.run = _launch_through_jit


class Inputs(NamedTuple):
    """Each letter of a case's `inputs` is one of these. A capital's gradient is checked too."""

    dtype: torch.dtype
    rows: int
    width: int
    side: int

    def make(self, letter):
        rows, width, side = self.rows, self.width, self.side
        shapes = {
            "m": (rows, width),  # a matrix
            "t": (width, rows),  # one to multiply it by
            "v": (width,),
            "r": (rows,),
            "i": (max(2, rows // 256), 32, side, side),  # images
            "c": (32,),  # a number for each channel
            "f": (32, 32, 3, 3),  # filters
            "b": (max(2, rows // 512), side * side // 4, side * side // 4),  # a batch of square matrices
        }
        if letter.lower() in shapes:
            return (variable if letter.isupper() else normal)(self.dtype, *shapes[letter.lower()])
        if letter == "?":
            return normal(self.dtype, rows, width) > 0
        count, limit = {"l": ((rows,), width), "n": ((rows,), rows), "g": ((rows, width), width)}[letter]
        return torch.randint(limit, count, device="cuda")


def op(name, inputs, kernel, reference=None, *rest, dtypes=(torch.float32, torch.bfloat16)):
    """`rest` follows the tensors in both calls. With no `reference`, `kernel` takes the library first."""

    def make(dtype, *sizes):
        tensors = tuple(map(Inputs(dtype, *sizes).make, inputs))
        pair = (kernel, reference) if reference else both(kernel, gems, torch)
        return Problem(tensors, *(lambda *given, function=function: function(*given, *rest) for function in pair))

    tolerances = {dtype: TOLERANCES[dtype] for dtype in dtypes}
    CASES[f"gems/{name}"] = Case(make, (16, 48, 8), (8192, 4096, 64), tolerances)
    CASES[f"gems/{name}_odd"] = Case(make, (131, 37, 7), (8191, 4099, 63), tolerances)


def first(function):
    """For operators that also give statistics, or indices that ties make arbitrary."""
    return lambda *args: function(*args)[0]


def both(call, *functions):
    return [partial(call, function) for function in functions]


def with_dtype(function, x, *rest):
    return function(x, *rest, x.dtype)


def layer_norm(function, x, gain, bias):
    return function(x, gain.shape, gain, bias, 1e-5)[0]


def group_norm(function, images, gain, bias):
    return function(images, gain, bias, *images.shape[:2], images[0, 0].numel(), 16, 1e-5)[0]


def doubled(function, images, *rest):
    return function(images, [2 * size for size in images.shape[2:]], *rest)


for name in ("erf", "exp", "expm1", "gelu", "log_sigmoid", "sigmoid", "silu", "sin", "softplus", "tanh", "atan"):
    op(name, "m", getattr(gems, name), getattr(aten, name))
op("log", "m", lambda library, x: library.log(x.abs() + 2))
op("pow", "mm", lambda x, y: gems.pow_tensor_tensor(x.abs(), y.tanh()), lambda x, y: x.abs() ** y.tanh())
op("divide", "mm", gems.true_divide, aten.div)
op("add_row", "mv", gems.add, aten.add)
op("add_transposed", "mt", lambda library, x, y: library.add(x, y.T))
op("where", "?mm", gems.where_self, aten.where)
op("masked_fill", "m?", gems.masked_fill, aten.masked_fill, 3.0)
op("gelu_backward", "mm", gems.gelu_backward, aten.gelu_backward)
op("silu_and_mul", "MM", gems.silu_and_mul, lambda gate, up: F.silu(gate) * up)

for axis, suffix in ((1, "rows"), (0, "columns")):
    op(f"softmax_{suffix}", "m", gems.softmax, aten.softmax, axis)
    op(f"log_softmax_{suffix}", "m", gems.log_softmax, aten.log_softmax, axis)
    op(f"sum_{suffix}", "m", gems.sum_dim, aten.sum, [axis])
    op(f"mean_{suffix}", "m", gems.mean_dim, aten.mean, [axis])
    op(f"max_{suffix}", "m", first(gems.max_dim), first(aten.max), axis)
    op(f"argmax_{suffix}", "m", gems.argmax, aten.argmax, axis)
    op(f"cumsum_{suffix}", "m", gems.cumsum, aten.cumsum, axis)
    op(f"cummax_{suffix}", "m", first(gems.cummax), first(aten.cummax), axis)
    for name in ("softmax_backward", "log_softmax_backward"):
        op(f"{name}_{suffix}", "mm", *both(with_dtype, getattr(gems, name), getattr(aten, f"_{name}_data")), axis)
op("sum", "m", lambda library, x: library.sum(x.abs()))
op("max", "m", gems.max, aten.max)
op("amax", "m", gems.amax, aten.amax, [1])
op("any", "m", *both(lambda f, x: f(x > 2, 1), gems.any_dim, aten.any))
op("count_nonzero", "?", gems.count_nonzero, aten.count_nonzero, 1)
op("var_mean", "m", gems.var_mean, aten.var_mean, [1])
op("norm", "m", gems.vector_norm, aten.linalg_vector_norm, 2)
op("norm_rows", "m", gems.vector_norm, aten.linalg_vector_norm, 2, [1])
op("mse_loss", "mm", gems.mse_loss, aten.mse_loss)
op("cross_entropy", "Ml", gems.cross_entropy_loss, F.cross_entropy)
op(
    "smoothed_loss",
    "Ml",
    *both(lambda f, *args: f(*args, label_smoothing=0.1), gems.cross_entropy_loss, F.cross_entropy),
)
op("topk", "m", first(gems.topk), first(aten.topk), 8)

op("layer_norm", "mvv", *both(layer_norm, gems.layer_norm, aten.native_layer_norm))
op("rms_norm", "MV", *both(lambda f, x, gain: f(x, gain.shape, gain, 1e-5), gems.rms_norm, F.rms_norm))
op("weight_norm", "MR", *both(lambda f, v, gain: f(v, gain[:, None], 0), gems.weight_norm, torch._weight_norm))
op("batch_norm", "icccc", first(gems.batch_norm), first(aten.native_batch_norm), True, 0.1, 1e-5)
op("group_norm", "icc", *both(group_norm, gems.group_norm, aten.native_group_norm))

op("cat", "mm", lambda library, x, y: library.cat([x, y], 1))
op("stack", "mm", lambda library, x, y: library.stack([x, y], 1))
op("flip", "m", gems.flip, aten.flip, [1])
op("roll", "m", gems.roll, aten.roll, [5], [1])
op("triu", "m", gems.triu, aten.triu)
op("tril", "m", gems.tril, aten.tril)
op("pad", "i", gems.pad, F.pad, [1, 1, 1, 1])
op("reflection_pad", "i", gems.reflection_pad2d, aten.reflection_pad2d, [1, 1, 1, 1])
op("repeat", "m", gems.repeat, aten.repeat, [1, 2])
op("embedding", "mn", gems.embedding, aten.embedding)
op("index_select", "ml", lambda library, x, chosen: library.index_select(x, 1, chosen))
op("gather", "mg", lambda library, x, chosen: library.gather(x, 1, chosen))
op("index_add", "mnm", lambda library, x, chosen, y: library.index_add(x, 0, chosen, y), dtypes=[torch.float32])
op("masked_select", "m?", gems.masked_select, aten.masked_select)

op("max_pool", "i", first(gems.max_pool2d_with_indices), F.max_pool2d, 3, 2, 1)
op("average_pool", "i", gems.avg_pool2d, F.avg_pool2d, 3, 2, 1)
op("upsample_nearest", "i", *both(doubled, gems.upsample_nearest2d, aten.upsample_nearest2d))
op("upsample_bicubic", "i", *both(doubled, gems.upsample_bicubic2d, aten.upsample_bicubic2d), False)
op("conv2d", "if", gems.conv2d, F.conv2d, None, 1, 1, dtypes=[torch.bfloat16])
op("mv", "mv", gems.mv, aten.mv)
op("outer", "rv", gems.outer, aten.outer)
op("mm", "mt", gems.mm, aten.mm, dtypes=[torch.bfloat16])
op("addmm", "rmt", gems.addmm, aten.addmm, dtypes=[torch.bfloat16])
op("bmm", "bb", gems.bmm, aten.bmm, dtypes=[torch.bfloat16])
