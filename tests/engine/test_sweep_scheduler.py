"""The sweep's scheduler on stand-ins for vLLM's, stepped by hand and by the stand-in's engine."""

import asyncio
import itertools
import json
import shutil
import sys
from pathlib import Path

import pytest

import spectune.engine
from tests.stand_in.client import chat, launched
from tests.stand_in.engine import Job
from tests.stand_in.launch import Launch, read_launch
from tests.stand_in.scenario import COMMAND, Behaviour, Scenario, read_lines
from tests.stand_in.scheduler import MODULES, AsyncScheduler, ModelRunnerOutput, Request, load_scheduler
from tests.stand_in.sweeping_engine import SweepingEngine

STATIC = {"method": "ngram", "num_speculative_tokens": 4}
CONFIG = {
    "scheduler-cls": "spectune_sweep.Sweeper",
    "speculative-config": STATIC | {"num_speculative_tokens_per_batch_size": [[1, 4096, 4]]},
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    shutil.copy(
        Path(spectune.engine.__file__).with_name("sweep_scheduler.py"), tmp_path / "spectune_sweep.py"
    )
    (tmp_path / "lengths.json").write_text("[0, 2, 4]")
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    for name in (*MODULES, "spectune_sweep"):
        sys.modules.pop(name, None)


def launch_of(*behaviours, **scenario):
    scenario = Scenario(behaviours, **scenario)
    return Launch(scenario, scenario.behaviour(STATIC), CONFIG, 1)


def run_ahead(scheduler, steps):
    """Schedules each step before the output of the one before it. Only request "b" accepts its drafts."""
    pending = scheduler.schedule()
    for _ in range(steps):
        step, pending = pending, scheduler.schedule()
        accepted = len(step.scheduled_spec_decode_tokens.get("b", ()))
        scheduler.update_from_output(step, ModelRunnerOutput.of({"a": 1, "b": 1 + accepted}))


def test_a_step_that_is_scheduled_ahead_is_logged_with_its_own_length(folder):
    scheduler = load_scheduler(launch_of(), itertools.count().__next__)
    assert isinstance(scheduler, AsyncScheduler)
    scheduler.requests = {"b": Request(10), "a": Request(7)}
    run_ahead(scheduler, 60)
    steps = read_lines(folder / "steps.jsonl")
    assert [step[0] for step in steps] == list(range(60))
    assert steps[0][-1] == {"b": [10, 0, 1], "a": [7, 0, 1]}
    for (*_, drafted, _), (*_, requests) in itertools.pairwise(steps):
        assert requests == {"b": [1 + drafted, drafted, 1 + drafted], "a": [1 + drafted, drafted, 1]}
    assert {step[-2] for step in steps} == {0, 2, 4}


def test_a_dropped_length_ends_with_its_slice_and_an_aborted_request_is_left_out(folder):
    scheduler = load_scheduler(launch_of(), float)
    scheduler.requests = {"a": Request(7), "b": Request(10)}
    step = scheduler.schedule()
    (folder / "lengths.json").write_text("[3]")
    del scheduler.requests["a"]
    scheduler.update_from_output(step, ModelRunnerOutput.of({"a": 1, "b": 1}))
    run_ahead(scheduler, 30)
    steps = read_lines(folder / "steps.jsonl")
    assert list(steps[0][-1]) == ["b"]
    assert [length for length, _ in itertools.groupby(step[-2] for step in steps)][1:] == [3]


def steady_steps(folder, launch):
    """Each length's step time in microseconds, and whether a draft was accepted, from a reply's log."""

    async def reply():
        async for _ in SweepingEngine(launch, pytest.fail).generate(Job([1, 2], 150, "", None, "a")):
            pass

    asyncio.run(asyncio.wait_for(reply(), 10))  # If the scheduler raises, the reply never ends.
    return {
        (length, round(1e6 * (time - before[0])), requests["a"][2] > 1)
        for before, (time, *_, length, requests) in itertools.pairwise(read_lines(folder / "steps.jsonl"))
        if before[-2] == length
    }


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {(0, 100, False), (2, 200, True), (4, 900, False)}),
        ({"sweep_slowdown": 4}, {(0, 100, False), (2, 400, True), (4, 3600, False)}),
        ({"fault": "ignores_sweep_hook"}, {(4, 900, False)}),
    ],
)
def test_the_stand_in_gives_each_step_the_behaviour_of_its_length(folder, changes, expected):
    long = Behaviour("ngram", min_length=3, acceptance=0, draft_cost=0.5, slowdown=3, **changes)
    short = Behaviour("ngram", acceptance=1, draft_cost=0.5, **changes)
    launch = launch_of(long, short, step_ms=0.1, token_cost=0, acceptance_spread=0)
    assert steady_steps(folder, launch) == expected


def test_a_sweep_is_not_counted_among_the_launches_of_its_config(tmp_path):
    def number(*flags):
        arguments = ["--speculative-config", json.dumps(STATIC), *flags]
        return read_launch(arguments, Scenario(), tmp_path / "scenario.json").number

    assert [number("--scheduler-cls", "a.B"), number(), number()] == [1, 1, 2]


@pytest.mark.parametrize("fault", [None, "no_sweep_hook"])
def test_the_stand_in_serves_with_the_scheduler_unless_the_hook_is_missing(folder, fault):
    scenario = Scenario([Behaviour("ngram", fault=fault)], version="0.32.0", reply_tokens=4)
    env = {"STAND_IN_SCENARIO": str(scenario.write(folder / "scenario.json")), "PYTHONPATH": str(folder)}
    with launched(COMMAND, folder, CONFIG, env) as server:
        assert server.wait_until_ready() == (fault is None)
        if fault:
            assert "no attribute 'dynamic_sd_lookup'" in server.log.read_text()
            return
        server.stream(chat("one", request_id="r1"))
        server.stream({"prompt": "two", "request_id": "r2"})
    names = {name[:-8] for step in read_lines(folder / "steps.jsonl") for name in step[-1]}
    assert names == {"chatcmpl-r1-", "cmpl-r2-0-"}
