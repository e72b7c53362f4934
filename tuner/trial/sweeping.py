"""The trial's part of a sweep: steering the server's lengths by what its steps have shown so far."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from spectune.core.causes import Cause
from spectune.core.measurement import LoadRun, ReplySteps, TrialError
from spectune.core.sweep import Sweep, SweptLoad
from spectune.engine.sweep_channel import SweepChannel
from spectune.stats.stopping import Stop, StopRule
from spectune.stats.sweep_stopping import is_timed_enough, open_lengths, stop_of_sweep
from spectune.stats.swept import Race, SweepReading

Rule = Callable[[LoadRun, float], Stop | None]

#: Twice what a turn takes.
_STEPS_TO_SEE_A_LENGTH = 12
#: Looking holds up the client, so there must be this many times the steps of the last look.
_GROWTH = 1.1
_FEWEST_REQUESTS = 3


@dataclass(frozen=True)
class SweepSpec:
    lengths: tuple[int, ...]
    #: Whether a schedule may be built from it. Then 0 is timed too, and these batch sizes may be.
    schedules: bool = False
    between: tuple[int, ...] = ()
    #: Whether a batch below the load can miss the graph that it would get in a static launch.
    needs_full_batch: bool = False

    @property
    def timed_lengths(self) -> tuple[int, ...]:
        return (0, *self.lengths) if self.schedules else self.lengths


class Sweeping:
    def __init__(self, spec: SweepSpec, channel: SweepChannel) -> None:
        self._spec, self.channel = spec, channel
        self.sweep = Sweep(spec.lengths)
        self._lengths: Sequence[int] = spec.timed_lengths
        self._next_look = 0.0

    def prepare(self, streams: int = 0, lengths: Sequence[int] = ()) -> None:
        """Before a load's warm-up, which then meets each length."""
        self._lengths = lengths or self._spec.timed_lengths
        self.channel.run_at(self._lengths)
        self.channel.least_batch = streams * self._spec.needs_full_batch

    def begin(self) -> None:
        self.channel.read()
        self.channel.restart()
        self._next_look = 0.0

    def _is_time_to_look(self, run: LoadRun, is_late: bool) -> bool:
        channel = self.channel
        channel.read()
        if len(run.samples) < _FEWEST_REQUESTS:
            return False
        has_seen_all = channel.lengths_run >= set(self._lengths) and bool(channel.slices)
        is_overdue = is_late or not 0 < channel.steps < _STEPS_TO_SEE_A_LENGTH * len(self._lengths)
        if not has_seen_all and is_overdue:
            raise _not_followed()
        if not has_seen_all or (channel.steps < self._next_look and not is_late):
            return False
        self._next_look = _GROWTH * channel.steps
        return True

    def _with_load(self, run: LoadRun) -> Sweep:
        replies = (
            self.channel.drafts_of(s.conversation, s.turn, max(s.output_tokens - 1, 0)) for s in run.samples
        )
        load = SweptLoad(run.load.concurrency or 0, self.channel.slices, tuple(replies))
        return replace(self.sweep, loads=(*self.sweep.loads, load))

    def rule(self, static: StopRule) -> Rule:
        def look(run: LoadRun, elapsed_s: float) -> Stop | None:
            if not self._is_time_to_look(run, elapsed_s >= static.seconds):
                return None
            reading = SweepReading(self._with_load(run))
            self.channel.run_at(open_lengths(reading.races[-1]))
            # There is no burst where vLLM does not count each reply's drafts.
            rule = replace(static, burst_follows=static.burst_follows and bool(run.acceptance))
            return stop_of_sweep(reading, run, rule, elapsed_s)

        return look

    def keep(self, run: LoadRun) -> None:
        """Until the next load, only the lengths that may still win somewhere get steps."""
        self.channel.read()
        if not self.channel.slices or not self.channel.lengths_run >= set(self._lengths):
            raise _not_followed()
        self.sweep = self._with_load(run)
        races = SweepReading(self.sweep).races
        self.channel.run_at(sorted({length for race in races for length in open_lengths(race)} - {0}))

    def keep_burst(self, replies: Sequence[ReplySteps]) -> None:
        self.channel.read()
        drafts = (self.channel.drafts_of(reply.conversation, reply.turn, reply.tokens) for reply in replies)
        self.sweep = replace(self.sweep, burst=tuple(drafts))

    async def find_changes(self, drive: Callable[[int, Rule], Awaitable[object]], seconds: float) -> None:
        """Halves each gap between two batch sizes that no one length suits. Each gets at most `seconds`."""
        while gap := self._open_gap():
            streams, lengths = gap
            self.prepare(streams, lengths)
            await drive(streams, self._rule_between(streams, seconds))
            if self.channel.slices:
                load = SweptLoad(streams, self.channel.slices)
                self.sweep = replace(self.sweep, between=(*self.sweep.between, load))
            else:
                return

    def _open_gap(self) -> tuple[int, list[int]] | None:
        for (low, below), (high, above) in pairwise(SweepReading(self.sweep).by_batch_size.items()):
            sizes = [size for size in self._spec.between if low < size < high]
            if sizes and not any(below.would_do(k) and above.would_do(k) for k in below.order):
                shortest, longest = sorted(race.order[0] for race in (below, above))
                return sizes[len(sizes) // 2], [
                    k for k in self._spec.timed_lengths if shortest <= k <= longest
                ]
        return None

    def _rule_between(self, streams: int, seconds: float) -> Rule:
        reading = SweepReading(self.sweep)

        def look(run: LoadRun, elapsed_s: float) -> Stop | None:
            if elapsed_s >= seconds and self.channel.slices:
                return Stop.ENOUGH
            if not self._is_time_to_look(run, is_late=False):
                return None
            race: Race = reading.race(SweptLoad(streams, self.channel.slices))
            self.channel.run_at(open_lengths(race))
            return Stop.ENOUGH if is_timed_enough(race, may_refine=True) else None

        return look


def _not_followed() -> TrialError:
    return TrialError(Cause.UNSUPPORTED, "vLLM did not change K as the sweep asked")
