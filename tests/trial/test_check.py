"""What the output check catches and what it lets through, in single trials on the stand-in."""

import pytest

from spectune.core.candidate import BASELINE
from spectune.core.launch import Launch
from spectune.decide.judging import judge
from spectune.profiles.profile import Load, Request
from spectune.trial.check import CheckSpec
from spectune.trial.probes import MIX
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
#: None of these is timed. The one with the most bytes is not the longest that fits.
RARE = {
    100: request("word " * 700),
    101: request("lengthy " * 3900),
    102: request("a " * 4400),
    103: request("word " * 9000),
    104: with_image("What is this?"),
}


def launch(study, candidate, fault=None, version=V2, rare=RARE, **options):
    study.set_scenario(Behaviour("ngram", fault=fault), version=version, prefill_ms_per_1000_tokens=0.1)
    check = CheckSpec({"temperature": 1.0}, SHORT | rare)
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
        ("accepts_unverified", V2, "got through"),
        ("fails_when_sampling", V2, "in a batch of greedy and sampled requests, HTTP 500"),
    ],
)
def test_a_fault_is_named_with_the_traffic_that_shows_it(study, baseline, fault, version, seen):
    judged = judge(launch(study, NGRAM, fault, version), baseline)
    assert (judged.status, judged.output_check) == ("rejected", "failed")
    assert seen in judged.reason


def test_the_longest_prompt_of_each_band_is_scored_whole(baseline):
    bands = [(s.conversation, s.has_media) for s in baseline.measurement.scores if s.source == "band"]
    assert bands == [(100, False), (101, False), (102, False), (104, True)]


@pytest.mark.parametrize("step_tokens", [8192, 600])
def test_a_sound_drafter_passes_on_runner_v1_within_its_memory_and_despite_its_scoring_bug(
    study, baseline, step_tokens
):
    rare = RARE | {105: with_image("word " * 4200)}
    flags = {"max-num-batched-tokens": step_tokens}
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
    measurement = measure(study, BASELINE, Load(8), SHORT, stall_timeout_s=1)
    assert (measurement.failure, measurement.probe_error) == (None, None)
    assert len(measurement.probe_scores) == len(MIX)
