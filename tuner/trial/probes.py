"""The requests that the output check makes itself, for what the timed ones may not have met."""

import asyncio
import random
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from spectune.core.measurement import RefusedError
from spectune.profiles.profile import Request
from spectune.stats.token_odds import Sampling
from spectune.trial.client import Client
from spectune.trial.context import most_tokens
from spectune.trial.prompts import LEAST_REPLY_TOKENS, Call, fresh_salt
from spectune.trial.scoring import UNFILTERED, odds_of
from spectune.trial.transcripts import Transcript, has_media

BAND_REPLY_TOKENS = 48
#: The first band of prompt length ends here, and each later one at twice the one before.
_FIRST_BAND_TOKENS = 512
#: Replies about an image are often short, and cannot be made to go on.
_WITH_MEDIA_IN_A_BAND = 3

#: A low temperature shows a server that ignores it, and a high one a server that accepts too readily.
MIX = (0.0, 0.0, 0.0, 0.1, 0.1, 0.1, 0.6, 1.0, 1.0)
PROBE_TOKENS = 40
#: Lines that differ only in their last word. Any drafter foresees a line, even by lookup, and then guesses
#: that word wrongly. Verifying is tested only where a draft is wrong.
_LISTS = (
    ("One more animal is the", "fox owl crab mole yak"),
    ("We also went to see", "Oslo Lima Cairo Perth Turin"),
    ("And then she bought some", "rice soap glue milk twine"),
    ("It could also be painted", "red green white pink teal"),
    ("The next guest is called", "Anna Omar Lucy Tom Ravi"),
    ("He once worked as a", "cook nurse pilot judge miner"),
    ("Another verb to learn is", "run eat sing draw knit"),
    ("A box can be made of", "wood glass steel paper cork"),
    ("They are good at playing", "chess piano golf cards squash"),
    ("That made all of us", "happy tired proud angry sleepy"),
)


def _band(size: int) -> int:
    return ((size - 1) // _FIRST_BAND_TOKENS).bit_length()


async def longest_of_each_band(
    client: Client, requests: Mapping[tuple[int, int], Request], max_model_len: int
) -> list[tuple[Call, list[int]]]:
    """With their tokens. Requests with media have bands of their own.

    Text in the first band is left out: any reply stands for it.
    """
    bands: defaultdict[tuple[bool, int], list[tuple[Call, list[int]]]] = defaultdict(list)
    counted_with_media: Counter[int] = Counter()
    sizes = {key: most_tokens(request) for key, request in requests.items()}
    for key in sorted(sizes, key=sizes.__getitem__, reverse=True):
        call, band = Call(*key, requests[key], fresh_salt()), _band(sizes[key])
        media = client.has_chat_template and has_media(call.request)
        # To count an image's tokens, the server has to process it.
        if counted_with_media[band] == _WITH_MEDIA_IN_A_BAND if media else not band:
            continue
        try:
            tokens = await client.tokenize(call.request)
        except RefusedError:
            continue
        if len(tokens) + LEAST_REPLY_TOKENS <= max_model_len:
            counted_with_media[band] += media
            members = [*bands[media, _band(len(tokens))], (call, tokens)]
            members.sort(key=lambda each: len(each[1]), reverse=True)
            bands[media, _band(len(tokens))] = members[: _WITH_MEDIA_IN_A_BAND if media else 1]
    return [each for band, members in sorted(bands.items()) if any(band) for each in members]


def mix(defaults: Mapping[str, Any]) -> list[Sampling]:
    """Greedy and sampled replies side by side, as when one client of many sets a temperature."""
    # A client that sets only the temperature gets the server's own cut-offs, and so other kernels.
    with_defaults = Sampling(MIX[-1], defaults.get("top_k", 0), defaults.get("top_p", 1.0))
    return [*map(Sampling, MIX[:-1]), with_defaults]


async def batch(client: Client, number: int, samplings: Sequence[Sampling], width: int) -> list[Transcript]:
    turns = asyncio.Semaphore(width)

    async def reply(place: int) -> Transcript:
        async with turns:
            return await write(client, _list(number * len(samplings) + place), samplings[place], PROBE_TOKENS)

    return await asyncio.gather(*map(reply, range(len(samplings))))


def _list(number: int) -> str:
    """A greedy reply is the same each time, so no two prompts are."""
    line, words = _LISTS[number % len(_LISTS)]
    shuffled = random.Random(number).sample(words.split(), 5)
    return "".join(f"{line} {word}\n" for word in shuffled) + line


async def write(
    client: Client, prompt: str | list[int], sampling: Sampling, tokens: int, call: Call | None = None
) -> Transcript:
    """A reply that nothing but `sampling` shapes, with the odds that each token was chosen from.

    `call` is the profile's request, where the prompt is a band's.
    """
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
    written = choice["prompt_token_ids"], choice["token_ids"]
    rows = zip(choice["token_ids"], (choice.get("logprobs") or {}).get("top_logprobs") or (), strict=False)
    odds = [odds_of(f"token_id:{token}", row, 1) for token, row in rows if row]
    if call is None:
        return Transcript(-1, 0, "probe", sent, sampling, *written, odds)
    return Transcript(call.conversation, call.turn, "band", sent, sampling, *written, odds)
