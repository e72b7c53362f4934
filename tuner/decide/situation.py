"""What the loop tells a decision beside the evidence, and what it is told to launch."""

import math
from dataclasses import dataclass

from spectune.core.candidate import Candidate
from spectune.core.effort import Effort
from spectune.core.launch import SEARCH_STAGE


@dataclass(frozen=True)
class LaunchRequest:
    candidate: Candidate
    #: `search`, or the name of a round of confirmation.
    stage: str
    place: str
    effort: Effort
    #: The launch must end this long before the budget does.
    reserve_s: float = 0.0
    #: Whether the output check makes requests of its own, beside scoring the timed replies.
    probe: bool = True
    #: For a sweep. The candidate has the longest of them.
    lengths: tuple[int, ...] = ()

    @property
    def is_fresh(self) -> bool:
        return self.stage != SEARCH_STAGE


@dataclass(frozen=True)
class Situation:
    #: The names of the places that have no server.
    free: tuple[str, ...]
    #: Seconds since the epoch.
    now: float
    in_flight: tuple[LaunchRequest, ...] = ()
    seconds_left: float = math.inf
    #: Launches from this number on were made by this run of the command.
    first_number: int = 0
