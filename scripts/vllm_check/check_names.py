"""The methods, keys, values, flags and variables that spectune can give to vLLM."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args

from scripts.vllm_check.check_heads import head_probe
from scripts.vllm_check.engine import engine
from scripts.vllm_check.probes import Probe, disagreement, model
from scripts.vllm_check.release import Release
from spectune import search_spaces
from spectune.planning.deployment import REPLY_METRICS, REPLY_METRICS_RELEASES
from spectune.search_spaces import catalog, rocm
from spectune.search_spaces.drafter import SCHEDULE_KEY
from spectune.search_spaces.methods import METHODS, canonical_method
from spectune.search_spaces.options import BLOCK_REJECTION, OPTIONS, option_faults
from spectune.search_spaces.runner import Speculation
from spectune.search_spaces.space_file import read_space_file
from spectune.search_spaces.target import Target
from spectune.search_spaces.token_budget import FLAG

#: Added to launches or exports.
_LAUNCH_FLAGS = (
    "config",
    "host",
    "model",
    "port",
    "revision",
    "served-model-name",
    "speculative-config",
    FLAG,
)
_LAUNCH_KEYS = {"method", "model", "revision", "num_speculative_tokens", SCHEDULE_KEY}
_METHODS_LEFT_OUT = {
    *("extract_hidden_states", "custom_class"),  # One does not speculate, and the other runs the user's code.
    *("medusa", "mlp_speculator"),  # vLLM has retired them.
    *("dfly", "single_forward", "double_forward"),  # Each serves one family of models.
}
_KEYS_LEFT_OUT = {
    # vLLM fills these in, or refuses them.
    *("target_model_config", "target_parallel_config", "draft_model_config", "draft_parallel_config"),
    *("custom_method", "resolved_draft_num_redundant_experts", "tensor_parallel_size"),
    # These belong to remote code, or to methods that are left out.
    *("code_revision", "speculator_options"),
    # These were in a few releases, to work around faults or to join two vocabularies.
    *("disable_padded_drafter_batch", "disable_eagle_block_drop", "disable_lookahead_block_hashes"),
    "use_heterogeneous_vocab",
}
_LOSSY = ("synthetic", "fly")


def check(release: Release) -> Iterator[str]:
    yield from _methods_and_keys(release)
    yield from _variants(release)
    known = _known_names(release)
    for kind, name in sorted(set(_emitted(release))):
        if name not in known[kind]:
            yield f"spectune can use the {kind} {name}, which this release does not have"


def _literals(release: Release, name: str) -> set[str]:
    return set(get_args(engine(release).source.get(f"vllm.config.{name}")))


def _methods_and_keys(release: Release) -> Iterator[str]:
    methods = set(map(canonical_method, _literals(release, "speculative.SpeculativeMethod")))
    for name in sorted({*METHODS, *methods} - _METHODS_LEFT_OUT):
        listed = name in METHODS and release.has(METHODS[name].releases)
        yield from disagreement(f"the method {name}", listed, name in methods)
    keys = release.fields("config/speculative.py", "SpeculativeConfig")
    for key in sorted({*OPTIONS, *keys, *_LAUNCH_KEYS} - _KEYS_LEFT_OUT):
        listed = key in _LAUNCH_KEYS or (key in OPTIONS and release.has(OPTIONS[key]))
        yield from disagreement(f"the key {key}", listed, key in keys and not key.startswith(_LOSSY))
    ours = {"standard", *(["block"] if release.has(BLOCK_REJECTION) else [])}
    lossless = _literals(release, "speculative.RejectionSampleMethod") - {*_LOSSY}
    yield from disagreement("rejection methods", sorted(ours), sorted(lossless))
    needs_arctic = METHODS["suffix"].doubt(Speculation("suffix", release.runtime())) is not None
    yield from disagreement(
        "suffix needs Arctic", needs_arctic, "has_arctic" in release.read("config/speculative.py")
    )
    measures = "enable_extensible_kv_cache" in release.fields("config/cache.py", "CacheConfig")
    yield from disagreement("vLLM measures its memory", release.has(catalog.MEASURES_MEMORY), measures)


def _variants(release: Release) -> Iterator[str]:
    """vLLM's config takes each method with each of its variants and fallbacks."""
    heads = ("EagleLlamaForCausalLM", "Eagle3LlamaForCausalLM", "DFlashDraftModel", "Qwen3DSparkModel")
    probes = [*map(head_probe, (*heads, "Gemma4MTPModel")), Probe("draft_model", model())]
    probes += [Probe(name) for name, method in METHODS.items() if method.draft == "none"]
    for probe in probes:
        if drafter := probe.vetting(release.runtime(), named=True).drafter:
            for change in ({}, *drafter.variants, *drafter.fallbacks):
                options = {**drafter.options, **change}
                if Probe(probe.method, probe.draft, options=options).loaded(engine(release)) is None:
                    yield f"vLLM refuses {probe.method} with {options}"


