"""Saving, for a bug report, the exchange that best shows why a launch was rejected."""

import json
from collections.abc import Iterator
from pathlib import Path

from spectune.core.causes import Cause
from spectune.decide.evidence import Evidence
from spectune.decide.judging import Judged
from spectune.output.files import write_atomically
from spectune.output.progress import Progress

_SHOWN_BY_A_REPLY = (Cause.WRONG_OUTPUT, Cause.LOOPING, Cause.BROKEN_STRUCTURE)


def save_bad_exchanges(folder: Path, evidence: Evidence, progress: Progress) -> None:
    """Launches hold exchanges only with --keep-evidence."""
    for judged, path in _unsaved(folder, evidence):
        assert judged.fault
        if exchange := judged.launch.measurement.exchanges.get(judged.worst_reply or judged.fault.cause):
            report = {"seen": judged.fault.detail, "speculative_config": judged.candidate.speculative_config}
            write_atomically(path, json.dumps(report | exchange, indent=2) + "\n")
            path.chmod(0o600)
            progress.say(f"A bad exchange of launch {judged.launch.number}, with its prompt, is in {path}.")


def note_lost_exchanges(folder: Path, evidence: Evidence, progress: Progress) -> None:
    for judged, _ in _unsaved(folder, evidence):
        progress.say(
            f"No exchange was kept when {judged.candidate.label} was rejected. For one, use a new --out."
        )


def _unsaved(folder: Path, evidence: Evidence) -> Iterator[tuple[Judged, Path]]:
    for judged in evidence.faults:
        path = (folder / judged.launch.log).with_suffix(".exchange.json")
        if judged.fault and judged.fault.cause in _SHOWN_BY_A_REPLY and not path.exists():
            yield judged, path
