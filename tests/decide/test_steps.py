"""The rules of a study, on the simulated machine."""

from dataclasses import replace

import pytest

from spectune.core.candidate import BASELINE, Candidate
from spectune.core.causes import Cause
from spectune.core.goal import Goal
from spectune.core.measurement import Failure, Measurement, ReplyScore
from spectune.decide.contest import Contest
from spectune.decide.steps import NoAnswer
from spectune.profiles.profile import LatencyLimit
from spectune.search_spaces.drafter import SCHEDULE_KEY
from tests.simulated import candidate
from tests.simulated_study import Machine, SimulatedStudy

A, A5, A6, B = candidate("a"), candidate("a", 5), candidate("a", 6), candidate("b")
CORRUPT = [ReplyScore(number, 0, 0.0, 60, 5.0, 30, -3.0) for number in range(3)]


def fresh(study):
    return [launch.candidate for launch in study.launches if launch.is_fresh]


def when(condition, change):
    return lambda request, measurement: change(measurement) if condition(request) else None


def afresh(*which):
    return lambda request: request.is_fresh and request.candidate in which


def fails(cause):
    return lambda measurement: Measurement(failure=Failure(cause, "so"), began_at=measurement.began_at)


def corrupts(measurement):
    return replace(measurement, scores=CORRUPT)


def with_runs(**changes):
    return lambda measurement: replace(
        measurement, runs=[replace(run, **changes) for run in measurement.runs]
    )


def with_samples(change):
    return lambda each: with_runs(samples=tuple(map(change, each.runs[0].samples)))(each)


def slowed(factor):
    return with_samples(lambda s: replace(s, ttft_ms=s.ttft_ms * factor, e2e_ms=s.e2e_ms * factor))


def test_a_large_gain_takes_one_pair_on_other_prompts_and_a_resume_takes_none():
    study = SimulatedStudy(0, {A: 2.0})
    answer = study.run()
    assert (answer.candidate, answer.outcome, fresh(study)) == (A, "gain", [A, BASELINE])
    searched, _, first, second = (
        [s.conversation for s in each.measurement.samples] for each in study.launches
    )
    assert first == second
    assert not set(first) & set(searched)
    assert (study.run(), len(study.launches)) == (answer, 4)


def test_a_clear_loser_costs_only_a_second_baseline():
    study = SimulatedStudy(0, {A: 0.5})
    assert (study.run().outcome, fresh(study)) == ("no_gain", [BASELINE])


def test_pairs_take_turns_in_their_order_and_in_their_prompts():
    study = SimulatedStudy(1, {A: 1.15}, Machine(noise=0.05))
    study.run()
    assert sorted(c.label for c in fresh(study)[:4:2]) == ["baseline", A.label]
    openings = [launch.measurement.samples[0].conversation for launch in study.launches[2::2]]
    assert len(set(openings)) == len(openings) > 1


def test_a_run_makes_at_most_eight_pairs_and_the_next_adds_to_them():
    studies = [SimulatedStudy(seed, {A: 1.09}, Machine(noise=0.08)) for seed in range(20)]
    unsettled = [study for study in studies if study.run().outcome == "inconclusive"]
    assert max(len(fresh(study)) for study in studies) == 16
    assert any(len(fresh(study)) < 16 for study in unsettled)
    before = [len(study.launches) for study in unsettled]
    assert "gain" in [study.run().outcome for study in unsettled]
    assert all(len(study.launches) > count for study, count in zip(unsettled, before, strict=True))
    assert max(len(fresh(study)) for study in unsettled) > 16


def test_gpu_groups_confirm_side_by_side_and_their_difference_cancels():
    study = SimulatedStudy(0, {A: 1.12}, Machine(gpus=(1.0, 1.3)))
    assert study.run().outcome == "gain"
    contest = Contest(study.evidence, A, BASELINE)
    assert contest.speedup.value == pytest.approx(1.12, rel=0.03)
    assert {own.place for own, _ in contest.pairs} == {"A", "B"}
    starts = [launch.measurement.began_at for launch in study.launches if launch.is_fresh]
    assert len(set(starts)) < len(starts)


