"""A finished launch, as it is stored."""

import re
from dataclasses import dataclass
from typing import Literal

from spectune.core.candidate import Candidate
from spectune.core.measurement import Measurement

SEARCH_STAGE = "search"


@dataclass(frozen=True, eq=False)
class Launch:
    number: int
    #: `search`, or the name of a round of confirmation.
    stage: str
    candidate: Candidate
    measurement: Measurement
    #: Names the GPUs that it ran on. Empty on a CPU, and where that was not recorded.
    place: str = ""

    @property
    def is_fresh(self) -> bool:
        """Whether it was made for confirmation."""
        return self.stage != SEARCH_STAGE


def log_path(number: int, candidate: Candidate) -> str:
    """Relative to the study's folder."""
    name = f"{candidate.drafter.method}-k{candidate.length}" if candidate.drafter else "baseline"
    return f"logs/{number:03d}-{re.sub(r'[^A-Za-z0-9_-]', '_', name)}.log"


Status = Literal["complete", "pruned", "rejected", "failed"]
