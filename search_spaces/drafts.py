"""Which method runs a draft checkpoint, and whether a release of vLLM can load it."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from spectune.search_spaces import built_in
from spectune.search_spaces.configs import Config, architecture, at, count, find, is_kind, layer_count
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.runtime import ALWAYS, NEWEST, Runtime, Span, since, until


@dataclass(frozen=True)
class Head:
    method: str
    releases: Span = ALWAYS
    needs_v2: bool = False


#: Every draft head that vLLM loads from a checkpoint of its own, by the name in vLLM's registry.
HEADS: Mapping[str, Head] = {
    **dict.fromkeys(
        (
            *("EagleCohereForCausalLM", "EagleDeepSeekMTPModel", "EagleLlamaForCausalLM"),
            *("EagleLlama4ForCausalLM", "EagleMiniCPMForCausalLM", "EagleMistralForCausalLM"),
            "EagleMistralLarge3ForCausalLM",
        ),
        Head("eagle"),
    ),
    **dict.fromkeys(
        (
            *("Eagle3DeepseekV2ForCausalLM", "Eagle3DeepseekV3ForCausalLM", "Eagle3LlamaForCausalLM"),
            *("Eagle3MiniMaxM2ForCausalLM", "Eagle3Qwen2_5vlForCausalLM", "Eagle3Qwen3ForCausalLM"),
            *("Eagle3Qwen3vlForCausalLM", "LlamaForCausalLMEagle3"),
        ),
        Head("eagle3"),
    ),
    "Gemma4MTPModel": Head("mtp"),
    "DFlashDraftModel": Head("dflash"),
    "DFlashLagunaForCausalLM": Head("dflash", since(25)),
    "DFlashMuseGlimmerAssistantModel": Head("dflash", since(28)),
    "DFlash2DraftModel": Head("dflash", since(28), needs_v2=True),
    "LiLiCorrDraftModel": Head("dflash", since(31), needs_v2=True),
    "DFlash2BeamDraftModel": Head("dflash", since(33), needs_v2=True),
    "DFlashQwen3XPressModel": Head("dflash", since(33), needs_v2=True),
    "DFlash2RicursiveDraftModel": Head("dflash", since(34)),
    "DSpineDraftModel": Head("dflash", since(35)),
    "Qwen3DSparkModel": Head("dspark", since(25)),
    "Gemma4DSparkModel": Head("dspark", since(26)),
    "K3DSparkModel": Head("dspark", since(27)),
    "Qwen3OmniDSparkModel": Head("dspark", since(29)),
    "MuseSparkDSparkModel": Head("dspark", since(33)),
    "DSparkMiniMaxDraftModel": Head("dspark", since(34)),
    "CohereDSparkModel": Head("dspark", since(36)),
}
#: One architecture stands for two heads, which vLLM tells apart by their model type.
_BY_MODEL_TYPE = {
    ("DSparkDraftModel", "qwen3"): Head("dspark", since(29)),
    ("DSparkDraftModel", "deepseek_v4"): Head("dspark", since(25)),
}
#: The same in the speculators format, by `speculators_model_type`.
SPECULATORS: Mapping[str, Head] = {
    "eagle3": Head("eagle3"),
    "peagle": Head("eagle3", until(33)),
    "dflash": Head("dflash"),
    "dspark": Head("dspark", since(25)),
    "dflash2": Head("dflash", since(29), needs_v2=True),
    "dspine": Head("dflash", since(35)),
}
#: PARD and P-EAGLE. DFlash and DSpark always draft in parallel, and are not told to.
PARALLEL_DRAFTING = until(33)
MEDUSA = until(32)

#: What vLLM puts before an architecture that does not show its method.
_PREFIXES = {"eagle": "Eagle", "eagle3": "Eagle3", "dflash": "DFlash"}
_LANGUAGE_MODEL = re.compile(
    r"\w+(ForCausalLM|ForConditionalGeneration|LMHeadModel)|AquilaModel|ChatGLMModel|GritLM"
)
_SIGNS_OF_A_HEAD = (
    *("target_hidden_size", "backbone_hidden_size", "num_target_layers", "target_layer_ids"),
    *("aux_hidden_state_layer_ids", "eagle_aux_hidden_state_layer_ids"),
)
#: The releases in which a block's first position can draft a token too.
_DRAFTING_ANCHOR = {"dflash": since(35), "dspark": since(27)}


def draft_method(name: str, config: Config) -> str:
    """The method that a draft checkpoint was made for."""
    if head := _head_by_name(config):
        return head.method
    if "speculators_model_type" in config:
        raise SpaceError(f"vLLM does not load speculators drafts of type {config['speculators_model_type']}")
    if method := next((kind for kind in ("medusa", "mlp_speculator") if is_kind(config, kind)), None):
        return method
    if count(config, "markov_rank") or is_kind(config, "dspark") or _carries_dspark(config):
        return "dspark"
    if "dflash_config" in config or is_kind(config, "dflash"):
        return "dflash"
    has_eagle3_fields = "draft_vocab_size" in config or find(config, "eagle_aux_hidden_state_layer_ids")
    if has_eagle3_fields or is_kind(config, "eagle3") or is_kind(config, "peagle"):
        return "eagle3"
    # The first EAGLE heads look like an ordinary model with a layer or two.
    short = name.rpartition("/")[2].lower()
    if (is_kind(config, "eagle") or "eagle" in short) and (layer_count(config) or 1) <= 4:
        return "eagle3" if "eagle3" in short else "eagle"
    return "mtp" if loads_as_mtp(config) else "draft_model"


def loads_as_mtp(config: Config) -> bool:
    """Given a model of an MTP family as a draft, vLLM takes its head and leaves the model."""
    is_plain_nemotron = is_kind(config, "nemotron") and not built_in.mtp_layers(config)
    return built_in.mtp_family(config) is not None and not is_plain_nemotron


def _carries_dspark(config: Config) -> bool:
    return built_in.model_type(config) in built_in.DSPARK_FAMILIES and built_in.embeds_dspark(config)


def drafts_in_parallel(config: Config) -> bool:
    """Whether it was trained to draft all K tokens in one pass, as PARD and P-EAGLE are."""
    return find(config, "pard_token", "ptd_token_id") is not None or is_kind(config, "peagle")


def head_of(method: str, config: Config) -> Head | None:
    """What vLLM loads when it is given this draft with this method."""
    name = architecture(config)
    if method == "eagle" and config.get("model_type") == "deepseek_v3":
        name = "DeepSeekMTPModel"
    head = _head_by_name(config) or HEADS.get(_PREFIXES.get(method, "") + name)
    return head if head and head.method == method else None


def _head_by_name(config: Config) -> Head | None:
    name, model_type = architecture(config), str(config.get("model_type"))
    if "speculators_model_type" in config:
        return SPECULATORS.get(str(config["speculators_model_type"]))
    if model_type in ("gemma4_assistant", "gemma4_unified_assistant"):
        return HEADS["Gemma4MTPModel"]
    if name in ("MuseGlimmerAssistantModel", "Qwen3XPressModel"):
        return HEADS[f"DFlash{name}"]
    if name == "MistralLarge3ForCausalLM":
        return HEADS[f"Eagle{name}"]
    return HEADS.get(name) or _BY_MODEL_TYPE.get((name, model_type))


def not_searched(method: str, runtime: Runtime) -> str:
    """The reason for a draft whose method is none of spectune's."""
    if method == "medusa":
        return runtime.lacks("a Medusa head", MEDUSA) or "it is a Medusa head, which spectune does not search"
    return f"it is an MLP speculator, which vLLM {runtime.vllm_version} has no model for"


