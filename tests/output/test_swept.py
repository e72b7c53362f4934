"""A sweep is one launch and several trials."""

import pytest

from spectune.errors import InputError
from spectune.output import charts, comparison, verdict
from spectune.output.export import export
from tests.output.results import EAGLE, NGRAM, rejected, swept
from tests.output.test_optuna_view import Viewed
from tests.output.test_summary import summary
from tests.output.test_table import rows


def words(text):
    return " ".join(text.replace("#", "").split())


def test_only_a_length_with_no_static_launch_is_exported_as_not_launched_by_itself():
    study = swept(finished=False)
    assert "in a sweep. It was not launched by itself: launch 1" in words(export(study, "yaml", trial=2))
    assert "by itself" not in words(export(study, "yaml", trial=study.winner))
    with pytest.raises(InputError, match=r"set aside.*twice as long"):
        export(study, "yaml", trial=17)


def test_a_probe_allows_for_the_whole_start_of_the_sweeps_server():
    study = swept()
    study.sweeps[0].seconds["launch"] = 4000
    assert export(study, "kubernetes") != export(swept(), "kubernetes")


def test_the_answer_is_compared_with_the_baseline_in_static_launches_only():
    assert [trial.number for trial in comparison.compared_pair(swept())] == [19, 18]
    assert comparison.costs(swept(finished=False, outcome=None, confirmation=[])) == []


def test_a_length_that_was_swept_twice_counts_once_by_its_later_figure():
    ranked = verdict.ranked_trials(swept())
    assert [trial.number for trial in ranked if trial.label == f"{EAGLE.label} K=8"] == [14]


def test_the_summary_has_the_best_lengths_of_each_drafter():
    text = words(summary(swept()))
    assert (text.count(" swept "), text.count(" winner ")) == (5, 1)
    assert "8 other trials in trials.csv" in text


def test_lengths_that_one_fault_condemns_are_listed_together():
    study = swept()
    study.trials[9:14] = [rejected(8 + k, NGRAM, k).model_copy(update={"sweep": 9}) for k in range(1, 6)]
    assert f"Trials 9-13, {NGRAM.label} K=1-5, rejected" in words(summary(study))


def test_charts_count_a_sweep_once():
    chart = charts.time_by_phase(swept())
    assert chart.caption.startswith("7 launches: 23 min")
    assert list(chart.key) == ["Search", "Confirmation", "Sweeps set aside"]
    [heatmap] = charts.acceptance_by_position(swept()).figure["data"]
    assert heatmap["y"] == ["#15 eagle3 K=12", "#13 ngram K=5"]
    assert "computed" in charts.throughput_by_latency(swept()).caption


def test_the_table_has_no_latency_that_was_not_observed(tmp_path):
    names = ("sweep", "step_time_error", "tpot_p50_ms", "e2e_p95_ms")
    cells = [[row[name] for name in names] for row in rows(swept(), tmp_path)[:2]]
    assert cells == [["", "", "10.0", "4000.0"], ["1", "0.01", "", ""]]


def test_optuna_has_each_length_and_no_failure_for_a_sweep_that_was_set_aside(tmp_path):
    viewed, study = Viewed(tmp_path, "sqlite://"), swept()
    # As for the incumbent's length, which has a static launch.
    del study.trials[1]
    for sweep in study.sweeps:
        (tmp_path / sweep.log).write_text(f"log {sweep.number}")
    viewed.show(study)
    trials = viewed.study.trials

    assert "FAIL" not in viewed.states()
    assert [each.params["num_speculative_tokens"] for each in trials[:9]] == list(range(9))
    assert len({each.distributions["num_speculative_tokens"] for each in trials}) == 1
    assert ["tpot_p50_ms" in trials[number].user_attrs for number in (0, 2)] == [True, False]
    assert (trials[17].value, trials[17].user_attrs["status"]) == (None, "set aside")
    assert [viewed.files(number)["server.log"] for number in (2, 8, 17)] == ["log 1", "log 1", "log 16"]
    copies = (path for path in (tmp_path / "artifacts").iterdir() if not path.is_symlink())
    assert "log 1" not in [path.read_text() for path in copies]
