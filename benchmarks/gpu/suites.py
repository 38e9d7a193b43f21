"""Which workloads are run together, and at what sizes."""

from collections.abc import Callable
from functools import partial

import torch
from kinds import attentions, matmuls, memory
from workloads import (
    Workload,
    add,
    attention,
    cumsum,
    layer_norm,
    log_sum_exp,
    matmul,
    persistent_matmul,
    softmax,
    tlx_attention,
    tlx_matmul,
    transpose,
)

_HALF, _BFLOAT, _FP8 = torch.float16, torch.bfloat16, torch.float8_e4m3fn
_KINDS = memory.KINDS | matmuls.KINDS | attentions.KINDS
SUITES: dict[str, dict[str, Callable[[], Workload]]] = {
    "main": {
        "memory/add": partial(add, 1 << 26),
        "memory/softmax": partial(softmax, 16384, 4096),
        "memory/softmax-ragged": partial(softmax, 16384, 5001),
        "memory/layer-norm": partial(layer_norm, 16384, 8192),
        "memory/log-sum-exp": partial(log_sum_exp, 2048, 128256),
        "memory/cumsum": partial(cumsum, 8192, 4096),
        "memory/transpose": partial(transpose, 8192, 8192),
        "matmul/fp16-4096": partial(matmul, 4096, 4096, 4096, _HALF),
        "matmul/bf16-8192": partial(matmul, 8192, 8192, 8192, _BFLOAT),
        "matmul/fp16-ragged": partial(matmul, 3000, 5008, 2064, _HALF),
        "matmul/fp16-skinny": partial(matmul, 64, 8192, 8192, _HALF),
        "matmul/fp8-8192": partial(matmul, 8192, 8192, 8192, _FP8),
        "matmul/bf16-persistent": partial(persistent_matmul, 8192, 8192, 4096, _BFLOAT),
        "attention/d64": partial(attention, 64, 4096, 64, False),
        "attention/d128": partial(attention, 32, 8192, 128, False),
        "attention/d128-causal": partial(attention, 32, 8192, 128, True),
    },
    "tlx": {
        "matmul/bf16-8192": partial(tlx_matmul, 8192),
        "attention/d128": partial(tlx_attention, 32, 8192, 128),
    },
    "other": {
        "memory/add-odd": partial(add, 30_000_001),
        "memory/softmax-narrow": partial(softmax, 131072, 256),
        "memory/softmax-wide": partial(softmax, 2048, 32000),
        "memory/layer-norm-768": partial(layer_norm, 65536, 768),
        "memory/layer-norm-odd": partial(layer_norm, 16384, 3001),
        "memory/log-sum-exp-odd": partial(log_sum_exp, 2048, 50257),
        "memory/cumsum-1000": partial(cumsum, 32768, 1000),
        "memory/transpose-odd": partial(transpose, 5001, 7003),
        "matmul/fp16-1024": partial(matmul, 1024, 1024, 1024, _HALF),
        "matmul/bf16-shallow": partial(matmul, 8192, 8192, 256, _BFLOAT),
        "matmul/fp16-odd": partial(matmul, 2001, 2003, 2005, _HALF),
        "matmul/fp16-decode": partial(matmul, 8, 14336, 4096, _HALF),
        "matmul/fp8-2048": partial(matmul, 2048, 2048, 2048, _FP8),
        "matmul/fp16-persistent": partial(persistent_matmul, 4000, 6000, 512, _HALF),
        "attention/d64-short": partial(attention, 512, 512, 64, False),
        "attention/d64-causal": partial(attention, 128, 2048, 64, True),
        "attention/d128-short-causal": partial(attention, 128, 1024, 128, True),
        "attention/d32": partial(attention, 64, 4096, 32, False),
    },
    "kinds": {name: partial(make, *large) for name, (make, large, _) in _KINDS.items()},
    # For checking results under the simulator or compute-sanitizer. The timings mean nothing.
    "small": {
        "memory/add": partial(add, 5000),
        "memory/softmax": partial(softmax, 3, 2048),
        "memory/softmax-ragged": partial(softmax, 3, 501),
        "memory/layer-norm": partial(layer_norm, 2, 2048),
        "memory/log-sum-exp": partial(log_sum_exp, 2, 20000),
        "memory/cumsum": partial(cumsum, 2, 4096),
        "memory/transpose": partial(transpose, 144, 208),
        "matmul/fp16": partial(matmul, 150, 272, 336, _HALF),
        "matmul/bf16-skinny": partial(matmul, 16, 64, 512, _BFLOAT),
        "matmul/fp8": partial(matmul, 144, 272, 656, _FP8),
        "matmul/bf16-persistent": partial(persistent_matmul, 200, 520, 328, _BFLOAT),
        "attention/d64": partial(attention, 1, 512, 64, False),
        "attention/d128-causal": partial(attention, 1, 384, 128, True),
    },
    "small-kinds": {name: partial(make, *small) for name, (make, _, small) in _KINDS.items()},
}
