# The AITER switches and attention backend in the AMD overrides of vLLM 0.36's recipes (recipes/models/
# in its source distribution): for all AMD GPUs, for MI300X (gfx942) and for MI355X (gfx950). Other
# settings are left out; some, such as quantised all-reduce, change the model's output.
# A model's quantised copies share its entry unless they have their own, listed after it. An empty entry
# keeps the settings of one copy from the others.
ByteDance-Seed/Seed-OSS-36B-Instruct:
  all: {VLLM_ROCM_USE_AITER: '1'}
IFM/Jais-3-375B-A23B:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
IFM/K2-Horizon-375B-A23B:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
MiniMaxAI/MiniMax-M2.1:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
MiniMaxAI/MiniMax-M2.5:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
MiniMaxAI/MiniMax-M2.7:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
MiniMaxAI/MiniMax-M2:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
MiniMaxAI/MiniMax-M3.1-Flash:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
amd/MiniMax-M3.1-Flash-Quark-MXFP4:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '0', VLLM_ROCM_USE_AITER_MOE: '1'}
MiniMaxAI/MiniMax-M3:
  all: {VLLM_ROCM_USE_AITER_MOE: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1', attention-backend: TRITON_ATTN}
MiniMaxAI/MiniMax-M3-MXFP8:
  all: {VLLM_ROCM_USE_AITER_MOE: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1', attention-backend: TRITON_ATTN}
  gfx942: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MHA: '0'}
  gfx950: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
Qwen/Qwen2.5-VL-72B-Instruct:
  all: {VLLM_ROCM_USE_AITER: '1'}
Qwen/Qwen3-ASR-1.7B:
  all: {VLLM_ROCM_USE_AITER: '1'}
Qwen/Qwen3-Coder-480B-A35B-Instruct:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
Qwen/Qwen3-VL-235B-A22B-Instruct:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MHA: '1'}
Qwen/Qwen3.5-122B-A10B:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
Qwen/Qwen3.6-27B:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
Qwen/Qwen3.6-35B-A3B:
  all: {VLLM_ROCM_USE_AITER: '1'}
Qwen/Qwen3.8-27B: {}
Qwen/Qwen3.8-27B-FP8:
  gfx942: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
Qwen/Qwen3.8-Flash-Next: {}
amd/Qwen3.8-Flash-Next-Quark-MXFP4:
  gfx950: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
Qwen/Qwen4-35B-A3B:
  all: {VLLM_ROCM_USE_AITER: '1'}
hygon/Qwen4-35B-A3B-channel-w8a8-slimquant:
  all: {VLLM_ROCM_USE_AITER: '1'}
XiaomiMiMo/MiMo-V2-Flash:
  all: {VLLM_ROCM_USE_AITER: '0'}
XiaomiMiMo/MiMo-V2.6-Flash-RL:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
  gfx942: {attention-backend: ROCM_AITER_UNIFIED_ATTN}
XiaomiMiMo/MiMo-V2.6-Flash-MOPD:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
  gfx942: {attention-backend: ROCM_AITER_UNIFIED_ATTN}
XiaomiMiMo/MiMo-V2.6-Pro-RL:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
XiaomiMiMo/MiMo-V2.6-Pro-MOPD:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
Zyphra/ZAYA1.5-8B-Diffusion:
  all: {VLLM_ROCM_USE_AITER: '1'}
autotrust/JEV-27B-VL:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
baidu/ERNIE-4.5-21B-A3B-PT:
  all: {VLLM_ROCM_USE_AITER: '1'}
baidu/ERNIE-4.5-300B-A47B-PT:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-OCR:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-R1:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-R1-0528:
  all: {VLLM_ROCM_USE_AITER: '1'}
amd/DeepSeek-R1-0528-MXFP4-MTP-MoEFP4:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V3.1:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1'}
deepseek-ai/DeepSeek-V3.2-Exp:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1'}
deepseek-ai/DeepSeek-V3:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V3-0324:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V4-Flash-Vision-Exp:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V4-Flash:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V4-Flash-0731:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V4-Flash-DSpark:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V4-Pro:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V4-Pro-0813:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V4-Pro-DSpark:
  all: {VLLM_ROCM_USE_AITER: '1'}
deepseek-ai/DeepSeek-V4.1-Flash:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1'}
deepseek-ai/DeepSeek-V4.1-Flash-1017:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1'}
deepseek-ai/DeepSeek-V4.1-Flash-1214:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1'}
inclusionAI/Ling-2.6-1T:
  all: {VLLM_ROCM_USE_AITER: '1'}
inclusionAI/Ling-2.6-flash:
  all: {VLLM_ROCM_USE_AITER: '1'}
inclusionAI/Ling-3.0-flash:
  all: {VLLM_ROCM_USE_AITER: '1'}
inclusionAI/Ling-3.1-flash:
  all: {VLLM_ROCM_USE_AITER: '1'}
inclusionAI/Ring-2.6-1T:
  all: {VLLM_ROCM_USE_AITER: '1'}
internlm/Intern-S1:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '0'}
jinaai/jina-reranker-m0:
  all: {VLLM_ROCM_USE_AITER: '1'}
meta-llama/Llama-3.1-8B-Instruct:
  all: {VLLM_ROCM_USE_AITER: '1'}
meta-llama/Llama-3.3-70B-Instruct:
  all: {VLLM_ROCM_USE_AITER: '1'}
