"""What one raw record asks of the server."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from spectune.profiles.fields import (
    ENVELOPE_FIELDS,
    LAST_RESORT_FIELD,
    MAX_RECORD_SIZE,
    MISSING,
    PROMPT_FIELDS,
    REQUEST_FIELDS,
    TOO_LARGE,
    encode,
    field_name,
    named_fields,
    no_prompt_error,
    unpack,
)
from spectune.profiles.files import read_records
from spectune.profiles.messages import Message, is_message, is_reply, read_messages, text_of
from spectune.profiles.notes import Notes
from spectune.profiles.params import PARAM_FIELDS, encode_params
from spectune.profiles.profile import ProfileError
from spectune.profiles.server_log import IS_A_LOG, LogTally, is_log_record

_LIST_FIELDS = ("messages", "conversations", "conversation", "turns")
_SYSTEM_FIELDS = ("system", "system_prompt", "system_message")
_SESSION_FIELDS = ("conversation_id", "session_id", "thread_id", "chat_id")
#: A JSON document may keep all its records under one of these.
_WRAPPER_FIELDS = ("data", "prompts", "questions", "requests", "records", "examples", "items", "rows")
_USED_FIELDS = PARAM_FIELDS | {*_SYSTEM_FIELDS, *_SESSION_FIELDS, "category"}
_ENDPOINT_FIELDS = ("url", "path", "endpoint", "route", "call_type")
#: Anchored, because in a data set `url` and `path` say where a text came from. The last is LiteLLM's.
_OTHER_ENDPOINT = re.compile(
    r"(?:^|/v\d)/(?:embeddings|rerank|score|moderations|models|(?:de)?tokenize|health|metrics)$|^a?embedding$"
)
_MESSAGES_AS_TEXT = re.compile(
    r"""(?:\{\s*["']messages["']:\s*)?\[\s*\{\s*(?=["'](?:role|content)["']:)"""
    r"""(?=.*["']role["']:)(?=.*["']content["']:).*[]}]""",
    re.DOTALL,
)


@dataclass(frozen=True)
class Record:
    """Messages and settings are held as JSON, which is compact and ready to hash."""

    place: str
    messages: tuple[bytes, ...]
    #: Each request is the first so many messages.
    request_lengths: tuple[int, ...]
    params: bytes
    #: The params that are part of the prompt, with sorted keys.
    prompt_params: bytes
    session: str | None
    category: str


def read_prompt_file(path: Path, notes: Notes) -> Iterator[Record]:
    tally = LogTally()
    for outer_place, document in read_records(path, notes):
        place = outer_place
        try:
            for place, raw in _unwrap(outer_place, document, notes):
                yield from _records(place, raw, notes, tally)
        except ProfileError as error:
            raise ProfileError(f"{place}: {error}") from None
    tally.refuse_a_log()


def _unwrap(place: str, document: Any, notes: Notes) -> Iterator[tuple[str, Any]]:
    if isinstance(document, dict) and REQUEST_FIELDS.isdisjoint(map(field_name, document)):
        for name in _WRAPPER_FIELDS:
            if isinstance(document.get(name), list):
                shared = {key: value for key, value in document.items() if key in _USED_FIELDS}
                notes.unused(key for key in document if key != name and key not in shared)
                for number, raw in enumerate(_wrapped_records(document, name), 1):
                    yield f"item {number} of `{name}` at {place}", shared | _as_object(raw)
                return
    yield place, document


def _wrapped_records(document: dict[str, Any], name: str) -> list[Any]:
    items, columns = document[name], document.get("columns")
    if name == "data" and "id" in document and all(isinstance(item, str) for item in items):
        return [{"turns": items}]  # UltraChat, where every second item is a reply.
    if items and all(is_message(item) and REQUEST_FIELDS.isdisjoint(item) for item in items):
        return [{"messages": items}]
    if isinstance(columns, list):  # pandas' orient="split"
        items = [
            dict(zip(map(str, columns), item, strict=False)) if isinstance(item, list) else item
            for item in items
        ]
    # An empty list is counted, as an empty prompt.
    return items or [""]


def _as_object(raw: Any) -> dict[str, Any]:
    if isinstance(raw, dict):
        return raw
    if isinstance(raw, str | list):
        return {"text" if isinstance(raw, str) else "messages": raw}
    raise ProfileError("a record should be an object, a list of messages or a string. Fix or remove it.")


def _records(place: str, raw: Any, notes: Notes, tally: LogTally) -> Iterator[Record]:
    fields = _open_envelopes(named_fields(_as_object(raw)))
    if _is_for_other_endpoint(fields):
        notes.count("Requests for endpoints that generate no text, skipped", place)
        return
    name = _open_messages(_prompt_field(fields), fields)
    if name == LAST_RESORT_FIELD:
        notes.count(f"Records with no other prompt field, read from `{name}`", place)
    if name == "text" and is_reply(fields):
        raise ProfileError("this is a reply, not a request. Put each conversation in one `messages` list.")
    if name == "input" and "instructions" in fields and not fields.get("system"):  # OpenAI's Responses API
        fields["system"] = fields.pop("instructions")
    prompts = _prompts(name, fields, place, notes)
    params, prompt_params = encode_params(fields)
    session, category = _session(fields), str(fields.get("category") or "").strip().lower()
    notes.unused(
        key for key in fields if key != name and key not in _USED_FIELDS and fields[key] not in (None, "")
    )

    for messages in prompts:
        # Log collectors use these names too, for one line each.
        text = text_of(messages[0]) if len(messages) == 1 and name in ("text", LAST_RESORT_FIELD) else None
        tally.add(place, text or "", is_prompt=text is None or "\n" in text.strip())
        messages = _with_system_prompt(messages, fields, place, notes)
        lengths = _request_lengths(messages)
        if not lengths:
            notes.count("Records with an empty prompt, skipped", place)
            continue
        record = Record(
            place,
            tuple(encode(message, sort_keys=True) for message in messages[: lengths[-1]]),
            lengths,
            params,
            prompt_params,
            session,
            category,
        )
        if sum(map(len, record.messages)) + len(record.params) > MAX_RECORD_SIZE:
            raise ProfileError(TOO_LARGE)
        if len(lengths) > 1:
            notes.count("Transcripts sent as one request for each recorded reply", place)
        yield record


def _open_envelopes(fields: dict[str, Any]) -> dict[str, Any]:
    if isinstance(fields.get(LAST_RESORT_FIELD), dict) and REQUEST_FIELDS.isdisjoint(fields):
        fields |= named_fields(fields.pop(LAST_RESORT_FIELD))
    for name in ENVELOPE_FIELDS:
        inner = fields.get(name)
        if isinstance(inner, str) and inner.lstrip().startswith("{"):
            inner = unpack(inner, f"`{name}`")
        if isinstance(inner, dict):
            del fields[name]
            fields |= named_fields(inner)
    return fields


def _is_for_other_endpoint(fields: dict[str, Any]) -> bool:
    for name in _ENDPOINT_FIELDS:
        if fields.get(name):
            endpoint = str(fields[name]).partition("?")[0].rstrip("/")
            if name == "url" and "custom_id" in fields:  # A batch file
                return not endpoint.endswith(("completions", "responses"))
            if _OTHER_ENDPOINT.search(endpoint):
                return True
    return False


def _prompt_field(fields: dict[str, Any]) -> str:
    present = [name for name in PROMPT_FIELDS if name in fields]
    if not present and is_log_record(fields):
        raise ProfileError(IS_A_LOG)
    if LAST_RESORT_FIELD in fields and all(fields[name] is None for name in present):
        return LAST_RESORT_FIELD
    if not present:
        raise no_prompt_error(fields)
    for name in present:
        value = fields[name]
        # Beside a `prompt`, `messages` may be empty, `turns` a count and `conversation` an id.
        is_list = isinstance(value, list) or (isinstance(value, str) and value.lstrip().startswith("["))
        if name in _LIST_FIELDS and is_list and value:
            return name
    texts = [name for name in present if name not in _LIST_FIELDS]
    # Merged tables leave other tables' columns empty. But beside an empty prompt, `text` is the reply.
    filled = [name for name in texts if name != "text" and fields[name] not in (None, "")]
    return (filled or texts or present)[0]


def _open_messages(name: str, fields: dict[str, Any]) -> str:
    """Tables and tracing tools pack messages into a field such as `input`. Returns the field to read."""
    value = fields[name]
    if isinstance(value, str) and _MESSAGES_AS_TEXT.fullmatch(value.strip()):
        value = fields[name] = unpack(value, f"`{name}`")
    if not isinstance(value, dict):
        return name
    if "messages" not in value:
        raise ProfileError(f"`{name}` is an object with no `messages`. From pandas, use orient='records'.")
    del fields[name]
    fields |= named_fields(value)
    return "messages"


def _prompts(name: str, fields: dict[str, Any], place: str, notes: Notes) -> list[list[Message]]:
    """The message lists in a record: one, but for a completions request with several prompts."""
    value = fields[name]
    if value in (None, "", []):
        return [[]]
    if name in _LIST_FIELDS:
        value = unpack(value, f"`{name}`")
    elif isinstance(value, str):
        return [[_user(_instruction(name, fields))]]
    if not isinstance(value, list):
        raise ProfileError(f"`{name}` should be {'a list' if name in _LIST_FIELDS else 'text'}.")
    if value and all(isinstance(item, int) for item in value):
        raise ProfileError(f"`{name}` holds token ids and no text. Decode them with the model's tokenizer.")
    if not value or not all(isinstance(item, str) for item in value):
        return [read_messages(value, place, notes)]
    # The Hub's copy of MT-Bench, known by its `prompt_id`, calls its turns `prompt`.
    is_ultrachat = name == LAST_RESORT_FIELD and "id" in fields
    if name not in _LIST_FIELDS and "prompt_id" not in fields and not is_ultrachat:
        return [[_user(text)] for text in value]
    if len(value) > 1:
        notes.count("Records whose later turns follow no recorded reply, so only the first is sent", place)
    return [[_user(value[0])]]


def _instruction(name: str, fields: dict[str, Any]) -> str:
    """The prompt, completed where a benchmark's field is no request by itself. Pops the fields it uses."""
    text: str = fields[name]
    if name == "prompt" and fields.get("entry_point") not in MISSING:  # HumanEval
        return (
            f"Complete this Python function. Reply with the whole function.\n\n```python\n{text.strip()}\n```"
        )
    if isinstance(fields.get("test_list"), list):  # MBPP names the function only in its tests.
        tests = "\n".join(map(str, fields.pop("test_list")))
        return f"{text}\n\nWrite it in Python. It must pass these tests:\n\n```python\n{tests}\n```"
    if name in ("instruction", "question"):  # Alpaca, Dolly, SQuAD
        for extra in ("input", "context"):
            if isinstance(fields.get(extra), str) and (material := fields.pop(extra)).strip():
                text = f"{text}\n\n{material}"
    return text


def _user(text: str) -> Message:
    return {"role": "user", "content": text}


def _with_system_prompt(
    messages: list[Message], fields: dict[str, Any], place: str, notes: Notes
) -> list[Message]:
    system = next((fields[name] for name in _SYSTEM_FIELDS if fields.get(name) not in MISSING), None)
    if not system:
        return messages
    opening = read_messages([{"role": "system", "content": system}], place, notes)
    return messages if messages[:1] == opening else opening + messages


def _request_lengths(messages: list[Message]) -> tuple[int, ...]:
    """A transcript, which ends in a reply, holds a request for each reply. Anything else is one request."""
    first = next(
        (
            index
            for index, message in enumerate(messages)
            if message["role"] in ("user", "tool") and text_of(message).strip()
        ),
        None,
    )
    if first is None:
        return ()
    if messages[-1]["role"] != "assistant":
        return (len(messages),)
    return tuple(
        index
        for index in range(first + 1, len(messages))
        if messages[index]["role"] == "assistant" and messages[index - 1]["role"] != "assistant"
    )


def _session(fields: dict[str, Any]) -> str | None:
    metadata = fields.get("metadata")
    for holder in (fields, metadata if isinstance(metadata, dict) else {}):
        for name in _SESSION_FIELDS:
            if name in holder and holder[name] not in MISSING:
                return str(holder[name]).strip() or None
    return None
