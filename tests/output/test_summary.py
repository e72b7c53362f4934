import io
from pathlib import Path

import pytest
from rich.console import Console

from spectune.output import verdict
from spectune.output.summary import print_summary
from tests.output.results import STUDIES, won


def summary(study, folder="runs/one"):
    console = Console(file=io.StringIO(), width=80)
    print_summary(study, Path(folder), console)
    return console.file.getvalue()


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_fits_80_columns_and_offers_only_a_real_answer(name):
    study = STUDIES[name]()
    text = summary(study)
    assert max(map(len, text.splitlines())) <= 80
    assert "…" not in text
    assert "".join(verdict.headline(study).split()) in "".join(text.split())
    assert ("Serve it: ./runs/one/serve.sh" in text) == study.finished


def test_summary_has_costs_failures_and_limits():
    text = " ".join(summary(won(greedy_only=True, notes=["A note."])).split())
    for words in (
        "4 1.90x (1.84-1.96) 3 winner",
        "KV cache, tokens 1,000,000 900,000 -10%",
        "failed: The server ran out of memory while starting. Log: runs/one/logs/6.log",
        "Note: A note.",
        "only a sample",
        "Warning: For greedy traffic only",
    ):
        assert words in text


def test_markup_and_escape_codes_stay_text():
    text = summary(won(notes=["[bold]x[/red] :smile: \x1b[2J"]))
    assert "[bold]x[/red] :smile:" in text
    assert "\x1b" not in text


def test_command_is_quoted_and_never_wrapped():
    folder = "/my runs/" + "x" * 90
    text = summary(won(secret_variables=["VLLM_API_KEY"]), folder)
    assert text.splitlines()[-1] == f"Serve it: VLLM_API_KEY=... '{folder}/serve.sh'"


def test_long_study_keeps_the_table_short():
    text = summary(STUDIES["large"]())
    assert "489 slower trials in trials.csv" in text
    assert "\nbaseline " in text
    assert len(text.splitlines()) < 40
