import pytest

from tests.stand_in.launch import Launch
from tests.stand_in.scenario import Behaviour, Scenario


def slowdown(**fields):
    return Launch(Scenario(**fields), Behaviour("none"), {}, 1).slowdown


@pytest.mark.parametrize(("visible", "factor"), [("0", 1.0), ("1", 1.04), ("1,2", 1.2), ("7", 1.0)])
def test_a_launch_runs_at_the_pace_of_its_slowest_gpu(monkeypatch, visible, factor):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert slowdown(gpu_slowdowns=[1.0, 1.04, 1.2]) == factor
