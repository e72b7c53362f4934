"""The vLLM build and the deployment that a space is built for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from spectune.search_spaces.values import parse_number

#: A vLLM release, as (major, minor).
Release = tuple[int, int]
OLDEST: Release = (0, 24)
#: The last release whose source the tables in this package were checked against.
NEWEST: Release = (0, 36)


@dataclass(frozen=True)
class Runtime:
    vllm_version: str
    platform: Literal["rocm", "cuda", "cpu"]
    #: The GPU's, such as gfx942.
    architecture: str | None = None
    #: The user's deployment, keyed as in a `--config` file.
    server_args: Mapping[str, Any] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    #: All traffic is at temperature 0.
    greedy: bool = False

    @property
    def release(self) -> Release:
        # A build from a checkout without tags calls itself "dev" or 0.1.devN; it is recent.
        match = re.match(r"v?(\d+)\.(\d+)\b(?!\.dev)", self.vllm_version)
        return max(OLDEST, (int(match[1]), int(match[2]))) if match else NEWEST

    @property
    def on_gpu(self) -> bool:
        return self.platform != "cpu"

    @property
    def uses_runner_v2(self) -> bool:
        """Whether n-gram and draft-model speculation run on model runner V2."""
        if self.release >= (0, 34):
            return True
        return self.release >= (0, 32) and self.on_gpu and self.env.get("VLLM_USE_V2_MODEL_RUNNER") != "0"

    @property
    def max_model_len(self) -> int | None:
        """The deployment's context length, or None where it leaves that to vLLM."""
        return int(parse_number(self.server_args.get("max-model-len")) or 0) or None

    def overlaid(self, server_args: Mapping[str, Any], env: Mapping[str, str]) -> "Runtime":
        return replace(self, server_args={**self.server_args, **server_args}, env={**self.env, **env})

    def is_parallel(self, kind: Literal["tensor", "pipeline", "data"]) -> bool:
        return str(self.server_args.get(f"{kind}-parallel-size", 1)) != "1"

    def lacks(self, feature: str, since: Release) -> str | None:
        """Why this vLLM is too old for a feature, if it is."""
        if self.release >= since:
            return None
        return f"{feature} needs vLLM {since[0]}.{since[1]} or later, and this is {self.vllm_version}"
