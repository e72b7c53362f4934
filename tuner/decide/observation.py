"""What one finished launch tells the search."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from spectune.core.candidate import Candidate


@dataclass(frozen=True)
class Observation:
    candidate: Candidate
    status: Literal["complete", "pruned", "rejected", "failed"]
    #: Higher is better, and proportional to speed.
    score: float | None = None
    #: Relative standard error of `score` from the choice of prompts; 0 when unknown.
    score_error: float = 0.0
    #: Unconditional rate at each position, over the steps that had a draft.
    acceptance: tuple[float, ...] = ()
    #: Share of decode steps that had a draft.
    drafted_share: float = 1.0
    cause: str | None = None
    #: Stored as the Optuna trial's user attributes.
    attributes: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @property
    def measured(self) -> bool:
        """Whether it shows a healthy server's speed. A rejected launch does not, nor does a goodput of 0."""
        return self.status in ("complete", "pruned") and bool(self.score)
