import subprocess
import sys
from dataclasses import replace

import pytest

from benchmarks.search import Search
from spectune.core.candidate import BASELINE, Candidate
from spectune.decide.launch_counts import SAMPLERS, expected_launches
from spectune.decide.parameters import Parameters
from spectune.search_spaces.drafter import Drafter

EAGLE = Drafter("eagle3", "org/eagle", (1, 2, 3, 4, 5, 6, 7))
DFLASH = Drafter("dflash", "org/dflash", (3, 7, 11, 15))
NGRAM = Drafter("ngram", None, (2, 4, 6), options={"prompt_lookup_max": 4})
SPACE = [EAGLE, DFLASH, NGRAM]


def candidates(observations):
    return [observation.candidate for observation in observations]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_starts_with_the_baseline_never_repeats_and_ends_as_forecast(sampler, measure, finish):
    search = Search(SPACE, sampler=sampler)
    launched = candidates(finish(search, measure))
    low, high = expected_launches(SPACE, sampler)
    assert launched[0] == BASELINE
    assert low <= len(launched) - 1 <= high
    assert len(set(launched)) == len(launched)
    assert all(candidate.length in candidate.drafter.lengths for candidate in launched[1:])


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_launches_in_flight_are_not_repeated(sampler):
    search = Search(SPACE, sampler=sampler)
    launched = list(iter(search.ask, None))
    assert len(set(launched)) == len(launched) > len(SPACE)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_resuming_at_any_point_gives_the_same_launches(sampler, measure, finish):
    whole = finish(Search(SPACE, sampler=sampler), measure)
    for done in range(len(whole) + 1):
        resumed = Search(SPACE, sampler=sampler, history=whole[:done])
        assert resumed.ask() == [*candidates(whole), None][done]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_an_empty_space_measures_the_baseline(sampler, measure, finish):
    assert candidates(finish(Search([], sampler=sampler), measure)) == [BASELINE]


def test_drafters_that_differ_only_in_their_server_get_their_own_names():
    twins = [EAGLE, replace(EAGLE, env={"TOKEN": "hush"})]
    names = [Parameters(twins, []).values(Candidate(twin, 1))["draft_eagle3"] for twin in twins]
    assert names == ["org/eagle", "org/eagle (2)"]


@pytest.mark.parametrize("sampler", ["tpe", "random"])
def test_chance_passes_no_drafter_over(sampler, measure, finish):
    space = [EAGLE, *(Drafter("draft_model", f"org/{name}", (3,)) for name in "abc")]
    for seed in range(6):
        launched = candidates(finish(Search(space, sampler, seed=seed), measure))
        assert {candidate.drafter_key for candidate in launched[1:]} == {drafter.key for drafter in space}


def test_the_incumbent_comes_second_and_is_not_explored(measure, finish):
    incumbent = Candidate(Drafter("mtp"), 20)
    launched = candidates(finish(Search([EAGLE], required=[incumbent]), measure))
    assert launched[1] == incumbent
    assert {candidate.drafter.method for candidate in launched[2:]} == {"eagle3"}


def test_searching_is_silent_and_imports_stay_light():
    script = """
import sys
import spectune.decide.launch_counts, spectune.decide.observation
assert "numpy" not in sys.modules
import spectune.decide.speed_model
assert "optuna" not in sys.modules
from spectune.search_spaces.drafter import Drafter
from benchmarks.search import Search
for sampler in spectune.decide.launch_counts.SAMPLERS:
    list(iter(Search([Drafter("mtp", None, (1, 2))], sampler=sampler).ask, None))
assert not {"pandas", "scipy.stats"} & set(sys.modules)
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (0, "", "")