def loading_faults(method: str, config: Config, runtime: Runtime) -> Iterator[str | None]:
    """Why this vLLM cannot load a draft checkpoint with this method."""
    name = architecture(config)
    if is_kind(config, "peagle"):
        yield runtime.lacks("P-EAGLE", PARALLEL_DRAFTING)
        if "speculators_model_type" not in config:
            yield "it is a P-EAGLE draft outside the speculators format, which spectune does not search"
    if head := head_of(method, config):
        kind = config.get("speculators_model_type") or name or method
        yield runtime.lacks(f"a draft of type {kind}", head.releases)
        yield from _layout_faults(method, config, runtime)
    elif method == "dspark" and _carries_dspark(config):
        yield built_in.dspark_release_fault(config, runtime)
    elif method in ("mtp", "draft_model") and loads_as_mtp(config):
        yield built_in.mtp_release_fault(config, runtime)
        if method == "draft_model" or not _could_be_the_head_of(runtime.model, config):
            yield (
                f"vLLM loads a {built_in.model_type(config)} checkpoint as an MTP head, never as a draft "
                "model, and it holds no head for this model"
            )
    elif name and runtime.release <= NEWEST and not (method == "draft_model" and _is_whole_model(config)):
        yield f"vLLM {runtime.vllm_version} does not load the {name} architecture with method {method}"


