"""The three outcomes, as the terminal, the report and the exports put them."""

import html
import io
import json
import re
from pathlib import Path

import pytest
from rich.console import Console

from spectune.output import charts, comparison, report, verdict
from spectune.output.export import export
from spectune.output.summary import print_summary
from tests.output.results import EAGLE, inconclusive, no_gain, rejected, rounds, won


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "get_plotlyjs", str)

    def page(study):
        body = report.write_report(study, tmp_path).read_text(encoding="utf-8").partition("<main>")[2]
        return " ".join(html.unescape(re.sub(r"(?s)<script.*?</script>|<[^>]*>", "", body)).split())

    return page


def terminal(study, **options):
    console = Console(file=io.StringIO(), width=200, **options)
    print_summary(study, Path("out"), console)
    return " ".join(console.file.getvalue().split())


@pytest.fixture
def texts(page):
    return lambda study: [
        terminal(study),
        page(study),
        " ".join(export(study, "yaml").replace("#", "").split()),
    ]


def test_gain_says_what_its_figure_rests_on(texts):
    for text in texts(won(pairs=3, launch_noise=0.021)):
        assert (
            "confirmed by 3 pairs of fresh launches. Noise between launches of one config was 2.1%." in text
        )


def test_no_gain_gives_the_challengers_interval(texts):
    for text in texts(no_gain()):
        assert "Do not speculate" in text
        assert "Nothing that was tried is 5% better than the baseline." in text
        assert "1.01x (95% interval 0.98 to 1.04) against the baseline in 3 pairs of fresh launches" in text


def test_incumbent_that_was_launched_once_is_not_called_confirmed(page):
    study = no_gain(decision="keep", confirmation=[])
    study.winner, study.speedup = 1, study.trials[1].speedup
    study.challenger.pairs = 0
    text = page(study)
    assert "against the config you have in the search" in text
    assert "of the baseline's in the search." in text
    assert "confirmed speed-up" not in text
    assert "What speculation gave" not in text


@pytest.mark.parametrize(
    ("decision", "winner", "words"),
    [
        (None, 0, "What you have stays, with no speculation."),
        ("keep", 2, "What you have stays, with its speculative config."),
        ("change", 0, "Your speculative config was rejected or failed."),
    ],
)
def test_inconclusive_says_what_stays_why_and_what_to_do(texts, decision, winner, words):
    study = inconclusive(decision=decision)
    study.winner = winner
    for text in texts(study):
        assert "do not speculate" not in text.lower()
        for expected in ("Inconclusive", words, "Launches differ too much.", "Run it on a quiet machine."):
            assert expected in text
        assert "1.06x (95% interval 0.95 to 1.18)" in text
        assert "spectune export --trial 1 gives the challenger, unconfirmed." in text.replace("`", "")


@pytest.mark.parametrize("study", [no_gain(), inconclusive()], ids=lambda study: study.outcome)
def test_the_searchs_figure_is_no_argument(study):
    [reason] = comparison.reasons(study)
    assert "often luck" in reason
    exported = json.loads(export(study, "json", trial=1))
    assert (exported["outcome"], exported["confirmed"]) == (study.outcome, False)
    assert verdict.ratio(study.challenger.speedup) in exported["description"][1]
    assert "1.30x" not in " ".join(exported["description"])


@pytest.mark.parametrize(("study", "green"), [(won(), True), (no_gain(), True), (inconclusive(), False)])
def test_only_a_settled_headline_is_green(study, green):
    assert (
        "\x1b[1;32m" in terminal(study, force_terminal=True, color_system="standard", no_color=False)
    ) == green


def test_kept_export_is_said_plainly(page):
    study = inconclusive(kept_export="earlier/before-launch-9")
    for text in (terminal(study), page(study)):
        assert "vllm.yaml and serve.sh still hold the earlier answer" in text
        assert "earlier/before-launch-9" in text
    assert "This is vllm.yaml" not in page(study)
    assert "This is vllm.yaml" in page(inconclusive())


def test_untried_lengths_are_ranges_under_their_reason(page):
    text = page(inconclusive())
    assert "eagle3 K=1, 2, 4-6, 8; dflash example/Target-8B-DFlash K=3Predicted to be slower." in text
    assert "suffixIt needs a package." in text


def test_costs_compare_the_middle_undisturbed_round():
    def compared():
        return [launch.number for launch in comparison.compared_pair(study)]

    study = won(confirmation=rounds(7, EAGLE, 4, [1.7, 1.8, 1.9, 2.5])[:-1])
    assert compared() == [9, 10], "the last baseline has no partner"
    study.confirmation[2].loads[0].disturbance = "a stall"
    assert compared() == [8, 7]


def test_confirmation_is_shown_by_round(page):
    study = inconclusive()
    study.confirmation[3].loads[0].disturbance = "a stall"
    [trace] = charts.speedup_by_round(study).figure["data"]
    assert (trace["x"], trace["y"][:2]) == ([*range(1, 9)], [1.2, 0.9])
    assert trace["marker"]["symbol"][:2] == ["circle", "circle-open"]
    assert re.search(r"Round 2, on GPU 0,1 #5 baseline .* #6 .* disturbed: a stall .* Round 8", page(study))


def test_one_fault_in_many_launches_is_told_once(page):
    study = won(confirmation=[rejected(number, EAGLE, 2) for number in (7, 8)])
    assert f"Trials 7, 8, {EAGLE.label} K=2, rejected" in terminal(study)
    assert f"#7, #8 {EAGLE.label} K=2 rejected" in page(study)
