"""A prompt file as a stream of raw records, whatever its type."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, cast

from spectune.profiles.fields import MAX_RECORD_SIZE, TOO_LARGE
from spectune.profiles.json_stream import json_records
from spectune.profiles.notes import Notes
from spectune.profiles.profile import ProfileError
from spectune.profiles.server_log import IS_A_LOG, is_log_line, unless_a_log
from spectune.profiles.tables import (
    HEADER_WITHIN_LINES,
    delimited_records,
    is_code_fence,
    is_table,
    parquet_records,
)

_PIECE_SIZE = 1 << 16
_STARTS_AS_JSON = re.compile(r"""\s*(?:\{\s*(?:["']|$)|\[\s*(?:["{\[]|$))""")
_NOT_TEXT = (
    "not UTF-8 text. Save the file as UTF-8 (in Excel, as 'CSV UTF-8'). "
    "spectune reads JSONL, JSON, CSV, TSV, text and Parquet, gzipped or not."
)


def read_records(path: Path, notes: Notes) -> Iterator[tuple[str, Any]]:
    """Each record with its place in the file, such as `line 12`."""
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        with _open(path) as stream:
            if suffix == ".parquet" or _starts_with(stream, b"PAR1"):
                yield from parquet_records(stream)
            else:
                # Bad bytes are let through here so that `_pieces` can name their line.
                text = io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
                yield from _text_records(_pieces(text), suffix, notes)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise ProfileError(
            "the gzip data is damaged or cut short. Copy or compress the file again."
        ) from None
    except OSError as error:
        raise ProfileError(f"cannot be read ({error.strerror or 'damaged data'}). Check the file.") from None


def _open(path: Path) -> IO[bytes]:
    with path.open("rb") as stream:
        is_gzipped = _starts_with(stream, b"\x1f\x8b")
    return cast(IO[bytes], gzip.open(path)) if is_gzipped else path.open("rb")


def _starts_with(stream: IO[bytes], magic: bytes) -> bool:
    start = stream.read(len(magic))
    stream.seek(0)
    return start == magic


def _text_records(pieces: Iterator[str], suffix: str, notes: Notes) -> Iterator[tuple[str, Any]]:
    blank_lines = 0
    for first in pieces:
        if first.strip():
            break
        blank_lines += first.endswith("\n")
    else:
        return
    pieces = chain(("\n" for _ in range(blank_lines)), [first], pieces)
    if suffix in (".json", ".jsonl", ".ndjson") or _STARTS_AS_JSON.match(first):
        if first.lstrip()[0] not in '{["' and is_log_line(first):
            raise ProfileError(f"line {blank_lines + 1}: {IS_A_LOG}")
        yield from json_records(pieces)
        return
    lines = _lines(pieces)
    top = list(islice(lines, HEADER_WITHIN_LINES))
    if suffix in (".csv", ".tsv") or is_table(top):
        yield from delimited_records(top, lines, notes)
    else:
        yield from _plain_records(chain(top, lines), notes)


def _plain_records(lines: Iterator[str], notes: Notes) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(unless_a_log(lines, notes), 1):
        place = f"line {number}"
        if is_code_fence(line):
            notes.count("Markdown fences, skipped", place)
        elif line.strip():
            notes.count("Lines of plain text, each read as one prompt", place)
            yield place, line.strip()


def _pieces(text: IO[str]) -> Iterator[str]:
    """Lines, with long ones in several pieces: a JSON array may be one line of any length."""
    number = 1
    while piece := text.readline(_PIECE_SIZE):
        try:
            is_text = b"\0" not in piece.encode()
        except UnicodeEncodeError:
            is_text = False
        if not is_text:
            raise ProfileError(f"line {number}: {_NOT_TEXT}")
        yield piece
        number += piece.endswith("\n")


def _lines(pieces: Iterator[str]) -> Iterator[str]:
    number, line = 1, ""
    for piece in pieces:
        line += piece
        if len(line) > MAX_RECORD_SIZE:
            raise ProfileError(f"line {number}: {TOO_LARGE}")
        if line.endswith("\n"):
            yield line.removeprefix("\ufeff")
            number, line = number + 1, ""
    if line:
        yield line
