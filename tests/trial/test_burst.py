"""The burst: in whole trials on the stand-in, and alone against a client that only counts."""

import asyncio
import time
from dataclasses import replace

import pytest

from spectune.core.causes import Cause
from spectune.core.effort import Effort
from spectune.core.measurement import Counters, LoadRun, RefusedError, Sample, TrialError
from spectune.profiles.profile import Load
from spectune.stats.acceptance import FEWEST_SHARED, loads_apart, tokens_per_step
from spectune.trial.burst import MOST_STREAMS, BurstDriver, burst_width
from spectune.trial.load import reply_steps
from spectune.trial.replies import Reply
from tests.stand_in.scenario import Behaviour
from tests.trial.trials import TELLING, measure, pool

EXACTING = Effort(precision=0.015)


def one_stream(study, effort=EXACTING, count=40):
    return measure(study, load=Load(1), prompts=pool(range(count)), flags=TELLING, effort=effort)


def test_a_burst_comes_last_and_buys_the_precision_that_the_timed_requests_lack(study):
    study.set_scenario(acceptance_spread=0.25)
    measurement = one_stream(study, Effort(precision=0.025), count=400)
    timed, burst = measurement.runs[0].acceptance, measurement.burst
    assert list(measurement.seconds)[-3:] == ["check", "burst", "stop"]
    assert tokens_per_step(timed + burst.acceptance).error <= 0.025 < tokens_per_step(timed).error
    assert burst.counters.requests == len(burst.acceptance)
    assert loads_apart([measurement]) == []


def test_acceptance_that_falls_with_load_shows_on_the_replays(study):
    study.set_scenario(Behaviour("ngram", acceptance=0.9, crowded_acceptance=0.2, fault_from_streams=3))
    assert loads_apart([one_stream(study, Effort(precision=0.02), count=200)]) == [Load(1)]


def test_a_crash_in_the_burst_counts_like_any_other(study):
    study.set_scenario(Behaviour("ngram", fault="crash", fault_from_streams=4, fault_every=1))
    measurement = one_stream(study, count=200)
    assert (measurement.cause, len(measurement.runs)) == ("crash_under_load", 1)


def test_there_is_no_burst_where_the_effort_forbids_it_or_the_launch_has_lost(study):
    study.set_scenario(Behaviour("ngram"), acceptance_spread=0.25)
    first = one_stream(study, Effort(precision=0.1, may_burst=False), count=12)
    quick = tuple(replace(s, ttft_ms=s.ttft_ms / 9, e2e_ms=s.e2e_ms / 9) for s in first.runs[0].samples)
    lost = one_stream(study, replace(EXACTING, rival=(replace(first.runs[0], samples=quick),)))
    assert lost.pruned
    assert "burst" not in lost.seconds
    two_loads = {"loads": (Load(1), Load(4)), "pools": (pool(range(8)), pool(range(8, 16)))}
    assert "burst" not in measure(study, flags=TELLING, effort=Effort(may_burst=False), **two_loads).seconds


def drafting(conversation):
    steps = 10 + 7 * conversation % 11
    return Counters(drafts=steps, accepted=40 - steps, generated=41, requests=1)


def timed(numbers, streams=1, e2e_ms=1.0, turn=0):
    samples = tuple(Sample(n, turn, 0.0, e2e_ms / 100, e2e_ms, 0.0, 20, 41) for n in numbers)
    return LoadRun(
        Load(streams), samples, acceptance=tuple(reply_steps(n, turn, drafting(n)) for n in numbers)
    )


class Counting:
    """Stands for the client. Conversations can be given a time or an error of their own."""

    def __init__(self, special=None):
        self.special, self.sent, self.open, self.widths = special or {}, [], [], []

    async def stream(self, call, _timing, *, read):
        assert not read
        self.sent.append((call.conversation, call.turn))
        self.open.append(call.conversation)
        self.widths.append(len(self.open))
        special = self.special.get(call.conversation, 0.001 * (1 + call.conversation % 3))
        try:
            if isinstance(special, Exception):
                raise special
            await asyncio.sleep(special)
        finally:
            self.open.remove(call.conversation)
        return Reply(drafting=drafting(call.conversation))


def burst(client, prompts, runs, precision=1e-6, room_s=60.0):
    driver = BurstDriver(client, [prompts], runs, precision, room_s)
    if driver.has_work:
        asyncio.run(driver.run(stall_s=60))
    return [(reply.conversation, reply.turn) for reply in driver.burst.acceptance]


def test_all_that_is_sent_is_counted_and_no_slot_is_left_idle():
    client = Counting({20: 0.2})
    made = burst(client, pool(range(1000)), [timed(range(8))], precision=0.02)
    assert made == client.sent
    assert [number for number, _ in made] == [*range(FEWEST_SHARED), *range(8, len(made) + 8 - FEWEST_SHARED)]
    assert 100 < len(made) < 140
    assert max(client.widths) == MOST_STREAMS
    assert client.widths[MOST_STREAMS:80].count(MOST_STREAMS) >= 2


def test_every_untimed_turn_is_sent_once_and_the_first_wave_is_not_all_openings():
    client, prompts = Counting(), {n: turns * 3 for n, turns in pool(range(40)).items()}
    made = burst(client, prompts, [timed(range(8), streams=64, turn=1)])
    assert sorted(made) == [(n, turn) for n in range(40) for turn in range(3) if n >= 8 or turn != 1]
    assert {turn for number, turn in made[:MOST_STREAMS] if number >= 8} == {0, 1, 2}
    assert [turn for number, turn in made if number == 39] == [0, 1, 2]


@pytest.mark.parametrize(("count", "precision"), [(8, 1e-6), (100, 0.5)])
def test_one_load_gets_no_burst_if_nothing_is_left_or_wanted(count, precision):
    assert burst(Counting(), pool(range(count)), [timed(range(8))], precision) == []


def test_with_several_loads_the_replays_are_made_all_the_same_and_in_company():
    client = Counting()
    made = burst(client, pool(range(200)), [timed(range(8)), timed(range(8, 136), streams=64)], precision=0.5)
    assert [number for number, _ in made] == [*range(FEWEST_SHARED), *range(136, 168 - FEWEST_SHARED)]


def test_a_refused_request_is_skipped():
    client = Counting({10: RefusedError(Cause.FAILED_REQUESTS, "HTTP 400")})
    assert burst(client, pool(range(12)), [timed(range(8))])[FEWEST_SHARED:] == [(8, 0), (9, 0), (11, 0)]


def test_a_burst_that_the_budget_cuts_off_does_not_favour_short_replies():
    began = time.monotonic()
    made = burst(Counting({11: 60}), pool(range(20)), [timed(range(8))], room_s=0.3)
    assert made[FEWEST_SHARED:] == [(8, 0), (9, 0), (10, 0)]
    assert time.monotonic() - began < 10


def test_a_burst_ends_when_every_stream_is_silent():
    driver = BurstDriver(Counting({11: 60}), [pool(range(20))], [timed(range(8))], 1e-6, 60)
    with pytest.raises(TrialError, match="sent nothing"):
        asyncio.run(driver.run(stall_s=0.1))


def test_slow_replies_get_a_narrower_burst():
    widths = [burst_width([timed(range(8), e2e_ms=1000 * seconds)], 120) for seconds in (5, 40, 200)]
    assert widths == [MOST_STREAMS, 8, 0]
