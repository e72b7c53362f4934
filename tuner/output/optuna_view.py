"""Observations as Optuna trials."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from spectune.core.candidate import Candidate
from spectune.decide.observation import Observation
from spectune.decide.parameters import Parameters, digest

# A rejected launch is FAIL, so that Optuna never takes it for the best trial.
STATES = {
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "rejected": TrialState.FAIL,
    "failed": TrialState.FAIL,
}


def identity(candidate: Candidate) -> dict[str, Any]:
    """The user attributes of a trial from its start. The key is hashed because it holds the environment."""
    options = dict(candidate.drafter.options) if candidate.drafter else {}
    return {"candidate": candidate.label, "candidate_id": digest(candidate.key), "options": options}


def _outcome(observation: Observation) -> dict[str, Any]:
    return {
        "acceptance": [round(rate, 3) for rate in observation.acceptance],
        **observation.attributes,
        **identity(observation.candidate),
        "status": observation.status,
        "cause": observation.cause,
    }


def finish(trial: optuna.Trial, observation: Observation) -> FrozenTrial:
    known = trial.user_attrs
    for name, value in _outcome(observation).items():
        if name not in known or known[name] != value:
            trial.set_user_attr(name, value)
    if observation.status == "pruned" and observation.score is not None:
        trial.report(observation.score, step=0)
    value = observation.score if observation.status == "complete" else None
    return trial.study.tell(trial, value, STATES[observation.status])


def abandon(trial: optuna.Trial) -> None:
    trial.set_user_attr("status", "interrupted")
    trial.study.tell(trial, state=TrialState.FAIL)


def reconcile(study: optuna.Study, parameters: Parameters, history: Sequence[Observation]) -> None:
    """Give each launch of `history` one finished trial, and end the trials that a killed run left open."""
    for _ in study.get_trials(deepcopy=False, states=[TrialState.WAITING]):
        abandon(study.ask())
    recorded: Counter[tuple[Any, ...]] = Counter()
    unfinished = []
    for trial in study.get_trials(deepcopy=False):
        if trial.state.is_finished():
            recorded[_signature(trial.user_attrs)] += 1
        else:
            unfinished.append(optuna.Trial(study, trial._trial_id))

    for observation in history:
        attributes = _outcome(observation)
        signature = _signature(attributes)
        left = next(
            (t for t in unfinished if t.user_attrs.get("candidate_id") == attributes["candidate_id"]), None
        )
        if recorded[signature]:
            recorded[signature] -= 1
        elif left:
            unfinished.remove(left)
            finish(left, observation)
        else:
            state = STATES[observation.status]
            study.add_trial(
                optuna.create_trial(
                    state=state,
                    value=None if state == TrialState.FAIL else observation.score,
                    params=parameters.values(observation.candidate),
                    distributions=parameters.distributions(observation.candidate),
                    user_attrs=attributes,
                )
            )
    for left in unfinished:
        abandon(left)


def _signature(attributes: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(attributes.get(name) for name in ("candidate_id", "status", "cause"))
