"""The stand-in does what its scenario says, which other tests take for granted."""

import asyncio
import json
import os
import random
import signal
import subprocess
from contextlib import ExitStack
from statistics import mean

import psutil
import pytest

from tests.stand_in import language
from tests.stand_in.client import chat, launched
from tests.stand_in.engine import Engine, Job
from tests.stand_in.launch import Launch, read_launch
from tests.stand_in.replies import compose, prompt_tokens
from tests.stand_in.scenario import COMMAND, Behaviour, Scenario, read_lines

NGRAM = {"method": "ngram", "num_speculative_tokens": 3}


def launch_of(fault=None, speculative=NGRAM, **scenario):
    config = {"model": "m", "speculative-config": speculative}
    return Launch(Scenario(**scenario), Behaviour("ngram", fault=fault), config, 1)


@pytest.fixture
def start(tmp_path):
    with ExitStack() as servers:

        def start(fault):
            behaviour = Behaviour("ngram", fault=fault, fault_every=2)
            scenario = Scenario([behaviour], launch_log=tmp_path / "launches.jsonl")
            env = {"STAND_IN_SCENARIO": str(scenario.write(tmp_path / "scenario.json"))}
            return servers.enter_context(launched(COMMAND, tmp_path, {"speculative-config": NGRAM}, env))

        yield start


def test_the_first_matching_behaviour_wins_and_the_command_line_beats_the_file(tmp_path):
    scenario = Scenario(
        [
            Behaviour("none", slowdown=2),
            Behaviour("ngram", min_length=4, slowdown=3),
            Behaviour("ngram", options={"attention_backend": "TRITON_ATTN"}, slowdown=4),
            Behaviour("ngram", from_launch=2, slowdown=5),
        ]
    )
    (tmp_path / "vllm.yaml").write_text("model: a/b\nmax-model-len: 100\n")

    def slowdown(speculative):
        arguments = ["--config", str(tmp_path / "vllm.yaml"), "--max-model-len=200"]
        arguments += ["--speculative-config", json.dumps(speculative)] if speculative else []
        launch = read_launch(arguments, scenario, tmp_path / "scenario.json")
        assert (launch.names, launch.max_model_len) == (["a/b"], 200)
        return launch.behaviour.slowdown

    longer, other = NGRAM | {"num_speculative_tokens": 4}, NGRAM | {"attention_backend": "TRITON_ATTN"}
    assert [slowdown(config) for config in (None, longer, other, NGRAM, NGRAM)] == [2, 3, 4, 1, 5]


def test_a_schedule_sets_the_length_by_load():
    launch = launch_of(speculative=NGRAM | {"num_speculative_tokens_per_batch_size": [[1, 2, 9], [5, 8, 0]]})
    assert [launch.length_at(running) for running in (1, 3, 5, 99)] == [3, 3, 0, 0]


def mean_logprobs(fault, temperature):
    """Of prompts and of replies."""
    launch, prompts, replies = launch_of(fault), [], []
    for number in range(40):
        body = chat(f"Question {number} is about the weather", temperature=temperature)
        prompt = prompt_tokens(body)
        tokens = prompt + compose(launch, body, prompt, fault).tokens
        entries = language.score(tokens, 0, 0, fault == "damaged_target")[1:]
        logprobs = [entry[str(token)]["logprob"] for token, entry in zip(tokens[1:], entries, strict=True)]
        prompts += logprobs[: len(prompt) - 1]
        replies += logprobs[len(prompt) - 1 :]
    return mean(prompts), mean(replies)


def test_replies_score_like_those_of_real_vllm():
    prompts, sampled = mean_logprobs(None, 0.8)
    assert sampled == pytest.approx(-0.56, abs=0.2)
    assert mean_logprobs("corrupt_when_sampling", 0.8)[1] == pytest.approx(-3.3, abs=0.5)
    assert mean_logprobs("corrupt_when_sampling", 0) == mean_logprobs(None, 0)
    assert mean_logprobs("corrupt", 0)[1] < -2.5
    assert mean_logprobs("looping", 0.8)[1] > sampled
    damaged_prompts, damaged_replies = mean_logprobs("damaged_target", 0.8)
    assert (damaged_prompts < prompts - 0.5, damaged_replies) == (True, sampled)


def test_reasoning_comes_first_and_json_breaks_only_on_request():
    body = chat("Answer in JSON.", response_format={"type": "json_object"})
    launch = launch_of(reasoning_share=0.5)
    healthy, broken = (compose(launch, body, prompt_tokens(body), fault) for fault in (None, "broken_json"))
    assert set(healthy.delta(0, 1)) == {"reasoning"}
    assert json.loads(healthy.delta(0, len(healthy.tokens))["content"]) == {"answer": "text"}
    with pytest.raises(json.JSONDecodeError):
        json.loads(broken.delta(0, len(broken.tokens))["content"])


@pytest.mark.parametrize(
    ("fault", "drafts", "per_position"),
    [(None, True, [0.7, 0.49, 0.35]), ("never_accepted", True, [0, 0, 0]), ("no_drafts", False, [0, 0, 0])],
)
def test_acceptance_follows_the_scenario_and_load_beyond_capacity_queues(fault, drafts, per_position):
    engine, rng = Engine(launch_of(fault, step_ms=0.001, capacity=4)), random.Random(0)

    async def most_running():
        job = Job([rng.randrange(10_000)], 200, "", fault)
        return max([len(engine.running) async for _ in engine.generate(job)])

    async def load():
        return await asyncio.gather(*(most_running() for _ in range(40)))

    assert max(asyncio.run(load())) == 4
    count = engine.counters["spec_decode_num_drafts"]
    assert (count > 0, engine.counters["generation_tokens"]) == (drafts, 40 * 200)
    rates = [accepted / max(count, 1) for accepted in engine.accepted_per_position]
    assert rates == pytest.approx(per_position, abs=0.04)


def test_the_port_is_taken_only_once(start):
    first = start("port_taken")
    assert (first.wait_until_ready(), first.process.returncode) == (False, 1)
    assert "Address already in use" in first.log.read_text()
    assert start("port_taken").wait_until_ready()


def test_a_crash_ends_the_stream_with_an_error_and_the_server_exits(start):
    server = start("crash")
    assert server.wait_until_ready()
    assert "usage" in server.stream(chat("one"))[-1]
    assert server.stream(chat("two"))[-1]["error"]["code"] == 500
    server.process.wait(30)
    assert "illegal memory access" in server.log.read_text()


def test_a_stalled_stream_stays_open(start):
    server = start("stall")
    assert server.wait_until_ready()
    server.stream(chat("one"))
    with pytest.raises(TimeoutError):
        server.stream(chat("two"), timeout_s=0.5)


@pytest.mark.parametrize("fault", [None, "ignores_sigterm", "escaped_child"])
def test_sigterm_to_the_group_leaves_only_what_the_fault_says(start, tmp_path, fault):
    server = start(fault)
    assert server.wait_until_ready()
    engine = psutil.Process(read_lines(tmp_path / "launches.jsonl")[0]["child_pid"])
    os.killpg(server.process.pid, signal.SIGTERM)
    if fault == "ignores_sigterm":
        with pytest.raises(subprocess.TimeoutExpired):
            server.process.wait(0.3)
    else:
        assert server.process.wait(30) == 0
    assert engine.is_running() == (fault is not None)
    if fault:
        engine.kill()
