"""The vLLM build, the hardware and the deployment that a space is built for."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from spectune.search_spaces.values import parse_number

#: A vLLM release, as (major, minor).
Release = tuple[int, int]
OLDEST: Release = (0, 24)
#: The last release that scripts/vllm_check holds the tables of this package to.
NEWEST: Release = (0, 36)


@dataclass(frozen=True)
class Span:
    """The releases that have something, both ends included."""

    first: Release = OLDEST
    last: Release = NEWEST


ALWAYS = Span()


def since(minor: int) -> Span:
    return Span(first=(0, minor))


def until(minor: int) -> Span:
    return Span(last=(0, minor))


def between(first_minor: int, last_minor: int) -> Span:
    return Span((0, first_minor), (0, last_minor))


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
    #: The config of the model being served.
    model: Mapping[str, Any] = field(default_factory=dict)
    #: The GPU's name, and its memory or 0 if that is not known.
    device: str = ""
    device_mib: int = 0
    #: Whether vLLM's Triton has a CPU backend. None if its environment cannot be seen.
    triton_on_cpu: bool | None = None

    @property
    def stated_release(self) -> Release | None:
        """None for a build from a checkout without tags, which calls itself "dev" or 0.1.devN."""
        match = re.match(r"v?(\d+)\.(\d+)\b(?!\.dev)", self.vllm_version)
        return max(OLDEST, (int(match[1]), int(match[2]))) if match else None

    @property
    def release(self) -> Release:
        return self.stated_release or NEWEST

    @property
    def max_model_len(self) -> int | None:
        """The deployment's context length, or None where it leaves that to vLLM."""
        return self.number("max-model-len")

    def number(self, flag: str) -> int | None:
        return int(parse_number(self.server_args.get(flag)) or 0) or None

    def overlaid(self, server_args: Mapping[str, Any], env: Mapping[str, str]) -> "Runtime":
        return replace(self, server_args={**self.server_args, **server_args}, env={**self.env, **env})

    def is_parallel(self, kind: Literal["tensor", "pipeline", "data"]) -> bool:
        return str(self.server_args.get(f"{kind}-parallel-size", 1)) != "1"

    def has(self, releases: Span) -> bool:
        return releases.first <= min(self.release, NEWEST) <= releases.last

    def lacks(self, feature: str, releases: Span) -> str | None:
        """Why this vLLM is too old or too new for a feature, if it is."""
        if self.has(releases):
            return None
        is_too_old = self.release < releases.first
        (major, minor), side = (releases.first, "later") if is_too_old else (releases.last, "earlier")
        return f"{feature} needs vLLM {major}.{minor} or {side}, and this is {self.vllm_version}"
