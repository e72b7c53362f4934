"""The draft heads that a model can carry itself: MTP and DSpark."""

from collections.abc import Mapping
from dataclasses import dataclass

from spectune.search_spaces.checkpoint import Checkpoint
from spectune.search_spaces.configs import Config, architecture, at, count, find, layer_count, section
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.runtime import ALWAYS, NEWEST, Runtime, Span, between, since

NO_BUILT_IN_HEAD = "the model's config declares no such head; name a separate one with --draft"


@dataclass(frozen=True)
class MtpFamily:
    releases: Span = ALWAYS
    #: vLLM takes a config that counts no MTP layers to have one.
    needs_no_field: bool = False


def _families(*names: str, releases: Span = ALWAYS, needs_no_field: bool = False) -> dict[str, MtpFamily]:
    return dict.fromkeys(names, MtpFamily(releases, needs_no_field))


#: Models whose MTP head vLLM runs, by architecture or model type. A `_mtp` type is a head saved by itself.
MTP_FAMILIES: Mapping[str, MtpFamily] = {
    **_families("deepseek_v3", "deepseek_v32", "deepseek_v4", "deepseek_mtp", "glm_moe_dsa"),
    **_families("glm4_moe", "Glm4MoeForCausalLM", "glm4_moe_lite", "Glm4MoeLiteForCausalLM"),
    **_families("glm_ocr", "GlmOcrForConditionalGeneration", "mimo", "MiMoForCausalLM"),
    **_families("ernie4_5_moe", "ernie_mtp", "hy_v3", "pangu_ultra_moe", "pangu_ultra_moe_mtp"),
    **_families("nemotron_h", "nemotron_h_puzzle", "NemotronH_Super_Omni_Reasoning_V3"),
    **_families(
        *("qwen3_next", "qwen3_next_mtp", "qwen3_5", "qwen3_5_moe", "intern_s2_preview", "nemotron_h_mtp"),
        *("exaone4_5", "exaone4_5_mtp", "exaone_moe", "exaone_moe_mtp", "longcat_flash"),
        *("MiMoV2ForCausalLM", "MiMoV2FlashForCausalLM", "MiMoV2OmniForCausalLM"),
        *("minimax_m3_vl", "minimax_m3_mtp", "MiniMaxM3SparseForConditionalGeneration"),
        *("step3p5", "step3p7", "Step3p5ForCausalLM", "Step3p7ForConditionalGeneration"),
        needs_no_field=True,
    ),
    **_families("bailing_hybrid", "bailing_hybrid_mtp", "BailingMoeV2_5ForCausalLM", releases=since(25)),
    **_families("inkling_mm_model", releases=since(26)),
    **_families("inkling_model", releases=between(26, 34)),
    **_families("longcat_flash_ngram", releases=between(26, 31), needs_no_field=True),
    **_families("kimi_k3", releases=since(27)),
    **_families("BailingMoeV3ForCausalLM", "bailing_hybrid_v3_mtp", releases=since(28)),
    **_families(
        *("dots3_note", "interns2_mobius", "qwen3_5_text", "qwen3_5_moe_text"),
        releases=since(28),
        needs_no_field=True,
    ),
    **_families("hy_v4", "NemotronH_Omni_Reasoning_V3", releases=since(29)),
    **_families("qwen4_exp", "qwen4_exp_text", "qwen4_exp_mtp", releases=since(29), needs_no_field=True),
    **_families("glm5_next", "BailingMoeV3VLForConditionalGeneration", releases=since(30)),
    **_families(
        *("step5", "step5_vl", "Step5ForCausalLM", "Step5ForConditionalGeneration"),
        releases=since(33),
        needs_no_field=True,
    ),
    **_families("hy_v4_vl", "inkling_text", "nemotron4", "nemotron4_text", releases=since(35)),
    **_families("nemotron_shortcut_mtp", releases=since(35), needs_no_field=True),
    **_families("qwen4_moe", releases=since(36), needs_no_field=True),
}
#: Any model with `num_mtp_layers`, if vLLM runs it through Transformers.
TRANSFORMERS_MTP = MtpFamily(since(33))

