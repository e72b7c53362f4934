"""A quick part of benchmarks/trust.py, on seeds of its own."""

import pytest

from benchmarks.trust import Cell, misses, run_cell


@pytest.mark.parametrize(
    "cell",
    [
        Cell(0.01, "steady", 1.0),
        Cell(0.01, "stalls", 1.05),
        Cell(0.01, "gpus", 2.0),
        Cell(0.01, "prefill", 1.0),
        Cell(0.05, "steady", 1.15),
        Cell(0.12, "all", 1.1),
        Cell(0.12, "all", 1.5),
    ],
    ids=str,
)
def test_conclusions_are_true_and_are_reached(cell):
    # With noisy prefills intervals hold least often, and 40 studies cannot tell that from too rarely.
    studies = 80 if cell.condition == "prefill" else 40
    assert misses(run_cell(cell, range(20_000, 20_000 + studies))) == []


def test_the_benchmark_fails_a_product_that_assumes_away_its_noise(monkeypatch):
    monkeypatch.setattr("spectune.stats.noise.Noise.margin", lambda *_: 0.02)
    assert "confirms a gain that does not exist" in misses(run_cell(Cell(0.12, "steady", 1.0), range(40)))
