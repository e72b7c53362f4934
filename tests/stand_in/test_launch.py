import math
from statistics import stdev

import pytest

from tests.stand_in.launch import Launch
from tests.stand_in.scenario import Behaviour, Scenario


def slowdown(number=1, **fields):
    return Launch(Scenario(**fields), Behaviour("none"), {}, number).slowdown


@pytest.mark.parametrize(("visible", "factor"), [("0", 1.0), ("1", 1.04), ("1,2", 1.2), ("7", 1.0)])
def test_a_launch_runs_at_the_pace_of_its_slowest_gpu(monkeypatch, visible, factor):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert slowdown(gpu_slowdowns=[1.0, 1.04, 1.2]) == factor


def test_each_launch_has_a_luck_of_its_own_that_the_seed_fixes():
    factors = [slowdown(number, launch_noise=0.1) for number in range(200)]
    assert stdev(map(math.log, factors)) == pytest.approx(0.1, rel=0.2)
    assert factors[1] == slowdown(launch_noise=0.1) != slowdown(launch_noise=0.1, seed=1)
