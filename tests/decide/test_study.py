import subprocess
import sys
from dataclasses import replace

import optuna
import pytest
from optuna.trial import TrialState

from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.launch_counts import SAMPLERS, expected_launches
from spectune.decide.observation import Observation
from spectune.decide.study import Search
from spectune.errors import InputError
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter

EAGLE = Drafter("eagle3", "org/eagle", (1, 2, 3, 4, 5, 6, 7))
DFLASH = Drafter("dflash", "org/dflash", (3, 7, 11, 15))
NGRAM = Drafter("ngram", None, (2, 4, 6), options={"prompt_lookup_max": 4})
SPACE = [EAGLE, DFLASH, NGRAM]


@pytest.fixture
def storage():
    return optuna.storages.InMemoryStorage()


def candidates(observations):
    return [observation.candidate for observation in observations]


def states(search):
    return [trial.state for trial in search.study.trials]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_starts_with_the_baseline_never_repeats_and_ends_as_forecast(sampler, measure, finish):
    search = Search(None, "s", SPACE, sampler=sampler)
    launched = candidates(finish(search, measure))
    low, high = expected_launches(SPACE, sampler)
    assert launched[0] == BASELINE
    assert low <= len(launched) - 1 <= high
    assert len(set(launched)) == len(launched) == len(search.study.trials)
    for candidate, trial in zip(launched[1:], search.study.trials[1:], strict=True):
        method = candidate.drafter.method
        assert candidate.length in candidate.drafter.lengths
        assert trial.params == {
            "method": method,
            f"draft_{method}": candidate.drafter.draft or "prompt_lookup_max=4",
            "num_speculative_tokens": candidate.length,
        }
        assert trial.user_attrs["options"] == candidate.drafter.options


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_launches_in_flight_are_not_repeated(sampler):
    search = Search(None, "s", SPACE, sampler=sampler)
    launched = list(iter(search.ask, None))
    assert len(set(launched)) == len(launched) > len(SPACE)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_resuming_at_any_point_gives_the_same_launches(sampler, measure, finish):
    whole = finish(Search(None, "s", SPACE, sampler=sampler), measure)
    for done in range(len(whole) + 1):
        resumed = Search(None, "s", SPACE, sampler=sampler, history=whole[:done])
        assert resumed.ask() == [*candidates(whole), None][done]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_an_empty_space_measures_the_baseline(sampler, measure, finish):
    assert candidates(finish(Search(None, "s", [], sampler=sampler), measure)) == [BASELINE]


def test_drafters_that_differ_only_in_their_server_get_their_own_names(measure, finish):
    search = Search(None, "s", [EAGLE, replace(EAGLE, env={"TOKEN": "hush"})])
    finish(search, measure)
    assert {t.params["draft_eagle3"] for t in search.study.trials[1:]} == {"org/eagle", "org/eagle (2)"}
    assert "hush" not in repr(search.study.trials)


def test_an_unknown_sampler_is_refused():
    with pytest.raises(InputError, match="guided, tpe, random, grid"):
        Search(None, "s", SPACE, sampler="cmaes")


def test_the_incumbent_comes_second_and_is_not_explored(measure, finish):
    incumbent = Candidate(Drafter("mtp"), 20)
    launched = candidates(finish(Search(None, "s", [EAGLE], required=[incumbent]), measure))
    assert launched[1] == incumbent
    assert {candidate.drafter.method for candidate in launched[2:]} == {"eagle3"}


def test_a_candidate_required_later_is_launched_once(measure, finish):
    search = Search(None, "s", SPACE)
    finish(search, measure)
    schedule = Candidate(EAGLE.with_options({SCHEDULE_KEY: [[1, 8, 5], [9, 64, 1]]}), 5)
    search.require(schedule)
    search.require(schedule)
    assert candidates(finish(search, measure)) == [schedule]
    trial = search.study.trials[-1]
    assert trial.params["draft_eagle3"] == "org/eagle"
    assert trial.user_attrs["options"] == schedule.drafter.options


@pytest.mark.parametrize(
    ("status", "state", "value"),
    [
        ("complete", TrialState.COMPLETE, 500),
        ("pruned", TrialState.PRUNED, 500),
        ("rejected", TrialState.FAIL, None),
        ("failed", TrialState.FAIL, None),
    ],
)
def test_told_and_seeded_trials_are_alike(status, state, value, measure):
    search = Search(None, "s", SPACE, objective="goodput")
    observation = measure(search.ask(), status=status, score=500, attributes={"ttft_ms": 12})
    told = search.tell(observation)
    [seeded] = Search(None, "s", SPACE, history=[observation]).study.trials
    assert (told.state, told.value) == (seeded.state, seeded.value) == (state, value)
    assert (told.params, told.user_attrs) == (seeded.params, seeded.user_attrs)
    assert told.user_attrs["ttft_ms"] == 12
    assert search.study.metric_names == ["goodput"]


def test_resume_finishes_what_was_measured_and_relaunches_what_was_not(tmp_path, measure):
    url = f"sqlite:///{tmp_path}/study.db"
    killed = Search(url, "s", SPACE)
    baseline, measured, lost = killed.ask(), killed.ask(), killed.ask()
    killed.tell(measure(baseline))
    killed.study.enqueue_trial({"method": "ngram"})
    history = [measure(baseline), measure(measured)]
    for _ in range(2):
        resumed = Search(url, "s", SPACE, history=history)
        assert states(resumed) == [TrialState.COMPLETE] * 2 + [TrialState.FAIL] * 2
    assert resumed.study.trials[1].value == history[1].score
    assert resumed.ask().drafter == lost.drafter
    assert resumed.study.trials[-1].params["method"] == lost.drafter.method


def test_a_failure_left_out_of_history_is_launched_again(storage, measure):
    search = Search(storage, "s", [EAGLE])
    search.tell(measure(search.ask()))
    failed = search.ask()
    search.tell(Observation(failed, "failed", cause="missing_package"))
    assert search.ask() is None
    assert Search(storage, "s", [EAGLE], history=[measure(BASELINE)]).ask() == failed


def test_a_changed_space_is_a_new_study_seeded_with_all_history(storage, measure, finish):
    first = Search(storage, "s", [EAGLE, DFLASH])
    history = finish(first, measure)
    second = Search(storage, "s", [EAGLE, NGRAM], history=history)
    assert second.study.study_name != first.study.study_name
    assert [t.value for t in second.study.trials] == [o.score for o in history]
    assert second.ask().drafter == NGRAM


def test_close_ends_trials_in_flight():
    search = Search(None, "s", SPACE)
    search.ask()
    search.ask()
    search.close()
    assert states(search) == [TrialState.FAIL] * 2


def test_optuna_can_compute_importances_and_plots(measure, finish):
    search = Search(None, "s", SPACE, sampler="grid")
    finish(search, measure)
    importances = optuna.importance.get_param_importances(
        search.study, evaluator=optuna.importance.PedAnovaImportanceEvaluator()
    )
    assert {"method", "num_speculative_tokens"} <= set(importances)
    assert len(optuna.visualization.plot_slice(search.study).data) == 5


def test_searching_is_silent_and_imports_stay_light():
    script = """
import sys
import spectune.decide.launch_counts, spectune.decide.observation
assert "numpy" not in sys.modules
import spectune.decide.speed_model
assert "optuna" not in sys.modules
from spectune.decide.study import Drafter, Search
for sampler in spectune.decide.launch_counts.SAMPLERS:
    list(iter(Search(None, "s", [Drafter("mtp", None, (1, 2))], sampler=sampler).ask, None))
assert not {"pandas", "scipy.stats"} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
