"""A load whose timing was disturbed is measured again."""

import asyncio
import time
from dataclasses import replace

import psutil
import pytest

from spectune.core.measurement import LoadRun, Refusal, Sample
from spectune.profiles.profile import Load
from spectune.trial.takes import take_until_settled
from spectune.trial.watch import Watch, within
from tests.stand_in.scenario import Behaviour
from tests.studies import wait_until
from tests.trial.trials import TELLING, measure, pool, start, streamed


def test_a_stall_is_measured_again_on_the_same_prompts_under_a_new_salt(study):
    study.set_scenario(Behaviour("ngram", fault="hiccup", hiccup_s=0.8))
    [run] = measure(study, load=Load(1), prompts=pool(range(12))).runs
    assert (run.retakes > 0, run.disturbance) == (True, None)
    assert max(sample.e2e_ms for sample in run.samples) < 800
    takes = {}
    for body in streamed(study):
        takes.setdefault(body["cache_salt"], []).append(body["messages"])
    first, *_, last = [sent[:8] for sent in takes.values() if len(sent) >= 8]
    assert first == last


@pytest.mark.parametrize(
    ("fault", "words"), [("late_compile", "kernel was compiled"), ("counter_reset", "went backwards")]
)
def test_what_samples_cannot_show_is_named_where_there_can_be_no_retake(study, fault, words):
    study.set_scenario(Behaviour("ngram", fault=fault))
    options = {"prompts": pool(range(12)), "flags": TELLING, "may_replay": False}
    measurement = measure(study, load=Load(1), **options)
    [run] = measurement.runs
    assert words in run.disturbance
    assert (run.retakes, "burst" in measurement.seconds) == (0, False)


def test_a_compile_during_the_warm_up_disturbs_nothing(study):
    study.set_scenario(Behaviour("ngram", fault="late_compile", fault_every=1), step_ms=20, reply_tokens=8)
    [run] = measure(study, load=Load(1), prompts=pool(range(5)), may_replay=False).runs
    assert "compiled" not in (run.disturbance or "")


@pytest.mark.parametrize("may_replay", [True, False])
def test_a_pause_of_the_job_is_no_stalled_stream_and_no_saturated_client(study, may_replay):
    study.set_scenario(step_ms=5)
    options = {"stall_timeout_s": 1, "may_replay": may_replay}
    events = start(study, load=Load(1), prompts=pool(range(10)), **options).events()
    assert next(events) == "launch"
    wait_until(lambda: len(study.requests) >= 4)
    server = psutil.Process(study.launches[0]["pid"])
    job = [server.parent(), server]
    try:
        for process in job:
            process.suspend()
        time.sleep(1.5)
    finally:
        for process in job:
            process.resume()
    *_, measurement = events
    [run] = measurement.runs
    assert (measurement.failure, run.client_saturated, run.retakes > 0) == (None, False, may_replay)
    assert run.disturbance is None if may_replay else "the job was paused for" in run.disturbance


def test_a_client_that_is_busy_is_late_and_not_paused():
    async def hog():
        watch, began, cpu_began = Watch(), time.perf_counter(), time.process_time()
        ticking = asyncio.create_task(watch.run(lambda: None, 60))
        await asyncio.sleep(0)
        while time.process_time() < cpu_began + 0.7:
            pass
        await asyncio.sleep(0.01)
        ticking.cancel()
        return watch.late_s, time.perf_counter() - began - watch.paused_since(began)

    assert min(asyncio.run(hog())) > 0.55


def test_a_pause_does_not_use_up_a_timeout():
    async def paused():
        time.sleep(0.3)
        await asyncio.sleep(0.01)
        return "done"

    assert asyncio.run(within(0.2, paused())) == "done"
    with pytest.raises(TimeoutError):
        asyncio.run(within(0.01, asyncio.sleep(5)))


def take(looping=(), **fields):
    samples = tuple(Sample(n, 0, 0.0, 10.0, 100.0, 5.0, 20, 20, looping=n in looping) for n in range(8))
    return replace(LoadRun(Load(1), samples), **fields)


def settled(runs, room_s=60.0):
    numbered = enumerate(runs)

    async def next_take():
        number, run = next(numbered)
        return run, [number]

    return asyncio.run(take_until_settled(next_take, lambda: room_s))


def test_the_faults_of_a_discarded_take_are_kept_but_not_added_up():
    refusal = Refusal(9, 0, "HTTP 400")
    run, replies = settled([take({0, 1}, disturbance="a pause", refusals=(refusal,)), take({2})])
    assert (run.retakes, run.disturbance, run.refusals, replies) == (1, None, (refusal,), [1, 0])
    assert [sample.conversation for sample in run.samples if sample.looping] == [0, 1]


def test_there_is_no_retake_that_the_budget_has_no_room_for():
    run, _ = settled([take(disturbance="a pause")], room_s=0)
    assert (run.retakes, run.disturbance) == (0, "a pause")
