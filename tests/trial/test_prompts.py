import itertools
import statistics

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectune.engine.log_lines import hide_secrets
from spectune.profiles.profile import Load, Request
from spectune.trial.load import arrival_gaps
from spectune.trial.privacy import hide_prompts
from spectune.trial.prompts import Feed, distinct_requests, fit, split


def conversation(text, turns=1):
    return tuple(
        Request(({"role": "user", "content": f"{text} {n}"},), {"max_tokens": 100}) for n in range(turns)
    )


@settings(derandomize=True)
@given(st.integers(1, 300), st.lists(st.integers(1, 512), min_size=1, max_size=4))
def test_pools_are_never_empty_and_share_nothing_when_they_can(count, streams):
    pools = split([conversation(n) for n in range(count)], [Load(concurrency=n) for n in streams])
    every = [pools.warm_up, *pools.search, *pools.confirmation]
    assert all(every)
    assert pools.disjoint == (sorted(number for pool in every for number in pool) == list(range(count)))
    assert pools.disjoint or count < 8 * len(streams)
    assert count < 7 or not pools.search[0].keys() & pools.confirmation[0].keys()


def test_a_turn_waits_for_the_one_before_and_keeps_its_salt():
    feed = Feed({7: conversation("a", 2), 9: conversation("b")}, "salt")
    first, second = feed.take(), feed.take()
    feed.finish(first)
    calls = [first, second, feed.take(), feed.take()]
    assert [(call.conversation, call.turn) for call in calls] == [(7, 0), (9, 0), (7, 1), (7, 0)]
    assert [call.cache_salt == "salt" for call in calls] == [True, True, True, False]


def test_fitting_lowers_limits_and_ends_conversations():
    fitted = fit({0: conversation("a", 3), 1: conversation("b")}, [(0, 1, 40), (0, 2, 3), (1, 0, -50)])
    assert {n: [r.params["max_tokens"] for r in turns] for n, turns in fitted.items()} == {0: [100, 40]}


def test_prompt_text_is_blanked_from_a_message():
    pool = {0: conversation('Patient record:\n"chest pain since Monday"')}
    for quote in (str, repr):
        message = hide_prompts(f"HTTP 500: bad {quote(pool[0][0].messages[0]['content'])} input", [pool])
        assert message.startswith("HTTP 500: bad")
        assert "chest" not in message
        assert "Patient" not in message


def test_a_short_secret_is_hidden_only_as_a_word():
    assert hide_secrets("key='x' max=hf_abcdefgh1", ["x", "hf_abcdefgh"]) == "key='[secret]' max=[secret]1"


def test_one_stream_takes_turns_among_conversations_joined_part_way():
    pool = {n: conversation(n, 30) for n in range(10)}
    feed = Feed(pool, "salt", width=6)
    calls = []
    for _ in range(distinct_requests(pool, width=6)):
        calls.append(feed.take())
        feed.finish(calls[-1])
    assert [call.conversation for call in calls[:6]] == list(range(6))
    assert [(p.conversation, p.turn + 1) for p in feed.primers] == [
        (c.conversation, c.turn) for c in calls[:6] if c.turn
    ]
    assert max(call.turn for call in calls[:6]) > 15
    assert len({(call.conversation, call.turn) for call in calls}) == len(calls)


def test_arrivals_offer_the_stated_rate_from_the_start():
    gaps = list(itertools.islice(arrival_gaps(4), 1600))
    assert sum(gaps[:32]) == pytest.approx(8)
    assert statistics.stdev(gaps) == pytest.approx(0.25, rel=0.1)
