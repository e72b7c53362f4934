"""A quick part of benchmarks/regret.py, and the truth that it measures against."""

import itertools

import numpy as np
import pytest

from benchmarks.regret import TARGETS, figures, run_study
from benchmarks.simulated_sweeps import Drafting
from tests.simulated_text import Drafts, Text


@pytest.mark.parametrize(("length", "drafted"), [(1, 1.0), (15, 1.0), (6, 0.5)])
def test_the_true_steps_are_what_replies_take_on_average(length, drafted):
    rng = np.random.default_rng(0)
    text, drafting = Text(rng, 1500), Drafting("any", float, 0, 0, 0.9, 0.98, 0.2, drafted)
    drafts = Drafts(rng, text, drafting, [length])
    steps = [step for number in range(1500) for step in drafts.steps(number, itertools.repeat(length))]
    without, with_draft = drafts.expected_steps(length).sum(axis=0)
    assert len(steps) == pytest.approx(without + with_draft, rel=0.01)
    assert sum(step[1] for step in steps) == pytest.approx(with_draft, rel=0.01)


def test_whole_studies_lose_little_in_few_launches():
    found = figures([run_study(seed) for seed in range(20_000, 20_004)])
    # So few studies scatter more than the benchmark's do.
    assert found["mean_regret"] <= 2 * TARGETS["mean_regret"]
    assert found["search_launches"] < 6
