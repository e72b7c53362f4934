"""The names that prompt files use, and the limits on one record."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from spectune.profiles.profile import ProfileError

MAX_RECORD_SIZE = 16_000_000
MAX_DEPTH = 100
TOO_LARGE = f"the record is over the limit of {MAX_RECORD_SIZE // 10**6} MB. Remove or shorten it."
TOO_DEEP = f"the record is nested over the limit of {MAX_DEPTH} levels. Remove or flatten it."

#: Where a record's prompt may be. The first that is there wins.
PROMPT_FIELDS = (
    "messages",
    "conversations",
    "conversation",
    "turns",
    "prompt",
    "question",
    "problem",
    "instruction",
    "user_prompt",
    "user_message",
    "query",
    "input",
    "text",
)
#: Read only when a record has none of those: it is also the name of a date, a payload or a list of records.
LAST_RESORT_FIELD = "data"
#: Batch files and gateway logs keep the request inside one of these.
ENVELOPE_FIELDS = ("request", "request_body", "body", "extra_body")
REQUEST_FIELDS = frozenset(PROMPT_FIELDS + ENVELOPE_FIELDS)
#: Length columns of the Mooncake, Azure and BurstGPT traces.
TRACE_FIELDS = frozenset({"input_length", "hash_ids", "contexttokens", "request_tokens", "input_tokens"})
#: How pandas, R, Excel and databases write a missing value into a table.
MISSING = (None, "", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "NULL", "null", r"\N")

_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))
_SORTING_ENCODER = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), sort_keys=True
)


@lru_cache(maxsize=256)
def field_name(written: str) -> str:
    """`Max Tokens` and `max-tokens` are both `max_tokens`."""
    return re.sub(r"[\s-]+", "_", written.strip().lower())


def named_fields(record: Mapping[str, Any]) -> dict[str, Any]:
    fields = {field_name(name): value for name, value in record.items()}
    if len(fields) < len(record):
        raise ProfileError("two fields differ only in letter case or spacing. Rename one.")
    return fields


def no_prompt_error(names: Iterable[str]) -> ProfileError:
    where = f"a field or column named one of: {', '.join(PROMPT_FIELDS)}, {LAST_RESORT_FIELD}."
    if not TRACE_FIELDS.isdisjoint(names):
        return ProfileError(
            "this looks like a trace of request lengths that holds no text. Speculation depends on the text, "
            f"so give the trace's load as --request-rate, and real prompts in {where}"
        )
    return ProfileError(f"no prompt text was found. Put it in {where}")


def unpack(value: Any, name: str) -> Any:
    """Tables, and some logs, hold a list or an object as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return json.loads(value)
    except RecursionError:
        raise ProfileError(TOO_DEEP) from None
    except ValueError:
        raise ProfileError(f"{name} is not valid JSON. Write it as JSON, with double quotes.") from None


def encode(value: Any, *, sort_keys: bool = False) -> bytes:
    """Compact JSON, which also proves that the value can be sent."""
    try:
        encoded = (_SORTING_ENCODER if sort_keys else _ENCODER).encode(value).encode()
    except RecursionError:
        raise ProfileError(TOO_DEEP) from None
    except UnicodeEncodeError:
        raise ProfileError(
            "the text holds half of a surrogate pair, such as a cut emoji. Remove it."
        ) from None
    except (TypeError, ValueError):
        raise ProfileError("a value cannot be sent as JSON (bytes, a date or NaN). Make it text.") from None
    if encoded.count(b"[") + encoded.count(b"{") > MAX_DEPTH:
        _check_depth(value)
    return encoded


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise ProfileError(TOO_DEEP)
