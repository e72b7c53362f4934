"""Made-up checkpoints, and what spectune and vLLM each do with them."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from scripts.vllm_check.engine import REFUSALS, Engine
from spectune.search_spaces.configs import Config
from spectune.search_spaces.entry import Entry
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.target import inspect_target
from spectune.search_spaces.vetting import Vetting, vet

_FOLDERS = TemporaryDirectory(prefix="vllm-check-")
SHAPE = {"vocab_size": 1000, "hidden_size": 64, "num_hidden_layers": 8, "num_attention_heads": 4}
#: What vLLM asks of a Qwen3-Omni or a Cohere draft, and so of every block drafter here.
_BLOCK = {
    "block_size": 6,
    "mask_token_id": 3,
    "target_layer_ids": [1, 3],
    "target_hidden_size": 64,
    "use_aux_hidden_state": True,
}
_MARKOV = {"markov_rank": 8, "dspark_markov_rank": 8, "markov_head_type": "vanilla"}


def model(
    architecture: str = "Qwen3ForCausalLM", model_type: str = "qwen3", **changes: Any
) -> dict[str, Any]:
    return {"architectures": [architecture], "model_type": model_type, **SHAPE, **changes}


def head(method: str, architecture: str, **changes: Any) -> dict[str, Any]:
    """A draft with the fields that its method's trainers write."""
    fields: dict[str, dict[str, Any]] = {
        "eagle3": {"draft_vocab_size": 500},
        "dflash": {**_BLOCK, "dflash_config": {"mask_token_id": 3, "block_size": 6}},
        "dspark": {**_BLOCK, **_MARKOV},
    }
    return model(architecture, **{"num_hidden_layers": 1, **fields.get(method, {}), **changes})


def speculator(kind: str, layers: str = "qwen3") -> dict[str, Any]:
    return {
        "speculators_model_type": kind,
        "speculators_config": {},
        "transformer_layer_config": {"model_type": layers, **SHAPE},
        "aux_hidden_state_layer_ids": [1, 3],
        "mask_token_id": 3,
        "block_size": 6,
    }


def folder(config: Config, name: str, subfolders: Mapping[str, Config]) -> str:
    digest = hashlib.sha256(json.dumps([config, subfolders]).encode()).hexdigest()[:16]
    root = Path(_FOLDERS.name, digest, name)
    if not root.exists():
        for subfolder, content in {"": config, **subfolders}.items():
            (root / subfolder).mkdir(parents=True)
            (root / subfolder / "config.json").write_text(json.dumps(content))
    return str(root)


@dataclass(frozen=True)
class Probe:
    method: str
    draft: Config | None = None
    target: Config = field(default_factory=model)
    options: Mapping[str, Any] = field(default_factory=dict)
    #: The name of the folder that the drafter is in.
    name: str = "checkpoint"
    subfolders: Mapping[str, Config] = field(default_factory=dict)

    @property
    def target_folder(self) -> str:
        return folder(self.target, "checkpoint" if self.draft else self.name, self.subfolders)

    @property
    def draft_folder(self) -> str | None:
        return folder(self.draft, self.name, {}) if self.draft else None

    def vetting(self, runtime: Runtime, **entry: Any) -> Vetting:
        """spectune's. It is told the method only where there is no draft to read it from."""
        method = None if self.draft else self.method
        proposed = Entry(method, self.draft_folder, options=self.options, **entry)
        return vet(proposed, inspect_target(self.target_folder), replace(runtime, model=self.target), ())

    def planned(self, runtime: Runtime, **entry: Any) -> bool:
        drafter = self.vetting(runtime, **entry).drafter
        return drafter is not None and drafter.method == self.method

    def loaded(self, engine: Engine, length: int = 1) -> Any:
        """vLLM's speculative config, or None if vLLM refuses it or runs another method."""
        settings = {"method": self.method, "model": self.draft_folder, "num_speculative_tokens": length}
        try:
            config = engine.speculative_config(self.target_folder, {**settings, **self.options})
        except REFUSALS:
            return None
        return config if config.method == self.method else None


def disagreement(what: str, spectune: object, vllm: object) -> list[str]:
    return [] if spectune == vllm else [f"{what}: spectune says {spectune}, vLLM says {vllm}"]
