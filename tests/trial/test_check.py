"""What the output check catches and what it lets through, in single trials on the stand-in."""

from dataclasses import replace
from itertools import pairwise

import pytest

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.launch import Launch
from spectune.decide.judging import judge
from spectune.profiles.profile import Load, Request
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from spectune.trial.check import CheckSpec
from spectune.trial.probes import MIX
from spectune.trial.prompts import requests_of
from spectune.trial.scoring import V1_TOKEN_CAP
from tests.stand_in.scenario import Behaviour
from tests.studies import Study
from tests.trial.trials import NGRAM, measure, pool

V1, V2 = "0.32.0", "0.36.0"


def request(content):
    return (Request(({"role": "user", "content": content},), {"max_tokens": 200, "temperature": 0}),)


def with_image(text):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    return request([image, {"type": "text", "text": text}])


SHORT = pool(range(12))
#: None of these is timed. Those with the most bytes are not the longest that fit.
RARE = {
    100: request("word " * 700),
    101: request("lengthy " * 3900),
    102: request("a " * 4400),
    103: request("word " * 9000),
    **{n: request(f"{n} " + "lengthy " * 3000) for n in range(110, 115)},
    104: with_image("What is this?"),
}


def launch(study, candidate, fault=None, version=V2, rare=RARE, **options):
    study.set_scenario(Behaviour("ngram", fault=fault), version=version, prefill_ms_per_1000_tokens=0.1)
    check = CheckSpec({"temperature": 1.0}, requests_of(SHORT | rare), batches=2)
    return Launch(1, "search", candidate, measure(study, candidate, Load(2), SHORT, check=check, **options))


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    return launch(Study(tmp_path_factory.mktemp("baseline")), BASELINE)


@pytest.mark.parametrize(
    ("fault", "version", "seen"),
    [
        ("corrupt_when_long", V1, "a prompt of 4,406 tokens"),
        ("corrupt_when_long", V2, "a prompt of 4,406 tokens"),
        ("corrupt_with_images", V2, "prompts with media"),
        ("ignores_temperature", V2, "replies sampled at temperature 0.1"),
        ("never_samples", V2, "the likeliest token came far more often"),
        ("accepts_unverified", V2, "greedy replies"),
        ("fails_when_sampling", V2, "in a batch of greedy and sampled requests, HTTP 500"),
    ],
)
def test_a_fault_is_named_with_the_traffic_that_shows_it(study, baseline, fault, version, seen):
    rare = RARE if fault.startswith("corrupt") else {}
    judged = judge(launch(study, NGRAM, fault, version, rare), baseline)
    assert (judged.status, judged.output_check) == ("rejected", "failed")
    assert seen in judged.reason


def test_the_longest_prompt_of_each_band_is_scored_whole(baseline):
    bands = [(s.conversation, s.has_media) for s in baseline.measurement.scores if s.source == "band"]
    assert bands == [(100, False), (101, False), (102, False), (104, True)]


@pytest.mark.parametrize(
    "flags", [{}, {"max-num-batched-tokens": 600}, {"long-prefill-token-threshold": 400}]
)
def test_a_sound_drafter_passes_on_runner_v1_within_its_memory_and_despite_its_scoring_bug(
    study, baseline, flags
):
    rare = RARE | {105: with_image("word " * 4200)}
    judged = judge(launch(study, NGRAM, "scores_overwritten", V1, rare, flags=flags), baseline)
    assert (judged.status, judged.output_check) == ("complete", "passed"), judged.reason
    scores = judged.launch.measurement.scores
    assert {s.conversation for s in scores if s.prompt_tokens > V1_TOKEN_CAP} == {102, 105}
    assert min(score.tokens for score in scores if score.source == "band") >= 10
    assert sum(score.wild_tokens for score in scores) == 0


def test_only_the_users_word_excuses_wrong_sampling(study, baseline):
    corrupting = launch(study, NGRAM, "corrupt_when_sampling", rare={})
    sampled, greedy, vouched = (
        judge(corrupting, baseline, sampling=clients) for clients in ("in the traffic", "possible", "none")
    )
    assert (sampled.status, greedy.status, vouched.status) == ("rejected", "rejected", "complete")
    assert ("--greedy-only" in sampled.reason, "--greedy-only" in greedy.reason) == (False, True)
    assert "replies sampled at" in vouched.sampling_fault
    assert corrupting.measurement.exchanges == {}


def test_a_slow_batch_has_not_stalled_while_tokens_are_being_made(study):
    study.set_scenario(step_ms=40, reply_tokens=4)
    measurement = measure(study, BASELINE, Load(8), SHORT, stall_timeout_s=1, check=CheckSpec({}, batches=1))
    assert (measurement.failure, measurement.probe_error) == (None, None)
    assert len(measurement.probe_scores) == len(MIX)


def test_a_schedule_that_stops_drafting_in_a_batch_is_checked_where_it_drafts(study):
    schedule = Candidate(Drafter("ngram", options={SCHEDULE_KEY: [[1, 2, 3], [3, 4096, 0]]}), 3)
    measurement = launch(study, schedule, rare={}).measurement
    times = [each["time"] for each in study.requests if each["body"].get("ignore_eos")]
    assert measurement.scoring_error is None
    # Each reply of the second batch was asked for only once the one before had been made.
    assert all(later - earlier > 0.01 for earlier, later in pairwise(times[len(MIX) : 2 * len(MIX)]))


def test_a_baseline_that_writes_nonsense_vouches_for_nothing(baseline):
    def spoiled(launch):
        scores = [replace(each, wild_tokens=each.tokens // 5) for each in launch.measurement.scores]
        return replace(launch, measurement=replace(launch.measurement, scores=scores))

    judged = judge(spoiled(baseline), spoiled(baseline))
    assert (judged.status, judged.output_check) == ("complete", "unchecked")
    assert judged.why_unchecked.startswith("even without speculation")


def test_scores_of_the_first_release_count_only_for_traffic_that_it_covered(baseline):
    scores = [
        replace(each, prompt_tokens=None) for each in baseline.measurement.scores if each.source == "timed"
    ]
    old = replace(baseline, measurement=replace(baseline.measurement, scores=scores))
    checks = [judge(old, old, trusts_old_check=trusts).output_check for trusts in (True, False)]
    assert checks == ["passed", "unchecked"]


def test_the_users_word_does_not_excuse_a_greedy_fault_that_only_the_probes_see(study, baseline):
    judged = judge(launch(study, NGRAM, "accepts_unverified", rare={}), baseline, sampling="none")
    assert (judged.status, judged.sampling_fault) == ("rejected", None)
    assert any(score.forbidden_tokens for score in judged.launch.measurement.scores)
