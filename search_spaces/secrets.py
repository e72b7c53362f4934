"""Telling a secret from a setting, by its name and value."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

MASK = "[secret]"
#: Gives what stands in place of a secret, from the name nearest to it and the secret.
Substitute = Callable[[str, str], str]

_PASSWORD_NAME = re.compile(r"secret|passw(or)?d|passphrase|(api|access|account|private|license)_?key")
# These count only at the end: VLLM_MULTI_STREAM_GEMM_TOKEN_THRESHOLD is a setting.
_TOKEN_NAME = re.compile(
    r"((^|_)(token|key|pass|pwd|pat|auth|jwt|sas|sig|signature|bearer|cookies?|session_?id|honeycomb_team)"
    r"|(auth|access|api|refresh|session)token|authkey|authorization|authentication)"
    r"(_?\d+|_(value|r[ow]|read(_?only)?|write))?$|credential|(^|_)(gh|github|gitlab|hf|hub)_token_"
)
#: Beside a credential, these say where and how it is used.
_BESIDE_CREDENTIAL = re.compile(r"type|method|region|(host|user)(_?name)?|port|url|endpoint", re.I)
#: Tokens of a vocabulary, keys of a table, passes of a compiler, and names for where a secret is kept.
_SETTING_NAME = re.compile(
    r"(^|_)(bo[siva]|eo[sivatm]|pad|unk|sep|cls|mask|image|img|video|audio|vision|start|begin|end|stop|think"
    r"|special|placeholder|first|last|next|draft|per)_token$"
    r"|(^|_)(affinity|cache|sort|routing|partition|hash|lookup|public|model|object|config|text|prompt|input|output)_key$"
    r"|(^|_)(pre|post|custom|fusion|grad|graph|forward|single|multi)_pass$"
    r"|_(file|path|dir)$"
)
_SWITCH_OR_VARIABLE = re.compile(r"|\d|(?i:true|false|yes|no|on|off|none|null|auto)|\$(\{?[A-Z_]+\}?)?")
_COUNT_OR_SPECIAL_TOKEN = re.compile(r"\d{1,6}|<.*>|\[\w+\]")
_SCHEME = r"(?:Bearer|Basic|Token)(?: |%20)"
_SECRET_BY_FORM = re.compile(
    r"://(?:[^/:@\s]*:)?([^/\s\"']+)@"
    # A password may hold a slash, but `host:8000/a@b` has a port and a path.
    r"|://[^/:@\s\[]*:(?!\d+[/,;?])([^@\s\"']+)@"
    r"|\b(?:Bearer|Basic)(?: |%20)([\w.~+/=%-]{8,})|[?&]code=([^&#\s\"']{8,})"
    # What some issuers' tokens look like.
    r"|\b(hf_[A-Za-z0-9]{30,}|sk-[\w-]{20,}|gh[pousr]_\w{30,}|github_pat_\w{30,}|A[KS]IA[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+)"
)
#: A name and its value in a URL's query, in quotes, after a flag, and in headers or a connection string.
_PAIRS = (
    re.compile(r"[?&]([\w.%-]{1,80})=([^&#\s\"']+)"),
    re.compile(r"""(?<![\w.-])(?=([\w.-]{1,80})["']? ?[=: ] ?(?:"((?:[^"\\\n]|\\.)+)"|'([^'\n]+)'))"""),
    re.compile(r"""(?<![\w.-])(?=--([\w.-]{1,80}) ([^\s"'$-][^\s"']*))"""),
    re.compile(rf"(?<![\w.-])(?=([\w.-]{{1,80}})(?:=|: ?)((?:{_SCHEME})?[^\s&,;\"'{{}}]+))"),
)
#: Shorter ones would be found all over a log.
_SHORTEST_HIDDEN = 4


def is_secret_name(name: str) -> bool:
    words = _words(name)
    return bool(_PASSWORD_NAME.search(words) or _TOKEN_NAME.search(words)) and not _SETTING_NAME.search(words)


def is_secret(name: str, value: object) -> bool:
    return bool(secrets_in(name, value))


def secrets_in(name: str, value: Any) -> list[str]:
    """The secrets at any depth of a setting: whole values, or the secret parts of a URL or other text."""
    found: dict[str, str] = {}
    without_secrets(name, value, lambda _, secret: found.setdefault(secret, MASK))
    return list(found)


def secrets_in_environment(env: Mapping[str, str]) -> list[str]:
    """What to hide in the output of a process with this environment."""
    return printed_forms(secret for name, value in env.items() for secret in secrets_in(name, value))


def printed_forms(secrets: Iterable[str]) -> list[str]:
    """A log is read by the line, and may show a secret decoded, escaped or without `Bearer`."""
    lines = {line.strip() for secret in secrets for line in (secret, *secret.splitlines())}
    bare = {re.sub(f"^{_SCHEME}", "", line, flags=re.I) for line in lines}
    forms = {form for s in lines | bare for form in (s, unquote(s), json.dumps(s)[1:-1], repr(s)[1:-1])}
    return sorted((form for form in forms if len(form) >= _SHORTEST_HIDDEN), key=lambda s: (-len(s), s))


def masked(name: str, value: Any, known: Sequence[str] = ()) -> Any:
    return without_secrets(name, value, lambda *_: MASK, known)


def without_secrets(name: str, value: Any, substitute: Substitute, known: Sequence[str] = ()) -> Any:
    """The setting with each secret substituted, and the rest as it was. `known` are secret under any name."""
    if isinstance(value, Mapping):
        return {
            key: without_secrets(_inner_name(name, value, str(key)), inner, substitute, known)
            for key, inner in value.items()
        }
    if isinstance(value, list):
        is_header = len(value) == 2 and re.fullmatch(r"(?i)x-[\w-]+|authorization|cookie", str(value[0]))
        lists_names = re.search(r"(?i)allow|expose", name)
        names = [name, value[0]] if is_header and not lists_names else [name] * len(value)
        return [without_secrets(*named, substitute, known) for named in zip(names, value, strict=True)]
    if value is None or isinstance(value, bool):
        return value
    if _is_wholly_secret(name, str(value)):
        return substitute(name, str(value))
    if not isinstance(value, str):
        return value
    if value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            clean = without_secrets(name, parsed := json.loads(value), substitute, known)
            return value if clean == parsed else json.dumps(clean)
    pieces, position = [], 0
    for start, end, key in sorted(_spans(value, known), key=lambda span: (span[0], -span[1])):
        if end > position:
            start = max(start, position)
            pieces += [value[position:start], substitute(key or name, value[start:end])]
            position = end
    return "".join([*pieces, value[position:]])


def _inner_name(outer: str, mapping: Mapping[str, Any], key: str) -> str:
    """`value` is named by the `name` beside it, and all that is in `credentials` is a credential."""
    if key == "value" and isinstance(label := mapping.get("name", mapping.get("key")), str):
        return label
    is_inherited = is_secret_name(outer) and not is_secret_name(key) and not _BESIDE_CREDENTIAL.fullmatch(key)
    return outer if is_inherited else key


def _spans(text: str, known: Sequence[str]) -> Iterator[tuple[int, int, str]]:
    # A template's `key=value` is code.
    for pattern in _PAIRS[:1] if "{%" in text or "{{" in text else _PAIRS:
        for found in pattern.finditer(text):
            if _is_wholly_secret(found[1], found[last := found.lastindex or 0]):
                yield *found.span(last), found[1]
    for found in _SECRET_BY_FORM.finditer(text):
        yield *found.span(found.lastindex or 0), ""
    for secret in known:
        yield from ((*found.span(), "") for found in re.finditer(re.escape(secret), text))


def _words(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", "_", name).lower()


def _is_wholly_secret(name: str, text: str) -> bool:
    if name in ("api-key", "VLLM_API_KEY"):
        return bool(text)
    if not is_secret_name(name) or _SWITCH_OR_VARIABLE.fullmatch(text):
        return False
    # Path.is_file raises on long text.
    if text.startswith("/") and (name == "PWD" or os.path.isfile(text)):  # noqa: PTH113
        return False
    return bool(_PASSWORD_NAME.search(_words(name))) or not _COUNT_OR_SPECIAL_TOKEN.fullmatch(text)
