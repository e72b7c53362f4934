"""Reading a checkpoint's config.json, whichever of the publishers' layouts it has."""

from collections.abc import Mapping
from typing import Any

Config = Mapping[str, Any]

_SECTIONS = ("text_config", "llm_config", "transformer_layer_config", "dflash_config", "eagle_config")


def find(config: Config, *keys: str) -> Any:
    """The value of the first key that is set, in a nested section or at the top level."""
    sections = [part for name in _SECTIONS if isinstance(part := config.get(name), Mapping)]
    values = (part.get(key) for key in keys for part in (*sections, config))
    return next((value for value in values if value is not None), None)


def count(config: Config, *keys: str) -> int | None:
    value = find(config, *keys)
    return value if isinstance(value, int) and value > 0 else None


def section(config: Config, *keys: str) -> Config:
    value = find(config, *keys)
    return value if isinstance(value, Mapping) else {}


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


def architecture(config: Config) -> str:
    return str(at(config, "architectures", 0) or "")


def is_kind(config: Config, kind: str) -> bool:
    signs = (config.get(key, "") for key in ("speculators_model_type", "architectures", "model_type"))
    return kind.lower() in " ".join(map(str, signs)).lower()


def context_length(config: Config) -> int | None:
    return yarn_length(config) or count(config, "max_position_embeddings")


def yarn_length(config: Config) -> int | None:
    rope = find(config, "rope_parameters", "rope_scaling")
    if not isinstance(rope, dict) or "yarn" not in str(rope.get("rope_type", rope.get("type"))):
        return None
    original, factor = count(rope, "original_max_position_embeddings"), rope.get("factor")
    return int(original * factor) if original and isinstance(factor, int | float) else None
