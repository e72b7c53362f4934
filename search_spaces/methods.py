"""The speculative methods. A new one is one entry of METHODS."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from spectune.search_spaces import lengths, rocm
from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.options import option_faults
from spectune.search_spaces.runner import Options, Speculation, uses_v2
from spectune.search_spaces.runtime import ALWAYS, Span, since, until

#: Gives a change of options that is worth a launch if vLLM can run it, or None.
Variant = Callable[[Speculation], Options | None]

MAX_VARIANTS = 2


def _other_lookup(speculation: Speculation) -> Options:
    # V2 pays for K tokens even without a match, so any guess helps; V1 pays only for a match.
    shortest, longest = (1, 4) if uses_v2(speculation) else (3, 6)
    return {"prompt_lookup_min": shortest, "prompt_lookup_max": longest}


def _sampled_drafts(speculation: Speculation) -> Options | None:
    # On a CPU, V1 has only stand-ins for the kernels that sample.
    if speculation.runtime.greedy or (speculation.runtime.platform == "cpu" and not uses_v2(speculation)):
        return None
    sampled = {"draft_sample_method": "probabilistic"}
    in_blocks = {**sampled, "rejection_sample_method": "block"}
    return in_blocks if _runs(speculation, in_blocks) else sampled


def _adaptive(releases: Span) -> Variant:
    change = {"enable_adaptive_verification": True}
    return lambda speculation: change if speculation.runtime.has(releases) else None


def _unsharded_draft(speculation: Speculation) -> Options | None:
    return {"draft_tensor_parallel_size": 1} if speculation.runtime.is_parallel("tensor") else None


def _repeats_ngram(speculation: Speculation) -> str | None:
    return "it runs the same kernel as ngram in this vLLM" if uses_v2(speculation) else None


def _needs_arctic(speculation: Speculation) -> str | None:
    is_separate = speculation.runtime.has(until(33))
    return "it needs the arctic-inference package before vLLM 0.34" if is_separate else None


@dataclass(frozen=True)
class Method:
    lengths: Callable[[Speculation], lengths.Lengths]
    #: Whether it takes a draft checkpoint; "optional" if the target can carry the draft itself.
    draft: Literal["none", "optional", "required"]
    #: How it drafts, which sets what the search expects of its costs.
    style: Literal["sequential", "standalone", "block", "lookup"] = "sequential"
    releases: Span = ALWAYS
    #: It reads the target's hidden states, so it fits only the target that it was trained on.
    is_head: bool = False
    options: Options = field(default_factory=dict)
    #: Most promising first.
    variants: tuple[Variant, ...] = ()
    #: Why it is left out unless it is asked for by name.
    doubt: Callable[[Speculation], str | None] = lambda _: None
    #: Whether K can follow the batch size on runner V1 too.
    schedules_on_v1: bool = True


_LOOKUP = {"prompt_lookup_min": 2, "prompt_lookup_max": 4}
_HEAD_VARIANTS = (_sampled_drafts, _adaptive(ALWAYS))

METHODS: Mapping[str, Method] = {
    "mtp": Method(lengths.mtp_lengths, "optional", is_head=True, variants=_HEAD_VARIANTS),
    "eagle3": Method(lengths.sequential_lengths, "required", is_head=True, variants=_HEAD_VARIANTS),
    "dflash": Method(lengths.dflash_lengths, "required", "block", is_head=True, variants=_HEAD_VARIANTS),
    "dspark": Method(
        lengths.dspark_lengths, "optional", "block", since(25), is_head=True, variants=_HEAD_VARIANTS
    ),
    "eagle": Method(lengths.sequential_lengths, "required", is_head=True, variants=_HEAD_VARIANTS),
    "draft_model": Method(
        lengths.sequential_lengths,
        "required",
        "standalone",
        variants=(_sampled_drafts, _unsharded_draft, _adaptive(since(32))),
    ),
    "ngram": Method(lengths.lookup_lengths, "none", "lookup", options=_LOOKUP, variants=(_other_lookup,)),
    "ngram_gpu": Method(
        lengths.lookup_lengths,
        "none",
        "lookup",
        options=_LOOKUP,
        variants=(_other_lookup,),
        doubt=_repeats_ngram,
        schedules_on_v1=False,
    ),
    "suffix": Method(
        lengths.lookup_lengths,
        "none",
        "lookup",
        variants=(_adaptive(since(36)),),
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


def drafting_style(drafter: Drafter) -> str:
    """Also for a deployment's own drafter, whose method may be none of METHODS."""
    if drafter.options.get("parallel_drafting"):
        return "block"
    method = METHODS.get(drafter.method)
    return method.style if method else "sequential"


def variants_for(speculation: Speculation) -> tuple[Options, ...]:
    changes = filter(None, (variant(speculation) for variant in METHODS[speculation.method].variants))
    new = (change for change in changes if speculation.with_options(change) != speculation)
    return tuple(change for change in new if _runs(speculation, change))[:MAX_VARIANTS]


def _runs(speculation: Speculation, change: Options) -> bool:
    return not any(option_faults(speculation.with_options(change)))


def fallbacks_for(speculation: Speculation) -> tuple[Options, ...]:
    """The draft's other attention backends on ROCm."""
    method, runtime = METHODS[speculation.method], speculation.runtime
    if runtime.platform != "rocm" or method.draft == "none":
        return ()
    backends = rocm.draft_backends(speculation.head, runtime, causal=method.style != "block")
    # Whether a draft inherits the target's backend depends on the runner, so then none is ruled out.
    unset = None if runtime.server_args.get("attention-backend") else next(iter(backends), None)
    current = str(speculation.options.get("attention_backend", unset)).upper()
    backends.sort(key=lambda backend: not backend.startswith("TRITON"))  # The usual cure comes first.
    return tuple({"attention_backend": backend} for backend in backends if backend != current)


def refuse_lossy(speculative_config: Options) -> None:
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
