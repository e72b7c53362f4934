"""Finding in a server's output why it failed.

vLLM is several processes. When one fails, the others fail after it, and before it they may have logged errors
that they survived. So the cause is the first error that ended a process and is no echo of another.
"""

import re
import signal
from collections import defaultdict
from dataclasses import replace

from spectune.core.causes import Cause
from spectune.core.measurement import Failure
from spectune.engine.failure_kinds import classify, kind_of, shortage_in
from spectune.engine.log_lines import Line, parse
from spectune.engine.tracebacks import ECHO, Raised, Report, TracebackReader, quote

_MOST_KEPT = 50

# vLLM's headlines above the traceback of an engine or worker that cannot go on.
_FATAL_HEADLINE = re.compile(
    r"EngineCore (?:failed to start|encountered a fatal error)|WorkerProc (?:failed|hit an exception)"
    r"|output_handler failed|Error getting async model runner output"
)
_HARMLESS_HEADLINE = re.compile(
    r"Failed to (?:import|load plugin)|Error retrieving|Exception ignored|Exception in ASGI"
    r"|Error in .*completion"
)
# What ends a process without a traceback. The quote begins where the match does.
_ABORT = re.compile(
    r"Memory access fault by GPU|HW Exception by GPU|(?:(?<=error : )|(?<=error: ))HSA_STATUS_ERROR"
    r"|what\(\): |terminate called without|Fatal Python error|Segfault encountered|LLVM ERROR"
    r"|rocBLAS error: (?:Cannot read|Could not (?:load|initialize))"
    r"|Watchdog caught collective|watchdog thread terminated|\"hipErrorNoBinaryForGpu|\[AITER\] .*HIP error"
    r"|(?:Segmentation fault|Bus error|Illegal instruction)(?=\s+\(core dumped\)|$)|double free or corruption"
    r"|^(?:vllm|\w+\.py|python[\d.]* -m \S+)(?: serve)?: error: |error while attempting to bind"
)
# These end a process only sometimes.
_TROUBLE = re.compile(r"HSA_STATUS_ERROR|^\[aiter\] build \[\w+\] .*failed")
# AITER then aborts, or raises an exception that its caller may catch.
_AITER_CHECK = re.compile(r"\[AITER\] \S+:\d+ ")
_DEATH = re.compile(
    r"(?:Worker proc|RayWorkerProc) \S+ died unexpectedly(?: \(exit code: (?P<worker>-?\w+)\))?"
    r"|engine core exited unexpectedly"
    r"|Failed core proc\(s\): \{'[^']+': (?P<engine>-\d+)\}?|\(PID: \d+\) died with exit code (?P<other>-\d+)"
)
_CLUE = re.compile(
    r"\S: (?:fatal )?error: |\bld(?:\.lld)?: |^ptxas\S* fatal|[Aa]ssertion [`'].*failed|NCCL WARN (?!NET/)"
    r"|^(?:Cuda|HIP) failure|^Failed to CUDA calloc|^Error while creating shared memory"
)
_NEEDS_CLUE = re.compile(
    r"PassManager|PTXAS|\[aiter\] build|aiter\.jit\.module|building extension|[Nn]inja|CppCompileError"
    r"|NCCL [Ee]rror|device-side assert|HSA_STATUS_ERROR_EXCEPTION|Aborted|SIGABRT"
)
# Work that shows only past the loggers.
_PROGRESS = re.compile(r"\d%(?:\|| Completed)|\[aiter\] .*start build")
# Lines that a dead or dying server logs too.
_IDLE = re.compile(
    r"(?i)shut(?:ting )?down|terminat|exit|signal|abort|finished server|waiting for (?!baton)|broadcast block"
    r"|Avg prompt throughput|SpecDecoding metrics|HTTP/1\.1\" 5|/health|/metrics|Warning: "
)


