"""Single trials on the stand-in, judged as a study would judge them."""

import json

import pytest

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.launch import Launch
from spectune.decide.judging import judge
from spectune.profiles.profile import Load, Request
from spectune.search_spaces.drafter import Drafter
from spectune.stats.counters import acceptance_per_position, drafted_share
from spectune.stats.speed import throughput
from tests.stand_in.scenario import Behaviour
from tests.studies import Study, wait_until
from tests.trial.trials import NGRAM, TELLING, measure, pool, start, streamed


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return Launch(0, "search", BASELINE, measure(Study(tmp_path_factory.mktemp("baseline")), BASELINE))


@pytest.mark.parametrize(
    ("fault", "status", "cause", "decisive"),
    [
        ("hang_at_start", "failed", "start_timeout", "last logged"),
        ("out_of_memory", "failed", "out_of_memory", "memory"),
        ("missing_package", "failed", "missing_package", "Error"),
        ("unsupported_config", "failed", "unsupported", "rror"),
        ("crash", "failed", "crash_under_load", "illegal memory access"),
        ("stall", "failed", "stalled", "sent nothing for 2 s"),
        ("http_500", "rejected", "failed_requests", "HTTP 500"),
        ("error_event", "rejected", "failed_requests", "ended in an error"),
        ("short_context", "rejected", "short_context", "2048 tokens"),
        ("corrupt", "rejected", "wrong_output", "greedy replies"),
        ("damaged_target", "rejected", "wrong_output", "target itself"),
        ("looping", "rejected", "looping", "end in a loop"),
        ("broken_tool_calls", "rejected", "broken_structure", "are broken"),
        ("broken_json", "rejected", "broken_structure", "are broken"),
        ("never_accepted", "rejected", "never_accepted", "repeat too little"),
        ("no_drafts", "rejected", "no_drafts", "no draft"),
    ],
)
def test_each_fault_is_named(study, baseline, fault, status, cause, decisive):
    study.set_scenario(Behaviour("ngram", fault=fault))
    timeouts = {"hang_at_start": {"start_timeout_s": 3}, "stall": {"stall_timeout_s": 2}}.get(fault, {})
    judged = judge(Launch(1, "search", NGRAM, measure(study, **timeouts)), baseline)
    assert (judged.status, judged.fault.cause) == (status, cause)
    assert decisive in judged.reason
    assert "private matter" not in judged.reason


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        (None, "passed"),
        ("port_taken", "passed"),
        ("escaped_child", "passed"),
        ("scoring_fails", "unchecked"),
        ("scoring_crashes", "unchecked"),
    ],
)
def test_troubles_that_are_not_the_candidates_do_not_count_against_it(study, baseline, fault, check):
    study.set_scenario(Behaviour("ngram", fault=fault))
    judged = judge(Launch(1, "search", NGRAM, measure(study)), baseline)
    assert (judged.status, judged.output_check) == ("complete", check)
    scoring_error = judged.launch.measurement.scoring_error or ""
    assert ("HIP out of memory" in scoring_error) == (fault == "scoring_crashes")


def test_a_start_up_error_is_quoted_whole_though_a_prompt_holds_its_words(study):
    study.set_scenario(Behaviour("ngram", fault="out_of_memory"))
    asking = Request(({"role": "user", "content": "Why do I get HIP out of memory. Tried to allocate?"},))
    assert (
        "HIP out of memory. Tried to allocate 4.00" in measure(study, prompts={0: (asking,)}).failure.detail
    )


def test_a_server_that_ignores_sigterm_is_killed_within_the_time_left(study):
    study.set_scenario(Behaviour("ngram", fault="ignores_sigterm"), step_ms=200)
    assert measure(study, seconds_left=4).failure.cause == "out_of_time"


@pytest.mark.parametrize(
    ("version", "share", "rates"),
    [("0.32.0", 0.5, [0.8, 0.64, 0.51]), ("0.36.0", 1, [0.4, 0.32, 0.26])],
)
def test_acceptance_and_the_log_are_read_on_each_runner(study, version, share, rates):
    study.set_scenario(
        Behaviour("ngram", acceptance=0.8, drafted_share=0.5), reply_tokens=100, version=version
    )
    measurement = measure(study, prompts=pool(range(60)))
    counters = measurement.runs[0].counters
    assert acceptance_per_position(counters) == pytest.approx(rates, abs=0.1)
    assert drafted_share(counters) == pytest.approx(share, abs=0.1)
    assert (measurement.kv_cache_tokens, measurement.attention_backends) == (400_000, ["TRITON_ATTN"])
    assert measurement.seconds.keys() == {"launch", "warm-up", "measure", "check", "stop"}
    assert measurement.runs[0].acceptance == ()


