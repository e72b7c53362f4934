"""Telling a server's log from a file of prompts, some of which may quote one."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from spectune.profiles.fields import LAST_RESORT_FIELD
from spectune.profiles.notes import Notes
from spectune.profiles.profile import ProfileError

IS_A_LOG = (
    "this looks like a server's log, not a file of prompts. Save the requests that clients send as JSONL, "
    'one {"messages": ...} or {"prompt": ...} a line.'
)
#: So that a huge log is refused without being read to its end.
_JUDGED_EVERY_LINES = 1000
_LINE_START = 500
#: Also as syslog and `cat -v` write the escape.
_COLOUR = re.compile(r"(?:\x1b|#033|\^\[|\\x1b|\\u001b)\[[\d;]*[A-Za-z]")
_LEVEL = "(?:DEBUG|INFO|WARNING|ERROR|CRITICAL)"
_TIME = r"\d\d:\d\d:\d\d"
_LOG_MARK = re.compile(
    rf"""
      \(\w+\ pid=\d+                                    # vLLM's process tag
    | {_LEVEL}\ \d\d-\d\d\ {_TIME}                      # vLLM's logger
    | {_LEVEL}:(?:\ {{2}}|vllm)                         # uvicorn's, and Python's default
    | {_TIME}\S*\W+(?:\S+\W+)?{_LEVEL}\b                # a logger that the user set up
    | {_TIME}.*\b(?:messages|prompt)["']?:\ ?["'\[]     # a logged request
    | {_TIME}\S*\ (?:\S+\ ){{1,2}}\S+\[\d+\]:           # journald
    | \{{.*"levelname":                                 # JSON logging
    | [█▄]                                              # the banner
    | (?:Loading|Capturing)\ [^:]*:\ +\d+%              # a progress bar
    """,
    re.VERBOSE,
)
#: What containers, journald and launchers put before a line. A person who quotes one puts words there.
_ADDED_PREFIX = re.compile(
    r"""
      ^(?:[A-Z][a-z]{2}\ +){1,2}(?=\d)                  # a weekday or a month
    | ^\S+\ +\|                                         # Docker Compose
    | ^[a-z\d]+-[a-z\d-]+\ [a-z\d-]+(?=\ [\W\d]*$)   # a pod and its container
    | \bstd(?:out|err)\ [FP]\b                          # the container runtime
    | \[[^]]*\]
    | (?<!\S)[^\s"]*[\d_/][^\s"]*
    """,
    re.VERBOSE,
)
#: What libraries print between a logger's lines: tracebacks, warnings and settings.
_OTHER_OUTPUT = re.compile(r"[\s\[/+=*<]|Traceback|During handling|The above|\S*(?:Error|Exception|\d:)")


def is_log_line(line: str) -> bool:
    start = _COLOUR.sub("", line[:_LINE_START])
    mark = _LOG_MARK.search(start)
    if not mark or line.rstrip().endswith(("?", "\N{FULLWIDTH QUESTION MARK}")):
        return False
    return not re.search(r'[^\W\d]|"', _ADDED_PREFIX.sub("", start[: mark.start()]))


def is_log_record(fields: Mapping[str, Any]) -> bool:
    """Whether a record with no prompt field is from JSON logging, or a line that a collector wrapped."""
    lines = (value for name, value in fields.items() if name != LAST_RESORT_FIELD and isinstance(value, str))
    return "levelname" in fields or any(map(is_log_line, lines))


class LogTally:
    """A file is a log when half of its lines are."""

    def __init__(self) -> None:
        self._first_place = ""
        self._logged = self._others = 0
        self._within_log = False

    def add(self, place: str, line: str, *, is_prompt: bool = False) -> bool:
        """Returns whether the line is a logger's."""
        if not is_prompt and is_log_line(line):
            self._first_place = self._first_place or place
            self._logged, self._within_log = self._logged + 1, True
            return True
        if is_prompt or (line.strip() and not (self._within_log and _OTHER_OUTPUT.match(line))):
            self._others, self._within_log = self._others + 1, False
        return False

    def refuse_a_log(self) -> None:
        if self._logged and self._logged >= self._others:
            raise ProfileError(f"{self._first_place}: {IS_A_LOG}")


def unless_a_log(lines: Iterator[str], notes: Notes) -> Iterator[str]:
    """Passes plain text on, and refuses it once half of it is a log."""
    tally = LogTally()
    for number, line in enumerate(lines, 1):
        if tally.add(place := f"line {number}", line):
            notes.count("Lines that look like a server's log, each read as a prompt", place)
        if number % _JUDGED_EVERY_LINES == 0:
            tally.refuse_a_log()
        yield line
    tally.refuse_a_log()
