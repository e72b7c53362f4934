"""When a study sweeps, and what it makes of a sweep, on the simulated machine."""

from dataclasses import replace

import pytest

from benchmarks.simulated_sweeps import Drafting
from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import Cause
from spectune.decide.evidence import Evidence
from spectune.decide.schedules import propose_schedule
from spectune.profiles.profile import Load
from spectune.search_spaces.drafter import SCHEDULE_KEY, Drafter
from tests.decide.test_steps import corrupts, fails, fresh, slowed, when, with_runs
from tests.simulated_space import SimulatedSpace
from tests.simulated_study import Machine

LENGTHS = (1, 2, 3, 4, 5)


def drafting(method, first=0.8, free=3, jump=1.0):
    """Verifying is almost free up to a length, which is therefore the best."""
    return Drafting(method, lambda k: 1.1 + jump * (k > free), 0.05, 0.03, first)


MTP, EAGLE = drafting("mtp"), drafting("eagle3", first=0.6)


@pytest.fixture(autouse=True)
def little_patience(monkeypatch):
    monkeypatch.setattr("tests.simulated_steps.PATIENCE_S", 15)


def study_of(*space, **fields):
    return SimulatedSpace(0, space=list(space), **{"longest": 5, "conversations": 200, **fields})


def at(length, method="mtp"):
    return Candidate(Drafter(method), length)


def searched(study):
    """Each speculative launch of the search: its method, and its length or those of its sweep."""
    return [
        (
            each.candidate.drafter.method,
            each.measurement.sweep.lengths if each.is_sweep else each.candidate.length,
        )
        for each in study.launches
        if each.candidate.drafter and not each.is_fresh
    ]


def is_sweep(request):
    return bool(request.lengths)


def slowed_sweep(factor, which=is_sweep):
    def slow(measurement):
        [load] = measurement.sweep.loads
        load = replace(load, slices=tuple(replace(each, ms=factor * each.ms) for each in load.slices))
        return replace(slowed(factor)(measurement), sweep=replace(measurement.sweep, loads=(load,)))

    return when(which, slow)


def test_each_drafter_is_swept_once_and_the_best_length_is_confirmed_by_itself():
    study = study_of(EAGLE, MTP)
    answer = study.run()
    assert searched(study) == [("eagle3", LENGTHS), ("mtp", LENGTHS)]
    assert (answer.candidate, answer.outcome, set(fresh(study))) == (at(3), "gain", {at(3), BASELINE})
    assert not any(each.is_sweep for each in study.launches if each.is_fresh)
    numbers = [each.launch.number for each in study.evidence.judged]
    assert sorted(numbers) == list(range(len(study.launches) + 2 * (len(LENGTHS) - 1)))
    count = len(study.launches)
    assert (study.run().candidate, len(study.launches)) == (at(3), count)


def test_no_gain_waits_for_a_static_launch_to_bear_the_sweep_out():
    study = study_of(drafting("mtp", free=0, jump=3))
    assert study.run().outcome == "no_gain"
    assert any(candidate.drafter for candidate in fresh(study))


@pytest.mark.parametrize("incumbent", [None, at(3)])
def test_a_sweep_that_is_set_aside_with_no_time_left_settles_nothing(incumbent):
    study = study_of(MTP, incumbent=incumbent)
    study.run()
    study.question = replace(study.question, may_sweep=lambda _: False)
    assert study.run(seconds=1).outcome == "inconclusive"


def test_a_disturbed_launch_does_not_bear_a_sweep_out():
    study = study_of(MTP)
    study.run()
    assert study.evidence.sweeps_are_borne_out
    stall = with_runs(disturbance="a stream stalled")
    disturbed = (
        replace(each, measurement=stall(each.measurement)) if each.is_fresh else each
        for each in study.launches
    )
    assert not Evidence(study.question, tuple(disturbed)).sweeps_are_borne_out


def test_a_sweep_still_counts_once_its_answer_is_the_incumbent():
    study = study_of(MTP, incumbent=at(1))
    assert study.run().candidate == at(3)
    study.question = replace(study.question, incumbent=at(3))
    assert (study.run().candidate, study.evidence.sweeps_set_aside) == (at(3), {})
    assert searched(study) == [("mtp", 1), ("mtp", LENGTHS), ("mtp", 3)]


def test_lengths_that_a_wider_space_adds_are_swept():
    study = study_of(MTP)
    wide = study.question
    study.question = replace(wide, drafters=(replace(wide.drafters[0], lengths=(1, 2, 3)),))
    study.run()
    study.question = wide
    assert study.run().candidate == at(3)
    assert {3, 4, 5} <= set(searched(study)[1][1])


@pytest.mark.parametrize("factor", [0.5, 3.0])
def test_a_sweep_that_static_launches_contradict_is_set_aside(factor):
    study = study_of(MTP, spoil=slowed_sweep(factor))
    assert study.run().candidate == at(3)
    assert ["times as long" in each.reason for each in study.evidence.sweeps_set_aside.values()] == [True] * 2
    assert not any(map(study.evidence.is_swept, study.evidence.search))


def test_a_sweep_that_met_a_slow_spell_is_made_again_in_place_of_static_launches():
    def is_first_sweep(request):
        return is_sweep(request) and not any(each.is_sweep for each in study.launches)

    study = study_of(MTP, spoil=slowed_sweep(1.3, is_first_sweep))
    answer = study.run()
    assert (answer.candidate, answer.outcome, len(study.evidence.sweeps_set_aside)) == (at(3), "gain", 1)
    assert searched(study) == [("mtp", LENGTHS)] * 2


