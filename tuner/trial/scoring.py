"""Asking the target how likely it finds a reply, with the whole of its prompt."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from spectune.core.causes import Cause
from spectune.core.measurement import RefusedError, ReplyScore, TrialError
from spectune.stats.token_odds import NEVER, Odds, misfits, prompt_reading
from spectune.trial.client import Client
from spectune.trial.prompts import fresh_salt
from spectune.trial.transcripts import Transcript, as_the_template_renders, reading

#: Runner V1 holds the logits of a whole step while it scores, in memory that vLLM has not set aside.
V1_TOKEN_CAP = 4096
#: vLLM's smallest default, for a server whose log does not say.
_LEAST_STEP_TOKENS = 2048
#: How many of the likeliest tokens are asked for: with every token of a prompt, and with one next token.
_TOP_TOKENS, _TOP_NEXT_TOKENS = 5, 20
_PROMPT_PLACES, _PROMPT_TAIL = 16, 256
_REPLY_PLACES = 48
_SIDE_BY_SIDE = _SECOND_LOOKS = 8
#: Undoes the server's own defaults for sampling.
UNFILTERED = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "repetition_penalty": 1}


@dataclass(frozen=True)
class Scorer:
    client: Client
    max_model_len: int
    is_on_runner_v2: bool
    graph_tokens: int | None
    step_tokens: int | None

    async def score(self, transcript: Transcript) -> ReplyScore:
        if not transcript.form:
            return await self._score(transcript)
        try:
            return await self._score(await as_the_template_renders(self.client, transcript))
        except TrialError as error:
            if not error.failure.detail.startswith("HTTP"):
                raise
            # The reply went back as text, which the server's message may quote.
            status = error.failure.detail.partition(":")[0]
            raise TrialError(error.failure.cause, f"{status} for a reply with media") from None

    async def _score(self, transcript: Transcript) -> ReplyScore:
        start = len(transcript.prompt)
        landmarks = _spread(range(max(1, start - _PROMPT_TAIL), start), _PROMPT_PLACES)
        # A request needs room for one token after those that it reads.
        places = range(start, min(start + len(transcript.reply), self.max_model_len - 1))
        odds = await self._at_once_if_sound(transcript, [*landmarks, *places])
        if odds is None:
            wanted = {*_spread(places, _REPLY_PLACES), *(() if transcript.form else landmarks)}
            odds = await self._one_by_one(transcript, sorted(wanted))
        if not odds.keys() & places:
            raise TrialError(Cause.FAILED_REQUESTS, "no token of a reply could be scored")
        return reply_score(transcript, odds)

    async def _at_once_if_sound(self, transcript: Transcript, places: list[int]) -> dict[int, Odds] | None:
        if (padding := self._padding(places[-1] + 1)) is None:
            return None
        if self.is_on_runner_v2 or not self.graph_tokens:
            return await self._all_at_once(transcript, places, padding)
        # The scheduler may still split the request, as for a hybrid model. So a fault gets a second look.
        try:
            odds = await self._all_at_once(transcript, places, padding)
        except RefusedError:
            return None
        start, limit = len(transcript.prompt), transcript.sampling.wild_gap
        wild = [place for place in odds if place >= start and odds[place].gap > limit][-_SECOND_LOOKS:]
        again = await self._one_by_one(transcript, wild) if wild else {}
        upheld = sum(each.chosen == each.top[-1] or each.gap > limit / 2 for each in again.values())
        return odds if 2 * upheld >= len(again) else None

    def _padding(self, tokens: int) -> int | None:
        """What to add so that one request scores so many tokens rightly. None if no request can."""
        if self.is_on_runner_v2:
            return 0
        if not self.graph_tokens:
            return 0 if min(tokens, self.step_tokens or tokens) <= V1_TOKEN_CAP else None
        # On V1 a drafter can overwrite a graph's output before the scores are read from it, so the request
        # must be a single step that no graph holds: https://github.com/vllm-project/vllm/issues/53488
        padded = max(tokens, self.graph_tokens + 8)
        room = min(V1_TOKEN_CAP, self.step_tokens or _LEAST_STEP_TOKENS, self.max_model_len - 1)
        return padded - tokens if padded <= room else None

    async def _all_at_once(self, transcript: Transcript, places: list[int], padding: int) -> dict[int, Odds]:
        path, body = await reading(self.client, transcript, places[-1] + 1, padding)
        count = _TOP_TOKENS if transcript.sampling.temperature else 1
        answer = await self.client.post(path, {**body, "max_tokens": 1, "prompt_logprobs": count})
        rows = (answer if transcript.form else answer["choices"][0]).get("prompt_logprobs") or ()
        tokens = transcript.prompt + transcript.reply
        if len(rows) < len(transcript.prompt):
            raise TrialError(Cause.FAILED_REQUESTS, "the server returned no prompt log-probabilities")
        odds = {}
        for place in places:
            # A chat template may have written the padding in other tokens than the reply's last.
            if place < len(rows) and (token := str(tokens[place])) in rows[place]:
                odds[place] = odds_of(token, {key: row["logprob"] for key, row in rows[place].items()}, count)
        return odds

    async def _one_by_one(self, transcript: Transcript, places: list[int]) -> dict[int, Odds]:
        """Asks for the next token at each place. That takes no more memory than serving does."""
        tokens, turns = transcript.prompt + transcript.reply, asyncio.Semaphore(_SIDE_BY_SIDE)
        one_token = {"max_tokens": 1, "cache_salt": fresh_salt(), "return_tokens_as_token_ids": True}

        async def ask(place: int) -> dict[int, Odds]:
            async with turns:
                path, body = await reading(self.client, transcript, place)
                body |= UNFILTERED | one_token
                if transcript.form is None:
                    answer = await self.client.post(path, {**body, "logprobs": _TOP_NEXT_TOKENS})
                    top = answer["choices"][0]["logprobs"]["top_logprobs"][0]
                else:
                    body |= {"logprobs": True, "top_logprobs": _TOP_NEXT_TOKENS, "return_token_ids": True}
                    answer = await self.client.post(path, body)
                    if answer["prompt_token_ids"] != tokens[:place]:
                        return {}
                    entries = answer["choices"][0]["logprobs"]["content"][0]["top_logprobs"]
                    top = {entry["token"]: entry["logprob"] for entry in entries}
            return {place: odds_of(f"token_id:{tokens[place]}", top, _TOP_NEXT_TOKENS - 1)}

        # The first goes alone, so that the others find the prompt in the prefix cache.
        found = [await ask(places[0]), *await asyncio.gather(*map(ask, places[1:]))]
        return {place: odds for each in found for place, odds in each.items()}


def reply_score(transcript: Transcript, odds: Mapping[int, Odds]) -> ReplyScore:
    """`odds` are by the place of a token, counted from the start of the prompt."""
    start, sampling = len(transcript.prompt), transcript.sampling
    prompt = [each for place, each in odds.items() if place < start]
    reply = [each for place, each in odds.items() if place >= start]
    # Both passes must say so, or a fault in reporting the odds would pass for one in the reply.
    forbidden = (
        min(written.gap, odds[place].gap) > sampling.forbidden_gap
        for place, written in enumerate(transcript.as_written, start)
        if place in odds
    )
    return ReplyScore(
        conversation=transcript.conversation,
        turn=transcript.turn,
        temperature=sampling.temperature,
        tokens=len(reply),
        # One token at which a mixture of experts routed differently must not carry the mean.
        mean_gap=fmean(min(each.gap, sampling.wild_gap + 3) for each in reply),
        wild_tokens=sum(each.gap > sampling.wild_gap for each in reply),
        prompt_logprob=prompt_reading(prompt) if prompt and transcript.source in ("timed", "band") else None,
        prompt_tokens=start,
        source=transcript.source,
        has_media=transcript.form is not None,
        is_constrained=sampling.is_constrained,
        forbidden_tokens=sum(forbidden),
        misfits=misfits(reply, sampling),
    )


def odds_of(token: str, logprobs: Mapping[str, Any], count: int) -> Odds:
    """A token that is not listed is at most as likely as the last of the top `count`."""
    top = sorted(map(_finite, logprobs.values()), reverse=True)[:count]
    return Odds(_finite(logprobs[token]) if token in logprobs else top[-1], top)


def _finite(logprob: float | None) -> float:
    # vLLM writes an impossible token as -9999 and NaN as null.
    return NEVER if logprob is None else max(logprob, NEVER)


def _spread(places: range, count: int) -> Iterable[int]:
    """At most `count`, evenly apart, with the last among them."""
    return places[:: -max(1, -(-len(places) // count))]
