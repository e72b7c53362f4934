"""The requests that the output check makes itself, for what the timed ones may not have met."""

import asyncio
import itertools
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from spectune.core.measurement import RefusedError
from spectune.stats.token_odds import Sampling
from spectune.trial.client import Client
from spectune.trial.prompts import LEAST_REPLY_TOKENS, Call, Pool, fresh_salt
from spectune.trial.scoring import UNFILTERED, odds_of
from spectune.trial.transcripts import Transcript, has_media

BAND_REPLY_TOKENS = 48
#: The first band of prompt length ends here, and each later one at twice the one before.
_FIRST_BAND_TOKENS = 512
_COUNTED_IN_A_BAND = 4
#: Replies about an image are often short, and cannot be made to go on.
_WITH_MEDIA_IN_A_BAND = 3

#: A low temperature shows a server that ignores it, and a high one a server that accepts too readily.
MIX = (0.0, 0.0, 0.0, 0.1, 0.1, 0.6, 1.0, 1.0, 1.0)
PROBE_TOKENS = 40
_PROMPT_HEAD, _PROMPT_TAIL, _ECHO = 8, 32, 24


def _band(size: int) -> int:
    return ((size - 1) // _FIRST_BAND_TOKENS).bit_length()


async def longest_of_each_band(
    client: Client, pool: Pool, max_model_len: int
) -> list[tuple[Call, list[int]]]:
    """With their tokens. Requests with media have bands of their own.

    Text in the first band is left out: any reply stands for it.
    """
    by_size = defaultdict(list)
    for number, conversation in pool.items():
        for turn, request in enumerate(conversation):
            size = len(
                json.dumps([request.messages, request.params.get("tools")], ensure_ascii=False).encode()
            )
            media = client.has_chat_template and has_media(request)
            # A token holds at least a byte. Counting the tokens of every request would take too long.
            if media or _band(size):
                by_size[media, _band(size)].append((size, number, turn))

    bands = defaultdict(list)
    for (media, _), members in by_size.items():
        counted = 0
        for _, number, turn in sorted(members, reverse=True):
            call = Call(number, turn, pool[number][turn], fresh_salt())
            try:
                tokens = await client.tokenize(call.request)
            except RefusedError:
                continue
            if len(tokens) + LEAST_REPLY_TOKENS > max_model_len:
                continue
            bands[media, _band(len(tokens))].append((call, tokens))
            if (counted := counted + 1) == _COUNTED_IN_A_BAND:
                break
    longest = []
    for (media, band), counted_ones in sorted(bands.items()):
        counted_ones.sort(key=lambda each: len(each[1]), reverse=True)
        longest += counted_ones[: _WITH_MEDIA_IN_A_BAND if media else min(band, 1)]
    return longest


async def mixed_batch(
    client: Client, timed: Sequence[Transcript], defaults: Mapping[str, Any]
) -> list[Transcript]:
    """Greedy and sampled replies side by side, as when one client of many sets a temperature."""
    samplings = [Sampling(temperature) for temperature in MIX]
    # A client that sets only the temperature gets the server's own cut-offs, and so other kernels.
    samplings[-1] = Sampling(MIX[-1], defaults.get("top_k", 0), defaults.get("top_p", 1.0))
    replies = (
        write(client, each.conversation, each.turn, "probe", _short_prompt(each), sampling, PROBE_TOKENS)
        for sampling, each in zip(samplings, itertools.cycle(timed))
    )
    return await asyncio.gather(*replies)


def _short_prompt(transcript: Transcript) -> list[int]:
    """Its middle gives way to the start of its reply, so that a lookup drafter has something to draft."""
    prompt = transcript.prompt
    cut = min(_PROMPT_HEAD, len(prompt) // 2)
    return prompt[:cut] + transcript.reply[:_ECHO] + prompt[cut:][-_PROMPT_TAIL:]


async def write(
    client: Client,
    conversation: int,
    turn: int,
    source: Literal["band", "probe"],
    prompt: list[int],
    sampling: Sampling,
    tokens: int,
) -> Transcript:
    """A reply that nothing but `sampling` shapes, with the odds that each token was chosen from."""
    sent = {
        **UNFILTERED,
        "temperature": sampling.temperature,
        "top_k": sampling.top_k,
        "top_p": sampling.top_p,
        "prompt": prompt,
        "max_tokens": tokens,
        "ignore_eos": True,
        "logprobs": 1,
        "return_tokens_as_token_ids": True,
        "return_token_ids": True,
        "cache_salt": fresh_salt(),
    }
    choice = (await client.post("/v1/completions", sent))["choices"][0]
    rows = zip(choice["token_ids"], (choice.get("logprobs") or {}).get("top_logprobs") or (), strict=False)
    odds = [odds_of(f"token_id:{token}", row, 1) for token, row in rows if row]
    return Transcript(conversation, turn, source, sent, sampling, prompt, choice["token_ids"], odds)
