"""Measuring a load again when its timing was disturbed, without losing the faults that were seen."""

import itertools
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from spectune.core.measurement import LoadRun
from spectune.stats.disturbance import settle
from spectune.trial.load import Exchange

Take = tuple[LoadRun, list[Exchange]]


async def take_until_settled(take: Callable[[], Awaitable[Take]], room_s: Callable[[], float]) -> Take:
    """`room_s` gives the seconds that a retake may use."""
    runs, replies = [], []
    while True:
        began = time.monotonic()
        run, exchanges = await take()
        runs.append(run)
        replies.append(exchanges)
        if kept := settle(runs, may_retake=time.monotonic() - began < room_s()):
            return with_faults_of(runs, kept), in_turns(replies)


def in_turns(groups: Sequence[Sequence[Exchange]]) -> list[Exchange]:
    """The last group first. The output check scores only the first few, and should see some of each."""
    return [each for row in itertools.zip_longest(*reversed(groups)) for each in row if each is not None]


def with_faults_of(takes: Sequence[LoadRun], kept: LoadRun) -> LoadRun:
    """Every refusal, and the loops and broken replies of the worst take.

    Those of all takes together would double a rate that the baseline has too, and condemn a sound drafter.
    """
    worst = max(reversed(takes), key=_faults)
    seen = {} if worst is takes[-1] else {(s.conversation, s.turn): s for s in worst.samples}
    samples = tuple(
        replace(sample, looping=other.looping, well_formed=other.well_formed)
        for sample in kept.samples
        for other in [seen.get((sample.conversation, sample.turn), sample)]
    )
    refusals = dict.fromkeys(refusal for take in takes for refusal in take.refusals)
    return replace(kept, samples=samples, refusals=tuple(refusals))


def _faults(run: LoadRun) -> int:
    return sum(bool(sample.looping) or sample.well_formed is False for sample in run.samples)
