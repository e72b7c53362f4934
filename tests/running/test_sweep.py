"""Whole studies on the stand-in in which one launch measures every length of a drafter."""

import contextlib
import sqlite3
from dataclasses import replace

import optuna
import pytest

from spectune.output.export import FORMATS, export
from spectune.output.verdict import launches, length, ranked_trials
from spectune.search_spaces.drafter import SCHEDULE_KEY
from tests.stand_in.scenario import Behaviour, Scenario

LENGTHS = [1, 3, 6, 8, 10]
GOOD = Behaviour("draft_model", acceptance=0.75, draft_cost=0.17)
WEAK = Behaviour("ngram", acceptance=0.5, draft_cost=0.15)


def true_speed(study, behaviour, k, streams=1, *, extra_s=0.0):
    step_s = Scenario.read(study.root / "scenario.json").step_s(behaviour, k, streams)
    return sum(behaviour.acceptance**position for position in range(k + 1)) / (step_s + extra_s)


def regret(study, lengths=LENGTHS):
    best = max(true_speed(study, GOOD, k) for k in lengths)
    return 1 - true_speed(study, GOOD, study.exported["speculative-config"]["num_speculative_tokens"]) / best


def sweeps(study):
    return [launch for launch in study.launches if "scheduler-cls" in launch["config"]]


def optuna_study(study):
    return optuna.load_study(study_name=None, storage=f"sqlite:///{study.out}/study.db")


def test_one_launch_measures_every_length_and_static_launches_give_the_answer(study):
    draft = study.draft("good")
    study.set_space({"draft": draft, "lengths": LENGTHS}, {"method": "ngram", "lengths": LENGTHS})
    study.set_scenario(GOOD, WEAK, step_ms=3)
    done = study.run()
    result = study.result

    assert (len(sweeps(study)), result.launches) == (2, len(study.launches))
    assert result.launches == 3 + len(result.confirmation)
    measured = [(trial.speculative_config["method"], length(trial)) for trial in result.trials[1:]]
    assert sorted(measured) == [(method, k) for method in ("draft_model", "ngram") for k in LENGTHS]
    assert [trial.sweep for trial in result.trials] == [None, *[1] * 5, *[6] * 5]
    assert all(0 < trial.loads[0].step_time_error < 0.2 for trial in result.trials[1:])
    assert all((study.out / trial.log).is_file() for trial in result.trials)
    assert (result.predictions, result.untried) == ([], [])
    assert (done.stderr.count(": swept, K="), "waits for" in done.stderr) == (2, False)

    shown = optuna_study(study)
    assert [
        (each.user_attrs["candidate"], each.params["num_speculative_tokens"]) for each in shown.trials
    ] == [(trial.label, length(trial)) for trial in launches(result)]
    assert shown.best_trial.number == result.winner

    assert (result.outcome, result.speculative_config["model"]) == ("gain", draft)
    assert regret(study) < 0.02
    confirming = [launch for launch in study.launches[3:] if launch["config"].get("speculative-config")]
    assert study.exported["speculative-config"] in [
        each["config"]["speculative-config"] for each in confirming
    ]
    assert set(study.exported) == {"model", "speculative-config"}
    assert "by itself" not in export(result, "json")
    for format in FORMATS:
        text = export(result, format, trial=result.trials[-1].number)
        assert "It was not launched by itself" in " ".join(text.replace("#", "").split())
        assert not any(word in text for word in ("scheduler-cls", SCHEDULE_KEY, "PYTHONPATH"))

    assert study.optimize() == result
    assert len(study.launches) == result.launches


@pytest.mark.services
@pytest.mark.parametrize(
    ("trouble", "reason", "tries"),
    [
        ({"fault": "no_sweep_hook"}, "dynamic_sd_lookup", 1),
        ({"fault": "ignores_sweep_hook"}, "did not change K", 1),
        ({"sweep_slowdown": 0.4}, "those of static launches", 2),
    ],
    ids=["no hook", "ignored hook", "misleading times"],
)
def test_static_launches_take_over_from_a_sweep_that_fails_or_misleads(study, trouble, reason, tries):
    lengths = [1, 2, 3, 4, 6, 8]
    study.set_space({"draft": study.draft("good"), "lengths": lengths})
    study.set_scenario(replace(GOOD, **trouble), step_ms=3)
    done = study.run()
    result = study.result

    assert (result.outcome, len(sweeps(study)), result.launches) == ("gain", tries, len(study.launches))
    assert regret(study, lengths) < 0.05
    assert {(trial.sweep, trial.cause) for trial in launches(result)} == {(None, None)}
    notes = [note for note in result.notes if "set aside" in note]
    lines = [line for line in done.stderr.splitlines() if "set aside. " in line]
    for sweep, note, said in zip(result.sweeps, notes, lines, strict=True):
        assert all(words in note for words in (reason, "static launches took over", sweep.log))
        assert all(words in said for words in (reason, str(study.out / sweep.log)))
    assert "FAIL" not in {trial.state.name for trial in optuna_study(study).trials}
    launched = [length(trial) for trial in result.trials[1:]]
    assert sorted([*launched, *(k for each in result.untried for k in each.lengths)]) == lengths


