"""Asking the target how likely it finds replies, for the output check."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from statistics import fmean
from typing import Any

from spectune.core.causes import Cause
from spectune.core.measurement import ReplyScore, TrialError
from spectune.profiles.profile import Request
from spectune.trial.client import Client, Timing
from spectune.trial.load import Exchange
from spectune.trial.prompts import Call, Pool, fresh_salt
from spectune.trial.watch import within

#: vLLM holds the logits of a whole prefill chunk while it scores, so a scoring request is kept short.
TOKEN_CAP = 4096
_LONGEST_PROMPT = TOKEN_CAP - 512
_PROMPT_HEAD = 256
_FEWEST_REPLIES = 3
_FEWEST_TOKENS = 128
_MOST_REPLIES = 32

PROBE_TEMPERATURE = 0.8
_PROBE_REPLIES = 4
_PROBE_TOKENS = 40


def wild_gap(temperature: float) -> float:
    """The gap in nats past which neither rounding at a near-tie nor sampling explains a token."""
    return 2 + 10 * temperature


async def score_replies(
    client: Client,
    exchanges: Sequence[Exchange],
    default_temperature: float,
    max_model_len: int,
    seconds: float,
) -> AsyncIterator[ReplyScore]:
    """Score replies one at a time: a few whatever they cost, then more while `seconds` last."""
    usable = [
        exchange
        for exchange in exchanges
        if exchange.reply.prompt_token_ids
        and 0 < len(exchange.reply.token_ids) == exchange.reply.output_tokens
    ]
    if not usable:
        raise TrialError(Cause.FAILED_REQUESTS, "the server returned no token ids")
    # A prompt that has to be shortened makes for a blunter check, so such replies come last.
    whole = [exchange for exchange in usable if exchange.reply.prompt_tokens <= _LONGEST_PROMPT]
    chosen = whole if len(whole) >= _FEWEST_REPLIES else usable

    tokens = 0
    deadline = time.perf_counter() + seconds
    for scored, exchange in enumerate(chosen[:_MOST_REPLIES]):
        if scored >= _FEWEST_REPLIES and tokens >= _FEWEST_TOKENS and time.perf_counter() > deadline:
            return
        score = await _score(client, exchange, default_temperature, max_model_len)
        tokens += score.tokens
        yield score


async def _score(
    client: Client, exchange: Exchange, default_temperature: float, max_model_len: int
) -> ReplyScore:
    call, prompt = exchange.call, exchange.reply.prompt_token_ids
    if shortened := len(prompt) > _LONGEST_PROMPT:
        prompt = prompt[:_PROMPT_HEAD] + prompt[_PROMPT_HEAD - _LONGEST_PROMPT :]
    tokens = (prompt + exchange.reply.token_ids)[: min(TOKEN_CAP, max_model_len - 1)]
    body = {"prompt": tokens, "max_tokens": 1, "temperature": 0, "prompt_logprobs": 1}
    rows = (await client.post("/v1/completions", body))["choices"][0].get("prompt_logprobs")
    if not rows or len(rows) != len(tokens):
        raise TrialError(Cause.FAILED_REQUESTS, "the server returned no prompt log-probabilities")

    # The first token has no log-probability.
    chosen = [_logprob(row[str(token)]) for token, row in zip(tokens[1:], rows[1:], strict=True)]
    top = [max(map(_logprob, row.values())) for row in rows[len(prompt) :]]
    gaps = [best - own for best, own in zip(top, chosen[len(prompt) - 1 :], strict=True)]
    temperature = call.request.params.get("temperature", default_temperature)
    return ReplyScore(
        conversation=call.conversation,
        turn=call.turn,
        temperature=temperature,
        tokens=len(gaps),
        mean_gap=fmean(gaps),
        # Whatever a reply took from the missing part of its prompt would look wild.
        wild_tokens=0 if shortened else sum(gap > wild_gap(temperature) for gap in gaps),
        prompt_logprob=fmean(chosen[: len(prompt) - 1] or [0.0]),
    )


def _logprob(entry: Mapping[str, Any]) -> float:
    # vLLM writes an impossible token as -9999 and NaN as null; one such token must not swamp a mean.
    return max(entry["logprob"], -50.0) if entry["logprob"] is not None else -50.0


async def sample_probes(client: Client, pool: Pool) -> list[Exchange]:
    """A few short sampled replies, produced side by side."""
    shortest = sorted(pool, key=lambda number: len(str(pool[number][0].messages)))[:_PROBE_REPLIES]
    calls = []
    for number in (shortest * _PROBE_REPLIES)[:_PROBE_REPLIES]:
        request = pool[number][0]
        params = {
            "temperature": PROBE_TEMPERATURE,
            "max_tokens": min(_PROBE_TOKENS, request.params["max_tokens"]),
        }
        calls.append(Call(number, 0, Request(request.messages, params), fresh_salt()))
    streams = (client.stream(call, Timing(time.perf_counter()), read=True) for call in calls)
    try:
        replies = await within(client.timeout_s, asyncio.gather(*streams))
    except TimeoutError:
        raise TrialError(Cause.STALLED, "sampled replies did not finish") from None
    return [Exchange(call, reply) for call, reply in zip(calls, replies, strict=True)]
