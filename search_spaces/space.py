"""What a study may try, and what was left out."""

from dataclasses import dataclass

from spectune.search_spaces.drafter import Drafter
from spectune.search_spaces.runtime import Runtime
from spectune.search_spaces.target import Target


@dataclass(frozen=True)
class Skipped:
    #: "unknown" for a draft whose config could not be read.
    method: str
    draft: str | None
    reason: str


@dataclass(frozen=True)
class Space:
    drafters: tuple[Drafter, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    #: AMD settings of vLLM's recipe for the model that the deployment lacks.
    advice: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    #: Drafts found on the Hub that are launched only if the user names them.
    suggestions: tuple[str, ...] = ()
    target: Target | None = None
    runtime: Runtime | None = None
