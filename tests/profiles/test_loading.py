import json
from collections import Counter

import huggingface_hub
import pytest

from spectune.profiles.loading import load_profile
from spectune.profiles.profile import LatencyLimit, Load, ProfileError
from spectune.profiles.spec import BUILTIN_FOLDER
from tests.profiles.prompt_files import jsonl, load, noted, prompts, write

PROFILE = """
name: support
sources:
  - {path: chat.txt, weight: 3}
  - {path: code.jsonl, max_tokens: 900, sampling: {temperature: 0.2}}
sampling: {temperature: 0.7, top_p: 0.9}
max_tokens: 300
loads:
  - {concurrency: 1}
  - {concurrency: 8, weight: 2}
slo: ttft_p95<500ms
"""


@pytest.fixture
def support(tmp_path):
    write(tmp_path, "chat.txt", "\n".join(f"chat {number}" for number in range(30)))
    write(tmp_path, "code.jsonl", jsonl({"prompt": f"code {number}", "top_p": 0.5} for number in range(30)))
    return write(tmp_path, "p.yaml", PROFILE)


def params_by_source(profile):
    return {turns[0].messages[0]["content"][:4]: turns[0].params for turns in profile.conversations}


def test_a_profile_mixes_its_sources_by_weight(support):
    profile = load_profile(support)
    kinds = [text[:4] for text in prompts(profile)]
    assert Counter(kinds[:8]) == {"chat": 6, "code": 2}
    assert Counter(kinds) == {"chat": 30, "code": 10}
    assert "40 of 60 conversations" in noted(profile)
    assert (profile.name, profile.is_sample) == ("support", False)
    assert profile.loads == (Load(concurrency=1), Load(concurrency=8, weight=2))
    assert profile.limits == (LatencyLimit("ttft", 95, 500),)


def test_a_request_beats_its_source_which_beats_the_profile(support):
    profile = load_profile(support)
    assert params_by_source(profile) == {
        "chat": {"max_tokens": 300, "temperature": 0.7, "top_p": 0.9},
        "code": {"max_tokens": 900, "temperature": 0.2, "top_p": 0.5},
    }
    assert "code.jsonl: Requests that keep their own top_p" in noted(profile)


def test_the_command_line_beats_everything(support, tmp_path):
    loads, limits = (Load(request_rate=2),), (LatencyLimit("e2e", 50, 9),)
    profile = load_profile(support, loads=loads, limits=limits, temperature=0, max_tokens=16)
    assert (profile.loads, profile.limits) == (loads, limits)
    assert params_by_source(profile)["code"] == {"max_tokens": 16, "temperature": 0, "top_p": 0.5}
    own = load(
        tmp_path, [{"prompt": "mine", "temperature": 1, "max_tokens": 5}], temperature=0, max_tokens=16
    )
    assert params_by_source(own) == {"mine": {"max_tokens": 16, "temperature": 0}}


@pytest.mark.parametrize("override", [{"temperature": float("nan")}, {"temperature": -1}, {"max_tokens": 0}])
def test_a_bad_override_is_refused(override):
    with pytest.raises(ProfileError, match=next(iter(override))):
        load_profile("starter", **override)


def test_a_prompt_in_two_sources_is_sent_once(tmp_path):
    write(tmp_path, "a.txt", "one\ntwo\n")
    write(tmp_path, "b.txt", "two\nthree\nfour\n")
    profile = load_profile(write(tmp_path, "p.yml", "sources: [a.txt, b.txt]"))
    assert sorted(prompts(profile)) == ["four", "one", "three", "two"]


ALIASES = "a: &a [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"{name}: &{name} [{', '.join([f'*{before}'] * 9)}]\n"
    for before, name in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "a mapping with `sources`"),
        ("name: x", "`sources` is missing"),
        ("sources: [starter\nname: x", "line 2: not valid YAML"),
        ("sources: starter\nsources: gsm8k", "line 2: .* given twice"),
        ("sources: starter\nmax_token: 5", "Did you mean `max_tokens`"),
        ("sources: starter\ntemperature: 0", "belongs under `sampling`"),
        ("sources: starter\nsampling: {temprature: 0}", "Did you mean `temperature`"),
        ("sources: starter\nsampling: {chat_template_kwargs: {day: 2024-01-01}}", "cannot be sent as JSON"),
        ("sources: [{path: starter, weight: 0}]", "`sources.1.weight`"),
        ("sources: [{path: starter, weight: .nan}]", "`sources.1.weight`"),
        ("sources: [{path: starter, weight:3}]", "line 1: .* colon needs a space"),
        ("sources: starter\nsampling: {chat_template_kwargs: {enable_thinking:false}}", "line 2: .* colon"),
        ("sources: starter\nloads: {concurrency: 1,8}", "line 2: .* takes no comma"),
        ("sources: [{path: starter, heavy}]", "`sources.1.heavy` is not a known key"),
        ("sources: [{path: starter, temperature: 0}]", "belongs under `sampling`"),
        ("sources: starter\nslo: {ttft_p95: 500ms}", "as in `slo: "),
        ("sources: starter\nloads: [8]", "`loads.1` should be a mapping.* as in `loads: "),
        ("sources: starter\nloads: [{weight: 2}]", "either a concurrency or a request_rate"),
        ("sources: starter\nloads: [{concurrency: 2}, {request_rate: 2}]", "not a mix"),
        ("sources: starter\nslo: [ttft<5]", "not a latency limit"),
        ("sources: p.yaml", "cannot be a source"),
        ("sources: gone.jsonl", "no file .*gone.jsonl"),
        pytest.param(ALIASES, "aliases expand", id="aliases"),
        pytest.param("#" * 200_001, "at most 200 kB", id="large"),
    ],
)
def test_a_bad_profile_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(ProfileError, match=message):
        load_profile(write(tmp_path, "p.yaml", text))


def test_an_unknown_name_lists_the_builtin_profiles(tmp_path):
    with pytest.raises(ProfileError, match=r"Did you mean `mt-bench`.* starter, gsm8k"):
        load_profile("mt_bench")
    with pytest.raises(ProfileError, match="not a regular file"):
        load_profile(str(tmp_path))


def test_a_file_may_share_a_builtin_name(tmp_path):
    profile = load_profile(write(tmp_path, "starter", "my own"))
    assert (prompts(profile), profile.is_sample) == (["my own"], False)


def test_a_name_stays_on_one_line(tmp_path):
    assert load_profile(write(tmp_path, "p.yaml", 'name: "a\\nb\\e"\nsources: starter')).name == "a b "


def test_starter_is_a_sample_whose_first_prompts_cover_its_categories():
    records = map(json.loads, (BUILTIN_FOLDER / "starter.jsonl").read_bytes().splitlines())
    categories = {record["messages"][-1]["content"]: record["category"] for record in records}
    profile = load_profile("starter")
    assert profile.is_sample
    assert len(set(prompts(profile))) == len(categories) >= 200
    assert len({categories[text] for text in prompts(profile)[:5]}) == 5


def test_an_unreachable_hub_gives_the_next_step(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(ProfileError, match=r"openai/gsm8k .* download the file elsewhere"):
        load_profile("gsm8k")
