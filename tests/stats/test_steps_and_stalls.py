import random
from dataclasses import replace
from statistics import fmean, stdev

import pytest

from spectune.core.goal import Goal
from spectune.core.measurement import Burst, LoadRun, Measurement, ReplySteps
from spectune.profiles.profile import Load
from spectune.stats.acceptance import loads_apart, pool, tokens_per_step
from spectune.stats.disturbance import settle
from spectune.stats.speed import speed, step_time_ms
from spectune.stats.stopping import replies_wanted
from tests.simulated import ONE_STREAM, sample

GOAL = Goal()


def replies(prompts, mean=2.5):
    rates = (mean * random.Random(prompt).uniform(0.6, 1.4) for prompt in prompts)
    return tuple(ReplySteps(n, 0, 100, round(100 / rate)) for n, rate in zip(prompts, rates, strict=True))


def timed(acceptance, load=ONE_STREAM, prefill_ms=40.0):
    """Steps of 20 ms, and a wait for every other stream's prefill."""
    waits_ms = (load.concurrency - 1) * prefill_ms
    samples = (
        sample(
            r.conversation, r.tokens + 1, 30 + prefill_ms + 20 * r.steps + waits_ms, ttft_ms=30 + prefill_ms
        )
        for r in acceptance
    )
    return LoadRun(load, tuple(samples), acceptance=acceptance)


def test_with_no_other_replies_steps_give_the_plain_count():
    run = timed(replies(range(9)))
    by_steps, plain = speed([run], GOAL, pool([Measurement([run])])), speed([run], GOAL)
    assert (by_steps.value, by_steps.error) == pytest.approx((plain.value, plain.error))
    assert step_time_ms(run) == pytest.approx(20)


@pytest.mark.parametrize(("streams", "prefill_ms"), [(1, 40), (1, 800), (8, 100)])
def test_a_few_timed_replies_and_a_burst_give_the_speed_of_all(streams, prefill_ms):
    everything = replies(range(200))
    few, whole = (timed(some, Load(streams), prefill_ms) for some in (everything[:8], everything))
    pooled = pool([Measurement([few], Burst(everything[8:]))])
    assert speed([few], GOAL, pooled).value == pytest.approx(speed([whole], GOAL).value, rel=0.005)
    assert speed([few], GOAL).value != pytest.approx(speed([whole], GOAL).value, rel=0.01)


def test_the_stated_error_is_the_scatter_between_choices_of_prompts():
    estimates = []
    for start in range(0, 12_000, 60):
        own = replies(range(start, start + 60))
        run = timed(own[:8], prefill_ms=400)
        estimates.append(speed([run], GOAL, pool([Measurement([run], Burst(own[3:]))])))
    assert fmean(e.error for e in estimates) == pytest.approx(stdev(e.log_value for e in estimates), rel=0.15)


def test_a_replay_counts_once():
    own = replies(range(10))
    assert tokens_per_step(own + own[:3] * 9).value == pytest.approx(tokens_per_step(own).value)
    assert replies_wanted(own * 5, 0.02) == replies_wanted(own, 0.02) > 50
    assert replies_wanted(own, 0.5) == replies_wanted((), 0.01) == 0


@pytest.mark.parametrize(("crowded", "apart"), [(2.5, []), (2.2, [ONE_STREAM])])
def test_acceptance_that_falls_with_load_is_not_pooled(crowded, apart):
    measurement = Measurement([timed(replies(range(8)))], Burst(replies(range(3, 80), crowded)))
    assert loads_apart([measurement]) == apart
    assert (ONE_STREAM in pool([measurement])) != bool(apart)


STEADY = timed(replies(range(8)))


def stalled(position, ms, run=STEADY):
    hit = run.samples[position]
    hit = replace(hit, e2e_ms=hit.e2e_ms + ms, longest_gap_ms=ms)
    return replace(run, samples=(*run.samples[:position], hit, *run.samples[position + 1 :]))


def test_a_stall_is_measured_again():
    assert settle([STEADY]) == STEADY
    assert settle([stalled(2, 3000)]) is None
    assert settle([stalled(2, 3000), STEADY]) == replace(STEADY, retakes=1)


def test_two_takes_with_different_stalls_make_a_whole_one():
    assert settle([stalled(2, 3000), stalled(5, 1000)]) == replace(STEADY, retakes=1)


def test_a_wait_that_comes_back_is_the_traffics_own_and_is_kept():
    assert settle([stalled(2, 3000), stalled(2, 1500)]) is None
    assert settle([stalled(2, 3000), stalled(2, 3020)]) == replace(stalled(2, 3020), retakes=1)


def test_a_stall_that_cannot_be_measured_again_is_named():
    assert settle([stalled(2, 3000)], may_retake=False).disturbance == "a stream stalled for 3.0 s"


def test_a_long_prompts_prefill_is_no_stall():
    long = replace(STEADY.samples[0], prompt_tokens=2000, ttft_ms=2500.0, e2e_ms=3300.0)
    run = replace(STEADY, samples=(long, *STEADY.samples[1:]))
    assert settle([run]) == run


def test_a_saturated_client_gets_one_more_try():
    saturated = replace(STEADY, client_saturated=True)
    assert settle([saturated]) is None
    assert settle([saturated, saturated]).client_saturated
