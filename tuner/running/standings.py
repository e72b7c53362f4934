"""The search's launches so far, each judged against the baseline."""

import re

from spectune.core.candidate import BASELINE
from spectune.core.goal import Goal
from spectune.core.launch import Launch
from spectune.decide.judging import Judged, judge
from spectune.decide.ranking import ranked

_FAILURES_ALIKE = 3
_NUMBER = re.compile(r"0x[\da-f]+|\d+")


class Standings:
    def __init__(self, goal: Goal) -> None:
        self._goal = goal
        self.judged: list[Judged] = []
        self.baseline: Launch | None = None
        #: Launches that finished before the baseline did.
        self.waiting: list[Launch] = []

    @property
    def launches(self) -> list[Launch]:
        return [judged.launch for judged in self.judged]

    def add(self, launch: Launch) -> list[Judged]:
        """Return what can now be judged, this launch first."""
        if launch.candidate == BASELINE and launch.measurement.failure is None:
            self.baseline, known = launch, [launch.measurement]
            judged = [judge(launch, []), *(judge(waiting, known) for waiting in self.waiting)]
            self.waiting = []
        elif self.baseline:
            judged = [judge(launch, [self.baseline.measurement])]
        else:
            self.waiting.append(launch)
            return []
        self.judged += judged
        return judged

    @property
    def leader(self) -> Judged | None:
        return next(iter(ranked(self.judged, self._goal)), None)

    def have_failed_alike(self) -> bool:
        """Whether several methods were tried, and every launch failed with one message."""
        faults = [
            (j.candidate.drafter, j.launch.measurement.failure) for j in self.judged if j.candidate.drafter
        ]
        kinds = {failure and (failure.cause, _NUMBER.sub("", failure.detail)) for _, failure in faults}
        methods = {drafter.method for drafter, _ in faults if drafter}
        return len(kinds) == 1 and None not in kinds and len(methods) >= _FAILURES_ALIKE
