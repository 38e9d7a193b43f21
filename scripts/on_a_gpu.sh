#!/usr/bin/env bash
# All that needs an NVIDIA GPU: scripts/on_a_gpu.sh FOLDER [STEP...]. Each step writes FOLDER/STEP.log.
# They run one at a time, since a time means little while another process uses the card.
set -uo pipefail
steps=(tests memcheck racecheck suites real_kernels host_paths torch_compile max_autotune jax_call)
[ $# -gt 0 ] || { echo "usage: $0 FOLDER [STEP...], of: ${steps[*]}" >&2; exit 2; }
mkdir -p "$1" && folder=$(realpath "$1") && shift && cd "$(dirname "$0")/.." || exit
jobs=$(nproc)
tilekit=(python -m tilekit run --backend cuda)
sanitizer=(compute-sanitizer --error-exitcode 1 --report-api-errors no --tool)

# What is left out needs no GPU, but does need pygls or Textual.
tests() {
    TILEKIT_SEEDS=${TILEKIT_SEEDS:-0:400} python -m pytest -q -m gpu -n "$jobs" \
        --ignore=tests/{lsp,viz,debug/test_dap.py,debug/test_tui.py}
}

memcheck() {
    for suite in small small-kinds; do
        "${sanitizer[@]}" memcheck "${tilekit[@]}" benchmarks/gpu/measure.py "$folder/$suite.json" $suite || return
    done
}

racecheck() {
    "${sanitizer[@]}" racecheck python -m pytest -q -m gpu tests/compiler/test_thread_blocks.py \
        tests/compiler/targets/test_{dots,split_programs}.py tests/compiler/passes/test_{unaligned_rows,pipelining}.py \
        tests/compiler/lowering/test_reductions.py
}

suites() { python benchmarks/gpu --suite main --suite other --suite kinds --jobs "$jobs" --keep "$folder/suites"; }

real_kernels() {
    python benchmarks/real_kernels --time "$folder/triton.json" --jobs "$jobs"
    TILEKIT_TRITON_VERSION=3.7.1 "${tilekit[@]}" benchmarks/real_kernels --time "$folder/tilekit.json" --jobs "$jobs"
    python benchmarks/real_kernels --compare "$folder/triton.json" "$folder/tilekit.json"
}

host_paths() { python benchmarks/gpu/host_paths.py; }
torch_compile() { python benchmarks/torch_compile.py --modes default reduce-overhead --jobs 5; }
max_autotune() { python benchmarks/torch_compile.py --modes max-autotune --templates 3 --jobs 5; }
jax_call() { python benchmarks/jax_call.py; }

status=0
for step in "${@:-${steps[@]}}"; do
    [[ " ${steps[*]} " == *" $step "* ]] || { echo "there is no step \`$step\`: choose from ${steps[*]}" >&2; exit 2; }
    SECONDS=0
    if "$step" >"$folder/$step.log" 2>&1; then verdict=passed; else verdict=FAILED status=1; fi
    echo "$step $verdict in $SECONDS s"
done
exit $status
