"""`transformers` models under `torch.compile`, with tilekit and with Triton: `python benchmarks/torch_compile.py`.

It needs a GPU. Each case has a process and empty caches for each compiler, and is checked against eager PyTorch. With
`--jobs`, several compile at once, which disturbs the compile times; Inductor's own timings take turns at the card.
Steps are timed afterwards, the two compilers in alternate rounds, and the best round of each counts. Where the host is
the limit, rounds are noisy. So the median of the rounds' ratios is shown too. A slow case's kernels are timed, and
those that lose the most are listed.
"""

import argparse
import copy
import fcntl
import itertools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter

TEXT = {"vocab_size": 4096, "hidden_size": 512, "intermediate_size": 1024, "num_attention_heads": 8}
DECODER = TEXT | {"num_key_value_heads": 4, "use_cache": False}
NO_DROPOUT = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
GPT2 = {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0, "bos_token_id": 0, "eos_token_id": 0}
MODELS = {
    "llama": ("LlamaForCausalLM", DECODER),
    "gpt2": ("GPT2LMHeadModel", TEXT | GPT2 | {"use_cache": False}),
    "bert": ("BertForMaskedLM", TEXT | NO_DROPOUT),
    "vit": ("ViTForImageClassification", TEXT | NO_DROPOUT | {"num_labels": 128}),
    "mixtral": ("MixtralForCausalLM", DECODER | {"num_local_experts": 4}),
}
MODES, TASKS = ("default", "reduce-overhead", "max-autotune"), ("inference", "training")
COMPILERS = {"triton": [], "tilekit": ["-m", "tilekit", "run"]}
BATCH, TOKENS, STEPS, ROUNDS = 16, 512, 10, 30
SLOW = 0.97  # of Triton's speed
LISTED = 8  # of a slow case's kernels
MOST_ERROR = 2  # times that of eager bfloat16, both measured against eager float32
BRIEF = {"estimation_iters": 3, "memory_warmup_iters": 0, "benchmark_iters": 3}  # Inductor's own are 5, 100 and 100
HEAD_START = 2_000_000  # cycles, or about a millisecond


def take_turns_at_timing(lock_path, is_brief):
    """Gives a list, which grows by the seconds of each wait for another process."""
    import torch
    from torch._inductor.runtime.benchmarking import benchmarker

    benchmark, event_pairs, waits = benchmarker.benchmark_gpu, benchmarker.get_event_pairs, []

    def with_head_start(count):
        """If the card caught up with a busy host, a choice would be timed by what it costs to launch."""
        pairs = event_pairs(count)
        torch.cuda._sleep(HEAD_START)
        return pairs

    def in_turn(work, *args, **kwargs):
        work()  # a first call may compile or load a library, and no other process should wait for that
        with open(lock_path, "a") as lock:
            start = time.perf_counter()
            fcntl.flock(lock, fcntl.LOCK_EX)
            waits.append(time.perf_counter() - start)
            return benchmark(work, *args, **kwargs | (BRIEF if is_brief else {}))

    benchmarker.benchmark_gpu, benchmarker.get_event_pairs = in_turn, with_head_start
    return waits


