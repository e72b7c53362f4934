"""Python's tracebacks, read a line at a time from one writer, and the few words of them worth quoting."""

import re
from dataclasses import dataclass, field

_MESSAGE_LINES = 60
_CHAIN_LINKS = 20
_LONGEST_QUOTE = 480

_FRAME = re.compile(r'\s*File "([^"]+)", line (\d+), in (\S+)')
# Not RCCL's names for its errors, which come inside PyTorch's messages.
_EXCEPTION = re.compile(
    r"(?!nccl)(?:(?:\w+\.)+[A-Z]\w*|\w*(?:Error|Exception|Interrupt|SystemExit|StopIteration|OutOfResources))"
    r"(?:: |:?$)"
)
_CARETS = re.compile(r"\s*[~^]+$")
# Only an exception that nothing caught is traced back to where its process began.
_ENTRY_POINT = re.compile(r"(?:bin/vllm|entrypoints/cli/main\.py)$")
# Code tries these and carries on, so what it raises next is the failure.
_MISSES = ("ImportError", "ModuleNotFoundError", "KeyError", "StopIteration")
_SLIPS = ("AssertionError", "AttributeError", "IndexError", "KeyError", "TypeError", "ZeroDivisionError")

#: What a process says when another has failed, or when it is told to stop.
ECHO = re.compile(
    r"See (?:root cause|stack trace)|EngineDeadError|EngineGenerateError|Worker failed with error ''"
    r"|RuntimeError: (?:cancelled|Executor failed\.)$|died with exit code|died unexpectedly"
    r"|failed to be inspected|Connection closed by peer|gloo.*Connection reset|^ConnectionResetError"
    r"|BrokenPipeError|^EOFError$|^TimeoutError$|CancelledError|^KeyboardInterrupt|^SystemExit(?:: ?\d*)?$"
    r"|ContextTerminated|Socket operation on non-socket|due to a previous error during capture"
    r"|CalledProcessError: Command '\['ninja"
)


@dataclass
class Raised:
    """One exception, or one line with which native code ended its process."""

    lines: list[str]
    place: str = ""
    source: str = ""

    @property
    def name(self) -> str:
        return self.lines[0].partition(":")[0]

    @property
    def is_unfinished(self) -> bool:
        return self.lines[0].endswith(":")

    @property
    def words(self) -> str:
        first, *rest = self.lines
        first = first.removesuffix(", please check the stack trace above for the root cause")
        if first in (self.name, "AssertionError:") and self.place:
            return f"{self.name} at {self.place}: {self.source}"
        if self.name in _SLIPS and self.place:
            return f"{first} (at {self.place})"
        if self.name.startswith("pydantic") and self.name.endswith("ValidationError"):
            # The first error ends with brackets that repeat the input, which may be private.
            said = "\n".join(rest).partition("[type=")[0].strip()
            return f"{first.removeprefix('pydantic_core._pydantic_core.').rstrip(':')}:\n{said}"
        caret = next((number for number, line in enumerate(rest) if _CARETS.match(line)), 0)
        if self.is_unfinished and caret:
            # Triton shows the kernel's source, and says what is wrong below a caret.
            return "\n".join([first, *rest[caret + 1 : caret + 2], f"in `{rest[caret - 1]}`"])
        if self.is_unfinished:
            return "\n".join([first, *rest[:1]])
        # Dynamo's first line names only a kind of graph break.
        return "\n".join([first, *(line for line in rest if line.startswith("Developer debug context"))])


@dataclass
class Report:
    """A chain of exceptions, the root first."""

    #: The line before it, which says who caught it.
    headline: str = ""
    chain: list[Raised] = field(default_factory=list)
    #: The functions of its frames, and "aiter" if one of them is in that package.
    visited: set[str] = field(default_factory=set)
    uncaught: bool = False
    #: A compiler's or a library's own line, for exceptions that say only that it failed.
    clue: str = ""

    @property
    def parts(self) -> list[str]:
        """The root of the chain, then its end where that says something else."""
        said = [raised.words for raised in self.chain]
        said = [words for words in said if not any(map(ECHO.search, words.split("\n")))]
        if not said:
            return []
        root, end = said[0], said[-1]
        return [end] if (root.partition(": ")[2] or root) in end else [root, end]


def quote(parts: list[str]) -> str:
    """Short parts leave their room to the long ones."""
    room, shares = _LONGEST_QUOTE, {}
    for left, part in zip(range(len(parts), 0, -1), sorted(parts, key=len), strict=True):
        shares[part] = room // left
        room -= min(len(part), shares[part])
    return " | ".join(
        part if len(part) <= shares[part] else f"{part[: shares[part] - 3]}..." for part in parts
    )


class TracebackReader:
    def __init__(self) -> None:
        self.report = Report()
        self._last_line = self._place = ""
        self._source: list[str] = []
        self._in_frames = self._is_linked = False
        #: The exception whose message is being read.
        self._raised: Raised | None = None

    @property
    def is_inside(self) -> bool:
        return self._in_frames or self._is_linked

    def read(self, text: str) -> bool:
        """Return whether the line added an exception to `report`."""
        if not text.strip():
            return False
        exception = _EXCEPTION.match(text)
        continues = self._raised and self._raised.is_unfinished and len(self._raised.lines) == 1
        if text.endswith("Traceback (most recent call last):"):
            self._begin_frames()
        elif text.startswith(("During handling of the above", "The above exception was the direct")):
            if text.startswith("During") and self._raised and self._raised.name in _MISSES:
                self.report.chain.pop()
            self._is_linked, self._raised = True, None
        elif frame := _FRAME.match(text):
            self._read_frame(*frame.groups())
        elif exception and not continues:
            self._read_exception(text)
            return True
        elif self._in_frames:
            if len(self._source) < 4 and not _CARETS.match(text):
                self._source.append(text.strip())
        else:
            self._last_line = text
            if self._raised and len(self._raised.lines) < _MESSAGE_LINES:
                self._raised.lines.append(text.strip())
        return False

    def _begin_frames(self) -> None:
        if self._raised and self._raised.is_unfinished and "subprocess" in self._raised.lines[0]:
            # The message is the other process's traceback, which says more than all before it.
            self.report.chain.clear()
        elif not self._is_linked:
            self.report = Report(self._last_line)
        self._in_frames, self._is_linked, self._raised = True, False, None
        self._last_line = self._place = ""

    def _read_frame(self, path: str, line: str, function: str) -> None:
        if self._raised:
            # Dynamo ends its messages with the model's frames.
            return
        if not self._in_frames:
            self._begin_frames()
        self._place, self._source = f"{'/'.join(path.split('/')[-3:])}:{line} in {function}", []
        self.report.visited.update([function, "aiter"] if "/aiter/" in path else [function])
        # Every child of multiprocessing begins in _bootstrap, and vLLM outlives those of its libraries.
        in_own_child = "_bootstrap" in self.report.visited and "/vllm/" in path
        self.report.uncaught |= in_own_child or bool(_ENTRY_POINT.search(path))

    def _read_exception(self, text: str) -> None:
        if not self._in_frames:
            self._begin_frames()
        self._in_frames, self._raised = False, Raised([text], self._place, " ".join(self._source))
        self.report.chain[_CHAIN_LINKS:] = [self._raised]
