import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectune.profiles.loading import load_profile
from spectune.profiles.profile import ProfileError
from tests.profiles.prompt_files import jsonl, load, noted, prompts, seeded, write

LINES = [
    "       █     █     █▄   ▄█",
    "INFO 01-02 09:00:00 [__init__.py:43] Available plugins:",
    "(APIServer pid=41) INFO 01-02 09:00:01 [api_utils.py:286] non-default args: {'port': 8000}",
    "\x1b[0;36m(EngineCore_DP0 pid=52)\x1b[0;0m \x1b[32mINFO\x1b[0m \x1b[90m01-02 09:00:09\x1b[0m Loading",
    "\x1b[33mWARNING\x1b[0m \x1b[90m01-02 09:00:09\x1b[0m [config.py:1] Casting",
    "Loading safetensors checkpoint shards:  50% Completed | 1/2",
    "(Worker_TP0 pid=53) Traceback (most recent call last):",
    "DEBUG 01-02 09:01:00 [request_logger.py:55] Request chatcmpl-0 details: prompt: 'SECRET', ids: None.",
    'INFO:     127.0.0.1:50000 - "POST /v1/chat/completions HTTP/1.1" 200 OK',
    "2027-01-02 09:00:01,123 - vllm.engine - INFO - Started",
]
PREFIXES = [
    "",
    "2027-01-02T09:00:01.123456789Z ",
    "2027-01-02T09:00:01.123456789Z stdout F ",
    "vllm  | ",
    "\x1b[36mvllm-1  | \x1b[0m",
    "[pod/vllm-7d9f/server] ",
    "vllm-server-0 vllm ",
    "Jan 02 09:00:01 gpu vllm[41]: ",
    "Sat 2027-01-02 09:00:01 UTC gpu docker[41]: ",
    "[rank0]: ",
    "0: ",
]
QUESTIONS = ["Write a haiku.", "Name three rivers.", "Summarise the French Revolution."]


def refusal(tmp_path, content, name="server.log"):
    with pytest.raises(ProfileError, match="server's log") as error:
        load_profile(write(tmp_path, name, content))
    assert "SECRET" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("prefix", PREFIXES)
def test_each_line_of_a_log_is_known_behind_any_prefix(tmp_path, prefix):
    for line in LINES:
        assert "line 1:" in refusal(tmp_path, f"{prefix}{line}\n")


@pytest.mark.parametrize("name", ["server.txt", "server.jsonl", "server"])
def test_a_log_is_refused_whatever_its_name(tmp_path, name):
    assert "line 2:" in refusal(tmp_path, "\n".join(["", *LINES]), name)


def test_other_output_does_not_hide_a_log(tmp_path):
    traceback = [
        "Traceback (most recent call last):",
        *['  File "a.py", line 1', "    run()"] * 30,
        "OSError: no",
    ]
    assert "line 2:" in refusal(tmp_path, "\n".join(["Starting the server", *LINES[:2], *traceback]))


def test_a_long_log_is_refused_before_its_end(tmp_path):
    assert "line 1:" in refusal(tmp_path, f"{LINES[1]}\n" * 2000 + "\0")


@pytest.mark.parametrize(
    "record",
    [
        {"asctime": "2027-01-02 09:00:01,123", "levelname": "INFO", "name": "vllm.core", "message": "SECRET"},
        {"log": LINES[2], "stream": "stdout"},
        {"MESSAGE": LINES[3], "_PID": "41"},
    ],
)
def test_a_log_in_json_is_refused(tmp_path, record):
    assert "line 1:" in refusal(tmp_path, jsonl([record]) + LINES[8])


def test_json_logging_behind_a_prefix_is_refused(tmp_path):
    assert "line 1:" in refusal(tmp_path, f"vllm | {json.dumps({'levelname': 'INFO', 'message': 'a'})}\n")


@seeded
@given(
    st.sampled_from(LINES),
    st.sampled_from(PREFIXES),
    st.sampled_from(["Explain this: {}", "1. My server says {} and stops.", "解释 {}", "{} What is wrong?"]),
)
def test_a_prompt_may_quote_a_log(tmp_path, line, prefix, form):
    prompt = form.format(prefix + line).strip()
    assert prompts(load_profile(write(tmp_path, "prompts.txt", prompt))) == [prompt]


def test_a_few_pasted_lines_are_prompts_and_are_noted(tmp_path):
    lines = [*LINES[1:3], *QUESTIONS]
    profile = load_profile(write(tmp_path, "prompts.txt", "\n".join(lines)))
    assert sorted(prompts(profile)) == sorted(lines)
    assert "look like a server's log, each read as a prompt: 2 (line 1, line 2)" in noted(profile)


@pytest.mark.parametrize("field", ["prompt", "data"])
def test_a_record_may_hold_a_whole_log(tmp_path, field):
    log = "\n".join(LINES[1:3] * 20)
    assert prompts(load(tmp_path, [{field: log}])) == [log]
    assert prompts(load_profile(write(tmp_path, "a.csv", f'{field}\n"{log}"\n'))) == [log]


def test_a_gateways_json_log_of_requests_is_read(tmp_path):
    assert prompts(load(tmp_path, [{"levelname": "INFO", "message": LINES[1], "prompt": "a"}])) == ["a"]


@pytest.mark.parametrize(
    "content",
    [
        json.dumps(LINES),
        json.dumps({"data": LINES}),
        json.dumps({"text": LINES}),
        jsonl([{"data": line} for line in LINES]),
        jsonl([{"text": f"{line}\n", "time": "09:00"} for line in LINES]),
    ],
    ids=["array", "array under data", "array under text", "data", "text"],
)
def test_a_logs_lines_as_json_strings_are_refused(tmp_path, content):
    refusal(tmp_path, content, "server.json")


def test_a_few_log_lines_among_records_are_prompts(tmp_path):
    records = [{"text": LINES[1]}, {"prompt": LINES[2]}, {"text": QUESTIONS[0]}]
    assert len(prompts(load(tmp_path, records))) == 3
