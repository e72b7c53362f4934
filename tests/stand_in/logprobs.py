"""The log-probabilities that the stand-in reports, in vLLM's shapes."""

import zlib
from collections import deque
from typing import Any

from tests.stand_in import language
from tests.stand_in.launch import Launch


class Logprobs:
    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._quirks = zlib.crc32(repr(launch.speculative).encode()), launch.fault == "damaged_target"
        self._seen: deque[list[int]] = deque(maxlen=512)

    def remember(self, tokens: list[int]) -> None:
        """A real model foresees some of people's text. A hash cannot, so it has to have seen it."""
        self._seen.append(tokens)

    def of_prompt(self, prompt: list[int], count: int) -> list[dict | None]:
        launch = self._launch
        rows = language.score(prompt, count, *self._quirks)
        last_chunk = len(prompt) % launch.config.get("long-prefill-token-threshold", launch.step_tokens)
        if launch.fault == "scores_overwritten" and last_chunk <= launch.scenario.graph_tokens:
            rows[len(rows) - last_chunk :] = language.score([0, *prompt], count, *self._quirks)[-last_chunk:]
        return rows

    def of_reply(self, body: dict[str, Any], prompt: list[int], reply: list[int]) -> dict[str, Any] | None:
        count = body.get("top_logprobs") if "messages" in body else body.get("logprobs")
        if not count:
            return None
        rows, tokens, state = [], list(prompt), language.state_after(prompt)
        for token in reply:
            rows.append(language.next_odds(tokens, state, token, count, *self._quirks))
            if len(reply) == 1 and (seen := self._seen_after(prompt)) and seen not in language.REPLY_IDS:
                rows[-1] = language.next_odds(tokens, state, seen, count, *self._quirks)
            tokens.append(token)
            state = language.advance(state, token)
        if "messages" not in body:
            return {"top_logprobs": rows}
        entries = ([{"token": token, "logprob": logprob} for token, logprob in row.items()] for row in rows)
        return {"content": [{"top_logprobs": each} for each in entries]}

    def _seen_after(self, prompt: list[int]) -> int | None:
        longer = (tokens for tokens in reversed(self._seen) if len(tokens) > len(prompt))
        return next((tokens[len(prompt)] for tokens in longer if tokens[: len(prompt)] == prompt), None)
