"""The fresh launches that confirmation asks for, one at a time."""

import hashlib
from dataclasses import dataclass, replace

from spectune.core.candidate import Candidate
from spectune.core.launch import Launch
from spectune.core.measurement import ACCIDENTS, MACHINE_FAULTS, LoadRun
from spectune.decide.confirmation import NoMoreLaunchesError
from spectune.decide.judging import judge
from spectune.output.progress import Progress
from spectune.planning.plan import Plan
from spectune.running.budget import Budget, trial_seconds
from spectune.running.history import History
from spectune.running.launcher import Launcher
from spectune.stats.speed import speed
from spectune.stats.stopping import CONFIRMATION


@dataclass(frozen=True)
class FreshLaunches:
    plan: Plan
    history: History
    launcher: Launcher
    budget: Budget
    progress: Progress
    #: The search's leader. A new leader gets new pairs; an old baseline would not be back to back with it.
    leader: Candidate

    def __call__(self, candidate: Candidate, round_number: int) -> Launch:
        stage = f"confirm-{hashlib.sha256(self.leader.key.encode()).hexdigest()[:8]}-{round_number}"
        accidents = 0
        while True:
            stored = [launch for launch in self.history.launches if launch.stage == stage]
            for launch in stored:
                if launch.candidate == candidate and launch.measurement.cause not in ACCIDENTS:
                    return launch
            if accidents > 1:
                raise NoMoreLaunchesError(f"two launches of {candidate.label} were lost by accident")
            first = next((launch.measurement.runs for launch in stored if not launch.measurement.failure), [])
            self._launch(candidate, stage, round_number, tuple(first))
            accidents += 1

    def _launch(
        self, candidate: Candidate, stage: str, round_number: int, first: tuple[LoadRun, ...]
    ) -> None:
        plan = self.plan
        if not self.launcher.free:
            raise NoMoreLaunchesError("no GPU or node is left")
        if self.budget.seconds_left < trial_seconds(self.history.launches):
            raise NoMoreLaunchesError("the budget ran out")
        pools = plan.pools.confirmation
        if round_number:
            # From the other end, to reach prompts that the first round did not.
            pools = tuple(dict(reversed(list(pool.items()))) for pool in pools)
        spec = replace(self.launcher.spec(candidate, pools, CONFIRMATION), rival=first)
        if plan.runtime.greedy and not round_number:
            spec = replace(spec, probe="apart")
        self.launcher.start(candidate, stage, spec, f"confirming {candidate.label}")
        launch = self.launcher.collect()
        if failure := launch.measurement.failure:
            self.progress.finish(launch.number, f"failed: {failure.detail}")
            if failure.cause == "out_of_time":
                raise NoMoreLaunchesError("the budget ran out")
            if failure.cause in MACHINE_FAULTS:
                raise NoMoreLaunchesError(f"{candidate.label} failed. {judge(launch, []).reason}".rstrip("."))
        else:
            self.progress.finish(
                launch.number, f"{speed(launch.measurement.runs, plan.goal).value:.1f} tokens/s"
            )
