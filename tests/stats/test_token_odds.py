import math
import random

import pytest

from spectune.stats.token_odds import MISFITS, Odds, Sampling, misfits


def distribution(rng):
    """Falling log-probabilities, rounded so that some tie."""
    slope = rng.choice([0.2, 1, 4])
    logits = sorted((round(2 * slope * rng.gauss(0, 1)) / 2 for _ in range(30)), reverse=True)
    total = math.log(sum(map(math.exp, logits)))
    return [logit - total for logit in logits]


def chances(logprobs, sampling):
    weights = [math.exp((each - logprobs[0]) / sampling.temperature) for each in logprobs]
    weights = [weight for weight in weights[: sampling.top_k or None] if weight >= sampling.min_p]
    weights = [
        weight for n, weight in enumerate(weights) if sum(weights[:n]) <= sampling.top_p * sum(weights)
    ]
    return [weight / sum(weights) for weight in weights]


def test_right_sampling_never_gains_on_any_misfit():
    """Each ratio's mean is at most 1, which is what bounds the chance of a false alarm."""
    rng = random.Random(0)
    for _ in range(150):
        logprobs = distribution(rng)
        cuts = rng.choice([{}, {}, {"top_k": 3}, {"top_k": 20}, {"top_p": 0.8}, {"min_p": 0.1}])
        sampling = Sampling(rng.choice([0.5, 0.7, 1.0, 1.6]), **cuts)
        means = [0.0] * len(MISFITS)
        for logprob, chance in zip(logprobs, chances(logprobs, sampling), strict=False):
            ratios = map(math.exp, misfits([Odds(logprob, logprobs[:5])], sampling))
            means = [mean + chance * ratio for mean, ratio in zip(means, ratios, strict=True)]
        assert max(means) <= 1 + 1e-9, sampling
        if sampling == Sampling(1.0) and logprobs[0] > logprobs[4]:
            assert means == pytest.approx([1] * len(MISFITS))


@pytest.mark.parametrize("sampling", [Sampling(0), Sampling(0.2), Sampling(0.7, is_constrained=True)])
def test_replies_that_were_not_freely_sampled_have_no_misfits(sampling):
    assert misfits([Odds(-9, [-0.1, -3])], sampling) == ()
