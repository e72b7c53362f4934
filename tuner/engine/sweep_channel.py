"""spectune's end of a sweep: it tells the server's scheduler which lengths to run, and reads its steps."""

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, field
from pathlib import Path

from spectune.core.sweep import ReplyDrafts, Slice
from spectune.engine.own_trouble import naming

_MODULE = "spectune_sweep"
SCHEDULER_SETTING = {"scheduler-cls": f"{_MODULE}.Sweeper"}
_REQUEST = re.compile(r"-s(\d+)\.(\d+)\.")


def request_id(conversation: int, turn: int, serial: int) -> str:
    """vLLM keeps this inside the name by which its scheduler knows the request."""
    return f"s{conversation}.{turn}.{serial}"


@dataclass
class _Reply:
    #: The length at which its waiting draft was made.
    length: int
    steps: list[tuple[int, int, bool]] = field(default_factory=list)


class SweepChannel:
    def __init__(self, folder: Path, lengths: Sequence[int]) -> None:
        self._folder = folder
        with naming(folder):
            shutil.copyfile(Path(__file__).with_name("sweep_scheduler.py"), folder / f"{_MODULE}.py")
            (folder / "steps.jsonl").touch()
        self.run_at(lengths)
        #: Decode steps of fewer requests are not timed.
        self.least_batch = 0
        self._offset = 0
        self._replies: dict[str, _Reply] = {}
        self._first_replies: dict[tuple[int, int], _Reply] = {}
        self.restart()

    def on_path(self, env: Mapping[str, str]) -> dict[str, str]:
        earlier = {**os.environ, **env}.get("PYTHONPATH")
        return {**env, "PYTHONPATH": os.pathsep.join(filter(None, [str(self._folder), earlier]))}

    def run_at(self, lengths: Sequence[int]) -> None:
        partial = self._folder / "lengths.partial"
        with naming(partial):
            partial.write_text(json.dumps(list(lengths)))
        partial.replace(self._folder / "lengths.json")

    def restart(self) -> None:
        """Forgets the steps so far, but not which requests are decoding."""
        self._last_time, self._last_length = 0.0, -1
        self._first_replies = {}
        self._current: dict[bool, Slice] = {}
        self._slices: list[Slice] = []
        self.steps = 0
        self.lengths_run: set[int] = set()

    @property
    def slices(self) -> tuple[Slice, ...]:
        return (*self._slices, *self._current.values())

    def read(self) -> None:
        with (self._folder / "steps.jsonl").open("rb") as log:
            log.seek(self._offset)
            for line in log:
                if line.endswith(b"\n"):
                    self._offset += len(line)
                    self._add_step(*json.loads(line))

    def _add_step(self, time: float, length: int, requests: Mapping[str, Sequence[int]]) -> None:
        decoding = with_draft = prefill_tokens = 0
        for name, (tokens, drafted, sampled) in requests.items():
            reply = self._replies.get(name)
            # A request that was preempted is read again, as a prompt is.
            if reply and sampled and tokens == 1 + drafted:
                decoding, with_draft = decoding + 1, with_draft + bool(drafted)
                if reply.length:
                    reply.steps.append((reply.length, sampled - 1, bool(drafted)))
            else:
                prefill_tokens += tokens
            if reply:
                reply.length = length
            elif sampled:
                self._replies[name] = _Reply(length)
                if key := _REQUEST.search(name):
                    self._first_replies.setdefault((int(key[1]), int(key[2])), self._replies[name])
        if length != self._last_length:
            self._slices += self._current.values()
            self._current = {}
        elif decoding and (prefill_tokens or decoding >= self.least_batch):
            self._time(
                Slice(length, 1, 1000 * (time - self._last_time), decoding, with_draft, prefill_tokens)
            )
        self._last_time, self._last_length = time, length
        self.steps += 1
        self.lengths_run.add(length)

    def _time(self, step: Slice) -> None:
        if before := self._current.get(is_mixed := bool(step.prefill_tokens)):
            step = Slice(step.length, *map(sum, zip(astuple(before)[1:], astuple(step)[1:], strict=True)))
        self._current[is_mixed] = step

    def drafts_of(self, conversation: int, turn: int, tokens: int) -> ReplyDrafts:
        """Of the first reply to that request since the restart."""
        steps = self._first_replies.get((conversation, turn), _Reply(0)).steps
        return ReplyDrafts(conversation, turn, tokens, *zip(*steps, strict=True))