@pytest.mark.services
@pytest.mark.parametrize(("arguments", "tried"), [([], 1), (["--no-sweep"], 0)], ids=["no hook", "no sweep"])
def test_without_a_sweep_each_length_is_launched_by_itself(study, arguments, tried):
    study.set_space({"method": "ngram", "lengths": [1, 8]})
    study.set_scenario(
        Behaviour("ngram", acceptance=0.95, draft_cost=0, fault="no_sweep_hook"), reply_tokens=16
    )
    result = study.search(*arguments)
    assert len(sweeps(study)) == sum("static launches took over" in note for note in result.notes) == tried
    assert result.launches - tried == len(result.trials) > 1
    assert {trial.sweep for trial in result.trials} == {None}


@pytest.mark.services
def test_lengths_beyond_the_default_are_swept_while_speed_rises(study):
    study.set_space({"draft": study.draft("good")})
    study.set_scenario(Behaviour("draft_model", acceptance=0.95, draft_cost=0.01), reply_tokens=96)
    result = study.optimize()
    assert len(result.sweeps) > 1
    assert result.speculative_config["num_speculative_tokens"] > max(result.sweeps[0].lengths)
    labels = [trial.label for trial in ranked_trials(result)]
    assert len(set(labels)) == len(labels) < len(result.trials)
    assert len({each.distributions["num_speculative_tokens"] for each in optuna_study(study).trials}) == 1


@pytest.mark.services
def test_a_schedule_changes_length_where_the_step_times_cross(study):
    drafter = Behaviour("draft_model", acceptance=0.8, draft_cost=0.02)
    study.set_space({"draft": study.draft("good"), "lengths": [1, 7]})
    study.set_scenario(drafter, token_cost=0.1, step_ms=5, reply_tokens=64)
    result = study.search("--concurrency", "1,32")

    [schedule] = filter(None, ((trial.speculative_config or {}).get(SCHEDULE_KEY) for trial in result.trials))
    assert [k for *_, k in schedule][:2] == [7, 1]
    crossing = max(
        n for n in range(1, 33) if true_speed(study, drafter, 7, n) > true_speed(study, drafter, 1, n)
    )
    assert crossing / 2 <= schedule[0][1] <= crossing * 2


@pytest.mark.services
def test_where_prefill_takes_most_of_the_time_the_sweep_picks_what_static_launches_pick(study):
    drafter, lengths = Behaviour("draft_model", acceptance=0.8, draft_cost=0.05), [2, 8, 12]
    prefill_ms = 300
    study.set_space({"draft": study.draft("good"), "lengths": lengths})
    study.set_scenario(drafter, step_ms=8, token_cost=0.02, prefill_ms_per_1000_tokens=prefill_ms)
    prompts = study.write_prompts({"prompt": f"{n}: " + "why so? " * 24} for n in range(800))

    def fastest(name, *arguments):
        study.out = study.root / name
        result = study.search("--profile", prompts, "--concurrency", "32", *arguments)
        return next(trial for trial in ranked_trials(result) if trial.speculative_config)

    swept, static = fastest("swept"), fastest("static", "--sampler", "grid")
    assert (swept.sweep, static.sweep) == (1, None)
    assert length(swept) == length(static) == 2

    with contextlib.closing(sqlite3.connect(study.out / "study.db")) as database:
        query = "SELECT 1.0 * SUM(prompt_tokens) / SUM(output_tokens) FROM spectune_samples"
        [(prompt_tokens_per_output,)] = database.execute(query)
    [load] = static.loads
    computed_per_s = load.output_tokens_per_s * prompt_tokens_per_output * (1 - load.prefix_cache_hit_rate)
    assert computed_per_s * prefill_ms / 1e6 > 0.5
    # Prefills then add at least a step's time to each step, if they are spread over the steps.
    spread_s = Scenario.read(study.root / "scenario.json").step_s(drafter, 2, 32)
    assert max(lengths, key=lambda k: true_speed(study, drafter, k, 32, extra_s=spread_s)) > 2
