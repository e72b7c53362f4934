"""The heads that models carry, and the draft checkpoints that load."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from scripts.vllm_check.engine import engine
from scripts.vllm_check.probes import SHAPE, Probe, disagreement, head, model, speculator
from scripts.vllm_check.release import Release, strings_in
from spectune.search_spaces.built_in import DSPARK_FAMILIES, MTP_FAMILIES
from spectune.search_spaces.drafts import HEADS, MEDUSA, SPECULATORS

#: Registered for speculation, and left out on purpose.
NOT_SEARCHED = {
    "ExtractHiddenStatesModel": "it does not speculate",
    "HYV4DFlyModel": "the dfly method is not searched",
    "MedusaModel": "Medusa is not searched",
    "Nemotron3_5TranscribeMTPModel": "its model transcribes speech",
    "ParseAuxMTPModel": "its model parses images",
    "PEagleDraftModel": "with eagle3, vLLM puts Eagle3 before this name and then does not find it",
}
_NOT_CHAT_MODELS = ("Nemotron3_5TranscribeForConditionalGeneration", "RadioMBartPrefixForCausalLM")
_CANNOT_DRAFT = ("NemotronForDecision", "NemotronLabsDiffusionModel")
#: vLLM knows these by their architecture alone. spectune also takes the model type that goes with it.
_ARCHITECTURES = {
    "glm4_moe": "Glm4MoeForCausalLM",
    "glm4_moe_lite": "Glm4MoeLiteForCausalLM",
    "glm_ocr": "GlmOcrForConditionalGeneration",
    "mimo": "MiMoForCausalLM",
}
_LAYER_KEYS = ("num_nextn_predict_layers", "mtp_num_hidden_layers", "num_mtp_modules")


def family_member(name: str, layers: int | None) -> dict[str, Any]:
    """A model with this architecture or model type, which counts its MTP layers in each family's way."""
    counts = dict.fromkeys(_LAYER_KEYS if layers else (), layers)
    fields: dict[str, Any] = {
        "layer_types": [],
        "hc_count": 1,
        "mtp_num_experts": 1,
        "mtp_num_experts_per_tok": 1,
        **counts,
    }
    text = model(model_type="nemotron_h" if "NemotronH" in name else "nemotron4_text", **fields)
    architecture, model_type = ("OtherForCausalLM", name) if name.islower() else (name, "other")
    own = {"text_config": text, "mtp_config": counts, **fields}
    return model(_ARCHITECTURES.get(name, architecture), model_type, **own)


def built_in_dspark(model_type: str, **changes: Any) -> Probe:
    mtp_config: dict[str, Any] = {"block_size": 6, "hidden_size": 64, "target_layer_ids": [1, 8]}
    mtp_config |= {"markov_head_type": "rnn_hidden", "n_layers": 1, "depth": 4, "dspark": {"markov_rank": 8}}
    text = {
        **SHAPE,
        "model_type": model_type,
        "mtp_config": {**mtp_config, "target_activation_layers": "1,3"},
    }
    text |= {
        "loop_config": None,
        "num_layer_visits": 8,
        "padded_vocab_size": 1000,
        "final_logit_softcapping": 0,
    }
    fields = {"dspark_block_size": 5} if model_type.startswith("deepseek") else {"mtp_config": mtp_config}
    target = model("Qwen3ForCausalLM", model_type, text_config=text, **fields, **changes)
    subfolders = {"dspark": head("dspark", "DSparkMiniMaxDraftModel")} if "minimax" in model_type else {}
    return Probe("dspark", target=target, subfolders=subfolders)


def head_probe(architecture: str) -> Probe:
    method = HEADS[architecture].method
    if method == "mtp":
        return Probe(method, model("Gemma4AssistantForCausalLM", "gemma4_assistant"))
    target = model("Cohere2MoeForCausalLM") if "CohereDSpark" in architecture else model()
    if "Omni" in architecture:
        architectures = ["Qwen3OmniMoeForConditionalGeneration"]
        target = model(architectures=architectures, model_type="qwen3_omni_moe_thinker")
    return Probe(method, head(method, architecture), target)


