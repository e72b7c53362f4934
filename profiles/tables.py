"""Rows of CSV, TSV and Parquet files as records."""

import csv
import re
from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Any

from spectune.profiles.fields import (
    MAX_RECORD_SIZE,
    REQUEST_FIELDS,
    TOO_LARGE,
    field_name,
    no_prompt_error,
)
from spectune.profiles.notes import Notes
from spectune.profiles.profile import ProfileError

_HEADER_WITHIN_LINES = 30
_LONGEST_HEADER = 20_000
_DELIMITERS = ",;\t|"
#: Never in a text file. With one column, a comma is part of the prompt.
_NO_DELIMITER = "\x1f"


def is_header(line: str) -> bool:
    return not REQUEST_FIELDS.isdisjoint(_split_header(line)[1])


def is_code_fence(line: str) -> bool:
    return bool(re.fullmatch(r"```\w*\s*", line))


def delimited_records(lines: Iterator[str], notes: Notes) -> Iterator[tuple[str, Any]]:
    top = list(islice(lines, _HEADER_WITHIN_LINES))
    above = next((index for index, line in enumerate(top) if is_header(line)), None)
    if above is None:
        error = no_prompt_error(name for line in top for name in _split_header(line)[1])
        raise ProfileError(f"header: {error}")
    for number, line in enumerate(top[:above], 1):
        if line.strip(f"{_DELIMITERS} \n"):
            notes.count("Lines above the header, skipped", f"line {number}")
    delimiter, names = _split_header(top[above])
    filled = [name for name in names if name]
    if len(set(filled)) < len(filled):
        raise ProfileError(f"line {above + 1}: two columns have the same name. Rename one.")

    is_padded = f"{delimiter} " in top[above] or f" {delimiter}" in top[above]
    for place, cells in _rows(chain(top[above + 1 :], lines), delimiter, is_padded, first_line=above + 2):
        if any(cell.strip() for cell in cells[len(names) :]):
            raise ProfileError(
                f"{place}: the row has {len(cells)} cells and the header has {len(names)}. "
                f"Put double quotes around text that holds {delimiter!r}."
            )
        if _is_decoration(cells, names):
            notes.count("Repeated headers, totals and Markdown fences, skipped", place)
        elif any(cell.strip() for cell in cells):
            cells += [""] * (len(names) - len(cells))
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
        raise ProfileError("the Parquet data is damaged or cut short. Export the file again.") from None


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
