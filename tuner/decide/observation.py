"""What one finished launch tells the search."""

from dataclasses import dataclass

from spectune.core.candidate import Candidate
from spectune.core.causes import CAUSES, Blame, Cause
from spectune.core.launch import Status


@dataclass(frozen=True)
class Observation:
    candidate: Candidate
    status: Status
    #: Higher is better, and proportional to speed.
    score: float | None = None
    #: Relative standard error of `score` from the choice of prompts; 0 when unknown.
    score_error: float = 0.0
    #: Unconditional rate at each position, over the steps that had a draft.
    acceptance: tuple[float, ...] = ()
    #: Share of decode steps that had a draft.
    drafted_share: float = 1.0
    cause: Cause | None = None
    #: Whether it is one length of a sweep.
    is_swept: bool = False

    @property
    def tokens_per_step(self) -> float:
        return 1 + self.drafted_share * sum(self.acceptance)

    @property
    def blame(self) -> Blame | None:
        return CAUSES[self.cause].blame if self.cause else None

    @property
    def measured(self) -> bool:
        """Whether it shows a healthy server's speed. A rejected launch does not, nor does a goodput of 0."""
        return self.status in ("complete", "pruned") and bool(self.score)
