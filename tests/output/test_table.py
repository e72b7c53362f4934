import csv

import pytest

from spectune.output.table import write_trials_csv
from tests.output.results import EAGLE, STUDIES, failed, result, won


def rows(study, folder):
    write_trials_csv(study, folder)
    with (folder / "trials.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_a_row_for_each_launch_and_load(tmp_path):
    table = rows(won(streams=(8, 72)), tmp_path)
    assert [row["trial"] for row in table] == list("0011223344567788")
    assert [row["trial"] for row in table if row["winner"] == "True"] == ["3", "3"]
    assert table[-1]["stage"] == "confirmation"
    expected = {
        "load": "72 streams",
        "method": "eagle3",
        "num_speculative_tokens": "4",
        "speedup": "1.9",
        "output_tokens_per_s": "7600.0",
        "ttft_p95_ms": "100.0",
        "acceptance_per_position": "0.750 0.562 0.422 0.316",
        "seconds": "200.0",
    }
    assert {name: table[7][name] for name in expected} == expected
    assert (table[11]["cause"], table[11]["speedup"]) == ("out_of_memory", "")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_text_is_never_a_formula(tmp_path, text):
    [row] = rows(result([failed(1, EAGLE, 3, reason=text)], None), tmp_path)
    assert row["reason"].startswith("'")
    assert row["reason"].endswith(text.strip())


def test_rounds_and_steps_come_after_the_released_columns(tmp_path):
    study = STUDIES["no gain"]()
    load = study.confirmation[-1].loads[0]
    load.step_time_ms, load.tokens_per_step, load.disturbance, load.retakes = 9.5, 1.0, "a stall", 2
    assert list(rows(study, tmp_path)[-1].items())[-9:] == [
        *[("log", "logs/8.log"), ("round", "r2"), ("place", "GPU 0,1"), ("step_time_ms", "9.5")],
        *[("tokens_per_step", "1.0"), ("disturbance", "a stall"), ("retakes", "2")],
        *[("sweep", ""), ("step_time_error", "")],
    ]


def test_study_with_no_trial_has_only_headings(tmp_path):
    assert rows(STUDIES["empty"](), tmp_path) == []
    assert (tmp_path / "trials.csv").read_text().startswith("trial,stage,label")
