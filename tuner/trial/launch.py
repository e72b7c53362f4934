"""A finished launch, as it is stored."""

import re
from dataclasses import dataclass

from spectune.search_spaces.candidate import Candidate
from spectune.trial.measurement import Measurement

SEARCH_STAGE = "search"


@dataclass(frozen=True)
class Launch:
    number: int
    #: `search`, or the name of a round of confirmation.
    stage: str
    candidate: Candidate
    measurement: Measurement


def log_path(number: int, candidate: Candidate) -> str:
    """Relative to the study's folder."""
    name = f"{candidate.drafter.method}-k{candidate.length}" if candidate.drafter else "baseline"
    return f"logs/{number:03d}-{re.sub(r'[^A-Za-z0-9_-]', '_', name)}.log"
