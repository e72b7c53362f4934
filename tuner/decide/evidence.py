"""All that a study's launches show. It alone says what is usable, what is condemned and what is best."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import combinations
from statistics import fmean

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import Blame
from spectune.core.goal import Goal
from spectune.core.launch import Launch
from spectune.core.measurement import LoadRun
from spectune.decide import sweeps
from spectune.decide.judging import Judged, judge
from spectune.decide.question import Question
from spectune.decide.rounds import is_pair, sittings
from spectune.decide.scores import fitted
from spectune.stats.acceptance import Pooled, pool
from spectune.stats.estimate import Estimate
from spectune.stats.limits import copes, limit_factor, within_limits
from spectune.stats.noise import Noise, noise_of_repeats
from spectune.stats.pace import log_paces
from spectune.stats.speed import gain
from spectune.stats.stopping import LOSING_RATIO

Pair = tuple[Launch, Launch]


@dataclass(frozen=True)
class Evidence:
    question: Question
    #: In the order that they finished, of the search and of confirmation alike.
    launches: tuple[Launch, ...]

    @cached_property
    def baseline(self) -> Launch | None:
        """The search's. Nothing can be judged without it."""
        measured = (each for each in self.launches if each.measurement.failure is None)
        return next((each for each in measured if each.candidate == BASELINE), None)

    @cached_property
    def judged_servers(self) -> list[Judged]:
        """One for each launch, a sweep too, and each by itself."""
        timed = (each for each in self.launches if each.measurement.failure is None)
        baselines = {each.stage: each for each in timed if each.candidate == BASELINE}
        probed = [each for each in baselines.values() if each.measurement.probe_scores][:1]
        judged, question = [], self.question
        judge_by = partial(judge, sampling=question.sampling, trusts_old_check=question.trusts_old_check)
        for launch in self.launches:
            if launch.measurement.blame is Blame.BUDGET:
                continue
            if launch.candidate == BASELINE:
                judged.append(judge_by(launch))
            elif self.baseline:
                references = dict.fromkeys(
                    [self.baseline, *probed, baselines.get(launch.stage, self.baseline)]
                )
                judged.append(judge_by(launch, *references))
        return judged

    @cached_property
    def sweeps_set_aside(self) -> dict[Launch, sweeps.SetAside]:
        """Nothing in them is held against their drafters."""
        return sweeps.set_aside(self.judged_servers, self.question)

    @cached_property
    def _judged_alone(self) -> list[Judged]:
        counted = (each for each in self.judged_servers if each.launch not in self.sweeps_set_aside)
        return [
            trial
            for each in counted
            for trial in (sweeps.as_trials(each, self.question) if each.launch.is_sweep else [each])
        ]

    @cached_property
    def faults(self) -> list[Judged]:
        """The launches that are held against their candidates, in today's space or not."""
        faulty = (each for each in self._judged_alone if each.fault and each.fault.blame.is_candidates)
        faults = [each for each in faulty if each.candidate != BASELINE]
        # What the user runs today, and the search ran too, is not dropped for a single crash.
        crashes = [f for f in faults if f.candidate == self.question.incumbent and f.status == "failed"]
        excused = crashes[0] if len(crashes) == 1 and crashes[0].launch.is_fresh else None
        return [each for each in faults if each is not excused]

    def fault_of(self, candidate: Candidate) -> Judged | None:
        """The launch that condemns it. What is wrong with output at one length is wrong at the others."""
        for judged in self.faults:
            spreads = judged.fault and judged.fault.blame is Blame.OUTPUT
            if judged.candidate == candidate or (spreads and judged.candidate.family == candidate.family):
                return judged
        return None

    @cached_property
    def judged(self) -> list[Judged]:
        """The launches of today's space, each in the light of all the others."""
        allowed = (each for each in self._judged_alone if self.question.allows(each.candidate))
        return [self._with_other_faults(each) for each in allowed]

    def _with_other_faults(self, judged: Judged) -> Judged:
        other = self.fault_of(judged.candidate) if judged.usable else None
        if other is None or other.fault is None:
            return judged
        where = f"in trial {other.launch.number}"
        if other.candidate != judged.candidate:
            where += f", at K={other.candidate.length}"
        fault = replace(other.fault, detail=f"{where}, {other.fault.detail}")
        return replace(other, launch=judged.launch, fault=fault)

    @cached_property
    def search(self) -> dict[Candidate, Judged]:
        """Each candidate's launch in the search: its last, since one that was lost is made again."""
        return {each.candidate: each for each in self.judged if not each.launch.is_fresh}

    @cached_property
    def usable(self) -> dict[Candidate, list[Judged]]:
        """The launches of each sound candidate, the search's first."""
        usable = {candidate: [each] for candidate, each in self.search.items() if each.usable}
        for each in self.judged:
            if each.usable and each.launch.is_fresh and each.candidate in usable:
                usable[each.candidate].append(each)
        return usable

    def is_swept(self, candidate: Candidate) -> bool:
        return self.search[candidate].launch.server.is_sweep

    @cached_property
    def sweeps_are_borne_out(self) -> bool:
        """Whether a length of a sweep that still counts has had a static launch to hold it to."""
        servers = {each.launch.server for own in self.usable.values() for each in own}
        swept = {length.candidate for each in servers if each.is_sweep for length in sweeps.lengths_of(each)}
        steady = (each for each in servers if not each.is_sweep and not each.measurement.disturbance)
        return any(each.candidate in swept for each in steady)

    @cached_property
    def led_by(self) -> dict[Candidate, Candidate]:
        """For a length that was only swept: its drafter's best swept length, unless it is that one."""
        # A later sweep has measured the best of an earlier one again, on a server of another pace.
        swept = sorted(
            filter(self.is_swept, self.usable),
            key=lambda c: (self.search[c].launch.server.number, self._search_logs[c]),
        )
        best = {candidate.drafter_key: candidate for candidate in swept}
        return {c: best[c.drafter_key] for c in swept if c != best[c.drafter_key] and not self.fresh(c)}

    def fresh(self, candidate: Candidate) -> list[Launch]:
        return [each.launch for each in self.usable.get(candidate, ())[1:]]

    def pairs(self, own: Candidate, other: Candidate) -> tuple[Pair, ...]:
        """Those with a disturbed launch count only where there are no others."""
        theirs = {launch.stage: launch for launch in self.fresh(other)}
        met = ((launch, theirs[launch.stage]) for launch in self.fresh(own) if launch.stage in theirs)
        pairs = tuple(pair for pair in met if is_pair(*pair))
        steady = tuple(pair for pair in pairs if not any(each.measurement.disturbance for each in pair))
        return steady or pairs

    def is_checked(self, candidate: Candidate) -> bool:
        """Whether its output passed, and in a fresh launch once it has had one."""
        launches = self.usable[candidate]
        return candidate == BASELINE or any(
            each.output_check == "passed" for each in launches[1:] or launches
        )

    def sampling_fault(self, candidate: Candidate) -> str | None:
        """What was wrong with its drafter's sampled output, at any length. Only --greedy-only excuses it."""
        family = (each for each in self._judged_alone if each.candidate.family == candidate.family)
        return next(filter(None, (each.sampling_fault for each in family if each.usable)), None)

    def is_probed(self, candidate: Candidate) -> bool:
        """Whether further launches can do without the check's own requests."""
        launches = self.usable[candidate][0 if candidate == BASELINE else 1 :]
        passed = (each.launch.measurement for each in launches if each.output_check == "passed")
        return any(each.probe_scores or each.probe_error for each in passed)

    @cached_property
    def current(self) -> Candidate:
        """What the user has, less an incumbent that is not sound."""
        incumbent = self.question.incumbent
        return incumbent if incumbent and incumbent in self.usable else BASELINE

    @cached_property
    def noise(self) -> Noise | None:
        repeats = [[each.launch for each in own] for own in self.usable.values()]
        steady = [[each for each in own if not each.measurement.disturbance] for own in repeats]
        return self._noise_of(steady) or self._noise_of(repeats)

    def _noise_of(self, repeats: Sequence[Sequence[Launch]]) -> Noise | None:
        return noise_of_repeats(_paces(tuple(own), self.question.goal) for own in repeats if len(own) > 1)

    def slowing(self, launch: Launch, other: Candidate) -> float | None:
        """How much slower `other` ran in this launch's sitting than in the search. None if it did not run."""
        own, sitting = [each.launch for each in self.usable[other]], sittings(self.launches)
        together = [
            position for position, each in enumerate(own) if sitting[each.server] == sitting[launch.server]
        ]
        if not together or together[0] == 0:
            return 1.0 if together else None
        paces = _paces(tuple(own), self.question.goal)
        return math.exp(paces[0] - fmean(paces[position] for position in together))

    def pooled(self, launches: Sequence[Launch]) -> Pooled:
        """Of launches of one candidate."""
        return _pooled(tuple(launches)) if self.question.pools_acceptance(launches[0].candidate) else {}

    def gains(self, pairs: Sequence[Pair]) -> list[Estimate]:
        """In speed, with each side's tokens per step taken from all of its launches among the pairs."""
        if not pairs:
            return []
        may_pool = (self.question.pools_acceptance(launch.candidate) for launch in pairs[0])
        return _gains(tuple(pairs), self.question.goal, *may_pool)

    def search_gain(self, own: Candidate, other: Candidate) -> Estimate:
        return self.gains([(self.search[own].launch, self.search[other].launch)])[0]

    @cached_property
    def _search_logs(self) -> dict[Candidate, float]:
        return {candidate: self.search_gain(candidate, BASELINE).log_value for candidate in self.usable}

    @cached_property
    def scores(self) -> dict[Candidate, float]:
        """For each sound candidate, its speed over the baseline's, less what the limits take off."""
        if BASELINE not in self.usable:
            return {}
        logs = dict(self._search_logs)
        # A pruned launch lost on equal prompts, so easy prompts must not put it above the one that beat it.
        pruned = {candidate for candidate in logs if self.search[candidate].status == "pruned"}
        ceiling = max(logs[candidate] for candidate in logs.keys() - pruned) + math.log(LOSING_RATIO)
        logs |= {candidate: min(logs[candidate], ceiling) for candidate in pruned}
        met = combinations([candidate for candidate in logs if self.fresh(candidate)], 2)
        logs |= fitted(logs, [(*two, each.log_value) for two in met for each in self.gains(self.pairs(*two))])
        # One server ran them all, so its luck was theirs too.
        searched = self._search_logs
        logs |= {c: logs[best] + min(searched[c] - searched[best], -1e-9) for c, best in self.led_by.items()}
        goal = self.question.goal
        return {c: math.exp(log) * limit_factor(self._all_runs[c], goal) for c, log in logs.items()}

    @cached_property
    def _all_runs(self) -> dict[Candidate, list[LoadRun]]:
        return {c: merged_runs([each.launch for each in own]) for c, own in self.usable.items()}

    def copes(self, candidate: Candidate) -> bool:
        return copes(self._all_runs[candidate], self.question.goal)

    @cached_property
    def ranking(self) -> list[Candidate]:
        """The sound candidates, best first. Those within the latency limits come before the rest."""
        return sorted(self.scores, key=lambda c: (self.copes(c), self.scores[c]), reverse=True)


