from dataclasses import replace

import pytest

from spectune.core.candidate import BASELINE
from spectune.core.goal import Goal
from spectune.core.measurement import Failure
from spectune.decide.confirmation import Confirmation, NoMoreLaunchesError
from spectune.decide.judging import judge
from spectune.profiles.profile import LatencyLimit
from tests.simulated import SimulatedMachine, candidate, reply_scores

A, B, C, D = map(candidate, "abcd")
THROUGHPUT = Goal()


def decide(machine, incumbent=None, fresh=None, goal=THROUGHPUT, all_greedy=False):
    baseline = machine.search(BASELINE)
    search = [
        judge(baseline, []),
        *(judge(machine.search(c), [baseline.measurement]) for c in machine.speedups if c != BASELINE),
    ]
    machine.launched.clear()
    return Confirmation(search, incumbent, goal, all_greedy, fresh or machine.fresh).decide()


def changing(machine, which, **changes):
    def fresh(launched, round_number):
        launch = machine.fresh(launched, round_number)
        return (
            replace(launch, measurement=replace(launch.measurement, **changes))
            if launched == which
            else launch
        )

    return fresh


@pytest.mark.parametrize(("requests", "launch_noise"), [(6, 0.01), (24, 0.01), (100, 0.02)])
def test_a_config_that_is_no_faster_is_rarely_exported(requests, launch_noise):
    machines = (
        SimulatedMachine(seed, dict.fromkeys([A, B, C, D], 1.0), requests, launch_noise=launch_noise)
        for seed in range(400)
    )
    exported = sum(decide(machine).candidate != BASELINE for machine in machines) / 400
    print(f"exported in {exported:.1%}")
    assert exported <= 0.05


@pytest.mark.parametrize(("requests", "launch_noise"), [(6, 0.01), (24, 0.01), (100, 0.02)])
def test_the_interval_covers_the_true_speedup(requests, launch_noise):
    truth = {A: 1.5, B: 1.48, C: 1.45, D: 1.1}
    answers = [
        decide(SimulatedMachine(seed, truth, requests, launch_noise=launch_noise)) for seed in range(400)
    ]
    exported = [answer for answer in answers if answer.candidate != BASELINE]
    covered = sum(a.speedup.low <= truth[a.candidate] <= a.speedup.high for a in exported) / len(exported)
    print(f"covered in {covered:.1%} of {len(exported)}")
    assert len(exported) >= 380
    assert covered >= 0.9


def test_a_clear_winner_takes_one_pair():
    machine = SimulatedMachine(1, {A: 2.0, B: 1.3})
    answer = decide(machine)
    assert (answer.candidate, answer.confirmed, machine.launched) == (A, True, [A, BASELINE])


def test_a_close_call_repeats_the_pair_in_the_other_order():
    machine = SimulatedMachine(1, {A: 1.055}, prompt_spread=0, launch_noise=0)
    assert decide(machine).candidate == A
    assert machine.launched == [A, BASELINE, BASELINE, A]


def test_a_baseline_that_leads_needs_no_launch():
    machine = SimulatedMachine(1, {A: 0.6})
    answer = decide(machine)
    assert (answer.candidate, answer.confirmed, answer.speedup.value, machine.launched) == (
        BASELINE,
        True,
        1,
        [],
    )


def test_a_winner_that_crashes_gives_way_to_the_runner_up():
    machine = SimulatedMachine(1, {A: 2.0, B: 1.5})
    answer = decide(machine, fresh=changing(machine, A, failure=Failure("crash_under_load", "boom")))
    assert (answer.candidate, answer.confirmed, machine.launched) == (B, True, [A, B, BASELINE])


def test_wrong_output_in_confirmation_rules_out_the_drafter_at_every_length():
    shorter = candidate("a", 2)
    machine = SimulatedMachine(1, {A: 2.2, shorter: 1.9, B: 1.5})
    corrupt = reply_scores(machine.rng, range(4), 0.0, corrupt_share=0.3)
    assert decide(machine, fresh=changing(machine, A, scores=corrupt)).candidate == B
    assert shorter not in machine.launched


def test_a_winner_that_cannot_be_checked_is_not_confirmed():
    machine = SimulatedMachine(1, {A: 2.0})
    answer = decide(machine, fresh=changing(machine, A, scores=[], scoring_error="HTTP 500"))
    assert (answer.candidate, answer.confirmed) == (A, False)
    assert "HTTP 500" in answer.warnings[0]


