"""An even sample of a file's conversations, taken in one pass and in bounded memory."""

import heapq
import json
import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from spectune.profiles.conversations import ConversationIndex
from spectune.profiles.fields import MAX_RECORD_SIZE
from spectune.profiles.notes import Notes
from spectune.profiles.profile import Conversation, Request
from spectune.profiles.records import Record

MAX_CONVERSATIONS = 4000
MAX_SAMPLE_BYTES = 48_000_000
MAX_TURNS = 500
FIRST_REQUESTS = 5
#: Roughly what Python spends on an object beside its text, so that many short messages count too.
_OBJECT_BYTES = 300

Item = TypeVar("Item")


@dataclass(frozen=True)
class Selection:
    #: Shuffled, with categories spread evenly.
    conversations: list[Conversation]
    #: In file order, duplicates included.
    first_requests: list[Request]
    #: Of the whole file: `records`, `requests`, `duplicates` and `conversations`.
    counts: Counter[str]


@dataclass
class _Kept:
    category: str
    requests: list[tuple[tuple[bytes, ...], bytes]] = field(default_factory=list)
    #: One copy of each message, since every turn repeats the history.
    parts: dict[bytes, bytes] = field(default_factory=dict)
    size: int = 0

    def add(self, messages: Sequence[bytes], params: bytes) -> int:
        added = sum(len(part) + _OBJECT_BYTES for part in {*messages, params} if part not in self.parts)
        added += _OBJECT_BYTES + 16 * len(messages)
        if params not in self.parts:
            # Tool schemas are mostly small objects, which take several times the room of their JSON.
            added += _OBJECT_BYTES * params.count(b"{")
        *shared, params = (self.parts.setdefault(part, part) for part in (*messages, params))
        self.requests.append((tuple(shared), params))
        self.size += added
        return added


class _Reservoir:
    """Keeps the conversations with the lowest hashes.

    The bar only falls, so a conversation is kept whole or not at all, whatever its size or place in the file.
    """

    def __init__(self, share: float) -> None:
        self.kept: dict[int, _Kept] = {}
        self._max_count = math.ceil(MAX_CONVERSATIONS * share)
        self._max_size = MAX_SAMPLE_BYTES * share
        self._size = 0
        self._negated_hashes: list[int] = []
        self._bar = math.inf

    def open(self, conversation: int, category: str) -> None:
        if conversation < self._bar:
            self.kept[conversation] = _Kept(category)
            heapq.heappush(self._negated_hashes, -conversation)

    def add(self, conversation: int, record: Record, length: int, notes: Notes) -> None:
        kept = self.kept.get(conversation)
        if kept is None:
            return
        if len(kept.requests) >= MAX_TURNS or kept.size >= MAX_RECORD_SIZE:
            limit = f"{MAX_TURNS} turns or {MAX_RECORD_SIZE // 10**6} MB"
            notes.count(f"Requests past {limit} of one conversation, left out", record.place)
            return
        self._size += kept.add(record.messages[:length], record.params)
        while len(self.kept) > self._max_count or (self._size > self._max_size and len(self.kept) > 1):
            self._bar = highest = -heapq.heappop(self._negated_hashes)
            self._size -= self.kept.pop(highest).size


def sample_records(
    records: Iterable[Record], index: ConversationIndex, share: float, notes: Notes
) -> Selection:
    """Selection one file, which may fill `share` of the caps."""
    reservoir = _Reservoir(share)
    counts: Counter[str] = Counter()
    first: list[Request] = []
    index.start_file()
    for record in records:
        counts["records"] += 1
        for turn in index.turns(record):
            counts["requests"] += 1
            if len(first) < FIRST_REQUESTS:
                first.append(_request(record.messages[: turn.length], record.params, json.loads))
            if turn.conversation is None:
                counts["duplicates"] += 1
                notes.count("Duplicate requests, removed", record.place)
                continue
            if turn.opens_conversation:
                counts["conversations"] += 1
                reservoir.open(turn.conversation, record.category)
            reservoir.add(turn.conversation, record, turn.length, notes)
    return Selection(_spread_categories(reservoir.kept), first, counts)


def mix(groups: Sequence[Sequence[Item]], weights: Sequence[float]) -> list[Item]:
    """Interleave groups so that every prefix follows the weights. It ends where one group runs out."""
    end = min((len(group) + 0.5) / weight for group, weight in zip(groups, weights, strict=True))
    due = [
        ((rank + 0.5) / weight, item)
        for group, weight in zip(groups, weights, strict=True)
        for rank, item in enumerate(group)
    ]
    return _in_order(pair for pair in due if pair[0] < end)


def _spread_categories(kept: dict[int, _Kept]) -> list[Conversation]:
    """Space each category evenly along the list, so that any prefix has the file's own mix."""
    categories: dict[str, list[Conversation]] = defaultdict(list)
    for key in sorted(kept):
        # Popping frees each conversation's JSON as soon as it is decoded.
        conversation = kept.pop(key)
        decode = cache(json.loads)
        requests = tuple(_request(messages, params, decode) for messages, params in conversation.requests)
        categories[conversation.category].append(requests)
    # Without an offset, all small categories would meet in the middle.
    offsets = random.Random(0)
    due: list[tuple[float, Conversation]] = []
    for members in categories.values():
        offset = offsets.random()
        due += [((rank + offset) / len(members), member) for rank, member in enumerate(members)]
    return _in_order(due)


def _in_order(due: Iterable[tuple[float, Item]]) -> list[Item]:
    return [item for _, item in sorted(due, key=lambda pair: pair[0])]


def _request(messages: Iterable[bytes], params: bytes, decode: Callable[[bytes], Any]) -> Request:
    return Request(tuple(map(decode, messages)), decode(params))
