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

    @property
    def is_sweep(self) -> bool:
        """Then its candidate has the longest of its lengths."""
        return self.measurement.sweep is not None

    @property
    def server(self) -> "Launch":
        return self

    @property
    def last_number(self) -> int:
        return max([self.number, *(self.measurement.sweep.numbers if self.measurement.sweep else ())])

    @property
    def log(self) -> str:
        return log_path(self.server.number, self.server.candidate, is_sweep=self.server.is_sweep)


@dataclass(frozen=True, eq=False, kw_only=True)
class SweptLength(Launch):
    """One length of a sweep, as a launch of its own would have measured it. It is computed, never stored."""

    sweep: Launch

    @property
    def server(self) -> Launch:
        return self.sweep


def log_path(number: int, candidate: Candidate, *, is_sweep: bool = False) -> str:
    """Relative to the study's folder."""
    length = "sweep" if is_sweep else f"k{candidate.length}"
    name = f"{candidate.drafter.method}-{length}" if candidate.drafter else "baseline"
    return f"logs/{number:03d}-{re.sub(r'[^A-Za-z0-9_-]', '_', name)}.log"


Status = Literal["complete", "pruned", "rejected", "failed"]
