"""A toy language model, whose next-token distribution is a hash of all the tokens so far.

It keeps no state, so any launch can score the replies of any other. Its constants give figures near
those of SmolLM2-360M on real vLLM: a mean log-probability of about -0.55 at temperature 0.8, and
about -3.3 when speculation corrupts the output.
"""

import math
import random
import re
import zlib
from collections.abc import Callable, Sequence
from functools import cache, reduce

START, END, IMAGE = 1, 2, 3
#: People's text and the model's have separate ids, so a scorer can tell them apart.
PROMPT_IDS = range(100, 16_384)
REPLY_IDS = range(16_384, 32_768)

LIKELY_TOKENS = 6
NEAR_TIE = 0.03
CORRUPT_SHARE = 0.17
UNVERIFIED_SHARE = 0.04
LOOP_PERIOD = 6

_PIECE = re.compile(r"\w{1,8}|[^\w\s]")
_SYLLABLES = [consonant + vowel for consonant in "dklmnrst" for vowel in "aeio"]
_MASK = 2**64 - 1


def tokenize(text: str) -> list[int]:
    pieces = _PIECE.findall(text)
    return [PROMPT_IDS[zlib.crc32(piece.encode(errors="replace")) % len(PROMPT_IDS)] for piece in pieces]


@cache
def spell(token: int) -> str:
    if token == END:
        return ""
    return " " + "".join(_SYLLABLES[token >> shift & 31] for shift in (0, 5, 10))


def unspell(text: str) -> list[int]:
    """The tokens of a reply that comes back as text."""
    return [_token_spelled(word) or tokenize(word)[0] for word in text.split()]


def _token_spelled(word: str) -> int | None:
    syllables = [word[start : start + 2] for start in range(0, len(word), 2)]
    if len(syllables) != 3 or not set(syllables) <= set(_SYLLABLES):
        return None
    return sum(_SYLLABLES.index(syllable) << 5 * place for place, syllable in enumerate(syllables))


def advance(state: int, token: int) -> int:
    mixed = (state + token + 1) * 0x9E3779B97F4A7C15 & _MASK
    return (mixed ^ mixed >> 29) * 0xBF58476D1CE4E5B9 >> 7 & _MASK


def state_after(tokens: Sequence[int], state: int = 0) -> int:
    return reduce(advance, tokens, state)


def uniform(state: int, purpose: int) -> float:
    """A number in (0, 1) that is fixed by the state, and independent for each purpose."""
    return ((advance(state, -purpose) >> 20 & 0xFFFFFF) + 0.5) / 0x1000000


def _gap(state: int) -> float:
    """How far each likely token's log-probability lies below the one before it."""
    spread = uniform(state, 1)
    return 0.45 * spread / 0.06 if spread < 0.06 else 0.45 + 4.5 * (spread - 0.06) ** 2


def _likely_token(state: int, rank: int) -> int:
    return REPLY_IDS[((state >> 12) + 977 * rank) % len(REPLY_IDS)]


def generate(
    state: int,
    count: int,
    temperature: float,
    rng: random.Random,
    top_k: int,
    faults: Callable[[int], str | None],
) -> list[int]:
    """`faults` gives the fault, if any, at each position of the reply."""
    tokens, choices = [], min(top_k if top_k > 0 else LIKELY_TOKENS, LIKELY_TOKENS)
    for position in range(count):
        gap, fault = _gap(state), faults(position)
        if fault == "corrupt" and rng.random() < CORRUPT_SHARE:
            token = rng.choice(REPLY_IDS)
        elif fault == "accepts_unverified" and rng.random() < UNVERIFIED_SHARE:
            token = _likely_token(state, 1)
        elif temperature > 0:
            token = _likely_token(state, int(rng.expovariate(gap / temperature)) % choices)
        else:
            # Rounding differs from one launch to another, and decides a near-tie.
            token = _likely_token(state, gap < NEAR_TIE and rng.random() < 0.5)
        tokens.append(token)
        state = advance(state, token)
    return tokens


def odds(state: int, token: int, count: int, rounding: int, damaged: bool) -> dict[int, tuple[float, int]]:
    """The log-probability and rank of `token`, then of the `count` likeliest tokens."""
    gap = _gap(state)
    top = math.log(math.expm1(-gap) / math.expm1(-gap * LIKELY_TOKENS))
    top *= 1 + 0.04 * (uniform(state ^ rounding, 4) - 0.5)
    ranked = {
        _likely_token(state, rank): (top - gap * rank - 20 * (rank >= LIKELY_TOKENS), rank + 1)
        for rank in range(max(count, LIKELY_TOKENS))
    }
    luck = uniform(advance(state, token), 2)
    if token in REPLY_IDS:
        below = 5 + 24 * luck**1.2
    else:
        below = -2.5 * math.log(luck) + (3 * uniform(state, 3) if damaged else 0)
    own = ranked.get(token, (top - below, 2 + int(math.exp(min(below, 20) / 2))))
    return {token: own, **dict(list(ranked.items())[:count])}


def score(tokens: Sequence[int], alternatives: int, rounding: int, damaged: bool) -> list[dict | None]:
    """vLLM's `prompt_logprobs`: for each token but the first, its own entry and then the top choices'."""
    entries: list[dict | None] = [None]
    state = advance(0, tokens[0])
    for position, token in enumerate(tokens[1:], start=1):
        if token in (START, END) or _continues_loop(tokens, position):
            row = {token: (-0.05, 1)}
        else:
            row = odds(state, token, alternatives, rounding, damaged)
        entries.append(
            {
                str(visible(each)): {"logprob": logprob, "rank": rank, "decoded_token": spell(each)}
                for each, (logprob, rank) in row.items()
            }
        )
        state = advance(state, token)
    return entries


def next_odds(
    tokens: Sequence[int], state: int, token: int, count: int, rounding: int, damaged: bool
) -> dict:
    """vLLM's `logprobs` after `tokens`, which agree with `score`."""
    if token in (START, END) or _continues_loop(
        [*tokens[-LOOP_PERIOD:], token], min(len(tokens), LOOP_PERIOD)
    ):
        row = {token: (-0.05, 1), 0: (-20, 2)}
    else:
        row = odds(state, token, count, rounding, damaged)
    return {f"token_id:{each}": logprob for each, (logprob, _) in row.items()}


def visible(token: int) -> int:
    """The model sees each image as a token of its own, and clients see the same placeholder for all."""
    return IMAGE if token >= REPLY_IDS.stop else token


def _continues_loop(tokens: Sequence[int], position: int) -> bool:
    """Real models find a loop most likely, which is why log-probabilities do not expose one."""
    return position >= LOOP_PERIOD and tokens[position] == tokens[position - LOOP_PERIOD]
