"""Which of vLLM's two model runners a launch gets, and what that runner cannot do."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from spectune.search_spaces import drafts
from spectune.search_spaces.configs import Config, architecture, at, count, find
from spectune.search_spaces.drafter import SCHEDULE_KEY
from spectune.search_spaces.runtime import ALWAYS, Runtime, Span, between, since, until

Options = Mapping[str, Any]

SWITCH = "VLLM_USE_V2_MODEL_RUNNER"
_ONLY_V2 = since(34)
_METHODS_ON_V2 = {"draft_model": since(31), "ngram": since(32), "ngram_gpu": since(32), "suffix": _ONLY_V2}
_FLAGS_NOT_ON_V2: Mapping[str, Span] = {
    "ec-transfer-config": until(27),
    "enable-return-routed-experts": until(27),
    "enable-prompt-embeds": until(28),
    "kv-sharing-fast-prefill": until(29),
    "logits-processors": until(30),
    "enable-elastic-ep": until(31),
    "enable-dbo": until(33),
}
#: Until 0.28 these get V2 unasked, and from 0.25 so does every dense model with plain attention.
V2_MODELS: Mapping[str, Span] = {
    **dict.fromkeys(("LlamaForCausalLM", "MistralForCausalLM", "Qwen3ForCausalLM"), until(24)),
    **dict.fromkeys(("DeepseekV2ForCausalLM", "GraniteMoeForCausalLM", "Qwen2MoeForCausalLM"), until(28)),
    **dict.fromkeys(("InklingForCausalLM", "InklingForConditionalGeneration"), since(26)),
    "LongcatFlashNgramForCausalLM": since(26),
    "KimiK3ForConditionalGeneration": since(27),
    "DeepseekV4ForCausalLM": since(28),
}
V1_MODELS_ON_ROCM: Mapping[str, Span] = {
    "KimiK3ForConditionalGeneration": between(27, 27),
    "DeepseekV4ForCausalLM": between(28, 31),
    "DeepseekV32ForCausalLM": between(29, 31),
    "GlmMoeDsaForCausalLM": between(30, 31),
}


@dataclass(frozen=True)
class Speculation:
    """A speculative config where it would run."""

    method: str
    runtime: Runtime
    options: Options = field(default_factory=dict)
    #: The config of the draft checkpoint, if there is one.
    draft: Config = field(default_factory=dict)

    @property
    def head(self) -> Config:
        """The config that describes what drafts: the draft's, or the model's if it has the head itself."""
        return self.draft or self.runtime.model

    def with_options(self, changes: Options) -> "Speculation":
        return replace(self, options={**self.options, **changes})


def uses_v2(speculation: Speculation) -> bool:
    return _why_v1(speculation) is None


def runner_fault(speculation: Speculation) -> str | None:
    """Why the runner that it gets cannot run it."""
    runtime, why_v1 = speculation.runtime, _why_v1(speculation)
    if runtime.has(_ONLY_V2) and runtime.env.get(SWITCH, "1") != "1":
        return f"vLLM {runtime.vllm_version} has only model runner V2, and refuses {SWITCH}; unset it"
    if why_v1 is None:
        return next(_obstacles_to_v2(speculation), None)
    if speculation.method == "ngram_gpu" and runtime.platform == "cpu":
        return f"ngram_gpu needs a GPU or model runner V2, and {why_v1}"
    # V1 takes block rejection without a word, and rejects as it always does.
    block = "block rejection" if speculation.options.get("rejection_sample_method") == "block" else None
    need = next(_needs_for_v2(speculation), block)
    return need and f"{need} needs model runner V2, and {why_v1}"


def _why_v1(speculation: Speculation) -> str | None:
    runtime = speculation.runtime
    if runtime.has(_ONLY_V2):
        return None
    if SWITCH in runtime.env:
        return f"{SWITCH}=0 turns V2 off" if runtime.env[SWITCH].strip() == "0" else None
    if obstacle := next(_obstacles_to_v2(speculation), None):
        return obstacle
    if runtime.platform == "cpu" and not runtime.triton_on_cpu:
        return f"on a CPU, V2 needs triton-cpu; if this vLLM has it, set {SWITCH}=1"
    # In 0.29 and 0.30 vLLM keeps to the model's usual runner, and then refuses what needs the other.
    switches = not runtime.has(between(29, 30)) and any(_needs_for_v2(speculation))
    if switches or _model_gets_v2(runtime):
        return None
    return f"vLLM {runtime.vllm_version} runs this model on V1 unless you set {SWITCH}=1"


def _needs_for_v2(speculation: Speculation) -> Iterator[str]:
    method, draft, runtime = speculation.method, speculation.draft, speculation.runtime
    if method == "dspark":
        yield method
    if (head := drafts.head_of(method, draft)) and head.needs_v2:
        yield "this kind of draft"
    if method == "dflash" and drafts.mixes_attention(draft) and runtime.has(since(26)):
        yield "a draft with both sliding and full attention"
    for key in ("enable_adaptive_verification", "draft_lm_head_quantization"):
        if speculation.options.get(key):
            yield key
    if architecture(runtime.model).startswith("Step5") and runtime.has(since(33)):
        yield "this model"


def _obstacles_to_v2(speculation: Speculation) -> Iterator[str]:
    runtime = speculation.runtime
    if runtime.platform == "cpu" and runtime.triton_on_cpu is False:
        yield "on a CPU, V2 needs triton-cpu, which this vLLM does not have"
    for feature, releases in _features(speculation):
        if runtime.has(releases):
            yield f"in vLLM {runtime.vllm_version}, V2 does not support {feature}"
    if not runtime.has(_METHODS_ON_V2.get(speculation.method, ALWAYS)):
        yield f"in vLLM {runtime.vllm_version}, V2 does not support {speculation.method}"


def _features(speculation: Speculation) -> Iterator[tuple[str, Span]]:
    """What is in use that V2 has been without, and in which releases."""
    runtime, options = speculation.runtime, speculation.options
    flags = runtime.server_args
    yield from ((f"--{flag}", releases) for flag, releases in _FLAGS_NOT_ON_V2.items() if flags.get(flag))
    if str(flags.get("logprobs-mode")).endswith("_logits"):
        yield "this --logprobs-mode", until(25)
    if flags.get("mamba-cache-mode") == "all":
        yield "this --mamba-cache-mode", between(30, 31)
    if str(at(flags, "compilation-config", "mode")).upper() in ("1", "STOCK_TORCH_COMPILE"):
        yield "stock torch.compile", until(31)
    if at(flags, "compilation-config", "pass_config", "enable_sp") and runtime.is_parallel("tensor"):
        yield "sequence parallelism", until(31)
    if speculation.method == "eagle3" and runtime.is_parallel("pipeline"):
        yield "eagle3 with pipeline parallelism", until(29)
    if options.get("parallel_drafting") and speculation.method not in ("dflash", "dspark"):
        yield "parallel drafting", drafts.PARALLEL_DRAFTING
    if options.get(SCHEDULE_KEY):
        yield "a K for each batch size", until(24)


def _model_gets_v2(runtime: Runtime) -> bool:
    name = architecture(runtime.model)
    if runtime.platform == "rocm" and name in V1_MODELS_ON_ROCM and runtime.has(V1_MODELS_ON_ROCM[name]):
        return False
    if runtime.has(since(29)) or (name in V2_MODELS and runtime.has(V2_MODELS[name])):
        return True
    return runtime.has(since(25)) and _is_dense_with_plain_attention(runtime.model)


def _is_dense_with_plain_attention(model: Config) -> bool:
    experts = count(model, "num_experts", "moe_num_experts", "n_routed_experts", "num_local_experts")
    recurrent = find(
        model, "full_attention_interval", "hybrid_override_pattern", "mamba_d_state", "state_size"
    )
    layers = str(find(model, "layer_types"))
    return not (experts or recurrent or any(kind in layers for kind in ("linear_attention", "mamba", "conv")))
