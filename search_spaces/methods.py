"""The speculative methods. A new one is one entry of METHODS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from spectune.search_spaces import lengths
from spectune.search_spaces.configs import Config, find
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.runtime import OLDEST, Release, Runtime

Options = Mapping[str, Any]
#: Gives a change of options that is worth a launch on this runtime, or None.
Variant = Callable[[Runtime], Options | None]

#: Keys of vLLM's speculative config that a drafter's options may hold, by the release that added them.
OPTIONS: Mapping[str, Release] = {
    **dict.fromkeys(
        (
            *("attention_backend", "draft_load_config", "draft_sample_method", "draft_tensor_parallel_size"),
            *("enforce_eager", "max_model_len", "moe_backend", "prompt_lookup_max", "prompt_lookup_min"),
            *("quantization", "rejection_sample_method", "suffix_decoding_max_cached_requests"),
            *("suffix_decoding_max_spec_factor", "suffix_decoding_max_tree_depth"),
            *("suffix_decoding_min_token_prob", "use_local_argmax_reduction"),
        ),
        OLDEST,
    ),
    "kv_cache_dtype": (0, 26),
    **dict.fromkeys(("dspark_draft_topk", "enable_adaptive_verification"), (0, 28)),
    "index_share_for_mtp_iteration": (0, 29),
    **dict.fromkeys(("draft_lm_head_quantization", "xpress_topc"), (0, 33)),
    **dict.fromkeys(("draft_decode_context_parallel_size", "suffix_decoding_corpus_tokens"), (0, 34)),
    **dict.fromkeys(("draft_enable_eplb", "prefill_context_kv_only", "subfolder"), (0, 35)),
    **dict.fromkeys(("draft_temperature_scale", "prefill_skip_draft_verification"), (0, 36)),
}
BLOCK_REJECTION_SINCE: Release = (0, 25)
MAX_VARIANTS = 2


def _other_lookup(runtime: Runtime) -> Options:
    # V2 pays for K tokens even without a match, so any guess helps; V1 pays only for a match.
    shortest, longest = (1, 4) if runtime.uses_runner_v2 else (3, 6)
    return {"prompt_lookup_min": shortest, "prompt_lookup_max": longest}


def _sampled_drafts(runtime: Runtime) -> Options | None:
    if runtime.greedy or not runtime.on_gpu:
        return None
    # Only runner V2 has block rejection.
    block = {"rejection_sample_method": "block"} if runtime.uses_runner_v2 else {}
    return {"draft_sample_method": "probabilistic", **block}


def _adaptive_since(release: Release) -> Variant:
    def adaptive(runtime: Runtime) -> Options | None:
        possible = (
            runtime.release >= release
            and runtime.on_gpu
            and runtime.env.get("VLLM_USE_V2_MODEL_RUNNER") != "0"
            and not runtime.is_parallel("pipeline")
            and not any(runtime.server_args.get(flag) for flag in ("enforce-eager", "enable-lora"))
        )
        return {"enable_adaptive_verification": True} if possible else None

    return adaptive


def _unsharded_draft(runtime: Runtime) -> Options | None:
    # V1 refuses a size other than the target's, and the loaders of draft heads ignore it.
    possible = runtime.uses_runner_v2 and runtime.is_parallel("tensor")
    return {"draft_tensor_parallel_size": 1} if possible else None


def _repeats_ngram(runtime: Runtime) -> str | None:
    return "it runs the same kernel as ngram in this vLLM" if runtime.uses_runner_v2 else None


def _needs_arctic(runtime: Runtime) -> str | None:
    return "it needs the arctic-inference package before vLLM 0.34" if runtime.release < (0, 34) else None


@dataclass(frozen=True)
class Method:
    lengths: Callable[[Config], lengths.Lengths]
    #: Whether it takes a draft checkpoint; "optional" if the target can carry the draft itself.
    draft: Literal["none", "optional", "required"]
    #: How it drafts, which sets what the search expects of its costs.
    style: Literal["sequential", "standalone", "block", "lookup"] = "sequential"
    since: Release = OLDEST
    needs_gpu: bool = False
    #: It reads the target's hidden states, so it fits only the target that it was trained on.
    is_head: bool = False
    options: Options = field(default_factory=dict)
    #: Most promising first.
    variants: tuple[Variant, ...] = ()
    #: Why it is left out unless it is asked for by name.
    doubt: Callable[[Runtime], str | None] = lambda _: None
    #: Whether K can follow the batch size on runner V1 too.
    schedules_on_v1: bool = True


_LOOKUP = {"prompt_lookup_min": 2, "prompt_lookup_max": 4}
_HEAD_VARIANTS = (_sampled_drafts, _adaptive_since((0, 30)))

METHODS: Mapping[str, Method] = {
    "mtp": Method(lengths.mtp_lengths, "optional", is_head=True, variants=_HEAD_VARIANTS),
    "eagle3": Method(lengths.sequential_lengths, "required", is_head=True, variants=_HEAD_VARIANTS),
    "dflash": Method(lengths.dflash_lengths, "required", "block", is_head=True, variants=_HEAD_VARIANTS),
    "dspark": Method(
        lengths.dspark_lengths,
        "optional",
        "block",
        since=(0, 25),
        needs_gpu=True,
        is_head=True,
        variants=(_sampled_drafts, _adaptive_since((0, 28))),
    ),
    "eagle": Method(lengths.sequential_lengths, "required", is_head=True, variants=_HEAD_VARIANTS),
    "draft_model": Method(
        lengths.sequential_lengths,
        "required",
        "standalone",
        variants=(_sampled_drafts, _unsharded_draft, _adaptive_since((0, 32))),
    ),
    "ngram": Method(lengths.lookup_lengths, "none", "lookup", options=_LOOKUP, variants=(_other_lookup,)),
    "ngram_gpu": Method(
        lengths.lookup_lengths,
        "none",
        "lookup",
        needs_gpu=True,
        options=_LOOKUP,
        variants=(_other_lookup,),
        doubt=_repeats_ngram,
        schedules_on_v1=False,
    ),
    "suffix": Method(
        lengths.lookup_lengths,
        "none",
        "lookup",
        variants=(_adaptive_since((0, 36)),),
        doubt=_needs_arctic,
        schedules_on_v1=False,
    ),
}


def canonical_method(name: str) -> str:
    """Today's name for a method, however it is spelt, or for a deprecated alias such as deepseek_mtp."""
    name = name.strip("[] ").lower().replace("eagle-3", "eagle3").replace("-", "_")
    return "mtp" if name.endswith("_mtp") else name


