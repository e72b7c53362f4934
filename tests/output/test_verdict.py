import pytest

from spectune.output import comparison, verdict
from tests.output.results import DFLASH, EAGLE, STUDIES, interval, result, trial, won

WINNER = f"{EAGLE.label} K=4"


@pytest.mark.parametrize(
    ("study", "headline", "evidence"),
    [
        ("winner", f"Use {WINNER}", "1.84x (95% interval 1.78 to 1.90) of the baseline's, confirmed"),
        ("baseline wins", "Do not speculate", "clearly better than the baseline. This is not confirmed"),
        ("all failed", "Do not speculate", "Every candidate (2 tried) was rejected or failed"),
        ("unfinished", f"No answer yet. Best so far: {EAGLE.label} K=3", "1.50x (95% interval"),
        ("empty", "No answer yet", "Nothing has been measured"),
        ("failed baseline", "No answer: no launch gave a usable measurement", "Mend the cause"),
        ("keep", f"Keep your speculative config: {WINNER}", "No candidate was clearly faster"),
        ("change", f"Change your speculative config to {WINNER}", "you have now: 1.12x"),
    ],
)
def test_each_ending_has_its_own_words(study, headline, evidence):
    assert verdict.headline(STUDIES[study]()) == headline
    assert evidence in " ".join(verdict.evidence(STUDIES[study]()))


def test_incumbent_slower_than_the_baseline_is_removed():
    study = result([trial(0), trial(1, EAGLE, 3, 0.8)], 0, decision="change", versus_incumbent=interval(1.25))
    assert verdict.headline(study) == "Remove your speculative config"
    assert "1.25x" in verdict.evidence(study)[-1]


def test_reasons_come_from_the_measurements():
    assert comparison.reasons(won()) == [
        "The target accepted 51% of its drafted tokens, so a decode step gave 3.05 tokens where the "
        "baseline's gives one.",
        "In the search this drafter measured 1.70x at K=2, 1.90x at K=4.",
        f"{DFLASH.label} K=7 gave more tokens a step (4.16) and was still slower: its steps cost more.",
        f"The fastest other drafter in the search was {DFLASH.label} K=7, at 1.60x (1.55-1.65).",
    ]


def test_steps_with_no_draft_count_as_one_token():
    study = won()
    study.trials[3].acceptance.drafted_share = 0.5
    assert "50% of steps had a draft, so a decode step gave 2.03 tokens" in comparison.reasons(study)[0]


def test_faster_trial_over_the_limits_is_explained():
    study = result([trial(0), trial(1, EAGLE, 3, 1.5), trial(2, EAGLE, 5, 1.8, meets_limits=False)], 1)
    assert comparison.reasons(study)[-1] == f"{EAGLE.label} K=5 was faster, but missed the latency limits."


def test_costs_compare_the_confirmation_pair():
    study = won()
    study.confirmation[0].kv_cache_tokens = 500_000
    assert [(cost.name, cost.baseline, cost.winner, cost.change) for cost in comparison.costs(study)] == [
        ("KV cache, tokens", "1,000,000", "500,000", "-50%"),
        ("TTFT p50, ms", "40.0", "50.0", "+25%"),
        ("TTFT p95, ms", "80.0", "100.0", "+25%"),
        ("Prefix-cache hits", "30%", "25%", "-5 points"),
        ("Preemptions", "0", "2", "+2"),
    ]
    assert comparison.costs(won(confirmation=[]))[0].winner == "900,000"
    assert comparison.costs(STUDIES["baseline wins"]()) == []
