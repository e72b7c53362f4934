# MiniMax-M3-MXFP8 on eight MI355X: the two EAGLE-3 drafts of vLLM's recipe.
#   VLLM_ROCM_USE_AITER=1 spectune plan --model MiniMaxAI/MiniMax-M3-MXFP8 --space mi355x.yaml \
#       -- --tensor-parallel-size 8 --block-size 128 --attention-backend TRITON_ATTN
# AITER is set in the shell, not under `env`, so that the baseline gets it too.
# Checked against vLLM's source and argument parser; not run on AMD hardware.
drafters:
  - method: eagle3
    draft: Inferact/MiniMax-M3-EAGLE3
    lengths: [1, 2, 3, 4, 5]
    options: {attention_backend: TRITON_ATTN}

  - method: eagle3
    draft: Inferact/MiniMax-M3-EAGLE3-GQA
    lengths: [1, 2, 3, 4, 5]
    options: {attention_backend: TRITON_ATTN}
