# Which drafts go with which model. Native MTP heads are read from the model's config, and appear
# here only to carry a setting. Quantised copies and mirrors inherit a model's drafts.
#
# Pairings and settings are from "Exploring Speculative Decoding in vLLM on AMD GPUs" (AMD and
# Embedded LLM, https://vllm.ai/blog/2026-08-23-speculative-decoding-amd-gpus) and from the recipes,
# docs and tests of vLLM 0.36. `rocm` holds what a pair needs there: options, server_args, env, or
# `unsupported`. A section named after an architecture is laid over it. scripts/vllm_check checks this file.

# Drafts that a Hub search finds under these owners, those of the study, are launched unasked.
publishers: [google, RedHatAI, z-lab, deepseek-ai, lightseekorg, Inferact]

# Offered as draft models to the larger members of their family, also when search is unavailable.
small_models:
  - HuggingFaceTB/SmolLM2-135M-Instruct
  - HuggingFaceTB/SmolLM2-360M-Instruct
  - Qwen/Qwen3-0.6B
  - Qwen/Qwen3-1.7B

targets:
  Amazon-FMR/Ergo:
    - method: dspark
      draft: Amazon-FMR/Ergo-dspark
      source: vLLM recipe
      gfx950: {options: {attention_backend: ROCM_AITER_FA}}
  baidu/ERNIE-5.5-Flash-Preview:
    - {method: dspark, source: vLLM recipe}
  deepseek-ai/DeepSeek-V4-Flash-0731:
    - {method: dflash, draft: RedHatAI/DeepSeek-V4-Flash-speculator.dflash, source: vLLM recipe}
    - {method: dspark, source: vLLM recipe}
  deepseek-ai/DeepSeek-V4-Flash-DSpark:
    - {method: dspark, source: vLLM recipe}
  deepseek-ai/DeepSeek-V4-Flash-Vision-Exp:
    - {method: dspark, source: vLLM recipe}
  deepseek-ai/DeepSeek-V4-Pro-0813:
    - {method: dspark, source: vLLM recipe}
  deepseek-ai/DeepSeek-V4-Pro-DSpark:
    - {method: dspark, source: vLLM recipe}
  deepseek-ai/DeepSeek-V4.1-Flash:
    - {method: dspark, source: vLLM recipe}
  deepseek-ai/DeepSeek-V4.1-Flash-1017:
    - {method: dspark, source: vLLM recipe}
  deepseek-ai/DeepSeek-V4.1-Flash-1214:
    - {method: dspark, source: vLLM recipe}
  google/gemma-4-12B-it:
    - {method: dspark, draft: deepseek-ai/dspark_gemma4_12b_block7, source: vLLM tests}
    - {method: mtp, draft: google/gemma-4-12B-it-assistant, source: vLLM recipe}
  google/gemma-4-26B-A4B-it:
    - {method: mtp, draft: google/gemma-4-26B-A4B-it-assistant, source: AMD study}
    - method: eagle3
      draft: RedHatAI/gemma-4-26B-A4B-it-speculator.eagle3
      source: AMD study
      rocm: {server_args: {gpu-memory-utilization: 0.8}}
    - method: dflash
      draft: z-lab/gemma-4-26B-A4B-it-DFlash
      source: AMD study
      rocm: &gemma_block
        options: {attention_backend: TRITON_ATTN}
        server_args: {attention-backend: TRITON_ATTN, gpu-memory-utilization: 0.8}
  google/gemma-4-31B-it:
    - {method: mtp, draft: google/gemma-4-31B-it-assistant, source: AMD study}
    - {method: eagle3, draft: RedHatAI/gemma-4-31B-it-speculator.eagle3, source: AMD study}
    - method: dflash
      draft: z-lab/gemma-4-31B-it-DFlash
      source: AMD study
      rocm: *gemma_block
    - method: dspark
      draft: RedHatAI/gemma-4-31B-it-speculator.dspark
      source: AMD study
      rocm: *gemma_block
    - method: dflash
      draft: RedHatAI/gemma-4-31B-it-speculator.dflash
      source: vLLM recipe
      rocm: *gemma_block
  google/gemma-4-E2B-it:
    - {method: mtp, draft: google/gemma-4-E2B-it-assistant, source: vLLM recipe}
  google/gemma-4-E4B-it:
    - {method: mtp, draft: google/gemma-4-E4B-it-assistant, source: vLLM recipe}
  inclusionAI/Ling-3.0-flash:
    - {method: dspark, draft: inclusionAI/Ling-3.0-flash-dspark, source: vLLM recipe}
  JetBrains/Mellum2-12B-A2.5B-Thinking:
    - {method: dflash, draft: RedHatAI/Mellum2-12B-A2.5B-Thinking-speculator.dflash, source: vLLM recipe}
  meta-llama/Llama-3.1-8B-Instruct:
    - {method: eagle, draft: yuhuili/EAGLE-LLaMA3.1-Instruct-8B, source: vLLM docs}
    - {method: eagle3, draft: RedHatAI/Llama-3.1-8B-Instruct-speculator.eagle3, source: vLLM recipe}
    - {method: eagle3, draft: yuhuili/EAGLE3-LLaMA3.1-Instruct-8B, source: vLLM docs}
  meta-llama/Llama-3.3-70B-Instruct:
    - {method: eagle3, draft: RedHatAI/Llama-3.3-70B-Instruct-speculator.eagle3, source: vLLM recipe}
    - {method: eagle3, draft: nvidia/Llama-3.3-70B-Instruct-Eagle3, source: vLLM docs}
  meta-llama/Meta-Llama-3-8B-Instruct:
    - {method: eagle, draft: yuhuili/EAGLE-LLaMA3-Instruct-8B, source: vLLM docs}
  meta-models/Muse-Glimmer-30B:
    - {method: dflash, draft: meta-models/Muse-Glimmer-30B-assistant, source: vLLM recipe}
  meta-models/Muse-Spark-Open-816B-A42B:
    - method: dspark
      draft: Inferact/Muse-Spark-Open-DSpark
      source: vLLM recipe
      rocm: {options: {attention_backend: ROCM_AITER_FA}}
  mindlab-research/Macaron-V1-Coding-Venti:
    - {method: dspark, draft: RedHatAI/GLM-5.2-speculator.dspark, source: vLLM recipe}
  MiniMaxAI/MiniMax-M3:
    - method: eagle3
      draft: Inferact/MiniMax-M3-EAGLE3
      source: AMD study
      rocm: {options: {attention_backend: TRITON_ATTN}}
    - method: eagle3
      draft: Inferact/MiniMax-M3-EAGLE3-GQA
      source: vLLM recipe
      rocm: {options: {attention_backend: TRITON_ATTN}}
  MiniMaxAI/MiniMax-M3.1-Flash:
    - method: dspark
      source: vLLM recipe
      rocm: {options: {attention_backend: TRITON_ATTN}}
  mistralai/Mistral-Large-4-1T-A52B:
    - {method: dspark, source: vLLM recipe}
  mistralai/Mistral-Medium-3.5-128B:
    - {method: eagle, draft: mistralai/Mistral-Medium-3.5-128B-EAGLE, source: vLLM recipe}
  mistralai/Mistral-Small-4-119B-2603:
    - {method: dflash, draft: RedHatAI/Mistral-Small-4-119B-2603.dflash, source: vLLM recipe}
    - {method: dspark, draft: RedHatAI/Mistral-Small-4-119B-2603-speculator.dspark, source: vLLM recipe}
    - {method: eagle, draft: mistralai/Mistral-Small-4-119B-2603-eagle, source: vLLM recipe}
  moonshotai/Kimi-K2.5:
    - {method: eagle3, draft: lightseekorg/kimi-k2.5-eagle3-mla, source: AMD study}
    - {method: dflash, draft: z-lab/Kimi-K2.5-DFlash, source: AMD study}
  moonshotai/Kimi-K2.6:
    - {method: eagle3, draft: lightseekorg/kimi-k2.6-eagle3-mla, source: vLLM recipe}
  moonshotai/Kimi-K2.7-Code:
    - {method: eagle3, draft: lightseekorg/kimi-k2.7-coder-eagle3.1-mla, source: vLLM recipe}
  moonshotai/Kimi-K3:
    - method: dspark
      draft: Inferact/Kimi-K3-DSpark
      source: vLLM recipe
      gfx950: {options: {attention_backend: ROCM_AITER_MLA}}
    - {method: dspark, draft: RedHatAI/Kimi-K3-speculator.dspark, source: vLLM recipe}
  moonshotai/Kimi-K3.1-Pro:
    - method: dspark
      draft: Inferact/Kimi-K3.1-Pro-DSpark
      source: vLLM recipe
      gfx950: {options: {attention_backend: TRITON_ATTN}}
  nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4:
    - {method: dflash, draft: nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4-DFlash, source: vLLM recipe}
    - {method: dspark, draft: nvidia/NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4-DSpark, source: vLLM recipe}
  nvidia/NVIDIA-Nemotron-3.5-Super-VL-120B-A12B-NVFP4:
    - {method: dflash, draft: nvidia/NVIDIA-Nemotron-3.5-Super-VL-120B-A12B-NVFP4-LiLiCorr, source: vLLM recipe}
    - {method: dspark, draft: RedHatAI/NVIDIA-Nemotron-3.5-Super-VL-120B-A12B.dspark, source: vLLM recipe}
  openai/gpt-oss-120b:
    - {method: eagle3, draft: nvidia/gpt-oss-120b-Eagle3-v3, source: vLLM recipe}
  openai/gpt-oss-20b:
    - {method: eagle3, draft: RedHatAI/gpt-oss-20b-speculator.eagle3, source: vLLM recipe}
  openbmb/MiniCPM-OCR-1.0:
    - {method: dspark, draft: openbmb/MiniCPM-OCR-1.0-DSpark, source: vLLM recipe}
  openbmb/MiniCPM5-15B-A2.5B:
    - {method: dspark, draft: openbmb/MiniCPM5-15B-A2.5B-DSpark, source: vLLM recipe}
  poolside/Laguna-S-2.1:
    - {method: dflash, draft: poolside/Laguna-S-2.1-DFlash, source: vLLM recipe}
  poolside/Laguna-XS-2.1:
    - {method: dflash, draft: poolside/Laguna-XS-2.1-DFlash, source: vLLM recipe}
  poolside/Laguna-XS.2:
    - {method: dflash, draft: poolside/Laguna-XS.2-speculator.dflash, source: vLLM recipe}
  Qwen/Qwen3-1.7B:
    - {method: eagle3, draft: AngelSlim/Qwen3-1.7B_eagle3, source: vLLM docs}
  Qwen/Qwen3-235B-A22B-Instruct-2507:
    - {method: eagle3, draft: RedHatAI/Qwen3-235B-A22B-Instruct-2507-speculator.eagle3, source: vLLM recipe}
  Qwen/Qwen3-32B:
    - {method: eagle3, draft: RedHatAI/Qwen3-32B-speculator.eagle3, source: vLLM recipe}
  Qwen/Qwen3-4B:
    - {method: draft_model, draft: amd/PARD-Qwen3-0.6B, source: vLLM docs}
  Qwen/Qwen3-4B-Thinking-2507:
    - {method: draft_model, draft: Qwen/Qwen3-0.6B, source: vLLM docs}
  Qwen/Qwen3-8B:
    - {method: eagle3, draft: RedHatAI/Qwen3-8B-Thinking-speculator.eagle3, source: AMD study}
    - method: dflash
      draft: z-lab/Qwen3-8B-DFlash-b16
      source: AMD study
      rocm: {server_args: {max-num-batched-tokens: 16384}}
    - method: dspark
      draft: deepseek-ai/dspark_qwen3_8b_block7
      source: AMD study
      rocm: {server_args: {max-num-batched-tokens: 16384}}
    - {method: draft_model, draft: Qwen/Qwen3-0.6B, source: vLLM docs}
    - {method: draft_model, draft: amd/PARD-Qwen3-0.6B, source: vLLM docs}
  Qwen/Qwen3-VL-235B-A22B-Instruct-FP8:
    - {method: eagle3, draft: RedHatAI/Qwen3-VL-235B-A22B-Instruct-speculator.eagle3, source: vLLM recipe}
  Qwen/Qwen3.5-122B-A10B:
    - {method: dflash, draft: z-lab/Qwen3.5-122B-A10B-DFlash, source: AMD study}
  Qwen/Qwen3.5-27B:
    - {method: dflash, draft: z-lab/Qwen3.5-27B-DFlash, source: AMD study}
  Qwen/Qwen3.5-397B-A17B:
    - {method: dflash, draft: RedHatAI/Qwen3.5-397B-A17B-speculator.dflash, source: vLLM recipe}
  Qwen/Qwen3.6-27B:
    - {method: dflash, draft: z-lab/Qwen3.6-27B-DFlash, source: AMD study}
  Qwen/Qwen3.6-35B-A3B:
    - {method: dflash, draft: z-lab/Qwen3.6-35B-A3B-DFlash, source: AMD study}
    - method: mtp
      source: AMD study
      rocm: {options: {moe_backend: triton}}
    - {method: dspark, draft: RedHatAI/Qwen3.6-35B-A3B-speculator.dspark, source: vLLM recipe}
  Qwen/Qwen3.8-27B:
    - {method: dflash, draft: incoai/Qwen3.8-27B-DFlash2, source: vLLM recipe}
    - {method: dflash, draft: tencent/Qwen3.8-27B-DSpine-b16, source: vLLM docs}
    - {method: dspark, draft: RedHatAI/Qwen3.8-27B-speculator.dspark, source: vLLM recipe}
  reflection/Beam-1.0-501B-A23B:
    - {method: dflash, draft: reflection/Beam-1.0-501B-A23B-DFlash2, source: vLLM recipe}
  ricursiveAI/Ripple-65B-Preview:
    - {method: dflash, draft: ricursiveAI/Ripple-65B-Preview-DFlash2, source: vLLM recipe}
  thinkingmachines/Inkling-2-Mini:
    - {method: dspark, source: vLLM recipe}
  thinkingmachines/Inkling-2-Small:
    - {method: dspark, source: vLLM recipe}
  XiaomiMiMo/MiMo-V2.5-Pro-FP4-DFlash:
    - {method: dflash, options: {subfolder: dflash}, source: vLLM docs}
  XiaomiMiMo/MiMo-V2.6-Flash-MOPD:
    - {method: dflash, options: {subfolder: dflash}, source: vLLM recipe}
  XiaomiMiMo/MiMo-V2.6-Flash-RL:
    - {method: dflash, options: {subfolder: dflash}, source: vLLM recipe}
  XiaomiMiMo/MiMo-V2.6-Pro-MOPD:
    - {method: dflash, options: {subfolder: dflash}, source: vLLM recipe}
  XiaomiMiMo/MiMo-V2.6-Pro-RL:
    - {method: dflash, options: {subfolder: dflash}, source: vLLM recipe}
  zai-org/GLM-5.2-FP8:
    - {method: dspark, draft: RedHatAI/GLM-5.2-speculator.dspark, source: vLLM recipe}
  zai-org/GLM-5.3:
    - method: dflash
      draft: incoai/GLM-5.3-DFlash2
      source: vLLM recipe
      rocm: {unsupported: true}
    - {method: dspark, draft: RedHatAI/GLM-5.3-speculator.dspark, source: vLLM recipe}
  zai-org/GLM-5.3-Flash:
    - method: dflash
      draft: incoai/GLM-5.3-Flash-DFlash2
      source: vLLM recipe
      rocm: {unsupported: true}