def known_method(name: str) -> str:
    method = canonical_method(name)
    if method not in METHODS:
        raise SpaceError(f"Unknown method {name!r}. Choose from: {', '.join(METHODS)}.")
    return method


def variants_for(method: str, options: Options, runtime: Runtime) -> tuple[Options, ...]:
    changes = (variant(runtime) for variant in METHODS[method].variants)
    return tuple(change for change in changes if change and {**options, **change} != options)[:MAX_VARIANTS]


def fallbacks_for(method: str, options: Options, config: Config, runtime: Runtime) -> tuple[Options, ...]:
    """The draft's other attention backends on ROCm."""
    if runtime.platform != "rocm" or METHODS[method].draft == "none" or find(config, "index_topk"):
        return ()  # Sparse attention has one backend.
    # In vLLM's order of preference. ROCM_AITER_UNIFIED_ATTN cannot run a non-causal draft.
    if find(config, "kv_lora_rank"):
        aiter = runtime.env.get("VLLM_ROCM_USE_AITER", "").lower() in ("1", "true")
        backends = ["ROCM_AITER_MLA", "TRITON_MLA"] if aiter else ["TRITON_MLA", "ROCM_AITER_MLA"]
    else:
        backends = ["ROCM_ATTN", "TRITON_ATTN", "ROCM_AITER_FA"]
    # Whether a draft inherits the target's backend depends on the runner, so then none is ruled out.
    unset = None if runtime.server_args.get("attention-backend") else backends[0]
    current = str(options.get("attention_backend", unset)).upper()
    backends.sort(key=lambda backend: not backend.startswith("TRITON"))  # The usual cure comes first.
    return tuple({"attention_backend": backend} for backend in backends if backend != current)


def refuse_lossy(speculative_config: Mapping[str, Any]) -> None:
    rejection = str(speculative_config.get("rejection_sample_method")).lower()
    lossy = [
        key
        for key, value in speculative_config.items()
        if key.startswith(("synthetic_", "fly_")) and value is not None
    ]
    if rejection in ("synthetic", "fly"):
        lossy.insert(0, f"rejection_sample_method: {rejection}")
    if lossy:
        raise SpaceError(
            f"The speculative config sets {', '.join(lossy)}. That keeps tokens which the model would "
            "reject, so it changes what the model says and its speed cannot be compared. Remove it."
        )
