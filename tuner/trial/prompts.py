"""Which prompts each phase and load level gets, and the order in which they are sent."""

import itertools
import random
import secrets
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from spectune.profiles.profile import Conversation, Load, Request

#: A prompt that leaves less room than this for its reply is set aside.
LEAST_REPLY_TOKENS = 16
_LEAST_POOL = 3

#: Conversations by their position in the profile, in sending order.
Pool = Mapping[int, Conversation]


@dataclass(frozen=True)
class Pools:
    warm_up: Pool
    #: One pool for each load level.
    search: tuple[Pool, ...]
    confirmation: tuple[Pool, ...]
    #: False when there are too few conversations to give each pool its own.
    disjoint: bool


def split(conversations: Sequence[Conversation], loads: Sequence[Load]) -> Pools:
    """Cut the shuffled conversations into runs, so that every pool keeps their mix."""
    numbered = list(enumerate(conversations))
    warm_up = max(1, len(numbered) // 12)
    half = (len(numbered) - warm_up) // 2
    if half < _LEAST_POOL * len(loads):
        halves = (numbered[:half], numbered[half:-1]) if half >= _LEAST_POOL else (numbered, numbered)
        search, confirmation = ((dict(part),) * len(loads) for part in halves)
        return Pools(dict(numbered[-1:]), search, confirmation, disjoint=False)

    demands = [32 + (load.concurrency or 32) for load in loads]
    spare = half - _LEAST_POOL * len(loads)
    remaining = iter(numbered)
    search, confirmation = (
        tuple(dict(itertools.islice(remaining, _LEAST_POOL + spare * d // sum(demands))) for d in demands)
        for _ in range(2)
    )
    return Pools(dict(remaining), search, confirmation, disjoint=True)


def fit(pool: Pool, tight_requests: Sequence[tuple[int, int, int]]) -> Pool:
    """Lower output limits to what the context leaves, and end a conversation at its first turn too long."""
    rooms = {(conversation, turn): room for conversation, turn, room in tight_requests}
    fitted = {}
    for number, conversation in pool.items():
        turns = []
        for turn, request in enumerate(conversation):
            room = rooms.get((number, turn))
            if room is not None and room < LEAST_REPLY_TOKENS:
                break
            turns.append(request if room is None else with_params(request, max_tokens=room))
        if turns:
            fitted[number] = tuple(turns)
    return fitted


def with_params(request: Request, **changes: object) -> Request:
    return replace(request, params={**request.params, **changes})


@dataclass(frozen=True)
class Call:
    conversation: int
    turn: int
    request: Request
    cache_salt: str


class Feed:
    """Hands out a pool's requests without end, taking turns among at least `width` open conversations.

    The first ones are joined part-way, as they would be found on a running server. Otherwise a short
    measurement would see only opening turns.
    """

    def __init__(self, pool: Pool, first_salt: str, width: int = 0) -> None:
        self._pool, self._width = pool, min(width, len(pool))
        self._joined_at = first_turns(pool, width)
        #: To send beforehand, so that the prefix cache holds the history of those conversations.
        self.primers = [
            Call(number, turn - 1, with_params(pool[number][turn - 1], max_tokens=1), first_salt)
            for number, turn in self._joined_at.items()
            if turn
        ]
        self._open = self._opened = 0
        self._ready: deque[Call] = deque()
        self._openings = self._open_conversations(first_salt)

    def _open_conversations(self, salt: str) -> Iterator[Call]:
        joined_at = self._joined_at
        while True:
            for number, conversation in self._pool.items():
                turn = joined_at.get(number, 0)
                yield Call(number, turn, conversation[turn], salt)
            # A replay must not find its earlier copy in the prefix cache.
            salt, joined_at = fresh_salt(), {}

    def take(self) -> Call:
        # Before any replay, too: the last conversations of a pool are finished first.
        if self._ready and (self._open >= self._width or self._opened == len(self._pool)):
            return self._ready.popleft()
        self._open += 1
        self._opened += 1
        return next(self._openings)

    def finish(self, call: Call) -> None:
        conversation = self._pool[call.conversation]
        if call.turn + 1 < len(conversation):
            self._ready.append(replace(call, turn=call.turn + 1, request=conversation[call.turn + 1]))
        else:
            self._open -= 1


def first_turns(pool: Pool, width: int) -> dict[int, int]:
    """The turn at which each of the first `width` conversations is joined."""
    return {n: random.Random(n).randrange(len(pool[n])) for n in itertools.islice(pool, width)}


def distinct_requests(pool: Pool, width: int) -> int:
    """How many requests a feed hands out before it replays one."""
    return sum(map(len, pool.values())) - sum(first_turns(pool, width).values())


def open_conversations(load: Load) -> int:
    """Several even for one stream, because an interval counts conversations, not requests."""
    return max(6, load.concurrency or 16)


def fresh_salt() -> str:
    return secrets.token_hex(8)


def requests_of(pool: Pool) -> dict[tuple[int, int], Request]:
    return {(number, turn): each for number, turns in pool.items() for turn, each in enumerate(turns)}
