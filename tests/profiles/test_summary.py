import json

from spectune.profiles.summary import builtin_profiles, describe, summarise
from tests.profiles.prompt_files import assistant, jsonl, user, write


def summary_of(tmp_path, records):
    return json.loads(json.dumps(summarise(write(tmp_path, "log.jsonl", jsonl(records))), allow_nan=False))


def test_counts_tell_records_requests_and_conversations_apart(tmp_path):
    transcript = [user("ab"), assistant("cd"), user("ef"), assistant("gh")]
    with_tool = {"prompt": "x", "tools": [{"name": "tide"}], "max_tokens": 8}
    summary = summary_of(tmp_path, [transcript, with_tool, with_tool])
    assert [summary[name] for name in ("records", "requests", "duplicates", "conversations")] == [3, 4, 1, 2]
    assert summary["used"] == {
        "conversations": 2,
        "requests": 3,
        "prompt_characters": {"min": 1, "median": 2, "p95": 6, "max": 6},
        "max_tokens": {"min": 8, "median": 1024, "p95": 1024, "max": 1024},
        "shared_prefix_fraction": 0,
        "with_system_prompt": 0,
        "with_tools": 1,
    }
    assert "4 requests from 3 records" in describe(summary)


def test_the_sample_is_the_first_requests_in_file_order(tmp_path):
    summary = summary_of(tmp_path, [{"prompt": text, "temperature": 0.5} for text in "abacdefg"])
    assert summary["sample"] == [
        {"messages": [user(text)], "max_tokens": 1024, "temperature": 0.5} for text in "abacd"
    ]


def test_shared_prefixes_count_system_prompts_and_history(tmp_path):
    system = "s" * 100
    transcript = [user("a" * 100), assistant("b" * 50), user("c" * 50), assistant("d")]
    summary = summary_of(
        tmp_path, [{"system": system, "messages": transcript}, {"system": system, "prompt": "e" * 400}]
    )
    # Of 200 + 300 + 500 characters, the second turn repeats 200 and the other conversation 100.
    assert summary["used"]["shared_prefix_fraction"] == 0.3


def test_a_prompt_cannot_drive_the_terminal(tmp_path):
    text = describe(summary_of(tmp_path, ["café \x1b[2J\x07\x9b\u202e\rend"]))
    assert r"user: café \x1b[2J\x07\x9b\u202e end" in text


def test_notes_hold_no_prompt_text(tmp_path):
    summary = summary_of(tmp_path, [{"prompt": "SECRET", "What is the SECRET?": 1, "answer": "SECRET"}] * 2)
    assert "Fields that are not sent: answer." in summary["notes"]
    assert "secret" not in str(summary["notes"]).lower()


def test_the_builtin_profiles_are_described():
    profiles = builtin_profiles()
    assert list(profiles) == ["starter", "gsm8k", "humaneval", "math500", "mbpp", "mt-bench"]
    assert "Model-written" in profiles["starter"] and "Only a sample" in profiles["starter"]
