"""Reading the recipes that vLLM's source distribution has from 0.33."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import yaml

from scripts.vllm_check.release import Release
from spectune.engine.server_args import parse_server_args
from spectune.search_spaces.methods import canonical_method

#: The card that stands for each architecture. A recipe's `amd` section is for all of them.
CARDS = {"gfx942": "mi300x", "gfx950": "mi355x"}
Recipe = Mapping[str, Any]


@dataclass(frozen=True)
class Pairing:
    target: str
    method: str
    draft: str | None
    #: An architecture of CARDS, or None for what the recipe gives with no hardware named.
    gpu: str | None
    #: The keys that the recipe gives to this hardware and not to all.
    own_options: Mapping[str, Any]
    is_supported: bool


@cache
def read_recipes(release: Release) -> list[Recipe]:
    paths = sorted(release.tree.glob("recipes/models/*/*.yaml"))
    return [yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in paths]


def repositories(recipe: Recipe) -> set[str]:
    return {repository for repository, _ in _variants(recipe).values()}


def drafts_in_guide(recipe: Recipe) -> set[str]:
    """Those that only the commands in a recipe's prose name."""
    configs = re.findall(r"speculative[-_]config[ =]+'({.*?})'", recipe.get("guide", ""), re.S)
    named = {name for config in configs for name in re.findall(r'"model": *"([\w.-]+/[\w.-]+)"', config)}
    return named - repositories(recipe)


def _variants(recipe: Recipe) -> dict[str, tuple[str, Recipe]]:
    """Each variant's repository and settings."""
    usual = recipe["model"]["model_id"]
    return {name: (variant.get("model_id", usual), variant) for name, variant in recipe["variants"].items()}


def pairings(recipe: Recipe) -> Iterator[Pairing]:
    feature = recipe.get("features", {}).get("spec_decoding") or {}
    variants = _variants(recipe)
    for mode in feature.get("modes", {"": feature}).values():
        targets = {variants[name][0] for name in mode.get("variants", variants) if name in variants}
        overrides, support = mode.get("hardware_overrides", {}), mode.get("hardware", {})
        usual = _speculative_config(mode)
        for gpu, card in [(None, None), *CARDS.items()]:
            config = (card and _speculative_config(overrides.get(card) or overrides.get("amd", {}))) or usual
            if not config:
                continue
            own = {key: value for key, value in config.items() if usual.get(key) != value}
            is_supported = (
                not card or support.get(card, support.get("amd", support.get("default"))) != "unsupported"
            )
            # Only Gemma's assistants go without a method, and a variable stands for a subfolder.
            method, draft = canonical_method(config.get("method", "mtp")), config.get("model", "$")
            for target in sorted(targets):
                is_inside = draft.startswith("$") or draft in targets
                yield Pairing(target, method, None if is_inside else draft, gpu, own, is_supported)


def _speculative_config(mode: Recipe) -> dict[str, Any]:
    return dict(_settings(mode.get("args", [])).get("speculative-config", {}))


def _settings(arguments: list[Any]) -> dict[str, Any]:
    return parse_server_args([word if isinstance(word, str) else json.dumps(word) for word in arguments])


def amd_settings(recipe: Recipe) -> Iterator[tuple[str, str, dict[str, str]]]:
    """For each repository and architecture, the AITER switches and the attention backend."""
    seen = set()
    for repository, variant in _variants(recipe).values():
        if repository in seen or "NVFP4" in repository:  # That format is for NVIDIA's GPUs.
            continue
        seen.add(repository)
        for gpu, card in CARDS.items():
            overrides = (owner.get("hardware_overrides") or {} for owner in (recipe, variant))
            sections = [by_hardware.get(name) or {} for by_hardware in overrides for name in ("amd", card)]
            settings: dict[str, str] = {}
            for section in sections:
                env = section.get("extra_env") or {}
                settings |= {name: str(env[name]) for name in env if name.startswith("VLLM_ROCM_USE_AITER")}
                if backend := _settings(section.get("extra_args") or []).get("attention-backend"):
                    settings["attention-backend"] = backend.upper()
            yield repository, gpu, settings
