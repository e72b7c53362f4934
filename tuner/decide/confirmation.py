"""From the search's launches to an answer, by way of fresh launches on unused prompts.

The best of many noisy trials is overrated, so the search only nominates. What the user has now stays unless
a nominee is clearly better in a back-to-back pair of new launches.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.goal import Goal
from spectune.core.launch import Launch
from spectune.decide.judging import Judged, judge
from spectune.decide.ranking import gain_over, ranked
from spectune.stats.limits import clearly_fails, copes, paired_goodput_gain
from spectune.stats.output_check import wrong_output
from spectune.stats.speed import EVEN, Ratio, gain, interval, paired_gain

#: A gain is clear when its interval lies above this.
CLEAR_GAIN = 1.005
#: An unclear gain is worth a second pair of launches from here up.
_PROMISING_GAIN = 1.025
_MOST_NOMINEES = 2

Pair = tuple[Launch, Launch]


class NoMoreLaunchesError(Exception):
    """The budget or the GPUs are used up. The message says which."""


@dataclass(frozen=True)
class Answer:
    candidate: Candidate
    speedup: Ratio
    versus_incumbent: Ratio | None = None
    confirmed: bool = False
    greedy_only: bool = False
    #: The fresh launches, each with the baseline of its round if that was launched.
    launches: Sequence[tuple[Judged, Judged | None]] = ()
    warnings: Sequence[str] = ()
    notes: Sequence[str] = ()


@dataclass
class Confirmation:
    search: Sequence[Judged]
    incumbent: Candidate | None
    goal: Goal
    all_greedy: bool
    #: Launches a candidate afresh for a round, numbered from 0.
    launch: Callable[[Candidate, int], Launch]
    _fresh: dict[tuple[Candidate, int], Launch] = field(default_factory=dict)
    _warnings: list[str] = field(default_factory=list)
    _notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._ranking = {judged.candidate: judged for judged in ranked(self.search, self.goal)}

    def decide(self) -> Answer:
        try:
            return self._answer(self._choose(), confirmed=True)
        except NoMoreLaunchesError as error:
            self._warnings.append(f"Not confirmed: {error}. Run the same command again to go on.")
            return self._answer(self._provisional(), confirmed=False)

    def _provisional(self) -> Candidate:
        """The best that the search alone shows to be clearly better than what the user has."""
        current = self._current()
        beaten = {candidate for candidate, _ in self._fresh if (current, 0) in self._fresh}
        nominees = (c for c in self._nominees(current) if c not in beaten or self._pair_wins(c, current))
        sound = (c for c in nominees if self._is_sound(c) and not self._is_condemned(c))
        return next((c for c in sound if self._search_wins(c, current)), current)

    def _is_condemned(self, candidate: Candidate) -> bool:
        """What is wrong with a drafter's output at one length is wrong at the others."""
        own = (
            key for key in self._fresh if candidate.drafter and key[0].drafter_key == candidate.drafter_key
        )
        return any(self._judged(*key).status == "rejected" for key in own)

    def _current(self) -> Candidate:
        incumbent = self.incumbent
        return (
            incumbent if incumbent in self._ranking and incumbent and self._is_sound(incumbent) else BASELINE
        )

    def _nominees(self, current: Candidate) -> list[Candidate]:
        order = list(self._ranking)
        return order[: order.index(current)]

    def _choose(self) -> Candidate:
        tried: list[Candidate] = []
        while True:
            current = self._current()
            if len(tried) < _MOST_NOMINEES and (nominee := self._next_nominee(tried)):
                tried.append(nominee)
                if self._wins(nominee):
                    return nominee
            # An incumbent's own speed-up needs fresh launches too, and they may show that it has none.
            elif current == BASELINE or self._wins(BASELINE):
                return BASELINE
            elif self._is_sound(current):
                return current

    def _next_nominee(self, tried: Sequence[Candidate]) -> Candidate | None:
        current = self._current()
        # After a sound nominee that was no faster, only a clear showing in the search earns another try.
        lenient = not any(self._is_sound(candidate) for candidate in tried)
        for nominee in self._nominees(current):
            eligible = nominee not in (*tried, BASELINE, self.incumbent) and not self._is_condemned(nominee)
            if eligible and (lenient or self._search_wins(nominee, current)):
                return nominee
        return None

    def _wins(self, nominee: Candidate) -> bool:
        if not self._run_round(0, nominee, self._current(), BASELINE):
            return False
        current = self._current()
        if nominee == current:
            return False
        first, drift = self._advantage(self._rounds(nominee, current)), self._drift()
        if self._pair_wins(nominee, current):
            hangs = drift is not None and first.low < max(drift, 1 / drift)
        else:
            hangs = first.value >= _PROMISING_GAIN
        # The second pair runs in the other order, so that a steady drift cancels.
        if hangs and not self._run_round(1, current, nominee, nominee=nominee):
            return False
        current = self._current()
        if self._pair_wins(nominee, current) and (nominee == BASELINE or self._pair_wins(nominee, BASELINE)):
            return True
        if nominee != BASELINE:
            self._notes.append(f"{nominee.label} led the search, but {self._why_not(nominee, current)}.")
        return False

    def _why_not(self, nominee: Candidate, current: Candidate) -> str:
        other = BASELINE if self._pair_wins(nominee, current) else current
        pairs = self._rounds(nominee, other)
        if self._coping(pairs) == (False, True):
            return f"in fresh launches it missed a limit or was overloaded, and {other.label} was not"
        ratio = self._advantage(pairs)
        return (
            "in fresh launches it was no clear improvement: "
            f"{ratio.value:.2f}x ({ratio.low:.2f} to {ratio.high:.2f}) over {other.label}"
        )

    def _run_round(self, round_number: int, *order: Candidate, nominee: Candidate | None = None) -> bool:
        """Launch in order. False if the nominee, by default the first, proves unsound."""
        nominee = nominee or order[0]
        for candidate in order:
            if (candidate, round_number) not in self._fresh:
                self._fresh[candidate, round_number] = self.launch(candidate, round_number)
            failure = self._fresh[candidate, round_number].measurement.failure
            if failure and candidate == BASELINE:
                raise NoMoreLaunchesError(f"the baseline failed when launched again ({failure.detail})")
            if failure and candidate == nominee:
                break
        return nominee == BASELINE or self._is_sound(nominee)

    def _judged(self, candidate: Candidate, round_number: int) -> Judged:
        launch = self._fresh[candidate, round_number]
        baselines = [self._ranking[BASELINE].launch, *self._fresh_launches(BASELINE)]
        return judge(launch, [baseline.measurement for baseline in baselines if baseline is not launch])

    def _fresh_launches(self, candidate: Candidate) -> list[Launch]:
        own = (launch for launch in self._fresh.values() if launch.candidate == candidate)
        return [launch for launch in own if launch.measurement.failure is None]

    def _is_sound(self, candidate: Candidate) -> bool:
        return candidate == BASELINE or all(
            self._judged(*key).usable for key in self._fresh if key[0] == candidate
        )

    def _rounds(self, own: Candidate, other: Candidate) -> list[Pair]:
        return [
            (mine, theirs)
            for mine in self._fresh_launches(own)
            for theirs in self._fresh_launches(other)
            if mine.stage == theirs.stage
        ]

    def _ratio(self, own: Candidate, other: Candidate) -> Ratio:
        """From fresh pairs where there are any, else from the search."""
        if own == other:
            return EVEN
        pairs = [
            paired_gain(a.measurement.runs, b.measurement.runs, self.goal)
            for a, b in self._rounds(own, other)
        ]
        return interval(pairs or [gain_over(self._ranking[own], self._ranking[other], self.goal)])

    def _coping(self, pairs: Sequence[Pair]) -> tuple[bool, ...]:
        sides = zip(*pairs, strict=True)
        return tuple(all(copes(launch.measurement.runs, self.goal) for launch in side) for side in sides)

    def _advantage(self, pairs: Sequence[Pair]) -> Ratio:
        """In the objective's terms. Outside the limits too few requests may be good, so speed stands in."""
        by_goodput = self.goal.objective == "goodput" and self._coping(pairs)[0]
        compare = paired_goodput_gain if by_goodput else paired_gain
        return interval([compare(a.measurement.runs, b.measurement.runs, self.goal) for a, b in pairs])

    def _is_better(self, pairs: Sequence[Pair], ratio: Ratio) -> bool:
        own_copes, other_copes = self._coping(pairs)
        if own_copes and any(clearly_fails(theirs.measurement.runs, self.goal) for _, theirs in pairs):
            return True
        return (own_copes or not other_copes) and ratio.low > CLEAR_GAIN

    def _pair_wins(self, own: Candidate, other: Candidate) -> bool:
        pairs = self._rounds(own, other)
        return bool(pairs) and self._is_better(pairs, self._advantage(pairs))

    def _search_wins(self, own: Candidate, other: Candidate) -> bool:
        mine, theirs = self._ranking[own], self._ranking[other]
        return self._is_better([(mine.launch, theirs.launch)], interval([gain_over(mine, theirs, self.goal)]))

    def _answer(self, winner: Candidate, *, confirmed: bool) -> Answer:
        launches = {key: self._judged(*key) for key in self._fresh}
        if drift := self._drift():
            self._warnings.append(
                f"The baseline drifted: it ran at {drift:.2f}x its speed during the search. "
                "Something else may be using this machine."
            )
        if winner == BASELINE:
            # With no speculative launch measured, the baseline has not won anything.
            confirmed &= any(j.candidate.drafter and j.status != "failed" for j in self.search)
        else:
            confirmed &= self._was_checked(winner)
        timed = {
            judged.candidate: judged for judged in self.search if judged.launch.measurement.failure is None
        }
        versus_incumbent = None
        if self.incumbent and self.incumbent in self._ranking:
            versus_incumbent = self._ratio(winner, self.incumbent)
        elif self.incumbent and self.incumbent in timed:
            versus_incumbent = interval([gain(timed[winner].runs, timed[self.incumbent].runs, self.goal)])
        return Answer(
            winner,
            self._ratio(winner, BASELINE),
            versus_incumbent,
            confirmed,
            greedy_only=winner != BASELINE and self.all_greedy and not self._samples_soundly(winner),
            launches=[(judged, launches.get((BASELINE, key[1]))) for key, judged in launches.items()],
            warnings=self._warnings,
            notes=self._notes,
        )

    def _was_checked(self, winner: Candidate) -> bool:
        own = [self._judged(*key) for key in self._fresh if key[0] == winner] or [self._ranking[winner]]
        if any(judged.output_check == "passed" for judged in own):
            return True
        launches = [*(judged.launch for judged in own), self._ranking[BASELINE].launch]
        why = next(filter(None, (launch.measurement.scoring_error for launch in launches)), "it was not run")
        self._warnings.append(f"Not confirmed: the winner's output could not be checked ({why}).")
        return False

    def _samples_soundly(self, winner: Candidate) -> bool:
        launches = [launch.measurement for launch in self._fresh_launches(winner)]
        own = [score for measurement in launches for score in measurement.probe_scores]
        known = [
            score for launch in self._fresh_launches(BASELINE) for score in launch.measurement.probe_scores
        ]
        error = next(filter(None, (measurement.probe_error for measurement in launches)), None)
        fault = wrong_output(own, known) if own and known else error or "the probe could not be run"
        if fault:
            self._notes.append(f"The winner did not pass the probe with sampling: {fault}.")
        return fault is None

    def _drift(self) -> float | None:
        """The fresh baseline's speed over the search's, if the two clearly differ."""
        for launch in self._fresh_launches(BASELINE)[:1]:
            drift = interval([gain(launch.measurement.runs, self._ranking[BASELINE].runs, self.goal)])
            if not drift.low <= 1 <= drift.high:
                return drift.value
        return None
