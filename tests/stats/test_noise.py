import math
import random

import pytest

from spectune.decide.rounds import new_round, prompts_of
from spectune.stats.estimate import Estimate
from spectune.stats.noise import Noise, level_after, noise_of_pairs, noise_of_repeats


def exact(*log_gains):
    return [Estimate(each, {}) for each in log_gains]


def test_noise_is_unknown_until_a_config_has_been_launched_twice():
    assert noise_of_repeats([[0.1], [0.9], []]) is None


def test_noise_is_pooled_over_configs_whatever_their_speeds():
    noise = noise_of_repeats([[0.0, 0.02], [5.0, 5.02], [9.0]])
    assert (noise.deviation, noise.degrees) == (pytest.approx(0.02), 2)


def test_pairs_that_agree_outweigh_repeats_that_drifted_but_only_from_three():
    drifted = Noise(0.2, 6)
    assert noise_of_pairs(exact(0.1, 0.101), drifted) == drifted
    assert noise_of_pairs(exact(0.1, 0.101, 0.102), drifted).deviation == pytest.approx(0.001)
    assert noise_of_pairs(exact(0.1, 0.4, -0.2), drifted) == drifted
    assert noise_of_pairs(exact(0.1, 0.4, -0.2), Noise(0.01, 6)).deviation == pytest.approx(0.3)


def test_all_eight_looks_hold_together_in_nineteen_studies_of_twenty():
    rng, held = random.Random(7), 0
    for _ in range(1000):
        own, other = ([rng.gauss(0, 1) for _ in range(9)] for _ in range(2))
        for pairs in range(1, 9):
            gains = [a - b for a, b in zip(own[1 : pairs + 1], other[1:], strict=False)]
            noise = noise_of_pairs(exact(*gains), noise_of_repeats([own[: pairs + 1], other[: pairs + 1]]))
            if abs(math.fsum(gains)) / pairs > noise.margin(level_after(pairs), pairs):
                break
        else:
            held += 1
    assert 935 <= held <= 975


def test_rounds_begin_far_apart_in_the_pool_and_go_on_from_released_names():
    pool = dict.fromkeys(range(100, 116), ())
    assert [next(iter(prompts_of(f"round-{n}", pool))) for n in range(4)] == [100, 108, 104, 112]
    assert prompts_of("round-5", pool).keys() == pool.keys()
    assert new_round(["search", "confirm-e48a880b-0", "confirm-e48a880b-1"]) == "round-2"
