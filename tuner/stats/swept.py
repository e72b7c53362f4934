"""What a sweep says of each length: how fast it decodes, and what a launch of its own would measure."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from spectune.core.measurement import Burst, LoadRun, Measurement, ReplySteps
from spectune.core.sweep import Sweep, SweptLoad
from spectune.stats.acceptance import tokens_per_step
from spectune.stats.estimate import Estimate, combine
from spectune.stats.speed import STEPS_IN_TTFT
from spectune.stats.step_times import StepTimes, step_times
from spectune.stats.sweep_acceptance import AtLength, at_lengths

#: High, because lengths are looked at again and again.
_LEVEL = 0.98
#: Either of two lengths that are this close will do.
_TIE = 0.01


@dataclass(frozen=True)
class Race:
    """The lengths at one batch size. Prefills cost each the same, so decoding alone orders them."""

    times: StepTimes
    tokens: Mapping[int, Estimate]

    @cached_property
    def log_rates(self) -> dict[int, float]:
        return {k: self.tokens[k].log_value - math.log(ms) for k, ms in self.times.ms.items()}

    @cached_property
    def order(self) -> list[int]:
        """Best first. It can hold 0, which only a schedule can use."""
        return sorted(self.log_rates, key=self.log_rates.__getitem__, reverse=True)

    @property
    def leader(self) -> int:
        return next(filter(None, self.order), 0)

    def timing_error(self, length: int) -> float:
        """Of its speed against the leader's."""
        return math.hypot(self.times.error[length], self.times.error[self.leader])

    def may_win(self, length: int) -> bool:
        drafting = combine([(1, self.tokens[length]), (-1, self.tokens[self.leader])]).margin(_LEVEL)
        lag = self.log_rates[self.leader] - self.log_rates[length]
        return length in self.times.unproven or lag < _TIE + math.hypot(
            drafting, 2.5 * self.timing_error(length)
        )

    def would_do(self, length: int) -> bool:
        return length in self.log_rates and self.log_rates[self.order[0]] - self.log_rates[length] < _TIE


@dataclass(frozen=True)
class SweepReading:
    sweep: Sweep

    @cached_property
    def _acceptance(self) -> dict[int, AtLength]:
        return at_lengths(self.sweep.replies, [0, *self.sweep.lengths])

    @cached_property
    def _tokens(self) -> dict[int, Estimate]:
        return {k: tokens_per_step(each.replies) or Estimate(0, {}) for k, each in self._acceptance.items()}

    def race(self, load: SweptLoad, lengths: Sequence[int] = ()) -> Race:
        """Of the lengths that were timed there, and of `lengths` even if they were not."""
        lengths = sorted({*lengths, *(each.length for each in load.slices)})
        shares = {length: self._acceptance[length].drafted_share for length in lengths}
        return Race(step_times(load.slices, shares), self._tokens)

    @cached_property
    def races(self) -> list[Race]:
        """One for each load."""
        return [self.race(load, self.sweep.lengths) for load in self.sweep.loads]

    @cached_property
    def by_batch_size(self) -> dict[int, Race]:
        races = {load.streams: race for load, race in zip(self.sweep.loads, self.races, strict=True)}
        return dict(sorted((races | {load.streams: self.race(load) for load in self.sweep.between}).items()))

    def _replies(self, length: int, level: int) -> list[ReplySteps]:
        """The level after the last load's is the burst."""
        counts = [*(len(load.replies) for load in self.sweep.loads), len(self.sweep.burst)]
        return self._acceptance[length].replies[sum(counts[:level]) :][: counts[level]]

    def run_at(self, length: int, level: int, run: LoadRun) -> LoadRun:
        """The timed requests with their own prefills and waits, and that length's steps."""
        times, replies = self.races[level].times, self._replies(length, level)
        steps_in_ttft = 1 if run.load.concurrency == 1 else STEPS_IN_TTFT
        samples = []
        for sample, reply in zip(run.samples, replies, strict=True):
            ttft_ms = max(
                sample.ttft_ms + steps_in_ttft * (times.ms[length] - times.mean_ms), sample.ttft_ms / 2
            )
            waits_ms = (1 - times.stepping_share) * (sample.e2e_ms - sample.ttft_ms)
            e2e_ms = ttft_ms + waits_ms + reply.steps * times.ms[length]
            samples.append(replace(sample, ttft_ms=ttft_ms, e2e_ms=e2e_ms))
        counters = replace(
            self._acceptance[length].counters(replies),
            prefix_hits=run.counters.prefix_hits,
            prefix_queries=run.counters.prefix_queries,
            preemptions=run.counters.preemptions,
        )
        error = times.stepping_share * times.error[length]
        return replace(
            run, samples=tuple(samples), acceptance=tuple(replies), counters=counters, step_error=error
        )

    def measurement_at(self, length: int, measurement: Measurement) -> Measurement:
        untimed = self._replies(length, len(self.sweep.loads))
        return replace(
            measurement,
            runs=[self.run_at(length, level, run) for level, run in enumerate(measurement.runs)],
            burst=Burst(tuple(untimed), self._acceptance[length].counters(untimed)),
            seconds={phase: spent / len(self.sweep.lengths) for phase, spent in measurement.seconds.items()},
            sweep=None,
        )