def test_one_slow_spell_over_a_sweep_and_its_longer_one_leaves_a_second_try():
    def is_early_sweep(request):
        return is_sweep(request) and sum(each.is_sweep for each in study.launches) < 2

    space = drafting("mtp", first=0.9, free=5, jump=2)
    study = study_of(space, spare_lengths=tuple(range(6, 11)), spoil=slowed_sweep(1.3, is_early_sweep))
    assert (study.run().candidate, len(study.evidence.sweeps_set_aside)) == (at(5), 2)
    assert all(isinstance(lengths, tuple) for _, lengths in searched(study))


def test_a_failed_sweep_holds_nothing_against_the_drafter_and_ends_sweeping():
    study = study_of(MTP, EAGLE, spoil=when(is_sweep, fails(Cause.CRASH_AT_START)))
    assert (study.run().candidate, study.evidence.faults) == (at(3), [])
    assert sum(each.is_sweep for each in study.launches) == 1


@pytest.mark.parametrize(
    ("is_wrong", "expected"), [(is_sweep, at(3)), (lambda request: request.candidate == at(5), BASELINE)]
)
def test_wrong_output_in_a_sweep_is_checked_at_its_longest_length_alone(is_wrong, expected):
    study = study_of(MTP, spoil=when(is_wrong, corrupts))
    assert study.run().candidate == expected
    assert searched(study)[:2] == [("mtp", LENGTHS), ("mtp", 5)]


@pytest.mark.parametrize(("free", "sweeps"), [(3, 1), (7, 2)])
def test_longer_lengths_are_swept_only_while_speed_rises(free, sweeps):
    study = study_of(drafting("mtp", first=0.9, free=free), spare_lengths=tuple(range(6, 21)))
    assert (study.run().candidate, len(searched(study))) == (at(free), sweeps)
    assert max(searched(study)[-1][1]) == 5 * sweeps


@pytest.mark.parametrize(("length", "outcome"), [(1, "gain"), (3, "no_gain")])
def test_an_incumbent_keeps_its_own_launch_beside_a_sweep_of_its_drafter(length, outcome):
    study = study_of(MTP, incumbent=at(length))
    answer = study.run()
    assert (answer.candidate, answer.outcome) == (at(3), outcome)
    assert searched(study) == [("mtp", length), ("mtp", LENGTHS)]
    assert not study.evidence.is_swept(at(length))


def test_two_gpu_groups_sweep_side_by_side_and_their_difference_sets_nothing_aside():
    study = study_of(MTP, EAGLE, drafting("draft_model", first=0.5), machine=Machine(gpus=(1.0, 1.04)))
    assert (study.run().candidate, study.evidence.sweeps_set_aside) == (at(3), {})
    assert sorted(searched(study)) == [(method, LENGTHS) for method in ("draft_model", "eagle3", "mtp")]
    assert {each.place for each in study.launches if each.is_sweep} == {"A", "B"}


def test_the_next_best_length_is_confirmed_when_the_best_crashes():
    study = study_of(
        MTP, spoil=when(lambda request: request.candidate == at(3), fails(Cause.CRASH_UNDER_LOAD))
    )
    answer = study.run()
    assert (answer.candidate, answer.outcome, searched(study)) == (at(2), "gain", [("mtp", LENGTHS)])


@pytest.mark.parametrize("free", [5, 11])
def test_a_block_drafter_is_first_launched_just_before_the_jump_that_a_sweep_showed(free):
    block = replace(drafting("dflash", first=0.93, free=free, jump=2), token_cost=0)
    study = study_of(block, drafting("mtp", first=0.7, free=free, jump=2), longest=15)
    assert study.run().candidate == at(free, "dflash")
    assert searched(study)[:2] == [("mtp", tuple(range(1, 16))), ("dflash", free)]


@pytest.mark.parametrize(("best_at_8", "last_batch_size"), [(4, 11), (2, 2)])
def test_a_schedule_changes_its_length_where_step_times_between_the_loads_do(best_at_8, last_batch_size):
    def at_streams(streams, free):
        study = study_of(drafting("mtp", free=free))
        study.run()
        baseline, swept = study.launches[:2]
        runs = [replace(each.measurement.runs[0], load=Load(streams)) for each in (baseline, swept)]
        return study, runs, replace(swept.measurement.sweep.loads[0], streams=streams)

    (study, low_runs, low), (_, high_runs, high) = at_streams(1, 4), at_streams(16, 2)
    between = replace(at_streams(8, best_at_8)[2], replies=())
    baseline, swept = launches = study.launches[:2]
    baseline.measurement.runs, swept.measurement.runs = map(list, zip(low_runs, high_runs, strict=True))
    swept.measurement.sweep = replace(swept.measurement.sweep, loads=(low, high), between=(between,))
    question = replace(study.question, loads=(Load(1), Load(16)), schedulable=study.question.drafters)
    # Copies, since what follows from a launch is cached.
    schedule = propose_schedule(Evidence(question, tuple(map(replace, launches))))
    ranges = [[1, last_batch_size, 4], [last_batch_size + 1, 4096, 2]]
    assert schedule.speculative_config[SCHEDULE_KEY] == ranges
    narrow = (replace(question.drafters[0], lengths=(1, 2, 3)),)
    question = replace(question, drafters=narrow, allows=lambda candidate: candidate.length <= 3)
    assert propose_schedule(Evidence(question, tuple(map(replace, launches)))).length == 3
