"""What the stand-in says to a request: its token ids, and the delta that each of them adds."""

import json
import random
import re
import zlib
from dataclasses import dataclass
from typing import Any

from tests.stand_in import language
from tests.stand_in.launch import Launch

_EXAMPLES = {"string": "text", "integer": 3, "number": 1.5, "boolean": True, "null": None, "array": []}
_IMAGE_URL = re.compile(r'"image_url": \{"url": "[^"]*"')
LONG_CONTEXT = 4000


@dataclass(frozen=True)
class Reply:
    tokens: list[int]
    #: The text of each token.
    pieces: list[str]
    finish_reason: str
    #: How many of the first tokens are reasoning.
    reasoning: int
    #: The tool that the rest of the text is the arguments of.
    tool: str | None

    def delta(self, start: int, stop: int) -> dict[str, Any]:
        delta: dict[str, Any] = {}
        if start < self.reasoning:
            delta["reasoning"] = "".join(self.pieces[start : min(stop, self.reasoning)])
        if stop > self.reasoning:
            text = "".join(self.pieces[max(start, self.reasoning) : stop])
            if self.tool is None:
                delta.update({"content": text} if text else {})
            elif start <= self.reasoning:
                function = {"name": self.tool, "arguments": text}
                call_id = f"chatcmpl-tool-{self.tokens[0]:016x}"
                delta["tool_calls"] = [{"id": call_id, "type": "function", "index": 0, "function": function}]
            else:
                delta["tool_calls"] = [{"index": 0, "function": {"arguments": text}}]
        return delta


def prompt_tokens(body: dict[str, Any]) -> list[int]:
    if "messages" not in body:
        prompt = body["prompt"]
        return language.tokenize(prompt) if isinstance(prompt, str) else prompt
    tokens = language.tokenize(json.dumps(body["tools"])) if body.get("tools") else []
    messages, begun = list(body["messages"]), ""
    if body.get("continue_final_message"):
        begun = messages.pop()["content"]
    for message in messages:
        content = message.get("content") or message.get("tool_calls") or ""
        text = content if isinstance(content, str) else json.dumps(content)
        images = [language.REPLY_IDS.stop + zlib.crc32(url.encode()) for url in _IMAGE_URL.findall(text)]
        words = language.tokenize(f"{message['role']} {_IMAGE_URL.sub('', text)}")
        tokens += [language.START, *images, *words, language.END]
    return [*tokens, language.START, *language.tokenize("assistant"), *language.unspell(begun)]


def compose(launch: Launch, body: dict[str, Any], prompt: list[int], fault: str | None) -> Reply:
    state = language.state_after(prompt)
    rng = random.Random(f"{state} {body.get('seed')} {launch.speculative}")
    temperature = body.get("temperature")
    if temperature is None:
        temperature = launch.config.get("override-generation-config", {}).get("temperature", 1.0)
    room = launch.max_model_len - len(prompt)
    asked = body.get("max_completion_tokens") or body.get("max_tokens")
    limit = min(asked or (room if "messages" in body else 16), room)
    natural = max(round(launch.scenario.reply_tokens * (0.4 + 1.2 * language.uniform(state, 5))), 2)
    natural = max(natural, body.get("min_tokens") or 0)
    stops = natural <= limit and not body.get("ignore_eos") and fault != "looping"

    def fault_at(position: int) -> str | None:
        corrupts = {
            "corrupt_when_sampling": temperature > 0,
            "corrupt_when_long": len(prompt) + position > LONG_CONTEXT,
            "corrupt_with_images": fault == "corrupt_with_images" and max(prompt) >= language.REPLY_IDS.stop,
        }
        return "corrupt" if corrupts.get(fault) else fault

    if temperature:
        temperature = {"ignores_temperature": 1.0, "never_samples": 0}.get(fault, temperature)
    count = natural - 1 if stops else limit
    tokens = language.generate(state, count, temperature, rng, body.get("top_k") or 0, fault_at)
    if fault == "looping":
        tokens = [tokens[position % language.LOOP_PERIOD] for position in range(limit)]
    pieces = [language.spell(token) for token in tokens]
    reasoning = int(natural * launch.scenario.reasoning_share) if "messages" in body else 0
    reasoning = min(reasoning, natural - 2)

    tool = _chosen_tool(body, state)
    if document := _document(body, tool, fault):
        slots = max(natural - 1 - reasoning, 1)
        cuts = [len(document) * slot // slots for slot in range(slots + 1)]
        parts = [document[cuts[slot] : cuts[slot + 1]] for slot in range(slots)]
        pieces = (pieces[:reasoning] + parts + [" "] * limit)[: len(tokens)]
    if stops:
        tokens, pieces = [*tokens, language.END], [*pieces, ""]
    # vLLM ends a call to a tool that the request named with "stop".
    called = tool and not isinstance(body.get("tool_choice"), dict)
    finish_reason = "length" if not stops else "tool_calls" if called else "stop"
    return Reply(tokens, pieces, finish_reason, reasoning, tool and tool["name"])


def _chosen_tool(body: dict[str, Any], state: int) -> dict[str, Any] | None:
    choice = body.get("tool_choice")
    tools = [tool["function"] for tool in body.get("tools") or ()]
    if isinstance(choice, dict):
        tools = [tool for tool in tools if tool["name"] == choice["function"]["name"]]
    return tools[state % len(tools)] if tools and choice != "none" else None


def _document(body: dict[str, Any], tool: dict[str, Any] | None, fault: str | None) -> str | None:
    if tool:
        return "{}" if fault == "broken_tool_calls" else json.dumps(_example(tool.get("parameters") or {}))
    wanted = body.get("response_format") or {}
    if wanted.get("type") not in ("json_object", "json_schema"):
        return None
    schema = wanted.get("json_schema", {}).get("schema") or {"properties": {"answer": {"type": "string"}}}
    document = json.dumps(_example(schema))
    return document[:-1] if fault == "broken_json" else document


def _example(schema: dict[str, Any]) -> Any:
    if "enum" in schema:
        return schema["enum"][0]
    kind = schema.get("type", "object")
    kind = kind[0] if isinstance(kind, list) else kind
    if kind == "object":
        return {name: _example(part) for name, part in schema.get("properties", {}).items()}
    return _EXAMPLES[kind]
