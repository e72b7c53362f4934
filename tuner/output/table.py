"""trials.csv: every measurement, for a spreadsheet or a data frame."""

import csv
import io
from pathlib import Path
from typing import Any

from spectune.output import verdict
from spectune.output.files import write_atomically
from spectune.output.result import LoadResult, Result, TrialResult

_PERCENTILES = [f"{name}_p{rank}_ms" for name in ("ttft", "tpot", "e2e") for rank in (50, 95, 99)]
#: No request of a sweep ran at one length, so these were not observed there.
_NOT_OF_A_SWEPT_LENGTH = dict.fromkeys([*_PERCENTILES, "longest_gap_ms"])
COLUMNS = [
    *("trial", "stage", "label", "method", "draft", "num_speculative_tokens", "status", "winner"),
    *("overall_speedup", "load", "speedup", "speedup_low", "speedup_high", "requests"),
    *("output_tokens_per_s", "goodput_tokens_per_s", *_PERCENTILES, "longest_gap_ms"),
    *("mean_accepted_length", "acceptance_rate", "acceptance_per_position", "drafted_share"),
    *("prefix_cache_hit_rate", "preemptions", "overloaded", "client_saturated", "meets_limits"),
    *("output_check", "kv_cache_tokens", "seconds", "cause", "reason", "log"),
    *("round", "place", "step_time_ms", "tokens_per_step", "disturbance", "retakes"),
    *("sweep", "step_time_error"),
]


def write_trials_csv(result: Result, folder: Path) -> None:
    """Write a row for each trial and load. A trial that measured nothing has one row."""
    text = io.StringIO()
    writer = csv.DictWriter(text, COLUMNS)
    writer.writeheader()
    for stage, trials in (("search", result.trials), ("confirmation", result.confirmation)):
        for trial in trials:
            for figures in [_load_cells(load) for load in trial.loads] or [{}]:
                row = {"stage": stage, **_trial_cells(result, trial), **figures}
                if trial.sweep is not None:
                    row |= _NOT_OF_A_SWEPT_LENGTH
                writer.writerow({name: _cell(value) for name, value in row.items()})
    write_atomically(folder / "trials.csv", text.getvalue())


def _trial_cells(result: Result, trial: TrialResult) -> dict[str, Any]:
    config = trial.speculative_config or {}
    return {
        **trial.model_dump(include=set(COLUMNS)),
        "trial": trial.number,
        "method": config.get("method", "none"),
        "draft": config.get("model"),
        "num_speculative_tokens": config.get("num_speculative_tokens", 0),
        "winner": result.finished and trial.number == result.winner,
        "overall_speedup": trial.speedup and trial.speedup.value,
        "speedup": None,
        "seconds": sum(trial.seconds.values()),
    }


def _load_cells(load: LoadResult) -> dict[str, Any]:
    cells = load.model_dump(include=set(COLUMNS))
    if load.speedup:
        cells.update(speedup=load.speedup.value, speedup_low=load.speedup.low, speedup_high=load.speedup.high)
    for name, percentiles in (("ttft", load.ttft_ms), ("tpot", load.tpot_ms), ("e2e", load.e2e_ms)):
        cells.update({f"{name}_{rank}_ms": value for rank, value in percentiles or ()})
    if accepted := load.acceptance:
        cells.update(
            mean_accepted_length=accepted.mean_accepted_length,
            acceptance_rate=accepted.rate,
            acceptance_per_position=" ".join(f"{rate:.3f}" for rate in accepted.per_position),
            drafted_share=accepted.drafted_share,
        )
    return cells


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, 4)
    if isinstance(value, str):
        text = verdict.printable(value)
        # A spreadsheet runs a cell that starts like a formula.
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    return value
