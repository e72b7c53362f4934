import html

import plotly.graph_objects
import pytest

from spectune.output import charts, verdict
from spectune.output.report import write_report
from tests.output.results import MARKUP, STUDIES, won

#: How many charts each study has the data for.
CHARTS = dict.fromkeys(STUDIES, 4) | {"all failed": 1, "failed baseline": 1, "empty": 0}
CHARTS |= dict.fromkeys(["no gain", "inconclusive", "earlier export kept"], 5)


@pytest.mark.parametrize("name", STUDIES)
def test_report_shows_what_the_study_has(name, tmp_path):
    study = STUDIES[name]()
    page = write_report(study, tmp_path).read_text(encoding="utf-8")
    assert page.count('<div class="chart"') == CHARTS[name]
    assert MARKUP not in page
    body = html.unescape(page.partition("</main>")[0])
    assert f"<h1>{verdict.headline(study)}</h1>" in body
    assert ("<h2>The config</h2>" in body) == study.finished
    assert ('class="trusted"' in body) == study.confirmed
    for trial in verdict.unusable_trials(study):
        assert trial.reason in body


def test_measurements_and_predictions_are_drawn_apart():
    ngram, dflash, predicted, eagle = charts.speedup_by_length(won()).figure["data"]
    assert (predicted["mode"], predicted["line"]["dash"]) == ("lines", "dot")
    assert (eagle["mode"], eagle["y"], eagle["marker"]["symbol"]) == (
        "markers",
        [1.9, 1.7],
        ["star", "circle"],
    )
    assert eagle["error_y"]["array"] == pytest.approx([0.057, 0.051])
    assert dflash["y"] == [1.6], "the rejected trial's 3.0x is no result"
    assert ngram["marker"]["symbol"] == "circle-open"


def test_heat_map_leaves_undrafted_positions_blank():
    [heatmap] = charts.acceptance_by_position(won()).figure["data"]
    assert heatmap["y"][1] == "#1 eagle3 K=2"
    assert heatmap["z"][1] == [0.75, 0.5625, *[None] * 5]
    assert "20 of 499 trials" in charts.acceptance_by_position(STUDIES["large"]()).caption


def test_time_chart_counts_every_launch_once():
    chart = charts.time_by_phase(won())
    assert sum(sum(trace["x"]) for trace in chart.figure["data"]) == pytest.approx((8 * 200 + 92) / 60)
    assert chart.caption == "9 launches: 28 min of server time, or 0.94 GPU-hours."


def test_figures_follow_plotlys_schema():
    study = STUDIES["several loads"]()
    builders = [
        charts.speedup_by_length,
        charts.acceptance_by_position,
        charts.throughput_by_latency,
        charts.time_by_phase,
    ]
    assert plotly.graph_objects.Figure(charts.speedup_by_round(STUDIES["inconclusive"]()).figure).data
    assert [len(plotly.graph_objects.Figure(build(study).figure).data) for build in builders] == [4, 1, 4, 3]


@pytest.mark.services
@pytest.mark.parametrize(
    "name", ["several loads", "inconclusive", "all failed", "unfinished", "empty", "markup", "large"]
)
def test_page_draws_offline_on_a_phone_with_no_error(name, tab, tmp_path):
    address = write_report(STUDIES[name](), tmp_path).as_uri()
    tab.page.set_viewport_size({"width": 390, "height": 800})
    tab.page.goto(address, wait_until="networkidle")
    assert tab.page.locator(".chart .cartesianlayer .xtick:first-child").count() == CHARTS[name]
    assert tab.page.evaluate("document.documentElement.scrollWidth") <= 390
    assert (tab.errors, tab.requests) == ([], [address])


@pytest.mark.services
def test_markup_stays_text_in_the_page_and_in_plotly(tab, tmp_path):
    tab.page.goto(write_report(STUDIES["markup"](), tmp_path).as_uri())
    tab.page.evaluate("Plotly.Fx.hover(document.querySelector('.chart'), [{curveNumber: 3, pointNumber: 0}])")
    assert "</script><img" in tab.page.locator(".hovertext").text_content()
    assert MARKUP in tab.page.locator(".ytick", has_text="#3").text_content()
    assert MARKUP in tab.page.locator(".failure").last.inner_text()
    assert tab.page.title() == f"spectune: {MARKUP}"
    assert tab.page.locator("img, .chart a").count() == 0
