import json
import sys
from pathlib import Path
from statistics import mean

import pytest

from benchmarks import search, simulated_sweeps

PUBLISHED = Path(search.__file__).parent / "data" / "amd-sweeps.csv"
HEADER = ",".join(simulated_sweeps.COLUMNS) + "\n"
BASELINE_ROW = "t,gpu,w,none,,0,100,\n"


def figures(table):
    sweeps = search.read_sweeps(table).values()
    runs = [(sweep, search.launches(sweep, "guided")) for sweep in sweeps]
    regrets = [search.regret(sweep, search.pick(sweep, launched)) for sweep, launched in runs]
    share = sum(len(launched) - 1 for _, launched in runs) / sum(len(sweep) - 1 for sweep in sweeps)
    return share, mean(regrets), max(regrets)


@pytest.fixture
def run(tmp_path, monkeypatch):
    def main(text, *options):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8-sig")
        monkeypatch.setattr(sys, "argv", ["search.py", str(tmp_path / "table.csv"), *map(str, options)])
        search.main()

    return main


def test_published_sweeps_take_a_third_of_the_grid_and_lose_little():
    share, mean_regret, worst_regret = figures(PUBLISHED)
    assert share <= 0.35
    assert mean_regret <= 0.003
    assert worst_regret <= 0.03


def test_simulated_sweeps_take_a_seventh_of_the_grid_and_lose_little(tmp_path):
    simulated_sweeps.write_sweeps(tmp_path / "table.csv", seed=0, sweeps=20, noise=0.01)
    share, mean_regret, _ = figures(tmp_path / "table.csv")
    assert share <= 1 / 7
    assert mean_regret <= 0.005


def test_picks_come_from_any_methods_lengths_and_gaps(run, tmp_path):
    rows = "t,gpu,w,new,org/d,20,180,\nt,gpu,w,mtp,,2,,\nt,gpu,slow,none,,0,100\nt,gpu,slow,mtp,,1,80,0.5\n"
    run(HEADER + BASELINE_ROW + rows, "--picks", tmp_path / "picks.jsonl")
    baseline, new = ["none", "", 0], ["new", "org/d", 20]
    assert list(map(json.loads, (tmp_path / "picks.jsonl").read_text().splitlines())) == [
        {"target": "t", "workload": "w", "launched": [baseline, new, ["mtp", "", 2]], "pick": new},
        {"target": "t", "workload": "slow", "launched": [baseline, ["mtp", "", 1]], "pick": baseline},
    ]


def test_without_picks_the_samplers_are_compared(run, capsys):
    run(HEADER + BASELINE_ROW + "t,gpu,w,mtp,,1,150,0.8\n")
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]]
    assert names == ["guided", "tpe", "tpe,", "random", "random,", "grid"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no rows"),
        ("a,b\n1,2\n", "the column 'method' is missing"),
        (HEADER + "t,gpu,w,mtp,,1,150,0.8\n", "no baseline"),
        (HEADER + BASELINE_ROW * 2, "line 3 repeats baseline"),
        (HEADER + BASELINE_ROW + "t,gpu,w,mtp,,1,fast,0.8\n", "line 3"),
        (HEADER + BASELINE_ROW + "t,gpu,w,mtp,,1,150,80\n", "between 0 and 1"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(text, message, run, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(text)
    assert message in capsys.readouterr().err


def test_few_prompts_and_three_drafters_take_about_four_launches(tmp_path, capsys):
    simulated_sweeps.write_sweeps(tmp_path / "table.csv", seed=0, sweeps=8, noise=0.01, longest=7, drafters=3)
    search.under_noise(list(search.read_sweeps(tmp_path / "table.csv").values()), error=0.08)
    guided, grid = (float(line.split()[4]) for line in capsys.readouterr().out.splitlines())
    assert 3 <= guided <= 4.5 < grid == 21
