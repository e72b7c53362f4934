"""One simulated launch, measured by the product's rules. A subclass says what its replies take."""

import itertools
from abc import ABC, abstractmethod

from spectune.core.measurement import Burst, LoadRun, Measurement, ReplyScore
from spectune.profiles.profile import Load
from spectune.stats.acceptance import FEWEST_SHARED
from spectune.stats.disturbance import settle
from spectune.stats.stopping import MOST_SECONDS, Stop, replies_wanted
from spectune.trial.burst import _SPARE_REPLIES, MOST_STREAMS, _wave_s, burst_width

LOAD = Load(concurrency=1)
STEP_MS = 10.0
START_S = 180.0
PATIENCE_S = START_S / 2
_CLEAN_SCORES = [ReplyScore(number, 0, 0.0, 60, 0.01, 0, -3.0, prompt_tokens=100) for number in range(3)]


class Server(ABC):
    @abstractmethod
    def timed(self, number, due_ms):
        """A conversation's `Sample`, and its `ReplySteps` if the server speculates."""

    @abstractmethod
    def untimed(self, number):
        """Its `ReplySteps`."""

    @abstractmethod
    def counters(self, replies): ...

    def measure(self, pool, rule, effort):
        takes = []
        while not takes or (run := settle(takes)) is None:
            takes.append(self.take(pool, rule))
        burst = self.burst(pool, run, effort)
        measure_s = sum(sample.e2e_ms for take in takes for sample in take.samples) / 1000
        seconds = {"launch": START_S, "measure": measure_s, "burst": 0.1 * len(burst.acceptance)}
        return Measurement([run], burst, scores=_CLEAN_SCORES, seconds=seconds)

    def take(self, pool, rule):
        samples, replies, elapsed_ms, next_look = [], [], 0.0, 1
        for number in itertools.cycle(pool):
            sample, reply = self.timed(number, elapsed_ms)
            samples.append(sample)
            replies += [reply] if reply else []
            elapsed_ms += sample.e2e_ms
            if len(samples) < next_look:
                continue
            next_look = len(samples) + max(1, len(samples) // 16)
            if stop := rule(LoadRun(LOAD, tuple(samples), acceptance=tuple(replies)), elapsed_ms / 1000):
                counters, lost = self.counters(replies), stop is Stop.LOST
                return LoadRun(LOAD, tuple(samples), counters, lost=lost, acceptance=tuple(replies))
        raise AssertionError("the pool is empty")

    def burst(self, pool, run, effort):
        """`BurstDriver`'s rule, looked at after each wave."""
        if not effort.may_burst or run.lost or not run.acceptance:
            return Burst()
        replies, waiting = [], iter(list(pool)[len(run.samples) :])
        width = burst_width([run], MOST_SECONDS)
        affordable = int(MOST_STREAMS * PATIENCE_S / _wave_s([run], MOST_STREAMS))
        while width > 1 and len(replies) / width * _wave_s([run], width) < MOST_SECONDS:
            known = [*run.acceptance, *replies]
            fine, rough = (replies_wanted(known, each) for each in (effort.precision, effort.rough_precision))
            wanted = max(min(rough, fine), min(fine, affordable - len(replies)))
            if not (wave := list(itertools.islice(waiting, wanted and min(wanted + _SPARE_REPLIES, width)))):
                break
            replies += map(self.untimed, wave)
        if replies:
            replies += [self.untimed(reply.conversation) for reply in run.acceptance[:FEWEST_SHARED]]
        return Burst(tuple(replies), self.counters(replies))
