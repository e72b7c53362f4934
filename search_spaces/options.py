"""The keys of vLLM's speculative config that a drafter may set, and when vLLM refuses them."""

from collections.abc import Iterator, Mapping

from spectune.search_spaces.drafts import PARALLEL_DRAFTING
from spectune.search_spaces.graphs import graph_mode
from spectune.search_spaces.runner import Speculation, runner_fault, uses_v2
from spectune.search_spaces.runtime import ALWAYS, Span, since

OPTIONS: Mapping[str, Span] = {
    **dict.fromkeys(
        (
            *("attention_backend", "draft_load_config", "draft_sample_method", "draft_tensor_parallel_size"),
            *("enforce_eager", "max_model_len", "moe_backend", "parallel_drafting", "prompt_lookup_max"),
            *("prompt_lookup_min", "quantization", "rejection_sample_method"),
            *("suffix_decoding_max_cached_requests", "suffix_decoding_max_spec_factor"),
            *("suffix_decoding_max_tree_depth", "suffix_decoding_min_token_prob"),
            "use_local_argmax_reduction",
        ),
        ALWAYS,
    ),
    "kv_cache_dtype": since(26),
    **dict.fromkeys(("dspark_draft_topk", "enable_adaptive_verification"), since(28)),
    "index_share_for_mtp_iteration": since(29),
    **dict.fromkeys(("draft_lm_head_quantization", "xpress_topc"), since(33)),
    **dict.fromkeys(("draft_decode_context_parallel_size", "suffix_decoding_corpus_tokens"), since(34)),
    **dict.fromkeys(("draft_enable_eplb", "prefill_context_kv_only", "subfolder"), since(35)),
    **dict.fromkeys(("draft_temperature_scale", "prefill_skip_draft_verification"), since(36)),
}
BLOCK_REJECTION = since(25)


def option_faults(speculation: Speculation) -> Iterator[str | None]:
    """Why this vLLM, or the model runner that they lead to, cannot run these options."""
    method, options, runtime = speculation.method, speculation.options, speculation.runtime
    yield from (runtime.lacks(key, OPTIONS[key]) for key in options)
    if options.get("rejection_sample_method") == "block":
        yield runtime.lacks("block rejection", BLOCK_REJECTION)
    if options.get("parallel_drafting") and method not in ("dflash", "dspark"):
        yield runtime.lacks("parallel drafting (PARD, P-EAGLE)", PARALLEL_DRAFTING)
    yield runner_fault(speculation)
    if options.get("enable_adaptive_verification"):
        yield from _adaptive_faults(speculation)
    target_size = str(runtime.server_args.get("tensor-parallel-size", 1))
    allowed = {target_size} if method == "draft_model" and not uses_v2(speculation) else {"1", target_size}
    if str(options.get("draft_tensor_parallel_size", target_size)) not in allowed:
        yield f"draft_tensor_parallel_size must be {' or '.join(sorted(allowed))} in this deployment"


def _adaptive_faults(speculation: Speculation) -> Iterator[str | None]:
    runtime = speculation.runtime
    if speculation.method != "dspark":
        yield runtime.lacks(f"adaptive verification of {speculation.method}", since(30))
        if speculation.options.get("use_local_argmax_reduction"):
            yield "adaptive verification does not go with use_local_argmax_reduction"
    if not graph_mode(runtime).startswith("FULL"):
        yield "adaptive verification needs full GPU graphs, which this deployment does not capture"
    if runtime.is_parallel("pipeline"):
        yield "adaptive verification does not go with pipeline parallelism"
    if runtime.server_args.get("enable-lora"):
        yield runtime.lacks("adaptive verification with LoRA", since(36))
