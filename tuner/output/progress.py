"""Progress of a run: live on a terminal, plain lines anywhere else."""

import threading
import time
from types import TracebackType
from typing import IO, Any, Self, cast

from rich.console import Console
from rich.live import Live
from rich.text import Text


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02d}:{seconds:02d}" if minutes >= 60 else f"{minutes}:{seconds:02d}"
    )


class _Screen:
    """A stream whose errors end no study, as when its reader or its terminal has gone."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self.error: OSError | None = None

    def write(self, text: str) -> None:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            self.error = error

    def flush(self) -> None:
        """`write` has done it."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class Progress:
    """Safe to call from the threads that follow trials."""

    def __init__(self, console: Console) -> None:
        self._console, self._screen = console, _Screen(console.file)
        console.file = cast(IO[str], self._screen)
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._running: dict[int, tuple[str, str, float]] = {}
        self.best = "none yet"
        self._live = Live(console=console, get_renderable=self._render, refresh_per_second=1, transient=True)

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._live.stop()

    @property
    def notes(self) -> list[str]:
        error = self._screen.error
        return [f"Progress could not be shown ({error.strerror}), and the study went on."] if error else []

    def say(self, line: str) -> None:
        printable = "".join(character if character.isprintable() else " " for character in line)
        self._console.print(Text(printable), soft_wrap=True)

    def phase(self, number: int, label: str, phase: str) -> None:
        with self._lock:
            began = self._running.get(number, ("", "", time.monotonic()))[2]
            self._running[number] = (label, phase, began)
        if not self._console.is_terminal and phase != "stop":
            self.say(f"[{self._elapsed()}] #{number} {label}: {phase}")

    def finish(self, number: int, outcome: str) -> None:
        with self._lock:
            label, _, _ = self._running.pop(number)
        self.say(f"[{self._elapsed()}] #{number} {label}: {outcome}")

    def _elapsed(self) -> str:
        return clock(time.monotonic() - self._began)

    def _render(self) -> Text:
        with self._lock:
            running = list(self._running.items())
        now = time.monotonic()
        lines = [
            f"#{number} {label}: {phase} ({clock(now - began)})" for number, (label, phase, began) in running
        ]
        return Text("\n".join([*lines, f"Elapsed {self._elapsed()}; best so far: {self.best}"]), style="bold")