def check(release: Release) -> Iterator[str]:
    reached: set[str] = set()
    yield from _mtp_families(release, reached)
    yield from _dspark_families(release, reached)
    yield from _drafts(release, reached)
    for name in sorted(release.registered("_SPECULATIVE_DECODING_MODELS").keys() - reached - {*NOT_SEARCHED}):
        yield f"{name} is in vLLM's registry of drafts, and nothing that spectune plans leads to it"
    yield from _whole_models(release)
    yield from _paths(release)
    yield from disagreement("Medusa", release.has(MEDUSA), "MedusaModel" in release.models)
    yield from disagreement("MLP speculators", False, any("MLPSpeculator" in name for name in release.models))


def _names_that_vllm_tests(release: Release) -> set[str]:
    """The model types and architectures that vLLM looks for when it makes a draft's config."""
    override = release.function("config/speculative.py", "hf_config_override")
    assert override is not None
    tests = (node.test for node in ast.walk(override) if isinstance(node, ast.If))
    found = {name for test in tests for name in strings_in(test)}
    return found | engine(release).type_aliases.keys()


def _mtp_families(release: Release, reached: set[str]) -> Iterator[str]:
    elsewhere = {*HEADS, *_NOT_CHAT_MODELS, "gemma4_assistant", "gemma4_unified_assistant"}
    elsewhere |= {"inkling2", "inkling2_loop", "mistral_large_4", "MistralLarge3ForCausalLM", "MiniMaxM3MTP"}
    for name in sorted({*MTP_FAMILIES, *_names_that_vllm_tests(release)} - elsewhere):
        probe = Probe("mtp", target=family_member(name, 1))
        loaded = _mtp_head(release, probe)
        yield from disagreement(f"MTP for {name}", probe.planned(release.runtime()), loaded is not None)
        if loaded is None:
            continue
        reached.add(loaded.architecture)
        bare = Probe("mtp", target=family_member(name, None))
        assumed = _assumes_a_layer(release, bare)
        yield from disagreement(f"MTP for {name} with no field", bare.planned(release.runtime()), assumed)
    for name in ("qwen3_5_moe", "intern_s2_preview"):  # Their heads depend on the text model.
        target = family_member(name, 1)
        target["text_config"]["model_type"] = "qwen3_5_moe_text"
        reached.add(_mtp_head(release, Probe("mtp", target=target)).architecture)
    through_transformers = Probe("mtp", target=model(num_mtp_layers=1)).planned(release.runtime())
    yield from disagreement(
        "MTP through Transformers", through_transformers, "TransformersForMTP" in release.models
    )


def _mtp_head(release: Release, probe: Probe) -> Any:
    loaded = probe.loaded(engine(release))
    draft = loaded and loaded.draft_model_config
    return draft if draft and "MTP" in draft.architecture else None


def _assumes_a_layer(release: Release, probe: Probe) -> bool:
    try:
        draft = _mtp_head(release, probe)
    except AttributeError as error:
        if error.name in _LAYER_KEYS:
            return False
        raise
    if draft is None or draft.hf_config.n_predict:
        return draft is not None
    sources = (path.read_text() for path, _ in release.draft_classes(draft.architecture))
    return any(re.search(r'num_mtp_layers = getattr\(config, "\w+", 1\)', source) for source in sources)


def _dspark_families(release: Release, reached: set[str]) -> Iterator[str]:
    for model_type in DSPARK_FAMILIES:
        probe = built_in_dspark(model_type)
        loaded = probe.loaded(engine(release), 5)
        name = loaded and loaded.draft_model_config.architecture
        # vLLM takes the head of a model that it does not know for DeepSeek V4's.
        loads = loaded is not None and (name != "DSparkDraftModel" or model_type == "deepseek_v4")
        loads = loads and name in release.registered("_SPECULATIVE_DECODING_MODELS")
        yield from disagreement(f"DSpark for {model_type}", probe.planned(release.runtime()), loads)
        reached.update([name] if loads else [])