def test_a_loser_on_another_gpu_is_measured_again():
    def outcome(gpus):
        study = SimulatedStudy(3, {B: 0.5, A: 1.0}, Machine(noise=0.001, gpus=gpus))
        study.spoil = when(lambda request: request.candidate == A and not request.is_fresh, slowed(1.06))
        return study.run().outcome, A in fresh(study)

    assert (outcome((1.0,)), outcome((1.0, 1.0, 1.0))) == (("no_gain", False), ("no_gain", True))


def test_close_drafters_meet_and_the_truly_faster_one_wins():
    lucky = when(lambda request: request.candidate == B and not request.is_fresh, slowed(0.88))
    study = SimulatedStudy(0, {A: 2.0, B: 1.85}, spoil=lucky)
    assert study.run().candidate == A
    assert fresh(study)[0] == B
    assert study.evidence.pairs(A, B)


@pytest.mark.parametrize(("other", "launches"), [(1.98, 3), (1.7, 2)])
def test_two_lengths_of_one_drafter_meet_once_if_they_are_close(other, launches):
    study = SimulatedStudy(0, {A: 2.0, A5: other})
    assert (study.run().outcome, len(fresh(study))) == ("gain", launches)


@pytest.mark.parametrize("condition", [afresh(A6), lambda request: request.candidate == A5])
def test_wrong_output_at_one_length_rules_out_the_others(condition):
    study = SimulatedStudy(0, {A: 2.2, A5: 1.5, A6: 2.8, B: 1.6}, spoil=when(condition, corrupts))
    assert study.run().candidate == B
    assert study.evidence.search[A].status == "rejected"
    assert "at K=" in study.evidence.search[A].reason


def test_wrong_output_is_remembered_when_the_space_leaves_that_length_out():
    study = SimulatedStudy(0, {A: 2.0, A5: 2.0}, spoil=when(lambda request: request.candidate == A, corrupts))
    study.run()
    narrowed = (replace(A.drafter, lengths=(5,)),)
    study.question = replace(study.question, drafters=narrowed, allows=lambda c: c != A)
    assert (study.run().candidate, len(study.launches)) == (BASELINE, 2)


def test_a_schedule_is_of_its_drafters_family():
    assert Candidate(A.drafter.with_options({SCHEDULE_KEY: [[1, 8, 3]]}), 3).family == A5.family != B.family


def test_nominees_that_crash_use_up_nobodys_turn():
    crashing = [candidate(f"d{n}") for n in range(10)]
    spoil = when(afresh(*crashing), fails(Cause.CRASH_UNDER_LOAD))
    study = SimulatedStudy(0, {**dict.fromkeys(crashing, 3.0), B: 1.8}, spoil=spoil)
    answer = study.run()
    assert (answer.candidate, answer.outcome) == (B, "gain")
    assert study.evidence.search[crashing[0]].status == "failed"


@pytest.mark.parametrize(("pause_s", "launched"), [(60, [A, BASELINE]), (7200, [A, BASELINE, A])])
def test_launches_far_apart_in_time_are_no_pair(pause_s, launched):
    study = SimulatedStudy(0, {A: 2.0})
    study.run()
    half = study.launches[2].measurement
    del study.launches[3:]
    study.clock = half.began_at + half.duration_s + pause_s
    assert (study.run().outcome, fresh(study)) == ("gain", launched)


def test_a_loser_that_was_disturbed_is_measured_again():
    def stalls(measurement):
        return with_runs(disturbance="a stream stalled")(slowed(5)(measurement))

    study = SimulatedStudy(0, {A: 2.6}, spoil=when(lambda r: r.candidate == A and not r.is_fresh, stalls))
    assert study.run().candidate == A


