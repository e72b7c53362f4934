"""Reading a streamed reply, and what can be seen wrong in it without the model."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from spectune.core.causes import Cause
from spectune.core.measurement import Counters, TrialError
from spectune.engine.metrics import parse_drafting

_LOOP_CHARACTERS = 24
_LOOP_REPEATS = 4
_LONGEST_LOOP = 400


@dataclass
class Reply:
    """Holds text, so it never leaves the trial."""

    content: str = ""
    reasoning: str = ""
    #: Index to [name, arguments].
    tool_calls: dict[int, list[str]] = field(default_factory=dict)
    prompt_token_ids: list[int] = field(default_factory=list)
    token_ids: list[int] = field(default_factory=list)
    finish_reason: str | None = None
    prompt_tokens: int = 0
    output_tokens: int = 0
    #: None from a server that does not count drafts for each request.
    drafting: Counters | None = None


def _events(stream: bytes) -> Iterator[dict[str, Any]]:
    for line in stream.split(b"\n"):
        if line.startswith(b"data: {"):
            try:
                yield json.loads(line[6:])
            except ValueError as error:
                raise TrialError(Cause.FAILED_REQUESTS, "the stream held a broken event") from error


def parse_reply(stream: bytes) -> Reply:
    """Parse a whole stream, or its tail when only the token counts are wanted."""
    reply = Reply()
    usage = None
    for event in _events(stream):
        if "error" in event:
            raise TrialError(Cause.FAILED_REQUESTS, f"the stream ended in an error: {error_message(event)}")
        if event.get("usage"):
            usage, reply.drafting = event["usage"], parse_drafting(event)
        reply.prompt_token_ids = event.get("prompt_token_ids") or reply.prompt_token_ids
        for choice in event.get("choices", ()):
            _add_choice(reply, choice)
    if usage is None or reply.finish_reason in (None, "error", "abort"):
        raise TrialError(Cause.FAILED_REQUESTS, "the stream ended before the reply did")
    reply.prompt_tokens, reply.output_tokens = usage["prompt_tokens"], usage["completion_tokens"]
    return reply


def _add_choice(reply: Reply, choice: Mapping[str, Any]) -> None:
    delta = choice.get("delta") or {}
    reply.content += delta.get("content") or choice.get("text") or ""
    reply.reasoning += delta.get("reasoning") or ""
    reply.token_ids += choice.get("token_ids") or ()
    reply.prompt_token_ids = choice.get("prompt_token_ids") or reply.prompt_token_ids
    reply.finish_reason = choice.get("finish_reason") or reply.finish_reason
    for piece in delta.get("tool_calls") or ():
        call = reply.tool_calls.setdefault(piece.get("index", 0), ["", ""])
        function = piece.get("function") or {}
        call[0] += function.get("name") or ""
        call[1] += function.get("arguments") or ""


def error_message(body: Mapping[str, Any]) -> str:
    error = body.get("error", body)
    return str(error.get("message", error) if isinstance(error, Mapping) else error)


def is_looping(reply: Reply) -> bool:
    """Whether the reply ends in one stretch of text repeated back to back."""
    text = reply.reasoning + reply.content
    for period in range(1, min(_LONGEST_LOOP, len(text) // _LOOP_REPEATS) + 1):
        span = max(period, _LOOP_CHARACTERS) * _LOOP_REPEATS
        if span <= len(text) and text[-span + period :] == text[-span:-period]:
            return True
    return False


def asks_for_structure(params: Mapping[str, Any]) -> bool:
    return bool(params.get("tools")) or _asks_for_json(params)


def _asks_for_json(params: Mapping[str, Any]) -> bool:
    constraints = params.get("structured_outputs") or {}
    kind = (params.get("response_format") or {}).get("type")
    return kind in ("json_object", "json_schema") or "json" in constraints or "json_object" in constraints


def is_well_formed(reply: Reply, params: Mapping[str, Any]) -> bool | None:
    """Whether a valid tool call or JSON came back; None if neither was on offer, or the reply was cut."""
    if not asks_for_structure(params) or reply.finish_reason == "length":
        return None
    if reply.tool_calls:
        functions = [tool.get("function") or {} for tool in params.get("tools") or ()]
        schemas = {function.get("name"): function.get("parameters") for function in functions}
        return all(
            name in schemas and _is_json_for(arguments or "{}", schemas[name])
            for name, arguments in reply.tool_calls.values()
        )
    schema = ((params.get("response_format") or {}).get("json_schema") or {}).get("schema")
    return _asks_for_json(params) and _is_json_for(reply.content, schema)


def _is_json_for(text: str, schema: Mapping[str, Any] | None) -> bool:
    try:
        value = json.loads(text)
    except ValueError:
        return False
    required = (schema or {}).get("required") or ()
    return not required or (isinstance(value, dict) and all(name in value for name in required))