def _draft_probes(release: Release) -> Iterator[tuple[str, Probe]]:
    yield from ((name, head_probe(name)) for name in HEADS)
    for kind in sorted({*SPECULATORS, *engine(release).speculators_types, "mtp"}):
        method, options = engine(release).speculators_method(kind)
        for layers in ("llama", "qwen3", "gemma3"):
            yield f"speculators {kind} of {layers}", Probe(method, speculator(kind, layers), options=options)
    # Names that vLLM rewrites, and those of trainers that it does not know.
    for name in ("LlamaForCausalLM", "Qwen2ForCausalLM", "MistralLarge3ForCausalLM", "LlamaForCausalLMEagle"):
        yield f"eagle {name}", Probe("eagle", head("eagle", name), name="eagle")
    deepseek = head("eagle", "DeepseekV3ForCausalLM", model_type="deepseek_v3")
    yield "eagle for DeepSeek", Probe("eagle", deepseek, name="eagle")
    for method, names in {
        "eagle3": ("LlamaForCausalLM", "Qwen3ForCausalLM", "Qwen3MoeForCausalLM", "Qwen3Eagle3Model"),
        "dflash": ("MuseGlimmerAssistantModel", "Qwen3XPressModel", "Qwen3ForCausalLM", "DominoDraftModel"),
        "dspark": ("DSparkDraftModel", "LlamaDSparkModel"),
    }.items():
        yield from ((f"{method} {name}", Probe(method, head(method, name))) for name in names)
    yield "PARD", Probe("draft_model", model(pard_token=3), options={"parallel_drafting": True})


def _drafts(release: Release, reached: set[str]) -> Iterator[str]:
    for what, probe in _draft_probes(release):
        loaded = probe.loaded(engine(release), 6 if "Omni" in what else 1)
        name = loaded and loaded.draft_model_config.architecture
        loads = loaded is not None and name != "DSparkDraftModel"  # That is DeepSeek's, and these are not.
        # spectune must find a draft's options by itself.
        drafter = replace(probe, options={}).vetting(release.runtime(), named=True).drafter
        planned = drafter and (drafter.method, drafter.options)
        yield from disagreement(what, planned, (probe.method, probe.options) if loads else None)
        if loads and probe.draft:
            reached |= {name, *probe.draft.get("architectures", ())}


def _whole_models(release: Release) -> Iterator[str]:
    """Every language model can draft, but for those that vLLM turns into their MTP head."""
    names = [name for name in release.registered("_TEXT_GENERATION_MODELS") if name not in _CANNOT_DRAFT]
    drafts = {name: family_member(name, None) for name in names if name not in MTP_FAMILIES}
    for name in ("qwen3_5", "qwen3_next", "deepseek_v3", "nemotron_h"):
        drafts[name] = family_member(name, None) | {"architectures": ["Qwen3ForCausalLM"]}
    for name, config in drafts.items():
        probe = Probe("draft_model", config)
        loaded = probe.loaded(engine(release))
        loads = loaded is not None and loaded.draft_model_config.architectures == config["architectures"]
        yield from disagreement(f"{name} as a draft model", probe.planned(release.runtime()), loads)


def _paths(release: Release) -> Iterator[str]:
    """Words in a checkpoint's path can overrule the method that is stated."""
    probes = [Probe("draft_model", model()), Probe("mtp", target=family_member("deepseek_v3", 1))]
    probes += map(head_probe, ("Gemma4MTPModel", "Eagle3LlamaForCausalLM", "DFlashDraftModel"))
    for word in ("EAGLE-1", "eagle", "Eagle3", "dflash", "DSpark", "medusa", "mtp"):
        for probe in (replace(probe, name=f"{word}/checkpoint") for probe in probes):
            loads = probe.loaded(engine(release)) is not None
            yield from disagreement(f"{probe.method} under {word}/", probe.planned(release.runtime()), loads)
