"""A way of drafting that a study may try."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

SCHEDULE_KEY = "num_speculative_tokens_per_batch_size"


@dataclass(frozen=True)
class Drafter:
    """A method, a checkpoint and its options, with what the server needs to run them."""

    method: str
    draft: str | None = None
    lengths: tuple[int, ...] = ()
    revision: str | None = None
    #: Further keys of vLLM's speculative config.
    options: Mapping[str, Any] = field(default_factory=dict)
    #: `vllm serve` settings, keyed as in a `--config` file, laid over the deployment's.
    server_args: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    #: Where it was found, in words for the user.
    source: str = ""
    #: Changes to `options` that are worth a launch if this drafter leads.
    variants: tuple[Mapping[str, Any], ...] = ()
    #: Changes to `options` to try in turn if this drafter fails or its acceptance collapses.
    fallbacks: tuple[Mapping[str, Any], ...] = ()
    #: For a draft in a local folder, which has no revision: changes when its files do.
    fingerprint: str | None = None
    #: What tells it from another drafter of the space that would have the same label.
    distinction: str = ""
    #: Legal lengths beyond `lengths`, to go on to while speed still rises. Empty if the user listed lengths.
    spare_lengths: tuple[int, ...] = ()
    #: How many modules an MTP head has. 0 for other methods, and where its config was not read.
    mtp_modules: int = 0

    @cached_property
    def key(self) -> str:
        """Equal for two drafters exactly when they launch the same server at the same length."""
        return json.dumps([*self.checkpoint, self.options, self.server_args, self.env], sort_keys=True)

    @property
    def checkpoint(self) -> tuple[str, str | None, str | None]:
        return self.method, self.draft, self.revision or self.fingerprint

    @property
    def label(self) -> str:
        options = (f"{name}={value}" for name, value in self.options.items())
        return " ".join(filter(None, [self.method, self.draft, *options, self.distinction]))

    def with_options(self, changes: Mapping[str, Any]) -> "Drafter":
        return replace(self, options={**self.options, **changes}, variants=(), fallbacks=())
