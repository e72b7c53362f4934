"""What confirmation does with a launch that the machine failed."""

from unittest.mock import Mock

import pytest

from spectune.core.candidate import BASELINE
from spectune.core.launch import Launch
from spectune.core.measurement import MACHINE_FAULTS, Failure, Measurement
from spectune.decide.confirmation import NoMoreLaunchesError
from spectune.running import confirming


@pytest.mark.parametrize("cause", MACHINE_FAULTS)
def test_a_fault_of_the_machine_ends_confirmation_without_a_second_try(monkeypatch, cause):
    monkeypatch.setattr(confirming, "replace", Mock())
    launcher = Mock()
    launcher.collect.return_value = Launch(
        3, "confirm", BASELINE, Measurement(failure=Failure(cause, "/full"))
    )
    history, budget = Mock(launches=[]), Mock(seconds_left=float("inf"))
    fresh = confirming.FreshLaunches(Mock(), history, launcher, budget, Mock(), BASELINE)
    with pytest.raises(NoMoreLaunchesError, match="/full"):
        fresh(BASELINE, 0)
    assert launcher.start.call_count == 1
