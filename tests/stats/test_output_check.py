import random
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import betabinom

from spectune.stats.counts import chance_of_at_least
from spectune.stats.output_check import broken_structure, looping, wrong_output
from spectune.stats.token_odds import Sampling
from tests.simulated import sample
from tests.simulated_replies import Fault, Model, checked_launch

SMALL, NOISY = Model(0.25, noise=0.04), Model(0.6, noise=0.15, rerouted=0.03)


def findings(model, traffic, studies, **options):
    for study in range(studies):
        rng = np.random.default_rng([study, 2])
        known, own = (checked_launch(rng, study, model, traffic, **each) for each in ({}, options))
        yield wrong_output(own.scores, known.scores) or wrong_output(own.probe_scores, known.probe_scores)


@pytest.mark.parametrize("traffic", [Sampling(0), Sampling(0.7, top_p=0.9), Sampling(1.0)])
@pytest.mark.parametrize("model", [SMALL, NOISY])
def test_healthy_launches_pass(model, traffic):
    assert not any(findings(model, traffic, 40, extra_noise=1.3))


@pytest.mark.parametrize(
    ("fault", "seen"),
    [
        (Fault(garbage=0.1), "would not have written"),
        (Fault(unverified=0.02), "own odds rule out"),
        (Fault(temperature=1), "sampled at temperature 0.1"),
        (Fault(heat=1.6), "unlikely tokens came far more often"),
        (Fault(lenient=1), "the likeliest token came far more often"),
    ],
)
def test_faults_are_caught_through_the_noise(fault, seen):
    found = list(findings(NOISY, Sampling(0), 10, fault=fault, batches=6))
    assert all(found)
    assert any(seen in wrong.words for wrong in found)


@pytest.mark.parametrize("fault", [Fault(temperature=1), Fault(heat=2)])
def test_what_the_deployment_does_without_speculation_too_is_not_the_drafters_fault(fault):
    rng = np.random.default_rng(0)
    known, own = (checked_launch(rng, 0, SMALL, Sampling(0), fault=fault, batches=6) for _ in range(2))
    assert wrong_output(own.probe_scores, [])
    assert wrong_output(own.probe_scores, known.probe_scores) is None


def test_many_sound_replies_do_not_hide_a_fault_in_one_band():
    sound = checked_launch(np.random.default_rng(0), 0, SMALL, Sampling(0), timed=(32, 300)).scores
    spoiled = replace(sound[-1], wild_tokens=7)
    wrong = wrong_output([*sound[:-1], spoiled], sound)
    assert (wrong.reply, f"a prompt of {spoiled.prompt_tokens} tokens" in wrong.words) == (spoiled, True)


def test_a_target_that_reads_one_long_prompt_differently_fails():
    sound = checked_launch(np.random.default_rng(0), 0, SMALL, Sampling(0), timed=(32, 48)).scores
    damaged = replace(sound[-1], prompt_logprob=sound[-1].prompt_logprob - 1)
    assert "target itself" in wrong_output([*sound[:-1], damaged], sound).words


@pytest.mark.parametrize("check", [looping, broken_structure])
@pytest.mark.parametrize("requests", [6, 48])
@pytest.mark.parametrize("fault_rate", [0.02, 0.15, 0.5])
def test_a_model_that_errs_by_itself_is_not_blamed_on_the_candidate(check, requests, fault_rate):
    rng = random.Random(0)

    def launch():
        faults = [rng.random() < fault_rate for _ in range(requests)]
        return [sample(n, looping=fault, well_formed=not fault) for n, fault in enumerate(faults)]

    assert sum(check(launch(), launch()) is not None for _ in range(400)) <= 3


@pytest.mark.parametrize(("check", "requests", "faults"), [(looping, 5, 5), (broken_structure, 48, 8)])
def test_faults_that_the_baseline_lacks_fail(check, requests, faults):
    own = [sample(n, looping=n < faults, well_formed=n >= faults) for n in range(requests)]
    baseline = [sample(n, looping=False, well_formed=True) for n in range(requests)]
    assert f"{faults} of {requests}" in check(own, baseline)


@pytest.mark.parametrize("faults", [0, 1, 7, 20])
def test_the_tail_is_the_beta_binomial(faults):
    assert chance_of_at_least(faults, 20, 2, 30, (0.3, 3)) == pytest.approx(
        betabinom.sf(faults - 1, 20, 2.3, 31)
    )


def test_a_reply_under_a_grammar_is_held_only_to_the_same_request():
    scores = checked_launch(
        np.random.default_rng(0), 0, SMALL, Sampling(0, is_constrained=True), bands=0
    ).scores
    forced = [*scores[:2], replace(scores[2], wild_tokens=20)]
    assert wrong_output(forced, scores[:2]) is None
    assert wrong_output(forced, scores)
