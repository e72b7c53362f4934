"""The parts of a message's content, in the forms that vLLM's chat endpoint reads.

vLLM skips a text part that has no `text`, with only a warning in its log, and refuses types that it does not
know: see `MM_PARSER_MAP` in its source.
"""

from dataclasses import dataclass, field
from typing import Any

from spectune.profiles.fields import TOO_DEEP, unpack
from spectune.profiles.media import MEDIA_TYPES, media_part
from spectune.profiles.notes import FIELD_NAME, Notes
from spectune.profiles.profile import ProfileError

Part = dict[str, Any]

#: Each type, with the key under which vLLM looks for its text.
_TEXT_KEYS = {
    "text": "text",
    "refusal": "refusal",
    "thinking": "thinking",
    "tool_reference": "name",
}
#: vLLM's parser lists these, but the validation of a chat request refuses them before it.
_RESPONSES_TEXT_TYPES = ("input_text", "output_text")
_REASONING_TYPES = ("reasoning", "reasoning_text", "summary_text", "redacted_thinking")
_ANTHROPIC_TOOL_TYPES = ("tool_use", "tool_result")
_TEXT_HOLDERS = ("text", "value", "content", "thinking", "reasoning", "refusal", "summary")
#: Keys that may be filled in a part that has nothing to say.
_LABELS = (
    *("type", "id", "index", "status", "cache_control", "thought", "closed"),
    *("signature", "thought_signature", "thoughtSignature", "encrypted_content"),
)


@dataclass
class Content:
    sent: str | list[Part]
    #: Parts that vLLM takes as fields of an assistant's message.
    reasoning: list[str] = field(default_factory=list)
    tool_calls: list[Any] = field(default_factory=list)


def holds_parts(value: Any) -> bool:
    """A tool's result may be any JSON, with a `type` of its own."""
    known = (*_TEXT_KEYS, *_RESPONSES_TEXT_TYPES, *MEDIA_TYPES, *_ANTHROPIC_TOOL_TYPES)
    return isinstance(value, list) and any(
        isinstance(item, dict) and item.get("type") in known for item in value
    )


def text_of_part(part: Part) -> str:
    return str(part[_TEXT_KEYS[part["type"]]]) if part["type"] in _TEXT_KEYS else f"[{part['type']}]"


def read_parts(raw_parts: list[Any], role: str, place: str, notes: Notes) -> Content:
    sent: list[Part] = []
    content = Content(sent)
    for number, raw in enumerate(raw_parts, 1):
        try:
            part = _as_object(raw)
            kind = _type(part)
            if kind in MEDIA_TYPES:
                sent.append(media_part(kind, part))
            elif kind == "tool_call" and role == "assistant":  # LLaMA-Factory
                content.tool_calls.append(unpack(part.get("value", part), "the tool call"))
            elif not (text := _checked_text(kind, part)):
                notes.count("Content parts with no text, left out", place)
            elif role == "assistant" and _is_reasoning(kind, part):
                content.reasoning.append(text)
            elif _is_read_as_written(part, text):
                sent.append(part)
            else:
                sent.append({"type": "text", "text": text})
        except RecursionError:
            raise ProfileError(TOO_DEEP) from None
        except ProfileError as error:
            raise ProfileError(f"part {number}: {error}") from None
    return content


def _as_object(raw: Any) -> Part:
    if isinstance(raw, dict):
        # Tables give every part the keys of all the others.
        return {key: value for key, value in raw.items() if value is not None}
    if raw is None or isinstance(raw, str):
        return {"text": raw or ""}
    raise ProfileError("should be text or an object.")


def _type(part: Part) -> str:
    """Gemini's parts, Bedrock's and vLLM's short forms have no `type`, and are known by their key."""
    return str(part.get("type") or "").strip().lower() or next(
        (key for key in part if key in MEDIA_TYPES), "text"
    )


def _is_reasoning(kind: str, part: Part) -> bool:
    """vLLM reads a `thinking` part as text, but a signed one is Anthropic's, which it makes `reasoning`."""
    is_vllms = isinstance(part.get("thinking"), str) and "signature" not in part
    return kind in _REASONING_TYPES or (kind == "thinking" and not is_vllms) or part.get("thought") is True


def _is_read_as_written(part: Part, text: str) -> bool:
    key = _TEXT_KEYS.get(str(part.get("type")))
    # With a `uuid`, vLLM takes any part for media.
    return key is not None and part.get(key) == text and "uuid" not in part


def _checked_text(kind: str, part: Part) -> str:
    if kind in _ANTHROPIC_TOOL_TYPES:
        raise ProfileError(
            "vLLM's chat endpoint refuses Anthropic's tool_use and tool_result parts. "
            "Convert them to OpenAI's `tool_calls` and tool messages."
        )
    if kind not in (*_TEXT_KEYS, *_RESPONSES_TEXT_TYPES, *_REASONING_TYPES):
        raise ProfileError(
            f"vLLM's chat endpoint reads no part of type {_shown(kind)}. "
            "Make it a text, image_url, audio_url or video_url part."
        )
    if kind == "redacted_thinking":
        return ""
    return _text(part.get("name") if kind == "tool_reference" else part)


def _text(value: Any) -> str:
    """OpenAI's Assistants and Responses APIs, and Mistral's, nest the text further."""
    if isinstance(value, dict):
        text = next(filter(None, (_text(value.get(key)) for key in _TEXT_HOLDERS)), "")
        unread = [key for key in value if value[key] and key not in (*_LABELS, *_TEXT_HOLDERS)]
        if unread and not text:
            raise ProfileError(
                f"has {_shown(unread[0])}, which vLLM does not read, and no `text` or `value`."
            )
        return text
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text, value)))
    return "" if value is None else str(value)


def _shown(name: str) -> str:
    return f"`{name}`" if FIELD_NAME.fullmatch(name) else "(name not shown)"
