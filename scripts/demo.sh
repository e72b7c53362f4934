#!/usr/bin/env bash
# Tunes SmolLM2-1.7B-Instruct over n-gram drafting and its two smaller siblings, on short, model-written code edits.
set -euo pipefail

vllm=vllm
server_args=(--enforce-eager --max-model-len 2048)
export VLLM_NO_USAGE_STATS=1

if ! command -v vllm >/dev/null; then
  vllm=.venv-vllm/wrapper/vllm
  # Give the engine every core and run it in one process, which starts sooner.
  export VLLM_CPU_KVCACHE_SPACE=2 VLLM_CPU_NUM_OF_RESERVED_CPU=0 VLLM_ENABLE_V1_MULTIPROCESSING=0
  # Without AVX-512, bfloat16 is emulated and reads a prompt ten times slower.
  grep -q avx512f /proc/cpuinfo || server_args+=(--dtype float32)
fi

exec .venv/bin/spectune optimize --model HuggingFaceTB/SmolLM2-1.7B-Instruct --vllm "$vllm" \
  --profile scripts/demo-prompts.jsonl --temperature 0 --concurrency 1 --max-tokens 64 \
  --out spectune-runs/demo -- "${server_args[@]}"