def try_fewer_templates(count):
    """Of each product's, evenly spaced from the largest. All of them take minutes of the card's time for each case."""
    from torch._inductor import select_algorithm

    choose = select_algorithm.AlgorithmSelectorCache.__call__

    def among_fewer(self, name, choices, *args, **kwargs):
        templates = [each for each in choices if isinstance(each, select_algorithm.TritonTemplateCaller)]
        kept = templates[:: -max(1, len(templates) // count)][:count]
        return choose(self, name, [each for each in choices if each not in templates] + kept, *args, **kwargs)

    select_algorithm.AlgorithmSelectorCache.__call__ = among_fewer


def wall_ms(step):
    import torch

    start = time.perf_counter()
    for _ in range(STEPS):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / STEPS * 1000


def kernel_ms(step):
    """By name, without Inductor's numbers: one other choice of template would shift them all."""
    from torch import profiler

    with profiler.profile(activities=[profiler.ProfilerActivity.CUDA]) as profile:
        wall_ms(step)
    times = Counter()
    for each in profile.key_averages():
        times[re.sub(r"_\d+$", "", each.key)] += each.device_time_total / STEPS / 1000
    return times


def kernel_losses(theirs, ours):
    theirs, ours = Counter(theirs), Counter(ours)
    for name, _ in (ours - theirs).most_common(LISTED):
        yield f"\n    {name[:72]:72}{theirs[name]:8.3f}{ours[name]:8.3f}"


def measure(name, mode, task, layers, templates, lock_path):
    """In a case's own process. Prints a line when it has compiled, and then each time that it is asked for."""
    import torch
    import transformers

    torch.manual_seed(0)
    kind, settings = getattr(transformers, MODELS[name][0]), MODELS[name][1]
    with torch.device("cuda"):
        model = kind(kind.config_class(**settings, num_hidden_layers=int(layers))).bfloat16().train(task == "training")
        inputs = torch.randn(BATCH, 3, 224, 224).bfloat16() if name == "vit" else torch.randint(4096, (BATCH, TOKENS))
        labels = torch.randint(128, (BATCH,)) if name == "vit" else inputs

    def step(model):
        torch.compiler.cudagraph_mark_step_begin()
        if task == "inference":
            with torch.no_grad():
                return [model(inputs).logits]
        model.zero_grad()
        output = model(inputs, labels=labels)
        output.loss.backward()
        return [output.logits, *(each.grad for each in model.parameters() if each.grad is not None)]

    def parts(results):
        """The logits, and in training all gradients as one."""
        groups = [group for group in (results[:1], results[1:]) if group]
        return [torch.cat([each.detach().float().flatten() for each in group]) for group in groups]

    exact, eager = parts(step(copy.deepcopy(model).float())), parts(step(model))
    if int(templates):
        try_fewer_templates(int(templates))
    waits = take_turns_at_timing(lock_path, is_brief=bool(int(templates)))
    compiled, start = torch.compile(model, mode=mode), time.perf_counter()
    step(compiled)
    torch.cuda.synchronize()
    seconds = time.perf_counter() - start - sum(waits)
    for _ in range(3):
        step(compiled)
    triples = zip(parts(step(compiled)), eager, exact, strict=True)
    errors = torch.stack([(ours - truth).norm() / (theirs - truth).norm() for ours, theirs, truth in triples])
    print(json.dumps({"compile": seconds, "error": errors.max().item()}), flush=True)
    timers = {"step": wall_ms, "kernels": kernel_ms}
    for request in map(str.strip, sys.stdin):
        print(json.dumps({request: timers[request](lambda: step(compiled))}), flush=True)


class Process:
    def __init__(self, compiler, case, options, folder):
        own = tempfile.mkdtemp(dir=folder)
        caches = {f"{each}_CACHE_DIR": os.path.join(own, each) for each in ("TORCHINDUCTOR", "TRITON", "TILEKIT")}
        command = [sys.executable, *COMPILERS[compiler], __file__, "--measure", *case]
        command += [str(options.layers), str(options.templates), f"{folder}/lock"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.child = subprocess.Popen(command, env=os.environ | caches, text=True, **pipes)

    def answer(self):
        """None if the process has failed, which it has then explained."""
        return next((json.loads(line) for line in self.child.stdout if line.startswith("{")), None)

    def time_of(self, what):
        print(what, file=self.child.stdin, flush=True)
        return self.answer()[what]


def compare(cases, options, folder):
    """Yields each case with Triton's figures and tilekit's, or with None if either has failed."""
    processes, figures = [], []
    for case, compiler in itertools.product(cases, COMPILERS):
        processes.append(Process(compiler, case, options, folder))
        if options.jobs == 1:
            figures.append(processes[-1].answer())
    figures = figures or [each.answer() for each in processes]
    for index, case in enumerate(cases):
        pair, both = processes[2 * index : 2 * index + 2], figures[2 * index : 2 * index + 2]
        if all(both):
            rounds = [[each.time_of("step") for each in pair] for _ in range(ROUNDS)]
            for own, times in zip(both, zip(*rounds, strict=True), strict=True):
                own["step"] = min(times)
            both[1]["median"] = statistics.median(theirs / ours for theirs, ours in rounds)
            if both[0]["step"] / both[1]["step"] < SLOW:
                for own, process in zip(both, pair, strict=True):
                    own["kernels"] = process.time_of("kernels")
        yield case, both if all(both) else None
    for each in processes:
        each.child.stdin.close()
    for each in processes:
        each.child.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, choices in {"models": list(MODELS), "modes": MODES, "tasks": TASKS}.items():
        parser.add_argument(f"--{name}", nargs="+", choices=choices, default=choices)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=1, help="how many cases compile at once")
    parser.add_argument("--templates", type=int, default=0, help="`max-autotune` tries so many for a product, briefly")
    parser.add_argument("--measure", nargs=6, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure(*options.measure)
    # Cases that compile at once should take about as long.
    cases = [(name, mode, task) for mode in options.modes for task in options.tasks for name in options.models]
    speedups, is_right = [], True
    print("Each pair is Triton's, then tilekit's. Errors are in multiples of eager's.")
    print(f"{'':36}{'step ms':>16}{'':8}{'cold compile s':>16}{'':8}{'error':>16}{'median':>8}{'kernels ms':>16}")
    for first in range(0, len(cases), options.jobs):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            for case, both in compare(cases[first : first + options.jobs], options, folder):
                is_right &= both is not None and both[1]["error"] <= MOST_ERROR
                row = "failed"
                if both:
                    step, cold, error = ([each[key] for each in both] for key in ("step", "compile", "error"))
                    speedups.append((step[0] / step[1], cold[0] / cold[1]))
                    row = "".join(f"{theirs:8.2f}{ours:8.2f}{theirs / ours:7.2f}x" for theirs, ours in (step, cold))
                    row += f"{error[0]:8.2f}{error[1]:8.2f}{both[1]['median']:7.2f}x"
                    if kernels := [each["kernels"] for each in both if "kernels" in each]:
                        row += "".join(f"{sum(each.values()):8.2f}" for each in kernels)
                        row += "".join(kernel_losses(*kernels))
                print(f"{' '.join(case):36}{row}", flush=True)
    for name, ratios in zip(("steps", "cold compiles"), zip(*speedups, strict=True), strict=False):
        print(f"{name}: {statistics.geometric_mean(ratios):.2f}x in geometric mean, and {min(ratios):.2f}x at worst")
    return 0 if is_right else 1


if __name__ == "__main__":
    sys.exit(main())
