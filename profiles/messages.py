"""Chat turns in OpenAI's or ShareGPT's spelling, as the messages that vLLM takes."""

from collections import deque
from typing import Any

from spectune.profiles.fields import encode, field_name, named_fields, unpack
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
_KEPT_AS_IS = ("name", "reasoning", "reasoning_content")


def read_messages(turns: list[Any]) -> list[Message]:
    messages = []
    unanswered_calls: deque[str] = deque()
    for number, turn in enumerate(turns, 1):
        try:
            message = _message(turn, number)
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
        content = "\n".join(str(part.get("text", f"[{part['type']}]")) for part in content)
    calls = (call["function"] for call in message.get("tool_calls", ()))
    return content + "".join(f"{call['name']}({call['arguments']})" for call in calls)


def is_reply(fields: dict[str, Any]) -> bool:
    return _ROLES.get(_speaker(fields)) == "assistant"


def _speaker(fields: dict[str, Any]) -> str:
    speaker = fields.get("role", fields.get("from"))
    return field_name(speaker) if isinstance(speaker, str) else ""


def _message(turn: Any, number: int) -> Message:
    if not isinstance(turn, dict):
        raise ProfileError("should be an object with `role` and `content`, or `from` and `value`.")
    fields = named_fields(turn)
    speaker = _speaker(fields)
    if speaker not in _ROLES:
        raise ProfileError("the role is missing or unknown. Use system, user, assistant or tool.")
    content = fields.get("content", fields.get("value"))
    calls = fields.get("tool_calls") or fields.get("function_call")
    if speaker == "function_call":
        content, calls = "", content
    if content is None and _ROLES[speaker] == "user":
        raise ProfileError("has no text. Put it in `content` or `value`.")

    message = {"role": _ROLES[speaker], "content": _content(content, _ROLES[speaker])}
    message |= {name: fields[name] for name in (*_KEPT_AS_IS, "tool_call_id") if fields.get(name)}
    if calls:
        calls = unpack(calls, "the tool call")
        calls = calls if isinstance(calls, list) else [calls]
        message["tool_calls"] = [
            _tool_call(call, _call_id(number, index)) for index, call in enumerate(calls)
        ]
    return message


def _content(content: Any, role: str) -> str | list[Any]:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(isinstance(part, dict) and "type" in part for part in content):
        if any(part["type"] in ("tool_use", "tool_result") for part in content):
            raise ProfileError(
                "vLLM's chat endpoint refuses Anthropic's tool_use and tool_result parts. "
                "Convert them to OpenAI's `tool_calls` and tool messages."
            )
        return content or ""
    if role == "tool":
        return encode(content).decode()
    raise ProfileError("the content should be text, or a list of parts that each have a `type`.")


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
