"""The speculative config that a deployment already has, as a candidate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from spectune.search_spaces.built_in import mtp_layers
from spectune.search_spaces.checkpoint import local_folder, open_checkpoint
from spectune.search_spaces.configs import Config, count
from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.drafts import draft_method
from spectune.search_spaces.errors import SpaceError
from spectune.search_spaces.lengths import declared_length
from spectune.search_spaces.methods import METHODS, canonical_method, refuse_lossy
from spectune.search_spaces.secrets import secrets_in
from spectune.search_spaces.space import Space

_VLLM_DEFAULTS = {
    "draft_sample_method": "greedy",
    "rejection_sample_method": "standard",
    "enable_adaptive_verification": False,
}


def drafter_from_config(speculative_config: Mapping[str, Any], space: Space) -> tuple[Drafter, int]:
    """A drafter and a length that launch what the config does. The length may be outside the drafter's."""
    refuse_lossy(speculative_config)
    if secrets_in("", speculative_config):
        raise SpaceError(
            "The deployment's speculative config holds what looks like a secret, and would be stored and "
            "exported. Pass the secret in an environment variable."
        )
    options = {key: value for key, value in speculative_config.items() if value is not None}
    method, draft, revision, length = (
        _text(options, key) for key in ("method", "model", "revision", "num_speculative_tokens")
    )
    if draft and canonical_method(draft) in ("ngram", "ngram_gpu", "suffix"):
        method, draft = method or draft, None
    if draft and (folder := local_folder(draft)):
        draft = str(folder)

    config, commit = space.target.config if space.target else {}, revision
    if draft:
        try:
            checkpoint = open_checkpoint(draft, revision)
            config, commit = checkpoint.read_config(), checkpoint.revision
            method = method or draft_method(draft, config)
        except SpaceError as error:
            if method is None or length is None:
                raise SpaceError(
                    f"Cannot complete the deployment's speculative config: {str(error).rstrip('.')}. "
                    'Or give it both "method" and "num_speculative_tokens".'
                ) from None
    if method is None:
        raise SpaceError('The deployment\'s speculative config has no "method" and no "model". Add one.')
    method = canonical_method(method)
    if method in METHODS and METHODS[method].draft == "required" and not (draft or "subfolder" in options):
        raise SpaceError(
            f'The deployment\'s speculative config has no "model", which {method} needs. Add one.'
        )
    length = length or str(_default_length(method, config, options, space))
    if not length.isdecimal() or int(length) < 1:
        raise SpaceError(
            'The deployment\'s speculative config needs "num_speculative_tokens", a whole number from 1.'
        )

    own = Drafter(
        method, draft, lengths=(int(length),), revision=revision, options=options, source="your deployment"
    )
    launch = _effective(replace(own, revision=commit))
    return next((d for d in space.drafters if _effective(d) == launch), own), int(length)


def _text(options: dict[str, Any], key: str) -> str | None:
    value = options.pop(key, None)
    return None if value is None else str(value)


def _default_length(method: str, config: Config, options: Mapping[str, Any], space: Space) -> int | None:
    """The K that vLLM chooses when it is given none."""
    if method == "mtp":
        return mtp_layers(config) or 1
    if method == "dspark":
        return count(config, "block_size", "dspark_block_size")
    if method == "suffix" and space.runtime:
        depth = count(options, "suffix_decoding_max_tree_depth") or 24
        return depth if space.runtime.release < (0, 34) else min(depth, 8)
    return declared_length(config)


def _effective(drafter: Drafter) -> str:
    """A key that is the same however the same launch is spelt."""
    options = {**_VLLM_DEFAULTS, **drafter.options}
    if "attention_backend" in options:
        options["attention_backend"] = str(options["attention_backend"]).upper()
    if drafter.method in METHODS and "prompt_lookup_min" in METHODS[drafter.method].options:
        shortest = options.setdefault("prompt_lookup_min", options.get("prompt_lookup_max", 5))
        options.setdefault("prompt_lookup_max", shortest)
    return replace(drafter, options=options).key
