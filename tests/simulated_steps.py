"""Simulated launches that run step by step: at one length, or as a sweep that the product steers."""

import itertools
import math
from collections import Counter
from dataclasses import replace

from spectune.core.measurement import Counters, ReplySteps, Sample
from spectune.core.sweep import ReplyDrafts, Slice
from spectune.trial.sweeping import Sweeping, SweepSpec
from tests.simulated_server import PATIENCE_S, STEP_MS, Server

_SLICE_STEPS = 6
_JITTER = 0.03
#: One step in this many is late, by a heavy-tailed share of its time.
_LATE_EVERY, _LATENESS = 50, 0.5
#: Each of two waves in the pace of one launch, of 5 to 100 s.
_SWING = 0.015


def prefill_ms(prompt_tokens, drafts):
    return (STEP_MS + 0.2 * prompt_tokens) * (1.1 if drafts else 1)


def plain_step_ms(prompt_tokens):
    return STEP_MS * (1 + prompt_tokens / 40_000)


class StaticServer(Server):
    """`drafts` is None for the baseline, and `slowness` is that of its prefills and of its steps."""

    def __init__(self, rng, text, drafts, lengths, slowness):
        self._rng, self._text, self._drafts, self._slowness = rng, text, drafts, slowness
        self._longest, self._turns = lengths[-1], itertools.repeat(lengths[-1])
        self._waves = rng.uniform((math.tau / 100_000, 0), (math.tau / 5000, math.tau), (2, 2)).tolist()
        cost = drafts.drafting.cost if drafts else lambda *_: 1.0
        self._costs = {length: (cost(length, 0), cost(length, 1)) for length in lengths}
        self._steps = {}

    def untimed(self, number):
        self._steps[number] = self._drafts.steps(number, self._turns)
        return ReplySteps(number, 0, int(self._text.tokens[number]), len(self._steps[number]))

    def timed(self, number, due_ms):
        prompt, tokens = int(self._text.prompt_tokens[number]), int(self._text.tokens[number])
        reply = self.untimed(number) if self._drafts else None
        steps = self._steps[number] if reply else [(0, False, 0)] * tokens
        ttft_ms, step_ms = prefill_ms(prompt, self._drafts) * self._slowness[0], plain_step_ms(prompt)
        jitters = self._jitters(len(steps) + 1)
        ttft_ms *= jitters.pop()
        now, times_ms = due_ms + ttft_ms, []
        (fast, fast_phase), (slow, slow_phase) = self._waves
        for (length, drafted, _), jitter in zip(steps, jitters, strict=True):
            pace = 1 + _SWING * (math.sin(fast * now + fast_phase) + math.sin(slow * now + slow_phase))
            times_ms.append(step_ms * self._slowness[1] * self._costs[length][drafted] * pace * jitter)
            now += times_ms[-1]
        self._log(steps, times_ms)
        return Sample(
            number, 0, due_ms / 1000, ttft_ms, now - due_ms, max(times_ms), prompt, tokens + 1
        ), reply

    def _jitters(self, count):
        rng = self._rng
        late = (rng.random(count) < 1 / _LATE_EVERY) * rng.pareto(3, count) * 2 * _LATENESS
        return (rng.lognormal(0, _JITTER, count) + late).tolist()

    def _log(self, steps, times_ms):
        """Only a sweep keeps its steps' times."""

    def counters(self, replies):
        steps = Counter(itertools.chain.from_iterable(self._steps[reply.conversation] for reply in replies))
        drafts, passed = 0, [0] * self._longest
        for (_, drafted, accepted), count in steps.items():
            drafts += drafted * count
            passed[:accepted] = (before + count for before in passed[:accepted])
        proposed = sum(length * drafted * count for (length, drafted, _), count in steps.items())
        generated = sum(reply.tokens + 1 for reply in replies)
        return Counters(drafts, proposed, sum(passed), tuple(passed), generated, len(replies))


class SweepServer(StaticServer):
    """It is also the `SweepChannel` through which the product's `Sweeping` steers it."""

    def __init__(self, rng, text, drafts, lengths, slowness):
        super().__init__(rng, text, drafts, lengths, slowness)
        self._sweeping, self._turns = Sweeping(SweepSpec(lengths), self), self._take_turns()

    def measure(self, pool, rule, effort):
        return replace(super().measure(pool, rule, effort), sweep=self._sweeping.sweep)

    def take(self, pool, rule):
        self._sweeping.prepare()
        self._sweeping.begin()
        return super().take(pool, self._sweeping.rule(replace(rule, patience_s=PATIENCE_S)))

    def burst(self, pool, run, effort):
        self._sweeping.keep(run)
        self._sweeping.begin()
        burst = super().burst(pool, run, effort)
        self._sweeping.keep_burst(burst.acceptance)
        return burst

    def _take_turns(self):
        while True:
            for length in self._rng.permutation(self._wanted).tolist():
                if length in self._wanted:
                    yield from [length] * _SLICE_STEPS

    def _log(self, steps, times_ms):
        self.steps += len(steps)
        for length, together in itertools.groupby(zip(steps, times_ms, strict=True), lambda each: each[0][0]):
            timed, is_new = list(together), length != self._last_length
            # The first step of a slice is not timed.
            count, ms = len(timed) - is_new, sum(ms for _, ms in timed[is_new:])
            drafted = sum(step[1] for step, _ in timed[is_new:])
            if not is_new and self._slices and self._slices[-1].length == length:
                before = self._slices.pop()
                count, ms, drafted = count + before.steps, ms + before.ms, drafted + before.drafted
            self._slices += [Slice(length, count, ms, count, drafted)] if count else []
            self._last_length = length
            self.lengths_run.add(length)

    def run_at(self, lengths):
        self._wanted = list(lengths)

    def restart(self):
        self._slices, self._replies, self._last_length, self.steps, self.lengths_run = [], {}, -1, 0, set()

    def read(self):
        """Each step is logged as it is made."""

    @property
    def slices(self):
        return tuple(self._slices)

    def drafts_of(self, conversation, turn, tokens):
        if conversation not in self._replies:
            steps = (
                (length, accepted, bool(drafted)) for length, drafted, accepted in self._steps[conversation]
            )
            self._replies[conversation] = ReplyDrafts(conversation, turn, tokens, *zip(*steps, strict=True))
        return self._replies[conversation]
