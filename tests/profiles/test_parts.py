import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectune.profiles.loading import load_profile
from spectune.profiles.messages import text_of
from spectune.profiles.profile import ProfileError
from tests.profiles.prompt_files import assistant, load, noted, parquet, prompts, seeded, user, write

URL = "https://example.org/a"
DATA = "data:image/png;base64,AA=="


def text(words):
    return {"type": "text", "text": words}


def media(modality, url):
    return {"type": f"{modality}_url", f"{modality}_url": {"url": url}}


def sent(tmp_path, message):
    """The message as it is sent, in the history of a request."""
    ((request,),) = load(tmp_path, [{"messages": [message, user("Go on")]}]).conversations
    return request.messages[0]


@pytest.mark.parametrize(
    "part",
    [
        text("a") | {"cache_control": {"type": "ephemeral"}},
        {"type": "refusal", "refusal": "a"},
        {"type": "thinking", "thinking": "a"},
        {"type": "tool_reference", "name": "a"},
        {"type": "image_url", "image_url": {"url": URL, "detail": "low"}, "uuid": "1"},
        media("video", "file:///clips/a.mp4"),
        {"type": "input_audio", "input_audio": {"data": "AA==", "format": "wav"}},
        {"type": "image_embeds", "image_embeds": "AA=="},
        {"type": "prompt_embeds", "data": "AA=="},
    ],
)
def test_a_part_that_vllm_reads_is_sent_as_written(tmp_path, part):
    assert sent(tmp_path, assistant([part])) == assistant([part])


@pytest.mark.parametrize(
    ("part", "expected"),
    [
        ("a", text("a")),
        ({"text": "a"}, text("a")),
        ({"type": "input_text", "text": "a"}, text("a")),
        ({"type": "output_text", "text": "a", "annotations": []}, text("a")),
        ({"type": "text", "value": "a"}, text("a")),
        ({"type": "text", "text": "", "value": "a"}, text("a")),
        ({"type": "input_text", "text": None, "content": "a"}, text("a")),
        ({"type": "text", "text": {"value": "a", "annotations": []}}, text("a")),
        ({"type": "TEXT", "text": 7}, text("7")),
        ({"type": "text", "text": "a", "uuid": "1"}, text("a")),
        ({"type": "refusal", "text": "a"}, text("a")),
        ({"type": "reasoning", "value": "a"}, text("a")),
        ({"type": "image_url", "value": URL}, media("image", URL)),
        ({"type": "image_url", "image_url": URL}, media("image", URL)),
        ({"image_url": URL}, media("image", URL)),
        ({"type": "input_image", "image_url": DATA}, media("image", DATA)),
        ({"type": "image", "url": URL}, media("image", URL)),
        ({"type": "video", "video": URL}, media("video", URL)),
        ({"type": "audio", "path": URL}, media("audio", URL)),
        ({"type": "image", "source": {"type": "url", "url": URL}}, media("image", URL)),
        ({"type": "image", "source": {"media_type": "image/png", "data": "AA=="}}, media("image", DATA)),
        ({"inlineData": {"mimeType": "image/png", "data": "AA=="}}, media("image", DATA)),
        ({"file_data": {"mime_type": "video/mp4", "file_uri": URL}}, media("video", URL)),
    ],
)
@pytest.mark.parametrize("field", ["content", "parts"])
def test_another_spelling_becomes_vllms(tmp_path, field, part, expected):
    assert sent(tmp_path, {"role": "user", field: [part]}) == user([expected])


@pytest.mark.parametrize(
    "part",
    [
        {"type": "reasoning", "value": "Hm"},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm"}]},
        {"type": "thinking", "thinking": "Hm", "signature": "AA=="},
        {"type": "thinking", "thinking": [text("Hm")]},
        {"text": "Hm", "thought": True},
    ],
)
def test_an_assistants_reasoning_goes_where_vllm_reads_it(tmp_path, part):
    assert sent(tmp_path, assistant([part, text("a")])) == assistant([text("a")]) | {"reasoning": "Hm"}