def _emitted(release: Release) -> Iterator[tuple[str, str]]:
    """Pairs of a kind and a name."""
    yield from (("flag", flag) for flag in _LAUNCH_FLAGS)
    if release.runtime().has(REPLY_METRICS_RELEASES):
        yield "flag", REPLY_METRICS
    yield "draft_sample_method", "probabilistic"
    examples = Path(search_spaces.__file__).with_name("examples").glob("*.yaml")
    entries = [entry for example in examples for entry in read_space_file(example)]
    for gpu in ("gfx942", "gfx950"):
        runtime = release.runtime(architecture=gpu)
        for draft in ({}, {"kv_lora_rank": 1}):
            yield from (
                ("attention_backend", name) for name in rocm.draft_backends(draft, runtime, causal=True)
            )
        for name in catalog.load("catalog")["targets"]:
            entries += catalog.pairings(Target(name, None, "", {}), runtime)
        for name in catalog.load("amd_recipes"):
            advice = "".join(catalog.amd_advice(Target(name, None, "", {}), runtime))
            yield from (("variable", variable) for variable in re.findall(r"(\w+)=", advice))
            yield from (("attention_backend", b) for b in re.findall(r"--attention-backend (\w+)", advice))
    for entry in entries:
        if not any(option_faults(Speculation(str(entry.method), release.runtime(), entry.options))):
            for options in (entry.options, *(entry.variants or ())):
                yield from _with_values("key", options)
            yield from _with_values("flag", entry.server_args)
            yield from (("variable", name) for name in entry.env)


def _with_values(kind: str, settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        yield kind, name
        if (choice := name.replace("-", "_")) in ("attention_backend", "moe_backend", "kv_cache_dtype"):
            yield choice, value


def _known_names(release: Release) -> dict[str, set[str]]:
    frontends = [
        path.relative_to(release.tree / "vllm")
        for path in release.tree.glob("vllm/entrypoints/**/cli_args.py")
    ]
    flags = re.findall(
        r'"--([\w-]+)"', "".join(release.read(str(p)) for p in ["engine/arg_utils.py", *frontends])
    )
    fields = (field for path in frontends for field in release.fields(str(path), "FrontendArgs"))
    moe_backends = re.findall(r"MoEBackend = Literal\[(.*?)\]", release.read("config/kernel.py"), re.S)
    return {
        "key": release.fields("config/speculative.py", "SpeculativeConfig"),
        "flag": {*flags, *(field.replace("_", "-") for field in fields)},
        "variable": set(re.findall(r'"(VLLM_\w+)":', release.read("envs.py"))),
        "attention_backend": release.fields("v1/attention/backends/registry.py", "AttentionBackendEnum"),
        "draft_sample_method": _literals(release, "speculative.DraftSampleMethod"),
        "kv_cache_dtype": _literals(release, "cache.CacheDType"),
        "moe_backend": set(re.findall(r'"(\w+)"', "".join(moe_backends))),
    }
