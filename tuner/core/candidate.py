"""What a launch tries."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter


@dataclass(frozen=True)
class Settings:
    """What a candidate lays over the deployment, speculation aside."""

    #: Keyed as in a `--config` file.
    server_args: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.server_args or self.env)


@dataclass(frozen=True, eq=False)
class Candidate:
    """Server settings, and a drafter at one length. With neither it is the baseline."""

    drafter: Drafter | None = None
    length: int = 0
    settings: Settings = field(default_factory=Settings)

    @cached_property
    def key(self) -> str:
        speculation = f"{self.drafter.key}:{self.length}" if self.drafter else "baseline"
        return speculation + self._settings_key

    @cached_property
    def family(self) -> str:
        """Equal for candidates that differ only in their length or schedule."""
        if self.drafter is None:
            return self.key
        options = {name: value for name, value in self.drafter.options.items() if name != SCHEDULE_KEY}
        return replace(self.drafter, options=options).key + self._settings_key

    @property
    def _settings_key(self) -> str:
        return (
            json.dumps([self.settings.server_args, self.settings.env], sort_keys=True)
            if self.settings
            else ""
        )

    @property
    def server_args(self) -> dict[str, Any]:
        return {**self.settings.server_args, **(self.drafter.server_args if self.drafter else {})}

    @property
    def env(self) -> dict[str, str]:
        return {**self.settings.env, **(self.drafter.env if self.drafter else {})}

    @property
    def drafter_key(self) -> str | None:
        """Compare this, not drafters: a stored one keeps the lengths of the space that it came from."""
        return self.drafter.key if self.drafter else None

    @property
    def label(self) -> str:
        settings = (
            f"{name}={value}" for name, value in {**self.settings.server_args, **self.settings.env}.items()
        )
        return " ".join([f"{self.drafter.label} K={self.length}" if self.drafter else "baseline", *settings])

    @property
    def is_schedule(self) -> bool:
        return self.drafter is not None and SCHEDULE_KEY in self.drafter.options

    @property
    def speculative_config(self) -> dict[str, Any] | None:
        if self.drafter is None:
            return None
        checkpoint = {"model": self.drafter.draft, "revision": self.drafter.revision}
        return {
            "method": self.drafter.method,
            **{name: value for name, value in checkpoint.items() if value},
            "num_speculative_tokens": self.length,
            **self.drafter.options,
        }

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Candidate) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


BASELINE = Candidate()
