"""A server's output as it is kept: without secrets, of bounded size, and for its owner alone."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from spectune.engine.log_lines import hide_secrets, plain

MOST_BYTES = 2 << 20
LONGEST_LINE = 1 << 16
_HEAD_BYTES, _TAIL_BYTES = MOST_BYTES // 2, MOST_BYTES // 4
_GAP = b"[spectune left out the middle of this log]\n"
_CUT = " [spectune left out the rest of this line]"


def create_private(log: Path) -> None:
    """A log can quote a reply."""
    log.touch(0o600)


def append(log: IO[bytes], text: str) -> None:
    """`log` is opened with "a+b". It is cut in place, since the trial's process has it open as well."""
    log.write(f"{text}\n".encode(errors="replace"))
    log.flush()
    if log.tell() > MOST_BYTES:
        log.seek(0)
        whole = log.read()
        head = whole[: whole.rfind(b"\n", 0, _HEAD_BYTES) + 1].partition(_GAP)[0]
        log.truncate(len(head))
        log.seek(0, os.SEEK_END)
        log.write(_GAP + whole[-_TAIL_BYTES:].partition(b"\n")[2])
        log.flush()


def safe_lines(output: IO[str], secrets: Sequence[str]) -> Iterator[str]:
    # A secret that the cut falls in is no longer recognised, so what could be its start goes too.
    margin = 2 * max(map(len, secrets), default=0)
    is_rest = False
    while piece := output.readline(LONGEST_LINE):
        is_cut = len(piece) == LONGEST_LINE and not piece.endswith("\n")
        if not is_rest:
            line = hide_secrets(plain(piece), secrets)
            yield line[: max(len(line) - margin, 0)] + _CUT if is_cut else line
        is_rest = is_cut
