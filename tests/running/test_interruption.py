import signal

import pytest

from tests.stand_in.scenario import Behaviour
from tests.studies import wait_until


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_server_outlives_spectune_and_the_run_resumes(study, number):
    study.set_scenario(Behaviour("ngram", slowdown=1000, fault="escaped_child"))
    process = study.start()
    wait_until(lambda: len(study.launches) == 2 and study.requests[-1]["pid"] == study.launches[1]["pid"])
    process.send_signal(number)
    assert process.wait(30) == (-9 if number == signal.SIGKILL else 130)
    wait_until(lambda: not study.living_servers(), seconds=30)
    assert (study.result.finished, len(study.result.trials)) == (False, 1)

    study.set_scenario(Behaviour("ngram", acceptance=0.1, draft_cost=1))
    assert [trial.status for trial in study.search().trials] == ["complete", "pruned"]
    assert study.result.trials[0].number == 0


def test_a_second_run_in_the_same_folder_is_refused(study):
    study.set_scenario(Behaviour("none", fault="hang_at_start"))
    first = study.start()
    try:
        wait_until(lambda: study.launches)
        assert "Another spectune" in study.run(status=2).stderr
        assert len(study.launches) == 1
    finally:
        first.terminate()
        first.wait(30)
