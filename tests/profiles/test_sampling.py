import itertools
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectune.profiles import sampling
from tests.profiles.prompt_files import assistant, last_texts, load, noted, prompts, seeded, user


def logged(name, turns):
    """The lines that a gateway logs for one conversation."""
    history = []
    for turn in range(turns):
        history.append(user(f"{name}.{turn}"))
        yield {"messages": list(history)}
        history.append(assistant("reply"))


@seeded
@given(st.lists(st.integers(0, 4), min_size=1, max_size=20))
def test_interleaved_log_lines_are_joined_in_order(tmp_path, speakers):
    lengths = Counter(speakers)
    lines = {name: logged(name, turns) for name, turns in lengths.items()}
    profile = load(tmp_path, [next(lines[name]) for name in speakers])
    expected = [[f"{name}.{turn}" for turn in range(turns)] for name, turns in lengths.items()]
    assert sorted(last_texts(profile)) == sorted(expected)


def test_lines_with_one_session_id_are_one_conversation(tmp_path):
    records = [
        {"session_id": 1, "prompt": "a"},
        {"session_id": 2, "prompt": "b"},
        {"metadata": {"session_id": "1"}, "prompt": "c"},
    ]
    assert sorted(last_texts(load(tmp_path, records))) == [["a", "c"], ["b"]]


def test_a_missing_session_id_joins_nothing(tmp_path):
    assert sorted(last_texts(load(tmp_path, [{"session_id": "NULL", "prompt": text} for text in "ab"]))) == [
        ["a"],
        ["b"],
    ]


def test_a_shared_opening_does_not_join_conversations(tmp_path):
    opening = [user("Hi"), assistant("Hello")]
    records = [[user("Hi")], [user("Hi")], [*opening, user("a")], [*opening, user("b")]]
    assert sorted(last_texts(load(tmp_path, records))) == [["Hi", "a"], ["b"]]


def test_a_log_of_growing_transcripts_sends_each_turn_once(tmp_path):
    records = [[*line["messages"], assistant("reply")] for line in logged("x", 3)]
    assert last_texts(load(tmp_path, records)) == [["x.0", "x.1", "x.2"]]


def test_a_repeated_prompt_is_a_duplicate_whatever_its_sampling(tmp_path):
    thinking = {"prompt": "a", "chat_template_kwargs": {"enable_thinking": True}}
    profile = load(tmp_path, ["a", {"prompt": "a", "seed": 5}, thinking, "b", "a"])
    assert sorted(prompts(profile)) == ["a", "a", "b"]
    assert "Duplicate requests, removed: 2 (line 2, line 5)" in noted(profile)


def test_the_order_is_shuffled_and_fixed(tmp_path):
    assert "".join(prompts(load(tmp_path, "abcdefgh"))) == "hgcafebd"


def test_a_large_log_is_sampled_evenly_and_by_whole_conversations(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_CONVERSATIONS", 400)
    turns = [1, 4] * 1000
    profile = load(tmp_path, [line for name, count in enumerate(turns) for line in logged(name, count)])
    sampled = {int(texts[0].split(".")[0]): len(texts) for texts in last_texts(profile)}
    assert "400 of 2,000 conversations" in noted(profile)
    assert all(length == turns[name] for name, length in sampled.items())
    # Three standard deviations. Giving every line its own chance would pick about 300 long conversations.
    assert Counter(sampled.values())[4] == pytest.approx(200, abs=27)
    assert list(Counter(name // 500 for name in sampled).values()) == pytest.approx([100] * 4, abs=24)


def test_the_size_cap_does_not_favour_short_prompts(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLE_BYTES", 600_000)
    sampled = prompts(load(tmp_path, [f"{number}" + "x" * (number % 2 * 4000) for number in range(1000)]))
    assert 300_000 < sum(map(len, sampled)) < 600_000
    assert sum(len(text) > 4000 for text in sampled) / len(sampled) == pytest.approx(0.5, abs=0.1)


def test_an_endless_conversation_is_cut_and_counted(tmp_path):
    profile = load(tmp_path, [{"session_id": "s", "prompt": str(turn)} for turn in range(503)])
    assert last_texts(profile) == [[str(turn) for turn in range(500)]]
    assert "of one conversation, left out: 3 (line 501," in noted(profile)


def test_every_prefix_has_the_files_mix_of_categories(tmp_path):
    sizes = {"a": 40, "b": 20, "c": 20}
    records = [
        {"prompt": f"{name}{n}", "category": name} for name, size in sizes.items() for n in range(size)
    ]
    order = [text[0] for text in prompts(load(tmp_path, records))]
    for length in range(4, 81, 4):
        assert Counter(order[:length]) == {"a": length // 2, "b": length // 4, "c": length // 4}


@seeded
@given(st.lists(st.tuples(st.integers(1, 30), st.floats(0.1, 10)), min_size=1, max_size=4))
def test_every_prefix_of_a_mix_follows_the_weights(sources):
    weights = [weight for _, weight in sources]
    mixed = sampling.mix([[name] * size for name, (size, _) in enumerate(sources)], weights)
    assert any(mixed.count(name) == size for name, (size, _) in enumerate(sources))
    for length, name in itertools.product(range(len(mixed) + 1), range(len(sources))):
        assert abs(mixed[:length].count(name) - length * weights[name] / sum(weights)) <= len(sources) / 2
