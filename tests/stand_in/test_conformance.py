"""One contract, held against the stand-in and against real vLLM, so that the two cannot drift apart."""

import json
import re
import shlex

import pytest

from tests import real_vllm
from tests.stand_in.client import chat, launched, own_scores, reply_ids
from tests.stand_in.scenario import COMMAND, Behaviour, Scenario

LIMIT, LENGTH = 1024, 3
CONFIG = {
    "model": real_vllm.TARGET,
    "dtype": "float32",
    "enforce-eager": True,
    "enable-auto-tool-choice": True,
    "tool-call-parser": "hermes",
    "max-model-len": LIMIT,
    "per-request-spec-decode-metrics": "summary",
    "speculative-config": {
        "method": "ngram",
        "num_speculative_tokens": LENGTH,
        "prompt_lookup_min": 2,
        "prompt_lookup_max": 4,
    },
}
REPEAT = "Repeat three times: the quick brown fox jumps over the lazy dog."
ENVELOPE = {"id", "object", "created", "model", "choices"}


pytestmark = pytest.mark.xdist_group("contract")


@pytest.fixture(scope="module", params=real_vllm.BUILDS)
def version(request):
    return request.param


@pytest.fixture(scope="module", params=["stand-in", pytest.param("real", marks=pytest.mark.vllm)])
def server(request, version, tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    command = COMMAND if request.param == "stand-in" else shlex.quote(str(real_vllm.BUILDS[version]))
    scenario = Scenario([Behaviour("ngram", drafted_share=0.7)], version=version)
    env = real_vllm.ENV | {"STAND_IN_SCENARIO": str(scenario.write(folder / "scenario.json"))}
    with launched(command, folder, CONFIG, env) as server:
        assert server.wait_until_ready(), server.log.read_text()
        yield server


def filled(fields):
    return {key for key, value in fields.items() if value is not None} - {"system_fingerprint"}


def test_the_server_identifies_itself(server, version):
    assert server.call("/version") == (200, {"version": version})
    (card,) = server.call("/v1/models")[1]["data"]
    assert (card["id"], card["root"], card["max_model_len"]) == ("served", CONFIG["model"], LIMIT)


def test_the_log_has_the_arguments_and_the_cache_size(server):
    log = server.log.read_text()
    assert re.search(
        r"INFO \d\d-\d\d [\d:]+ \[\S+\] non-default args: \{.*'served_model_name': \['served'\]", log
    )
    size = re.search(r"[CG]PU KV cache size: ([\d,]+) tokens, Maximum concurrency for 1,024 tokens", log)
    (info,) = [sample for sample in server.samples() if sample.name == "vllm:cache_config_info"]
    assert info.labels["kv_cache_size_tokens"] == size[1].replace(",", "")
    assert int(info.labels["num_gpu_blocks"]) * int(info.labels["block_size"]) == int(
        size[1].replace(",", "")
    )


def test_the_key_guards_only_v1(server):
    assert server.call("/v1/models", key="wrong") == (401, {"error": "Unauthorized"})
    assert server.call("/tokenize", {"prompt": "hi"}, key="wrong")[0] == 200
    with server.open("/metrics", key="wrong") as response:
        assert response.status == 200


def test_a_chat_stream_is_a_role_then_tokens_then_usage(server):
    role, *chunks, last = events = server.stream(chat(REPEAT, max_tokens=12))
    prompt = server.call("/tokenize", chat(REPEAT))[1]
    assert filled(role) == ENVELOPE | {"prompt_token_ids"}
    assert role["prompt_token_ids"] == prompt["tokens"]
    assert role["choices"] == [
        {"index": 0, "delta": {"role": "assistant", "content": ""}, "logprobs": None, "finish_reason": None}
    ]
    assert all(filled(chunk) == ENVELOPE and chunk["object"] == "chat.completion.chunk" for chunk in chunks)
    assert all(filled(chunk["choices"][0]) == {"index", "delta", "token_ids"} for chunk in chunks[:-1])
    assert set(chunks[0]["choices"][0]["delta"]) == {"content"}
    assert 1 < max(len(chunk["choices"][0]["token_ids"]) for chunk in chunks) <= LENGTH + 1
    count = len(reply_ids(events))
    assert (last["choices"], last["usage"]) == (
        [],
        {
            "prompt_tokens": prompt["count"],
            "completion_tokens": count,
            "total_tokens": prompt["count"] + count,
        },
    )


def test_a_reply_ends_at_its_limit_or_with_the_end_token(server):
    cut, whole = server.stream(chat(REPEAT, max_tokens=3)), server.stream(chat(REPEAT, max_tokens=LIMIT))
    assert (cut[-2]["choices"][0]["finish_reason"], len(reply_ids(cut))) == ("length", 3)
    assert (whole[-2]["choices"][0]["finish_reason"], reply_ids(whole)[-1]) == ("stop", 2)


def test_ids_and_usage_come_only_on_request(server):
    events = server.stream(chat(REPEAT, max_tokens=3, stream_options=None, return_token_ids=False))
    assert all(filled(event) == ENVELOPE for event in events)
    assert reply_ids(events) == []


def test_a_completion_stream_has_the_prompt_ids_in_its_first_choice(server):
    first, *_, last = server.stream({"prompt": "one two three one two", "max_tokens": 6, "temperature": 0})
    assert first["object"] == "text_completion"
    assert filled(first["choices"][0]) == {"index", "text", "token_ids", "prompt_token_ids"}
    assert last["usage"]["prompt_tokens"] == len(first["choices"][0]["prompt_token_ids"])


def test_scoring_gives_each_token_and_the_top_choice(server):
    tokens = [504, 2365, 6354, 16438]
    status, scored = server.call("/v1/completions", {"prompt": tokens, "max_tokens": 1, "prompt_logprobs": 1})
    first, *entries = scored["choices"][0]["prompt_logprobs"]
    assert (status, first, filled(scored)) == (200, None, ENVELOPE | {"usage", "metrics"})
    for token, entry in zip(tokens[1:], entries, strict=True):
        assert next(iter(entry)) == str(token)
        assert all(set(choice) == {"logprob", "rank", "decoded_token"} for choice in entry.values())
        assert [choice["rank"] == 1 for choice in entry.values()] in ([True], [False, True])


def test_a_greedy_reply_scores_as_the_top_choice(server):
    _, reply = own_scores(server, server.stream(chat("Describe the sea.", max_tokens=30)))
    assert sum(entry["rank"] > 1 for entry in reply) <= 3


def test_a_named_tool_is_called_in_deltas(server):
    schema = {"type": "object", "properties": {"on": {"type": "boolean"}}, "required": ["on"]}
    schema["additionalProperties"] = False
    tool = {"type": "function", "function": {"name": "light", "parameters": schema, "strict": True}}
    choice = {"type": "function", "function": {"name": "light"}}
    events = server.stream(chat("Light on.", tools=[tool], tool_choice=choice, max_tokens=80))
    deltas = [choice["delta"] for event in events for choice in event["choices"]]
    first, *_ = calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
    assert (set(first), first["function"]["name"]) == ({"id", "type", "index", "function"}, "light")
    assert set(json.loads("".join(call["function"].get("arguments") or "" for call in calls))) == {"on"}
    assert events[-2]["choices"][0]["finish_reason"] == "stop"


@pytest.mark.parametrize(
    ("body", "status", "kind", "param", "message"),
    [
        (chat("hi", model="other"), 404, "NotFoundError", "model", "The model `other` does not exist."),
        (
            chat("word " * 2 * LIMIT),
            400,
            "BadRequestError",
            "input_tokens",
            "This model's maximum context length is 1024 tokens. However, your prompt contains at least 1025",
        ),
        (
            chat("hi", max_tokens=LIMIT + 1),
            400,
            "BadRequestError",
            "max_tokens",
            "max_tokens=1025 cannot be greater than max_model_len=1024.",
        ),
    ],
    ids=["wrong model", "long prompt", "long reply"],
)
def test_a_bad_request_is_refused_before_the_stream(server, body, status, kind, param, message):
    actual_status, reply = server.call("/v1/chat/completions", {**body, "stream": True})
    assert reply["error"].pop("message").startswith(message)
    assert (actual_status, reply) == (status, {"error": {"type": kind, "param": param, "code": status}})


def test_min_p_is_served_or_refused_inside_the_stream(server, version):
    events = server.stream(chat("hi", temperature=0.8, min_p=0.1, max_tokens=2))
    if version == "0.36.0":
        assert len(reply_ids(events)) == 2
        return
    (event,) = events
    assert event["error"]["code"] == 400
    assert event["error"]["message"].endswith("not yet supported with speculative decoding.")


def test_metrics_have_these_names_and_labels(server):
    labels = {sample.name.removeprefix("vllm:"): set(sample.labels) for sample in server.samples()}
    counters = ["generation_tokens", "prompt_tokens", "num_preemptions", "prefix_cache_hits"]
    counters += ["prefix_cache_queries", "spec_decode_num_drafts", "spec_decode_num_draft_tokens"]
    names = [f"{name}_total" for name in [*counters, "spec_decode_num_accepted_tokens"]]
    for name in [*names, "num_requests_running", "num_requests_waiting", "kv_cache_usage_perc"]:
        assert labels[name] == {"engine", "model_name"}
    assert labels["spec_decode_num_accepted_tokens_per_pos_total"] == {"engine", "model_name", "position"}


def growth(server, body):
    before, events = server.counters(), server.stream(body)
    return {name: value - before.get(name, 0) for name, value in server.counters().items()}, events[-1][
        "usage"
    ]


def test_counters_agree_with_usage_and_with_each_other(server):
    grown, usage = growth(server, chat(REPEAT, max_tokens=20))
    accepted = grown["spec_decode_num_accepted_tokens_total"]
    assert grown["generation_tokens_total"] == usage["completion_tokens"]
    assert grown["prompt_tokens_total"] == usage["prompt_tokens"]
    assert grown["time_to_first_token_seconds_count"] == 1
    assert 0 < accepted == grown["spec_decode_num_accepted_tokens_per_pos_total"]
    assert (
        accepted
        <= grown["spec_decode_num_draft_tokens_total"]
        <= LENGTH * grown["spec_decode_num_drafts_total"]
    )


def test_a_lookup_without_a_match_is_skipped_on_v1_and_padded_on_v2(server, version):
    grown, usage = growth(server, chat("Describe the sea.", max_tokens=40))
    drafts = grown["spec_decode_num_drafts_total"]
    undrafted = usage["completion_tokens"] - 1 - drafts - grown["spec_decode_num_accepted_tokens_total"]
    verified = [grown.get(f"spec_decode_num_verified_tokens{kind}_total") for kind in ("", "_per_pos")]
    if version == "0.32.0":
        assert (undrafted > 0, verified) == (True, [None, None])
    else:
        # Tokens accepted past the reply's end are counted too.
        assert -LENGTH <= undrafted <= 0
        assert [grown["spec_decode_num_draft_tokens_total"], *verified] == [LENGTH * drafts] * 3


@pytest.mark.parametrize(
    "body", [chat(REPEAT), {"prompt": REPEAT, "temperature": 0}], ids=["chat", "completion"]
)
def test_a_replys_own_counts_of_drafts_are_what_the_counters_grow_by(server, body):
    before, events = server.counters(), server.stream(body | {"max_tokens": 20})
    after, own = server.counters(), events[-1]["metrics"]["speculative_decoding"]
    steps = own["acceptance_histogram"]
    assert len(steps) == LENGTH + 1
    names = (f"spec_decode_num_{name}_total" for name in ("drafts", "draft_tokens", "accepted_tokens"))
    assert [after[name] - before[name] for name in names] == [
        sum(steps),
        own["num_draft_tokens"],
        sum(accepted * count for accepted, count in enumerate(steps)),
    ]


def test_a_fresh_salt_misses_the_prefix_cache(server):
    bodies = [chat("word " * 300, max_tokens=1, cache_salt=salt) for salt in ("a", "a", "b")]
    hits = [growth(server, body)[0]["prefix_cache_hits_total"] for body in bodies]
    assert hits[0] == hits[2] == 0
    assert hits[1] >= 256


def test_a_disconnect_aborts_the_request(server):
    before = server.counters()["generation_tokens_total"]
    with server.open(
        "/v1/chat/completions", chat(REPEAT, stream=True, max_tokens=900, ignore_eos=True)
    ) as reply:
        assert reply.readline().startswith(b"data: ")
    assert server.counters()["generation_tokens_total"] - before < 900
