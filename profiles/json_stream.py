"""JSON records from a file of any size: one a line, one after another, or in an array.

One scanner serves all three, so that each record has a line number and a size limit.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from spectune.profiles.fields import MAX_RECORD_SIZE, TOO_DEEP, TOO_LARGE
from spectune.profiles.profile import ProfileError

_READ_AHEAD = 1 << 18
# Byte-order marks turn up between records when files are joined with `cat`.
_GAP = re.compile(r"[\s,\ufeff]*")
_MESSAGE_LIST = re.compile(r'\[\s*\{\s*"(?:role|content|from|value)"')
# Python writes a missing number as NaN.
_DECODER = json.JSONDecoder(parse_constant=lambda name: None if name == "NaN" else float(name))
#: An error this near the end of the buffer may be only a literal or an escape that was cut in two.
_LONGEST_TOKEN = 16


def json_records(pieces: Iterator[str]) -> Iterator[tuple[str, Any]]:
    """Each record with its place, from a file's text in pieces."""
    scanner = _Scanner(pieces)
    in_array = False
    while start := scanner.next_character():
        if start == "[" and not in_array and not scanner.at_message_list():
            in_array = True
            scanner.skip_character()
        elif start == "]" and in_array:
            in_array = False
            scanner.skip_character()
        else:
            yield f"line {scanner.line}", scanner.value()
    if in_array:
        raise ProfileError(f"line {scanner.line}: the JSON array has no closing ]. Is the file cut short?")


class _Scanner:
    def __init__(self, pieces: Iterator[str]) -> None:
        self.line = 1
        self._pieces = pieces
        self._text = ""
        self._position = 0

    def next_character(self) -> str:
        """Move to the next value or bracket. Empty at the end of the file."""
        while True:
            gap = _GAP.match(self._text, self._position)
            self._move_to(gap.end() if gap else self._position)
            if len(self._text) - self._position > _READ_AHEAD // 2 or not self._read_more():
                return self._text[self._position : self._position + 1]

    def at_message_list(self) -> bool:
        return bool(_MESSAGE_LIST.match(self._text, self._position))

    def skip_character(self) -> None:
        self._position += 1

    def value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
            except json.JSONDecodeError as error:
                self._read_on_or_raise(error)
            except RecursionError:
                raise self._error(TOO_DEEP) from None
            except ValueError:
                raise self._error("a number has too many digits. Put it in quotes.") from None
            else:
                if end - self._position > MAX_RECORD_SIZE:
                    raise self._error(TOO_LARGE)
                self._move_to(end)
                return value

    def _read_on_or_raise(self, error: json.JSONDecodeError) -> None:
        is_cut = error.msg.startswith("Unterminated") or error.pos >= len(self._text) - _LONGEST_TOKEN
        if is_cut and len(self._text) - self._position > MAX_RECORD_SIZE:
            raise self._error(TOO_LARGE) from None
        if is_cut and self._read_more():
            return
        line = self.line + self._text.count("\n", self._position, error.pos)
        where = f"column {error.colno}" if line == self.line else f"line {line}"
        cause = error.msg.removesuffix(" at")
        raise self._error(f"not valid JSON ({cause} at {where}). Fix or remove this record.") from None

    def _error(self, cause: str) -> ProfileError:
        return ProfileError(f"line {self.line}: {cause}")

    def _move_to(self, position: int) -> None:
        self.line += self._text.count("\n", self._position, position)
        self._position = position

    def _read_more(self) -> bool:
        """At least double what is unread, so that parsing a long record again stays linear."""
        wanted = max(_READ_AHEAD, len(self._text) - self._position)
        more = []
        for piece in self._pieces:
            more.append(piece)
            wanted -= len(piece)
            if wanted <= 0:
                break
        if more:
            self._text = "".join([self._text[self._position :], *more])
            self._position = 0
        return bool(more)
