"""Whole studies on a simulated machine, through the product's own stopping rules and decisions.

The machine is not what the product assumes. Its noise between launches has heavy tails and is larger for
drafters, its speed wanders, and a step's time depends on the text and on the length of the context.
"""

import heapq
import itertools
import math
import random
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.goal import Goal
from spectune.core.launch import Launch
from spectune.core.measurement import Burst, Counters, LoadRun, Measurement, ReplyScore, ReplySteps, Sample
from spectune.decide.evidence import Evidence
from spectune.decide.question import Question
from spectune.decide.rounds import prompts_of
from spectune.decide.situation import Situation
from spectune.decide.steps import next_step
from spectune.profiles.profile import Load
from spectune.stats.acceptance import FEWEST_SHARED
from spectune.stats.disturbance import settle
from spectune.stats.stopping import Stop, StopRule, replies_wanted
from spectune.trial.prompts import split

LOAD = Load(concurrency=1)
STEP_MS = 10.0
START_S = 180.0
_CLEAN_SCORES = [ReplyScore(number, 0, 0.0, 60, 0.01, 0, -3.0, prompt_tokens=100) for number in range(3)]


@dataclass(frozen=True)
class Machine:
    #: The standard deviation of log speed between launches of one config.
    noise: float = 0.01
    #: How far speed swings either way, over one to four hours.
    drift: float = 0.0
    #: Stalls of 1 to 5 s, for each minute of measuring.
    stalls: float = 0.0
    #: The slowness of each GPU group.
    gpus: tuple[float, ...] = (1.0,)
    prefill_ms_per_token: float = 0.2
    #: Further noise between launches, in the prefill alone.
    prefill_noise: float = 0.0


@dataclass(frozen=True)
class Traffic:
    """Conversations as arrays. `ease` is how well each drafter does on each, as a standard score."""

    prompt_tokens: np.ndarray
    reply_tokens: np.ndarray
    ease: np.ndarray

    @classmethod
    def draw(cls, seed, count, drafters):
        rng = np.random.default_rng(seed)
        prompt, reply, common = rng.standard_normal((3, count))
        ease = 0.3 * reply + 0.75 * common + 0.6 * rng.standard_normal((drafters, count))
        return cls(np.exp(6 + 0.7 * prompt).astype(int) + 1, np.exp(5.2 + 0.6 * reply).astype(int) + 2, ease)

    def costs(self, drafter, speedup, machine):
        """Each reply's steps, and its prefill and its decoding in ms, with steps at the baseline's price."""
        steps, prefill = self.reply_tokens - 1, STEP_MS + machine.prefill_ms_per_token * self.prompt_tokens
        step_ms = STEP_MS * (1 + self.prompt_tokens / 40_000)
        if speedup is not None:
            accepted = max(1.2, 1.5 * speedup - 1) * np.exp(0.33 * self.ease[drafter])
            steps, prefill = np.ceil(steps / (1 + accepted)).astype(int), 1.1 * prefill
            step_ms = step_ms * np.exp(0.02 * self.ease[drafter])
        return steps, prefill, steps * step_ms


@cache
def _step_price(speedup, machine):
    """What a drafter's step must cost for this to be its speed-up over all the traffic there could be."""
    everything = Traffic.draw(0, 1_000_000, 1)
    _, prefill, decode = everything.costs(0, speedup, machine)
    return (
        sum(part.sum() for part in everything.costs(0, None, machine)[1:]) / speedup - prefill.sum()
    ) / decode.sum()


@cache
def _pools(conversations):
    return split([()] * conversations, [LOAD])


