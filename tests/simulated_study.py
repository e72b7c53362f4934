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
from spectune.core.measurement import Counters, ReplySteps, Sample
from spectune.core.sweep import Sweep
from spectune.decide.evidence import Evidence
from spectune.decide.question import Question
from spectune.decide.rounds import prompts_of
from spectune.decide.situation import Situation
from spectune.decide.steps import next_step
from spectune.stats.stopping import StopRule
from spectune.trial.prompts import split
from tests.simulated_server import LOAD, START_S, STEP_MS, Server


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
class _Server(Server):
    rng: random.Random
    machine: Machine
    candidate: Candidate
    #: By conversation: the tokens of its prompt and reply, and the three parts of `Traffic.costs`.
    tokens: list
    costs: list
    slowness: tuple[float, float]

    def untimed(self, number):
        return ReplySteps(number, 0, self.tokens[number][1] - 1, self.costs[0][number])

    def timed(self, number, due_ms):
        steps, prefill, decode = (part[number] for part in self.costs)
        jitter = self.rng.lognormvariate(0, 0.01)
        ttft_ms, decode_ms = prefill * self.slowness[0] * jitter, decode * self.slowness[1] * jitter
        gap_ms = 1.5 * decode_ms / steps
        if self.rng.random() < self.machine.stalls * (ttft_ms + decode_ms) / 60_000:
            stall_ms = self.rng.uniform(1000, 5000)
            if self.rng.random() < ttft_ms / (ttft_ms + decode_ms):
                ttft_ms += stall_ms
            else:
                decode_ms, gap_ms = decode_ms + stall_ms, gap_ms + stall_ms
        sample = Sample(number, 0, due_ms / 1000, ttft_ms, ttft_ms + decode_ms, gap_ms, *self.tokens[number])
        return sample, self.untimed(number) if self.candidate.drafter else None

    def counters(self, replies):
        steps, tokens = sum(r.steps for r in replies), sum(r.tokens for r in replies)
        return Counters(
            steps, steps * self.candidate.length, tokens - steps, (), tokens + len(replies), len(replies)
        )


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
        self._waves = [(self._rng.uniform(3600, 14400), self._rng.uniform(0, math.tau)) for _ in range(2)]
        self._gpus = dict(
            zip("ABCDEFGH", self._rng.sample(self.machine.gpus, len(self.machine.gpus)), strict=False)
        )
        drafters, fresh = self._draw_traffic(), len(self._pools.confirmation[0])
        self.question = Question(
            drafters, (LOAD,), self.conversations, fresh, self.goal, self.incumbent, "grid"
        )

    def _draw_traffic(self):
        """Returns the drafters."""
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
        return tuple(replace(drafter, lengths=tuple(own)) for drafter, own in lengths.values())

    def run(self, seconds=math.inf):
        """One run of the command. Call it again to resume."""
        first = max((launch.last_number + 1 for launch in self.launches), default=0)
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
                if request.lengths:
                    further = itertools.islice(
                        numbers, 0 if measurement.failure else len(request.lengths) - 1
                    )
                    sweep = measurement.sweep or Sweep(request.lengths)
                    measurement.sweep = replace(sweep, numbers=(number, *further))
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

    def _start(self, request):
        candidate, slowness = request.candidate, self._slowness(request)
        return _Server(self._rng, self.machine, candidate, self._tokens, self._costs[candidate], slowness)

    def _measure(self, request):
        pool = (
            prompts_of(request.stage, self._pools.confirmation[0])
            if request.is_fresh
            else self._pools.search[0]
        )
        effort = request.effort
        rule = StopRule(
            self.goal,
            effort.precision,
            len(pool),
            rival=effort.rival[0] if effort.rival else None,
            is_pair=effort.is_pair,
            burst_follows=effort.may_burst,
            rough_precision=effort.rough_precision,
            patience_s=START_S / 2,
        )
        return replace(self._start(request).measure(pool, rule, effort), began_at=self.clock)