meta-llama/Llama-4-Scout-17B-16E-Instruct:
  all: {VLLM_ROCM_USE_AITER: '1'}
meta-models/Muse-Glimmer-30B:
  all: {VLLM_ROCM_USE_AITER: '1'}
  gfx942: {attention-backend: ROCM_AITER_FA}
  gfx950: {attention-backend: ROCM_AITER_FA}
RedHatAI/Muse-Glimmer-30B-FP8-block:
  all: {VLLM_ROCM_USE_AITER: '1'}
meta-models/Muse-Spark-Open-816B-A42B:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_FA}
mindlab-research/Macaron-V1-Coding-Venti:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
mistralai/Ministral-3-14B-Instruct-2512:
  all: {VLLM_ROCM_USE_AITER: '1'}
mistralai/Ministral-3-8B-Instruct-2512:
  all: {VLLM_ROCM_USE_AITER: '1'}
mistralai/Ministral-3-3B-Instruct-2512:
  all: {VLLM_ROCM_USE_AITER: '1'}
mistralai/Ministral-3-8B-Reasoning-2512:
  all: {VLLM_ROCM_USE_AITER: '1'}
mistralai/Ministral-3-3B-Reasoning-2512:
  all: {VLLM_ROCM_USE_AITER: '1'}
mistralai/Ministral-3-14B-Reasoning-2512:
  all: {VLLM_ROCM_USE_AITER: '1'}
mistralai/Mistral-Large-3-675B-Instruct-2512:
  all: {VLLM_ROCM_USE_AITER: '1'}
mistralai/Mistral-Large-4-1T-A52B:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_TRITON_SPARSE_MLA: '1'}
mistralai/Mistral-Medium-3.5-128B:
  all: {VLLM_ROCM_USE_AITER: '1'}
mistralai/Mistral-Small-4-119B-2603:
  all: {VLLM_ROCM_USE_AITER: '1'}
moonshotai/Kimi-K2.5:
  all: {VLLM_ROCM_USE_AITER: '1'}
moonshotai/Kimi-K2.6:
  all: {VLLM_ROCM_USE_AITER: '1'}
moonshotai/Kimi-K2.7-Code:
  all: {VLLM_ROCM_USE_AITER: '1'}
moonshotai/Kimi-K3.1-Pro:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE_SITUV2: '1'}
moonshotai/Kimi-K3:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE_SITUV2: '1'}
openai/gpt-oss-120b:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
amd/gpt-oss-120b-w-mxfp4-a-fp8:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
openai/gpt-oss-20b:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
reflection/Beam-1.0-501B-A23B:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
ricursiveAI/Ripple-65B-Preview:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_UNIFIED_ATTN}
stepfun-ai/Step-3.5-Flash:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '0'}
stepfun-ai/Step-5-Preview:
  all: {VLLM_ROCM_USE_AITER: '1'}
tencent/Hunyuan-A13B-Instruct:
  all: {VLLM_ROCM_USE_AITER: '1'}
tencent/Hy3-preview:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1', VLLM_ROCM_USE_AITER_MHA: '1', VLLM_ROCM_USE_AITER_RMSNORM: '1', VLLM_ROCM_USE_AITER_LINEAR: '1'}
tencent/Hy3:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '0', VLLM_ROCM_USE_AITER_MHA: '1', VLLM_ROCM_USE_AITER_RMSNORM: '1', VLLM_ROCM_USE_AITER_LINEAR: '1', attention-backend: ROCM_AITER_FA}
tencent/Hy4-flash:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_TRITON_SPARSE_MLA: '1'}
tencent/Hy4-preview:
  all: {VLLM_ROCM_USE_AITER: '1'}
tencent/Hy4:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_TRITON_SPARSE_MLA: '1', attention-backend: ROCM_AITER_MLA_SPARSE}
EmbeddedLLM/Inkling-Small-MXFP4:
  gfx942: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1'}
  gfx950: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1'}
RedHatAI/Inkling-Small-FP8-dynamic: {}
thinkingmachines/Inkling: {}
lightseekorg/Inkling-MXFP4:
  gfx942: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1'}
  gfx950: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_MOE: '1'}
zai-org/GLM-4.5V:
  all: {VLLM_ROCM_USE_AITER: '1'}
zai-org/GLM-4.6V:
  all: {VLLM_ROCM_USE_AITER: '1'}
zai-org/GLM-5.1:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
amd/GLM-5.1-MXFP4:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
  gfx950: {VLLM_ROCM_USE_AITER_FP8BMM: '0', VLLM_ROCM_USE_AITER_FP4BMM: '0', VLLM_ROCM_USE_AITER_RMSNORM: '0'}
zai-org/GLM-5.2:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
amd/GLM-5.2-MXFP4:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
  gfx950: {VLLM_ROCM_USE_AITER_FP8BMM: '0', VLLM_ROCM_USE_AITER_FP4BMM: '0'}
zai-org/GLM-5.3-Flash:
  all: {VLLM_ROCM_USE_AITER: '1', attention-backend: ROCM_AITER_MLA_SPARSE}
  gfx950: {VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1', VLLM_ROCM_USE_AITER_TRITON_SPARSE_MLA: '1'}
zai-org/GLM-5.3:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
zai-org/GLM-5:
  all: {VLLM_ROCM_USE_AITER: '1', VLLM_ROCM_USE_AITER_FUSION_SHARED_EXPERTS: '1'}
