"""Chat turns in OpenAI's or ShareGPT's spelling, as the messages that vLLM takes."""

from collections import deque
from typing import Any

from spectune.profiles.fields import encode, field_name, named_fields, unpack
from spectune.profiles.notes import Notes
from spectune.profiles.parts import Content, holds_parts, read_parts, text_of_part
from spectune.profiles.profile import ProfileError

Message = dict[str, Any]

_ROLES = {
    "system": "system",
    "developer": "developer",
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "gpt", "chatgpt", "bing", "bard", "model", "ai", "bot"), "assistant"),
    "function_call": "assistant",
    **dict.fromkeys(("tool", "function", "observation", "function_response"), "tool"),
}
_KEPT_AS_IS = ("name", "reasoning", "reasoning_content", "tool_call_id")
_CONTENT_FIELDS = ("content", "value", "parts", "refusal")
_READ_FIELDS = {"role", "from", "tool_calls", "function_call", *_CONTENT_FIELDS, *_KEPT_AS_IS}


def read_messages(turns: list[Any], place: str, notes: Notes) -> list[Message]:
    messages = []
    unanswered_calls: deque[str] = deque()
    for number, turn in enumerate(turns, 1):
        try:
            message = _message(turn, number, place, notes)
        except ProfileError as error:
            raise ProfileError(f"message {number}: {error}") from None
        if message["role"] == "assistant":
            unanswered_calls = deque(call["id"] for call in message.get("tool_calls", ()))
        elif message["role"] == "tool":
            call_id = unanswered_calls.popleft() if unanswered_calls else _call_id(number, 0)
            message.setdefault("tool_call_id", call_id)
        messages.append(message)
    return messages


def text_of(message: Any) -> str:
    """What a message says, with its tool calls, and a marker for each image or sound."""
    content = message["content"]
    if not isinstance(content, str):
        content = "\n".join(map(text_of_part, content))
    calls = (call["function"] for call in message.get("tool_calls", ()))
    return content + "".join(f"{call['name']}({call['arguments']})" for call in calls)


def is_reply(fields: dict[str, Any]) -> bool:
    return _ROLES.get(_speaker(fields)) == "assistant"


def is_message(item: Any) -> bool:
    fields = named_fields(item) if isinstance(item, dict) else {}
    return bool(_speaker(fields)) and any(name in fields for name in _CONTENT_FIELDS)


def _speaker(fields: dict[str, Any]) -> str:
    speaker = fields.get("role", fields.get("from"))
    return field_name(speaker) if isinstance(speaker, str) else ""


def _message(turn: Any, number: int, place: str, notes: Notes) -> Message:
    if not isinstance(turn, dict):
        raise ProfileError("should be an object with `role` and `content`, or `from` and `value`.")
    fields = named_fields(turn)
    speaker = _speaker(fields)
    if speaker not in _ROLES:
        raise ProfileError("the role is missing or unknown. Use system, user, assistant or tool.")
    role = _ROLES[speaker]
    filled = (fields[name] for name in _CONTENT_FIELDS if fields.get(name))
    raw = next(filled, fields.get("content", fields.get("value")))
    calls = fields.get("tool_calls") or fields.get("function_call")
    if speaker == "function_call":
        raw, calls = "", raw
    if raw is None and (role == "user" or fields.get("text") or fields.get("message")):
        raise ProfileError("has no text. Put it in `content` or `value`.")
    notes.unused(name for name in fields if name not in _READ_FIELDS and fields[name])

    content = _content(raw, role, place, notes)
    message = {"role": role, "content": content.sent or ""}
    message |= {name: fields[name] for name in _KEPT_AS_IS if fields.get(name)}
    if content.reasoning:
        stated = str(message.get("reasoning") or message.pop("reasoning_content", ""))
        message["reasoning"] = "\n".join(dict.fromkeys(filter(None, [stated, *content.reasoning])))
    if calls or content.tool_calls:
        calls = unpack(calls or [], "the tool call")
        calls = [*(calls if isinstance(calls, list) else [calls]), *content.tool_calls]
        message["tool_calls"] = [
            _tool_call(call, _call_id(number, index)) for index, call in enumerate(calls)
        ]
    return message


def _content(raw: Any, role: str, place: str, notes: Notes) -> Content:
    if raw is None or isinstance(raw, str) or raw == []:
        return Content(raw or "")
    if role == "tool" and not holds_parts(raw):
        return Content(encode(raw).decode())
    if not isinstance(raw, list | dict):
        raise ProfileError("the content should be text, or a list of parts.")
    return read_parts(raw if isinstance(raw, list) else [raw], role, place, notes)


def _tool_call(call: Any, default_id: str) -> dict[str, Any]:
    function = call.get("function", call) if isinstance(call, dict) else None
    if not isinstance(function, dict) or not isinstance(function.get("name"), str):
        raise ProfileError("a tool call should be an object with `name` and `arguments`.")
    arguments = function.get("arguments") or {}
    return {
        "id": str(call.get("id") or default_id),
        "type": "function",
        "function": {
            "name": function["name"],
            "arguments": arguments if isinstance(arguments, str) else encode(arguments).decode(),
        },
    }


def _call_id(message_number: int, index: int) -> str:
    """Nine letters and digits, the only form that Mistral's templates accept."""
    return f"c{message_number:05d}{index:03d}"