def test_the_samples_are_the_requests_sent_first_whatever_their_length(study):
    study.set_scenario(mode="paced", step_ms=20)
    run = measure(study, BASELINE, Load(8), pool(range(100))).runs[0]
    assert [sample.conversation for sample in run.samples] == list(range(len(run.samples)))
    assert throughput(run) == pytest.approx(8 / 0.020, rel=0.1)


def test_replayed_prompts_get_a_new_salt(study):
    run = measure(study, prompts=pool(range(3))).runs[0]
    sent = [json.dumps([body["messages"], body["cache_salt"]]) for body in streamed(study)]
    assert len(run.samples) > 3
    assert len(sent) == len(set(sent))


def test_a_drafter_with_a_memory_is_not_measured_on_replays(study):
    study.set_scenario(Behaviour("suffix", acceptance=0.3), reply_tokens=100)
    suffix, flags = Candidate(Drafter("suffix"), 3), TELLING
    run = measure(study, suffix, Load(8), pool(range(9)), flags=flags, may_replay=False).runs[0]
    assert [sample.conversation for sample in run.samples] == list(range(9))
    assert run.counters.generated == sum(sample.output_tokens for sample in run.samples)
    assert run.counters.prefix_queries > 0
    assert sum(reply.steps for reply in run.acceptance) == run.counters.drafts
    assert [(reply.conversation, reply.tokens + 1) for reply in run.acceptance] == [
        (sample.conversation, sample.output_tokens) for sample in run.samples
    ]
    assert acceptance_per_position(run.counters)[0] == pytest.approx(0.3, abs=0.08)


@pytest.mark.parametrize(("capacity", "overloaded"), [(64, False), (1, True)])
def test_arrivals_that_outrun_the_server_are_overload(study, capacity, overloaded):
    study.set_scenario(capacity=capacity, step_ms=4)
    run = measure(study, BASELINE, Load(request_rate=20), pool(range(60))).runs[0]
    assert run.overloaded == overloaded


def test_a_model_with_no_chat_template_gets_completions(study):
    study.set_scenario(has_chat_template=False)
    measurement = measure(study, prompts=pool(range(60)))
    assert measurement.scores
    assert {request["path"] for request in study.requests} == {"/tokenize", "/v1/completions"}


@pytest.fixture
def lock(tmp_path):
    (tmp_path / "build").mkdir()
    return tmp_path / "build" / "lock_module_moe"


@pytest.mark.parametrize("fault", ["aiter_at_start", "aiter_under_load"])
def test_a_stale_lock_is_named_and_left_where_it_is(study, lock, fault):
    lock.touch()
    study.set_scenario(Behaviour("ngram", fault=fault), aiter_lock=lock)
    judged = judge(Launch(1, "search", NGRAM, measure(study, patience_s=0.4)))
    assert judged.fault.cause == "stale_lock"
    assert f"{lock}. Delete that file" in judged.reason
    assert lock.exists()


def test_a_build_under_load_that_outlasts_the_stall_timeout_is_waited_for(study, lock):
    study.set_scenario(Behaviour("ngram", fault="aiter_under_load"), aiter_lock=lock, aiter_build_s=3)
    measurement = measure(study, prompts=pool(range(60)), patience_s=0.4, stall_timeout_s=2)
    assert (measurement.failure, len(measurement.runs)) == (None, 1)


def test_a_server_that_is_stopped_in_mid_build_leaves_no_lock(study, lock):
    study.set_scenario(Behaviour("ngram", fault="aiter_at_start"), aiter_lock=lock, aiter_build_s=600)
    trial = start(study)
    events = trial.events()
    assert next(events) == "launch"
    wait_until(lock.exists)
    trial.abandon()
    list(events)
    assert not lock.exists()


def test_a_server_that_hangs_after_its_engine_died_is_given_up_with_the_cause(study):
    study.set_scenario(Behaviour("ngram", fault="engine_dies_unnoticed"))
    failure = measure(study, patience_s=0.4, start_timeout_s=600).failure
    assert (failure.cause, failure.kind) == ("crash_at_start", "gpu_fault")