#: Model types whose DSpark head vLLM finds without being given a draft.
DSPARK_FAMILIES: Mapping[str, Span] = {
    "deepseek_v4": since(25),
    "deepseek_v41": since(30),
    **dict.fromkeys(("minimax_m3_text", "minimax_m3_vl", "mistral_large_4"), since(34)),
    **dict.fromkeys(("inkling2", "inkling2_loop"), since(35)),
}
_LAYER_KEYS = ("mtp_num_hidden_layers", "num_nextn_predict_layers", "num_mtp_modules", "num_mtp_layers")


def model_type(config: Config) -> str:
    """As vLLM names it, also where the config does not."""
    if at(config, "mtp", "dspark") or find(config, "model_type") == "mistral_large_4":
        return "mistral_large_4"
    unstated = "longcat_flash" if architecture(config).startswith("LongcatFlash") else ""
    return str(config.get("model_type") or unstated)


def mtp_family(config: Config) -> MtpFamily | None:
    return MTP_FAMILIES.get(architecture(config)) or MTP_FAMILIES.get(model_type(config))


def mtp_layers(config: Config) -> int:
    """How many native MTP layers vLLM takes a model to have."""
    family = mtp_family(config)
    if find(config, *_LAYER_KEYS) is None and family and family.needs_no_field:
        return 1
    layers = count(config, *_LAYER_KEYS) or count(section(config, "mtp_config"), *_LAYER_KEYS) or 0
    runs_only_one = architecture(config).startswith("MiMoV2") or find(config, "mtp_use_repeated_layer")
    return min(layers, 1) if runs_only_one else layers


def embeds_dspark(config: Config) -> bool:
    if model_type(config) == "mistral_large_4":
        return bool(at(config, "mtp", "dspark") or find(config, "mtp_config"))
    always = model_type(config) in ("deepseek_v41", "inkling2", "inkling2_loop")
    return always or bool(count(config, "dspark_block_size"))


def dspark_subfolder(checkpoint: Checkpoint, config: Config) -> str | None:
    """The folder of a model in which vLLM looks for its DSpark head unasked, if the head is there."""
    is_there = model_type(config).startswith("minimax_m3") and "dspark/config.json" in checkpoint.files
    return "dspark" if is_there else None


def dspark_release_fault(config: Config, runtime: Runtime) -> str | None:
    # vLLM loads the head of any other model as DeepSeek V4's.
    releases = DSPARK_FAMILIES.get(model_type(config), DSPARK_FAMILIES["deepseek_v4"])
    return runtime.lacks(f"the DSpark head of {model_type(config)} models", releases)


def no_built_in_head(method: str, target: Config) -> str | None:
    if method == "dspark":
        return None if embeds_dspark(target) else NO_BUILT_IN_HEAD
    if embeds_dspark(target):
        return "the model's built-in head is a DSpark one"
    return None if mtp_layers(target) else NO_BUILT_IN_HEAD


def mtp_release_fault(config: Config, runtime: Runtime) -> str | None:
    family = mtp_family(config) or (TRANSFORMERS_MTP if count(config, "num_mtp_layers") else None)
    if family:
        return runtime.lacks(f"MTP for {model_type(config)}", family.releases)
    is_checked = runtime.release <= NEWEST
    return f"vLLM is not known to run the MTP head of {model_type(config)} models" if is_checked else None


def missing_mtp_weights(checkpoint: Checkpoint, config: Config) -> str | None:
    # Quantised copies and fine-tunes often drop the head and keep its line in the config.
    try:
        tensors = checkpoint.read_json("model.safetensors.index.json").get("weight_map")
    except SpaceError:
        return None
    signs = ("mtp", "nextn", f"layers.{layer_count(config)}.")
    if not tensors or not isinstance(tensors, dict):
        return None
    if any(sign in name.lower() for name in tensors for sign in signs):
        return None
    return "the checkpoint's index lists no weights for an MTP head"
