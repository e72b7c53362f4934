"""Rows of CSV, TSV and Parquet files as records."""

import csv
import re
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from spectune.profiles.fields import (
    LAST_RESORT_FIELD,
    MAX_RECORD_SIZE,
    REQUEST_FIELDS,
    TOO_LARGE,
    field_name,
    no_prompt_error,
)
from spectune.profiles.notes import Notes
from spectune.profiles.params import PARAM_FIELDS
from spectune.profiles.profile import ProfileError

HEADER_WITHIN_LINES = 30
_LONGEST_HEADER = 20_000
_DELIMITERS = ",;\t|"
#: Never in a text file. With one column, a comma is part of the prompt.
_NO_DELIMITER = "\x1f"


def is_table(top: list[str]) -> bool:
    """Excel saves tables as .txt too. A prompt such as "Question, what is this?" is no header."""
    first = next(filter(str.strip, top))
    is_plain = " " not in first.strip() or not PARAM_FIELDS.isdisjoint(_split_header(first)[1])
    if is_plain and LAST_RESORT_FIELD in _split_header(first)[1]:
        return True
    headers = (line for line in top if "\t" in line or (is_plain and line == first))
    return any(REQUEST_FIELDS.intersection(_split_header(line)[1]) for line in headers)


def is_code_fence(line: str) -> bool:
    return bool(re.fullmatch(r"```\w*\s*", line))


def delimited_records(top: list[str], rest: Iterator[str], notes: Notes) -> Iterator[tuple[str, Any]]:
    """The header is among the `top` lines."""
    above = _find_header([_split_header(line)[1] for line in top])
    for number, line in enumerate(top[:above], 1):
        if line.strip(f"{_DELIMITERS} \n"):
            notes.count("Lines above the header, skipped", f"line {number}")
    delimiter, names = _split_header(top[above])
    filled = [name for name in names if name]
    if len(set(filled)) < len(filled):
        raise ProfileError(f"line {above + 1}: two columns have the same name. Rename one.")

    is_padded = f"{delimiter} " in top[above] or f" {delimiter}" in top[above]
    for place, cells in _rows(chain(top[above + 1 :], rest), delimiter, is_padded, first_line=above + 2):
        if any(cell.strip() for cell in cells[len(names) :]):
            raise ProfileError(
                f"{place}: the row has {len(cells)} cells and the header has {len(names)}. "
                f"Put double quotes around text that holds {delimiter!r}."
            )
        if _is_decoration(cells, names):
            notes.count("Repeated headers, totals and Markdown fences, skipped", place)
        elif any(cell.strip() for cell in cells):
            cells += [""] * (len(names) - len(cells))
            # A first column with no name is an index.
            if any(cell.strip() for name, cell in zip(names[1:], cells[1:], strict=False) if not name):
                notes.count("Rows with text in a column that has no name, which is not sent", place)
            yield place, {name: cell for name, cell in zip(names, cells, strict=False) if name}


def parquet_records(stream: IO[bytes]) -> Iterator[tuple[str, Any]]:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        batches = table.iter_batches(batch_size=64, use_threads=False)
        for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            yield f"row {number}", {name: _without_nulls(value) for name, value in row.items()}
    except (pyarrow.ArrowException, UnicodeDecodeError):
        raise ProfileError(
            "the Parquet data is damaged, cut short or only a Git LFS pointer. Get the file again."
        ) from None
    except OverflowError:
        raise ProfileError("a column holds a date that is out of range. Drop that column.") from None


def _find_header(rows: list[list[str]]) -> int:
    for index, names in enumerate(rows):
        if not REQUEST_FIELDS.isdisjoint(names) and not _is_labelled_row(index, rows):
            return index
    # The widest, because a title above the header may be the same word.
    if headers := [names for names in rows if LAST_RESORT_FIELD in names]:
        header = max(headers, key=lambda names: sum(map(bool, names)))
        if not any(cell.isdigit() or cell.endswith((".", "?")) for cell in header):
            return rows.index(header)
    raise ProfileError(f"header: {no_prompt_error(chain.from_iterable(rows))}")


def _is_labelled_row(index: int, rows: list[list[str]]) -> bool:
    """Whether a word such as `question` is this row's label, and not the name of a column."""
    row = rows[index]
    alike = [other for other in rows if len(other) == len(row) and other != row]
    words = [(column, word) for column, word in enumerate(row) if word in REQUEST_FIELDS]
    if any(all(other[column] == word for column, word in words) for other in alike):
        return True
    follows_full_row = index > 0 and rows[index - 1] in alike and all(rows[index - 1])
    return follows_full_row and any(cell.isdigit() or cell.endswith((".", "?")) for cell in row)


def _split_header(line: str) -> tuple[str, list[str]]:
    """The delimiter that gives the most columns, and their names."""
    line = line[:_LONGEST_HEADER]
    delimiter = max(_NO_DELIMITER + _DELIMITERS, key=line.count)
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return delimiter, [field_name(cell) for cell in cells]


def _is_decoration(cells: list[str], names: list[str]) -> bool:
    words = [cell.strip().lower().replace(" ", "_") for cell in cells]
    return bool(words) and (words == names or words[0] == "total" or is_code_fence(words[0]))


def _rows(
    lines: Iterator[str], delimiter: str, is_padded: bool, first_line: int
) -> Iterator[tuple[str, list[str]]]:
    """Spaces around a cell are part of the prompt, unless the header has them too."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_SIZE))
    # Without `strict`, one unclosed quote would swallow the rows after it.
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=True)
    place = f"line {first_line}"
    try:
        for cells in reader:
            yield place, [cell.strip(" ") for cell in cells] if is_padded else cells
            place = f"line {first_line + reader.line_num}"
    except csv.Error as error:
        if "field limit" in str(error):
            raise ProfileError(f"{place}: {TOO_LARGE}") from None
        raise ProfileError(
            f'{place}: a quoted cell does not end properly. Close it, and write a quote inside it as "".'
        ) from None


def _without_nulls(value: Any) -> Any:
    """Parquet gives every object the keys of all the others, as nulls, which would spoil a tool's schema."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return None if value != value else value
