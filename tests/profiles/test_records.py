import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectune.profiles.loading import load_profile
from spectune.profiles.profile import ProfileError, Request
from tests.profiles.prompt_files import (
    assistant,
    last_texts,
    load,
    noted,
    parquet,
    prompts,
    seeded,
    user,
    write,
)

SYSTEM = {"role": "system", "content": "Be brief."}
TOOL = {"name": "tide", "parameters": {"type": "object", "properties": {"port": {}, "day": {}}}}


def only_request(tmp_path, record):
    ((request,),) = load(tmp_path, [record]).conversations
    return request


@pytest.mark.parametrize(
    "record",
    [
        "Hello",
        [user("Hello")],
        {"prompt": "Hello", "text": "a reply"},
        {"Question": "Hello", "answer": "4"},
        {"Prompt": "Hello", "examples": ["not a record"]},
        {"problem": "Hello", "solution": "4"},
        {"prompt": [user("Hello")]},
        {"messages": [user("Hello"), assistant("Hi")]},
        {"messages": json.dumps([user("Hello")])},
        {"messages": None, "turns": 3, "conversation": "c-17", "prompt": "Hello"},
        {
            "conversations": [{"from": "human", "value": "Hello"}, {"from": "gpt", "value": "Hi"}],
            "tools": "[]",
        },
        {"custom_id": "1", "url": "/v1/completions", "body": {"prompt": "Hello"}},
        {"request": {"body": json.dumps({"messages": [user("Hello")]})}, "response": {"text": "Hi"}},
        {"custom_id": "1", "url": "/chat/completions?api-version=1", "body": {"messages": [user("Hello")]}},
        {"custom_id": "1", "url": "/v1/responses", "body": {"input": "Hello"}},
        {"text": "Hello", "url": "https://example.org/health", "path": "/docs/models"},
        {"prompt": json.dumps([user("Hello")])},
        {"input": {"messages": [user("Hello")]}, "output": "Hi"},
        {"input": json.dumps({"messages": [user("Hello")]})},
        {"prompt": None, "question": "Hello", "entry_point": None},
        {"prompt": "Hello", "entry_point": ""},
        {"prompt": "Hello", "system": "NA", "temperature": r"\N", "output_tokens": 0},
        {"columns": ["id", "prompt"], "data": [["a1", "Hello"]]},
        {"Data": "Hello", "solution": "4"},
        {"data": "Hello", "prompt": None},
        {"data": "2027-01-02", "text": "Hello"},
        {"data": "2027-01-02", "prompts": ["Hello"]},
        {"data": ["Hello"]},
        {"data": [{"data": "Hello"}]},
        {"data": [{"role": "user", "text": "Hello"}]},
        {"data": [user("Hello"), assistant("Hi")]},
        {"id": 1, "data": [{"from": "human", "value": "Hello"}, {"from": "gpt", "value": "Hi"}]},
        {"rows": [{"data": [user("Hello")]}]},
        {"rows": [{"id": 1, "data": ["Hello", "Hi"]}]},
        {"data": json.dumps([user("Hello")])},
        {"data": {"messages": [user("Hello")]}},
        {"id": 1, "data": {"question": "Hello"}},
    ],
)
def test_each_shape_gives_the_same_request(tmp_path, record):
    assert only_request(tmp_path, record) == Request((user("Hello"),), {"max_tokens": 1024})


def test_a_batch_request_keeps_only_what_changes_generation(tmp_path):
    kept = {
        "temperature": 0,
        "top_p": 0.9,
        "stop": ["END"],
        "tools": [{"type": "function", "function": TOOL}],
        "tool_choice": "none",
        "parallel_tool_calls": False,
        "response_format": {"type": "json_object"},
        "reasoning_effort": "low",
    }
    thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    dropped = {"model": "m", "stream": True, "n": 2, "user": "u", "cache_salt": "s", "logprobs": True}
    body = {
        "messages": [SYSTEM, user("Hi")],
        "max_completion_tokens": 50,
        "max_tokens": 9,
        "extra_body": thinking,
    }
    profile = load(
        tmp_path, [{"custom_id": "a", "url": "/v1/chat/completions", "body": body | kept | dropped}]
    )
    ((request,),) = profile.conversations
    assert request == Request((SYSTEM, user("Hi")), kept | thinking | {"max_tokens": 50})
    assert list(request.params["tools"][0]["function"]["parameters"]["properties"]) == ["port", "day"]
    assert "not sent: cache_salt, custom_id, logprobs, model, n, stream, url, user." in noted(profile)


