"""One line of a server's output, taken apart."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from spectune.search_spaces.secrets import MASK

# Dumps of a config or a batch run to megabytes, and no error needs more than this.
_LONGEST_LINE = 2000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
# Searched for, because a progress bar leaves its line open for the next writer.
_VLLM_STAMP = re.compile(
    r"\b(DEBUG|INFO|WARNING|ERROR|CRITICAL) (?:\d\d-\d\d [\d:]+ )?\[([^\]\s]{1,200})\] ?"
)
_TORCH_STAMP = re.compile(r"([VIWE])\d{4} [\d:.]+ \d+ (\S+)\] ?(?:\[[\d/_]+\] ?)?")
_PLAIN_STAMP = re.compile(r"(DEBUG|INFO|WARNING)(): *")
# With whatever a wrapper or a progress bar has put before it.
_PROCESS = re.compile(r"(?:.{0,200}?(?=\(\w+ pid=))?(?:\(\w[^()]{0,80}\) ?|\[rank\d+\]: ?)*")


class Line(NamedTuple):
    #: The process and the logging call that wrote it, as far as the line says.
    writer: str
    #: The first letter of its log level. Empty for what was printed past the loggers.
    level: str
    text: str


def plain(line: str) -> str:
    return _COLOUR.sub("", line).rstrip()


def parse(line: str) -> Line:
    line = line[:_LONGEST_LINE]
    prefix = _PROCESS.match(line)
    begin = prefix.end() if prefix else 0
    stamp = (
        _VLLM_STAMP.search(line, 0, 500) or _TORCH_STAMP.match(line, begin) or _PLAIN_STAMP.match(line, begin)
    )
    if stamp is None:
        return Line(_process_in(line[:begin]), "", line[begin:])
    return Line(_process_in(line[: stamp.start()]) + stamp[2], stamp[1][0], line[stamp.end() :])


def _process_in(prefix: str) -> str:
    return prefix.rpartition("(")[2].strip()


def hide_secrets(text: str, secrets: Iterable[str]) -> str:
    # The longest first, or a secret that holds another would be left half shown.
    for secret in sorted(filter(text.__contains__, filter(None, secrets)), key=len, reverse=True):
        # Whole words only, or a placeholder key such as "x" would shred the log.
        pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
        text = re.sub(pattern, MASK, text)
    return text
