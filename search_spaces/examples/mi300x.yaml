# Qwen3-8B on one MI300X: the three drafters of AMD's study, and n-gram lookup.
#   spectune plan --model Qwen/Qwen3-8B --space mi300x.yaml
# Checked against vLLM's source and argument parser; not run on AMD hardware.
drafters:
  - method: eagle3
    draft: RedHatAI/Qwen3-8B-Thinking-speculator.eagle3
    lengths: [1, 2, 3, 4, 5, 6, 7]

  - method: dflash
    draft: z-lab/Qwen3-8B-DFlash-b16
    lengths: [3, 7, 11, 15]
    server_args:
      max-num-batched-tokens: 16384
    variants:
      - attention_backend: TRITON_ATTN

  - method: dspark
    draft: deepseek-ai/dspark_qwen3_8b_block7
    lengths: [3, 5, 7]
    server_args:
      max-num-batched-tokens: 16384

  - method: ngram
    lengths: [3, 5, 7]
    options: {prompt_lookup_min: 2, prompt_lookup_max: 4}