@pytest.mark.parametrize(
    ("record", "note"),
    [
        ({"custom_id": "a", "url": "/v1/embeddings", "body": {"input": "x"}}, "generate no text"),
        ({"path": "/v1/embeddings", "request": {"input": ["x", "y"]}}, "generate no text"),
        ({"method": "GET", "url": "http://gateway/v1/models", "body": None}, "generate no text"),
        ({"call_type": "aembedding", "messages": [user("x")]}, "generate no text"),
        ({"prompt": "", "text": "a reply"}, "empty prompt"),
        ({"words": "x", "items": []}, "empty prompt"),
        ({"prompt": "", "data": "2027-01-02"}, "empty prompt"),
        ({"data": ""}, "empty prompt"),
    ],
)
def test_what_is_no_prompt_is_skipped_and_counted(tmp_path, record, note):
    profile = load(tmp_path, [record, "Hello"])
    assert prompts(profile) == ["Hello"]
    assert re.search(rf"{note}, skipped: 1 \(.*line 1\)", noted(profile))


@pytest.mark.parametrize("text", ['[{"role": "user", "name": "Ada"}]', json.dumps([user("a")]) + " Valid?"])
def test_a_prompt_that_only_looks_like_messages_stays_text(tmp_path, text):
    assert prompts(load(tmp_path, [{"prompt": text}])) == [text]


def test_instructions_beside_an_input_are_the_system_prompt(tmp_path):
    assert only_request(tmp_path, {"instructions": "Be brief.", "input": "a"}).messages == (SYSTEM, user("a"))


def test_an_input_schema_is_the_tools_parameters(tmp_path):
    record = {"prompt": "a", "tools": [{"name": "tide", "input_schema": TOOL["parameters"]}]}
    assert only_request(tmp_path, record).params["tools"] == [{"type": "function", "function": TOOL}]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.jsonl", '{"data": "Hello, you", "max_tokens": 9}'),
        ("a.csv", 'Data\n\nid,data,max_tokens\n1,"Hello, you",9\n'),
        ("a.txt", "data\tmax_tokens\nHello, you\t9\n"),
        ("a.parquet", parquet([{"data": "Hello, you", "max_tokens": 9}])),
    ],
)
def test_a_prompt_under_data_is_read_with_its_settings_and_noted(tmp_path, name, content):
    profile = load_profile(write(tmp_path, name, content))
    assert profile.conversations == ((Request((user("Hello, you"),), {"max_tokens": 9}),),)
    assert "read from `data`: 1" in noted(profile)


def test_a_title_that_says_data_is_no_header(tmp_path):
    assert prompts(load_profile(write(tmp_path, "a.csv", "Data,March\nid,prompt\n1,Hello\n"))) == ["Hello"]


def test_a_field_of_a_message_that_is_not_sent_is_noted(tmp_path):
    assert "not sent: images." in noted(load(tmp_path, [{"messages": [user("a") | {"images": ["AA=="]}]}]))


def test_a_second_list_in_a_wrapper_is_noted(tmp_path):
    assert "not sent: questions." in noted(load(tmp_path, [{"prompts": ["a"], "questions": ["b"]}]))


def test_a_transcript_is_one_request_for_each_reply(tmp_path):
    messages = [
        SYSTEM,
        assistant("Welcome"),
        user("a"),
        assistant("A"),
        user("b"),
        assistant("B"),
        assistant("C"),
    ]
    (turns,) = load(tmp_path, [{"messages": messages}]).conversations
    assert [list(request.messages) for request in turns] == [messages[:3], messages[:5]]


def test_a_logged_request_with_history_is_sent_once_as_it_was(tmp_path):
    messages = (user("example"), assistant("answer"), user("real question"))
    assert only_request(tmp_path, {"messages": messages}).messages == messages


def test_sharegpt_tool_turns_become_openai_tool_messages(tmp_path):
    turns = [
        ("human", "High tide?"),
        ("function_call", '{"name": "tide", "arguments": {"port": "Brest"}}'),
        ("observation", '{"at": "09:10"}'),
        ("gpt", "At 09:10."),
    ]
    record = {
        "system": "Be brief.",
        "conversations": [{"from": speaker, "value": value} for speaker, value in turns],
        "tools": json.dumps([TOOL]),
    }
    ((first, second),) = load(tmp_path, [record]).conversations
    call = {
        "id": "c00002000",
        "type": "function",
        "function": {"name": "tide", "arguments": '{"port":"Brest"}'},
    }
    assert first.params["tools"] == [{"type": "function", "function": TOOL}]
    assert second.messages == (
        SYSTEM,
        user("High tide?"),
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": '{"at": "09:10"}', "tool_call_id": "c00002000"},
    )