class CrashLog:
    """Reads as the server writes and keeps little, so a cause outlasts any amount of output after it."""

    def __init__(self) -> None:
        self._readers: dict[str, TracebackReader] = defaultdict(TracebackReader)
        self._fatal_writers: set[str] = set()
        #: The last line before anything went wrong.
        self.last_line = Line("", "", "nothing")
        self._is_serving = False
        #: The server has had to turn a connection away or make it wait, so its timing is wrong.
        self.refused_connections: Failure | None = None
        self._forget_errors()

    def _forget_errors(self) -> None:
        self._before_death: list[Report] = []
        self._after_death: list[Report] = []
        #: vLLM's notice that a process has gone.
        self._death = ""
        #: The last error that was not plainly fatal, unless the server has worked on since.
        self._suspect: Report | None = None
        self._clue = ""
        #: The first sign that a disk was full or the open files were used up, fatal or not.
        self.shortage: Failure | None = None
        self._is_failing = False
        #: A process has failed, and no sign of work has followed.
        self.seems_dead = False

    def read(self, raw: str) -> None:
        line = parse(raw)
        if death := _DEATH.search(line.text):
            self._is_failing = self.seems_dead = True
            self._death = self._death or death[0] + _signal_of(
                death["worker"] or death["engine"] or death["other"]
            )
        if line.text.startswith("socket.accept() out of system resource"):
            self.refused_connections = shortage_in(line.text)
        # vLLM warns of what a limit could cause wherever it cannot raise it.
        if not self._is_serving and line.level != "I" and not line.text.startswith(("    ", "Found ulimit")):
            self.shortage = self.shortage or shortage_in(line.text)
        if line.level in ("", "E", "C"):
            self._read_error_output(line)
        elif "Application startup complete" in line.text:
            self._is_serving, self.last_line = True, line
            self._forget_errors()
        elif line.level == "I" and not _IDLE.search(line.text):
            self._clue, self.seems_dead = "", False
            if not self._is_failing:
                self._suspect = None
                self._note_last(line)

    def _read_error_output(self, line: Line) -> None:
        text, reader = line.text, self._readers[line.writer]
        if line.level and _FATAL_HEADLINE.match(text):
            self._fatal_writers.add(line.writer)
        if not line.level and not text.startswith("    ") and (abort := _ABORT.search(text)):
            self._note_fatal(self._report_of(text[abort.start() :]))
        elif reader.read(text):
            self._note_exception(reader.report, line)
        elif not line.level and _TROUBLE.search(text):
            self._suspect = self._report_of(text)
        elif not line.level and _AITER_CHECK.match(text):
            self._suspect, self._clue = self._report_of(text), text
        elif _PROGRESS.search(text):
            self.seems_dead = False
            if not self._is_failing:
                self._note_last(line)
        elif _CLUE.search(text) and not text.startswith(("    ", "-->")):
            self._clue = self._clue or text.strip()
            reader.report.clue = reader.report.clue or text.strip()
        elif text[:1].strip() and not (self._is_failing or reader.is_inside or _is_incidental(text)):
            self._note_last(line)
        if "failed to be inspected" in text and self._suspect:
            # The error that this refers to was caught and logged just before.
            self._note_fatal(self._suspect)

    def _note_last(self, line: Line) -> None:
        # Under load the loggers speak of requests, and some quote replies.
        if not (self._is_serving and line.level):
            self.last_line = line

    def _report_of(self, text: str) -> Report:
        return Report(chain=[Raised([text])], clue=self._clue)

    def _note_exception(self, report: Report, line: Line) -> None:
        # Under load only the system's own errors count, since other lines can quote a reply.
        if line.text.startswith(("OSError", "zmq.")):
            self.shortage = self.shortage or shortage_in(line.text)
        report.clue = report.clue or self._clue
        is_of_request = self._is_serving and line.level and line.writer.lower().startswith("apiserver")
        if line.writer in self._fatal_writers or (
            report.uncaught and "Exception ignored" not in report.headline
        ):
            self._note_fatal(report)
        elif ECHO.search(line.text):
            self._is_failing |= "root cause" in line.text
        elif not (self._is_failing or is_of_request or _HARMLESS_HEADLINE.search(report.headline)):
            self._suspect = report

    def _note_fatal(self, report: Report) -> None:
        self._is_failing = self.seems_dead = True
        kept = self._after_death if self._death else self._before_death
        if len(kept) < _MOST_KEPT and report.parts:
            kept.append(report)

    def cause(self, crash: Cause) -> Failure | None:
        """The error that ended a process, if one did. `crash` names it where no more exact cause does."""
        # What follows a death is its result, unless it plainly has a cause of its own.
        later = (r for r in self._after_death if (kind := kind_of(r.parts, r.visited)) and not kind.spreads)
        if report := next((r for r in self._before_death if r.parts), None) or next(later, None):
            return _failure(crash, report, report.parts)
        return self._explain_ending(crash, self._death) if self._death else None

    def cause_of_exit(self, crash: Cause, status: int | None) -> Failure:
        """For a server that is known to have crashed, so that lesser evidence will do."""
        ending = "the engine stopped" if status is None else f"exit status {status}{_signal_of(str(status))}"
        return self.cause(crash) or self._explain_ending(crash, ending)

    def with_last_error(self, failure: Failure) -> Failure:
        """For a server that went quiet with no process known to have ended."""
        errors = self._suspect.parts if self._suspect else []
        return replace(failure, detail=quote([failure.detail, *errors]))

    def _explain_ending(self, crash: Cause, ending: str) -> Failure:
        """For a process that ended with no fatal error. No error brings about a SIGKILL."""
        if self._suspect and self._suspect.parts and "SIGKILL" not in ending:
            return _failure(crash, self._suspect, self._suspect.parts)
        failure = _failure(crash, Report(clue=self._clue), [ending])
        if self._death and self.last_line.level == "E":
            return failure
        # The last line may be harmless, so it has no say in the cause.
        return replace(failure, detail=quote([failure.detail, f"last logged: {self.last_line.text}"]))


def _is_incidental(text: str) -> bool:
    return any(sign.search(text) for sign in (_IDLE, _HARMLESS_HEADLINE, _FATAL_HEADLINE, ECHO))


def _signal_of(status: str | None) -> str:
    """Python gives a signal as its negative, and a shell adds 128."""
    names = (s.name for s in signal.Signals if status in (str(-s), str(128 + s)))
    return next((f", killed by {name}" for name in names), "")


def _failure(crash: Cause, report: Report, parts: list[str]) -> Failure:
    if report.clue and any(map(_NEEDS_CLUE.search, parts)) and not any(report.clue in part for part in parts):
        parts = [*parts, report.clue]
    return classify(crash, parts, report.visited)
