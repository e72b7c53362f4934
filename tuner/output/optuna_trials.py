"""What each trial of a result looks like in Optuna."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from optuna.distributions import BaseDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from spectune.core.candidate import Candidate
from spectune.core.interval import EVEN, Interval
from spectune.decide.parameters import LENGTH, Parameters
from spectune.output import verdict
from spectune.output.result import Result, TrialResult

_INTERRUPTED = {"status": "interrupted", "reason": "The launch was stopped before it gave a measurement."}
_UNUSED = {
    "status": "unused",
    "reason": "No launch of this study's result has this number. It was interrupted, was launched again, "
    "or belongs to another study in the folder.",
}
_NOT_COUNTED = {
    "status": "unused",
    "reason": "This length was swept, but it has a static launch of its own or has left the search space.",
}


@dataclass(frozen=True)
class Trial:
    state: TrialState
    value: float | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    distributions: Mapping[str, BaseDistribution] = field(default_factory=dict)
    attributes: Mapping[str, Any] = field(default_factory=dict)


def as_stored(trial: FrozenTrial) -> Trial:
    return Trial(trial.state, trial.value, trial.params, trial.distributions, trial.user_attrs)


def measured(result: Result, candidates: Mapping[int, Candidate], parameters: Parameters) -> dict[int, Trial]:
    """By number. The value is the speed-up over the baseline, and the best complete trial is the winner.

    `candidates` has one for each launch, so a sweep's stands for all its lengths.
    """
    winner = verdict.winning_trial(result)
    best = (_speedup(winner) if winner and not result.finished else None) or result.speedup
    trials = _without_values(result, candidates, parameters)
    for stage, launches in (("search", result.trials), ("confirmation", result.confirmation)):
        for launch in launches:
            speedup = best if launch is winner else _speedup(launch)
            state, why = _state(launch, speedup, winner, best)
            attributes = {"stage": stage, **_measurements(launch, speedup), "reason": launch.reason or why}
            attributes = {name: value for name, value in attributes.items() if value is not None}
            server = launch.number if launch.sweep is None else launch.sweep
            trials[launch.number] = _trial(
                state,
                speedup.value if speedup else None,
                replace(candidates[server], length=verdict.length(launch)),
                parameters,
                {"launch": launch.number, "status": launch.status, "cause": launch.cause, **attributes},
            )
    return trials


def _without_values(
    result: Result, candidates: Mapping[int, Candidate], parameters: Parameters
) -> dict[int, Trial]:
    """For the numbers of sweeps that are no trials of the result. None of them is a drafter's failure."""
    counted, trials = {trial.number for trial in result.trials}, {}
    for sweep in result.sweeps:
        set_aside = {"status": "set aside", "reason": f"Its sweep was set aside. {sweep.set_aside}"}
        attributes = {
            "stage": "search",
            "sweep": sweep.number,
            **(set_aside if sweep.set_aside else _NOT_COUNTED),
        }
        for number, length in zip(sweep.trials, sweep.lengths, strict=False):
            if number not in counted:
                candidate = replace(candidates[sweep.number], length=length)
                trials[number] = _trial(TrialState.PRUNED, None, candidate, parameters, attributes)
    return trials


def with_one_range(trials: Sequence[Trial]) -> list[Trial]:
    """The dashboard's plots need the same distribution in each trial, and a sweep can go beyond the space."""
    ranges = [
        each for trial in trials if isinstance(each := trial.distributions.get(LENGTH), IntDistribution)
    ]
    widest = {LENGTH: max(ranges, key=lambda each: each.high)} if ranges else {}
    return [
        replace(trial, distributions={**trial.distributions, **widest}) if LENGTH in trial.params else trial
        for trial in trials
    ]


def in_flight(number: int, candidate: Candidate, parameters: Parameters) -> Trial:
    return _trial(TrialState.RUNNING, None, candidate, parameters, {"launch": number, "status": "running"})


def absent(stored: Trial) -> Trial:
    """For a number that the result does not have. What was known of its launch stays."""
    stopped = not stored.state.is_finished() or stored.attributes.get("status") == "interrupted"
    known = {name: value for name, value in stored.attributes.items() if name != "launch"}
    attributes = known | (_INTERRUPTED if stopped and known else _UNUSED)
    return Trial(TrialState.FAIL, None, stored.params, stored.distributions, attributes)


def _trial(
    state: TrialState,
    value: float | None,
    candidate: Candidate,
    parameters: Parameters,
    attributes: Mapping[str, Any],
) -> Trial:
    options = dict(candidate.drafter.options) if candidate.drafter else {}
    # Through JSON, so that the trial equals what is read back.
    stored = json.loads(json.dumps({"candidate": candidate.label, "options": options, **attributes}))
    return Trial(state, value, parameters.values(candidate), parameters.distributions(candidate), stored)


def _speedup(launch: TrialResult) -> Interval | None:
    if verdict.is_unusable(launch):
        return None
    return launch.speedup or (None if launch.speculative_config else EVEN)


def _state(
    launch: TrialResult, speedup: Interval | None, winner: TrialResult | None, best: Interval
) -> tuple[TrialState, str | None]:
    if launch is winner:
        return TrialState.COMPLETE, None
    if verdict.is_unusable(launch):
        return TrialState.FAIL, None
    if launch.status == "pruned":
        return TrialState.PRUNED, None
    if speedup is None:
        return TrialState.PRUNED, "No baseline was measured beside it, so it has no speed-up."
    if winner is None or speedup.value < best.value:
        return TrialState.COMPLETE, None
    # Optuna's constraints would not do: the dashboard's best trial ignores them. Ties go either way.
    if launch.label == winner.label:
        return (
            TrialState.PRUNED,
            f"Another launch of trial {winner.number}'s config. That trial stands for all.",
        )
    if launch.meets_limits is False:
        return TrialState.PRUNED, "It missed the latency limits."
    return TrialState.PRUNED, f"One launch does not show that it is better than trial {winner.number}."


def _measurements(launch: TrialResult, speedup: Interval | None) -> dict[str, Any]:
    accepted = launch.acceptance
    found: dict[str, Any] = {
        "round": launch.round,
        "sweep": launch.sweep,
        "place": launch.place or None,
        "meets_limits": launch.meets_limits,
        "output_check": launch.output_check,
        "acceptance": [round(rate, 3) for rate in accepted.per_position] if accepted else [],
    }
    figures: dict[str, float | None] = {}
    if speedup:
        figures |= {"speedup_low": speedup.low, "speedup_high": speedup.high}
    if accepted:
        figures |= {"mean_accepted_length": accepted.mean_accepted_length, "acceptance_rate": accepted.rate}
    for load in launch.loads[-1:]:
        figures |= {
            "output_tokens_per_s": load.output_tokens_per_s,
            "step_time_ms": load.step_time_ms,
            "step_time_error": load.step_time_error,
            "tokens_per_step": load.tokens_per_step,
        }
        # A swept length's latencies are computed, not observed.
        if launch.sweep is None:
            figures |= {
                "ttft_p50_ms": load.ttft_ms.p50,
                "tpot_p50_ms": load.tpot_ms.p50 if load.tpot_ms else None,
                "e2e_p50_ms": load.e2e_ms.p50,
            }
    return found | {name: round(value, 3) for name, value in figures.items() if value is not None}
