"""Reading a checkpoint's config.json, whichever of the publishers' layouts it has."""

from collections.abc import Mapping
from typing import Any

from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.runtime import OLDEST, Release

Config = Mapping[str, Any]

_SECTIONS = ("text_config", "transformer_layer_config", "dflash_config", "eagle_config")

#: Kinds of draft, by part of their architecture or speculators type: the method, and the release
#: that first loads them. The first match counts.
DRAFT_KINDS: Mapping[str, tuple[str, Release]] = {
    "gemma4_assistant": ("mtp", OLDEST),
    "gemma4_unified_assistant": ("mtp", OLDEST),
    "CohereDSpark": ("dspark", (0, 36)),
    "MuseSparkDSpark": ("dspark", (0, 33)),
    "Qwen3OmniDSpark": ("dspark", (0, 29)),
    "K3DSpark": ("dspark", (0, 27)),
    "Gemma4DSpark": ("dspark", (0, 26)),
    "DSpark": ("dspark", (0, 25)),
    "DSpine": ("dflash", (0, 35)),
    "DFlash2Beam": ("dflash", (0, 33)),
    "XPress": ("dflash", (0, 33)),
    "LiLiCorr": ("dflash", (0, 31)),
    "DFlash2": ("dflash", (0, 28)),
    "MuseGlimmerAssistant": ("dflash", (0, 28)),
    "DFlashLaguna": ("dflash", (0, 25)),
    "DFlash": ("dflash", OLDEST),
    "Eagle3": ("eagle3", OLDEST),
}
_NOT_TUNED = {
    "Qwen3Eagle3Model": "vLLM does not load the Qwen3Eagle3Model architecture",
    "peagle": "it is a P-EAGLE draft, which vLLM has dropped",
    "medusa": "it is a Medusa head, which vLLM has dropped",
    "mlp_speculator": "it is an MLP speculator, which vLLM has dropped",
}

#: Model types whose native MTP head vLLM can run, by the release that added them.
MTP_FAMILIES: Mapping[str, Release] = {
    **dict.fromkeys(
        (
            *("deepseek_v3", "deepseek_v32", "deepseek_v4", "ernie4_5_moe", "exaone4_5", "exaone_moe"),
            *("glm4_moe", "glm4_moe_lite", "glm_moe_dsa", "glm_ocr", "hy_v3", "intern_s2_preview"),
            *("longcat_flash", "mimo", "minimax_m3_vl", "nemotron_h"),
            *("nemotron_h_puzzle", "pangu_ultra_moe", "qwen3_5", "qwen3_5_moe", "qwen3_next"),
            *("step3p5", "step3p7"),
        ),
        OLDEST,
    ),
    "bailing_hybrid": (0, 25),
    "inkling_mm_model": (0, 26),
    "kimi_k3": (0, 27),
    **dict.fromkeys(("dots3_note", "interns2_mobius", "qwen3_5_text", "qwen3_5_moe_text"), (0, 28)),
    **dict.fromkeys(("hy_v4", "qwen4_exp", "qwen4_exp_text"), (0, 29)),
    "glm5_next": (0, 30),
    **dict.fromkeys(("step5", "step5_vl"), (0, 33)),
    **dict.fromkeys(("hy_v4_vl", "inkling_text", "nemotron4", "nemotron4_text"), (0, 35)),
}


def find(config: Config, *keys: str) -> Any:
    """The value of the first key that is set, in a nested section or at the top level."""
    sections = [section for name in _SECTIONS if isinstance(section := config.get(name), Mapping)]
    values = (section.get(key) for key in keys for section in (*sections, config))
    return next((value for value in values if value is not None), None)


def count(config: Config, *keys: str) -> int | None:
    value = find(config, *keys)
    return value if isinstance(value, int) and value > 0 else None


def at(config: Config, *path: str | int) -> Any:
    """The value at a path of keys and indices, or None."""
    value: Any = config
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def layer_count(config: Config) -> int | None:
    return count(config, "num_hidden_layers", "n_layers")


def is_kind(config: Config, kind: str) -> bool:
    signs = (config.get(key, "") for key in ("speculators_model_type", "architectures", "model_type"))
    return kind.lower() in " ".join(map(str, signs)).lower()


def draft_kind(config: Config) -> str | None:
    return next((kind for kind in DRAFT_KINDS if is_kind(config, kind)), None)


def draft_method(name: str, config: Config) -> str:
    """The method that runs a draft checkpoint."""
    for sign, reason in _NOT_TUNED.items():
        if is_kind(config, sign):
            raise SpaceError(reason)
    if count(config, "markov_rank"):
        return "dspark"
    if kind := draft_kind(config):
        return DRAFT_KINDS[kind][0]
    if "dflash_config" in config:
        return "dflash"
    if "draft_vocab_size" in config:
        return "eagle3"
    # The first EAGLE heads look like an ordinary model with a layer or two.
    short = name.rpartition("/")[2].lower()
    if (is_kind(config, "eagle") or "eagle" in short) and (layer_count(config) or 1) <= 4:
        return "eagle3" if "eagle3" in short else "eagle"
    return "draft_model"


def mtp_layers(config: Config) -> int:
    """How many native MTP layers a target declares."""
    keys = ("mtp_num_hidden_layers", "num_nextn_predict_layers", "num_mtp_modules", "num_mtp_layers")
    if find(config, *keys) is None and str(config.get("model_type")).startswith(("mimo_v2", "longcat_flash")):
        return 1
    return count(config, *keys) or count(config.get("mtp_config") or {}, *keys) or 0


def embeds_dspark(config: Config) -> bool:
    return bool(
        count(config, "dspark_block_size")
        or is_kind(config, "deepseek_v41")
        or is_kind(config, "inkling2")
        or (find(config, "model_type") == "mistral_large_4" and find(config, "mtp_config"))
    )
