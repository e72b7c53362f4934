"""One candidate against another: whether it is clearly better, clearly not worth having, or still open."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.interval import Interval
from spectune.core.measurement import LoadRun
from spectune.core.outcome import WORTHWHILE_GAIN
from spectune.decide.evidence import Evidence, Pair, merged_runs
from spectune.stats.estimate import Estimate, combine, mean_of, t_quantile
from spectune.stats.limits import clearly_fails, copes, limit_factor, within_limits, worst_miss
from spectune.stats.noise import Noise, least_margin, level_after, noise_of_pairs
from spectune.stats.speed import mean_tokens_per_step

#: A doubtful result stands once this many pairs have shown it.
_PAIRS_TO_DISPEL_DOUBT = 3
#: The most by which two GPUs of one type are taken to differ, where no pair has cancelled it.
_GPU_DIFFERENCE = 1.08
#: More pairs are worth making if they have a chance of 1 in 10 to settle a contest.
_HOPE_LEVEL = 0.8


@dataclass(frozen=True)
class Contest:
    """From fresh pairs of launches. Where there are none, the search's launches can only rule `own` out."""

    evidence: Evidence
    own: Candidate
    other: Candidate

    @cached_property
    def pairs(self) -> tuple[Pair, ...]:
        return self.evidence.pairs(self.own, self.other)

    @cached_property
    def _launches(self) -> tuple[Pair, ...]:
        search = self.evidence.search
        return self.pairs or ((search[self.own].launch, search[self.other].launch),)

    @cached_property
    def _runs(self) -> list[list[LoadRun]]:
        return [merged_runs(side) for side in zip(*self._launches, strict=True)]

    @cached_property
    def coping(self) -> tuple[bool, ...]:
        return tuple(copes(runs, self.evidence.question.goal) for runs in self._runs)

    @cached_property
    def _level(self) -> float:
        return level_after(len(self.pairs)) if self.pairs else 0.95

    def _noise(self, gains: list[Estimate]) -> Noise | None:
        repeats = self.evidence.noise
        return repeats and noise_of_pairs(gains, repeats)

    def _interval(self, gains: list[Estimate]) -> Interval:
        noise = self._noise(gains)
        return mean_of(gains).interval(self._level, noise.margin(self._level, len(gains)) if noise else 0.0)

    @cached_property
    def speedup(self) -> Interval:
        return self._interval(self.evidence.gains(self._launches))

    @cached_property
    def _advantages(self) -> list[Estimate]:
        gains, goal = self.evidence.gains(self._launches), self.evidence.question.goal
        if not any(self.coping):
            # Too few requests may be good, so speed stands in, but it does not buy a worse miss.
            own_factor, other_factor = (limit_factor(runs, goal) for runs in self._runs)
            penalty = min(0.0, math.log(own_factor / other_factor))
            return [replace(each, log_value=each.log_value + penalty) for each in gains]
        if goal.objective != "goodput" or not all(self.coping):
            return gains
        shares = (
            [within_limits(launch.measurement.runs, goal) for launch in pair] for pair in self._launches
        )
        return [
            combine([(1, g), (1, own), (-1, other)]) for g, (own, other) in zip(gains, shares, strict=True)
        ]

    @cached_property
    def advantage(self) -> Interval:
        """In the objective's terms."""
        return self._interval(self._advantages)

    def _clearly_misses(self, candidate: Candidate) -> bool:
        """By more than the choice of requests, or the noise between launches, would explain."""
        evidence, runs = self.evidence, self._runs[candidate == self.other]
        goal, noise = evidence.question.goal, evidence.noise
        if noise is None or not clearly_fails(runs, goal):
            return False
        if any(run.overloaded for run in runs):
            # Near its capacity a server keeps up in one launch and not in the next.
            return all(any(run.overloaded for run in each.runs) for each in evidence.usable[candidate])
        miss = worst_miss(runs, goal)
        return miss is not None and math.log(miss.factor) > noise.margin(self._level, 2 * len(self._launches))

    @cached_property
    def outruns_its_steps(self) -> bool:
        """A step with a draft is no quicker than one without, so such a speed-up is a sign of drift."""
        if self.other != BASELINE or self.own.server_args or self.own.env:
            return False
        launches = [own for own, _ in self._launches]
        runs = [run for launch in launches for run in launch.measurement.runs]
        pooled = self.evidence.pooled(launches)
        return self.speedup.value > max(mean_tokens_per_step(run, pooled) for run in runs)

    @cached_property
    def disturbance(self) -> str | None:
        """What spoiled the timing of `own`, if that was so in each of its launches."""
        disturbances = [own.measurement.disturbance for own, _ in self._launches]
        return disturbances[-1] if all(disturbances) else None

    @cached_property
    def is_won(self) -> bool:
        if not self.pairs or self.coping == (False, True):
            return False
        disturbed = any(launch.measurement.disturbance for pair in self.pairs for launch in pair)
        if len(self.pairs) < _PAIRS_TO_DISPEL_DOUBT and disturbed:
            return False
        if self.coping == (True, False) and self._clearly_misses(self.other):
            return True
        return self.advantage.low > 1 and (
            len(self.pairs) >= _PAIRS_TO_DISPEL_DOUBT or not self.outruns_its_steps
        )

    @cached_property
    def is_ruled_out(self) -> bool:
        """Whether `own` is known not to be better by a worthwhile margin."""
        own, other = self._launches[0]
        if own.server.is_sweep and not self.evidence.sweeps_are_borne_out:
            return False
        slowing = 1.0 if self.pairs else self.evidence.slowing(own, self.other)
        if self.evidence.noise is None or slowing is None or self.disturbance or self.coping == (True, False):
            return False
        if self.coping == (False, True) and self._clearly_misses(self.own):
            return True
        allowance = max(slowing, 1.0) * (1.0 if own.place == other.place else _GPU_DIFFERENCE)
        return self.advantage.high * allowance < WORTHWHILE_GAIN

    @property
    def prompts_limit_it(self) -> bool:
        """Whether most of the interval comes from the prompts, and more launches would bring no others."""
        mean, noise = mean_of(self._advantages), self._noise(self._advantages)
        used_up = len(mean.influence) >= self.evidence.question.fresh_conversations
        return used_up and bool(
            noise and mean.margin(self._level) > noise.margin(self._level, len(self._launches))
        )

    def could_settle(self, more_pairs: int) -> bool:
        count, repeats = len(self.pairs), self.evidence.noise
        if not count or repeats is None or len(set(self.coping)) > 1:
            return True
        if self.disturbance and count >= _PAIRS_TO_DISPEL_DOUBT:
            return self.advantage.value > WORTHWHILE_GAIN
        mean, so_far = mean_of(self._advantages), count / (count + more_pairs)
        prompts_so_far = min(
            1.0, max(so_far, len(mean.influence) / self.evidence.question.fresh_conversations)
        )
        last_margin = math.hypot(
            t_quantile(math.inf, self._level) * mean.error * math.sqrt(prompts_so_far),
            least_margin(self._advantages, repeats, count + more_pairs),
        )
        movement = math.hypot(
            mean.margin(_HOPE_LEVEL) * math.sqrt(1 - prompts_so_far),
            (self._noise(self._advantages) or repeats).margin(_HOPE_LEVEL, count) * math.sqrt(1 - so_far),
        )
        return max(mean.log_value, math.log(WORTHWHILE_GAIN) - mean.log_value) + movement > last_margin
