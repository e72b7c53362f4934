"""A toy language model, whose next-token distribution is a hash of all the tokens so far.

It keeps no state, so any launch can score the replies of any other. Its constants give figures near
those of SmolLM2-360M on real vLLM: a mean log-probability of about -0.55 at temperature 0.8, and
about -3.3 when speculation corrupts the output.
"""

import math
import random
import re
import zlib
from collections.abc import Sequence
from functools import cache, reduce

START, END = 1, 2
#: People's text and the model's have separate ids, so a scorer can tell them apart.
PROMPT_IDS = range(100, 16_384)
REPLY_IDS = range(16_384, 32_768)

LIKELY_TOKENS = 6
NEAR_TIE = 0.03
CORRUPT_SHARE = 0.17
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


def generate(state: int, count: int, temperature: float, rng: random.Random, corrupt: bool) -> list[int]:
    tokens = []
    for _ in range(count):
        gap = _gap(state)
        if corrupt and rng.random() < CORRUPT_SHARE:
            token = rng.choice(REPLY_IDS)
        elif temperature > 0:
            token = _likely_token(state, int(rng.expovariate(gap / temperature)) % LIKELY_TOKENS)
        else:
            # Rounding differs from one launch to another, and decides a near-tie.
            token = _likely_token(state, gap < NEAR_TIE and rng.random() < 0.5)
        tokens.append(token)
        state = advance(state, token)
    return tokens


def score(tokens: Sequence[int], alternatives: int, rounding: int, damaged: bool) -> list[dict | None]:
    """vLLM's `prompt_logprobs`: for each token but the first, its own entry and then the top choice's."""
    entries: list[dict | None] = [None]
    state = advance(0, tokens[0])
    for position, token in enumerate(tokens[1:], start=1):
        gap = _gap(state)
        top_token = _likely_token(state, 0)
        top = math.log(math.expm1(-gap) / math.expm1(-gap * LIKELY_TOKENS))
        likely = [_likely_token(state, rank) for rank in range(LIKELY_TOKENS)]
        if token in (START, END) or _continues_loop(tokens, position):
            top_token, top, rank, below = token, -0.05, 1, 0.0
        elif token in likely:
            rank = likely.index(token) + 1
            below = gap * (rank - 1)
        else:
            luck = uniform(advance(state, token), 2)
            if token in REPLY_IDS:
                below = 5 + 24 * luck**1.2
            else:
                below = -2.5 * math.log(luck) + (3 * uniform(state, 3) if damaged else 0)
            rank = 2 + int(math.exp(min(below, 20) / 2))
        top *= 1 + 0.04 * (uniform(state ^ rounding, 4) - 0.5)
        entry = {str(token): {"logprob": top - below, "rank": rank, "decoded_token": spell(token)}}
        if alternatives:
            entry[str(top_token)] = {"logprob": top, "rank": 1, "decoded_token": spell(top_token)}
        entries.append(entry)
        state = advance(state, token)
    return entries


def _continues_loop(tokens: Sequence[int], position: int) -> bool:
    """Real models find a loop most likely, which is why log-probabilities do not expose one."""
    return position >= LOOP_PERIOD and tokens[position] == tokens[position - LOOP_PERIOD]