def test_llama_factorys_tool_call_part_is_a_tool_call(tmp_path):
    part = {"type": "tool_call", "value": '{"name": "tide", "arguments": {"day": 1}}'}
    message = sent(tmp_path, assistant([part]))
    assert message["content"] == ""
    assert [call["function"] for call in message["tool_calls"]] == [
        {"name": "tide", "arguments": '{"day":1}'}
    ]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ([{"type": "ferry", "at": 9}], '[{"type":"ferry","at":9}]'),
        ([{"type": "text", "value": "9"}], [text("9")]),
    ],
)
def test_a_tools_result_is_parts_or_json(tmp_path, content, expected):
    assert sent(tmp_path, {"role": "tool", "content": content})["content"] == expected


@pytest.mark.parametrize(
    "part",
    [
        None,
        {"type": "text"},
        text(None),
        text(""),
        {"type": "input_text"},
        {"type": "thinking", "thinking": "", "signature": "AA=="},
        {"type": "redacted_thinking", "data": "AA=="},
    ],
)
def test_a_part_with_no_text_is_left_out_and_counted(tmp_path, part):
    profile = load(tmp_path, [{"messages": [user([part, text("a")])]}, {"messages": [user([part])]}])
    assert prompts(profile) == [[text("a")]]
    assert "parts with no text, left out: 2" in noted(profile)
    assert "empty prompt, skipped: 1 (line 2)" in noted(profile)


@pytest.mark.parametrize(
    ("part", "message"),
    [
        (7, "text or an object"),
        ({"type": "text", "body": "SECRET"}, "has `body`, which vLLM does not read"),
        ({"functionCall": {"name": "SECRET"}}, "has `functionCall`"),
        ({"type": "document", "source": {"data": "SECRET"}}, "no part of type `document`"),
        ({"type": "input_file", "file_id": "SECRET"}, "no part of type `input_file`"),
        ({"type": "My SECRET"}, "no part of type"),
        ({"type": "image"}, "image has no URL"),
        ({"type": "image_url", "uuid": "SECRET"}, "image has no URL"),
        ({"type": "input_image", "file_id": "SECRET"}, "image has no URL"),
        ({"type": "video_url", "value": "clips/SECRET.mp4"}, "video has no URL.*file://"),
        ({"type": "input_audio", "input_audio": {"format": "wav"}}, "audio has no URL"),
        ({"type": "image_embeds", "uuid": "1"}, "no embeddings"),
        ({"inline_data": {"mime_type": "application/pdf", "data": "SECRET"}}, "takes no file but"),
    ],
)
def test_a_part_that_cannot_be_sent_is_named(tmp_path, part, message):
    with pytest.raises(ProfileError, match=f"line 1: message 1: part 2: .*{message}") as error:
        sent(tmp_path, user([text("a"), part]))
    assert "SECRET" not in str(error.value)


def test_parquet_and_the_system_field_hold_parts_too(tmp_path):
    parts = [{"type": "text", "value": "a"}, {"type": "image", "url": URL}]
    path = write(tmp_path, "a.parquet", parquet([{"system": parts[:1], "messages": [user(parts)]}]))
    ((request,),) = load_profile(path).conversations
    assert [message["content"] for message in request.messages] == [
        [text("a")],
        [text("a"), media("image", URL)],
    ]


kinds = st.sampled_from(["text", "input_text", "refusal", "thinking", "reasoning", None, 1, []])
keys = st.sampled_from(["text", "value", "content", "thinking", "refusal", "other"])
holding = st.recursive(
    st.just("WORDS"),
    lambda inner: (
        st.lists(inner, min_size=1, max_size=1) | st.dictionaries(keys, inner, min_size=1, max_size=1)
    ),
)


@seeded
@given(st.sampled_from([user, assistant]), st.lists(st.tuples(kinds, keys, holding), min_size=8, max_size=8))
def test_text_in_any_part_is_sent_or_refused(tmp_path, speaker, parts):
    for kind, key, value in parts:
        try:
            message = sent(tmp_path, speaker([{"type": kind, key: value}]))
        except ProfileError as error:
            assert kind == 1 or "other" in json.dumps([key, value]), error
        else:
            assert message.get("reasoning", "") + text_of(message) == "WORDS"