def merged_runs(launches: Sequence[Launch]) -> list[LoadRun]:
    """The requests of several launches of one candidate, as one run for each load."""
    runs = defaultdict(list)
    for launch in launches:
        for run in launch.measurement.runs:
            runs[run.load].append(run)
    return [
        LoadRun(
            load,
            tuple(sample for run in own for sample in run.samples),
            overloaded=2 * sum(run.overloaded for run in own) > len(own),
        )
        for load, own in runs.items()
    ]


# Launches never change, so what follows from some of them alone is kept from one evidence to the next.
@lru_cache(maxsize=1024)
def _paces(launches: tuple[Launch, ...], goal: Goal) -> list[float]:
    runs = [launch.measurement.runs for launch in launches]
    paces = log_paces(runs)
    if goal.objective != "goodput" or not copes(merged_runs(launches), goal):
        return paces
    return [pace + within_limits(own, goal).log_value for pace, own in zip(paces, runs, strict=True)]


@lru_cache(maxsize=1024)
def _pooled(launches: tuple[Launch, ...]) -> Pooled:
    return pool([launch.measurement for launch in launches])


@lru_cache(maxsize=1024)
def _gains(pairs: tuple[Pair, ...], goal: Goal, *may_pool: bool) -> list[Estimate]:
    sides = zip(zip(*pairs, strict=True), may_pool, strict=True)
    own, other = (_pooled(side) if allowed else {} for side, allowed in sides)
    return [gain(a.measurement.runs, b.measurement.runs, goal, own, other) for a, b in pairs]
