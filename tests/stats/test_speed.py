import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.core.goal import Goal
from spectune.core.measurement import LoadRun
from spectune.profiles.profile import LatencyLimit, Load
from spectune.stats.limits import copes, good_share, limit_factor, worst_miss
from spectune.stats.speed import gain, speed, throughput
from spectune.stats.stopping import Stop, StopRule, is_queue_growing
from tests.simulated import ONE_STREAM, sample, timed_run

GOAL = Goal()
requests = st.lists(st.tuples(st.integers(1, 2000), st.floats(1, 1e5)), min_size=1, max_size=30)


def run_of(pairs, load=ONE_STREAM, slowdown=1.0):
    return LoadRun(load, tuple(sample(n, tokens, ms * slowdown) for n, (tokens, ms) in enumerate(pairs)))


def test_throughput_is_streams_times_tokens_over_time():
    assert throughput(run_of([(100, 1000), (300, 1000)], Load(concurrency=4))) == pytest.approx(800)


def test_loads_combine_by_weighted_geometric_mean():
    low, high = run_of([(100, 1000)], Load(1, weight=3)), run_of([(100, 1000)], Load(16, weight=1))
    assert speed([low, high], GOAL).value == pytest.approx(200)


def test_an_arrival_rate_is_ranked_by_latency():
    load = Load(request_rate=2)
    quick, slow = run_of([(100, 500)] * 4, load), run_of([(100, 1000)] * 4, load)
    assert throughput(quick) == throughput(slow) == 200
    assert gain([quick], [slow], GOAL).value == pytest.approx(2)


@settings(derandomize=True)
@given(requests, st.floats(0.2, 5), st.sampled_from(["throughput", "latency"]))
def test_a_uniform_slowdown_is_measured_exactly_whatever_the_prompts(pairs, slowdown, objective):
    estimate = gain([run_of(pairs)], [run_of(pairs, slowdown=slowdown)], Goal(objective))
    assert estimate.value == pytest.approx(slowdown)
    assert estimate.error == pytest.approx(0, abs=1e-9)


def test_replaying_prompts_does_not_narrow_the_interval():
    run = timed_run(random.Random(0), 1.5, range(10))
    assert speed([LoadRun(ONE_STREAM, run.samples * 5)], GOAL).error == pytest.approx(
        speed([run], GOAL).error
    )


def test_pairing_leaves_out_prompts_that_one_side_never_saw():
    assert gain(
        [run_of([(10, 10), (10, 30), (10, 90)])], [run_of([(10, 20), (10, 60)])], GOAL
    ).value == pytest.approx(2)


def test_limits_are_on_percentiles_and_goodput_on_requests():
    run = run_of([(10, 100)] * 9 + [(30, 1000)])
    loose, tight = (Goal("goodput", (LatencyLimit("e2e", percentile, 200),)) for percentile in (50, 100))
    assert copes([run], loose)
    assert good_share(run, loose) == 0.75
    assert worst_miss([run], tight).factor == 5
    assert limit_factor([run], tight) < limit_factor([run], loose) < limit_factor([run], GOAL)


def stop_of(rule, run, seconds_each=0.0):
    for count in range(1, len(run.samples) + 1):
        if stop := rule(LoadRun(run.load, run.samples[:count]), count * seconds_each):
            return stop, count
    return None


def test_measuring_stops_by_precision_or_by_time():
    rule = StopRule(GOAL, 0.03, seconds=30, distinct_requests=1000)
    steady, varied = (timed_run(random.Random(0), speedup, range(200)) for speedup in (None, 2.0))
    assert stop_of(rule, steady) == (Stop.ENOUGH, 8)
    assert 8 < stop_of(rule, varied)[1] < 120
    assert stop_of(rule, varied, seconds_each=5) == (Stop.ENOUGH, 6)


def test_only_the_search_cuts_a_loser_short():
    rng = random.Random(0)
    leader, loser = timed_run(rng, 2.0, range(60)), timed_run(rng, 1.2, range(60))
    assert stop_of(StopRule(GOAL, 0.03, 60, rival=leader), loser) == (Stop.LOST, 5)
    assert stop_of(StopRule(GOAL, 0.03, 60, rival=leader, is_pair=True), loser)[0] is Stop.ENOUGH


@pytest.mark.parametrize(("objective", "stop"), [("throughput", Stop.LOST), ("goodput", Stop.ENOUGH)])
def test_under_goodput_a_slower_candidate_is_not_cut_for_a_leader_with_late_requests(objective, stop):
    leader = LoadRun(ONE_STREAM, tuple(sample(n, ttft_ms=10.0 + 900 * (n % 5 > 2)) for n in range(20)))
    rule = StopRule(Goal(objective, (LatencyLimit("ttft", 50, 500),)), 0.03, 20, rival=leader)
    assert stop_of(rule, run_of([(100, 1200)] * 20))[0] is stop


def test_a_slightly_faster_candidate_is_rarely_cut():
    cut = 0
    for seed in range(200):
        rng, prompts = random.Random(seed), range(100 * seed, 100 * seed + 40)
        rule = StopRule(GOAL, 0.03, 40, rival=timed_run(rng, None, prompts))
        cut += stop_of(rule, timed_run(rng, 1.03, prompts))[0] is Stop.LOST
    assert cut <= 4


@pytest.mark.parametrize(("growth", "overloaded"), [(0, False), (0.5, True)])
def test_latency_that_climbs_with_time_is_overload(growth, overloaded):
    rng = random.Random(0)
    samples = [
        sample(n, e2e_ms=rng.uniform(300, 1500) + 1000 * growth * n / 4, due_s=n / 4) for n in range(48)
    ]
    assert is_queue_growing(LoadRun(Load(request_rate=4), tuple(samples))) == overloaded


def test_the_second_of_a_pair_runs_as_many_requests_as_the_first():
    rng = random.Random(0)
    rule = StopRule(GOAL, 0.015, 1000, rival=timed_run(rng, 2.0, range(70)), is_pair=True)
    assert stop_of(rule, timed_run(rng, None, range(200)), seconds_each=10) == (Stop.ENOUGH, 70)


def test_a_queue_behind_long_replies_is_seen_before_time_runs_out():
    rng = random.Random(0)
    waits = [(n / 4, 1000 * (5 + 0.2 * n / 4)) for n in range(400)]
    samples = [
        sample(n, 2000, wait + rng.uniform(1e4, 6e4), due_s=due, ttft_ms=wait)
        for n, (due, wait) in enumerate(waits)
    ]
    run = LoadRun(Load(request_rate=4), tuple(samples))
    assert stop_of(StopRule(GOAL, 0.03, 1000, seconds=1), run, seconds_each=1)[0] is Stop.OVERLOADED