@dataclass
class SimulatedStudy:
    seed: int
    #: The true speed-up of each candidate.
    speedups: dict[Candidate, float]
    machine: Machine = field(default_factory=Machine)
    conversations: int = 1000
    incumbent: Candidate | None = None
    goal: Goal = field(default_factory=Goal)
    #: Given a request and its measurement, returns the measurement to use. For faults.
    spoil: object = None
    launches: list[Launch] = field(default_factory=list)
    clock: float = 0.0

    def __post_init__(self):
        self._rng, self._pools = random.Random(self.seed), _pools(self.conversations)
        lengths = {}
        for candidate in self.speedups:
            lengths.setdefault(candidate.drafter_key, (candidate.drafter, []))[1].append(candidate.length)
        traffic = Traffic.draw(self.seed + 1, self.conversations, len(lengths))
        self._tokens = list(zip(traffic.prompt_tokens.tolist(), traffic.reply_tokens.tolist(), strict=True))
        self._costs = {BASELINE: [part.tolist() for part in traffic.costs(0, None, self.machine)]}
        for candidate, speedup in self.speedups.items():
            steps, prefill, decode = traffic.costs(
                list(lengths).index(candidate.drafter_key), speedup, self.machine
            )
            self._costs[candidate] = [
                steps.tolist(),
                prefill.tolist(),
                (
                    decode
                    * _step_price(speedup, Machine(prefill_ms_per_token=self.machine.prefill_ms_per_token))
                ).tolist(),
            ]
        self._waves = [(self._rng.uniform(3600, 14400), self._rng.uniform(0, math.tau)) for _ in range(2)]
        self._gpus = dict(
            zip("ABCDEFGH", self._rng.sample(self.machine.gpus, len(self.machine.gpus)), strict=False)
        )
        drafters = tuple(replace(drafter, lengths=tuple(own)) for drafter, own in lengths.values())
        fresh = len(self._pools.confirmation[0])
        self.question = Question(
            drafters, (LOAD,), self.conversations, fresh, self.goal, self.incumbent, "grid"
        )

    def run(self, seconds=math.inf):
        """One run of the command. Call it again to resume."""
        first = len(self.launches)
        free, running, numbers, deadline = list(self._gpus), [], itertools.count(first), self.clock + seconds
        self.evidence = Evidence(self.question, tuple(self.launches))
        while True:
            in_flight = tuple(request for *_, request, _ in running)
            step = next_step(
                self.evidence, Situation(tuple(free), self.clock, in_flight, deadline - self.clock, first)
            )
            if not isinstance(step, list):
                return step
            for request in step:
                free.remove(request.place)
                measurement = self._measure(request)
                if self.spoil:
                    measurement = self.spoil(request, measurement) or measurement
                heapq.heappush(
                    running, (self.clock + measurement.duration_s, next(numbers), request, measurement)
                )
            if not step:
                self.clock, number, request, measurement = heapq.heappop(running)
                free.insert(0, request.place)
                self.launches.append(
                    Launch(number, request.stage, request.candidate, measurement, request.place)
                )
                self.evidence = Evidence(self.question, tuple(self.launches))

    def _slowness(self, request):
        """Of this launch's prefills, and of its steps."""
        rng, machine = self._rng, self.machine
        # Student's t with 5 degrees of freedom, scaled to a deviation of 1.
        heavy = rng.gauss(0, 1) / math.sqrt(rng.gammavariate(2.5, 2) / 3)
        own = machine.noise * heavy * (1.15 if request.candidate.drafter else 0.82)
        moment = self.clock + START_S
        swing = sum(math.sin(math.tau * moment / period + phase) for period, phase in self._waves) / 2
        steps = math.exp(own + machine.drift * swing) * self._gpus[request.place]
        return steps * rng.lognormvariate(0, machine.prefill_noise), steps

    def _measure(self, request):
        pool = (
            prompts_of(request.stage, self._pools.confirmation[0])
            if request.is_fresh
            else self._pools.search[0]
        )
        effort, slowness, takes = request.effort, self._slowness(request), []
        rival = effort.rival[0] if effort.rival else None
        rule = StopRule(
            self.goal,
            effort.precision,
            len(pool),
            rival=rival,
            is_pair=effort.is_pair,
            burst_follows=effort.may_burst,
        )
        while not takes or (run := settle(takes)) is None:
            takes.append(self._take(request.candidate, pool, rule, slowness))
        replies, untimed = [], iter(list(pool)[len(run.samples) :])
        while effort.may_burst and not run.lost:
            wanted = replies_wanted([*run.acceptance, *replies], effort.precision)
            if not (more := [self._steps(request.candidate, n) for n in itertools.islice(untimed, wanted)]):
                break
            replies += more
        replies += run.acceptance[:FEWEST_SHARED] if replies else ()
        seconds = sum(sample.e2e_ms for take in takes for sample in take.samples) / 1000
        return Measurement(
            [run],
            Burst(tuple(replies)),
            scores=_CLEAN_SCORES,
            seconds={"launch": START_S, "measure": seconds, "burst": 0.1 * len(replies)},
            began_at=self.clock,
        )

    def _steps(self, candidate, number):
        return ReplySteps(number, 0, self._tokens[number][1] - 1, self._costs[candidate][0][number])

    def _take(self, candidate, pool, rule, slowness):
        samples, replies, elapsed_ms, next_look = [], [], 0.0, 1
        for number in itertools.cycle(pool):
            samples.append(self._sample(candidate, number, slowness, elapsed_ms))
            replies += [self._steps(candidate, number)] if candidate.drafter else []
            elapsed_ms += samples[-1].e2e_ms
            if len(samples) < next_look:
                continue
            next_look = len(samples) + max(1, len(samples) // 16)
            if stop := rule(LoadRun(LOAD, tuple(samples), acceptance=tuple(replies)), elapsed_ms / 1000):
                steps, tokens = sum(r.steps for r in replies), sum(s.output_tokens for s in samples)
                accepted = sum(r.tokens for r in replies) - steps
                counters = Counters(steps, steps * candidate.length, accepted, (), tokens, len(samples))
                return LoadRun(
                    LOAD, tuple(samples), counters, lost=stop is Stop.LOST, acceptance=tuple(replies)
                )
        raise AssertionError("the pool is empty")

    def _sample(self, candidate, number, slowness, due_ms):
        steps, prefill, decode = (part[number] for part in self._costs[candidate])
        jitter = self._rng.lognormvariate(0, 0.01)
        ttft_ms, decode_ms = prefill * slowness[0] * jitter, decode * slowness[1] * jitter
        gap_ms = 1.5 * decode_ms / steps
        if self._rng.random() < self.machine.stalls * (ttft_ms + decode_ms) / 60_000:
            stall_ms = self._rng.uniform(1000, 5000)
            if self._rng.random() < ttft_ms / (ttft_ms + decode_ms):
                ttft_ms += stall_ms
            else:
                decode_ms, gap_ms = decode_ms + stall_ms, gap_ms + stall_ms
        return Sample(number, 0, due_ms / 1000, ttft_ms, ttft_ms + decode_ms, gap_ms, *self._tokens[number])
