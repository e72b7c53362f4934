"""Which requests repeat, and which conversation each one belongs to."""

import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import blake2b

from spectune.profiles.records import Record

_SEED = b"spectune"
#: How many messages a log line may add to the line that it continues.
_LOOK_BACK = 64


@dataclass(frozen=True)
class Turn:
    #: How many of the record's messages the request holds.
    length: int
    #: A seeded hash of the conversation's first request. None when the request is a duplicate.
    conversation: int | None
    opens_conversation: bool = False


class ConversationIndex:
    """Remembers every request by a 64-bit hash.

    The hashes are in a temporary SQLite database, which spills to disk, so memory does not grow with a log.
    """

    def __init__(self) -> None:
        self._db = sqlite3.connect("")
        self._db.executescript(
            """
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -48000;
            CREATE TABLE seen (request INTEGER PRIMARY KEY);
            -- A session id, or the messages of a conversation's latest request.
            CREATE TABLE ends (key INTEGER PRIMARY KEY, conversation INTEGER);
            """
        )

    def close(self) -> None:
        self._db.close()

    def start_file(self) -> None:
        """Duplicates are found across files, but a conversation stays within one."""
        self._db.execute("DELETE FROM ends")

    def turns(self, record: Record) -> Iterator[Turn]:
        prefixes = [0]
        for message in record.messages:
            prefixes.append(_hash(message, after=prefixes[-1]))
        session = None if record.session is None else _hash(repr(record.session).encode())
        conversation = end = None
        for length in record.request_lengths:
            request = _hash(record.prompt_params, after=prefixes[length])
            if not self._db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (request,)).rowcount:
                yield Turn(length, None)
                continue
            if conversation is None:
                earlier = prefixes[max(1, length - _LOOK_BACK) : length]
                conversation = self._take_end(earlier if session is None else [session])
            is_new = conversation is None
            conversation = request if conversation is None else conversation
            end = prefixes[length] if session is None else session
            yield Turn(length, conversation, is_new)
        if end is not None:
            self._db.execute("INSERT OR REPLACE INTO ends VALUES (?, ?)", (end, conversation))

    def _take_end(self, keys: list[int]) -> int | None:
        """An end is continued once. A second branch from it is a conversation of its own."""
        for key in reversed(keys):
            if row := self._db.execute("SELECT conversation FROM ends WHERE key = ?", (key,)).fetchone():
                self._db.execute("DELETE FROM ends WHERE key = ?", (key,))
                return int(row[0])
        return None


def _hash(data: bytes, after: int = 0) -> int:
    digest = blake2b(data, digest_size=8, person=_SEED, salt=after.to_bytes(8, signed=True)).digest()
    return int.from_bytes(digest, signed=True)