def test_a_saturated_client_never_gives_no_gain():
    spoil = when(lambda request: True, with_runs(client_saturated=True))
    study = SimulatedStudy(0, {A: 1.0}, spoil=spoil)
    answer = study.run()
    assert (answer.outcome, len(fresh(study))) == ("inconclusive", 6)
    assert "saturated" in answer.unsettled[0]


def test_a_speedup_beyond_the_tokens_per_step_needs_more_pairs():
    study = SimulatedStudy(0, {A: 1.3}, spoil=when(lambda request: request.candidate == BASELINE, slowed(2)))
    study.run()
    assert len(study.evidence.pairs(A, BASELINE)) == 3


@pytest.mark.parametrize(("speedup", "outcome"), [(0.5, "inconclusive"), (3.0, "gain")])
def test_too_few_prompts_never_give_no_gain(speedup, outcome):
    answer = SimulatedStudy(0, {A: speedup}, conversations=7).run()
    assert answer.outcome == outcome
    assert outcome == "gain" or "7 of the 8" in answer.unsettled[0]


def test_a_winner_that_cannot_be_checked_is_not_the_answer():
    def unchecked(measurement):
        return replace(measurement, scores=[], scoring_error="HTTP 500")

    study = SimulatedStudy(0, {A: 2.0}, spoil=when(lambda request: request.candidate == A, unchecked))
    answer = study.run()
    assert (answer.candidate, answer.outcome, len(fresh(study))) == (BASELINE, "inconclusive", 2)
    assert "HTTP 500" in answer.unsettled[0]
    study.spoil = None
    assert study.run().candidate == A


def test_without_time_to_confirm_what_the_user_has_stays():
    study = SimulatedStudy(0, {A: 2.0})
    answer = study.run(seconds=600)
    assert (answer.candidate, answer.outcome, answer.challenger.own) == (BASELINE, "inconclusive", A)
    assert "budget" in answer.unsettled[0]


@pytest.mark.parametrize(
    ("cause", "launches"), [(Cause.DISK_FULL, 1), (Cause.WORKER_LOST, 2), (Cause.OUT_OF_TIME, 1)]
)
def test_trouble_that_is_not_the_nominees_ends_confirmation_and_is_not_held_against_it(cause, launches):
    study = SimulatedStudy(0, {A: 2.0}, spoil=when(afresh(A), fails(cause)))
    assert (study.run().outcome, len(fresh(study))) == ("inconclusive", launches)
    assert study.evidence.search[A].status == "complete"


def test_a_baseline_that_fails_afresh_leaves_the_study_open():
    study = SimulatedStudy(0, {A: 2.0}, spoil=when(afresh(BASELINE), fails(Cause.CRASH_AT_START)))
    answer = study.run()
    assert (answer.outcome, fresh(study)) == ("inconclusive", [A, BASELINE])
    assert "baseline failed" in answer.unsettled[0]


@pytest.mark.parametrize(("cause", "launches"), [(Cause.DISK_FULL, 2), (Cause.NODE_LOST, 4)])
def test_an_incumbent_that_the_machine_fails_gives_no_answer(cause, launches):
    study = SimulatedStudy(0, {A: 2.0}, incumbent=A, spoil=when(lambda r: r.candidate == A, fails(cause)))
    assert isinstance(study.run(), NoAnswer)
    assert len(study.launches) == launches


@pytest.mark.parametrize(
    ("incumbent", "other", "expected", "outcome"),
    [(2.0, 1.9, A, "no_gain"), (1.5, 2.0, B, "gain"), (0.7, 0.8, BASELINE, "gain"), (0.7, 1.3, B, "gain")],
)
def test_the_incumbent_stays_unless_clearly_beaten(incumbent, other, expected, outcome):
    study = SimulatedStudy(0, {A: incumbent, B: other}, incumbent=A)
    answer = study.run()
    assert (answer.candidate, answer.outcome) == (expected, outcome)
    assert expected == BASELINE or study.evidence.pairs(expected, BASELINE)


