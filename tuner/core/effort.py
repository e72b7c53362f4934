"""How thoroughly a launch is measured."""

from dataclasses import dataclass

from spectune.core.measurement import LoadRun

ROUGH_PRECISION = 0.05


@dataclass(frozen=True)
class Effort:
    #: The relative standard error to measure to.
    precision: float = 0.03
    #: What will do where `precision` would take long beside the launch itself.
    rough_precision: float = ROUGH_PRECISION
    #: The launch to beat or, in a pair, the one that went first: a run for each load.
    rival: tuple[LoadRun, ...] = ()
    #: The second launch of a pair runs the requests of the first, and is never cut short.
    is_pair: bool = False
    #: False where tokens per step cannot stand in for whole requests, or cannot be pooled.
    may_burst: bool = True
    check_if_pruned: bool = True
