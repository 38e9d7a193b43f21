"""Random expressions over three operands `a`, `b` and `c`, and the pointers `p` of the first. Many are wrong."""

import re

import tilekit.language as tl

DTYPES = ["i1", "i8", "u8", "i16", "u16", "i32", "i32", "u32", "i64", "u64", "fp16", "bf16", "fp32", "fp32", "fp64"]
SHAPES = [
    (),
    (),
    (1,),
    (16,),
    (16,),
    (32,),
    (16, 1),
    (1, 32),
    (16, 32),
    (16, 32),
    (32, 16),
    (32, 32),
    (2, 16, 32),
    (32, 2),
]
WORDS = {
    "LITERAL": ["0", "1", "-1", "3", "300", "2**31", "2**40", "0.5", "-2.0", "1e-50", "True", "None"],
    "DTYPE": [f"tl.{tl.str_to_ty(name).spelling}" for name in DTYPES],
    "AXIS": ["0", "0", "1", "-1", "2", "-3", "None"],
    "SHAPE": [*map(str, SHAPES[2:]), "(512,)", "(3,)", "(4, 4)"],
    "FLAG": ["True", "False"],
    "OPERATOR": ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>", "<", "==", ">="],
    "MATH": ["exp", "log2", "sqrt", "sqrt_rn", "abs", "floor", "erf", "sigmoid", "rsqrt", "zeros_like", "ravel"],
    "PAIRWISE": ["maximum", "minimum", "cdiv", "umulhi", "div_rn", "join", "interleave", "add", "mul"],
    "FOLD": ["sum", "max", "min", "argmax", "xor_sum", "reduce_or"],
    "SCAN": ["cumsum", "cumprod"],
    "ATOMIC": ["add", "max", "min", "and", "xor", "xchg"],
    "LIBRARY": ["tanh(a)", "pow(a, B)", "isnan(a)", "popc(a)", "llrint(a)", "ldexp(a, B)", "mul_rn(a, B)", "abs(a)"],
    "B": ["b", "b", "b", "LITERAL"],
    "MASK": ["None", "b > 0", "b > 0", "c > 0", "b"],
}
FORMS = [
    *["a OPERATOR b", "a OPERATOR LITERAL", "LITERAL OPERATOR a"] * 4,
    *["-a", "~a", "not a", "a[:, None]", "a[None, :]", "a[0]", "a.T", "a.to(DTYPE)", "a.to(DTYPE, bitcast=True)"],
    *["a.to(DTYPE, fp_downcast_rounding='rtz')", "tl.MATH(a)", "tl.MATH(a)", "tl.PAIRWISE(a, B)", "tl.PAIRWISE(a, b)"],
    *["tl.where(c > 0, a, B)", "tl.where(a, B, B)", "tl.clamp(a, B, c)", "tl.fma(a, B, c)", "tl.softmax(a, AXIS)"],
    *["tl.FOLD(a, AXIS)", "tl.FOLD(a, AXIS, keep_dims=FLAG)", "tl.sum(a, AXIS, dtype=DTYPE)", "tl.SCAN(a, AXIS)"],
    *[
        "tl.reshape(a, SHAPE)",
        "tl.broadcast_to(a, SHAPE)",
        "tl.expand_dims(a, AXIS)",
        "tl.trans(a)",
        "tl.flip(a, 0)",
        "tl.flip(a, -1)",
        "tl.split(a)[0]",
    ],
    *["tl.permute(a, (AXIS, AXIS))", "tl.full(SHAPE, B, DTYPE)", "tl.gather(a, b, AXIS)", "tl.histogram(a, 16)"],
    *[
        "tl.sort(a, AXIS)",
        "tl.topk(tl.join(a, a), 2)",
        "tl.rand(B, a)",
        "tl.randint(1, a)",
        "libdevice.LIBRARY",
        "tl.arange(LITERAL, 4)",
    ],
    *["tl.dot(a, b)", "tl.dot(a, a.T)", "tl.dot(a, a.T, out_dtype=DTYPE)", "tl.dot(a.T, a, c)"],
    *["tl.load(p, MASK)", "tl.load(p, MASK, B)", "tl.load(p OPERATOR b)", "tl.load(a)", "p.to(DTYPE)", "p OPERATOR p"],
    *["tl.atomic_ATOMIC(p, B, MASK)", "tl.atomic_ATOMIC(p, a)", "tl.atomic_cas(p, a, a)", "stored(p, B, MASK)"],
    *["tl.MATH(LITERAL)", "tl.PAIRWISE(LITERAL, a)", "tl.fdiv(a, B)", "tl.fma(B, a, B)", "tl.cast(LITERAL, DTYPE)"],
    *["a if b else c", "a if b > 0 else LITERAL", "(a > 0) and (b > 0)", "max(a, B)", "tl.broadcast(a, b)[0]"],
]


def random_case(rng):
    """The three operands are often alike, or too few expressions would be right."""
    expression = rng.choice(FORMS)
    while word := re.search(r"(?<![A-Z])(" + "|".join(WORDS) + r")\b", expression):
        expression = expression[: word.start()] + rng.choice(WORDS[word[0]]) + expression[word.end() :]
    dtypes, shapes = [rng.choice(DTYPES)], [rng.choice(SHAPES)]
    for _ in range(2):
        dtypes.append(rng.choice([dtypes[0], rng.choice(DTYPES)]))
        shapes.append(rng.choice([shapes[0], shapes[0], rng.choice(SHAPES)]))
    return expression, dict(zip(["a_ptr", "b_ptr", "c_ptr"], (f"*{name}" for name in dtypes), strict=True)), shapes
