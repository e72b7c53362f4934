import json

import pytest

from spectune.core.measurement import Counters, TrialError
from spectune.engine import metrics
from spectune.stats.counters import acceptance_per_position, drafted_share
from spectune.trial.replies import Reply, is_looping, is_well_formed, parse_reply

USAGE = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 5}}
TOOLS = {"tools": [{"function": {"name": "weather", "parameters": {"required": ["city"]}}}]}


def stream(*events):
    return b"".join(b"data: %s\n\n" % json.dumps(event).encode() for event in events) + b"data: [DONE]\n\n"


def chunk(finish_reason=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish_reason}]}


def test_tokens_are_counted_from_usage_not_from_chunks():
    reply = parse_reply(stream(chunk(reasoning="Hm."), chunk("stop", content="It is so"), USAGE))
    assert (reply.reasoning, reply.content, reply.output_tokens) == ("Hm.", "It is so", 5)


@pytest.mark.parametrize(
    "events",
    [
        [chunk(content="a"), {"error": {"message": "engine died"}}],
        [chunk("stop", content="a")],
        [chunk("abort", content="a"), USAGE],
    ],
)
def test_a_stream_that_ends_badly_is_a_failure(events):
    with pytest.raises(TrialError):
        parse_reply(stream(*events))


@pytest.mark.parametrize(
    ("text", "loops"),
    [
        ("Sure. " + "and then it goes on " * 6 + "and th", True),
        ("Sure. " + "!" * 120, True),
        ("A heading\n" + "-" * 80, False),
        ("".join(f"row {n} of the table is fine\n" for n in range(30)), False),
        ("", False),
    ],
)
def test_looping(text, loops):
    assert is_looping(Reply(content=text)) == loops


@pytest.mark.parametrize(
    ("reply", "params", "expected"),
    [
        (Reply(tool_calls={0: ["weather", '{"city": "Oslo"}']}), TOOLS, True),
        (Reply(tool_calls={0: ["weather", "{}"]}), TOOLS, False),
        (Reply(tool_calls={0: ["wether", '{"city": "Oslo"}']}), TOOLS, False),
        (Reply(content="<tool_call>{"), TOOLS, False),
        (Reply(content='{"a": 1}'), {"response_format": {"type": "json_object"}}, True),
        (Reply(content='{"a": '), {"response_format": {"type": "json_object"}}, False),
        (Reply(content='{"a": ', finish_reason="length"), {"response_format": {"type": "json_object"}}, None),
        (Reply(content="Hello"), {}, None),
    ],
)
def test_structure(reply, params, expected):
    assert is_well_formed(reply, params) is expected


def test_a_replys_own_counts_give_acceptance_by_position():
    own = {"acceptance_histogram": [3, 1, 0, 2], "num_draft_tokens": 18}
    reply = parse_reply(stream(chunk("stop"), USAGE | {"metrics": {"speculative_decoding": own}}))
    assert reply.drafting == Counters(6, 18, 7, (3, 2, 2), generated=5, requests=1)


@pytest.mark.parametrize(
    "given", [None, {"speculative_decoding": None}, {"speculative_decoding": {"new": 1}}]
)
def test_a_reply_without_such_counts_has_none(given):
    assert parse_reply(stream(chunk("stop"), USAGE | {"metrics": given})).drafting is None


def test_metrics_are_summed_over_engines():
    page = "".join(
        f'vllm:spec_decode_num_drafts_total{{engine="{engine}"}} 10.0\n'
        f'vllm:spec_decode_num_drafts_created{{engine="{engine}"}} 1.7e9\n'
        f'vllm:spec_decode_num_accepted_tokens_per_pos_total{{engine="{engine}",position="1"}} 2.0\n'
        f'vllm:spec_decode_num_accepted_tokens_per_pos_total{{engine="{engine}",position="0"}} 8.0\n'
        f'vllm:num_requests_waiting{{engine="{engine}"}} 1.0\n'
        f'vllm:num_requests_waiting_by_reason{{engine="{engine}",reason="capacity"}} 1.0\n'
        for engine in (0, 1)
    )
    counters, running = metrics.parse_metrics(page)
    assert (counters.drafts, running, acceptance_per_position(counters)) == (20, 2, (0.8, 0.2))


@pytest.mark.parametrize(("generated", "share"), [(72, 0.25), (40, 1.0)])
def test_steps_without_a_draft_are_counted(generated, share):
    assert drafted_share(Counters(10, 40, 30, generated=generated, requests=2)) == share