@pytest.mark.parametrize(
    ("speedups", "expected"), [({A: 1.5, B: 1.505}, A), ({A: 1.5, B: 2.0}, B), ({A: 0.7, B: 0.6}, BASELINE)]
)
def test_the_incumbent_stays_unless_clearly_beaten(speedups, expected):
    answer = decide(SimulatedMachine(2, speedups), incumbent=A)
    assert (answer.candidate, answer.confirmed) == (expected, True)
    assert (
        answer.versus_incumbent.low <= speedups.get(expected, 1) / speedups[A] <= answer.versus_incumbent.high
    )
    assert answer.speedup.low <= speedups.get(expected, 1) <= answer.speedup.high


def test_an_incumbent_that_fails_afresh_is_not_kept():
    machine = SimulatedMachine(2, {A: 2.0, B: 1.5})
    fresh = changing(machine, A, failure=Failure("crash_under_load", "boom"))
    answer = decide(machine, incumbent=A, fresh=fresh)
    assert (answer.candidate, answer.confirmed) == (B, True)


@pytest.mark.parametrize(("speedup", "expected"), [(2.0, A), (1.02, BASELINE)])
def test_without_time_to_confirm_only_a_clear_gain_is_exported(speedup, expected):
    def no_time(which, round_number):
        raise NoMoreLaunchesError("the budget ran out")

    machine = SimulatedMachine(1, {A: speedup}, prompt_spread=0, launch_noise=0)
    answer = decide(machine, fresh=no_time, all_greedy=True)
    assert (answer.candidate, answer.confirmed) == (expected, False)
    assert answer.greedy_only == (expected == A)


def test_a_drifted_baseline_is_flagged():
    machine = SimulatedMachine(1, {A: 2.0})

    def on_a_slower_machine(which, round_number):
        machine.speedups = {A: 1.6, BASELINE: 0.8}
        machine.noise = {"prompt_spread": 0}
        return machine.fresh(which, round_number)

    answer = decide(machine, fresh=on_a_slower_machine)
    assert answer.speedup.low < 2 < answer.speedup.high
    assert "drifted" in answer.warnings[0]


def test_meeting_a_limit_that_the_baseline_misses_wins_without_a_clear_gain():
    goal = Goal("goodput", (LatencyLimit("tpot", 50, 9.85),))
    machine = SimulatedMachine(1, {A: 1.024}, 200, prompt_spread=0, launch_noise=0)
    assert decide(machine, goal=goal).candidate == A
    assert decide(machine).candidate == BASELINE


def test_a_slower_config_rarely_wins_by_meeting_a_limit_by_luck():
    goal = Goal("goodput", (LatencyLimit("tpot", 95, 12.5),))
    machines = (
        SimulatedMachine(seed, {BASELINE: 1.0, A: 0.97}, 40, prompt_spread=0.15) for seed in range(200)
    )
    assert sum(decide(machine, goal=goal).candidate == A for machine in machines) <= 6


def with_late_starts(machine, which, every):
    """The same speeds, but some of one candidate's requests wait long for their first token."""
    launch = machine.launch

    def late(launched, *where):
        own = launch(launched, *where)
        if launched == which:
            [run] = own.measurement.runs
            samples = (s if n % every else replace(s, ttft_ms=30) for n, s in enumerate(run.samples))
            own.measurement.runs = [replace(run, samples=tuple(samples))]
        return own

    return late


def test_goodput_is_won_by_more_good_requests_at_the_same_speed():
    goal = Goal("goodput", (LatencyLimit("ttft", 50, 20),))
    machine = SimulatedMachine(1, {A: 1.0}, 200, prompt_spread=0, launch_noise=0)
    machine.launch = with_late_starts(machine, BASELINE, every=3)
    assert decide(machine, goal=goal).candidate == A


@pytest.mark.parametrize(("every", "why"), [(3, "no clear improvement: 0.7"), (1, "missed a limit")])
def test_speed_does_not_confirm_a_config_that_loses_goodput(every, why):
    goal = Goal("goodput", (LatencyLimit("ttft", 50, 20),))
    machine = SimulatedMachine(1, {A: 1.15}, 200, prompt_spread=0, launch_noise=0)
    late = with_late_starts(machine, A, every)
    answer = decide(machine, goal=goal, fresh=lambda which, n: late(which, f"round-{n}", 300))
    assert answer.candidate == BASELINE
    assert why in answer.notes[0]


def test_running_out_of_time_does_not_revive_a_drafter_caught_corrupting():
    machine = SimulatedMachine(1, {A: 2.2, replace(A, length=2): 1.9, B: 1.5})
    corrupting = changing(machine, A, scores=reply_scores(machine.rng, range(4), 0.0, corrupt_share=0.3))

    def two_launches(which, round_number):
        if len(machine.launched) == 2:
            raise NoMoreLaunchesError("the budget ran out")
        return corrupting(which, round_number)

    answer = decide(machine, fresh=two_launches)
    assert (answer.candidate, answer.confirmed) == (B, False)
