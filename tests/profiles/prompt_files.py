"""Writing prompt files and looking at what was read from them."""

import io
import json

import pyarrow.parquet
from hypothesis import HealthCheck, settings

from spectune.profiles.loading import load_profile

#: Each example writes over the same file, so one `tmp_path` serves them all.
seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=40, suppress_health_check=list(HealthCheck)
)


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def jsonl(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def parquet(records):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(records), stream)
    return stream.getvalue()


def write(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def load(folder, records, **overrides):
    return load_profile(write(folder, "log.jsonl", jsonl(records)), **overrides)


def last_texts(profile):
    """For each conversation, the last message of each request."""
    return [[request.messages[-1]["content"] for request in turns] for turns in profile.conversations]


def prompts(profile):
    return [text for turns in last_texts(profile) for text in turns]


def noted(profile):
    return "\n".join(profile.notes)