def test_an_incumbent_that_corrupts_afresh_is_not_kept():
    study = SimulatedStudy(0, {A: 2.0}, incumbent=A, spoil=when(afresh(A), corrupts))
    assert study.run().candidate == BASELINE


@pytest.mark.parametrize(("crashes", "expected"), [(1, A), (2, BASELINE)])
def test_an_incumbent_is_not_dropped_for_one_crash(crashes, expected):
    left = iter(range(crashes))
    spoil = when(
        lambda request: afresh(A)(request) and next(left, None) is not None, fails(Cause.START_TIMEOUT)
    )
    answer = SimulatedStudy(0, {A: 2.0, B: 0.5}, incumbent=A, spoil=spoil).run()
    assert (answer.candidate, answer.outcome) == (expected, "no_gain")


def test_an_incumbent_that_could_not_be_checked_is_tried_again_by_the_next_run():
    study = SimulatedStudy(0, {A: 2.0}, incumbent=A, spoil=when(afresh(A), lambda m: replace(m, scores=[])))
    assert (study.run().outcome, len(fresh(study))) == ("inconclusive", 2)
    study.spoil = None
    assert study.run().outcome == "no_gain"


def test_a_baseline_that_beats_the_incumbent_does_not_hide_a_drafter_that_beats_both():
    studies = (SimulatedStudy(seed, {A: 0.5, B: 1.3}, Machine(noise=0.03), incumbent=A) for seed in range(10))
    assert {study.run().candidate for study in studies} == {B}


def widened(first, added, later_s, slower=1.0):
    study = SimulatedStudy(0, {**first, **added})
    whole = study.question
    study.question = replace(whole, drafters=(replace(whole.drafters[0], lengths=(3,)),))
    study.run()
    study.question, study.spoil = whole, when(lambda request: True, slowed(slower))
    study.clock += later_s
    return study.run()


def test_a_better_length_in_a_wider_space_gets_its_pairs():
    assert widened({A: 1.3}, {A6: 2.0}, later_s=60).candidate == A6


def test_a_drafter_is_not_ruled_out_by_the_baseline_of_a_faster_day():
    assert widened({A: 0.5}, {B: 1.2}, later_s=600_000, slower=1.3).candidate == B


def test_one_overloaded_launch_settles_nothing():
    once = iter([True])
    spoil = when(lambda request: afresh(BASELINE)(request) and next(once, False), with_runs(overloaded=True))
    assert SimulatedStudy(0, {A: 1.0}, spoil=spoil).run().outcome == "no_gain"


def test_speed_does_not_buy_a_far_worse_miss():
    def spoil(request, measurement):
        return with_samples(lambda s: replace(s, ttft_ms=150.0 if request.candidate == A else 21.0))(
            measurement
        )

    goal = Goal("goodput", (LatencyLimit("ttft", 50, 20),))
    assert SimulatedStudy(0, {A: 1.3}, goal=goal, spoil=spoil).run().candidate == BASELINE


def late_share(share):
    return with_samples(lambda s: replace(s, ttft_ms=150.0 if s.conversation % 5 < 5 * share else 50.0))


def under_limits(speedup, own_late, baseline_late, objective):
    goal = Goal(objective, (LatencyLimit("ttft", 50, 100),))

    def spoil(request, measurement):
        return late_share(own_late if request.candidate == A else baseline_late)(measurement)

    return SimulatedStudy(0, {A: speedup}, goal=goal, spoil=spoil).run()


@pytest.mark.parametrize(
    ("speedup", "own_late", "baseline_late", "objective", "expected"),
    [
        (0.97, 0, 1, "throughput", A),
        (2.0, 1, 0, "throughput", BASELINE),
        (1.0, 0, 0.4, "goodput", A),
        (1.15, 0.4, 0, "goodput", BASELINE),
    ],
)
def test_limits_and_goodput_come_before_speed(speedup, own_late, baseline_late, objective, expected):
    assert under_limits(speedup, own_late, baseline_late, objective).candidate == expected
