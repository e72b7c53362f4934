import random
from dataclasses import replace

import pytest
from scipy.stats import betabinom

from spectune.stats.counts import chance_of_at_least
from spectune.stats.output_check import broken_structure, looping, wrong_output
from tests.simulated import reply_scores, sample

SIZES = [(3, 48), (16, 200)]


def rejection_rate(temperature, replies, tokens, studies=400, **fault):
    rng = random.Random(0)
    rejected = 0
    for study in range(studies):
        prompts = range(100 * study, 100 * study + replies)
        own = reply_scores(rng, prompts, temperature, tokens=tokens, **fault)
        rejected += wrong_output(own, reply_scores(rng, prompts, temperature, tokens=tokens)) is not None
    print(f"rejected {rejected} of {studies}")
    return rejected / studies


@pytest.mark.parametrize("temperature", [0, 0.8, 1.0])
@pytest.mark.parametrize(("replies", "tokens"), SIZES)
def test_healthy_replies_pass(temperature, replies, tokens):
    assert rejection_rate(temperature, replies, tokens) <= 0.005


@pytest.mark.parametrize("temperature", [0, 0.8])
@pytest.mark.parametrize(("replies", "tokens", "share"), [(3, 48, 0.15), (16, 200, 0.02)])
def test_corrupt_replies_fail(temperature, replies, tokens, share):
    assert rejection_rate(temperature, replies, tokens, studies=100, corrupt_share=share) >= 0.98


def test_sampled_replies_do_not_hide_a_fault_in_greedy_ones():
    rng = random.Random(0)
    greedy, sampled = reply_scores(rng, range(4), 0), reply_scores(rng, range(4, 20), 1.0)
    off = [replace(score, mean_gap=0.4) for score in greedy]
    assert wrong_output(off + sampled, greedy + sampled).startswith("greedy")


def test_a_target_that_reads_prompts_differently_fails():
    healthy = reply_scores(random.Random(0), range(4), 0)
    damaged = [replace(score, prompt_logprob=score.prompt_logprob - 1) for score in healthy]
    assert "target itself" in wrong_output(damaged, healthy)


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
