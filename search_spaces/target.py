"""The model being served."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from spectune.search_spaces.checkpoint import CONFIG_FILES, Checkpoint, open_checkpoint
from spectune.search_spaces.configs import at
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.weights import WEIGHT_SUFFIXES


@dataclass(frozen=True)
class Target:
    #: A repository, or the absolute path of a folder.
    name: str
    #: The resolved commit; None for a folder.
    revision: str | None
    #: Changes when the model does.
    fingerprint: str
    config: Mapping[str, Any]
    generation_config: Mapping[str, Any] = field(default_factory=dict)
    checkpoint: Checkpoint | None = None

    @property
    def names(self) -> tuple[str, ...]:
        """Its own name and, for a quantised copy, that of the model whose drafts it inherits."""
        base = self.checkpoint and self.checkpoint.parents.get("quantized")
        # The Hub also tags a fine-tune as quantized when it ships ONNX files.
        return (self.name, base) if base and "quantization_config" in self.config else (self.name,)


def inspect_target(model: str, revision: str | None = None) -> Target:
    checkpoint = open_checkpoint(model, revision)
    config = checkpoint.read_config()
    if "speculators_config" in config:
        # vLLM would serve its target with speculation on, so that there would be no baseline.
        target = at(config, "speculators_config", "verifier", "name_or_path") or "TARGET"
        raise SpaceError(f"{model} is a draft, not a model to serve. Use --model {target} --draft {model}.")
    return Target(
        checkpoint.name,
        checkpoint.revision,
        checkpoint.revision or folder_digest(checkpoint),
        config,
        checkpoint.read_json("generation_config.json"),
        checkpoint,
    )


def folder_digest(checkpoint: Checkpoint) -> str:
    files = [
        (name, size, Path(checkpoint.name, name).stat().st_mtime_ns)
        for name, size in sorted(checkpoint.files.items())
        if name in (*CONFIG_FILES, "generation_config.json") or name.endswith(WEIGHT_SUFFIXES)
    ]
    return hashlib.sha256(json.dumps(files).encode()).hexdigest()[:40]
