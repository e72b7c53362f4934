"""SIGKILL spectune at 20 moments of a run on the stand-in vLLM, and resume it each time.

After each kill no process may be left in 30 s, no launch that was reported finished may be lost or
repeated, and the answer must be that of a run that was left alone. The last line is JSON.
"""

import argparse
import contextlib
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from spectune.engine.processes import adopt_orphans, end_descendants
from tests.stand_in.scenario import Behaviour
from tests.studies import Study, is_alive

_CLEAN_UP_S = 30
_FINISHED = re.compile(r"#(\d+) (.+?): (?:complete, |pruned, )?[\d.]+ tokens/s")
_STARTED = re.compile(r"#\d+ (.+): launch$", re.MULTILINE)

Moment = Callable[[Study], bool]


def _holds(name: str, pattern: str = "") -> Moment:
    def has_come(study: Study) -> bool:
        path = study.root / name
        return path.exists() and re.search(pattern.encode(), path.read_bytes()) is not None

    return has_come


def _said(pattern: str) -> Moment:
    return _holds("output.txt", pattern)


def _serves(launch: int) -> Moment:
    return lambda study: len(study.launches) > launch


#: Launches 0 to 2 are the search, and 3 and 4 the confirmation.
MOMENTS: dict[str, Moment] = {
    "planning": _said("Reading"),
    "database file made": _holds("out/study.db"),
    "Optuna's first table made": _holds("out/study.db", "CREATE TABLE studies"),
    "Optuna's tables half made": _holds("out/study.db", "CREATE TABLE trials"),
    "Optuna's version table made": _holds("out/study.db", "CREATE TABLE alembic_version"),
    "baseline's worker starting": _said("#0 .*: launch"),
    "baseline's server starting": _serves(0),
    "baseline under load": _said("#0 .*: measure"),
    "baseline reported": _said("#0 .*tokens/s"),
    "first candidate warming up": _said("#1 .*: warm-up"),
    "first candidate's output check": _said("#1 .*: check"),
    "first candidate reported": _said("#1 .*tokens/s"),
    "second candidate under load": _said("#2 .*: measure"),
    "search ended": _said("#2 .*tokens/s"),
    "winner's fresh server starting": _serves(3),
    "winner's confirmation under load": _said("#3 .*: measure"),
    "winner's confirmation reported": _said("#3 .*tokens/s"),
    "baseline's confirmation under load": _said("#4 .*: measure"),
    "confirmation ended": _said("#4 .*tokens/s"),
    "exports being written": _holds("out/vllm.yaml"),
}


def _make_study(root: Path) -> Study:
    study = Study(root)
    study.set_space(
        {"method": "ngram", "lengths": [3]},
        {"method": "draft_model", "draft": study.draft("draft"), "lengths": [3]},
    )
    study.set_scenario(
        Behaviour("ngram", acceptance=0.95, draft_cost=0),
        Behaviour("draft_model", acceptance=0.3, draft_cost=0.7),
        reply_tokens=24,
    )
    return study


def _answer(study: Study) -> tuple[object, bool]:
    return study.exported.get("speculative-config"), study.result.confirmed


def _survivors() -> list[int]:
    """This process adopts orphans, so whatever spectune started is among its descendants."""
    return [child.pid for child in psutil.Process().children(recursive=True) if is_alive(child.pid)]


def _kill_and_resume(study: Study, moment: Moment, expected: tuple[object, bool]) -> tuple[float, list[str]]:
    """The seconds until the last process had gone, and what went wrong."""
    process = study.start()
    while process.poll() is None and not moment(study):
        time.sleep(0.003)
    process.kill()
    faults = [] if process.wait() == -9 else ["the run ended before the kill"]
    killed = time.monotonic()
    while _survivors() and time.monotonic() < killed + _CLEAN_UP_S:
        time.sleep(0.05)
    seconds = time.monotonic() - killed
    if left := _survivors():
        faults.append(f"processes {left} were left")
        end_descendants(grace_s=0)

    reported = {(int(n), label) for n, label in _FINISHED.findall((study.root / "output.txt").read_text())}
    try:
        resumed = study.run()
    except AssertionError as error:
        return seconds, [*faults, f"the resumed run failed: {error}"]
    kept = {(trial.number, trial.label) for trial in study.result.trials}
    kept |= {(trial.number, f"confirming {trial.label}") for trial in study.result.confirmation}
    if lost := reported - kept:
        faults.append(f"lost {lost}")
    if repeated := {label for _, label in reported} & set(_STARTED.findall(resumed.stdout + resumed.stderr)):
        faults.append(f"repeated {repeated}")
    if _answer(study) != expected:
        faults.append(f"answered {_answer(study)}")
    return seconds, faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("numbers", nargs="*", type=int, help="Only these moments, counted from 1.")
    numbers = parser.parse_args().numbers or range(1, len(MOMENTS) + 1)
    adopt_orphans()
    outcomes = []
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.callback(end_descendants, grace_s=5)
        untouched = _make_study(root / "untouched")
        done = untouched.run()
        expected, output = _answer(untouched), done.stdout + done.stderr
        # Were the progress lines to change, the checks that read them would pass on nothing.
        assert len(_FINISHED.findall(output)) == len(_STARTED.findall(output)) == 5, output
        print(f"Left alone: {expected[0]}, confirmed: {expected[1]}", flush=True)
        for number in numbers:
            name, moment = list(MOMENTS.items())[number - 1]
            seconds, faults = _kill_and_resume(_make_study(root / str(number)), moment, expected)
            outcomes.append((seconds, faults))
            print(f"{number:2} {name:36} clean in {seconds:4.1f} s  {'; '.join(faults) or 'ok'}", flush=True)
    failed = sum(bool(faults) for _, faults in outcomes)
    longest = round(max(seconds for seconds, _ in outcomes), 1)
    print(json.dumps({"kills": len(outcomes), "failed": failed, "longest_clean_up_s": longest}))
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