def test_content_parts_are_kept(tmp_path):
    message = user([{"type": "image_url", "image_url": {"url": "data:,"}}, {"type": "text", "text": "What?"}])
    assert only_request(tmp_path, {"messages": [message]}).messages == (message,)


@pytest.mark.parametrize(
    "record",
    [
        {"turns": ["Write", "Redo"]},
        {"prompt": ["Write", "Redo"], "prompt_id": 7},
        {"id": "0", "data": ["Write", "A reply"]},
    ],
)
def test_turns_without_replies_send_only_the_first(tmp_path, record):
    profile = load(tmp_path, [record])
    assert last_texts(profile) == [["Write"]]
    assert "only the first is sent: 1" in noted(profile)


def test_a_completions_request_may_hold_several_prompts(tmp_path):
    assert sorted(last_texts(load(tmp_path, [{"prompt": ["a", "b"]}]))) == [["a"], ["b"]]


@pytest.mark.parametrize(
    ("record", "expected"),
    [
        (
            {"prompt": "\ndef half(x):\n", "entry_point": "half"},
            "Complete this Python function. Reply with the whole function.\n\n```python\ndef half(x):\n```",
        ),
        (
            {"text": "Halve it.", "test_list": ["assert half(2) == 1"]},
            "Halve it.\n\nWrite it in Python. It must pass these tests:\n\n"
            "```python\nassert half(2) == 1\n```",
        ),
        ({"instruction": "Translate.", "input": "Bonjour", "output": "Hello"}, "Translate.\n\nBonjour"),
    ],
)
def test_benchmark_records_become_whole_instructions(tmp_path, record, expected):
    assert prompts(load(tmp_path, [record])) == [expected]


def test_output_tokens_is_the_output_limit(tmp_path):
    assert only_request(tmp_path, {"prompt": "a", "output_tokens": 256}).params == {"max_tokens": 256}


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"messages": [user("a"), {"role": "narrator", "content": "b"}]}, "message 2: the role"),
        ({"messages": [{"role": "user", "text": "a"}]}, "message 1: has no text"),
        ({"messages": "[{'role': 'user'}]"}, "`messages` is not valid JSON"),
        ({"prompt": str([user("a")])}, "`prompt` is not valid JSON"),
        ({"prompt": {"0": "a"}}, "orient='records'"),
        ({"role": "assistant", "text": "a"}, "a reply, not a request"),
        ({"messages": [user([{"type": "tool_result", "content": "a"}])]}, "message 1: .* Anthropic"),
        ({"prompt": [1, 2, 3]}, "token ids"),
        ({"data": 7}, "`data` should be text"),
        ({"messages": [{"role": "system", "text": "a"}, user("b")]}, "message 1: has no text"),
        ({"prompt": "a", "Prompt": "b"}, "letter case"),
        ({"prompt": "a", "temperature": 7}, "`temperature`"),
        ({"prompt": "a", "max_tokens": True}, "`max_tokens`"),
        ({"prompt": "a", "tools": "tide"}, "`tools`: .* not valid JSON"),
    ],
)
def test_a_bad_record_is_named(tmp_path, record, message):
    with pytest.raises(ProfileError, match=f"line 2: .*{message}"):
        load(tmp_path, ["fine", record])


names = st.sampled_from(
    ["messages", "prompt", "role", "content", "tools", "tool_calls", "body", "system", "stop", "type", "data"]
)
values = st.recursive(
    st.sampled_from([None, 1, "", "[]", "user", "assistant", user("a"), assistant("b")]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)


@seeded
@given(st.lists(st.dictionaries(names, values, max_size=3), min_size=8, max_size=8))
def test_any_record_gives_sendable_requests_or_a_message(tmp_path, records):
    for record in records:
        try:
            profile = load(tmp_path, [{"prompt": "a"} | record])
        except ProfileError as error:
            assert "log.jsonl" in str(error)
            continue
        for request in (request for turns in profile.conversations for request in turns):
            assert request.messages[-1]["role"] != "assistant"
            assert json.loads(json.dumps(request.params))["max_tokens"] == 1024


def test_settings_that_compare_equal_are_not_mistaken_for_each_other(tmp_path):
    written = ['{"a": 1, "b": 2}', '{"b": 2, "a": 1}', '{"a": true, "b": 2}', '{"a": 1.0, "b": 2}'] * 2
    records = [{"prompt": str(n), "response_format": json.loads(text)} for n, text in enumerate(written)]
    for (request,) in load(tmp_path, records).conversations:
        assert json.dumps(request.params["response_format"]) == written[int(request.messages[0]["content"])]
