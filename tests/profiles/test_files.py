import csv
import gzip
import io
import json

import pyarrow
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spectune.profiles import json_stream
from spectune.profiles.fields import MAX_DEPTH, MAX_RECORD_SIZE
from spectune.profiles.loading import load_profile
from spectune.profiles.profile import ProfileError
from tests.profiles.prompt_files import jsonl, load, noted, parquet, prompts, seeded, user, write

RECORDS = [
    {"prompt": "Où est le café, 東京?", "temperature": 0.5, "max_tokens": 64},
    {"prompt": 'Say "hi"\nthen stop'},
]
CSV = 'prompt,temperature,max_tokens\n"Où est le café, 東京?",0.5,64\n"Say ""hi""\nthen stop",,\n'
SEMICOLONS = 'Prompt;Temperature;Max Tokens\nOù est le café, 東京?;0,5;64\n"Say ""hi""\nthen stop";;\n'


def table(records, delimiter):
    text = io.StringIO()
    writer = csv.DictWriter(text, records[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    return text.getvalue()


SAVED_AS = {
    "bom-crlf.jsonl": "\ufeff\r\n" + jsonl(RECORDS).replace("\n", "\r\n\r\n"),
    "joined.jsonl": "".join("\ufeff" + jsonl([record]) for record in RECORDS),
    "reordered.jsonl": jsonl(dict(reversed(record.items())) for record in reversed(RECORDS)),
    "nan.jsonl": jsonl([RECORDS[0], RECORDS[1] | {"temperature": float("nan"), "tools": []}]),
    "no-suffix": jsonl(RECORDS),
    "array.json": json.dumps(RECORDS),
    "pretty-objects.json": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "wrapped.json": json.dumps({"version": 1, "data": RECORDS}),
    "log.jsonl.gz": gzip.compress(jsonl(RECORDS).encode()),
    "plain.csv": CSV,
    "LOUD.CSV.GZ": gzip.compress(CSV.encode()),
    "excel.csv": "\ufeff" + SEMICOLONS.replace("\n", "\r\n") + ";;\r\n",
    "titled.csv": "Support prompts, March\n\n" + CSV + "Total,0.5,64\n",
    "padded.csv": 'id, prompt, temperature, max_tokens\n1, "Où est le café, 東京?", 0.5, 64.0\n'
    '2, "Say ""hi""\nthen stop", NA\n',
    "fenced.csv": f"```csv\n{CSV}```\n",
    "tabs.tsv": table(RECORDS, "\t"),
    "tabs.txt": table(RECORDS, "\t"),
    "titled.txt": "Support prompts\n" + table(RECORDS, "\t"),
    "semicolons.txt": SEMICOLONS,
    "full-title.csv": "Exported,1 March,by support\n" + CSV,
}


@pytest.mark.parametrize("name", [*SAVED_AS, "table.parquet"])
def test_a_file_saved_another_way_gives_the_same_requests(tmp_path, name):
    profile = load_profile(write(tmp_path, name, SAVED_AS.get(name) or parquet(RECORDS)))
    assert profile.conversations == load(tmp_path, RECORDS).conversations
    assert {turns[0].messages[0]["content"]: turns[0].params for turns in profile.conversations} == {
        "Où est le café, 東京?": {"temperature": 0.5, "max_tokens": 64},
        'Say "hi"\nthen stop': {"max_tokens": 1024},
    }


texts = st.text(st.characters(codec="utf-8", exclude_characters="\0\r\ufeff"), min_size=1).filter(str.strip)


@seeded
@given(st.lists(texts, min_size=1, max_size=5, unique=True))
def test_any_text_survives_every_file_type(tmp_path, written):
    records = [{"id": number, "prompt": text} for number, text in enumerate(written)]
    files = {
        "a.jsonl": jsonl(records),
        "a.json": json.dumps(records, indent=1),
        "a.csv": table(records, ";"),
        "a.tsv": table(records, "\t"),
        "a.parquet": parquet(records),
    }
    for name, content in files.items():
        assert sorted(prompts(load_profile(write(tmp_path, name, content)))) == sorted(written), name


@seeded
@given(st.sampled_from(sorted(SAVED_AS)), st.integers(0, 200), st.integers(0, 9), st.binary(max_size=3))
def test_a_damaged_file_gives_requests_or_a_message(tmp_path, name, start, length, patch):
    content = SAVED_AS[name] if isinstance(SAVED_AS[name], bytes) else SAVED_AS[name].encode()
    path = write(tmp_path, name, content[:start] + patch + content[start + length :])
    try:
        assert load_profile(path).conversations
    except ProfileError as error:
        assert str(error).startswith(path)


@seeded
@given(
    st.lists(st.dictionaries(texts, texts | st.booleans() | st.floats(allow_nan=False))), st.integers(1, 9)
)
def test_json_is_read_alike_wherever_the_pieces_break(monkeypatch, records, size):
    monkeypatch.setattr(json_stream, "_READ_AHEAD", 2)
    text = json.dumps([{"record": record} for record in records])
    pieces = (text[start : start + size] for start in range(0, len(text), size))
    assert [value["record"] for _, value in json_stream.json_records(pieces)] == records


def test_plain_text_is_one_prompt_a_line(tmp_path):
    profile = load_profile(write(tmp_path, "p.txt", "\ufeffQuestion, what is this?\r\n\r\n[INST] two\r\n"))
    assert sorted(prompts(profile)) == ["Question, what is this?", "[INST] two"]


def test_a_comma_in_a_single_column_is_part_of_the_prompt(tmp_path):
    profile = load_profile(write(tmp_path, "p.csv", 'Question\nOne, two\n"Three, four"\nNA\n'))
    assert sorted(prompts(profile)) == ["NA", "One, two", "Three, four"]


def test_skipped_rows_are_counted_and_placed(tmp_path):
    profile = load_profile(write(tmp_path, "p.csv", "Title\nid,prompt\n1,a\n2,\nid,prompt\n3,b\n"))
    assert sorted(prompts(profile)) == ["a", "b"]
    assert "above the header, skipped: 1 (line 1)" in noted(profile)
    assert "empty prompt, skipped: 1 (line 4)" in noted(profile)
    assert "fences, skipped: 1 (line 5)" in noted(profile)


def test_text_in_a_column_with_no_name_is_noted(tmp_path):
    profile = load_profile(write(tmp_path, "p.csv", ",prompt,,\n0,a,,\n1,One, two,\n"))
    assert "no name, which is not sent: 1 (line 3)" in noted(profile)


def test_parquet_does_not_mix_the_keys_of_different_tools(tmp_path):
    tools = [
        [{"type": "function", "function": {"name": name, "parameters": {name: {"type": "string"}}}}]
        for name in ("city", "day")
    ]
    records = [{"messages": [user(str(number))], "tools": tool} for number, tool in enumerate(tools)]
    profile = load_profile(write(tmp_path, "t.parquet", parquet(records)))
    assert profile.conversations == load(tmp_path, records).conversations


GOOD = '{"prompt": "fine"}\n'
BROKEN = {
    "cut.jsonl": (GOOD + '\n{"prompt": "SECRET"\n' + GOOD, "line 3: not valid JSON"),
    "late.jsonl": (GOOD * 20_000 + "{SECRET}\n", "line 20001: not valid JSON"),
    "array.json": ('[\n"a",\n{"prompt": SECRET}\n]', "line 3: not valid JSON"),
    "unclosed.json": ('[\n"SECRET",\n', "no closing ]"),
    "nameless.jsonl": (GOOD + '{"words": "SECRET"}', "line 2: no prompt text"),
    "number.jsonl": (GOOD + "7", "line 2: a record should be"),
    "surrogate.jsonl": (GOOD + r'{"prompt": "SECRET \ud83d"}', "line 2: .* surrogate"),
    "infinity.jsonl": ('{"prompt": "SECRET", "temperature": Infinity}', "line 1: `temperature`"),
    "latin.csv": ("prompt\nfine\nSECRET café\n".encode("cp1252"), "line 3: not UTF-8"),
    "wide.csv": ("prompt\nSECRET\n".encode("utf-16"), "line 1: not UTF-8"),
    "headless.csv": ("SECRET,1\n", "header: no prompt text"),
    "label.csv": ("id,type,words\n1,question,SECRET\n2,complaint,b\n", "header: no prompt text"),
    "labels.csv": ("question,SECRET\ncomplaint,b\nquestion,c\n", "header: no prompt text"),
    "server.log": ('Started\n09:10:11 INFO got {"messages": ["SECRET"]}\n', "line 2: .* server's log"),
    "vllm.txt": ("INFO 03-01 09:10:11 Received request 1: prompt: 'SECRET'\n", "line 1: .* server's log"),
    "printed.txt": ("{'prompt': 'SECRET'}\n", "line 1: not valid JSON"),
    "pointer.parquet": ("version 1\noid sha256:SECRET\n", "Git LFS pointer"),
    "date.parquet": (parquet([{"prompt": "SECRET", "at": pyarrow.scalar(2**62, "timestamp[ms]")}]), "date"),
    "commas.csv": ('id,prompt\n1,"a\nb"\n2,SECRET, more\n', "line 4: the row has 3 cells"),
    "quote.csv": ('id,prompt\n1,"SECRET\n2,b\n', "line 2: a quoted cell"),
    "twice.csv": ("prompt,Prompt\nSECRET,b\n", "same name"),
    "thousand.csv": ("prompt;max_tokens\nSECRET;1.000\n", "line 2: `max_tokens`"),
    "cut.jsonl.gz": (gzip.compress(GOOD.encode() * 50)[:-9], "gzip data is damaged"),
    "cut.parquet": (b"PAR1 SECRET", "Parquet data is damaged"),
    "empty.jsonl": ("\n\n", "holds no prompts"),
    "mooncake.jsonl": ('{"timestamp": 0, "input_length": 9, "hash_ids": [0]}', "trace .* holds no text"),
    "azure.csv": ("TIMESTAMP,ContextTokens,GeneratedTokens\r\n2024-01-01,9,4\r\n", "trace .* holds no text"),
    "brackets.json": ("[" * 100_000, f"limit of {MAX_DEPTH} levels"),
    "deep.jsonl": (
        '{"prompt": "SECRET", "response_format": ' + '{"a":' * 150 + "1" + "}" * 151,
        f"line 1: .* limit of {MAX_DEPTH} levels",
    ),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_the_place_and_cause_but_not_the_text(tmp_path, name):
    content, message = BROKEN[name]
    with pytest.raises(ProfileError, match=message) as error:
        load_profile(write(tmp_path, name, content))
    assert name in str(error.value)
    assert "secret" not in str(error.value).lower()


@pytest.mark.parametrize(
    ("name", "start"), [("a.jsonl", GOOD + '{"prompt": "'), ("a.txt", "fine\n"), ("a.csv", 'prompt\n"')]
)
def test_an_oversized_record_is_refused(tmp_path, name, start):
    with pytest.raises(ProfileError, match=r"line 2: .* limit of 16 MB"):
        load_profile(write(tmp_path, name, start + "x" * (MAX_RECORD_SIZE + 1)))


def test_an_endless_record_is_refused_without_reading_it_all():
    def pieces():
        yield '{"prompt": "'
        yield from ["x" * 10**6] * 40
        pytest.fail("read far past the limit")

    with pytest.raises(ProfileError, match="limit of 16 MB"):
        list(json_stream.json_records(pieces()))


@pytest.mark.parametrize(("name", "content"), [("a.json", '["{}"]'), ("a.csv", "prompt\n{}\n")])
def test_a_prompt_of_a_million_characters_is_read_whole(tmp_path, name, content):
    text = "word " * 200_000
    assert prompts(load_profile(write(tmp_path, name, content.format(text)))) == [text]
