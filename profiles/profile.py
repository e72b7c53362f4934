"""The traffic that a study tunes for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal


class ProfileError(ValueError):
    """A profile or prompt file cannot be used. The message names the cause and the next step."""


@dataclass(frozen=True)
class Request:
    """One call to the server."""

    #: OpenAI chat messages, with history, never ending in an assistant turn.
    messages: tuple[Mapping[str, Any], ...]
    #: Other fields of the request body: sampling, `max_tokens`, `tools`, `response_format` and so on.
    params: Mapping[str, Any] = field(default_factory=dict)


#: Requests that are sent in order, one after another, and never split between phases of a study.
Conversation = tuple[Request, ...]


@dataclass(frozen=True)
class Load:
    """A fixed number of streams, or Poisson arrivals at a rate a second. Exactly one is set."""

    concurrency: int | None = None
    request_rate: float | None = None
    weight: float = 1.0

    @property
    def label(self) -> str:
        if self.concurrency is None:
            return f"{self.request_rate:g} requests/s"
        return f"{self.concurrency} stream{'' if self.concurrency == 1 else 's'}"


@dataclass(frozen=True)
class LatencyLimit:
    """An upper limit on a percentile of a latency, such as `ttft_p95<500ms`."""

    metric: Literal["ttft", "tpot", "e2e"]
    percentile: float
    limit_ms: float

    @property
    def label(self) -> str:
        return f"{self.metric}_p{self.percentile:g}<{self.limit_ms:g}ms"


@dataclass(frozen=True)
class Profile:
    name: str
    #: A seeded, shuffled, even sample of distinct conversations. Every request has a `max_tokens`.
    conversations: tuple[Conversation, ...]
    #: Empty when the profile states none.
    loads: tuple[Load, ...] = ()
    limits: tuple[LatencyLimit, ...] = ()
    #: True for the built-in profiles, which are not the user's own traffic.
    is_sample: bool = False
    #: What the user should know about how the files were read. Never holds prompt text.
    notes: tuple[str, ...] = ()
