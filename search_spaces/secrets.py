"""Telling a secret from a setting, by its name and value."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from spectune.search_spaces.values import leaves

# Most words count only at the end: VLLM_MULTI_STREAM_GEMM_TOKEN_THRESHOLD is a setting.
_SECRET_NAME = re.compile(
    r"((^|_)(token|key|pass|pat|auth|jwt|sig|signature|bearer|cookie)|_pwd|(auth|access|api)token)(_?\d+)?$"
    r"|secret|passw(or)?d|passphrase|credential|authorization|(api|access|account|private|license)_?key"
)
#: Tokens of a vocabulary, keys of a table, passes of a compiler, and names for where a secret is kept.
_SETTING_NAME = re.compile(
    r"(^|_)(bo[siva]|eo[sivatm]|pad|unk|sep|cls|mask|image|img|video|audio|vision|start|begin|end|stop|think"
    r"|special|placeholder|first|last|next|draft|per)_token$"
    r"|(^|_)(cache|sort|routing|partition|hash|lookup|public|config|text|prompt|input|output)_key$"
    r"|(^|_)(pre|post|custom|fusion|grad|graph|forward|single|multi)_pass$"
    r"|_(file|path|dir)$|^allow_credentials$"
)
_SWITCH_OR_SPECIAL_TOKEN = re.compile(r"|\d{1,3}|true|false|yes|no|on|off|none|null|auto|<.*>|\[\w+\]", re.I)
#: What issuers' tokens look like, under whatever name.
_ISSUED = re.compile(
    r"\b(hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|A[KS]IA[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
_PASSWORD_IN_URL = re.compile(r"://(?:[^/:@\s]*:)?([^/\s\"']+)@")
_AFTER_SCHEME = re.compile(r"\b(?:Bearer|Basic)(?: |%20)([\w.~+/=%-]{8,})")
#: A URL's query, a list of headers, a connection string, a command line.
_PAIR = re.compile(r"(?<![\w.-])(?=([\w.-]{1,80})(?:=|: ?)((?:(?:Bearer|Basic|Token) )?[^\s&,;#\"'{}]+))")
_SCHEME = re.compile(r"^(Bearer|Basic|Token)( |%20)", re.I)
#: Shorter ones would be found all over a log.
_SHORTEST_HIDDEN = 4


def is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()
    return bool(_SECRET_NAME.search(words)) and not _SETTING_NAME.search(words)


def is_secret(name: str, value: object) -> bool:
    return bool(secrets_in(name, value))


def secrets_in(name: str, value: Any) -> list[str]:
    """The secrets at any depth of a setting: whole values, or the secret parts of a URL or other text."""
    found = (secret for key, leaf in leaves(name, value) for secret in _secrets_in_leaf(str(key), leaf))
    return list(dict.fromkeys(found))


def secrets_in_environment(env: Mapping[str, str]) -> list[str]:
    """What to hide in the output of a process with this environment, the longest first."""
    found = secrets_in("", env)
    # A log is read by the line, and a program may print a header's token alone, or a URL's password decoded.
    lines = [line.strip() for secret in found for line in secret.splitlines()]
    forms = {form for line in lines for form in (line, unquote(line), _SCHEME.sub("", line))}
    return sorted((form for form in forms if len(form) >= _SHORTEST_HIDDEN), key=lambda s: (-len(s), s))


def _secrets_in_leaf(name: str, value: object) -> Iterator[str]:
    if value is None or isinstance(value, bool):
        return
    text = str(value)
    if _is_wholly_secret(name, text):
        yield text
        return
    if text.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            yield from secrets_in(name, json.loads(text))
            return
    for pattern in (_PASSWORD_IN_URL, _ISSUED, _AFTER_SCHEME):
        yield from pattern.findall(text)
    # A template's `key=value` is code.
    if "{%" not in text and "{{" not in text:
        yield from (part for key, part in _PAIR.findall(text) if _is_wholly_secret(key, part))


def _is_wholly_secret(name: str, text: str) -> bool:
    if name in ("api-key", "VLLM_API_KEY"):
        return bool(text)
    is_file = text.startswith("/") and len(text) > 1 and os.access(text.replace("\0", ""), os.F_OK)
    return is_secret_name(name) and not is_file and not _SWITCH_OR_SPECIAL_TOKEN.fullmatch(text)
