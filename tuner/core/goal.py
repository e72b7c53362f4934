"""What candidates are ranked by."""

from dataclasses import dataclass
from typing import Literal

from spectune.profiles.profile import LatencyLimit

Objective = Literal["throughput", "latency", "goodput"]


@dataclass(frozen=True)
class Goal:
    objective: Objective = "throughput"
    limits: tuple[LatencyLimit, ...] = ()
