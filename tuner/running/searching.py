"""The search loop: ask, launch, judge, tell."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.launch import SEARCH_STAGE, Launch, log_path
from spectune.core.measurement import ACCIDENTS, MACHINE_FAULTS
from spectune.decide.judging import Judged, judge
from spectune.decide.observations import observe
from spectune.decide.schedules import propose_schedule
from spectune.decide.study import Search
from spectune.engine.config_file import render_config
from spectune.errors import NoAnswerError
from spectune.output.dashboard import attach_artifacts
from spectune.output.progress import Progress
from spectune.planning.plan import Plan
from spectune.running.budget import Budget, forecast
from spectune.running.history import History
from spectune.running.launcher import Launcher
from spectune.running.standings import Standings
from spectune.stats.limits import copes
from spectune.stats.speed import gain, speed
from spectune.stats.stopping import SEARCH

_MOST_ACCIDENTS = 2
_OUT_OF_BUDGET = "The budget ended the search early, so a faster config may exist."


class SearchLoop:
    def __init__(
        self, plan: Plan, history: History, launcher: Launcher, budget: Budget, progress: Progress
    ) -> None:
        self._plan, self._history, self._launcher = plan, history, launcher
        self._budget, self._progress = budget, progress
        self.standings = Standings(plan.goal)
        self.warnings: list[str] = []
        self._accidents = 0
        #: The machine needs mending, or the budget cut off a launch that the study cannot do without.
        self._hopeless = False
        #: Such launches, lost by accident. They go first.
        self._again: list[Candidate] = []
        for launch in history.launches:
            if launch.stage == SEARCH_STAGE and plan.allows(launch.candidate):
                self.standings.add(launch)
        self._search = Search(
            history.optuna_storage,
            history.study_name,
            plan.space.drafters,
            sampler=plan.options.sampler,
            history=[observe(judged, plan.goal) for judged in self.standings.judged],
            required=[plan.incumbent] if plan.incumbent else [],
            objective=plan.goal.objective,
        )

    def run(self, on_change: Callable[[], None]) -> None:
        """`on_change` gets the news once the next launches have started, so that no GPU waits for it."""
        try:
            self._fill_places()
            if self._launcher.in_flight:
                on_change()
            while self._launcher.in_flight:
                self._finish(self._launcher.collect())
                self._fill_places()
                on_change()
        finally:
            self._search.close()
        if self.standings.baseline is None:
            why = (
                "the budget ran out first. Raise --budget"
                if self._launcher.free
                else "no GPU or node is left"
            )
            raise NoAnswerError(f"The baseline could not be measured: {why}.")
        incumbent = self._plan.incumbent
        if incumbent and not any(j.candidate == incumbent for j in self.standings.judged):
            raise NoAnswerError(
                "The deployment's own speculative config could not be measured in time, so keep it for now. "
                "Run the same command again to go on."
            )

    def _fill_places(self) -> None:
        while self._launcher.free and (candidate := self._next()):
            self._start(candidate)

    def _next(self) -> Candidate | None:
        standings = self.standings
        if self._again:
            return self._again.pop()
        if self._hopeless:
            return None
        if standings.have_failed_alike():
            self._warn("The search stopped early: every method tried failed in the same way.")
            return None
        candidate = self._search.ask()
        idle = candidate is None and not self._launcher.in_flight and standings.baseline
        if idle and (schedule := propose_schedule(self._plan, standings.judged)):
            self._search.require(schedule)
            candidate = self._search.ask()
        if candidate and not self._budget.allows_launch(self._plan, standings, self._launcher.in_flight):
            self._warn(_OUT_OF_BUDGET)
            return None
        return candidate

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def _start(self, candidate: Candidate) -> None:
        plan, standings = self._plan, self.standings
        if stored := next((launch for launch in standings.waiting if launch.candidate == candidate), None):
            self._progress.say(f"#{stored.number} {candidate.label} is already measured.")
            return
        spec = self._launcher.spec(candidate, plan.pools.search, SEARCH)
        if candidate not in (BASELINE, plan.incumbent):
            spec = replace(spec, seconds_left=spec.seconds_left - self._budget.reserve(plan, standings))
        if standings.baseline:
            spec = replace(spec, tight_requests=tuple(standings.baseline.measurement.tight_requests))
        leader = standings.leader
        # A leader that misses the latency limits can lose to a slower candidate. The incumbent is never cut.
        if leader and copes(leader.runs, plan.goal) and candidate != plan.incumbent:
            checked = [j.candidate.drafter_key for j in standings.judged if j.output_check == "passed"]
            spec = replace(
                spec,
                rival=tuple(leader.runs),
                rival_speculates=leader.candidate != BASELINE,
                # A drafter's first launch is always checked, or a fault would pass for slowness.
                check_if_pruned=candidate.drafter_key not in checked,
            )
        self._launcher.start(candidate, SEARCH_STAGE, spec, candidate.label)

    def _finish(self, launch: Launch) -> None:
        failure = launch.measurement.failure
        needed = launch.candidate in (BASELINE, self._plan.incumbent)
        if failure and failure.cause == "out_of_time":
            self._hopeless |= needed
            self._progress.finish(launch.number, "stopped by the budget")
            self._warn(_OUT_OF_BUDGET)
            return
        if failure and failure.cause in MACHINE_FAULTS:
            self._hopeless = True
            why = f"{launch.candidate.label} could not be measured. {judge(launch, []).reason}"
            if needed and launch.candidate != BASELINE:
                self._progress.finish(launch.number, "failed")
                raise NoAnswerError(why)
            self._warn(f"The search stopped early, so a faster config may exist: {why}")
        elif failure and failure.cause in ACCIDENTS and needed:
            self._progress.finish(launch.number, f"lost: {failure.detail}")
            self._accidents += 1
            if self._accidents > _MOST_ACCIDENTS:
                raise NoAnswerError(f"{launch.candidate.label} was lost again. {judge(launch, []).reason}")
            self._again.append(launch.candidate)
            return
        if failure and launch.candidate == BASELINE:
            self._fail_baseline(judge(launch, []))
        judged = self.standings.add(launch)
        self._progress.finish(
            launch.number, self._describe(judged[0]) if judged else "waits for the baseline"
        )
        for each in judged:
            self._tell(each)
        if launch.candidate == BASELINE:
            self._progress.say(forecast(self._plan, launch))

    def _fail_baseline(self, judged: Judged) -> NoReturn:
        self._progress.finish(judged.launch.number, "failed")
        self.standings.judged.append(judged)
        self._tell(judged)
        log = self._plan.options.folder / log_path(judged.launch.number, BASELINE)
        raise NoAnswerError(
            f"The baseline (no speculation) could not be measured. {judged.reason}\nLog: {log}"
        )

    def _tell(self, judged: Judged) -> None:
        plan, candidate = self._plan, judged.candidate
        trial = self._search.tell(observe(judged, plan.goal))
        folder = plan.options.folder
        files: dict[str, str | Path] = {"server.log": folder / log_path(judged.launch.number, candidate)}
        if judged.usable:
            files["vllm.yaml"] = render_config(plan.deployment.server_config(plan.target.name, candidate))
        attach_artifacts(self._history.optuna_storage, trial, folder, files)

    def _describe(self, judged: Judged) -> str:
        if not judged.usable:
            log = self._plan.options.folder / log_path(judged.launch.number, judged.candidate)
            return f"{judged.status}. {judged.reason} Log: {log}"
        leader = self.standings.leader or judged
        self._progress.best = f"{leader.candidate.label} at {self._speedup(leader):.2f}x"
        rate = speed(judged.runs, self._plan.goal).value
        return (
            f"{judged.status}, {rate:.1f} tokens/s, {self._speedup(judged):.2f}x; best: {self._progress.best}"
        )

    def _speedup(self, judged: Judged) -> float:
        assert self.standings.baseline
        return gain(judged.runs, self.standings.baseline.measurement.runs, self._plan.goal).value
