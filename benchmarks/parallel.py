"""The search of a six-drafter study on four stand-in GPUs, against the same search on one.

All speeds are simulated. The search is timed from its first launch to the end of its last, so planning and
confirmation are left out. Each pick is scored by the speed that the scenario gives it, not by what was
measured. The last line is JSON, with `ratio` = seconds on one / seconds on four.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.stand_in.scenario import Behaviour, Scenario
from tests.stand_in.smi import FakeGpu, Machine
from tests.studies import Study

_STREAMS = 4
_LENGTHS = range(1, 8)
#: The acceptance of each draft model, and the cost of a draft token as a share of a step.
_DRAFTS = [(0.80, 0.10), (0.70, 0.06), (0.60, 0.12), (0.85, 0.25), (0.45, 0.08), (0.65, 0.18)]


@dataclass(frozen=True)
class Outcome:
    seconds: float
    launches: int
    launching_share: float
    pick: str
    #: The pick's true speed over that of the best config in the space.
    share_of_best: float


def _true_speed(scenario: Scenario, speculative: dict[str, Any]) -> float:
    """Expected tokens a second of one stream."""
    behaviour, length = scenario.behaviour(speculative), speculative.get("num_speculative_tokens", 0)
    tokens = sum(behaviour.acceptance**position for position in range(length + 1))
    return tokens / scenario.step_s(behaviour, length, _STREAMS)


def _time_search(study: Study) -> float:
    """Stops the run when confirmation begins, which leaves the search's leader in result.json."""
    command = study.command("--concurrency", _STREAMS)
    lines: list[tuple[float, str]] = []
    with subprocess.Popen(
        command, env=study.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        assert process.stderr
        for line in process.stderr:
            if " confirming " in line:
                process.terminate()
                break
            lines.append((time.monotonic(), line))
        process.stderr.read()
    if process.returncode not in (0, 130):
        sys.exit("".join(line for _, line in lines))
    trial_times = [moment for moment, line in lines if "] #" in line]
    return trial_times[-1] - trial_times[0]


def _search(root: Path, gpus: int, drafters: int, launch_s: float) -> Outcome:
    study = Study(root)
    study.env["PATH"] = Machine([FakeGpu()] * gpus).install(root / "bin")
    drafts = {study.draft(f"draft-{number}"): draft for number, draft in enumerate(_DRAFTS[:drafters])}
    study.set_space(*({"method": "draft_model", "draft": path, "lengths": [*_LENGTHS]} for path in drafts))
    behaviours = [
        Behaviour("draft_model", path, acceptance=acceptance, draft_cost=cost)
        for path, (acceptance, cost) in drafts.items()
    ]
    study.set_scenario(*behaviours, start_delay_s=launch_s, step_ms=8, reply_tokens=48, request_log=None)
    seconds = _time_search(study)

    scenario, result = Scenario.read(root / "scenario.json"), study.result
    best = max(
        _true_speed(scenario, {"method": "draft_model", "model": path, "num_speculative_tokens": length})
        for path in drafts
        for length in _LENGTHS
    )
    pick = next(trial for trial in result.trials if trial.number == result.winner)
    phases = [trial.seconds for trial in result.trials]
    return Outcome(
        seconds,
        len(result.trials),
        sum(phase["launch"] for phase in phases) / sum(sum(phase.values()) for phase in phases),
        pick.label.replace(f"{root}/", ""),
        _true_speed(scenario, pick.speculative_config or {}) / best,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--drafters", type=int, default=len(_DRAFTS), choices=range(1, len(_DRAFTS) + 1))
    parser.add_argument("--launch-seconds", type=float, default=10, help="How long a server takes to start.")
    arguments = parser.parse_args()
    outcomes = {}
    with tempfile.TemporaryDirectory() as root:
        for gpus in (1, 4):
            outcome = _search(Path(root, str(gpus)), gpus, arguments.drafters, arguments.launch_seconds)
            outcomes[gpus] = outcome
            print(
                f"{gpus} at a time: {outcome.seconds:.1f} s, {outcome.launches} launches, "
                f"{outcome.launching_share:.0%} of their time in starting; "
                f"picked {outcome.pick}, {outcome.share_of_best:.1%} of the best",
                flush=True,
            )
    one, four = outcomes.values()
    print(json.dumps({"ratio": round(one.seconds / four.seconds, 2), "one": vars(one), "four": vars(four)}))


if __name__ == "__main__":
    main()