def _is_whole_model(config: Config) -> bool:
    # Any language model passes: vLLM runs those that it does not know through Transformers.
    return bool(_LANGUAGE_MODEL.fullmatch(architecture(config))) and find(config, *_SIGNS_OF_A_HEAD) is None


def _could_be_the_head_of(target: Config, config: Config) -> bool:
    widths = {count(target, "hidden_size"), count(config, "hidden_size")} - {None}
    return built_in.mtp_layers(config) > 0 and len(widths) <= 1


def _layout_faults(method: str, config: Config, runtime: Runtime) -> Iterator[str | None]:
    """What a known architecture can hold that vLLM has no code for."""
    is_speculators = "speculators_model_type" in config
    layers = at(config, "transformer_layer_config", "model_type") or "llama"
    if is_speculators and method == "eagle3" and layers not in ("llama", "qwen3"):
        yield f"vLLM loads such a draft only with llama or qwen3 layers, and its layers are {layers}"
    if is_speculators and is_kind(config, "Qwen3OmniDSpark"):
        yield runtime.lacks("a Qwen3-Omni draft", HEADS["Qwen3OmniDSparkModel"].releases)
    if find(config, "projector_type") == "domino":
        yield "it is a Domino draft, whose projector vLLM does not have"
    if method == "dflash" and count(config, "markov_rank"):
        yield "it has DSpark's Markov head under the name of a DFlash draft, which vLLM does not load"
    if find(config, "sample_from_anchor") and (method == "dflash" or (method == "dspark" and is_speculators)):
        yield runtime.lacks("a draft with sample_from_anchor", _DRAFTING_ANCHOR[method])
    # 0.24 ignores the kinds of a draft's layers, and 0.25 refuses a mixture.
    if method == "dflash" and mixes_attention(config) and runtime.release == (0, 25):
        yield runtime.lacks("a draft with both sliding and full attention", since(26))


def mixes_attention(config: Config) -> bool:
    layers = find(config, "layer_types")
    return isinstance(layers, list) and 0 < layers.count("sliding_attention") < len(layers)


def misread_method(method: str, path: str, runtime: Runtime) -> str | None:
    """Until 0.33 a word anywhere in the checkpoint's path overrules these two methods."""
    if method not in ("mtp", "draft_model") or not runtime.has(until(33)):
        return None
    words = ("eagle-", "eagle3", "dflash", *(["dspark"] if runtime.has(since(25)) else []))
    word = next((word for word in words if word in path.lower()), None)
    return word and (
        f"vLLM {runtime.vllm_version} would run it as {word.rstrip('-')}, because {path} contains "
        f"{word!r}; give it by a folder or a link whose path does not"
    )
